import pandas as pd
import pytest

import webmcp_stats as ws


def recorded(*runs, tools=None):
    """Each run is its columns and its calls, as (tool, arguments, is_error)."""
    rows = [
        {"run_id": f"r{n}", "condition": "a", "task": "t", "tool_calls": len(calls), **run}
        for n, (run, calls) in enumerate(runs)
    ]
    calls = [
        (f"r{n}", position, *call, float(position))
        for n, (_, calls) in enumerate(runs)
        for position, call in enumerate(calls, 1)
    ]
    columns = ["run_id", "position", "tool", "arguments", "is_error", "duration_s"]
    return ws.Dataset(runs=pd.DataFrame(rows), calls=pd.DataFrame(calls, columns=columns), tools=tools)


def called(names):
    return [(name, "{}", False) for name in names]


def test_the_traverse_regression_is_found_without_a_hint(example):
    result = ws.sequences(example, "baseline")
    everywhere_new = result.query("baseline_share == 0 and share == 1 and task == 'traverse'")
    assert everywhere_new["condition"].tolist() == ["delta", "delta"]
    assert set(everywhere_new["edit"]) == {"+1 get_related_posts"}
    assert everywhere_new["n"].sum() == 10
    assert everywhere_new["added_tokens"].iloc[0] == 31827 - 22268
    assert set(result.query("task == 'traverse' and condition == 'delta-rerun'")["tool_calls"]) == {2}


def test_edits_are_against_the_most_common_baseline_sequence():
    after = {"condition": "b"}
    data = recorded(
        *[({"condition": "z"}, called(names)) for names in ("xy", "xy", "x")],
        *[(after, called(names)) for names in ("yx", "xxw", "", "x")],
    )
    result = ws.sequences(data, "z", "b")
    assert result[["condition", "sequence", "edit"]].to_numpy().tolist() == [
        ["z", "x → y", ""],
        ["z", "x", "−1 y"],
        ["b", "(no calls)", "−1 x, −1 y"],
        ["b", "x", "−1 y"],
        ["b", "y → x", "reordered"],
        ["b", "x ×2 → w", "+1 x, +1 w, −1 y"],
    ]
    assert result["baseline_share"].tolist() == [2 / 3, 1 / 3, 0, 1 / 3, 0, 0]


def test_unrecorded_calls_are_not_taken_for_none():
    data = recorded(({}, called("x")), ({}, []), ({"tool_calls": None}, []), ({"condition": "b", "tool_calls": 3}, []))
    result = ws.sequences(data)
    assert result["n"].tolist() == [1, 1, 0]
    assert set(result["notes"]) == {"1 run was excluded (tool calls unknown)"}
    idle = ws.tool_use(data).query("tool == '(no tool)'")
    assert idle["n"].tolist() == [2, 0]
    assert idle["share"].iloc[0] == 0.5
    assert pd.isna(idle["share"].iloc[1])


def test_a_cell_without_a_baseline_has_no_edit():
    row = ws.sequences(recorded(({}, called("x")), ({"condition": "b", "task": "u"}, called("y"))), "a").iloc[1]
    assert row[["edit", "baseline_share"]].isna().all()
    assert "baseline has no usable run" in row["notes"]


def test_tool_use_counts_errors_loops_and_spend():
    looping = [
        ("x", '{"a":1,"b":2}', True),
        ("y", "{}", False),
        ("x", '{"b": 2, "a": 1}', True),
        ("x", "{}", False),
    ]
    data = recorded(
        ({"passed": True}, looping),
        ({"passed": False}, [("x", "{}", False), ("x", "[]", True), ("ghost", "{}", True)]),
        ({"passed": False}, []),
        ({"error": "quota"}, called("x" * 50)),
        tools=pd.DataFrame({"condition": "a", "tool": ["x", "y", "unused"]}),
    )
    result = ws.tool_use(data, price={"x": 2, "*": 0.5}).set_index("tool")
    columns = ["n_using", "calls", "n_unserved", "n_errors", "n_recovered", "most_calls", "most_identical"]
    assert result[[*columns, "worst_spend_usd"]].T.to_dict("list") == {
        "ghost": [1, 1, 1, 1, 0, 1, 1, 0.5],
        "unused": [0, 0, 0, 0, 0, 0, 0, 0],
        "x": [2, 5, 0, 3, 2, 3, 2, 6],
        "y": [1, 1, 0, 0, 0, 1, 1, 0.5],
        "(any tool)": [2, 7, 1, 4, 2, 4, 2, 6.5],
        "(no tool)": [1, 0, 0, 0, 0, 0, 0, 0],
    }
    assert result.loc["x", ["n", "error_pass_rate", "median_duration_s", "max_duration_s"]].tolist() == [
        3,
        0.5,
        2,
        4,
    ]
    assert set(result["notes"]) == {"1 run was excluded (infrastructure error)"}


def test_what_a_log_does_not_say_is_null():
    row = ws.tool_use(recorded(({}, [("x", None, None)] * 2))).iloc[0]
    assert row[["n_unserved", "n_errors", "n_recovered", "most_identical"]].isna().all()


def test_a_tool_that_one_condition_dropped_shows_as_zero():
    result = ws.tool_use(recorded(({}, called("x")), ({"condition": "b"}, called("y"))))
    assert result.query("tool == 'x'")["share"].tolist() == [1, 0]


@pytest.mark.parametrize("analysis", [ws.sequences, ws.tool_use])
def test_a_shuffled_table_of_calls_gives_the_same(example, analysis):
    calls = example.calls.merge(example.runs[["run_id", "condition", "task", "model", "tokens", "passed"]])
    plain = analysis(calls.sample(frac=1, random_state=0))
    same = plain.columns.difference(["n_unserved", "notes"])
    pd.testing.assert_frame_equal(plain[same], analysis(example)[same])


def test_context_growth_follows_the_agent_alone():
    runs = pd.DataFrame({"run_id": list("abcde"), "condition": ["x", "x", "x", "x", "y"]})
    turns = pd.DataFrame(
        [
            ("a", 3, "agent", 30),
            ("a", 2, "grader", 999),
            ("a", 1, "agent", 10),
            ("b", 1, "agent", 20),
            ("c", 1, "agent", None),
            ("c", 2, "agent", 50),
        ],
        columns=["run_id", "position", "role", "tokens"],
    )
    result = ws.context_growth(ws.Dataset(runs=runs, turns=turns))
    columns = ["turn", "n", "median_tokens", "median_total", "mean_total"]
    assert result[columns].head(2).to_numpy().tolist() == [[1, 3, 15, 15, 15], [2, 2, 40, 40, 30]]
    assert result["n"].iloc[2] == 0
    assert "1 run was excluded" in result["notes"].iloc[0]
    assert "totals leave out 1 run" in result["notes"].iloc[0]


@pytest.mark.parametrize(
    ("analyse", "message"),
    [
        (lambda data: ws.sequences(data, "basline"), "Did you mean 'baseline'"),
        (lambda data: ws.sequences(data, treatment="delta"), "needs a baseline"),
        (lambda data: ws.sequences(data, on="arm"), "Unknown"),
        (lambda data: ws.tool_use(data, price={"serch_posts": 1}), "Did you mean 'search_posts'"),
        (lambda data: ws.tool_use(data, price=-1), "0 or more"),
        (lambda data: ws.tool_use(ws.Dataset(runs=data.runs)), "records no tool calls"),
        (lambda data: ws.sequences(data.runs.assign(run_id=1, tool="x")), "Several runs have the run_id"),
        (ws.context_growth, "records no tokens per model call"),
    ],
)
def test_bad_input_is_refused(example, analyse, message):
    with pytest.raises(ws.Error, match=message):
        analyse(example)
