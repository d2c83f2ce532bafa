"""The exact Mann-Whitney test, conditional on the ties. On 0/1 outcomes it is Fisher's exact test."""

import math
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from webmcp_stats.progress import progress
from webmcp_stats.stats.rank_sum_tail import lower_tail
from webmcp_stats.stats.ranks import RankTest, count_subsets, doubled_midranks, log_choose, normal_tails
from webmcp_stats.stats.samples import Bools, Floats, Ints, Samples, in_chunks, same_size

MOST_EXACT_RUNS = 2000
MOST_RUNS_FOR_WHOLE_NULL = 150
_MOST_SPLITS_LISTED = 15_000
_FEWEST_RUNS_FOR_THREADS = 45  # in the baseline; on smaller arrays, threads mostly wait for each other


class _Key(NamedTuple):
    """The values that determine a cell's tail probabilities. Cells with equal keys are computed once."""

    ranks: bytes
    size: int
    rank_sum: int


def mann_whitney(baseline: Samples, treatment: Samples, where: Bools | bool = True) -> RankTest:
    """Test each cell. With more than `MOST_EXACT_RUNS` runs and two distinct values, p is a normal approximation."""
    test = RankTest.untested(len(baseline.sizes))
    unlisted: dict[_Key, list[int]] = defaultdict(list)
    for group in same_size(baseline.sizes, treatment.sizes, where=where):
        size, other_size = int(baseline.sizes[group[0]]), int(treatment.sizes[group[0]])
        splits = listed_splits(size, other_size)
        for cells in in_chunks(group, size + other_size if splits is None else splits.shape[1]):
            ranks, rank_sums = pooled_ranks(baseline.matrix(cells), treatment.matrix(cells))
            test.statistic[cells] = (rank_sums - size * (size + 1)) / 2
            test.most[cells] = size * other_size
            test.least.less[cells] = _chance_of_lowest(ranks, other_size)
            test.least.greater[cells] = _chance_of_lowest(ranks, size)
            if splits is None:
                for cell, cell_ranks, rank_sum in zip(cells.tolist(), ranks, rank_sums.tolist(), strict=True):
                    unlisted[_Key(cell_ranks.tobytes(), size, rank_sum)].append(cell)
            else:
                sums = ranks @ splits
                test.tails.less[cells] = (sums >= rank_sums[:, None]).mean(axis=1)
                test.tails.greater[cells] = (sums <= rank_sums[:, None]).mean(axis=1)
    for key, answer in progress(_each_tails(list(unlisted)), "Testing", unit="cells", total=len(unlisted)):
        same = unlisted[key]
        test.tails.less[same], test.tails.greater[same], test.is_exact[same] = answer
    return test


def _each_tails(keys: list[_Key]) -> Iterator[tuple[_Key, tuple[float, float, bool]]]:
    def answered(key: _Key) -> tuple[_Key, tuple[float, float, bool]]:
        return key, _tails(np.frombuffer(key.ranks, np.intp), key.size, key.rank_sum)

    yield from map(answered, (key for key in keys if key.size < _FEWEST_RUNS_FOR_THREADS))
    if large := [key for key in keys if key.size >= _FEWEST_RUNS_FOR_THREADS]:
        with ThreadPoolExecutor(2) as threads:
            yield from threads.map(answered, large)


def pooled_ranks(baseline: Floats, treatment: Floats) -> tuple[Ints, Ints]:
    """Return the doubled midranks of both arms together, in ascending order, and the baseline's rank sum."""
    pooled = np.concatenate([baseline, treatment], axis=-1)
    order = np.argsort(pooled, axis=-1, kind="stable")
    ranks = doubled_midranks(np.take_along_axis(pooled, order, axis=-1))
    return ranks, (ranks * (order < baseline.shape[-1])).sum(axis=-1)


@lru_cache(maxsize=64)
def listed_splits(size: int, other_size: int) -> Floats | None:
    """A 0/1 column for each way to choose the baseline's runs, or None if there are too many to list."""
    runs = size + other_size
    if runs > 40 or math.comb(runs, size) > _MOST_SPLITS_LISTED:
        return None
    picks = np.array(list(combinations(range(runs), size)))
    splits = np.zeros((runs, len(picks)))
    np.put_along_axis(splits, picks.T, 1, axis=0)
    return splits


def rank_sum_null(baseline: Floats, treatment: Floats) -> Floats | None:
    """The null distribution of twice the baseline's U, or None if it would take too long to compute."""
    if len(baseline) + len(treatment) > MOST_RUNS_FOR_WHOLE_NULL:
        return None
    return _null_of_ranks(tuple(pooled_ranks(baseline, treatment)[0].tolist()), len(baseline))


@lru_cache(maxsize=1024)
def _null_of_ranks(ranks: tuple[int, ...], size: int) -> Floats:
    lowest, pairs = size * (size + 1), size * (len(ranks) - size)
    counts: Floats = count_subsets(np.array(ranks), size, lowest + 2 * pairs)[size, lowest:]
    return counts / float(counts.sum())


def u_variance(ranks: Ints, size: int) -> float:
    """The null variance of U, given the doubled midranks."""
    return size * (len(ranks) - size) / (len(ranks) - 1) * float(np.var(ranks)) / 4


def _chance_of_lowest(ranks: Ints, size: int) -> Floats:
    """The null probability that an arm of this size has the lowest ranks, allowing for ties at the boundary."""
    runs = ranks.shape[1]
    at_edge = ranks == ranks[:, size - 1, None]
    edges, which = np.unique(at_edge.sum(axis=1) * (runs + 1) + at_edge[:, :size].sum(axis=1), return_inverse=True)
    ties_and_picks = [divmod(edge, runs + 1) for edge in edges.tolist()]
    if runs > MOST_EXACT_RUNS:
        return np.exp([log_choose(*edge) - log_choose(runs, size) for edge in ties_and_picks])[which]
    return np.array([math.comb(*edge) / math.comb(runs, size) for edge in ties_and_picks])[which]


def _tails(ranks: Ints, size: int, rank_sum: int) -> tuple[float, float, bool]:
    """Return one cell's two tail probabilities, and whether they are exact."""
    runs = len(ranks)
    excess = rank_sum - size * (runs + 1)
    if ranks[0] == ranks[-1]:
        return 1.0, 1.0, True
    if excess > 0:  # mirror the ranks, so that only a lower tail is ever needed
        greater, less, is_exact = _tails(2 * (runs + 1) - ranks[::-1], size, rank_sum - 2 * excess)
        return less, greater, is_exact
    if np.count_nonzero(np.diff(ranks)) == 1:
        at_most, exactly = _hypergeometric_tail(ranks, size, rank_sum)
    elif runs <= MOST_EXACT_RUNS:
        at_most, exactly = lower_tail(ranks, size, rank_sum)
    else:
        return *normal_tails(excess / 2, u_variance(ranks, size)), False
    return 1 - at_most + exactly, at_most, True  # the upper tail is large, so subtracting is accurate


def _hypergeometric_tail(ranks: Ints, size: int, rank_sum: int) -> tuple[float, float]:
    """With two distinct values, the rank sum is determined by how many high values the baseline has."""
    highs = int((ranks == ranks[-1]).sum())
    lows = len(ranks) - highs
    observed = (rank_sum - size * int(ranks[0])) // int(ranks[-1] - ranks[0])
    exactly = math.exp(log_choose(highs, observed) + log_choose(lows, size - observed) - log_choose(len(ranks), size))
    held = np.arange(observed, max(0, size - lows), -1, dtype=float)
    one_fewer = held * (lows - size + held) / ((highs - held + 1) * (size - held + 1))
    return exactly * (1 + float(np.cumprod(one_fewer).sum())), exactly
