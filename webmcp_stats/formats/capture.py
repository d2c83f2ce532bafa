"""The capture.json that `capture` writes: each page's tools, its content, and the calls made on it."""

from collections.abc import Iterator

from webmcp_stats.dataset.spelling import as_text
from webmcp_stats.errors import DataError
from webmcp_stats.loading.files.file import File
from webmcp_stats.loading.files.protocol import Format, Row
from webmcp_stats.loading.logs.tool_rows import call_row, tool_row
from webmcp_stats.parsing.record_fields import Record, count, mapping, objects

FILE_NAME, FORMAT, VERSION = "capture.json", "webmcp-stats-capture", 1
_FAILED = {"ok": False, "more pages": False, "error": True, "threw": True, "timed out": True, "crashed": True}


class Capture(Format):
    """A capture fills `tools` and `payloads`, and holds no runs."""

    name = "capture"

    def recognises(self, file: File) -> bool:
        return file.first.get("format") == FORMAT

    def read(self, file: File) -> Iterator[Row]:
        # Every capture has the same file name, so its folder tells them apart.
        condition = file.place_name(with_stem=False) if file.name == FILE_NAME else None
        for record in file.records():
            if (count(record, "version") or VERSION) > VERSION:
                raise DataError("it was written by a newer webmcp-stats. Upgrade to read it.")
            for page in objects(record, "pages"):
                place = {"condition": condition, "url": page["url"]}
                yield from (Row("tools", place | tool) for tool in _tools(page))
                yield from (Row("payloads", place | payload) for payload in _payloads(page))


def _tools(page: Record) -> Iterator[Record]:
    for tool in objects(page, "tools"):
        row = tool_row(tool["name"], tool.get("description"), tool.get("inputSchema"), tool.get("annotations"))
        yield row | {name: tool.get(name) for name in ("skipped", "declarative", "frame")}


def _payloads(page: Record) -> Iterator[Record]:
    for channel in ("html", "text", "markdown"):
        if form := mapping(page, channel):
            yield {"channel": channel, "result": form["text"], "result_bytes": form.get("bytes")}
    for call in objects(page, "calls"):
        yield call_row(call["tool"], call["arguments"], call.get("result")) | {
            "channel": "tool",
            "item": as_text(call["input"] or None),
            "page": call["page"],
            "status": call["status"],
            "is_error": _FAILED.get(call["status"]),
            "error": call.get("error"),
            "duration_s": call.get("duration_s"),
        }
