"""The example in docs/extending.md, as a function, a command and a table of a study."""

import json
import re
import sys
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from samples import ROOT

import webmcp_stats as ws
from webmcp_stats import registry
from webmcp_stats.analyses import Field, analysis, per_cell
from webmcp_stats.cli import main

PAGE = (ROOT / "docs/extending.md").read_text("utf-8")
RUNS = pd.DataFrame(
    {
        "condition": ["old"] * 4 + ["new"] * 3 + ["broken"],
        "tokens": [100, 200, 1100, 9999, 50, None, 150, 7],
        "duration_s": [1, 2, 12, 99, 3, 3, 3, 1],
        "error": [None, None, None, "timeout", None, None, None, "timeout"],
    }
)


@pytest.fixture(autouse=True)
def package(tmp_path, monkeypatch):
    (tmp_path / "my_package.py").write_text(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1], "utf-8")
    (tmp_path / "my_package-1.dist-info").mkdir()
    (tmp_path / "my_package-1.dist-info/METADATA").write_text("Name: my_package\nVersion: 1\n")
    entries = "[webmcp_stats.analyses]\ntail = my_package:tail\nplain = my_package:findings\ngone = nowhere:gone\n"
    (tmp_path / "my_package-1.dist-info/entry_points.txt").write_text(entries)
    RUNS.to_csv(tmp_path / "runs.csv", index=False)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(registry, "_defined", {})
    registry._entry_points.cache_clear()
    yield
    registry._entry_points.cache_clear()
    sys.modules.pop("my_package", None)


def test_a_function_gets_the_shared_rules_and_a_rounded_table():
    result = import_module("my_package").tail(RUNS)
    assert result[["condition", "n", "n_excluded"]].to_numpy().tolist() == [
        ["broken", 0, 1],
        ["new", 2, 1],
        ["old", 3, 1],
    ]
    np.testing.assert_allclose(result["p90"], [np.nan, 140, 920])
    assert re.search(r"90th percentile.*old +3 +920 +4\.60", repr(result), re.DOTALL)
    assert "1 run was excluded (tokens unknown)" in repr(result)


def test_an_entry_point_gives_a_command(tmp_path):
    flags = ["--by", "condition", "--include", "all", "--format", "json"]
    finished = CliRunner().invoke(main, ["tail", str(tmp_path / "runs.csv"), *flags])
    assert [row["n"] for row in json.loads(finished.stdout)] == [1, 2, 4]
    assert re.search(r"tail +\S", CliRunner().invoke(main, ["--help"]).stdout)


def test_an_entry_point_gives_a_table_of_a_study_and_a_place_in_its_report(tmp_path):
    table = re.findall(r"```toml\n(.*?)```", PAGE, re.DOTALL)[1]
    (tmp_path / "study.toml").write_text(f'[data]\nsource = "runs.csv"\n\n{table}')
    finished = CliRunner().invoke(main, ["build", str(tmp_path / "study.toml"), "-o", str(tmp_path / "out")])
    assert finished.exit_code == 0, finished.output
    report = (tmp_path / "out/report.html").read_text("utf-8")
    for text in ("The highest 90th percentile is 10.", "interpolated linearly", "Nine runs in ten", "timeout"):
        assert text in report


@pytest.mark.parametrize(("name", "cause"), [("plain", "has the `analysis` decorator"), ("gone", "cannot be loaded")])
def test_a_broken_entry_point_is_named(name, cause, tmp_path):
    finished = CliRunner().invoke(main, [name, str(tmp_path / "runs.csv")])
    assert finished.exit_code == 2 and f"The entry point {name} =" in finished.stderr and cause in finished.stderr


def test_a_built_in_analysis_cannot_be_replaced():
    def compare(data):
        return data

    with pytest.raises(ws.OptionError, match="already has an analysis named 'compare'"):
        analysis("Mine", {})(compare)


def test_an_analysis_needs_neither_a_metric_nor_cells():
    @analysis("Runs", {"runs": Field("All runs")})
    def size(data):
        return pd.DataFrame({"runs": [len(data)]})

    assert re.search(r"All runs\W+8", repr(size(RUNS)))
    assert per_cell(RUNS, lambda runs: {"seconds": runs["duration_s"].sum()}, by=[])["seconds"].tolist() == [24]
    with pytest.raises(ws.OptionError, match="should return a dict"):
        per_cell(RUNS, len)
