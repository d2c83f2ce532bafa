"""The second check: each row is a whole run, and not one of its steps or one of its grades."""

import numpy as np
import pandas as pd

from webmcp_stats.loading.assembling.origins import FILE
from webmcp_stats.loading.assembling.ties import may_be_tied
from webmcp_stats.loading.checking.factors import factor_of, likely_arms
from webmcp_stats.loading.checking.loaded_runs import CELL, ROWS_PREVIEWED, SPENDING, LoadedRuns
from webmcp_stats.loading.finding.sources import OWN_IDS
from webmcp_stats.loading.own_files.reshaping import STEP_NAME, Codes, codes_of, combined, counter_starts
from webmcp_stats.loading.own_files.structure import Question
from webmcp_stats.wording import counted, shortened, some_of

_TURNS_OR_RUNS = "If each row is a model call, use rows='turns'. If each row is a run, use rows='runs'."


def check_not_steps_or_grades(runs: LoadedRuns) -> None:
    check_no_step_counter(runs)
    _check_files_are_not_single_runs(runs)
    _check_not_grades(runs)


def check_no_step_counter(runs: LoadedRuns) -> None:
    """No field may count the steps of each run."""
    for name in runs.extras:
        starts = counter_starts(runs.table[name])
        factor = None if starts is None else factor_of(name, runs.table[name])
        if starts is None or factor is None or _task_changes_between(runs, starts):
            continue
        # Runs take different numbers of steps, but each task has about the same number of repeats.
        lengths = set(np.diff(starts, append=runs.size).tolist())
        is_uneven = len(lengths) > 2 and not (factor.suggests_repeats or factor.suggests_tasks)
        restarts_with_id = runs.has("run_id") and runs.count("run_id") == len(starts) > 1
        if STEP_NAME.fullmatch(name) or is_uneven or (restarts_with_id and not factor.suggests_repeats):
            raise Question(
                f"{runs.path()}: {name!r} counts up within each run, so the {runs.size:,} rows seem to be the "
                f"steps of {counted(len(starts), 'run')}. {_TURNS_OR_RUNS}"
            )


def _task_changes_between(runs: LoadedRuns, starts: Codes) -> bool:
    return not np.isin(np.flatnonzero(np.diff(runs.groups("task"))) + 1, starts).all()


def _check_files_are_not_single_runs(runs: LoadedRuns) -> None:
    """A file whose rows all have one condition and task, and no verdicts, may be the log of a single run."""
    sizes = [source.runs for source in runs.own_sources]
    has_verdicts = any(2 * runs.table[name].null_count < runs.size for name in ("passed", "score"))
    if len(sizes) < 2 or max(sizes) < 2 or has_verdicts or runs.has("repeat"):
        return
    cells = runs.groups("condition", "suite", "task")
    if combined([runs.file_of_row, cells], runs.size).max() + 1 != len(sizes):
        return
    if runs.has_own_ids:
        is_doubtful = runs.count("run_id") == len(sizes) and (runs.has("task") or len(sizes) > 2)
    else:  # files of repeats would be equally long
        is_doubtful = cells.max() + 1 < len(sizes) and len(set(sizes)) > 1
    if is_doubtful:
        longest = max(runs.own_sources, key=lambda source: source.runs)
        raise Question(
            f"{longest.path}: its {longest.runs:,} rows have no verdicts and share their labels, so each file may "
            f"be one run. {_TURNS_OR_RUNS}"
        )


def _check_not_grades(runs: LoadedRuns) -> None:
    """If a cell's rows all spend exactly the same and differ by a label, they may be several grades of one run."""
    spending = [name for name in SPENDING if runs.has(name)]
    is_graded = runs.has("passed") or runs.has("score")
    if not (spending and is_graded and runs.extras and runs.has("task")) or runs.has("repeat"):
        return
    if not may_be_tied(runs.table.select(spending).slice(0, ROWS_PREVIEWED)).any():
        return
    if runs.count(*CELL, *spending) == runs.count(*CELL) < runs.size and runs.count(*spending) > 1:
        for factor in likely_arms(runs.factors, runs.groups(*CELL)):
            if factor.is_text and not factor.suggests_arms:
                raise Question(
                    f"{runs.path()}: the rows of each arm and task have equal tokens, cost and time, and differ in "
                    f"{factor}. They may be several grades of one run. If each row is a run, use rows='runs'."
                )


def check_no_repeated_ids(runs: LoadedRuns) -> None:
    """No run id or stated repeat may occur twice in a cell. An id that a whole file or arm shares names a batch."""
    key = ["run_id", "repeat", *CELL]
    ids = pd.Series(codes_of(runs.table["run_id"])).groupby([runs.file_of_row, runs.groups("condition")])
    is_batch = ((ids.transform("nunique") == 1) & (ids.transform("size") > 1)).to_numpy()
    has_id = np.array([source.ids == OWN_IDS for source in runs.sources])[runs.file_of_row]
    is_identified = (has_id & ~is_batch) | np.asarray(runs.table["repeat"].is_valid())
    rows = runs.table.select([*key, FILE]).filter(is_identified & may_be_tied(runs.table.select(key))).to_pandas()
    rows = rows[rows.duplicated(key, keep=False)]
    if rows.empty:
        return
    group = rows[rows.groupby(key, dropna=False, sort=False).ngroup() == 0]
    first, paths = group.iloc[0], [runs.sources[index].path for index in group[FILE].unique()]
    if runs.sources[first[FILE]].ids == OWN_IDS:
        repeated = f"the run id {shortened(first['run_id'])!r}"
    else:
        repeated = f"repeat {first['repeat']:.0f} of one arm and task"
    raise Question(
        f"{some_of(paths, 2)}: {repeated} is on {len(group):,} rows, so the rows may be the steps, metrics or "
        "grades of one run, or copies. If each row is a model call, use rows='turns'. If each row is a "
        "different run, use rows='runs'. To count copies once, use duplicates='drop'."
    )
