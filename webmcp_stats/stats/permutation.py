"""The permutation test of a difference in means."""

import numpy as np

from webmcp_stats.stats.bootstrap import Resampling
from webmcp_stats.stats.mann_whitney import listed_splits
from webmcp_stats.stats.ranks import RankTest
from webmcp_stats.stats.samples import Bools, Samples, in_chunks, same_size


def permute_means(baseline: Samples, treatment: Samples, where: Bools | bool, how: Resampling) -> RankTest:
    """Test each cell, exactly if all splits can be listed, and otherwise on random splits plus the observed one."""
    test = RankTest.untested(len(baseline.sizes))
    for group in same_size(baseline.sizes, treatment.sizes, where=where):
        size, other_size = int(baseline.sizes[group[0]]), int(treatment.sizes[group[0]])
        pooled = np.hstack([baseline.matrix(group), treatment.matrix(group)])
        pooled -= pooled.min(axis=1, keepdims=True)
        observed, slack = pooled[:, :size].sum(axis=1), 1e-12 * pooled.sum(axis=1)

        listed = listed_splits(size, other_size)
        generator, picked = np.random.default_rng(how.seed), np.repeat([1.0, 0.0], [size, other_size])
        sampled = (
            generator.permuted(np.tile(picked, (len(block), 1)), axis=1).T
            for block in in_chunks(np.arange(how.resamples), len(picked))
        )
        as_high, as_low = np.full((2, len(group)), int(listed is None))
        for splits in sampled if listed is None else [listed]:
            for rows in in_chunks(np.arange(len(group)), splits.shape[1]):
                excess = pooled[rows] @ splits - observed[rows, None]
                as_high[rows] += (excess >= -slack[rows, None]).sum(axis=1)
                as_low[rows] += (excess <= slack[rows, None]).sum(axis=1)
        total = how.resamples + 1 if listed is None else listed.shape[1]
        test.tails.less[group], test.tails.greater[group] = as_high / total, as_low / total
        test.least.less[group] = test.least.greater[group] = 1 / total
        test.is_exact[group] = listed is not None
    return test
