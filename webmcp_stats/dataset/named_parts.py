"""Patterns with named parts, such as "{case}.{format}.{question}", which split a label or a column's name."""

import math
import re
from collections import Counter

from webmcp_stats.dataset.spelling import folded
from webmcp_stats.errors import DataError, OptionError
from webmcp_stats.schema import TABLES
from webmcp_stats.wording import shortened

NAMED_PART = re.compile(r"\{([^\W\d]\w*)(?::([^{}]+))?\}")
_COLUMNS = {folded(name): name for name in TABLES["runs"]}
_MOST_WAYS = 10**8
_WILDCARD = re.compile(r"(\*)")


class NamePattern:
    """`{name}` matches any text, `{name:a|b}` only the values listed, and `*` any text that is not kept."""

    def __init__(self, pattern: str) -> None:
        pieces = NAMED_PART.split(pattern)
        self.pattern, self._texts, self._choices = pattern, pieces[::3], pieces[2::3]
        self.names = [_COLUMNS.get(folded(name), name) for name in pieces[1::3]]
        if len(set(self.names)) < len(self.names):
            raise OptionError(f"The pattern {pattern!r} uses one name twice. Give each part its own name.")
        if any("{" in text or "}" in text for text in self._texts):
            raise OptionError(f"The pattern {pattern!r} has a stray brace. Write a part as {{task}} or {{task:a|b}}.")
        # Matching may try every way to cut a text at the separators, so their number is limited.
        self._separators = Counter(NAMED_PART.sub(lambda part: part[2] or "*", pattern).split("*")[1:-1])
        self._shortest, self._longest = self._compiled(is_greedy=False), self._compiled(is_greedy=True)

    def parts(self, text: str) -> dict[str, str] | None:
        """Return the value of each part, or None if the text does not match. Raises if it matches in two ways."""
        if math.prod(math.comb(text.count(each) + n, n) for each, n in self._separators.items()) > _MOST_WAYS:
            raise DataError(f"{shortened(text)!r} can be split in too many ways by the pattern {self.pattern!r}.")
        if not (first := self._shortest.fullmatch(text)):
            return None
        second = self._longest.fullmatch(text) or first
        one, other = (dict(zip(self.names, match.groups(), strict=True)) for match in (first, second))
        if one != other:
            name = next(name for name in one if one[name] != other[name])
            raise DataError(
                f"{text!r} matches {self.pattern!r} in two ways: {one} and {other}. "
                f"List the values that a part can have, as in {{{name}:{one[name]}|...}}."
            )
        return one

    def _compiled(self, is_greedy: bool) -> re.Pattern[str]:
        lazy = "" if is_greedy else "?"

        def literal(text: str) -> str:
            return "".join(f".*{lazy}" if piece == "*" else re.escape(piece) for piece in _WILDCARD.split(text))

        def group(name: str, choices: str | None) -> str:
            if choices:
                return "|".join(map(literal, sorted(choices.split("|"), key=len, reverse=is_greedy)))
            return rf"(?<!\d)\d+{lazy}(?!\d)" if name == "repeat" else f".+{lazy}"

        groups = [f"({group(*part)})" for part in zip(self.names, self._choices, strict=True)]
        return re.compile("".join(literal(a) + b for a, b in zip(self._texts, [*groups, ""], strict=True)), re.DOTALL)
