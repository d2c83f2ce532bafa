"""Exact tests for a cell with several tasks, each of which was run in both arms."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from webmcp_stats.stats.mann_whitney import pooled_ranks, rank_sum_null, u_variance
from webmcp_stats.stats.ranks import doubled_midranks, normal_tails
from webmcp_stats.stats.samples import Floats, Samples

MOST_EXACT_TASKS = 1000
MOST_EXACT_PAIRS = 30_000


class CellTest(NamedTuple):
    """A `RankTest` of one cell, with the null distribution where it is exact."""

    statistic: float
    most: float
    tails: tuple[float, float]
    least: tuple[float, float]
    null: Floats | None


def task_differences(baseline: Samples, treatment: Samples) -> Samples:
    """Treatment minus baseline, scaled and rounded to 12 digits so that 2/3 - 1/3 ties with 1/3 - 0."""
    largest = np.full(len(baseline.sizes), np.finfo(float).tiny)
    np.maximum.at(largest, baseline.cell, np.maximum(np.abs(baseline.values), np.abs(treatment.values)))
    unit = 10 ** np.ceil(np.log10(largest))[baseline.cell]
    return Samples(np.round((treatment.values - baseline.values) / unit, 12), baseline.sizes)


def signed_rank(differences: Floats) -> CellTest:
    """Wilcoxon's signed-rank test, with midranks for ties and zeros dropped. On 0/1 outcomes it is McNemar's."""
    differences = differences[differences != 0]
    differences = differences[np.argsort(np.abs(differences))]
    ranks = doubled_midranks(np.abs(differences))
    observed, most = int(ranks[differences < 0].sum()), int(ranks.sum())
    if len(ranks) > MOST_EXACT_TASKS:
        tails = normal_tails((observed - most / 2) / 2, float(np.sum(ranks.astype(float) ** 2)) / 16)
        return CellTest(observed / 2, most / 2, tails, (0.5 ** len(ranks),) * 2, None)

    step = int(np.gcd.reduce(ranks)) or 1
    null = np.zeros(most // step + 1)
    null[0] = 0.5 ** len(ranks)
    reach = 1
    for rank in (ranks // step).tolist():
        null[rank : rank + reach] += null[:reach]
        reach += rank
    return _from_null(null, observed // step, step / 2)


def stratified(tasks: Sequence[tuple[Floats, Floats]]) -> CellTest:
    """The sum of each task's Mann-Whitney U, with runs exchanged only within their task.

    Where the tasks have equally many runs, this is van Elteren's test.
    """
    ranked = [(*pooled_ranks(baseline, treatment), len(baseline)) for baseline, treatment in tasks]
    observed = sum(int(rank_sum) - size * (size + 1) for _, rank_sum, size in ranked)
    pairs = sum(len(baseline) * len(treatment) for baseline, treatment in tasks)
    null = np.ones(1)
    for task in tasks:
        task_null = rank_sum_null(*task) if pairs <= MOST_EXACT_PAIRS else None
        if task_null is None:
            variance = sum(u_variance(ranks, size) for ranks, _, size in ranked)
            least = 0.0 if variance else 1.0
            return CellTest(observed / 2, pairs, normal_tails((observed - pairs) / 2, variance), (least,) * 2, None)
        null = np.convolve(null, task_null)
    return _from_null(null, observed, 0.5)


def _from_null(null: Floats, observed: int, step: float) -> CellTest:
    possible = null[null > 0]
    tails = float(null[observed:].sum()), float(null[: observed + 1].sum())
    least = min(float(possible[-1]), tails[0]), min(float(possible[0]), tails[1])
    return CellTest(observed * step, (len(null) - 1) * step, tails, least, null)
