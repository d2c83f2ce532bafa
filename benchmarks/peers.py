"""Our statistics beside the fastest correct SciPy code, doing the same work."""

from itertools import combinations

import numpy as np
import pandas as pd
from scipy import stats
from statsmodels.stats.multitest import multipletests

import webmcp_stats as ws
from benchmarks.timing import Row, best_time, measure, peak_mb
from webmcp_stats.stats import bootstrap
from webmcp_stats.stats.intervals import bootstrap_median_interval, mean_interval
from webmcp_stats.stats.samples import Samples
from webmcp_stats.stats.tasks import Tasks

CELLS = 1000
RESAMPLES = 10_000
_VALUES_PER_BATCH = 100_000  # small enough to stay in the processor's cache


def tied_tokens(cells, size, seed, levels=12):
    generator = np.random.default_rng(seed)
    return 10_000 + 37.0 * np.round(generator.lognormal(0, 0.5, (cells, size)) * levels / 3)


def as_runs(**arms):
    frames = [
        pd.DataFrame({"condition": name, "task": np.repeat(np.arange(len(arm)), arm.shape[1]), "tokens": arm.ravel()})
        for name, arm in arms.items()
    ]
    runs = pd.concat(frames).sample(frac=1, random_state=0, ignore_index=True)
    return runs.assign(task=runs["task"].map("task-{:05}".format), model="model")


def _scipy_bootstrap(samples, statistic):
    """SciPy's percentile bootstrap over all cells at once, in batches of the size that was fastest."""
    batch = max(1, _VALUES_PER_BATCH // samples[0].size)
    options = {"method": "percentile", "vectorized": True, "n_resamples": RESAMPLES, "batch": batch}
    return stats.bootstrap(samples, statistic, axis=-1, **options).confidence_interval


def _median_by_sorting(values, axis):
    """A hand-written median, which beats `np.median` on short rows where NumPy sorts with SIMD instructions."""
    ordered, size = np.sort(values, axis), values.shape[axis]
    return (ordered.take((size - 1) // 2, axis) + ordered.take(size // 2, axis)) / 2


def _uncached(work):
    """Make each timed call draw its own resamples, as SciPy's does."""

    def call():
        for function in vars(bootstrap).values():
            getattr(function, "cache_clear", lambda: None)()
        return work()

    return call


def bootstrap_rows(size):
    """The percentile intervals of the mean and the median: together through `summarize`, then each on arrays."""
    values = tied_tokens(CELLS, size, seed=size)
    runs, how = as_runs(baseline=values), bootstrap.Resampling(0.95, RESAMPLES, seed=0)
    result = ws.summarize(runs, interval="percentile", resamples=RESAMPLES)

    def time_scipy(name, statistic):
        ends = []
        seconds = best_time(lambda: ends.append(_scipy_bootstrap((values,), statistic)), repeats=3, budget_s=2)
        ours = result[[f"{name}_low", f"{name}_high"]].to_numpy().T
        assert np.abs(ours - ends[0]).mean() < 0.02 * (ours[1] - ours[0]).mean()
        return seconds

    def on_arrays(interval):
        samples = Samples(np.sort(values).ravel(), np.full(CELLS, size))
        return interval(samples, Tasks.one_each(samples), "percentile", how)

    def row(work, ours, peer, seconds):
        return Row(work, best_time(_uncached(ours)), peak_mb(ours), peer, seconds)

    mean, median = time_scipy("mean", np.mean), time_scipy("median", np.median)
    both = row(
        f"summarize: mean and median, 1,000 cells, n = {size}",
        lambda: ws.summarize(runs, interval="percentile", resamples=RESAMPLES),
        "scipy.stats.bootstrap",
        mean + median,
    )
    yield both
    by_sorting = mean + time_scipy("median", _median_by_sorting)
    yield both._replace(work="the same", peer="the same, with a hand-written median", peer_seconds=by_sorting)
    yield row("the mean alone, on arrays", lambda: on_arrays(mean_interval), both.peer, mean)
    yield row("the median alone, on arrays", lambda: on_arrays(bootstrap_median_interval), both.peer, median)


def _compare():
    baseline, treatment = tied_tokens(CELLS, 5, seed=1), tied_tokens(CELLS, 5, seed=2)
    runs = as_runs(baseline=baseline, treatment=treatment)

    def peer():
        ranks = stats.rankdata(np.hstack([baseline, treatment]), axis=1)
        test = stats.permutation_test((ranks[:, :5], ranks[:, 5:]), lambda x, y, axis: x.sum(axis), axis=-1)
        _scipy_bootstrap((baseline, treatment), lambda x, y, axis: np.median(y, axis) - np.median(x, axis))
        return test.pvalue

    np.testing.assert_allclose(ws.compare(runs, "baseline", "treatment")["p"], peer())
    work = "compare, 1,000 cells of 5 v 5"
    return measure(work, lambda: ws.compare(runs, "baseline", "treatment"), {"permutation_test + bootstrap": peer})


def _ranking(metric, arms=50, tasks=500, repeats=5):
    generator = np.random.default_rng(0)
    arm, task, _ = np.indices((arms, tasks, repeats)).reshape(3, -1)
    level = (
        generator.normal(0, 1, tasks)[task] + generator.normal(0, 0.2, arms)[arm] + generator.normal(0, 0.5, len(arm))
    )
    runs = pd.DataFrame({"condition": arm, "task": task, "tokens": np.exp(9 + level), "passed": level > 0})
    runs = runs.sample(frac=0.98, random_state=0, ignore_index=True)
    runs = runs.assign(condition=runs["condition"].map("agent-{}".format), task=runs["task"].map("task-{}".format))

    def peer():
        """The task means are taken once, outside the loop."""
        values = runs[metric].astype(float) if metric == "passed" else np.log(runs[metric])
        means = values.groupby([runs["task"], runs["condition"]]).mean().unstack()
        pairs = (means[[first, second]].dropna() for first, second in combinations(means.columns, 2))
        return [stats.ttest_rel(*pair.to_numpy().T).pvalue for pair in pairs]

    if metric == "tokens":
        result, separated = ws.rank(runs, metric), multipletests(peer(), method="holm")[0].sum()
        assert (result["rank_best"] - 1).sum() == separated
    work = f"rank by {metric}, {arms} arms of {tasks} tasks and {repeats} repeats"
    return measure(work, lambda: ws.rank(runs, metric), {"pandas + ttest_rel": peer})


def rows():
    for size in (5, 30, 150):
        yield from bootstrap_rows(size)
    yield _compare()
    yield from map(_ranking, ("passed", "tokens"))
