"""A table as a file holds it: find its header, drop its empty rows, and work out the types of its columns."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from webmcp_stats.dataset import spelling, text_bytes
from webmcp_stats.dataset.conform import BadValue, Orders, Values, as_mask, typed, verdicts
from webmcp_stats.dataset.spelling import DecimalMark
from webmcp_stats.errors import DataError
from webmcp_stats.loading.files.field_names import is_known, ours
from webmcp_stats.loading.files.protocol import Note
from webmcp_stats.parsing.record_fields import Record
from webmcp_stats.schema import TABLES, Kind
from webmcp_stats.wording import some_of

ROWS_SEARCHED = 40
_THOUSANDS_MARKS: dict[DecimalMark, str] = {".": ",", ",": "."}  # by decimal mark
_ROWS_AT_ONCE = 10_000
_IS_A_CODE = r"^(0\d|\d{16})"
_PROVES_A_MARK = r"[.,](\d{0,2}|\d{4,})(\D|$)|^\D*(0|\d{4,})?[.,]|[.,].*[.,]"
_EMPTY = pa.scalar("", pa.large_string())
_YES_OR_NO = r"(?i)^(true|false|yes|no|wahr|falsch|vrai|faux)$"
_NAMES_A_LABEL = re.compile(r"(?i)version|release|variant|label|prompt$|(\b|_)(id|tag|ver|name|model)$")


@dataclass
class Grid:
    """The columns of one table, under the names in its header."""

    columns: dict[str, Values]
    row_numbers: Sequence[Any] | NDArray[Any] | pd.Index  # as the user's editor shows them
    is_text: bool = False  # whether every cell is still text
    usual_mark: DecimalMark = "probably ."  # the decimal mark that goes with the file's separator
    sheet: str = ""
    notes: list[Note] = field(default_factory=list)
    fault: str = ""  # an error only if the table turns out to hold runs
    unit: str = "row"
    orders: Orders = field(default_factory=dict)
    _plain_numbers: dict[str, tuple[Values, Values | None]] = field(default_factory=dict, init=False, repr=False)

    def place(self, row: int) -> str:
        return f"{f'sheet {self.sheet!r}, ' if self.sheet else ''}{self.unit} {self.row_numbers[row]}"

    def without(self, rows: Sequence[int]) -> "Grid":
        kept = np.delete(np.arange(len(self.row_numbers)), rows)
        columns = {name: column.take(kept) for name, column in self.columns.items()}
        return replace(self, columns=columns, row_numbers=np.asarray(self.row_numbers)[kept])

    def typed(self, name: str, kind: Kind) -> Values:
        """Convert a column to one of the schema's kinds. Raises `BadValue`.

        Verdicts that include words such as "ERROR" are checked but stay text, for `conform` to split.
        """
        cells = self.columns[name]
        if kind == "boolean":
            flags, error_words = verdicts(cells)
            return flags if error_words is None else cells
        if not self.is_text or kind not in ("integer", "number"):
            return typed(cells, kind)
        numbers = self.plain_numbers(name)
        # In "1.234", the point may be for thousands if the number is a count, or if the file separates with ";".
        is_point_safe = kind == "number" and self.usual_mark == "probably ."
        if numbers is not None and (numbers.type == pa.int64() or is_point_safe):
            with suppress(BadValue):  # the error below quotes the cell as it was written
                return typed(numbers, kind)
        return typed(cells, kind, self._decimal_mark(name, kind))

    def plain_numbers(self, name: str) -> Values | None:
        """Return a column of text as integers or floats if Arrow's cast reads all of it, and otherwise None."""
        cells = self.columns[name]
        if self._plain_numbers.get(name, (None,))[0] is not cells:
            self._plain_numbers[name] = cells, _as_plain_numbers(cells)
        return self._plain_numbers[name][1]

    def inferred(self, name: str) -> Values:
        """Convert a user's own column to numbers or booleans if every cell is one. "007" and version 1.10 stay text."""
        texts = self.columns[name]
        if not self.is_text:
            return texts
        sample = first_known(texts, 20)
        if _any_match(sample, _IS_A_CODE):
            return texts
        try:
            if _any_match(sample, _YES_OR_NO):
                return typed(texts, "boolean")
            typed(sample, "number", ".")  # most columns of words end here
            numbers = self.typed(name, "number")
        except BadValue as bad:
            if "could be" in bad.problem and not _any_match(texts, _IS_A_CODE):
                self.notes.append(Note(f"the column {name!r} was read as text, since {bad.problem[:-1]}", warns=True))
            return texts
        has_leading_zero = pc.and_not(pc.starts_with(texts, "0"), pc.starts_with(texts, "0."))
        may_be_code = pc.or_kleene(has_leading_zero, pc.greater_equal(pc.abs(numbers), 1e15))
        if numbers.null_count == len(numbers) or _any_match(pc.unique(texts.filter(may_be_code)), _IS_A_CODE):
            return texts
        try:
            whole = numbers.cast(pa.int64())
        except pa.ArrowInvalid:
            whole = None
        is_a_setting = len(texts) > 1 and _any_match(sample, r"^[1-9]\d*\.[1-9]0$") and len(pc.unique(texts)) == 1
        if is_a_setting or (_NAMES_A_LABEL.search(name) and _any_match(pc.unique(texts), r"\.\d*0$")):
            return texts
        if whole is None and _has_two_spellings(texts, numbers):
            self.notes.append(Note(f"the column {name!r} was read as text, since it spells one number in two ways"))
            return texts
        return numbers if whole is None else whole

    def _decimal_mark(self, name: str, kind: Kind) -> DecimalMark:
        """Only a column's own cells prove its decimal mark. Other columns can only cast doubt on the usual mark."""
        if not text_bytes.has_any(self.columns[name], b".,"):
            return "."
        proved = _proved_marks(self.columns[name])
        if kind == "integer" and not proved:  # a count has no decimals, so in "11.755" the point is for thousands
            grouped = self.columns[name].filter(pc.invert(pc.ends_with(self.columns[name], "000")))
            proved = {mark for mark, other in _THOUSANDS_MARKS.items() if _any_match(grouped, re.escape(other))}
            if self.sheet:
                proved.discard(",")  # there, 11.755 is a stored number, and not a way of writing one
        if proved:
            return proved.pop() if len(proved) == 1 else "unknown"
        if self.usual_mark == "probably ," and _any_match(self.columns[name], r"^-?\d{3}$"):
            return "unknown"  # 950 beside 1,234 is how thousands look
        return "unknown" if self._is_usual_mark_in_doubt else self.usual_mark

    @cached_property
    def _is_usual_mark_in_doubt(self) -> bool:
        if self.usual_mark != "probably ,":
            return False
        numeric = [name for name in self.columns if (mine := ours(name)) and TABLES["runs"][mine].kind == "number"]
        return any("." in _proved_marks(self.columns[name]) for name in numeric)

    def records(self, is_peek: bool) -> Iterator[tuple[int, Record]]:
        """Yield each row with its number, for other tools' formats. A peek gives only the first row, unconverted."""
        if self.fault and not is_peek:
            raise DataError(self.fault)
        values = {
            _snake_case(name): cells[:1] if is_peek else self.inferred(name) for name, cells in self.columns.items()
        }
        return zip(self.row_numbers, pa.table(values).to_pylist(), strict=False)


def _as_plain_numbers(texts: Values) -> Values | None:
    for number_type in (pa.int64(), pa.float64()):
        with suppress(pa.ArrowInvalid):
            texts[:100].cast(number_type)  # a cast goes on to the end of a column even after it has failed
            numbers = texts.cast(number_type)
            return None if text_bytes.has_any(texts, b"xX") else numbers  # Arrow reads 0x1F as an integer
    return None


def _has_two_spellings(texts: Values, numbers: Values) -> bool:
    """Whether two different cells, such as "1.1" and "1.10", are the same number."""
    ordered = np.sort(np.asarray(numbers.drop_null()))
    is_tied = pc.is_in(numbers, tied := pa.array(np.unique(ordered[1:][ordered[1:] == ordered[:-1]])))
    return len(pc.unique(texts.filter(is_tied))) > len(tied)


def first_known(column: Values, count: int) -> Values:
    """Return the first few cells that are not null, without going through a long column if they are near its top."""
    known = column[:_ROWS_AT_ONCE].drop_null()
    return (known if len(known) >= count else column.drop_null())[:count]


def has_text(column: Values, text: str | None) -> NDArray[np.bool_]:
    """Mark the cells that hold exactly this text."""
    return as_mask(pc.equal(column, pa.scalar(text, column.type)))


def _any_match(texts: Values, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(texts, pattern)).as_py())


def _proved_marks(texts: Values) -> set[DecimalMark]:
    """Return the decimal marks that the first 200 unambiguous cells prove."""
    marked: list[str] = []
    for start in range(0, len(texts), _ROWS_AT_ONCE):
        piece = texts[start : start + _ROWS_AT_ONCE]
        marked += piece.filter(pc.match_substring_regex(piece, _PROVES_A_MARK))[:200].to_pylist()
        if len(marked) >= 200:
            break
    return spelling.decimal_marks(set(marked[:200]))


def _snake_case(name: str) -> str:
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", "_", name).strip("_").lower()


def find_header(rows: list[list[str]], columns: Mapping[str, str]) -> tuple[tuple[int, int], int]:
    """Return the merit and index of the header: the row with the most known names, or else the first full row."""
    filled = [[cell.strip() for cell in row if cell.strip()] for row in rows]
    width = max(map(len, filled), default=0)
    full = [index for index, cells in enumerate(filled) if 2 * len(cells) > width]
    if not full:
        return (-1, 0), 0
    words = {cell for cell in chain.from_iterable(filled) if cell.strip("0123456789.-") or cell in columns.values()}
    names = {cell for cell in words if is_known(cell, columns)}
    known = {index: sum(cell in names for cell in filled[index]) for index in full}
    best = max(full, key=lambda index: (known[index], -index))
    # A row of data may hold a known name, such as a task called "cost". It has numbers, or no more cells.
    has_numbers = any(re.fullmatch(r"[-\d.,]+", cell) for cell in filled[best])
    if (known[best] < 2 or has_numbers) and len(filled[full[0]]) >= len(filled[best]):
        best = full[0]
    return (known[best], len(filled[best])), best


def tidy_grid(header: list[str], cells: list[Values], row_numbers: Any) -> Grid:
    """Make a grid of the cells below a header, without outer spaces, empty rows, repeated headers or stray cells."""
    header = [name.strip() for name in header]
    cells = [pc.utf8_trim_whitespace(column) if text_bytes.may_have_spaces(column) else column for column in cells]
    filled = np.array([as_mask(pc.not_equal(column, _EMPTY)) for column in cells]).reshape(len(cells), -1)
    is_header = np.ones(len(row_numbers), bool)
    for column, name in zip(cells, header, strict=True):
        if is_header.any():
            is_header &= has_text(column, name)
    kept = filled[[bool(name) for name in header]].any(axis=0) & ~is_header
    grid = Grid({}, row_numbers[kept], is_text=True)
    if len(stray := row_numbers[filled.any(axis=0) & ~kept & ~is_header]):
        rows = some_of([f"row {stray[0]}"], total=len(stray))
        grid.notes.append(Note(f"{rows} left out, because no cell there is under a header", warns=True))
    for position, (name, column) in enumerate(zip(header, cells, strict=True)):
        if name in grid.columns:
            grid.fault = f"the column {name!r} appears twice. Rename one."
        if name or filled[position, kept].any():
            if not filled[position].all():
                column = pc.if_else(pa.array(filled[position]), column, pa.scalar(None, column.type))
            grid.columns[name or f"column {position + 1}"] = column if kept.all() else column.filter(kept)
    return grid
