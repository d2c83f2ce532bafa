import json

import pandas as pd
import pytest
from click.testing import CliRunner

import webmcp_stats as ws
from webmcp_stats.cli import main
from webmcp_stats.tokens.tokenizer import count_tokens

FIND = {"name": "find", "description": "Find thé.", "inputSchema": {"type": "object", "required": ["a", "b"]}}
READ = {"name": "read", "description": "Read the whole of this page."}


def offered(*rows):
    records = [
        (
            condition,
            url,
            tool["name"],
            tool["description"],
            json.dumps(tool["inputSchema"]) if "inputSchema" in tool else None,
        )
        for condition, url, tool in rows
    ]
    return ws.Dataset(tools=pd.DataFrame(records, columns=["condition", "url", "tool", "description", "input_schema"]))


def tokens(tool):
    return count_tokens(json.dumps(tool, separators=(",", ":"), ensure_ascii=False))


def test_a_page_saves_the_tools_of_its_condition_that_it_does_not_offer():
    result = ws.catalog(offered(("a", "/", FIND), ("a", "/p", FIND), ("a", "/p", READ), ("b", "/", FIND)))
    find, read = tokens(FIND), tokens(READ)
    assert result[["tokens", "page_tokens", "full_tokens", "saved_tokens"]].to_numpy().tolist() == [
        [find, find, find + read, read],
        [find, find + read, find + read, 0],
        [read, find + read, find + read, 0],
        [find, find, find, 0],
    ]
    assert result["saved_share"].iloc[0] == read / (find + read)


def test_tools_known_only_by_name_have_no_size(example):
    result = ws.catalog(example, by=["condition", "task"])
    assert result[["tokens", "page_tokens", "saved_share"]].isna().all(axis=None)
    assert set(result["notes"]) == {"only the tool's name was recorded"}


def test_the_difference_names_each_field_that_changed():
    changed = FIND | {
        "description": "Find.",
        "inputSchema": {"required": ["b", "a"], "type": "object", "maxProperties": 2},
    }
    data = offered(
        ("old", "https://live.example/", FIND),
        ("old", "https://live.example/p", READ),
        ("new", "http://localhost/", changed),
        ("new", "http://localhost/p", changed),
        ("new", "http://localhost/p", READ | {"name": "view"}),
    )
    result = ws.catalog_diff(data, "old", "new")
    assert result[["tool", "field", "status", "after"]].fillna("").to_numpy().tolist() == [
        ["find", "description", "changed", "Find."],
        ["find", "inputSchema.maxProperties", "added", "2"],
        ["find", "pages", "changed", "/, /p"],
        ["read", "tool", "removed", ""],
        ["view", "tool", "added", "view"],
    ]
    assert result[["tokens_before", "tokens_after"]].iloc[0].tolist() == [tokens(FIND), tokens(changed)]
    assert ws.catalog_diff(data, "old", "old").empty
    with pytest.raises(ws.OptionError, match="Choose from: new, old"):
        ws.catalog_diff(data, "old", "next")


def test_a_page_that_only_one_catalog_has_is_pointed_out():
    result = ws.catalog_diff(offered(("a", "/", FIND), ("a", "/p", READ), ("b", "/", FIND)), "a", "b")
    assert result[["tool", "status"]].to_numpy().tolist() == [["read", "removed"]]
    assert "check that they were captured" in result["notes"].item()


def test_data_without_a_catalog_is_refused():
    with pytest.raises(ws.DataError, match="no tool catalog"):
        ws.catalog(ws.Dataset(runs=pd.DataFrame({"tokens": [1]})))


@pytest.fixture
def captured():
    site = "http://localhost"
    rows = [
        (f"{site}/a", "html", None, "x" * 40, "ok"),
        (f"{site}/a", "markdown", None, "x" * 8, "ok"),
        (f"{site}/b", "html", None, "é" * 30, "ok"),
        (f"{site}/a", "tool", "brief", "x" * 6, "ok"),
        (f"{site}/a", "tool", "brief", "x" * 4, "ok"),
        (f"{site}/a", "tool", "capped", "x", "more pages"),
    ]
    return ws.Dataset(payloads=pd.DataFrame(rows, columns=["url", "channel", "tool", "result", "status"]))


def test_one_call_against_several_pages(captured):
    result = ws.channels(captured, "brief", pages=["/a", "/b"]).set_index("channel")
    assert result.loc["html", ["requests", "bytes", "bytes_ratio"]].tolist() == [2, 100, 10]
    assert result.loc["tool", ["requests", "bytes"]].tolist() == [2, 10]
    assert result.loc["markdown", ["bytes", "tokens_ratio"]].isna().all()
    with pytest.raises(ws.OptionError, match="Unknown captured page"):
        ws.channels(captured, "brief", pages="/c")


def test_part_of_an_answer_has_no_ratio(captured):
    assert ws.channels(captured, "capped")["tokens_ratio"].isna().all()


def test_pages_are_not_audited_as_responses(captured):
    assert ws.audit(captured, {"*": 6}, unit="chars")["ok"].tolist() == [True, True]


@pytest.mark.parametrize(("arms", "status"), [(("old", "new"), "added"), (("new", "old"), "removed")])
def test_a_tool_that_a_partial_listing_lacks_is_not_called_added_or_removed(arms, status):
    tools = pd.DataFrame({"condition": ["old", "old", "new", "new"], "tool": ["aa", "cc", "aa", "bb"]})
    tools = tools.assign(description="Do it.", partial=[None, None, True, True])
    result = ws.catalog_diff(tools, *arms)
    assert result[["tool", "status"]].to_numpy().tolist() == [["bb", status], ["cc", "unknown"]]
    assert "the tool list of new has further pages" in result["notes"][1]
    assert ws.catalog(tools)["notes"].str.contains("further pages").tolist() == [True, True, False, False]


def test_a_runs_tools_take_its_condition():
    runs = pd.DataFrame({"run_id": ["a", "b"], "condition": ["new", "old"]})
    tools = pd.DataFrame({"run_id": ["a", "b"], "tool": "find", "description": ["Find.", "Find it all."]})
    assert ws.catalog(ws.Dataset(runs=runs, tools=tools))["condition"].tolist() == ["new", "old"]


def test_a_budget_holds_each_pages_total():
    data = offered(("a", "/", FIND), ("a", "/post", FIND), ("a", "/post", READ))
    total = tokens(FIND) + tokens(READ)
    assert ws.catalog(data, budget=total)["ok"].all()
    assert ws.catalog(data, budget=total - 1)["ok"].tolist() == [True, False, False]
    assert "ok" not in ws.catalog(data)
    with pytest.raises(ws.OptionError, match="budget is 0"):
        ws.catalog(data, budget=0)


@pytest.mark.parametrize(
    ("more", "budget", "status", "message"),
    [
        ({}, 100, 0, ""),
        ({}, 5, 1, f"take {tokens(FIND)} tokens, which is over the budget of 5 tokens"),
        ({"nextCursor": "2"}, 100, 1, "cannot be checked"),
    ],
)
def test_the_command_fails_above_the_budget_or_on_an_incomplete_list(write, more, budget, status, message):
    ran = CliRunner().invoke(main, ["catalog", str(write("t.json", {"tools": [FIND]} | more)), "--budget", str(budget)])
    assert ran.exit_code == status
    assert message in ran.stderr
