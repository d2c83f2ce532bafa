"""The payload audit of the WebMCP description benchmarks: response sizes at several commits of a site."""

import re
from collections.abc import Iterator, Mapping

from webmcp_stats.loading.files.file import File
from webmcp_stats.loading.files.protocol import Format, Item, Note, Row
from webmcp_stats.parsing.record_fields import Record, objects

_PAGE = re.compile(r",?\s*\bpage (\d+)")
_BY_POST = "_full_by_post"


class PayloadAudit(Format):
    """An audit fills `payloads`, with a condition for each commit, and holds no runs."""

    name = "payload-audit"
    field_names: Mapping[str, str] = {"result_tokens": "tokens"}

    def recognises(self, file: File) -> bool:
        return "points" in file.first and ("tokenizer" in file.first or "budgets" in file.first)

    def read(self, file: File) -> Iterator[Item]:
        for audit in file.records():
            tokenizer = str(audit.get("tokenizer"))
            unmeasured = {} if "o200k_base" in tokenizer else {"result_tokens": None}
            if unmeasured:
                yield Note(f"its counts are not o200k_base ({tokenizer}), so they are left unknown")
            for point in objects(audit, "points"):
                for payload in _payloads(point):
                    yield Row("payloads", {"condition": point["label"], **payload, **unmeasured})


def _payloads(point: Record) -> Iterator[Record]:
    for key in point:
        if key.endswith(_BY_POST):
            for post in objects(point, key):
                yield {
                    "tool": key.removesuffix(_BY_POST),
                    "item": post.get("slug"),
                    "result_tokens": post["tokens"],
                }
    for row in objects(point, "rows"):
        note = row.get("note") or ""
        page = _PAGE.search(note)
        yield {
            "tool": row["tool"],
            "item": _PAGE.sub("", note).strip() or None,
            "page": page and int(page[1]),
            "result_tokens": row["tokens"],
            "budget": row.get("budget"),
        }
