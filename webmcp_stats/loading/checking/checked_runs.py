"""Read the files that were found, and check their runs. `load` does this once, and the survey does it to try a call."""

from collections.abc import Sequence
from concurrent.futures import Executor
from pathlib import Path

from webmcp_stats.loading.assembling.assembly import Assembly
from webmcp_stats.loading.assembling.duplicates import Duplicates
from webmcp_stats.loading.assembling.previous import PreviousIngest
from webmcp_stats.loading.assembling.schedule import batches
from webmcp_stats.loading.checking import one_kind
from webmcp_stats.loading.checking.all_checks import check_runs
from webmcp_stats.loading.checking.nothing_unread import InferredCondition
from webmcp_stats.loading.files.file import File, Hints
from webmcp_stats.loading.files.protocol import Format
from webmcp_stats.loading.finding.discovery import Found, InMemory
from webmcp_stats.loading.finding.sources import ERROR, Source, misread_files, nothing_found
from webmcp_stats.loading.own_files.structure import Question


def checked_runs(
    found: list[Found],
    hints: Hints,
    formats: Sequence[Format],
    duplicates: Duplicates | None,
    skips_errors: bool,
    scratch: Path | None = None,
    executor: Executor | None = None,
    previous: PreviousIngest | None = None,
) -> Assembly:
    """Raises a `Question` if the files can be read in more than one way."""
    if not found:
        raise nothing_found([])
    try:
        assembly = Assembly(batches(found, tuple(formats), scratch is not None, executor, previous), scratch)
        one_kind.check_files(assembly, hints)
        if not assembly.counts.any() and all(each.status != ERROR for each in assembly.sources):
            raise Question(str(nothing_found(assembly.sources)), opening="")
        if not skips_errors and (broken := misread_files(assembly.sources)):
            raise Question(str(broken), opening="")
        assembly.check(hints.columns, skips_errors)
        if not hints.is_for_join:
            assembly.drop_copies(duplicates)
            check_runs(assembly, [item for item in found if isinstance(item, File)], hints, duplicates)
            assembly.give_ids(duplicates)
    except InferredCondition as inferred:
        hints = hints._replace(naming=hints.naming._replace(inferred=(("condition", inferred.field),)))
        for file in (
            item.file if isinstance(item, InMemory) else item for item in found if not isinstance(item, Source)
        ):
            file.root.hints = hints
        assembly = checked_runs(found, hints, formats, duplicates, skips_errors, scratch, executor)
        for each in assembly.sources:
            each.is_as_read = False
    return assembly
