"""Each task's value under two arms, as the paired procedure sees them."""

import numpy as np
import pandas as pd

from webmcp_stats.results.inclusion import Include
from webmcp_stats.results.inputs import Data, Names
from webmcp_stats.results.pairing import select_arms
from webmcp_stats.results.runs import Runs
from webmcp_stats.stats.arms import TaskValues, combined
from webmcp_stats.stats.tasks import Tasks
from webmcp_stats.stats.zeros import LogScale


def task_values(
    data: Data,
    baseline: object,
    treatment: object,
    *,
    metric: str,
    on: str,
    by: Names,
    include: Include,
    statistic: str,
    cluster: str | None = None,
    weights: str | None = None,
    look: int | None = None,
) -> pd.DataFrame:
    """A row for each task that both arms of a cell ran.

    Its columns are the `by` columns, those that name the task, and `value_baseline` and `value_treatment`, in the
    metric's units. `statistic` is the one that the comparison's row names.
    """
    runs = Runs.read(data, by, [metric], on, (baseline, treatment), cluster, weights).up_to(int(look or 0))
    selected = select_arms(runs, metric, include)
    is_compared = selected.arms.is_shared(np.zeros_like(selected.arms.labels.cell))
    rows = np.flatnonzero(selected.kept)[is_compared]
    arms = selected.arms.only(is_compared)
    arms = arms._replace(labels=arms.labels._replace(task=runs.task[rows]))  # even where models stood in for tasks

    if statistic == "geometric mean":
        log_scale = LogScale.of(arms.values, arms.labels, arms.is_treated.astype(np.intp), arms.cells)
        arms = arms._replace(values=log_scale.values)

    first_rows = rows[np.unique(combined(arms.labels.cell, arms.labels.task), return_index=True)[1]]
    table = runs.frame[[*runs.by, *runs.task_columns]].take(first_rows).reset_index(drop=True)
    for name, side in (
        ("value_baseline", arms.only(~arms.is_treated)),
        ("value_treatment", arms.only(arms.is_treated)),
    ):
        if statistic == "median":
            table[name] = Tasks.from_rows(side.values, side.labels.cell, side.labels.task, side.cells).runs.median()
        else:
            tasks = TaskValues.of(side.values, side.labels, side.cells)
            table[name] = np.exp(tasks.mean_logs()) if statistic == "geometric mean" else tasks.means()
    return table
