"""An MCP server over stdio that misbehaves on request. It appends its process id to the file `pids`."""

import json
import os
import sys
import time
from pathlib import Path

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNkYAAAAAYAAjCB0C8AAAAASUVORK5CYII="
READ_ONLY = ("count", "variables", "crash", "hang", "fail", "reject", "picture", "nested")
NESTED = {"properties": {"a": {"$ref": "#/$defs/A"}}, "$defs": {"A": {"type": "integer"}}, "required": ["a"]}
TOOLS = [
    {"name": name, "inputSchema": {"type": "object"} | (NESTED if name == "nested" else {})}
    | ({"annotations": {"readOnlyHint": True}} if name in READ_ONLY else {})
    for name in (*READ_ONLY, "erase", "save")
]
calls = []


def call(name):
    calls.append(name)
    if name == "crash":
        sys.exit("Out of flour")
    if name == "hang":
        time.sleep(60)  # without reading its input, so only a signal ends it
    if name == "reject":
        return {"error": {"code": -32602, "message": "No such flour"}}
    if name == "picture":
        return {"result": {"content": [{"type": "image", "data": PIXEL, "mimeType": "image/png"}]}}
    if name in ("erase", "save"):
        Path(name).touch()
    text = json.dumps(dict(os.environ)) if name == "variables" else str(len(calls))
    return {"result": {"content": [{"type": "text", "text": text}], "isError": name == "fail"}}


def answer(method, parameters):
    if method == "initialize":
        info = {"serverInfo": {"name": "toy", "version": "1"}, "capabilities": {"tools": {}}}
        return {"result": info | {"protocolVersion": "2025-06-18"}}
    if method == "tools/list":
        start = int(parameters.get("cursor", 0))
        more = {"nextCursor": str(start + 4)} if start + 4 < len(TOOLS) else {}
        return {"result": {"tools": TOOLS[start : start + 4]} | more}
    return call(parameters["name"]) if method == "tools/call" else {"error": {"code": -32601, "message": "Unknown"}}


def reply(request):
    return json.dumps({"jsonrpc": "2.0", "id": request["id"]} | answer(request["method"], request.get("params") or {}))


if __name__ == "__main__":
    with Path("pids").open("a") as pids:
        print(os.getpid(), file=pids)
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            print(reply(request), flush=True)
