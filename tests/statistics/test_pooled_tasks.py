from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import arms, compare_pooled, compared, reference, tasks
from scipy import stats

import webmcp_stats as ws
from webmcp_stats.stats.bootstrap import Resamples, Resampling
from webmcp_stats.stats.tasks import Tasks

few_runs = st.lists(st.integers(1, 4), min_size=1, max_size=3)
few_tasks = st.lists(st.tuples(few_runs, few_runs), min_size=2, max_size=3)


@pytest.mark.parametrize("case", reference("other")["signed_rank"], ids=lambda case: case["name"])
def test_signed_rank_matches_r(case):
    pairs = [([99, 100, 150], [100 + difference] * 3) for difference in case["d"]]
    for alternative in ("two-sided", "greater", "less"):
        row = compare_pooled(pairs, test="signed-rank", alternative=alternative, resamples=10)
        assert row.p == pytest.approx(case["wilcoxon"][f"p_{alternative.replace('-', '_')}"], rel=1e-9, abs=0)
    assert row.method.startswith("exact signed-rank test on per-task medians, with the task as the unit")
    assert (row.tasks_lower, row.tasks_higher) == (sum(d < 0 for d in case["d"]), sum(d > 0 for d in case["d"]))


@pytest.mark.parametrize("case", reference("other")["mcnemar_exact"], ids=lambda case: case["name"])
def test_one_outcome_per_task_gets_mcnemars_test(case):
    pairs = [([False], [True])] * case["b"] + [([True], [False])] * case["c"] + [([True], [True])] * 2
    assert compare_pooled(pairs, "passed", test="signed-rank").p == pytest.approx(case["p_two_sided"], rel=1e-9, abs=0)


def test_differences_that_differ_only_by_rounding_are_tied():
    exact = [([1], [3]), ([0], [2]), ([5], [3]), ([4], [7]), ([6], [8])]
    tenths = [([old[0] / 10], [new[0] / 10]) for old, new in exact]
    assert compare_pooled(tenths, test="signed-rank").p == compare_pooled(exact, test="signed-rank").p


def test_many_tasks_get_a_named_approximation():
    differences = np.random.default_rng(0).integers(-20, 23, 1200)
    row = compare_pooled([([100], [100 + each]) for each in differences], test="signed-rank", resamples=10)
    assert row.method.startswith("normal approximation")
    assert row.p == pytest.approx(stats.wilcoxon(differences, correction=True).pvalue, rel=1e-9)


@given(few_tasks)
def test_the_stratified_test_matches_every_exchange_within_tasks(pairs):
    each_task = [[sum(pick) for pick in combinations(stats.rankdata(x + y), len(x))] for x, y in pairs]
    sums = np.array([sum(choice) for choice in product(*each_task)])
    row = compare_pooled(pairs, test="stratified", alternative="greater")
    assert row.p == pytest.approx((sums <= sums[0]).mean(), rel=1e-9)


@given(few_tasks)
def test_intervals_match_every_resample_of_the_tasks(pairs):
    differences = sorted(
        np.median(sum((y for _, y in drawn), [])) - np.median(sum((x for x, _ in drawn), []))  # noqa: RUF017
        for drawn in product(pairs, repeat=len(pairs))
    )
    tail = stats.norm.cdf(np.sqrt(len(pairs) / (len(pairs) - 1)) * stats.t.ppf(0.3, len(pairs) - 1))
    cut = int(tail * len(differences))
    row = compare_pooled(pairs, test="signed-rank", confidence=0.4)
    assert (row.difference_low, row.difference_high) == (differences[cut], differences[-1 - cut])


@pytest.mark.parametrize(("task_count", "most_runs"), [(9, 4), (60, 30), (12, 900)])
def test_resampled_medians_match_repeating_each_tasks_runs(task_count, most_runs):
    generator = np.random.default_rng(0)
    task = np.repeat(np.arange(task_count), generator.integers(1, most_runs, task_count))
    values = np.round(generator.normal(task % 7, 2), 1)
    resamples = Resamples(task_count, Resampling(0.95, 50, 0))
    ours = Tasks.from_rows(values, np.zeros_like(task), task, 1).resampled_medians(np.array([0]), resamples)[0]
    counts = np.concatenate(list(resamples.counts())).astype(int)
    np.testing.assert_array_equal(ours, [np.median(np.repeat(values, row[task])) for row in counts])


def test_the_standard_error_is_that_of_the_task_means():
    runs = pd.DataFrame({"task": np.repeat(list("abcd"), 3), "score": np.repeat([1.0, 1, 0, 0], 3)})
    row = ws.summarize(runs, "score", by=[], interval="t").iloc[0]
    assert (row.mean_high - row["mean"]) / stats.t.ppf(0.975, 3) == pytest.approx(0.2887, abs=1e-4)


def test_identical_repeats_add_no_certainty():
    pairs = [([10 + task], [12 + 2 * task]) for task in range(12)]
    once, often = compare_pooled(pairs), compare_pooled([(x * 25, y * 25) for x, y in pairs])
    assert once[["p", "change_low", "change_high"]].tolist() == often[["p", "change_low", "change_high"]].tolist()


def test_a_task_that_one_arm_lacks_is_counted_and_left_out():
    row = compare_pooled([([1, 2], [3]), ([4], [6]), ([900, 900, 900], [])])
    assert (row.tasks, row.tasks_unpaired, row.n_excluded, row.median_baseline) == (2, 1, 3, 2)
    assert "1 task was excluded (in one arm only)" in row.notes


def test_a_change_that_comes_from_the_mix_of_tasks_earns_no_verdict():
    pairs = [([100 * task] * (9 if task < 6 else 1), [90 * task] * (1 if task < 6 else 9)) for task in range(1, 11)]
    row = compare_pooled(pairs, test="stratified", margin=0.05)
    assert (row.tasks_lower, row.verdict) == (10, "inconclusive") and "unevenly" in row.notes
    row = compare_pooled(pairs, margin=0.05)
    assert (row.change, row.mean_change, row.verdict) == (pytest.approx(-0.1), pytest.approx(-0.1), "lower")


def test_the_signed_rank_test_gives_no_p_where_a_task_has_uneven_repeats():
    pairs = [([task, task + 1], [2 * task] * 2) for task in range(2, 12)]
    assert compare_pooled(pairs, test="signed-rank").p == 2 / 2**10
    row = compare_pooled([*pairs, ([1, 2], [3])], test="signed-rank", margin=0.01)
    assert np.isnan(row.p) and not row.significant and row.verdict == "inconclusive" and "no p" in row.notes


@pytest.mark.parametrize("test", ["signed-rank", "stratified"])
def test_rank_tests_give_no_p_where_the_arms_mix_models_differently(test):
    runs = tasks([([1, 2, 30], [1, 20, 30])] * 8)
    models = np.where(runs["tokens"] > 10, "large", "small")
    assert compared(runs, by=[], test=test).p.notna().all()
    assert compared(runs.assign(model=models), by=[], test=test).p.isna().all()


@pytest.mark.parametrize("option", [{"statistic": "mean"}, {"cluster": "task"}])
def test_rank_tests_refuse_options_that_they_cannot_honour(option):
    with pytest.raises(ws.OptionError, match="Leave `test` at its default"):
        compare_pooled([([1], [2])] * 2, test="signed-rank", **option)


def test_suites_keep_tasks_of_one_name_apart():
    runs = pd.concat([tasks([([1, 2], [3, 4])]).assign(suite=suite) for suite in "ab"])
    assert compared(runs)[["suite", "n_baseline"]].to_numpy().tolist() == [["a", 2], ["b", 2]]
    assert compared(runs, by=[]).tasks[0] == 2


def test_suites_stay_apart_where_there_are_no_tasks():
    runs = pd.concat([arms([1, 2], [3, 4], suite=suite) for suite in "ab"])
    assert compared(runs).suite.tolist() == ["a", "b"] and compared(runs, by=[]).tasks[0] == 2


def test_a_suite_per_condition_does_not_split_the_cells():
    runs = tasks([([1, 2], [3, 4])])
    assert compared(runs.assign(suite=runs["condition"])).p.notna().tolist() == [True]
