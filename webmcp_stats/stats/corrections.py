"""Corrections for multiple testing. A missing p-value stays missing, and does not count as a test."""

import math
from collections.abc import Callable
from itertools import count
from typing import Literal, NamedTuple

import numpy as np

from webmcp_stats.stats.ranks import Alternative, every_tail
from webmcp_stats.stats.samples import Floats

Correction = Literal["none", "holm", "discrete-holm", "bonferroni", "hochberg", "bh", "by"]

_SAME_P = 1 + 1e-9


def adjust(p: Floats, correction: Correction) -> Floats:
    """Adjust p-values as R's p.adjust does. Discrete Holm needs the null distributions, so here it is plain Holm."""
    tested = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    ascending, tests = p[tested], len(tested)
    rank = np.arange(1, tests + 1)
    match correction:
        case "none":
            stepped = ascending
        case "bonferroni":
            stepped = ascending * tests
        case "holm" | "discrete-holm":
            stepped = np.maximum.accumulate(ascending * rank[::-1])
        case "hochberg":
            stepped = _step_up(ascending * rank[::-1])
        case "bh":
            stepped = _step_up(ascending * tests / rank)
        case "by":
            stepped = _step_up(ascending * tests / rank * (1 / rank).sum())
    adjusted = p.copy()
    adjusted[tested] = np.minimum(stepped, 1)
    return adjusted


def _step_up(ascending: Floats) -> Floats:
    return np.minimum.accumulate(ascending[::-1])[::-1]


class Tests(NamedTuple):
    """A family of tests: their p-values, the smallest that each can attain, and each one's null distribution."""

    p: Floats
    p_min: Floats
    null_of: Callable[[int], Floats | None]
    alternative: Alternative

    def adjusted(self, correction: Correction) -> Floats:
        """Adjust the p-values.

        Discrete Holm follows Holm's steps. At each step it sums, over the remaining tests, the null probability of a
        p-value that small.
        """
        if correction != "discrete-holm":
            return adjust(self.p, correction)
        steps = np.unique(self.p[~np.isnan(self.p)])
        stepped = np.maximum.accumulate(self._chances(steps))
        return _bounded(np.append(stepped, np.nan)[np.searchsorted(steps, self.p)], self.p)

    def each_adjusted_among(self, others: "Tests", correction: Correction) -> Floats:
        """Adjust each p-value as if it alone replaced its cell's p-value in the family `others`."""
        if correction == "none":
            return self.p
        adjusted, tested = self.p.copy(), np.flatnonzero(~np.isnan(self.p)).tolist()
        if correction != "discrete-holm":
            known: dict[tuple[float, float], float] = {}  # exact tests give few distinct p-values
            for cell in tested:
                if (swap := (others.p[cell], self.p[cell])) not in known:
                    family = others.p.copy()
                    family[cell] = self.p[cell]
                    known[swap] = adjust(family, correction)[cell]
                adjusted[cell] = known[swap]
            return adjusted
        steps = np.unique(np.concatenate([self.p[tested], others.p[~np.isnan(others.p)]]))
        chances = others._chances(steps)
        for cell in tested:
            swapped = chances - others._chance(cell, steps) + self._chance(cell, steps)
            adjusted[cell] = swapped[steps <= self.p[cell]].max()
        return _bounded(adjusted, self.p)

    def _chances(self, steps: Floats) -> Floats:
        chances = np.zeros(len(steps))
        for cell in np.flatnonzero(~np.isnan(self.p)).tolist():
            chances += self._chance(cell, steps)
        return chances

    def _chance(self, cell: int, steps: Floats) -> Floats:
        """The cell's null probability of a p-value at most each step, or 0 after the cell has left the family.

        If the null distribution is not available, the step itself is used as an upper bound.
        """
        chance = np.zeros(len(steps))
        remaining = steps[: np.searchsorted(steps, self.p[cell], side="right")]
        null = self.null_of(cell)
        if null is None:
            chance[: len(remaining)] = remaining * (remaining * _SAME_P >= self.p_min[cell])
            return chance
        attainable = every_tail(null).p(self.alternative)
        order = np.argsort(attainable)
        as_small = np.searchsorted(attainable[order], remaining * _SAME_P, side="right")
        chance[: len(remaining)] = np.concatenate([[0], np.cumsum(null[order])])[as_small]
        return chance


def _bounded(adjusted: Floats, p: Floats) -> Floats:
    """Keep each adjusted p-value between p and 1. A doubled p-value can exceed its own null probability."""
    return np.minimum(np.maximum(adjusted, p), 1)


def fewest_runs(tests: int, correction: Correction, alpha: float, alternative: Alternative) -> int:
    """The fewest runs per arm that can give a significant result, which needs arms that never overlap."""
    sides = 2 if alternative == "two-sided" else 1
    return next(
        runs
        for runs in count(1)
        if adjust(np.full(tests, sides / math.comb(2 * runs, runs)), correction)[0] <= alpha * _SAME_P
    )
