"""Capture an MCP server: list its tools, then make the planned calls."""

import json
from contextlib import AsyncExitStack
from pathlib import Path
from time import monotonic
from typing import Any

from webmcp_stats.capturing.address import scrubbed
from webmcp_stats.capturing.call_plan import CallArguments, Tool
from webmcp_stats.capturing.server import Server, ServerFailure, block_text, connected
from webmcp_stats.capturing.server_keys import ServerKeys
from webmcp_stats.capturing.tool_calls import Caller
from webmcp_stats.errors import DataError


class CapturedServer:
    """The server of a capture. It is started again whenever a call hangs or crashes it."""

    def __init__(self, keys: ServerKeys, timeout: float) -> None:
        self.tools: dict[str, Tool] = {}
        self._keys, self._timeout = keys, timeout
        self._stack = AsyncExitStack()
        self._server: Server | None = None

    async def open(self) -> Server:
        self._server = await self._stack.enter_async_context(connected(self._keys, Path(), self._timeout))
        self.tools = {tool["name"]: tool for tool in await self._server.tools()} | self.tools
        return self._server

    async def close(self) -> None:
        self._server = None
        await self._stack.aclose()

    async def watch(self) -> None:
        try:
            for tool in await self._server.tools() if self._server else ():
                self.tools.setdefault(tool["name"], tool)
        except ServerFailure:
            await self.close()

    async def call(self, tool: Tool, arguments: CallArguments, *, allowed: bool) -> dict[str, Any]:
        try:
            server = self._server or await self.open()
            began = monotonic()
            blocks, is_error = await server.call(tool["name"], arguments)
        except ServerFailure as failure:
            await self.close()
            return {"status": failure.status, "error": str(failure)}
        texts = [text for block in blocks if (text := block_text(block)) is not None]
        # An answer with an image is kept in MCP's envelope, in which the analyses tell images from text.
        result = "\n".join(texts) if len(texts) == len(blocks) else json.dumps({"content": blocks}, ensure_ascii=False)
        return {"status": "error" if is_error else "ok", "result": result, "duration_s": round(monotonic() - began, 3)}


async def record_server(keys: ServerKeys, caller: Caller, timeout: float) -> dict[str, Any]:
    """Return the server's version, and its tools and calls in the form of one page's record."""
    captured = CapturedServer(keys, timeout)
    try:
        server = await captured.open()
        name, version = server.name, server.version
        if not captured.tools:
            raise DataError(f"The server {name} lists no tools. Check that it registers some.")
        caller.plan.check_names(captured.tools)
        calls = await caller.call_tools(captured)
    finally:
        await captured.close()
    record = scrubbed({"tools": list(captured.tools.values()), "calls": calls}, keys.secrets)
    return {"server": version, "pages": [{"url": name, **record}]}
