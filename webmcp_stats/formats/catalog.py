"""Tool catalogs: what MCP's tools/list returns, in one page or several, and the schema files of webmcp-evals."""

import re
from collections.abc import Iterator
from typing import Any

from webmcp_stats.dataset.spelling import as_text
from webmcp_stats.loading.files.file import File
from webmcp_stats.loading.files.protocol import Format, Item, Note, NotRuns, Row
from webmcp_stats.loading.logs.tool_rows import defined_tool
from webmcp_stats.parsing.record_fields import Record, objects

_CATALOG_FIELDS = {"tools", "url", "nextCursor", "_meta", "$schema", "name", "version", "description"}
_RUN_FIELDS = ("task", "model", "tokens", "passed", "usage")
_LAST_NUMBER = re.compile(r"\d+(?=\D*$)")
_BARE_PAGE_NAME = re.compile(r"page[-_ ]?\d+", re.IGNORECASE)


class Catalog(Format):
    """A catalog fills `tools`, and holds no runs. Numbered files that continue it are its pages."""

    name = "catalog"

    def recognises(self, file: File) -> bool:
        first = file.first
        listing = _listing(first)
        tools = listing.get("tools")
        if not isinstance(tools, list):
            return _is_tool(first) and "name" in first  # a bare list of tools
        is_run = any(key in first for key in _RUN_FIELDS)  # a user's own run may list its tools too
        is_bare = listing.keys() <= _CATALOG_FIELDS and all(isinstance(tool, dict) for tool in tools)
        return not is_run and (is_bare or any(map(_is_tool, tools)))

    def read(self, file: File) -> Iterator[Item]:
        before = _numbered_sibling(file, -1)
        if before and before.is_loaded and _continues(before, file):
            raise NotRuns(f"it is the next page of {before.path}")
        listings, page = [_listing(record) for record in file.records()], file
        while (after := _numbered_sibling(page, 1)) and _continues(page, after):
            listings.append(_listing(after.first))
            page = after
        is_partial = bool(listings[-1].get("nextCursor"))
        condition = file.place_name(with_stem=False) if _BARE_PAGE_NAME.fullmatch(file.stem) else None
        for listing in listings:
            shared = {"condition": condition, "url": listing.get("url"), "partial": is_partial or None}
            for tool in objects(listing, "tools") if "tools" in listing else [listing]:
                yield Row("tools", defined_tool(tool) | shared | {"output_schema": as_text(tool.get("outputSchema"))})
        if is_partial:
            yield Note("it ends with a nextCursor, so the server has more tools than it lists", warns=True)


def _listing(record: Record) -> Record:
    result = record.get("result")
    return result if isinstance(result, dict) else record


def _is_tool(item: Any) -> bool:
    return isinstance(item, dict) and ("inputSchema" in item or "input_schema" in item)


def _numbered_sibling(file: File, step: int) -> File | None:
    """The file whose name has the next or the previous number, as "page2.json" has after "page1.json"."""
    match = _LAST_NUMBER.search(file.name)
    if match is None:
        return None
    start, end, number = file.name[: match.start()], file.name[match.end() :], int(match[0]) + step
    return file.sibling(f"{start}{number:0{len(match[0])}}{end}") or file.sibling(f"{start}{number}{end}")


def _continues(page: File, following: File) -> bool:
    """A next page lists other tools. A next version of the catalog would share some."""
    first, second = _listing(page.first), _listing(following.first)
    if not first.get("nextCursor") or "tools" not in second:
        return False
    names = {tool.get("name") for tool in objects(first, "tools")}
    return names.isdisjoint(tool.get("name") for tool in objects(second, "tools"))
