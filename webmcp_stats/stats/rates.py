"""Pass rates: their intervals, their differences, pass@k and spending per pass."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from webmcp_stats.stats.effects import ROUNDING
from webmcp_stats.stats.intervals import Interval
from webmcp_stats.stats.samples import Floats, divide, segment_sums
from webmcp_stats.stats.tasks import Tasks
from webmcp_stats.stats.units import Units, critical_t


@dataclass(frozen=True)
class TaskRates:
    """A rate for each task, and the number of independent `trials` behind it. `units` has any weights."""

    values: Floats
    trials: Floats
    units: Units

    @classmethod
    def of(cls, tasks: Tasks) -> "TaskRates":
        return cls(tasks.runs.mean(), tasks.sizes.values, Units.one_per_value(tasks.counts))

    @cached_property
    def rate(self) -> Floats:
        """The mean of the tasks' rates. If that equals passes / trials, the fraction is used, to avoid rounding."""
        mean, tasks = self.units.mean(self.values), self.units.sizes
        fraction = divide(segment_sums(np.rint(self.values * self.trials), tasks), segment_sums(self.trials, tasks))
        return np.where(np.abs(fraction - mean) <= ROUNDING * mean, fraction, mean)

    def interval(self, confidence: float) -> Interval:
        """Wilson's interval at the effective number of trials."""
        from scipy.special import ndtri

        z = ndtri((1 + confidence) / 2)
        added = z**2 / (self._effective_trials() / self._cost_of_clusters(z, confidence))
        center = (self.rate + added / 2) / (1 + added)
        reach = np.sqrt(added * self.rate * (1 - self.rate) + added**2 / 4) / (1 + added)
        return Interval(np.clip(center - reach, 0, self.rate), np.clip(center + reach, self.rate, 1))

    def _effective_trials(self) -> Floats:
        """How many independent trials each cell is worth: between its tasks and its runs.

        Repeats are worth more when more of the variance lies within tasks. That share is estimated with two extra
        tasks, one that always passes and one that never does, because a few tasks can agree by chance.
        """
        units, tasks = self.units, self.units.effective_sizes
        within = tasks * units.mean(self.values * (1 - self.values))
        padded_rate = (tasks * self.rate + 1) / (tasks + 2)
        between_share = 1 - within / ((tasks + 2) * padded_rate * (1 - padded_rate))
        if_independent = divide(units.sizes, units.mean((1 if units.weights is None else units.weights) / self.trials))
        return np.where(units.sizes > 1, np.minimum(tasks / between_share, if_independent), if_independent)

    def _cost_of_clusters(self, z: float, confidence: float) -> Floats:
        """The design effect, with Korn and Graubard's allowance for having few clusters.

        Unequal weights have a design effect too, where the heavy tasks vary more than the others, and they leave fewer
        degrees of freedom than equal weights would.
        """
        units, tasks = self.units, self.units.effective_sizes
        spread = units.mean((self.values - np.repeat(self.rate, units.sizes)) ** 2)
        design_effect = divide(units.variance(self.values) * (tasks - 1), np.where(spread > ROUNDING**2, spread, 0))
        is_clustered = units.counts < units.sizes
        usual = np.where(is_clustered, z, critical_t(units.sizes - 1, confidence))
        cost = np.fmax(design_effect, 1) * (critical_t(units.freedom, confidence) / usual) ** 2
        return np.where(is_clustered | ((units.weights is not None) & (units.sizes > 1)), cost, 1)


def rate_shift(baseline: TaskRates, treatment: TaskRates, confidence: float) -> tuple[Interval, Interval]:
    """Intervals for the difference and the relative change of two rates, built from each rate's own.

    The difference is Newcombe's (1998) and the ratio Donner and Zou's (2012). Shared tasks add a correlation.
    """
    old, new = baseline.rate, treatment.rate
    old_ends, new_ends = baseline.interval(confidence), treatment.interval(confidence)
    correlation = _task_correlation(baseline, treatment)

    def lowest_difference(fall: Floats, rise: Floats) -> Floats:
        return -np.sqrt(fall**2 + rise**2 - 2 * correlation * fall * rise)

    low = new - old + lowest_difference(new - new_ends.low, old_ends.high - old)
    high = new - old - lowest_difference(old - old_ends.low, new_ends.high - new)
    ratio = ratio_interval(new, new_ends, old, old_ends, correlation)
    return Interval(low, high), Interval(ratio.low - 1, ratio.high - 1)


def ratio_interval(
    top: Floats, top_ends: Interval, bottom: Floats, bottom_ends: Interval, correlation: Floats
) -> Interval:
    """Donner and Zou's interval for the ratio of two estimates that are never negative, from each one's own."""

    def lowest(top: Floats, top_low: Floats, bottom: Floats, bottom_high: Floats) -> Floats:
        fall, rise = top - top_low, bottom_high - bottom
        cross, constant = top * bottom - correlation * fall * rise, top**2 - fall**2
        root = cross + np.sqrt(np.maximum(cross**2 - constant * (bottom**2 - rise**2), 0))
        return np.where(constant <= 0, 0, divide(constant, root))

    with np.errstate(divide="ignore"):
        high = 1 / lowest(bottom, bottom_ends.low, top, top_ends.high)
    return Interval(lowest(top, top_ends.low, bottom, bottom_ends.high), high)


def _task_correlation(baseline: TaskRates, treatment: TaskRates) -> Floats:
    """The correlation of the arms' per-task rates, shrunk as if two more tasks had changed in opposite directions."""
    tasks = baseline.units.sizes
    old, new = (each.values - np.repeat(each.rate, tasks) for each in (baseline, treatment))
    together = np.maximum(segment_sums(old * new, tasks) - 0.5, 0)
    return together / np.sqrt((segment_sums(old**2, tasks) + 0.5) * (segment_sums(new**2, tasks) + 0.5))


def all_of_k(shares: TaskRates, k: int, confidence: float) -> tuple[Floats, Interval]:
    """The chance that k attempts all have some outcome, with its interval. `shares` is each task's rate of it.

    The estimate is unbiased: it averages over every way to draw k of a task's runs. Each task needs at least k runs.
    """
    from scipy.special import gammaln

    def log_ordered_draws(pool: Floats) -> Floats:
        log_ways: Floats = gammaln(pool + 1) - gammaln(np.maximum(pool - k, 0) + 1)
        return log_ways

    marked = np.rint(shares.values * shares.trials)
    of_tasks = np.where(marked < k, 0, np.exp(log_ordered_draws(marked) - log_ordered_draws(shares.trials)))
    chances = TaskRates(of_tasks, shares.trials / k, shares.units)
    # The attempts at one task are independent, so there the rate's own interval carries over.
    low, high = shares.interval(confidence)
    of_one_task = np.minimum(low**k, chances.rate), np.maximum(high**k, chances.rate)
    return chances.rate, chances.interval(confidence).replaced(shares.units.sizes == 1, of_one_task)
