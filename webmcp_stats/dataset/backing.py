"""Where a Dataset's rows are kept, in memory or in a store, and which of them belong to removed runs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from webmcp_stats.dataset.store import Store
from webmcp_stats.schema import TABLES

# The tables whose rows belong to a run or to a condition, and leave with it.
DEPENDENT_TABLES = tuple(table for table in TABLES if table not in ("runs", "sources"))


@dataclass(frozen=True)
class Removed:
    """Runs that were filtered out, and conditions that lost all of their runs."""

    run_ids: frozenset[str] = frozenset()
    conditions: frozenset[str] = frozenset()

    def __bool__(self) -> bool:
        return bool(self.run_ids or self.conditions)

    def __or__(self, other: "Removed") -> "Removed":
        return Removed(self.run_ids | other.run_ids, self.conditions | other.conditions)

    def covers(self, keys: pa.Table) -> pa.ChunkedArray:
        """Mark the removed rows. A row is removed with its run or, if it has no run, with its condition."""

        def is_among(column: str, values: frozenset[str]) -> pa.ChunkedArray:
            return pc.is_in(keys[column].cast(pa.large_string()), pa.array(list(values), pa.large_string()))

        if "condition" not in keys.column_names:
            return is_among("run_id", self.run_ids)
        by_condition = is_among("condition", self.conditions)
        if "run_id" not in keys.column_names:
            return by_condition
        return pc.if_else(pc.is_null(keys["run_id"]), by_condition, is_among("run_id", self.run_ids))


def link_columns(table: str) -> list[str]:
    """The columns that tie a dependent table's rows to the runs."""
    return [name for name in ("run_id", "condition") if name in TABLES[table]]


def _without(removed: Removed, table: str, rows: pa.Table) -> pa.Table:
    if not removed or table not in DEPENDENT_TABLES:
        return rows
    return rows.filter(pc.invert(removed.covers(rows.select(link_columns(table)))))


@dataclass(frozen=True)
class Backing:
    """Immutable Arrow tables. Any that are not in `tables` are read from `store`, without the `removed` rows."""

    tables: Mapping[str, pa.Table]
    store: Store | None = None
    removed: Removed = Removed()

    def replacing(self, tables: Mapping[str, pa.Table]) -> "Backing":
        return Backing({**self.tables, **tables}, self.store, self.removed)

    def without(self, removed: Removed) -> "Backing":
        tables = {table: _without(removed, table, rows) for table, rows in self.tables.items()}
        return Backing(tables, self.store, self.removed | removed)

    def schema(self, table: str) -> pa.Schema:
        return self.tables[table].schema if self.store is None or table in self.tables else self.store.schemas[table]

    def read(self, table: str, columns: list[str] | None = None) -> pa.Table:
        if self.store is None or table in self.tables:
            rows = self.tables[table]
        else:
            keys = link_columns(table) if self.removed else []
            rows = self.store.read(table, columns and list(dict.fromkeys(columns + keys)))
            rows = _without(self.removed, table, rows)
        return rows if columns is None else rows.select(columns)

    def chunks(self, table: str) -> Iterator[pa.Table]:
        if self.store is None or table in self.tables:
            return iter([self.tables[table]])
        return (_without(self.removed, table, chunk) for chunk in self.store.chunks(table))

    def first_row(self, table: str) -> pa.Table:
        if self.store is not None and table not in self.tables and not self.removed:
            return self.store.first_row(table)
        return next(filter(len, self.chunks(table)), self.schema(table).empty_table()).slice(0, 1)
