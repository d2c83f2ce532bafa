"""The footnotes of a table: its methods and notes, each printed once.

The `method` and `notes` columns hold remarks that are joined by semicolons. A remark that starts with the names of
columns and a colon, as in ``mean: Student's t``, concerns those columns alone, and is left out where none is shown.
Names in brackets at the end, as in ``exact test (p)``, do the same, and are not printed.
"""

import re
from collections.abc import Iterator, Mapping
from itertools import count, product
from string import ascii_lowercase
from typing import NamedTuple

import pandas as pd

from webmcp_stats.wording import listed

_NAMES = r"(?P<names>\w+(?:, \w+)*)"
_NAMES_FIRST = re.compile(rf"{_NAMES}: (?P<remark>.+)", re.DOTALL)
_NAMES_LAST = re.compile(rf"(?P<remark>.+) \({_NAMES}\)", re.DOTALL)
# A count of what a row holds, as opposed to a threshold such as "at least 6 runs".
_COUNT = re.compile(r"(?<!only )(?<!least )(?<!than )(?<![\w,.])\d[\d,]* (\w+ )?(run|task|call|response|value)s?\b")


class Footnote(NamedTuple):
    """A footnote without a mark applies to every row."""

    mark: str
    text: str


def footnotes(result: pd.DataFrame, headings: Mapping[str, str]) -> tuple[list[str], list[Footnote]]:
    """Each row's marks, and the footnotes. `headings` has the columns that are shown."""
    if result.empty:
        return [], []
    general: list[Footnote] = []
    marked: list[Footnote] = []
    marks: list[list[str]] = [[] for _ in range(len(result))]
    letters = _letters()
    methods = _joined_by_rows(_rows_of_each_remark(result, "method", headings))
    for opening, rows_of in (("Method: ", methods), ("", _rows_of_each_remark(result, "notes", headings))):
        for remark, rows in rows_of.items():
            is_general = len(rows) == len(result)
            mark = "" if is_general else next(letters)
            text = sentence(opening + remark)
            # A count in a note that several rows share could otherwise be read as their total.
            if not opening and len(rows) > 1 and _COUNT.search(remark):
                text = sentence(f"in each {'row' if is_general else 'of these rows'}, {remark}")
            (general if is_general else marked).append(Footnote(mark, text))
            for row in [] if is_general else rows:
                marks[row].append(mark)
    return [", ".join(its) for its in marks], general + marked


def _rows_of_each_remark(result: pd.DataFrame, column: str, headings: Mapping[str, str]) -> dict[str, set[int]]:
    if column not in result:
        return {}
    texts = pd.Series(result[column].astype(object).fillna("").astype(str).to_numpy())
    rows_of: dict[str, set[int]] = {}
    for text, rows in texts.groupby(texts, sort=False).indices.items():
        for remark in str(text).split("; "):
            remark = _for_columns_shown(remark, result, headings)
            if remark:
                rows_of.setdefault(remark, set()).update(map(int, rows))
    return dict(sorted(rows_of.items(), key=lambda item: min(item[1])))


def _for_columns_shown(remark: str, result: pd.DataFrame, headings: Mapping[str, str]) -> str:
    """The remark as it is printed, or nothing if it concerns only columns that are not shown."""
    scope = _NAMES_FIRST.fullmatch(remark) or _NAMES_LAST.fullmatch(remark)
    if scope is None or not any(name in result for name in scope["names"].split(", ")):
        return remark
    shown = list(dict.fromkeys(headings[name] for name in scope["names"].split(", ") if name in headings))
    if not shown:
        return ""
    return scope["remark"] if scope.re is _NAMES_LAST else f"for {listed(shown)}, {scope['remark']}"


def _joined_by_rows(rows_of: dict[str, set[int]]) -> dict[str, set[int]]:
    """Parts of a method that hold for the same rows make one footnote."""
    parts: dict[frozenset[int], list[str]] = {}
    for remark, rows in rows_of.items():
        parts.setdefault(frozenset(rows), []).append(remark)
    return {"; ".join(remarks): set(rows) for rows, remarks in parts.items()}


def sentence(remark: str) -> str:
    """Add a capital and a full stop to a remark. A name at its start, such as p or a column's, keeps its case."""
    first = remark.split(" ", 1)[0]
    return (remark[0].upper() + remark[1:] if first.isalpha() and first != "p" else remark).rstrip(".") + "."


def _letters() -> Iterator[str]:
    return ("".join(letters) for length in count(1) for letters in product(ascii_lowercase, repeat=length))
