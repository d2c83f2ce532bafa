"""The agent's tools from an MCP server."""

from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from pathlib import Path
from time import monotonic
from typing import Any

from inspect_ai.tool import ContentImage, ContentText, ToolDef, ToolError, ToolResult
from inspect_ai.util._json import resolve_schema_references

from webmcp_stats.capturing.call_plan import CallArguments, Tool
from webmcp_stats.capturing.server import Server, block_text, connected
from webmcp_stats.capturing.server_keys import ServerKeys
from webmcp_stats.experiment.experiment_design import ConditionKeys
from webmcp_stats.experiment.tool_source import Toolbox, offered

TIMEOUT_S = 60


class ServerTools(Toolbox):
    """The tools of a run with a server. If the server crashes or hangs, the run ends as an error."""

    def __init__(self, server: Server, condition: ConditionKeys, allow: Collection[str]) -> None:
        self.server = server
        self.listed: list[Tool] = []
        self._condition, self._allow = condition, allow
        self._waited_s = 0.0

    @property
    def waited_s(self) -> float:
        return self._waited_s

    async def refresh(self) -> None:
        began = monotonic()
        # Servers written with Pydantic put nested types in $defs, which Inspect drops for most providers.
        self.listed = [
            tool | {"inputSchema": resolve_schema_references(tool["inputSchema"])} for tool in await self.server.tools()
        ]
        self._waited_s += monotonic() - began

    def tools(self) -> list[ToolDef]:
        return offered(self.listed, self._condition, self._allow, self._call)

    async def _call(self, tool: Tool, arguments: CallArguments) -> ToolResult:
        blocks, is_error = await self.server.call(tool["name"], arguments)
        if is_error:
            raise ToolError("\n".join(map(_text, blocks)))
        if all(block["type"] != "image" for block in blocks):
            return "\n".join(map(_text, blocks))
        return [
            ContentImage(image=f"data:{block['mimeType']};base64,{block['data']}")
            if block["type"] == "image"
            else ContentText(text=_text(block))
            for block in blocks
        ]


def _text(block: dict[str, Any]) -> str:
    text = block_text(block)
    return f"({block['type']} omitted)" if text is None else text


@asynccontextmanager
async def serving(
    keys: ServerKeys, folder: Path, condition: ConditionKeys, allow: Collection[str]
) -> AsyncIterator[ServerTools]:
    """Start a fresh server process, or a fresh session with a server at a URL."""
    async with connected(keys, folder, TIMEOUT_S) as server:
        toolbox = ServerTools(server, condition, allow)
        await toolbox.refresh()
        yield toolbox
