"""The variation among repeats of a task, and the allowance that a paired difference needs when repeats are uneven."""

from typing import NamedTuple

import numpy as np

from webmcp_stats.stats.arms import TaskValues
from webmcp_stats.stats.samples import Floats, Ints, Samples, divide

# Paired t holds its level without help until one arm has about this many times the repeats of the other.
_UNEVEN = 1.6
# Fewer than three repeats cannot show skewness. It is then taken to be an exponential's, in either direction.
_ASSUMED_SKEWNESS = 2


class Noise(NamedTuple):
    """The moments of one arm's runs about the means of their strata, with an entry for each cell.

    `squares / freedom` estimates the variance of a run, and `cubes / cube_freedom` its third cumulant. On average over
    the tasks, a task's value has `share` times that variance and `cube_share` times that cumulant. With r repeats of
    every task, the shares are 1 / r and 1 / r**2.
    """

    squares: Floats
    freedom: Floats
    share: Floats
    cubes: Floats
    cube_freedom: Floats
    cube_share: Floats

    @classmethod
    def of(cls, tasks: TaskValues, runs: Samples) -> "Noise":
        """`runs` holds the runs of `tasks`, or their logarithms."""

        def by_cell(of_strata: Floats | Ints) -> Floats:
            return np.bincount(tasks.stratum_labels.cell, of_strata, len(tasks.units.counts)).astype(float)

        repeats = runs.sizes
        deviations = runs.values - np.repeat(runs.mean(), repeats)
        squares = deviations**2
        return cls(
            squares=by_cell(runs.total(squares)),
            freedom=by_cell(repeats - 1),
            share=tasks.units.mean(tasks.over_strata(1 / repeats) / tasks.strata),
            cubes=by_cell(runs.total(squares * deviations)),
            cube_freedom=by_cell((repeats - 1) * (repeats - 2) / repeats),
            cube_share=tasks.units.mean(tasks.over_strata(1 / repeats**2) / tasks.strata**2),
        )

    @property
    def of_a_run(self) -> Floats:
        """The variance of a single run."""
        return divide(self.squares, self.freedom)

    def third_cumulant_of_the_mean(self, tasks: Floats | Ints) -> Floats:
        """The third cumulant that the runs give the mean of this many tasks' values."""
        return divide(divide(self.cubes, self.cube_freedom) * self.cube_share, tasks**2)

    def take(self, cells: Ints) -> "Noise":
        return Noise(*(each[cells] for each in self))

    def relative_to(self, level: Floats) -> "Noise":
        """The noise of the runs after dividing them by `level`."""
        return self._replace(squares=self.squares / level**2, cubes=self.cubes / level**3)


def allow_for_skew(variance: Floats, baseline: Noise, treatment: Noise, tasks: Floats | Ints) -> tuple[Floats, Floats]:
    """The variance of the mean difference to use for the lower end of its interval, and for the upper end.

    An arm with fewer repeats often has none of the rare costly runs that the other arm has. That arm then looks
    cheaper, and the tasks' differences agree too well, so paired t would call identical arms different.

    Only skewed runs have this effect, and only in one direction. On that side, the observed variance is increased by
    the variance that the runs imply for the mean difference, times the skewness that they imply for it. It is never
    increased beyond the implied variance. The other side, and any cell with nearly even repeats, keeps `variance`.
    """
    run_variance = divide(baseline.squares + treatment.squares, baseline.freedom + treatment.freedom)
    implied = run_variance * divide(baseline.share + treatment.share, tasks)
    is_uneven = np.maximum(baseline.share, treatment.share) > _UNEVEN * np.minimum(baseline.share, treatment.share)
    is_too_small = is_uneven & (implied > variance)
    if not is_too_small.any():
        return variance, variance

    cube_freedom = baseline.cube_freedom + treatment.cube_freedom
    is_known = 3 * cube_freedom >= tasks  # as when half of the tasks have three repeats
    of_a_run = np.where(
        is_known, divide(baseline.cubes + treatment.cubes, cube_freedom), _ASSUMED_SKEWNESS * run_variance**1.5
    )
    skewness = divide(of_a_run * (treatment.cube_share - baseline.cube_share), tasks**2 * implied**1.5)
    widened = np.where(is_too_small, np.minimum(variance + np.abs(skewness) * implied, implied), variance)
    # An estimate that is skewed to the right usually falls short, so the truth can lie further above it.
    return np.where(is_known & (skewness > 0), variance, widened), np.where(
        is_known & (skewness < 0), variance, widened
    )
