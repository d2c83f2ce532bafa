"""Pass rates, pass@k and pass^k, and the cost of a pass."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from webmcp_stats.errors import DataError, OptionError
from webmcp_stats.render.result import declared
from webmcp_stats.results.capped_failures import (
    CAPPED_FAILURES_OF_ROWS,
    capped_column,
    capped_gap_columns,
    capped_gap_findings,
)
from webmcp_stats.results.cells import Notes, ResultColumns, cell_codes, describe_kinds, result_table
from webmcp_stats.results.declaration import Analysis, Field, Finding
from webmcp_stats.results.disruptions import DISRUPTED, disrupted
from webmcp_stats.results.estimate_fields import CLUSTER, WEIGHTS, has_any
from webmcp_stats.results.inclusion import Include, errored
from webmcp_stats.results.inputs import Data, Default, Names, has_values, numbers
from webmcp_stats.results.metadata import grouping, row_names, subject, with_interval
from webmcp_stats.results.option_checks import check_fraction, whole_numbers
from webmcp_stats.results.rounding import Labels, percent
from webmcp_stats.results.runs import Runs, note_few_units
from webmcp_stats.results.sentences import MOST_NAMED, shared_methods, with_design
from webmcp_stats.results.shared_fields import constant
from webmcp_stats.stats.arms import RunLabels, TaskValues
from webmcp_stats.stats.intervals import Interval, t_cox_interval
from webmcp_stats.stats.rates import TaskRates, all_of_k, ratio_interval
from webmcp_stats.stats.samples import Bools, Floats, Samples, divide, segment_sums
from webmcp_stats.stats.tasks import number_units
from webmcp_stats.stats.units import Units
from webmcp_stats.wording import counted, listed, some_of


@dataclass(frozen=True)
class Passes:
    """`outcomes` is 1 for each run that passed and 0 for each that failed, and `kept` marks the runs that count."""

    runs: Runs
    outcomes: Floats
    kept: Bools
    confidence: float

    @cached_property
    def _labels(self) -> RunLabels:
        labels = self.runs.labels._replace(weight=self.runs.weights(self.kept)).only(self.kept)
        return labels._replace(stratum=np.zeros_like(labels.stratum))  # every run of a task is an attempt at it

    @cached_property
    def _tasks(self) -> TaskValues:
        return TaskValues.of(self.outcomes[self.kept], self._labels, self.runs.cells.size)

    @cached_property
    def rates(self) -> TaskRates:
        return TaskRates(self._tasks.means(), self._tasks.repeats, self._tasks.units)

    @property
    def attempts(self) -> Samples:
        """The outcomes of each task's runs."""
        return self._tasks.runs

    def all_of(self, k: int, passed: bool) -> tuple[Floats, Interval]:
        """The chance that k attempts at a task all pass, or that they all fail, over the tasks that have k runs."""
        trials, rates = self.attempts.sizes.astype(float), self.attempts.mean()
        has_k = trials >= k
        tasks = self._tasks.labels.only(has_k)
        shares = rates if passed else 1 - rates
        units = Units.from_labels(tasks.cell, tasks.unit, self.runs.cells.size).weighted(tasks.weight)
        return all_of_k(TaskRates(shares[has_k], trials[has_k], units), k, self.confidence)

    def spending(self, values: Floats) -> tuple[Floats, ...]:
        """The spending per run and per pass, each followed by the ends of its interval.

        Both describe only the runs whose spending is known. Dividing by those runs' own pass rate keeps the ratio
        right when the runs that lack a value are mostly from hard tasks, or mostly failures.
        """
        if (self.kept & np.isnan(values)).any():
            return replace(self, kept=self.kept & ~np.isnan(values)).spending(values)
        values, outcomes, labels = values[self.kept], self.outcomes[self.kept], self._labels
        # In a cell of one task the runs are the units. They are numbered by value, so that their order cannot matter.
        is_one_task = self.rates.units.sizes[labels.cell] == 1
        if is_one_task.any():
            run = np.argsort(np.lexsort((outcomes, values)))
            task, unit = (np.where(is_one_task, run, each) for each in (labels.task, labels.unit))
            labels = labels._replace(task=task, unit=unit)
        spent, passed = (TaskValues.of(each, labels, self.runs.cells.size) for each in (values, outcomes))
        units, amounts, rates = spent.units, spent.means(), passed.means()
        mean, ends = units.mean(amounts), t_cox_interval(amounts, units, self.confidence)
        covariance = units.covariance(units.influence(amounts), units.influence(rates))
        correlation = np.nan_to_num(divide(covariance, np.sqrt(units.variance(amounts) * units.variance(rates))))
        per_pass = divide(*(segment_sums(units.totals(each), units.counts) for each in (amounts, rates)))
        per_pass_ends = ratio_interval(mean, ends, self.rates.rate, self.rates.interval(self.confidence), correlation)
        return mean, *ends, per_pass, *per_pass_ends.replaced(np.isnan(per_pass), (np.nan, np.nan))


def stated_rates(runs: Runs) -> Floats:
    """The accuracy that the logs state, in each cell that contains all the runs behind that accuracy."""
    cells, frame = runs.cells, runs.frame
    if not (has_values(frame, "stated_accuracy") and has_values(frame, "stated_runs")):
        return np.full(cells.size, np.nan)
    job = number_units(cells.codes, cell_codes(frame, ["stated_accuracy", "stated_runs"]))[0]
    is_whole = np.bincount(job)[job] % np.maximum(numbers(frame, "stated_runs"), 1) == 0
    stated = np.where(is_whole, numbers(frame, "stated_accuracy"), np.nan)
    return divide(np.bincount(cells.codes, stated, cells.size), np.bincount(cells.codes, minlength=cells.size))


_BY = Default(("condition", "model"))
_SPENDING = {"tokens": "tokens", "cost_usd": "cost"}
_SAME_RATE = 0.0005  # tools round what they state


@declared
def pass_rates(
    data: Data,
    *,
    by: Names = _BY,
    k: int | Sequence[int] | None = None,
    include: Include = "completed",
    cluster: str | None = None,
    weights: str | None = None,
    confidence: float = 0.95,
) -> pd.DataFrame:
    """The pass rate of each cell, with pass@k, pass^k and the spending per pass.

    Without `weights`, tasks weigh equally in every estimate, however often each was run. The rate has Wilson's interval
    at the effective sample size, so repeating a task that always has the same outcome does not narrow the interval.

    Parameters
    ----------
    data : Dataset or DataFrame
        The runs, with a `passed` column.
    by : str or list of str
        The columns that make a cell.
    k : int or list of int, optional
        The number of attempts in pass@k (at least one passes) and pass^k (all pass). A list gives a row for each
        value. The default is the smallest number of runs of any task.
    include : {"completed", "all"}
        With "all", a run that has no verdict because of an infrastructure error counts as a failure.
    cluster : str, optional
        A column that groups related tasks, such as their site. The group is then the unit of the intervals.
    weights : str, optional
        A numeric column weighs the runs, so a task's weight is the sum of its runs' weights. A text column, such as a
        category of tasks, gives each of its groups the same weight. Every estimate and interval uses the weights.
    confidence : float
        The level of the intervals.

    Returns
    -------
    DataFrame
        A row for each cell and k. The counts are n, n_passed, n_errors, n_limited (stopped by a cap), n_disrupted
        (counted although a provider or grader failed), n_excluded, tasks and tasks_solved (more than half of the
        task's runs passed). n_failed_at_limit counts those of the n_failed that a cap stopped, and
        may_trail_by_limits marks a row in which they make up a third or more of the gap to a higher rate.

        These estimates each have `_low` and `_high`: rate, pass_at_k, pass_hat_k, tokens_per_run, cost_per_run,
        tokens_per_pass and cost_per_pass. Spending includes failed runs. It leaves out the runs whose tokens or cost
        are unknown, which n_tokens_unknown and n_cost_unknown count.

        Three other rates are given for comparison: rate_with_errors (errors count as failures), rate_of_runs
        (n_passed / n) and stated_rate (the rate that the log itself reports).

    References
    ----------
    .. [1] Wilson (1927). Probable inference, the law of succession, and statistical inference. Journal of the
       American Statistical Association 22, 209-212.
    .. [2] Korn and Graubard (1998). Confidence intervals for proportions with small expected number of positive
       counts estimated from survey data. Survey Methodology 24, 193-201.
    .. [3] Chen and others (2021). Evaluating large language models trained on code. arXiv:2107.03374.
    .. [4] Yao, Shinn, Razavi and Narasimhan (2024). tau-bench: a benchmark for tool-agent-user interaction in
       real-world domains. arXiv:2406.12045.
    .. [5] Donner and Zou (2012). Closed-form confidence intervals for functions of the normal mean and standard
       deviation. Statistical Methods in Medical Research 21, 347-359.

    Examples
    --------
    >>> import webmcp_stats as ws
    >>> ws.pass_rates(ws.example(), by="condition")[["condition", "n", "n_passed", "tasks_solved"]]
         condition   n  n_passed  tasks_solved
    0     baseline  45        44             3
    1        delta  45        45             3
    2  delta-rerun  45        45             3
    """
    check_fraction("confidence", confidence, 0.95)
    attempts = [] if k is None else whole_numbers("k", k)
    if include == "passed":
        raise OptionError("include='passed' would make every pass rate 100%. Use include='completed' or 'all'.")
    runs = Runs.read(data, by, [*_SPENDING, "stated_accuracy", "stated_runs"], cluster=cluster, weights=weights)
    if "passed" not in runs.frame:
        raise DataError("Pass rates need a `passed` column. Name yours with ws.load(..., columns={'passed': ...}).")
    measured = runs.measure("passed", include)
    passes, notes = Passes(runs, measured.values, measured.kept, confidence), measured.notes
    runs.note_mixing(notes, measured.kept)
    columns = {"include": include, "clustered_by": cluster or np.nan} | _rate_columns(passes, include, notes)
    columns |= capped_gap_columns(
        runs, measured, lambda each: replace(passes, outcomes=each).rates.rate, runs.same_tasks
    )
    if weights is not None:
        columns["weighted_by"] = weights
    for name, short_name in _SPENDING.items():
        columns |= _spending_columns(passes, name, short_name, notes)

    def method(is_pooled: bool) -> str:
        effective = f", adjusted for clustering by {cluster or 'task'}" if is_pooled else ""
        return (
            f"Wilson's interval{effective}; pass_at_k, pass_hat_k: the unbiased estimate from each task's runs; "
            "tokens_per_pass, cost_per_pass: the intervals of the mean spending and of the pass rate are combined"
        )

    columns["method"] = describe_kinds(method, passes.rates.units.sizes > 1)
    fewest = int(passes.attempts.sizes.min()) if len(passes.attempts.sizes) else 1
    tables = [result_table(runs.cells.keys, columns | _at_k(passes, each, notes)) for each in attempts or [fewest]]
    return pd.concat(tables).sort_index(kind="stable").reset_index(drop=True)


def _rate_columns(passes: Passes, include: Include, notes: Notes) -> ResultColumns:
    runs, kept, rates = passes.runs, passes.kept, passes.rates
    cells, tasks, interval = runs.cells, rates.units.sizes, rates.interval(passes.confidence)
    counted_runs, n_passed = cells.tally(kept), cells.tally(kept & (passes.outcomes == 1))
    everything = runs.measure("passed", "all")
    errors_left_out = cells.tally(everything.kept & ~kept)
    with_errors = Passes(runs, everything.values, everything.kept, passes.confidence).rates.rate
    of_runs, stated = divide(n_passed, counted_runs), stated_rates(runs)

    notes.add(counted_runs == 0, "no run has a verdict")
    note_few_units(notes, rates.units.counts, runs.cluster)
    notes.add((rates.units.counts == 1) & (tasks > 1), "there is no interval, because the tasks are all in one cluster")
    why = "tasks with more runs count for more, whereas the rate gives every task the same weight"
    why = "the weights are not used" if runs.weighted_by else why
    notes.add(np.abs(of_runs - rates.rate) > _SAME_RATE, f"rate_of_runs: {why}")
    of_all_runs = divide(cells.tally(everything.kept & (everything.values == 1)), cells.tally(everything.kept))
    explains = [np.abs(stated - each) <= _SAME_RATE for each in (rates.rate, of_runs, of_all_runs)]
    reasons = ["", "divides passes by runs", "counts errors as failures and divides passes by runs"]
    reason = np.select(explains, reasons, "counts in another way, such as by steps or with partial credit")
    notes.add_each(~np.isnan(stated) & (reason != ""), "stated_rate: the tool that wrote the log {}".format, reason)
    return {
        "n": counted_runs,
        "n_passed": n_passed,
        "n_errors": cells.tally(errored(runs.frame)),
        "n_limited": cells.tally(runs.is_limited & kept),
        "n_disrupted": cells.tally(disrupted(runs.frame) & kept),
        "n_excluded": cells.tally(~kept),
        "rate": rates.rate,
        "rate_low": interval.low,
        "rate_high": interval.high,
        "rate_with_errors": np.where(errors_left_out > 0, with_errors, rates.rate),
        "rate_of_runs": of_runs,
        "stated_rate": stated,
        "tasks": tasks,
        "tasks_solved": segment_sums(passes.attempts.mean() > 0.5, tasks).astype(np.intp),
    }


def _spending_columns(passes: Passes, name: str, short_name: str, notes: Notes) -> ResultColumns:
    """Spending over the runs whose spending is known, and the number of runs that lack it."""
    cells, values = passes.runs.cells, numbers(passes.runs.frame, name)
    per_run, per_pass = f"{short_name}_per_run", f"{short_name}_per_pass"
    names = [f"{column}{end}" for column in (per_run, per_pass) for end in ("", "_low", "_high")]
    unknown, known = (cells.tally(passes.kept & rows) for rows in (np.isnan(values), ~np.isnan(values)))
    counts = {f"n_{short_name}_unknown": unknown}
    if not known.any():
        return dict.fromkeys(names, np.nan) | counts
    columns = dict(zip(names, passes.spending(values), strict=True))
    notes.add((unknown > 0) & (known == 0), f"no run has a value for {name} ({per_run}, {per_pass})")
    notes.add_each(
        (unknown > 0) & (known > 0),
        lambda n, of: f"spending leaves out the {n:,} of {of:,} runs with no value for {name} ({per_run}, {per_pass})",
        unknown,
        unknown + known,
    )
    notes.add((known > 0) & np.isnan(columns[per_pass]), f"{per_pass}: there is no passing run to divide by")
    return columns | counts


def _at_k(passes: Passes, k: int, earlier: Notes) -> ResultColumns:
    notes, rates = Notes.after(earlier.column), passes.rates
    too_short = segment_sums(passes.attempts.sizes < k, rates.units.sizes)
    left_out = "pass_at_k, pass_hat_k: the estimate leaves out {} with fewer than k runs"
    notes.add_each(too_short > 0, lambda n: left_out.format(counted(n, "task")), too_short)
    (all_pass, all_pass_ends), (all_fail, all_fail_ends) = passes.all_of(k, passed=True), passes.all_of(k, passed=False)
    return {
        "k": k,
        "pass_at_k": 1 - all_fail,
        "pass_at_k_low": 1 - all_fail_ends.high,
        "pass_at_k_high": 1 - all_fail_ends.low,
        "pass_hat_k": all_pass,
        "pass_hat_k_low": all_pass_ends.low,
        "pass_hat_k_high": all_pass_ends.high,
        "notes": notes.column,
    }


def _differs_from_rate(result: pd.DataFrame, column: str) -> bool:
    return {column, "rate"} <= set(result.columns) and bool(
        ((result[column] - result["rate"]).abs() > _SAME_RATE).any()
    )


def _table(result: pd.DataFrame) -> list[str]:
    left_out_errors = has_any(result, "n_errors") and constant(result, "include") != "all"
    counts = [
        "n_passed",
        *(name for name in ("n_errors", capped_column(result), "n_disrupted") if has_any(result, name)),
    ]
    rates = ["rate", *(["rate_with_errors"] if left_out_errors else [])]
    rates += [name for name in ("rate_of_runs", "stated_rate") if _differs_from_rate(result, name)]
    if "k" in result and result["k"].nunique() > 1:
        return ["k", "pass_at_k", "pass_hat_k", *(rates if len(rates) > 1 else [])]
    attempts = ["pass_at_k", "pass_hat_k"] if has_any(result, "k", above=1) else []
    spending = "cost_per_pass" if has_any(result, "cost_per_pass") else "tokens_per_pass"
    return [*counts, *rates, "tasks_solved", *attempts, spending]


def _findings(result: pd.DataFrame, labels: Labels) -> Iterator[Finding]:
    rows = result[result["k"] == result["k"].max()].dropna(subset="rate")
    rows = rows.sort_values("rate", ascending=False, kind="stable")
    if rows.empty:
        yield Finding("No run was graded.", result.index.tolist(), ["n_passed"])
        return
    names = row_names(rows, labels)
    cells = [f"{with_interval(rows, position, 'rate')} for {name}" for position, name in enumerate(names[:MOST_NAMED])]
    if len(rows) > MOST_NAMED:
        lowest = f"{with_interval(rows, len(rows) - 1, 'rate')} for {names[-1]}"
        yield Finding(
            with_design(rows, labels, f"the pass rate ranged from {lowest} to {cells[0]}."),
            rows.index[[0, -1]].tolist(),
            ["rate"],
        )
    else:
        yield Finding(with_design(rows, labels, f"the pass rate was {listed(cells)}."), rows.index.tolist(), ["rate"])
    yield from capped_gap_findings(rows, names)
    has_errors = ((rows["n_errors"] > 0) & (rows["include"] != "all")).to_numpy()
    if has_errors.any():
        with_errors = [
            f"{percent(rate)} for {name}" for rate, name in zip(rows["rate_with_errors"], names, strict=True)
        ]
        rates = some_of(np.array(with_errors)[has_errors].tolist())
        yield Finding(
            f"If errors are counted as failures, the pass rate is {rates}.",
            rows.index[has_errors].tolist(),
            ["rate_with_errors"],
        )


def _methods(result: pd.DataFrame) -> Iterator[str]:
    yield "Confidence intervals for pass rates used Wilson's method."
    if (result["tasks"] > 1).any():
        if "weighted_by" not in result:
            yield "Tasks had equal weight in a rate."
        yield "The interval for a rate over several tasks used the effective number of runs."
    if (result["k"] > 1).any():
        yield "Estimates of pass@k and pass^k were unbiased: they averaged over all subsets of k runs of each task."
    if result[["tokens_per_pass", "cost_per_pass"]].notna().any(axis=None):
        yield "Spending per pass was the mean spending per run divided by the pass rate (Donner and Zou's interval)."
    yield from shared_methods(result)


def _with_k(heading: str, result: pd.DataFrame) -> str:
    return heading.replace("k", str(constant(result, "k") or "k"))


_PER_PASS = "Spending per pass includes what the failed runs spent."
ANALYSIS = Analysis(
    title="Pass rates",
    statistic="rate",
    columns={
        "n_passed": Field("Passed", out_of="n"),
        "n_errors": Field("Errors", "An error is a run that has no verdict because the infrastructure failed."),
        "n_limited": Field("Capped", "A capped run was stopped by a cap on turns, time or tokens."),
        "rate": Field("Rate", "The rate is the mean of the tasks' pass rates.", percent),
        "rate_with_errors": Field(
            "Rate if errors fail", "The rate if errors fail counts each run with an error as a failure.", percent
        ),
        "rate_of_runs": Field(
            "Share of runs", "The share of runs is the number of passes divided by the number of runs.", percent
        ),
        "stated_rate": Field(
            "Rate in the log", "The rate in the log is the one that the benchmark itself reported.", percent
        ),
        "tasks": Field("Tasks"),
        "tasks_solved": Field("Tasks solved", "A task is solved when over half of its runs pass.", out_of="tasks"),
        "k": Field("k", names_row=True),
        "pass_at_k": Field(
            lambda result, _: _with_k("pass@k", result),
            "pass@k is the chance that at least one of k attempts at a task passes.",
            percent,
        ),
        "pass_hat_k": Field(
            lambda result, _: _with_k("pass^k", result),
            "pass^k is the chance that all of k attempts at a task pass.",
            percent,
        ),
        "tokens_per_run": Field("Tokens/run"),
        "cost_per_run": Field("USD/run"),
        "tokens_per_pass": Field("Tokens/pass", _PER_PASS),
        "cost_per_pass": Field("USD/pass", _PER_PASS),
        "n_tokens_unknown": Field("Tokens unknown"),
        "n_cost_unknown": Field("Cost unknown"),
        **CAPPED_FAILURES_OF_ROWS,
        **DISRUPTED,
        **CLUSTER,
        **WEIGHTS,
    },
    table=_table,
    caption=lambda result, labels: f"Pass rates{grouping(result, labels)}, {subject(result, labels)}".rstrip(", "),
    findings=_findings,
    methods=_methods,
    figures=("pareto", "pass_k"),
)
