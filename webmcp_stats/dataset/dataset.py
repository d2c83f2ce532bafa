"""The Dataset: tidy tables that become DataFrames only when they are asked for."""

import os
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Self

import pandas as pd
import pyarrow as pa

from webmcp_stats.dataset.conform import from_frame, to_frame
from webmcp_stats.dataset.store import Store, writing
from webmcp_stats.errors import check_choice
from webmcp_stats.schema import TABLES


class _InMemory:
    """Arrow tables, behind the methods of a `Store`."""

    def __init__(self, tables: Mapping[str, pa.Table]) -> None:
        self._tables = tables
        self.schemas = {name: table.schema for name, table in tables.items()}

    def read(self, table: str, columns: list[str] | None = None) -> pa.Table:
        return self._tables[table] if columns is None else self._tables[table].select(columns)

    def chunks(self, table: str) -> Iterator[pa.Table]:
        yield self._tables[table]

    def first_row(self, table: str) -> pa.Table:
        return self._tables[table].slice(0, 1)


class Dataset:
    """Runs of agents and what happened in them, as tidy tables.

    `load` makes one from files. Each table is a plain DataFrame with nullable types, in which unknown is
    null and never 0. What you add to a table or change in it is seen by the analyses and by `save`.

    Parameters
    ----------
    runs, calls, turns, payloads, tools : DataFrame, optional
        Columns of the schema get its types, those that are missing are added as null, and others are kept.

    Examples
    --------
    >>> data = Dataset(runs=pd.DataFrame({"task": ["a", "b"], "input_tokens": [90, 40], "output_tokens": 5}))
    >>> data.runs["tokens"].tolist()
    [95, 45]
    """

    def __init__(
        self,
        *,
        runs: pd.DataFrame | None = None,
        calls: pd.DataFrame | None = None,
        turns: pd.DataFrame | None = None,
        payloads: pd.DataFrame | None = None,
        tools: pd.DataFrame | None = None,
    ) -> None:
        given = {"runs": runs, "calls": calls, "turns": turns, "payloads": payloads, "tools": tools}
        frames = {name: pd.DataFrame() if (frame := given.get(name)) is None else frame for name in TABLES}
        self._backing: Store | _InMemory = _InMemory({name: from_frame(name, frames[name]) for name in TABLES})

    @classmethod
    def _over(cls, backing: Store | Mapping[str, pa.Table]) -> Self:
        """Wrap a store, or Arrow tables that already conform."""
        data = cls.__new__(cls)
        data._backing = backing if isinstance(backing, Store) else _InMemory(backing)
        return data

    @cached_property
    def runs(self) -> pd.DataFrame:
        """One row per attempt at a task."""
        return to_frame(self._backing.read("runs"))

    @cached_property
    def calls(self) -> pd.DataFrame:
        """One row per tool call."""
        return to_frame(self._backing.read("calls"))

    @cached_property
    def turns(self) -> pd.DataFrame:
        """One row per model call, where the log has them."""
        return to_frame(self._backing.read("turns"))

    @cached_property
    def payloads(self) -> pd.DataFrame:
        """One row per tool response that was measured outside any run."""
        return to_frame(self._backing.read("payloads"))

    @cached_property
    def tools(self) -> pd.DataFrame:
        """One row per tool offered on a page or in a run."""
        return to_frame(self._backing.read("tools"))

    @cached_property
    def sources(self) -> pd.DataFrame:
        """One row per file seen: its hash, and whether it was read or why not."""
        return to_frame(self._backing.read("sources"))

    def _frame(self, table: str) -> pd.DataFrame | None:
        """The table's DataFrame if the user has had it, and so may have changed it."""
        check_choice("table", table, TABLES)
        return vars(self).get(table)

    def columns(self, table: str) -> list[str]:
        """The names of a table's columns, without reading it.

        Examples
        --------
        >>> Dataset().columns("turns")[:3]
        ['run_id', 'position', 'role']
        """
        frame = self._frame(table)
        return list(self._backing.schemas[table].names if frame is None else frame.columns)

    def read(self, table: str, names: Iterable[str]) -> pd.DataFrame:
        """Some columns of a table. From a store, only those are read from disk.

        Examples
        --------
        >>> Dataset(runs=pd.DataFrame({"tokens": [7]})).read("runs", ["tokens"])
           tokens
        0       7
        """
        wanted, known = list(dict.fromkeys(names)), self.columns(table)
        for name in wanted:
            check_choice("column", name, known)
        frame = self._frame(table)
        if frame is not None:
            return frame[wanted]
        return to_frame(self._backing.read(table, wanted or known[:1]))[wanted]

    def head(self, table: str) -> pd.DataFrame:
        """The first row of a table, which shows its types without reading the rest.

        Examples
        --------
        >>> Dataset().head("runs")["tokens"].dtype
        Int64Dtype()
        """
        frame = self._frame(table)
        return to_frame(self._backing.first_row(table)) if frame is None else frame.head(1)

    def _size(self, table: str) -> int:
        return len(self.read(table, ["position"] if "position" in self.columns(table) else []))

    def _arrow(self, table: str) -> tuple[pa.Schema, Iterable[pa.Table]]:
        """A table as it now stands, in pieces."""
        frame = self._frame(table)
        if frame is None:
            return self._backing.schemas[table], self._backing.chunks(table)
        rows = from_frame(table, frame)
        return rows.schema, [rows]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a store: a folder with one Parquet file per table, which `load`, pandas and DuckDB read.

        An earlier store at the path is replaced only once the new one is whole. Anything else there is
        left alone, with an error.

        Examples
        --------
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     Dataset(runs=pd.DataFrame({"tokens": [7, 9]})).save(f"{folder}/store")
        ...     len(pd.read_parquet(f"{folder}/store/runs.parquet"))
        2
        """
        with writing(path) as writer:
            writer.write({table: self._arrow(table) for table in TABLES})
        if isinstance(self._backing, Store) and self._backing.folder == writer.destination:
            self._backing = Store(writer.destination)

    def __repr__(self) -> str:
        from webmcp_stats.dataset.overview import Overview

        return Overview(self).text()

    def _repr_html_(self) -> str:
        from webmcp_stats.dataset.overview import Overview

        return Overview(self).html()
