"""Leave one run, or one task, out of each cell."""

from typing import NamedTuple

import numpy as np

from webmcp_stats.stats.arms import Arms
from webmcp_stats.stats.contrast import Contrast
from webmcp_stats.stats.samples import Bools, Floats, Ints, Samples, divide, starts_of_groups
from webmcp_stats.stats.tasks import number_units

# Larger cells try only the omissions that can give the extremes of p.
MOST_TRIED_IN_FULL = 60


class Omissions(NamedTuple):
    """The ways to leave one part out of each cell.

    A part is a task or a cluster if the cell has several, and otherwise a run. `part` numbers each run's part, and
    `tried` has one run of each part that is left out. `trials` has a cell for each omission, so that all of them can be
    tested in one batch. `arms` is sorted, and `order` gives each of its runs' position before sorting.
    """

    arms: Arms
    part: Ints
    tried: Ints
    trials: Arms
    order: Ints

    @classmethod
    def of(cls, whole: Contrast) -> "Omissions":
        arms = whole.arms
        order = np.lexsort((arms.values, arms.is_treated, arms.labels.task, arms.labels.cell))
        arms = arms.only(order)
        cell = arms.labels.cell
        each_run = len(cell) + np.arange(len(cell))
        part = np.where(whole.tasks[cell] > 1, number_units(cell, arms.labels.unit)[0], each_run)
        tried = np.concatenate([_runs_to_try(arms, whole), _units_to_try(arms, whole)])

        copies = Samples(np.arange(len(cell), dtype=float), np.bincount(cell, minlength=arms.cells)).take(cell[tried])
        source = copies.values.astype(np.intp)
        is_left = part[source] != part[tried][copies.cell]
        trials = arms.only(source[is_left])
        trials = trials._replace(labels=trials.labels._replace(cell=copies.cell[is_left]), cells=len(tried))
        return cls(arms, part, tried, trials, order)

    @property
    def cell(self) -> Ints:
        """The cell that each trial comes from."""
        return self.arms.labels.cell[self.tried]

    def lowest(self, score: Floats) -> Bools:
        """Mark the runs, in their original order, that remain after the lowest-scoring omission in each cell."""
        ranked = self.tried[np.lexsort((score, self.cell))]
        chosen = ranked[np.unique(self.arms.labels.cell[ranked], return_index=True)[1]]
        remains = np.empty(len(self.order), bool)
        remains[self.order] = ~np.isin(self.part, self.part[chosen])
        return remains


def _runs_to_try(arms: Arms, whole: Contrast) -> Ints:
    """In cells of one task, select one run for each distinct value of each arm.

    In a large arm the two extremes are enough, because a rank statistic is monotone in the omitted value.
    """
    cell, (baseline, treatment) = arms.labels.cell, whole.samples
    arm_size = np.where(arms.is_treated, treatment.sizes[cell], baseline.sizes[cell])
    runs = starts_of_groups(cell, arms.is_treated, arms.values)
    runs = runs[(whole.tasks[cell[runs]] == 1) & (arm_size[runs] > 1)]
    tried: Ints = runs[_all_or_ends(2 * cell[runs] + arms.is_treated[runs], MOST_TRIED_IN_FULL // 2)]
    return tried


def _units_to_try(arms: Arms, whole: Contrast) -> Ints:
    """In cells with several tasks or clusters, select one run of each.

    In a large cell three are enough. The paired t statistic is most extreme without the lowest difference, the highest,
    or the one nearest to the differences' sum of squares divided by their sum.
    """
    rows = starts_of_groups(arms.labels.cell, arms.labels.unit)
    rows = rows[whole.tasks[arms.labels.cell[rows]] > 1]
    units = whole.task_values[0].units
    differences = Samples(units.totals(whole.task_differences.values), units.counts)
    ascending = np.lexsort((differences.values, differences.cell))
    turning_point = divide(differences.total(differences.values**2), differences.total())
    by_distance = np.lexsort((np.abs(differences.values - turning_point[differences.cell]), differences.cell))
    nearest = by_distance[differences.starts[units.counts > 0]]
    tried = np.union1d(ascending[_all_or_ends(differences.cell, MOST_TRIED_IN_FULL)], nearest)
    return rows[tried[units.counts[differences.cell[tried]] > 1]]


def _all_or_ends(group: Ints, most: int) -> Bools:
    """Select every member of a group of up to `most`, and only the first and last of a larger group."""
    is_end = (np.diff(group, prepend=-1) != 0) | (np.diff(group, append=-1) != 0)
    marked: Bools = is_end | (np.bincount(group)[group] <= most)
    return marked
