import pandas as pd
import pytest

import webmcp_stats as ws


@pytest.mark.parametrize(
    ("conditions", "ids"),
    [
        ({"task": "x"}, "a1 b1"),
        ({"task": ["x", "y"], "condition": "b"}, "b1 b2"),
        ({"tokens": {"below": 210}}, "a1"),
        ({"tokens": {"at_most": 210}}, "a1 a2"),
        ({"tokens": {"above": 110, "at_most": 1000}}, "a2 b1"),
        ({"tokens": None}, "b2"),
        ({"passed": False}, "a2"),
        ({"passed": [False, None]}, "a2 b2"),
        ({"repeat": range(2, 9)}, "a2 b2"),
        ({"error": None}, "a1 a2 b1 b2"),
        ({"tokens": {"above": 9999}}, ""),
    ],
)
def test_where_keeps_runs_with_their_rows(data, conditions, ids):
    kept = data.where(**conditions)
    assert kept.runs["run_id"].tolist() == kept.turns["run_id"].tolist() == ids.split()
    assert kept.calls["run_id"].tolist() == sorted(ids.split() * 2)
    assert (len(data.runs), len(data.calls)) == (4, 8)


def test_rows_outside_runs_follow_their_condition(data):
    assert data.where(task="y").payloads["condition"].tolist() == ["a", "b", "page"]
    assert data.where(run_id="a2").tools["condition"].tolist() == ["page"]
    assert data.where(condition="b").payloads["condition"].tolist() == ["b"]
    page = data.where(condition="page")
    assert (len(page.runs), len(page.payloads), len(page.tools)) == (0, 1, 1)


def test_payloads_follow_runs_that_have_no_ids():
    conditions = pd.DataFrame({"condition": ["a", "b"]})
    assert ws.Dataset(runs=conditions, payloads=conditions).where(condition="b").payloads["condition"].tolist() == ["b"]


def test_a_mask_is_matched_by_index(data):
    data.runs = data.runs.iloc[[3, 2, 0]]
    mask = data.runs["tokens"] > 200
    for each in (mask, mask.sort_index(), [False, True, False]):
        assert data.where(each).runs["run_id"].tolist() == ["b1"]
    with pytest.raises(ws.OptionError, match="not this Dataset's runs"):
        data.where(mask.reset_index(drop=True))


def test_times_have_bounds():
    data = ws.Dataset(runs=pd.DataFrame({"recorded_at": ["2026-10-03T23:59:59Z", "2026-10-04T00:00:00Z", None]}))
    assert data.where(recorded_at={"at_least": "2026-10-04"}).runs["recorded_at"].dt.day.tolist() == [4]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda data: data.where(tsk="x"), "Did you mean 'task'"),
        (lambda data: data.where(task="X"), "Unknown task 'X'. Did you mean 'x'"),
        (lambda data: data.where(model="m"), "Unknown model 'm'"),
        (lambda data: data.where(task=[]), "is empty"),
        (lambda data: data.where(task={"below": 1}), "holds text"),
        (lambda data: data.where(tokens={"under": 1}), "Unknown bound"),
        (lambda data: data.where(tokens={"below": "many"}), "not a number"),
        (lambda data: data.where(passed="yes"), "is never 'yes'"),
        (lambda data: data.where("tokens < 5"), "takes keywords"),
        (lambda data: data.where([1, 0, 1, 0]), "true and false"),
        (lambda data: data.where(), "needs a condition"),
        (lambda data: data.relabel(condition={"A": "c"}), "Did you mean 'a'"),
        (lambda data: data.relabel(condition="c"), "pairs of old and new"),
        (lambda data: data.relabel(run_id={"a1": "a2"}), "the same run_id"),
    ],
)
def test_a_slip_is_an_error(data, call, message):
    with pytest.raises(ws.OptionError, match=message):
        call(data)


def test_relabel_reaches_every_table_and_can_swap(data):
    new = data.relabel(condition={"a": "b", "b": "a"}, tool={"find": "search"}, run_id={"a1": "first"})
    assert new.runs["condition"].tolist() == ["b", "b", "a", "a"]
    assert new.payloads["condition"].tolist() == ["b", "a", "page"]
    assert new.tools["condition"].tolist() == ["b", "a", "a", "page"]
    assert {*new.calls["tool"], *new.tools["tool"], *new.payloads["tool"]} == {"search"}
    assert len(new.where(run_id="first").calls) == 2
    assert data.runs["condition"].tolist() == ["a", "a", "b", "b"]


def test_a_label_that_was_removed_can_be_used_again(data):
    new = data.where(condition=["b", "page"]).relabel(condition={"b": "a"})
    assert new.payloads["condition"].tolist() == ["a", "page"]


def test_keys_are_matched_as_toml_writes_them():
    data = ws.Dataset(runs=pd.DataFrame({"arm": [0, 1, None], "cached": [True, False, True]}))
    runs = data.relabel(arm={"0": "control", 1: "treated"}, cached={"true": "warm", False: "cold"}).runs
    assert runs["arm"].fillna("?").tolist() == ["control", "treated", "?"]
    assert runs["cached"].tolist() == ["warm", "cold", "warm"]


def test_the_history_is_saved_and_shown(data, tmp_path):
    data.relabel(condition={"a": "c"}).where(tokens={"below": 300}).save(tmp_path / "saved")
    saved = ws.load(tmp_path / "saved")
    assert [step["summary"] for step in saved.history] == [
        "In the column condition, these labels were changed: a to c.",
        "Kept 2 of 4 runs, where tokens is below 300. The value to compare was unknown in 1 of those left out.",
    ]
    assert "Kept 2 of 4 runs" in repr(saved)
    assert data.history == []


def test_edits_to_one_dataset_do_not_reach_another(data):
    data.runs.loc[0, "task"] = "edited"
    new = data.where(condition="a")
    data.runs.loc[0, "task"] = "again"
    new.runs.loc[1, "task"] = "own"
    assert (new.runs["task"].tolist(), data.runs["task"].tolist()[:2]) == (["edited", "own"], ["again", "y"])
