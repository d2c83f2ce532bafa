"""The list of analyses: ours, those that other packages register, and those defined in this process.

Nothing is imported until an analysis is asked for, so importing the package and ``--help`` stay instant.
"""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from webmcp_stats.errors import OptionError

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

_ENTRY_POINT_GROUP = "webmcp_stats.analyses"

# Each analysis, and the module that holds its function and its ``ANALYSIS`` declaration.
STATISTICS = {
    "summarize": "webmcp_stats.analyses.summarize",
    "compare": "webmcp_stats.analyses.comparisons.compare",
    "overall": "webmcp_stats.analyses.comparisons.overall",
    "decide": "webmcp_stats.analyses.comparisons.decide",
    "rank": "webmcp_stats.analyses.rank",
    "pass_rates": "webmcp_stats.analyses.pass_rates",
    "sensitivity": "webmcp_stats.analyses.comparisons.sensitivity",
    "pass_curve": "webmcp_stats.analyses.pass_curve",
    "trend": "webmcp_stats.analyses.trend",
    "interaction": "webmcp_stats.analyses.comparisons.interaction",
    "plan": "webmcp_stats.analyses.plan",
}
AUDITS = {
    "breakdown": "webmcp_stats.analyses.token_parts.breakdown",
    "explain": "webmcp_stats.analyses.token_parts.explain",
    "context_growth": "webmcp_stats.analyses.context_growth",
    "audit": "webmcp_stats.analyses.audit",
    "tool_use": "webmcp_stats.analyses.tool_use",
    "sequences": "webmcp_stats.analyses.sequences",
    "regrade": "webmcp_stats.analyses.regrade",
    "lint": "webmcp_stats.analyses.linting.lint",
    "catalog": "webmcp_stats.analyses.catalog",
    "catalog_diff": "webmcp_stats.analyses.catalog_diff",
    "channels": "webmcp_stats.analyses.channels",
}
BUILT_IN = STATISTICS | AUDITS

# The function and the declaration of each analysis that was made with the `analysis` decorator.
_defined: dict[str, tuple[Callable[..., Any], Any]] = {}


def register(function: Callable[..., Any], declaration: Any) -> None:
    """Add a user's analysis. Defining it again, as when a notebook cell is rerun, replaces it."""
    if function.__name__ in BUILT_IN:
        raise OptionError(f"webmcp_stats already has an analysis named {function.__name__!r}. Rename your function.")
    _defined[function.__name__] = (function, declaration)


def analysis_names() -> list[str]:
    return list(dict.fromkeys([*BUILT_IN, *_entry_points(), *_defined]))


def is_analysis(name: str) -> bool:
    return name in BUILT_IN or name in _defined or name in _entry_points()


def find_analysis(name: str) -> tuple[Callable[..., Any], Any]:
    """Import an analysis, and return its function and its declaration."""
    if name in BUILT_IN:
        module = import_module(BUILT_IN[name])
        return getattr(module, name), module.ANALYSIS
    if name not in _defined:
        entry = _entry_points()[name]
        what = f"The entry point {entry.name} = {entry.value!r} in {_ENTRY_POINT_GROUP}"
        try:
            entry.load()
        except (ImportError, AttributeError) as error:
            raise OptionError(f"{what} cannot be loaded ({error}). Fix or uninstall its package.") from error
        if name not in _defined:
            raise OptionError(f"{what} should be a function named {name!r} that has the `analysis` decorator.")
    return _defined[name]


def analysis_summary(name: str) -> str:
    """One line for ``--help``, which is found without importing the analysis."""
    if name in BUILT_IN:
        source = Path(__file__).parents[1].joinpath(*BUILT_IN[name].split(".")).with_suffix(".py")
        return source.read_text("utf-8").partition("\n")[0].strip('"')
    if name in _defined:
        return (_defined[name][0].__doc__ or "").strip().partition("\n")[0]
    return f"Added by the package {_entry_points()[name].module.partition('.')[0]}."


@cache
def _entry_points() -> dict[str, "EntryPoint"]:
    from importlib.metadata import entry_points

    return {entry.name: entry for entry in sorted(entry_points(group=_ENTRY_POINT_GROUP), key=lambda entry: entry.name)}
