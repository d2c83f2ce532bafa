"""A run counts once where it is proved to be a copy. Runs that only tie all count."""

import pytest
from formats.logs import inspect_log, inspect_sample, lines, study_record, values

import webmcp_stats as ws

pytestmark = pytest.mark.filterwarnings("error::webmcp_stats.ResultWarning")

TABLE = "condition,task,tokens\nold,a,1\nold,b,2\n"
SPENDING = "run_id,condition,task,repeat,tokens,cost_usd,duration_s\n"


def counted_once(source, **options):
    with pytest.warns(ws.ResultWarning, match="counted once"):
        return ws.load(source, **options)


def test_one_file_reached_twice_is_read_once(write, tmp_path):
    path = write("x/runs.csv", TABLE)
    (tmp_path / "x/loop").symlink_to(tmp_path / "x")
    (tmp_path / "x/link.csv").symlink_to(path)
    assert len(ws.load([path, path, tmp_path / "x", tmp_path / "x/*.csv"]).runs) == 2


def test_a_timestamp_proves_a_copy_under_any_name(write, tmp_path):
    for name in ("1.json", "2.json", "backup.json"):
        write(f"old/{name}", study_record(recordedAt="2026-10-04T13:50:30Z"))
    data = counted_once(tmp_path, rows="runs")
    assert (len(data.runs), len(data.calls)) == (1, 1)
    assert values(data.sources, "status", "runs") == [("read", 1), ("duplicate", 0), ("duplicate", 0)]
    data.save(tmp_path / "store")
    assert len(counted_once([data, tmp_path / "store"]).calls) == 1


def test_exports_that_overlap_give_each_run_once(write, tmp_path):
    records = [study_record(number, recordedAt=f"2026-10-04T13:50:0{number}Z") for number in (1, 2, 3)]
    write("old/first.jsonl", lines(records[:2]))
    write("old/second.jsonl", lines(records[1:]))
    write("new/other.jsonl", lines(records[:1]))
    data = counted_once(tmp_path)
    assert values(data.sources, "runs") == [1, 2, 1]
    assert values(data.calls.merge(data.runs, on="run_id"), "repeat", "result") == [
        (number, f'{{"hits":{number}}}') for number in (1, 1, 2, 3)
    ]


def test_tokens_with_cost_and_duration_prove_a_copy_under_other_ids(write, tmp_path):
    write("a-sample.csv", f"{SPENDING}x,old,a,1,900,0.1,7.685\ny,old,a,2,900,0.1,6.433\n")
    write("main.csv", f"{SPENDING}1,old,a,1,900,0.1,5.002\n2,old,a,2,900,0.1,7.685\n3,old,a,3,900,0.1,6.433\n")
    assert values(counted_once(tmp_path).runs, "run_id") == ["1", "2", "3"]


def test_of_two_copies_the_one_with_its_calls_is_kept(write, tmp_path):
    run = {"condition": "old", "task": "a", "tokens": 900, "cost_usd": 0.1, "duration_s": 7.685}
    write("all.jsonl", lines([run, run | {"task": "b"}]))
    write("one.json", run | {"tool_calls": ["search"]})
    data = counted_once(tmp_path, rows="runs")
    assert (len(data.runs), len(data.calls)) == (2, 1)


def test_where_tokens_tie_one_equal_duration_is_chance(write, tmp_path):
    for name, duration in {"ax": 7.685, "bq": 6.433, "cz": 7.685}.items():
        write(f"old/{name}.json", {"task": "a", "tokens": 900, "cost_usd": 0.1, "duration_s": duration})
    assert len(ws.load(tmp_path).runs) == 3


@pytest.mark.parametrize("time", ["2026-10-04", "2026-10-04T12:00:00Z"])
def test_the_date_of_a_batch_proves_nothing(write, tmp_path, time):
    for name in "ab":
        write(f"old/{name}.json", {"task": "a", "passed": True, "recorded_at": time})
    assert len(ws.load(tmp_path).runs) == 2


def test_runs_that_differ_in_a_field_of_the_users_are_no_copies(write, tmp_path):
    for name in ("hot", "cold"):
        write(f"{name}.csv", f"condition,task,tokens,cache\nold,a,1,{name}\nold,b,2,{name}\n")
    assert len(ws.load(tmp_path, columns={"cache": "cache"}).runs) == 4


def test_a_later_export_that_holds_all_of_an_earlier_one_is_asked_about(write, tmp_path):
    write("2026-10-04.csv", TABLE)
    write("2026-10-05.csv", TABLE + "old,a,1\n")
    with pytest.raises(ws.DataError, match="very same values"):
        ws.load(tmp_path)
    assert values(counted_once(tmp_path, duplicates="drop").runs, "tokens") == [1, 2, 1]


def test_a_backup_in_another_folder_is_asked_about(write, tmp_path):
    for folder in ("exp", "backup"):
        write(f"{folder}/runs.csv", TABLE + "new,a,3\n")
    with pytest.raises(ws.DataError, match=r"backup/runs\.csv and exp/runs\.csv"):
        ws.load(tmp_path)


def test_exports_that_name_the_task_differently_are_asked_about(write, tmp_path):
    runs = [{"condition": "old", "tokens": tokens, "cost": tokens / 1000} for tokens in (930, 1875)]
    write("all.json", [run | {"taskId": 1} for run in runs])
    for name, run in zip("ab", runs, strict=True):
        write(f"tasks/{name}.json", run | {"taskNumber": 1})
    with pytest.raises(ws.DataError, match="Two kinds of record"):
        ws.load(tmp_path)
    with pytest.raises(ws.DataError, match="very same values"):
        ws.load(tmp_path, rows="runs")


@pytest.mark.parametrize("folder", ["", "exp/"])
def test_a_combined_table_beside_its_parts(write, tmp_path, folder):
    for arm in ("old", "new"):
        write(f"{folder}{arm}.csv", f"task,tokens\na,{len(arm) + ord(arm[0])}\nb,7\n")
    write(f"{folder}combined.csv", "condition,task,tokens\nold,a,114\nold,b,7\nnew,a,113\nnew,b,7\n")
    with pytest.raises(ws.DataError, match=r"combined\.csv and .*new\.csv"):
        ws.load(tmp_path)
    assert values(counted_once(tmp_path, duplicates="drop").runs, "condition") == ["old", "old", "new", "new"]


@pytest.mark.parametrize("copy", ["old (1).csv", "old copy.csv", "old - Copy.csv"])
def test_a_file_named_as_a_copy_is_asked_about(write, tmp_path, copy):
    for name in ("old.csv", copy):
        write(name, "task,tokens\na,1\nb,2\n")
    with pytest.raises(ws.DataError, match="very same values"):
        ws.load(tmp_path)


@pytest.mark.parametrize("names", [("old", "new"), ("old/seed1", "old/seed2")])
def test_a_time_that_different_runs_share_proves_nothing(write, tmp_path, names):
    for name in names:
        write(f"{name}.csv", "task,passed,recorded_at\na,yes,2026-10-04T13:50:30\nb,yes,2026-10-04T13:50:30\n")
    assert len(ws.load(tmp_path).runs) == 4


def test_two_arms_may_spend_the_same_on_one_task(write, tmp_path):
    for tokens, arm in enumerate(("old", "new"), 200):
        write(f"{arm}.csv", f"task,tokens,cost_usd,duration_s\na,100,0.01,1.25\nb,{tokens},0.02,2.51\n")
    assert len(ws.load(tmp_path).runs) == 4


def test_lines_that_were_appended_twice_count_once_and_tied_neighbours_do_not(write):
    runs = [
        {"run_id": name, "task": name, "tokens": 5, "recorded_at": f"2026-10-04T13:50:30.12{name}Z"} for name in "12"
    ]
    assert len(counted_once(write("twice.jsonl", lines(runs * 2))).runs) == 2
    assert len(ws.load(write("tied.jsonl", lines([runs[0], runs[0], runs[1], runs[1]])), rows="runs").runs) == 4


def test_a_table_of_the_run_files_beside_it_is_asked_about(write, tmp_path):
    write("all.csv", TABLE)
    for tokens, task in enumerate("ab", 1):
        write(f"runs/{task}.json", {"condition": "old", "task": task, "tokens": tokens})
    with pytest.raises(ws.DataError, match=r"all\.csv"):
        ws.load(tmp_path)
    assert len(counted_once(tmp_path, duplicates="drop").runs) == 2


def test_a_row_written_twice_is_asked_about(write):
    path = write("runs.csv", "task,repeat,tokens\na,1,5\na,1,5\na,2,5\n")
    with pytest.raises(ws.DataError, match="repeat 1 of one arm and task is on 2 rows"):
        ws.load(path)
    with pytest.warns(ws.ResultWarning, match="the same cell and repeat"):
        assert len(ws.load(path, rows="runs").runs) == 3
    assert values(counted_once(path, duplicates="drop").runs, "repeat") == [1, 2]


@pytest.mark.parametrize("name", ["old/seed{}.csv", "seed_{}/results.csv", "old/results-run{}.csv", "old/{}.csv"])
def test_numbered_repeats_with_the_same_values_are_no_copies(write, tmp_path, name):
    for seed in range(3):
        write(name.format(seed), TABLE)
    assert len(ws.load(tmp_path).runs) == 6


def test_different_runs_with_one_identity_are_both_kept_and_reported(write, tmp_path):
    write("old/1.json", study_record())
    write("old/rerun.json", study_record(costUsd=9, toolCalls=[{"name": "other"}]))
    with pytest.warns(ws.ResultWarning, match="old/rerun.json.*old/1.json"):
        data = ws.load(tmp_path)
    assert values(data.calls.merge(data.runs, on="run_id"), "cost_usd", "tool") == [(0.5, "search"), (9, "other")]


def test_ids_that_start_again_in_each_cell_are_no_conflict(write, tmp_path):
    for arm in ("old", "new"):
        write(f"{arm}/edit-config.json", {"run_id": 1, "task": "edit-config", "tokens": 5})
    runs = ws.load(tmp_path).runs
    assert values(runs, "run_id", "logged_id", "condition") == [("1", None, "new"), ("1~2", "1", "old")]


def test_runs_that_agree_by_chance_are_not_taken_for_copies(write, tmp_path):
    write("monday.csv", "condition,task,repeat,passed\nx,a,1,yes\nx,b,1,yes\n")
    write("tuesday.csv", "condition,task,repeat,passed\nx,a,1,yes\nx,b,1,no\n")
    with pytest.warns(ws.ResultWarning, match="the same cell and repeat"):
        assert ws.load(tmp_path, rows="runs").runs["run_id"].nunique() == 4


def test_a_tools_id_proves_a_copy_unless_the_results_differ(write, tmp_path):
    for name in "ab":
        write(f"{name}.json", inspect_log([inspect_sample()]))
    assert len(counted_once(tmp_path).runs) == 1
    write("b.json", inspect_log([inspect_sample(value="I")]))
    with pytest.raises(ws.DataError, match=r"a\.json and b\.json both hold the run"):
        ws.load(tmp_path)
    assert ws.load(tmp_path, duplicates="keep").runs["run_id"].nunique() == 2
