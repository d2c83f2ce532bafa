"""Make a log's text safe to print and easy to read."""

import json
import re

from webmcp_stats.parsing.response_values import parsed

# Characters that a terminal would obey, that reorder the text around them, or that cannot be encoded.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object) -> str:
    """Text with its control characters written out, as in \\x1b. Line breaks and tabs stay."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], str(text).replace("\r\n", "\n"))


def printable_line(text: object) -> str:
    return " ".join(printable(text).split())


def readable(text: str, width: int) -> str:
    """Indent JSON that does not fit in one line of this width. Other text stays as it is.

    An object that holds several lines of text, such as a script or a file, is written as "name: value" lines.
    """
    value = parsed(text)
    if not isinstance(value, dict | list):
        return printable(text)
    if isinstance(value, dict) and any(map(_has_several_lines, value.values())):
        return printable("\n".join(_field(name, each) for name, each in value.items()))
    compact = json.dumps(value, ensure_ascii=False)
    return printable(compact if len(compact) <= width else json.dumps(value, ensure_ascii=False, indent=2))


def _has_several_lines(value: object) -> bool:
    return isinstance(value, str) and "\n" in value.strip()


def _field(name: str, value: object) -> str:
    if not _has_several_lines(value):
        return f"{name}: {json.dumps(value, ensure_ascii=False)}"
    return "\n  ".join([f"{name}:", *str(value).rstrip().split("\n")])
