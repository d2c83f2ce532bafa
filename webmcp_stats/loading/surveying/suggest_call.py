"""The steps that suggest the call with which `load` reads one kind of record."""

from collections.abc import Sequence

from webmcp_stats.dataset.spelling import as_text
from webmcp_stats.loading.files.file import Hints
from webmcp_stats.loading.surveying.choose_files import choose_files, leave_out_copies, skip_unreadable_files
from webmcp_stats.loading.surveying.choose_labels import choose_labels
from webmcp_stats.loading.surveying.choose_measurements import choose_measurements, read_as_wide
from webmcp_stats.loading.surveying.choose_records import choose_records
from webmcp_stats.loading.surveying.choose_rows import choose_rows, compare_with_stated_count
from webmcp_stats.loading.surveying.path_templates import template_of
from webmcp_stats.loading.surveying.record_kinds import Census, RecordKind
from webmcp_stats.loading.surveying.suggestion import Suggestion


def suggest_call(
    kind: RecordKind, all_kinds: Sequence[RecordKind], census: Census, hints: Hints, can_choose_files: bool
) -> Suggestion:
    """`can_choose_files` says whether the source is a folder or a pattern, which the call may narrow."""
    call = Suggestion(kind, hints)
    if not kind.format:  # a tool's logs need no options
        leave_out_copies(call, can_choose_files)
        if can_choose_files:
            _split_paths(call)
        choose_measurements(call)
        call.is_wide = read_as_wide(call)
        if not call.is_wide:
            choose_labels(call)
            choose_rows(call)
        compare_with_stated_count(call, all_kinds)
    if can_choose_files:
        choose_files(call, all_kinds, census.files)
    if not kind.format:
        choose_records(call, all_kinds, census.files)
    skip_unreadable_files(call, [path for path, _ in census.unreadable])
    if len(kind.made_from) > 1:
        call.notes.append("This call joins files that have different fields. Check that all of them hold runs.")
    elif kind.made_from:
        call.notes.append("This call leaves out files of the same kind, whose tasks suggest another experiment.")
    if kind.is_sampled:
        call.notes.append("Only a sample of the records was read, so their number may be an estimate.")
    return call


def _split_paths(call: Suggestion) -> None:
    """Find the parts in which the files' paths differ, unless the user's own pattern names them."""
    if len(call.files) > 1 and not any(file.labels for file in call.files):
        tasks = dict(zip(call.file_of_row, call.values("task") or (), strict=False))
        call.template = template_of(
            [file.path for file in call.files],
            [as_text(tasks.get(file)) for file in call.files],
            has_arms=call.n_values("condition") > 1 or call.n_values("model") > 1,
        )
