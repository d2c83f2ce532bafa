"""Test every pair of several arms, and turn the tests into the ranks that each arm could have."""

from typing import NamedTuple

import numpy as np

from webmcp_stats.stats.corrections import adjust
from webmcp_stats.stats.effects import ROUNDING
from webmcp_stats.stats.fixed_tasks import FixedTasks, Strata
from webmcp_stats.stats.noise import Noise
from webmcp_stats.stats.paired import paired_tails
from webmcp_stats.stats.ranks import Tails
from webmcp_stats.stats.samples import Bools, Floats, Ints, divide, in_chunks, starts_of_groups
from webmcp_stats.stats.units import Units


class PairTests(NamedTuple):
    """The difference (second minus first), test and number of tasks for each pair, in the order of `every_pair`.

    `is_partial` says whether any pair left out a task or a stratum that only one of its arms has.
    """

    difference: Floats
    tails: Tails
    tasks: Ints
    is_partial: bool


class Ranks(NamedTuple):
    """Each arm's rank, from 1, and the best and the worst that the tests allow."""

    rank: Ints
    best: Ints
    worst: Ints


class Layers(NamedTuple):
    """What weights and fixed tasks need to know about each arm, task and stratum. `means` is NaN where there is no run.

    `variances` and `repeats` describe the runs, and are given only if the tasks are fixed.
    """

    means: Floats
    weights: Floats | None
    variances: Floats | None
    repeats: Floats | None

    def shares(self, first: Ints, second: Ints, shares_strata: Bools) -> tuple[Floats, Floats, Floats]:
        """For some pairs of arms, each task's weight, and each stratum's share of its task in either arm."""
        has_runs = ~np.isnan(self.means[np.array([first, second])])
        is_paired = shares_strata[:, None, None]
        is_used = np.where(is_paired, has_runs.all(axis=0), has_runs & has_runs.any(axis=3, keepdims=True).all(axis=0))
        if self.weights is None:
            weights = _normalised(is_used * 1.0, axis=3)
        else:
            weights = _normalised(np.where(is_used, self.weights[np.array([first, second])], 0), axis=(2, 3))
        common = weights.mean(axis=0)
        old, new = _normalised(np.where(is_paired, common, weights), axis=3)
        return common.sum(axis=2), old, new

    def strata(self, arms: Ints, shares: Floats) -> Strata:
        """The strata of these arms that have a share, with a cell for each arm."""
        assert self.variances is not None
        assert self.repeats is not None
        is_used = shares > 0
        means, variances, repeats = (each[arms][is_used] for each in (self.means, self.variances, self.repeats))
        return Strata(means, variances, repeats, _normalised(shares, axis=(1, 2))[is_used], is_used.sum(axis=(1, 2)))


def _normalised(weights: Floats, axis: int | tuple[int, int]) -> Floats:
    total = weights.sum(axis=axis, keepdims=True)
    return weights / np.where(total > 0, total, 1)


def every_pair(arms: int) -> tuple[Ints, Ints]:
    first, second = np.triu_indices(arms, 1)
    return first, second


def compare_pairs(
    by_task: Floats,
    by_stratum: Floats | None,
    unit_of_task: Ints,
    noise: Noise,
    is_rate: bool,
    layers: Layers | None = None,
) -> PairTests:
    """The paired test of each pair of arms, on the tasks that both ran, and on the strata too if they share any.

    The values are indexed by arm, task and then stratum, and are NaN where an arm has no runs. `noise` has an
    entry for each arm. `layers` is needed only with weights or fixed tasks.
    """
    first, second = every_pair(len(by_task))
    cluster_starts, scale = starts_of_groups(unit_of_task), float(np.nanmean(np.abs(by_task)))
    difference, less, greater = np.full((3, len(first)), np.nan)
    tasks, is_partial = np.zeros(len(first), np.intp), bool(np.isnan(by_task).any())
    shares_strata = np.zeros(len(first), bool)
    if by_stratum is not None:
        has_stratum = np.count_nonzero(~np.isnan(by_stratum), axis=1) > 0
        shares_strata = (has_stratum @ has_stratum.T)[first, second]
    for pairs in in_chunks(np.arange(len(first)), 8 * (by_task if by_stratum is None else by_stratum)[0].size):
        differences = by_task[second[pairs]] - by_task[first[pairs]]
        if by_stratum is not None and (sharing := shares_strata[pairs]).any():
            old, new = by_stratum[first[pairs[sharing]]], by_stratum[second[pairs[sharing]]]
            differences[sharing] = _mean_of_known(new - old)
            is_partial |= bool((np.isnan(old) != np.isnan(new)).any())
        is_shared = ~np.isnan(differences)
        if layers is not None:
            weights, old, new = layers.shares(first[pairs], second[pairs], shares_strata[pairs])
            differences = np.nansum(new * layers.means[second[pairs]], axis=2) - np.nansum(
                old * layers.means[first[pairs]], axis=2
            )
        members = is_shared
        if len(cluster_starts) < len(unit_of_task):
            members = np.add.reduceat(is_shared, cluster_starts, axis=1, dtype=np.intp)
        units, shared = Units(members[members > 0].astype(np.intp), (members > 0).sum(axis=1)), differences[is_shared]
        of_pairs = noise.take(first[pairs]), noise.take(second[pairs])
        if layers is not None and layers.weights is not None:
            units = units.weighted(weights[is_shared])
        if layers is None or layers.variances is None:
            less[pairs], greater[pairs] = paired_tails(shared, units, of_pairs, scale, is_rate)
        else:
            strata = (
                layers.strata(first[pairs], old * weights[..., None]),
                layers.strata(second[pairs], new * weights[..., None]),
            )
            baseline = np.nansum(old * layers.means[first[pairs]], axis=2)[is_shared]
            less[pairs], greater[pairs] = FixedTasks(
                baseline, baseline + shared, units, of_pairs, strata, is_rate
            ).tails(scale)
        difference[pairs], tasks[pairs] = units.mean(shared), units.sizes
    difference[np.abs(difference) <= ROUNDING * scale] = 0
    return PairTests(difference, Tails(less, greater), tasks, is_partial)


def _mean_of_known(values: Floats) -> Floats:
    return divide(np.nansum(values, axis=-1), np.count_nonzero(~np.isnan(values), axis=-1))


def ranks(tests: PairTests, estimates: Floats, is_high_best: bool, alpha: float) -> Ranks:
    """Each arm's rank, with the range of ranks that the tests allow after Holm's correction over all pairs.

    The best rank is 1 plus the number of arms that are significantly better, and the worst follows from those that are
    significantly worse. The rank itself counts the arms that did better on shared tasks. Two arms that share no task
    are ordered by their estimates.
    """
    arms, (first, second) = len(estimates), every_pair(len(estimates))
    is_separate = adjust(tests.tails.p("two-sided"), "holm") <= alpha * (1 + ROUNDING)
    second_wins = (tests.tails.greater < tests.tails.less) == is_high_best
    difference = np.where(np.isnan(tests.difference), estimates[second] - estimates[first], tests.difference)
    lead = difference if is_high_best else -difference

    def count(of_first: Bools, of_second: Bools) -> Ints:
        return np.bincount(np.concatenate([first[of_first], second[of_second]]), minlength=arms)

    best = 1 + count(is_separate & second_wins, is_separate & ~second_wins)
    worst = arms - count(is_separate & ~second_wins, is_separate & second_wins)
    return Ranks(np.clip(1 + count(lead > 0, lead < 0), best, worst), best, worst)
