import re

import pandas as pd
import pytest

import webmcp_stats as ws


@pytest.fixture
def data():
    runs = pd.DataFrame(
        {
            "run_id": list("abcde"),
            "task": ["find", "find", "find", "find", "other"],
            "passed": [True, True, False, None, True],
            "error": [None, None, None, "quota", None],
            "final_response": ["It is tea.", None, "tea", None, "?"],
        }
    )
    calls = pd.DataFrame({"run_id": list("abc"), "tool": "search", "arguments": '{"q": 1}', "result": "tea"})
    return ws.Dataset(runs=runs, calls=calls)


RULES = {
    "saw": {"task": "find", "tool": "search", "result": "tea"},
    "said": {"task": "find", "answer": "tea"},
}
FUNCTIONS = {
    "saw": lambda run, calls, response: calls[0]["arguments"] == {"q": 1} if run["task"] == "find" else None,
    "said": lambda run, calls, response: "tea" in response if run["task"] == "find" else None,
}


@pytest.mark.parametrize("checks", [RULES, FUNCTIONS])
def test_runs_flip_both_ways_and_the_rest_keep_their_verdict(data, checks):
    result = ws.regrade(data, checks)
    assert result["passed"].tolist() == [True, False, True, pd.NA, True]
    assert result["score"].head(3).tolist() == [1, 0.5, 1]
    assert result.query("flipped")["run_id"].tolist() == ["b", "c"]
    assert result["notes"].tail(2).tolist() == [
        "the run was not regraded, because it had an infrastructure error",
        "the run was not regraded, because no check applies to it",
    ]
    assert data.runs["passed"].tolist() == [True, True, False, pd.NA, True]


def test_the_studys_rubric_gives_its_verdicts(corpus):
    data = ws.load(corpus / "webmcp-study")
    sentence = re.search(r"Two studies[^.]*\.", "".join(data.calls["result"]))[0]
    rubric = {
        "searched": {"task": "discover", "tool": "search_posts", "result": "ai-approval-gates"},
        "named": {"task": "discover", "answer": "ai-approval-gates"},
        "followed": {"task": "traverse", "result": "ai-observability-gaps"},
        "reached": {"task": "traverse", "answer": "ai-sdlc-governance-stack"},
        "quoted": {"task": "extract", "answer": sentence},
    }
    result = ws.regrade(data, rubric)
    assert (len(result), result["passed"].sum(), result["flipped"].sum()) == (135, 134, 0)
    assert set(result["notes"]) == {""}


@pytest.mark.parametrize("rule", [{"answer": "ai"}, {"result": "ai"}])
def test_text_that_was_not_recorded_is_not_a_failure(example, rule):
    with pytest.raises(ws.DataError, match="not recorded"):
        ws.regrade(example, {"says": rule})


@pytest.mark.parametrize(
    ("checks", "message"),
    [
        ({}, "map names"),
        ({"c": "tea"}, "should be a rule"),
        ({"c": {"anwser": "tea"}}, "Did you mean 'answer'"),
        ({"c": {"task": "fnd", "answer": "tea"}}, "Did you mean 'find'"),
        ({"c": {"answer": ""}}, "Give some text"),
        ({"passed": {"answer": "tea"}}, "cannot be named"),
        ({"c": lambda run, calls, response: re.search("tea", response)}, "returned a Match"),
        ({"c": lambda run, calls, response: None}, "applies to no run"),
        ({"c": lambda run, calls, response: calls[5]}, "'c' failed on run 'a': IndexError"),
    ],
)
def test_bad_checks_are_refused(data, checks, message):
    with pytest.raises(ws.Error, match=message):
        ws.regrade(data, checks)
