"""Rows of `calls` and `tools`, from the shapes in which the providers write tool calls and definitions."""

from collections import deque
from typing import Any

from webmcp_stats.parsing.record_fields import Record, text_of
from webmcp_stats.parsing.response_media import IMAGE_TYPES
from webmcp_stats.parsing.response_values import reports_error

_CALL_TYPES = ("tool_use", "mcp_tool_use", "function_call", "mcp_call", "tool_call", "tool-call")
_CALL_HOLDERS = ("function", "functionCall", "function_call", "toolUse")


def tool_row(name: Any, description: Any = None, schema: Any = None, annotations: Any = None) -> Record:
    return {"tool": name, "description": description, "input_schema": schema, "annotations": annotations}


def call_row(tool: Any, arguments: Any, result: Any = None, **others: Any) -> Record:
    return {"tool": tool, "arguments": arguments, "result": result, **others}


def result_fields(content: Any) -> Record:
    """A tool's response as text, with the number of images that the text leaves out."""
    parts = content if isinstance(content, list) else ()
    images = sum(isinstance(part, dict) and part.get("type") in IMAGE_TYPES for part in parts)
    return {"result": text_of(content) or "", "images": images} if images else {"result": text_of(content)}


class WaitingCalls:
    """The tool calls that have no response yet. Some providers use a call's id again, even within one message."""

    def __init__(self) -> None:
        self._by_id: dict[str, tuple[object, deque[Record]]] = {}

    def add(self, call_id: object, call: Record, asked_by: object = None) -> None:
        """`asked_by` identifies the message. Its call replaces any of an earlier message that was never answered."""
        key = str(call_id)
        if key not in self._by_id or self._by_id[key][0] != asked_by:
            self._by_id[key] = asked_by, deque()
        self._by_id[key][1].append(call)

    def answered_by(self, call_id: object) -> Record | None:
        """Remove and return the oldest call that waits under this id."""
        _, calls = self._by_id.get(str(call_id), (None, None))
        return calls.popleft() if calls and call_id is not None else None


def error_in(result: Any) -> bool | None:
    """`is_error` for a log that has no flag of its own. It is unknown if the response was not logged."""
    return None if result is None else reports_error(result)


def defined_tool(definition: Record) -> Record:
    """A tool's definition, as OpenAI, Anthropic or MCP write it."""
    inner = definition.get("function")
    tool = inner if isinstance(inner, dict) else definition
    schema = tool.get("parameters", tool.get("inputSchema", tool.get("input_schema")))
    return tool_row(tool.get("name"), tool.get("description"), schema, tool.get("annotations"))


def requested_call(block: Any) -> Record | None:
    """The call that a part of a model's message asks for, if it asks for one."""
    if not isinstance(block, dict):
        return None
    call = block if block.get("type") in _CALL_TYPES else next(filter(None, map(block.get, _CALL_HOLDERS)), None)
    if not isinstance(call, dict) or not (name := call.get("name") or call.get("toolName")):
        return None
    return call_row(name, call.get("arguments", call.get("input", call.get("args"))))
