"""Run the six checks on a load. A check that fails raises a `Question`, which names the option that settles it.

1. `one_kind`: only one kind of record could be the runs.
2. `one_row_per_run`: the rows are not the steps or the grades of runs.
3. `no_overlap`: no file is largely a copy of another.
4. `nothing_unread`: no field or file name that fills no column divides the runs as arms or tasks do.
5. `stated_totals`: the rows are not summaries of many runs.
6. `runs_in_columns`: a row does not hold several runs.

The last two also apply to each file as it is read. Those parts are in `own_files/admission.py`.
"""

from collections.abc import Sequence

from webmcp_stats.loading.assembling.assembly import Assembly
from webmcp_stats.loading.assembling.origins import DATAFRAME
from webmcp_stats.loading.checking import (
    no_overlap,
    nothing_unread,
    one_kind,
    one_row_per_run,
    runs_in_columns,
    stated_totals,
)
from webmcp_stats.loading.checking.loaded_runs import LoadedRuns
from webmcp_stats.loading.files.file import File, Hints
from webmcp_stats.loading.finding.sources import READ
from webmcp_stats.loading.own_files.own_format import OwnRuns


def check_runs(assembly: Assembly, files: Sequence[File], hints: Hints, duplicates: str | None) -> None:
    """Check the table of runs. By now `one_kind.check_files` has chosen the files, and proven copies are gone."""
    formats = {source.format for source in assembly.sources if source.status == READ}
    if hints.is_forced or formats.isdisjoint({OwnRuns.name, DATAFRAME}):
        return
    if OwnRuns.name not in formats:  # a DataFrame is the user's own work, so only a log of steps is questioned
        if not hints.rows:
            one_row_per_run.check_no_step_counter(LoadedRuns(assembly, files, hints, DATAFRAME))
        return
    runs = LoadedRuns(assembly, files, hints, OwnRuns.name)
    if not runs.size:
        return
    if not hints.rows:
        one_row_per_run.check_not_steps_or_grades(runs)
        stated_totals.check_not_summaries(runs)
        one_kind.check_no_larger_file_skipped(runs)
        runs_in_columns.check_not_wide(runs)
    if duplicates != "keep" and len(copies := no_overlap.check_no_overlap(runs, drops_copies=duplicates == "drop")):
        assembly.drop_kept(copies)
        runs = LoadedRuns(assembly, files, hints, OwnRuns.name)
    nothing_unread.check_tasks_and_arms(runs)
    if not (hints.rows or duplicates):
        nothing_unread.check_file_names(runs)
    if hints.rows != "runs" and duplicates is None and assembly.has_repeated_ids:
        one_row_per_run.check_no_repeated_ids(runs)
    nothing_unread.check_no_second_factor(runs)
