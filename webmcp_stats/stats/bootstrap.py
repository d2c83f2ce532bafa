"""Bootstrap distributions of the mean and the median.

The median's distribution has a closed form. The mean's is enumerated for small samples, and otherwise drawn from a
seed. Which positions a resample draws depends only on the sample's size, so all cells of one size share the resamples.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations_with_replacement
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from webmcp_stats.stats.ranks import log_choose
from webmcp_stats.stats.samples import Floats, Ints, in_chunks

MOST_ENUMERATED = 7
_MOST_COUNTS_CACHED = 6_000_000
_MOST_UNITS_IN_FLOAT32 = 255
_NEGLIGIBLE_WEIGHT = 1e-13
_JUST_UNDER = 1 - 1e-9  # keeps rounding from deciding the case where the weights add up to the tail exactly

Precision: TypeAlias = Literal["float32", "float64"]


@dataclass(frozen=True)
class Resampling:
    """The confidence level, and the number of random resamples and their seed."""

    confidence: float
    resamples: int
    seed: int

    @property
    def tail(self) -> float:
        return (1 - self.confidence) / 2

    def expanded_tail(self, size: int) -> float:
        """The tail probability that makes a percentile interval as wide as Student's t (Hesterberg 2015)."""
        from scipy.special import ndtr, stdtrit

        if size < 2:
            return self.tail
        return float(ndtr(math.sqrt(size / (size - 1)) * stdtrit(size - 1, self.tail)))


@dataclass(frozen=True)
class Resamples:
    """The bootstrap resamples of `size` units, each given as the number of times that it draws each unit."""

    size: int
    how: Resampling

    @property
    def weights(self) -> Floats | None:
        """The probability of each resample if all are enumerated, or None if they are drawn at random."""
        return _enumerate(self.size)[1] if self.size <= MOST_ENUMERATED else None

    def __len__(self) -> int:
        return self.how.resamples if self.weights is None else len(self.weights)

    def counts(self, dtype: Precision = "float64") -> Iterable[Floats]:
        """The counts, in one or more blocks with a row per resample and a column per unit."""
        if self.size <= MOST_ENUMERATED:
            return [_enumerate(self.size)[0]]
        if self._are_cached:
            return [_draws_as_floats(self.size, self.how.resamples, self.how.seed, dtype)]
        return (block.astype(dtype) for block in _draw(self.size, self.how.resamples, self.how.seed))

    @property
    def _are_cached(self) -> bool:
        return self.size * self.how.resamples <= _MOST_COUNTS_CACHED

    def sums(self, samples: Floats, dtype: Precision = "float64") -> Floats:
        """The sum of each sample (a row of `samples`) under each resample.

        The values are first rounded, by less than `size` units in the last place, so that every sum is exact.
        Otherwise the last digit would depend on which other cells went into the same matrix product.
        """
        spare_bits = np.finfo(dtype).nmant + 1 - self.size.bit_length()
        exponent = np.frexp(np.abs(samples).max(axis=1, keepdims=True))[1] - spare_bits
        rounded = np.ldexp(np.rint(np.ldexp(samples, -exponent)), exponent).astype(dtype)
        blocks = [rounded @ counts.T for counts in self.counts(dtype)]
        return blocks[0] if len(blocks) == 1 else np.concatenate(blocks, axis=1)

    def percentiles_of_means(self, ordered: Floats, tail: float) -> tuple[Floats, Floats]:
        """The percentile interval for the mean of each sorted sample.

        Single precision is twice as fast. It is used where its rounding, at most 2**-16 of the sample's range, is
        small beside the error of drawing resamples at random.
        """
        dtype: Precision = "float32" if MOST_ENUMERATED < self.size <= _MOST_UNITS_IN_FLOAT32 else "float64"
        lowest = ordered[:, 0]
        exponent = np.frexp(ordered[:, -1] - lowest)[1]
        sums = self.sums(np.ldexp(ordered - lowest[:, None], -exponent[:, None]), dtype)
        low, high = (np.ldexp(end.astype(float), exponent) for end in percentiles(sums, self.weights, tail))
        return lowest + low / self.size, lowest + high / self.size

    def chunks(self, cells: Ints) -> Iterator[Ints]:
        """Batches of cells to resample together. They are larger if each batch has to draw the resamples again."""
        if self.size <= MOST_ENUMERATED:
            return in_chunks(cells, 8 * len(self))  # weighted percentiles need several temporary arrays
        return in_chunks(cells, len(self) if self._are_cached else len(self) // 25)


@lru_cache(maxsize=MOST_ENUMERATED)
def _enumerate(size: int) -> tuple[Floats, Floats]:
    counts = _tally(np.array(list(combinations_with_replacement(range(size), size)))).astype(float)
    factorials = np.cumprod([1.0, *range(1, size + 1)])
    return counts, factorials[size] / factorials[counts.astype(int)].prod(axis=1) / size**size


def _draw(size: int, resamples: int, seed: int) -> Iterator[NDArray[np.uint8]]:
    generator = np.random.default_rng(seed)
    for block in in_chunks(np.arange(resamples), size):
        yield _tally(generator.integers(size, size=(len(block), size)))


@lru_cache(maxsize=8)
def _cached_draws(size: int, resamples: int, seed: int) -> NDArray[np.uint8]:
    return np.concatenate(list(_draw(size, resamples, seed)))


@lru_cache(maxsize=1)  # as floats the counts take up to 48 MB
def _draws_as_floats(size: int, resamples: int, seed: int, dtype: Precision) -> Floats:
    return _cached_draws(size, resamples, seed).astype(dtype)


def _tally(draws: Ints) -> NDArray[np.uint8]:
    """Count the draws of each unit in each row. A byte is enough: 256 draws have a probability below 1e-500."""
    offsets = np.arange(0, draws.size, draws.shape[1])[:, None]
    return np.bincount((draws + offsets).ravel(), minlength=draws.size).reshape(draws.shape).astype(np.uint8)


class Medians(NamedTuple):
    """The exact bootstrap distribution of the median, for samples of one size.

    A resample's median is the mean of two of the sorted sample's values, at positions `lower` and `upper`. The two
    are the same if the size is odd. `weights` gives the probability of each such pair.
    """

    lower: Ints
    upper: Ints
    weights: Floats

    def of(self, samples: Floats) -> Floats:
        """Each sorted sample's median under each outcome."""
        medians: Floats = (samples[:, self.lower] + samples[:, self.upper]) / 2
        return medians


def percentiles_of_medians(ordered: Floats, tail: float) -> tuple[Floats, Floats]:
    """The exact percentile interval for the median of each sorted sample."""
    outcomes = _medians_near_percentile(ordered.shape[1], tail)
    # The distribution is symmetric in the positions, so the upper end is the lower end of the mirrored sample.
    low, high = (percentiles(outcomes.of(each), outcomes.weights, tail)[0] for each in (ordered, -ordered[:, ::-1]))
    return low, -high


@lru_cache(maxsize=256)
def _medians_near_percentile(size: int, tail: float) -> Medians:
    """A distribution with the same lower percentile as `medians(size)`, and far fewer outcomes.

    The percentile lies between those of the lower and of the upper middle value, whose positions do not depend on
    the data. All outcomes below that range are merged into one, and so are all outcomes above it.
    """
    lower, upper, weights = medians(size)
    first, last = (np.argmax(np.cumsum(np.bincount(each, weights)) >= tail * _JUST_UNDER) for each in (lower, upper))
    is_below = upper <= first
    is_above = (lower >= last) & ~is_below
    is_between = ~is_below & ~is_above
    return Medians(
        np.append(lower[is_between], [first, last]),
        np.append(upper[is_between], [first, last]),
        np.append(weights[is_between], [weights[is_below].sum(), weights[is_above].sum()]),
    )


@lru_cache(maxsize=256)
def medians(size: int) -> Medians:
    middle = (size + 1) // 2
    reach = 4 * math.isqrt(size) + 4  # eight standard deviations
    position = np.arange(max(0, middle - reach), min(size, middle + reach))
    chance = _chance_at(position, middle, size)
    if size % 2:
        lower, upper, weights = position, position, chance
    else:
        # The two middle draws differ when exactly half the draws fall at or below the lower one.
        gaps = np.arange(1, min(size, 64))
        uppers = position[:, None] + gaps
        apart = np.exp(
            log_choose(size, middle)
            + _log_chance_of_maximum(position, middle, size)[:, None]
            + _log_chance_of_maximum(size - 1 - np.minimum(uppers, size - 1), middle, size)
        ) * (uppers < size)
        lower = np.repeat(position, len(gaps) + 1)
        upper = np.column_stack([position, uppers]).ravel()
        weights = np.column_stack([chance - apart.sum(axis=1), apart]).ravel()
    kept = weights > _NEGLIGIBLE_WEIGHT
    return Medians(lower[kept], upper[kept], weights[kept] / weights[kept].sum())


def _chance_at(position: Ints, order: int, size: int) -> Floats:
    """The probability that a resample's `order`-th smallest value is the sample's value at each position.

    This is a beta density, integrated over the position's share of the interval (0, 1).
    """
    from scipy.special import betainc

    chance: Floats = np.diff(betainc(order, size + 1 - order, np.append(position, position[-1] + 1) / size))
    return chance


def _log_chance_of_maximum(position: Ints, draws: int, size: int) -> Floats:
    """The log probability that the largest of `draws` draws from the sample is at each position."""
    chance: Floats = draws * np.log((position + 1) / size) + np.log1p(-((position / (position + 1)) ** draws))
    return chance


def percentiles(outcomes: Floats, weights: Floats | None, tail: float) -> tuple[Floats, Floats]:
    """The lower and upper `tail` percentiles of each row, without interpolation. `outcomes` may be reordered."""
    tail *= _JUST_UNDER
    if weights is None:
        cut = max(0, math.ceil(tail * outcomes.shape[1]) - 1)
        outcomes.partition(cut, axis=1)  # NumPy uses SIMD instructions only for a single cut
        low = outcomes[:, cut].copy()
        outcomes[:, cut if 2 * cut < outcomes.shape[1] else 0 :].partition(-1 - cut, axis=1)
        return low, outcomes[:, -1 - cut].copy()
    order = np.argsort(outcomes, axis=1)
    rows = np.arange(len(outcomes))
    depth = np.searchsorted(np.cumsum(np.sort(weights)), tail) + 2  # a tail cannot hold more outcomes than this
    low, high = (
        outcomes[rows, inward[rows, np.argmax(np.cumsum(weights[inward], axis=1) >= tail, axis=1)]]
        for inward in (order[:, :depth], order[:, ::-1][:, :depth])
    )
    return low, high
