"""Confidence intervals for the median and the mean of one sample.

In a cell with one task the runs are the independent units. In a cell with several tasks, the tasks are.
"""

from typing import Literal, NamedTuple

import numpy as np

from webmcp_stats.stats.bootstrap import Resamples, Resampling, percentiles, percentiles_of_medians
from webmcp_stats.stats.samples import Bools, Floats, Ints, Samples, divide, in_chunks, same_size, segment_sums
from webmcp_stats.stats.tasks import Tasks
from webmcp_stats.stats.units import Units, critical_t

IntervalMethod = Literal["t-cox", "expanded", "percentile", "t"]
BOOTSTRAPS = ("expanded", "percentile")
NEGLIGIBLE_SHORTFALL = 0.02  # an interval that covers this much less than its level is still labelled with that level


class Interval(NamedTuple):
    """The two ends of an interval for each cell. An unknown end is NaN."""

    low: Floats
    high: Floats

    @classmethod
    def unknown(cls, cells: int) -> "Interval":
        return cls(np.full(cells, np.nan), np.full(cells, np.nan))

    def fill(self, cells: Ints, ends: tuple[Floats, Floats]) -> None:
        self.low[cells], self.high[cells] = ends

    def replaced(self, where: Bools, other: tuple[Floats | float, Floats | float]) -> "Interval":
        return Interval(np.where(where, other[0], self.low), np.where(where, other[1], self.high))

    def including(self, other: "Interval") -> "Interval":
        """The narrowest interval that contains both."""
        return Interval(np.minimum(self.low, other.low), np.maximum(self.high, other.high))


def range_level(units: Floats | Ints) -> Floats:
    """The probability that the range of this many independent values contains the population median."""
    return np.where(units > 0, 1 - 2 * 0.5**units, np.nan)


def median_interval(runs: Samples, tasks: Tasks, confidence: float) -> tuple[Interval, Floats]:
    """Each median's interval and its actual level, which is below `confidence` if the sample is too small."""
    interval = Interval.unknown(len(runs.sizes))
    for cells in same_size(runs.sizes, where=tasks.counts == 1):
        interval.fill(cells, _hettmansperger_sheather(runs.matrix(cells), confidence))
    level = np.minimum(range_level(tasks.independent.counts), confidence)
    if (tasks.counts > 1).any():
        interval = interval.replaced(tasks.counts > 1, _woodruff(runs, tasks, confidence))
    return interval.replaced(level < confidence, (runs.quantile(0), runs.quantile(1))), level


def bootstrap_median_interval(
    runs: Samples, tasks: Tasks, kind: IntervalMethod, how: Resampling
) -> tuple[Interval, Floats]:
    """Each median's bootstrap interval and its actual level, which is never put above the level that was asked for."""
    units, is_pooled = tasks.independent.counts, tasks.counts > 1
    interval, level = Interval.unknown(len(units)), np.minimum(range_level(units), how.confidence)
    for group in same_size(units, where=~is_pooled):
        size = int(units[group[0]])
        tail = _tail(size, kind, how)
        coverage = _coverage_of_median(size, tail)
        level[group] = how.confidence if coverage > how.confidence - NEGLIGIBLE_SHORTFALL else coverage
        for cells in in_chunks(group, 8 * size):
            interval.fill(cells, percentiles_of_medians(runs.matrix(cells), tail))
    for group in same_size(units, where=is_pooled):
        resamples = Resamples(int(units[group[0]]), how)
        for cells in resamples.chunks(group):
            outcomes = tasks.resampled_medians(cells, resamples)
            interval.fill(cells, percentiles(outcomes, resamples.weights, _tail(resamples.size, kind, how)))
    return interval, level


def _tail(units: int, kind: IntervalMethod, how: Resampling) -> float:
    return how.expanded_tail(units) if kind == "expanded" else how.tail


def _coverage_of_median(size: int, tail: float) -> float:
    """How often the percentile interval contains the median of a continuous distribution.

    This is exact for an odd size, where the ends are order statistics. For an even size they fall between runs, and
    the coverage is close to the nominal level unless even the sample's range falls short of that.
    """
    from scipy.special import bdtr

    runs_below = percentiles_of_medians(np.arange(float(size))[None], tail)[0][0] if size % 2 else 0
    return float(1 - 2 * bdtr(runs_below, size, 0.5))


def _hettmansperger_sheather(ordered: Floats, confidence: float) -> tuple[Floats, Floats]:
    """Interpolate between the sign test's two intervals whose levels lie on either side of `confidence`."""
    from scipy.special import bdtr

    size = ordered.shape[1]
    levels = 1 - 2 * bdtr(np.arange(size // 2 + 1), size, 0.5)
    depth = int(np.count_nonzero(levels >= confidence))
    if depth == 0:
        return ordered[:, 0], ordered[:, -1]
    excess = (levels[depth - 1] - confidence) / (levels[depth - 1] - levels[depth])
    share = (size - depth) * excess / (depth + (size - 2 * depth) * excess)
    low, high = (
        each[:, depth - 1] + share * (each[:, depth] - each[:, depth - 1]) for each in (ordered, ordered[:, ::-1])
    )
    return low, high


def _woodruff(runs: Samples, tasks: Tasks, confidence: float) -> Interval:
    """Find a task-clustered t interval for the share of runs below the median, and convert its ends to quantiles."""
    units = tasks.independent
    side = np.sign(tasks.runs.values - np.repeat(runs.median(), runs.sizes))
    reach = np.nan_to_num(critical_t(units.freedom, confidence) * np.sqrt(units.variance(side)) / 2)
    depth = np.maximum(np.floor((0.5 - reach) * (runs.sizes - 1)), 0).astype(np.intp)
    interval, filled = Interval.unknown(len(runs.sizes)), np.flatnonzero(runs.sizes)
    first, last = (runs.starts + depth)[filled], (runs.starts + runs.sizes - 1 - depth)[filled]
    interval.fill(filled, (runs.values[first], runs.values[last]))
    return interval


def uses_bootstrap(units: Ints, kind: IntervalMethod) -> Bools:
    """Mark the cells in which the mean is bootstrapped.

    A bootstrap interval stays inside the data's range, which misses the mean a quarter of the time with three units.
    With very many units it agrees with Student's t and is much slower. In both cases "expanded" uses t instead.
    """
    return (kind == "percentile") | ((kind == "expanded") & (units > 3) & (units <= 1000))


def mean_interval(runs: Samples, tasks: Tasks, kind: IntervalMethod, how: Resampling) -> Interval:
    units, is_pooled = tasks.independent, tasks.counts > 1
    is_resampled = uses_bootstrap(units.counts, kind)
    formula = t_cox_interval if kind == "t-cox" else t_interval
    interval = (
        Interval.unknown(len(is_pooled)) if is_resampled.all() else formula(tasks.runs.values, units, how.confidence)
    )
    for group in same_size(units.counts, is_pooled + 1, where=is_resampled):
        resamples = Resamples(int(units.counts[group[0]]), how)
        tail = _tail(resamples.size, kind, how)
        for cells in resamples.chunks(group):
            if is_pooled[cells[0]]:
                interval.fill(cells, percentiles(tasks.resampled_means(cells, resamples), resamples.weights, tail))
            else:
                interval.fill(cells, resamples.percentiles_of_means(runs.matrix(cells), tail))
    # A bootstrap interval lies within the data's range, and rounding must not move it outside.
    lowest, highest = runs.quantile(0), runs.quantile(1)
    clipped = np.clip(interval.low, lowest, highest), np.clip(interval.high, lowest, highest)
    return interval.replaced(is_resampled, clipped).replaced(lowest == highest, (lowest, highest))


def t_interval(values: Floats, units: Units, confidence: float) -> Interval:
    """Student's interval for each cell's mean."""
    mean, reach = units.mean(values), critical_t(units.freedom, confidence) * np.sqrt(units.variance(values))
    return Interval(mean - reach, mean + reach)


def t_cox_interval(values: Floats, units: Units, confidence: float) -> Interval:
    """The union of Student's interval and Cox's interval for skewed data. With a negative value, Student's alone."""
    mean, student = units.mean(values), t_interval(values, units, confidence)
    factor = np.exp(critical_t(units.freedom, confidence) * np.sqrt(log_mean_variance(values, units)))
    widened = np.clip(student.low, 0, mean / factor), np.maximum(student.high, mean * factor)
    return student.replaced(~np.isnan(factor), widened)


def log_mean_variance(values: Floats, units: Units) -> Floats:
    """The variance of the logarithm of each cell's mean. It is NaN if a value is negative or all are 0.

    A small sample tends to miss the costly tail, and so to understate its own variance. Cox's formula for
    lognormal data allows for that, and the larger of the two is taken.
    """
    counts, unit_means = units.counts, units.totals(values) / units.masses
    relative_variance = divide(units.variance(values), units.mean(values) ** 2)
    of_logs = counts * Units.one_per_value(counts).variance(np.log(np.maximum(unit_means, np.finfo(float).tiny)))
    # A value near 0 spreads the logarithms without adding a costly tail, so their variance is capped.
    of_logs = np.minimum(of_logs, 2 * np.log1p(counts * relative_variance))
    cox = divide(of_logs, counts) + divide(of_logs**2, 2 * (counts - 1))
    return np.where(segment_sums(values < 0, units.sizes) > 0, np.nan, np.maximum(cox, relative_variance))
