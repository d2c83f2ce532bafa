"""`records`, `columns` and `rows` in Python, on the command line and in study.toml."""

import pandas as pd
import pytest
from click.testing import CliRunner
from formats.logs import lines, values

import webmcp_stats as ws
from webmcp_stats.cli import main

RUN = {"passed": True, "tokens": 5}


@pytest.mark.parametrize(
    ("document", "records", "columns", "expected"),
    [
        ({"m1": {"a": RUN}, "m2": {"a": RUN}}, "{model}.{task}", ["model", "task"], [("m1", "a"), ("m2", "a")]),
        ({"p": [{"task": "a", "t": [RUN, RUN]}]}, "p.*.t.{repeat}", ["task", "repeat"], [("a", 0), ("a", 1)]),
        ([{"task": "a", "x": RUN, "y": RUN, "z": RUN}], "*.{condition:x|z}", ["condition"], ["x", "z"]),
        ({"task": "a", "runs": {"run-1": RUN, "run-2": RUN}}, "runs.{repeat}", ["repeat"], [1, 2]),
        ({"v1.2": {"a.b": RUN}}, "v1.2.{task}", ["task"], ["a.b"]),
        ({"a": RUN | {"task": "b"}}, "{task}", ["task", "original_task"], [("a", "b")]),
        (lines([{"type": "step", "tokens": 1}, {"type": "end", "tokens": 2}]), "[type=end]", ["tokens"], [2]),
        ({"log": [{"tokens": 1}, {"task": "a", "tokens": 2}]}, "log[task]", ["tokens"], [2]),
        (
            [{"tokens": 1}, {"tokens": 9, "runs": [{"tokens": 4}, {"tokens": 5}]}],
            ["*.runs", "*"],
            ["tokens"],
            [1, 4, 5],
        ),
    ],
)
def test_records(write, document, records, columns, expected):
    assert values(ws.load(write("r.json", document), records=records).runs, *columns) == expected


def test_a_record_inherits_labels_and_settings_but_no_measurements(write):
    document = {"name": "board", "all": [{"name": "old", "cost": 9.5, "resolved": 50.0, "each": {"a": RUN}}]}
    runs = ws.load(write("r.json", document), records="all.*.each.{task}", columns={"condition": "name"}).runs
    assert values(runs, "condition", "wrapper.name", "cost_usd", "wrapper.cost", "stated_accuracy") == [
        ("old", "board", None, 9.5, 0.5)
    ]


@pytest.mark.parametrize("is_in_memory", [False, True])
def test_named_parts_in_columns(write, is_in_memory):
    path = write(
        "r.csv", "task,old_tokens,old_ok,new_tokens,new_ok,total_tokens\n,-,,-,,-\na,5,yes,3,no,8\nb,7,no,,,7\n"
    )
    columns = {"tokens": "{condition:old|new}_tokens", "passed": "{condition}_ok"}
    runs = ws.load(pd.read_csv(path, na_values="-") if is_in_memory else path, columns=columns).runs
    expected = [("a", "old", 5, True), ("a", "new", 3, False), ("b", "old", 7, False)]
    assert values(runs, "task", "condition", "tokens", "passed") == expected


def test_calls_and_turns_can_be_mapped(write):
    run = {"task": "a", "steps": [{"fn": "find", "got": "hat", "ms": 3}], "asks": [{"in": 9, "output_tokens": 1}] * 2}
    columns = {"calls": "steps", "calls.tool": "fn", "calls.result": "got", "turns": "asks", "turns.input_tokens": "in"}
    data = ws.load(write("r.json", run), columns=columns)
    assert values(data.calls, "tool", "result", "ms") == [("find", "hat", 3)]
    assert (values(data.turns, "tokens"), values(data.runs, "tokens", "tool_calls")) == ([10, 10], [(20, 1)])
    with pytest.raises(ws.OptionError, match=r"'calls\.tool'"):
        ws.load(write("r.json", run), columns=columns | {"calls.tool": "absent"})


def test_rows_that_are_turns(write):
    text = "task,step,tokens,duration_s,passed\na,1,5,1,\na,2,6,2,yes\na,1,7,4,no\nb,1,,1,\nb,2,3,1,yes\n"
    runs = ws.load(write("r.csv", text), rows="turns").runs
    assert values(runs, "task", "tokens", "duration_s", "passed") == [
        ("a", 11, 3, True),
        ("a", 7, 4, False),
        ("b", None, 2, True),
    ]


def test_a_dataframe_of_steps_is_asked_about():
    frame = pd.DataFrame({"run_id": list("aabb"), "step": [1, 2, 1, 2], "tokens": [1, 2, 3, 4]})
    with pytest.raises(ws.DataError, match=r'ws\.load\(source, rows="turns"\)'):
        ws.load(frame)
    assert values(ws.load(frame, rows="turns").runs, "tokens") == [3, 7]


def test_records_may_spell_their_usage_in_different_ways(write):
    usages = [
        {"prompt_tokens": 5, "completion_tokens": 1},
        {"input_tokens": 2, "cache_read_input_tokens": 7, "output_tokens": 1},
    ]
    path = write("r.jsonl", lines([{"task": "a", "usage": usage} for usage in usages]))
    assert values(ws.load(path).runs, "tokens") == [6, 10]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"records": "a{b}"}, "stands alone between dots"),
        ({"records": "{task}.{task}"}, "one name twice"),
        ({"columns": {"tokens": "{x}_absent"}}, "Unknown field"),
        ({"rows": "steps"}, "Choose from: runs, turns"),
    ],
)
def test_a_mistake_in_the_notation(write, options, message):
    with pytest.raises(ws.OptionError, match=message):
        ws.load(write("r.csv", "task,tokens\na,1\n"), **options)


def test_the_command_line_and_study_toml_take_the_same_notation(write, tmp_path):
    path = write("r.json", {"old": {"a": [{"step": n, "tokens": n, "correct": "B"} for n in (1, 2)]}})
    flags = ["--records", "{condition}.{task}", "--rows", "turns", "--columns", "passed="]
    assert CliRunner().invoke(main, ["ingest", str(path), "-o", str(tmp_path / "store"), *flags]).exit_code == 0
    keys = 'source = "r.json"\nrecords = "{condition}.{task}"\nrows = "turns"\ncolumns = { passed = "" }\n'
    study = ws.Study(write("study.toml", f'title = "T"\n[data]\n{keys}'))
    for data in (ws.load(tmp_path / "store"), study.data):
        assert values(data.runs, "condition", "task", "tokens", "correct") == [("old", "a", 3, "B")]


def test_rows_does_not_turn_a_wrapper_into_a_run(write):
    path = write("r.json", {"model": "m", "total_tokens": 10, "results": [RUN | {"task": "a", "repeat": 1}] * 2})
    with pytest.warns(ws.ResultWarning, match="same cell and repeat"):
        assert values(ws.load(path, rows="runs").runs, "tokens") == [5, 5]
    outer = ws.survey(path).iloc[1]
    assert values(eval(outer["call"]).runs, "tokens") == [10]


def test_a_stated_rate_is_kept_in_a_long_document(write):
    document = {"accuracy": 0.25, "results": [RUN | {"task": f"t{number}"} for number in range(6000)]}
    assert set(values(ws.load(write("r.json", document)).runs, "stated_accuracy", "stated_runs")) == {(0.25, 6000)}
