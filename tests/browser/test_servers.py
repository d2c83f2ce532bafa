"""MCP servers as conditions and in captures: mcp-server-time, and a toy server that misbehaves. No browser is used."""

import json
import os
import shlex
import signal
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler
from types import SimpleNamespace
from unittest.mock import patch

import psutil
import pytest
import toy_server
from click.testing import CliRunner
from scripted_agent import scripted_agent, serving, tell_the_time
from sites import KEY, environment, follow_the_prompt, write_study

import webmcp_stats as ws
from webmcp_stats.cli import main

TIME, TOY = [sys.executable, "-m", "mcp_server_time"], [sys.executable, "-S", toy_server.__file__]
TOKEN = "battery-staple"
COUNT = {"counts": [["count", {}]]}


@pytest.fixture
def agent():
    with scripted_agent(follow_the_prompt) as server, patch.dict(os.environ, environment(server)):
        yield server


def started(folder):
    return [int(pid) for pid in (folder / "pids").read_text().split()] if (folder / "pids").exists() else []


def test_a_real_server_against_none_without_a_browser(agent, tmp_path, monkeypatch):
    monkeypatch.setenv("WEBMCP_STATS_CHROMIUM", "no-such-browser")
    agent.script = tell_the_time
    server = {"server.command": TIME, "hide": ["get_current_time"], "describe.convert_time": "Convert a time."}
    task = {"prompt": "What time is it in Asia/Tokyo at 09:00 in Asia/Kolkata?", "checks.right.answer": "12:30"}
    study = write_study(tmp_path, {"without": {"channel": "none"}, "with": server}, {"tokyo": task})
    data = ws.run(study, allow_commands=True)
    assert data.runs.set_index("condition")["passed"].to_dict() == {"with": True, "without": False}
    assert data.runs["tokens"].sum() == sum(agent.billed)
    assert data.tools[["condition", "tool", "description"]].to_numpy().tolist() == [
        ["with", "convert_time", "Convert a time."]
    ]
    assert len({request["messages"][0]["content"] for request in agent.requests}) == 1
    tokens = data.runs.set_index("condition")["tokens"]
    assert ws.explain(data, "without", "with")["difference"].sum() == pytest.approx(tokens["with"] - tokens["without"])
    assert ws.audit(data, {"*": 10})["tool"].tolist() == ["convert_time"]


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("toy")
    steps = {"a": ["count", "count"], "b": ["count", "erase", "save", "fail", "reject", "picture", "count"]}
    tasks = {name: [[tool, {}] for tool in tools] for name, tools in (steps | {"env": ["variables"]}).items()}
    tasks |= {name: {"prompt": json.dumps([[name, {}], "1"]), "checks.a.answer": "1"} for name in ("crash", "hang")}
    with (
        scripted_agent(follow_the_prompt) as agent,
        patch.dict(os.environ, environment(agent) | {"TOY_TOKEN": TOKEN, "OTHER_API_KEY": "other"}),
        patch("webmcp_stats.experiment.server_tools.TIMEOUT_S", 3),
        pytest.warns(ws.ResultWarning, match="still missing 2 runs"),
    ):
        study = write_study(
            folder, {"toy": {"server.command": TOY, "server.env": ["TOY_TOKEN"]}}, tasks, allow=["save"]
        )
        return SimpleNamespace(data=ws.run(study, allow_commands=True, parallel=5), agent=agent, folder=folder)


def test_each_run_has_a_fresh_process_which_is_ended(toy):
    assert toy.data.where(task="a").calls["result"].tolist() == ["1", "2"]
    assert len(set(started(toy.folder))) == 5 + 1  # one more is started to check the design
    assert not any(map(psutil.pid_exists, started(toy.folder)))


def test_the_read_only_rule_and_the_servers_own_errors(toy):
    calls = toy.data.where(task="b").calls
    assert calls["result"].str[:7].tolist()[:5] == ["1", "Refused", "2", "3", "No such"]
    assert calls["is_error"].tolist() == [False, True, False, True, True, False, False]
    assert ((toy.folder / "erase").exists(), (toy.folder / "save").exists()) == (False, True)


def test_tools_from_every_page_reach_the_model_with_their_nested_types(toy):
    sent = {tool["function"]["name"]: tool["function"] for tool in toy.agent.requests[0]["tools"]}
    assert list(sent) == [tool["name"] for tool in toy_server.TOOLS]
    assert sent["nested"]["parameters"]["properties"]["a"]["type"] == "integer"


def test_a_server_inherits_only_the_named_variables_and_they_are_redacted(toy):
    variables = json.loads(toy.data.where(task="env").calls["result"].item())
    assert variables["TOY_TOKEN"] == "[redacted]"
    assert set(variables) <= {"TOY_TOKEN", "HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER", "LC_CTYPE"}


def test_a_crash_or_a_hang_is_an_error_and_not_a_verdict(toy):
    runs = toy.data.runs.set_index("task")
    assert runs["error"].dropna().to_dict() == {
        "crash": "The server failed in a call of crash: Connection closed. Its last output was: Out of flour",
        "hang": "The server did not answer within 3 s in a call of hang.",
    }
    assert runs["passed"].isna().all()


def test_a_command_is_printed_and_starts_only_when_allowed(agent, tmp_path):
    study = str(write_study(tmp_path, {"toy": {"server.command": TOY}}, COUNT))
    refused = CliRunner().invoke(main, ["run", study])
    assert refused.exit_code == 2
    assert refused.stderr.index(toy_server.__file__) < refused.stderr.index("--allow-commands")
    assert CliRunner().invoke(main, ["run", study, "--dry-run", "--allow-commands"]).exit_code == 0
    assert started(tmp_path) == agent.requests == []
    assert CliRunner().invoke(main, ["run", study, "--allow-commands"]).exit_code == 0
    write_study(tmp_path, {"toy": {"server.command": TOY}}, COUNT, repeats=2)  # so a run is missing
    for command in ("build", "check"):
        assert CliRunner().invoke(main, [command, study]).exit_code == 0
    assert len(started(tmp_path)) == 2
    write_study(tmp_path, {"toy": {"server.command": [*TOY, "--new"]}}, COUNT, repeats=2)
    with pytest.raises(ws.OptionError, match=r"design has changed \(conditions.toy.server\)"):
        ws.run(study, allow_commands=True)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"server.command": ["no-such-program"]}, "'toy': .*no-such-program could not be started"),
        ({"server.command": [sys.executable, "-S", "-c", "import flour"]}, "while starting.*No module named 'flour'"),
        ({"server.command": TOY, "hide": ["cont"]}, "Did you mean 'count'"),
        ({"server.command": TOY, "server.env": ["SCRIPTED_API_KEY"]}, "would get the model's key"),
        ({"server.command": TOY, "server.env": ["NOT_SET"]}, "NOT_SET, which is not set"),
        ({"server.command": "python server.py"}, "`command` should be a list"),
        ({"server.command": ["echo", "\x1b[2K"]}, "control character"),
        ({"server.comand": TOY}, "Did you mean 'command'"),
        ({"server.command": TOY, "server.url": "http://127.0.0.1/"}, "either a command or a URL"),
        ({"server.command": TOY, "channel": "none"}, "gets no tools"),
        ({"server.command": TOY, "channel": "clicks"}, "`url` is missing"),
    ],
)
def test_a_mistake_is_found_before_any_token_is_spent(agent, tmp_path, keys, message):
    with pytest.raises(ws.Error, match=message) as raised:
        ws.run(write_study(tmp_path, {"toy": keys}, COUNT), allow_commands=True)
    assert KEY not in str(raised.value)
    assert agent.requests == []
    assert not any(map(psutil.pid_exists, started(tmp_path)))


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_an_interrupt_ends_a_server_that_hangs(agent, tmp_path):
    def interrupt_during_the_hang(prompt, tools, results):
        signal.setitimer(signal.ITIMER_REAL, 0.5)
        return "hang", {}

    agent.script, before = interrupt_during_the_hang, signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            ws.run(write_study(tmp_path, {"toy": {"server.command": TOY}}, COUNT), allow_commands=True)
    finally:
        signal.signal(signal.SIGALRM, before)
    assert [psutil.pid_exists(pid) for pid in started(tmp_path)] == [False, False]


@pytest.mark.parametrize("how", ["SIGTERM", "SIGHUP"])
def test_a_terminated_run_ends_a_server_that_hangs(agent, tmp_path, how):
    number = getattr(signal, how)

    def terminate_during_the_hang(prompt, tools, results):
        threading.Timer(0.5, process.send_signal, [number]).start()
        return "hang", {}

    agent.script, study = terminate_during_the_hang, write_study(tmp_path, {"toy": {"server.command": TOY}}, COUNT)
    command = [sys.executable, "-m", "webmcp_stats", "run", study, "--allow-commands"]
    # Under nohup, the process would inherit the setting that ignores SIGHUP.
    process = subprocess.Popen(command, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL))
    assert process.wait(120) == 128 + number
    assert [psutil.pid_exists(pid) for pid in started(tmp_path)] == [False, False]


def test_a_stray_line_from_a_server_prints_no_traceback(tmp_path):
    script = f"print('Starting', flush=True); import runpy; runpy.run_path({toy_server.__file__!r}, None, '__main__')"
    server = shlex.join([sys.executable, "-c", script])
    command = [sys.executable, "-m", "webmcp_stats", "capture", "--server", server, "-o", "toy", "--max-calls", "0"]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "tools: 10" in ran.stderr
    assert "Traceback" not in ran.stderr


class OverHttp(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status = 503 if (request.get("params") or {}).get("name") == "crash" else 200 if "id" in request else 202
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(toy_server.reply(request).encode() if status == 200 else b"")

    def log_message(self, *_):
        pass


def test_a_server_at_an_address_needs_no_permission_and_its_secret_is_not_logged(agent, tmp_path):
    with serving(OverHttp) as server, pytest.warns(ws.ResultWarning, match="failed in a call of crash"):
        conditions = {"toy": {"server.url": f"{server.url}/mcp?token={TOKEN}"}}
        data = ws.run(write_study(tmp_path, conditions, COUNT | {"crash": [["crash", {}]]}))
    assert data.runs.set_index("task")["error"].isna().to_dict() == {"counts": True, "crash": False}
    assert not any(TOKEN in file.read_text(encoding="utf-8") for file in (tmp_path / "runs").iterdir())
    with pytest.raises(ws.DataError, match="failed while starting"):  # the server has stopped
        ws.capture(server=server.url, output=tmp_path / "capture")


@pytest.mark.parametrize(
    ("status", "headers", "body"),
    [
        (404, {}, b"The server has restarted, and lost its sessions."),
        (200, {"Content-Type": "text/html"}, b"<p>Down for maintenance"),
        (200, {"Content-Type": "application/json"}, b'{"jsonrpc":'),
        (202, {}, b""),
        (302, {"Location": "/login"}, b""),
    ],
)
def test_an_http_failure_is_an_error_and_is_not_shown_to_the_agent(agent, tmp_path, status, headers, body):
    class Failing(OverHttp):
        def do_POST(self):
            if not agent.requests or self.server.has_failed:
                return super().do_POST()
            self.server.has_failed = True
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            return self.wfile.write(body)

    with serving(Failing) as server, pytest.warns(ws.ResultWarning, match="The server failed in a call of count"):
        server.has_failed = False
        ws.run(write_study(tmp_path, {"toy": {"server.url": server.url}}, COUNT))
    assert len(agent.requests) == 1


def test_capture_lists_every_page_of_tools_and_survives_their_failures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    captured = ws.capture(server={"command": TOY}, output="toy", timeout=2)
    assert captured.tools["tool"].tolist() == [tool["name"] for tool in toy_server.TOOLS]
    assert captured.tools.dropna(subset="skipped")["tool"].tolist() == ["nested", "erase", "save"]
    assert captured.payloads.set_index("tool")["status"].to_dict() == {
        **dict.fromkeys(["count", "variables", "picture"], "ok"),
        "crash": "crashed",
        "hang": "timed out",
        "fail": "error",
        "reject": "error",
    }
    assert not any(map(psutil.pid_exists, started(tmp_path)))
