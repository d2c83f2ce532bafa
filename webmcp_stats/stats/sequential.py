"""Group-sequential testing, which keeps the error rate when the data is examined after every repeat.

By the time a share t of the planned repeats is complete, alpha * t**2 of the error rate has been spent (Kim and DeMets
1987). Each look's nominal level follows from the joint normal distribution of the looks' test statistics.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from webmcp_stats.stats.ranks import SMALLEST_P, Tails
from webmcp_stats.stats.samples import Floats

MOST_PLANNED_REPEATS = 100
# The overall error rates for which the levels are computed. Others are interpolated on the log scale.
_ERROR_RATES = np.array([1e-10, 1e-6, 1e-4, 0.001, 0.004, 0.01, 0.025, 0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.99])
_NEWTON_STEPS = 6


class Look(NamedTuple):
    """An analysis after `repeats` complete repeats, in a plan that looks after each from `first` to `planned`."""

    repeats: int
    planned: int
    first: int

    @property
    def is_open(self) -> bool:
        """Whether enough repeats are complete for a test."""
        return self.repeats >= self.first

    @property
    def is_last(self) -> bool:
        return self.repeats >= self.planned

    def level(self, alpha: float) -> float:
        """The two-sided nominal level of this look, for an error rate of `alpha` over all looks."""
        if not self.is_open:
            return np.nan
        return float(alpha * np.exp(np.interp(np.log(alpha), np.log(_ERROR_RATES), self._log_ratios)))

    def repeated_p(self, p: Floats) -> Floats:
        """Adjust a two-sided p for the repeated looks: give the smallest overall alpha that makes it significant."""
        if not self.is_open:
            return np.full_like(p, np.nan)
        log_p, log_ratios = np.log(np.maximum(p, SMALLEST_P)), self._log_ratios
        repeated: Floats = p / np.exp(np.interp(log_p, np.log(_ERROR_RATES) + log_ratios, log_ratios))
        return np.minimum(repeated, 1)

    def repeated_tails(self, tails: Tails) -> Tails:
        """The one-sided repeated p-values. A tail that no error rate would reject becomes 1."""
        doubled = (self.repeated_p(2 * tail) for tail in tails)
        return Tails(*(np.where(p >= 1, 1, p / 2) for p in doubled))

    @property
    def _log_ratios(self) -> Floats:
        """The logarithm of this look's level over the overall error rate. Looks past the plan keep the last level."""
        levels = _levels(self.planned, self.first)[min(self.repeats, self.planned) - self.first]
        log_ratios: Floats = np.log(levels / _ERROR_RATES)
        return log_ratios


@lru_cache(maxsize=32)
def _levels(planned: int, first: int) -> Floats:
    """The nominal levels, with a row for each look and a column for each of `_ERROR_RATES`.

    The sum of the repeats' standardised results is a random walk. Its density among the experiments that have not
    stopped is carried from look to look by numerical integration (Armitage, McPherson and Rowe 1969).
    """
    from scipy.special import ndtr, ndtri

    def density(z: Floats) -> Floats:
        height: Floats = np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
        return height

    nodes, node_weights = np.polynomial.legendre.leggauss(24 + 12 * int(np.sqrt(planned)))
    position, mass = np.zeros((len(_ERROR_RATES), 1)), np.ones((len(_ERROR_RATES), 1))
    levels, previous = [], 0
    for repeats in range(first, planned + 1):
        to_spend, step = _ERROR_RATES * (repeats**2 - previous**2) / planned**2, np.sqrt(repeats - previous)
        bound = -ndtri(to_spend / 2)[:, None] * np.sqrt(repeats)
        for _ in range(_NEWTON_STEPS):
            distance = (position - bound) / step
            crossing = 2 * (mass * ndtr(distance)).sum(axis=1)
            slope = 2 * (mass * density(distance)).sum(axis=1) / step
            bound += (np.log(crossing / to_spend) * crossing / slope)[:, None]
        levels.append(2 * ndtr(-bound[:, 0] / np.sqrt(repeats)))
        moves = density(((bound * nodes)[:, :, None] - position[:, None, :]) / step) / step
        position, mass, previous = bound * nodes, bound * node_weights * np.einsum("anm,am->an", moves, mass), repeats
    return np.array(levels)
