"""The survey, its display, its command, and `init` on files that can be read in several ways."""

import json
import shlex
import tomllib
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner
from formats.logs import lines, study_record

import webmcp_stats as ws
from webmcp_stats.api.examples import example_folder
from webmcp_stats.cli import main
from webmcp_stats.loading.surveying import record_kinds

LAYOUTS = Path(__file__).with_name("layouts")
RUNS = [{"way": way, "case": case, "tokens": 100 + ord(case) * len(way)} for way in ("a", "bb") for case in "xyz"]


@pytest.mark.filterwarnings("ignore::webmcp_stats.ResultWarning")
def test_each_row_reads_its_kind_alone(write, tmp_path):
    write("runs.out", lines([{"kind": "header", "seed": 7}, *({"kind": "run"} | run for run in RUNS)]))
    write("means.csv", "way,mean_tokens\na,1.5\nbb,2.5\n")
    write("old/runs/1.json", study_record())
    kinds = ws.survey(tmp_path)
    assert kinds[["n", "place"]].to_numpy().tolist()[:2] == [[1, "study-record logs"], [6, "JSON lines"]]
    assert (kinds["arms"][1], kinds["tasks"][1]) == (
        "2 conditions from the field 'way'",
        "3 tasks from the field 'case'",
    )
    for row in kinds.itertuples():
        assert len(ws.load(row.source, **json.loads(row.options)).runs) == len(eval(row.call).runs) == row.n


def test_optional_fields_make_no_new_kind(write):
    crashed = {"way": "a", "case": "x", "error": "timeout"}
    assert ws.survey(write("r.json", [*RUNS, RUNS[0] | {"note": "slow"}, crashed]))["n"].tolist() == [8]


def test_large_files_are_sampled(write, monkeypatch):
    monkeypatch.setattr(record_kinds, "_BYTES_PARSED", 20_000)
    row = ws.survey(write("r.jsonl", lines(RUNS * 1000))).iloc[0]
    assert (row["n"], "sample" in row["note"], row["arms"]) == (6000, True, "2 conditions from the field 'way'")


def test_broken_files_are_named_and_the_others_surveyed(write, tmp_path):
    write("a.json", "{")
    write("b.json", RUNS)
    with pytest.warns(ws.ResultWarning, match=r"a\.json"):
        assert ws.survey(tmp_path)["n"].tolist() == [6]


def test_the_display_keeps_users_text_as_text(write):
    kinds = ws.survey(write("r.json", [run | {"<script>": "<b>x</b>"} for run in RUNS]))
    assert "<script>" not in kinds._repr_html_() and "&lt;script&gt;" in kinds._repr_html_()
    assert kinds["call"][0] in repr(kinds)
    assert type(kinds[["n"]]) is pd.DataFrame


def test_the_command_prints_flags_and_a_data_section(tmp_path):
    source = str(LAYOUTS / "keyed-by-task")
    flags = shlex.split(CliRunner().invoke(main, ["survey", source, "--kind", "1"]).output.splitlines()[-1])
    assert flags == [source, "--records", "{condition}.{task}"]
    section = tomllib.loads(CliRunner().invoke(main, ["survey", source, "--format", "toml"]).output)
    assert section == {"data": {"source": source, "records": "{condition}.{task}"}}
    refused = CliRunner().invoke(main, ["summarize", source])
    assert (refused.exit_code, shlex.join(flags) in refused.output) == (2, True)


def test_init_starts_from_the_survey(tmp_path):
    result = CliRunner().invoke(main, ["init", str(tmp_path), "--data", str(LAYOUTS / "wide-arms")])
    study = tomllib.loads((tmp_path / "study.toml").read_text())
    assert study["data"]["columns"] == {"tokens": "{condition}_tokens"}
    assert study["tables"]["comparison"]["baseline"] == "baseline"
    assert "more than one way" in result.output


def test_init_takes_no_property_of_the_tasks_for_the_arms(tmp_path):
    CliRunner().invoke(main, ["init", str(tmp_path), "--data", str(LAYOUTS / "init-picks-task-attribute")])
    assert tomllib.loads((tmp_path / "study.toml").read_text())["tables"]["ranking"]["on"] == "model"


def test_a_tools_logs_are_not_said_to_lack_arms_or_tasks():
    found = ws.survey(example_folder("webmcp") / "raw")
    assert "none found" not in repr(found)
    runs = ws.load(found["source"][0], **json.loads(found["options"][0])).runs
    assert (len(runs), runs["condition"].nunique(), runs["task"].nunique()) == (135, 3, 3)
