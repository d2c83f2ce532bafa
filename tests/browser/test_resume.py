"""Interruptions, the cap on tokens, and what stops an experiment before it spends any."""

import os
import signal
import subprocess
import sys
import threading
import time

import pytest
from click.testing import CliRunner
from scripted_agent import scripted_agent
from sites import environment, follow_the_prompt, page, served, write_study

import webmcp_stats as ws
from webmcp_stats.cli import main

TASKS = {"greet": [["hello", {}]]}


@pytest.fixture
def site(chromium, monkeypatch):
    monkeypatch.setattr("webmcp_stats.capturing.tab.WATCH_S", 0)  # these pages have no late tools
    with served({"/": page('add("hello", () => "word ".repeat(1000));')}) as site:
        yield site


@pytest.fixture
def agent(monkeypatch):
    with scripted_agent(follow_the_prompt) as agent:
        for name, value in environment(agent).items():
            monkeypatch.setenv(name, value)
        yield agent


def repeats(data):
    return sorted(data.runs[data.runs["error"].isna()]["repeat"])


@pytest.mark.parametrize("how", ["SIGKILL", "SIGINT"])
def test_after_an_interruption_only_the_missing_runs_are_made(site, agent, tmp_path, capsys, how):
    study = write_study(tmp_path, {"only": {"url": site.url}}, TASKS, repeats=3)
    reached, released = threading.Event(), threading.Event()

    def stall_in_the_second_run(*request):
        if len(agent.requests) == 4:
            reached.set()
            released.wait(60)
        return follow_the_prompt(*request)

    agent.script = stall_in_the_second_run
    command = [sys.executable, "-m", "webmcp_stats", "run", str(study), "--parallel", "1", "--no-sandbox"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as process:
        try:
            assert reached.wait(120)
            with pytest.raises(ws.DataError, match="Another `run` is writing"):
                ws.run(study)
        finally:
            os.killpg(process.pid, getattr(signal, how))  # a terminal, too, signals the whole group
        said = process.communicate(timeout=60)[1]
    released.set()
    assert process.returncode != 0
    assert how == "SIGKILL" or "Traceback" not in said
    first = ws.load(tmp_path / "runs").runs
    assert first["repeat"].tolist() == [1]

    data = ws.run(study, sandbox=False)
    assert "It has finished 1 of them, and will run the other 2." in capsys.readouterr().err
    assert repeats(data) == [1, 2, 3]
    assert set(first["run_id"]) < set(data.runs["run_id"])
    assert len(agent.requests) == 4 + 2 * 2
    assert int((tmp_path / "runs" / ".tokens-spent").read_text()) >= sum(agent.billed) > data.runs["tokens"].sum()


def test_max_tokens_is_kept_across_parallel_runs_and_restarts(site, agent, tmp_path):
    def bill_slowly(*request):
        time.sleep(0.1)
        return follow_the_prompt(*request)

    agent.script = bill_slowly
    conditions = {"only": {"url": site.url}}
    study = write_study(tmp_path, conditions, TASKS, repeats=5, max_tokens=11_000, max_reply_tokens=1500)
    for _ in range(2):
        ran = CliRunner().invoke(main, ["run", str(study), "--no-sandbox"])
        assert ran.exit_code == 1
        assert "of max_tokens are left. To continue, raise max_tokens" in ran.stderr
        assert 0 < sum(agent.billed) <= 11_000
    cut_short = ws.load(tmp_path / "runs").runs.dropna(subset="error")
    assert cut_short["error"].str.contains("max_tokens").all()

    write_study(tmp_path, conditions, TASKS, repeats=5, max_tokens=100_000, max_reply_tokens=1500)
    data = ws.run(study, sandbox=False)
    assert repeats(data) == [1, 2, 3, 4, 5]
    assert data.runs["tokens"].sum() == sum(agent.billed) > 11_000


def test_errors_stop_it_early_and_those_runs_are_made_again(site, agent, tmp_path):
    study = write_study(tmp_path, {"only": {"url": site.url}}, TASKS, repeats=4)
    agent.script = lambda *_: 401
    with pytest.warns(ws.ResultWarning, match="missing 4 runs. It stopped because 3 runs in a row.*401"):
        ws.run(study, parallel=1, sandbox=False)
    agent.script = follow_the_prompt
    data = ws.run(study, sandbox=False)
    assert repeats(data) == [1, 2, 3, 4]
    assert data.runs["error"].count() == 3


def test_a_changed_design_or_site_is_not_mixed_in(site, agent, tmp_path):
    conditions = {"only": {"url": site.url}}
    study = write_study(tmp_path, conditions, TASKS)
    ws.run(study, sandbox=False)
    write_study(tmp_path, conditions, {"greet": ["Hello."]}, repeats=2, max_turns=3)
    with pytest.raises(ws.OptionError, match=r"design has changed \(run.max_turns and tasks.greet.prompt\)"):
        ws.run(study, dry_run=True)
    write_study(tmp_path, conditions, TASKS, repeats=2)
    site.pages["/"] = page('add("hello", () => 1, { description: "Reworded." });')
    with pytest.raises(ws.OptionError, match="tools have changed"):
        ws.run(study, sandbox=False)
    assert len(agent.requests) == 2


@pytest.mark.parametrize(
    ("keys", "path", "message"),
    [
        ({"hide": ["helo"]}, "/", "Did you mean 'hello'"),
        ({}, "/gone", "HTTP 404"),
        ({}, "/out", "another origin"),
    ],
)
def test_a_mistake_is_found_before_any_token_is_spent(site, agent, tmp_path, keys, path, message):
    with served({}) as other, pytest.raises(ws.Error, match=message):
        site.pages["/out"] = {"Location": other.url}
        ws.run(write_study(tmp_path, {"only": {"url": site.url + path} | keys}, TASKS), sandbox=False)
    assert agent.requests == other.asked == []


def test_a_missing_key_is_named(site, agent, tmp_path, monkeypatch):
    monkeypatch.delenv("SCRIPTED_API_KEY")
    with pytest.raises(ws.OptionError, match=r"cannot be used.*SCRIPTED_API_KEY"):
        ws.run(write_study(tmp_path, {"only": {"url": site.url}}, TASKS))


def test_a_model_that_never_calls_a_tool_is_pointed_out(site, agent, tmp_path):
    with pytest.warns(ws.ResultWarning, match="No run of openai-api/scripted/agent called a tool"):
        ws.run(write_study(tmp_path, {"only": {"url": site.url}}, {"guess": ["A guess."]}), sandbox=False)


def test_a_condition_whose_every_call_would_be_refused_is_pointed_out(site, agent, tmp_path):
    site.pages["/"] = page('add("hello", () => 1, { annotations: {} });')
    with pytest.warns(ws.ResultWarning) as caught:
        ws.run(write_study(tmp_path, {"only": {"url": site.url}}, TASKS, allow=["helo"]), sandbox=False)
    said = " ".join(str(warning.message) for warning in caught)
    assert "In the condition 'only' every call will be refused" in said
    assert "No start page or server offers helo" in said
