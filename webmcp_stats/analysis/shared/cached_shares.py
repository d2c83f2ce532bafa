"""Note when the arms of a cost comparison read different shares of their input from the provider's prompt cache."""

import numpy as np

from webmcp_stats.analysis.shared.cells import Notes
from webmcp_stats.analysis.shared.columns import has_values, numbers, take
from webmcp_stats.analysis.shared.runs import Runs
from webmcp_stats.stats.samples import Bools

_NOTABLE_DIFFERENCE = 0.05  # cached input costs about a tenth, so this moves the cost of the input by 5% or more


def note_cached_shares(notes: Notes, runs: Runs, kept: Bools, metric: str) -> None:
    """Add a note to each cell whose two arms differ in their cached share, if the metric is the cost.

    What a provider caches depends on the size of the prompt and on which requests came just before, so the
    cache alone can reverse a comparison. Runs that do not log their cached tokens are left out of the shares.
    """
    if metric != "cost_usd":
        return
    counts = take(runs.data, ["input_tokens", "cache_read_tokens"])
    if not has_values(counts, "cache_read_tokens"):
        return
    inputs, cached = (numbers(counts, name)[runs.positions] for name in ("input_tokens", "cache_read_tokens"))
    rows = kept & ~np.isnan(inputs + cached)
    groups, size = runs.cells.codes[rows] * 2 + runs.arm[rows], runs.cells.size * 2
    with np.errstate(invalid="ignore", divide="ignore"):
        shares = np.bincount(groups, cached[rows], size) / np.bincount(groups, inputs[rows], size)
    baseline, treatment = shares.reshape(-1, 2).T
    notes.add_each(np.abs(treatment - baseline) >= _NOTABLE_DIFFERENCE, _describe, baseline, treatment)


def _describe(baseline: float, treatment: float) -> str:
    return (
        f"the prompt cache served {baseline:.0%} of the baseline's input and {treatment:.0%} of the treatment's, "
        "which affects their costs. To leave the cache out, call price() and compare uncached_cost_usd"
    )
