import json

import pandas as pd
import pytest

import webmcp_stats as ws


def verdict(check, *calls):
    """The row of one check, for one run's (arguments, response) pairs; None if the check does not apply."""
    rows = [
        ("r", position, "t", json.dumps(arguments), value if isinstance(value, str) else json.dumps(value))
        for position, (arguments, value) in enumerate([*calls, ({}, {"error": "Try again."})], 1)
    ]
    frame = pd.DataFrame(rows, columns=["run_id", "position", "tool", "arguments", "result"])
    found = ws.lint(frame[::-1]).set_index("check")
    return found.loc[check] if check in found.index else None


def ranked(*values, key="score", **paging):
    return {"hits": [{key: value} for value in values], **paging}


@pytest.mark.parametrize(
    ("arguments", "response", "ok"),
    [
        ({}, {"items": [1], "has_more": True, "next_offset": 1}, True),
        ({}, {"items": [1], "hasMore": True, "nextOffset": 1}, True),
        ({}, {"items": [1], "hasMore": False}, True),
        ({}, {"items": [1], "pagination": {"nextCursor": "abc"}}, True),
        ({}, {"text": "…", "page": 0, "totalPages": 6}, True),
        ({}, {"items": [1], "offset": 0, "total": 9}, True),
        ({}, {"content": [{"type": "text", "text": '{"items": [1], "has_more": true}'}]}, False),
        ({}, {"items": [1], "has_more": True}, False),
        ({}, {"items": [1], "truncated": True}, False),
        ({}, {"items": [1], "total_count": 9}, False),
        ({}, {"text": "…", "page": 2}, False),
        ({"offset": 5}, [1, 2], False),
        ({"limit": 2}, [1, 2], False),
        ({"limit": 5}, [1, 2], None),
        ({}, {"items": ["tea"], "total": 12}, None),
        ({}, "plain text", None),
    ],
)
def test_paging(arguments, response, ok):
    row = verdict("paging", (arguments, response))
    assert (None if row is None else row["ok"]) == ok


MORE = {"has_more": True, "next_offset": 2}


@pytest.mark.parametrize(
    ("calls", "ok", "reason"),
    [
        ([({}, ranked(3, 2, **MORE)), ({"offset": 2}, ranked(2, 1))], True, "is sorted"),
        ([({"offset": 2}, ranked(2, 1)), ({}, ranked(3, 2, **MORE))], True, "is sorted"),
        ([({}, ranked(3, 2, **MORE)), ({"offset": 2}, ranked(9))], False, "first page has only 2 items"),
        ([({}, ranked(3, 2, **MORE)), ({"limit": 9}, ranked(3, 2, 9))], False, "(9), but the first page"),
        ([({}, ranked(9, 1, nextCursor="c")), ({"cursor": "c"}, ranked(5))], False, "5 follows one with 1"),
        ([({}, ranked(3, 2, page=1, totalPages=2)), ({"page": 2}, ranked(4))], False, "Item 3"),
        (
            [
                ({}, ranked(3, 2, totalPages=2)),
                ({"page": 1}, ranked(3, 2, totalPages=2)),
                ({"page": 2}, ranked(1)),
            ],
            True,
            "is sorted",
        ),
        ([({"q": "a"}, ranked(3, 2, **MORE)), ({"q": "b", "offset": 2}, ranked(9))], True, "is sorted"),
        ([({}, ranked(1, 2, key="distance", **MORE))], True, "is sorted"),
        ([({}, ranked(3, 2, **MORE)), ({"offset": 2.0}, ranked(9))], False, "Item 3"),
        ([({}, ranked(3, 2, **MORE)), ({"offset": "2"}, ranked(9))], False, "Item 3"),
        ([({}, ranked(1, 2))], True, "never truncated"),
    ],
)
def test_ranking(calls, ok, reason):
    row = verdict("ranking", *calls)
    assert row["ok"] == ok
    assert reason in row["reason"]


def test_a_page_inside_a_data_object_is_judged():
    pages = [({"page": page}, {"data": ranked(score, page=page, totalPages=2)}) for page, score in ((1, 3), (2, 9))]
    assert verdict("paging", *pages)["ok"]
    assert not verdict("ranking", *pages)["ok"]


def test_a_list_in_an_order_that_was_asked_for_is_not_judged():
    assert verdict("ranking", ({"sortBy": "date"}, ranked(1, 2, **MORE))) is None


@pytest.mark.parametrize(
    ("response", "ok"),
    [
        ({"error": "no such page", "availablePages": ["a"]}, True),
        ({"error": {"message": "`size` must be 250 or 500"}}, True),
        ({"isError": True, "content": [{"type": "text", "text": "No tag 'tae'. Closest: tea."}]}, True),
        ({"error": "not found"}, False),
        ({"error": "That id is not valid"}, False),
        ({"error": True}, False),
        ({"error": "TypeError: Cannot set properties of undefined"}, False),
    ],
)
def test_errors(response, ok):
    assert verdict("errors", ({}, response))["ok"] == ok


def test_the_corpus_hides_its_best_edge_only_in_delta(corpus):
    result = ws.lint(ws.load(corpus / "webmcp-study"))
    failed = result.query("n_failed > 0")
    assert failed[["condition", "tool", "check"]].to_numpy().tolist() == [["delta", "get_related_posts", "ranking"]]
    assert "Item 6 has the highest `weight` (1), but the first page has only 5 items" in failed["reason"].item()
    assert "best first" in result.query("condition == 'delta-rerun' and check == 'ranking'")["reason"].item()


def test_responses_without_text_get_no_verdict(example):
    result = ws.lint(example)
    assert result["ok"].isna().all()
    assert result["n"].sum() == len(example.calls) + len(example.payloads)


def parameter(name, **schema):
    return {"type": "object", "properties": {name: schema}}


@pytest.mark.parametrize(
    ("change", "check", "reason"),
    [
        (
            {"tool": "n" * 30, "description": "d" * 500, "input_schema": parameter("p", pattern=r"\p{L}")},
            None,
            "",
        ),
        ({"description": " "}, "description", "has no description"),
        ({"tool": "n" * 31}, "lengths", "31 characters"),
        ({"description": "d" * 501}, "lengths", "at most 500"),
        (
            {"input_schema": parameter("a", items=parameter("b", description="d" * 151))},
            "lengths",
            "`b` has 151",
        ),
        ({"input_schema": parameter("p" * 31)}, "lengths", "at most 30"),
        ({"input_schema": parameter("p", type="text")}, "input schema", "$.properties.p.type"),
        ({"input_schema": {"type": "string"}}, "input schema", "top level"),
        ({"input_schema": parameter("p") | {"required": ["q"]}}, "input schema", "requires `q`"),
        ({"input_schema": [1]}, "input schema", "not a JSON object"),
        ({"annotations": {}}, "hints", "There is no `readOnlyHint`"),
        ({"annotations": {"readonlyHint": True}}, "hints", "spelt `readOnlyHint`"),
        (
            {"annotations": {"readOnlyHint": True, "untrustedContent": True}},
            "hints",
            "`untrustedContentHint`",
        ),
        ({"annotations": {"readOnlyHint": "false"}}, "hints", "not true or false"),
        ({"annotations": {"readOnlyHint": True, "consequentialHint": True}}, "hints", "contradict"),
        ({"tool": "deletePost"}, "hints", "begins with 'delete'"),
    ],
)
def test_definitions(change, check, reason):
    tool = {
        "tool": "address",
        "description": "Do it.",
        "input_schema": None,
        "annotations": {"readOnlyHint": True},
    }
    result = ws.lint(pd.DataFrame([tool | change]))
    failed = result.query("not ok")
    assert len(result) == 4
    assert failed["check"].tolist() == ([check] if check else [])
    assert reason in "".join(failed["reason"])


def test_nothing_to_check_is_an_error():
    with pytest.raises(ws.DataError, match="no tool definition"):
        ws.lint(ws.Dataset(runs=pd.DataFrame({"tokens": [1]})))


def test_a_form_tool_is_not_asked_for_a_hint_that_it_cannot_set():
    tools = pd.DataFrame({"tool": ["form", "script"], "description": "Do it.", "declarative": [True, None]})
    assert ws.lint(tools).query("check == 'hints'")["ok"].tolist() == [True, False]
