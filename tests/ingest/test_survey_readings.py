"""The survey tries its calls, and offers other groups of the files where one kind is not one experiment."""

import json
import warnings

import pandas as pd
import pytest
from formats.logs import lines
from ingest.test_layouts import shape

import webmcp_stats as ws
from webmcp_stats.loading.surveying import try_calls

pytestmark = pytest.mark.filterwarnings("ignore::webmcp_stats.ResultWarning")


def loaded(row):
    return ws.load(row["source"], **json.loads(row["options"]))


def as_csv(records):
    return pd.DataFrame(records).to_csv(index=False)


def grid(arms, tasks, start):
    cells = [(arm, task) for arm in arms for task in tasks]
    return [{"arm": arm, "task": task, "tokens": start + 7 * index} for index, (arm, task) in enumerate(cells)]


@pytest.mark.parametrize(("ending", "as_text"), [("csv", as_csv), ("jsonl", lines)])
def test_files_that_share_no_task_and_no_arm_are_separate_experiments(write, tmp_path, ending, as_text):
    write(f"chat.{ending}", as_text(grid("abc", ("greet", "sum", "plan", "joke"), 100)))
    write(f"speech.{ending}", as_text(grid("xy", ("clip", "song"), 900)))
    kinds = ws.survey(tmp_path)
    assert shape(loaded(kinds.iloc[0])) == (12, 3, 4)
    assert sorted(len(loaded(row).runs) for _, row in kinds.iterrows()) == sorted(kinds["n"]) == [4, 12, 16]


def test_suites_with_the_same_arms_come_together_first(write, tmp_path):
    write("maths.csv", as_csv(grid("ab", ("add", "divide", "round"), 100)))
    write("trivia.csv", as_csv(grid("ab", ("river", "king"), 900)))
    assert [shape(loaded(row)) for _, row in ws.survey(tmp_path).iterrows()] == [(10, 2, 5), (6, 2, 3), (4, 2, 2)]


def test_arms_that_log_different_fields_are_offered_together(write, tmp_path):
    for start, arm in enumerate(("hosted", "remote", "local", "tiny")):
        rows = [{"picture": f"p{x}", "boxes": f"{arm} {x}", "overlap": (x + 9 * start) / 50} for x in range(6)]
        extra = {"input_tokens": 50 + start} if start < 2 else {"device": "cpu"}
        write(f"{arm}.csv", as_csv([row | extra for row in rows]))
    row = ws.survey(tmp_path).iloc[1]
    assert (shape(loaded(row)), row["n"], "different fields" in row["note"]) == ((24, 4, 6), 24, True)


def test_a_field_that_the_paths_repeat_is_the_arm(write, tmp_path):
    for number, (skill, method) in enumerate([("alpha", "git"), ("beta", "git"), ("gamma", "npm")]):
        for repeat in (1, 2, 3):
            record = {"skill": skill, "method": method, "tokens": 100 * number + 11 * repeat}
            write(f"2026-07-0{number + 1}T20-06-12-{skill}/run-{repeat}/stats.json", record)
    assert set(loaded(ws.survey(tmp_path).iloc[0]).runs["condition"]) == {"alpha", "beta", "gamma"}


@pytest.fixture
def drafts(write):
    """Read as a wide table, each draft is in every arm, so `load` asks whether the drafts are the tasks."""
    rows = [
        {"task": task, "draft_question": f"{task} {draft}", "style_score": draft + 0.5, "logic_score": draft + 0.25}
        for task in ("find", "buy", "pay")
        for draft in range(2)
    ]
    return write("r.csv", as_csv(rows))


def test_a_call_either_loads_or_says_why_not(drafts):
    kinds = ws.survey(drafts)
    is_refused = kinds["note"].str.startswith("This call does not load")
    assert is_refused.sum() == 1
    with pytest.raises(ws.DataError, match="divides each task"):
        loaded(kinds[is_refused].iloc[0])
    assert "divides each task" in kinds["note"][is_refused].iloc[0]
    assert [len(loaded(row).runs) for _, row in kinds[~is_refused].iterrows()] == [6]


def test_the_calls_for_a_large_source_are_not_tried(drafts, monkeypatch):
    monkeypatch.setattr(try_calls, "_MOST_BYTES", 10)
    assert not ws.survey(drafts)["note"].str.contains("does not load").any()


def test_the_state_files_of_run_are_not_counted(write, tmp_path):
    write("r.jsonl", lines(grid("ab", "xy", 100)) + '\n{"arm": "a", "ta')
    write(".lock", "")
    write(".tokens-spent", "400")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert ws.load(tmp_path).sources["path"].tolist() == ["r.jsonl"]
    assert str(caught[0].message).startswith("There is a warning about this source.")


def test_a_pilot_beside_the_results_is_not_taken_for_an_arm(write, tmp_path):
    runs = [
        {"model": model, "task": f"t{x}", "tokens": 100 + x * len(model)} for model in ("a", "bb") for x in range(12)
    ]
    write("results.jsonl", lines(runs))
    write("pilot.jsonl", lines([{"model": "mock", "task": "t0", "tokens": 5}, runs[0] | {"tokens": 77}]))
    with pytest.raises(ws.DataError, match=r"pilot\.jsonl would give a condition with far fewer runs"):
        ws.load(tmp_path)
    assert [shape(loaded(row)) for _, row in ws.survey(tmp_path).iterrows()] == [(26, 2, 12), (24, 1, 12)]
    assert shape(ws.load(tmp_path, columns={"condition": None})) == (26, 2, 12)
