"""The run records of the WebMCP description benchmarks, with their responses or with only their sizes."""

import re
from collections.abc import Iterator
from functools import lru_cache

from webmcp_stats.dataset.spelling import as_text
from webmcp_stats.errors import DataError
from webmcp_stats.loading.files.file import File
from webmcp_stats.loading.files.protocol import Format, Run
from webmcp_stats.loading.logs.tool_rows import error_in
from webmcp_stats.parsing.record_fields import Record, flattened, mapping, objects, seconds

_FIELDS = {
    "repeat": "iteration",
    "passed": "rubric.pass",
    "error": "infraError",
    "tokens": "tokens.total",
    "input_tokens": "tokens.input",
    "output_tokens": "tokens.output",
    "cache_read_tokens": "tokens.cacheRead",
    "cache_write_tokens": "tokens.cacheWrite",
    "cost_usd": "costUsd",
    "recorded_at": "recordedAt",
    "result_chars": "resultChars",
    "result_tokens": "resultTokens",
    "is_error": "isError",
}
_MARKS = frozenset({"rubric", "wallClockMs", "infraError", "gooseExitCode", "toolCalls", "iteration"})
_TAKEN = {path.partition(".")[0] for path in _FIELDS.values()}
_TAKEN |= {"task", "model", "provider", "wallClockMs", "toolCalls", "finalResponse", "servedTools", "resultTokenizer"}
_CHECK = re.compile(r":\s*(true|false)\s*(?:;|$)", re.IGNORECASE)
_RECORD_PATH = re.compile(r"(^|/)runs/[^/]+__[^/]+__\d+\.json$")


class StudyRecord(Format):
    """A record is a run. A file that is named like one and holds nothing is a run that was lost."""

    name = "study-record"
    field_names = _FIELDS

    def recognises(self, file: File) -> bool:
        first = file.first
        if not first:
            return _RECORD_PATH.search(file.path) is not None
        marks = len(_MARKS.intersection(first))
        return marks >= 4 or (marks >= 2 and isinstance(first.get("rubric"), dict) and "pass" in first["rubric"])

    def read(self, file: File) -> Iterator[Run]:
        if not file.first and file.content().strip() in (b"null", b"[]", b"{}"):
            raise DataError("it is named like a run record, and holds none. Run it again, or remove it.")
        return map(_run, file.records())


def _run(record: Record) -> Run:
    for required in ("task", "model"):
        if record.get(required) is None:
            raise DataError(f"the field {required!r} is missing. Add it, or remove the file.")
    rubric, tokens, calls = mapping(record, "rubric"), mapping(record, "tokens"), _calls(record)
    error, detail = record.get("infraError"), rubric.get("detail")
    fields = {
        "task": record["task"],
        "model": record["model"],
        "provider": record.get("provider"),
        "repeat": record.get("iteration"),
        "passed": None if error else rubric.get("pass"),
        "score": _share_passed(detail) if isinstance(detail, str) and not error else None,
        "error": error,
        "tokens": tokens.get("total"),
        "input_tokens": tokens.get("input"),
        "output_tokens": tokens.get("output"),
        "cache_read_tokens": tokens.get("cacheRead"),
        "cache_write_tokens": tokens.get("cacheWrite"),
        "cost_usd": record.get("costUsd"),
        "duration_s": seconds(record, "wallClockMs"),
        "tool_calls": None if record.get("toolCalls") is None else len(calls),
        "final_response": record.get("finalResponse"),
        "recorded_at": record.get("recordedAt"),
        "rubric.detail": detail,
    }
    fields |= flattened({key: value for key, value in record.items() if key not in _TAKEN and value is not None})
    if "source" in fields:
        fields["original_source"] = fields.pop("source")
    return Run(fields, record, calls, (), _served_tools(record))


@lru_cache(maxsize=1024)
def _share_passed(detail: str) -> float | None:
    checks = [verdict.lower() == "true" for verdict in _CHECK.findall(detail)]
    return sum(checks) / len(checks) if checks else None


def _calls(record: Record) -> list[Record]:
    is_o200k = "o200k_base" in str(record.get("resultTokenizer"))
    return [
        {
            "tool": call.get("name"),
            "arguments": as_text(call.get("input")),
            "result": call.get("result"),
            "result_chars": call.get("resultChars"),
            "result_tokens": call.get("resultTokens") if is_o200k else None,
            "is_error": call["isError"] if "isError" in call else error_in(call.get("result")),
            "duration_s": seconds(call, "ms"),
        }
        for call in objects(record, "toolCalls")
    ]


def _served_tools(record: Record) -> list[Record]:
    names = record.get("servedTools")
    if names is not None and not isinstance(names, list):
        raise DataError(f"the field 'servedTools' should be a list of names, not {names!r:.40}. Correct it.")
    return [{"tool": name} for name in names or ()]
