"""`weights`, against plain weighted averages and a jackknife that really leaves out each task."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import webmcp_stats as ws
from webmcp_stats.results.row_runs import counted_runs, excluded_runs


@pytest.fixture
def runs():
    generator = np.random.default_rng(0)
    names = ["condition", "task", "repeat"]
    runs = pd.MultiIndex.from_product([["old", "new"], range(12), range(4)], names=names).to_frame(False)
    return runs.assign(
        tokens=generator.lognormal(runs["task"] / 5 - 0.2 * (runs["condition"] == "new"), 0.3),
        passed=generator.random(len(runs)) > runs["task"] / 14,
        weight=generator.lognormal(0, 0.7, 12)[runs["task"]],
        kind=np.where(runs["task"] < 9, "easy", "hard"),
    )


def test_a_numeric_column_weighs_the_runs(runs):
    runs = runs.assign(weight=np.random.default_rng(1).random(len(runs))).iloc[3:]
    old = runs.query("condition == 'old'")
    rate, tokens = (np.average(old[name], weights=old["weight"]) for name in ("passed", "tokens"))
    row = ws.pass_rates(old, weights="weight").iloc[0]
    assert row[["rate", "tokens_per_run", "tokens_per_pass"]].tolist() == pytest.approx([rate, tokens, tokens / rate])
    assert row["weighted_by"] == "weight"
    ranking = ws.rank(runs, "tokens", weights="weight").set_index("condition")
    expected = np.exp(np.average(np.log(old["tokens"]), weights=old["weight"]))
    assert ranking.loc["old", "estimate"] == pytest.approx(expected)


def test_a_text_column_gives_its_groups_the_same_weight(runs):
    runs = runs.iloc[2:]
    tasks = runs.groupby(["condition", "kind", "task"])["passed"].mean()
    expected = tasks.groupby(["condition", "kind"]).mean().groupby("condition").mean()
    assert ws.pass_rates(runs, weights="kind")["rate"].tolist() == pytest.approx(expected.tolist())
    assert ws.rank(runs, weights="kind")["estimate"].tolist() == pytest.approx(sorted(expected, reverse=True))
    difference = ws.compare(runs, "old", "new", metric="passed", weights="kind")["difference"].item()
    assert difference == pytest.approx(expected["new"] - expected["old"])


def test_the_interval_is_the_jackknife_over_tasks(runs):
    logs = np.log(runs["tokens"]).groupby([runs["condition"], runs["task"]]).mean()
    differences, weights = (logs["new"] - logs["old"]).to_numpy(), runs.groupby("task")["weight"].first().to_numpy()
    # Each row turns the tasks' differences into the change in the estimate when one task is left out.
    left_out = weights * (1 - np.eye(12))
    influence = weights / weights.sum() - left_out / left_out.sum(axis=1, keepdims=True)
    error, square = np.sqrt(11 / 12 * ((influence @ differences) ** 2).sum()), influence @ influence.T
    ends = stats.t.interval(
        0.95, np.trace(square) ** 2 / np.trace(square @ square), np.average(differences, weights=weights), error
    )
    row = ws.overall(runs, "old", "new", weights="weight").iloc[0]
    assert [row["change_low"], row["change_high"]] == pytest.approx(np.expm1(ends))


@pytest.mark.parametrize("scope", ["similar-tasks", "these-tasks"])
def test_equal_weights_change_nothing(runs, scope):
    runs = runs.assign(weight=0.1)
    for analyse in (
        lambda **options: ws.overall(runs, "old", "new", metric=["tokens", "passed"], scope=scope, **options),
        lambda **options: ws.rank(runs, scope=scope, **options),
        lambda **options: ws.pass_rates(runs, **options),
    ):
        plain, weighted = (
            pd.DataFrame(each).select_dtypes("number") for each in (analyse(), analyse(weights="weight"))
        )
        pd.testing.assert_frame_equal(plain, weighted)


def test_arms_that_differ_only_in_their_weights_do_not_differ(runs):
    old = runs.query("condition == 'old'")
    both = pd.concat([old, old.assign(condition="new", weight=1 / old["weight"])])
    assert ws.overall(both, "old", "new", weights="weight")["change"].item() == pytest.approx(0, abs=1e-12)


def test_runs_of_no_weight_are_excluded_and_listed(runs):
    runs.loc[runs["task"] == 0, "weight"] = 0
    result = ws.compare(runs, "old", "new", weights="weight")
    assert result["tasks"].item() == 11
    assert len(counted_runs(result, runs)) == 88
    assert excluded_runs(result, runs)["reason"].tolist() == ["weight of 0"] * 8
    assert len(ws.plot.tasks(result, runs).values) == 11


def test_sensitivity_keeps_the_weights(runs):
    result = ws.sensitivity(runs, "old", "new", weights="weight").set_index("choice")
    each = [ws.overall(runs[runs["task"] != task], "old", "new", weights="weight")["p"].item() for task in range(12)]
    assert result.loc["leave one out, highest p", "p"] == pytest.approx(max(each))


@pytest.mark.parametrize(
    ("first", "others", "message"),
    [
        (-1, 1, "holds -1"),
        (np.nan, 1, "is empty for 1 run"),
        (np.inf, 1, "infinite"),
        (0, 0, "is 0 for every run"),
        ("0.5", "0.25", "looks numeric"),
        (None, "a", "is empty for 1 run"),
    ],
)
def test_bad_weights_are_refused(runs, first, others, message):
    with pytest.raises(ws.DataError, match=message):
        ws.pass_rates(runs.assign(weight=[first] + [others] * (len(runs) - 1)), weights="weight")


def test_weights_that_cannot_be_used_are_refused(runs):
    with pytest.raises(ws.OptionError, match="weight"):
        ws.rank(runs, weights="wieght")
    with pytest.raises(ws.OptionError, match="name of a column"):
        ws.rank(runs, weights=runs["weight"])
    with pytest.raises(ws.OptionError, match="needs several tasks in each row"):
        ws.compare(runs.drop(columns="task"), "old", "new", weights="weight")
