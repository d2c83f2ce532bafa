"""Whether an error tells an agent what to do next."""

import re
from typing import Any

from webmcp_stats.dataset.spelling import folded
from webmcp_stats.surface.shared.json_text import compact
from webmcp_stats.surface.shared.verdict import Verdict

_MESSAGE_KEYS = ("error", "message", "detail", "reason")
_ADVICE_KEY = re.compile("^(available|valid|allowed|expected|supported|closest)|suggest|hint|didyoumean|retryafter")
_ADVICE = re.compile(
    r"\b(try|retry|use|call|pass|provide|give|choose|specify|set|ask|wait|sign in|log in|must|should|instead|"
    r"expected|required|missing|valid|allowed|available|supported|closest|"
    r"did you mean|one of|at (most|least)|but)\b",
    re.IGNORECASE,
)
_NOT_ADVICE = re.compile(r"\b(not|no) (a )?(valid|allowed|available|supported|set)\b|\b(tool|the) call\b", re.I)
_STACK_TRACE = re.compile(r"Traceback \(most recent|\n\s+at \S|^(Uncaught )?(Type|Reference|Syntax)Error\b")


def check_error(value: Any) -> Verdict:
    """Check an error response. The reason never quotes the response, because it may appear in a shared report."""
    message, advice = _message_and_advice(value)
    if advice:
        return Verdict("errors", True, f"The error comes with `{advice[0]}`.")
    if _STACK_TRACE.search(message):
        return Verdict("errors", False, "The error is a raw exception. Return a sentence that says what to change.")
    if _ADVICE.search(_NOT_ADVICE.sub("", message)):
        return Verdict("errors", True, "The error says what to do.")
    return Verdict("errors", False, "The error does not say what to do next. Name a valid input or another tool.")


def _message_and_advice(value: Any) -> tuple[str, list[str]]:
    """Return an error's message, and the names of its fields that list choices or give a hint."""
    if not isinstance(value, dict):
        return value if isinstance(value, str) else "" if value is None else compact(value), []
    inner = [_message_and_advice(value[key]) for key in _MESSAGE_KEYS if isinstance(value.get(key), str | dict)]
    advice = [key for key, each in value.items() if each and _ADVICE_KEY.search(folded(key))]
    return " ".join(message for message, _ in inner), advice + [key for _, keys in inner for key in keys]
