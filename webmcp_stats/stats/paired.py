"""The paired procedure, which compares two arms over several tasks.

Every effect here takes the same steps. `Paired._estimates` gives the mean of the tasks' differences and its variance,
`Units.freedom` gives the degrees of freedom, and Student's t turns those into the intervals and p. Rates and totals
each add one adjustment, which their methods describe. `paired_tails` is the same test without the intervals.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from webmcp_stats.stats.bootstrap import Resamples, Resampling, percentiles
from webmcp_stats.stats.effects import ROUNDING, Effect, Estimates, proves_nothing, student_tails, without_rounding
from webmcp_stats.stats.intervals import Interval
from webmcp_stats.stats.noise import Noise, allow_for_skew
from webmcp_stats.stats.ranks import Tails
from webmcp_stats.stats.samples import Bools, Floats, Ints, Samples, divide, same_size, segment_sums
from webmcp_stats.stats.units import Units, critical_t

# With more units than this, the bootstrap is slow and gives the same answer as Student's t.
MOST_UNITS_RESAMPLED = 1000


@dataclass(frozen=True)
class Paired:
    """Each task's value under both arms, and the noise of each arm's runs on the same scale.

    `units` groups the tasks into cells, and into clusters if there are any.
    """

    baseline: Floats
    treatment: Floats
    units: Units
    noise: tuple[Noise, Noise]

    def effect_of_logs(self, confidence: float) -> Effect:
        """Paired t on values that are mean logarithms, which estimates the ratio of geometric means."""
        critical, effects = critical_t(self._freedom, confidence), []
        for estimates in self._estimates(scale=1.0):
            levels = np.exp(estimates.baseline), np.exp(estimates.baseline + estimates.difference)
            effect = Effect(*levels, *estimates.log_intervals(critical), self._tails(estimates))
            effects.append(self._bounded(effect, estimates, confidence, is_positive=True))
        return _join_sides(effects)

    def effect_of_means(self, confidence: float) -> Effect:
        """Paired t on the values as they are, with Fieller's interval for the change."""
        critical, effects = critical_t(self._freedom, confidence), []
        for estimates in self._estimates(self._scale):
            levels = estimates.baseline, estimates.baseline + estimates.difference
            effect = Effect(*levels, *estimates.linear_intervals(critical), self._tails(estimates))
            effects.append(self._bounded(effect, estimates, confidence, ~self._has_negatives))
        return _join_sides(effects)

    def effect_of_rates(self, confidence: float) -> Effect:
        """The test of `_rate_tails`, with the intervals of Bonett and Price (2012).

        The intervals are paired t's after adding a task that rose from 0 to 1 and one that fell from 1 to 0. They are
        more cautious than the test, so they can include 0 although p is significant. Use them as they are to judge a
        margin, and report them after `Effect.cut_at_zero`.
        """
        units, freedom = _units_with_two_more_tasks(self.units)
        baseline, treatment = (
            _append_two(self.baseline, self.units, 0, 1),
            _append_two(self.treatment, self.units, 1, 0),
        )
        estimates = Estimates.of_pairs(baseline, treatment, units, scale=1.0)
        difference, change = estimates.linear_intervals(critical_t(freedom, confidence))
        return Effect(
            self.units.mean(self.baseline),
            self.units.mean(self.treatment),
            Interval(np.maximum(difference.low, -1), np.minimum(difference.high, 1)),
            Interval(np.maximum(change.low, -1), change.high),
            _rate_tails(self.treatment - self.baseline, self.units, self.noise),
        )

    def effect_of_totals(self, how: Resampling) -> Effect:
        """The symmetric bootstrap-t of the log ratio of the means, never narrower than Student's t.

        A few costly tasks make up most of a total, so Student's interval alone covers the truth too seldom. A cell
        whose ratio has no logarithm gets `effect_of_means`.
        """
        units = self.units
        old, new = units.mean(self.baseline), units.mean(self.treatment)
        has_log = ~self._has_negatives & (old > 0) & (new > 0)
        old, new = np.where(has_log, old, 1), np.where(has_log, new, 1)
        relative = self._relative_to(old, new)
        log_ratio = np.where(np.abs(new / old - 1) > ROUNDING, np.log(new / old), 0)
        sides = [each._replace(baseline=np.log(old), difference=log_ratio) for each in relative._estimates(scale=1.0)]
        critical, p_of_sides = relative._bootstrap_t(sides, has_log, how)
        critical, effects = np.maximum(critical, critical_t(relative._freedom, how.confidence)), []
        for estimates, p in zip(sides, p_of_sides, strict=True):
            tails = Tails(*(np.clip(tail, p / 2, 1 - p / 2) for tail in relative._tails(estimates)))
            effect = Effect(old, new, *estimates.log_intervals(critical), tails)
            effects.append(self._bounded(effect, estimates, how.confidence, is_positive=True))
        return _join_sides(effects).replaced(~has_log, self.effect_of_means(how.confidence))

    def _relative_to(self, old: Floats, new: Floats) -> Self:
        """Divide each arm's values by a level for each cell."""
        return replace(
            self,
            baseline=self.baseline / np.repeat(old, self.units.sizes),
            treatment=self.treatment / np.repeat(new, self.units.sizes),
            noise=(self.noise[0].relative_to(old), self.noise[1].relative_to(new)),
        )

    @property
    def _freedom(self) -> Floats:
        return self.units.freedom

    @property
    def _sign_trials(self) -> Floats | Ints:
        """The number of trials in the sign test that replaces t where the variance is 0."""
        return self.units.counts

    @property
    def _scale(self) -> Floats:
        return self.units.mean(np.abs(self.baseline) + np.abs(self.treatment))

    @property
    def _has_negatives(self) -> Bools:
        return segment_sums(np.minimum(self.baseline, self.treatment) < 0, self.units.sizes) > 0

    def _estimates(self, scale: Floats | float) -> list[Estimates]:
        """The estimates for the lower end of the intervals and for the upper end, or one entry if they are equal."""
        return self._sides(Estimates.of_pairs(self.baseline, self.treatment, self.units, scale), scale)

    def _sides(self, estimates: Estimates, scale: Floats | float) -> list[Estimates]:
        variances = _variance_of_each_side(estimates.difference_variance, self.units, self.noise, scale)
        return [estimates._replace(difference_variance=variance) for variance in variances]

    def _tails(self, estimates: Estimates) -> Tails:
        return student_tails(estimates.difference, estimates.difference_variance, self._freedom, self._sign_trials)

    def _bounded(self, effect: Effect, estimates: Estimates, confidence: float, is_positive: Bools | bool) -> Effect:
        """Remove the bounds that the data cannot support, and limit the fall of a positive metric to 100%."""
        is_open = proves_nothing(estimates, self._sign_trials, confidence)
        difference, change = (each.replaced(is_open, (-np.inf, np.inf)) for each in (effect.difference, effect.change))
        floor = np.where(is_positive, -1, -np.inf)
        return effect._replace(difference=difference, change=Interval(*np.maximum(change, floor)))

    def _bootstrap_t(self, sides: list[Estimates], where: Bools, how: Resampling) -> tuple[Floats, Floats]:
        """The critical value of the log ratio's |t|, and a row of two-sided p values for each of `sides`.

        The values must average 1 in each arm.
        """
        counts = self.units.counts
        old, new = (Samples(self.units.totals(values), counts) for values in (self.baseline, self.treatment))
        observed = np.array([divide(np.abs(each.difference), np.sqrt(each.difference_variance)) for each in sides])
        critical, p = np.zeros(len(counts)), np.zeros_like(observed)
        is_resampled = where & ~np.isnan(observed).all(axis=0) & (counts <= MOST_UNITS_RESAMPLED)
        for group in same_size(counts, where=is_resampled):
            resamples = Resamples(int(counts[group[0]]), how)
            for cells in resamples.chunks(group):
                resampled = _resampled_t(old.matrix(cells), new.matrix(cells), resamples)
                p[:, cells] = np.average(resampled >= observed[:, cells, None], axis=2, weights=resamples.weights)
                critical[cells] = percentiles(resampled, resamples.weights, 2 * how.tail * (1 + 1e-6))[1]
        return critical, p


def paired_tails(differences: Floats, units: Units, noise: tuple[Noise, Noise], scale: float, is_rate: bool) -> Tails:
    """The test alone, from each task's difference. `scale` is the rough size of the values, to recognise rounding."""
    if is_rate:
        return _rate_tails(differences, units, noise)
    difference, variance = without_rounding(units.mean(differences), units.variance(differences), scale)
    variances = _variance_of_each_side(variance, units, noise, scale)
    return _join_tails([student_tails(difference, each, units.freedom, units.counts) for each in variances])


def _variance_of_each_side(
    variance: Floats, units: Units, noise: tuple[Noise, Noise], scale: Floats | float
) -> list[Floats]:
    """The variance for the lower end of the interval and for the upper end, or one entry if they are equal."""
    lower, upper = allow_for_skew(variance, *noise, units.effective_sizes)
    sides = [lower] if np.array_equal(lower, upper, equal_nan=True) else [lower, upper]
    return [np.where(side <= (ROUNDING * scale) ** 2, 0, side) for side in sides]


def _join_sides(sides: Sequence[Effect]) -> Effect:
    """Take the lower ends of the intervals from the first effect, and the upper ends from the last."""
    lower, upper = sides[0], sides[-1]
    return lower._replace(
        difference=Interval(lower.difference.low, upper.difference.high),
        change=Interval(lower.change.low, upper.change.high),
        tails=_join_tails([lower.tails, upper.tails]),
    )


def _join_tails(sides: Sequence[Tails]) -> Tails:
    """An increase is significant when the lower end is above 0, and a decrease when the upper end is below 0."""
    return Tails(less=sides[-1].less, greater=sides[0].greater)


def _resampled_t(old: Floats, new: Floats, resamples: Resamples) -> Floats:
    """|t| of the log ratio under each resample of the units. A resample that has no ratio or no spread gets 0."""
    sums = resamples.sums(np.vstack([old, new, old * old, old * new, new * new]))
    old_sum, new_sum, old_squares, products, new_squares = np.split(sums, 5)
    with np.errstate(divide="ignore", invalid="ignore"):
        spread = new_squares / new_sum**2 - 2 * products / (old_sum * new_sum) + old_squares / old_sum**2
        t = np.abs(np.log(new_sum / old_sum)) / np.sqrt(spread * resamples.size / (resamples.size - 1))
    return np.where(spread > ROUNDING, t, 0)


def _rate_tails(differences: Floats, units: Units, noise: tuple[Noise, Noise]) -> Tails:
    """Paired t on the tasks' differences in rate, with two small-sample adjustments.

    Most tasks always pass or always fail, so a few tasks often show too little spread. Two tasks are therefore added,
    with differences of +1 / sqrt(r) and -1 / sqrt(r), where r is the number of repeats in the arm with fewer. Repeats
    cannot reveal a task that was never sampled, so the sum of squares is also at least 1, as if one task had gone from
    always passing to always failing.
    """
    added = np.sqrt(np.maximum(noise[0].share, noise[1].share))
    differences = _append_two(differences, units, added, -added)
    units, freedom = _units_with_two_more_tasks(units)
    variance = np.maximum(units.variance(differences), 1 / (units.effective_sizes * (units.effective_sizes - 1)))
    return student_tails(*without_rounding(units.mean(differences), variance, scale=1.0), freedom, units.counts)


def _append_two(values: Floats, units: Units, first: Floats | float, second: Floats | float) -> Floats:
    """Add two values at the end of each cell."""
    added = np.empty((len(units.counts), 2))
    added[:, 0], added[:, 1] = first, second
    return np.insert(values, np.repeat(np.cumsum(units.sizes), 2), added.ravel())


def _units_with_two_more_tasks(units: Units) -> tuple[Units, Floats]:
    """The units for the values of `_append_two`, and their degrees of freedom.

    The added tasks say nothing about clusters, so they add no degrees of freedom to a cell that has clusters. With
    weights, each added task weighs as much as one of the cell's effective tasks.
    """
    members: Ints = np.insert(units.members, np.repeat(np.cumsum(units.counts), 2), 1)
    is_unclustered = (units.counts > 1) & (units.counts == units.sizes)
    added = divide(units.sizes + (units.sizes == 0), units.effective_sizes + (units.sizes == 0))
    weights = None if units.weights is None else _append_two(units.weights, units, added, added)
    return Units(members, units.counts + 2).weighted(weights), units.freedom + 2 * is_unclustered
