import tomllib

import pandas as pd
import pytest

import webmcp_stats as ws
from webmcp_stats.study.keys import TomlPlace
from webmcp_stats.study.preparation import prepare

COLUMNS = {"a": [6, 1, None], "b": [4, 0, 2], "ok": [True, False, None], "name": ["x", "`y`", None]}
DATA = ws.Dataset(runs=pd.DataFrame(COLUMNS | {"usage.total": 5, "Wall time": 1.5}).convert_dtypes())


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("a + b * 2", [14, 1, None]),
        ("a / b", [1.5, None, None]),
        ("a // b + a % b", [3, None, None]),
        ("-a ** 2", [-36.0, -1.0, None]),
        ("a ** 0", [1.0, 1.0, None]),
        ("9 ** 9 ** 9 ** 9", [None] * 3),
        ("b * 4_000_000_000_000_000_000", [1.6e19, 0.0, 8e18]),
        ("a == 1", [False, True, None]),
        ("0 < b <= 2", [False, False, True]),
        ("a > 2 or b == 2", [True, False, True]),
        ("(a > 2) & ~(b == 0)", [True, False, None]),
        ("not ok", [False, True, None]),
        ("ok + ok", [2, 0, None]),
        ("ok == true", [True, False, None]),
        ("name == '`y`'", [False, True, None]),
        ("name not in ['x', 'z']", [False, True, None]),
        ("usage.total * `Wall time`", [7.5] * 3),
        ("coalesce(a, 0) + b", [10, 1, 2]),
        ("coalesce(cache_read_tokens, 0)", [0, 0, 0]),
        ("coalesce(name, 'none')", ["x", "`y`", "none"]),
        ("known(a)", [True, True, False]),
        ("round(abs(-b / 3))", [1, 0, 1]),
        ("log(b) > 1", [True, None, False]),
        ("a +\n b", [10, 1, None]),
    ],
)
def test_formulas(formula, expected):
    values = [None if each is pd.NA else each for each in DATA.derive(new=formula).runs["new"].tolist()]
    assert [(each, type(each)) for each in values] == [(each, type(each)) for each in expected]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("print(a)", "Unknown function 'print'"),
        ("a.sum()", "cannot hold"),
        ("a.__class__", "Unknown column"),
        ("[x for x in a]", "cannot hold"),
        ("lambda: 1", "cannot hold"),
        ("a[0]", "cannot hold"),
        ("(c := 1)", "cannot hold"),
        ("f'{a}'", "cannot hold"),
        ("name * 999999999", "holds 'x' where a number is needed"),
        ("a == 'x'", "where a number is needed"),
        ("a > 1 & b < 2", "where true/false is needed"),
        ("a ^ 2", "Write a power with"),
        ("a is None", r"known\(x\)"),
        ("Wall time / 2", "backticks"),
        ("a = 1", "Compare with =="),
        ("", "cannot hold"),
        ("a\0", "not a formula"),
        ("okk", "Did you mean 'ok'"),
        ("-" * 1900 + "a", "nested too deeply"),
        ("a+" * 2000, "over the limit"),
        (5, "Write it in quotes"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_anything_else_is_refused(formula, message):
    with pytest.raises(ws.OptionError, match=f"Cannot derive new: .*{message}"):
        DATA.derive(new=formula)


def test_a_formula_sees_the_columns_before_it_and_tokens_follow_their_parts():
    frame = pd.DataFrame({"input_tokens": [10, 10, None], "output_tokens": 1, "tokens": [11, 99, None], "cached": 5})
    data = ws.Dataset(runs=frame).derive(input_tokens="coalesce(input_tokens, 0) + cached", double="tokens * 2")
    assert data.runs["double"].tolist() == [32, 198, 12]


def test_our_columns_keep_their_types():
    with pytest.raises(ws.DataError, match=r"Cannot derive tokens .* 1.5 is not a count"):
        DATA.derive(tokens="a / b")


def test_a_comparison_is_analysed_as_a_rate():
    data = ws.Dataset(runs=pd.DataFrame({"condition": ["a", "b"] * 6, "C5": [0, 1] * 6}))
    assert ws.compare(data.derive(met="C5 == 1"), "a", "b", metric="met")["statistic"].tolist() == ["rate"]


def test_other_tables_follow_a_derived_condition(data):
    assert data.derive(condition="task").tools["condition"].tolist() == ["x", "x", "b", "page"]
    assert data.derive(condition="'all'").payloads["condition"].tolist() == ["all", "all", "page"]


def labelled(*labels, **others):
    return ws.Dataset(runs=pd.DataFrame({"task": labels, "tokens": 1, **others}))


def test_a_pattern_splits_a_label_and_keeps_the_original():
    runs = labelled("inv.csv.q1_2", "inv.json.q_1_10").derive(task="{case}.{Condition}.{task}_{repeat}").runs
    assert runs[["case", "condition", "task", "repeat", "original_task"]].to_numpy().tolist() == [
        ["inv", "csv", "q1", 2, "inv.csv.q1_2"],
        ["inv", "json", "q_1", 10, "inv.json.q_1_10"],
    ]


def test_a_label_that_splits_in_two_ways_is_an_error_until_its_values_are_listed():
    data = labelled("gpt-4.1.csv", "haiku.json")
    with pytest.raises(ws.DataError, match=r"'gpt-4\.1\.csv' matches .* in two ways"):
        data.derive(task="{model}.{format}")
    assert data.derive(task="{model}.{format:csv|json}").runs["model"].tolist() == ["gpt-4.1", "haiku"]


def test_a_label_that_does_not_match_is_left_as_it_is():
    with pytest.warns(ws.ResultWarning, match="The task of 1 run does not match .*'plain'"):
        runs = labelled("a/x/1", "plain", None).derive(task="{suite}/{task}/*").runs
    assert runs[["suite", "task"]].fillna("?").to_numpy().tolist() == [["a", "x"], ["?", "plain"], ["?", "?"]]
    with pytest.raises(ws.DataError, match="No task matches"):
        labelled("a").derive(task="{suite}/{task}")


def test_braces_in_quoted_text_are_no_pattern():
    assert labelled("{a}").derive(same="task == '{a}'").runs["same"].tolist() == [True]


def test_a_pattern_that_would_take_very_long_is_refused():
    with pytest.raises(ws.DataError, match="too many ways"):
        labelled("x" * 200).derive(task="".join(f"{{p{n}}}" for n in range(20)) + "!")


def test_study_toml_splits_a_label(tmp_path):
    (tmp_path / "runs.csv").write_text("id,tokens\nold.q1,5\nnew.q1,4\n")
    section = tomllib.loads('source = "runs.csv"\nderive.id = "{condition}.{task}"')
    runs = prepare(section, TomlPlace(tmp_path / "study.toml", "")).data.runs
    assert runs["condition"].tolist() == ["old", "new"]
