import hashlib

import pandas as pd
import pytest
from formats.logs import study_record, values

import webmcp_stats as ws
from webmcp_stats.api.examples import example_folder


def test_a_record_fills_runs_calls_and_tools(write, tmp_path):
    path = write("baseline/runs/one.json", study_record(pageKind="home"))
    data = ws.load(tmp_path)
    assert values(data.runs, "condition", "task", "repeat", "tokens", "duration_s", "score", "pageKind") == [
        ("baseline", "find", 1, 111, 1.5, 1.0, "home")
    ]
    assert values(data.runs, "source", "cache_write_tokens") == [("baseline/runs/one.json", None)]
    assert data.runs["recorded_at"][0] == pd.Timestamp("2026-10-04T13:50:30.216Z")
    assert values(data.calls, "position", "arguments", "result", "result_chars", "result_tokens", "duration_s") == [
        (1, '{"q":"é"}', '{"hits":1}', 10, None, 0.02)
    ]
    assert values(data.tools, "run_id", "condition", "tool") == [(data.runs["run_id"][0], "baseline", "search")]
    assert values(data.sources, "sha256") == [hashlib.sha256(path.read_bytes()).hexdigest()]


@pytest.mark.parametrize(
    ("result", "text", "is_error"),
    [
        ({"a": [1, "é"]}, '{"a":[1,"é"]}', False),
        ({"a": ["x", "\0", "y"]}, '{"a":["x","\\u0000","y"]}', False),
        ([1, None], "[1,null]", False),
        (True, "true", False),
        ('{"error":"no such page"}', '{"error":"no such page"}', True),
        ('{"error":null}', '{"error":null}', False),
        ("cut \ud83d", "cut \ufffd", False),
        (None, None, None),
    ],
)
def test_a_result_is_the_text_that_the_agent_got(write, result, text, is_error):
    data = ws.load(write("one.json", study_record(toolCalls=[{"name": "search", "result": result}])))
    assert values(data.calls, "result", "is_error") == [(text, is_error)]


@pytest.mark.parametrize(("tokenizer", "expected"), [("o200k_base", 3), ("cl100k_base", None), (None, None)])
def test_only_o200k_counts_are_kept(write, tokenizer, expected):
    calls = [{"name": "search", "resultChars": 9, "resultTokens": 3, "isError": False}]
    data = ws.load(write("one.json", study_record(toolCalls=calls, resultTokenizer=tokenizer)))
    assert values(data.calls, "result_chars", "result_tokens") == [(9, expected)]


def test_an_infrastructure_error_is_not_a_failure(write):
    record = study_record(infraError="timed out", rubric={"pass": False, "detail": "not run"}, tokens=None)
    assert values(ws.load(write("one.json", record)).runs, "error", "passed", "score", "tokens") == [
        ("timed out", None, None, None)
    ]


def test_one_error_lists_every_bad_file_with_its_field(write, tmp_path):
    write("good.json", study_record())
    write("cut.json", '{"task": "find", "rub')
    write("empty.json", "")
    write("text.json", study_record(2, tokens={"total": "lots"}))
    write("negative.json", study_record(3, tokens={"input": -1}))
    write("shape.json", study_record(4, toolCalls="none"))
    write("untitled.json", study_record(5, task=None))
    with pytest.raises(ws.DataError, match="6 files cannot be read") as raised:
        ws.load(tmp_path)
    for expected in (
        "cut.json: it is not valid JSON",
        "empty.json: it is empty",
        "text.json: field 'tokens.total': 'lots' is not a number",
        "negative.json: field 'tokens.input': -1 is not a count",
        "shape.json: the field 'toolCalls' should be a list",
        "untitled.json: the field 'task' is missing",
    ):
        assert expected in str(raised.value)

    with pytest.warns(ws.ResultWarning, match="about 6 of the 7 files"):
        data = ws.load(tmp_path, on_error="skip")
    assert values(data.runs, "source") == ["good.json"]
    assert len(data.calls) == 1
    assert values(data.sources, "status").count("error") == 6


@pytest.mark.parametrize("content", ["null", "[]", "{}"])
def test_a_hollow_record_is_an_error(write, tmp_path, content):
    write("old/runs/find__small__1.json", study_record())
    write("old/runs/find__small__2.json", content)
    with pytest.raises(ws.DataError, match=r"find__small__2\.json: it is named like a run record"):
        ws.load(tmp_path)


def test_the_example_is_the_whole_study(example):
    assert example.runs.groupby("condition")["passed"].sum().to_dict() == {
        "baseline": 44,
        "delta": 45,
        "delta-rerun": 45,
    }
    assert values(example.runs[~example.runs["passed"]], "score") == [0.5]
    assert len(example.calls) == example.runs["tool_calls"].sum() == 390
    pages = example.payloads.query("condition == 'head' and tool == 'get_post_markdown'")
    assert values(pages, "item", "page", "result_tokens", "budget")[1] == ("largest post", 1, 1422, 2000)
    unbounded = example.payloads.query("condition == 'unbounded'").set_index("item")["result_tokens"]
    assert unbounded["ai-sdlc-governance-stack"] == 6764


def test_a_payload_audit_in_another_tokenizer_gives_no_counts(write):
    audit = {"tokenizer": "words", "points": [{"label": "now", "rows": [{"tool": "search", "tokens": 5}]}]}
    data = ws.load(write("audit.json", audit))
    assert values(data.payloads, "condition", "tool", "result_tokens") == [("now", "search", None)]
    assert "not o200k_base" in data.sources["reason"][0]


def test_both_forms_of_the_study_give_the_same_tables(corpus, example):
    full = ws.load(corpus / "webmcp-study")
    for table, differing in {"runs": ["final_response", "source"], "calls": ["result", "result_tokens"]}.items():
        first, second = (getattr(data, table).drop(columns=differing) for data in (full, example))
        pd.testing.assert_frame_equal(first, second, check_like=True)
    pd.testing.assert_frame_equal(full.payloads, example.payloads)
    pd.testing.assert_frame_equal(full.tools, example.tools)


def test_the_windtunnel_example_gives_the_published_rows():
    runs = ws.example("windtunnel").runs
    assert runs["tier"].notna().all()
    for row in pd.read_csv(example_folder("windtunnel") / "published.csv").itertuples():
        arm = runs[runs["condition"] == row.arm]
        assert (len(arm), arm["passed"].sum(), arm["limit"].count()) == (
            row.attempts,
            row.attempts_passed,
            row.turn_cap,
        )
        assert arm["tokens"].median() == row.median_tokens
        assert round(arm["duration_s"].median(), 1) == row.median_s


def test_files_beside_the_runs_invent_none():
    assert len(ws.load(example_folder("windtunnel")).runs) == 588
    with pytest.raises(ws.OptionError, match="Did you mean 'windtunnel'"):
        ws.example("wind tunnel")
