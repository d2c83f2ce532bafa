"""Keep an agent on its site, and keep an agent that clicks from changing anything."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from playwright.async_api import CDPSession, Download, Request, Route, WebSocketRoute
from playwright.async_api import Error as BrowserError

from webmcp_stats.capturing.address import origin_of
from webmcp_stats.capturing.tab import Tab
from webmcp_stats.experiment.blocked import Blocked, Reason

_READING_METHODS = ("GET", "HEAD")
# Playwright cannot intercept what these interfaces send. Sites already cope with browsers that lack them.
_WITHOUT_UNGUARDED_INTERFACES = """
for (const name of ["SharedWorker", "WebSocketStream", "WebTransport", "RTCPeerConnection", "webkitRTCPeerConnection"])
  delete self[name];
"""
# Playwright cannot relay a worker's WebSockets either, so the worker drops their messages, and starts no other worker.
_MUTE_SOCKETS = """(allowedOrigin) => {
  const send = WebSocket.prototype.send;
  WebSocket.prototype.send = function (message) {
    if (new URL(this.url.replace("ws", "http")).origin === allowedOrigin) send.call(this, message);
  };
  delete self.Worker;
}"""


class RequestGuard:
    """Intercepts a tab's requests, and lists those that it stops in `blocked`.

    Every tab is kept from opening pop-ups and from navigating to another origin. If the agent `clicks`, frames of
    other origins are blocked too, and so are writes unless they go to the site itself and `allow_writes` is set.
    """

    def __init__(self, tab: Tab, *, clicks: bool, allow_writes: bool) -> None:
        self.blocked: list[Blocked] = []
        self.pop_ups: list[str] = []  # the site's own pages that it tried to open in a new window
        self._tab, self._clicks, self._allow_writes = tab, clicks, allow_writes
        self._home = origin_of(tab.address.url)
        self._checks_writes = clicks

    async def install(self) -> None:
        """Start intercepting, before the first page is opened.

        Playwright's routes miss the later steps of a redirect, and Chromium's own protocol sees only this page and
        not its pop-ups or sandboxed frames, so both are used.
        """
        page = self._tab.page
        session = await page.context.new_cdp_session(page)
        top_frame = (await session.send("Page.getFrameTree"))["frameTree"]["frame"]["id"]

        async def decide(paused: dict[str, Any]) -> None:
            method, url, request = paused["request"]["method"], paused["request"]["url"], paused["requestId"]
            with suppress(BrowserError):  # the tab has closed meanwhile
                if self._stops(method, url, paused["resourceType"].lower(), is_top=paused.get("frameId") == top_frame):
                    await session.send("Fetch.failRequest", {"requestId": request, "errorReason": "Aborted"})
                else:
                    await session.send("Fetch.continueRequest", {"requestId": request})

        await page.context.route("**/*", self._route)
        session.on("Fetch.requestPaused", decide)
        await session.send("Fetch.enable", {"patterns": [{} if self._clicks else {"resourceType": "Document"}]})
        if self._clicks:
            await page.context.add_init_script(_WITHOUT_UNGUARDED_INTERFACES)
            await page.context.route_web_socket(lambda _: True, self._relay)
            session.on("Target.attachedToTarget", partial(self._guard_worker, session))
            paused_workers = {"autoAttach": True, "waitForDebuggerOnStart": True, "filter": [{"type": "worker"}]}
            await session.send("Target.setAutoAttach", paused_workers)
            page.on("download", self._note_download)
            session.on("Page.windowOpen", lambda event: self._note_pop_up(event["url"]))
            await session.send("Page.enable")

    @contextmanager
    def trusting_the_page(self) -> Iterator[None]:
        """Let a WebMCP tool send what it would in a condition without clicking. `allow` has already vetted it."""
        self._checks_writes = False
        try:
            yield
        finally:
            self._checks_writes = self._clicks

    def origin_refused_since(self, count: int) -> str | None:
        """The first other origin that the tab tried to go to, after the first `count` blocked requests."""
        return next((origin_of(each.url) for each in self.blocked[count:] if each.reason == Reason.OFF_ORIGIN), None)

    def _stops(self, method: str, url: str, kind: str, *, is_top: bool = False) -> bool:
        """Whether to block a request, which is then recorded. `kind` is the browser's type of resource."""
        is_home = origin_of(url) == self._home
        if kind == "document" and not is_home and (is_top or self._clicks):
            reason = Reason.OFF_ORIGIN if is_top else Reason.FRAME
        elif not self._checks_writes or method in _READING_METHODS or (is_home and self._allow_writes):
            return False
        else:
            reason = Reason.BEACON if kind == "ping" else Reason.WRITE if is_home else Reason.WRITE_ELSEWHERE
        self._note(reason, method, url)
        return True

    async def _route(self, route: Route) -> None:
        request = route.request
        with suppress(BrowserError):
            if self._is_pop_up(request):
                await route.abort()
                return
            is_top = request.is_navigation_request() and request.frame.parent_frame is None
            is_stopped = self._stops(request.method, request.url, request.resource_type, is_top=is_top)
            await (route.abort("aborted") if is_stopped else route.continue_())

    def _is_pop_up(self, request: Request) -> bool:
        try:
            return request.is_navigation_request() and request.frame.page is not self._tab.page
        except BrowserError:  # a new window's first request has no frame yet
            return True

    def _relay(self, socket: WebSocketRoute) -> None:
        """Let the page listen to a WebSocket, and treat each message that it sends as a write."""
        server, url = socket.connect_to_server(), socket.url.replace("ws", "http", 1)
        socket.on_message(lambda message: None if self._stops("WebSocket", url, "socket") else server.send(message))

    async def _guard_worker(self, session: CDPSession, attached: dict[str, Any]) -> None:
        """Mute a new worker's WebSockets while Chromium holds it paused, and only then let its script run."""
        allowed_origin = json.dumps(self._home if self._allow_writes else None)
        script = f"{_WITHOUT_UNGUARDED_INTERFACES}({_MUTE_SOCKETS})({allowed_origin})"
        commands = [("Runtime.evaluate", {"expression": script}), ("Runtime.runIfWaitingForDebugger", {})]
        with suppress(BrowserError):
            for number, (method, parameters) in enumerate(commands, 1):
                message = json.dumps({"id": number, "method": method, "params": parameters})
                await session.send(
                    "Target.sendMessageToTarget", {"sessionId": attached["sessionId"], "message": message}
                )

    def _note_pop_up(self, url: str) -> None:
        if origin_of(url) == self._home:
            self.pop_ups.append(url)
        elif url.startswith("http"):
            self._note(Reason.OFF_ORIGIN, "GET", url)

    def _note_download(self, download: Download) -> None:
        self._note(Reason.DOWNLOAD, "GET", download.url if download.url.startswith("http") else self._tab.page.url)

    def _note(self, reason: Reason, method: str, url: str) -> None:
        self.blocked.append(Blocked(reason, method, origin_of(url) + urlsplit(url).path))
