"""Rank many arms, and say which places the data can tell apart."""

from dataclasses import replace
from typing import Literal, get_args

import numpy as np
import pandas as pd

from webmcp_stats.analysis.shared import rank_findings
from webmcp_stats.analysis.shared.cells import Cells, Columns, Notes, describe_kinds, result_table
from webmcp_stats.analysis.shared.columns import Data, Names, as_list
from webmcp_stats.analysis.shared.inclusion import Include
from webmcp_stats.analysis.shared.options import check_arms, resampling
from webmcp_stats.analysis.shared.runs import Measured, Runs, note_few_units, note_zeros
from webmcp_stats.analysis.shared.standings import Standings
from webmcp_stats.errors import OptionError, check_choice
from webmcp_stats.progress import progress
from webmcp_stats.render.declaration import Analysis
from webmcp_stats.render.disruptions import disrupted
from webmcp_stats.render.result import declared
from webmcp_stats.schema import TABLES
from webmcp_stats.stats.bootstrap import Resampling
from webmcp_stats.stats.contrast import Statistic
from webmcp_stats.stats.ranking import every_pair, ranks
from webmcp_stats.stats.samples import Ints, starts_of_groups
from webmcp_stats.stats.tasks import number_units

Best = Literal["high", "low"]

MOST_ARMS = 1000
_PERMUTATIONS = 100_000  # Holm's first step over many pairs needs a small p


@declared
def rank(
    data: Data,
    metric: str = "passed",
    *,
    on: str = "condition",
    by: Names = (),
    best: Best | None = None,
    include: Include = "completed",
    statistic: Statistic = "typical",
    cluster: str | None = None,
    confidence: float = 0.95,
) -> pd.DataFrame:
    """Each arm's estimate and rank, with the best and the worst rank that the data allows.

    Every pair of arms is tested as in `compare`, on the tasks that both ran, and Holm's method corrects all the pairs
    together. An arm's best rank is 1 plus the arms that beat it. So the ranges hold for all the arms at once.

    Parameters
    ----------
    data : Dataset or DataFrame
        The runs.
    metric : str
        Any numeric or true/false column.
    on : str
        The column that names the arms.
    by : str or list of str
        Gives a separate ranking for each value of these columns.
    best : {"high", "low"}, optional
        Which end is first. It is high for `passed` and `score` and low for spending; other metrics need it.
    include, cluster
        As in `compare`.
    statistic : {"typical", "mean"}
        "typical" is the geometric mean over tasks, and in one task the median. For `score`, and with negative
        values or more than a few zeros, it is the mean over tasks.
    confidence : float
        The level of each estimate's interval, and of all the ranges of ranks together.

    Returns
    -------
    DataFrame
        A row for each arm, the best first: n, n_excluded, n_limited, n_disrupted, tasks, tasks_shared (the fewest
        that it shares with another arm), `estimate` with `_low` and `_high`, rank, rank_best and rank_worst. Tied
        arms share a rank.
        `is_uneven` says that the arms ran different tasks or models, so that the estimates need not be in order.

    References
    ----------
    .. [1] Holm (1979). A simple sequentially rejective multiple test procedure. Scandinavian Journal of
       Statistics 6, 65-70.
    .. [2] Mogstad, Romano, Shaikh and Wilhelm (2024). Inference for ranks with applications to mobility across
       neighbourhoods and academic achievement across countries. Review of Economic Studies 91, 476-518.

    Examples
    --------
    >>> import webmcp_stats as ws
    >>> ws.rank(ws.example("windtunnel"))[["condition", "rank", "rank_best", "rank_worst"]]
       condition  rank  rank_best  rank_worst
    0  wm-claude     1          1           3
    1     wm-gpt     2          1           3
    2  cu-openai     3          1           4
    3  cu-claude     4          3           4
    """
    if not isinstance(metric, str):
        raise OptionError(f"rank takes one metric at a time, not {metric!r}.")
    check_choice("statistic", statistic, get_args(Statistic))
    how = resampling(confidence, _PERMUTATIONS, seed=0)
    by_cell = Runs.read(data, as_list(by), [metric], on, cluster=cluster)
    check_arms(len(by_cell.arm_names), MOST_ARMS, on)
    runs, cell = _each_arm_apart(by_cell, on)
    measured = runs.measure(metric, include)
    best = _best_end(metric, best)
    standings = _standings(by_cell, runs, cell, measured, statistic, how)
    estimate, interval, interval_level = standings.estimates

    def method(statistic: str, is_pooled: bool) -> str:
        unit = f"paired t with the {cluster or 'task'} as the unit"
        test = unit if is_pooled else {"rate": "Fisher's exact test", "mean": "a permutation test"}.get(statistic)
        return f"every pair of arms by {test or 'the exact Mann-Whitney test'}, with Holm's correction"

    columns = {
        "metric": metric,
        "include": include,
        "clustered_by": cluster or np.nan,
        "best": best,
        "n": runs.cells.tally(measured.kept),
        "n_excluded": runs.cells.tally(~measured.kept),
        "n_limited": runs.cells.tally(runs.is_limited & measured.kept),
        "n_disrupted": runs.cells.tally(disrupted(runs.frame) & measured.kept),
        "tasks": runs.count_distinct(runs.task, measured.kept),
        "estimate": estimate,
        "estimate_low": interval.low,
        "estimate_high": interval.high,
        "estimate_confidence": interval_level,
        **_rank_columns(standings, best, measured.notes),
        "statistic": standings.estimated,
        "method": describe_kinds(method, standings.estimated, standings.is_pooled),
    }
    if statistic == "typical" and measured.takes_logs:
        note_zeros(measured.notes, standings.estimated, standings.values, standings.labels.cell)
    note_few_units(measured.notes, standings.tasks.units.counts, cluster)
    order = np.lexsort((-estimate if best == "high" else estimate, columns["rank"], cell))
    table = result_table(runs.cells.keys, columns | {"notes": measured.notes.column}).take(order)
    return table.astype(dict.fromkeys(("rank", "rank_best", "rank_worst"), "Int64")).reset_index(drop=True)


def _best_end(metric: str, best: Best | None) -> Best:
    if best is not None:
        check_choice("best", best, get_args(Best))
        return best
    if metric in ("passed", "score"):
        return "high"
    if metric not in TABLES["runs"]:
        raise OptionError(f"Say whether more or less of {metric!r} is better, with best='high' or best='low'.")
    return "low"


def _each_arm_apart(runs: Runs, on: str) -> tuple[Runs, Ints]:
    """The same runs with each arm of each cell as a cell of its own, and the cell that each came from."""
    codes, cell = number_units(runs.cells.codes, runs.arm)
    a_row_of_each = np.zeros(len(cell), np.intp)
    a_row_of_each[codes] = np.arange(len(codes))
    keys = runs.frame[[*runs.by, on]].take(a_row_of_each).reset_index(drop=True)
    return replace(runs, cells=Cells(keys, codes)), cell


def _standings(
    by_cell: Runs, runs: Runs, cell: Ints, measured: Measured, statistic: Statistic, how: Resampling
) -> Standings:
    """In a cell of one task whose arms share several models, the models stand in for the tasks, as in `overall`."""
    kept, labels = measured.kept, runs.labels
    has_tasks = (by_cell.count_distinct(labels.task, kept) > 1)[cell]
    of_arms = runs.count_distinct(labels.stratum, kept)
    shares_strata = np.bincount(cell, of_arms) > by_cell.count_distinct(labels.stratum, kept)
    by_stratum = ~has_tasks & (shares_strata & (np.bincount(cell, of_arms > 1) > 0))[cell]
    if by_stratum.any():
        task, unit = (np.where(by_stratum[labels.cell], labels.stratum, each) for each in (labels.task, labels.unit))
        labels = labels._replace(task=task, unit=unit)
        measured.notes.add(by_stratum, f"there is one task, so each {' and '.join(runs.mixed)} counts as a task")
    is_pooled = has_tasks | by_stratum
    return Standings(
        measured.values[kept],
        labels.only(kept),
        cell,
        is_pooled,
        measured.is_binary,
        measured.takes_logs,
        statistic,
        how,
    )


def _rank_columns(standings: Standings, best: Best, notes: Notes) -> Columns:
    estimate, tasks = standings.estimates[0], standings.tasks.units.sizes
    places, shared = np.full((3, len(tasks)), np.nan), tasks.copy()
    ranked = np.flatnonzero(tasks > 0)
    rankings = np.split(ranked, starts_of_groups(standings.cell[ranked])[1:]) if len(ranked) else []
    is_uneven = np.zeros(len(tasks), bool)
    for entries in progress(rankings, "Ranking", unit="cells"):
        tests = standings.test_pairs(entries)
        places[:, entries] = ranks(tests, estimate[entries], best == "high", 1 - standings.how.confidence)
        for side in every_pair(len(entries)):
            np.minimum.at(shared, entries[side], tests.tasks)
        is_uneven[entries] = tests.is_partial
    notes.add(tasks == 0, "no runs to rank")
    notes.add(is_uneven, "estimate: the arms ran different tasks or models, and each figure is of the arm's own")
    return {
        "tasks_shared": shared,
        "is_uneven": is_uneven,
        "rank": places[0],
        "rank_best": places[1],
        "rank_worst": places[2],
    }


ANALYSIS = Analysis(
    title="The ranking",
    statistic="rate",
    columns=rank_findings.COLUMNS,
    table=rank_findings.table,
    caption=rank_findings.caption,
    findings=rank_findings.findings,
    methods=rank_findings.methods,
    figures=("ranking",),
)
