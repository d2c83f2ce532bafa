"""Each arm's estimate in a cell, and its tests against the cell's other arms."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from webmcp_stats.stats.arms import Labels, TaskValues
from webmcp_stats.stats.bootstrap import Resampling
from webmcp_stats.stats.contrast import Statistic
from webmcp_stats.stats.intervals import Interval, median_interval, t_cox_interval, t_interval
from webmcp_stats.stats.mann_whitney import mann_whitney
from webmcp_stats.stats.noise import Noise
from webmcp_stats.stats.permutation import permute_means
from webmcp_stats.stats.ranking import PairTests, compare_pairs, every_pair
from webmcp_stats.stats.rates import TaskRates
from webmcp_stats.stats.samples import Bools, Floats, Ints, Samples, starts_of_groups
from webmcp_stats.stats.tasks import Tasks, number_units
from webmcp_stats.stats.zeros import LogScale


@dataclass(frozen=True)
class Standings:
    """The runs of several arms. An entry is one arm in one cell, and `labels.cell` gives each run's entry.

    `cell` gives each entry's cell. `is_pooled` marks the entries of cells that hold several tasks.
    """

    values: Floats
    labels: Labels
    cell: Ints
    is_pooled: Bools
    is_binary: bool
    takes_logs: bool
    statistic: Statistic
    how: Resampling

    @cached_property
    def _shared_labels(self) -> Labels:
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
            rates = TaskRates(tasks.means(), tasks.strata / tasks.over_strata(1 / tasks.runs.sizes), units)
            return rates.rate, rates.interval(confidence), level
        runs, values = Tasks.one_each(self._runs), tasks.over_strata(self._scaled_runs.mean())
        of_mean = t_cox_interval if self.takes_logs else t_interval
        interval = of_mean(values, units, confidence)
        interval = interval.replaced(~self.is_pooled, of_mean(runs.runs.values, runs.independent, confidence))
        estimate, of_logs = units.mean(values), t_interval(values, units, confidence)
        of_medians, median_level = median_interval(self._runs, runs, confidence)
        is_logged, is_median = self._is_logged, self.estimated == "median"
        with np.errstate(over="ignore"):
            interval = interval.replaced(is_logged, (np.exp(of_logs.low), np.exp(of_logs.high)))
            estimate = np.select([is_logged, is_median], [np.exp(estimate), self._runs.median()], estimate)
        return estimate, interval.replaced(is_median, of_medians), np.where(is_median, median_level, level)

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
    def _values_to_test(self) -> list[tuple[Floats, Labels]]:
        """The values on the scale of their tests, with their labels: first of the tasks, and then of the strata."""
        of_strata = self._scaled_runs if self._strata is self.tasks else self._on_test_scale(self._strata)
        return [
            (self.tasks.over_strata(self._scaled_runs.mean()), self.tasks.labels),
            (of_strata.mean(), self._strata.stratum_labels),
        ]

    def _test_tasks(self, entries: Ints) -> PairTests:
        def of_these_entries(values: Floats, labels: Labels) -> tuple[Floats, Labels]:
            rows = np.arange(*np.searchsorted(labels.cell, [entries[0], entries[-1] + 1]))
            return values[rows], labels.only(rows)._replace(cell=np.searchsorted(entries, labels.cell[rows]))

        (task_values, tasks), (stratum_values, strata) = (of_these_entries(*each) for each in self._values_to_test)
        names, first_rows, task = np.unique(tasks.task, return_index=True, return_inverse=True)
        by_task, by_stratum = np.full((len(entries), len(names)), np.nan), None
        by_task[tasks.cell, task] = task_values
        # Where no arm has two strata, pairing on them would change nothing.
        if len(starts_of_groups(strata.cell, strata.stratum)) > len(entries):
            stratum = np.unique(strata.stratum, return_inverse=True)[1]
            by_stratum = np.full((*by_task.shape, stratum.max() + 1), np.nan)
            by_stratum[strata.cell, np.searchsorted(names, strata.task), stratum] = stratum_values
        return compare_pairs(by_task, by_stratum, tasks.unit[first_rows], self._noise.take(entries), self.is_binary)

    def _test_runs(self, entries: Ints) -> PairTests:
        first, second = (entries[side] for side in every_pair(len(entries)))
        old, new, estimates = self._runs.take(first), self._runs.take(second), self.estimates[0]
        is_mean = self.estimated[entries[0]] == "mean"
        test = permute_means(old, new, True, self.how) if is_mean else mann_whitney(old, new)
        return PairTests(estimates[second] - estimates[first], test.tails, np.ones_like(first), is_partial=False)
