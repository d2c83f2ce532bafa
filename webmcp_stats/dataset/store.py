"""A Dataset on disk: a folder with one Parquet file per table, and a manifest with their checksums."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from webmcp_stats.dataset.atomic import replacing
from webmcp_stats.dataset.conform import ARROW_TYPES, widened
from webmcp_stats.errors import DataError
from webmcp_stats.schema import TABLES

MANIFEST = "webmcp-stats.json"
FORMAT_VERSION = 1
STAMPS = "stamps"  # what `ingest` remembers of each file, to tell whether it has changed
_FORMAT = "webmcp-stats-store"
# A store has a file for this table only if the table has rows. Release 0.3.0 reads the other tables and ignores it.
_OPTIONAL_TABLE = "messages"
_NO_MESSAGES = pa.schema({name: ARROW_TYPES[column.kind] for name, column in TABLES[_OPTIONAL_TABLE].items()})
_REQUIRED_TABLES = [table for table in TABLES if table != _OPTIONAL_TABLE]
_REPLACEABLE = {MANIFEST, f"{STAMPS}.parquet", ".DS_Store", "Thumbs.db", "desktop.ini"}
_LONG_TEXT = {"result", "final_response", "text"}
_ROW_GROUP_BYTES = 32 << 20
_ALWAYS_HASHED_BYTES = 1 << 20


def is_store(folder: Path) -> bool:
    """Whether the folder is a store or the remains of one."""
    return (folder / MANIFEST).exists() or all((folder / f"{table}.parquet").exists() for table in _REQUIRED_TABLES)


class Store:
    """Reads a store as it was when it was opened. No file is kept open, so the folder can be replaced."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        while True:
            self._entries = _read_manifest(self.folder)
            self._stamps = {table: _stamp(self._path(table)) for table in self._entries}
            try:
                self.schemas = {table: self._schema(table) for table in {**TABLES, **self._entries}}
            except DataError:
                if _read_manifest(self.folder) == self._entries:
                    raise
            if _read_manifest(self.folder) == self._entries:  # else a writer got in between
                break

    def _schema(self, table: str) -> pa.Schema:
        if table not in self._entries:
            return _NO_MESSAGES
        with self._opened(table) as file:
            schema = file.schema_arrow
        # A column that the schema gained after the store was written reads as unknown.
        for name, column in TABLES.get(table, {}).items():
            if name not in schema.names:
                schema = schema.append(pa.field(name, ARROW_TYPES[column.kind]))
        return schema

    def read(self, table: str, columns: list[str] | None = None) -> pa.Table:
        schema = self.schemas[table]
        if table not in self._entries:
            return schema.empty_table().select(schema.names if columns is None else columns)
        with self._opened(table, is_read_whole=columns is None) as file:
            # Older releases of pyarrow cannot read a file that has no row group.
            rows = file.read(columns) if file.num_row_groups else schema.empty_table()
            if len(rows) != self._entries[table]["rows"]:
                raise ValueError("rows are missing")
        return widened(rows, schema if columns is None else pa.schema(map(schema.field, columns), schema.metadata))

    def chunks(self, table: str) -> Iterator[pa.Table]:
        if table not in self._entries:
            return
        with self._opened(table, is_read_whole=True) as file:
            for group in range(file.num_row_groups):
                yield widened(file.read_row_group(group), self.schemas[table])

    def first_row(self, table: str) -> pa.Table:
        if table not in self._entries:
            return self.read(table)
        with self._opened(table) as file:
            batch = next(file.iter_batches(1), None) if file.num_row_groups else None
            rows = pa.Table.from_batches([] if batch is None else [batch], file.schema_arrow)
        return widened(rows, self.schemas[table])

    def verify(self) -> None:
        for table in self._entries:
            with self._opened(table, is_read_whole=True):
                pass

    def _path(self, table: str) -> Path:
        return self.folder / f"{table}.parquet"

    @contextmanager
    def _opened(self, table: str, is_read_whole: bool = False) -> Iterator[pq.ParquetFile]:
        """Open and verify a table. If only some columns of a large file are read, only their pages are verified."""
        entry = self._entries[table]
        try:
            with self._path(table).open("rb") as file:
                is_replaced = _stamp(file.fileno()) != self._stamps[table]
                is_hashed = is_replaced or is_read_whole or file.seek(0, os.SEEK_END) < _ALWAYS_HASHED_BYTES
                if (is_hashed and _digest(file) != entry["sha256"]) or _footer_digest(file) != entry["footer_sha256"]:
                    if is_replaced:
                        raise DataError(f"{self.folder} has changed since it was opened. Load it again.")
                    raise ValueError("it is not the file that was saved")
                yield pq.ParquetFile(file, page_checksum_verification=True)
        except (DataError, MemoryError, PermissionError):
            raise
        except (OSError, ValueError, KeyError, pa.ArrowException) as error:
            cause = "it is missing" if isinstance(error, FileNotFoundError) else str(error).strip()
            raise _damaged(self.folder, f"{table}.parquet", cause) from None


def _damaged(folder: Path, name: str, cause: str) -> DataError:
    return DataError(f"The store {folder} is damaged: {name}: {cause}. Restore it, or delete it and ingest again.")


def _stamp(file: Path | int) -> tuple[int, int, int] | None:
    try:
        status = os.stat(file)  # noqa: PTH116 (it may be a descriptor)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def _digest(file: Any) -> str:
    file.seek(0)
    return hashlib.file_digest(file, "sha256").hexdigest()


def _footer_digest(file: Any) -> str:
    """Hash the footer, which Parquet's own checksums leave out. The file ends with the footer's length."""
    end = file.seek(0, os.SEEK_END)
    file.seek(max(end - 8, 0))
    file.seek(max(end - 8 - int.from_bytes(file.read(4), "little"), 0))
    return hashlib.sha256(file.read(_ROW_GROUP_BYTES)).hexdigest()


def _read_manifest(folder: Path) -> dict[str, dict[str, Any]]:
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["format"] != _FORMAT:
            raise ValueError
        if manifest["version"] <= FORMAT_VERSION:
            tables = manifest["tables"]
            return {
                name: dict(tables[name]) for name in (*TABLES, STAMPS) if name in _REQUIRED_TABLES or name in tables
            }
    except FileNotFoundError:
        raise _damaged(folder, MANIFEST, "it is missing") from None
    except (ValueError, KeyError, TypeError, RecursionError):
        raise _damaged(folder, MANIFEST, "it is not a store's manifest") from None
    raise DataError(
        f"{folder} is a store of format version {manifest['version']}, from a newer release; "
        f"this one reads up to version {FORMAT_VERSION}. Upgrade webmcp-stats."
    )


def _check_replaceable(folder: Path) -> None:
    for _ in range(5):  # another writer's swap can make a sound store look broken for an instant
        with suppress(DataError, OSError):
            return _check_contents(folder)
    return _check_contents(folder)


def _check_contents(folder: Path) -> None:
    if not folder.exists():
        return
    names = {path.name for path in folder.iterdir()} if folder.is_dir() else None
    if names is None or (names and MANIFEST not in names):
        raise DataError(f"{folder} exists and is not a store, so it was left alone. Choose another path.")
    own = {f"{table}.parquet" for table in _read_manifest(folder)} if names else set()
    if foreign := sorted(names - own - _REPLACEABLE):
        raise DataError(f"The store {folder} also holds {foreign[0]}, which saving would delete. Move it out first.")
    if not os.access(folder, os.W_OK):
        raise PermissionError("it is read-only")


class Writer:
    """Adds tables to a store that is being made. `scratch` is a folder that is deleted afterwards."""

    def __init__(self, folder: Path, destination: Path) -> None:
        self._folder, self.destination = folder, destination
        self.scratch = folder.parent
        self.entries: dict[str, dict[str, Any]] = {}

    def write(self, tables: Mapping[str, tuple[pa.Schema, Iterable[pa.Table]]]) -> None:
        """Write tables two at a time, since Arrow uses one core for each."""
        with ThreadPoolExecutor(2) as threads:
            list(threads.map(lambda table: self._write(table, *tables[table]), tables))

    def _write(self, table: str, schema: pa.Schema, chunks: Iterable[pa.Table]) -> None:
        groups = _row_groups(chunks)
        if table == _OPTIONAL_TABLE:
            if (first := next(groups, None)) is None:
                return
            groups = chain([first], groups)
        short = [name for name in schema.names if name not in _LONG_TEXT]
        options = {"use_dictionary": True, "write_statistics": short, "write_page_checksum": True}
        rows = 0
        with (self._folder / f"{table}.parquet").open("wb+") as file:
            with pq.ParquetWriter(file, schema, compression="zstd", **options) as writer:
                for group in groups:
                    writer.write_table(group)
                    rows += len(group)
            self.entries[table] = {
                "rows": rows,
                "sha256": _digest(file),
                "footer_sha256": _footer_digest(file),
            }


def _row_groups(chunks: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Regroup into pieces that are big enough to read fast and small enough to read one at a time."""
    waiting: list[pa.Table] = []
    size = 0
    for chunk in filter(len, chunks):
        row_bytes = max(chunk.nbytes // len(chunk), 1)
        step = max(_ROW_GROUP_BYTES // row_bytes, 1)
        for start in range(0, len(chunk), step):
            waiting.append(chunk.slice(start, step))
            size += row_bytes * len(waiting[-1])
            if size > _ROW_GROUP_BYTES // 2:
                yield pa.concat_tables(waiting)
                waiting, size = [], 0
    if waiting:
        yield pa.concat_tables(waiting)


@contextmanager
def writing(destination: str | os.PathLike[str]) -> Iterator[Writer]:
    """Make a store, which replaces the one at the destination only once it is whole and has tables."""
    folder = Path(destination).expanduser().resolve()
    try:
        _check_replaceable(folder)
        with replacing(folder) as staged:
            writer = Writer(staged, folder)
            yield writer
            if writer.entries:
                manifest = {"format": _FORMAT, "version": FORMAT_VERSION, "tables": writer.entries}
                (staged / MANIFEST).write_bytes(json.dumps(manifest, indent=2, sort_keys=True).encode() + b"\n")
                _check_replaceable(folder)
    except OSError as error:
        raise DataError(f"Cannot write {folder}: {error.strerror or error}. Nothing there was changed.") from None
