"""The share of runs that pass within each budget of cost, tokens, time or tool calls."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from numbers import Real

import numpy as np
import pandas as pd

from webmcp_stats.errors import DataError, OptionError
from webmcp_stats.render.result import declared
from webmcp_stats.results.cells import Notes, ResultColumns, describe_kinds, result_table
from webmcp_stats.results.declaration import Analysis, Field, Finding
from webmcp_stats.results.estimate_fields import CLUSTER, has_any
from webmcp_stats.results.inclusion import Include
from webmcp_stats.results.inputs import Data, Default, Names, metric_values
from webmcp_stats.results.metadata import key_columns, number_rows, subject, with_interval
from webmcp_stats.results.option_checks import check_fraction
from webmcp_stats.results.rounding import Labels, heading, percent, quantity
from webmcp_stats.results.runs import Runs, note_few_units
from webmcp_stats.results.sentences import MOST_NAMED, amount, metric_name, shared_methods
from webmcp_stats.results.shared_fields import constant
from webmcp_stats.results.telling_keys import short_row_names
from webmcp_stats.stats.arms import RunLabels
from webmcp_stats.stats.effects import ROUNDING
from webmcp_stats.stats.rates import TaskRates
from webmcp_stats.stats.samples import Bools, Floats, Ints, divide
from webmcp_stats.stats.tasks import number_units
from webmcp_stats.stats.units import Units
from webmcp_stats.wording import counted, listed, some_of

_BY = Default(("condition", "model"))
_MOST_BUDGETS = 1000
_MOST_DEFAULT_BUDGETS = 8
_MOST_CURVES_COMPARED = 200
_MOST_CROSSINGS = 3


@declared
def pass_curve(
    data: Data,
    spending: str = "cost_usd",
    *,
    budgets: float | Sequence[float] | None = None,
    by: Names = _BY,
    include: Include = "completed",
    cluster: str | None = None,
    confidence: float = 0.95,
) -> pd.DataFrame:
    """The share of runs that pass within each budget of cost, tokens, time or tool calls.

    This is the pass rate that a cap at the budget would give, if the agent is not told about the cap. Tasks weigh
    equally, and the intervals are those of `pass_rates`. Each interval holds for its own budget.

    Parameters
    ----------
    data : Dataset or DataFrame
        The runs, with a `passed` column.
    spending : str
        The numeric column that the budgets limit, such as "cost_usd", "tokens", "duration_s" or "tool_calls".
    budgets : float or list of float, optional
        The budgets, in the units of `spending`. A run that spent exactly the budget is within it. The default is up
        to eight round numbers, the last of which covers every passing run.
    by : str or list of str
        The columns that make a cell. Each cell has its own curve.
    include : {"completed", "all"}
        With "all", a run that has no verdict because of an infrastructure error counts as a failure.
    cluster : str, optional
        A column that groups related tasks, such as their site. The group is then the unit of the intervals.
    confidence : float
        The level of the intervals.

    Returns
    -------
    DataFrame
        A row for each cell and `budget`, with the `rate`, `rate_low` and `rate_high`. Of the cell's `n` runs,
        `n_passed` passed within the budget and `n_failed` did not pass at all.

        A run that failed when its own cap stopped it might have passed later. `n_capped` counts such runs that had
        spent less than the budget, and `rate_ceiling` is the rate if all of them had passed within it. `capped_from`
        is the least that any such run spent, so the curve is unaffected by the cap up to that budget.

        `n_unknown` counts the passing runs whose spending is unknown. The rate assumes that they spent like the cell's
        other passing runs, and the interval is widened to hold whatever they spent.

    Examples
    --------
    >>> import webmcp_stats as ws
    >>> runs = ws.example("windtunnel").where(model="claude-sonnet-5")
    >>> ws.pass_curve(runs, budgets=[0.02, 0.2])[["condition", "budget", "n_passed", "n", "n_capped"]]
       condition  budget  n_passed    n  n_capped
    0  cu-claude    0.02        36  147         0
    1  cu-claude    0.20        99  147        14
    2  wm-claude    0.02       133  147         0
    3  wm-claude    0.20       147  147         0
    """
    check_fraction("confidence", confidence, 0.95)
    if include == "passed":
        raise OptionError("Passing runs always pass. For a pass curve, use include='completed' or 'all'.")
    if not isinstance(spending, str) or spending == "passed":
        raise OptionError(f"spending must name one numeric column, such as 'cost_usd' or 'tokens', not {spending!r}.")
    runs = Runs.read(data, by, [spending], cluster=cluster)
    if "passed" not in runs.frame:
        raise DataError("A pass curve needs a `passed` column. Name yours with ws.load(..., columns={'passed': ...}).")
    measured, spent = runs.measure("passed", include), metric_values(data, runs.frame, spending)
    kept, notes = measured.kept, measured.notes
    if np.isnan(spent).all():
        raise DataError(f"No run has a value for {spending}. Name another column as `spending`, such as 'tokens'.")
    if (spent < 0).any():
        raise DataError(f"Column {spending!r} holds a negative value, so it cannot be compared with a budget.")
    passed = measured.values[kept] == 1
    curves = _Curves(runs.labels.only(kept), runs.cells.size, spent[kept], passed, runs.is_limited[kept] & ~passed)
    limits = _round_budgets(spent[kept][passed | curves.capped]) if budgets is None else _checked(budgets)

    runs.note_mixing(notes, kept)
    of_cells = {"n": runs.cells.tally(kept), "n_excluded": runs.cells.tally(~kept)} | curves.totals()
    _note_cells(notes, of_cells, curves.units, spending, cluster)
    effective = f", adjusted for clustering by {cluster or 'task'}"
    methods = describe_kinds(lambda is_pooled: "Wilson's interval" + effective * is_pooled, curves.units.sizes > 1)

    cell = np.repeat(np.arange(runs.cells.size), len(limits))
    at_each = [curves.within(budget, confidence) for budget in limits]
    columns = {"spending": spending, "include": include, "clustered_by": cluster or np.nan}
    of_rows = {name: np.column_stack([each[name] for each in at_each]).ravel() for name in at_each[0]}
    of_rows |= {name: values[cell] for name, values in of_cells.items()}
    of_rows |= {"budget": np.tile(limits, runs.cells.size), "method": np.array(methods, object)[cell]}
    notes = Notes.after(notes.column[cell])
    notes.add(
        of_rows["n_capped"] > 0,
        "a cap stopped some failed runs before they reached this budget, and they might have gone on to pass",
    )
    return result_table(runs.cells.keys.take(cell).reset_index(drop=True), columns | of_rows | {"notes": notes.column})


@dataclass(frozen=True)
class _Curves:
    """The runs that count. `capped` marks those that failed when a cap stopped them."""

    labels: RunLabels
    cells: int
    spent: Floats
    passed: Bools
    capped: Bools

    @cached_property
    def _task(self) -> Ints:
        return number_units(self.labels.cell, self.labels.task)[0]

    @cached_property
    def _trials(self) -> Floats:
        return np.bincount(self._task).astype(float)

    @cached_property
    def units(self) -> Units:
        tasks = self.labels.only(np.unique(self._task, return_index=True)[1])
        return Units.from_labels(tasks.cell, tasks.unit, self.cells)

    @cached_property
    def _unknown(self) -> Bools:
        return self.passed & np.isnan(self.spent)

    def _count(self, runs: Bools) -> Ints:
        return np.bincount(self.labels.cell[runs], minlength=self.cells)

    def _rates(self, runs: Bools) -> TaskRates:
        """Each task's share of the marked runs."""
        return TaskRates(np.bincount(self._task, runs) / self._trials, self._trials, self.units)

    def totals(self) -> ResultColumns:
        """The columns that do not depend on the budget."""
        capped_from = np.full(self.cells, np.nan)
        np.fmin.at(capped_from, self.labels.cell[self.capped], self.spent[self.capped])
        return {
            "tasks": self.units.sizes,
            "n_failed": self._count(~self.passed),
            "n_unknown": self._count(self._unknown),
            "capped_from": capped_from,
        }

    def within(self, budget: float, confidence: float) -> ResultColumns:
        # Costs are sums of decimal fractions, so a run that spent exactly the budget can exceed it by rounding error.
        is_within = self.passed & (self.spent <= budget * (1 + ROUNDING))
        is_hidden = self.capped & ~(self.spent >= budget * (1 - ROUNDING))
        least = self._rates(is_within)
        rate = most_rate = least.rate
        low, high = least.interval(confidence)
        if self._unknown.any():
            most = self._rates(is_within | self._unknown)
            share_of_known = divide(rate, self._rates(self.passed & ~self._unknown).rate)
            most_rate, high = most.rate, most.interval(confidence).high
            rate = np.where(most_rate > rate, rate + share_of_known * (most_rate - rate), rate)
        ceiling = most_rate + self._rates(is_hidden).rate if is_hidden.any() else rate
        n_capped, is_unknown = self._count(is_hidden), np.isnan(rate)
        return {
            "n_passed": self._count(is_within),
            "rate": rate,
            "rate_low": np.where(is_unknown, np.nan, low),
            "rate_high": np.where(is_unknown, np.nan, np.maximum(high, rate)),
            "n_capped": n_capped,
            "rate_ceiling": np.where((n_capped > 0) & ~is_unknown, np.minimum(ceiling, 1), rate),
        }


def _note_cells(notes: Notes, columns: ResultColumns, units: Units, spending: str, cluster: str | None) -> None:
    passes, unknown = columns["n"] - columns["n_failed"], columns["n_unknown"]
    notes.add(columns["n"] == 0, "no run has a verdict")
    notes.add((unknown > 0) & (unknown == passes), f"no passing run has a value for {spending}")
    notes.add_each(
        (unknown > 0) & (unknown < passes),
        lambda n, of: (
            f"{spending} is unknown for {n:,} of {of:,} passing runs. The rate assumes that they spent like the "
            "others, and the interval allows for any amount"
        ),
        unknown,
        passes,
    )
    note_few_units(notes, units.counts, cluster)
    notes.add((units.counts == 1) & (units.sizes > 1), "there is no interval, because the tasks are all in one cluster")


def _checked(budgets: float | Sequence[float]) -> Floats:
    given = list(budgets) if isinstance(budgets, Iterable) and not isinstance(budgets, str) else [budgets]
    if not 0 < len(given) <= _MOST_BUDGETS:
        raise OptionError(f"Give from 1 to {_MOST_BUDGETS:,} budgets, such as [0.1, 0.5, 1], not {len(given):,}.")
    for each in given:
        if isinstance(each, bool) or not isinstance(each, Real) or not 0 <= float(each) < np.inf:
            raise OptionError(f"Each budget must be a finite number from 0 up, such as 0.25, not {each!r}.")
    return np.unique(np.array(given, float))


def _round_budgets(spent: Floats) -> Floats:
    """Round numbers from near the least of these amounts to the first that covers them all."""
    spent = spent[spent > 0]
    if not len(spent):
        return np.zeros(1)
    low, high = np.quantile(spent, 0.02, method="lower"), spent.max()
    powers = 10.0 ** np.arange(np.floor(np.log10(low)), np.ceil(np.log10(high)) + 1)
    ladders = [np.outer(powers, steps).ravel() for steps in ((1, 2, 5), (1, 3))]
    ladders += [powers[::-stride][::-1] for stride in range(1, len(powers) + 1)]
    if high < 10 * low:  # evenly spaced budgets suit a narrow range
        unit = 10.0 ** np.floor(np.log10(max(high - low, high / 100) / 10))
        unit = unit if (spent % 1).any() else max(unit, 1)
        ladders = [step * np.arange(low // step, high // step + 2) for step in unit * np.array([1, 2, 5, 10, 20, 50])]
    rounded = (np.array([float(f"{rung:.12g}") for rung in ladder]) for ladder in ladders)
    spans = (ladder[np.searchsorted(ladder, low) : np.searchsorted(ladder, high) + 1] for ladder in rounded)
    return next(span for span in spans if len(span) <= _MOST_DEFAULT_BUDGETS)


def _table(result: pd.DataFrame) -> list[str]:
    return ["budget", "n_passed", "rate", *(["n_capped", "rate_ceiling"] if has_any(result, "n_capped") else [])]


def _caption(result: pd.DataFrame, labels: Labels) -> str:
    spending = constant(result, "spending")
    of_what = "" if spending is None else f" for {metric_name(spending, labels)}"
    return f"The share of runs that passed within each budget{of_what}, {subject(result, labels)}".rstrip(", ")


def _budget_heading(result: pd.DataFrame, labels: Labels) -> str:
    return "Budget" if (spending := constant(result, "spending")) is None else f"Budget: {heading(spending, labels)}"


def _findings(result: pd.DataFrame, labels: Labels) -> Iterator[Finding]:
    if result["rate"].isna().all():
        yield Finding("No pass curve could be computed. The notes of the table say why.", result.index.tolist())
    for spending, rows in result.dropna(subset="rate").groupby("spending", sort=False):
        rows = rows.sort_values("budget", kind="stable")
        yield _widest_gap(rows, str(spending), labels)
        yield from _crossings(rows, str(spending), labels)
        yield from _caps(rows, str(spending), labels)


def _write_budget(budget: float) -> str:
    """A budget is a round number, which needs no trailing zeros."""
    return f"{budget:,.10g}" if budget == float(f"{budget:.3g}") else quantity(budget)


def _within(budget: float, spending: str, labels: Labels) -> str:
    """A budget as a sentence gives it, such as "0.25 USD" or "12 steps"."""
    unit = amount(budget, spending).partition(" ")[2]
    return f"{_write_budget(budget)} {unit or metric_name(spending, labels)}"


def _widest_gap(rows: pd.DataFrame, spending: str, labels: Labels) -> Finding:
    """Describe the budget at which the cells differ most, or for a single cell, the ends of its curve."""
    rates = rows.groupby("budget")["rate"]
    if rates.size().max() == 1:
        ends = rows.drop_duplicates("rate").iloc[[0, -1]].drop_duplicates("rate")
        parts = [
            f"{with_interval(ends, position, 'rate')} within {_within(budget, spending, labels)}"
            for position, budget in enumerate(ends["budget"])
        ]
        return Finding(f"The pass rate was {listed(parts)}.", ends.index.tolist())
    gaps = rates.max() - rates.min()
    budget = gaps.index[int(gaps.argmax())]
    there = rows[rows["budget"] == budget].sort_values("rate", ascending=False, kind="stable")
    parts = [f"{with_interval(there, at, 'rate')} for {name}" for at, name in enumerate(short_row_names(there, labels))]
    what = f"was {listed(parts)}" if len(parts) <= MOST_NAMED else f"ranged from {parts[-1]} to {parts[0]}"
    where = ", where the curves are furthest apart" * bool(rates.ngroups > 1 and there["rate"].nunique() > 1)
    return Finding(f"Within {_within(budget, spending, labels)}{where}, the pass rate {what}.", there.index.tolist())


def _crossings(rows: pd.DataFrame, spending: str, labels: Labels) -> Iterator[Finding]:
    """Say between which budgets one curve overtakes another, with the largest reversals first.

    Close curves cross by chance, so a lead counts only where each rate is outside the other's interval.
    """
    curve, (place, budgets) = number_rows(rows, key_columns(rows)), pd.factorize(rows["budget"], sort=True)
    if curve.max() >= _MOST_CURVES_COMPARED:
        return
    rate, low, high, position = np.full((4, curve.max() + 1, len(budgets)), np.nan)
    position[curve, place] = np.arange(len(rows))
    for grid, column in ((rate, "rate"), (low, "rate_low"), (high, "rate_high")):
        grid[curve, place] = rows[column]
    names, crossings = dict(zip(curve, short_row_names(rows, labels), strict=True)), []
    for one in range(len(rate)):
        is_ahead, is_behind = (rate[one] > high) & (low[one] > rate), (rate[one] < low) & (high[one] < rate)
        for other in np.flatnonzero(is_ahead.any(axis=1) & is_behind.any(axis=1)):
            lead = rate[one] - rate[other]
            for before, after in pairwise(np.flatnonzero(is_ahead[other] | is_behind[other])):
                if lead[before] < 0 < lead[after]:
                    last = before + np.flatnonzero(lead[before:after] < 0)[-1]
                    first = last + np.flatnonzero(lead[last:] > 0)[0]
                    ends = f"{_write_budget(budgets[last])} and {_within(budgets[first], spending, labels)}"
                    cited = rows.index[position[[[one], [other]], [last, first]].ravel().astype(int)]
                    size = min(np.nanmax(lead), -np.nanmin(lead))
                    crossings.append((-size, f"{names[one]} overtakes {names[other]} between {ends}", cited.tolist()))
    if crossings:
        crossings.sort(key=lambda crossing: crossing[0])
        shown = crossings[:_MOST_CROSSINGS]
        text = f"The better choice depends on the budget: {listed([text for _, text, _ in shown], '; ')}."
        if len(shown) < len(crossings):
            text += f" The curves also cross in {counted(len(crossings) - len(shown), 'other place')}."
        yield Finding(text, list(dict.fromkeys(row for _, _, cited in shown for row in cited)))


def _caps(rows: pd.DataFrame, spending: str, labels: Labels) -> Iterator[Finding]:
    last = rows[~pd.Series(number_rows(rows, key_columns(rows))).duplicated(keep="last").to_numpy()]
    is_capped = (last["n_capped"] > 0).to_numpy()
    if not is_capped.any():
        return
    parts = [
        f"{name} ({row['n_capped']:,} of {counted(row['n_failed'], 'failed run')}"
        + ("" if pd.isna(row["capped_from"]) else f", the first at {_within(row['capped_from'], spending, labels)}")
        + ")"
        for name, row in zip(
            np.array(short_row_names(last, labels))[is_capped], last[is_capped].to_dict("records"), strict=True
        )
    ]
    text = f"A cap stopped runs that might have passed later, so the curve may be too low for {some_of(parts, 3)}."
    yield Finding(text, last.index[is_capped].tolist(), ["budget", "n_capped", "n_failed", "capped_from"])


def _methods(result: pd.DataFrame) -> Iterator[str]:
    yield "A run counted as passing within a budget if it passed and spent no more than the budget."
    yield "Rates were given Wilson's interval."
    if (result["tasks"] > 1).any():
        yield "Tasks had equal weight in a rate, and its interval used the effective number of runs."
    if (result["n_unknown"] > 0).any():
        yield (
            "Passing runs with unknown spending were assumed to have spent like the other passing runs, and intervals "
            "were widened to allow for any amount."
        )
    yield from shared_methods(result)


ANALYSIS = Analysis(
    title="Success within a budget",
    statistic="rate",
    columns={
        "spending": Field("Spending", is_setting=True),
        "budget": Field(_budget_heading, format=_write_budget, names_row=True),
        "n_passed": Field(
            "Passed", "“Passed” counts the runs that passed within the budget, out of all runs.", out_of="n"
        ),
        "rate": Field("Rate", "The rate is the mean of the tasks' pass rates within the budget.", percent),
        "n_capped": Field(
            "Capped failures",
            "“Capped failures” counts the failed runs that a cap, such as one on turns, stopped below the budget.",
        ),
        "rate_ceiling": Field(
            "Rate if capped runs passed",
            "The rate if capped runs passed assumes that each would have gone on to pass within the budget.",
            percent,
        ),
        "capped_from": Field("Capped from"),
        "n_failed": Field("Failed"),
        "n_unknown": Field("Spending unknown"),
        "tasks": Field("Tasks"),
        **CLUSTER,
    },
    table=_table,
    caption=_caption,
    findings=_findings,
    methods=_methods,
    figures=("pass_curve",),
)
