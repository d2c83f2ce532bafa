"""`scope="these-tasks"`, against formulas written out with pandas and SciPy."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import webmcp_stats as ws

SCOPE = "these-tasks"


def experiment(tasks=4, repeats=(3, 5), models=("m",), seed=0):
    generator = np.random.default_rng(seed)
    rows = [
        (arm, f"t{task}", model, repeat, (task + 1) * factor * generator.lognormal(0, 0.3), generator.random() < 0.7)
        for (arm, factor), count in zip({"old": 100, "new": 80}.items(), repeats, strict=True)
        for task in range(tasks)
        for model in models
        for repeat in range(count)
    ]
    return pd.DataFrame(rows, columns=["condition", "task", "model", "repeat", "tokens", "passed"])


def welch(runs, values):
    """The difference of the arms' means over tasks and models, its standard error and its degrees of freedom."""
    cells = values.groupby([runs["condition"], runs["task"], runs["model"]]).agg(["mean", "var", "size"])
    parts = cells["var"] / cells["size"] / len(cells.loc["old"]) ** 2
    difference = cells.loc["new", "mean"].mean() - cells.loc["old", "mean"].mean()
    return difference, np.sqrt(parts.sum()), parts.sum() ** 2 / (parts**2 / (cells["size"] - 1)).sum()


@pytest.mark.parametrize("models", [("m",), ("m", "n")])
def test_the_typical_change_is_welchs_t_summed_over_tasks(models):
    runs = experiment(repeats=(4, 5), models=models)
    difference, error, freedom = welch(runs, np.log(runs["tokens"]))
    row = ws.overall(runs, "old", "new", scope=SCOPE).iloc[0]
    assert row["p"] == pytest.approx(2 * stats.t.sf(abs(difference) / error, freedom))
    assert [row["change_low"], row["change_high"]] == pytest.approx(
        np.expm1(stats.t.interval(0.95, freedom, difference, error))
    )
    assert (row["scope"], row["test_name"]) == (SCOPE, "welch-t")


def test_the_change_in_the_mean_takes_the_weaker_of_two_scales():
    runs = experiment(repeats=(4, 4))
    means = runs.groupby("condition")["tokens"].mean()
    cells = runs.groupby(["condition", "task"])["tokens"].agg(["mean", "var"])
    typical = (cells["var"] / cells["mean"] ** 2).groupby("condition").transform("mean") * cells["mean"] ** 2
    linear = np.maximum(cells["var"], (3 * cells["var"] + typical) / 4) / 4 / 4**2
    below = runs.groupby(["condition", "task"])["tokens"].agg(lambda x: (np.minimum(x - x.median(), 0) ** 2).mean())

    def distribution(estimate, level):
        parts, lower = (each.div(level**2, level="condition") for each in (linear, below))
        freedom = max(parts.sum() ** 2 / (parts**2 / 3).sum(), lower.sum() ** 2 / (lower**2 / 5).sum() - 2)
        return stats.t(freedom, estimate, np.sqrt(parts.sum()))

    of_difference = distribution(means["new"] - means["old"], means**0)
    of_log_ratio = distribution(np.log(means["new"] / means["old"]), means)
    row = ws.compare(runs, "old", "new", scope=SCOPE, statistic="mean").iloc[0]
    assert row["p"] == pytest.approx(2 * max(of_difference.sf(0), of_log_ratio.sf(0)))
    assert row["change_high"] >= np.expm1(of_log_ratio.ppf(0.975)) - 1e-12
    at_p = ws.compare(runs, "old", "new", scope=SCOPE, statistic="mean", confidence=1 - row["p"]).iloc[0]
    assert at_p["change_high"] == pytest.approx(0, abs=1e-9)


def test_one_costly_run_gives_the_mean_the_upper_limit_of_a_poisson_count():
    """Of 400 runs, one costs 20 runs more than the others. A score interval puts such a count at up to 5.67."""
    runs = experiment(tasks=20, repeats=(20, 20)).assign(tokens=100.0)
    runs.loc[runs.index[-1], "tokens"] += 2000
    row = ws.compare(runs, "old", "new", scope=SCOPE, statistic="mean").iloc[0]
    z = stats.norm.ppf(0.975)
    most_runs = 1 + z**2 / 2 + z * np.sqrt(1 + z**2 / 4)
    assert row["change_high"] == pytest.approx(most_runs * 20 / 400, rel=0.01)


@pytest.mark.parametrize("seed", range(5))
def test_p_and_the_interval_of_the_mean_agree_when_the_cheaper_arm_has_costly_runs(seed):
    runs = experiment(tasks=10, repeats=(5, 5), seed=seed)
    runs.loc[runs["condition"] == "new", "tokens"] *= np.where(np.arange(50) % 20 == 3, 4, 0.8)
    p = ws.compare(runs, "old", "new", scope=SCOPE, statistic="mean")["p"].item()
    at_p = ws.compare(runs, "old", "new", scope=SCOPE, statistic="mean", confidence=1 - p).iloc[0]
    assert at_p["change_high"] == pytest.approx(0, abs=1e-8)


def quiet_experiment(factor):
    """Three equally costly tasks whose three repeats differ by a token or two."""
    runs = experiment(tasks=3, repeats=(3, 3))
    return runs.assign(tokens=(10_000 + runs["repeat"]) * np.where(runs["condition"] == "new", factor, 1))


@pytest.mark.parametrize("statistic", ["typical", "mean"])
def test_repeats_that_hardly_vary_allow_for_one_unseen_costly_run(statistic):
    factor = np.exp(stats.norm.ppf(0.975) * np.log(1.5) / 9)
    runs = quiet_experiment(0.5)
    row = ws.compare(runs, "old", "new", scope=SCOPE, statistic=statistic).iloc[0]
    assert [row["change_low"], row["change_high"]] == pytest.approx([0.5 / factor - 1, 0.5 * factor - 1])
    assert row["difference_high"] == pytest.approx(10_001 * row["change_high"])
    old = ws.rank(runs, "tokens", scope=SCOPE).set_index("condition").loc["old"]
    assert [old["estimate_low"], old["estimate_high"]] == pytest.approx([10_001 / factor, 10_001 * factor])


def test_that_allowance_does_not_hide_a_small_but_consistent_saving():
    runs = quiet_experiment(0.98)
    row = ws.compare(runs, "old", "new", scope=SCOPE).iloc[0]
    assert row["p"] < 1e-6
    assert row["change_low"] < -0.1 < row["change_high"] < 0
    assert "the interval was widened" in row["notes"]
    assert "it ends at 0" in row["notes"]
    assert "widened" not in ws.compare(experiment(), "old", "new", scope=SCOPE)["notes"].item()
    assert ws.decide(runs, "old", "new", improve="tokens", scope=SCOPE)["decision"].item() == "adopt"


def test_nine_quiet_runs_cannot_show_that_spending_rose_by_less_than_5_percent():
    result = ws.decide(quiet_experiment(1.0), "old", "new", protect={"tokens": 0.05}, scope=SCOPE).iloc[0]
    assert result["decision"] == "undecided"
    assert result["more_repeats"] == 3  # the interval reaches 4.5% at 18 runs, and 5.4% at 15


def test_a_rate_has_the_adjusted_wald_interval():
    runs = experiment()
    cells = runs.groupby(["condition", "task"])["passed"].agg(["sum", "size"])
    size = cells["size"] + 2 / 4
    rate = (cells["sum"] + 1 / 4) / size
    difference, error = rate["new"].mean() - rate["old"].mean(), np.sqrt((rate * (1 - rate) / (size - 1)).sum()) / 4
    row = ws.compare(runs, "old", "new", metric="passed", scope=SCOPE).iloc[0]
    assert [row["difference_low"], row["difference_high"]] == pytest.approx(
        stats.norm.interval(0.95, difference, error)
    )
    assert row["p"] == pytest.approx(2 * stats.norm.sf(abs(difference) / error))


@pytest.mark.parametrize("metric", ["tokens", "passed"])
@pytest.mark.parametrize("repeats", [(1, 1), (2, 5)])
def test_too_few_repeats_give_no_p_and_say_why(metric, repeats):
    runs = experiment(repeats=repeats)
    with pytest.warns(ws.ResultWarning, match="No comparison could be tested"):
        row = ws.compare(runs, "old", "new", metric=metric, scope=SCOPE, margin=0.5).iloc[0]
    assert row[["p", "difference_low", "change_low", "change_high", "mean_change_high"]].isna().all()
    assert row["verdict"] == "inconclusive"
    assert "at least 3 repeats" in row["notes"]
    ranking = ws.rank(runs, metric, scope=SCOPE)
    assert ranking["rank_best"].tolist() == [1, 1]
    assert "at least 3 repeats" in ranking.set_index("condition").loc["old", "notes"]


@pytest.mark.parametrize("metric", ["tokens", "passed"])
def test_a_few_lost_runs_do_not_prevent_the_test(metric):
    runs = experiment(tasks=10, repeats=(3, 3)).drop(index=[0, 1, 3])
    assert 0 < ws.compare(runs, "old", "new", metric=metric, scope=SCOPE)["p"].item() <= 1


def test_identical_repeats_get_the_sign_test():
    runs = experiment(tasks=3, repeats=(4, 4)).assign(tokens=100.0)
    assert ws.overall(runs, "old", "new", scope=SCOPE)["p"].item() == 1
    runs.loc[(runs["condition"] == "new") & (runs["task"] != "t0"), "tokens"] = 90
    assert ws.overall(runs, "old", "new", scope=SCOPE)["p"].item() == pytest.approx(2 * 0.5**8)


@pytest.mark.parametrize("metric", ["tokens", "passed"])
@pytest.mark.parametrize("options", [{"scope": SCOPE}, {"weights": "w"}, {"scope": SCOPE, "weights": "w"}])
@pytest.mark.parametrize("models", [("m",), ("m", "n")])
def test_rank_separates_two_arms_exactly_where_compare_does(metric, options, models):
    runs = experiment(tasks=6, repeats=(4, 5), models=models, seed=3).iloc[5:]
    runs["w"] = np.random.default_rng(1).uniform(1, 1.2, len(runs)) * runs["task"].map({"t1": 3, "t2": 2}).fillna(1)
    runs = pd.concat([runs, runs.assign(repeat=runs["repeat"] + 5)], ignore_index=True)
    p = ws.overall(runs, "old", "new", metric=metric, **options)["p"].item()
    for factor, is_separate in ((1.01, True), (0.99, False)):
        ranking = ws.rank(runs, metric, confidence=1 - p * factor, **options)
        assert (ranking["rank_best"].max() == 2) == is_separate


def test_a_plan_gives_the_repeats_that_the_noncentral_t_does():
    runs = experiment(tasks=40, repeats=(10, 10)).query("condition == 'old'")
    row = ws.plan(runs, "old", change=-0.03, scope=SCOPE).iloc[0]
    variance = np.log(runs["tokens"]).groupby(runs["task"]).var().mean()
    expected = 2 * variance / 40 * ((stats.norm.ppf(0.975) + stats.norm.ppf(0.8)) / np.log(0.97)) ** 2
    assert row["repeats_needed"] == pytest.approx(expected, rel=0.05)
    assert row["runs_needed"] == 40 * row["repeats_needed"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scope": "these"}, "these-tasks"),
        ({"scope": SCOPE, "cluster": "model"}, "Leave out one"),
        ({"scope": SCOPE, "test": "signed-rank"}, "cannot be used with scope"),
    ],
)
def test_options_that_do_not_fit_are_refused(options, message):
    with pytest.raises(ws.OptionError, match=message):
        ws.compare(experiment(), "old", "new", **options)


@pytest.mark.parametrize("scope", ["similar-tasks", SCOPE])
def test_sensitivity_leaves_out_a_task_whose_runs_failed_at_a_cap(scope):
    data = ws.example("windtunnel")
    result = ws.sensitivity(data, "cu-openai", "wm-gpt", metric="passed", by=[], scope=scope).set_index("choice")
    assert result.loc["leave one out, highest p", "n_baseline"] == 144
    assert result.loc["leave one out, highest p", "p"] > result.loc["as given", "p"]
