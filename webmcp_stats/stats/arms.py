"""The runs of two arms, and each task's value in an arm."""

from typing import NamedTuple

import numpy as np

from webmcp_stats.stats.samples import Bools, Floats, Ints, Samples, segment_sums, starts_of_groups
from webmcp_stats.stats.tasks import number_units
from webmcp_stats.stats.units import Units


class RunLabels(NamedTuple):
    """Where each run belongs. A `stratum` is a part of a task, such as its runs with one model.

    The `unit` is what counts as independent: the task, or its cluster. Tasks are numbered in the order of their units.
    """

    cell: Ints
    task: Ints
    stratum: Ints
    unit: Ints

    def only(self, rows: Bools | Ints) -> "RunLabels":
        return RunLabels(*(each[rows] for each in self))


class Arms(NamedTuple):
    """The runs of both arms. Each array has one entry per run."""

    values: Floats
    labels: RunLabels
    is_treated: Bools
    cells: int

    def only(self, rows: Bools | Ints) -> "Arms":
        return Arms(self.values[rows], self.labels.only(rows), self.is_treated[rows], self.cells)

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

    A task's value weighs its strata equally, so that it does not depend on how often each was run.
    """

    runs: Samples
    strata: Ints
    labels: RunLabels
    stratum_labels: RunLabels
    units: Units

    @classmethod
    def of(cls, values: Floats, labels: RunLabels, cells: int) -> "TaskValues":
        stratum, cell = number_units(labels.cell, combined(labels.task, labels.stratum))
        a_run_of_each = np.zeros(len(cell), np.intp)
        a_run_of_each[stratum] = np.arange(len(stratum))
        of_strata = labels.only(a_run_of_each)
        starts = starts_of_groups(cell, of_strata.task)
        of_tasks, runs = of_strata.only(starts), Samples.from_rows(values, stratum, len(cell))
        units = Units.from_labels(of_tasks.cell, of_tasks.unit, cells)
        return cls(runs, np.diff(starts, append=len(cell)), of_tasks, of_strata, units)

    def over_strata(self, values: Floats) -> Floats:
        """Each task's mean of a value that is given for each stratum."""
        return segment_sums(values, self.strata) / self.strata

    def means(self) -> Floats:
        return self.over_strata(self.runs.mean())

    def mean_logs(self) -> Floats:
        return self.over_strata(self.runs.logs().mean())


def combined(first: Ints, second: Ints) -> Ints:
    """One code for each pair of codes, ordered by the first and then by the second."""
    return first * (int(second.max(initial=0)) + 1) + second
