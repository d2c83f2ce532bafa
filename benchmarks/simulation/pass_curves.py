"""Coverage of the rates of `pass_curve`."""

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr

import webmcp_stats as ws
from benchmarks.simulation import CoverageTable

# Each design gives the budget, the fewest and the most repeats of a task, and the share of runs with unknown cost.
DESIGNS = {
    "A budget that few runs meet, 3 repeats": (0.25, (3, 3), 0),
    "A middling budget, 1 run": (1, (1, 1), 0),
    "A middling budget, 1 to 8 repeats": (1, (1, 8), 0),
    "A budget that most runs meet, 1 to 8 repeats": (8, (1, 8), 0),
    "A middling budget, a tenth of costs unknown": (1, (1, 8), 0.1),
}
_RUN_SD = 0.4


def _chance_of_passing(difficulty):
    return expit(1.5 - 2 * difficulty)


def coverage(generator, studies, design, tasks):
    """Hard tasks cost more and pass less often."""
    budget, (fewest, most), unknown = design
    task = np.repeat(np.arange(studies * tasks), generator.integers(fewest, most + 1, studies * tasks))
    difficulty = generator.normal(size=studies * tasks)[task]
    cost = np.exp(generator.normal(difficulty, _RUN_SD))
    runs = pd.DataFrame(
        {
            "study": task // tasks,
            "task": task % tasks,
            "passed": generator.random(len(task)) < _chance_of_passing(difficulty),
            "cost_usd": np.where(generator.random(len(task)) < unknown, np.nan, cost),
        }
    )
    nodes, weights = np.polynomial.hermite_e.hermegauss(99)
    truth = np.average(_chance_of_passing(nodes) * ndtr((np.log(budget) - nodes) / _RUN_SD), weights=weights)
    result = ws.pass_curve(runs, budgets=budget, by="study")
    return ((result["rate_low"] <= truth) & (truth <= result["rate_high"])).mean()


def tables():
    return [CoverageTable("Coverage of `pass_curve`, by tasks", coverage, DESIGNS, (10, 20, 50))]
