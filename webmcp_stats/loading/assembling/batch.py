"""Collect the rows that formats yield, across many small files, and convert them to Arrow a column at a time."""

from collections.abc import Container, Iterable, Mapping, Sequence
from functools import cache
from itertools import compress, pairwise, repeat
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from webmcp_stats.dataset.conform import (
    MIXED,
    TEXT,
    BadValue,
    Orders,
    Values,
    common_schema,
    conform,
    merged_orders,
    widened,
    with_column,
    with_orders,
)
from webmcp_stats.errors import DataError
from webmcp_stats.loading.assembling import read_as
from webmcp_stats.loading.assembling.meanings import with_own_meanings
from webmcp_stats.loading.assembling.origins import DATAFRAME, DATASET, FILE, RUN, Origin
from webmcp_stats.loading.assembling.run_labels import label_rows
from webmcp_stats.loading.assembling.totals import reconcile
from webmcp_stats.loading.files.field_names import ours
from webmcp_stats.loading.files.protocol import Columns, Note, Row, Run
from webmcp_stats.loading.finding.sources import READ, Source
from webmcp_stats.loading.logs.credentials import is_secret_name, redacted
from webmcp_stats.loading.own_files.structure import too_many_fields
from webmcp_stats.parsing import limits
from webmcp_stats.parsing.record_fields import Record
from webmcp_stats.schema import TABLES


class UntypedRows:
    """Takes rows as dicts or as columns, and gives them all back as columns.

    Only the values are kept. Thousands of waiting dicts would keep Python's garbage collector busy.
    """

    def __init__(self) -> None:
        self.size = 0
        self._values: list[Any] = []  # row after row
        self._names: tuple[str, ...] | None = None  # of the last row
        self._groups: list[tuple[int, tuple[str, ...]]] = []  # the first row and the names of each group of like rows
        self._by_column: set[int] = set()  # the first rows of the groups whose values are column after column

    def extend(self, rows: Iterable[Record]) -> None:
        for row in rows:
            if (names := tuple(row)) != self._names:
                self._names = names
                self._groups.append((self.size, names))
            self._values += row.values()
            self.size += 1

    def extend_columns(self, columns: Mapping[str, list[Any]], size: int) -> None:
        names = tuple(columns)
        if size > 1 or names != self._names:
            self._groups.append((self.size, names))
            self._names = names
        if size > 1:
            self._by_column.add(self.size)
            self._names = None  # no other row can join this group
        for values in columns.values():
            self._values += values
        self.size += size

    def columns(self) -> dict[str, list[Any]]:
        """Return the columns in the order first seen, with None where a row lacks the field."""
        all_names = dict.fromkeys(name for _, names in self._groups for name in names)
        if len(all_names) > limits.COLUMNS:
            raise too_many_fields()
        columns: dict[str, list[Any]] = {name: [None] * self.size for name in all_names}
        last_value = 0
        for (start, names), (end, _) in pairwise([*self._groups, (self.size, ())]):
            first_value, last_value = last_value, last_value + (end - start) * len(names)
            row_step, column_step = (1, end - start) if start in self._by_column else (len(names), 1)
            for index, name in enumerate(names):
                first = first_value + index * column_step
                columns[name][start:end] = self._values[first : first + (end - start) * row_step : row_step]
        return columns


ROW_TABLES = tuple(table for table in TABLES if table != "sources")
_RUNS_AT_ONCE, _RUNS_RECONCILED = 2_500, 1 << 15
_SMALL_CHUNK = 500  # rows
_Ints = NDArray[np.intp]


class Batch(NamedTuple):
    """The typed rows of some files.

    The column `FILE` gives each row's place in `sources`. Until run ids are final, the column `RUN` gives the
    row in `runs` that a call, a turn, a message or a tool belongs to.
    """

    sources: list[Source]
    tables: dict[str, pa.Table]


class _Waiting(UntypedRows):
    """Rows that have no types yet, and where each came from."""

    def __init__(self) -> None:
        super().__init__()
        self.origins: list[int] = []  # three numbers for each row: its file, its record there, and its run or -1

    def add(self, rows: Sequence[Record], origin: tuple[int, int, int]) -> None:
        self.extend(rows)
        self.origins += origin * len(rows)


class BatchBuilder:
    """Takes the items of one file after another, and converts their rows a few thousand at a time."""

    def __init__(self) -> None:
        self.origins: list[Origin] = []  # an item belongs to the last of these
        self._waiting = {table: _Waiting() for table in ROW_TABLES}
        self._typed: dict[str, list[pa.Table]] = {table: [] for table in ROW_TABLES}
        self._run_count = 0
        self._first_of_latest_runs = 0

    def add_run(self, run: Run, number: int) -> None:
        origin = (len(self.origins) - 1, number, self._run_count)
        self._run_count += 1
        if run.calls:
            self._waiting["calls"].add(run.calls, origin)
        if run.turns:
            self._waiting["turns"].add(run.turns, origin)
        if run.messages:
            self._waiting["messages"].add(run.messages, origin)
        if run.tools:
            self._waiting["tools"].add(run.tools, origin)
        self._waiting["runs"].add((run.fields,), origin)
        if self._waiting["runs"].size >= _RUNS_AT_ONCE:
            self._give_types()

    def add_row(self, row: Row, number: int) -> None:
        if row.table not in ("payloads", "tools"):
            raise DataError(f"its format gave a Row of {row.table!r}. A Row is of 'payloads' or 'tools'.")
        self._waiting[row.table].add((row.fields,), (len(self.origins) - 1, number, -1))

    def add_columns(self, item: Columns, size: int) -> None:
        """Add many rows. Lists that come with the numbers of their records wait with the rows of other files."""
        table, file, first = item.table, len(self.origins) - 1, self._first_of_latest_runs
        if table == "runs":
            first = self._first_of_latest_runs = self._run_count
            self._run_count += size
        if item.numbers is not None:
            runs = range(size) if table == "runs" else repeat(-1 - first) if item.runs is None else item.runs
            waiting = self._waiting[table]
            waiting.extend_columns(item.values, size)
            for number, run in zip(item.numbers, runs, strict=False):
                waiting.origins += (file, number, first + run)
            if table == "runs" and waiting.size >= _RUNS_AT_ONCE:
                self._give_types()
            return
        self._give_types()  # rows keep their order
        rows = conform(table, item.values, size)
        if table == "runs":
            run = pa.array(np.arange(first, first + size))
        elif item.runs is not None:
            run = pa.array(np.asarray(item.runs, np.int64) + first)
            if "position" in TABLES[table] and "position" not in item.values:
                rows = with_column(rows, "position", pa.array(_positions(np.asarray(run))))
        elif "run_id" in TABLES[table] and self._typed["runs"]:
            ids = self._typed["runs"][-1]
            ids = ids.select(["run_id", RUN]).filter(pc.equal(ids[FILE], file))
            run = ids[RUN].take(pc.index_in(rows["run_id"], ids["run_id"].combine_chunks(), skip_nulls=True))
        else:
            run = pa.nulls(size, pa.int64())
        self._typed[table].append(rows.append_column(FILE, pa.repeat(file, size)).append_column(RUN, run))

    def _give_types(self) -> None:
        typed = {table: self._typed_rows(table, rows) for table, rows in self._waiting.items() if rows.size}
        for table, rows in typed.items():
            self._typed[table].append(rows)
            self._waiting[table] = _Waiting()

    def _typed_rows(self, table: str, waiting: _Waiting) -> pa.Table:
        """Convert waiting rows. A file with a value that does not fit its column fails, and its rows are left out."""
        file, number, run = np.array(waiting.origins, np.intp).reshape(-1, 3).T
        while True:
            failed = [index for index in range(file[0], file[-1] + 1) if self.origins[index].source.status != READ]
            kept = ~np.isin(file, failed)
            columns: dict[str, Values] = waiting.columns()
            if failed:
                columns = {name: list(compress(values, kept)) for name, values in columns.items()}
            if "position" in TABLES[table]:
                columns["position"] = pa.array(_positions(run[kept]))
            try:
                rows = conform(table, columns, int(kept.sum()))
            except BadValue as bad:
                for row, problem in zip(np.flatnonzero(kept)[list(bad.problems)], bad.problems.values(), strict=True):
                    self.origins[file[row]].blame(number[row], bad.column, problem)
            else:
                rows = rows.append_column(FILE, pa.array(file[kept]))
                return rows.append_column(RUN, pa.array(run[kept], mask=run[kept] < 0))

    def finish(self) -> Batch:
        """Reconcile the totals of the rows, label them, and redact their secrets."""
        self._give_types()
        sources = [origin.source for origin in self.origins]
        tables = {table: _joined(table, pieces) for table, pieces in self._typed.items()}
        tables = of_files(tables, np.array([source.status == READ for source in sources]))
        mixed = {table: {field.name for field in rows.schema if field.metadata} for table, rows in tables.items()}
        # Data in memory comes in a batch of its own. A Dataset has been reconciled, and a DataFrame is the user's.
        format = sources[0].format
        if format != DATASET:
            tables["runs"] = with_own_meanings(tables["runs"], self.origins)
        filled = read_as.filled_columns(tables["runs"], tables["turns"], len(sources))
        if format != DATASET:
            tables["runs"], tables["turns"] = _reconciled(tables["runs"], tables["turns"], sources)
        tables = label_rows(tables, self.origins)
        read_as.describe(self.origins, filled)
        for table, rows in tables.items():
            if self._typed[table] or table == "runs":  # the other tables have no rows and no extra columns
                if format not in (DATASET, DATAFRAME):
                    rows = _without_secrets(table, rows, sources)
                tables[table] = without_empty_extras(table, _marked_as_mixed(rows, mixed[table]))
        orders = merged_orders(map(_orders_by_column, self.origins))
        return Batch(sources, tables | {"runs": with_orders(tables["runs"], orders)})


def _orders_by_column(origin: Origin) -> Orders:
    """Put the orders of a source's categorical fields under the names of the columns that those fields fill."""
    if not origin.orders or origin.file is None:
        return {}
    renamed = {name: origin.orders[field] for name, field in origin.file.field_names.items() if field in origin.orders}
    return {ours(name) or name: labels for name, labels in origin.orders.items()} | renamed


def _marked_as_mixed(rows: pa.Table, names: Container[str]) -> pa.Table:
    """Mark again the columns that are text only because they held several types. The next ingest looks for the mark."""
    fields = [field.with_metadata(MIXED) if field.name in names else field for field in rows.schema]
    return pa.table(rows.columns, schema=pa.schema(fields))


def _positions(run: _Ints) -> _Ints:
    """Number the rows of each run from 1, in their order."""
    order = np.argsort(run, kind="stable")
    starts = np.flatnonzero(np.diff(run[order], prepend=-2))
    positions = np.empty_like(run)
    positions[order] = np.arange(1, len(run) + 1) - np.repeat(starts, np.diff(starts, append=len(run)))
    return positions


def _joined(table: str, pieces: list[pa.Table]) -> pa.Table:
    if not pieces:
        return _empty(table)
    schema = common_schema(piece.schema for piece in pieces)
    rows = pa.concat_tables(widened(piece, schema) for piece in pieces)
    # Every later step pays for each chunk, so the rows of many small tables are copied into one.
    return rows.combine_chunks() if len(pieces) > 1 + len(rows) // _SMALL_CHUNK else rows


@cache
def _empty(table: str) -> pa.Table:
    none = pa.array([], pa.int64())
    return conform(table, {FILE: none, RUN: none}, 0)


def of_files(tables: dict[str, pa.Table], is_kept: NDArray[np.bool_]) -> dict[str, pa.Table]:
    """Keep the rows of some files of a batch, and close the gaps that the others leave in the numbers of the runs."""
    if is_kept.all():
        return tables
    tables = {table: rows.filter(is_kept[np.asarray(rows[FILE])]) for table, rows in tables.items()}
    numbers = tables["runs"][RUN].combine_chunks()
    return {
        table: with_column(rows, RUN, pc.index_in(rows[RUN], numbers).cast(pa.int64()))
        for table, rows in tables.items()
    }


def _reconciled(runs: pa.Table, turns: pa.Table, sources: list[Source]) -> tuple[pa.Table, pa.Table]:
    """Reconcile a slice of the runs at a time, which keeps the many intermediate arrays small."""
    run_of_turn, slices, doubts = np.asarray(turns[RUN]), [], list[tuple[int, Note]]()
    for start in range(0, max(len(runs), 1), _RUNS_RECONCILED):
        is_here = (run_of_turn >= start) & (run_of_turn < start + _RUNS_RECONCILED)
        own_turns = turns if is_here.all() else turns.filter(is_here)
        *tables, found = reconcile(runs.slice(start, _RUNS_RECONCILED), own_turns, run_of_turn[is_here] - start)
        slices.append(tables)
        doubts += [(start + row, note) for row, note in found]
    _note_doubts(doubts, runs, sources)
    return _joined("runs", [each[0] for each in slices]), _joined("turns", [each[1] for each in slices])


def _note_doubts(doubts: list[tuple[int, Note]], runs: pa.Table, sources: list[Source]) -> None:
    by_file: dict[int, list[Note]] = {}
    for index, (_, note) in zip(np.asarray(runs[FILE])[[row for row, _ in doubts]].tolist(), doubts, strict=True):
        by_file.setdefault(index, []).append(note)
    for index, notes in by_file.items():
        more = f" (this is one of {len(notes):,} runs in it with a problem of this kind)" if len(notes) > 1 else ""
        sources[index].add(Note(f"in a run, {notes[0].text}{more}", any(note.warns for note in notes)))


def _without_secrets(table: str, rows: pa.Table, sources: list[Source]) -> pa.Table:
    for name, texts in zip(rows.column_names, rows.columns, strict=True):
        if texts.type == pa.int64() and is_secret_name(name):  # a password of digits
            texts = texts.cast(TEXT)
        if texts.type == TEXT and texts.null_count < len(rows) and (clean := redacted(table, name, texts)) is not texts:
            for index in pc.unique(rows[FILE].filter(pc.not_equal(clean, texts))).to_pylist():
                sources[index].add(Note(f"a key or a password in {name!r} was redacted", warns=True))
            rows = with_column(rows, name, clean)
    return rows


def without_empty_extras(table: str, rows: pa.Table) -> pa.Table:
    """Drop the user's own columns that are empty, so that a field that is never filled adds no column."""
    always = {*TABLES[table], FILE, RUN}
    return rows.select([name for name in rows.column_names if name in always or rows[name].null_count < len(rows)])
