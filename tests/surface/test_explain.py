import numpy as np
import pandas as pd
import pytest
from scipy import stats
from surface.agents import Log, by_name

import webmcp_stats as ws
from webmcp_stats.results.declaration import declaration

STEPS = [[("read", 300)], [("read", 300)]]


def causes(log, **options):
    differences = by_name(ws.explain(log.data(), "old", "new", **options), "difference")
    return {name: pytest.approx(tokens) for name, tokens in differences.items() if tokens}


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"prompt": 900}, {"prompt size": -300}),
        ({"steps": [[("read", 500)], [("read", 300)]]}, {"read": 400}),
        ({"steps": [[("read", 300)], [("find", 100)]]}, {"read": -300, "find": 100}),
        ({"steps": [[("read", 300), ("read", 300)]]}, {"model calls": -1300}),
        ({"output": 10}, {"output": 60}),
        ({}, {}),
    ],
)
def test_one_change_gets_one_cause(change, expected):
    log = Log().run(STEPS, output=0).run(**{"steps": STEPS, "output": 0, **change}, condition="new")
    assert causes(log) == expected


def test_tools_that_return_the_same_are_no_cause_when_a_model_call_is_added():
    together, apart = (
        [[("find", 300), ("read", 2000)], [("read", 1000)]],
        [[("find", 300)], [("read", 2000)], [("read", 1000)]],
    )
    assert causes(Log().run(together, output=0).run(apart, output=0, condition="new")) == {"model calls": 1300}


@pytest.mark.parametrize("turns", [True, False])
def test_causes_sum_to_the_difference_and_swap_signs_with_the_arms(turns):
    log = Log().random_runs(20, 1, prompt=4000).random_runs(25, 2, prompt=5000, output=30, condition="new")
    data = log.data(turns=turns)
    forth, back = ws.explain(data, "old", "new"), ws.explain(data, "new", "old")
    means = data.runs.groupby("condition")["tokens"].mean()
    assert forth["difference"].sum() == pytest.approx(means["new"] - means["old"])
    assert forth["change"].sum() == pytest.approx(means["new"] / means["old"] - 1)
    assert forth["difference"].tolist() == pytest.approx((-back["difference"]).tolist())
    assert by_name(forth, "value_treatment")["prompt size"] == pytest.approx(5000, rel=0.01)


def test_lost_runs_and_tasks_are_not_a_cause():
    log = Log().run(STEPS * 9, task="only in old")
    for condition, repeats in (("old", 1), ("new", 3)):
        log.run(STEPS, task="short", condition=condition)
        for _ in range(repeats):
            log.run(STEPS * 3, task="long", condition=condition)
    assert causes(log, by=[]) == {}
    alone = ws.explain(log.data(), "old", "new").query("task == 'only in old'")
    assert alone["cause"].tolist() == ["other"] and alone["difference"].isna().all()


def test_a_run_without_model_calls_does_not_look_like_fewer_calls():
    log = Log().run(STEPS).run(STEPS, condition="new")
    log.runs.append({"run_id": "bare", "condition": "new", "tokens": 4020 + 500})
    assert causes(log) == {"other": 250}


def test_arms_in_another_column_get_prompts_of_their_own():
    log = Log().random_runs(20, 1, prompt=4000, size=1).random_runs(20, 1, prompt=6000, size=2)
    result = ws.explain(log.data(turns=False), 1, 2, on="size").set_index("cause")
    assert result.loc["prompt size", ["value_baseline", "value_treatment"]].tolist() == pytest.approx(
        [4000, 6000], 0.01
    )


@pytest.mark.parametrize(
    ("treatment", "task", "model"),
    [
        ("delta", "traverse", "claude-haiku-4-5"),
        ("delta", "traverse", "glm-5.3-flash"),
        ("delta-rerun", "extract", "claude-haiku-4-5"),
    ],
)
def test_the_founding_studys_rises_are_extra_model_calls(example, treatment, task, model):
    cell = ws.explain(example, "baseline", treatment).query("task == @task and model == @model")
    shares = by_name(cell.assign(share=cell["difference"] / cell["difference"].sum()), "share")
    assert shares["model calls"] > 0.6 and abs(shares["prompt size"]) < 0.02


def test_arms_that_cannot_be_split_keep_their_difference():
    data = Log().run(STEPS).run(STEPS, prompt=900, condition="new").data(turns=False)
    result = ws.explain(data, "old", "new")
    assert by_name(result, "difference") == {"other": -300} and "not be split" in result["notes"][0]


@pytest.mark.parametrize("by", [[], ["task"], ["model"], ["task", "model"]])
def test_the_totals_are_those_of_compare_on_uneven_data(example, by):
    data = example.where(
        (example.runs.index.to_series() % 7 > 1) & ~example.runs["run_id"].str.contains("delta/ext.*luna")
    )
    causes = ws.explain(data, "baseline", "delta", by=by)
    compared = ws.compare(data, "baseline", "delta", by=by, statistic="mean")
    sums = causes.groupby(by or "analysis")["difference"].sum(min_count=1)
    assert sums.tolist() == pytest.approx(compared["difference"].tolist(), nan_ok=True)


def half_widths(result):
    return by_name(result.assign(half=result["difference_high"] - result["difference"]), "half")


def first_finding(result):
    return next(iter(declaration("explain").findings(result, None))).text


def test_each_causes_interval_is_that_of_leaving_out_each_run_in_turn():
    log = Log().random_runs(4, 1).random_runs(6, 2, prompt=1300, output=30, condition="new")
    data = log.run([[("rare", 700)]], condition="new").data()
    result, variance = ws.explain(data, "old", "new", confidence=0.9), 0
    for _, ids in data.runs.groupby("condition")["run_id"]:
        without = [
            by_name(ws.explain(data.where(data.runs["run_id"] != one), "old", "new"), "difference") for one in ids
        ]
        variance += pd.DataFrame(without).fillna(0).var(ddof=0) * (len(ids) - 1)
    assert half_widths(result) == pytest.approx((stats.t.ppf(0.95, 3) * np.sqrt(variance)).to_dict(), abs=1e-5)
    error = np.sqrt((data.runs.groupby("condition")["tokens"].sem() ** 2).sum())
    assert (result["total_difference_high"] - result["total_difference"])[0] == pytest.approx(
        stats.t.ppf(0.95, 3) * error
    )


def several_tasks():
    log = Log()
    for task in range(4):
        log.random_runs(3, task, task=f"t{task}", prompt=1000 * (task + 1))
        log.random_runs(2 + task, 9 + task, task=f"t{task}", prompt=1100 * (task + 1), condition="new")
    return log.data()


def test_several_tasks_are_left_out_whole_from_both_arms():
    data = several_tasks()
    result = ws.explain(data, "old", "new", by=[])
    without = [ws.explain(data.where(data.runs["task"] != f"t{task}"), "old", "new", by=[]) for task in range(4)]
    errors = np.sqrt(3 * pd.DataFrame([by_name(each, "difference") for each in without]).var(ddof=0))
    assert half_widths(result) == pytest.approx((stats.t.ppf(0.975, 3) * errors).to_dict(), abs=1e-5)
    means = data.runs.groupby(["task", "condition"])["tokens"].mean().unstack().astype(float)
    paired = stats.ttest_rel(means["new"], means["old"]).confidence_interval()
    assert result.loc[0, ["total_difference_low", "total_difference_high"]].tolist() == pytest.approx(paired)


def test_the_gap_between_models_in_a_cell_is_not_noise():
    log = Log()
    for model, prompt in [("small", 1000), ("large", 9000)] * 2:
        log.run(STEPS, model=model, prompt=prompt).run(STEPS, model=model, prompt=prompt + 100, condition="new")
    result = ws.explain(log.data(), "old", "new", by=[])
    assert set(half_widths(result).values()) == {0} and result.loc[result["significant"], "difference"].tolist() == [
        300
    ]


def test_a_finding_names_the_real_cause_and_not_the_larger_noise():
    log = Log().random_runs(5, 1, most_steps=9).random_runs(5, 2, most_steps=9, prompt=1300, condition="new")
    result = ws.explain(log.data(), "old", "new")
    assert result.loc[result["difference"].abs().idxmax(), "cause"] != "prompt size"
    assert "The prompt went from 1,000 to 1,300 tokens" in first_finding(result)
    assert first_finding(result).count("went from") == 1
    same = ws.explain(Log().random_runs(5, 1).random_runs(5, 2, condition="new").data(), "old", "new")
    assert first_finding(same).endswith("No single cause is statistically significant.")


def test_two_runs_that_happen_to_agree_give_no_interval():
    log = Log().run(STEPS).run(STEPS).run(STEPS * 2, condition="new").run(STEPS * 2, condition="new")
    result = ws.explain(log.data(), "old", "new")
    assert result["difference_low"].isna().all() and not result["significant"].any()
    assert "at least 3 runs" in result["notes"][0] and "too few runs" in first_finding(result)


def test_a_fitted_prompts_small_error_is_not_a_cause(example):
    result = ws.explain(example, "baseline", "delta").query("cause == 'prompt size'")
    haiku = result[result["model"] == "claude-haiku-4-5"]
    assert (haiku["difference"] < 0).all() and (haiku["difference_high"] > 0).all()


def test_the_display_opens_with_the_overall_difference():
    data = several_tasks()
    result = ws.explain(data, "old", "new")
    overview = declaration("explain").overview(result)
    pooled = ws.explain(data, "old", "new", by=[]).iloc[0]
    ends = ["difference", "difference_low", "difference_high"]
    assert overview[ends].iloc[0].tolist() == pytest.approx([pooled[f"total_{name}"] for name in ends])
    assert overview["difference"][1:].sum() == pytest.approx(pooled["total_difference"])
    with pd.option_context("display.max_rows", 4):
        for shown in (repr(result), result._repr_html_(), ws.table(result).to_text()):
            assert shown.index("Overall difference") < shown.index("the 4 tasks below") < shown.index("Causes of")
    assert "Overall" not in ws.table(result[result["cause"] == "output"]).to_text()
    assert "Overall" not in ws.table(pd.concat([result, result])).to_text()


@pytest.mark.parametrize("tokens", [None, 0])
def test_runs_with_no_tokens_at_all_are_refused(tokens):
    runs = pd.DataFrame({"run_id": ["a", "b"], "condition": ["old", "new"], "tokens": tokens})
    data = ws.Dataset(runs=runs, calls=runs[["run_id"]].assign(position=1, tool="read", result_tokens=5))
    for analyse in (ws.breakdown, lambda data: ws.explain(data, "old", "new")):
        with pytest.raises(ws.DataError, match="None of these runs has a token count"):
            analyse(data)


def test_a_small_certain_cause_is_not_offered_for_a_large_uncertain_difference():
    log = Log()
    for size in (10, 20, 90_000):
        log.run([[("find", 100)]]).run([[("read", size)]], condition="new")
    result = ws.explain(log.data(), "old", "new")
    assert result.loc[result["significant"], "tool"].tolist() == ["find"]
    assert first_finding(result).endswith("No major cause is statistically significant.")
