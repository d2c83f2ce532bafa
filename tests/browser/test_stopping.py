"""`stop_on`, with a scripted model and no tools, so that no browser or server is needed."""

import itertools
import os
from unittest.mock import patch

import pytest
from click.testing import CliRunner
from scripted_agent import scripted_agent
from sites import MODEL, environment, write_study

import webmcp_stats as ws
from webmcp_stats.cli import main

pytestmark = pytest.mark.filterwarnings("ignore:No price is known", "ignore:.* could not be priced")
RULE = """
[tables.main]
analysis = "decide"
on = "model"
baseline = "openai-api/scripted/agent"
improve = "tokens"
scope = "these-tasks"
"""
TERSE = "openai-api/scripted/terse"


@pytest.fixture
def agent():
    """The terse model spends `saving` fewer tokens, give or take a few."""
    noise = itertools.cycle([0, 3, 1, 4, 2, 6, 5])

    def script(*_):
        if server.failures and server.failures.pop(0):
            return 400
        return "word" * (200 + next(noise) - server.saving * (server.requests[-1]["model"] == "terse"))

    with scripted_agent(script) as server, patch.dict(os.environ, environment(server)):
        server.saving, server.failures = 100, []
        yield server


def write(folder, rule=RULE, **keys):
    keys = {"models": [MODEL, TERSE], "repeats": 8, "stop_on": "main"} | keys
    study = write_study(folder, {"alone": {"channel": "none"}}, {"a": {"prompt": "A"}, "b": {"prompt": "B"}}, **keys)
    prices = "".join(f'price."{model}" = {{ input = 100, output = 100 }}\n' for model in (MODEL, TERSE))
    study.write_text(study.read_text().replace("[run]", f"{prices}[run]") + rule)
    return study


def test_it_stops_at_the_first_decision_and_resuming_changes_nothing(agent, tmp_path, capsys):
    study = write(tmp_path)
    data = ws.run(study, parallel=1)
    repeats, said = data.runs["repeat"].max(), capsys.readouterr().err
    assert len(data.runs) == 4 * repeats < 32
    options = {"on": "model", "improve": "tokens", "scope": "these-tasks", "planned_repeats": 8}
    decisions = [
        ws.decide(data.where(repeat=list(range(1, last + 1))), MODEL, **options)["decision"].item()
        for last in (repeats - 1, repeats)
    ]
    assert decisions == ["undecided", "adopt"]
    dollars = sum(agent.billed) * 100 / 1e6 / repeats * (8 - repeats)
    saving = f"saved {32 - 4 * repeats} of the 32 planned runs, which would have cost about ${dollars:.2f}."
    assert saving in said

    again = CliRunner().invoke(main, ["run", str(study)])
    assert (again.exit_code, len(agent.requests)) == (0, len(data.runs))
    assert again.stderr.splitlines()[0] in said
    assert ws.Study(study).result("main")[["decision", "planned_repeats"]].to_numpy().tolist() == [["adopt", 8]]
    ws.Study(study).build(tmp_path / "out")
    report = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert f"stopped early, after {repeats} of its 8 repeats" in report
    assert saving in report
    assert "unfinished" not in report

    with pytest.raises(ws.OptionError, match=r"`stop_on` table has changed \(confidence\)"):
        ws.run(write(tmp_path, RULE + "confidence = 0.8"))


def test_no_look_is_taken_at_part_of_a_repeat(agent, tmp_path, capsys):
    agent.failures = [True, *[False] * 4, True, *[False] * 3, True]  # once in the first repeat, twice in the second
    study = write(tmp_path)
    with pytest.warns(ws.ResultWarning, match="3 attempts ended in an error"):
        data = ws.run(study, parallel=1)
    assert data.runs[data.runs["error"].isna()]["repeat"].value_counts().to_dict() == {1: 4, 2: 3}
    assert "After repeat 2" not in capsys.readouterr().err
    ws.run(study, parallel=1)
    assert ws.Study(study).result("main")["decision"].item() == "adopt"


def test_repeats_beyond_the_plan_must_be_declared_and_are_reported(agent, tmp_path):
    agent.saving = 0
    assert len(ws.run(write(tmp_path, repeats=3)).runs) == 12
    with pytest.raises(ws.OptionError, match="set planned_repeats = 3"):
        ws.run(write(tmp_path, repeats=4))
    study = write(tmp_path, RULE + "planned_repeats = 3", repeats=4)
    assert len(ws.run(study).runs) == 16
    ws.Study(study).build(tmp_path / "out")
    assert "planned with 3 repeats, and was later extended to 4" in (tmp_path / "out" / "report.html").read_text(
        "utf-8"
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[tables.main]", "[tables.other]", r"needs a section \[tables.main\]"),
        ('scripted/agent"', 'scripted/agnet"', "Did you mean"),
        ('"tokens"', '"tokns"', "tokns"),
    ],
)
def test_a_mistake_in_the_rule_is_found_before_any_run(tmp_path, old, new, message):
    with pytest.raises(ws.OptionError, match=message):
        ws.run(write(tmp_path, RULE.replace(old, new)), dry_run=True)
