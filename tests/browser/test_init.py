"""From a page's address to a report, as a site's owner would go."""

import os
import re
import shlex
import shutil
import sys
import tomllib
from unittest.mock import patch

import pytest
import toy_server
from click.testing import CliRunner
from scripted_agent import demo_site, scripted_agent
from sites import MODEL, environment, page, served

import webmcp_stats as ws
from webmcp_stats.cli import main
from webmcp_stats.experiment.first_design import draft_experiment


def quote_the_text(prompt, tools, results):
    if not results:
        return ("open_page", {"url": "/"}) if "open_page" in tools else ("export_posts", {})
    return re.search(re.search(r'"(.+)"', prompt)[1] + r"[\w ]+", results[0])[0]


def test_init_run_and_build(chromium, tmp_path):
    study = tmp_path / "study.toml"
    with demo_site() as site, scripted_agent(quote_the_text) as agent, patch.dict(os.environ, environment(agent)):
        assert CliRunner().invoke(main, ["init", str(tmp_path), "--url", site.url, "--no-sandbox"]).exit_code == 0
        drafted = study.read_text(encoding="utf-8")
        study.write_text(drafted.replace("anthropic/claude-haiku-4-5", MODEL).replace("repeats = 5", "repeats = 2"))
        for command in (["run", str(study), "--no-sandbox"], ["build", str(study)]):
            ran = CliRunner().invoke(main, command)
            assert ran.exit_code == 0, ran.output
    assert ws.load(tmp_path / "runs").runs["passed"].tolist() == [True] * 4  # either channel can do the drafted task
    assert "No WebMCP: the agent opens pages" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")


def test_a_draft_holds_the_pages_text_as_text_and_no_secret(chromium, tmp_path, monkeypatch):
    monkeypatch.setattr("webmcp_stats.capturing.tab.WATCH_S", 0)
    text = 'Say "hi" to C:\\new {x} \x7f 😀'
    with served({"/": page('add("a.b", () => 1);', text)}) as site:
        draft = draft_experiment(f"{site.url}/?token=battery-staple", tmp_path, sandbox=False)
    assert tomllib.loads(draft)["tasks"]["example"]["checks"]["quoted"] == {"answer": text}
    assert "battery-staple" not in draft


def test_init_for_a_server_keeps_the_folder_that_its_command_was_typed_in(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(toy_server.__file__, "my server.py")
    command, study = shlex.join([sys.executable, "-S", "my server.py"]), tmp_path / "study" / "study.toml"
    assert CliRunner().invoke(main, ["init", "study", "--server", command]).exit_code == 0
    drafted = study.read_text(encoding="utf-8")
    assert 'not read-only: "erase", "save"' in drafted
    study.write_text(drafted.replace("anthropic/claude-haiku-4-5", MODEL).replace("repeats = 5", "repeats = 2"))

    def script(prompt, tools, results):
        return ("count", {}) if tools and not results else "I found little."

    with scripted_agent(script) as agent, patch.dict(os.environ, environment(agent)):
        assert ws.run(study, allow_commands=True).runs["passed"].tolist() == [True] * 4
    with pytest.warns(ws.ResultWarning, match="No price"):
        assert ws.Study(study).result("comparison")["baseline"].tolist() == ["without"]
