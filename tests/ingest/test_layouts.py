"""Small inputs that invite a wrong reading. Each loads correctly, or asks with a call that then does."""

import re
import warnings
from pathlib import Path

import pytest
from formats.logs import lines, values

import webmcp_stats as ws

LAYOUTS = Path(__file__).with_name("layouts")
pytestmark = pytest.mark.filterwarnings("ignore::webmcp_stats.ResultWarning")


def answered(source, match=None, **options):
    """Check that `load` asks, and run the first call that it prints."""
    with pytest.raises(ws.DataError, match=match) as caught:
        ws.load(source, **options)
    return eval(re.search(r"ws\.load\(.*", str(caught.value))[0], {"ws": ws, "source": source})


def shape(data):
    return len(data.runs), data.runs["condition"].nunique(), data.runs["task"].nunique()


@pytest.mark.parametrize(
    ("case", "question", "expected"),
    [
        ("step-log-flips-the-sign", "'step' counts up", (10, 2, 1)),
        ("step-log-per-file", "'step' counts up", (4, 2, 0)),
        ("long-metric-value", "the run id 'r0' is on 2 rows", (4, 2, 1)),
        ("backup-edited", "backup or a checkpoint", (6, 1, 3)),
        ("per-run-and-rollup", "Two kinds of record", (4, 1, 3)),
        ("means-table-beside", "Two kinds of record", (12, 2, 3)),
        ("keyed-by-task", "under keys", (60, 2, 30)),
        ("task-lists-per-arm-file", "under keys", (12, 2, 3)),
        ("flat-arm-in-filename", "differ by a word", (12, 2, 3)),
        ("nested-arm-task", "under keys", (12, 2, 3)),
        ("arm-seed-files", "differ only in a repeat", (18, 2, 3)),
        ("wide-arms", "several runs, in columns", (6, 2, 3)),
        ("pairs-per-task", "'baseline' and 'webmcp'", (6, 2, 3)),
        ("xlsx-summary-sheet", "'Baseline' and 'Pivot'", (8, 2, 3)),
        ("../cases/summary-beside-runs", "Two kinds of record", (3, 2, 1)),
        ("../cases/two-experiments", "'group'", (20, 2, 0)),
    ],
)
def test_the_call_that_a_question_prints_gives_the_true_runs(case, question, expected):
    assert shape(answered(LAYOUTS / case, question)) == expected


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ("tasks-file-beside", (6, 1, 3)),
        ("mean-and-sd-rows", (3, 1, 0)),
        ("task-id-and-name", (24, 2, 4)),
        ("parquet-hive", (9, 2, 3)),
        ("truncated-jsonl", (5, 1, 3)),
        ("dict-of-columns", (4, 1, 3)),
        ("appended-pretty-json", (4, 1, 3)),
        ("passed-with-error-word", (4, 2, 3)),
        ("../cases/other-field-names", (18, 2, 3)),
    ],
)
def test_an_input_with_one_reading_loads_by_itself(case, expected):
    assert shape(ws.load(LAYOUTS / case)) == expected


def test_steps_are_summed_into_runs():
    data = ws.load(LAYOUTS / "step-log-flips-the-sign", rows="turns")
    means = data.runs.groupby("condition")["tokens"].mean()
    assert means["new"] / means["old"] - 1 == pytest.approx(-0.579, abs=0.005)
    assert values(data.turns, "position")[:7] == [1, 2, 3, 4, 5, 6, 1]


def test_two_filters_are_kept_apart():
    data = answered(LAYOUTS / "two-filters", "'filter'", columns={"task": "doc_id", "passed": "exact_match"})
    assert data.runs.groupby("condition")["passed"].mean().to_dict() == {"strict-match": 0.2, "flexible-extract": 0.8}


def test_a_file_that_lists_only_failures_is_asked_about():
    options = {"columns": {"task": "id", "passed": "valid"}}
    with pytest.raises(ws.DataError, match="'total_count' is 10, but it lists 2 runs"):
        ws.load(LAYOUTS / "failures-only", **options)
    assert values(ws.load(LAYOUTS / "failures-only", rows="runs", **options).runs, "stated_accuracy") == [0.8, 0.8]


def test_keys_that_recur_across_the_arms_are_not_taken_for_run_ids():
    assert shape(answered(LAYOUTS / "keyed-by-task", "the ids", records=["old", "new"])) == (60, 2, 30)


def test_partitions_fill_their_columns():
    assert set(values(ws.load(LAYOUTS / "parquet-hive").runs, "condition", "model")) == {
        ("a", "m1"),
        ("a", "m2"),
        ("b", "m1"),
    }


def test_calls_keep_their_fields():
    calls = ws.load(LAYOUTS / "call-fields-dropped").calls
    assert set(values(calls, "tool", "arguments", "result", "duration_s")) == {
        ("lookup", '{"q":"x"}', "hello world", 0.25)
    }
    assert calls["is_error"].sum() == 1


def test_a_model_whose_files_measure_nothing_is_not_dropped():
    columns = {"task": "id", "input_tokens": "input_token_count"}
    runs = ws.load(LAYOUTS / "pattern-drops-model/{model}/out.jsonl", columns=columns).runs
    assert runs["model"].value_counts().to_dict() == {"hosted": 3, "local": 3}


@pytest.mark.parametrize(
    ("case", "column", "kept", "expected"),
    [
        ("passed-counts", "passed", "original_passed", [1, 4, 0]),
        ("fractional-tokens", "tokens", "total_tokens", [None, 10.5]),
    ],
)
def test_none_leaves_a_field_to_the_user(case, column, kept, expected):
    with pytest.raises(ws.DataError, match=f"columns={{'{column}': None}}"):
        ws.load(LAYOUTS / case)
    runs = ws.load(LAYOUTS / case, columns={column: None}).runs
    assert (values(runs, kept), runs[column].count()) == (expected, 0)


def test_fields_that_only_look_like_ours():
    assert ws.load(LAYOUTS / "cost-in-euros").runs["cost_usd"].count() == 0
    assert ws.load(LAYOUTS / "rate-limit-column").runs["limit"].count() == 0
    assert ws.load(LAYOUTS / "passed-with-error-word").runs["error"].notna().tolist() == [False, False, True, False]
    folder = LAYOUTS / "join-verdict-on-error"
    assert ws.pass_rates(ws.load(folder / "runs.csv").join(folder / "verdicts.csv"))["rate"].tolist() == [0.75]


ARMS, TASKS = ("plain", "tooled"), ("find_flight", "add_to_cart", "login")
CELLS = [(arm, task, 1000 + 37 * number**2) for number, (arm, task) in enumerate((a, t) for a in ARMS for t in TASKS)]


def table(header, rows):
    return "\n".join([header, *(",".join(map(str, row)) for row in rows)])


ARCHIVES = {
    "a folder for each cell": {f"{arm}/{task}/result.json": {"tokens": n} for arm, task, n in CELLS},
    "both in the name": {f"{arm}_{task}.json": {"tokens": n} for arm, task, n in CELLS},
    "unknown names": {"r.csv": table("server,prompt,tokens", CELLS)},
    "a flag for the arm": {"r.csv": table("use_tools,task,tokens", [(arm == "plain", *rest) for arm, *rest in CELLS])},
    "events and a result": {
        f"{arm}/{task}.jsonl": lines(
            [*[{"type": "call", "tokens": n}] * 2, {"type": "end", "task": task, "passed": True}]
        )
        for arm, task, n in CELLS
    },
    "own metrics under totals": {
        f"{arm}.json": {"total_cost": 1.5, "details": [{"qid": task, "ms": n} for a, task, n in CELLS if a == arm]}
        for arm in ARMS
    },
    "own metrics beside a summary": {
        "summary.csv": "name,cost\nall,1.5",
        **{f"{arm}.jsonl": lines({"qid": task, "ms": n} for a, task, n in CELLS if a == arm) for arm in ARMS},
    },
    "another ending": {f"{arm}.log": lines({"case": t, "tokens": n} for a, t, n in CELLS if a == arm) for arm in ARMS},
    "own metrics in columns": {"r.csv": table("q,baseline_ms,mcp_ms", [(task, n, n + 1) for _, task, n in CELLS[:3]])},
    "a row for each grader": {
        "r.csv": table("condition,task,tokens,judge,score", [(*cell, judge, 0.5) for cell in CELLS for judge in "xy"])
    },
    "levels of lists": {
        "r.json": [{"name": t, "ways": [{"label": a, "tokens": n} for a, x, n in CELLS if x == t]} for t in TASKS]
    },
}


@pytest.mark.parametrize("files", ARCHIVES.values(), ids=ARCHIVES)
def test_other_home_made_layouts(write, tmp_path, files):
    for name, content in files.items():
        write(name, content)
    assert shape(answered(tmp_path)) == (6, 2, 3)


def test_a_label_that_joins_arm_and_task_is_split_by_the_printed_step(write):
    path = write("r.csv", table("name,tokens", [(f"{task}-{arm}", n) for arm, task, n in CELLS]))
    data = answered(path, re.escape("derive(name='{task}-{condition:plain|tooled}')"))
    assert shape(data.derive(name="{task}-{condition:plain|tooled}")) == (6, 2, 3)


def test_checkpoints_that_overlap_in_part_are_counted_once_on_request(write, tmp_path):
    rows = [("old", f"t{number}", 900 + 7 * number**2) for number in range(8)]
    write("early.csv", table("condition,task,tokens", rows[:6]))
    write("late.csv", table("condition,task,tokens", rows[2:]))
    assert shape(answered(tmp_path, "4 of the 6 runs")) == (8, 1, 8)
    assert len(ws.load(tmp_path, duplicates="keep").runs) == 12


def test_two_candidates_that_disagree_are_asked_about(write):
    with pytest.raises(ws.DataError, match="'success' and 'correct' could each be the column 'passed'"):
        ws.load(write("r.csv", "task,success,correct\na,yes,no\nb,yes,yes\n"))


def test_a_table_of_means_is_asked_about(write):
    with pytest.raises(ws.DataError, match="n_runs = 20"):
        ws.load(write("r.csv", "condition,n_runs,cost\nold,20,1.5\nnew,20,0.9\n"))


def test_outcomes_and_counters_are_not_taken_for_arms(write):
    statuses = iter("ok ok bad ok ok ok ok bad bad".split())  # noqa: SIM905
    rows = [(task, trial, 900 + trial, next(statuses)) for task in TASKS for trial in (1, 2, 3)]
    with warnings.catch_warnings(action="error"):
        assert shape(ws.load(write("old.csv", table("task,trial,tokens,status", rows)))) == (9, 1, 3)


def test_an_ingest_that_inferred_the_condition_can_be_repeated(write, tmp_path):
    write("in/r.csv", table("mode,task,tokens", CELLS))
    assert shape(ws.ingest(tmp_path / "in", tmp_path / "store")) == (6, 2, 3)
    write("in/notes.md", "")
    assert shape(ws.ingest(tmp_path / "in", tmp_path / "store")) == (6, 2, 3)
