"""The populations that the simulation draws from, with their true values.

A draw is an array indexed by arm, study, task and repeat. A run that did not happen is NaN.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd

import webmcp_stats as ws

CHANGE = 0.25
# So small a study is drawn without replacement: with one task twice, it would have no spread between tasks to see.
MOST_DISTINCT_TASKS = 3


class Design(NamedTuple):
    """Several tasks under two arms. `draw` takes a generator, the studies, the tasks and whether the arms differ."""

    draw: Callable
    change: float = CHANGE
    mean_change: float = CHANGE


def as_runs(values, metric="tokens", **columns):
    """The runs of a draw, with a `study` column to group by."""
    happened = ~np.isnan(values)
    arm, study, task, _ = np.nonzero(happened)
    outcome = values[happened].astype(bool if metric == "passed" else float)
    labels = {name: of_task[task] for name, of_task in columns.items()}
    return pd.DataFrame({"condition": arm, "study": study, "task": task, metric: outcome, **labels})


def repeated(values, repeats):
    """Keep this many of each arm's repeats."""
    for arm, count in enumerate(repeats):
        values[arm, :, :, count:] = np.nan
    return values


def task_levels(generator, studies, tasks, differs):
    """Tasks differ widely. Where the arms differ, each arm also suits some tasks better."""
    level = np.exp(generator.normal(0, 0.8, (1, studies, tasks, 1))).repeat(2, axis=0)
    if differs:
        level *= np.exp(generator.normal(0, 0.3, level.shape))
        level[1] *= 1 + CHANGE
    return level


def skewed(repeats, lost=0.0):
    def draw(generator, studies, tasks, differs):
        noise = generator.lognormal(0, 1, (2, studies, tasks, max(repeats)))
        noise[1][generator.random(noise[1].shape) < lost] = np.nan
        return repeated(task_levels(generator, studies, tasks, differs) * noise, repeats)

    return Design(draw)


def with_zeros(repeats):
    def draw(generator, studies, tasks, differs):
        noise = generator.lognormal(0, 0.5, (2, studies, tasks, max(repeats)))
        counts = generator.poisson(2 * task_levels(generator, studies, tasks, differs) * noise)
        return repeated(counts.astype(float), repeats)

    return Design(draw)


def costly_path(repeats, chance):
    def draw(generator, studies, tasks, differs):
        shape = (2, studies, tasks, max(repeats))
        noise = generator.lognormal(0, 0.1, shape) * np.where(generator.random(shape) < chance, 10, 1)
        return repeated(task_levels(generator, studies, tasks, differs) * noise, repeats)

    return Design(draw)


def sparse_counts(generator, studies, tasks, differs):
    means = np.array([0.2, 0.2 * (1 + CHANGE * differs)]).reshape(2, 1, 1, 1)
    return repeated(generator.poisson(means, (2, studies, tasks, 5)).astype(float), (1, 5))


def mostly_ones(generator, studies, tasks, differs):
    chances = np.array([0.9, 0.9 * (1 - CHANGE * differs)]).reshape(2, 1, 1, 1)
    return repeated((generator.random((2, studies, tasks, 5)) < chances).astype(float), (1, 5))


def rare_and_uneven_designs():
    """The arm with fewer repeats often sees none of the rare runs."""
    return {
        "A tenth cost tenfold, 2 against 3": costly_path((2, 3), 0.1),
        "A tenth cost tenfold, 1 against 3": costly_path((1, 3), 0.1),
        "A tenth cost tenfold, 1 against 5": costly_path((1, 5), 0.1),
        "A tenth cost tenfold, 2 against 5": costly_path((2, 5), 0.1),
        "A tenth cost tenfold, 1 against 2": costly_path((1, 2), 0.1),
        "A fifth cost tenfold, 1 against 10": costly_path((1, 10), 0.2),
        "Counts with mean 0.2, 1 against 5": Design(sparse_counts),
        "0 or 1, with 90% ones, 1 against 5": Design(mostly_ones, -CHANGE, -CHANGE),
    }


@cache
def example_runs(study, metric, *conditions):
    """An example's runs by condition, task and repeat. Each task and model counts as a task."""
    runs = ws.example(study).runs.sort_values(["task", "model", "repeat"])
    repeats = int(runs["repeat"].max())
    return np.stack(
        [runs.loc[runs["condition"] == name, metric].to_numpy(float).reshape(-1, repeats) for name in conditions]
    )


def resampled(study, metric, baseline, treatment):
    """Draw an example's tasks, and then 2 and 3 of each one's runs. Identical arms both draw from the baseline."""
    real = example_runs(study, metric, baseline, treatment)

    def draw(generator, studies, tasks, differs):
        arm = np.array([0, int(differs)])[:, None, None, None]
        task = generator.integers(real.shape[1], size=(1, studies, tasks, 1))
        if tasks <= MOST_DISTINCT_TASKS:
            task = generator.random((1, studies, real.shape[1], 1)).argsort(axis=2)[:, :, :tasks]
        return repeated(real[arm, task, generator.integers(real.shape[2], size=(2, studies, tasks, 3))], (2, 3))

    old, new = real.mean(axis=(1, 2))
    if metric == "passed":
        return Design(draw, new / old - 1, new - old)
    return Design(draw, np.expm1(np.diff(np.log(real).mean(axis=(1, 2)))[0]), new / old - 1)


def numeric_designs():
    return {
        "3 against 3 repeats": skewed((3, 3)),
        "2 against 3 repeats": skewed((2, 3)),
        "A fifth of one arm lost": skewed((3, 3), lost=0.2),
        "Counts with zeros, 1 against 4": with_zeros((1, 4)),
        "Counts with zeros, 3 against 3": with_zeros((3, 3)),
        "A rare costly path": costly_path((2, 3), 0.05),
        "WindTunnel's cost": resampled("windtunnel", "cost_usd", "cu-openai", "wm-claude"),
        "WindTunnel's tokens": resampled("windtunnel", "tokens", "cu-claude", "wm-claude"),
        "The founding study's tokens": resampled("webmcp", "tokens", "baseline", "delta"),
    }


class Outcomes(NamedTuple):
    """The same for pass and fail, with the true rate of the baseline and the true difference."""

    draw: Callable
    rate: float
    difference: float


def outcomes(a, b, repeats, hard_repeats=None):
    """Each task's rate comes from a beta distribution. A treatment that differs cuts every rate by a fifth."""

    def draw(generator, studies, tasks, differs):
        rates = generator.beta(a, b, (1, studies, tasks, 1)) * np.array([1, 0.8 if differs else 1]).reshape(2, 1, 1, 1)
        most = hard_repeats or max(repeats)
        passed = (generator.random((2, studies, tasks, most)) < rates).astype(float)
        is_hard = (rates[:1] < 0.5) & bool(hard_repeats)
        return np.where(is_hard, passed, repeated(passed.copy(), repeats))

    return Outcomes(draw, a / (a + b), -0.2 * a / (a + b))


def collapsing_rates(rate, repeats):
    """The treatment always fails a tenth of the tasks and does better on the rest, so the mean rates are equal."""

    def draw(generator, studies, tasks, _differs):
        treated = np.where(generator.random((studies, tasks, 1)) < 0.1, 0, rate / 0.9)
        rates = np.stack([np.full_like(treated, rate), treated])
        return (generator.random((2, studies, tasks, repeats)) < rates).astype(float)

    return Outcomes(draw, rate, 0)


def outcome_designs():
    windtunnel = resampled("windtunnel", "passed", "cu-claude", "wm-claude")
    rate = example_runs("windtunnel", "passed", "cu-claude").mean()
    return {
        "Rates near 50%, 3 against 3": outcomes(0.5, 0.5, (3, 3)),
        "Rates near 90%, 5 against 1": outcomes(0.9, 0.1, (5, 1)),
        "Hard tasks run 10 times, easy ones 3": outcomes(0.6, 0.5, (3, 3), hard_repeats=10),
        "WindTunnel's outcomes": Outcomes(windtunnel.draw, rate, windtunnel.mean_change),
    }


class Population(NamedTuple):
    """The runs of one task. `draw` takes a generator and a shape."""

    draw: Callable
    median: float
    mean: float


def finite(values):
    return Population(lambda generator, shape: generator.choice(values, shape), np.median(values), np.mean(values))


def windtunnel_noise(metric):
    """Every run of WindTunnel as a multiple of the geometric mean of its task and arm."""
    logs = np.log(example_runs("windtunnel", metric, "cu-claude", "cu-openai", "wm-claude", "wm-gpt"))
    return finite(np.exp(logs - logs.mean(axis=2, keepdims=True)).ravel())


def populations():
    return {
        "Lognormal, sigma 1": Population(lambda generator, shape: generator.lognormal(0, 1, shape), 1, np.exp(0.5)),
        "WindTunnel's noise in cost": windtunnel_noise("cost_usd"),
        "WindTunnel's noise in time": windtunnel_noise("duration_s"),
        "WindTunnel's noise in tokens": windtunnel_noise("tokens"),
        "Tied": finite(np.repeat([100.0, 101, 102, 103], [2, 4, 3, 1])),
        "A rare jump": finite(np.repeat([100.0, 101, 102, 1000], [6, 9, 4, 1])),
    }
