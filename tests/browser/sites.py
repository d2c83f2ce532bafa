"""Small sites on loopback, and studies that run a scripted agent on them."""

import base64
import hashlib
import json
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from urllib.parse import urlsplit

from scripted_agent import serving

MODEL, KEY = "openai-api/scripted/agent", "sk-made-up-key-" + "longer-than-a-line-" * 6 + "0123456789"
ADD = """const add = (name, execute, more = {}, options = {}) => document.modelContext.registerTool(
  { name, description: "A tool.", execute, annotations: { readOnlyHint: true }, ...more }, options);"""


def page(script, body=""):
    """A page whose script can `add` tools, which are read-only unless it says otherwise."""
    return f'<!doctype html><meta charset="utf-8">{body}<script type="module">{ADD}{script}</script>'


class _Pages(BaseHTTPRequestHandler):
    def do_GET(self):
        site, path = self.server, urlsplit(self.path).path
        expected = "Basic " + base64.b64encode(f"me:{site.password}".encode()).decode()
        if site.password and self.headers["Authorization"] != expected:
            return self._send(401, {"WWW-Authenticate": "Basic"})
        site.asked.append(self.path)
        if key := self.headers["Sec-WebSocket-Key"]:
            return self._greet_by_websocket(key)
        if path.startswith("/slow/"):
            time.sleep(float(path.removeprefix("/slow/")))
        found = site.pages.get(path, 404)
        if isinstance(found, int):
            return self._send(found, body="" if found == 410 else "Sorry")
        headers = {"Content-Type": "text/javascript"} if path.endswith(".js") else None
        return self._send(302, found) if isinstance(found, dict) else self._send(200, headers, found)

    def _greet_by_websocket(self, key):
        accept = hashlib.sha1(f"{key}258EAFA5-E914-47DA-95CA-C5AB0DC85B11".encode()).digest()  # as in RFC 6455
        headers = {"Upgrade": "websocket", "Connection": "Upgrade"}
        self.protocol_version = "HTTP/1.1"
        self._send(101, headers | {"Sec-WebSocket-Accept": base64.b64encode(accept).decode()})
        with suppress(ConnectionError):
            self.wfile.write(b"\x81\x05Hello")  # one text frame
            if self.rfile.read(1) == b"\x81":
                self.server.written.append(f"WebSocket {self.path}")

    def do_POST(self):
        self.server.written.append(f"{self.command} {self.path}")
        redirect = self.server.pages.get(self.path)
        return self._send(307, redirect) if isinstance(redirect, dict) else self._send(200, body="Saved")

    do_PUT = do_DELETE = do_POST

    def _send(self, status, headers=None, body=""):
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in (headers or {"Content-Type": "text/html"}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@contextmanager
def served(pages, password=None):
    """By path, a page's HTML, an error's status or a redirect's headers.

    `asked` and `written` list the requests."""
    with serving(_Pages) as site:
        site.pages, site.password, site.asked, site.written = pages, password, [], []
        yield site


def follow_the_prompt(prompt, tools, results):
    """A script whose prompt is a JSON list of its steps. After the last, it answers with the last result."""
    steps = json.loads(prompt)
    return steps[len(results)] if len(results) < len(steps) else results[-1]


def environment(agent):
    return {"SCRIPTED_BASE_URL": agent.url, "SCRIPTED_API_KEY": KEY}


def write_study(folder, conditions, tasks, **run):
    """A task is its keys, or the steps for `follow_the_prompt`."""
    sections = {"data": {"source": "runs"}, "run": {"models": [MODEL], "repeats": 1, "max_tokens": 1_000_000} | run}
    sections |= {f"conditions.{name}": keys for name, keys in conditions.items()}
    for name, task in tasks.items():
        sections[f"tasks.{name}"] = task if isinstance(task, dict) else {"prompt": json.dumps(task)}
    lines = []
    for section, keys in sections.items():
        lines += [f"[{section}]", *(f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in keys.items())]
    (folder / "study.toml").write_text("\n".join(lines), encoding="utf-8")
    return folder / "study.toml"
