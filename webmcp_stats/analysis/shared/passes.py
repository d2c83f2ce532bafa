"""Pass rates by task, pass@k and pass^k, and the tokens or cost per run and per pass."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from webmcp_stats.analysis.shared.cells import cell_codes
from webmcp_stats.analysis.shared.columns import has_values, numbers
from webmcp_stats.analysis.shared.runs import Runs
from webmcp_stats.stats.arms import Labels, TaskValues
from webmcp_stats.stats.intervals import Interval, t_cox_interval
from webmcp_stats.stats.rates import TaskRates, all_of_k, ratio_interval
from webmcp_stats.stats.samples import Bools, Floats, divide, segment_sums
from webmcp_stats.stats.tasks import number_units
from webmcp_stats.stats.units import Units


@dataclass(frozen=True)
class Passes:
    """`outcomes` is 1 for each run that passed and 0 for each that failed, and `kept` marks the runs that count."""

    runs: Runs
    outcomes: Floats
    kept: Bools
    confidence: float

    @cached_property
    def _labels(self) -> Labels:
        labels = self.runs.labels.only(self.kept)
        return labels._replace(stratum=np.zeros_like(labels.stratum))  # every run of a task is an attempt at it

    @cached_property
    def _tasks(self) -> TaskValues:
        return TaskValues.of(self.outcomes[self.kept], self._labels, self.runs.cells.size)

    @cached_property
    def rates(self) -> TaskRates:
        return TaskRates(self._tasks.means(), self._tasks.runs.sizes.astype(float), self._tasks.units)

    def all_of(self, k: int, passed: bool) -> tuple[Floats, Interval]:
        """The chance that k attempts at a task all pass, or that they all fail, over the tasks that have k runs."""
        has_k = self.rates.trials >= k
        tasks = self._tasks.labels.only(has_k)
        shares = self.rates.values if passed else 1 - self.rates.values
        units = Units.from_labels(tasks.cell, tasks.unit, self.runs.cells.size)
        return all_of_k(TaskRates(shares[has_k], self.rates.trials[has_k], units), k, self.confidence)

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
        per_pass = divide(segment_sums(amounts, units.sizes), segment_sums(rates, units.sizes))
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
