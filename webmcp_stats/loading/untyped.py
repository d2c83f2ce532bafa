"""Collect the rows of one table until there are enough to convert them to Arrow a column at a time."""

from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any

from webmcp_stats.errors import DataError
from webmcp_stats.formats import limits
from webmcp_stats.formats.protocol import Record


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
            raise DataError(f"The runs have more than the limit of {limits.COLUMNS:,} different fields. Load fewer.")
        columns: dict[str, list[Any]] = {name: [None] * self.size for name in all_names}
        last_value = 0
        for (start, names), (end, _) in pairwise([*self._groups, (self.size, ())]):
            first_value, last_value = last_value, last_value + (end - start) * len(names)
            row_step, column_step = (1, end - start) if start in self._by_column else (len(names), 1)
            for index, name in enumerate(names):
                first = first_value + index * column_step
                columns[name][start:end] = self._values[first : first + (end - start) * row_step : row_step]
        return columns
