"""The exact lower tail of a rank sum with few distinct values, by a meet-in-the-middle search.

A draw is determined by how many members it takes from each group of ties. The groups are divided into two halves, the
draws from each half are listed, and the two lists are joined by size and sum.
"""

import math
from typing import NamedTuple

import numpy as np

from webmcp_stats.stats.samples import Floats, Ints


class Halves(NamedTuple):
    """The groups of ties in each half, as pairs of a rank and its count."""

    first: list[tuple[int, int]]
    second: list[tuple[int, int]]

    @classmethod
    def of(cls, values: Ints, ties: Ints) -> "Halves":
        halves, draws = cls([], []), [1, 1]
        for count, value in sorted(zip(ties.tolist(), values.tolist(), strict=True), reverse=True):
            smaller = int(draws[1] < draws[0])
            halves[smaller].append((value, count))
            draws[smaller] *= count + 1
        return halves

    @property
    def draws(self) -> int:
        return sum(math.prod(count + 1 for _, count in half) for half in self)

    def tail(self, size: int, observed: int) -> tuple[float, float]:
        """P(S <= observed) and P(S == observed), where S is the rank sum of a random draw of this size.

        The second is computed as a difference, so its error is relative to the size of the first.
        """
        runs, other_runs = (sum(count for _, count in half) for half in self)
        log_factorials = np.array(list(map(math.lgamma, range(1, runs + other_runs + 2))))
        (members, sums, log_ways), (other_members, other_sums, other_log_ways) = (
            _draws(half, size, observed, log_factorials) for half in self
        )
        # A row for each size of the second half's draw. Summing within rows avoids cancellation.
        log_all_ways = _log_choose(other_runs, other_members, log_factorials)
        starts = np.searchsorted(other_members, np.arange(min(size, other_runs) + 2))
        chances = np.zeros((len(starts) - 1, np.diff(starts).max() + 1))
        columns = np.arange(1, len(other_members) + 1) - starts[other_members]
        chances[other_members, columns] = np.exp(other_log_ways - log_all_ways)
        at_most = np.cumsum(chances, axis=1)

        fits = size - members <= other_runs
        rows, keys = size - members[fits], other_members * (observed + 1) + other_sums
        log_splits = _log_choose(runs + other_runs, np.array(size), log_factorials)
        weights = np.exp(log_ways[fits] + _log_choose(other_runs, rows, log_factorials) - log_splits)
        wanted = rows * (observed + 1) + observed - sums[fits]
        up_to, below = (
            float(weights @ at_most[rows, np.searchsorted(keys, limit, "right") - starts[rows]])
            for limit in (wanted, wanted - 1)
        )
        return up_to, up_to - below


def _draws(
    groups: list[tuple[int, int]], size: int, observed: int, log_factorials: Floats
) -> tuple[Ints, Ints, Floats]:
    """List the size, sum and log count of each draw within `size` and `observed`, sorted by size and sum."""
    members, sums, log_ways = np.zeros(1, np.intp), np.zeros(1, np.intp), np.zeros(1)
    for value, count in groups:
        taken = np.arange(count + 1)
        members, sums = np.add.outer(taken, members).ravel(), np.add.outer(taken * value, sums).ravel()
        log_ways = np.add.outer(_log_choose(count, taken, log_factorials), log_ways).ravel()
    kept = np.flatnonzero((members <= size) & (sums <= observed))
    kept = kept[np.argsort(members[kept] * (observed + 1) + sums[kept])]
    return members[kept], sums[kept], log_ways[kept]


def _log_choose(n: int, k: Ints, log_factorials: Floats) -> Floats:
    ways: Floats = log_factorials[n] - log_factorials[k] - log_factorials[n - k]
    return ways
