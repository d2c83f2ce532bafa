"""Find Chromium, and start it with WebMCP enabled."""

import os
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from playwright.async_api import Browser, async_playwright
from playwright.async_api import Error as BrowserError

from webmcp_stats.errors import OptionError

BROWSER_SETTING = "WEBMCP_STATS_CHROMIUM"
_PROGRAMS = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome")
_FLAGS = ("--enable-features=WebMCP", "--disable-quic")


def find_chromium(named: str | os.PathLike[str] | None) -> str:
    """Return the path of the browser that the user named, or else of the first one on PATH."""
    chosen = named or os.environ.get(BROWSER_SETTING)
    for program in [os.fspath(chosen)] if chosen else _PROGRAMS:
        if path := shutil.which(program):
            return path
    problem = f"The browser {os.fspath(chosen)!r} was not found" if chosen else "No Chromium was found on PATH"
    raise OptionError(f"{problem}. Install Chromium or Chrome, or give its path in `browser` or {BROWSER_SETTING}.")


@asynccontextmanager
async def launched(program: str, sandbox: bool) -> AsyncIterator[Browser]:
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0  # as root, Chromium cannot start its sandbox
    async with async_playwright() as playwright:
        try:
            browser = await playwright.chromium.launch(
                executable_path=program,
                args=_FLAGS,
                chromium_sandbox=sandbox and not is_root,
                handle_sigint=False,  # we close it ourselves, so Ctrl-C never looks like a crash of the page
            )
        except BrowserError as error:
            no_sandbox = "sandbox" in error.message.replace("--no-sandbox", "").casefold()
            fix = "Its sandbox is unavailable here; for pages that you trust, use --no-sandbox (sandbox=False)."
            raise OptionError(
                f"{program} did not start: {cause_of(error)}. {fix if no_sandbox else 'Check that it is Chromium.'}"
            ) from None
        try:
            yield browser
        finally:
            with suppress(BrowserError):
                await browser.close()


def cause_of(error: Exception) -> str:
    """Describe why a step in the browser failed, in a form that fits inside a sentence."""
    first_line = str(error).partition("\n")[0]
    if isinstance(error, BrowserError):
        first_line = first_line.partition(": ")[2] or first_line  # drop Playwright's name for the step
    return first_line.rstrip(".") or "it did not answer in time"
