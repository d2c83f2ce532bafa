"""Each thing that the simulation measures, as a share of simulated studies, through the public functions.

Every measure takes a generator, the number of studies, a design and a size.
"""

import numpy as np

import webmcp_stats as ws
from benchmarks.coverage_designs import CHANGE, as_runs, task_levels

RESAMPLES = 2000
SITES = 8


def covers(result, name, truth):
    """A row with no interval counts as a miss."""
    return ((result[f"{name}_low"] <= truth + 1e-12) & (truth - 1e-12 <= result[f"{name}_high"])).mean()


def compared(values, metric="tokens", resamples=1, **options):
    return ws.compare(as_runs(values, metric), 0, 1, metric=metric, by="study", resamples=resamples, **options)


# Several tasks


def false_positives(generator, studies, design, tasks, **options):
    return compared(design.draw(generator, studies, tasks, False), **options)["significant"].mean()


def change_coverage(generator, studies, design, tasks):
    """Of `compare` and `overall`, whichever is lower, in the studies whose change is defined."""
    runs = as_runs(design.draw(generator, studies, tasks, True))
    results = [
        analysis(runs, 0, 1, by="study", resamples=1).dropna(subset="change") for analysis in (ws.compare, ws.overall)
    ]
    return min(covers(result, "change", design.change) for result in results)


def mean_change_coverage(generator, studies, design, tasks):
    return covers(
        compared(design.draw(generator, studies, tasks, True), resamples=RESAMPLES), "mean_change", design.mean_change
    )


def pooled_summary_coverage(generator, studies, name, tasks):
    values = task_levels(generator, studies, tasks, False)[:1] * generator.lognormal(0, 0.3, (1, studies, tasks, 3))
    truth = {"median": 1, "mean": np.exp((0.8**2 + 0.3**2) / 2)}[name]
    return covers(ws.summarize(as_runs(values), by="study"), name, truth)


def missing_model_false_positives(generator, studies, _design, tasks):
    """Three models that differ tenfold, the costliest of which the treatment lacks."""
    values = task_levels(generator, studies, tasks, False) * generator.lognormal(
        [0, 1, 2.3], 0.5, (2, studies, tasks, 3)
    )
    values[1, :, :, 2] = np.nan
    runs = as_runs(values).assign(model=np.nonzero(~np.isnan(values))[3])
    return ws.compare(runs, 0, 1, by="study", resamples=1)["significant"].mean()


def clustered_coverage(generator, studies, options, tasks):
    """The tasks sit in 8 sites of uneven size, and the change differs by site."""
    site = np.sort(np.arange(tasks) ** 2 * SITES // tasks**2)
    values = task_levels(generator, studies, tasks, True) * generator.lognormal(0, 0.3, (2, studies, tasks, 3))
    values[1] *= generator.lognormal(0, 0.3, (studies, SITES, 1))[:, site]
    return covers(ws.compare(as_runs(values, site=site), 0, 1, by="study", resamples=1, **options), "change", CHANGE)


# Rates


def rate_coverage(generator, studies, design, tasks):
    runs = as_runs(design.draw(generator, studies, tasks, False)[:1], "passed")
    return covers(ws.pass_rates(runs, by="study"), "rate", design.rate)


def rate_difference_coverage(generator, studies, design, tasks):
    return covers(compared(design.draw(generator, studies, tasks, True), "passed"), "difference", design.difference)


def pass_figure_coverage(generator, studies, name, tasks):
    """Tasks' rates are uniform, each has 5 runs, and a failed run costs double. One task has the rate 0.7."""
    repeats = 5 if tasks > 1 else 20
    rate = generator.random((1, studies, tasks, 1)) if tasks > 1 else 0.7
    passed = generator.random((1, studies, tasks, repeats)) < rate
    level = generator.lognormal(-0.32, 0.8, (1, studies, tasks, 1)) if tasks > 1 else 1
    tokens = level * generator.lognormal(-0.045, 0.3, passed.shape) * (2 - passed)
    runs = as_runs(passed.astype(float), "passed").assign(tokens=tokens.ravel())
    truths = (0.75, 0.25, 1.5, 3) if tasks > 1 else (1 - 0.3**3, 0.7**3, 1.3, 1.3 / 0.7)
    truth = dict(zip(("pass_at_k", "pass_hat_k", "tokens_per_run", "tokens_per_pass"), truths, strict=True))[name]
    return covers(ws.pass_rates(runs, by="study", k=3).dropna(subset=name), name, truth)


def clustered_rate_coverage(generator, studies, options, tasks):
    site = np.sort(np.arange(tasks) ** 2 * SITES // tasks**2)
    rates = generator.beta(2.4, 0.8, (1, studies, SITES, 1))[:, :, site]
    runs = as_runs((generator.random((1, studies, tasks, 3)) < rates).astype(float), "passed", site=site)
    return covers(ws.pass_rates(runs, by="study", **options), "rate", 0.75)


# One task


def summary_coverage(generator, studies, population, runs, name, **options):
    summary = ws.summarize(as_runs(population.draw(generator, (1, studies, 1, runs))), by="study", **options)
    return covers(summary, name, getattr(population, name))


def shift_coverage(generator, studies, population, runs, name):
    values = population.draw(generator, (2, studies, 1, runs)) * np.array([1, 1 + CHANGE]).reshape(2, 1, 1, 1)
    return covers(compared(values, resamples=RESAMPLES), name, CHANGE)


def one_task_false_positives(generator, studies, population, runs):
    return compared(population.draw(generator, (2, studies, 1, runs)))["significant"].mean()


def false_within(generator, studies, _design, runs):
    """Each of the treatment's runs has a one in five chance of costing three times as much, so the bill rises 40%."""
    values = generator.lognormal(0, 0.01, (2, studies, 1, runs))
    values[1] *= np.where(generator.random(values[1].shape) < 0.2, 3, 1)
    return (compared(values, resamples=RESAMPLES, margin=0.04)["verdict"] == "within").mean()


# Rankings and plans


def false_separations(generator, studies, design, tasks, metric="tokens"):
    """Among 8 equal arms, how often any arm's range of ranks is narrower than 1 to 8. They are drawn in pairs."""
    values = np.concatenate([design.draw(generator, studies, tasks, False) for _ in range(4)])
    result = ws.rank(as_runs(values, metric), metric, by="study")
    return (result.groupby("study")["rank_best"].max() > 1).mean()


def planned_power(generator, studies, population, pilot_runs, change):
    """Plan from a pilot, run the experiment at the size that it gives, and count how often that detects the change."""
    needed = ws.plan(as_runs(population.draw(generator, (1, studies, 1, pilot_runs))), change=change, by="study")[
        "runs_needed"
    ]
    return _detected(needed, lambda size: population.draw(generator, (2, studies, 1, size)) * _arms(change), axis=3)


def planned_rate_power(generator, studies, rate, pilot_runs):
    pilot = as_runs((generator.random((1, studies, 1, pilot_runs)) < rate).astype(float), "passed")
    needed = ws.plan(pilot, change=-0.5, metric="passed", by="study")["runs_needed"]

    def experiment(size):
        return (generator.random((2, studies, 1, size)) < rate * _arms(-0.5)).astype(float)

    return _detected(needed, experiment, axis=3, metric="passed")


def planned_task_power(generator, studies, design, pilot_tasks, metric="tokens"):
    """The same for the tasks needed at 2 repeats, from a pilot of both arms."""
    change = -0.2 if metric == "passed" else CHANGE
    # A design's own change is replaced by the one that is planned for.
    scale = 1 if metric == "passed" else _arms((1 + change) / (1 + design.change) - 1)
    pilot = as_runs(design.draw(generator, studies, pilot_tasks, True) * scale, metric)
    needed = ws.plan(pilot, 0, change=change, metric=metric, by="study", repeats=2)["tasks_needed"]
    return _detected(needed, lambda size: design.draw(generator, studies, size, True)[..., :2] * scale, 2, metric)


def _arms(change):
    return np.array([1, 1 + change]).reshape(2, 1, 1, 1)


def _detected(needed, experiment, axis, metric="tokens"):
    """Each study runs at its own size. One past 300 runs at that size, which can only understate the power."""
    sizes = np.minimum(needed.dropna().to_numpy(int), 300)
    values = experiment(sizes.max())[:, needed.notna().to_numpy()]
    position = np.arange(sizes.max()).reshape([-1 if each == axis else 1 for each in range(4)])
    return compared(np.where(position < sizes[None, :, None, None], values, np.nan), metric)["significant"].mean()
