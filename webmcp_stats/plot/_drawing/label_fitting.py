"""Measure labels, and break them into lines that fit."""

import re
import textwrap
from collections.abc import Iterable, Sequence
from functools import cache

from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from webmcp_stats.plot._drawing.style import FONTS, SMALL_TEXT
from webmcp_stats.render.escape import one_line

_MOST_LETTERS_PER_INCH = 25


class _NameWrapper(textwrap.TextWrapper):
    """Also breaks after an underscore or a slash, which join the words of most names."""

    wordsep_re = re.compile(r"( +|(?<=\w[-_/])(?=\w))")


@cache
def _letter_width(letter: str, bold: bool) -> float:
    """The advance width in inches of a letter at size 1. It is measured between two bars, so that spaces count."""
    font = FontProperties(family=FONTS, size=1, weight="bold" if bold else "normal")
    between, bars = (text_to_path.get_text_width_height_descent(text, font, False)[0] for text in (f"|{letter}|", "||"))
    return (between - bars) / 72


def width(text: str, size: float = SMALL_TEXT, bold: bool = False) -> float:
    """The width in inches of the longest line of a text, at a font size in points."""
    return size * max(sum(_letter_width(letter, bold) for letter in line) for line in text.split("\n"))


def widest(texts: Iterable[str], size: float = SMALL_TEXT, bold: bool = False) -> float:
    return max((width(text, size, bold) for text in texts), default=0.0)


def most_lines(texts: Iterable[str]) -> int:
    return max((text.count("\n") + 1 for text in texts), default=1)


def wrap(text: str, inches: float, lines: int = 3, size: float = SMALL_TEXT, bold: bool = False) -> str:
    """Break a label into lines. If it is still too long, cut out its middle, because names often differ at the end."""
    wrapped = text = one_line(text)
    for letters in range(min(len(text), int(inches * _MOST_LETTERS_PER_INCH)), 3, -1):
        if width(wrapped, size, bold) <= inches:
            break
        parts = _NameWrapper(letters).wrap(text[: letters * (lines + 1)])
        if len(parts) > lines:
            start = text[: letters // 2] if lines == 1 else ""
            parts[lines - 1 :] = [f"{start}…{text[len(start) + 1 - letters :]}"]
        wrapped = "\n".join(parts)
    return wrapped


def wrap_all(texts: Sequence[str], inches: float, size: float = SMALL_TEXT, bold: bool = False) -> list[str]:
    """Wrap labels, using more lines if shortening them would make two labels identical."""
    for lines in (3, 5, 8):
        wrapped = [wrap(text, inches, lines, size, bold) for text in texts]
        if len(set(wrapped)) == len(set(texts)):
            break
    return wrapped
