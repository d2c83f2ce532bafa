"""Record the tools of live pages or of an MCP server, and what they return."""

import os
from collections.abc import Mapping
from datetime import UTC, datetime
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from webmcp_stats.api.dataset import Dataset
from webmcp_stats.api.loaders import load
from webmcp_stats.capturing.address import Address
from webmcp_stats.capturing.call_plan import CallPlan, Inputs, read_inputs
from webmcp_stats.capturing.event_loop import run_to_end
from webmcp_stats.capturing.json_file import write_json
from webmcp_stats.capturing.server_keys import ServerKeys
from webmcp_stats.capturing.tool_calls import Caller
from webmcp_stats.errors import DataError, OptionError, warn
from webmcp_stats.formats.capture import FILE_NAME, FORMAT, VERSION
from webmcp_stats.results.inputs import Names, as_list


def capture(
    urls: Names = (),
    output: str | os.PathLike[str] = "capture",
    *,
    server: str | Mapping[str, Any] | None = None,
    inputs: Inputs = None,
    allow: Names = (),
    timeout: float = 10,
    max_pages: int = 10,
    max_calls: int = 200,
    browser: str | os.PathLike[str] | None = None,
    sandbox: bool = True,
) -> Dataset:
    """Record the tools of live pages or of an MCP server, and what the read-only ones return.

    Needs the extra ``capture``. A tool is called if it has ``readOnlyHint`` and either needs no input
    or has some in `inputs`. Credentials in a URL are used, and left out of the record.

    Parameters
    ----------
    urls : str or list of str
        The pages. Each opens in a fresh Chromium profile, and its content is recorded too.
    output : path
        The folder for ``capture.json``. An earlier capture there is replaced; nothing else is touched.
    server : str or dict, optional
        An MCP server, instead of pages: its URL, the command that starts it, or a dict with the keys of a
        condition's ``server``, such as ``{"command": ["python", "server.py"], "env": ["GITHUB_TOKEN"]}``.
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
    >>> ws.catalog(ws.capture(server="python -m mcp_server_time", output="time"))  # doctest: +SKIP
    """
    addresses, keys = _addresses(urls), None if server is None else ServerKeys.parse(server)
    if bool(addresses) == bool(keys):
        raise OptionError("Give the URL of at least one page, or a `server`, but not both.")
    if not 0 < timeout < float("inf"):
        raise OptionError(f"timeout is {timeout!r}. Give a number of seconds above 0.")
    for name, most, least in (("max_pages", max_pages, 1), ("max_calls", max_calls, 0)):
        if not isinstance(most, int) or most < least:
            raise OptionError(f"{name} is {most!r}. Give a whole number, {least} or more.")
    caller = Caller(CallPlan(read_inputs(inputs), as_list(allow)), max_pages, max_calls)
    file = Path(output).expanduser() / FILE_NAME
    _check_replaceable(file)
    if find_spec(package := "mcp" if keys else "playwright") is None:
        raise OptionError(f"This capture needs the package {package}. Install it with: pip install {package}")
    if keys:
        from webmcp_stats.capturing.server_visit import record_server

        record = run_to_end(record_server(keys, caller, timeout))
    else:
        from webmcp_stats.capturing.chromium import find_chromium
        from webmcp_stats.capturing.visit import record_pages

        record = run_to_end(record_pages(addresses, caller, timeout, find_chromium(browser), sandbox))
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
    return list(addresses.values())


def _check_replaceable(file: Path) -> None:
    folder = next(parent for parent in file.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise DataError(f"Cannot write {file}: {folder} is not a writable folder. Choose another output.")
    if file.exists() and f'"format": "{FORMAT}"'.encode() not in file.read_bytes()[:200]:
        raise DataError(f"{file} exists and is not a capture, so it was not replaced. Choose another output.")
