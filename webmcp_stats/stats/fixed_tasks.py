"""Inference about a fixed suite of tasks, in which only the repeats are random.

The estimates are those of the paired procedure. Their variance is the sum of the variances of the tasks' means, and
does not include how much the tasks differ from each other.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple, Self

import numpy as np

from webmcp_stats.stats.arms import TaskValues
from webmcp_stats.stats.bootstrap import Resampling
from webmcp_stats.stats.effects import ROUNDING, Effect, Estimates, student_tails, without_rounding
from webmcp_stats.stats.intervals import Interval
from webmcp_stats.stats.paired import Paired
from webmcp_stats.stats.ranks import Tails
from webmcp_stats.stats.samples import Bools, Floats, Ints, Samples, divide, segment_sums
from webmcp_stats.stats.units import critical_t

MetricKind = Literal["rate", "spending", "log spending", "other"]

FEWEST_REPEATS = 3
# A few runs lost to errors must not prevent the test, so this share of the tasks may have fewer repeats.
MOST_SHORT_SHARE = 0.2
_LARGEST_VARIANCE_OF_A_PASS = 0.25
# Agents often repeat one path almost exactly and only sometimes take a longer one, which a few repeats can all miss.
# An interval for spending is therefore at least as wide as if one run had cost this many times the usual amount.
COST_OF_AN_UNSEEN_RUN = 1.5


class Strata(NamedTuple):
    """One arm's strata, which are its tasks with each model. `sizes` gives their number in each cell.

    `variances` are those of a single run, and NaN for a stratum of one run. `shares` are the strata's weights in the
    cell's estimate, which sum to 1. `semivariances` measure only the spread below each median, which a rare costly
    run does not affect. They are needed only to compare mean spending.
    """

    means: Floats
    variances: Floats
    repeats: Floats
    shares: Floats
    sizes: Ints
    semivariances: Floats | float = np.nan

    @classmethod
    def of(cls, tasks: TaskValues, runs: Samples) -> "Strata":
        """`runs` holds the runs of `tasks`, or their logarithms."""
        means, repeats = tasks.stratum_means(runs), tasks.repeats
        weights = np.ones(len(runs.values)) if tasks.run_weights is None else tasks.run_weights
        squares = runs.total(weights * (runs.values - np.repeat(means, runs.sizes)) ** 2) / runs.total(weights)
        sizes = np.bincount(tasks.stratum_labels.cell, minlength=len(tasks.units.counts))
        below = np.minimum(runs.values - np.repeat(runs.median(), runs.sizes), 0)
        semivariances = runs.total(below**2) / runs.sizes
        return cls(means, divide(squares * repeats, repeats - 1), repeats, tasks.shares_of_cell, sizes, semivariances)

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

    def least_log_reach(self, confidence: float, are_logs: bool) -> Floats:
        """The half-width, on the log scale, that one unseen costly run would give the interval of a cell's estimate.

        `are_logs` says that the strata hold logarithms, so that runs of cheap and costly tasks count equally.
        """
        size = 1 if are_logs else divide(self.means, np.repeat(self.mean, self.sizes))
        share_of_a_run = np.sqrt(divide(self.total((self.shares * size / self.repeats) ** 2), self.sizes))
        reach: Floats = _critical_z(self.sizes, confidence) * np.log(COST_OF_AN_UNSEEN_RUN) * share_of_a_run
        return reach

    def relative_to(self, level: Floats) -> "Strata":
        """The strata after dividing their runs by each cell's `level`."""
        level = np.repeat(level, self.sizes)
        return self._replace(
            means=self.means / level, variances=self.variances / level**2, semivariances=self.semivariances / level**2
        )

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

    def interval(self, confidence: float, kind: MetricKind) -> Interval:
        """The interval for each cell's mean. For spending, it is symmetric on the log scale."""
        if kind == "rate":
            adjusted = self.with_added_outcomes(2)
            reach = _critical_z(self.sizes, confidence) * np.sqrt(adjusted.variance)
            return Interval(np.clip(adjusted.mean - reach, 0, self.mean), np.clip(adjusted.mean + reach, self.mean, 1))
        strata, mean = self.completed(is_relative=kind == "spending"), self.mean
        reach = critical_t(satterthwaite(strata), confidence) * np.sqrt(strata.variance)
        least = np.where(reach > ROUNDING * np.abs(mean), self.least_log_reach(confidence, kind == "log spending"), 0)
        if kind == "log spending":
            reach = np.maximum(reach, least)
        has_log = (kind == "spending") & (self.total(self.means < 0) == 0) & (mean > 0)
        with np.errstate(over="ignore"):
            factor = np.exp(np.maximum(divide(reach, np.abs(mean)), least))
        return Interval(mean - reach, mean + reach).replaced(has_log, (mean / factor, mean * factor))


def _critical_z(cells: Ints, confidence: float) -> Floats:
    return critical_t(np.full(len(cells), np.inf), confidence)


def satterthwaite(*arms: Strata) -> Floats:
    """The degrees of freedom of the sum of these arms' variances. They are infinite if no run varies."""
    variance = np.sum([arm.variance for arm in arms], axis=0)
    spread = np.sum([arm.total(arm._contributions**2 / np.maximum(arm.repeats - 1, 1)) for arm in arms], axis=0)
    return np.where(spread == 0, np.inf, divide(variance**2, spread))


def _freedom_without_costly_runs(*arms: Strata) -> Floats:
    """Welch's (1947) degrees of freedom from the semivariances, or NaN if no run lies below its stratum's median.

    One very costly run makes its stratum dominate the variance, so Satterthwaite's formula leaves almost no degrees
    of freedom. But such a run raises the standard error as much as the estimate, so it hardly affects the tails of t.
    A task that is really noisier than the others also varies below its median, and so still counts here.
    """
    parts = [(arm, arm.shares**2 * arm.semivariances / arm.repeats) for arm in arms]
    total = np.sum([arm.total(part) for arm, part in parts], axis=0)
    return divide(total**2, np.sum([arm.total(part**2 / (arm.repeats + 1)) for arm, part in parts], axis=0)) - 2


@dataclass(frozen=True)
class FixedTasks(Paired):
    """The paired procedure with the variances of Welch's t test, summed over the `strata` of both arms.

    `is_mean_spending` says that `Strata.completed(is_relative=True)` has already been applied to them.
    """

    strata: tuple[Strata, Strata]
    is_rate: bool = False
    is_mean_spending: bool = False

    def effect_of_logs(self, confidence: float) -> Effect:
        return self._allowing_for_an_unseen_run(super().effect_of_logs(confidence), confidence, are_logs=True)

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
        """The change in mean spending, by the most cautious of three methods, each of which can fail alone.

        Welch's t on the log ratio rejects too often when one arm happens to have a few very costly runs, so Welch's t
        on the difference must agree. Both miss the truth when an arm has had fewer costly runs than usual, which the
        score method allows for.
        """
        baseline, treatment = (arm.completed(is_relative=True) for arm in self.strata)
        totals = replace(self, strata=(baseline, treatment), is_mean_spending=True)
        effect = Paired.effect_of_totals(totals, how).most_cautious(totals.effect_of_means(how.confidence))
        is_usable = self._has_varying_ratio(effect, are_logs=False)
        effect = effect.replaced(is_usable, effect.most_cautious(totals._score_effect(effect, how.confidence)))
        return self._allowing_for_an_unseen_run(effect, how.confidence, are_logs=False)

    def _score_effect(self, effect: Effect, confidence: float) -> Effect:
        """The score interval and test for the ratio of `effect`'s two means.

        If an arm has rare costly runs, a true mean above its estimate implies more such runs, and so more variance. The
        variance at a relative distance x from the estimate is therefore `variance + slope * x`, where the slope is the
        estimate's third cumulant over its variance. For a Poisson count, this gives the usual score interval.
        """
        levels, tasks = (effect.baseline, effect.treatment), self.units.effective_sizes
        variance = divide(self._arms[0].variance, levels[0] ** 2) + divide(self._arms[1].variance, levels[1] ** 2)
        old, new = (
            divide(noise.third_cumulant_of_the_mean(tasks), level**3)
            for noise, level in zip(self.noise, levels, strict=True)
        )
        slope, critical = np.nan_to_num(divide(new - old, variance)), _critical_z(self.units.counts, confidence)
        ratio = divide(effect.treatment, effect.baseline)

        def factor(slope_on_this_side: Floats) -> Floats:
            shift = critical**2 * np.maximum(slope_on_this_side, 0) / 2
            return 1 + shift + np.sqrt(critical**2 * variance + shift**2)

        side, distance = np.sign(ratio - 1), np.maximum(ratio, divide(effect.baseline, effect.treatment)) - 1
        at_no_change = variance + np.maximum(-side * slope, 0) * distance
        tails = student_tails(side * distance, at_no_change, np.full(len(ratio), np.inf), self._sign_trials)
        return effect.with_ratios(ratio / factor(-slope), ratio * factor(slope))._replace(tails=tails)

    def _allowing_for_an_unseen_run(self, effect: Effect, confidence: float, are_logs: bool) -> Effect:
        """Widen the intervals of spending whose repeats vary, but too little to show how much they can vary.

        The test holds its level without this allowance, so a widened interval still excludes 0 if p is significant.
        """
        factor = np.exp(np.maximum(*(arm.least_log_reach(confidence, are_logs) for arm in self.strata)))
        ratio = divide(effect.treatment, effect.baseline)
        widened = effect.most_cautious(effect.with_ratios(ratio / factor, ratio * factor))
        widened = widened._replace(is_widened=np.any(np.not_equal(widened.change, effect.change), axis=0))
        return effect.replaced(self._has_varying_ratio(effect, are_logs), widened.cut_at_zero(confidence))

    def _has_varying_ratio(self, effect: Effect, are_logs: bool) -> Bools:
        """The cells whose estimates have a ratio, and in which some task's repeats differ."""
        has_ratio = (effect.baseline > 0) & (effect.treatment > 0) & (are_logs | ~self._has_negatives)
        old, new = self._arms
        return has_ratio & (old.variance + new.variance > (ROUNDING * (1 if are_logs else self._scale)) ** 2)

    @cached_property
    def _arms(self) -> list[Strata]:
        if self.is_rate:
            return [arm.with_added_outcomes(1) for arm in self.strata]
        return [arm if self.is_mean_spending else arm.completed() for arm in self.strata]

    @cached_property
    def _freedom(self) -> Floats:
        if self.is_rate:
            return np.full(len(self.units.counts), np.inf)
        observed = satterthwaite(*self._arms)
        return np.fmax(observed, _freedom_without_costly_runs(*self._arms)) if self.is_mean_spending else observed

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
