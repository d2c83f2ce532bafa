"""Users' own JSON: which objects are runs, and what their wrappers add."""

import pandas as pd
import pytest
from formats.logs import lines, values

import webmcp_stats as ws

RUNS = [{"task": "a", "tokens": 1}, {"task": "b", "tokens": 2}]


def test_three_folders_of_home_made_json(write, tmp_path):
    for arm, total in {"a": 10, "b": 20, "c": 30}.items():
        for number in range(3):  # the very same bytes, and yet three runs
            write(f"{arm}/{number}.json", {"case": {"id": 7}, "usage": [{"total": total}], "ok": "yes", "temp": 0.5})
        write(f"{arm}/3.json", {"case": {"id": "7"}})  # it crashed
    data = ws.load(tmp_path, columns={"task": "case.id", "tokens": "usage.0.total", "passed": "ok"})
    assert data.runs.groupby("condition")["tokens"].agg(["size", "sum"]).to_numpy().tolist() == [
        [4, 30],
        [4, 60],
        [4, 90],
    ]
    assert set(data.runs["task"]) == {"7"}
    assert data.runs["temp"].dtype == "Float64"


def test_runs_inside_a_wrapper(write):
    first, second = {"task": "a", "tokens": 1}, {"task": "a", "error": {"code": 500}}
    by_arm = ws.load(write("arms.json", {"model": "small", "old": [first], "new": [second, first | {"tokens": 2}]}))
    assert values(by_arm.runs, "condition", "model", "error") == [
        ("old", "small", None),
        ("new", "small", '{"code":500}'),
        ("new", "small", None),
    ]
    assert len(ws.load(write("ids.json", {"r1": first, "r2": second})).runs) == 2
    with pytest.raises(ws.DataError, match="'failures' and 'results'"):
        ws.load(write("all.json", {"failures": [first], "results": [first, second]}))


def test_a_list_of_tool_calls_fills_calls(write):
    calls = ["open", {"function": {"name": "search", "arguments": "{}"}, "output": {"hits": 2}}]
    data = ws.load(write("run.json", {"task": "a", "toolCalls": calls}))
    assert values(data.runs, "tool_calls") == [2]
    assert values(data.calls, "tool", "result") == [("open", None), ("search", '{"hits":2}')]


def test_tool_calls_that_are_only_in_messages_fill_calls(write):
    asked = {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "search", "arguments": "{}"}}]}
    messages = [asked, {"role": "tool", "tool_call_id": "1", "content": "hat"}]
    data = ws.load(write("run.json", {"task": "a", "passed": True, "messages": messages}))
    assert (values(data.runs, "tool_calls"), values(data.calls, "tool", "result")) == ([1], [("search", "hat")])


def test_keys_are_run_ids_only_where_they_are_numbered(write):
    assert values(ws.load(write("ids.json", {"r1": {"tokens": 1}, "r2": {"tokens": 2}})).runs, "run_id") == ["r1", "r2"]
    with pytest.raises(ws.DataError, match="keys such as 'old' and 'new'"):
        ws.load(write("names.json", {"old": {"tokens": 3}, "new": {"tokens": 4}}))
    with pytest.raises(ws.DataError, match=r"gap\.json: record 1"):
        ws.load(write("gap.json", [None, {"tokens": 5}]))


def test_records_says_where_the_runs_are(write, tmp_path):
    path = write("a.json", {"model": "m", "out": {"graded": {"r1": {"marks": 3}, "r2": {"marks": 4}}}})
    assert values(ws.load(path, records="out.graded").runs, "run_id", "model", "marks") == [
        ("r1", "m", 3),
        ("r2", "m", 4),
    ]
    assert values(ws.load(write("b.json", {"r1": {"marks": 3}}), records=".").runs, "run_id") == ["r1"]
    with pytest.raises(ws.DataError, match=r"no records at 'rows', which `records` names \(it has model and out\)"):
        ws.load(path, records="rows")
    with pd.ExcelWriter(tmp_path / "runs.xlsx") as book:
        for tokens, name in enumerate(("May", "June"), 1):
            pd.DataFrame({"tokens": [tokens]}).to_excel(book, sheet_name=name, index=False)
    assert values(ws.load(tmp_path / "runs.xlsx", records="June").runs, "tokens") == [2]


REPEATS = [{"tokens": 1, "passed": True}, {"tokens": 2, "passed": False}]
NESTED = {
    "a list of tasks": [{"task": "a", "model": "m", "tokens": 3, "runs": REPEATS}],
    "tasks in a wrapper": {"model": "m", "results": [{"task": "a", "score": 0.5, "trials": REPEATS}]},
    "a wrapper in a wrapper": {"model": "m", "tokens": 3, "output": {"runs": [{"task": "a"} | run for run in REPEATS]}},
    "lines between a header and a summary": lines(
        [
            {"type": "config", "model": "m"},
            *({"task": "a", "model": "m"} | run for run in REPEATS),
            {"type": "summary", "tokens": 3},
        ]
    ),
}


@pytest.mark.parametrize("content", NESTED.values(), ids=NESTED)
def test_the_totals_around_runs_are_no_runs(write, content):
    runs = ws.load(write("log.json", content)).runs
    assert values(runs, "task", "model", "tokens") == [("a", "m", 1), ("a", "m", 2)]


def test_a_judges_results_inside_a_run_are_no_runs(write):
    run = {"tokens": 5, "judge": {"results": [{"task": "polite", "passed": True}, {"task": "brief", "passed": False}]}}
    with pytest.raises(ws.DataError, match=r"'judge\.results\.\*' may be runs or parts of one run"):
        ws.load(path := write("log.json", run))
    assert values(ws.load(path, rows="runs").runs, "tokens") == [5]


@pytest.mark.parametrize("name", ["edit_meta", "change-settings", "summary"])
def test_a_files_name_never_decides_whether_it_is_a_run(write, tmp_path, name):
    write("old/search.json", {"run_id": "a", "steps": 6})
    write(f"old/{name}.json", {"run_id": "b", "steps": 5})
    assert sorted(values(ws.load(tmp_path).runs, "steps")) == [5, 6]


@pytest.mark.parametrize("other", [{"summary": True, "total_tokens": 3}, {"model": "m", "started": "2026-10-04"}])
def test_a_line_without_the_task_that_the_runs_have_is_left_out(write, other):
    with pytest.warns(ws.ResultWarning, match="line 3 left out"):
        assert len(ws.load(write("log.jsonl", lines([*RUNS, other, {"error": "crashed"}]))).runs) == 3


def test_a_total_at_the_end_of_a_long_file_is_asked_about(write):
    with pytest.raises(ws.DataError, match=r"its last record \(TOTAL\) may sum up"):
        ws.load(write("log.jsonl", lines([*RUNS * 2600, {"task": "TOTAL", "tokens": 7800}])))


def test_a_run_is_not_replaced_by_what_it_lists(write):
    run = {"passed": False, "tokens": 500}
    assert values(ws.load(write("a.json", run | {"steps": [{"tokens": 200}, {"tokens": 300}]})).runs, "tokens") == [500]
    path = write("b.json", run | {"results": RUNS})
    with pytest.raises(ws.DataError, match=r"(?s)rows=.runs.*records=.results"):
        ws.load(path)
    assert values(ws.load(path, format="table").runs, "tokens") == [500]
    assert values(ws.load(path, records="results").runs, "tokens") == [1, 2]


def test_a_list_of_runs_that_all_crashed_does_not_vanish(write):
    crashed = [{"task": "a", "status": "crashed"}]
    path = write("arms.json", {"tasks": [{"task": "a", "prompt": "Find it"}], "old": RUNS, "new": crashed})
    with pytest.raises(ws.DataError, match="'tasks', 'old' and 'new'"):
        ws.load(path)
    assert values(ws.load(path, records=["old", "new"]).runs, "condition") == ["old", "old", "new"]
    with pytest.raises(ws.DataError, match="'results' and 'failures'"):
        ws.load(write("all.json", {"results": RUNS, "failures": crashed}))


def test_a_wrappers_settings_pass_through_and_its_totals_do_not(write):
    wrapper = {"name": "old", "temperature": 0, "repeat": 2, "total_tokens": 3, "pass_count": 1}
    runs = ws.load(write("log.json", [wrapper | {"runs": [RUNS[0], RUNS[1] | {"name": "buy"}]}])).runs
    assert values(runs, "name", "wrapper.name", "temperature", "repeat", "tokens") == [
        (None, "old", 0, 2, 1),
        ("buy", "old", 0, 2, 2),
    ]
    assert values(runs, "wrapper.total_tokens") == [3, 3]


def test_objects_with_verdicts_are_runs_under_any_keys(write, tmp_path):
    write("log.json", {name: {"passed": True, "usage": {"input_tokens": 9, "output_tokens": 1}} for name in "ab"})
    with pytest.raises(ws.DataError, match="keys such as 'a' and 'b'"):
        ws.load(tmp_path)
    assert values(ws.load(tmp_path, records=".").runs, "run_id", "tokens") == [("a", 10), ("b", 10)]


def test_a_join_takes_no_settings_from_a_wrapper(write):
    data = ws.load(write("runs.json", [{"run_id": "r1", "tokens": 1, "note": "slow"}]))
    joined = data.join(write("scores.json", {"note": "blind", "scores": [{"run_id": "r1", "marks": 3}]}))
    assert values(joined.runs, "note", "marks") == [("slow", 3)]
