import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from surface.agents import Log, by_name

import webmcp_stats as ws


def one_run(inputs, outputs, calls, *, total=None, **turn_columns):
    """`calls` are (turn, tool, size)."""
    turns = pd.DataFrame({"run_id": "r", "input_tokens": inputs, "output_tokens": outputs, **turn_columns})
    calls = pd.DataFrame(calls, columns=["turn", "tool", "result_tokens"]).assign(run_id="r")
    runs = pd.DataFrame({"run_id": ["r"], **(total or {"tokens": sum(inputs) + sum(outputs)})})
    return ws.Dataset(runs=runs, turns=turns.assign(position=turns.index + 1), calls=calls)


def test_a_response_counts_for_each_later_model_call():
    result = ws.breakdown(Log().run([[("find", 100)], [("read", 500)]]).data())
    assert by_name(result) == {"prompt": 3000, "read": 500, "find": 200, "output": 60 + 60, "other": 0}
    assert result["part"].tolist() == ["prompt", "response", "response", "output", "other"]
    assert result.iloc[0][["model_calls", "tokens_per_call", "total", "estimated"]].tolist() == [3, 1000, 3820, False]


@pytest.mark.parametrize("links", [True, False])
@pytest.mark.parametrize("scale", [1, 1.3])
def test_accounting_equals_the_agents_own_books(links, scale):
    log = Log().random_runs(40, seed=1, scale=scale)
    result, truth = ws.breakdown(log.data(links=links)), log.mean_truth()
    assert result["model_calls"][0] == pytest.approx(truth.pop("model_calls"))
    assert by_name(result) == pytest.approx({**truth, "other": 0}, rel=1e-3)
    assert ("by their order and size" in result["notes"][0]) != links


def test_each_sub_agent_has_a_context_of_its_own():
    data = one_run(
        [1000, 300, 400, 510, 460, 1040, 9999],
        [10] * 7,
        [(1, "delegate", 30), (2, "read", 200), (3, "find", 50)],
        role=["agent", *["subagent"] * 4, "agent", "grader"],
        agent=[None, "a", "b", "a", "b", None, None],
        total={"tokens": 3770},
    )
    expected = {"prompt": 2000 + 600 + 800, "read": 200, "find": 50, "delegate": 30, "output": 90, "other": 0}
    assert by_name(ws.breakdown(data)) == pytest.approx(expected)


def test_what_a_context_drops_is_no_longer_charged():
    data = one_run([1000, 5000, 1000, 1300], [0] * 4, [(1, "read", 4000), (2, "read", 10), (3, "find", 300)])
    assert by_name(ws.breakdown(data)) == {"prompt": 4000, "read": 4000, "find": 300, "output": 0, "other": 0}


def test_a_context_that_shrinks_keeps_a_share_of_each_part():
    data = one_run([1000, 1600, 1500, 1500], [0] * 4, [(1, "read", 600), (2, "find", 400)])
    assert by_name(ws.breakdown(data)) == {"prompt": 4000, "read": 1200, "find": 400, "output": 0, "other": 0}


@pytest.mark.parametrize(("resent", "reasoning"), [(520, 500), (20, 500), (20, None)])
def test_reasoning_is_never_charged_to_a_tool(resent, reasoning):
    data = one_run([1000, 1300 + resent], [520, 5], [(1, "read", 300)], reasoning_tokens=[reasoning, 0])
    assert by_name(ws.breakdown(data)) == {"prompt": 2000, "read": 300, "output": 525 + resent, "other": 0}


def test_a_users_message_is_other():
    data = one_run([1000, 1110, 1420], [10] * 3, [(2, "read", 300)])
    assert by_name(ws.breakdown(data)) == {"prompt": 3000, "read": 300, "output": 60, "other": 200}


def test_long_arguments_are_output_where_only_the_runs_output_is_known():
    total = {"input_tokens": 4015, "output_tokens": 2050}
    result = ws.breakdown(one_run([1000, 3015], [None, None], [(1, "write", 10)], total=total))
    assert by_name(result) == {"prompt": 2000, "write": 15, "output": 4050, "other": 0}
    assert "output of each model call is unknown" in result["notes"][0]


@given(st.lists(st.tuples(st.integers(1, 900), st.integers(0, 90), st.integers(0, 2)), min_size=1, max_size=7))
def test_any_context_gives_parts_that_are_not_negative_and_sum_to_the_total(turns):
    inputs, outputs, widths = map(list, zip(*turns, strict=True))
    calls = [(turn, "ab"[each], 40 * each) for turn, width in enumerate(widths, 1) for each in range(width)]
    result = ws.breakdown(one_run(inputs, outputs, calls))
    assert (result["tokens"] >= 0).all()
    assert result["tokens"].sum() == pytest.approx(sum(inputs) + sum(outputs))


def test_a_run_without_model_calls_stays_in_the_total():
    log = Log().run([[("read", 100)]], output=0).run([[("read", 100)]], output=0)
    log.runs.append({"run_id": "bare", "condition": "old", "tokens": 900})
    log.runs.append({"run_id": "lost", "condition": "old", "tokens": 5, "error": "503"})
    result = ws.breakdown(log.data())
    assert by_name(result) == pytest.approx({"prompt": 4000 / 3, "read": 200 / 3, "output": 0, "other": 300})
    assert result["tokens_per_call"][0] == pytest.approx(1000)
    assert "1 run could not be split" in result["notes"][0] and "1 run was excluded" in result["notes"][0]


def test_avoidable_tokens_are_what_shorter_responses_really_save():
    before = Log().run([[("read", 900)], [("read", 100), ("find", 700)]])
    after = Log().run([[("read", 400)], [("read", 100), ("find", 700)]])
    result = ws.breakdown(before.data(), budgets={"read": 400}).set_index("tool")
    assert result.loc["read", "avoidable"] == pytest.approx(
        before.runs[0]["input_tokens"] - after.runs[0]["input_tokens"]
    )
    assert "would make the same calls" in result.loc["read", "notes"]
    assert result["avoidable"].count() == 1
    with pytest.raises(ws.OptionError, match="Did you mean 'read'"):
        ws.breakdown(before.data(), budgets={"raed": 400})


def test_an_unmeasured_response_has_no_avoidable_figure():
    result = ws.breakdown(one_run([100, 900], [0, 0], [(1, "read", None)]), budgets={"*": 10})
    assert by_name(result)["read"] == 800 and result["avoidable"].isna().all()


@pytest.mark.parametrize("owner", [{"run_id": "r0"}, {"condition": "old"}])
def test_definitions_are_part_of_the_prompt(owner):
    data = Log().run([[("find", 100)]]).data()
    tools = pd.DataFrame({"tool": ["find", "read"], "description": "Do it.", **owner})
    result = ws.breakdown(ws.Dataset(runs=data.runs, turns=data.turns, calls=data.calls, tools=tools))
    assert result["definition_tokens"].dropna().tolist() == [2 * 22]
    assert ws.breakdown(data)["definition_tokens"].isna().all()


def test_what_is_missing_is_named():
    data = Log().run([[("find", 100)]]).data()
    for lacking in (ws.Dataset(runs=data.runs), data.runs):
        with pytest.raises(ws.DataError, match=r"`turns`.*`calls`"):
            ws.breakdown(lacking)
    result = ws.breakdown(ws.Dataset(runs=data.runs, turns=data.turns))
    assert by_name(result)["other"] == 100 and "`calls` table" in result["notes"][0]


@pytest.mark.parametrize(("seed", "scale", "most_steps"), [(1, 1.0, 3), (2, 1.2, 4), (3, 1.4, 5), (4, 1.2, 10)])
def test_the_fit_recovers_hidden_model_calls(seed, scale, most_steps):
    log = Log().random_runs(40, seed, prompt=5000, scale=scale, most_steps=most_steps)
    result, truth = ws.breakdown(log.data(turns=False)), log.mean_truth()
    assert result["estimated"].all() and result["fit_error"].max() < 0.02 and "estimated split" in result["notes"][0]
    assert result["model_calls"][0] == pytest.approx(truth.pop("model_calls"), rel=0.02)
    assert by_name(result) == pytest.approx({**truth, "other": 0}, abs=0.02 * result["total"][0])


def test_accounting_on_a_real_log(corpus):
    data = ws.load(corpus / "logs/inspect/browser-2025.json")
    result = ws.breakdown(data)
    assert by_name(result)["prompt"] == 5 * 1124
    assert by_name(result)["web_browser_go"] == 4 * (1568 - 1124 - 23)


def prompts_that_differ():
    log = Log()
    for seed in range(30):
        log.random_runs(1, seed, prompt=2000 + 300 * seed, most_steps=1)
    return log


def identical_runs():
    log = Log()
    for _ in range(10):
        log.run([[("read", 900)]])
    return log


@pytest.mark.parametrize(
    ("log", "reason"),
    [(prompts_that_differ(), "poor"), (identical_runs(), "ambiguous"), (Log().random_runs(9, 1), "at least 10 runs")],
)
def test_a_doubtful_fit_gives_no_split(log, reason):
    data = log.data(turns=False)
    (row,) = ws.breakdown(data).to_dict("records")
    assert (row["part"], row["tokens"]) == ("other", pytest.approx(data.runs["tokens"].mean()))
    assert reason in row["notes"] and np.isnan(row["model_calls"])


def test_the_founding_study_is_mostly_one_prompt_sent_again(example):
    result = ws.breakdown(example)
    cells = ["condition", "task", "model"]
    means = example.runs.groupby(cells)["tokens"].mean()
    assert result.groupby(cells)["tokens"].sum().tolist() == pytest.approx(means.tolist())
    assert result["fit_error"].max() < 0.037
    calls = result.groupby(["task", "model", "condition"])["model_calls"].first()
    assert calls["extract"].tolist() == pytest.approx([6.2, 6.6, 7.0, 5.4, 5.2, 5.2, 3.4, 3.4, 3.6])
    assert calls["traverse"].tolist() == pytest.approx([3, 4, 3, 3, 4, 3, 3, 2.4, 2.8])

    prompts = ws.breakdown(example, by=["model", "condition"]).query("part == 'prompt'")
    inputs = example.runs.groupby(["model", "condition"])["input_tokens"].mean()
    assert (prompts["tokens"].to_numpy() / inputs.to_numpy(float) > 2 / 3).all()
    sizes = prompts.groupby("model")["tokens_per_call"]
    assert (sizes.max() / sizes.min() < 1.03).all()


def test_model_calls_that_exceed_the_total_give_no_split():
    result = ws.breakdown(one_run([100, 900], [0, 0], [(1, "read", 800)], total={"tokens": 500}))
    assert by_name(result) == {"other": 500} and "add up to more" in result["notes"][0]


def test_turns_without_positions_are_numbered_in_order():
    data = Log().run([[("find", 100)]]).data()
    unnumbered = ws.Dataset(runs=data.runs, calls=data.calls, turns=data.turns.drop(columns="position"))
    assert by_name(ws.breakdown(unnumbered))["find"] == 100
