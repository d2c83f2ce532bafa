"""The file that a format is given: its name and place, its content, and the files beside it."""

# Making a Path takes as long as reading a run file, so paths are text here.
# ruff: noqa: PTH113, PTH116, PTH117, PTH118, PTH120, PTH123, PTH202, PTH207

import glob
import gzip
import hashlib
import io
import os
import posixpath
import re
import tarfile
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from webmcp_stats.dataset.named_parts import NAMED_PART, NamePattern
from webmcp_stats.errors import DataError
from webmcp_stats.loading.files import places
from webmcp_stats.loading.files.delimited import decoded, likeliest_header, read_delimited
from webmcp_stats.loading.files.field_names import JOIN, LABELS, Naming, ours
from webmcp_stats.loading.files.grid import Grid
from webmcp_stats.loading.files.sheets import read_parquet, read_workbook
from webmcp_stats.loading.files.zips import DAMAGE, Zip
from webmcp_stats.parsing import json_text, limits
from webmcp_stats.parsing.record_fields import Record

_LEAST_BYTES_FOR_A_THREAD = 4 << 20
_KINDS = {
    **dict.fromkeys(["json", "jsonl", "ndjson"], "json"),
    **dict.fromkeys(["csv", "tsv"], "delimited"),
    **dict.fromkeys(["xlsx", "xlsm", "xls", "ods"], "workbook"),
    **dict.fromkeys(["parquet", "pq"], "parquet"),
    **dict.fromkeys(["zip", "tar", "tgz"], "archive"),
    "txt": "text",
    "eval": "log",
}
TABLE_KINDS = ("delimited", "workbook", "parquet")
_PROSE = frozenset({"md", "html", "htm", "rst", "py", "ipynb", "js", "ts", "yaml", "yml", "toml", "tex", "sh", "svg"})
_STARTS_AS_JSON = re.compile(rb'[\xef\xbb\xbf\xff\xfe\0\s\[]*\{[\0\s]*"')
_SAMPLED_BLOCK = 1_000
_READ_ONLY = os.O_RDONLY | getattr(os, "O_BINARY", 0)


def _stem_and_suffix(name: str) -> tuple[str, str]:
    stem, _, suffix = name.rpartition(".")
    suffix = suffix.lower()
    if suffix == "gz" or (suffix in ("bz2", "xz") and stem.lower().endswith(".tar")):
        return _stem_and_suffix(stem)
    return (stem, suffix) if stem else (name, "")


def file_kind(name: str) -> str | None:
    """The kind of file that a name's ending promises, such as "json" or "archive"."""
    return _KINDS.get(_stem_and_suffix(name)[1])


def sniffed_kind(location: str) -> str:
    """Guess the kind of a file that the user named, where its name does not say, as after a download."""
    with Path(location).open("rb") as stream:
        start = stream.read(64)
    if start.startswith(b"PK") or tarfile.is_tarfile(location):
        return "archive"
    if start.startswith(b"PAR1"):
        return "parquet"
    return "json" if start.lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith((b"{", b"[")) else "delimited"


class Hints(NamedTuple):
    """What the user told `load` about the layout of their own files."""

    columns: Mapping[str, str] = {}
    records: tuple[str, ...] = ()
    is_forced: bool = False  # they named the format, so every row is what they say it is
    is_for_join: bool = False  # the rows only add columns to runs, so they need not measure anything
    rows: str | None = None  # "runs" or "turns", if they said what a row is
    naming: Naming = Naming()  # the entries of `columns` that name one field of a run, or none
    patterns: tuple[tuple[str, str], ...] = ()  # the entries of `columns` that have named parts
    joined: tuple[tuple[str, str], ...] = ()  # the entries of `columns` that join fields, as in "prompt + tools"

    @classmethod
    def of_columns(cls, columns: Mapping[str, str | None]) -> "Hints":
        """Sort the entries of `columns`. An empty text is None, for the command line and study.toml."""
        given = {ours(name) or name: field for name, field in columns.items()}
        fields = {name: field for name, field in given.items() if field}
        patterns = {name: field for name, field in fields.items() if NAMED_PART.search(field)}
        for pattern in patterns.values():
            NamePattern(pattern)
        joined = {name: field for name, field in fields.items() if name in LABELS and JOIN in field}
        plain = [
            (name, field)
            for name, field in fields.items()
            if name not in patterns | joined and not name.startswith(("calls.", "turns."))
        ]
        naming = Naming(tuple(plain), tuple(name for name in given if name not in fields))
        return cls(fields, naming=naming, patterns=tuple(patterns.items()), joined=tuple(joined.items()))

    def fields_of(self, table: str) -> dict[str, str]:
        """The entries of `columns` for "calls" or "turns", without that prefix."""
        prefix = f"{table}."
        return {name.removeprefix(prefix): field for name, field in self.columns.items() if name.startswith(prefix)}


@dataclass
class Root:
    """What the files of one source share."""

    home: str  # the name of the source's own folder
    hints: Hints
    given_name: str | None = None  # the condition that the user named
    loaded: set[str] = field(default_factory=set)  # the files and folders that the whole load covers
    archive: str = ""  # the folder into which it was unpacked, if it is an archive
    stamp: str = ""  # of that archive


@dataclass(slots=True, eq=False)
class File:
    """One file of a source. It is read and parsed once, when first asked.

    Attributes
    ----------
    path : str
        As the `sources` table shows it.
    location : str
        Where it lies on this machine. An archive is unpacked into a temporary folder.
    folders : tuple of str
        The folders between the source and the file.
    name, stem, suffix : str
        For "Old.JSONL.gz" they are "Old.JSONL.gz", "Old" and "jsonl".
    is_named : bool
        Whether the user gave this very file, and not a folder or a pattern.
    """

    path: str
    location: str
    folders: tuple[str, ...]
    root: Root
    is_named: bool = False
    labels: Mapping[str, str] | None = None  # from the named parts of the source's path
    named_steps: tuple[str, ...] = ()  # the names in its path that the named parts explain in full
    is_matched: bool = field(init=False, default=False)  # whether a pattern chose it, whatever its ending
    name: str = field(init=False)
    stem: str = field(init=False)
    suffix: str = field(init=False)
    kind: str | None = field(init=False)
    _sha256: str | Future[str] | None = field(init=False, default=None)
    unit: str = field(init=False, default="")  # "line", "record" or "row"; empty if the file is one record
    number: int = field(init=False, default=0)  # of the record that `records` gave last
    consulted: dict[str, str] = field(init=False, default_factory=dict)  # the stamps of siblings, by pattern
    field_names: dict[str, str] = field(init=False, default_factory=dict)  # its own names for our columns
    damaged_lines: tuple[int, ...] = field(init=False, default=())  # those that `records` skipped
    layout: str = field(init=False, default="")  # how a user's own file was read, for the checks
    is_one_run: bool = field(init=False, default=False)
    _origin: "File | None" = field(init=False, default=None)  # the file whose sibling this is
    _content: bytes | None = field(init=False, default=None)
    _parsed: Any = field(init=False, default=None)
    _first: Record | None = field(init=False, default=None)

    def __post_init__(self) -> None:
        self.name = self.path.rpartition("/")[2]
        self.stem, self.suffix = _stem_and_suffix(self.name)
        self.kind = _KINDS.get(self.suffix)

    def content(self) -> bytes:
        """The file's bytes, unpacked if it is gzipped."""
        if self._content is None:
            content = _read_bytes(self.location)
            self._sha256 = _start_hashing(content)
            self._content = _gunzipped(content) if content.startswith(b"\x1f\x8b") else content
        return self._content

    def sha256(self, reads: bool) -> str | None:
        """The hash of the file's bytes. If `content` has not read them, they are read only if `reads` is true."""
        if isinstance(self._sha256, Future):
            self._sha256 = self._sha256.result()
        elif self._sha256 is None and reads:
            with open(self.location, "rb") as stream:
                self._sha256 = hashlib.file_digest(stream, "sha256").hexdigest()
        return self._sha256

    def text(self) -> str:
        """The file's text, from UTF-8, UTF-16 or Windows-1252."""
        return decoded(self.content())

    @property
    def first(self) -> Record:
        """The first of `records`, with a table's cells as text. It is empty for a broken or another kind of file."""
        if self._first is None:
            try:
                is_readable = self.kind == "json" or self.kind in TABLE_KINDS
                first = next(self._numbered(is_peek=True), (0, None))[1] if is_readable else None
            except (DataError, OSError, MemoryError):  # whichever format reads it will meet this again
                first = None
            self._first = first if type(first) is dict else {}
        return self._first

    def records(self, skips_damage: bool = False) -> Iterator[Record]:
        """A JSON document, the items of a JSON list, the lines of JSON Lines, or the rows of a table.

        A row has its headers in snake case, and numbers where its whole column holds numbers.
        A last line that was cut short is skipped with a warning. With `skips_damage`, so is any line that is not
        valid JSON. Afterwards, `damaged_lines` has their numbers.
        """
        for number, record in self._numbered(skips_damage=skips_damage):
            self.number = number
            if type(record) is not dict:
                raise DataError(f"it is {record!r:.40}, and not an object with fields. Correct it, or remove it.")
            yield record
        self.number = 0

    def values(self) -> Iterator[Any]:
        """Like `records`, for JSON whose items need not be objects."""
        return (value for _, value in self._numbered())

    def numbered_values(self) -> Iterator[tuple[int, Any]]:
        """Like `values`, with the number of each one's line, record or row."""
        return self._numbered()

    def sampled_values(self, share: float) -> tuple[list[Any], float]:
        """Like `values`, but parse only about this share of JSON Lines. Also returns how many lines each stands for."""
        content = json_text.as_utf8(self.content())
        if share >= 1 or not json_text.is_json_lines(content):
            return list(self.values()), 1
        self.unit, lines = "line", content.rstrip().split(b"\n")
        # Blocks of neighbouring lines keep a counter's steps and a task's repeats together.
        sample = [line for number, line in enumerate(lines) if number % _SAMPLED_BLOCK < share * _SAMPLED_BLOCK]
        values = [value for _, value in json_text.numbered_documents(b"\n".join(sample))]
        return values, len(lines) / len(sample)

    def kind_by_content(self) -> str | None:
        """Whether a file whose name does not say so starts as JSON or as a table does."""
        if self.suffix in _PROSE:
            return None
        with open(self.location, "rb") as stream:
            start = stream.read(4096)
        if start.startswith(b"PAR1"):
            return "parquet"
        if _STARTS_AS_JSON.match(start):
            return "json"
        # Excel saves Unicode text as .txt, but most such files are not tables.
        if b"\0" in start and not start.startswith((b"\xff\xfe", b"\xfe\xff")):
            return None
        header = likeliest_header(decoded(start), self.root.hints.columns)
        is_plain = all(len(name) < 60 and not set(name) & set("{}[") for name in header.names)
        return "delimited" if header.merit[0] >= 2 and is_plain else None

    def _numbered(self, is_peek: bool = False, skips_damage: bool = False) -> Iterator[tuple[int, Any]]:
        if self.kind in TABLE_KINDS:
            self.unit = "row"
            return (pair for grid in self.grids() for pair in grid.records(is_peek))
        if self._parsed is None:
            content = json_text.as_utf8(self.content())
            try:
                document = content if json_text.is_json_lines(content) else json_text.parse_json(content)
            except json_text.TrailingText:
                document = content
            if document is content:
                self.unit, self._parsed = "line", content
            else:
                is_list = type(document) is list
                self.unit = "record" if is_list else "" if self.suffix not in ("jsonl", "ndjson") else "line"
                self._parsed = document if is_list else [document]
        return self._lines(skips_damage) if type(self._parsed) is bytes else enumerate(self._parsed, 1)

    def is_whole(self, record: Record | None) -> bool:
        """Whether a record is the file's one JSON document."""
        return not self.unit and self._parsed is not None and record is self._parsed[0]

    def _lines(self, skips_damage: bool = False) -> Iterator[tuple[int, Any]]:
        damaged = []
        for number, value in json_text.numbered_documents(self._parsed):
            if not isinstance(value, DataError):
                yield number, value
            elif skips_damage or isinstance(value, json_text.CutShort):
                damaged.append(number)
            else:
                self.number = number  # for the error's message
                raise value
        self.damaged_lines = tuple(damaged)

    def grids(self) -> list[Grid]:
        """The table in a CSV or Parquet file, or that of each sheet of a workbook."""
        if self._parsed is None:
            columns = self.root.hints.columns
            if self.kind == "workbook":
                self._parsed = read_workbook(self.content(), columns)
            elif self.kind == "parquet":
                self._parsed = [read_parquet(self.content())]
            else:
                self._parsed = [read_delimited(self.content(), columns)]
        grids: list[Grid] = self._parsed
        return grids

    @contextmanager
    def zip(self) -> Iterator[Zip]:
        """Open the file as a zip, which has `names` and `read(name)`. Only what is read is held in memory."""
        with Path(self.location).open("rb") as stream:
            try:
                yield Zip(stream)
            except DAMAGE as error:
                raise DataError(f"it is a damaged .{self.suffix or 'zip'} file ({error}). Copy it again.") from None

    def sibling(self, path: str) -> "File | None":
        """The file at a path from this file's folder, such as "../config.json", if there is one."""
        return next(iter(self.siblings(glob.escape(path))), None)

    def siblings(self, pattern: str) -> list["File"]:
        """The files that match a glob from this file's folder, in order of name.

        `ingest` reads this file again whenever they change. An absolute path, or one that leaves an
        archive, matches nothing.
        """
        folder, origin, found = os.path.dirname(self.location), self._origin or self, []
        for match in [] if os.path.isabs(pattern) else sorted(glob.glob(pattern, root_dir=folder, recursive=True)):
            location = os.path.normpath(os.path.join(folder, match))
            if location.startswith(self.root.archive) and os.path.isfile(location):
                steps = match.replace(os.sep, "/")
                path = posixpath.normpath(posixpath.join(posixpath.dirname(self.path), steps))
                *folders, _ = posixpath.normpath("/".join((*self.folders, steps))).split("/")
                found.append(File(path, location, tuple(name for name in folders if name != ".."), self.root))
                found[-1]._origin = origin
        if self._origin:
            pattern = os.path.join(glob.escape(os.path.relpath(folder, os.path.dirname(origin.location))), pattern)
        origin.consulted[pattern] = repr([(each.path, each.is_loaded, each.stamp()) for each in found])
        return found

    @property
    def is_loaded(self) -> bool:
        """Whether the load covers this file, which a sibling need not be."""
        location = self.location
        while location not in self.root.loaded and location != (above := os.path.dirname(location)):
            location = above
        return location in self.root.loaded

    def place_name(self, labels: Iterable[object] = (), with_stem: bool = True) -> str:
        """The condition that the file's path stands for, without the folders that are named for these labels."""
        texts = [str(label) for label in (*labels, *(self.labels or {}).values()) if label is not None]
        return places.place_of(
            self.folders, self.stem if with_stem else "", not with_stem, self.root.home, texts
        ).condition

    def size(self) -> int:
        """Its bytes on disk."""
        return os.path.getsize(self.location)

    def stamp(self) -> str:
        """A text that changes when the file does, even by an edit that puts its modification time back."""
        if self.root.stamp:
            return self.root.stamp
        status = os.stat(self.location)
        return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"

    def full_stamp(self, stamp: str) -> str:
        """The file's cache key, made from its own stamp, its place, and the siblings that its format consulted."""
        everything = (
            stamp,
            self.folders,
            self.root.home,
            self.root.given_name,
            self.labels,
            self.is_named,
            self.is_matched,
        )
        return hashlib.sha256(ascii((everything, self.consulted)).encode()).hexdigest()[:24]

    def close(self) -> int:
        """Free the content, and say how many bytes it had."""
        size = len(self._content) if self._content else self.size() if self._sha256 else 0
        self._content = self._parsed = self._first = None
        return size


def _start_hashing(content: bytes) -> str | Future[str]:
    """Hashing releases the GIL, so a large file is hashed on another core while it is parsed."""
    if len(content) < _LEAST_BYTES_FOR_A_THREAD:
        return _hex_sha256(content)
    worker = ThreadPoolExecutor(1)
    hashing = worker.submit(_hex_sha256, content)
    worker.shutdown(wait=False)
    return hashing


def _hex_sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _read_bytes(location: str) -> bytes:
    """Read a file that is within the size limit. For a small file, `open` takes nearly twice as long as these calls."""
    descriptor = os.open(location, _READ_ONLY)
    try:
        limits.check_file_size(size := os.fstat(descriptor).st_size)
        content = os.read(descriptor, size + 1)
        while len(content) != size and (more := os.read(descriptor, max(size, 1 << 16))):  # a short read, or it grew
            content += more
        return content
    finally:
        os.close(descriptor)


def _gunzipped(content: bytes) -> bytes:
    try:
        # Measure first, keeping nothing, so that a refusal costs no memory.
        packed = io.BytesIO(content)
        with gzip.GzipFile(fileobj=packed) as stream:
            while stream.read(4 << 20):
                limits.check_file_size(stream.tell())
                limits.check_unpacked_size(stream.tell(), packed.tell())
            stream.seek(0)
            return stream.read()
    except DAMAGE as error:
        raise DataError(f"it is a damaged gzip file ({error}). Fetch it again.") from None
