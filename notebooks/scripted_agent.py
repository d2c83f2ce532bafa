"""A stand-in for a model: an OpenAI-compatible server on loopback whose replies come from a script.

It lets an experiment run with no key and no cost. Its figures say nothing about any real model.
Inspect reaches it as "openai-api/scripted/agent", once SCRIPTED_BASE_URL and SCRIPTED_API_KEY are set.
"""

import json
import re
import threading
from contextlib import contextmanager, suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

DEMO_SITE = Path(__file__).parent / "demo-site"


def find_the_post(prompt, tools, results):
    """Answer 'Which post mentions "word"?' on the demonstration site, with the bulkiest tool on offer."""
    word = re.search(r'"(.+?)"', prompt)[1]
    if "open_page" in tools:
        if not results:
            return "open_page", {"url": "/"}
        posts = re.findall(r"\((/posts/.+?)\)", results[0])
        if len(results) > 1 and word in results[-1]:
            return Path(posts[len(results) - 2]).stem
        return ("open_page", {"url": posts[len(results) - 1]}) if len(results) <= len(posts) else "None does."
    if not results:
        return ("export_posts", {}) if "export_posts" in tools else ("search_posts", {"query": word})
    found = json.loads(results[0])
    posts = [post for post in found if word in post["markdown"]] if isinstance(found, list) else found.get("posts")
    return posts[0]["slug"] if posts else "None does."


def buy_flour(prompt, tools, results):
    """Carry out 'Put one bag of rye flour in the basket.' in the demonstration shop, by calling if it can."""
    flour = re.search(r"bag of (.+?) flour", prompt)[1]
    if "add_to_basket" in tools:
        steps = [("add_to_basket", {"flour": flour, "bags": 1})]
    elif not results:
        steps = [("browser_snapshot", {})]
    else:
        choice, button = (re.search(rf"- {role}.*?\[ref=(\w+)]", results[0])[1] for role in ("combobox", "button"))
        steps = [
            ("browser_snapshot", {}),
            ("browser_select_option", {"target": choice, "values": [flour]}),
            ("browser_click", {"target": button}),
        ]
    return steps[len(results)] if len(results) < len(steps) else "It is in the basket."


def tell_the_time(prompt, tools, results):
    """Answer 'What time is it in Asia/Tokyo at 09:00 in Asia/Kolkata?' with mcp-server-time, or else guess."""
    target, time, source = re.search(r"in (\S+) at (\S+) in (\S+)\?", prompt).groups()
    if "convert_time" not in tools:
        return "Probably noon."
    if not results:
        return "convert_time", {"source_timezone": source, "time": time, "target_timezone": target}
    return json.loads(results[0])["target"]["datetime"][11:16]


class Agent(BaseHTTPRequestHandler):
    """A script takes the prompt, the tools' names and the results so far.

    It returns an answer, a tool's name with its arguments, or the number of an HTTP error.
    """

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        messages, tools = request["messages"], request.get("tools", [])
        prompt = next(message["content"] for message in messages if message["role"] == "user")
        results = [message["content"] for message in messages if message["role"] == "tool"]
        step = self.server.script(prompt, [tool["function"]["name"] for tool in tools], results)
        if isinstance(step, int):
            self._send(step, {"error": {"message": f"Refused {self.headers['Authorization']}"}})
            return
        message = {"role": "assistant", "content": step}
        if not isinstance(step, str):
            function = {"name": step[0], "arguments": json.dumps(step[1])}
            call = {"id": f"call_{len(results)}", "type": "function", "function": function}
            message |= {"content": None, "tool_calls": [call]}
        read, written = _tokens([messages, tools]), _tokens(message)
        self.server.billed.append(read + written)
        choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if "tool_calls" in message else "stop"}
        usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
        reply = {"id": "scripted", "object": "chat.completion", "created": 0, "model": request["model"]}
        self._send(200, reply | {"choices": [choice], "usage": usage})

    def _send(self, status, body):
        with suppress(ConnectionError):  # the experiment was interrupted
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


class Files(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


def _tokens(value):
    return len(json.dumps(value)) // 4


@contextmanager
def serving(handler):
    """A server on a free loopback port, with its address in `url`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextmanager
def scripted_agent(script=find_the_post):
    """The server. `requests` holds what it was sent, and `billed` the tokens of each reply."""
    with serving(Agent) as server:
        server.script, server.requests, server.billed = script, [], []
        yield server


def demo_site():
    return serving(partial(Files, directory=DEMO_SITE))
