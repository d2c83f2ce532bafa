import json
from html.parser import HTMLParser

import pandas as pd
import pytest
from click.testing import CliRunner

import webmcp_stats as ws
from webmcp_stats.cli.trace import trace

LONG = json.dumps({"hits": [f"private {number}" for number in range(40)]})


def runs_of(**calls_by_run):
    """A run for each keyword, whose calls are given as (tool, arguments, response)."""
    rows = [(run, *call) for run, calls in calls_by_run.items() for call in calls]
    return ws.Dataset(
        runs=pd.DataFrame({"run_id": list(calls_by_run), "tool_calls": list(map(len, calls_by_run.values()))}),
        calls=pd.DataFrame(rows, columns=["run_id", "tool", "arguments", "result"]),
    )


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def shop():
    run = {"run_id": "r", "task": "buy", "passed": False, "input_tokens": 1200, "output_tokens": 30, "cost_usd": 0.002}
    turns = {"position": [2, 1, 3], "role": ["agent", "agent", "grader"], "input_tokens": [700, 500, None]}
    calls = {
        "position": [1, 2],
        "turn": [1, 2],
        "tool": ["search", "submit"],
        "arguments": ['{"q":"caf\\u00e9"}', '{"answer":"Sold out"}'],
        "result": [LONG, "refused"],
        "is_error": [False, True],
    }
    return ws.Dataset(
        runs=pd.DataFrame([run | {"final_response": "Sold out"}]),
        turns=pd.DataFrame(turns | {"run_id": "r", "output_tokens": [20, 10, None]}),
        calls=pd.DataFrame(calls | {"run_id": "r", "result_tokens": [200, None]}),
    )


def test_a_run_reads_in_order(shop):
    lines = str(shop.trace("r")).splitlines()
    assert lines[:15] == [
        "Run r",
        "verdict    failed",
        "task       buy",
        "usage      1,230 tokens: 1,200 input, 30 output",
        "cost       $0.0020",
        "The source has no token counts for 1 of the 3 model calls.",
        "The source has no text of the conversation.",
        "",
        "Model call 1: 510 tokens: 500 input, 10 output",
        "Tool call 1: search",
        '    {"q": "café"}',
        f"  Response: 200 tokens, {len(LONG)} characters",
        "    {",
        '      "hits": [',
        '        "private 0",',
    ]
    assert lines[20:] == [
        "    ... (44 lines in all)",
        "",
        "Model call 2: 720 tokens: 700 input, 20 output",
        "Tool call 2: submit",
        '    {"answer": "Sold out"}',
        "  ERROR: 2 tokens, 7 characters",
        "    refused",
        "",
        "Final answer",
        "    Sold out",
    ]
    assert "private 39" in shop.trace("r").to_text(full=True)


def test_html_folds_long_responses_and_can_leave_text_out(shop):
    page = Page(shop.trace("r")._repr_html_())
    assert "details" in page.tags
    assert '\n    "private 39"\n' in page.text
    text = Page(shop.trace("r").to_html(responses=False)).text
    assert [word for word in ("private", "refused", "Sold out", "no text of it") if word in text] == []
    assert all(words in text for words in ("200 tokens", "café", "left out"))


def test_a_source_without_text_says_so(example):
    shown = example.trace("baseline/discover/claude-haiku-4-5/1")
    for text in (str(shown), Page(shown.to_html()).text):
        assert "no text of the tools' responses" in text
        assert "1,019 tokens, 3,877 characters" in text


def test_users_text_stays_text():
    odd = "<img src=x></pre>{{ 1 }}\x1b[31m"
    data = runs_of(**{odd: [(odd, odd, odd * 40), ("t", None, '["\\ud83d"]'), ("t", "[" * 5000, "")], "b": []})
    data.runs = data.runs.assign(task=odd, error=odd, final_response=odd)
    for shown in (data.trace(odd), data.trace(odd, "b")):
        page = Page(shown.to_html())
        assert "img" not in page.tags
        assert "<img src=x></pre>{{ 1 }}\\x1b[31m" in page.text
        assert b"\x1b" not in (page.text + str(shown)).encode()


FIND, READ, BUY = ("find", '{"a":1,"b":2}', "x"), ("read", "{}", "y"), ("buy", "{}", "z")


@pytest.mark.parametrize(
    ("other", "summary"),
    [
        ([("find", '{"b": 2, "a": 1}', "x"), READ], "The log shows no difference in the runs' 2 tool calls."),
        ([FIND, BUY], "The runs diverge at tool call 2: different tools."),
        ([("find", '{"a":2}', "x"), READ], "The runs diverge at tool call 1: different arguments."),
        ([FIND, ("read", "{}", "Y")], "The runs diverge at tool call 2: different responses."),
        ([FIND], "The runs diverge at tool call 2: only the first run makes this call."),
        ([FIND, FIND, READ], "The runs diverge at tool call 2: only the second run makes this call."),
        ([], "The runs diverge at tool call 1: only the first run makes this call."),
    ],
)
def test_where_two_runs_part(other, summary):
    shown = runs_of(a=[FIND, READ], b=other).trace("a", "b")
    assert str(shown).splitlines()[0] == summary
    marker = "The runs diverge here"
    assert str(shown).count(marker) == shown.to_html().count(marker) == ("diverge" in summary)


def test_runs_are_lined_up_again_after_a_detour():
    text = runs_of(a=[FIND, BUY], b=[FIND, READ, BUY]).trace("a", "b").to_text(width=70)
    assert "Tool call 2: buy                  | Tool call 3: buy" in text.splitlines()
    assert max(map(len, text.splitlines())) <= 70


def test_calls_of_one_tool_stand_together():
    text = runs_of(a=[FIND, BUY], b=[FIND, READ, ("buy", '{"n":2}', "z")]).trace("a", "b").to_text(width=70)
    assert "Tool call 2: buy                  ! Tool call 3: buy" in text.splitlines()


def test_unlogged_calls_are_not_taken_for_none():
    data = runs_of(a=[FIND], b=[])
    data.runs.loc[1, "tool_calls"] = None
    assert str(data.trace("a", "b")).startswith("The runs cannot be lined up")


def test_a_trace_follows_the_dataset(data):
    assert "Tool call 2: find" in str(data.trace("b1"))
    assert "Tool call 2: search" in str(data.relabel(tool={"find": "search"}).trace("b1"))
    with pytest.raises(ws.OptionError, match=r"No run has the id 'b'\. These are like it: 'b1' and 'b2'"):
        data.trace("b")
    data.runs = data.runs.head(2)
    with pytest.raises(ws.OptionError, match="No run has the id 'b1'"):
        data.trace("b1")


def test_the_command(shop, tmp_path):
    shop.save(tmp_path / "store")

    def output(*arguments):
        return CliRunner().invoke(trace, [str(tmp_path / "store"), *arguments], catch_exceptions=False).output

    assert "private 39" not in output("r")
    assert "private 39" in output("r", "--full")
    assert "no difference" in output("r", "r")
    assert output("r", "--format", "html").startswith("<!doctype html>")
