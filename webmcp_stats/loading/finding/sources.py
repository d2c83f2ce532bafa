"""Record whether each file was read, the reason if it was not, and what the user should know about it."""

import re
from collections import Counter
from dataclasses import dataclass

import pyarrow as pa

from webmcp_stats.dataset.conform import conform
from webmcp_stats.errors import DataError, warn
from webmcp_stats.loading.files.protocol import Note
from webmcp_stats.loading.own_files.structure import Question
from webmcp_stats.schema import TABLES
from webmcp_stats.wording import some_of

READ, PASSED_OVER, DUPLICATE, ERROR = "read", "passed over", "duplicate", "error"
# Who gave a file's runs their ids. Only a tool's are unique in the whole world.
NO_IDS, OWN_IDS, TOOL_IDS = 0, 1, 2

_MOST_SHOWN = 10


@dataclass(slots=True)
class Source:
    """A row of the `sources` table, with what `ingest` must remember of the file."""

    path: str
    status: str = READ
    reason: str | None = None
    format: str | None = None
    sha256: str | None = None
    runs: int = 0
    warning: str | None = None
    read_as: str | None = None

    stamp: str = ""  # changes when the file or its siblings do
    consulted: tuple[str, ...] = ()  # the patterns by which its format looked for siblings
    mapped: tuple[str, ...] = ()  # which of the user's `columns` it had
    layout: str = ""  # how a user's own file was read, as JSON
    is_named: bool = False  # whether the user gave this very file, and not a folder or a pattern
    question: Question | None = None  # why it failed, if it can be read in more than one way
    is_misread: bool = False  # whether it failed with a `MisreadField`
    is_unmeasured: bool = False  # whether it was passed over as `Unmeasured`
    ids: int = NO_IDS
    place: tuple[str, ...] = ()  # a `Place`, if its path named its condition
    has_folder_as_suite: bool = False
    is_as_read: bool = True  # whether no other file has affected its rows or its notes

    def add(self, note: Note) -> None:
        self.reason = f"{self.reason}; {note.text}" if self.reason else note.text
        if note.warns:
            self.warning = f"{self.warning}; {note.text}" if self.warning else note.text

    def remark(self, note: Note) -> None:
        """Add a note that comes from comparing this file with others, and so may not hold at the next ingest."""
        self.add(note)
        self.is_as_read = False

    def pass_over(self, note: Note) -> None:
        """Record that a file which was read, or which failed, holds no runs after all."""
        self.status, self.format, self.reason, self.warning, self.place = PASSED_OVER, None, None, None, ()
        self.mapped, self.layout, self.question = (), "", None
        self.remark(note)

    def fail(self, reason: str, is_misread: bool = False) -> None:
        if self.status != ERROR:
            self.is_misread = is_misread
            self.status, self.reason, self.warning = ERROR, reason, f"{reason} It was skipped"


def sources_table(sources: list[Source]) -> pa.Table:
    return conform(
        "sources", {name: [getattr(each, name) for each in sources] for name in TABLES["sources"]}, len(sources)
    )


def raise_for_broken(sources: list[Source]) -> None:
    if error := _broken_files(sources):
        raise error


def misread_files(sources: list[Source]) -> DataError | None:
    """The error for broken files, if the only trouble is fields that may not mean the column that they fill."""
    is_misread = all(each.is_misread for each in sources if each.status == ERROR)
    return _broken_files(sources) if is_misread else None


def _broken_files(sources: list[Source]) -> DataError | None:
    if not (broken := [source for source in sources if source.status == ERROR]):
        return None
    listed = "\n".join(f"  {source.path}: {source.reason}" for source in broken)
    return DataError(
        f"{len(broken):,} {'file' if len(broken) == 1 else 'files'} cannot be read:\n{listed}\n"
        "To go on without bad files, use on_error='skip' (--on-error skip)."
    )


def nothing_found(sources: list[Source]) -> DataError:
    if not sources:
        return DataError("Found no runs: the source holds no files.")
    listed = _grouped([(source.path, source.reason or "it has no rows") for source in sources])
    return DataError(f"Found no runs. Seen:\n{listed}")


def warn_once(sources: pa.Table) -> None:
    """One warning for everything that was left out, counted once, redacted or doubted."""
    rows = sources.select(["path", "warning", "status"]).drop_null().to_pylist()
    if doubts := [(row["path"], row["warning"]) for row in rows if not row["status"].endswith("earlier")]:
        heading = f"There are warnings about {len(doubts):,} of the {len(sources):,} files. `sources` lists them all."
        heading = "There is a warning about this source." if len(sources) == 1 else heading
        warn(f"{heading}\n{_grouped(doubts)}")


def _grouped(remarks: list[tuple[str, str]]) -> str:
    """Write one line for each kind of remark, naming its first file. Remarks that differ in numbers are one kind."""
    kinds = [re.sub(r"\d[\d,]*", "", text) for _, text in remarks]
    first = dict(zip(reversed(kinds), reversed(remarks), strict=True))
    shown, lines = Counter(kinds).most_common(_MOST_SHOWN), []
    for kind, count in shown:
        path, text = first[kind]
        lines.append(f"  {some_of([path], total=count)}: {text}")
    if others := len(remarks) - sum(count for _, count in shown):
        lines.append(f"  and {others:,} other files")
    return "\n".join(lines)
