"""Redact secrets from a study's data and results, once, before a build writes anything from them.

The analyses run on the exact text, because they count its tokens. Redacting the finished files would be too late: by
then a secret may have been escaped, wrapped or shortened, and the rules would no longer recognise it.
"""

from collections import Counter
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from webmcp_stats.api.dataset import Dataset
from webmcp_stats.dataset.conform import TEXT
from webmcp_stats.dataset.secrets import Value, redact_column, without_secrets
from webmcp_stats.dataset.tables import with_history
from webmcp_stats.schema import TABLES

# These columns can be very large, and traces report their exact size. A build shows them only through a result or a
# `Trace`, and both of those are redacted.
_MEASURED_TEXT = {
    "runs": ("final_response",),
    "calls": ("arguments", "result"),
    "messages": ("text",),
    "payloads": ("result",),
    "tools": ("description", "input_schema", "annotations"),
}


class Redactor:
    """Redacts a study's Dataset, and everything computed from it, consistently.

    Labels that differ only in a secret are numbered, so that their runs are not merged.
    """

    def __init__(self, *datasets: Dataset) -> None:
        self._aliases: dict[str, str] = {}
        self._columns: dict[tuple[str, str], None] = {}  # the tables and columns that contain secrets
        times_used: Counter[str] = Counter()
        for data in dict.fromkeys(datasets):
            for table, column, secret, alias in _secrets_in(data):
                self._columns[table, column] = None
                if secret not in self._aliases:
                    times_used[alias] += 1
                    self._aliases[secret] = alias if times_used[alias] == 1 else f"{alias} ({times_used[alias]})"

    def __call__(self, value: Value) -> Value:
        """Redact results, options, claims or any other nested value."""
        return without_secrets(value, self._aliases)

    def dataset(self, data: Dataset) -> Dataset:
        """Redact the history, and every column except the measured text."""
        history = self(data.history)
        if not self._columns and history == data.history:
            return data
        backing = data._snapshot()
        secrets, aliases = pa.array(list(self._aliases), TEXT), pa.array(list(self._aliases.values()), TEXT)
        for table, column in self._columns:
            rows = backing.read(table)
            texts = pc.coalesce(aliases.take(pc.index_in(rows[column], secrets)), rows[column])
            backing = backing.replacing({table: rows.set_column(rows.column_names.index(column), column, texts)})
        return Dataset._over(with_history(backing, history))


def _secrets_in(data: Dataset) -> Iterator[tuple[str, str, str, str]]:
    """The table, the column, the value and the redacted value of each distinct value that contains a secret."""
    backing = data._snapshot()
    for table in TABLES:
        skipped = _MEASURED_TEXT.get(table, ())
        names = [each.name for each in backing.schema(table) if each.type == TEXT and each.name not in skipped]
        rows = backing.read(table, names)
        for name in names:
            values = pc.unique(rows[name]).drop_null()
            clean = redact_column(name, values)
            for row in pc.indices_nonzero(pc.not_equal(values, clean)).to_pylist():
                yield table, name, values[row].as_py(), clean[row].as_py()
