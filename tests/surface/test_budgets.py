import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

import webmcp_stats as ws
from webmcp_stats.cli import main
from webmcp_stats.results import text_sizes

STUDY_BUDGETS = {"get_post_markdown": 2000, "*": 600}


@pytest.fixture(scope="module")
def reference(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(request.config.rootpath)
        from benchmarks.audit import tiktoken_offline
    return tiktoken_offline()


def sized(**by_tool):
    rows = [(tool, size) for tool, its in by_tool.items() for size in its]
    return pd.DataFrame(rows, columns=["tool", "result_tokens"])


def test_awkward_text_counts_as_in_tiktoken(reference):
    texts = [
        "",
        "<|endoftext|>",
        "a\ud800b",
        "\ud83d\ude00",
        "a\0b",
        "a\0b c d",
        " " * 999,
        "I'LL\r\n中文 👩‍👧",
    ]
    assert text_sizes.text_sizes(texts).tolist() == [len(reference.encode_ordinary(text)) for text in texts]


@given(st.lists(st.text(st.characters(max_codepoint=0x2FFF))))
def test_any_text_counts_as_in_tiktoken(reference, texts):
    expected = [len(reference.encode_ordinary(text)) for text in texts]
    assert text_sizes.text_sizes(pd.Series(texts, dtype="string[pyarrow]")).tolist() == expected


@pytest.mark.parametrize("dtype", [object, "string[pyarrow]", "string[python]", "category"])
def test_each_distinct_text_is_counted_once(monkeypatch, dtype):
    seen, count = [], text_sizes.count_tokens
    monkeypatch.setattr(text_sizes, "count_tokens", lambda text: seen.append(text) or count(text))
    found = text_sizes.text_sizes(pd.Series(["one", None, "one two", "one"], dtype=dtype))
    np.testing.assert_array_equal(found, [1, np.nan, 2, 1])
    assert sorted(seen) == ["one", "one two"]


@pytest.mark.parametrize("source", ["example", "corpus"])
def test_the_responses_that_the_rerun_received(request, source):
    data = request.getfixturevalue(source)
    data = data if source == "example" else ws.load(data / "webmcp-study")
    rerun = ws.audit(data, STUDY_BUDGETS).query("condition == 'delta-rerun'").set_index("tool")
    assert rerun[["max", "n_over", "ok"]].T.to_dict("list") == {
        "get_post_markdown": [1422, 0, True],
        "get_posts_by_concept": [804, 2, False],
        "get_related_posts": [629, 4, False],
        "search_posts": [1037, 15, False],
    }
    assert rerun.loc["get_post_markdown", "utilization"] == 1422 / 2000


def test_stated_budgets_apply_where_none_is_given(example):
    stated, typed = ws.audit(example), ws.audit(example, STUDY_BUDGETS)
    pd.testing.assert_frame_equal(stated, typed)
    assert set(ws.audit(example, {"search_posts": 5000})["budget"]) == {600, 2000, 5000}
    with pytest.raises(ws.OptionError, match="No budget in chars"):
        ws.audit(example, unit="chars")


def test_a_response_at_its_budget_is_within_it():
    result = ws.audit(sized(a=[10, 4], b=[11, 1, 3]), {"*": 10})
    assert result[["n", "median", "max", "n_over", "ok"]].to_numpy().tolist() == [
        [2, 7, 10, 0, True],
        [3, 3, 11, 1, False],
    ]


def test_an_unmeasured_response_is_never_within_budget():
    result = ws.audit(sized(a=[5, None], b=[None]), {"*": 10})
    assert result["ok"].tolist() == [False, False]
    assert result["n"].tolist() == [1, 0]
    assert set(result["notes"]) == {"1 response could not be measured"}


def test_a_tool_without_a_budget_has_no_verdict():
    row = ws.audit(sized(a=[5], b=[50]), {"a": 10}).iloc[1]
    assert row[["ok", "n_over", "budget"]].isna().all()
    assert (row["max"], row["notes"]) == (50, "1 response had no budget")


def test_a_cell_of_several_tools_holds_each_to_its_own():
    frame = sized(a=[90], b=[20]).assign(item=["long", "short"])
    row = ws.audit(frame, {"a": 100, "b": 10}, by=[]).iloc[0]
    assert (row["max"], row["utilization"], row["n_over"], row["worst"]) == (90, 2, 1, "short")
    assert pd.isna(row["budget"])


def test_characters_are_code_points():
    assert ws.audit(pd.DataFrame({"tool": ["a"], "result": ["é😀"]}), {"a": 2}, unit="chars")["max"].item() == 2


def test_by_reaches_runs_calls_and_payloads(example):
    result = ws.audit(example, STUDY_BUDGETS, by=["model", "item"])
    assert result["n"].sum() == len(example.calls) + len(example.payloads)
    assert set(result["model"].dropna()) == set(example.runs["model"])


def test_row_order_does_not_matter(example):
    shuffled = {name: getattr(example, name).sample(frac=1, random_state=0) for name in ("runs", "calls", "payloads")}
    pd.testing.assert_frame_equal(ws.audit(ws.Dataset(**shuffled), STUDY_BUDGETS), ws.audit(example, STUDY_BUDGETS))


@pytest.mark.parametrize(
    ("data", "budgets", "message"),
    [
        (sized(search=[1]), {"serach": 5, "*": 9}, "Did you mean 'search'"),
        (sized(search=[1]), {"search": 0}, "above 0"),
        (sized(search=[1]), {"search": "5"}, "above 0"),
        (sized(search=[1]), {"search": float("nan")}, "above 0"),
        (sized(search=[1]), 600, "map tools to sizes"),
        (sized(search=[1]), None, "No budget"),
        (sized(search=[-1]), {"*": 5}, "negative"),
        (sized(), {"*": 5}, "no tool responses"),
        (ws.Dataset(runs=pd.DataFrame({"tokens": [1]})), {"*": 5}, "no tool responses"),
        (pd.DataFrame({"tool": ["a"], "result": [{"a": 1}]}), {"*": 5}, "holds a dict"),
    ],
)
def test_bad_input_is_refused(data, budgets, message):
    with pytest.raises(ws.Error, match=message):
        ws.audit(data, budgets)


@pytest.mark.parametrize(
    ("budget", "exit_code"), [("a=10", 0), ("a=9", 1), ("b=99", 1), ("c=10", 2), ("a=ten", 2), ("a", 2)]
)
def test_the_command_gates(tmp_path, budget, exit_code):
    ws.Dataset(payloads=sized(a=[10], b=[None])).save(tmp_path / "store")
    ran = CliRunner().invoke(main, ["audit", str(tmp_path / "store"), "--budget", budget, "--format", "json"])
    assert ran.exit_code == exit_code
    if exit_code < 2:
        assert [row["max"] for row in json.loads(ran.stdout)] == [10, None]
