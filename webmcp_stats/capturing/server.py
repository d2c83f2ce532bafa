"""Connect to an MCP server, list its tools and call them, and always end the process that was started for it.

This uses the official SDK's client directly. Inspect's `mcp_server_stdio` and `mcp_server_http` drop the annotations
that the read-only rule needs, report a crashed server to the model as an ordinary tool error, and let a server call
the model outside our token budget. They also have no timeout for a command's tools.
"""

import asyncio
import json
import logging
import os
import re
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, TextIO

import anyio
from mcp import Client, MCPError, StdioServerParameters, stdio_client
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from webmcp_stats.capturing.address import Address, scrubbed
from webmcp_stats.capturing.call_plan import CallArguments, Tool
from webmcp_stats.capturing.server_keys import ServerKeys
from webmcp_stats.errors import DataError

START_S = 60  # npx and uvx may first download the server
_CLOSE_S = 10
_MOST_LIST_PAGES = 1000
_LAST_OUTPUT_BYTES = 600
# The SDK reports these failures of HTTP as if the server had sent an error. Only its message tells them apart.
_HTTP_FAILURE = re.compile(
    "Server returned an error response|Not Found$|Session terminated|Unexpected content type: "
    "|Failed to parse (JSON response|SSE message)|server answered a request with 202|Redirect to "
)

# Otherwise Python prints the SDK's log, which has an unredacted traceback for each stray line that a server prints.
logging.getLogger("mcp").addHandler(logging.NullHandler())


class ServerFailure(DataError):
    """The server crashed, hung or could not be reached. `status` is the word for that in a capture."""

    def __init__(self, message: str, status: str) -> None:
        super().__init__(message)
        self.status = status


class Server:
    """A session with one server. The SDK gives a command only basic variables such as PATH, and those in `env`."""

    def __init__(self, keys: ServerKeys, folder: Path, timeout: float, stderr: TextIO) -> None:
        self._keys, self._timeout, self._stderr = keys, timeout, stderr
        target: Any = keys.url and keys.url.strip()
        if keys.command:
            program, *arguments = keys.command
            if not (cwd := folder / keys.cwd).is_dir():
                raise DataError(f"The server's `cwd`, {cwd}, is not a folder. Correct it.")
            parameters = StdioServerParameters(command=program, args=arguments, env=keys.environment(), cwd=cwd)
            target = stdio_client(parameters, errlog=stderr)
        self._client = Client(target, cache=None, validate_tool_results=False)
        self._connected, self._closing = asyncio.Event(), asyncio.Event()
        self._failure: Exception | None = None
        # The session has a task of its own, so that the SDK's task groups cannot cancel the caller or wrap its errors.
        self._session = asyncio.create_task(self._hold_session())

    @property
    def name(self) -> str:
        """The server's URL, or else its own name for itself. Its command is not shown, since that may hold a key."""
        if self._keys.url:
            return Address.parse(self._keys.url).shown
        info = self._client.server_info
        return info.name if info else Path(self._keys.command[0]).name

    @property
    def version(self) -> str:
        info = self._client.server_info
        return f"{info.name} {info.version}".strip() if info else "unknown"

    async def wait_until_connected(self) -> None:
        async with self._explaining("while starting", max(START_S, self._timeout)):
            await self._connected.wait()
            if self._failure:
                raise self._failure

    async def close(self) -> None:
        """End the session and the process. An interrupt takes effect only afterwards."""
        self._closing.set()
        deadline = asyncio.get_running_loop().call_later(
            _CLOSE_S if self._connected.is_set() else 0, self._session.cancel
        )
        interrupt = None
        with anyio.CancelScope(shield=True):
            while not self._session.done():
                try:
                    await asyncio.wait([self._session])
                except asyncio.CancelledError as error:
                    interrupt = error
        deadline.cancel()
        if interrupt:
            raise interrupt

    async def tools(self) -> list[Tool]:
        """List the tools, through every page of the list."""
        tools: dict[str, Tool] = {}
        cursor = None
        async with self._explaining("while listing its tools", self._timeout):
            for _ in range(_MOST_LIST_PAGES):
                page = await self._client.list_tools(cursor=cursor)
                for listed in page.tools:
                    tool = listed.model_dump(mode="json", by_alias=True, exclude_none=True)
                    hints = tool.get("annotations", {})
                    is_read_only = hints.get("readOnlyHint") is True and not hints.get("destructiveHint")
                    tools[listed.name] = tool | {"inputSchema": listed.input_schema, "read_only": is_read_only}
                if not (cursor := page.next_cursor):
                    return list(tools.values())
        raise DataError(f"The server's list of tools did not end after {_MOST_LIST_PAGES:,} pages. Check its cursors.")

    async def call(self, name: str, arguments: CallArguments) -> tuple[list[dict[str, Any]], bool]:
        """Return the content blocks of a tool's answer, and whether the answer reports an error."""
        async with self._explaining(f"in a call of {name}", self._timeout):
            try:
                result = await self._client.call_tool(name, arguments)
            except MCPError as error:
                is_lost = isinstance(error, ConnectionClosedError | SessionNotFoundError)
                if is_lost or (self._keys.url and _HTTP_FAILURE.match(error.message)):
                    raise
                return [{"type": "text", "text": error.message}], True
        blocks = [block.model_dump(mode="json", by_alias=True, exclude_none=True) for block in result.content]
        if not blocks and result.structured_content is not None:
            blocks = [{"type": "text", "text": json.dumps(result.structured_content, ensure_ascii=False)}]
        return blocks, result.is_error

    async def _hold_session(self) -> None:
        try:
            async with self._client:
                self._connected.set()
                await self._closing.wait()
        except Exception as error:  # each transport has its own exceptions
            self._failure = error
            self._connected.set()

    @asynccontextmanager
    async def _explaining(self, when: str, seconds: float) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(seconds):
                yield
        except TimeoutError:
            message = f"The server did not answer within {seconds:g} s {when}.{self._last_output()}"
            raise ServerFailure(scrubbed(message, self._keys.secrets), "timed out") from None
        except Exception as error:
            message = f"The server failed {when}: {_cause(self._failure or error)}.{self._last_output()}"
            raise ServerFailure(scrubbed(message, self._keys.secrets), "crashed") from None

    def _last_output(self) -> str:
        with Path(self._stderr.name).open("rb") as file:
            is_cut = file.seek(max(0, file.seek(0, os.SEEK_END) - _LAST_OUTPUT_BYTES)) > 0
            lines = file.read().decode(errors="replace").splitlines()[is_cut:]  # half a secret would not be redacted
        last = " | ".join(filter(None, map(str.strip, lines)))
        return f" Its last output was: {''.join(filter(str.isprintable, last))}" if last else ""


@asynccontextmanager
async def connected(keys: ServerKeys, folder: Path, timeout: float) -> AsyncIterator[Server]:
    """Start the server's command, or open a session at its URL. `cwd` is relative to `folder`."""
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch,
        Path(scratch, "stderr").open("a") as stderr,
    ):
        server = Server(keys, folder, timeout, stderr)
        try:
            await server.wait_until_connected()
            yield server
        finally:
            await server.close()


def block_text(block: dict[str, Any]) -> str | None:
    """The text of a content block. An image, a sound or a binary resource has none."""
    if block["type"] == "resource_link":
        return f"{block.get('description') or block['name']} ({block['uri']})"
    text: str | None = block.get("resource", block).get("text")
    return text


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename} could not be started ({error.strerror})"
    return str(error).partition("\n")[0].rstrip(".") or type(error).__name__
