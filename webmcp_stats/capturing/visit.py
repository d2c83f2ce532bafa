"""Visit the pages of a capture: first list every page's tools, then make the planned calls."""

from collections.abc import Sequence
from typing import Any

from playwright.async_api import Error as BrowserError

from webmcp_stats.capturing.address import Address
from webmcp_stats.capturing.call_plan import Tool
from webmcp_stats.capturing.chromium import launched
from webmcp_stats.capturing.tab import QUIET_S, Tab, Tabs
from webmcp_stats.capturing.tool_calls import Caller
from webmcp_stats.errors import DataError
from webmcp_stats.progress import progress


class CapturedPage:
    """One page of a capture. It is opened again whenever a call hangs it or navigates away from it.

    `tools` holds every tool that the page has offered so far, and `content` its HTML, text and Markdown.
    """

    def __init__(self, tabs: Tabs, address: Address) -> None:
        self.address = address
        self.tools: dict[str, Tool] = {}
        self.content: dict[str, Any] = {}
        self._was_called = False
        self._tabs = tabs
        self._tab: Tab | None = None
        self._navigations = 0

    async def close(self) -> None:
        if self._tab is not None:
            await self._tab.close()
        self._tab, self._was_called = None, False

    async def read(self) -> None:
        """Open the page, follow any redirects, and record its tools and content."""
        tab = await self._open()
        async with tab.explaining_failures():
            self.content = {
                "html": await tab.html(),
                "text": {"text": await tab.text()},
                "markdown": await tab.markdown(),
            }

    async def watch(self, quiet_s: float = QUIET_S) -> None:
        """Record any new tools. If the tab has hung or left the page, close it."""
        if self._tab is None:
            return
        try:
            if not self._has_left(self._tab):
                tools = await self._tab.settle(quiet_s=quiet_s)
                if not self._has_left(self._tab):
                    self._note(tools)
                    return
        except (BrowserError, TimeoutError):
            pass
        await self.close()

    async def call(self, tool: Tool, arguments: dict[str, Any], *, allowed: bool) -> dict[str, Any]:
        was_called = self._was_called
        outcome = await self._call_once(tool, arguments, allowed)
        if outcome["status"] in ("navigated", "no result") and was_called and tool["read_only"]:
            # An earlier call may have caused the navigation, so try again now that the page has been closed.
            return await self._call_once(tool, arguments, allowed)
        return outcome

    async def _call_once(self, tool: Tool, arguments: dict[str, Any], allowed: bool) -> dict[str, Any]:
        # A call that changes things cannot be tried again, so it waits longer for an earlier call's effects.
        await self.watch(0 if tool["read_only"] else QUIET_S)
        try:
            tab = self._tab or await self._open()
        except DataError as error:
            await self.close()
            return {"status": "not called", "error": f"the page did not open again: {error}"}
        self._was_called = True
        outcome = await tab.call(tool["name"], arguments, allowed=allowed)
        if outcome["status"] not in ("ok", "threw"):
            await self.close()
        return outcome

    async def _open(self) -> Tab:
        self._tab = await self._tabs.new(self.address)
        self._note(await self._tab.open(needs_tools=True))
        self._navigations = self._tab.activity.navigations
        return self._tab

    def _has_left(self, tab: Tab) -> bool:
        return tab.activity.navigations != self._navigations

    def _note(self, tools: list[Tool]) -> None:
        for tool in tools:
            self.tools.setdefault(tool["name"], tool)


async def record_pages(
    addresses: Sequence[Address], caller: Caller, timeout: float, program: str, sandbox: bool
) -> dict[str, Any]:
    """Return the browser's version and a record of each page. A wrong URL or name raises before any call."""
    async with launched(program, sandbox) as browser:
        tabs = Tabs(browser, timeout)
        pages = [CapturedPage(tabs, address) for address in addresses]
        for page in progress(pages, "Opening", unit="pages"):
            await page.read()
            if page is not pages[0]:  # the first page is used next; keeping all open would take too much memory
                await page.close()
        offered = {name for page in pages for name in page.tools}
        if not offered:
            shown = ", ".join(address.shown for address in addresses)
            raise DataError(
                f"No WebMCP tools appeared within {timeout:g} s on {shown}. "
                "Check that the page calls document.modelContext.registerTool, or raise the timeout."
            )
        caller.plan.check_names(offered)
        records = []
        for page in progress(pages, "Calling", unit="pages"):
            calls = await caller.call_tools(page)
            await page.close()
            record = {"tools": list(page.tools.values()), **page.content, "calls": calls}
            records.append({"url": page.address.shown, **page.address.scrub(record)})
        return {"browser": browser.version, "pages": records}
