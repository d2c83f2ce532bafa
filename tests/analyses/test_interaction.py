"""`interaction` against SciPy's t tests on changes that pandas computes."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests

import webmcp_stats as ws


def made_up(models="ab", tasks=12, seed=0):
    """Each task has 2 to 4 runs in each arm."""
    generator = np.random.default_rng(seed)
    cells = pd.MultiIndex.from_product(
        [list(models), range(tasks), ["old", "new"]], names=["model", "task", "condition"]
    )
    runs = cells.repeat(generator.integers(2, 5, len(cells))).to_frame(index=False)
    return runs.assign(
        tokens=generator.lognormal(7 + runs["task"] % 3, 0.5),
        score=generator.random(len(runs)),
        passed=generator.random(len(runs)) < 0.6,
        tier=np.where(runs["task"] < 4, "easy", "hard"),
        site=runs["task"] // 2,
    )


def changes(runs, values, across="model"):
    """Each task's change, with a column for each group."""
    means = values.groupby([runs[name] for name in (across, "task", "condition")]).mean().unstack()
    return (means["new"] - means["old"]).unstack(0)


def assert_agrees(row, test, estimate="ratio"):
    back = np.exp if estimate == "ratio" else np.asarray
    assert row["p"] == pytest.approx(test.pvalue)
    assert [row[f"{estimate}_low"], row[f"{estimate}_high"]] == pytest.approx(back(test.confidence_interval()))


def test_models_are_compared_by_paired_t_and_corrected_by_holm():
    runs = made_up("abc")
    result, logs = ws.interaction(runs, "old", "new"), changes(runs, np.log(runs["tokens"]))
    assert result[["first", "second"]].to_numpy().tolist() == [["a", "b"], ["a", "c"], ["b", "c"]]
    for row in result.to_dict("records"):
        assert_agrees(row, stats.ttest_rel(logs[row["second"]], logs[row["first"]]))
    assert result["p_adjusted"].tolist() == pytest.approx(multipletests(result["p"], method="holm")[1])
    each = ws.overall(runs, "old", "new", by="model")["change"]
    assert result.loc[0, ["change_first", "change_second"]].tolist() == pytest.approx(each[:2].tolist())


def test_groups_of_different_tasks_are_compared_by_welchs_t():
    runs = made_up("a")
    row, logs = ws.interaction(runs, "old", "new", across="tier").iloc[0], changes(runs, np.log(runs["tokens"]), "tier")
    assert_agrees(row, stats.ttest_ind(logs["hard"].dropna(), logs["easy"].dropna(), equal_var=False))
    assert (row["tasks_first"], row["tasks_second"], row["paired"]) == (4, 8, False)


def test_tasks_of_the_same_name_in_two_suites_are_not_paired():
    runs = made_up().rename(columns={"model": "suite"})
    logs = changes(runs, np.log(runs["tokens"]), "suite")
    row = ws.interaction(runs, "old", "new", across="suite").iloc[0]
    assert_agrees(row, stats.ttest_ind(logs["b"], logs["a"], equal_var=False))


def test_a_score_is_compared_by_its_difference():
    runs = made_up()
    row, scores = ws.interaction(runs, "old", "new", metric="score").iloc[0], changes(runs, runs["score"])
    assert_agrees(row, stats.ttest_rel(scores["b"], scores["a"]), "difference")
    assert np.isnan(row["ratio"])


def test_a_rate_has_the_plain_estimate_and_a_slightly_wider_interval():
    runs = made_up(tasks=60)
    row, rates = ws.interaction(runs, "old", "new", metric="passed").iloc[0], changes(runs, runs["passed"])
    plain = np.ptp(stats.ttest_rel(rates["b"], rates["a"]).confidence_interval())
    assert row["difference"] == pytest.approx((rates["b"] - rates["a"]).mean())
    assert plain < row["difference_high"] - row["difference_low"] < 1.05 * plain


def test_rates_that_never_vary_still_have_an_interval():
    row = ws.interaction(made_up(tasks=20).assign(passed=True), "old", "new", metric="passed").iloc[0]
    assert (row["p"], row["difference_high"]) == pytest.approx((1, stats.t.ppf(0.975, 19) * np.sqrt(2) / 20))


def test_clusters_are_the_units():
    runs = made_up()
    sites = changes(runs, np.log(runs["tokens"])).groupby(lambda task: task // 2).mean()
    assert_agrees(ws.interaction(runs, "old", "new", cluster="site").iloc[0], stats.ttest_rel(sites["b"], sites["a"]))


def test_a_cluster_that_holds_tasks_of_both_groups_pairs_them():
    runs = made_up("a").assign(tier=lambda runs: runs["task"] % 2)
    sites = changes(runs, np.log(runs["tokens"]), "tier").groupby(lambda task: task // 2).mean()
    row = ws.interaction(runs, "old", "new", across="tier", cluster="site").iloc[0]
    assert_agrees(row, stats.ttest_rel(sites[1], sites[0]))


def test_with_one_task_the_runs_are_the_units():
    runs = made_up(tasks=1)
    arms = np.log(runs["tokens"]).groupby([runs["model"], runs["condition"]])
    variances = arms.var() / arms.size()
    difference = arms.mean() @ [-1, 1, 1, -1]  # a new, a old, b new, b old
    freedom = variances.sum() ** 2 / (variances**2 / (arms.size() - 1)).sum()
    row = ws.interaction(runs.drop(columns="task"), "old", "new").iloc[0]
    assert row["ratio"] == pytest.approx(np.exp(difference))
    assert row["p"] == pytest.approx(2 * stats.t.sf(abs(difference) / np.sqrt(variances.sum()), freedom))


def test_tasks_and_groups_without_a_partner_are_left_out_and_named():
    runs = made_up("abc").query("not (model == 'b' and task < 2) and not (model == 'c' and condition == 'new')")
    row, logs = ws.interaction(runs, "old", "new").iloc[0], changes(runs, np.log(runs["tokens"]))[2:]
    assert_agrees(row, stats.ttest_rel(logs["b"], logs["a"]))
    assert "2 tasks were excluded (in one group only)" in row["notes"] and "of another model: c" in row["notes"]


def test_many_zeros_in_one_group_change_the_scale_of_its_pairs_only():
    runs = made_up("abc")
    result = ws.interaction(
        runs.assign(tokens=runs["tokens"].mask((runs["model"] == "c") & (runs["task"] < 6), 0)), "old", "new"
    )
    assert result["statistic"].tolist() == ["geometric mean", "mean", "mean"]
    assert result["ratio"][0] == ws.interaction(runs, "old", "new")["ratio"][0]


@pytest.mark.parametrize(("tasks", "p", "is_bounded"), [(3, 0.25, False), (8, 2 / 2**8, True)])
def test_identical_differences_get_the_sign_test(tasks, p, is_bounded):
    runs = made_up(tasks=tasks)
    runs["tokens"] = np.where((runs["model"] == "b") & (runs["condition"] == "new"), 200, 100)
    row = ws.interaction(runs, "old", "new").iloc[0]
    assert (row["ratio"], row["p"], np.isfinite(row["ratio_high"])) == (pytest.approx(2), p, is_bounded)


def test_each_by_cell_is_analysed_alone_whatever_the_order_of_the_rows():
    runs = made_up("abc")
    together = ws.interaction(runs.sample(frac=1, random_state=1), "old", "new", by="tier")
    alone = ws.interaction(runs[runs["tier"] == "hard"], "old", "new")
    np.testing.assert_allclose(together[["ratio", "p"]].tail(3), alone[["ratio", "p"]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"across": "modle"}, "Did you mean 'model'"),
        ({"across": "condition"}, "both `across` and `on`"),
        ({"across": "site", "cluster": "site"}, "both `across` and `cluster`"),
        ({"across": "tier", "by": "task"}, "needs two values of 'tier'"),
        ({"correction": "discrete-holm"}, "Unknown correction"),
    ],
)
def test_bad_options_get_a_message(options, message):
    with pytest.raises(ws.OptionError, match=message):
        ws.interaction(made_up(), "old", "new", **options)


def test_arms_that_are_named_after_their_models_get_advice():
    with pytest.raises(ws.OptionError, match="common names with `relabel`"):
        ws.interaction(ws.example("windtunnel"), "cu-claude", "wm-claude")
