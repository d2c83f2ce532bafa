"""What a format is, and what it yields."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from webmcp_stats.parsing.record_fields import Record

if TYPE_CHECKING:
    from webmcp_stats.loading.files.file import File


class Run(NamedTuple):
    """One attempt at a task. `fields` and each call, turn, tool and message are dicts by column name.

    The loader gives the values their types. It fills in `position`, `source`, and a missing `run_id`,
    `condition` or `tokens`. Names that are not in the schema become columns of their own.

    A message has a `role` ("system", "user", "agent", "reasoning" or "environment") and a `text`. Its `calls_before`,
    the number of the run's tool calls that came before it, gives its place in a trace.
    """

    fields: Record
    record: Record | None = None  # the log's own record, in which the user's `columns` are looked up
    calls: Sequence[Record] = ()
    turns: Sequence[Record] = ()
    tools: Sequence[Record] = ()
    has_unique_id: bool = False  # whether a tool issued its `run_id`, so that the same id proves a copy
    messages: Sequence[Record] = ()


class Row(NamedTuple):
    """A row of `payloads` or `tools` that belongs to no run."""

    table: str
    fields: Record


class Columns(NamedTuple):
    """Many rows of one table at once, from a source that is laid out by column.

    Calls, turns, tools and messages follow the `Columns` of their runs, and name each run by `runs` or by `run_id`.
    """

    table: str
    values: Mapping[str, Any]  # a list or an Arrow array for each column
    numbers: Sequence[int] | None = None  # of the file's record that holds each row, for error messages
    runs: Sequence[int] | None = None  # the position of each row's run in the latest `Columns` of runs


class Note(NamedTuple):
    """Something to know about the file, such as "the eval did not finish". It goes in `sources`.

    With `warns`, it is in the warning of `load` and in the report too. Set it whenever a run is left
    out, or a figure is in doubt.
    """

    text: str
    warns: bool = False


Item: TypeAlias = Run | Row | Columns | Note


class NotRuns(Exception):
    """The file is sound, but has no rows of its own. The message says why, as in "it is part of result.json".

    With `warns`, `load` warns of it, because the file could be mistaken for runs.
    """

    def __init__(self, reason: str, warns: bool = False) -> None:
        super().__init__(reason)
        self.warns = warns


class Format(ABC):
    """A kind of log: it recognises a file, and yields its rows.

    Give an instance to `load` as ``format=``, or register the class under the entry point group
    ``webmcp_stats.formats``.

    Attributes
    ----------
    name : str
        What ``format=`` and the `sources` table call it.
    field_names : dict
        The log's own name for a column, where it differs. Error messages use it.
    """

    name: str
    field_names: Mapping[str, str] = {}

    @abstractmethod
    def recognises(self, file: "File") -> bool:
        """Whether the file is of this format. It is asked of every file, so it should be quick."""

    @abstractmethod
    def read(self, file: "File") -> Iterable[Item]:
        """Yield the file's rows and notes. Raise `NotRuns` if it has none, or `DataError` if it is broken."""
