"""Hold a Dataset's tables, hand them out as DataFrames, and keep them in agreement when the user edits one."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self, overload

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from webmcp_stats.dataset.backing import DEPENDENT_TABLES, Backing, Removed, link_columns
from webmcp_stats.dataset.conform import from_frame, to_frame
from webmcp_stats.dataset.store import Store, writing
from webmcp_stats.errors import DataError, check_choice
from webmcp_stats.schema import TABLES

# The history is kept in the metadata of `sources`, so it is saved with that table.
_HISTORY = b"webmcp_stats.history"


class _TableAttribute:
    """An attribute that gives a table as a DataFrame, which the user may edit or replace."""

    def __init__(self, description: str) -> None:
        self.__doc__ = description

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    @overload
    def __get__(self, tables: None, owner: type) -> Self: ...
    @overload
    def __get__(self, tables: "Tables", owner: type) -> pd.DataFrame: ...
    def __get__(self, tables: "Tables | None", owner: type) -> pd.DataFrame | Self:
        if tables is None:
            return self
        if self._name not in tables._frames:
            tables._frames[self._name] = to_frame(tables._backing.read(self._name))
        return tables._current_frame(self._name)

    def __set__(self, tables: "Tables", frame: pd.DataFrame) -> None:
        if not isinstance(frame, pd.DataFrame):
            raise DataError(f"`{self._name}` should be a DataFrame, not {type(frame).__name__}.")
        self.__get__(tables, type(tables))  # sets aside the rows of removed runs, which the new frame cannot have
        tables._frames[self._name] = frame


class Tables:
    """The tables of a Dataset. Each becomes a DataFrame only when it is asked for.

    The user may edit a DataFrame once it has been returned, so from then on it replaces its table. The rows of runs
    that the user removed from `runs` are set aside in the other tables, and come back if the runs do.
    """

    runs = _TableAttribute("One row per attempt at a task.")
    calls = _TableAttribute("One row per tool call.")
    turns = _TableAttribute("One row per model call, where the log has them.")
    messages = _TableAttribute("One row per message of a run's conversation, where the log has it.")
    payloads = _TableAttribute("One row per tool response that was measured outside any run.")
    tools = _TableAttribute("One row per tool offered on a page or in a run.")
    sources = _TableAttribute("One row per file seen: its hash, and whether it was read or why not.")

    def __init__(self, backing: Backing) -> None:
        self._backing = backing
        self._frames: dict[str, pd.DataFrame] = {}
        self._set_aside: dict[str, pd.DataFrame] = {}

    @classmethod
    def _over(cls, backing: Backing | Store | Mapping[str, pa.Table]) -> Self:
        """Wrap a store, or Arrow tables that already conform."""
        if not isinstance(backing, Backing):
            backing = Backing({}, backing) if isinstance(backing, Store) else Backing(backing)
        tables = cls.__new__(cls)
        Tables.__init__(tables, backing)
        return tables

    @property
    def history(self) -> list[dict[str, Any]]:
        """What `join`, `derive`, `relabel`, `where` and `price` did to make this Dataset, in order.

        Each entry has the method's name in ``step``, a ``summary`` in sentences, and the step's own figures.
        """
        metadata = self._backing.schema("sources").metadata or {}
        return list(json.loads(metadata.get(_HISTORY, "[]")))

    def columns(self, table: str) -> list[str]:
        """The names of a table's columns, without reading it.

        Examples
        --------
        >>> import webmcp_stats as ws
        >>> ws.example().columns("turns")[:2]
        ['run_id', 'position']
        """
        check_choice("table", table, TABLES)
        return list(self._frames[table].columns if table in self._frames else self._backing.schema(table).names)

    def read(self, table: str, names: Iterable[str]) -> pd.DataFrame:
        """Some columns of a table. From a store, only those are read from disk.

        Examples
        --------
        >>> import webmcp_stats as ws
        >>> ws.example().read("runs", ["tokens"]).head(1)
           tokens
        0   14264
        """
        wanted, known = list(dict.fromkeys(names)), self.columns(table)
        for name in wanted:
            check_choice("column", name, known)
        if table in self._frames:
            return self._current_frame(table)[wanted]
        removed = self._removed() if table in DEPENDENT_TABLES else Removed()
        keys = link_columns(table) if removed else []
        rows = self._backing.read(table, list(dict.fromkeys(wanted + keys)) or known[:1])
        return to_frame(Backing({table: rows}).without(removed).read(table))[wanted]

    def head(self, table: str) -> pd.DataFrame:
        """The first row of a table, which shows its types without reading the rest.

        Examples
        --------
        >>> import webmcp_stats as ws
        >>> ws.example().head("runs")["tokens"].dtype
        Int64Dtype()
        """
        check_choice("table", table, TABLES)
        if table in self._frames:
            return self._current_frame(table).head(1)
        return to_frame(self._backing.without(self._removed()).first_row(table))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a store: a folder with one Parquet file per table, which `load`, pandas and DuckDB read.

        An earlier store at the path is replaced only once the new one is whole. Anything else there is
        left alone, with an error.

        Examples
        --------
        >>> import tempfile
        >>> import webmcp_stats as ws
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     ws.example().save(f"{folder}/store")
        ...     len(pd.read_parquet(f"{folder}/store/runs.parquet"))
        135
        """
        saved = self._snapshot()
        with writing(path) as writer:
            writer.write({table: (saved.schema(table), saved.chunks(table)) for table in TABLES})
        if saved.store is not None and saved.store.folder == writer.destination:
            self._backing, self._set_aside = Backing({}, Store(writer.destination)), {}

    def _arrow(self, table: str) -> tuple[pa.Schema, Iterable[pa.Table]]:
        """Return a table's schema and its current rows, in pieces."""
        snapshot = self._snapshot()
        return snapshot.schema(table), snapshot.chunks(table)

    def _rows_of(self, table: str, run_ids: Sequence[str]) -> list[dict[str, Any]]:
        """Return the rows of some runs, without their unknown values. A store is searched one piece at a time."""
        if table in self._frames:
            frame = self._current_frame(table)
            pieces: Iterable[pa.Table] = [from_frame(table, frame[_run_ids(frame).astype("string").isin(run_ids)])]
        else:
            wanted = pa.array(run_ids, pa.large_string())
            pieces = (piece.filter(pc.is_in(piece["run_id"], wanted)) for piece in self._backing.chunks(table))
        rows = (row for piece in pieces for row in piece.to_pylist())
        return [{name: value for name, value in row.items() if value is not None} for row in rows]

    def _snapshot(self, also_removed: Removed | None = None) -> Backing:
        """Return every table in its current state. Later edits to the DataFrames do not affect the result."""
        edited = {table: from_frame(table, self._current_frame(table)) for table in self._frames}
        snapshot = self._backing.replacing(edited).without(self._removed() | (also_removed or Removed()))
        return with_history(snapshot, self.history)

    def _removed(self) -> Removed:
        """Find the runs and conditions that the user has removed by editing `runs`."""
        if "runs" not in self._frames:
            return Removed()
        before = to_frame(self._backing.read("runs", ["run_id", "condition"]))
        return _removed_between(before, _run_ids(self._frames["runs"]))

    def _current_frame(self, table: str) -> pd.DataFrame:
        """Return the user's DataFrame without the rows of removed runs. If it has none, this is the same object."""
        frame = self._frames[table]
        if table not in DEPENDENT_TABLES or not set(link_columns(table)) & set(frame.columns):
            return frame
        removed, aside = self._removed(), self._set_aside.get(table, frame.head(0))
        if not removed and aside.empty:
            return frame

        def is_removed(rows: pd.DataFrame) -> Any:
            keys = rows.reindex(columns=link_columns(table)).astype("string")
            return removed.covers(pa.Table.from_pandas(keys, preserve_index=False)).to_numpy()

        if is_removed(frame).any() or not is_removed(aside).all():
            whole = pd.concat([frame, aside]).sort_index(kind="stable") if len(aside) else frame
            leaves = is_removed(whole)
            self._frames[table], self._set_aside[table] = whole[~leaves].copy(), whole[leaves]
        return self._frames[table]


def _run_ids(frame: pd.DataFrame) -> "pd.Series[Any]":
    """Return the run ids, which the user may have made the index or have dropped."""
    if "run_id" in frame.index.names and "run_id" not in frame:
        return pd.Series(frame.index.get_level_values("run_id"), frame.index)
    return frame["run_id"] if "run_id" in frame else pd.Series(None, frame.index, "string")


def _removed_between(before: pd.DataFrame, ids_after: "pd.Series[Any]") -> Removed:
    """Find the runs of `before` that are gone, and the conditions that have no runs left."""
    ids_before, ids_after = before["run_id"], ids_after.astype(before["run_id"].dtype)
    if ids_before.array.equals(ids_after.array):
        return Removed()
    is_gone, is_new = ~_is_in(ids_before, ids_after), ~_is_in(ids_after, ids_before)
    if is_new.any() and (is_new.all() or len(ids_after) == len(ids_before)):
        return Removed()  # the ids were rewritten, and the user may be about to rewrite them in the other tables
    return removal(before, is_gone)


def removal(runs: pd.DataFrame, is_gone: Any) -> Removed:
    """Return the ids and conditions that occur only among the runs that are gone."""

    def only_of_gone(values: "pd.Series[Any]") -> frozenset[str]:
        return frozenset(values[~_is_in(values, values[~is_gone])].dropna().tolist())

    return Removed(only_of_gone(runs["run_id"]), only_of_gone(runs["condition"]))


def _is_in(values: "pd.Series[Any]", others: "pd.Series[Any]") -> Any:
    """Like `Series.isin`, which is slow for Arrow text because it converts one value at a time."""
    return pc.is_in(*(pa.array(each.astype("string"), pa.large_string()) for each in (values, others))).to_numpy(
        zero_copy_only=False
    )


def with_history(backing: Backing, history: list[dict[str, Any]]) -> Backing:
    if not history:
        return backing
    sources = backing.read("sources").replace_schema_metadata({_HISTORY: json.dumps(history, default=str)})
    return backing.replacing({"sources": sources})
