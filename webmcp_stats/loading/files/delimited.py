"""Read CSV and TSV: find the separator and the header, and split the rest into columns of text."""

import codecs
import csv
import io
import re
from collections.abc import Mapping
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from webmcp_stats.dataset.conform import TEXT
from webmcp_stats.errors import DataError
from webmcp_stats.loading.files.grid import ROWS_SEARCHED, Grid, find_header, tidy_grid
from webmcp_stats.loading.files.protocol import Note
from webmcp_stats.parsing import limits
from webmcp_stats.wording import counted

_BLOCK_BYTES, _LONGEST_ROW_BYTES = 1 << 20, 64 << 20
_MOST_FAULTS = 100  # the rows before them still show whether the table holds runs


def decoded(content: bytes) -> str:
    """Decode UTF-8, UTF-16 or Windows-1252, which are what editors, PowerShell and Excel write."""
    from bs4.dammit import UnicodeDammit

    if content in (b"", codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
        return ""  # the library would log that it could not decode this
    # It goes by the byte-order mark, and then in this order. A statistical detector takes some UTF-8 for Windows-1252.
    return UnicodeDammit(content, user_encodings=["utf-8", "windows-1252", "latin-1"]).unicode_markup or ""


class Header(NamedTuple):
    """The row that is most likely to be the header, if the file has this separator."""

    merit: tuple[int, int]  # how many of its names we know, and how many it has
    delimiter: str
    names: list[str]
    last_line: int


def likeliest_header(text: str, columns: Mapping[str, str]) -> Header:
    candidates = []
    start = text[: 1 << 20]
    for delimiter in "," + "".join(each for each in ";\t|" if each in start):
        reader = csv.reader(io.StringIO(start, newline=""), delimiter=delimiter, skipinitialspace=True)
        rows, last_lines = [], []
        with suppress(csv.Error):  # a very long cell; the header is above it
            for row in islice(reader, ROWS_SEARCHED):
                rows.append(row)
                last_lines.append(reader.line_num)
        merit, index = find_header(rows, columns)
        header = Header(merit, delimiter, *((rows[index], last_lines[index]) if rows else ([], 0)))
        # Cells may hold many commas, so a separator that gives the rows one width is likelier than one that gives more.
        even_rows = sum(len(row) == len(header.names) > 1 for row in rows)
        candidates.append(((merit[0], even_rows, merit[1]), header))
    return max(candidates, key=lambda candidate: candidate[0])[1]


def read_delimited(content: bytes, columns: Mapping[str, str]) -> Grid:
    content = content if content.isascii() else decoded(content).encode()
    if b"\0" in content[:4096]:
        raise DataError("it is not text in UTF-8, UTF-16 or Windows-1252: it has a null byte. Save it as CSV UTF-8.")
    header = likeliest_header(content[:_BLOCK_BYTES].decode(errors="ignore"), columns)
    if header.merit[0] < 0:
        raise DataError("it is empty. Remove it, or export it again.")
    blocks = np.split(np.frombuffer(content, np.uint8), range(_BLOCK_BYTES, len(content), _BLOCK_BYTES))
    limits.check_shape(sum(int(np.count_nonzero(block == ord("\n"))) for block in blocks), len(header.names))
    return _read_rows(content if content.endswith(b"\n") else content + b"\n", header, is_tidy=True)


def _read_rows(content: bytes, header: Header, is_tidy: bool) -> Grid:
    """Arrow's threads cannot number an uneven row, or read one that is longer than a block. Then it reads again."""
    from pyarrow import csv as arrow_csv

    skipped: list[int] = []
    notes, faults = list[Note](), list[str]()

    def on_uneven_row(row: Any) -> str:
        skipped.append(row.number)
        if re.match(r"\s*#(?!\d)", row.text):
            notes.append(Note("its comments were left out"))
        elif row.text.strip(f' \t"{header.delimiter}'):
            faults.append(
                f"row {row.number} has {counted(row.actual_columns, 'cell')} where the header has {len(names)}. "
                "Complete or remove the row, and put quotes around any cell that holds the separator."
            )
        return "skip" if len(faults) < _MOST_FAULTS else "error"

    names = [str(number) for number in range(len(header.names))]
    try:
        cells = arrow_csv.read_csv(
            pa.BufferReader(content),
            arrow_csv.ReadOptions(
                use_threads=is_tidy and len(content) > _BLOCK_BYTES,
                block_size=_BLOCK_BYTES if is_tidy else _LONGEST_ROW_BYTES,
                skip_rows=header.last_line,
                column_names=names,
            ),
            arrow_csv.ParseOptions(
                delimiter=header.delimiter,
                newlines_in_values=b'"' in content,
                ignore_empty_lines=False,
                invalid_row_handler=None if is_tidy else on_uneven_row,
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, TEXT), check_utf8=False),
        ).columns
    except pa.ArrowInvalid as error:
        if is_tidy:
            return _read_rows(content, header, is_tidy=False)
        cells, skipped = [pa.array([], TEXT) for _ in names], []
        faults += [] if "Empty CSV" in str(error) else [f"it cannot be read as a table ({error})."]
    numbers = np.arange(header.last_line + 1, header.last_line + 1 + len(cells[0]) + len(skipped), dtype=np.int32)
    numbers = np.setdiff1d(numbers, skipped, assume_unique=True) if skipped else numbers
    # A quote that is never closed swallows every later row into the last cell.
    if len(numbers) and cells[-1][-1].as_py().endswith("\n") and not content.rstrip().endswith(b'"'):
        faults.append(f"row {numbers[-1]} opens a quote and never closes it. Close it.")
    grid = tidy_grid(header.names, cells, numbers)
    grid.usual_mark = "probably ," if header.delimiter == ";" else "probably ."
    grid.notes += notes[:1]
    grid.fault = faults[0] if faults else grid.fault
    return grid
