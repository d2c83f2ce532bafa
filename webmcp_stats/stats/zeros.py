"""Decide which cells can be compared on the log scale, so that a few zeros do not change what is estimated."""

from typing import NamedTuple

import numpy as np

from webmcp_stats.stats.arms import RunLabels, combined
from webmcp_stats.stats.samples import Bools, Floats, Ints
from webmcp_stats.stats.tasks import number_units

# An arm's zeros are rare if they are at most one in 20 of its runs, rounded up, and never more than one in 5.
_RUNS_PER_ZERO = 20
_FEWEST_RUNS_PER_ZERO = 5


class LogScale(NamedTuple):
    """`is_possible` marks the cells that have no negative value and at most a few zeros.

    `values` holds the runs' values, with the zeros of those cells replaced. `is_raised` marks the replaced runs.
    """

    is_possible: Bools
    values: Floats
    is_raised: Bools

    @classmethod
    def of(cls, values: Floats, labels: RunLabels, arm: Ints, cells: int) -> "LogScale":
        """Raise each rare zero to the smallest positive value of its task and stratum, in any arm.

        The rule ignores the run's arm, so it cannot make identical arms differ. If the stratum has no positive value,
        the smallest of the task is used, and failing that, the smallest of the cell.
        """
        is_zero, is_possible = values == 0, np.bincount(labels.cell[values < 0], minlength=cells) == 0
        if not is_zero.any():
            return cls(is_possible, values, is_zero)
        arm_of_cell, cell = number_units(labels.cell, arm)
        runs, zeros = np.bincount(arm_of_cell), np.bincount(arm_of_cell, is_zero)
        is_possible[cell[zeros > np.minimum(np.ceil(runs / _RUNS_PER_ZERO), runs // _FEWEST_RUNS_PER_ZERO)]] = False

        # In a metric such as 0 or 1, the zeros are the only variation, and raising them would erase it.
        is_positive, a_positive_value = values > 0, np.zeros(cells)
        a_positive_value[labels.cell[is_positive]] = values[is_positive]
        varies = np.bincount(labels.cell, is_positive & (values != a_positive_value[labels.cell]), cells) > 0
        is_possible &= varies | (np.bincount(labels.cell, is_zero, cells) == 0)

        is_raised, raised = is_zero & is_possible[labels.cell], values.copy()
        for key in (combined(labels.task, labels.stratum), labels.task, labels.cell):
            if (is_left := is_raised & (raised == 0)).any():
                group, groups = number_units(labels.cell, key)
                smallest = np.full(len(groups), np.inf)
                np.minimum.at(smallest, group[is_positive], values[is_positive])
                raised[is_left] = np.nan_to_num(smallest[group[is_left]], posinf=0)
        return cls(is_possible, raised, is_raised)
