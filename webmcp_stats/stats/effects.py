"""Turn two arms' estimates and their variances into p and into intervals for the difference and the change."""

from typing import NamedTuple

import numpy as np

from webmcp_stats.stats.intervals import Interval, range_level
from webmcp_stats.stats.ranks import Tails
from webmcp_stats.stats.samples import Bools, Floats, Ints, divide
from webmcp_stats.stats.units import Units

ROUNDING = 1e-12
# With two or three tasks the ellipse would move the baseline by many orders of magnitude, so it stops at a factor of 3.
_MOST_LOG_SHIFT = np.log(3)
# The end of an interval that stops at 0 without including it.
_JUST_PAST_ZERO = 1e-9
_ANGLES = np.linspace(0, 2 * np.pi, 32, endpoint=False)


class Effect(NamedTuple):
    """Each cell's estimate in both arms, the intervals of their difference and relative change, and the test.

    `is_widened` marks the cells whose intervals are wider than the variation of their runs would make them.
    """

    baseline: Floats
    treatment: Floats
    difference: Interval
    change: Interval
    tails: Tails
    is_widened: Bools | bool = False

    def replaced(self, where: Bools, other: "Effect") -> "Effect":
        """A copy in which the marked cells are taken from another effect."""
        return Effect(
            np.where(where, other.baseline, self.baseline),
            np.where(where, other.treatment, self.treatment),
            self.difference.replaced(where, other.difference),
            self.change.replaced(where, other.change),
            self.tails.replaced(where, other.tails),
            np.where(where, other.is_widened, self.is_widened),
        )

    def with_ratios(self, low: Floats, high: Floats) -> "Effect":
        """A copy whose intervals are those of this range for the treatment's ratio to the baseline."""
        difference = Interval((low - 1) * self.baseline, (high - 1) * self.baseline)
        return self._replace(difference=difference, change=Interval(low - 1, high - 1))

    def most_cautious(self, other: "Effect") -> "Effect":
        """Combine two methods for the same estimates, by taking the union of their intervals and the larger p."""
        return self._replace(
            difference=self.difference.including(other.difference),
            change=self.change.including(other.change),
            tails=self.tails.replaced(other.tails.p("two-sided") > self.tails.p("two-sided"), other.tails),
        )

    def cut_at_zero(self, confidence: float) -> "Effect":
        """Where the test is significant at this level but an interval includes 0, end the interval just short of 0."""
        is_significant = self.tails.p("two-sided") <= (1 - confidence) * (1 + ROUNDING)
        least = np.where(is_significant & (self.treatment > self.baseline), _JUST_PAST_ZERO, -np.inf)
        most = np.where(is_significant & (self.treatment < self.baseline), -_JUST_PAST_ZERO, np.inf)
        difference, change = (Interval(*np.clip(each, least, most)) for each in (self.difference, self.change))
        return self._replace(difference=difference, change=change)

    @property
    def is_cut_at_zero(self) -> Bools:
        is_cut: Bools = (self.change.low == _JUST_PAST_ZERO) | (self.change.high == -_JUST_PAST_ZERO)
        return is_cut


class Estimates(NamedTuple):
    """A baseline's estimate and the treatment's difference from it, with their variances and covariance."""

    baseline: Floats
    difference: Floats
    baseline_variance: Floats
    difference_variance: Floats
    covariance: Floats

    @classmethod
    def of_pairs(cls, baseline: Floats, treatment: Floats, units: Units, scale: Floats | float) -> "Estimates":
        """The means over tasks of paired values. `scale` is the rough size of the values, to recognise rounding."""
        differences = treatment - baseline
        on_baseline, on_difference = units.influence(baseline), units.influence(differences)
        variance = units.covariance(on_difference, on_difference)
        difference, variance = without_rounding(units.mean(differences), variance, scale)
        return cls(
            units.mean(baseline),
            difference,
            units.covariance(on_baseline, on_baseline),
            variance,
            np.where(variance == 0, 0, units.covariance(on_baseline, on_difference)),
        )

    def linear_intervals(self, critical: Floats) -> tuple[Interval, Interval]:
        """Student's interval for the difference, and Fieller's for the change. Both exclude 0, or neither does."""
        reach = critical * np.sqrt(self.difference_variance)
        size, covariance = np.abs(self.baseline), np.sign(self.baseline) * self.covariance
        # The interval holds each change c at which square * c**2 - 2 * cross * c + constant is not positive.
        square = size**2 - critical**2 * self.baseline_variance
        cross = size * self.difference - critical**2 * covariance
        constant = self.difference**2 - reach**2
        root = np.sqrt(np.maximum(cross**2 - square * constant, 0))
        low, high = divide(cross - root, square), divide(cross + root, square)
        # If the baseline could be 0, the change is unbounded, except on a side that the test rules out.
        is_unbounded, is_clear = square <= 0, constant > 0
        low = np.where(is_unbounded & ~(is_clear & (self.difference > 0)), -np.inf, low)
        high = np.where(is_unbounded & ~(is_clear & (self.difference < 0)), np.inf, high)
        return Interval(self.difference - reach, self.difference + reach), Interval(low, high)

    def log_intervals(self, critical: Floats) -> tuple[Interval, Interval]:
        """Intervals for the difference and the change, in the metric's units, from estimates that are logarithms.

        The interval for the difference is its range over the confidence ellipse of the two estimates. It therefore
        allows for the error in the baseline, and excludes 0 exactly when the interval for the change does.
        """
        error = np.sqrt(self.difference_variance)
        along = np.where(error > 0, divide(self.covariance, error), 0)
        across = np.sqrt(np.maximum(self.baseline_variance - along**2, 0))
        cosines, sines = np.outer(np.cos(_ANGLES), critical), np.outer(np.sin(_ANGLES), critical)
        shifts = np.clip(along * cosines + across * sines, -_MOST_LOG_SHIFT, _MOST_LOG_SHIFT)
        with np.errstate(over="ignore", invalid="ignore"):
            changes = np.expm1(self.difference + error * cosines)
            differences = np.exp(self.baseline + shifts) * changes
        return (
            Interval(differences.min(axis=0), differences.max(axis=0)),
            Interval(changes.min(axis=0), changes.max(axis=0)),
        )


def without_rounding(difference: Floats, variance: Floats, scale: Floats | float) -> tuple[Floats, Floats]:
    """Set to 0 a difference, or its variance, that is only rounding error in values of this size."""
    noise = ROUNDING * scale
    return np.where(np.abs(difference) <= noise, 0, difference), np.where(variance <= noise**2, 0, variance)


def student_tails(difference: Floats, variance: Floats, freedom: Floats, units: Floats | Ints) -> Tails:
    """The tails of Student's t. If all units have the same difference, t is infinite and the sign test is used."""
    from scipy.special import stdtr

    smaller = stdtr(freedom, -divide(np.abs(difference), np.sqrt(variance)))
    smaller = np.where(variance == 0, np.where(difference == 0, 1, 0.5**units), smaller)
    larger = np.where(variance == 0, 1, 1 - smaller)
    return Tails(less=np.where(difference < 0, smaller, larger), greater=np.where(difference < 0, larger, smaller))


def proves_nothing(estimates: Estimates, units: Floats | Ints, confidence: float) -> Bools:
    """Mark the cells whose units all changed by the same amount, but are too few for a significant sign test."""
    changed_alike: Bools = (estimates.difference_variance == 0) & (estimates.difference != 0)
    return changed_alike & (range_level(units) < confidence)


def relative_change(baseline: Floats, treatment: Floats) -> Floats:
    """The difference as a fraction of the baseline's size. From a baseline of 0, it is either 0 or infinite."""
    change = treatment - baseline
    with np.errstate(divide="ignore"):
        return np.divide(change, np.abs(baseline), out=change, where=change != 0)
