import numpy as np
import pandas as pd
import pytest
from scipy import stats

import webmcp_stats as ws
from webmcp_stats.results.declaration import declaration

BOTH = {"improve": "tokens", "protect": {"passed": 0.1}}


def experiment(tasks=40, repeats=3, ratio=0.7, rates=(1, 1), noise=0.1, seed=0):
    generator = np.random.default_rng(seed)
    arm, task, repeat = np.indices((2, tasks, repeats)).reshape(3, -1)
    tokens = generator.lognormal(7, 0.5, tasks)[task] * generator.lognormal(0, noise, len(arm)) * ratio**arm
    passed = generator.random(len(arm)) < np.array(rates)[arm]
    condition = np.array(["old", "new"])[arm]
    return pd.DataFrame({"condition": condition, "task": task, "repeat": repeat, "tokens": tokens, "passed": passed})


def decide(runs, **options):
    return ws.decide(runs, "old", "new", **options)


def decision(runs, **options):
    (answer,) = set(decide(runs, **options)["decision"])
    return answer


def sentence(result):
    return " ".join(finding.text for finding in declaration("decide").findings(result, None))


@pytest.mark.parametrize(
    ("design", "outcomes", "answer", "words"),
    [
        ({}, ["met", "met"], "adopt", "rules out a fall of 10%"),
        ({"rates": (1, 0.5)}, ["met", "failed"], "reject", "a fall of more than the 10% allowed"),
        ({"ratio": 1.3}, ["failed", "met"], "reject", "no improvement"),
        ({"tasks": 10}, ["met", "open"], "undecided", "more tasks would settle it"),
    ],
)
def test_the_decision_follows_from_the_criteria(design, outcomes, answer, words):
    result = decide(experiment(**design), **BOTH)
    assert (result["outcome"].tolist(), set(result["decision"])) == (outcomes, {answer})
    assert sentence(result).startswith(answer.capitalize()) and words in sentence(result)
    assert sentence(result) in " ".join(repr(result).split())


def test_spending_is_judged_by_its_mean():
    runs = experiment()
    runs.loc[(runs["condition"] == "new") & (runs["task"] < 4), "tokens"] *= 8
    assert ws.compare(runs, "old", "new", by=[])["change"].item() < 0
    means = runs.groupby("condition")["tokens"].mean()
    result = decide(runs, improve="tokens")
    assert result["change"].item() == pytest.approx(means["new"] / means["old"] - 1)
    assert result["decision"].item() != "adopt"


def test_the_interval_of_a_rate_is_not_cut_at_zero():
    runs = experiment(tasks=20, repeats=5, rates=(0.85, 0.97), seed=3)
    assert ws.compare(runs, "old", "new", metric="passed", by=[])["change_low"].item() == pytest.approx(0, abs=1e-6)
    result = decide(runs, protect={"passed": 0.001})
    assert result["change_low"].item() < -0.001 and result["decision"].item() == "undecided"
    assert "ends at 0" not in result["notes"].item()


def test_rejecting_on_one_of_several_criteria_is_corrected():
    runs = experiment(tasks=12).assign(score=lambda runs: np.random.default_rng(0).uniform(0.4, 0.6, len(runs)))
    means = runs.pivot_table("score", "task", "condition")
    differences = means["new"] - means["old"]
    shift = differences.mean() + stats.t.ppf(1 - 0.035 / 2, 11) * differences.sem()
    runs.loc[runs["condition"] == "new", "score"] -= shift  # the fall now has p = 0.035
    assert decision(runs, improve="score") == "reject"
    result = decide(runs, improve=["score", "tokens"])
    assert set(result["decision"]) == {"undecided"} and "Bonferroni" in result["notes"][0]


def test_a_metric_of_your_own_needs_its_direction():
    runs = experiment().rename(columns={"tokens": "rating"})
    assert decision(runs, improve="rating", best={"rating": "low"}) == "adopt"
    assert decision(runs, improve="rating", best={"rating": "high"}) == "reject"
    assert decision(runs, protect={"rating": 0.4}, best={"rating": "high"}) == "adopt"
    with pytest.raises(ws.OptionError, match="high or low"):
        decide(runs, improve="rating")


@pytest.mark.parametrize("is_error", [True, False], ids=["errors", "unknown values"])
@pytest.mark.parametrize(("arm", "naive"), [("new", "adopt"), ("old", "reject")])
def test_losing_the_costliest_runs_decides_nothing(is_error, arm, naive):
    runs = experiment(ratio=1, noise=0.5)
    lost = (runs["condition"] == arm) & (
        runs["tokens"] == runs.groupby(["condition", "task"])["tokens"].transform("max")
    )
    assert decision(runs[~lost], improve="tokens") == naive
    result = decide(runs.assign(tokens=runs["tokens"].mask(lost), error=lost & is_error), improve="tokens")
    assert result[
        ["decision", "blocked_by", f"n_lost_{'treatment' if arm == 'new' else 'baseline'}"]
    ].values.tolist() == [["undecided", "lost-runs", 40]]
    assert "run them again" in sentence(result)


def test_a_lost_run_of_a_metric_that_should_be_high_counts_as_low():
    runs = experiment(ratio=1, noise=0.5).rename(columns={"tokens": "rating"})
    lost = (runs["condition"] == "new") & (
        runs["rating"] == runs.groupby(["condition", "task"])["rating"].transform("min")
    )
    options = {"improve": "rating", "best": {"rating": "high"}}
    assert decision(runs[~lost], **options) == "adopt"
    assert decision(runs.assign(rating=runs["rating"].mask(lost), error=lost), **options) == "undecided"


def test_a_few_lost_runs_and_retried_runs_do_not_block_a_clear_result():
    runs = experiment()
    errors = runs[(runs["condition"] == "new") & (runs["repeat"] == 0)].assign(error=True, tokens=np.nan, passed=None)
    assert decision(pd.concat([runs, errors]), **BOTH) == "adopt"
    assert decision(pd.concat([runs.drop(errors.index), errors]), **BOTH) == "undecided"
    assert decision(pd.concat([runs.drop(errors.index[:1]), errors[:1]]), **BOTH) == "adopt"


def test_the_treatment_must_have_the_tasks_of_the_baseline():
    runs = experiment()
    is_new = runs["condition"] == "new"
    assert set(decide(runs[~(is_new & (runs["task"] == 0))], **BOTH)["blocked_by"]) == {"missing-tasks"}
    assert decision(runs[~(~is_new & (runs["task"] == 0))], **BOTH) == "adopt"
    assert decision(runs.assign(error=is_new & (runs["task"] < 2)), improve="tokens") == "adopt"
    assert decision(runs.assign(error=is_new & (runs["task"] < 10)), improve="tokens") == "undecided"
    assert decision(experiment(ratio=2)[~(is_new & (runs["task"] == 0))], **BOTH) == "reject"


def test_an_arm_without_the_metric_is_undecided():
    runs = experiment()
    result = decide(runs.assign(tokens=runs["tokens"].where(runs["condition"] == "old")), **BOTH)
    assert set(result["decision"]) == {"undecided"} and "no task has a completed run" in sentence(result)


@pytest.mark.parametrize("scope", ["similar-tasks", "these-tasks"])
def test_constant_runs_decide_only_when_there_are_enough(scope):
    def constant(tasks, repeats, ratio, **criteria):
        return decision(experiment(tasks, repeats, ratio, noise=0), scope=scope, **criteria)

    gate = {"protect": {"tokens": 0.05}}
    assert [constant(1, repeats, 1, **gate) for repeats in (1, 3, 4)] == ["undecided", "undecided", "adopt"]
    assert constant(2, 1, 1, **gate) == "undecided" and constant(8, 3, 1, **gate) == "adopt"
    assert constant(8, 3, 1.2, **gate) == "reject" and constant(8, 3, 1, improve="tokens") == "reject"


@pytest.mark.parametrize("score", [1.0, 0.8])
def test_equal_scores_on_a_few_tasks_do_not_rule_out_a_loss(score):
    assert decision(experiment(8).assign(score=score), protect={"score": 0.1}) == "undecided"
    assert decision(experiment(60).assign(score=score), protect={"score": 0.1}) == "adopt"


def test_a_saving_from_few_runs_says_what_they_could_have_missed():
    assert "up to 10% of its runs take" in decide(experiment(tasks=10), improve="tokens")["notes"].item()


def test_a_few_identical_runs_are_described_without_an_unbounded_interval():
    text = sentence(decide(experiment(1, 3, noise=0), improve="tokens"))
    assert "but in too few runs to be sure" in text and "about 1 more repeat would" in text


def test_a_rate_of_zero_in_both_arms_is_not_judged():
    assert "is 0 in both arms" in sentence(decide(experiment(rates=(0, 0)), **BOTH))


def test_the_interval_of_a_constant_negative_metric_holds_its_change():
    runs = experiment().assign(reward=lambda runs: np.where(runs["condition"] == "old", -1, -5))
    row = decide(runs, protect={"reward": 0.1}, best={"reward": "high"}).iloc[0]
    assert row["change_low"] <= row["change"] == -4 <= row["change_high"] and row["decision"] == "reject"


def test_a_baseline_of_zero_allows_no_rise():
    runs = experiment()
    rise = decide(
        runs.assign(tool_calls=(runs["condition"] == "new") * (1 + runs["task"] % 3)), protect={"tool_calls": 0.5}
    )
    assert rise["decision"].item() == "reject" and "rose from 0" in sentence(rise)
    assert decision(runs.assign(tool_calls=0), protect={"tool_calls": 0.5}) == "adopt"


@pytest.mark.parametrize(
    ("size", "options"),
    [("tasks", {}), ("repeats", {"scope": "these-tasks"})],
)
def test_the_projection_is_close_to_what_perfect_runs_really_need(size, options):
    def result(count):
        return decide(experiment(**{"tasks": 8, size: count}), protect={"passed": 0.04}, **options)

    needed = 4 + result(4)[f"more_{size}"].item()
    assert result(round(1.35 * needed))["decision"].item() == "adopt"
    assert result(round(0.7 * needed))["decision"].item() == "undecided"


def test_each_cell_has_its_own_decision():
    parts = {"a": experiment(), "b": experiment(ratio=1.3), "c": experiment(tasks=10)}
    result = decide(pd.concat(parts, names=["model"]).reset_index(0).sample(frac=1), by="model", **BOTH)
    assert result["decision"].tolist() == ["adopt"] * 2 + ["reject"] * 2 + ["undecided"] * 2
    numbers = ["change", "change_low", "change_high", "more_tasks"]
    np.testing.assert_allclose(result[numbers], pd.concat([decide(runs, **BOTH) for runs in parts.values()])[numbers])


def test_a_slice_of_a_decision_does_not_misstate_it():
    result = decide(experiment(rates=(1, 0.5)), **BOTH)
    assert "Reject" not in repr(result[:1]) and "shows only some" in sentence(result[:1])


def test_an_early_look_is_stricter_and_says_to_continue():
    runs = experiment(tasks=12, repeats=2, ratio=0.86)
    assert decision(runs, improve="tokens") == "adopt"
    result = decide(runs, improve="tokens", planned_repeats=20)
    assert result["decision"].item() == "undecided" and "repeat 3 of the 20 planned" in sentence(result)


def test_the_baseline_may_be_another_dataset():
    runs = experiment()
    old, new = (runs[runs["condition"] == arm].assign(condition="agent") for arm in ("old", "new"))
    result = ws.decide(new, ws.load(old.round()), **BOTH)
    np.testing.assert_allclose(result["change_high"], decide(runs, **BOTH)["change_high"], rtol=1e-2)
    assert sentence(result).startswith("Adopt the change in place of the baseline: on tasks like the 40 measured")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Say what to decide on"),
        ({"protect": "passed"}, "a value for each metric"),
        ({"protect": {"passed": 10}}, "fraction"),
        ({"improve": "tokens", "protect": {"tokens": 0.1}}, "in both"),
        ({"improve": "tokens", "best": {"tokens": "less"}}, "less"),
        ({"improve": "token"}, "Did you mean 'tokens'"),
    ],
)
def test_bad_criteria_are_explained(options, message):
    with pytest.raises(ws.OptionError, match=message):
        decide(experiment(), **options)


def test_the_arms_must_be_clear(example):
    with pytest.raises(ws.OptionError, match="Name the baseline"):
        ws.decide(example, improve="tokens")
    with pytest.raises(ws.OptionError, match="one treatment"):
        ws.decide(example, "baseline", improve="tokens")


def test_two_datasets_of_one_condition_each_are_not_said_to_differ_in_it():
    runs = ws.example("windtunnel").runs
    old, new = (runs[runs["condition"] == name] for name in ("cu-claude", "wm-claude"))
    result = ws.decide(new, old, improve="tokens")
    assert result["change"].item() == ws.decide(runs, "cu-claude", "wm-claude", improve="tokens")["change"].item()
    assert "different conditions" not in result["notes"].item()
