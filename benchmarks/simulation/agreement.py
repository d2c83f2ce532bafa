"""Whether p and the intervals agree in every row of several tasks."""

from functools import partial

import numpy as np
import pandas as pd

import webmcp_stats as ws
from benchmarks.coverage_designs import as_runs, numeric_designs, outcome_designs, rare_and_uneven_designs
from benchmarks.simulation import Table


def disagreements(generator, studies, design, tasks, metric="tokens"):
    """The share of rows in which p and an interval disagree, under either statistic and with unequal clusters."""
    runs = as_runs(design.draw(generator, studies, tasks, True), metric, site=np.sqrt(np.arange(tasks)).astype(int))
    options = [{}, {"cluster": "site"}] + [{"statistic": "mean"}] * (metric != "passed")
    result = pd.concat(ws.compare(runs, 0, 1, metric=metric, by="study", resamples=200, **each) for each in options)
    result = result[(result["tasks"] > 1) & result["change"].notna()]
    excludes_zero = [(result[f"{name}_low"] > 0) | (result[f"{name}_high"] < 0) for name in ("change", "difference")]
    return ((excludes_zero[0] != result["significant"]) | (excludes_zero[1] != result["significant"])).mean()


def tables():
    numeric, of_rates = numeric_designs() | rare_and_uneven_designs(), partial(disagreements, metric="passed")
    table = partial(Table, at_most=0, studies=2000)
    return [
        table("Rows where p and the interval disagree, by tasks", disagreements, numeric, (2, 5, 20)),
        table("Rows of rates where p and the interval disagree, by tasks", of_rates, outcome_designs(), (5, 20, 50)),
    ]
