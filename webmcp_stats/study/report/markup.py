"""The tables of the page, as the template reads them."""

import html
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from markupsafe import Markup

from webmcp_stats.results.rounding import MISSING

LONGEST_WORD = 20  # characters; a longer word, such as a path, may break anywhere
_BROKEN_WORD_WIDTH = 14
_PADDING = 1.6
_WITH_EXPONENT = re.compile(r"\b\d(\.\d+)?e-\d{1,3}\b")
_WIDTH_STEP = 8
# Widths in digits, at the most that common fonts give them. Every other character counts as one digit.
_WIDE = dict.fromkeys("%mwMW@", 1.6) | dict.fromkeys("+−±∞ABCDGHKNOQRU", 1.35)


class Link(NamedTuple):
    """`target` is an id on the page. A panel opens above the page, and anything else is scrolled to."""

    text: str
    target: str
    opens_panel: bool = False


class PageCell(NamedTuple):
    """One cell of a table in the report.

    `anchors` are the ids that links to this cell use. The cell is marked when one of `cited_by` is the page's target.
    """

    value: str = ""
    interval: str = ""
    links: Sequence[Link] = ()
    stands_out: bool = False
    anchors: Sequence[str] = ()
    cited_by: Sequence[str] = ()

    @property
    def words(self) -> list[str]:
        return " ".join([self.value, self.interval, *(link.text for link in self.links)]).split()

    def classes(self, kind: str) -> str:
        """The cell's CSS classes, given the kind of its column."""
        text = " ".join(self.words)
        is_blank = not text or (kind == "label" and text == MISSING)
        flags = {"long": has_long_word(text), "odd": self.stands_out, "blank": is_blank}
        return " ".join([kind, *(name for name, applies in flags.items() if applies), *self.cited_by])


class Heading(NamedTuple):
    """A label names its row. A column of controls is left out on paper."""

    text: str
    kind: Literal["label", "number", "text", "controls"]


class PageRow(NamedTuple):
    """One row of a table in the report. It is highlighted when one of `cited_by` is the page's target."""

    cells: Sequence[PageCell]
    cited_by: Sequence[str] = ()


@dataclass(frozen=True)
class PageTable:
    """A table that turns into a list of cards where the page is too narrow for it, so no number is ever cut off."""

    headings: Sequence[Heading]
    rows: Sequence[PageRow] = field(default_factory=list)

    @property
    def anchors(self) -> list[str]:
        return [anchor for row in self.rows for cell in row.cells for anchor in cell.anchors]

    @cached_property
    def least_widths(self) -> dict[str, int]:
        """On screen and in print, the width with every cell wrapped. It is in digits, so that it holds in any font."""
        widths = {"screen": 0.0, "print": 0.0}
        for position, heading in enumerate(self.headings):
            words = {word for row in self.rows for word in row.cells[position].words}
            in_bold = [_width(word) * 1.15 for word in heading.text.split()]
            width = _PADDING + max([*in_bold, *map(_width, words)], default=0)
            widths["screen"] += width
            widths["print"] += 0 if heading.kind == "controls" else width
        return {medium: _WIDTH_STEP * math.ceil(width / _WIDTH_STEP) for medium, width in widths.items()}


def unbroken(text: str) -> Markup:
    """The text as HTML. A browser would break a line at the hyphen of 3.6e-15, and so show another number."""
    return Markup(_WITH_EXPONENT.sub(r'<span class="whole">\g<0></span>', html.escape(text)))


def has_long_word(text: str) -> bool:
    return len(text) > LONGEST_WORD and any(len(word) > LONGEST_WORD for word in text.split())


def _width(word: str) -> float:
    if len(word) > LONGEST_WORD:
        return _BROKEN_WORD_WIDTH
    return sum(_WIDE.get(character, 1 if character < "\u2e80" else 1.8) for character in word)
