"""Record the tools of live pages, and what they return."""

import os
from datetime import UTC, datetime
from importlib.util import find_spec
from pathlib import Path

from webmcp_stats.api.dataset import Dataset
from webmcp_stats.api.loaders import load
from webmcp_stats.capturing.address import Address
from webmcp_stats.capturing.call_plan import CallPlan, Inputs, read_inputs
from webmcp_stats.capturing.json_file import write_json
from webmcp_stats.errors import DataError, OptionError, warn
from webmcp_stats.formats.capture import FILE_NAME, FORMAT, VERSION
from webmcp_stats.results.inputs import Names, as_list


def capture(
    urls: Names,
    output: str | os.PathLike[str],
    *,
    inputs: Inputs = None,
    allow: Names = (),
    timeout: float = 10,
    max_pages: int = 10,
    max_calls: int = 200,
    browser: str | os.PathLike[str] | None = None,
    sandbox: bool = True,
) -> Dataset:
    """Open pages in Chromium, record their WebMCP tools and content, and call the read-only tools.

    Needs the extra ``capture``. A tool is called if it has ``readOnlyHint`` and either needs no input
    or has some in `inputs`. Credentials in a URL are used, and left out of the record.

    Parameters
    ----------
    urls : str or list of str
        The pages. Each opens in a fresh profile.
    output : path
        The folder for ``capture.json``. An earlier capture there is replaced; nothing else is touched.
    inputs : path or dict, optional
        A TOML file, or a dict like it: by tool, a table of arguments or a list of them.
    allow : str or list of str
        Tools to call although they lack ``readOnlyHint``. They may change things, on each page that offers
        them.
    timeout : float
        Seconds to wait for a page's tools, and for each call.
    max_pages : int
        The most pages of one answer to follow.
    max_calls : int
        The most calls in all. Calls past it are recorded as not made, and fail an audit.
    browser : path, optional
        Chromium or Chrome. By default, the one in ``WEBMCP_STATS_CHROMIUM`` or on PATH.
    sandbox : bool
        False turns Chromium's sandbox off, for containers that cannot run it.

    Returns
    -------
    Dataset
        What ``load(output)`` gives: the catalog in ``tools``, and the responses and pages in ``payloads``.

    Examples
    --------
    >>> import webmcp_stats as ws
    >>> site = ws.capture("http://localhost:8000/", "capture", inputs="inputs.toml")  # doctest: +SKIP
    >>> ws.audit(site, {"*": 1500}, unit="chars")  # doctest: +SKIP
    """
    addresses = _addresses(urls)
    if not 0 < timeout < float("inf"):
        raise OptionError(f"timeout is {timeout!r}. Give a number of seconds above 0.")
    for name, most, least in (("max_pages", max_pages, 1), ("max_calls", max_calls, 0)):
        if not isinstance(most, int) or most < least:
            raise OptionError(f"{name} is {most!r}. Give a whole number, {least} or more.")
    plan = CallPlan(read_inputs(inputs), as_list(allow))
    file = Path(output).expanduser() / FILE_NAME
    _check_replaceable(file)
    if find_spec("playwright") is None:
        raise OptionError("Capturing needs Playwright. Install it with: pip install playwright")
    from webmcp_stats.capturing.chromium import find_chromium, run_to_end
    from webmcp_stats.capturing.visit import Visit

    visit = Visit(plan, timeout, max_pages, max_calls)
    record = run_to_end(visit.record(addresses, find_chromium(browser), sandbox))
    now = datetime.now(UTC).isoformat(timespec="seconds")
    write_json(file, {"format": FORMAT, "version": VERSION, "captured_at": now, **record})
    if bare := [page["url"] for page in record["pages"] if not page["tools"]]:
        warn(f"No WebMCP tools appeared on {', '.join(bare)}.")
    return load(file)


def _addresses(urls: Names) -> list[Address]:
    addresses: dict[str, Address] = {}
    for address in map(Address.parse, as_list(urls)):
        if addresses.setdefault(address.shown, address) != address:
            raise OptionError(f"Two URLs differ only in their secrets: {address.shown}. Capture each on its own.")
    if not addresses:
        raise OptionError("Give the URL of at least one page.")
    return list(addresses.values())


def _check_replaceable(file: Path) -> None:
    folder = next(parent for parent in file.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise DataError(f"Cannot write {file}: {folder} is not a writable folder. Choose another output.")
    if file.exists() and f'"format": "{FORMAT}"'.encode() not in file.read_bytes()[:200]:
        raise DataError(f"{file} exists and is not a capture, so it was not replaced. Choose another output.")
