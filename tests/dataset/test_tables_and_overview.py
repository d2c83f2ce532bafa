import pandas as pd
import pytest

import webmcp_stats as ws
from webmcp_stats.schema import TABLES


def values(frame, *columns):
    rows = frame[list(columns)]
    return list(rows.astype(object).where(rows.notna(), None).itertuples(index=False, name=None))


def test_tables_that_were_not_given_are_empty_with_their_columns():
    data = ws.Dataset(payloads=pd.DataFrame({"tool": ["search"], "result": ["hé"], "channel": ["tool"]}))
    assert values(data.payloads, "result_chars", "channel") == [(2, "tool")]
    assert data.runs.empty
    assert list(data.runs) == list(TABLES["runs"])
    assert repr(data) == "Dataset of 0 runs: 1 payload"


def test_types_are_nullable():
    frame = pd.DataFrame({"task": [1, None], "tokens": [1, None], "passed": [1, None], "mine": [[1], None]})
    runs = ws.Dataset(runs=frame).runs
    assert values(runs, "task", "tokens", "passed", "mine") == [("1", 1, True, "[1]"), (None,) * 4]
    assert [str(runs[name].dtype) for name in ("tokens", "passed", "score")] == ["Int64", "boolean", "Float64"]


def test_a_bad_value_names_its_table_row_and_column():
    with pytest.raises(ws.DataError, match="calls, row 1, column 'position': 'x' is not a number"):
        ws.Dataset(calls=pd.DataFrame({"position": [1, "x"]}))


def test_changes_to_a_table_are_seen_and_saved(tmp_path):
    data = ws.load(pd.DataFrame({"tokens": [1, 2]}))
    data.runs["double"] = data.runs["tokens"] * 2
    data.runs.loc[0, "tokens"] = 5
    assert data.columns("runs")[-1] == data.head("runs").columns[-1] == "double"
    data.save(tmp_path / "store")
    for each in (data, ws.load(tmp_path / "store")):
        assert values(each.read("runs", ["double", "tokens"]), "double", "tokens") == [(2, 5), (4, 2)]
    with pytest.raises(ws.OptionError, match="Did you mean 'tokens'"):
        data.read("runs", ["token"])


def test_the_overview_shows_errors_and_missing_and_uneven_cells():
    rows = [("old", "a", True, None)] * 2 + [
        ("old", "b", False, None),
        ("old", "b", None, "429"),
        ("new", "a", True, None),
    ]
    frame = pd.DataFrame(rows, columns=["condition", "task", "passed", "error"]).assign(tokens=1)
    assert repr(ws.load(frame)).splitlines() == [
        "Dataset of 5 runs: 2 conditions, 2 tasks",
        "",
        "task      new            old",
        "a         1/1            2/2",
        "b     missing  0/2 (1 error)",
        "",
        "The table shows passes/runs.",
        "3 of 4 graded runs passed.",
        "1 run with an infrastructure error.",
        "Uneven: 2 of the 3 combinations of condition and task have 2 runs, but new / a has 1.",
        "Missing: no runs of new / b.",
        "Read 1 DataFrame.",
        "Columns: condition, task, passed, error and tokens from the fields of the same name.",
    ]


def test_models_that_go_with_the_conditions_make_no_missing_cells():
    frame = pd.DataFrame({"condition": list("aabbcc"), "task": "t", "model": ["m", "M", "n", "n", None, None]})
    text = repr(ws.Dataset(runs=frame))
    assert "3 named models" in text
    assert "2 runs with no model." in text
    assert "issing" not in text
    text = repr(ws.Dataset(runs=frame.assign(model=list("mnmnmm"))))
    assert "5 of the 6 pairs of a condition and a model have runs." in text
    assert "A dash marks a combination that was not run." in text


def test_the_complete_windtunnel_example_misses_nothing():
    text = repr(ws.example("windtunnel"))
    assert "issing" not in text
    assert "cu-claude  claude-sonnet-5      119/147" in text
    assert "Each of the 196 combinations of condition, task and model has 3 runs." in text


def test_a_task_that_one_nested_arm_lacks_is_missing_but_another_suites_task_is_not():
    rows = [("x", "a", "m", "t1"), ("x", "a", "m", "t2"), ("x", "b", "n", "t1"), ("y", "c", "m", "t3")]
    text = repr(ws.Dataset(runs=pd.DataFrame(rows, columns=["suite", "condition", "model", "task"])))
    assert "Missing: no runs of b / x / t2." in text


def test_many_arms_are_listed_one_below_another():
    rows = [(f"{arm}-an-agent-with-a-long-name", task, arm > task) for arm in range(7) for task in range(30)]
    table = repr(ws.Dataset(runs=pd.DataFrame(rows, columns=["condition", "task", "passed"]))).split("\n\n")[1]
    assert [line.split()[-1] for line in table.splitlines()] == ["passes/runs", *(f"{arm}/30" for arm in range(7))]
    assert max(map(len, table.splitlines())) < 60


def test_the_overview_explains_the_highlighting_that_it_uses():
    assert "An entry is highlighted if it has a failed run." in ws.example()._repr_html_()
    html = ws.example("windtunnel")._repr_html_()
    assert "highlighted" not in html
    assert "background" not in html


def test_the_overview_says_how_the_files_were_read_after_saving_too(tmp_path):
    (tmp_path / "runs/small").mkdir(parents=True)
    (tmp_path / "runs/small/old.csv").write_text("q,success,tokens,note\na,yes,5,x\nb,no,7,y\n")
    (tmp_path / "runs/small/notes.md").write_text("hello")
    source, options = tmp_path / "runs/{model}", {"columns": {"task": "q"}}
    ws.load(source, **options).save(tmp_path / "store")
    ws.ingest(source, tmp_path / "ingested", **options)
    for data in (ws.load(source, **options), ws.load(tmp_path / "store"), ws.load(tmp_path / "ingested")):
        text = repr(data)
        assert "task from q; passed from success; model and condition from the file's path" in text
        assert "tokens from the field of the same name." in text
        assert "only if you name them: note." in text
        assert "1 file passed over: small/notes.md (" in text


def test_the_overview_stays_short():
    frame = pd.DataFrame({"condition": range(3000), "task": range(3000), "model": "m", "tokens": 1})
    assert len(repr(ws.load(frame))) < 1500


def test_labels_stay_text_in_html():
    markup = "<img src=x>"
    html = ws.load(pd.DataFrame({"condition": [markup, "b"], "task": ["a", markup], "tokens": 1}))._repr_html_()
    assert "<img" not in html
    assert "&lt;img src=x&gt;" in html


def test_labels_in_a_named_index_are_columns():
    frame = pd.DataFrame({"condition": ["a", "b"], "task": "x", "tokens": 1}).set_index(["condition", "task"])
    for data in (ws.Dataset(runs=frame), ws.load(frame)):
        assert data.runs[["condition", "task"]].to_numpy().tolist() == [["a", "x"], ["b", "x"]]


def test_setting_an_index_by_hand_keeps_the_tables_together(data):
    data.runs = data.runs.set_index("run_id").loc[["b1", "a2"]]
    assert set(data.calls["run_id"]) == {"b1", "a2"}
    assert data.where(data.runs["tokens"] > 300).runs["run_id"].tolist() == ["b1"]
