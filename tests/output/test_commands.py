import json
import os
import subprocess
import sys

import click
import pytest
from click.testing import CliRunner
from samples import ROOT

import webmcp_stats as ws
from webmcp_stats.cli import main
from webmcp_stats.registry import BUILT_IN

RAW = str(ROOT / "data/webmcp/raw")


@pytest.mark.parametrize(
    ("flags", "call"),
    [
        (
            "summarize --metric tokens,cost_usd --by condition --interval t",
            lambda data: ws.summarize(data, ["tokens", "cost_usd"], by="condition", interval="t"),
        ),
        (
            "compare baseline delta --correction bh --margin 0.04 --include passed",
            lambda data: ws.compare(data, "baseline", "delta", correction="bh", margin=0.04, include="passed"),
        ),
        (
            "compare baseline delta --by model --test stratified",
            lambda data: ws.compare(data, "baseline", "delta", by="model", test="stratified"),
        ),
        ("pass-rates --k 2", lambda data: ws.pass_rates(data, k=2)),
        ("plan baseline --change -0.1 --runs 7", lambda data: ws.plan(data, "baseline", change=-0.1, runs=7)),
        ("overall baseline delta --by model", lambda data: ws.overall(data, "baseline", "delta", by="model")),
        ("summarize --by=", lambda data: ws.summarize(data, by=[])),
        ("sequences baseline", lambda data: ws.sequences(data, "baseline")),
        ("tool-use --price 0.25", lambda data: ws.tool_use(data, price=0.25)),
        ("tool-use --price search_posts=2", lambda data: ws.tool_use(data, price={"search_posts": 2})),
        ("audit --budget *=9000", lambda data: ws.audit(data, {"*": 9000})),
        ("regrade --check a.tool=search_posts", lambda data: ws.regrade(data, {"a": {"tool": "search_posts"}})),
    ],
)
def test_a_command_prints_what_the_library_returns(example, flags, call):
    command, *rest = flags.split()
    finished = CliRunner().invoke(main, [command, RAW, *rest, "--format", "json"])
    assert (finished.exit_code, json.loads(finished.stdout)) == (0, json.loads(ws.table(call(example)).to_json()))


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_analysis_has_a_command_whose_flags_are_explained(name):
    command = main.get_command(None, name.replace("_", "-"))
    flags = [flag for flag in command.params if isinstance(flag, click.Option)]
    assert [flag.name for flag in flags if not flag.help.partition("[default")[0].strip()] == []
    assert f"  {command.name} " in CliRunner().invoke(main, ["--help"]).stdout


def test_a_command_draws_the_declared_figure(tmp_path):
    finished = CliRunner().invoke(main, ["compare", RAW, "baseline", "delta", "--figure", str(tmp_path / "a.svg")])
    assert finished.exit_code == 0 and "<svg" in (tmp_path / "a.svg").read_text("utf-8")


def run(*arguments, **environment):
    return subprocess.run([sys.executable, *arguments], capture_output=True, env=os.environ | environment)


@pytest.mark.parametrize(
    "arguments", [["compare", RAW, "baseline", "nope"], ["summarize", "no-such-folder"], ["check", "none.toml"]]
)
def test_bad_input_exits_2_with_no_traceback(arguments):
    finished = run("-m", "webmcp_stats", *arguments)
    assert (finished.returncode, finished.stdout) == (2, b"")
    assert finished.stderr.startswith(b"Error: ") and b"Traceback" not in finished.stderr


def test_a_warning_goes_to_standard_error_in_any_locale():
    arguments = ["-m", "webmcp_stats", "compare", RAW, "baseline", "delta-rerun", "--correction", "holm"]
    finished = run(*arguments, LC_ALL="C", PYTHONUTF8="0", PYTHONCOERCECLOCALE="0")
    assert finished.returncode == 0 and "−10.0%" in finished.stdout.decode()
    assert finished.stderr.startswith(b"Warning: This design cannot reach")


@pytest.mark.parametrize(
    ("arguments", "unneeded"), [(["--help"], "numpy"), (["compare", RAW, "baseline", "delta"], "scipy.stats")]
)
def test_a_command_loads_only_what_it_needs(arguments, unneeded):
    imports = run("-X", "importtime", "-m", "webmcp_stats", *arguments).stderr.decode()
    assert "click" in imports and f" {unneeded}\n" not in imports.replace("\r", "")
