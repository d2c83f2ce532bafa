"""Inference about a fixed suite of tasks, in which only the repeats are random.

The estimates are those of the paired procedure. Their variance is the sum of the variances of the tasks' means, and
does not include how much the tasks differ from each other.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from webmcp_stats.stats.arms import TaskValues
from webmcp_stats.stats.bootstrap import Resampling
from webmcp_stats.stats.effects import ROUNDING, Effect, Estimates, without_rounding
from webmcp_stats.stats.intervals import Interval
from webmcp_stats.stats.paired import Paired
from webmcp_stats.stats.ranks import Tails
from webmcp_stats.stats.samples import Bools, Floats, Ints, Samples, divide, segment_sums
from webmcp_stats.stats.units import critical_t

FEWEST_REPEATS = 3
# A few runs lost to errors must not prevent the test, so this share of the tasks may have fewer repeats.
MOST_SHORT_SHARE = 0.2
_LARGEST_VARIANCE_OF_A_PASS = 0.25


class Strata(NamedTuple):
    """One arm's strata, which are its tasks with each model. `sizes` gives their number in each cell.

    `variances` are those of a single run, and NaN for a stratum of one run. `shares` are the strata's weights in the
    cell's estimate, which sum to 1.
    """

    means: Floats
    variances: Floats
    repeats: Floats
    shares: Floats
    sizes: Ints

    @classmethod
    def of(cls, tasks: TaskValues, runs: Samples) -> "Strata":
        """`runs` holds the runs of `tasks`, or their logarithms."""
        means, repeats = tasks.stratum_means(runs), tasks.repeats
        weights = np.ones(len(runs.values)) if tasks.run_weights is None else tasks.run_weights
        squares = runs.total(weights * (runs.values - np.repeat(means, runs.sizes)) ** 2) / runs.total(weights)
        sizes = np.bincount(tasks.stratum_labels.cell, minlength=len(tasks.units.counts))
        return cls(means, divide(squares * repeats, repeats - 1), repeats, tasks.shares_of_cell, sizes)

    def total(self, values: Floats | Bools) -> Floats:
        return segment_sums(values, self.sizes)

    @property
    def mean(self) -> Floats:
        return np.where(self.sizes > 0, self.total(self.shares * self.means), np.nan)

    @property
    def _is_short(self) -> Bools:
        return self.repeats < FEWEST_REPEATS * (1 - ROUNDING)

    @property
    def has_enough_repeats(self) -> Bools:
        return self.total(self.shares * self._is_short) <= MOST_SHORT_SHARE * (1 + ROUNDING)

    def completed(self, is_relative: bool = False) -> "Strata":
        """Give each stratum that has too few repeats at least the average variance of the others.

        With `is_relative`, the standard deviation is taken to be proportional to the mean, as it is for spending. A
        few costly tasks then make up most of the variance, and their few repeats can agree by chance. So the average
        also counts as one more degree of freedom in each stratum whose variance it would raise.
        """
        if not (is_short := self._is_short).any() and not is_relative:
            return self
        scale = self.means**2 if is_relative else np.ones_like(self.means)
        is_known = ~is_short & (scale > 0)
        average = divide(self.total(np.where(is_known, divide(self.variances, scale), 0)), self.total(is_known))
        borrowed = np.nan_to_num(np.repeat(average, self.sizes)) * scale
        blended = self.variances + is_relative * (borrowed - self.variances) / self.repeats
        return self._replace(variances=np.fmax(self.variances, np.where(is_short, borrowed, blended)))

    def relative_to(self, level: Floats) -> "Strata":
        """The strata after dividing their runs by each cell's `level`."""
        level = np.repeat(level, self.sizes)
        return self._replace(means=self.means / level, variances=self.variances / level**2)

    def with_added_outcomes(self, added: float) -> "Strata":
        """Add this many passes and as many failures to each cell of rates (Price and Bonett 2004).

        They are shared among the strata in proportion to their squared weights.
        """
        each = added * self.shares**2 / np.repeat(self.total(self.shares**2), self.sizes)
        repeats = self.repeats + 2 * each
        rates = (self.means * self.repeats + each) / repeats
        variances = divide(rates * (1 - rates) * repeats, repeats - 1)
        variances = np.where(self.repeats < 2, _LARGEST_VARIANCE_OF_A_PASS, variances)
        return self._replace(means=rates, variances=variances * self.repeats / repeats)

    @property
    def variance(self) -> Floats:
        """The squared standard error of each cell's mean, or NaN if the cell has too few repeats."""
        return np.where(self.has_enough_repeats & (self.sizes > 0), self.total(self._contributions), np.nan)

    @property
    def _contributions(self) -> Floats:
        return self.shares**2 * self.variances / self.repeats

    def interval(self, confidence: float, is_rate: bool, is_relative: bool) -> Interval:
        """The interval for each cell's mean. With `is_relative`, it is symmetric on the log scale."""
        if is_rate:
            adjusted = self.with_added_outcomes(2)
            reach = critical_t(np.full(len(self.sizes), np.inf), confidence) * np.sqrt(adjusted.variance)
            return Interval(np.clip(adjusted.mean - reach, 0, self.mean), np.clip(adjusted.mean + reach, self.mean, 1))
        strata, mean = self.completed(is_relative), self.mean
        reach = critical_t(satterthwaite(strata), confidence) * np.sqrt(strata.variance)
        has_log = is_relative & (self.total(self.means < 0) == 0) & (mean > 0)
        with np.errstate(over="ignore"):
            factor = np.exp(divide(reach, np.abs(mean)))
        return Interval(mean - reach, mean + reach).replaced(has_log, (mean / factor, mean * factor))


def satterthwaite(*arms: Strata) -> Floats:
    """The degrees of freedom of the sum of these arms' variances. They are infinite if no run varies."""
    variance = np.sum([arm.variance for arm in arms], axis=0)
    spread = np.sum([arm.total(arm._contributions**2 / np.maximum(arm.repeats - 1, 1)) for arm in arms], axis=0)
    return np.where(spread == 0, np.inf, divide(variance**2, spread))


@dataclass(frozen=True)
class FixedTasks(Paired):
    """The paired procedure with the variances of Welch's t test, summed over the `strata` of both arms.

    `is_completed` says that `Strata.completed` has already been applied to them.
    """

    strata: tuple[Strata, Strata]
    is_rate: bool = False
    is_completed: bool = False

    def effect_of_rates(self, confidence: float) -> Effect:
        """The adjusted Wald test and intervals, after adding one pass and one failure to each arm."""
        [estimates] = self._estimates(scale=1.0)
        difference, change = estimates.linear_intervals(critical_t(self._freedom, confidence))
        return Effect(
            self.units.mean(self.baseline),
            self.units.mean(self.treatment),
            Interval(np.maximum(difference.low, -1), np.minimum(difference.high, 1)),
            Interval(np.maximum(change.low, -1), change.high),
            self._tails(estimates),
        )

    def effect_of_totals(self, how: Resampling) -> Effect:
        """Welch's t on both the log ratio and the difference of the means, with the wider interval and the larger p.

        The log ratio alone rejects too often when one arm happens to have a few very costly runs.
        """
        baseline, treatment = (arm.completed(is_relative=True) for arm in self.strata)
        totals = replace(self, strata=(baseline, treatment), is_completed=True)
        of_ratio, of_difference = Paired.effect_of_totals(totals, how), totals.effect_of_means(how.confidence)
        difference, change = (
            Interval(np.minimum(first.low, second.low), np.maximum(first.high, second.high))
            for first, second in (
                (of_ratio.difference, of_difference.difference),
                (of_ratio.change, of_difference.change),
            )
        )
        is_weaker = of_difference.tails.p("two-sided") > of_ratio.tails.p("two-sided")
        tails = of_ratio.tails.replaced(is_weaker, of_difference.tails)
        return of_ratio._replace(difference=difference, change=change, tails=tails)

    @cached_property
    def _arms(self) -> list[Strata]:
        if self.is_rate:
            return [arm.with_added_outcomes(1) for arm in self.strata]
        return [arm if self.is_completed else arm.completed() for arm in self.strata]

    @cached_property
    def _freedom(self) -> Floats:
        return np.full(len(self.units.counts), np.inf) if self.is_rate else satterthwaite(*self._arms)

    @property
    def _sign_trials(self) -> Floats:
        """If no repeat differs from the others, each pair of runs of a task that changed is a trial of a sign test."""
        is_changed = np.abs(self.treatment - self.baseline) > ROUNDING * np.repeat(self._scale, self.units.sizes)
        return divide(segment_sums(is_changed, self.units.sizes), np.maximum(self.noise[0].share, self.noise[1].share))

    def _estimates(self, scale: Floats | float) -> list[Estimates]:
        old, new = self._arms
        difference, variance = without_rounding(new.mean - old.mean, old.variance + new.variance, scale)
        of_baseline = np.where(variance == 0, 0, old.variance)
        estimates = Estimates(old.mean, difference, of_baseline, variance, -of_baseline)
        return [estimates] if self.is_rate else self._sides(estimates, scale)

    def _relative_to(self, old: Floats, new: Floats) -> Self:
        baseline, treatment = self.strata
        return replace(super()._relative_to(old, new), strata=(baseline.relative_to(old), treatment.relative_to(new)))

    def _bootstrap_t(self, sides: list[Estimates], where: Bools, how: Resampling) -> tuple[Floats, Floats]:
        """Fixed tasks are not resampled, so Student's t is used alone."""
        return np.zeros(len(where)), np.zeros((len(sides), len(where)))

    def tails(self, scale: float) -> Tails:
        """The test alone. `scale` is the rough size of the values, to recognise rounding."""
        sides = [self._tails(estimates) for estimates in self._estimates(scale)]
        return Tails(less=sides[-1].less, greater=sides[0].greater)
