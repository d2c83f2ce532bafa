"""`pass_curve` against plain pandas, and against `pass_rates` on runs that were capped by hand."""

import numpy as np
import pandas as pd
import pytest
from statsmodels.stats.proportion import proportion_confint

import webmcp_stats as ws
from webmcp_stats.results.declaration import declaration


def uneven_runs(seed=0):
    generator = np.random.default_rng(seed)
    task = generator.integers(0, 24, 300)
    return pd.DataFrame(
        {
            "model": generator.choice(["a", "b"], 300),
            "task": task,
            "site": task % 5,
            "passed": generator.random(300) < 0.7,
            "cost_usd": generator.lognormal(-2, 1, 300).round(2),
        }
    )


def one_run_each(passed, cost, **columns):
    return pd.DataFrame({"task": range(len(passed)), "passed": np.array(passed, bool), "cost_usd": cost, **columns})


def findings(result):
    return " ".join(finding.text for finding in declaration("pass_curve").findings(result, None))


@pytest.mark.parametrize("cluster", [None, "site"])
@pytest.mark.parametrize("budget", [0, 0.05, 0.2, 100])
def test_a_budget_is_like_failing_the_runs_that_spent_more(budget, cluster):
    runs = uneven_runs()
    capped = runs.assign(passed=runs["passed"] & (runs["cost_usd"] <= budget))
    result = ws.pass_curve(runs, budgets=budget, cluster=cluster)
    by_hand = capped.groupby(["model", "task"])["passed"].mean().groupby("model").mean()
    assert result["rate"].tolist() == pytest.approx(by_hand.tolist())
    columns = ["n", "n_passed", "rate_low", "rate_high"]
    np.testing.assert_allclose(result[columns], ws.pass_rates(capped, cluster=cluster)[columns])


def test_single_runs_get_wilsons_interval():
    row = ws.pass_curve(one_run_each([True] * 30 + [False] * 10, range(40)), budgets=11).iloc[0]
    assert (row["rate_low"], row["rate_high"]) == pytest.approx(proportion_confint(12, 40, method="wilson"))


def test_a_run_that_spent_the_budget_up_to_rounding_error_is_within_it():
    assert ws.pass_curve(one_run_each([True], [0.1 + 0.2]), budgets=0.3)["n_passed"].item() == 1


@pytest.mark.parametrize(
    ("spent", "expected"),
    [
        ([0.013, 0.4, 1.7], [0.02, 0.05, 0.1, 0.2, 0.5, 1, 2]),
        ([1, 2, 3], [1, 2, 3]),
        ([14_020, 14_480], [14_100, 14_200, 14_300, 14_400, 14_500]),
        ([7, 7], [7]),
        ([0, 0], [0]),
    ],
)
def test_the_default_budgets_are_round_and_cover_every_pass(spent, expected):
    result = ws.pass_curve(one_run_each([True] * len(spent), spent))
    assert result["budget"].tolist() == expected and result["rate"].iloc[-1] == 1


@pytest.mark.parametrize("seed", range(30))
def test_the_default_curve_rises_to_the_pass_rate_at_any_scale(seed):
    generator = np.random.default_rng(seed)
    spent = np.exp(generator.normal(generator.uniform(-12, 20), 10 ** generator.uniform(-4, 0.8), 20))
    result = ws.pass_curve(one_run_each([True] * 15 + [False] * 5, spent))
    assert len(result) <= 8 and result["rate"].is_monotonic_increasing and result["rate"].iloc[-1] == 0.75


def test_a_failed_run_counts_even_if_its_spending_is_unknown():
    row = ws.pass_curve(one_run_each([True, False, False, False], [1, None, None, 1]), budgets=1).iloc[0]
    assert (row["n"], row["rate"], row["n_unknown"]) == (4, 0.25, 0)


def test_a_pass_with_unknown_spending_is_neither_free_nor_a_failure():
    runs = one_run_each([True] * 30 + [False] * 10, [1] * 10 + [3] * 10 + [None] * 10 + [1] * 10)
    result = ws.pass_curve(runs, budgets=[0.5, 2, 3])
    assert result["rate"].tolist() == pytest.approx([0, 0.375, 0.75])
    ends = proportion_confint(10, 40, method="wilson")[0], proportion_confint(20, 40, method="wilson")[1]
    assert result.loc[1, ["rate_low", "rate_high"]].tolist() == pytest.approx(ends)
    assert "unknown for 10 of 30 passing runs" in result["notes"][0]


def test_a_cell_whose_passes_all_lack_the_spending_has_no_rate():
    runs = one_run_each([True] * 4, [1, 2, None, None], model=["a", "a", "b", "b"])
    result = ws.pass_curve(runs, budgets=2)
    assert result["rate"].isna().tolist() == [False, True] and "no passing run has a value" in result["notes"][1]
    assert "Not shown (no data): b." in ws.plot.pass_curve(result, runs).caption


def test_errors_are_left_out_unless_all_runs_are_included():
    runs = pd.DataFrame({"task": [1, 2], "passed": [True, None], "cost_usd": [1, None], "error": [None, "429"]})
    assert [ws.pass_curve(runs, include=each)["rate"].item() for each in ("completed", "all")] == [1, 0.5]


def test_a_cap_hides_the_curve_only_above_what_its_failed_runs_spent():
    runs = one_run_each([True, True, False, False], [1, 3, 2, 1], limit=[None, "turns", "turns", None])
    result = ws.pass_curve(runs, budgets=[1, 2, 3])
    assert result[["n_capped", "rate", "rate_ceiling"]].to_numpy().tolist() == [[0, 0.25, 0.25]] * 2 + [[1, 0.5, 0.75]]
    assert set(result["capped_from"]) == {2} and (result["notes"].str.contains("a cap") == [False, False, True]).all()


def test_windtunnels_capped_failures_are_reported():
    data = ws.example("windtunnel")
    result = ws.pass_curve(data, by="condition")
    last = result.drop_duplicates("condition", keep="last")
    assert (last["n_capped"].sum(), last.loc[last["n_capped"] > 0, "n_failed"].sum()) == (36, 41)
    assert "cu-claude (27 of 28 failed runs" in findings(result) and "overtakes" not in findings(result)


def test_the_finding_says_where_curves_cross():
    cheap = one_run_each([True] * 50 + [False] * 50, 1, model="cheap")
    strong = one_run_each([True] * 90 + [False] * 10, 4, model="strong")
    result = ws.pass_curve(pd.concat([cheap, strong]), budgets=[1, 2, 5, 10])
    assert "strong overtakes cheap between 2 and 5 USD" in findings(result)


def test_the_figure_draws_every_step_and_refuses_other_data():
    runs = uneven_runs()
    result = ws.pass_curve(runs, budgets=0.25).query("model == 'b'")
    values = ws.plot.pass_curve(result, runs).values
    its = runs[runs["model"] == "b"]
    expected = [
        (its["passed"] & (its["cost_usd"] <= each)).groupby(its["task"]).mean().mean() for each in values["budget"]
    ]
    assert len(values) > 30 and values["rate"].tolist() == pytest.approx(expected)
    with pytest.raises(ws.OptionError, match="do not match"):
        ws.plot.pass_curve(result, runs.head(200))


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"spending": "cost"}, "Did you mean 'cost_usd'"),
        ({}, {"spending": ["cost_usd"]}, "one numeric column"),
        ({}, {"budgets": []}, "from 1 to 1,000 budgets"),
        ({}, {"budgets": [1, "2"]}, "finite number"),
        ({}, {"budgets": -1}, "finite number"),
        ({}, {"include": "passed"}, "always pass"),
        ({"cost_usd": np.nan}, {}, "No run has a value for cost_usd"),
        ({"cost_usd": -1}, {}, "negative"),
    ],
)
def test_bad_input_gets_a_message(change, options, message):
    with pytest.raises((ws.OptionError, ws.DataError), match=message):
        ws.pass_curve(uneven_runs().assign(**change), **options)
