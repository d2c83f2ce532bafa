"""WindTunnel's results.csv and run.json."""

import re
from collections import Counter
from collections.abc import Iterator

from webmcp_stats.dataset.spelling import as_number, as_verdict
from webmcp_stats.errors import DataError
from webmcp_stats.loading.files.file import File
from webmcp_stats.loading.files.protocol import Format, Run
from webmcp_stats.loading.logs.message_rows import MessageRows
from webmcp_stats.loading.logs.tool_rows import call_row, error_in
from webmcp_stats.parsing.record_fields import Record, count, flattened, mapping, objects, parsed_field
from webmcp_stats.tokens.provider_usage import provider_counts

_FIELDS = {
    "run_id": "run_id",
    "condition": "arm",
    "task": "task_id",
    "model": "model",
    "cost_usd": "est_cost_usd",
    "duration_s": "agent_s",
    "final_response": "final_text",
    "recorded_at": "timestamp",
}
# Its `tokens` leaves out the cache, `ms` includes set-up, and its `source` is not the file.
_TAKEN = {*_FIELDS.values(), "success", "pass", "method", "tokens", "ms", "source", "transcript"}
_TAKEN |= {"cached_tokens", "budget_exhausted"}
_OWN_NAMES = {"est_cost_usd", "actions_or_tool_calls", "budget_exhausted"}
_SECONDS = ("wall_clock_s", "reset_s", "setup_s")
_INFRASTRUCTURE = re.compile(r"harness-infra:|harness:.*(\b429\b|quota|rate.?limit|boot|capsule)", re.I | re.S)


class WindTunnel(Format):
    """A row is a run. Its counts keep the cache apart from the input."""

    name = "windtunnel"
    field_names = _FIELDS

    def recognises(self, file: File) -> bool:
        first = file.first
        rows = first.get("rows")
        return _is_row(rows[0] if isinstance(rows, list) and rows else first)

    def read(self, file: File) -> Iterator[Run]:
        attempts: Counter[str] = Counter()
        for record in file.records():
            tiers = {verdict.get("taskId"): verdict.get("tier") for verdict in objects(record, "verdicts")}
            for row in objects(record, "rows") if "rows" in record else [record]:
                run = _run(row)
                cell = repr([row.get(key) for key in ("arm", "model", "task_id")])
                attempts[cell] += 1
                run.fields["repeat"] = attempts[cell]
                run.fields.setdefault("tier", tiers.get(row["task_id"]))
                yield run


def _is_row(record: object) -> bool:
    if not isinstance(record, dict) or record.keys().isdisjoint(_OWN_NAMES):
        return False
    return len(record.keys() & {"task_id", "arm", "success", "cached_tokens"}) >= 3


def _transcript(row: Record) -> Run:
    """A run with the calls, turns, tools and messages of the row's transcript, and no fields yet."""
    calls: list[Record] = []
    turns: list[Record] = []
    served: dict[str, Record] = {}
    said = MessageRows(calls)
    for entry in objects(row, "transcript"):
        if "tool" in entry:
            result = entry.get("result", entry.get("error"))
            is_error = bool(entry.get("error")) or error_in(result)
            calls.append(
                call_row(entry["tool"], entry.get("input"), result, is_error=is_error, turn=len(turns) or None)
            )
        elif "action" in entry:
            calls.append(call_row("computer", entry["action"], turn=len(turns) or None))
        elif "usage" in entry:
            turns.append(provider_counts(mapping(entry, "usage")) | {"role": "agent"})
        elif entry.get("harness") == "discovery":
            served |= {str(name): {"tool": name} for name in entry.get("tools") or ()}
        if "role" in entry:
            said.add_chat(entry, len(turns) if "usage" in entry else None)
    return Run({}, row, calls, turns, list(served.values()), messages=said.rows)


def _ends_with_answer(run: Run) -> bool:
    last = run.messages[-1] if run.messages else {}
    return last.get("role") == "agent" and last["calls_before"] == len(run.calls)


def _run(row: Record) -> Run:
    for required in ("arm", "task_id"):
        if required in row and row[required] in (None, ""):
            raise DataError(f"the field {required!r} is empty. Fill it in, or remove the row if it holds totals.")
    category = str(row.get("failure_category") or "")
    error = category if _INFRASTRUCTURE.match(category) else None
    run = _transcript(row)
    fields = flattened({key: value for key, value in row.items() if key not in _TAKEN and value != ""})
    fields |= {name: parsed_field(row, name, as_number) for name in _SECONDS if name in row}
    fields |= {ours: row.get(theirs) for ours, theirs in _FIELDS.items()}
    fields |= {
        "input_tokens": count(row, "input_tokens"),
        "output_tokens": count(row, "output_tokens"),
        "cache_read_tokens": count(row, "cached_tokens"),
        "cache_write_tokens": count(row, "cache_write_tokens"),
        "cache_is_apart": True,
        "duration_s": parsed_field(row, "agent_s", as_number),
        "passed": None if error else parsed_field(row, "success", as_verdict),
        "error": error,
        "limit": "turns" if parsed_field(row, "budget_exhausted", as_verdict) else None,
        "tool_calls": len(run.calls) if row.get("transcript") else None,
    }
    # Where the transcript shows that the agent was stopped at work, `final_text` is only its latest remark.
    if (fields["limit"] or error) and run.calls and not _ends_with_answer(run):
        fields["final_response"] = None
    return run._replace(fields=fields)
