"""Parse JSON: one document, one on each line, or several that were appended to one file."""

import io
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import jiter

from webmcp_stats.errors import DataError
from webmcp_stats.parsing import limits
from webmcp_stats.progress import progress

_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_LONG_FILE_BYTES = 8 << 20
# An escaped backslash, a whole surrogate pair, or (captured) half of one.
_ESCAPES = re.compile(rb"\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f][0-9a-f]{2})", re.IGNORECASE)
_TWO_LINES = re.compile(rb"\s*(\{[^\n]*+)\n\s*(?:\xef\xbb\xbf)?\{")
_STRINGS = re.compile(rb'"(?:[^"\\]++|\\.)*+"?')
_OPENING = re.compile(r"[\s\ufeff]*(?=\{)")


class TrailingText(DataError):
    """A whole JSON value is followed by more text, which may be another value."""


class CutShort(DataError):
    """The text ends in the middle of a JSON value."""


def as_utf8(content: bytes) -> bytes:
    """Convert JSON to UTF-8 from whichever encoding of Unicode it was saved in."""
    encoding = json.detect_encoding(content)
    try:
        return content if encoding == "utf-8" else content.decode(encoding).encode()
    except UnicodeError:
        raise DataError("it is not valid JSON (it is not text). Correct it, or remove it.") from None


def parse_json(text: bytes) -> Any:
    """Parse one value. Accepts Python's NaN, and the half of an emoji that JavaScript leaves when it cuts a string."""
    if len(text) > limits.JSON_CONTAINERS:
        _check_containers(text)
    try:
        return jiter.from_json(text)
    except ValueError as error:
        if "surrogate" in str(error) or "hex escape" in str(error):
            mended = _ESCAPES.sub(lambda match: rb"\ufffd" if match[1] else match[0], text)
            if mended != text:
                return parse_json(mended)
        if "recursion limit" in str(error):
            raise DataError("its JSON is nested deeper than the limit of 200 levels.") from None
        if not text.strip():
            raise DataError("it is empty. Remove it, or run it again.") from None
        if "unicode" in str(error):
            raise DataError(f"it is not valid JSON ({error}). Save it as UTF-8.") from None
        kind = {"EOF while": CutShort, "trailing characters": TrailingText}
        failure = next((kind[start] for start in kind if str(error).startswith(start)), DataError)
        raise failure(f"it is not valid JSON ({error}). Correct it, or remove it.") from None


def _check_containers(text: bytes) -> None:
    """Each object or list takes 60 bytes or more of memory, however short its text is."""

    def is_over(text: bytes) -> bool:
        return text.count(b"{") + text.count(b"[") > limits.JSON_CONTAINERS

    if is_over(text) and is_over(_STRINGS.sub(b"", text)):
        raise DataError(
            f"it has more than the limit of {limits.JSON_CONTAINERS:,} objects and lists in one JSON document. "
            "Split it, or write one run on each line."
        )


def is_json_lines(content: bytes) -> bool:
    """Whether one line ends an object and the next begins another, which no single document does."""
    match = _TWO_LINES.match(content)
    return match is not None and match[1].rstrip(b" \t\r").endswith(b"}")


def numbered_lines(content: bytes) -> Iterator[tuple[int, bytes]]:
    """Yield each line that is not blank with its number, without the byte-order marks of concatenated files."""
    lines: Iterable[bytes] = io.BytesIO(content)
    if len(content) > _LONG_FILE_BYTES:
        lines = progress(lines, "Reading", unit="lines", total=content.count(b"\n"))
    for number, line in enumerate(lines, 1):
        if line := line.removeprefix(_BYTE_ORDER_MARK).strip():
            yield number, line


def numbered_documents(content: bytes) -> Iterator[tuple[int, Any]]:
    """Parse JSON Lines, or objects that were appended to one file, and yield each with the line on which it starts.

    A document that cannot be parsed is yielded as its `DataError`, so that the caller can go on to the next one.
    Only the last can be a `CutShort`, which is what a program leaves if it is stopped while it writes.
    """
    content = content.rstrip(b"\0")  # a crash can leave the end of a file filled with zeros
    pieces = numbered_lines(content) if is_json_lines(content) else _appended_objects(content, 1)
    cut: tuple[int, CutShort] | None = None
    for number, text in pieces:
        if cut:
            yield cut[0], DataError(str(cut[1]))
            cut = None
        try:
            yield number, parse_json(text)
        except CutShort as error:
            cut = number, error
        except TrailingText as error:
            # Concatenating two files puts two objects on one line if the first file has no final newline.
            try:
                yield from [(number, parse_json(each)) for _, each in _appended_objects(text, number)]
            except DataError:
                yield number, error
        except DataError as error:
            yield number, error
    if cut:
        yield cut


def _appended_objects(content: bytes, number: int) -> Iterator[tuple[int, bytes]]:
    """Split text wherever one JSON object ends and another begins. `number` is that of its first line."""
    text, start = content.decode(errors="surrogateescape"), 0
    decoder = json.JSONDecoder()
    with suppress(ValueError, RecursionError):  # the rest is the last piece, and parsing it gives the error
        while opening := _OPENING.match(text, start):
            end = decoder.raw_decode(text, opening.end())[1]
            if not _OPENING.match(text, end):
                break
            yield number + opening[0].count("\n"), text[opening.end() : end].encode(errors="surrogateescape")
            number, start = number + text.count("\n", start, end), end
    rest = text[start:].lstrip(" \t\r\n\ufeff")
    yield number + text.count("\n", start, len(text) - len(rest)), rest.encode(errors="surrogateescape")
