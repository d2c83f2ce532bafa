import json

import pandas as pd
import pytest

import webmcp_stats as ws


def table(**columns):
    return pd.DataFrame(columns)


def test_what_did_not_match_is_counted_once_and_kept(data, tmp_path):
    scores = [{"id": "b1", "total": 3}, {"id": "a1", "total": 6}, {"id": "z9", "total": 1}]
    (tmp_path / "scores.json").write_text(json.dumps({"scorer": "blind", "scores": scores}))
    with pytest.warns(ws.ResultWarning, match="No row of scores.json matched 2 runs") as caught:
        joined = data.join(tmp_path / "scores.json", columns={"run_id": "id", "score": "total"})
    assert [warning.filename for warning in caught] == [__file__]
    assert joined.runs["score"].fillna(-1).tolist() == [6, -1, 3, -1]
    assert joined.runs["condition"].tolist() == ["a", "a", "b", "b"]
    assert len(joined.calls) == 8
    (step,) = joined.history
    assert (step["unmatched_runs"], step["unmatched_rows"]) == (["a2", "b2"], ["z9"])
    assert step["summary"] == (
        "Joined scores.json on run_id, which matched 2 of 4 runs. "
        "No row of scores.json matched 2 runs ('a2' and 'b2'). No run matched 1 row of scores.json ('z9')."
    )
    assert joined.sources[["path", "runs"]].to_numpy().tolist() == [["scores.json", 0]]
    assert joined.sources["sha256"].notna().all()
    assert data.runs["score"].isna().all()


def test_runs_share_a_row_that_describes_their_task(data, tmp_path):
    (tmp_path / "tiers.csv").write_text("Task;Tier\nx;easy\ny;hard\nx;easy\n")
    runs = data.join(tmp_path / "tiers.csv", on="task").runs
    assert runs.iloc[:, -1].tolist() == ["easy", "hard", "easy", "hard"]


def test_several_keys_and_a_dict_of_sources(data):
    sources = {"b": table(task=["y", "x"], score=[4, 3]), "a": table(task=["x", "y"], score=[1, 2])}
    assert data.join(sources, on=["condition", "task"]).runs["score"].tolist() == [1, 2, 3, 4]


def test_a_number_matches_however_it_is_typed():
    data = ws.Dataset(runs=table(item=["1", "2"], tokens=5))
    assert data.join(table(item=[2.0, 1.0], mark=["b", "a"]), on="item").runs["mark"].tolist() == ["a", "b"]


def test_a_field_called_source_is_not_lost(data):
    runs = data.join(table(task=["x", "y"], source=["web", "book"]), on="task").runs
    assert runs["joined_source"].tolist() == ["web", "book"] * 2


def test_an_unknown_key_matches_nothing():
    data = ws.Dataset(runs=table(run_id=["a", "b"], task=["x", None]))
    with pytest.warns(ws.ResultWarning, match=r"matched 1 run .* No run matched 1 row"):
        runs = data.join(table(task=["x", None], tier=["easy", "hard"]), on="task").runs
    assert runs["tier"].isna().tolist() == [False, True]


def test_unknown_values_are_filled_and_equal_ones_agree(data):
    rows = table(run_id=["a1", "a2", "b1", "b2"], input_tokens=[100, None, 300, 400], task=["x", "y", "x", "y"])
    assert data.join(rows).runs["tokens"].tolist() == [110, 210, 310, 410]


def test_a_key_gives_blinded_runs_their_condition():
    data = ws.Dataset(runs=table(run_id=["r1", "r2"], tokens=5), tools=table(run_id=["r2"], tool="find"))
    joined = data.join(table(run_id=["r1", "r2"], condition=["old", "new"]))
    assert (joined.runs["condition"].tolist(), joined.tools["condition"].tolist()) == (["old", "new"], ["new"])


def test_the_advice_for_a_conflict_works(data):
    rows = table(run_id=["a1", "a2", "b1", "b2"], passed=[True, True, True, False])
    with pytest.raises(ws.DataError, match="about `passed`: run 'a2' has False, and DataFrame has True") as error:
        data.join(rows)
    assert 'columns={"joined_passed": "passed"}' in str(error.value)
    runs = data.join(rows, columns={"joined_passed": "passed"}).runs
    assert runs.loc[1, ["passed", "joined_passed"]].tolist() == [False, True]


@pytest.mark.parametrize(
    ("rows", "on", "message"),
    [
        (table(run_id=["a1", "a1"], score=[1, 2]), "run_id", "2 different rows for run_id 'a1'"),
        (table(run_id=["A1"], score=1), "run_id", "No row .* The runs have 'a1', .* has 'A1'"),
        (table(task=["x"], score=1), "task", "2 runs have task 'x', but .* holds `score`"),
        (table(name=["a1"], score=1), "run_id", "no column 'run_id' to join on"),
        (table(task=["x"], tier=1), "tsk", "Did you mean 'task'"),
        (table(task=["x"]), "task", "no column to add"),
        (table(task=["x"], tier=1), [], "`on` is empty"),
    ],
)
def test_bad_keys_are_refused(data, rows, on, message):
    with pytest.raises(ws.Error, match=message):
        data.join(rows, on=on)


def test_experiments_that_reuse_ids_are_not_mixed_up(tmp_path):
    for suite, first in (("one", 10), ("two", 20)):
        (tmp_path / suite).mkdir()
        (tmp_path / suite / "runs.csv").write_text(f"run_id,condition,tokens\nr1,a,{first}\nr2,b,{first + 1}\n")
        (tmp_path / suite / "scores.csv").write_text(f"run_id,score\nr2,{first + 1}\nr1,{first}\n")
    data = ws.load(tmp_path / "{suite}" / "runs.csv")
    runs = data.join(tmp_path / "{suite}" / "scores.csv", on=["suite", "run_id"]).runs
    assert runs["score"].tolist() == runs["tokens"].tolist() == [10, 11, 20, 21]
    with pytest.raises(ws.DataError, match="2 runs have run_id 'r1'"):
        data.join(tmp_path / "one" / "scores.csv")
    by_full_id = data.join(table(run_id=data.runs["run_id"], score=data.runs["tokens"]))
    assert by_full_id.runs["score"].tolist() == [10, 11, 20, 21]
