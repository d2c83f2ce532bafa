"""Intervals for the difference and the relative change between two arms' medians or independent means."""

import math
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from webmcp_stats.stats.bootstrap import Medians, Resamples, Resampling, medians, percentiles
from webmcp_stats.stats.effects import Estimates, relative_change
from webmcp_stats.stats.intervals import NEGLIGIBLE_SHORTFALL, Interval, log_mean_variance, range_level
from webmcp_stats.stats.samples import Bools, Floats, Ints, Samples, divide, in_chunks, same_size
from webmcp_stats.stats.tasks import Tasks
from webmcp_stats.stats.units import Units, critical_t

_MOST_PAIRS_ENUMERATED = 16_000
_MOST_ORDERINGS_LISTED = 5000
_MOST_RUNS_ORDERED = 40


class MedianShift(NamedTuple):
    """Each cell's percentile bootstrap intervals, and their actual confidence level."""

    difference: Interval
    change: Interval
    level: Floats
    is_enumerated: Bools

    @classmethod
    def unknown(cls, cells: int) -> "MedianShift":
        return cls(Interval.unknown(cells), Interval.unknown(cells), np.full(cells, np.nan), np.zeros(cells, bool))

    def resample_runs(self, baseline: Samples, treatment: Samples, where: Bools, how: Resampling) -> None:
        """Fill in the cells whose arms are independent samples."""
        for group in same_size(baseline.sizes, treatment.sizes, where=where):
            sizes = int(baseline.sizes[group[0]]), int(treatment.sizes[group[0]])
            old, new = medians(sizes[0]), medians(sizes[1])
            old_outcome, new_outcome, weights = _pair_outcomes(old, new, how)
            self.level[group] = _level(min(sizes), max(sizes), how.confidence)
            for cells in in_chunks(group, 4 * len(old_outcome)):
                old_medians = old.of(baseline.matrix(cells)).take(old_outcome, axis=1)
                new_medians = new.of(treatment.matrix(cells)).take(new_outcome, axis=1)
                self._fill(cells, old_medians, new_medians, weights, how.tail)

    def resample_tasks(self, baseline: Tasks, treatment: Tasks, where: Bools, how: Resampling) -> None:
        """Fill in the cells whose arms share their tasks. Tasks are resampled in pairs, with expanded tails."""
        for group in same_size(baseline.counts, where=where):
            resamples = Resamples(int(baseline.counts[group[0]]), how)
            self.level[group] = np.minimum(range_level(baseline.counts[group]), how.confidence)
            for cells in resamples.chunks(group):
                outcomes = baseline.resampled_medians(cells, resamples), treatment.resampled_medians(cells, resamples)
                self._fill(cells, *outcomes, resamples.weights, how.expanded_tail(resamples.size))

    def _fill(self, cells: Ints, baseline: Floats, treatment: Floats, weights: Floats | None, tail: float) -> None:
        self.change.fill(cells, percentiles(relative_change(baseline, treatment), weights, tail))
        self.difference.fill(cells, percentiles(treatment - baseline, weights, tail))
        self.is_enumerated[cells] = weights is not None


def _pair_outcomes(old: Medians, new: Medians, how: Resampling) -> tuple[Ints, Ints, Floats | None]:
    """List every pair of the two arms' outcomes with its weight, or sample the pairs if there are too many."""
    if len(old.weights) * len(new.weights) <= _MOST_PAIRS_ENUMERATED:
        rows, columns = np.indices((len(old.weights), len(new.weights))).reshape(2, -1)
        return rows, columns, np.outer(old.weights, new.weights).ravel()
    generator = np.random.default_rng(how.seed)
    rows, columns = (
        np.repeat(np.arange(len(law.weights)), generator.multinomial(how.resamples, law.weights)) for law in (old, new)
    )
    return rows, generator.permutation(columns), None


@lru_cache(maxsize=1024)
def _level(fewer: int, more: int, confidence: float) -> float:
    """The interval's actual coverage for arms of these sizes from one distribution, capped at `confidence`.

    Every ordering of the two arms' runs is equally likely. The coverage is the share of orderings in which both signs
    of the difference have enough bootstrap probability. This is exact for odd sizes. For an even size the median lies
    between two runs, which are spaced as in normal data. If there are too many orderings to list, the coverage of the
    smaller arm's range is used.
    """
    from scipy.special import ndtri

    of_range, runs = 1 - 2 * 0.5**fewer, fewer + more
    if of_range > confidence - NEGLIGIBLE_SHORTFALL:
        return confidence
    if runs > _MOST_RUNS_ORDERED or math.comb(runs, fewer) > _MOST_ORDERINGS_LISTED:
        return of_range
    in_small_arm = np.zeros((math.comb(runs, fewer), runs), bool)
    np.put_along_axis(in_small_arm, np.array(list(combinations(range(runs), fewer))), True, axis=1)
    scores = np.broadcast_to(ndtri(np.arange(1, runs + 1) / (runs + 1)), in_small_arm.shape)
    small, large = medians(fewer), medians(more)
    of_small = small.of(scores[in_small_arm].reshape(-1, fewer))
    of_large = large.of(scores[~in_small_arm].reshape(-1, more))
    chance_higher = (of_small[:, :, None] > of_large[:, None, :]) @ large.weights @ small.weights
    return min(confidence, 1 - 2 * float(np.mean(chance_higher < (1 - confidence) / 2)))


def mean_shift(baseline: Samples, treatment: Samples, takes_logs: bool, confidence: float) -> tuple[Interval, Interval]:
    """Welch's intervals for the difference and the change of independent means, on the log scale if possible."""
    arms = baseline, treatment
    units = [Units.one_per_value(arm.sizes) for arm in arms]
    of_logs = [log_mean_variance(arm.values, each) for arm, each in zip(arms, units, strict=True)]
    has_log = ~np.isnan(of_logs[0] + of_logs[1]) & takes_logs
    old, new = (np.log(arm.mean(), out=arm.mean(), where=has_log) for arm in arms)
    old_variance, new_variance = (
        np.where(has_log, of_log, divide(arm.sd() ** 2, arm.sizes)) for arm, of_log in zip(arms, of_logs, strict=True)
    )
    variance = old_variance + new_variance
    satterthwaite = divide(
        variance**2, divide(old_variance**2, baseline.sizes - 1) + divide(new_variance**2, treatment.sizes - 1)
    )
    critical = np.where(variance == 0, 0, critical_t(satterthwaite, confidence))
    estimates = Estimates(old, new - old, old_variance, variance, -old_variance)
    difference, change = estimates.linear_intervals(critical)
    log_difference, log_change = estimates.log_intervals(critical)
    return difference.replaced(has_log, log_difference), change.replaced(has_log, log_change)
