"""Read the tool calls and model calls that a user's own record lists."""

from collections.abc import Mapping
from typing import Any

from webmcp_stats.errors import DataError
from webmcp_stats.formats.fields import flattened
from webmcp_stats.formats.protocol import Record
from webmcp_stats.formats.tables.names import MISSING, Naming, look_up, renaming_of
from webmcp_stats.schema import TABLES

_CALL_FIELDS = {
    "tool": ("tool", "name", "tool_name", "function"),
    "arguments": ("arguments", "input", "args", "tool_input"),
    "result": ("result", "output", "response", "tool_output"),
    "is_error": ("is_error", "isError"),
    "duration_s": ("duration_s",),
}
_MILLISECONDS = ("duration_ms", "latency_ms")
_NOT_KEPT = frozenset({"id", "type", *TABLES["calls"], *(key for keys in _CALL_FIELDS.values() for key in keys)})


def call_of(item: Any, mapped: Mapping[str, str]) -> Record:
    """A row of `calls` from a tool's name, or from an object in the style of OpenAI, Anthropic or MCP.

    `mapped` gives the user's field for a column. Other plain fields pass through.
    """
    fields = item if isinstance(item, dict) else {"name": item}
    fields = fields | fields["function"] if isinstance(fields.get("function"), dict) else fields
    call = {name: next((fields[key] for key in keys if key in fields), None) for name, keys in _CALL_FIELDS.items()}
    if call["is_error"] is None and type(fields.get("success")) is bool:
        call["is_error"] = not fields["success"]
    elif call["is_error"] is None and "error" in fields:
        call["is_error"] = bool(fields["error"])
    for key in _MILLISECONDS:
        if call["duration_s"] is None and type(fields.get(key)) in (int, float):
            call["duration_s"] = fields[key] / 1000
    for key, value in fields.items():
        if key not in _NOT_KEPT and key not in mapped.values() and not isinstance(value, list | dict):
            call[key] = value
    return call | _mapped_fields(fields, mapped)


def turn_of(item: Any, mapped: Mapping[str, str]) -> Record:
    """A row of `turns` from an object with a model call's usage."""
    if not isinstance(item, dict):
        raise DataError(f"a model call is {item!r:.40}, and not an object with fields. Check `turns` in `columns`.")
    fields = flattened(item)
    renaming = renaming_of(tuple(fields), Naming(tuple(mapped.items())))
    # A chat message's role is not ours, which says whose tokens these are.
    turn = {
        name: fields[theirs]
        for name, theirs in renaming.sources.items()
        if name not in ("run_id", "position", "role")
        and (name in renaming.spelt or name not in renaming.spelt.values())
    }
    return turn | renaming.flags | _mapped_fields(item, mapped)


def _mapped_fields(item: Record, mapped: Mapping[str, str]) -> Record:
    return {name: value for name, path in mapped.items() if (value := look_up(item, path)) is not MISSING}
