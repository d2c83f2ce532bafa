"""Every column of a Dataset: its type, its label and its unit."""

from enum import StrEnum
from typing import Literal, NamedTuple

Kind = Literal["text", "integer", "number", "boolean", "time"]


class Column(NamedTuple):
    """A column of the tables: the kind of its values, and how a heading names it."""

    kind: Kind
    label: str
    unit: str = ""


class Disruption(StrEnum):
    """The values of the runs' optional `disruption` column.

    A disrupted run is counted with the verdict that its log gives, although something other than the agent's answer
    may have decided that verdict. A run that has no verdict for such a reason has an `error` instead.
    """

    RATE_LIMIT = "rate limit"
    PROVIDER_ERROR = "provider error"
    GRADER_ERROR = "grader error"
    ENVIRONMENT_ERROR = "environment error"
    NO_VERDICT = "no verdict"
    REFUSAL = "refusal"
    CONTENT_FILTER = "content filter"
    MALFORMED_CALL = "malformed tool call"


_TOKENS = {
    "tokens": Column("integer", "Tokens"),
    "input_tokens": Column("integer", "Input tokens"),
    "output_tokens": Column("integer", "Output tokens"),
    "cache_read_tokens": Column("integer", "Cache-read tokens"),
    "cache_write_tokens": Column("integer", "Cache-write tokens"),
    "reasoning_tokens": Column("integer", "Reasoning tokens"),
}
_RESULT = {
    "result": Column("text", "Response"),
    "result_chars": Column("integer", "Response characters"),
    "result_tokens": Column("integer", "Response tokens"),
}
_RUN_ID = {"run_id": Column("text", "Run")}
_CONDITION = {"condition": Column("text", "Condition")}
_POSITION = {"position": Column("integer", "Position")}
_TOOL = {"tool": Column("text", "Tool")}
_DURATION = {"duration_s": Column("number", "Duration", "s")}

TABLES: dict[str, dict[str, Column]] = {
    "runs": {
        **_RUN_ID,
        **_CONDITION,
        "suite": Column("text", "Suite"),
        "task": Column("text", "Task"),
        "model": Column("text", "Model"),
        "provider": Column("text", "Provider"),
        "repeat": Column("integer", "Repeat"),
        "passed": Column("boolean", "Passed"),
        "score": Column("number", "Score"),
        "error": Column("text", "Error"),
        "limit": Column("text", "Limit"),
        "replayed": Column("boolean", "Replayed from a cache"),
        **_TOKENS,
        "grader_tokens": Column("integer", "Grader tokens"),
        "cost_usd": Column("number", "Cost", "USD"),
        **_DURATION,
        "tool_calls": Column("integer", "Tool calls"),
        "final_response": Column("text", "Final response"),
        "recorded_at": Column("time", "Recorded at"),
        "source": Column("text", "Source"),
    },
    "calls": {
        **_RUN_ID,
        **_POSITION,
        **_TOOL,
        "arguments": Column("text", "Arguments"),
        **_RESULT,
        "is_error": Column("boolean", "Error"),
        **_DURATION,
        "turn": Column("integer", "Turn"),
    },
    "turns": {
        **_RUN_ID,
        **_POSITION,
        "role": Column("text", "Role"),
        **_TOKENS,
        "agent": Column("text", "Agent"),
        "model": Column("text", "Model"),
        "cost_usd": Column("number", "Cost", "USD"),
        "replayed": Column("boolean", "Replayed from a cache"),
    },
    "messages": {
        **_RUN_ID,
        **_POSITION,
        "role": Column("text", "Role"),
        "agent": Column("text", "Agent"),
        "text": Column("text", "Text"),
        "turn": Column("integer", "Turn"),
        "calls_before": Column("integer", "Earlier tool calls"),
    },
    "payloads": {
        **_CONDITION,
        **_TOOL,
        "item": Column("text", "Item"),
        "page": Column("integer", "Page"),
        **_RESULT,
        "budget": Column("integer", "Budget"),
    },
    "tools": {
        **_CONDITION,
        **_RUN_ID,
        "url": Column("text", "Page"),
        **_TOOL,
        "description": Column("text", "Description"),
        "input_schema": Column("text", "Input schema"),
        "annotations": Column("text", "Annotations"),
        "partial": Column("boolean", "From a partial listing"),
    },
    "sources": {
        "path": Column("text", "Path"),
        "format": Column("text", "Format"),
        "sha256": Column("text", "SHA-256"),
        "status": Column("text", "Status"),
        "reason": Column("text", "Reason"),
        "runs": Column("integer", "Runs"),
        "warning": Column("text", "Warning"),
        "read_as": Column("text", "Read as"),
    },
}

_COLUMNS = {name: column for columns in TABLES.values() for name, column in columns.items()}
_COLUMNS["uncached_cost_usd"] = Column("number", "Cost without the cache", "USD")  # added by `price`


def column_label(name: str) -> str:
    """The name of a column as a reader should see it, such as "Cost (USD)". Users' own columns keep theirs."""
    column = _COLUMNS.get(name)
    if column is None:
        return name
    return f"{column.label} ({column.unit})" if column.unit else column.label
