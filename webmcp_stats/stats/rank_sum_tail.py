"""The exact lower tail of a rank sum with ties, for samples that are too large to list every split.

Three methods give the same answer, and the cheapest is used. Counting subsets suits small samples and arms that barely
overlap. Listing the groups of ties suits few distinct values. Fourier inversion suits large, overlapping samples, in
which nearly every frequency is negligible.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from webmcp_stats.stats.ranks import COUNT_UNIT, count_subsets, log_choose
from webmcp_stats.stats.samples import Floats, Ints, in_chunks
from webmcp_stats.stats.tie_groups import Halves

_NEGLIGIBLE = 36.0  # what is left out has a tilted probability under exp(-36), or 2e-16
_ADDITIONS_NOT_WORTH_AVOIDING = 3e6
_ADDITIONS_PER_FACTOR, _ADDITIONS_PER_DRAW = 25, 60
_MOST_VALUES_LISTED, _MOST_DRAWS_LISTED = 20, 3_000_000


def lower_tail(ranks: Ints, size: int, observed: int) -> tuple[float, float]:
    """P(S <= observed) and P(S == observed), where S sums `size` of the ascending ranks, drawn at random."""
    swaps = _Swaps.of(ranks, size, observed)
    values, ties = np.unique(ranks, return_counts=True)
    cost, method = swaps.additions, swaps.tail
    if len(values) <= _MOST_VALUES_LISTED:
        halves = Halves.of(values, ties)
        if halves.draws < min(cost / _ADDITIONS_PER_DRAW, _MOST_DRAWS_LISTED):
            cost, method = halves.draws * _ADDITIONS_PER_DRAW, partial(halves.tail, size, observed)
    if swaps.excess > 0 and cost > _ADDITIONS_NOT_WORTH_AVOIDING:
        inverted = _invert(ranks, size, observed, cost / _ADDITIONS_PER_FACTOR)
        if inverted is not None:
            return inverted
    return method()


class _Swaps(NamedTuple):
    """Describes each draw as the draw of the lowest ranks, with some members swapped for higher ranks.

    `inside` and `outside` are the distances of the ranks from the top of that lowest draw. `excess` is how far the
    observed sum lies above the lowest sum, and `most` is the largest number of swaps that stays within it.
    """

    inside: Ints
    outside: Ints
    excess: int
    most: int

    @classmethod
    def of(cls, ranks: Ints, size: int, observed: int) -> "_Swaps":
        distance = np.abs(ranks - ranks[size - 1])
        step = int(np.gcd.reduce(distance)) or 1
        inside, outside = distance[size - 1 :: -1] // step, distance[size:] // step
        excess = (observed - int(ranks[:size].sum())) // step
        pairs = min(len(inside), len(outside))
        most = int(np.searchsorted(np.cumsum(inside[:pairs] + outside[:pairs]), excess, side="right"))
        return cls(inside, outside, excess, most)

    @property
    def additions(self) -> float:
        """The approximate cost of counting. Each side's three largest groups of ties are listed, which is cheap."""
        added = sum(np.sort(np.bincount(side))[:-3].sum() + 12 for side in (self.inside, self.outside))
        return float(added) * self.most * self.excess / 2

    def tail(self) -> tuple[float, float]:
        leaving, joining = (count_subsets(side, self.most, self.excess) for side in (self.inside, self.outside))
        log_weight = -log_choose(len(self.inside) + len(self.outside), len(self.inside))
        for counts in (leaving, joining):  # rows are scaled to sum to 1, so that their products stay in range
            totals = counts.sum(axis=1, keepdims=True)
            counts /= totals
            log_weight = log_weight + np.log(totals[:, 0]) - math.log(COUNT_UNIT)
        weight = np.exp(log_weight)
        at_most = np.einsum("ks,ks->k", leaving, np.cumsum(joining, axis=1)[:, ::-1])
        exactly = np.einsum("ks,ks->k", leaving, joining[:, ::-1])
        return float(weight @ at_most), float(weight @ exactly)


def _invert(ranks: Ints, size: int, observed: int, most_factors: float) -> tuple[float, float] | None:
    """Invert the characteristic function, or return None if that needs more than `most_factors` products.

    Each rank is drawn independently, with exponentially tilted odds that make the observed size and sum the expected
    ones. The probability to be computed is then far above rounding error, however small p is.
    """
    middle = len(ranks) + 1
    scores, ties = np.unique(ranks - middle, return_counts=True)
    target = observed - size * middle
    level, slope = _tilt(scores, ties, size, target)
    log_odds = level + slope * scores
    drawn = np.exp(-np.logaddexp(0, -log_odds))
    variance = ties * drawn * (1 - drawn)

    # The periods are long enough that the probability which wraps around (aliasing) is negligible.
    size_period = math.ceil(_bernstein_reach(variance.sum(), 1))
    sum_reach = math.ceil(_bernstein_reach(variance @ scores**2, np.abs(scores).max()))
    sum_period = 1 << (2 * sum_reach).bit_length()

    # log |characteristic function| <= Re(turn * spectrum) - total variance, which rules most frequencies out.
    spectrum = np.fft.rfft(np.bincount(scores % sum_period, variance, sum_period)).conj()
    needed = variance.sum() - _NEGLIGIBLE
    frequencies = np.flatnonzero(np.abs(spectrum) >= needed)
    if len(frequencies) * len(scores) > most_factors:
        return None
    turns = _turn(np.arange(size_period), size_period)
    factors = sum(
        np.count_nonzero((spectrum[chunk, None] * turns).real >= needed)
        for chunk in in_chunks(frequencies, size_period)
    )
    if factors * len(scores) > most_factors:
        return None

    at_most = exactly = 0.0
    for chunk in in_chunks(frequencies, size_period * len(scores) // 4):
        row, turn = np.nonzero((spectrum[chunk, None] * turns).real >= needed)
        frequency = chunk[row]
        each_rank = (drawn * _turn(chunk[:, None] * scores, sum_period))[row]
        each_rank *= turns[turn, None]
        each_rank += 1 - drawn
        each_rank[:, ties > 1] **= ties[ties > 1]
        terms = each_rank.prod(axis=1) * _turn(-turn * size, size_period) * _turn(-frequency * target, sum_period)
        terms[(frequency > 0) & (frequency < sum_period // 2)] *= 2  # to include the conjugate frequency
        exactly += terms.sum().real
        # The sums below the target, untilted, form a geometric series.
        log_ratio = slope + 2j * np.pi * frequency / sum_period
        at_most += (terms * np.expm1(log_ratio * sum_reach) / np.expm1(log_ratio)).sum().real

    log_untilt = ties @ np.logaddexp(0, log_odds) - level * size - slope * target - log_choose(len(ranks), size)
    scale = math.exp(log_untilt - math.log(size_period * sum_period))
    return at_most * scale, exactly * scale


def _tilt(scores: Ints, ties: Ints, size: int, target: int) -> tuple[float, float]:
    """Fit the intercept and slope of the log-odds so that the expected size and sum are `size` and `target`."""
    spread = np.abs(scores).max()
    design = np.stack([np.ones(len(scores)), scores / spread])
    wanted = np.array([size, target / spread])

    def loss(fit: Floats) -> float:
        return float(ties @ np.logaddexp(0, fit @ design) - fit @ wanted)

    fit = np.array([math.log(size / (ties.sum() - size)), 0.0])
    for _ in range(100):
        drawn = np.exp(-np.logaddexp(0, -fit @ design))
        miss = design @ (ties * drawn) - wanted
        step = np.linalg.solve((design * (ties * drawn * (1 - drawn))) @ design.T, miss)
        if miss @ step < 1e-6:
            break
        while loss(fit - step) > loss(fit):
            step /= 2
        fit -= step
    return float(fit[0]), min(float(fit[1] / spread), -1e-12)  # a slope of 0 would leave 0/0 in the series


def _bernstein_reach(variance: float, largest_term: float) -> float:
    """The distance from the mean that a sum of independent, bounded terms almost never exceeds."""
    linear = _NEGLIGIBLE * largest_term / 3
    return linear + math.sqrt(linear**2 + 2 * _NEGLIGIBLE * variance)


def _turn(steps: Ints, period: int) -> NDArray[np.complex128]:
    turned: NDArray[np.complex128] = np.exp(2j * np.pi / period * (steps % period))
    return turned
