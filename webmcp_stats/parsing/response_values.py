"""What a tool's response says, and whether it reports an error."""

from typing import Any

from webmcp_stats.errors import DataError
from webmcp_stats.parsing.json_text import parse_json


def parsed(text: Any) -> Any:
    """The value that a text spells. Text that is not JSON stays as it is, and a missing one is None."""
    if not isinstance(text, str):
        return text if isinstance(text, dict | list) else None
    try:
        return parse_json(text.encode(errors="replace"))
    except DataError:
        return text


def content(response: Any) -> Any:
    """What a response says, taken out of MCP's `content` envelope if it came in one."""
    value = parsed(response)
    if isinstance(value, dict) and isinstance(value.get("structuredContent"), dict):
        return value["structuredContent"]
    blocks = value.get("content") if isinstance(value, dict) else value
    if isinstance(blocks, list) and blocks and all(map(_is_text_block, blocks)):
        return parsed("\n".join(block["text"] for block in blocks))
    return value


def reports_error(response: Any) -> bool:
    """Whether a response, or what its envelope holds, is an object with an `error` or a true `isError`."""
    if isinstance(response, str) and 'rror"' not in response and ("\\" not in response or 'rror\\"' not in response):
        return False  # neither key is in the text, so there is no need to parse it
    value = parsed(response)
    return _has_error_field(value) or _has_error_field(content(value))


def _has_error_field(value: Any) -> bool:
    return isinstance(value, dict) and (value.get("isError") is True or bool(value.get("error")))


def _is_text_block(block: Any) -> bool:
    return isinstance(block, dict) and block.get("type") == "text" and isinstance(block.get("text"), str)
