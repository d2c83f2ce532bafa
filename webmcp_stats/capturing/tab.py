"""One page in a fresh profile: open it, wait for its tools, read it and call them."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from importlib.resources import files
from time import monotonic
from typing import Any

from playwright.async_api import Browser, ConsoleMessage, Frame, Page, Request, Response
from playwright.async_api import Error as BrowserError

from webmcp_stats.capturing.address import Address, origin_of
from webmcp_stats.capturing.call_plan import Tool
from webmcp_stats.capturing.chromium import cause_of
from webmcp_stats.errors import DataError

_THROWN = "WebMCP tool execution failed: "  # Chromium reports the cause only in the console
_AWAITED_REQUESTS = ("script", "fetch", "xhr")  # images and streams register no tools
_POLLING_S = 1

_API = "window[Symbol.for('webmcp-stats')]"
_LOAD_S = 30
_POLL_S = 0.1
QUIET_S = 0.5
WATCH_S = 3.5  # how long a new page is watched, since a timer can register a tool without any warning


class Activity:
    """Listens to one page, so that a `Tab` can tell when it has settled."""

    def __init__(self, page: Page, polled: set[str]) -> None:
        self.document: Response | None = None
        self.navigations = 0
        self.loaded_at = self.changed_at = monotonic()
        self.thrown: list[str] = []
        self._polled = polled
        self._requests: set[Request] = set()
        self._answered_at: dict[str, float] = {}
        page.on("request", self._note_request)
        page.on("requestfinished", self._note_request_end)
        page.on("requestfailed", self._note_request_end)
        page.on("response", self._note_response)
        page.on("framenavigated", self._note_navigation)
        page.on("load", self._note_load)
        page.on("console", self._note_message)

    def note_change(self) -> None:
        self.changed_at = monotonic()

    def is_quiet_for(self, seconds: float) -> bool:
        return not self._requests and monotonic() - self.changed_at >= seconds

    def ignore_busy_endpoints(self) -> None:
        """Treat the endpoints that are still being requested as polling, and stop waiting for them."""
        recent = {endpoint for endpoint, at in self._answered_at.items() if monotonic() - at < _POLLING_S}
        self._polled |= recent | {_endpoint(request) for request in self._requests}
        self._requests.clear()

    def _note_request(self, request: Request) -> None:
        is_awaited = request.resource_type in _AWAITED_REQUESTS and _endpoint(request) not in self._polled
        if is_awaited or request.is_navigation_request():
            self._requests.add(request)

    def _note_request_end(self, request: Request) -> None:
        if request in self._requests:
            self._requests.remove(request)
            self.changed_at = self._answered_at[_endpoint(request)] = monotonic()

    def _note_response(self, response: Response) -> None:
        if response.request.is_navigation_request() and response.frame.parent_frame is None:
            self.document = response

    def _note_navigation(self, frame: Frame) -> None:
        self.note_change()
        if frame.parent_frame is None:
            self.navigations += 1
            self.loaded_at = monotonic()  # a single-page app changes its page with no load event

    def _note_load(self, _: Page) -> None:
        self.loaded_at = monotonic()

    def _note_message(self, message: ConsoleMessage) -> None:
        if message.text.startswith(_THROWN):
            self.thrown.append(message.text.removeprefix(_THROWN).removeprefix("Uncaught "))


def _endpoint(request: Request) -> str:
    return request.url.partition("?")[0]


@dataclass
class Tabs:
    """Opens tabs in one browser.

    It remembers the tools of each URL and the endpoints that pages poll, so only the first visit is slow.
    """

    browser: Browser
    timeout: float
    known_tools: dict[str, set[str]] = field(default_factory=dict)
    polled_endpoints: set[str] = field(default_factory=set)

    async def new(self, address: Address, *, service_workers: bool = True) -> "Tab":
        credentials: Any = address.credentials
        context = await self.browser.new_context(
            http_credentials=credentials,
            accept_downloads=False,
            service_workers="allow" if service_workers else "block",
        )
        await context.add_init_script(files(__package__).joinpath("in_page.js").read_text(encoding="utf-8"))
        return Tab(self, address, await context.new_page())


class Tab:
    """A page in a profile of its own. `waited_s` is the time spent waiting for it to settle."""

    def __init__(self, tabs: Tabs, address: Address, page: Page) -> None:
        self.address, self.page = address, page
        self.activity = Activity(page, tabs.polled_endpoints)
        self.waited_s = 0.0
        self._tabs = tabs

    async def close(self) -> None:
        with suppress(BrowserError):  # the browser itself may have gone
            await self.page.context.close()

    async def go_to(self, url: str) -> None:
        try:
            await self.page.goto(url, timeout=_LOAD_S * 1000)
        except BrowserError as error:
            if "interrupted by another navigation" not in error.message:  # a redirect by script is followed
                raise

    async def open(self, *, needs_tools: bool) -> list[Tool]:
        """Open the tab's address and return its tools. Any failure raises a DataError that names the page."""
        async with self.explaining_failures():
            await self.go_to(self.address.url)
            self._checked_document()
            tools = await self.settle(needs_tools=needs_tools)
            self._checked_document()
            if needs_tools and not await self._ask("hasWebMCP"):
                raise DataError(
                    f"WebMCP is off on {self.address.shown} in Chromium {self._tabs.browser.version}. "
                    "It needs https or localhost, and a browser that has document.modelContext.getTools."
                )
            return tools

    @asynccontextmanager
    async def explaining_failures(self) -> AsyncIterator[None]:
        try:
            yield
        except (BrowserError, TimeoutError) as error:
            cause = self.address.scrub(cause_of(error))
            raise DataError(f"Cannot read {self.address.shown}: {cause}. Check that it opens in a browser.") from None

    async def settle(self, *, quiet_s: float = QUIET_S, needs_tools: bool = False, watches: bool = True) -> list[Tool]:
        """Wait until the network is quiet and the tools have stopped changing, and return the tools.

        A new page is watched for longer, in case a timer registers a tool. The wait ends at the time limit.
        """
        start, known_tools = monotonic(), self._tabs.known_tools
        tools = await self._tools()
        while True:
            # The clock is read before the tools, since on a busy machine a list can be old by the time it arrives.
            is_late = monotonic() - start >= self._tabs.timeout
            is_watched = not watches or monotonic() - self.activity.loaded_at >= WATCH_S
            was_quiet = self.activity.is_quiet_for(quiet_s)
            if (latest := await self._tools()) != tools:
                tools = latest
                self.activity.note_change()
            names, known = {tool["name"] for tool in tools}, known_tools.get(self.page.url)
            has_known_tools = known is not None and known <= names
            if needs_tools:  # a fresh page must offer all its known tools, whereas a call may remove some
                has_tools = bool(names) and (has_known_tools if known else is_watched)
            else:
                has_tools = has_known_tools or is_watched
            if has_tools and was_quiet and self.activity.is_quiet_for(quiet_s):
                break
            if is_late:
                self.activity.ignore_busy_endpoints()
                break
            await asyncio.sleep(_POLL_S)
        if watches:
            known_tools.setdefault(self.page.url, names)
        self.waited_s += monotonic() - start
        return tools

    async def html(self) -> dict[str, Any]:
        body = await asyncio.wait_for(self._checked_document().body(), _LOAD_S)
        return {"bytes": len(body), "text": body.decode(errors="replace")}

    async def text(self) -> str:
        return str(await self._ask("text"))

    async def markdown(self) -> dict[str, Any] | None:
        """The Markdown that the site serves for this page, with its size in bytes."""
        found: dict[str, Any] | None = await self._ask("markdown", self._tabs.timeout * 1000)
        return found

    async def links(self) -> list[list[str]]:
        """The text and the path of each link to the page's own origin."""
        return list(await self._ask("links"))

    async def call(self, name: str, arguments: dict[str, Any], *, allowed: bool) -> dict[str, Any]:
        """Call a tool, and return the call's `status` with its `result` or its `error`."""
        self.activity.thrown.clear()
        request = {"name": name, "input": json.dumps(arguments), "allowed": allowed, "origins": self._frame_origins()}
        outcome: dict[str, Any]
        try:
            outcome = await asyncio.wait_for(self._ask("call", request), self._tabs.timeout)
        except TimeoutError:
            outcome = {"status": "timed out", "error": f"no answer in {self._tabs.timeout:g} s"}
        except BrowserError as error:
            outcome = {"status": "navigated" if has_navigated(error) else "crashed", "error": cause_of(error)}
        if outcome["status"] == "threw" and self.activity.thrown:
            outcome["error"] = self.activity.thrown[-1]
        self.activity.note_change()  # the call may still register tools or navigate
        return outcome

    def _checked_document(self) -> Response:
        response = self.activity.document
        if response is None or response.status >= 400:
            status = "nothing" if response is None else f"HTTP {response.status}"
            raise DataError(f"{self.address.shown} answered with {status}. Check the URL.")
        return response

    async def _tools(self) -> list[Tool]:
        try:
            return list(await self._ask("catalog", self._frame_origins()))
        except BrowserError as error:
            if not has_navigated(error):
                raise
            self.activity.note_change()
            return []  # the next page's tools are still to come

    def _frame_origins(self) -> list[str]:
        return sorted({origin_of(frame.url) for frame in self.page.frames} - {origin_of(self.page.url)})

    async def _ask(self, method: str, argument: Any = None) -> Any:
        asking = self.page.evaluate(f"(argument) => {_API}.{method}(argument)", argument)
        return json.loads(await asyncio.wait_for(asking, self._tabs.timeout + _LOAD_S))


def has_navigated(error: BrowserError) -> bool:
    return "navigation" in error.message
