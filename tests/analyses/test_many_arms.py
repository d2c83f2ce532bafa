"""Comparing and ranking more than two arms."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests

import webmcp_stats as ws
from webmcp_stats.results.declaration import declaration


@pytest.fixture(scope="module")
def board():
    """Six arms of rising cost, on 30 tasks in 6 sites with 2 models. A tenth of the runs are lost."""
    generator = np.random.default_rng(0)
    arm, task, model, _ = np.indices((6, 30, 2, 2)).reshape(4, -1)
    logs = generator.normal(8, 1, 30)[task] + model + 0.17 * arm + generator.normal(0, 0.5, len(arm))
    runs = pd.DataFrame({"condition": np.array(list("abcdef"))[arm], "task": task, "model": model, "site": task % 6})
    runs = runs.assign(tokens=np.exp(logs), passed=generator.random(len(arm)) < 0.9 - 0.1 * arm)
    return runs.assign(calls=np.floor(np.log2(runs.tokens / 300)).clip(0)).sample(frac=0.9, random_state=0)


def test_treatments_may_be_some_all_or_every_pair(board):
    def pairs(*arms):
        result = ws.compare(board, *arms, by=[], resamples=1)
        return (result.baseline + result.treatment).tolist()

    assert pairs("c", ["f", "a"]) == ["cf", "ca"]
    assert pairs("c") == ["ca", "cb", "cd", "ce", "cf"]
    assert pairs() == [old + new for old in "abcdef" for new in "abcdef" if old < new]


@pytest.mark.filterwarnings("ignore::webmcp_stats.ResultWarning")
@pytest.mark.parametrize("by", [[], ["model"], ["task", "model"]])
def test_each_pair_is_as_it_would_be_alone_and_all_are_one_family(board, by):
    options = {"by": by, "metric": ["tokens", "passed"], "resamples": 50}
    together = ws.compare(board, "b", ["a", "f"], correction="holm", **options)
    alone = ws.compare(board, "b", "f", correction="holm", **options)
    columns = [*by, "metric", "n_baseline", "n_excluded", "change_low", "mean_change_high", "p"]
    pd.testing.assert_frame_equal(together.query("treatment == 'f'")[columns].reset_index(drop=True), alone[columns])
    tested = together.dropna(subset="p")
    np.testing.assert_allclose(tested.p_adjusted, multipletests(tested.p, method="holm")[1])


@pytest.mark.filterwarnings("ignore::webmcp_stats.ResultWarning")
def test_discrete_holm_reaches_the_cells_of_every_pair(example):
    together = ws.compare(example, "baseline", correction="discrete-holm")
    baseline = example.runs.query("condition == 'baseline'")
    as_cells = pd.concat(
        pd.concat([baseline, example.runs.query("condition == @arm").assign(condition="new")]).assign(arm=arm)
        for arm in ("delta", "delta-rerun")
    )
    apart = ws.compare(as_cells, "baseline", "new", by=["arm", "task", "model"], correction="discrete-holm")
    np.testing.assert_allclose(together.p_adjusted, apart.p_adjusted)


def test_one_arm_cannot_be_compared(board):
    with pytest.raises(ws.OptionError, match="has 1 arm"):
        ws.compare(board.query("condition == 'a'"))


@pytest.mark.parametrize("analysis", [ws.compare, ws.rank])
def test_a_column_of_ids_is_refused_as_the_arms(analysis):
    with pytest.raises(ws.OptionError, match="1,001 arms"):
        analysis(pd.DataFrame({"condition": range(1001), "tokens": 1, "passed": True}))


def ranges_from(result, arms, low_is_best):
    found = result[result.significant]
    treatment_wins = (found.difference < 0) == low_is_best
    winners, losers = (np.where(treatment_wins == wins, found.treatment, found.baseline) for wins in (True, False))
    return [[1 + sum(losers == arm), len(arms) - sum(winners == arm)] for arm in arms]


@pytest.mark.parametrize("cluster", [None, "site"])
@pytest.mark.parametrize(
    ("metric", "best"), [("tokens", "low"), ("tokens", "high"), ("passed", "high"), ("calls", "low")]
)
def test_the_ranges_follow_from_comparing_every_pair_under_holm(board, metric, best, cluster):
    runs = board.query("not (condition == 'b' and model == 1) and not (condition == 'e' and task < 9)")
    result = ws.rank(runs, metric, best=best, cluster=cluster)
    pairs = ws.compare(runs, metric=metric, by=[], cluster=cluster, correction="holm", resamples=1)
    assert pairs.significant.any() and not pairs.significant.all()
    assert result[["rank_best", "rank_worst"]].to_numpy().tolist() == ranges_from(
        pairs, result.condition, best == "low"
    )
    assert result["rank"].is_monotonic_increasing and result["rank"].between(result.rank_best, result.rank_worst).all()


def test_the_estimates_are_those_of_the_other_analyses(board):
    runs = board.query("model == 0")
    ranked, rates = ws.rank(runs).set_index("condition").sort_index(), ws.pass_rates(runs)
    np.testing.assert_allclose(
        ranked[["estimate", "estimate_low", "estimate_high"]], rates[["rate", "rate_low", "rate_high"]]
    )
    row = ws.rank(runs, "tokens").set_index("condition").loc["a"]
    logs = np.log(runs.query("condition == 'a'").set_index("task").tokens).groupby("task").mean()
    assert row.estimate == pytest.approx(np.exp(logs.mean()))
    assert (row.estimate_low, row.estimate_high) == pytest.approx(
        np.exp(stats.ttest_1samp(logs, 0).confidence_interval())
    )


def test_an_arm_that_ran_only_the_easy_tasks_does_not_win_by_it():
    task = np.arange(100)
    runs = pd.concat(
        [
            pd.DataFrame({"condition": "all", "task": task, "passed": task < 50}),
            pd.DataFrame({"condition": "easy", "task": task[:50], "passed": task[:50] < 30}),
        ]
    )
    result = ws.rank(runs)
    assert result[["condition", "rank", "rank_worst", "tasks_shared"]].to_numpy().tolist() == [
        ["all", 1, 1, 50],
        ["easy", 2, 2, 50],
    ]
    assert "different tasks" in result.notes[0] and "can differ from that of the estimates" in ws.table(result).caption


def test_arms_of_one_task_are_ranked_by_the_exact_test():
    runs = pd.DataFrame(
        {"condition": np.repeat(list("abc"), 6), "tokens": [*range(1, 7), *range(2, 8), *range(20, 26)]}
    )
    result = ws.rank(runs, "tokens")
    assert result[["estimate", "rank", "rank_best", "rank_worst"]].to_numpy().tolist() == [
        [3.5, 1, 1, 2],
        [4.5, 2, 1, 2],
        [22.5, 3, 3, 3],
    ]


def test_tied_arms_share_a_rank_and_an_arm_without_runs_has_none():
    runs = pd.DataFrame({"condition": list("aabbccd"), "task": list("xyxyxyx"), "passed": [*[True] * 5, False, None]})
    result = ws.rank(runs)
    assert result["rank"].tolist() == [1, 1, 3, pd.NA] and result.rank_worst.max() == 3
    assert ws.rank(runs.head(2))["rank_worst"].tolist() == [1] and ws.rank(runs.head(0)).empty


def test_a_ranking_depends_on_neither_row_order_nor_other_rankings(board):
    whole = ws.rank(board, "tokens", by="model")
    pd.testing.assert_frame_equal(ws.rank(board.sort_index(), "tokens", by="model"), whole, check_exact=True)
    alone = ws.rank(board.query("model == 1"), "tokens", by="model")
    pd.testing.assert_frame_equal(
        whole.query("model == 1").reset_index(drop=True), pd.DataFrame(alone), check_exact=True
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "calls"}, "best='high' or best='low'"),
        ({"best": "top"}, "high, low"),
        ({"metric": ["a", "b"]}, "one metric"),
    ],
)
def test_a_ranking_that_cannot_be_made_says_why(board, options, message):
    with pytest.raises(ws.OptionError, match=message):
        ws.rank(board, **options)


def test_models_that_no_other_arm_shares_are_not_weighed_apart():
    mixed = {
        "condition": "mixed",
        "task": np.arange(40) // 4,
        "model": list("aaab") * 10,
        "passed": [True, True, True, False] * 10,
    }
    runs = pd.concat(
        [pd.DataFrame(mixed), pd.DataFrame({"condition": "plain", "task": range(10), "model": "c", "passed": False})]
    )
    result = ws.rank(runs)
    assert (result.estimate[0], result.notes[0]) == (0.75, "")
    assert ws.compare(runs, "plain", metric="passed", by=[]).difference[0] == 0.75


def test_terminal_benchs_leaders_and_trailers(corpus):
    with warnings.catch_warnings(action="ignore", category=ws.ResultWarning):
        result = ws.rank(ws.load(corpus / "terminal-bench/results/{condition}/"))
    published = pd.read_csv(corpus / "terminal-bench/published.csv").sort_values("accuracy", ascending=False)
    assert result.condition.tolist() == published.submission.tolist()
    assert result.estimate.tolist() == published.accuracy.tolist()
    assert result.rank_best.tolist() == [1, 1, 2, 3, 5, 5] and result.rank_worst.tolist() == [2, 3, 4, 4, 6, 6]


def test_an_estimate_weighs_shared_models_as_its_test_does():
    runs = pd.MultiIndex.from_product(
        [["a", "b"], range(20), ["good", "bad"], range(4)], names=["condition", "task", "model", "repeat"]
    )
    runs = runs.to_frame(index=False).query("not (condition == 'b' and model == 'bad' and repeat > 0)")
    assert ws.rank(runs.assign(passed=runs.model == "good")).estimate.tolist() == [0.5, 0.5]


def test_a_ranking_of_arms_with_different_models_claims_no_best_estimate(board):
    result = ws.rank(board.query("not (condition == 'c' and model == 1)"), "tokens")
    finding = next(iter(declaration("rank").findings(result, None))).text
    assert result.estimate.idxmin() > 0 and "comes first" in finding and "order can differ" in finding
