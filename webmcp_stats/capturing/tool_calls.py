"""Make the planned calls of a capture, on a page or a server, and follow their answers from page to page."""

from dataclasses import dataclass
from typing import Any, Protocol

from webmcp_stats.analyses.linting.paging import next_arguments, paging
from webmcp_stats.capturing.call_plan import CallArguments, CallPlan, Tool
from webmcp_stats.parsing.response_values import content, reports_error


class Target(Protocol):
    """A page or a server that is being captured. `tools` holds every tool that it has offered so far."""

    tools: dict[str, Tool]

    async def call(self, tool: Tool, arguments: CallArguments, *, allowed: bool) -> dict[str, Any]:
        """Call a tool, and return the call's `status` with its `result` or its `error`."""

    async def watch(self) -> None:
        """Add any new tools to `tools`."""


@dataclass
class Caller:
    """The plan of one capture, with its limits and the number of calls that it may still make."""

    plan: CallPlan
    max_pages: int
    calls_left: int

    async def call_tools(self, target: Target) -> list[dict[str, Any]]:
        """Call each tool, including those that appear meanwhile. The key `skipped` marks a tool as handled."""
        calls = []
        while waiting := [tool for tool in target.tools.values() if "skipped" not in tool]:
            tool = min(waiting, key=lambda tool: not tool["read_only"])  # call read-only tools first
            tool["skipped"] = self.plan.reason_to_skip(tool)
            for arguments in [] if tool["skipped"] else self.plan.arguments(tool):
                calls += await self._follow_pages(target, tool, arguments)
            if len(waiting) == 1 and self.calls_left:
                await target.watch()
        return calls

    async def _follow_pages(self, target: Target, tool: Tool, first: CallArguments) -> list[dict[str, Any]]:
        schema = tool.get("inputSchema")
        parameters = schema.get("properties") if isinstance(schema, dict) else None
        calls: list[dict[str, Any]] = []
        arguments, first_page = first, None
        while True:
            call = {"tool": tool["name"], "input": first, "page": len(calls) + 1, "arguments": arguments}
            calls.append(call)
            call |= await self._call(target, tool, arguments)
            if call["status"] != "ok":
                return calls
            if reports_error(call["result"]):
                call["status"] = "error"
                return calls
            value = content(call["result"])
            if first_page is None:
                first_page = int(paging(value, arguments).window.page == 1)
            found = paging(value, arguments, first_page)
            if not found.more:
                return calls
            following = next_arguments(found, arguments, parameters if isinstance(parameters, dict) else ())
            is_new = following is not None and all(each["arguments"] != following for each in calls)
            if following is None or not is_new or len(calls) == self.max_pages or not tool["read_only"]:
                call["status"] = "more pages"
                return calls
            arguments = following

    async def _call(self, target: Target, tool: Tool, arguments: CallArguments) -> dict[str, Any]:
        if not self.calls_left:
            return {"status": "not called", "error": "max_calls was reached"}
        self.calls_left -= 1
        return await target.call(tool, arguments, allowed=tool["name"] in self.plan.allow)
