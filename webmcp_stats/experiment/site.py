"""The agent's tools on a live site: the page's WebMCP tools, or a tool that reads pages."""

import re
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, suppress
from typing import Any
from urllib.parse import urljoin, urlsplit

from inspect_ai.tool import ToolDef, ToolError, ToolParams
from playwright.async_api import Error as BrowserError
from playwright.async_api import Request, Route
from pydantic import ValidationError

from webmcp_stats.capturing.address import Address, origin_of
from webmcp_stats.capturing.tab import Tab, Tabs, Tool
from webmcp_stats.errors import DataError
from webmcp_stats.experiment.experiment_design import ConditionKeys, sent_name

_SYSTEM_PROMPT = "You are on the page {path} of a website. Use your tools to do the user's task, then give your answer."
_OFF_ORIGIN = "Refused: that leads away from this site."
_OPEN_PAGE_SCHEMA = {
    "properties": {"url": {"type": "string", "description": "The page's path, such as /about."}},
    "required": ["url"],
}


class Site:
    """The `Toolbox` of a run on a live site."""

    def __init__(self, tab: Tab, condition: ConditionKeys, allow: Collection[str], refused_origins: list[str]) -> None:
        self.tab = tab
        self.page_tools: list[Tool] = []
        self._condition, self._allow, self._refused_origins = condition, allow, refused_origins

    @property
    def path(self) -> str:
        """The current page's path. The host and the query are left out, since they could reveal the condition."""
        return urlsplit(self.tab.page.url).path

    @property
    def system_prompt(self) -> str:
        return _SYSTEM_PROMPT.format(path=self.path)

    @property
    def waited_s(self) -> float:
        return self.tab.waited_s

    async def open(self) -> None:
        try:
            self.page_tools = await self.tab.open(needs_tools=self._condition.channel == "tools")
        except DataError:
            if not self._refused_origins:
                raise
        shown = self.tab.address.shown
        if self._refused_origins:
            raise DataError(f"{shown} leads to {self._refused_origins[0]}, another origin. Use that URL instead.")
        if self._condition.channel == "tools" and not self.page_tools:
            raise DataError(f"No WebMCP tools appeared on {shown}. Check that the page registers some.")

    async def refresh(self) -> None:
        """Wait for the page to settle after the agent's calls, and list its tools again."""
        if self._condition.channel == "tools":
            self.page_tools = await self.tab.settle()
            if origin_of(self.tab.page.url) != origin_of(self.tab.address.url):
                raise DataError("A tool led to a page that did not load.")

    def tools(self) -> list[ToolDef]:
        """Return the tools to offer the agent in its next model call."""
        if self._condition.channel == "page":
            description = "Open a page of this site, and return its content and its links."
            return [_definition(self._open_page, "open_page", description, _OPEN_PAGE_SCHEMA)]
        tools = [self._offer(tool) for tool in self.page_tools if tool["name"] not in self._condition.hide]
        if len({tool.name for tool in tools}) < len(tools):
            raise DataError("Two tools have the same name after adapting it to the providers' rules. Hide one of them.")
        return tools

    def _offer(self, tool: Tool) -> ToolDef:
        async def call(**kwargs: Any) -> str:  # only with this signature does Inspect pass arguments unchanged
            return await self._call(tool, kwargs)

        description = self._condition.describe.get(tool["name"], tool["description"])
        return _definition(call, sent_name(tool["name"]), description, tool.get("inputSchema") or {})

    async def _call(self, tool: Tool, arguments: dict[str, Any]) -> str:
        is_allowed = tool["name"] in self._allow
        if not tool["read_only"] and not is_allowed:
            raise ToolError("Refused: this tool is not read-only, and this session may not change anything.")
        self._refused_origins.clear()
        navigations = self.tab.activity.navigations
        outcome = await self.tab.call(tool["name"], arguments, allowed=is_allowed)
        if outcome["status"] == "ok":
            return str(outcome["result"])
        if outcome["status"] == "crashed":
            raise DataError(f"The page crashed in a call of {tool['name']}: {outcome['error']}.")
        await self.refresh()
        if self._refused_origins:
            raise ToolError(_OFF_ORIGIN)
        if outcome["status"] in ("navigated", "no result") and self.tab.activity.navigations != navigations:
            return f"The page is now {self.path}."
        raise ToolError(outcome["error"])

    async def _open_page(self, url: str) -> str:
        try:
            target = urljoin(self.tab.page.url, url.strip())
        except ValueError:
            raise ToolError("That is not a URL.") from None
        start = self.tab.address.url
        if origin_of(target) != origin_of(start):
            raise ToolError(_OFF_ORIGIN)
        if target == urljoin(origin_of(start), urlsplit(start).path):
            target = start  # the agent was not told the query
        self._refused_origins.clear()
        try:
            await self.tab.go_to(target)
        except BrowserError as error:
            if self._refused_origins:
                raise ToolError(_OFF_ORIGIN) from None
            if re.search("Download is starting|ERR_ABORTED|ERR_TOO_MANY_REDIRECTS", error.message):
                raise ToolError("That is not a page that can be read.") from None
            if "ERR_HTTP_RESPONSE_CODE_FAILURE" not in error.message:  # an HTTP error with no body
                raise
        await self.tab.settle(watches=False)
        status = self.tab.activity.document.status if self.tab.activity.document else 200
        if status >= 500 or status == 429:
            raise DataError(f"The site answered with HTTP {status} for {urlsplit(target).path}.")
        if status >= 400:
            raise ToolError(f"HTTP {status}")
        return await self._content()

    async def _content(self) -> str:
        markdown = await self.tab.markdown()
        content = markdown["text"] if markdown else await self.tab.text()
        labels: dict[str, str] = {}
        for label, path in await self.tab.links():
            labels[path] = labels.get(path) or label
        links = [f"- [{label}]({path})" for path, label in labels.items() if f"]({path})" not in content]
        return "\n".join([content.rstrip(), "", "Links:", *links]) if links else content


@asynccontextmanager
async def visiting(tabs: Tabs, start: Address, condition: ConditionKeys, allow: Collection[str]) -> AsyncIterator[Site]:
    """Open the site at its start page, in a fresh browser profile."""
    tab = await tabs.new(start)
    try:
        site = Site(tab, condition, allow, await keep_on_origin(tab))
        await site.open()
        yield site
    finally:
        await tab.close()


def _definition(function: Any, name: str, description: str, schema: dict[str, Any]) -> ToolDef:
    """Define a tool without Inspect's defaults, which forbid additional properties and cut responses at 16 kB."""
    try:
        parameters = ToolParams.model_validate({"additionalProperties": None} | schema)
    except ValidationError as error:
        place = ".".join(map(str, error.errors()[0]["loc"][:3]))
        raise DataError(f"Inspect cannot send the input schema of {name} (at {place}). Fix or hide the tool.") from None
    return ToolDef(function, name, description, parameters, max_output=0)


async def keep_on_origin(tab: Tab) -> list[str]:
    """Block pop-ups and navigations to other origins. Returns a list to which the blocked origins are added.

    Navigations are intercepted through Chromium's own protocol, since Playwright's routes miss the later steps of
    a redirect.
    """
    home = origin_of(tab.address.url)
    refused: list[str] = []
    session = await tab.page.context.new_cdp_session(tab.page)
    top_frame = (await session.send("Page.getFrameTree"))["frameTree"]["frame"]["id"]

    async def decide(paused: dict[str, Any]) -> None:
        origin, request = origin_of(paused["request"]["url"]), {"requestId": paused["requestId"]}
        with suppress(BrowserError):  # the tab has closed meanwhile
            if paused["frameId"] == top_frame and origin != home:
                refused.append(origin)
                await session.send("Fetch.failRequest", request | {"errorReason": "Aborted"})
            else:
                await session.send("Fetch.continueRequest", request)

    async def block_pop_ups(route: Route) -> None:
        with suppress(BrowserError):
            await (route.abort() if _is_pop_up(route.request, tab) else route.continue_())

    await tab.page.context.route("**/*", block_pop_ups)
    session.on("Fetch.requestPaused", decide)
    await session.send("Fetch.enable", {"patterns": [{"resourceType": "Document"}]})
    return refused


def _is_pop_up(request: Request, tab: Tab) -> bool:
    try:
        return request.is_navigation_request() and request.frame.page is not tab.page
    except BrowserError:  # a new window's first request has no frame yet
        return True
