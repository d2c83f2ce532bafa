"""Every format that `load` knows: ours, and those that other packages register."""

from functools import cache
from importlib.metadata import entry_points

from webmcp_stats.errors import OptionError, unknown
from webmcp_stats.formats.atif import Atif
from webmcp_stats.formats.capture import Capture
from webmcp_stats.formats.catalog import Catalog
from webmcp_stats.formats.claude_code import ClaudeCode
from webmcp_stats.formats.harbor import Harbor
from webmcp_stats.formats.inspect_log import Inspect
from webmcp_stats.formats.otel import OpenTelemetry, OpenTelemetryCacheApart
from webmcp_stats.formats.payload_audit import PayloadAudit
from webmcp_stats.formats.promptfoo import Promptfoo
from webmcp_stats.formats.study_record import StudyRecord
from webmcp_stats.formats.tau_bench import TauBench
from webmcp_stats.formats.terminal_bench import TerminalBench
from webmcp_stats.formats.webmcp_evals import WebmcpEvals
from webmcp_stats.formats.windtunnel import WindTunnel
from webmcp_stats.loading.files.protocol import Format
from webmcp_stats.loading.own_files.own_format import OwnRuns

_ENTRY_POINT_GROUP = "webmcp_stats.formats"

# The first format to recognise a file takes it. Those that claim a trial's working files come first.
FORMATS: tuple[Format, ...] = (
    Harbor(),
    TerminalBench(),
    StudyRecord(),
    Capture(),
    PayloadAudit(),
    Inspect(),
    ClaudeCode(),
    WebmcpEvals(),
    Promptfoo(),
    Atif(),
    OpenTelemetry(),
    OpenTelemetryCacheApart(),
    TauBench(),
    WindTunnel(),
    Catalog(),
)


def formats_for(choice: str | Format | None) -> tuple[Format, ...]:
    """The formats to try, in order. A format given by name reads every file, and a `Format` object is tried first."""
    known = (*_registered(), *FORMATS, OwnRuns())
    if choice is None:
        return known
    if not isinstance(choice, str):
        return (_checked(choice, "`format`"), *known)
    for each in known:
        if each.name == choice:
            return (each,)
    raise unknown("format", choice, [each.name for each in known])


@cache
def _registered() -> tuple[Format, ...]:
    formats = []
    for entry in sorted(entry_points(group=_ENTRY_POINT_GROUP), key=lambda entry: entry.name):
        what = f"The entry point {entry.name} = {entry.value!r} in {_ENTRY_POINT_GROUP}"
        try:
            formats.append(_checked(entry.load(), what))
        except (ImportError, AttributeError) as error:
            raise OptionError(f"{what} cannot be loaded ({error}). Repair or uninstall its package.") from error
    return tuple(formats)


def _checked(given: object, what: str) -> Format:
    instance = given() if isinstance(given, type) and issubclass(given, Format) else given
    if not isinstance(instance, Format) or not isinstance(getattr(instance, "name", None), str):
        raise OptionError(f"{what} should be a webmcp_stats.formats.Format that has a `name`. It is {given!r}.")
    return instance
