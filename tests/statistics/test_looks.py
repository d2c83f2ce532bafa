"""`planned_repeats`: the level of each look, and the runs that a look holds."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import webmcp_stats as ws
from webmcp_stats.results.row_runs import counted_runs
from webmcp_stats.stats.sequential import Look


def experiment(repeats, tasks=8):
    names = ["repeat", "task", "condition"]
    runs = pd.MultiIndex.from_product([range(1, repeats + 1), range(tasks), ["old", "new"]], names=names).to_frame(
        False
    )
    noise = np.random.default_rng(0).lognormal(0, 0.2, len(runs))
    return runs.assign(tokens=noise * np.where(runs["condition"] == "old", 100, 85), error=None)


def look_at(runs, **options):
    return ws.compare(runs, "old", "new", **{"by": [], "planned_repeats": 5} | options).iloc[0]


@pytest.mark.parametrize(("planned", "first", "alpha"), [(5, 1, 0.05), (6, 3, 0.05), (4, 1, 0.017), (1, 1, 0.05)])
def test_the_levels_spend_alpha_times_t_squared(planned, first, alpha):
    looks = np.arange(first, planned + 1)
    bounds = stats.norm.isf([Look(look, planned, first).level(alpha) / 2 for look in looks])
    correlation = np.sqrt(np.minimum.outer(looks, looks) / np.maximum.outer(looks, looks))
    for count, look in enumerate(looks, 1):
        law = stats.multivariate_normal(cov=correlation[:count, :count], seed=0)
        spent = 1 - law.cdf(bounds[:count], lower_limit=-bounds[:count])
        assert spent == pytest.approx(alpha * (look / planned) ** 2, rel=0.01)


def test_a_hundred_looks_keep_the_error_rate():
    walks = np.random.default_rng(0).standard_normal((40_000, 100)).cumsum(axis=1) / np.sqrt(np.arange(1, 101))
    bounds = stats.norm.isf([Look(look, 100, 1).level(0.05) / 2 for look in range(1, 101)])
    assert (np.abs(walks) > bounds).any(axis=1).mean() == pytest.approx(0.05, abs=0.003)


@pytest.mark.parametrize("scope", ["similar-tasks", "these-tasks"])
def test_a_look_is_the_fixed_analysis_at_its_nominal_level(scope):
    runs = experiment(4)
    look = look_at(runs, scope=scope)
    fixed = look_at(runs, scope=scope, planned_repeats=None, confidence=1 - look["look_alpha"])
    ends = ["change_low", "change_high", "mean_change_low", "mean_change_high"]
    assert look[ends].tolist() == pytest.approx(fixed[ends].tolist())
    assert (look["look"], look["planned_repeats"], look["change_confidence"]) == (4, 5, 0.95)
    # p is the error rate over all looks at which this look would just reject.
    assert look_at(runs, scope=scope, alpha=look["p"])["look_alpha"] == pytest.approx(fixed["p"])


def test_an_unfinished_repeat_is_left_out_and_counted():
    runs = experiment(3)
    partial = runs.iloc[:-5].sample(frac=1, random_state=0)
    result = ws.compare(partial, "old", "new", by=[], planned_repeats=5)
    assert result["p"].item() == look_at(runs.query("repeat <= 2"))["p"]
    assert "11 runs were excluded (repeat not complete)" in result["notes"].item()
    assert len(counted_runs(result, partial)) == 32


@pytest.mark.parametrize("by", [[], ["task"]])
def test_there_is_no_test_until_every_arm_has_every_task(by):
    result = ws.compare(experiment(3).query("task < 7 or condition == 'old'"), "old", "new", by=by, planned_repeats=5)
    assert (result["look"] == 0).all()
    assert result[["p", "change_low", "mean_change_high"]].isna().all(axis=None)
    assert result["notes"].str.contains("some task has not been run in every arm").all()


def test_these_tasks_are_first_tested_after_three_repeats():
    row = look_at(experiment(2), scope="these-tasks")
    assert np.isnan(row["p"])
    assert "the first look needs 3" in row["notes"]
    with pytest.raises(ws.OptionError, match="from 3 to 100"):
        look_at(experiment(2), scope="these-tasks", planned_repeats=2)


def test_an_error_counts_as_a_repeat_once():
    runs = experiment(2)
    failed = runs.assign(error="timeout", tokens=np.nan)
    retried = look_at(pd.concat([failed, runs], ignore_index=True))
    assert (retried["look"], retried["n_baseline"]) == (2, 16)
    assert look_at(pd.concat([runs.iloc[:-1], failed.iloc[-1:]]))["look"] == 2


def test_repeats_beyond_the_plan_are_recorded_with_a_warning():
    with pytest.warns(ws.ResultWarning, match="7 repeats were run but only 5 were planned"):
        row = ws.overall(experiment(7), "old", "new", planned_repeats=5).iloc[0]
    assert (row["look"], row["repeats_beyond_plan"], row["n_baseline"]) == (7, 2, 56)
    assert row["look_alpha"] == pytest.approx(0.0345, abs=1e-4)
