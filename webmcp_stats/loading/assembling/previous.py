"""Take the rows of unchanged files from the store that an earlier ingest wrote, in place of reading them again."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from webmcp_stats.dataset.conform import TEXT
from webmcp_stats.dataset.store import STAMPS, Store, is_store
from webmcp_stats.errors import DataError
from webmcp_stats.loading.assembling.batch import ROW_TABLES, Batch, without_empty_extras
from webmcp_stats.loading.assembling.origins import FILE, RUN
from webmcp_stats.loading.files.file import File
from webmcp_stats.loading.finding.discovery import Found
from webmcp_stats.loading.finding.sources import ERROR, Source
from webmcp_stats.schema import TABLES

_TEXTS = pa.list_(TEXT)
_REMEMBERED = {
    "stamp": TEXT,
    "consulted": _TEXTS,
    "mapped": _TEXTS,
    "layout": TEXT,
    "is_named": pa.bool_(),
    "is_unmeasured": pa.bool_(),
    "ids": pa.int8(),
    "place": _TEXTS,
    "has_folder_as_suite": pa.bool_(),
    "is_as_read": pa.bool_(),
}


def stamps_table(sources: list[Source], counts: NDArray[np.intp], recipe: bytes) -> pa.Table:
    """Make the table of what the next ingest needs to know about each file. `counts` are its rows in each table."""
    columns = {name: [getattr(source, name) for source in sources] for name in _REMEMBERED}
    schema = pa.schema(_REMEMBERED | {"counts": pa.list_(pa.int64())}, {b"recipe": recipe})
    return pa.table(columns | {"counts": counts.tolist()}, schema)


class _Cursor:
    """Reads a stored table once from start to end, holding one row group at a time."""

    def __init__(self, store: Store, table: str) -> None:
        self._chunks: Iterator[pa.Table] = store.chunks(table)
        self._chunk, self._start = store.schemas[table].empty_table(), 0

    def take(self, positions: NDArray[np.intp]) -> pa.Table:
        pieces = [self._chunk.take(positions[:0])]
        while len(positions):
            while positions[0] >= self._start + len(self._chunk):
                self._start, self._chunk = self._start + len(self._chunk), next(self._chunks)
            here, positions = np.split(positions, [np.searchsorted(positions, self._start + len(self._chunk))])
            pieces.append(self._chunk.take(here - self._start))
        return pa.concat_tables(pieces)


class PreviousIngest:
    """A store that this release wrote with the same options. It supplies the rows of the files that are unchanged."""

    def __init__(self, store: Store, found: list[Found]) -> None:
        self._sources, self._stamps = store.read("sources", list(TABLES["sources"])), store.read(STAMPS)
        self._counts = np.asarray(self._stamps["counts"].combine_chunks().flatten()).reshape(-1, len(ROW_TABLES))
        self._starts = np.cumsum(self._counts, axis=0) - self._counts
        self._cursors = {table: _Cursor(store, table) for table in ROW_TABLES}
        paths, statuses, reasons = (self._sources[name].to_pylist() for name in ("path", "status", "reason"))
        stamps, consulted, is_as_read = (
            self._stamps[name].to_pylist() for name in ("stamp", "consulted", "is_as_read")
        )
        positions, latest = {path: position for position, path in enumerate(paths)}, -1
        self._reusable: dict[str, int] = {}
        self.is_current = [item.path for item in found] == paths and ERROR not in statuses
        for item in found:
            position = positions.get(item.path, -1)
            if isinstance(item, Source):
                self.is_current = self.is_current and item.reason == reasons[position]
            elif (
                not isinstance(item, File) or position < 0 or _stamp_now(item, consulted[position]) != stamps[position]
            ):
                self.is_current = False
            # The cursors only go forwards, so a file that has moved up the list is read again.
            elif position > latest and is_as_read[position] and statuses[position] != ERROR:
                self._reusable[item.path] = latest = position
        # A column that became text because of one file must get its type back if that file is gone.
        has_mixed = any(field.metadata for table in ROW_TABLES for field in store.schemas[table])
        if has_mixed and len(self._reusable) < sum(map(bool, stamps)):
            self._reusable.clear()

    @classmethod
    def at(cls, destination: Path, found: list[Found], recipe: bytes) -> "PreviousIngest | None":
        """Open the store at the destination, or return None if it is absent, damaged or made with other options."""
        with suppress(DataError):
            store = Store(destination) if is_store(destination) else None
            if store and STAMPS in store.schemas and store.schemas[STAMPS].metadata[b"recipe"] == recipe:
                store.verify()
                return cls(store, found)
        return None

    def has(self, item: Found) -> bool:
        return item.path in self._reusable

    def batch(self, files: list[Found]) -> Batch:
        positions = np.array([self._reusable[file.path] for file in files])
        described, remembered = (
            each.take(positions).to_pylist() for each in (self._sources, self._stamps.select(list(_REMEMBERED)))
        )
        tables = {}
        for index, (table, cursor) in enumerate(self._cursors.items()):
            sizes = self._counts[positions, index]
            rows = cursor.take(
                np.arange(sizes.sum()) + np.repeat(self._starts[positions, index] - np.cumsum(sizes) + sizes, sizes)
            )
            tables[table] = without_empty_extras(table, rows).append_column(
                FILE, pa.array(np.repeat(np.arange(len(files)), sizes))
            )
        run_ids = tables["runs"]["run_id"].combine_chunks()
        for table, rows in tables.items():
            run = pc.index_in(rows["run_id"], run_ids) if "run_id" in TABLES[table] else pa.nulls(len(rows))
            tables[table] = rows.append_column(RUN, run.cast(pa.int64()))
        return Batch([Source(**first, **second) for first, second in zip(described, remembered, strict=True)], tables)


def _stamp_now(file: File, consulted: list[str]) -> str | None:
    try:
        for pattern in consulted:
            file.siblings(pattern)
        return file.full_stamp(file.stamp())
    except OSError:
        return None
    finally:
        file.consulted.clear()
