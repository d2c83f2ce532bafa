"""The median, mean and spread of a metric in each cell, with confidence intervals."""

from collections.abc import Iterator
from typing import get_args

import numpy as np
import pandas as pd

from webmcp_stats.errors import check_choice
from webmcp_stats.render.result import declared
from webmcp_stats.results.capped_failures import capped_gap_columns
from webmcp_stats.results.cells import Notes, describe_kinds, result_table, stack
from webmcp_stats.results.declaration import Analysis, Field, Finding
from webmcp_stats.results.disruptions import DISRUPTED, disrupted
from webmcp_stats.results.estimate_fields import RESAMPLING, estimate_format, has_any
from webmcp_stats.results.inclusion import Include
from webmcp_stats.results.inputs import Data, Default, Names
from webmcp_stats.results.metadata import row_names, subject
from webmcp_stats.results.option_checks import how_drawn, metric_names, resampling
from webmcp_stats.results.rounding import Labels, percent
from webmcp_stats.results.runs import Runs, note_few_units
from webmcp_stats.results.sentences import MOST_FINDINGS, amount, distinct, metric_name, shared_methods
from webmcp_stats.results.shared_fields import constant
from webmcp_stats.schema import TABLES
from webmcp_stats.stats.bootstrap import MOST_ENUMERATED, Resampling
from webmcp_stats.stats.intervals import (
    BOOTSTRAPS,
    IntervalMethod,
    bootstrap_median_interval,
    mean_interval,
    median_interval,
    uses_bootstrap,
)
from webmcp_stats.stats.rates import TaskRates
from webmcp_stats.stats.samples import Floats, Samples
from webmcp_stats.stats.tasks import Tasks

_BY = Default(("condition", "task", "model"))
_INTERVALS = {
    "order-statistics": "a distribution-free interval from the sorted values",
    "woodruff": "Woodruff's interval",
    "t-cox": "Student's t interval, widened for skew by Cox's formula",
    "expanded": "an expanded percentile bootstrap interval",
    "percentile": "a percentile bootstrap interval",
    "t": "Student's t interval",
    "wilson": "Wilson's interval",
}
_MEDIAN_METHODS = {
    "order-statistics": "Medians have Hettmansperger and Sheather's interval, or with very few runs, the range.",
    "woodruff": "Medians over several tasks have Woodruff's interval.",
}
_SMALL_SAMPLE = 30


@declared
def summarize(
    data: Data,
    metric: Names = "tokens",
    *,
    by: Names = _BY,
    include: Include = "completed",
    interval: IntervalMethod = "t-cox",
    confidence: float = 0.95,
    resamples: int = 10_000,
    seed: int = 0,
) -> pd.DataFrame:
    """Median, mean, spread and intervals of a metric in each cell.

    The estimates describe all the runs in a cell. If a cell has several tasks, the intervals treat the tasks as the
    independent units, because repeats of one task are alike.

    Parameters
    ----------
    data : Dataset or DataFrame
        The runs.
    metric : str or list of str
        Any numeric or true/false column. With several, the result has a block of rows for each.
    by : str or list of str
        The columns that make a cell.
    include : {"completed", "passed", "all"}
        Which runs count. "completed" leaves out only infrastructure errors.
    interval : {"t-cox", "expanded", "percentile", "t"}
        How the intervals are computed. "percentile" bootstraps both the median and the mean, resampling whole tasks
        if a cell has several. "expanded" does the same with a correction for small samples, but uses Student's t
        for the mean of 3 units or fewer, or of more than 1,000. With "t" and "t-cox" the median's interval comes from
        the order statistics and the mean's from Student's t, which "t-cox" widens for skewed data (except for
        `score`). A true/false metric always gets Wilson's interval.
    confidence : float
        The confidence level of the intervals.
    resamples, seed : int
        The number of bootstrap resamples, and their seed. Both are ignored where the bootstrap distribution is
        computed exactly: for up to 7 runs or tasks, and for the median of one task's runs at any size.

    Returns
    -------
    DataFrame
        A row for each metric and cell, with n, n_excluded, n_limited (runs stopped by a cap), n_disrupted (runs that
        count although a provider or grader failed), tasks, median and mean (each with `_low` and `_high`), sd, q1,
        q3, min and max. `median_method` and `mean_method` name the intervals.
        `median_confidence` is the actual level of the median's interval, which is below 95% with fewer than 6 runs,
        and often for "percentile". The mean of a true/false metric is its rate, in which tasks weigh equally.

    References
    ----------
    .. [1] Hettmansperger and Sheather (1986). Confidence intervals based on interpolated order statistics.
       Statistics and Probability Letters 4, 75-79.
    .. [2] Woodruff (1952). Confidence intervals for medians and other position measures. Journal of the American
       Statistical Association 47, 635-646.
    .. [3] Olsson (2005). Confidence intervals for the mean of a log-normal distribution. Journal of Statistics
       Education 13(1).
    .. [4] Hesterberg (2015). What teachers should know about the bootstrap. The American Statistician 69, 371-386.

    Examples
    --------
    >>> import webmcp_stats as ws
    >>> ws.summarize(ws.example(), "duration_s", by="condition")[["condition", "n", "median"]]
         condition   n  median
    0     baseline  45   6.458
    1        delta  45   ...
    2  delta-rerun  45   7.596
    """
    check_choice("interval", interval, get_args(IntervalMethod))
    how, metrics = resampling(confidence, resamples, seed), metric_names(metric)
    runs = Runs.read(data, by, metrics)
    return stack([_summarize(runs, name, include, interval, how) for name in metrics])


def _summarize(runs: Runs, metric: str, include: Include, interval: IntervalMethod, how: Resampling) -> pd.DataFrame:
    measured, cells = runs.measure(metric, include), runs.cells
    kept, is_binary = measured.kept, measured.is_binary
    sample, tasks = Tasks.with_cells(measured.values[kept], cells.codes[kept], runs.task[kept], cells.size)
    units, is_pooled = tasks.independent.counts, tasks.counts > 1
    interval = "t" if interval == "t-cox" and not measured.takes_logs else interval

    if interval in BOOTSTRAPS and not is_binary:
        median_ends, median_level = bootstrap_median_interval(sample, tasks, interval, how)
        median_kind = np.full(cells.size, interval)
    else:
        median_ends, median_level = median_interval(sample, tasks, how.confidence)
        median_kind = np.where(is_pooled, "woodruff", "order-statistics")
    if is_binary:
        rates = TaskRates.of(tasks)
        mean, mean_ends, kind = rates.rate, rates.interval(how.confidence), np.full(cells.size, "wilson")
    else:
        mean, mean_ends = sample.mean(), mean_interval(sample, tasks, interval, how)
        kind = np.where(uses_bootstrap(units, interval) | (interval == "t-cox"), interval, "t")
    if interval == "expanded" and metric in TABLES["runs"] and metric != "score":
        mean_ends.low[(mean_ends.low < 0) & (sample.quantile(0) >= 0)] = 0  # no count, cost or time is negative
    is_large = units > MOST_ENUMERATED
    is_sampled = is_large & (np.isin(kind, BOOTSTRAPS) | (is_pooled & np.isin(median_kind, BOOTSTRAPS)))
    runs.note_mixing(measured.notes, kept)
    _note_weaknesses(measured.notes, sample, tasks, measured.takes_logs, interval)

    def rate_of(outcomes: Floats) -> Floats:
        return TaskRates.of(Tasks.with_cells(outcomes[kept], cells.codes[kept], runs.task[kept], cells.size)[1]).rate

    if metric == "passed":
        capped_gap_columns(runs, measured, rate_of, runs.same_tasks)  # for its note; `pass_rates` has the columns

    def method(is_pooled: bool, is_large: bool, median_kind: str, mean_kind: str) -> str:
        median, mean = _describe(median_kind, is_pooled and is_large, how), _describe(mean_kind, is_large, how)
        return f"{'tasks are the independent units; ' if is_pooled else ''}median: {median}; mean: {mean}"

    columns = {
        "metric": metric,
        "include": include,
        "n": sample.sizes,
        "n_excluded": cells.tally(~kept),
        "n_limited": cells.tally(runs.is_limited & kept),
        "n_disrupted": cells.tally(disrupted(runs.frame) & kept),
        "tasks": tasks.counts,
        "median": sample.median(),
        "median_low": median_ends.low,
        "median_high": median_ends.high,
        "median_confidence": median_level,
        "mean": mean,
        "mean_low": mean_ends.low,
        "mean_high": mean_ends.high,
        "sd": sample.sd(),
        "q1": sample.quantile(0.25),
        "q3": sample.quantile(0.75),
        "min": sample.quantile(0),
        "max": sample.quantile(1),
        "median_method": median_kind.astype(object),
        "mean_method": kind.astype(object),
        "resamples": np.where(is_sampled, how.resamples, np.nan),
        "resampling_seed": np.where(is_sampled, how.seed, np.nan),
        "statistic": "rate" if is_binary else "median",
        "method": describe_kinds(method, is_pooled, is_large, median_kind, kind),
        "notes": measured.notes.column,
    }
    return result_table(cells.keys, columns)


def _describe(kind: str, is_sampled: bool, how: Resampling) -> str:
    return f"{_INTERVALS[kind]} ({how_drawn(not is_sampled, how)})" if kind in BOOTSTRAPS else _INTERVALS[kind]


def _note_weaknesses(notes: Notes, sample: Samples, tasks: Tasks, takes_logs: bool, interval: IntervalMethod) -> None:
    varies = sample.quantile(0) < sample.quantile(1)
    notes.add(sample.sizes == 0, "there are no runs to summarize")
    notes.add(sample.sizes == 1, "there is only one run, so the spread is unknown and the intervals are not meaningful")
    notes.add((sample.sizes > 1) & ~varies, "no variation observed")
    note_few_units(notes, tasks.counts, cluster=None)
    is_small = varies & (tasks.independent.counts <= _SMALL_SAMPLE) & takes_logs
    notes.add(is_small, "mean: the interval may be too narrow, because the sample is small")
    is_narrow = varies & (tasks.counts > 1) & (tasks.counts <= _SMALL_SAMPLE) & (interval == "percentile")
    notes.add(is_narrow, "median: the interval may be too narrow, because there are few tasks")


def _table(result: pd.DataFrame) -> list[str]:
    sizes = ["n", *(name for name in ("n_limited", "n_disrupted") if has_any(result, name))]
    return (
        [*sizes, "mean"] if constant(result, "statistic") == "rate" else [*sizes, "median", "mean", "sd", "min", "max"]
    )


def _findings(result: pd.DataFrame, labels: Labels) -> Iterator[Finding]:
    for metric, rows in list(result.dropna(subset="median").groupby("metric", sort=False))[:MOST_FINDINGS]:
        is_rate, names = constant(rows, "statistic") == "rate", row_names(rows, labels)
        values, name = rows["mean" if is_rate else "median"].to_numpy(), metric_name(metric, labels)
        what = name if metric == "passed" else f"rate of {name}" if is_rate else f"median {name} per run"
        ends = [int(values.argmin()), int(values.argmax())]
        amounts = [percent(values[end]) if is_rate else amount(values[end], metric) for end in ends]
        extent = f"ranged from {amounts[0]} for {names[ends[0]]} to {amounts[1]} for {names[ends[1]]}"
        if ends[0] == ends[1]:
            extent = f"was {amounts[0]} for {names[0] if len(rows) == 1 else 'every row that has a value'}"
        yield Finding(f"The {what} {extent}.", rows.index[ends].unique().tolist(), ["mean" if is_rate else "median"])


def _methods(result: pd.DataFrame) -> Iterator[str]:
    numeric = result[result["statistic"] != "rate"]
    for kind in distinct(numeric, "median_method"):
        yield _MEDIAN_METHODS.get(kind, f"Medians have {_INTERVALS[kind]}.")
    if (numeric["tasks"] > 1).any():
        yield "Intervals over several tasks treated the tasks as the independent units."
    for kind in distinct(result, "mean_method"):
        yield f"{'Rates' if kind == 'wilson' else 'Means'} have {_INTERVALS[kind]}."
    yield from shared_methods(result)


ANALYSIS = Analysis(
    title="Medians and means",
    statistic="median",
    columns={
        "n_limited": Field("Capped", "A capped run was stopped by a cap on turns, time or tokens."),
        "tasks": Field("Tasks"),
        "median": Field("Median"),
        "mean": Field(
            lambda result, _: "Rate" if constant(result, "statistic") == "rate" else "Mean",
            format_by_row=estimate_format,
        ),
        "sd": Field("SD", "SD is the standard deviation of the runs."),
        "q1": Field("Lower quartile"),
        "q3": Field("Upper quartile"),
        "min": Field("Min"),
        "max": Field("Max"),
        "median_method": Field("Median's interval"),
        "mean_method": Field("Mean's interval"),
        **DISRUPTED,
        **RESAMPLING,
    },
    table=_table,
    caption=lambda result, labels: f"{subject(result, labels)}: summary statistics",
    findings=_findings,
    methods=_methods,
    figures=("means", "conditions", "distribution", "pareto"),
)
