"""How the rows of a batch point back at the files that they came from."""

from collections.abc import Mapping
from dataclasses import dataclass

import pyarrow as pa

from webmcp_stats.dataset.conform import TEXT, Orders, Values
from webmcp_stats.errors import DataError
from webmcp_stats.loading.files.field_names import MisreadField, misfit
from webmcp_stats.loading.files.file import File
from webmcp_stats.loading.finding.sources import Source

# The columns with each row's file and run, as numbers within its batch. No column of a user's has such a name.
FILE, RUN = "\0file", "\0run"
# The formats of data that was already in memory.
DATAFRAME, DATASET = "dataframe", "dataset"
OWN_FORMATS = ("table", DATAFRAME)  # those whose fields the user named


@dataclass(slots=True)
class Origin:
    """A file of a batch, and what its items have shown of it. One that was never opened has no `file`."""

    source: Source
    file: File | None
    field_names: Mapping[str, str] | None = None  # its format's own names for our columns
    is_one_run: bool = False
    has_tool_ids: bool | None = None
    orders: Orders | None = None  # of its ordered categorical fields

    @property
    def named_labels(self) -> Mapping[str, str]:
        """The labels that the user gave it: the named parts of its path, and its key in a dict."""
        if self.file is None:
            return {}
        labels, given_name = self.file.labels or {}, self.file.root.given_name
        return labels if given_name is None else {**labels, "condition": given_name}

    def blame(self, number: int, column: str, problem: str) -> None:
        """Fail the file for a value in the record with this number."""
        assert self.file is not None
        name = self.file.field_names.get(column) or (self.field_names or {}).get(column, column)
        place = f"{self.file.unit} {number}, " if self.file.unit and number else ""
        message = f"{place}field {name!r}: {problem}"
        is_renamed = column in self.file.field_names
        error = misfit(message, column, name, self.file.root.hints.columns) if is_renamed else DataError(message)
        self.source.fail(str(error), isinstance(error, MisreadField))


def for_each_row(texts: list[str | None], rows: pa.Table) -> Values:
    """From a text for each file, the text for each row."""
    return pa.array(texts, TEXT).take(rows[FILE])
