"""Savings that come only from one arm losing its costliest runs, and how well the check for lost runs finds them."""

from functools import partial

import numpy as np

import webmcp_stats as ws
from benchmarks.coverage_designs import as_runs, task_levels
from benchmarks.simulation import LevelTable, Table


def savings(generator, studies, case, tasks, saving):
    """The share of studies that find a saving. The treatment loses half of its costliest fifth of runs."""
    is_within_tasks, must_survive = case
    level, noise = task_levels(generator, studies, tasks, False), generator.lognormal(0, 0.5, (2, studies, tasks, 3))
    values = level * noise * np.array([1, 1 - saving]).reshape(2, 1, 1, 1)
    cost = noise if is_within_tasks else values
    is_lost = (cost > np.quantile(cost, 0.8, axis=(2, 3), keepdims=True)) & (generator.random(cost.shape) < 0.5)
    is_lost[0] = False
    runs = as_runs(values).assign(error=is_lost.ravel())
    runs["tokens"] = runs["tokens"].mask(runs["error"])
    result = ws.compare(runs, 0, 1, by="study", resamples=1)
    is_saving = result["significant"] & (result["change"] < 0)
    return (is_saving & ~result["depends_on_lost_runs"] if must_survive else is_saving).mean()


def tables():
    cases = {
        f"Costliest {where}, {outcome}": (is_within_tasks, must_survive)
        for where, is_within_tasks in (("of all runs", False), ("for their task", True))
        for outcome, must_survive in (("as given", False), ('surviving "lost runs"', True))
    }
    surviving = {name: 0 for name in cases if "surviving" in name}
    tasks = (20, 40, 100)
    return [
        LevelTable(
            "False savings from lost runs, by tasks", partial(savings, saving=0), cases, tasks, held_from=surviving
        ),
        Table("Real savings of 25% with lost runs, by tasks", partial(savings, saving=0.25), cases, tasks),
    ]
