"""Read the sheets of a workbook as columns of text, and a Parquet file as the columns that it has."""

import io
import re
import warnings
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from webmcp_stats.dataset import spelling
from webmcp_stats.dataset.conform import TEXT, typed
from webmcp_stats.errors import DataError
from webmcp_stats.loading.files.grid import ROWS_SEARCHED, Grid, find_header, tidy_grid
from webmcp_stats.loading.files.protocol import Note
from webmcp_stats.loading.files.zips import DAMAGE, Zip
from webmcp_stats.parsing import limits

_MOST_STRAY_CELLS, _FAR = 3, 1_000  # a stray cell is this many rows or columns from all others
_CELL_WITH_VALUE = re.compile(rb'<c r="([A-Z]+)(\d+)"[^>/]*>\s*<[vif].*?</c>', re.DOTALL)


def read_workbook(content: bytes, columns: Mapping[str, str]) -> list[Grid]:
    from python_calamine import CalamineError, CalamineWorkbook

    notes: list[Note] = []
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(_checked(content, notes) if content[:2] == b"PK" else content))
        sheets = {name: _sheet_rows(book, name) for name in book.sheet_names}
    except (CalamineError, *DAMAGE) as error:
        raise DataError(f"it cannot be read as a spreadsheet ({error}). Save it again as xlsx or CSV.") from None
    grids = []
    for name, rows in sheets.items():
        top = [[spelling.as_text(cell) or "" for cell in row] for row in rows[:ROWS_SEARCHED]]
        merit, index = find_header(top, columns)
        if merit[0] >= 0 and len(rows) > index + 1:
            cells = [typed(list(map(_cell_text, column)), "text") for column in zip(*rows[index + 1 :], strict=True)]
            grids.append(tidy_grid(top[index], cells, np.arange(index + 2, len(rows) + 1)))
            grids[-1].sheet = name
            grids[-1].notes += notes
    return grids


def _sheet_rows(book: Any, name: str) -> list[list[Any]]:
    """A label that is merged down a column belongs to each of those rows."""
    # Newer releases ask for a keyword about merged cells that older ones do not take.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        sheet = book.get_sheet_by_name(name)
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False)
    with suppress(Exception):  # not every kind of workbook tells
        for (top, left), (bottom, _) in sheet.merged_cell_ranges:
            for row in rows[top + 1 : bottom + 1] if isinstance(rows[top][left], str) else ():
                row[left] = rows[top][left]
    return rows


def _cell_text(value: Any) -> str:
    """Write a cell as text, so that the rest of the loader treats spreadsheets and CSV files alike."""
    if hasattr(value, "total_seconds"):
        value = value.total_seconds()
    return spelling.as_text(value) or ""


def _checked(content: bytes, notes: list[Note]) -> bytes:
    """Check the sizes and checksums of a workbook, and return it without any stray cell that would fill memory."""
    archive, repacked = Zip(io.BytesIO(content)), io.BytesIO()
    with zipfile.ZipFile(repacked, "w") as target:
        for name in archive.names:
            member = archive.read(name)
            target.writestr(name, _without_stray_cells(member, notes) if "worksheets/" in name else member)
    return repacked.getvalue()


def _without_stray_cells(sheet: bytes, notes: list[Note]) -> bytes:
    """The reader holds the whole rectangle around a sheet's values, so one value far away costs gigabytes."""
    letters = {b"Z", *re.findall(rb'<c r="([A-Z]{2,3})\d', sheet)}
    last_row = re.match(rb'<c r="[A-Z]+(\d+)', sheet[sheet.rfind(b'<c r="') :])
    rectangle = int(last_row[1]) * max(map(_column_number, letters)) if last_row else 0
    if rectangle <= min(limits.SHEET_CELLS, 1_000_000 + 30 * sheet.count(b"<c ")):
        return sheet
    rows, columns, stray = 0, 0, list[str]()

    def kept(cell: re.Match[bytes]) -> bytes:
        nonlocal rows, columns
        row, column = max(rows, int(cell[2])), max(columns, _column_number(cell[1]))
        if row - rows > _FAR or column - columns > _FAR:
            stray.append((cell[1] + cell[2]).decode())
            return b""
        rows, columns = row, column
        return cell[0]

    trimmed = _CELL_WITH_VALUE.sub(kept, sheet)
    if len(stray) <= _MOST_STRAY_CELLS and rows * columns <= limits.SHEET_CELLS:
        notes += [Note(f"the cell {cell} was left out, since it lies far from the table", warns=True) for cell in stray]
        return trimmed
    if rectangle <= limits.SHEET_CELLS:
        return sheet
    advice = f"Clear the cells from {stray[0]} on" if stray else "Save it as CSV"
    raise DataError(f"a sheet's values span more than the limit of {limits.SHEET_CELLS:,} cells. {advice}.")


def _column_number(letters: bytes) -> int:
    return sum(26**place * (letter - 64) for place, letter in enumerate(letters[::-1]))


def read_parquet(content: bytes) -> Grid:
    try:
        file = pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True)
        limits.check_shape(file.metadata.num_rows, file.metadata.num_columns)
        table = file.read()
        while any(pa.types.is_struct(column.type) for column in table.schema):
            table = table.flatten()
        table.validate(full=True)
    except (DataError, MemoryError):
        raise
    except (pa.ArrowException, OSError, ValueError) as error:
        raise DataError(f"it cannot be read as Parquet ({str(error).strip()}). Export it again.") from None
    columns = {
        name: column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column
        for name, column in zip(table.column_names, table.columns, strict=True)
        if not name.startswith("__index_level_")
    }
    orders = {
        name: [label for chunk in column.chunks for label in chunk.dictionary.cast(TEXT).to_pylist()]
        for name, column in zip(table.column_names, table.columns, strict=True)
        if pa.types.is_dictionary(column.type) and column.type.ordered and column.type.value_type in (TEXT, pa.string())
    }
    return Grid(columns, range(1, len(table) + 1), orders=orders)
