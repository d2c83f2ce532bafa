"""Code that the rank tests share: midranks, counts of subsets by their sum, and the result types."""

import math
from typing import Literal, NamedTuple

import numpy as np

from webmcp_stats.stats.samples import Bools, Floats, Ints

Alternative = Literal["two-sided", "greater", "less"]

SMALLEST_P = float(np.finfo(float).tiny)
# Counts of subsets start from this in place of 1, which leaves room for 1e600 of them in a double.
COUNT_UNIT = 2.0**-1000


class Tails(NamedTuple):
    """For each cell, the null probabilities of a treatment at least this low, and at least this high."""

    less: Floats
    greater: Floats

    def p(self, alternative: Alternative) -> Floats:
        """The p-value. A two-sided p is twice the smaller tail, and one that would underflow is `SMALLEST_P`."""
        p = 2 * np.minimum(*self) if alternative == "two-sided" else getattr(self, alternative)
        clipped: Floats = np.clip(p, SMALLEST_P, 1)
        return clipped

    def replaced(self, where: Bools, other: tuple[Floats | float, Floats | float]) -> "Tails":
        return Tails(np.where(where, other[0], self.less), np.where(where, other[1], self.greater))


class RankTest(NamedTuple):
    """The result of a test in each cell.

    `statistic` is the baseline's, and ranges from 0 to `most`. `least` has the smallest attainable tail probabilities.
    """

    statistic: Floats
    most: Floats
    tails: Tails
    least: Tails
    is_exact: Bools

    @classmethod
    def untested(cls, cells: int) -> "RankTest":
        statistic, most, less, greater, least_less, least_greater = np.full((6, cells), np.nan)
        return cls(statistic, most, Tails(less, greater), Tails(least_less, least_greater), np.ones(cells, bool))


def doubled_midranks(ordered: Floats) -> Ints:
    """Twice the midranks along the last axis, which must be sorted. Doubling makes them integers."""
    size = ordered.shape[-1]
    position = np.arange(size)
    is_first = np.ones(ordered.shape, bool)
    is_first[..., 1:] = ordered[..., 1:] != ordered[..., :-1]
    is_last = np.roll(is_first, -1, axis=-1)
    first = np.maximum.accumulate(np.where(is_first, position, 0), axis=-1)
    last = np.minimum.accumulate(np.where(is_last, position, size)[..., ::-1], axis=-1)[..., ::-1]
    ranks: Ints = first + last + 2
    return ranks


def count_subsets(scores: Ints, most_members: int, most_sum: int) -> Floats:
    """Count the subsets of the ascending, non-negative scores by their size (row) and their sum (column).

    Counts are in multiples of `COUNT_UNIT`. They are never subtracted, so small counts are as accurate as large ones.
    """
    counts, rest = _count_large_ties(scores[scores <= most_sum], most_members, most_sum)
    rows, reach = (1, 1) if len(rest) == np.count_nonzero(scores <= most_sum) else counts.shape
    for score in rest.tolist():
        rows, width = min(rows, most_members), min(reach, most_sum + 1 - score)
        counts[1 : rows + 1, score : score + width] += counts[:rows, :width]
        rows, reach = rows + 1, reach + score
    return counts


def _count_large_ties(scores: Ints, most_members: int, most_sum: int) -> tuple[Floats, Ints]:
    """Count the subsets of the largest groups of ties by listing them. Also return the remaining scores."""
    shape = (most_members + 1, most_sum + 1)
    members, sums, ways, rest = np.zeros(1, np.intp), np.zeros(1, np.intp), np.array([COUNT_UNIT]), scores
    if 4 * (np.count_nonzero(scores[1:] != scores[:-1]) + 1) <= len(scores):
        values, sizes = np.unique(scores, return_counts=True)
        for size, value in sorted(zip(sizes.tolist(), values.tolist(), strict=True), reverse=True):
            taken = np.arange(min(size, most_members) + 1)
            # Listing an outcome costs about twenty additions to the table.
            if size < 3 or len(ways) * len(taken) > min(2, size / 20) * math.prod(shape):
                break
            factors = np.tile((size - taken + 1) / np.maximum(taken, 1), (len(ways), 1))
            factors[:, 0] = ways
            members, sums = members[:, None] + taken, sums[:, None] + taken * value
            fits = (members <= most_members) & (sums <= most_sum)
            members, sums, ways = members[fits], sums[fits], np.cumprod(factors, axis=1)[fits]
            rest = rest[rest != value]
    counts = np.bincount(members * shape[1] + sums, ways, math.prod(shape)).astype(float, copy=False)
    return counts.reshape(shape), rest


def every_tail(null: Floats) -> Tails:
    """The tail probabilities at each value of a statistic with this null distribution."""
    return Tails(less=np.cumsum(null[::-1])[::-1], greater=np.cumsum(null))


def normal_tails(excess: float, variance: float) -> tuple[float, float]:
    """Approximate the `Tails` of a statistic that is `excess` above its mean, with a continuity correction."""
    if variance <= 0:
        return 1.0, 1.0
    scale = math.sqrt(2 * variance)
    return math.erfc((excess - 0.5) / scale) / 2, math.erfc((-excess - 0.5) / scale) / 2


def log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)
