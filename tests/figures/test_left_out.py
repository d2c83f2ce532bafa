"""No arm disappears from a figure unnoticed."""

import numpy as np
import pandas as pd
import pytest
from figures.drawn import label_faults, words

import webmcp_stats as ws


def models():
    """The best model lacks the tokens of one run, and another model lacks all of them."""
    runs = pd.DataFrame({"model": np.repeat(["best", "cheap", "poor", "unmetered"], 50), "task": [*range(50)] * 4})
    runs["passed"] = runs["task"] < np.repeat([45, 30, 20, 25], 50)
    runs["tokens"] = np.repeat([1000, 500, 2000, np.nan], 50) + runs["task"]
    return runs.assign(tokens=runs["tokens"].mask(runs.index == 7))


@pytest.mark.parametrize("analyse", [ws.pass_rates, lambda runs: ws.summarize(runs, ["passed", "tokens"], by="model")])
def test_the_pareto_front_uses_the_known_runs_and_names_what_is_missing(analyse):
    chart = ws.plot.pareto(analyse(models()))
    assert chart.values.loc[chart.values["on_front"], "model"].tolist() == ["best", "cheap"]
    assert "1 of 50 in best." in chart.caption and "Not shown (spending unknown): unmetered." in chart.caption
    assert {"best*", "cheap", "not shown (spending unknown): unmetered"} <= set(words(chart))
    assert not label_faults(chart)
