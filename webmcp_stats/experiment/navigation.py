"""Move an agent between the pages of its site, and tell its own mistakes from the site's failures."""

import re
from urllib.parse import urljoin, urlsplit

from inspect_ai.tool import ToolError
from playwright.async_api import Error as BrowserError

from webmcp_stats.capturing.address import origin_of
from webmcp_stats.capturing.tab import Tab
from webmcp_stats.errors import DataError
from webmcp_stats.experiment.request_guard import RequestGuard

OFF_ORIGIN_REFUSAL = "Refused: that leads away from this site."


class Navigator:
    """A ToolError is the agent's mistake. A DataError is the site's failure, and ends the run."""

    def __init__(self, tab: Tab, guard: RequestGuard) -> None:
        self._tab, self._guard = tab, guard

    @property
    def is_on_site(self) -> bool:
        return origin_of(self._tab.page.url) == origin_of(self._tab.address.url)

    @property
    def url(self) -> str:
        """The current page's URL. Chromium's own error page has none, so the last one requested stands in."""
        document = self._tab.activity.document
        return self._tab.page.url if self.is_on_site or document is None else document.url

    @property
    def path(self) -> str:
        """The current page's path. The host and the query are left out, since they could reveal the condition."""
        return urlsplit(self.url).path

    @property
    def status(self) -> int:
        document = self._tab.activity.document
        return document.status if document else 200

    async def go_to(self, url: str) -> None:
        """Open a page that the agent named, and wait for it to settle."""
        try:
            target = urljoin(self.url, url.strip())
        except ValueError:
            raise ToolError("That is not a URL.") from None
        start = self._tab.address.url
        if origin_of(target) != origin_of(start):
            raise ToolError(OFF_ORIGIN_REFUSAL)
        if target == urljoin(origin_of(start), urlsplit(start).path):
            target = start  # the agent was not told the query
        already_blocked = len(self._guard.blocked)
        try:
            await self._tab.go_to(target)
        except BrowserError as error:
            if self._guard.origin_refused_since(already_blocked):
                raise ToolError(OFF_ORIGIN_REFUSAL) from None
            if re.search("Download is starting|ERR_ABORTED|ERR_TOO_MANY_REDIRECTS", error.message):
                raise ToolError("That is not a page that can be read.") from None
            if "ERR_HTTP_RESPONSE_CODE_FAILURE" not in error.message:  # an HTTP error with no body
                raise
        await self.settle()

    async def settle(self) -> None:
        await self._tab.settle(watches=False)
        if self.status >= 500 or self.status == 429:
            raise DataError(f"The site answered with HTTP {self.status} for {self.path}.")
        if self._tab.page.url.startswith("chrome-error:") and self.status < 400:
            raise DataError("A page of the site did not load.")
