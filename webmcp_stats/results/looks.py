"""Find how many repeats of an experiment are complete, so that it can be analysed after each one."""

import numpy as np
import pandas as pd

from webmcp_stats.results.cells import cell_codes
from webmcp_stats.results.inclusion import errored
from webmcp_stats.results.inputs import numbers
from webmcp_stats.stats.samples import Bools, Ints, starts_of_groups
from webmcp_stats.stats.tasks import number_units

_TASK = ("suite", "task")


def number_repeats(frame: pd.DataFrame, group: Ints) -> Ints:
    """Number the runs of each group from 1, in the order of their `repeat` and then of the rows.

    A run that ended in an error has a number, since the experiment has moved on from it. A cache replay gets 0, and so
    does an error whose repeat was tried again.
    """
    trials = np.flatnonzero((numbers(frame, "replayed") != 1) & ~_is_retried(frame, group))
    repeat = cell_codes(frame, ["repeat"] if "repeat" in frame else [])
    order = trials[np.lexsort((repeat[trials], group[trials]))]
    starts, number = starts_of_groups(group[order]), np.zeros(len(frame), np.intp)
    number[order] = 1 + np.arange(len(order)) - np.repeat(starts, np.diff(starts, append=len(order)))
    return number


def _is_retried(frame: pd.DataFrame, group: Ints) -> Bools:
    """Mark the errors whose repeat has a completed run too, or an earlier error."""
    is_retried = errored(frame)
    if "repeat" not in frame or not is_retried.any():
        return np.zeros(len(frame), bool)
    attempt = number_units(group, cell_codes(frame, ["repeat"]))[0]
    order = np.lexsort((is_retried, attempt))
    is_retried[order[starts_of_groups(attempt[order])]] = False
    return is_retried & frame["repeat"].notna().to_numpy()


def complete_repeats(frame: pd.DataFrame, by: list[str], task_columns: list[str], series: Ints) -> int:
    """The fewest repeats of any task in any `series`, which is an arm with one model, or 0 if one lacks a task."""
    suite = cell_codes(frame, [name for name in by if name not in _TASK])
    task = cell_codes(frame, [*task_columns, *(name for name in by if name in _TASK)])
    series, suite_of_series = number_units(suite, series)
    group, series_of_group = number_units(series, task)
    tasks_of_suite = np.bincount(number_units(suite, task)[1])
    if not len(group) or (np.bincount(series_of_group) < tasks_of_suite[suite_of_series]).any():
        return 0
    return int(np.bincount(group, number_repeats(frame, group) > 0).min())
