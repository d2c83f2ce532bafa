import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import webmcp_stats as ws
from webmcp_stats.cli import main


def write_runs(path, ratios, tasks=12):
    generator = np.random.default_rng(len(path.name))
    runs = pd.MultiIndex.from_product([ratios, range(tasks), range(3)], names=["condition", "task", "repeat"])
    runs = runs.to_frame(index=False)
    tokens = 1000 * (1 + runs["task"]) * runs["condition"].map(ratios) * generator.lognormal(0, 0.05, len(runs))
    runs.assign(tokens=tokens.round(), passed=True).to_csv(path, index=False)
    return str(path)


def run(*arguments):
    return CliRunner().invoke(main, ["decide", *map(str, arguments)])


@pytest.mark.parametrize(
    ("ratio", "flags", "status", "opening"),
    [
        (0.7, "--improve tokens", 0, "Adopt"),
        (1.5, "--protect tokens=0.1", 1, "Reject"),
        (0.7, "--improve tokens --protect passed=0.05", 3, "Undecided"),
        (0.7, "", 2, ""),
    ],
)
def test_the_exit_status_is_the_decision(tmp_path, ratio, flags, status, opening):
    finished = run(write_runs(tmp_path / "runs.csv", {"old": 1, "new": ratio}), "old", "new", *flags.split())
    assert finished.exit_code == status and finished.stdout.startswith(opening)


def test_one_rejection_among_several_decisions_fails_the_gate(tmp_path):
    runs = pd.read_csv(write_runs(tmp_path / "runs.csv", {"old": 1, "new": 0.7}))
    worse = runs.assign(tokens=runs["tokens"].where(runs["condition"] == "old", 3 * runs["tokens"]))
    pd.concat([runs.assign(model="a"), worse.assign(model="b")]).to_csv(tmp_path / "runs.csv", index=False)
    assert run(tmp_path / "runs.csv", "old", "--improve", "tokens", "--by", "model").exit_code == 1


def test_the_baseline_may_be_a_store(tmp_path):
    ws.ingest(write_runs(tmp_path / "before.csv", {"agent": 1}), tmp_path / "store")
    gate = ["--baseline-from", tmp_path / "store", "--protect", "tokens=0.1"]
    assert run(write_runs(tmp_path / "same.csv", {"agent": 1}), *gate).exit_code == 0
    assert run(write_runs(tmp_path / "worse.csv", {"agent": 1.4}), *gate).exit_code == 1
    assert run(write_runs(tmp_path / "part.csv", {"agent": 1}, tasks=9), *gate).exit_code == 3
    assert "SOURCE itself" in run(tmp_path / "store", *gate).stderr


def test_names_stay_text_in_a_comment(tmp_path):
    name = "<b>@team</b> | [a](b) #1 :smile: https://example.com www.example.com"
    source = write_runs(tmp_path / "runs.csv", {"old": 1, name: 0.7})
    comment = run(source, "old", "--improve", "tokens", "--format", "markdown", "--figure", tmp_path / "a.svg").stdout
    assert comment.startswith("### Decision: adopt\n\nAdopt ") and (tmp_path / "a.svg").exists()
    assert not any(markup in comment for markup in ("<b>", "[a](b)", "#1", "@team", ":smile:", "://", "www."))
