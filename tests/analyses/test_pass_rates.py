from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from samples import compare_one, compare_pooled, reference
from scipy import stats
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint

import webmcp_stats as ws


def rates(by_task, **options):
    runs = [(task, bool(passed)) for task, outcomes in enumerate(by_task) for passed in outcomes]
    return ws.pass_rates(pd.DataFrame(runs, columns=["task", "passed"]), **options).iloc[0]


@pytest.mark.parametrize("case", reference("other")["wilson"], ids=lambda case: case["name"])
def test_independent_runs_get_wilsons_interval(case):
    outcomes = np.arange(case["n"]) < case["successes"]
    for by_task in ([outcomes], outcomes[:, None]):
        row = rates(by_task, confidence=case["level"])
        assert [row.rate_low, row.rate_high] == pytest.approx(case["ci"], abs=1e-12)
    row = ws.summarize(pd.DataFrame({"passed": outcomes}), "passed", confidence=case["level"]).iloc[0]
    assert [row.mean_low, row.mean_high] == pytest.approx(case["ci"], abs=1e-12)


@pytest.mark.parametrize("solved", [0, 13, 20])
def test_identical_repeats_are_no_surer_than_one(solved):
    once, often = (rates([[task < solved] * repeats for task in range(20)]) for repeats in (1, 25))
    assert (often.rate_low, often.rate_high) == pytest.approx((once.rate_low, once.rate_high))
    assert often.rate_high - often.rate_low > 0.15


def test_repeats_that_vary_do_add_certainty():
    varied, identical = rates([[0, 1] * 10] * 20), rates([[0] * 20, [1] * 20] * 10)
    assert varied.rate_high - varied.rate_low < 0.5 * (identical.rate_high - identical.rate_low)


@pytest.mark.parametrize("k", [1, 2, 3])
def test_pass_at_k_and_pass_hat_k_average_over_every_draw(k):
    by_task = [[1, 0, 1, 1], [0, 0, 1], [1, 1, 1, 1, 0], [0, 0, 0]]
    row = rates(by_task, k=k)
    for column, rule in (("pass_at_k", any), ("pass_hat_k", all)):
        expected = np.mean([np.mean([rule(draw) for draw in combinations(task, k)]) for task in by_task])
        assert row[column] == pytest.approx(expected)


def test_solving_takes_a_majority_and_k_defaults_to_the_fewest_runs():
    row = rates([[1, 0], [1, 1, 0], [0, 0, 1]])
    assert (row.tasks, row.tasks_solved, row.k) == (3, 1, 2)


def test_errors_are_always_shown():
    runs = pd.DataFrame({"task": list("aabb"), "passed": [True, None, None, None], "error": [None, "x", "x", "x"]})
    completed, everything = (ws.pass_rates(runs, k=2, include=each).iloc[0] for each in ("completed", "all"))
    assert (completed.rate, completed.n, completed.n_errors) == (1, 1, 3) and np.isnan(completed.pass_hat_k)
    assert (everything.rate, everything.n_errors) == (0.25, 3) and "3 runs were counted as failing" in everything.notes


def test_spending_counts_failed_runs_and_unknown_is_not_zero():
    runs = pd.DataFrame({"passed": [True, False, True], "tokens": [10, 50, 20], "cost_usd": [1, None, 1]})
    row = ws.pass_rates(runs).iloc[0]
    assert (row.tokens_per_pass, row.cost_per_run, row.n_tokens_unknown, row.n_cost_unknown) == (40, 1, 0, 1)
    assert "1 of 3 runs with no value for cost_usd" in row.notes


def test_spending_is_that_of_the_runs_that_have_it():
    generator = np.random.default_rng(0)
    runs = pd.DataFrame({"condition": np.arange(90) % 3, "task": np.arange(90) // 9})
    runs = runs.assign(passed=generator.random(90) < 0.6, tokens=generator.lognormal(8, 1, 90))
    runs["tokens"] = runs["tokens"].mask((runs["condition"] == 2) | (runs["task"] == 4) | (runs.index % 7 == 0))
    result, of_known = ws.pass_rates(runs), ws.pass_rates(runs.dropna())
    pd.testing.assert_frame_equal(result.filter(like="tokens_per")[:2], of_known.filter(like="tokens_per"))
    assert result["rate"].tolist() == pytest.approx(runs.groupby("condition")["passed"].mean().tolist())
    assert result.filter(like="tokens_per").iloc[2].isna().all() and "no run has a value" in result["notes"][2]


def test_tasks_weigh_equally_however_often_they_ran():
    runs = pd.DataFrame({"task": ["hard"] * 10 + ["easy"] * 2, "passed": [True] + [False] * 9 + [True] * 2})
    result = ws.pass_rates(runs.assign(tokens=[30] * 10 + [10] * 2))
    assert result.loc[0, ["rate", "rate_of_runs", "tokens_per_run"]].tolist() == pytest.approx([0.55, 0.25, 20])
    assert (
        result.tokens_per_pass[0] == pytest.approx(20 / 0.55) and ws.summarize(runs, "passed", by=[])["mean"][0] == 0.55
    )
    assert all(text in ws.table(result).to_text() for text in ("55.0%", "25.0%", "tasks with more runs count for more"))


def test_one_k_serves_the_whole_table():
    runs = pd.DataFrame({"condition": list("aaaaabb"), "passed": [True, False] * 3 + [True]})
    assert ws.pass_rates(runs).k.tolist() == [2, 2]


def test_several_k_give_a_row_each_that_equals_asking_for_it_alone():
    data = ws.example("windtunnel")
    several = ws.pass_rates(data, k=[3, 1, 2])
    assert several.k.tolist() == [1, 2, 3] * 4
    for k in (1, 2, 3):
        alone = ws.pass_rates(data, k=k)
        pd.testing.assert_frame_equal(
            several[several.k == k].reset_index(drop=True)[alone.columns], pd.DataFrame(alone)
        )
    for name in ("pass_at_k", "pass_hat_k", "tokens_per_run", "cost_per_run", "tokens_per_pass", "cost_per_pass"):
        assert several[name].between(several[f"{name}_low"], several[f"{name}_high"]).all()
    first = several[several.k == 1]
    np.testing.assert_allclose(first[["pass_at_k_low", "pass_hat_k_high"]], first[["rate_low", "rate_high"]])


@pytest.mark.parametrize("k", [0, [], [1, 2.5], "3"])
def test_a_wrong_k_is_refused(k):
    with pytest.raises(ws.OptionError, match="whole number"):
        rates([[1]], k=k)


def test_in_one_task_the_interval_of_pass_hat_k_follows_from_wilsons():
    row, wilson = rates([[1] * 14 + [0] * 6], k=3), stats.binomtest(14, 20).proportion_ci(method="wilson")
    assert (row.pass_hat_k_low, row.pass_hat_k_high) == pytest.approx((wilson.low**3, wilson.high**3))
    assert row.pass_at_k_low == pytest.approx(1 - (1 - wilson.low) ** 3)


def test_spending_per_pass_allows_for_the_rate_even_if_every_run_passed():
    row = ws.pass_rates(pd.DataFrame({"passed": [True] * 5, "tokens": 100})).iloc[0]
    assert (row.tokens_per_pass_low, row.tokens_per_pass_high) == pytest.approx((100, 100 / row.rate_low))


def test_clusters_that_always_agree_are_worth_one_task_each():
    site = np.arange(20).repeat(5)
    runs = pd.DataFrame({"site": site, "task": np.arange(100), "passed": site < 12})
    row, trials = (
        ws.pass_rates(runs, cluster="site").iloc[0],
        19 * 100 / 99 * (stats.norm.ppf(0.975) / stats.t.ppf(0.975, 19)) ** 2,
    )
    assert (row.rate_low, row.rate_high) == pytest.approx(proportion_confint(0.6 * trials, trials, method="wilson"))


def test_the_rate_with_errors_is_shown_whenever_errors_were_left_out():
    runs = pd.DataFrame({"passed": [True, True, True, None], "error": [None, None, None, "timeout"]})
    result = ws.pass_rates(runs)
    assert (result.rate[0], result.rate_with_errors[0]) == (1, 0.75) and "Rate if errors fail" in ws.table(
        result
    ).to_text()
    for no_errors_left_out in (ws.pass_rates(runs, include="all"), ws.pass_rates(runs.head(3))):
        assert "Rate if errors fail" not in ws.table(no_errors_left_out).to_text()


@pytest.mark.parametrize(
    ("stated", "reason"),
    [(0.75, None), (2 / 3, "divides passes by runs"), (0.5, "errors as failures"), (0.9, "another way")],
)
def test_a_logs_own_accuracy_is_shown_with_the_reason_where_ours_differs(stated, reason):
    runs = pd.DataFrame({"task": list("aabb"), "passed": [True, False, True, None], "error": [None, None, None, "x"]})
    runs = runs.assign(stated_accuracy=stated, stated_runs=4)
    text = " ".join(ws.table(ws.pass_rates(runs)).to_text().split())
    assert ("Rate in the log" in text and reason in text) if reason else "Rate in the log" not in text
    assert ws.pass_rates(runs, by="task").stated_rate.isna().all()


def test_partial_credit_is_no_verdict():
    with pytest.raises(ws.DataError, match="score"):
        ws.pass_rates(pd.DataFrame({"passed": [0.5, 0.5]}))


@pytest.mark.parametrize(("old", "new"), [(3, 9), (0, 10), (10, 10)])
def test_a_difference_of_rates_has_newcombes_interval(old, new):
    row = compare_one(np.arange(10) < old, np.arange(10) < new, "passed")
    expected = confint_proportions_2indep(new, 10, old, 10, method="newcomb")
    assert (row.difference, row.difference_low, row.difference_high) == pytest.approx(((new - old) / 10, *expected))


def test_the_change_of_a_rate_excludes_zero_exactly_when_the_difference_does():
    for new in range(1, 21):
        row = compare_one(np.arange(20) < 8, np.arange(20) < new, "passed")
        assert (
            np.sign([row.change_low, row.change_high]).tolist()
            == np.sign([row.difference_low, row.difference_high]).tolist()
        )


def test_two_perfect_arms_are_not_thereby_equivalent():
    row = compare_pooled([([True] * 5, [True] * 5)] * 10, "passed", margin=0.05)
    assert (row.p, row.verdict) == (1, "inconclusive")


def test_tau_benchs_published_row(corpus):
    data = ws.load(
        corpus / "logs/tau_bench/gpt-4o-airline-outcomes.csv", columns={"task": "task_id", "passed": "reward"}
    )
    assert [round(ws.pass_rates(data, k=k).pass_hat_k[0], 3) for k in (1, 2, 3, 4)] == [0.420, 0.273, 0.220, 0.200]
