"""Loopback servers that imitate the APIs of Anthropic, OpenAI and Google, and keep their own tally of the bill."""

import json
import os
import socket
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from typing import NamedTuple
from unittest.mock import patch

from scripted_agent import serving

KEY = "sk-made-up-key-0123456789"
CACHED, REASONING = 64, 7  # tokens of each reply, where the provider has them


@dataclass
class Say:
    """A reply: text, or calls of tools by name. `finish` is the provider's own word for how it ended."""

    text: str = ""
    calls: tuple = ()
    finish: str | None = None
    has_usage: bool = True
    output_tokens: int = 20
    instead: "Raw | None" = None  # what arrives in place of the reply, which is billed all the same
    stream_ending: list | None = None  # the events that Anthropic sends in place of the closing ones


@dataclass
class Raw:
    """An HTTP response as it is, which is not billed. A status of None drops the connection."""

    status: int | None
    body: dict
    headers: dict = field(default_factory=dict)


class Usage(NamedTuple):
    fresh: int
    cache_read: int
    cache_write: int
    output: int


def _anthropic(request, say, size):
    is_cached, is_first = "cache_control" in json.dumps(request), len(request["messages"]) == 1
    read, written = CACHED * (is_cached and not is_first), CACHED * (is_cached and is_first)
    usage = Usage(size - read - written, read, written, say.output_tokens)
    content = [{"type": "text", "text": say.text}] if say.text else []
    content += [
        {"type": "tool_use", "id": f"t{size}{n}", "name": tool, "input": {}} for n, tool in enumerate(say.calls)
    ]
    counts = {"input_tokens": usage.fresh, "output_tokens": usage.output}
    counts |= {"cache_read_input_tokens": read, "cache_creation_input_tokens": written}
    reply = {"id": "m", "type": "message", "role": "assistant", "model": request["model"], "content": content}
    return reply | {"stop_reason": say.finish or ("tool_use" if say.calls else "end_turn")}, {"usage": counts}, usage


def _anthropic_events(reply, ending):
    """A reply as the stream of events that Anthropic sends, which Inspect asks for when replies may be long."""
    opening, closing = reply | {"content": [], "stop_reason": None}, {"delta": {"stop_reason": reply["stop_reason"]}}
    if usage := reply.get("usage"):
        opening["usage"], closing["usage"] = usage | {"output_tokens": 1}, {"output_tokens": usage["output_tokens"]}
    events = [{"type": "message_start", "message": opening}]
    for index, block in enumerate(reply["content"]):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events.append({"type": "content_block_stop", "index": index})
    events += [{"type": "message_delta"} | closing, {"type": "message_stop"}] if ending is None else ending
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)


def _chat(request, say, size):
    usage = Usage(size - CACHED, CACHED, 0, say.output_tokens)
    calls = [
        {"id": f"t{size}{n}", "type": "function", "function": {"name": name, "arguments": "{}"}}
        for n, name in enumerate(say.calls)
    ]
    message = {"role": "assistant", "content": say.text or None, "tool_calls": calls or None}
    choice = {"index": 0, "message": message, "finish_reason": say.finish or ("tool_calls" if calls else "stop")}
    if say.finish == "refusal":
        choice |= {"message": {"role": "assistant", "content": None, "refusal": say.text}, "finish_reason": "stop"}
    counts = {"prompt_tokens": size, "completion_tokens": usage.output, "total_tokens": sum(usage)}
    counts["prompt_tokens_details"] = {"cached_tokens": CACHED}
    reply = {"id": "c", "object": "chat.completion", "created": 0, "model": request["model"], "choices": [choice]}
    return reply, {"usage": counts}, usage


def _responses(request, say, size):
    usage = Usage(size - CACHED, CACHED, 0, say.output_tokens)
    text = {"type": "output_text", "text": say.text, "annotations": []}
    text = {"type": "refusal", "refusal": say.text} if say.finish == "refusal" else text
    message = {"type": "message", "id": f"m{size}", "role": "assistant", "status": "completed", "content": [text]}
    output = [message] if say.text else []
    output += [
        {"type": "function_call", "id": f"f{size}{n}", "call_id": f"t{size}{n}", "name": name, "arguments": "{}"}
        for n, name in enumerate(say.calls)
    ]
    counts = {"input_tokens": size, "output_tokens": usage.output, "total_tokens": sum(usage)}
    counts["input_tokens_details"] = {"cached_tokens": CACHED}
    counts["output_tokens_details"] = {"reasoning_tokens": REASONING}
    reply = {"id": "r", "object": "response", "created_at": 0, "model": request["model"], "output": output}
    reply |= {"status": "completed", "tools": [], "tool_choice": "auto", "parallel_tool_calls": True}
    if say.finish not in (None, "refusal"):
        reply |= {"status": "incomplete", "incomplete_details": {"reason": say.finish}}
    return reply, {"usage": counts}, usage


def _google(request, say, size):
    usage = Usage(size - CACHED, CACHED, 0, say.output_tokens)
    parts = [{"text": say.text}] if say.text else []
    parts += [{"functionCall": {"name": name, "args": {}}} for name in say.calls]
    candidate = {"index": 0, "finishReason": say.finish or "STOP"}
    candidate |= {"content": {"role": "model", "parts": parts}} if parts else {}
    candidate |= {"continuationToken": "bW9yZQ=="} if say.finish == "CONTINUATION" else {}
    counts = {"promptTokenCount": size, "cachedContentTokenCount": CACHED, "totalTokenCount": sum(usage)}
    counts |= {"candidatesTokenCount": usage.output - REASONING, "thoughtsTokenCount": REASONING}
    return {"candidates": [candidate], "modelVersion": "gemini-2.5-flash"}, {"usageMetadata": counts}, usage


class Provider(NamedTuple):
    model: str
    path: str
    prices: Usage  # the provider's list prices, in US dollars per million tokens


PROVIDERS = {
    "anthropic": Provider("anthropic/claude-haiku-4-5", "/v1/messages", Usage(1, 0.1, 1.25, 5)),
    "chat": Provider("openai/gpt-4o-mini", "/v1/chat/completions", Usage(0.15, 0.075, 0, 0.6)),
    "responses": Provider("openai/gpt-5-mini", "/v1/responses", Usage(0.25, 0.025, 0, 2)),
    "google": Provider("google/gemini-2.5-flash", ":generateContent", Usage(0.3, 0.03, 0, 2.5)),
    "gateway": Provider("openai-api/gateway/agent", "/v1/chat/completions", Usage(0, 0, 0, 0)),
}
_REPLIES = {"messages": _anthropic, "completions": _chat, "responses": _responses, "generateContent": _google}


class _Api(BaseHTTPRequestHandler):
    def do_POST(self):
        body, server = self.rfile.read(int(self.headers["Content-Length"])), self.server
        step = server.steps[min(len(server.requests), len(server.steps) - 1)]
        server.requests.append(request := json.loads(body))
        server.paths.append(path := self.path.partition("?")[0])
        ending = None
        if isinstance(step, Say):
            write = _REPLIES[path.replace(":", "/").rpartition("/")[2]]
            reply, counts, usage = write(request, step, CACHED + len(body) // 4)
            server.billed.append(usage)
            step, ending = step.instead or Raw(200, reply | counts if step.has_usage else reply), step.stream_ending
        if step.status is not None:
            is_stream = request.get("stream") and step.status == 200
            content = (_anthropic_events(step.body, ending) if is_stream else json.dumps(step.body)).encode()
            kind = "text/event-stream" if is_stream else "application/json"
            self.send_response(step.status)
            for name, value in {"Content-Type": kind, "Content-Length": len(content), "Request-Id": "r"}.items():
                self.send_header(name, str(value))
            for name, value in step.headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *_):
        pass


@contextmanager
def provider_server(steps, is_down=False):
    """Answer each request with the next step, and then keep repeating the last one.

    Every library is pointed at this server with a made-up key. Should one still try another host, the name is not
    looked up, nothing is sent, and the test fails.
    """
    others = []

    def only_loopback(original, host_of):
        def guarded(*arguments, **options):
            if (host := host_of(*arguments)) not in ("127.0.0.1", b"127.0.0.1"):
                others.append(host)
                raise OSError(f"The tests may not reach {host}")
            return original(*arguments, **options)

        return guarded

    prefixes = ("ANTHROPIC_", "OPENAI_", "GOOGLE_", "GEMINI_", "AZURE", "VERTEX_", "INSPECT_")
    with serving(_Api) as server, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # a port of ours that refuses connections
        server.steps, server.requests, server.paths, server.billed = steps, [], [], []
        url = f"http://127.0.0.1:{closed.getsockname()[1]}" if is_down else server.url
        environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(prefixes) and not name.upper().endswith("_PROXY")
        }
        for name, path in {"ANTHROPIC": "", "OPENAI": "/v1", "GOOGLE": "", "GATEWAY": "/v1"}.items():
            environment |= {f"{name}_BASE_URL": url + path, f"{name}_API_KEY": KEY}
        with (
            patch.dict(os.environ, environment | {"NO_PROXY": "*"}, clear=True),
            patch("socket.getaddrinfo", only_loopback(socket.getaddrinfo, lambda host, *_: host)),
            patch("socket.socket.connect", only_loopback(socket.socket.connect, lambda _, address: address[0])),
        ):
            yield server
    assert others == []
