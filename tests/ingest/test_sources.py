"""Folders, globs, lists and names: which files are read, as which condition, and how often."""

import os
import subprocess
import sys
import warnings

import pandas as pd
import pytest
from formats.logs import assert_same, inspect_log, inspect_sample, study_record, values

import webmcp_stats as ws

TABLE = "task,tokens\na,1\nb,2\n"


@pytest.mark.parametrize(
    ("names", "source", "conditions"),
    [
        (["site/docs/old/runs/1.json", "site/docs/new/runs/1.json"], "site", {"old", "new"}),
        (["old/runs/1.json"], "old", {"old"}),
        (["old/runs/1.json"], "old/runs/1.json", {"old"}),
        (["x/old/runs/1.json", "x/new/runs/1.json"], "x/*/runs/*.json", {"old", "new"}),
        (["x/old/runs/1.json", "x/new/runs/1.json"], "x/**", {"old", "new"}),
        (["x/old/find/small/1.json", "x/new/find/small/1.json"], "x", {"old", "new"}),
        (["x/old/run_01/result.json", "x/new/run_02/result.json"], "x", {"old", "new"}),
        (["x/may/old/1.json", "x/may/new/1.json"], "x", {"may/old", "may/new"}),
        (["x/old.csv", "x/new.csv"], "x", {"old", "new"}),
        (["x/may/old.csv", "x/may/new.csv"], "x", {"may/old", "may/new"}),
        (["x/old/results.csv", "x/old/seed2.csv", "x/new/2026-10-04T13-50-30_results.csv"], "x", {"old", "new"}),
        (["x/raw/1.json", "x/data/1.json"], "x", {"raw", "data"}),
        (["x/run_1/result.json", "x/run_2/result.json"], "x", {"x"}),
        (["x/old/find__k3/result.json", "x/old/2026-10-04_13-50/result.json"], "x", {"old"}),
        (["x/run1/a.json", "x/run2/a.json"], "x", {"run1", "run2"}),
        (["x[1]/old.csv"], "x[1]", {"old"}),
    ],
)
def test_where_no_condition_is_named_the_place_is(write, tmp_path, names, source, conditions):
    for number, name in enumerate(names):
        write(name, study_record(number) if name.endswith("json") else f"{TABLE}c,{number}\n")
    data = ws.load(tmp_path / source)
    assert set(data.runs["condition"]) == conditions
    assert data.runs["source"].nunique() == len(names)


def test_a_dict_names_conditions_and_keeps_the_logged_ones(write):
    log = inspect_log([inspect_sample()])
    log["eval"]["metadata"] = {"arm": "terse"}
    path, frame = write("log.json", log), pd.DataFrame({"tokens": [5]})
    data = ws.load({"before": path, "again": path, "after": [frame, ws.load(write("one.json", study_record()))]})
    assert values(data.runs, "condition", "tokens") == [("before", 120), ("again", 120), ("after", 5), ("after", 111)]
    assert values(data.runs, "original_condition")[:3] == ["terse", "terse", None]
    assert values(data.calls.merge(data.runs, on="run_id"), "condition") == values(data.tools, "condition") == ["after"]


def test_paths_do_not_depend_on_where_the_data_lies(write, tmp_path, monkeypatch):
    for home in ("here", "there/deeper"):
        write(f"{home}/old/runs/1.json", study_record())
        write(f"{home}/new/runs.csv", TABLE)
    monkeypatch.chdir(tmp_path / "here")
    assert_same(ws.load("."), ws.load(tmp_path / "there/deeper"))
    assert_same(ws.load(["old", "new"]), ws.load([tmp_path / "there/deeper" / name for name in ("old", "new")]))


@pytest.mark.filterwarnings("ignore::webmcp_stats.ResultWarning")
def test_other_files_are_passed_over_and_listed(write, tmp_path):
    write("old/runs/1.json", study_record())
    others = {
        "README.md": "# Runs",
        "package.json": {"name": "site", "version": 1},
        "tsconfig.json": "{ // not JSON\n}",
        "tasks.json": [{"task": "find", "prompt": "Find it"}],
        "stats.json": {"cells": [{"task": "find", "model": "small", "u": 2}]},
        "names.json": ["a", "b"],
        "cells.csv": "task,n,median_tokens\nfind,5,100\n",
        "backup.zip": "PK",
        "package-lock.json": {"name": "site", "packages": {f"p{number}": {"version": 1} for number in range(3000)}},
        "transcript.txt": "## COMMAND\n['agent', '--model', 'small', '--task', 'find']\n",
    }
    for name, content in others.items():
        write(name, content)
    write("node_modules/x/data.json", {"tokens": 1})
    write(".git/x.json", "{")
    ws.load(pd.DataFrame({"tokens": [1]})).save(tmp_path / "store")
    data = ws.load(tmp_path)
    passed_over = data.sources.query("status == 'passed over'")
    assert len(data.runs) == 1
    assert set(passed_over["path"]) == {*others, "node_modules", "store"}
    assert passed_over["reason"].notna().all()


def test_finding_no_runs_says_what_was_seen(write, tmp_path):
    with pytest.raises(ws.DataError, match="holds no files"):
        ws.load(tmp_path)
    write("a.md", "")
    write("b.md", "")
    write("c.json", {"case": 1, "usage": {"total": 5}})
    with pytest.raises(ws.DataError, match=r"(?s)a\.md and 1 more.*c\.json.*case and usage\.total.*ws\.load\("):
        ws.load(tmp_path)


@pytest.mark.parametrize(
    ("source", "message"),
    [("absent", "does not exist"), ("*.absent", "Nothing matches"), ("", "empty path"), (7, "Cannot load a int")],
)
def test_a_wrong_source(source, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ws.Error, match=message):
        ws.load(source)


def test_named_parts_fill_their_columns(write, tmp_path):
    write("x/old/gpt/s1_a.json", {"model": "gpt-6", "tokens": 1})
    write("x/new/haiku/s2_b.json", {"tokens": 2})
    write("x/new/notes.json", {"tokens": 3})
    runs = ws.load(tmp_path / "x/{Condition}/{model}/s{repeat}_{site}.json").runs
    assert values(runs, "condition", "model", "original_model", "repeat", "site") == [
        ("new", "haiku", None, 2, "b"),
        ("old", "gpt", "gpt-6", 1, "a"),
    ]


@pytest.mark.parametrize("pattern", ["x/{condition}", "x/{condition}/", "x/{condition}/**", "x/{condition}/**/*.csv"])
def test_a_named_part_holds_for_all_below_it(write, tmp_path, pattern):
    for number, name in enumerate(["old/a.csv", "old/deep/er/b.csv", "new/a.csv"]):
        write(f"x/{name}", f"task,tokens\nt{number},{number + 1}\n")
    write("x/README.md", "")
    assert values(ws.load(f"{tmp_path}/{pattern}").runs, "condition", "tokens") == [("new", 3), ("old", 1), ("old", 2)]


@pytest.mark.parametrize(
    ("pattern", "message"),
    [("{condition}_{model}.csv", "in two ways"), ("{repeat}.csv", r"the part \{repeat\} of its path: 'a_b_c' is not")],
)
def test_a_named_part_that_does_not_fit(write, tmp_path, pattern, message):
    write("a_b_c.csv", TABLE)
    with pytest.raises(ws.DataError, match=message):
        ws.load(tmp_path / pattern)


def test_a_time_in_a_name_hides_no_arm(write, tmp_path):
    for number, name in enumerate(["20261004_135030_baseline", "20261004_142030_webmcp"], 1):
        write(f"exp/{name}.csv", f"tokens\n{number}\n")
    assert ws.load(tmp_path).runs["condition"].nunique() == 2


def test_numbers_that_do_not_count_up_may_be_conditions(write, tmp_path):
    for budget in (10, 50, 100):
        write(f"budget/{budget}.csv", f"tokens\n{budget}\n")
    with pytest.raises(ws.DataError, match=r"budget/10\.csv and budget/100\.csv may be conditions or repeats"):
        ws.load(tmp_path)
    assert set(ws.load(tmp_path / "budget/{condition}.csv").runs["condition"]) == {"10", "50", "100"}


def test_the_folder_of_a_table_that_names_its_condition_is_its_suite(write, tmp_path):
    for number, name in enumerate(["exp1/old", "exp1/new", "exp2/old"], 1):
        write(f"{name}.csv", f"condition,tokens\n{name[5:]},{number}\n")
    assert values(ws.load(tmp_path).runs, "suite") == ["exp1", "exp1", "exp2"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("new.log", '{"task": "a", "tokens": 5}\n'),
        ("new.json", {"results": {"find": [{"passed": True}]}, "seed": 1}),
        ("new.json", {"model": "m", "r1": {"task": "a", "tokens": 1}}),
        ("new.csv", "run_id,position,tokens\nx,1,5\n"),
        ("report.json", {"model": "m", "total_tokens": 350, "num_tasks": 2}),
    ],
)
def test_a_file_with_measurements_is_never_passed_over_in_silence(write, tmp_path, name, content):
    write("old.csv", TABLE)
    write(name, content)
    with warnings.catch_warnings(action="error"), pytest.raises((ws.DataError, ws.ResultWarning), match=name):
        ws.load(tmp_path)


def test_two_folders_never_become_one_condition(write, tmp_path):
    for number, month in enumerate(("may", "june")):
        write(f"{month}/old/runs/1.json", {"tokens": number + 1})
    with pytest.raises(ws.DataError, match=r"june/old/runs/1\.json and may/old/runs/1\.json .* condition 'old'"):
        ws.load(tmp_path)
    assert values(ws.load(tmp_path / "{suite}/{condition}").runs, "suite") == ["june", "may"]


def test_odd_entries_in_a_folder(write, tmp_path):
    write(os.fsdecode(b"caf\xe9.csv") if sys.platform == "linux" else "café.csv", TABLE)
    os.mkfifo(tmp_path / "pipe.json")
    assert len(ws.load(tmp_path).runs) == 2
    (tmp_path / "gone.json").symlink_to("nowhere")
    with pytest.raises(ws.DataError, match=r"gone\.json: it links to nothing"):
        ws.load(tmp_path)


def test_loading_needs_no_utf8_locale_and_no_heavy_library(write):
    script = (
        "import sys, webmcp_stats as ws; print(ascii(ws.load(sys.argv[1]).runs.task[0]),"
        "{'scipy', 'matplotlib', 'statsmodels', 'pooch', 'requests'} & sys.modules.keys())"
    )
    environment = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-c", script, write("runs.csv", "task,tokens\n東,1\n")]
    assert subprocess.check_output(command, env=environment, text=True).strip() == "'\\u6771' set()"
