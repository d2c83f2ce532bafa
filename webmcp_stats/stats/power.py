"""The chance that a test detects a change, averaged over what a pilot leaves unknown.

A small pilot often understates the spread. So each power here is an average over the spreads, or the rates, that
could have given the pilot. That average is also called assurance.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from webmcp_stats.stats.fixed_tasks import FEWEST_REPEATS
from webmcp_stats.stats.mann_whitney import rank_sum_null
from webmcp_stats.stats.ranks import every_tail
from webmcp_stats.stats.samples import Floats, Ints, same_size

MOST_RUNS = 10_000
MOST_TASKS = 100_000
MOST_RUNS_EXACT = 30
EXPERIMENTS = 4000

# Equally likely points of a distribution, to average over it.
_QUANTILES = (np.arange(50) + 0.5) / 50
# On normal data the Mann-Whitney test needs this many times the runs that Student's t does.
_COST_OF_RANKS = np.pi / 3
# Real runs have heavier tails than normal ones, so each says less about the spread: this many degrees of freedom.
_WORTH_OF_A_RUN = 0.75


class Power(NamedTuple):
    """A power curve for each cell.

    `at` takes a size for each cell and returns the powers. `small` lists each cell's power at the sizes 1, 2, 3 and so
    on. `most` is the largest size to consider.
    """

    at: Callable[[Ints], Floats]
    small: Floats
    most: int

    @classmethod
    def joined(cls, small: Floats, large: Callable[[Ints], Floats], most: int) -> "Power":
        """Build a curve from a table for the smallest sizes and an increasing function for the rest."""

        def at(sizes: Ints) -> Floats:
            listed = small.shape[1]
            from_table = small[np.arange(len(small)), np.clip(sizes, 1, listed) - 1]
            if (sizes <= listed).all():
                return from_table
            return np.where(sizes <= listed, from_table, large(np.maximum(sizes, listed + 1)))

        return cls(at, small, most)

    def size_needed(self, power: float) -> Floats:
        """The smallest size at which each cell reaches this power, or NaN if that exceeds `most`."""
        is_reached = self.small >= power
        too_few, enough = np.full(len(self.small), self.small.shape[1]), np.full(len(self.small), self.most + 1)
        while (is_open := enough - too_few > 1).any():
            middle = (too_few + enough) // 2
            is_enough = self.at(middle) >= power
            too_few, enough = (
                np.where(is_open & ~is_enough, middle, too_few),
                np.where(is_open & is_enough, middle, enough),
            )
        needed = np.where(is_reached.any(axis=1), is_reached.argmax(axis=1) + 1, enough)
        return np.where(needed > self.most, np.nan, needed)


def shift_power(effect: Floats, pilot_runs: Ints, tail: float, seed: int) -> Power:
    """The Mann-Whitney test's power by runs per arm, for a shift of `effect` times the pilot's standard deviation."""
    from scipy.special import chdtri, ndtri

    shifts, small = _least_significant_shifts(tail, seed), np.full((len(effect), MOST_RUNS_EXACT), np.nan)
    freedoms = _WORTH_OF_A_RUN * (pilot_runs.astype(float) - 1)
    for cells in same_size(pilot_runs - 1):
        freedom = freedoms[cells[0]]
        sd_ratios = np.sqrt(chdtri(freedom, (np.arange(EXPERIMENTS) + 0.5) / EXPERIMENTS) / freedom)
        for size, thresholds in enumerate(np.sort(shifts / sd_ratios, axis=1)):
            small[cells, size] = np.searchsorted(thresholds, effect[cells]) / EXPERIMENTS
    effects = effect[:, None] * _sd_ratios(freedoms)

    def large(runs: Ints) -> Floats:
        return _mean_power(effects * np.sqrt((runs - 1) / (2 * _COST_OF_RANKS))[:, None] + ndtri(tail))

    return Power.joined(small, large, MOST_RUNS)


@lru_cache(maxsize=8)
def _least_significant_shifts(tail: float, seed: int) -> Floats:
    """By runs per arm and simulated experiment, the shift of standard normal runs that would make it significant."""
    baseline, treatment = np.random.default_rng(seed).standard_normal((2, EXPERIMENTS, MOST_RUNS_EXACT), np.float32)
    shifts = np.full((MOST_RUNS_EXACT, EXPERIMENTS), np.inf)
    for runs in range(1, MOST_RUNS_EXACT + 1):
        null = rank_sum_null(*np.arange(2 * runs, dtype=float).reshape(2, -1))
        assert null is not None
        # The test is significant while fewer than this many pairs of runs go against the change.
        if too_many := np.count_nonzero(every_tail(null[::2]).greater <= tail):
            gaps = (baseline[:, :runs, None] - treatment[:, None, :runs]).reshape(EXPERIMENTS, -1)
            gaps.partition(-too_many, axis=1)
            shifts[runs - 1] = gaps[:, -too_many]
    return shifts


def rate_power(passes: Floats, pilot_runs: Ints, change: float, tail: float) -> Power:
    """The power of Fisher's exact test by runs per arm, over the Jeffreys posterior of the pilot's rate."""
    from scipy.special import betaincinv, ndtri
    from scipy.stats import binom

    pilots, pilot = np.unique(np.column_stack([passes, pilot_runs - passes]), axis=0, return_inverse=True)
    # A rate can rise by this change only if it stays at or below 1.
    rates = np.minimum(betaincinv(pilots[:, :1] + 0.5, pilots[:, 1:] + 0.5, _QUANTILES), 1 / max(1 + change, 1))
    low, high = np.sort([rates, np.minimum(rates * (1 + change), 1)], axis=0)
    outcomes, sizes = np.arange(MOST_RUNS_EXACT + 1), np.arange(1, MOST_RUNS_EXACT + 1)[:, None]
    small = np.zeros((len(pilots), MOST_RUNS_EXACT))
    for row, its_rates in enumerate(zip(low, high, strict=True)):
        worse, better = binom.pmf(outcomes, sizes, np.array(its_rates)[:, :, None, None])
        small[row] = np.einsum("qra,rab,qrb->r", worse, _fisher_p() <= tail, better, optimize=True) / len(_QUANTILES)
    low, high = low[pilot], high[pilot]

    def large(runs: Ints) -> Floats:
        root, middle = np.sqrt(runs)[:, None], (low + high) / 2
        excess = (high - low) * root - 1 / root + ndtri(tail) * np.sqrt(2 * middle * (1 - middle))
        return _mean_power(excess / np.sqrt(np.maximum(low * (1 - low) + high * (1 - high), 1e-30)))

    return Power.joined(small[pilot], large, MOST_RUNS)


@lru_cache(maxsize=1)
def _fisher_p() -> Floats:
    """One-sided p by runs per arm, passes in the worse arm and passes in the better one."""
    from scipy.stats import hypergeom

    runs, worse, better = np.ogrid[1 : MOST_RUNS_EXACT + 1, : MOST_RUNS_EXACT + 1, : MOST_RUNS_EXACT + 1]
    by_total = np.cumsum(hypergeom.pmf(worse, 2 * runs, np.arange(2 * MOST_RUNS_EXACT + 1), runs), axis=1)
    p: Floats = by_total[runs - 1, worse, worse + better]
    return p


def paired_power(
    difference: Floats, variance: Floats, pilot_tasks: Ints, tail: float, rate_repeats: Floats | None = None
) -> Power:
    """Paired t's power by tasks, where the tasks' differences have this mean and, in the pilot, this variance.

    For a rate, pass the runs of a task in each arm as `rate_repeats`, since the test's adjustments depend on them.
    """
    from scipy.special import stdtrit

    sds = np.sqrt(np.maximum(variance, 1e-30))[:, None] / _sd_ratios(pilot_tasks - 1)

    def large(tasks: Ints) -> Floats:
        count = tasks[:, None]
        freedom, inflation = count - 1, np.ones_like(sds)
        if rate_repeats is not None:
            squares = count * sds**2
            freedom, inflation = count + 1, np.maximum(squares + 2 / rate_repeats[:, None], 1) / squares
        critical = -stdtrit(freedom, tail)
        # Dividing by this allows for the test's own error in the standard deviation.
        spread = np.sqrt(1 + critical**2 / (2 * freedom))
        return _mean_power(
            (np.abs(difference)[:, None] * np.sqrt(count) / sds - critical * np.sqrt(inflation)) / spread
        )

    return Power.joined(np.where(np.isnan(variance), np.nan, 0)[:, None], large, MOST_TASKS)


def fixed_task_power(
    difference: Floats,
    variance: Floats,
    freedom_per_repeat: Floats,
    pilot_repeats: Floats,
    tail: float,
    rate_runs: Floats | None,
) -> Power:
    """The power for a fixed suite of tasks, by repeats. `variance` is that of the mean difference with one repeat.

    Each repeat after the first adds `freedom_per_repeat` degrees of freedom. For a rate, `rate_runs` is the number of
    runs in one repeat of an arm, since the test's adjustment depends on it.
    """
    from scipy.special import ndtri, stdtrit

    pilot_freedom = np.fmax(_WORTH_OF_A_RUN * freedom_per_repeat * (pilot_repeats - 1), 1)
    sds = np.sqrt(np.maximum(variance, 1e-30))[:, None] / _sd_ratios(pilot_freedom)

    def large(repeats: Ints) -> Floats:
        count, size = repeats[:, None], np.abs(difference)[:, None]
        errors = sds / np.sqrt(count)
        if rate_runs is not None:
            runs = rate_runs[:, None] * count
            return _mean_power((size * runs / (runs + 2) + ndtri(tail) * np.sqrt(errors**2 + 3 / runs**2)) / errors)
        freedom = freedom_per_repeat[:, None] * (count - 1)
        critical = -stdtrit(freedom, tail)
        return _mean_power((size / errors - critical) / np.sqrt(1 + critical**2 / (2 * freedom)))

    return Power.joined(np.zeros((len(variance), FEWEST_REPEATS - 1)), large, MOST_RUNS)


def _sd_ratios(freedom: Floats | Ints) -> Floats:
    """For each pilot, equally likely values of its standard deviation over the true one."""
    from scipy.special import chdtri

    distinct, position = np.unique(freedom, return_inverse=True)
    ratios: Floats = np.sqrt(chdtri(distinct[:, None], _QUANTILES) / distinct[:, None])[position]
    return ratios


def _mean_power(z: Floats) -> Floats:
    from scipy.special import ndtr

    power: Floats = ndtr(z).mean(axis=1)
    return power
