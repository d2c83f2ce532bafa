"""The bootstrap intervals of `summarize`, against enumeration, SciPy and simulation."""

from itertools import combinations_with_replacement, product

import numpy as np
import pandas as pd
import pytest
from samples import summarize_one
from scipy import stats

import webmcp_stats as ws
from webmcp_stats.stats.bootstrap import Resamples, Resampling, medians

ENDS = ["median_low", "median_high", "mean_low", "mean_high"]


def cut(outcomes, weights, tail):
    return pytest.approx(np.quantile(outcomes, [tail, 1 - tail], weights=weights, method="inverted_cdf"), rel=1e-12)


def expanded_tail(size):
    return stats.norm.cdf(np.sqrt(size / (size - 1)) * stats.t.ppf(0.025, size - 1))


@pytest.mark.parametrize("size", [7, 8, 9, 10])
def test_the_medians_interval_matches_every_multiset_of_runs(size):
    values = np.random.default_rng(size).lognormal(0, 1, size).round(1)
    draws = np.array(list(combinations_with_replacement(range(size), size)))
    weights = stats.multinomial.pmf((draws[:, :, None] == np.arange(size)).sum(axis=1), size, [1 / size] * size)
    for interval, tail in (("percentile", 0.025), ("expanded", expanded_tail(size))):
        row = summarize_one(values, interval=interval, seed=size)
        assert [row.median_low, row.median_high] == cut(np.median(values[draws], axis=1), weights, tail)
        assert row.median_method == interval and "(computed exactly); mean" in row.method


@pytest.mark.parametrize("size", [12, 30, 31, 150, 1000])
@pytest.mark.parametrize("confidence", [0.1, 0.9, 0.999])
def test_merging_the_medians_distant_outcomes_changes_no_interval(size, confidence):
    values = np.sort(np.random.default_rng(size).standard_cauchy((20, size)), axis=1)
    runs = pd.DataFrame({"task": np.arange(20).repeat(size), "tokens": values.ravel()})
    result, law = ws.summarize(runs, interval="percentile", confidence=confidence, resamples=10), medians(size)
    for ours, outcomes in zip(result[ENDS[:2]].to_numpy().tolist(), law.of(values), strict=True):
        assert ours == cut(outcomes, law.weights, (1 - confidence) / 2)


@pytest.mark.parametrize("size", [30, 151])
def test_the_medians_interval_agrees_with_scipy(size):
    values = np.random.default_rng(size).lognormal(0, 0.5, size)
    row = summarize_one(values, interval="percentile")
    theirs = stats.bootstrap((values,), np.median, method="percentile", random_state=0).confidence_interval
    assert (row.median_low, row.median_high) == pytest.approx(tuple(theirs), abs=0.05 * (theirs.high - theirs.low))


@pytest.mark.parametrize("interval", ["percentile", "expanded"])
def test_several_tasks_are_resampled_whole(interval):
    tasks = [[3.0, 9], [4.0], [20.0, 21, 35], [7.0, 7], [1.0, 50, 12, 13], [15.0]]
    runs = pd.DataFrame([(task, value) for task, each in enumerate(tasks) for value in each], columns=["task", "x"])
    row = ws.summarize(runs, "x", by=[], interval=interval, confidence=0.8).iloc[0]
    draws = [sorted(draw) for draw in product(range(6), repeat=6)]
    draws, weights = np.unique(draws, axis=0, return_counts=True)
    resampled = [np.concatenate([tasks[task] for task in draw]) for draw in draws]
    tail = 0.1 if interval == "percentile" else stats.norm.cdf(np.sqrt(6 / 5) * stats.t.ppf(0.1, 5))
    assert [row.median_low, row.median_high] == cut(list(map(np.median, resampled)), weights, tail)
    assert [row.mean_low, row.mean_high] == cut(list(map(np.mean, resampled)), weights, tail)


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-60, 0), (1e60, 0), (1, 1e9), (-1, 0)])
@pytest.mark.parametrize("size", [8, 255, 256])
def test_the_means_interval_is_that_of_its_resamples_at_any_scale(size, scale, offset):
    values = np.sort(offset + scale * np.random.default_rng(size).lognormal(0, 1, size))
    (counts,) = Resamples(size, Resampling(0.95, 1000, seed=0)).counts()
    means, row = np.sort(counts @ values / size), summarize_one(values, interval="percentile", resamples=1000)
    assert [row.mean_low, row.mean_high] == pytest.approx(means[[24, -25]], abs=np.ptp(values) * 2**-16)


@pytest.mark.parametrize("interval", ["percentile", "expanded"])
def test_row_order_and_other_cells_change_no_digit(interval):
    generator = np.random.default_rng(0)
    condition = np.arange(60).repeat([5, 30, 31] * 20)
    task = generator.integers(12, size=len(condition)) * (condition % 2)
    runs = pd.DataFrame({"condition": condition, "task": task, "tokens": generator.lognormal(9, 1, len(condition))})
    together = ws.summarize(runs, by="condition", interval=interval, resamples=500)
    for name in range(6):
        alone = runs[runs["condition"] == name].sample(frac=1, random_state=0)
        alone = ws.summarize(alone, by="condition", interval=interval, resamples=500)
        assert alone.loc[0, ENDS].tolist() == together.loc[name, ENDS].tolist()


@pytest.mark.parametrize("size", [4, 6, 7, 8, 10, 12, 13, 30])
def test_the_medians_stated_level_is_how_often_it_covers(size):
    values = np.random.default_rng(size).lognormal(0, 0.5, 5000 * size)
    runs = pd.DataFrame({"task": np.arange(5000).repeat(size), "tokens": values})
    result = ws.summarize(runs, interval="percentile", resamples=10)
    covered = ((result.median_low <= 1) & (result.median_high >= 1)).mean()
    assert covered == pytest.approx(result.median_confidence[0], abs=0.025)
