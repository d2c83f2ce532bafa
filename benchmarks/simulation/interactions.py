"""Coverage and power of `interaction`."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr

import webmcp_stats as ws
from benchmarks.simulation import CoverageTable, Table


class Design(NamedTuple):
    """Two groups, each with a baseline and a treatment. `repeats` gives the runs of a task in those four arms.

    A repeat count of 0 means 1 to 8, drawn for each task. `share_of_second` puts that share of the tasks in the second
    group and the rest in the first; without it, both groups run every task.
    """

    metric: str = "tokens"
    repeats: tuple[int, int, int, int] = (3, 3, 3, 3)
    share_of_second: float | None = None
    effect: float = np.log(0.75)
    level: float = 0.0
    costly_runs: float = 0.0
    tasks_in_site: int | None = None
    is_one_task: bool = False
    broken_tasks: float = 0.0


DESIGNS = {
    "Tokens, 3 repeats": Design(),
    "Tokens, 1 to 8 repeats": Design(repeats=(0, 0, 0, 0)),
    "Tokens, rare costly runs, 1 repeat in one arm and 5 in the others": Design(repeats=(5, 5, 5, 1), costly_runs=0.05),
    "Tokens, different tasks, a quarter in the noisier group": Design(repeats=(0, 0, 0, 0), share_of_second=0.25),
    "Tokens, different tasks, clustered in sites of 4": Design(share_of_second=0.5, tasks_in_site=4),
    "Tokens, one task (the column gives its repeats)": Design(is_one_task=True),
    "Rates near 50%, 1 run": Design("passed", (1, 1, 1, 1), effect=0.5),
    "Rates near 90%, 5 repeats": Design("passed", (5, 5, 5, 5), effect=-0.8, level=2.2),
    "Rates near 90%, 1 to 8 repeats, no interaction": Design("passed", (0, 0, 0, 0), effect=0, level=2.2),
    "Rates, different tasks, a quarter in one group": Design("passed", (0, 0, 0, 0), 0.25, effect=0.5),
    "Rates near 98%, the treatment breaks 12% of one group's tasks": Design(
        "passed", effect=0, level=3.5, broken_tasks=0.12
    ),
}
_TASK_SD, _CHANGE_SD, _RUN_SD = 1.2, (0.25, 0.45), 0.3


def _simulate(generator, studies, design, tasks):
    """The runs, and the true ratio or difference."""
    repeats = np.array(design.repeats) * np.ones((studies, tasks, 4), int)
    if design.is_one_task:
        repeats, tasks = np.full((studies, 1, 4), tasks), 1
    repeats = np.where(repeats == 0, generator.integers(1, 9, repeats.shape), repeats)
    if design.share_of_second:
        is_second = (np.arange(tasks) * design.share_of_second) % 1 == 0
        repeats *= is_second[:, None] == (np.arange(4) >= 2)
    study, task, arm = np.unravel_index(np.repeat(np.arange(repeats.size), repeats.ravel()), repeats.shape)
    group, is_treated = np.divmod(arm, 2)
    site = task // (design.tasks_in_site or 1)

    change = generator.normal(0, _CHANGE_SD, (studies, tasks, 2))[study, task, group] * (not design.is_one_task)
    if design.tasks_in_site:
        change += generator.normal(0, 0.3, (studies, tasks, 2))[study, site, group]
    mean = design.level + generator.normal(0, _TASK_SD, (studies, tasks))[study, task]
    mean += is_treated * (change + design.effect * group)
    runs = pd.DataFrame({"study": study, "task": task, "site": site, "group": group, "condition": is_treated})
    if design.metric == "passed":
        treated = [
            ndtr((design.level + design.effect * each) / np.sqrt(1 + _TASK_SD**2 + _CHANGE_SD[each] ** 2))
            for each in (0, 1)
        ]
        is_broken = (generator.random((studies, tasks)) < design.broken_tasks)[study, task] & (arm == 3)
        passed = (generator.normal(mean) > 0) & ~is_broken
        return runs.assign(passed=passed), treated[1] * (1 - design.broken_tasks) - treated[0]
    is_costly = generator.random(len(mean)) < design.costly_runs
    return runs.assign(tokens=np.exp(generator.normal(mean + 2 * is_costly, _RUN_SD))), np.exp(design.effect)


def _analyse(runs, design):
    cluster = "site" if design.tasks_in_site else None
    return ws.interaction(runs, 0, 1, across="group", metric=design.metric, by="study", cluster=cluster)


def coverage(generator, studies, design, tasks):
    runs, truth = _simulate(generator, studies, design, tasks)
    result, estimate = _analyse(runs, design), "difference" if design.metric == "passed" else "ratio"
    return ((result[f"{estimate}_low"] <= truth) & (truth <= result[f"{estimate}_high"])).mean()


def power(generator, studies, method, tasks):
    runs = _simulate(generator, studies, Design(), tasks)[0]
    if method == "interaction":
        return (_analyse(runs, Design())["p"] <= 0.05).mean()
    changes = ws.overall(runs, 0, 1, by=["study", "group"], resamples=1).groupby("study")
    return (changes["change_low"].max() > changes["change_high"].min()).mean()


def tables():
    methods = {"`interaction`": "interaction", "The two changes' intervals do not overlap": "overlap"}
    held_from = dict.fromkeys(DESIGNS, 20)
    return [
        CoverageTable("Coverage of `interaction`, by tasks", coverage, DESIGNS, (8, 20, 50), held_from=held_from),
        Table("Power to find a ratio of changes of 0.75, by tasks", power, methods, (8, 20, 50), studies=1000),
    ]
