"""The runs of two arms, and each task's value in an arm."""

from typing import NamedTuple

import numpy as np

from webmcp_stats.stats.samples import Bools, Floats, Ints, Samples, segment_sums, starts_of_groups
from webmcp_stats.stats.tasks import number_units
from webmcp_stats.stats.units import Units


class RunLabels(NamedTuple):
    """Where each run belongs. A `stratum` is a part of a task, such as its runs with one model.

    The `unit` is what counts as independent: the task, or its cluster. Tasks are numbered in the order of their units.
    `weight` is each run's positive weight. Without it, tasks weigh equally, and so do the strata of a task.
    """

    cell: Ints
    task: Ints
    stratum: Ints
    unit: Ints
    weight: Floats | None = None

    def only(self, rows: Bools | Ints) -> "RunLabels":
        weight = None if self.weight is None else self.weight[rows]
        return RunLabels(self.cell[rows], self.task[rows], self.stratum[rows], self.unit[rows], weight)


class Arms(NamedTuple):
    """The runs of both arms. Each array has one entry per run."""

    values: Floats
    labels: RunLabels
    is_treated: Bools
    cells: int

    def only(self, rows: Bools | Ints) -> "Arms":
        return Arms(self.values[rows], self.labels.only(rows), self.is_treated[rows], self.cells)

    def with_weights(self, weights: Floats) -> "Arms":
        """Weigh the runs so that a stratum has the same total weight in both arms: the average of its two totals.

        Otherwise a difference between the arms' weights would look like a difference between the arms.
        """
        stratum = number_units(self.labels.cell, combined(self.labels.task, self.labels.stratum))[0]
        in_arm = 2 * stratum + self.is_treated
        shared = weights / np.bincount(in_arm, weights)[in_arm] * np.bincount(stratum, weights)[stratum] / 2
        return self._replace(labels=self.labels._replace(weight=shared))

    def count_runs(self, key: Ints) -> tuple[Ints, Ints, Ints, Ints]:
        """Group the runs by cell and key.

        Returns each group's number of baseline runs, its number of treatment runs and its cell, and each run's group.
        """
        pair, cell = number_units(self.labels.cell, key)
        treated = np.bincount(pair[self.is_treated], minlength=len(cell))
        return np.bincount(pair) - treated, treated, cell, pair

    def is_shared(self, key: Ints) -> Bools:
        """For each run, whether the other arm of its cell has a run with the same key."""
        baseline, treatment, _, pair = self.count_runs(key)
        return ((baseline > 0) & (treatment > 0))[pair]

    def cells_with(self, runs: Bools) -> Bools:
        """The cells that hold any of the marked runs."""
        return np.bincount(self.labels.cell[runs], minlength=self.cells) > 0

    def count_distinct(self, key: Ints) -> Ints:
        """How many different keys each cell has."""
        return np.bincount(number_units(self.labels.cell, key)[1], minlength=self.cells)

    def mix_differs(self, key: Ints) -> Bools:
        """The cells in which some key makes up a different share of each arm's runs."""
        baseline, treatment, cell, _ = self.count_runs(key)
        differs = baseline * np.bincount(cell, treatment)[cell] != treatment * np.bincount(cell, baseline)[cell]
        return np.bincount(cell[differs], minlength=self.cells) > 0


class TaskValues(NamedTuple):
    """The runs of one arm by stratum, with the strata by task. `labels` has an entry for each task.

    A task's value weighs its strata equally, so that it does not depend on how often each was run. If the runs
    have weights, a stratum's weight is the sum of its runs' weights, and a task's is the sum of its strata's.
    """

    runs: Samples
    strata: Ints
    labels: RunLabels
    stratum_labels: RunLabels
    units: Units
    run_weights: Floats | None = None

    @classmethod
    def of(cls, values: Floats, labels: RunLabels, cells: int) -> "TaskValues":
        stratum, cell = number_units(labels.cell, combined(labels.task, labels.stratum))
        a_run_of_each = np.zeros(len(cell), np.intp)
        a_run_of_each[stratum] = np.arange(len(stratum))
        of_strata = labels.only(a_run_of_each)
        starts = starts_of_groups(cell, of_strata.task)
        of_tasks, strata = of_strata.only(starts), np.diff(starts, append=len(cell))
        units = Units.from_labels(of_tasks.cell, of_tasks.unit, cells)
        if labels.weight is None:
            return cls(Samples.from_rows(values, stratum, len(cell)), strata, of_tasks, of_strata, units)
        order = np.lexsort((labels.weight, values, stratum))
        runs, run_weights = Samples(values[order], np.bincount(stratum, minlength=len(cell))), labels.weight[order]
        stratum_weights = runs.total(run_weights)
        of_strata = of_strata._replace(weight=stratum_weights)
        of_tasks = of_tasks._replace(weight=segment_sums(stratum_weights, strata))
        return cls(runs, strata, of_tasks, of_strata, units.weighted(of_tasks.weight), run_weights)

    @property
    def repeats(self) -> Floats:
        """The number of runs in each stratum, or their effective number if they have weights."""
        if self.run_weights is None:
            return self.runs.sizes.astype(float)
        # Equal weights must give a whole number.
        return np.round(self.runs.total(self.run_weights) ** 2 / self.runs.total(self.run_weights**2), 9)

    @property
    def trials(self) -> Floats:
        """The number of equally weighted runs that would give each task's value the same precision."""
        weight = self.stratum_labels.weight
        if weight is None:
            return self.strata / self.over_strata(1 / self.runs.sizes)
        return segment_sums(weight, self.strata) / self.over_strata(weight / self.repeats)

    @property
    def shares_of_cell(self) -> Floats:
        """Each stratum's weight in its cell's mean."""
        cell, weight = self.stratum_labels.cell, self.stratum_labels.weight
        weight = np.repeat(1 / self.strata, self.strata) if weight is None else weight
        return weight / np.bincount(cell, weight)[cell]

    def stratum_means(self, runs: Samples) -> Floats:
        """Each stratum's mean of a value that is given for each run, such as its logarithm."""
        if self.run_weights is None:
            return runs.mean()
        means = runs.total(runs.values * self.run_weights) / runs.total(self.run_weights)
        return np.clip(means, runs.quantile(0), runs.quantile(1))  # a constant sample keeps its value exactly

    def over_strata(self, values: Floats) -> Floats:
        """Each task's mean of a value that is given for each stratum."""
        if (weight := self.stratum_labels.weight) is None or len(values) == len(self.strata):
            return segment_sums(values, self.strata) / self.strata
        return segment_sums(values * weight, self.strata) / segment_sums(weight, self.strata)

    def means(self) -> Floats:
        return self.over_strata(self.stratum_means(self.runs))

    def mean_logs(self) -> Floats:
        return self.over_strata(self.stratum_means(self.runs.logs()))


def combined(first: Ints, second: Ints) -> Ints:
    """One code for each pair of codes, ordered by the first and then by the second."""
    return first * (int(second.max(initial=0)) + 1) + second
