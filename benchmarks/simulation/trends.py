"""Coverage of the slope and of the point at 50% of `trend`, among the studies that get an interval."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

import webmcp_stats as ws
from benchmarks.simulation import CoverageTable


class Design(NamedTuple):
    """The mean of the outcome is exactly `intercept + slope * x` on the scale of the fit.

    `correlation` is that between two runs of a task. `x_kind` is "even", "skewed", or "within" for four values that
    every task is run at.
    """

    metric: str = "passed"
    repeats: tuple[int, int] = (1, 8)
    x_kind: str = "even"
    intercept: float = 0.3
    slope: float = -1.0
    correlation: float = 0.5
    is_weighted: bool = False


RATES = {
    "Rate, 1 run": Design(repeats=(1, 1)),
    "Rate, 1 to 8 repeats": Design(),
    "Rate, skewed x": Design(x_kind="skewed"),
    "Rate, x varies within tasks": Design(x_kind="within"),
    "Rate, uneven weights": Design(is_weighted=True),
    "Rate, a steep curve": Design(slope=-2),
}
SLOPES = RATES | {
    "Rate of 92%, no trend": Design(intercept=2.5, slope=0),
    "Tokens, noise grows with x": Design("tokens", slope=0.3),
    "Tokens, skewed x": Design("tokens", x_kind="skewed", slope=0.3),
    "Tokens, x varies within tasks": Design("tokens", x_kind="within", slope=0.3),
    "Tokens, uneven weights": Design("tokens", slope=0.3, is_weighted=True),
}


def _simulate(generator, studies, design, tasks):
    size = studies * tasks
    repeats = generator.integers(design.repeats[0], design.repeats[1] + 1, size)
    task = np.repeat(np.arange(size), repeats)
    x = (generator.exponential(size=size) - 1 if design.x_kind == "skewed" else generator.uniform(-2, 2, size))[task]
    if design.x_kind == "within":
        task = np.repeat(task, 4)
        x = np.tile([-1.5, -0.5, 0.5, 1.5], len(task) // 4)
    line = design.intercept + design.slope * x
    runs = pd.DataFrame({"study": task // tasks, "task": task % tasks, "size": x})
    runs["weight"] = (generator.lognormal(0, 0.7, size) / repeats)[task]
    if design.metric == "passed":
        # Some runs share their task's random draw, which correlates them and leaves the mean as it is.
        is_shared = generator.random(len(task)) < np.sqrt(design.correlation)
        draw = np.where(is_shared, generator.random(size)[task], generator.random(len(task)))
        return runs.assign(passed=draw < expit(line))
    noise = generator.normal(0, 0.6, size)[task] + generator.gumbel(0, 0.3, len(task)) - 0.3 * np.euler_gamma
    return runs.assign(tokens=np.exp(line + noise * (1 + 0.3 * x)))


def coverage(estimate, generator, studies, design, tasks):
    runs, weights = _simulate(generator, studies, design, tasks), "weight" if design.is_weighted else None
    result = ws.trend(runs, "size", design.metric, by="study", weights=weights).dropna(subset="p")
    truth = design.slope if estimate == "slope" else -design.intercept / design.slope
    return ((result[f"{estimate}_low"] <= truth) & (truth <= result[f"{estimate}_high"])).mean()


def tables():
    return [
        CoverageTable(
            f"Coverage of `{name}` in `trend`, by tasks", partial(coverage, name), designs, (20, 50), studies=2000
        )
        for name, designs in (("slope", SLOPES), ("x_at_half", RATES))
    ]
