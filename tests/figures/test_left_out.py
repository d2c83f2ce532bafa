"""No arm disappears from a figure unnoticed."""

import numpy as np
import pandas as pd
import pytest
from figures.drawn import label_faults, words
from figures.gallery import CASES, made_up, plot_of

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


@pytest.mark.filterwarnings("ignore::webmcp_stats.ResultWarning")
@pytest.mark.parametrize("case", ["pareto", "pareto of scores", "pass_k", "context_growth", "distribution", "tasks"])
def test_a_figure_without_a_row_for_each_arm_names_the_arm_that_it_cannot_draw(case):
    runs = made_up(["old", "lost", "new"], ["find"], 3)
    assert "Not shown" not in plot_of(case)(*CASES[case](runs)).caption
    chart = plot_of(case)(*CASES[case](runs.assign(error=np.where(runs["condition"] == "lost", "Timed out", None))))
    assert "lost" in chart.caption.partition("Not shown")[2]
    assert any(text.startswith("not shown") and "lost" in text for text in words(chart))
    assert not label_faults(chart)
