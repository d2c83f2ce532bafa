"""Small folders that invite a wrong guess, each with its right result."""

import shutil
import warnings
from pathlib import Path

import pytest
from formats.logs import values

import webmcp_stats as ws

CASES = Path(__file__).with_name("cases")


def load(case, **options):
    """The Dataset, and the text of its one warning."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        data = ws.load(CASES / case, **options)
    assert len(caught) <= 1
    return data, str(caught[0].message) if caught else ""


@pytest.mark.parametrize(
    ("case", "runs"),
    [
        ("arm-named-max", {"low": 2, "max": 3}),
        ("run-id-names-the-batch", {"old": 5, "new": 5}),
        ("arms-with-equal-bytes", {"old": 3, "new": 3}),
        ("repeats-with-equal-bytes", {"old": 9, "new": 3}),
        ("first-run-crashed", {"old": 2, "new": 2}),
        ("task-named-like-settings", {"old": 10}),
        ("column-named-n", {"old/r": 1, "new/r": 1}),
        ("sibling-folders", {"exp1/old": 2, "exp1/new": 2, "exp2/old": 2}),
        ("runs-under-model", {"old": 4, "newer": 4}),
        ("arms-named-iteration", {"iteration1": 2, "iteration2": 2}),
    ],
)
def test_every_run_is_read_in_its_condition(case, runs):
    data, warning = load(case)
    assert (data.runs["condition"].value_counts().to_dict(), warning) == (runs, "")
    assert data.runs["run_id"].is_unique


@pytest.mark.parametrize(
    ("case", "tokens", "left_out"),
    [
        ("total-in-german", [100, 300], ["row 4 (Summe)"]),
        ("total-in-json", [100, 300], ["record 3 (TOTAL)"]),
        ("scores-in-another-file", [105, 106, 107, 108], ["scores.json", "data.join"]),
    ],
)
def test_what_is_no_run_is_left_out_with_a_warning(case, tokens, left_out, tmp_path):
    data, warning = load(case)
    assert values(data.runs, "tokens") == tokens
    assert all(each in warning for each in left_out)
    data.save(tmp_path / "store")
    kept = ws.load(tmp_path / "store").sources["warning"].dropna()
    assert len(kept) and all(each in warning for each in kept)


@pytest.mark.parametrize(
    ("case", "question", "answers"),
    [
        ("exported-twice", r"new/results\.csv and new/results\.json", {"drop": 6, "keep": 12}),
        ("utf16-in-a-folder", r"a\.csv and r\.txt", {"drop": 2, "keep": 4}),
    ],
)
def test_a_file_that_may_be_a_copy_is_asked_about(case, question, answers):
    with pytest.raises(ws.DataError, match=f"{question}.*duplicates='drop'.*duplicates='keep'"):
        load(case)
    for answer, count in answers.items():
        data, warning = load(case, duplicates=answer)
        assert (len(data.runs), "counted once" in warning) == (count, answer == "drop")


def test_two_lists_of_runs_are_asked_about():
    with pytest.raises(ws.DataError, match="'results' and 'failures'"):
        load("two-lists-of-runs")
    assert values(load("two-lists-of-runs", records="results")[0].runs, "passed") == [True]
    assert values(load("two-lists-of-runs", records=["results.*", "failures.*"])[0].runs, "passed") == [True, False]


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ("label-with-a-point", {"duration_s": [1.234, 7.685], "model": ["4.1", "4.1"]}),
        ("thousands-or-decimal", {"tokens": [1234, 14264, 950]}),
        ("versions-as-labels", {"prompt_version": ["1.1", "1.10", "1.2"]}),
        ("excel-windows-csv", {"task": ["café", "café"]}),
        ("utf16-in-a-folder/r.txt", {"task": ["café", "café"]}),
        ("utf16-json", {"task": ["a"], "tokens": [1]}),
        (
            "labels-like-secrets",
            {
                "category": ["Basic 2-step", "Basic multi-step"],
                "first_token": ["0.41s", "0.52s"],
                "max_token": ["low", "high"],
                "error": ["max token: exceeded by far", None],
                "prompt": ["Find the password: reset page", "sk-learn-classification-task"],
            },
        ),
        (
            "fields-like-secrets",
            {
                "auth": ["oauth", "none"],
                "cookie": ["accepted", "rejected"],
                "env": ["a:b", "c:d"],
                "time_to_first_token": ["0.4", "0.5"],
                "params.cache_key": ["k1", "k2"],
                "params.sort_key": ["date", "rank"],
                "model": ["sk-telecom-ax-4-0-light", "sk-telecom-ax-3-1-light"],
            },
        ),
        ("error-beside-a-verdict", {"passed": [True, False, False, True], "error": [None] * 4}),
    ],
)
def test_values_are_read_as_written(case, expected):
    data, warning = load(case)
    assert ({name: values(data.runs, name) for name in expected}, warning) == (expected, "")


def test_an_error_beside_a_verdict_counts_only_where_the_user_maps_it():
    errors = [None, "wrong answer", "AssertionError", None]
    assert values(load("error-beside-a-verdict")[0].runs, "original_error") == errors
    assert values(load("error-beside-a-verdict", columns={"error": "error"})[0].runs, "error") == errors


def test_labels_that_differ_in_case_stay_apart_with_a_warning():
    data, warning = load("labels-nearly-equal")
    assert data.runs["task"].value_counts().to_dict() == {"café": 5, "Café": 1}
    assert "'café' and 'Café'" in warning


def test_a_sibling_folder_changes_no_condition(tmp_path):
    shutil.copytree(CASES / "sibling-folders/exp1", tmp_path / "exp1")
    assert set(ws.load(tmp_path).runs["condition"]) == {"exp1/old", "exp1/new"}


def test_two_experiments_keep_their_cells_apart():
    data, _ = load("two-experiments", columns={"condition": "group"})
    result = ws.compare(data, "control", "treatment")
    assert values(result, "suite") == ["exp1", "exp2"]
    assert values(result, "p") == pytest.approx([2 / 252] * 2)


def test_runs_keyed_by_id():
    data, _ = load("runs-keyed-by-id", columns={"score": "total"})
    assert values(data.runs, "run_id", "score") == [("run-01", 2), ("run-02", 1), ("run-03", 2), ("run-04", 1)]


def test_scores_in_another_file_are_joined():
    folder = CASES / "scores-in-another-file"
    with pytest.raises(ws.DataError, match=r"efficiency\.json.*scores\.json.*data\.join"):
        ws.load(folder, columns={"score": "total"})
    data = ws.load(folder / "efficiency.json").join(folder / "scores.json", columns={"score": "total"})
    assert values(data.runs, "tokens", "score") == [(105, 0), (106, 1), (107, 2), (108, 3)]


def test_usual_spellings_of_our_columns():
    runs = load("other-field-names")[0].runs
    assert len(runs) == 18
    assert values(runs, "task", "passed", "input_tokens", "tokens", "cost_usd")[0] == ("1", True, 54030, 54930, 0.1)
    assert runs["duration_s"].isna().all()  # a bare `duration` does not say its unit


def test_windtunnels_samples_repeat_runs_of_its_main_files(corpus):
    with pytest.warns(ws.ResultWarning, match="counted once"):
        data = ws.load(corpus / "windtunnel")
    assert data.runs["condition"].value_counts().tolist() == [147] * 4
    assert data.sources["runs"].sum() == 588
