"""The agent's tools on a live site: the page's WebMCP tools, a tool that reads pages, or tools that click."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from inspect_ai.tool import ToolDef, ToolError

from webmcp_stats.capturing.address import Address
from webmcp_stats.capturing.call_plan import Tool
from webmcp_stats.capturing.tab import Tab, Tabs
from webmcp_stats.errors import DataError
from webmcp_stats.experiment.clicks import Clicks
from webmcp_stats.experiment.experiment_design import ConditionKeys, RunKeys
from webmcp_stats.experiment.navigation import OFF_ORIGIN_REFUSAL, Navigator
from webmcp_stats.experiment.request_guard import RequestGuard
from webmcp_stats.experiment.tool_source import Ending, Toolbox, definition, offered

_SYSTEM_PROMPT = "You are on the page {path} of a website. Use your tools to do the user's task, then give your answer."
_OPEN_PAGE_SCHEMA = {
    "properties": {"url": {"type": "string", "description": "The page's path, such as /about."}},
    "required": ["url"],
}


class Site(Toolbox):
    """The tools of a run on a live site. `listed` holds the page's WebMCP tools, if the condition offers them."""

    def __init__(self, tab: Tab, condition: ConditionKeys, run: RunKeys) -> None:
        self.listed: list[Tool] = []
        self._tab, self._condition, self._allow = tab, condition, run.allow
        self._has_tools, clicks = "tools" in condition.channels, "clicks" in condition.channels
        self._guard = RequestGuard(tab, clicks=clicks, allow_writes=run.allow_writes)
        self._navigator = Navigator(tab, self._guard)
        self._clicks = Clicks(tab, self._guard, self._navigator) if clicks else None

    @property
    def system_prompt(self) -> str:
        return _SYSTEM_PROMPT.format(path=self._navigator.path)

    @property
    def waited_s(self) -> float:
        return self._tab.waited_s

    async def open(self) -> None:
        await self._guard.install()
        try:
            tools = await self._tab.open(needs_tools=self._has_tools)
        except DataError:
            if not self._guard.origin_refused_since(0):
                raise
        shown = self._tab.address.shown
        if origin := self._guard.origin_refused_since(0):
            raise DataError(f"{shown} leads to {origin}, another origin. Use that URL instead.")
        if self._has_tools and not tools:
            raise DataError(f"No WebMCP tools appeared on {shown}. Check that the page registers some.")
        self.listed = tools if self._has_tools else []

    async def refresh(self) -> None:
        """Wait for the page to settle after the agent's calls, and list its tools again."""
        if self._has_tools:
            self.listed = await self._tab.settle()

    async def ending(self) -> Ending:
        async with self._tab.explaining_failures():
            page = await self._tab.text()
        return Ending(page, list(self._guard.blocked) if self._clicks else None)

    def tools(self) -> list[ToolDef]:
        tools = self._clicks.tools() if self._clicks else []
        if "page" in self._condition.channels:
            description = "Open a page of this site, and return its content and its links."
            tools.append(definition(self._open_page, "open_page", description, _OPEN_PAGE_SCHEMA))
        return tools + offered(self.listed, self._condition, self._allow, self._call)

    async def _call(self, tool: Tool, arguments: dict[str, Any]) -> str:
        already_blocked, navigations = len(self._guard.blocked), self._tab.activity.navigations
        with self._guard.trusting_the_page():
            outcome = await self._tab.call(tool["name"], arguments, allowed=tool["name"] in self._allow)
            if outcome["status"] == "crashed":
                raise DataError(f"The page crashed in a call of {tool['name']}: {outcome['error']}.")
            await self.refresh()
        if not self._navigator.is_on_site:
            raise DataError("A tool led to a page that did not load.")
        if outcome["status"] == "ok":
            return str(outcome["result"])
        if self._guard.origin_refused_since(already_blocked):
            raise ToolError(OFF_ORIGIN_REFUSAL)
        if outcome["status"] in ("navigated", "no result") and self._tab.activity.navigations != navigations:
            return f"The page is now {self._navigator.path}."
        raise ToolError(outcome["error"])

    async def _open_page(self, url: str) -> str:
        await self._navigator.go_to(url)
        if self._navigator.status >= 400:
            raise ToolError(f"HTTP {self._navigator.status}")
        markdown = await self._tab.markdown()
        content = markdown["text"] if markdown else await self._tab.text()
        labels: dict[str, str] = {}
        for label, path in await self._tab.links():
            labels[path] = labels.get(path) or label
        links = [f"- [{label}]({path})" for path, label in labels.items() if f"]({path})" not in content]
        return "\n".join([content.rstrip(), "", "Links:", *links]) if links else content


@asynccontextmanager
async def visiting(tabs: Tabs, start: Address, condition: ConditionKeys, run: RunKeys) -> AsyncIterator[Site]:
    """Open the site at its start page, in a fresh browser profile."""
    tab = await tabs.new(start, service_workers="clicks" not in condition.channels)  # they could bypass the guard
    try:
        site = Site(tab, condition, run)
        await site.open()
        yield site
    finally:
        await tab.close()
