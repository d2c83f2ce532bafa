"""Recognise the stored tool responses whose text is not what the tool returned to the model as text."""

import json
import re
from typing import Any

from webmcp_stats.dataset.spelling import as_text

IMAGE_TYPES = ("image", "image_url", "input_image")
# These patterns are run by Arrow over whole columns, so they keep to the syntax of RE2.
MAY_HOLD_MEDIA = rf'"type":\s*"({"|".join(IMAGE_TYPES)}|audio)"|"blob":'
# What clients put in place of a response that is too large.
CUT_BY_CLIENT = "|".join(
    (
        r"^\s*<persisted-output>",  # Claude Code saves the response to a file, and shows a preview
        r"^[^\n{\[]{0,200}exceeds maximum allowed tokens",
        r"\n\[OUTPUT TRUNCATED - exceeded \d+ token limit\]",
        r"\n\.\.\. \[\d+ (lines|characters) truncated\] \.\.\.",
        r"^\s*The output of your call to \S+ was too long to be displayed",  # Inspect
        r"\n\[\.\.\. output limited to \d+ bytes;",  # Terminus
        r"…\d+ (tokens|chars) truncated…",  # Codex
    )
)


def without_media(response: str) -> tuple[str, int]:
    """Remove the image, audio and binary blocks of a response, and count them.

    A client sends these to the model as media, so their base64 is not text. Base64 anywhere else is text, and stays.
    """
    try:
        value: Any = json.loads(response) if re.search(MAY_HOLD_MEDIA, response) else None
    except (ValueError, RecursionError):
        return response, 0
    is_envelope = isinstance(value, dict) and isinstance(value.get("content"), list)
    blocks = value["content"] if is_envelope else value if isinstance(value, list) else [value]
    kept = [block for block in blocks if not _is_media(block)]
    if len(kept) == len(blocks):
        return response, 0
    remainder = value | {"content": kept} if is_envelope else kept or ""
    return as_text(remainder) or "", len(blocks) - len(kept)


def _is_media(block: Any) -> bool:
    """Whether this is a block of MCP, Anthropic or OpenAI that carries its bytes, and not a tool's own record."""
    if not isinstance(block, dict):
        return False
    if block.get("type") == "resource":
        return isinstance(block.get("resource"), dict) and "blob" in block["resource"]
    has_bytes = isinstance(block.get("data"), str) or isinstance(block.get("source"), dict) or "image_url" in block
    return block.get("type") in (*IMAGE_TYPES, "audio") and has_bytes
