"""The difference between two groups' changes, such as the effect of a treatment on two models."""

from typing import NamedTuple

import numpy as np

from webmcp_stats.stats.arms import Arms, RunLabels, TaskValues, combined
from webmcp_stats.stats.effects import student_tails, without_rounding
from webmcp_stats.stats.intervals import range_level
from webmcp_stats.stats.samples import Bools, Floats, Ints, Samples, divide, segment_sums
from webmcp_stats.stats.units import Units, critical_t

# Most tasks always pass or always fail, so a small sample of rates often shows too little spread. As in the paired test
# of rates, the sum of squares behind a difference is raised by this much, divided by the number of repeats. It is also
# never less than this, as if two tasks had differed by +1 and by -1.
_ADDED_SQUARES = 2


class TaskChanges(NamedTuple):
    """The change from the baseline to the treatment in each task of each group. A group is a cell of `labels`.

    `run_variance` is the variance of a change that comes from its runs alone, and `run_freedom` its degrees of freedom.
    `size` is the rough size of the values, to recognise rounding error.
    """

    labels: RunLabels
    change: Floats
    run_variance: Floats
    run_freedom: Floats
    n_runs: Floats
    size: Floats

    @classmethod
    def of(cls, arms: Arms, is_rate: bool) -> "TaskChanges":
        """Both arms must have runs in every task and stratum."""
        old, new = (
            TaskValues.of(arms.values[rows], arms.labels.only(rows), arms.cells)
            for rows in (~arms.is_treated, arms.is_treated)
        )
        variance, spread, n_runs = np.zeros((3, len(old.strata)))
        for arm in (old, new):
            repeats = arm.runs.sizes
            of_strata = arm.runs.sd() ** 2 / repeats + is_rate * _ADDED_SQUARES / 4 / repeats**2
            variance += arm.over_strata(of_strata) / arm.strata
            spread += arm.over_strata(divide(of_strata**2, repeats - 1)) / arm.strata**3
            n_runs += segment_sums(repeats, arm.strata)
        size = np.abs(old.means()) + np.abs(new.means())
        return cls(old.labels, new.means() - old.means(), variance, divide(variance**2, spread), n_runs, size)

    def only(self, rows: Bools | Ints) -> "TaskChanges":
        return TaskChanges(self.labels.only(rows), *(each[rows] for each in self[1:]))

    def of_groups(self, groups: Ints) -> "TaskChanges":
        """The tasks of these groups, which are renumbered in the order given. A group may be given several times."""
        sizes = np.bincount(self.labels.cell, minlength=groups.max(initial=0) + 1)
        rows = Samples(np.arange(len(self.change), dtype=float), sizes).take(groups)
        taken = self.only(rows.values.astype(np.intp))
        return taken._replace(labels=taken.labels._replace(cell=rows.cell))


class ChangeDifference(NamedTuple):
    """For each pair of groups: their mean changes, and the second's minus the first's with its interval and p.

    `units` is the smaller of the two groups' numbers of tasks or clusters.
    """

    first: Floats
    second: Floats
    difference: Floats
    low: Floats
    high: Floats
    p: Floats
    is_paired: Bools
    tasks_first: Ints
    tasks_second: Ints
    tasks_left_out: Ints
    units: Ints
    n_runs: Ints


def change_difference(
    first: TaskChanges, second: TaskChanges, pairs: int, is_rate: bool, confidence: float
) -> ChangeDifference:
    """Compare each group of `first` with the group of `second` that has the same number.

    Groups that ran mostly the same tasks are compared on their shared tasks, by paired t. Other groups are compared on
    their own tasks, by Welch's t. If each group has one task, the runs are the units of Welch's t.
    """
    sides, is_paired, tasks_left_out = _choose_tasks(first, second, pairs)
    units = [Units.from_labels(side.labels.cell, side.labels.unit, pairs) for side in sides]
    means = [its.mean(side.change) for its, side in zip(units, sides, strict=True)]
    variance, freedom = _variance_over_tasks(sides, units, is_rate)

    is_one_task = (units[0].sizes == 1) & (units[1].sizes == 1)
    run_variances = [its.mean(side.run_variance) for its, side in zip(units, sides, strict=True)]
    run_freedoms = [its.mean(side.run_freedom) for its, side in zip(units, sides, strict=True)]
    variance = np.where(is_one_task, run_variances[0] + run_variances[1], variance)
    freedom = np.where(is_one_task, _welch_freedom(run_variances, run_freedoms), freedom)

    n_runs = sum(segment_sums(side.n_runs, its.sizes) for its, side in zip(units, sides, strict=True))
    fewest_units = np.minimum(units[0].counts, units[1].counts)
    size = units[0].mean(sides[0].size) + units[1].mean(sides[1].size)
    difference, variance = without_rounding(means[1] - means[0], variance, size)
    # With no variation at all, t is infinite, and the sign test over the units takes its place.
    signs = np.where(is_one_task, n_runs // 4, fewest_units).astype(np.intp)
    reach = np.where(variance == 0, 0, critical_t(freedom, confidence) * np.sqrt(variance))
    reach = np.where((variance == 0) & (difference != 0) & (range_level(signs) < confidence), np.inf, reach)
    bound = 2 if is_rate else np.inf
    return ChangeDifference(
        means[0],
        means[1],
        difference,
        np.maximum(difference - reach, -bound),
        np.minimum(difference + reach, bound),
        student_tails(difference, variance, freedom, signs).p("two-sided"),
        is_paired,
        units[0].sizes,
        units[1].sizes,
        tasks_left_out,
        fewest_units,
        np.asarray(n_runs, np.intp),
    )


def _choose_tasks(first: TaskChanges, second: TaskChanges, pairs: int) -> tuple[list[TaskChanges], Bools, Ints]:
    """Keep the shared tasks of the pairs that share at least half of the smaller group's, and otherwise the rest."""
    cells = first.labels.cell, second.labels.cell
    keys = _joint_codes(cells, (first.labels.task, second.labels.task))
    is_shared = np.isin(keys[0], keys[1]), np.isin(keys[1], keys[0])
    shared, tasks = np.bincount(cells[0][is_shared[0]], minlength=pairs), [np.bincount(c, None, pairs) for c in cells]
    is_paired = (shared > 0) & (2 * shared >= np.minimum(*tasks))
    sides = [
        side.only(its == is_paired[side.labels.cell]) for side, its in zip((first, second), is_shared, strict=True)
    ]
    return sides, is_paired, np.where(is_paired, tasks[0] + tasks[1] - 2 * shared, shared)


def _variance_over_tasks(sides: list[TaskChanges], units: list[Units], is_rate: bool) -> tuple[Floats, Floats]:
    """The jackknife variance of the difference of two means whose units may be shared, and its degrees of freedom."""
    pairs = len(units[0].counts)
    labels = [side.labels.only(np.cumsum(its.members) - 1) for side, its in zip(sides, units, strict=True)]
    keys = _joint_codes((labels[0].cell, labels[1].cell), (labels[0].unit, labels[1].unit))
    _, a_row, unit = np.unique(np.concatenate(keys), return_index=True, return_inverse=True)
    pair = np.concatenate([labels[0].cell, labels[1].cell])[a_row]
    influences = [
        sign * its.influence(side.change) * np.repeat(np.sqrt(divide(its.counts - 1, its.counts)), its.counts)
        for sign, side, its in zip((-1, 1), sides, units, strict=True)
    ]
    least = [is_rate * _ADDED_SQUARES / 2 / np.maximum(its.sizes, 1) ** 2 for its in units]
    added = [each * its.mean(2 / side.n_runs) for each, its, side in zip(least, units, sides, strict=True)]
    variance = np.bincount(pair, np.bincount(unit, np.concatenate(influences)) ** 2, pairs) + added[0] + added[1]
    variance = np.maximum(variance, least[0] + least[1])

    shares_units = np.bincount(pair, minlength=pairs) < units[0].counts + units[1].counts
    own = [its.variance(side.change) + more for its, side, more in zip(units, sides, added, strict=True)]
    freedoms = [its.freedom for its in units]
    freedom = np.where(shares_units, np.minimum(*freedoms), _welch_freedom(own, freedoms))
    return np.where(np.minimum(units[0].counts, units[1].counts) > 1, variance, np.nan), freedom


def _joint_codes(cells: tuple[Ints, Ints], labels: tuple[Ints, Ints]) -> list[Ints]:
    """A code for each combination of a cell and a label, which is the same on both sides."""
    return np.split(combined(np.concatenate(cells), np.concatenate(labels)), [len(cells[0])])


def _welch_freedom(variances: list[Floats], freedoms: list[Floats]) -> Floats:
    spreads = [np.where(v == 0, 0, divide(v**2, freedom)) for v, freedom in zip(variances, freedoms, strict=True)]
    return divide((variances[0] + variances[1]) ** 2, spreads[0] + spreads[1])
