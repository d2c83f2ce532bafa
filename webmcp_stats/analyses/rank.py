"""Rank many arms, and say which places the data can tell apart."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from webmcp_stats.errors import OptionError, check_choice
from webmcp_stats.progress import progress
from webmcp_stats.render.result import declared
from webmcp_stats.results.capped_failures import (
    CAPPED_FAILURES_OF_ROWS,
    capped_column,
    capped_gap_columns,
    capped_gap_findings,
)
from webmcp_stats.results.cells import Cells, Notes, ResultColumns, describe_kinds, result_table
from webmcp_stats.results.declaration import Analysis, Field, Finding
from webmcp_stats.results.disruptions import DISRUPTED, disrupted
from webmcp_stats.results.estimate_fields import CLUSTER, SCOPE, WEIGHTS, estimate_format, has_any
from webmcp_stats.results.inclusion import Include
from webmcp_stats.results.inputs import Data, Names, as_list
from webmcp_stats.results.metadata import by_of, cell_names, subject, with_interval
from webmcp_stats.results.option_checks import Best, check_arms, check_scope, resampling, usual_best
from webmcp_stats.results.rounding import Labels, label, level
from webmcp_stats.results.runs import Measured, Runs, check_no_weights, note_few_repeats, note_few_units, note_zeros
from webmcp_stats.results.sentences import MOST_FINDINGS, metric_name, shared_methods, unit_of, with_design
from webmcp_stats.results.shared_fields import constant
from webmcp_stats.stats.arms import RunLabels, TaskValues
from webmcp_stats.stats.bootstrap import Resampling
from webmcp_stats.stats.contrast import Scope, Statistic
from webmcp_stats.stats.fixed_tasks import MetricKind, Strata
from webmcp_stats.stats.intervals import Interval, median_interval, t_cox_interval, t_interval
from webmcp_stats.stats.mann_whitney import mann_whitney
from webmcp_stats.stats.noise import Noise
from webmcp_stats.stats.permutation import permute_means
from webmcp_stats.stats.ranking import Layers, PairTests, compare_pairs, every_pair, ranks
from webmcp_stats.stats.rates import TaskRates
from webmcp_stats.stats.samples import Bools, Floats, Ints, Samples, starts_of_groups
from webmcp_stats.stats.tasks import Tasks, number_units
from webmcp_stats.stats.zeros import LogScale
from webmcp_stats.wording import counted, some_of


@dataclass(frozen=True)
class Standings:
    """The runs of several arms. An entry is one arm in one cell, and `labels.cell` gives each run's entry.

    `cell` gives each entry's cell. `is_pooled` marks the entries of cells that hold several tasks.
    """

    values: Floats
    labels: RunLabels
    cell: Ints
    is_pooled: Bools
    is_binary: bool
    takes_logs: bool
    statistic: Statistic
    how: Resampling
    scope: Scope

    @cached_property
    def _shared_labels(self) -> RunLabels:
        """The labels in which each stratum that another arm also ran is kept apart, and the other strata are merged."""
        labels = self.labels
        if not labels.stratum.any():
            return labels
        of_entry, entry = number_units(labels.cell, labels.stratum)
        of_cell = number_units(self.cell[labels.cell], labels.stratum)[0]
        stratum_of_cell = np.zeros(len(entry), np.intp)
        stratum_of_cell[of_entry] = of_cell
        return labels._replace(stratum=(labels.stratum + 1) * (np.bincount(stratum_of_cell)[of_cell] > 1))

    @cached_property
    def _log_scale(self) -> LogScale:
        entry = self.labels.cell
        labels = self._shared_labels._replace(cell=self.cell[entry])
        return LogScale.of(self.values, labels, entry, int(self.cell.max(initial=-1)) + 1)

    @cached_property
    def _values(self) -> Floats:
        """The runs' values, with rare zeros raised in the entries that are ranked by their geometric mean."""
        if not self._is_logged.any():
            return self.values
        return np.where(self._is_logged[self.labels.cell], self._log_scale.values, self.values)

    @cached_property
    def tasks(self) -> TaskValues:
        """A task's value gives equal weight to each model that another arm also ran, as the tests do."""
        return TaskValues.of(self._values, self._shared_labels, len(self.cell))

    @cached_property
    def _strata(self) -> TaskValues:
        return TaskValues.of(self._values, self.labels, len(self.cell)) if self.labels.stratum.any() else self.tasks

    @cached_property
    def estimated(self) -> NDArray[np.object_]:
        """The name of each entry's statistic, which is the one that `compare` would use."""
        names = np.full(len(self.cell), "rate" if self.is_binary else "mean", dtype=object)
        if self.statistic == "typical" and not self.is_binary:
            has_logs = self._log_scale.is_possible[self.cell] & self.takes_logs
            names[has_logs], names[~self.is_pooled] = "geometric mean", "median"
        return names

    @cached_property
    def _runs(self) -> Samples:
        """The runs of each entry that has one task."""
        rows = ~self.is_pooled[self.labels.cell]
        return Samples.from_rows(self.values[rows], self.labels.cell[rows], len(self.cell))

    @cached_property
    def estimates(self) -> tuple[Floats, Interval, Floats]:
        """Each entry's estimate, its interval, and the level that the interval has."""
        tasks, units, confidence = self.tasks, self.tasks.units, self.how.confidence
        level = np.full(len(self.cell), confidence)
        if self.is_binary:
            rates = TaskRates(tasks.means(), tasks.trials, units)
            return rates.rate, self._in_scope(rates.interval(confidence), "rate"), level
        runs, values = Tasks.one_each(self._runs), tasks.over_strata(tasks.stratum_means(self._scaled_runs))
        of_mean = t_cox_interval if self.takes_logs else t_interval
        interval = self._in_scope(of_mean(values, units, confidence), "spending" if self.takes_logs else "other")
        interval = interval.replaced(~self.is_pooled, of_mean(runs.runs.values, runs.independent, confidence))
        estimate, of_logs = units.mean(values), self._in_scope(t_interval(values, units, confidence), "log spending")
        of_medians, median_level = median_interval(self._runs, runs, confidence)
        is_logged, is_median = self._is_logged, self.estimated == "median"
        with np.errstate(over="ignore"):
            interval = interval.replaced(is_logged, (np.exp(of_logs.low), np.exp(of_logs.high)))
            estimate = np.select([is_logged, is_median], [np.exp(estimate), self._runs.median()], estimate)
        return estimate, interval.replaced(is_median, of_medians), np.where(is_median, median_level, level)

    def _in_scope(self, over_tasks: Interval, kind: MetricKind) -> Interval:
        """If the tasks are fixed, replace an interval over tasks by the one that comes from their repeats."""
        if self.scope == "similar-tasks":
            return over_tasks
        strata = Strata.of(self.tasks, self._scaled_runs)
        return over_tasks.replaced(self.is_pooled, strata.interval(self.how.confidence, kind))

    def test_pairs(self, entries: Ints) -> PairTests:
        """Test every pair of these entries, which are all those of one cell that have runs."""
        return self._test_tasks(entries) if self.is_pooled[entries[0]] else self._test_runs(entries)

    @cached_property
    def _is_logged(self) -> Bools:
        return np.asarray(self.estimated == "geometric mean")

    def _on_test_scale(self, tasks: TaskValues) -> Samples:
        is_logged = self._is_logged[tasks.stratum_labels.cell]
        return tasks.runs.logs(where=is_logged) if is_logged.any() else tasks.runs

    @cached_property
    def _scaled_runs(self) -> Samples:
        return self._on_test_scale(self.tasks)

    @cached_property
    def _noise(self) -> Noise:
        return Noise.of(self.tasks, self._scaled_runs)

    @cached_property
    def _values_to_test(self) -> list[tuple[Floats, RunLabels]]:
        """The values on the scale of their tests, with their labels: first of the tasks, and then of the strata."""
        return [
            (self.tasks.over_strata(self.tasks.stratum_means(self._scaled_runs)), self.tasks.labels),
            (self._strata.stratum_means(self._scaled_strata), self._strata.stratum_labels),
        ]

    @cached_property
    def _scaled_strata(self) -> Samples:
        return self._scaled_runs if self._strata is self.tasks else self._on_test_scale(self._strata)

    @cached_property
    def _repeats(self) -> Strata:
        return Strata.of(self._strata, self._scaled_strata)

    def _test_tasks(self, entries: Ints) -> PairTests:
        def of_these_entries(values: Floats, labels: RunLabels) -> tuple[Floats, RunLabels]:
            rows = np.arange(*np.searchsorted(labels.cell, [entries[0], entries[-1] + 1]))
            return values[rows], labels.only(rows)._replace(cell=np.searchsorted(entries, labels.cell[rows]))

        (task_values, tasks), (stratum_values, strata) = (of_these_entries(*each) for each in self._values_to_test)
        names, first_rows, task = np.unique(tasks.task, return_index=True, return_inverse=True)
        by_task = np.full((len(entries), len(names)), np.nan)
        by_task[tasks.cell, task] = task_values
        # Where no arm has two strata, pairing on them would change nothing.
        has_strata = len(starts_of_groups(strata.cell, strata.stratum)) > len(entries)
        stratum = np.unique(strata.stratum, return_inverse=True)[1] if has_strata else np.zeros_like(strata.stratum)

        def layered(of_strata: Floats) -> Floats:
            layer = np.full((*by_task.shape, stratum.max() + 1), np.nan)
            layer[strata.cell, np.searchsorted(names, strata.task), stratum] = of_strata
            return layer

        weights, variances, repeats = None if strata.weight is None else layered(strata.weight), None, None
        if self.scope == "these-tasks":
            variances, repeats = (
                layered(of_these_entries(each, self._strata.stratum_labels)[0])
                for each in (self._repeats.variances, self._repeats.repeats)
            )
        needs_layers = weights is not None or variances is not None
        layers = Layers(layered(stratum_values), weights, variances, repeats) if needs_layers else None
        by_stratum, noise = layered(stratum_values) if has_strata else None, self._noise.take(entries)
        return compare_pairs(by_task, by_stratum, tasks.unit[first_rows], noise, self.is_binary, layers)

    def _test_runs(self, entries: Ints) -> PairTests:
        first, second = (entries[side] for side in every_pair(len(entries)))
        old, new, estimates = self._runs.take(first), self._runs.take(second), self.estimates[0]
        is_mean = self.estimated[entries[0]] == "mean"
        test = permute_means(old, new, True, self.how) if is_mean else mann_whitney(old, new)
        return PairTests(estimates[second] - estimates[first], test.tails, np.ones_like(first), is_partial=False)


_UNEVEN = (
    "The arms did not all run the same tasks and models. Each pair was compared on those that both ran, so the order "
    "can differ from that of the estimates"
)


def table(result: pd.DataFrame) -> list[str]:
    is_uneven = {"tasks", "tasks_shared"} <= set(result.columns) and (result["tasks_shared"] < result["tasks"]).any()
    sizes = ["tasks", *(["tasks_shared"] if is_uneven else []), "n"]
    return [
        "rank",
        "rank_best",
        "rank_worst",
        "estimate",
        *sizes,
        *(name for name in (capped_column(result), "n_disrupted") if has_any(result, name)),
    ]


def caption(result: pd.DataFrame, labels: Labels) -> str:
    statistic, best, confidence = (constant(result, name) for name in ("statistic", "best", "confidence"))
    order = f", where rank 1 is the {best}est" if best else ""
    together = f". With {level(confidence)} confidence, every arm's true rank lies in the range shown"
    together = together if confidence else ""
    is_passed = constant(result, "metric") == "passed"
    what = "pass rate" if is_passed else statistic or "estimate"
    about = subject(result.drop(columns="metric") if is_passed else result, labels)
    ranked = f"arms ranked by their {what}{order}"
    if has_any(result, "is_uneven"):
        together = f". {_UNEVEN}{together}"
    return (f"{ranked}, {about}".rstrip(", ") if is_passed else f"{about}: {ranked}") + together


def findings(result: pd.DataFrame, labels: Labels) -> Iterator[Finding]:
    on, ranked = result["on"].iloc[0], result.dropna(subset="rank")
    if ranked.empty:
        yield Finding("No arm has runs to rank.", result.index.tolist())
        return
    by = [name for name in by_of(result) if name != on]
    rankings = list(ranked.groupby(np.array(cell_names(ranked, by, labels)), sort=False))
    for cell, rows in rankings[: MOST_FINDINGS - (capped_column(ranked) != "n_limited")]:
        sentences = _of_one_ranking(rows, on, f" for {cell}" if by else "", labels)
        yield from sentences if len(rankings) == 1 else [next(sentences)]
    yield from capped_gap_findings(ranked, cell_names(ranked, [*by, on], labels))


_LONGEST_LIST = 120  # characters; longer lists of arms are counted instead, and the table names them


def _of_one_ranking(rows: pd.DataFrame, on: str, where: str, labels: Labels) -> Iterator[Finding]:
    def names(some: pd.DataFrame, joined_by: str = "or") -> str:
        text = some_of([label(arm, labels) for arm in some[on]])
        if len(some) > 1 and len(text) > _LONGEST_LIST:
            return f"{'any of ' if joined_by == 'or' else ''}{counted(len(some), 'arm')}"
        return f" {joined_by} ".join(text.rsplit(" and ", 1)) if len(some) > 1 else text

    rows = rows.sort_values("rank", kind="stable")
    first, arms = rows.iloc[0], len(rows)
    name = metric_name(first["metric"], labels)
    what = name if first["statistic"] == "rate" else f"{first['statistic']} {name}"
    leaders, trailers = rows[rows["rank_best"] == 1], rows[rows["rank_worst"] == arms]
    top = rows[rows["rank"] == first["rank"]]
    amount = with_interval(rows, 0, "estimate").replace(" (", f"{unit_of(first['metric'])} (", 1)
    text = with_design(rows, labels, f"among the {counted(arms, 'arm')}{where}, {names(top, 'and')} ")
    if first["is_uneven"]:
        text += f"{'comes' if len(top) == 1 else 'come'} first in {name}. {_UNEVEN}"
    else:
        text += f"{'has' if len(top) == 1 else 'have'} the {first['best']}est {what}, at {amount}"
    contenders = "any of the arms" if len(leaders) == arms else names(leaders)
    outlook = f"Given the uncertainty, {contenders} could be the best"
    if len(leaders) == 1:
        outlook = "Every other arm is significantly worse than at least one arm"
        outlook = "Its lead over every other arm is statistically significant" if first["rank_worst"] == 1 else outlook
    yield Finding(f"{text}. {outlook}.", leaders.index.tolist())
    if 0 < len(trailers) < arms:
        text = f"The worst arm {'is' if len(trailers) == 1 else 'could be'} {names(trailers)}."
        yield Finding(text, trailers.index.tolist())


def methods(result: pd.DataFrame) -> Iterator[str]:
    if (result["tasks"] > 1).any():
        test = "test on the repeats of" if constant(result, "scope") == "these-tasks" else "paired t test on"
        yield f"For a ranking, every pair of arms was compared by a {test} the tasks that both had run."
    if (result["tasks"] == 1).any():
        yield "For a ranking within one task, every pair of arms was compared by a permutation test of their runs."
    yield "All the pairs of a ranking were corrected together by Holm's method."
    yield (
        "An arm's best possible rank was 1 plus the number of arms that were significantly better. Its worst possible "
        "rank was the number of arms minus the number that were significantly worse."
    )
    yield from shared_methods(result)


def _estimate_heading(result: pd.DataFrame, _labels: Labels) -> str:
    return str(constant(result, "statistic") or "estimate").capitalize()


_RANGE = "“At best” and “At worst” give the range of ranks that is consistent with the data."
_COLUMNS = {
    "best": Field("Best end", is_setting=True),
    "n_limited": Field("Capped", "A capped run was stopped by a cap on turns, time or tokens."),
    **CAPPED_FAILURES_OF_ROWS,
    **DISRUPTED,
    "tasks": Field("Tasks"),
    "tasks_shared": Field(
        "Shared tasks", "“Shared tasks” is the smallest number of tasks that the arm has in common with any other arm."
    ),
    "estimate": Field(
        _estimate_heading,
        "An estimate gives every task the same weight, unless the table names other weights.",
        format_by_row=estimate_format,
    ),
    "is_uneven": Field("Uneven", "In an uneven ranking, the arms did not all run the same tasks and models."),
    "rank": Field("Rank"),
    "rank_best": Field("At best", _RANGE),
    "rank_worst": Field("At worst", _RANGE),
    **CLUSTER,
    **SCOPE,
    **WEIGHTS,
}

_MOST_RANKED = 1000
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
    scope: Scope = "similar-tasks",
    weights: str | None = None,
    confidence: float = 0.95,
) -> pd.DataFrame:
    """Each arm's estimate and rank, with the best and the worst rank that the data allows.

    Every pair of arms is tested as in `compare`, on the tasks that both ran, and Holm's method corrects all the pairs
    together. An arm's best rank is 1 plus the number of arms that are significantly better. At the given confidence
    level, every arm's true rank lies in its range.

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
        Whether a high or a low value ranks first. The default is high for `passed` and `score` and low for spending.
        Other metrics have no default.
    include, cluster, scope, weights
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
        For `passed`, n_failed, n_failed_at_limit and may_trail_by_limits are as in `pass_rates`.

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
    check_scope(scope, cluster)
    how = resampling(confidence, _PERMUTATIONS, seed=0)
    by_cell = Runs.read(data, as_list(by), [metric], on, cluster=cluster, weights=weights)
    check_arms(len(by_cell.arm_names), _MOST_RANKED, on)
    runs, cell = _each_arm_apart(by_cell, on)
    measured = runs.measure(metric, include)
    best = _best_end(metric, best)
    standings = _standings(by_cell, runs, cell, measured, statistic, how, scope)
    estimate, interval, interval_level = standings.estimates

    def rate_of(outcomes: Floats) -> Floats:
        return replace(standings, values=outcomes[measured.kept]).estimates[0]

    def method(statistic: str, is_pooled: bool) -> str:
        unit = f"a paired t test, with the {cluster or 'task'} as the unit"
        if scope == "these-tasks":
            name = "the adjusted Wald test" if statistic == "rate" else "Welch's t test"
            unit = f"{name}, using the variation between repeats of each task"
        test = unit if is_pooled else {"rate": "Fisher's exact test", "mean": "a permutation test"}.get(statistic)
        test = test or "the exact Mann-Whitney test"
        return f"each pair of arms was compared by {test}. The tests were corrected for their number by Holm's method"

    columns = {
        "metric": metric,
        "include": include,
        "clustered_by": cluster or np.nan,
        "scope": scope,
        **({} if weights is None else {"weighted_by": weights}),
        "best": best,
        "n": runs.cells.tally(measured.kept),
        "n_excluded": runs.cells.tally(~measured.kept),
        "n_limited": runs.cells.tally(runs.is_limited & measured.kept),
        "n_disrupted": runs.cells.tally(disrupted(runs.frame) & measured.kept),
        "tasks": runs.count_distinct(runs.task, measured.kept),
        **(capped_gap_columns(runs, measured, rate_of, cell) if metric == "passed" else {}),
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
    if scope == "similar-tasks":
        note_few_units(measured.notes, standings.tasks.units.counts, cluster)
    else:
        note_few_repeats(measured.notes, standings.is_pooled & np.isnan(interval.low) & ~np.isnan(estimate))
    order = np.lexsort((-estimate if best == "high" else estimate, columns["rank"], cell))
    table = result_table(runs.cells.keys, columns | {"notes": measured.notes.column}).take(order)
    return table.astype(dict.fromkeys(("rank", "rank_best", "rank_worst"), "Int64")).reset_index(drop=True)


def _best_end(metric: str, best: Best | None) -> Best:
    best = usual_best(metric) if best is None else best
    if best is None:
        raise OptionError(f"Cannot tell whether more or less of {metric!r} is better. Pass best='high' or best='low'.")
    check_choice("best", best, get_args(Best))
    return best


def _each_arm_apart(runs: Runs, on: str) -> tuple[Runs, Ints]:
    """The same runs with each arm of each cell as a cell of its own, and the cell that each came from."""
    codes, cell = number_units(runs.cells.codes, runs.arm)
    a_row_of_each = np.zeros(len(cell), np.intp)
    a_row_of_each[codes] = np.arange(len(codes))
    keys = runs.frame[[*runs.by, on]].take(a_row_of_each).reset_index(drop=True)
    return replace(runs, cells=Cells(keys, codes)), cell


def _standings(
    by_cell: Runs, runs: Runs, cell: Ints, measured: Measured, statistic: Statistic, how: Resampling, scope: Scope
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
    if (weights := runs.weights(kept, labels.stratum)) is not None:
        labels, is_one_task = labels._replace(weight=weights), kept & ~is_pooled[labels.cell]
        check_no_weights(runs, weights[is_one_task], labels.cell[is_one_task])
    return Standings(
        measured.values[kept],
        labels.only(kept),
        cell,
        is_pooled,
        measured.is_binary,
        measured.takes_logs,
        statistic,
        how,
        scope,
    )


def _rank_columns(standings: Standings, best: Best, notes: Notes) -> ResultColumns:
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
    notes.add(tasks == 0, "this arm has no runs to rank")
    notes.add(
        is_uneven,
        "estimate: the arms ran different tasks or models, and each arm's value covers only those that it ran",
    )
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
    columns=_COLUMNS,
    table=table,
    caption=caption,
    findings=findings,
    methods=methods,
    figures=("ranking",),
)
