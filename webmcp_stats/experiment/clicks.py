"""The tools of an agent that clicks through a site.

Their names, parameters and snapshots follow those of Playwright MCP, the usual baseline in published comparisons.
"""

import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

from inspect_ai.tool import ToolDef, ToolError
from playwright.async_api import Dialog, Locator
from playwright.async_api import Error as BrowserError

from webmcp_stats.capturing.chromium import cause_of
from webmcp_stats.capturing.tab import Tab
from webmcp_stats.experiment.blocked import Reason
from webmcp_stats.experiment.navigation import OFF_ORIGIN_REFUSAL, Navigator
from webmcp_stats.experiment.request_guard import RequestGuard
from webmcp_stats.experiment.tool_source import definition

_ACTION_TIMEOUT_MS = 5000  # as in Playwright MCP
_REFERENCE = re.compile(r"(?:f\d+)?e\d+")
_TARGET = {"type": "string", "description": "The element's ref in the latest snapshot, such as e12."}
# Blocked frames, beacons and writes to other origins are mostly adverts and analytics. Telling the agent of them on
# every page would add tokens that a real agent does not spend.
_REFUSALS = {
    Reason.OFF_ORIGIN: OFF_ORIGIN_REFUSAL,
    Reason.WRITE: "Refused: {method} {path}, because this session may not change anything.",
    Reason.DOWNLOAD: "Refused: this session may not download files.",
}


class Clicks:
    """Acts on the page of one run. Most actions return the new snapshot, which saves the agent a model call."""

    def __init__(self, tab: Tab, guard: RequestGuard, navigator: Navigator) -> None:
        self._tab, self._guard, self._navigator = tab, guard, navigator
        self._dialogs: list[str] = []
        self._last_snapshot = ""
        tab.page.on("dialog", self._accept)

    def tools(self) -> list[ToolDef]:
        return [
            _tool(self.snapshot, "Get the accessibility snapshot of the current page, with a ref for each element."),
            _tool(self.navigate, "Go to a page of this site.", url=_text("The page's path, such as /about.")),
            _tool(self.click, "Click an element.", target=_TARGET),
            _tool(self.hover, "Move the pointer over an element.", target=_TARGET),
            _tool(
                self.type,
                "Replace the text in a field.",
                target=_TARGET,
                text=_text("The new text."),
                submit={"type": "boolean", "description": "Whether to press Enter afterwards."},
            ),
            _tool(
                self.select_option,
                "Choose options in a drop-down list.",
                target=_TARGET,
                values={"type": "array", "items": {"type": "string"}, "description": "The options' labels or values."},
            ),
            _tool(self.press_key, "Press a key.", key=_text("A character, or a key's name such as Escape.")),
        ]

    async def snapshot(self) -> str:
        self._last_snapshot = ""
        return await self._page_state()

    async def navigate(self, url: str) -> str:
        await self._navigator.go_to(url)
        return await self._page_state()

    async def click(self, target: str) -> str:
        async with self._acting():
            await (await self._element(target)).click(timeout=_ACTION_TIMEOUT_MS, no_wait_after=True)
        return await self._page_state()

    async def hover(self, target: str) -> str:
        async with self._acting():
            await (await self._element(target)).hover(timeout=_ACTION_TIMEOUT_MS)
        return await self._page_state()

    async def type(self, target: str, text: str, submit: bool = False) -> str:
        async with self._acting():
            await (await self._element(target)).fill(text, timeout=_ACTION_TIMEOUT_MS)
            if submit:
                await self._tab.page.keyboard.press("Enter")
        return await self._page_state() if submit else "Done."

    async def select_option(self, target: str, values: list[str]) -> str:
        async with self._acting():
            await (await self._element(target)).select_option(values, timeout=_ACTION_TIMEOUT_MS)
        return await self._page_state()

    async def press_key(self, key: str) -> str:
        async with self._acting():
            await self._tab.page.keyboard.press(key)
        return await self._page_state() if key == "Enter" else "Done."

    async def _element(self, target: str) -> Locator:
        if _REFERENCE.fullmatch(target):  # anything else would be read as a selector
            element = self._tab.page.locator(f"aria-ref={target}")
            with suppress(BrowserError):  # the frame of the reference is gone
                if await element.count():
                    return element
        raise ToolError(f"The page has no element with the ref {target}. Get a new snapshot.")

    @asynccontextmanager
    async def _acting(self) -> AsyncIterator[None]:
        """Wait for an action's effects, and raise a ToolError if it failed or something that it caused was blocked."""
        already_blocked = len(self._guard.blocked)
        self._guard.pop_ups.clear()
        try:
            yield
        except BrowserError as error:
            await self._tab.text()  # if the browser itself has failed, this ends the run as an error
            raise ToolError(_explain(error)) from None
        self._tab.activity.note_change()
        await self._navigator.settle()
        if self._guard.pop_ups:  # the agent has one tab, so the site's own pop-up opens in it
            await self._navigator.go_to(self._guard.pop_ups[-1])
        refusals = dict.fromkeys(
            _REFUSALS[each.reason].format(method=each.method, path=urlsplit(each.url).path)
            for each in self._guard.blocked[already_blocked:]
            if each.reason in _REFUSALS
        )
        if refusals:
            raise ToolError("\n".join([*refusals, await self._page_state()]))

    async def _page_state(self) -> str:
        page = self._tab.page
        snapshot = await page.aria_snapshot(mode="ai")
        is_unchanged, self._last_snapshot = snapshot == self._last_snapshot, snapshot
        lines = [f"Page: {self._navigator.path}", f"Title: {await page.title()}"]
        if self._navigator.status >= 400:
            lines.append(f"HTTP {self._navigator.status}")
        lines += [f"Accepted a dialog: {message}" for message in self._dialogs]
        self._dialogs.clear()
        return "\n".join([*lines, "The snapshot has not changed." if is_unchanged else snapshot])

    async def _accept(self, dialog: Dialog) -> None:
        """Playwright would dismiss the dialog, and so undo every action that asks "Are you sure?"."""
        self._dialogs.append(dialog.message)
        with suppress(BrowserError):
            await dialog.accept(dialog.default_value)


def _explain(error: BrowserError) -> str:
    """Playwright reports a covered or disabled element as a timeout, and gives the cause in its call log."""
    causes = re.findall(r"element is not \w+|did not find some options|<.*intercepts pointer events", error.message)
    return f"That did not work: {causes[-1] if causes else cause_of(error).removeprefix('Error: ')}."


def _text(description: str) -> dict[str, str]:
    return {"type": "string", "description": description}


def _tool(action: Callable[..., Awaitable[str]], description: str, **parameters: Any) -> ToolDef:
    async def call(**kwargs: Any) -> str:
        return await action(**{name: value for name, value in kwargs.items() if name in parameters})

    schema = {"properties": parameters, "required": [name for name in parameters if name != "submit"]}
    return definition(call, f"browser_{action.__name__}", description, schema)
