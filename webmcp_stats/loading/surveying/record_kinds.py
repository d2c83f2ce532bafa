"""Group the records of some files into kinds, by their place in the document and the fields that they have."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from webmcp_stats.dataset.conform import frame_columns
from webmcp_stats.errors import DataError
from webmcp_stats.loading.files.field_names import Naming
from webmcp_stats.loading.files.file import TABLE_KINDS, File
from webmcp_stats.loading.files.grid import Grid
from webmcp_stats.loading.files.protocol import Columns, Format, NotRuns, Run
from webmcp_stats.loading.finding.discovery import Found, InMemory
from webmcp_stats.loading.own_files.json_records import entries_of
from webmcp_stats.loading.own_files.notation import Entry, PathStep, RecordPath, Walker
from webmcp_stats.loading.own_files.own_format import OwnRuns
from webmcp_stats.loading.own_files.placing import rows_of_frame
from webmcp_stats.loading.own_files.structure import (
    KEY,
    RUN_LISTS,
    Profile,
    collections_in,
    one_of_each_shape,
    profile_of,
    record_profile,
    spread,
)
from webmcp_stats.parsing.record_fields import Record

Steps = tuple[PathStep, ...]

_BYTES_PARSED = 40 << 20  # beyond this, files of JSON Lines are sampled
_TABLES_PARSED = _LOGS_READ = 200  # further files are counted by their header, or by the others' average
_RECORDS_OPENED = 2_000
_ROWS_KEPT, _BLOCKS = 50_000, 5
_MOST_PLACES, _DEEPEST, _MOST_KEYS_LISTED = 60, 4, 12
_BROKEN = (DataError, NotRuns, OSError, MemoryError)


@dataclass(eq=False)
class RecordKind:
    """Records of one structure. The lists have an item for each record that was looked at, which may be a sample."""

    profile: Profile
    steps: Steps = ()  # from a top-level record; each step through keys is named key0, key1 and so on
    is_table: bool = False
    format: str = ""  # of a tool's log, whose records are not looked at
    files: dict[File, float] = field(default_factory=dict)  # with the number of records in each
    file_of_row: list[File] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)
    tables: list[tuple[str, dict[str, list[Any]]]] = field(default_factory=list)  # each sheet's name and columns
    is_sampled: bool = False
    other_paths: list[Steps] = field(default_factory=list)  # where other files hold the same kind
    made_from: tuple["RecordKind", ...] = ()  # the kind that this is a part of, or the kinds that it joins

    @property
    def size(self) -> int:
        return round(sum(self.files.values()))

    def columns(self) -> dict[str, list[Any]]:
        """The records' plain fields."""
        if not self.is_table:
            return plain_columns([entry.record for entry in self.entries])
        names = dict.fromkeys(name for _, table in self.tables for name in table)
        blanks = [[None] * len(next(iter(table.values()))) for _, table in self.tables]
        return {
            name: list(
                chain.from_iterable(table.get(name, x) for (_, table), x in zip(self.tables, blanks, strict=True))
            )
            for name in names
        }


def plain_columns(records: Sequence[Record], prefix: str = "", levels: int = 3) -> dict[str, list[Any]]:
    """A list of values for each field that holds numbers, text or flags in a sample of the records."""
    sample = [*spread(records, 40), *islice(one_of_each_shape(records).values(), 20)]
    columns: dict[str, list[Any]] = {}
    for key in islice(dict.fromkeys(chain.from_iterable(sample)), 500):
        seen = [record.get(key) for record in sample]
        if dict in map(type, seen):
            if levels > 1 and all(len(value) <= 40 for value in seen if type(value) is dict):
                inner = [value if type(value := record.get(key)) is dict else {} for record in records]
                columns |= plain_columns(inner, f"{prefix}{key}.", levels - 1)
        elif list not in map(type, seen):
            columns[prefix + key] = [record.get(key) for record in records]
    return columns


class _Document(NamedTuple):
    file: File
    values: list[Record]  # the top-level records
    weight: float  # how many records each of those stands for


class Census:
    """Reads files once, and lists their kinds of record."""

    def __init__(self, found: Sequence[Found], formats: Sequence[Format], naming: Naming) -> None:
        self._naming, self._formats = naming, [each for each in formats if type(each) is not OwnRuns]
        self._documents: list[_Document] = []
        self._tables: list[RecordKind] = []
        self._logs: dict[Format, list[File]] = {}
        self._by_header: dict[bytes, tuple[RecordKind, float]] = {}  # with the rows per line, as cells may span lines
        self._keys_at: dict[Steps, dict[str, None]] = {}  # the keys that hold records, in any document
        self.files: list[File] = []  # all that a load would try to read
        self.unreadable: list[tuple[str, str]] = []
        files = [item for item in found if isinstance(item, File)]
        for item in found:
            if isinstance(item, InMemory):
                frame = item.data if isinstance(item.data, pd.DataFrame) else item.data.runs.dropna(axis=1, how="all")
                self._add_grid(item.file, Grid(frame_columns(frame), range(len(frame))))
        self._share = _BYTES_PARSED / max(sum(map(_size_if_json, files)), 1)
        self._tables_parsed = 0
        for file in files:
            try:
                self._read(file)
            except _BROKEN as error:
                self.unreadable.append((file.path, str(error)))
            file.close()

    def kinds(self) -> list[RecordKind]:
        places = self._places()
        nested = [kind for steps, documents in places.items() for kind in self._nested_kinds(steps, documents)]
        kinds = [*self._kinds_at((), self._documents), *nested]
        return [*map(self._log_kind, self._logs), *self._tables, *kinds, *self._in_two_versions(kinds)]

    def _read(self, file: File) -> None:
        file.kind = file.kind if file.kind not in (None, "text") else file.kind_by_content() or file.kind
        if format := next((each for each in self._formats if each.recognises(file)), None):
            self._logs.setdefault(format, []).append(file)
        elif file.kind in TABLE_KINDS:
            self._read_table(file)
        elif file.kind == "json":
            values, weight = file.sampled_values(self._share)
            values = [value for value in values if type(value) is dict]
            if values and not file.unit and (rows := rows_of_frame(values[0])):
                values, file.unit = rows, "record"
            self._documents.append(_Document(file, values, weight))
        else:
            return
        self.files.append(file)

    def _read_table(self, file: File) -> None:
        header = file.content()[:2000].partition(b"\n")[0] if file.kind == "delimited" else b""
        if header in self._by_header and self._tables_parsed >= _TABLES_PARSED:
            known, rows_per_line = self._by_header[header]
            known.files[file], known.is_sampled = rows_per_line * _line_breaks(file), True
            return
        self._tables_parsed += 1
        for grid in file.grids():
            if (kind := self._add_grid(file, grid)) and header:
                self._by_header[header] = kind, len(grid.row_numbers) / max(_line_breaks(file), 1)

    def _add_grid(self, file: File, grid: Grid) -> RecordKind | None:
        if not (size := len(grid.row_numbers)) or not grid.columns:
            return None
        if size > _ROWS_KEPT:  # blocks of neighbouring rows keep a counter's steps and a task's repeats together
            starts = np.linspace(0, size - _ROWS_KEPT // _BLOCKS, _BLOCKS).astype(int)
            rows = (starts[:, None] + np.arange(_ROWS_KEPT // _BLOCKS)).ravel()
            columns = {
                name: x[:_ROWS_KEPT] if isinstance(x, list) else x.take(rows) for name, x in grid.columns.items()
            }
            grid = replace(grid, columns=columns, row_numbers=rows)
        cells = {name: grid.inferred(name) for name in grid.columns}
        profile = profile_of(tuple(cells), self._naming)
        alike = (x for x in self._tables if x.profile.is_like(profile) and x.profile.columns == profile.columns)
        if (kind := next(alike, None)) is None:
            self._tables.append(kind := RecordKind(profile, is_table=True))
        kind.files[file] = kind.files.get(file, 0) + size
        kind.file_of_row += [file] * len(grid.row_numbers)
        kind.tables.append((grid.sheet, {n: x if isinstance(x, list) else x.to_pylist() for n, x in cells.items()}))
        kind.is_sampled |= size > _ROWS_KEPT
        return kind

    def _log_kind(self, format: Format) -> RecordKind:
        files, counts, fields = self._logs[format], {}, set[str]()
        for file in spread(files, _LOGS_READ):
            counts[file] = 0
            with suppress(*_BROKEN, LookupError, TypeError, AttributeError, ValueError):
                for item in format.read(file):
                    if isinstance(item, Run):
                        counts[file] += 1
                        fields.update(name for name, value in item.fields.items() if value is not None)
                    elif isinstance(item, Columns) and item.table == "runs":
                        counts[file] += len(next(iter(item.values.values()), ()))
            file.close()
        usual = sum(counts.values()) / len(counts)
        kind = RecordKind(
            profile_of(tuple(sorted(fields)), Naming()), format=format.name, is_sampled=len(files) > len(counts)
        )
        kind.files = {file: counts.get(file, usual) for file in files}
        return kind

    def _places(self) -> dict[Steps, list[_Document]]:
        """Each path to nested records, with the documents in which to look for them."""
        found: dict[Steps, list[_Document]] = {}
        keys: dict[tuple[Steps, int], dict[str, None]] = {}  # where only some of an object's keys hold records
        seen: dict[tuple[str, ...], tuple[int, set[Steps]]] = {}
        for document in self._documents:
            paths: set[Steps] = set()
            for shape, record in islice(one_of_each_shape(document.values).items(), 20):
                count, known = seen.get(shape) or (0, set())
                # After many files of one shape, the next is unlikely to have anything new.
                for steps in self._paths_in([record], ()) if count < 100 else ():
                    known.add(general := tuple(step._replace(keys=()) for step in steps))
                    for index, step in enumerate(steps):
                        if step.keys:
                            keys[general[: index + 1], index] = self._keys_at[general[: index + 1]]
                seen[shape] = count + 1, known
                paths |= known
            for steps in paths:
                found.setdefault(steps, []).append(document)
        places = {}
        # A file that has only one of the keys shows it as a field, and belongs with the files that have several.
        keyed = [steps for steps in found if any(step.name for step in steps)]
        for steps in sorted(found, key=lambda steps: (len(steps), str(RecordPath(steps))))[:_MOST_PLACES]:
            listed = [tuple(keys.get((steps[: index + 1], index), ())) for index in range(len(steps))]
            if not any(_stands_for(other, steps, keys) for other in keyed):
                named = [
                    PathStep(name=f"{KEY}{index}", keys=each if len(each) <= _MOST_KEYS_LISTED else ())
                    if step.name
                    else step
                    for index, (step, each) in enumerate(zip(steps, listed, strict=True))
                ]
                related = (found[other] for other in found if other == steps or _stands_for(steps, other, keys))
                places[tuple(named)] = list({id(each): each for each in chain.from_iterable(related)}.values())
        return places

    def _paths_in(self, records: Sequence[Record], above: Steps, depth: int = 0) -> Iterator[Steps]:
        for record in records:
            for collection in collections_in(record):
                steps = (*above, *collection.steps)
                for index, step in enumerate(steps[len(above) :], len(above)):
                    if step.name:
                        place = tuple(each._replace(keys=()) for each in steps[: index + 1])
                        self._keys_at.setdefault(place, {}).update(dict.fromkeys(collection.keys))
                yield steps
                if depth < _DEEPEST:
                    examples = [collection.sample[0], *one_of_each_shape(collection.sample).values()]
                    distinct = list({id(each): each for each in examples}.values())
                    yield from self._paths_in(distinct[: 10 - 2 * depth], steps, depth + 1)

    def _nested_kinds(self, steps: Steps, documents: list[_Document]) -> list[RecordKind]:
        """Where many records each list others that are unlikely to be runs, only a sample of them is looked into."""
        total = sum(len(document.values) for document in documents)
        if total <= _RECORDS_OPENED:
            return self._kinds_at(steps, documents)
        chosen = spread(documents, max(2, _RECORDS_OPENED // 10))
        each = max(1, _RECORDS_OPENED // len(chosen))
        sample = [_Document(file, x[:each], weight * max(1, len(x) / each)) for file, x, weight in chosen]
        kinds = self._kinds_at(steps, sample)
        outer = [record_profile(value, self._naming) for document in chosen[:5] for value in document.values[:2]]
        is_in_a_run = any("passed" in profile.columns for profile in outer)
        if not is_in_a_run and any(x.profile.measurements or "task" in x.profile.columns for x in kinds):
            return self._kinds_at(steps, documents)
        for kind in kinds[:1]:
            usual = sum(x.size for x in kinds) / len(sample)
            kind.files |= {
                x.file: usual for x in documents if x.file not in kind.files and len(documents) > len(sample)
            }
        for kind in kinds:
            kind.is_sampled = True
        return kinds

    def _kinds_at(self, steps: Steps, documents: list[_Document]) -> list[RecordKind]:
        paths, walker = [RecordPath(steps)], Walker({})
        by_shape: dict[tuple[bool, tuple[str, ...]], list[tuple[int, _Document, Entry]]] = {}
        count = 0
        for document in documents:
            is_one_run = not (steps or document.file.unit)
            with suppress(DataError):
                for value in document.values:
                    for entry in entries_of(value, None, paths, walker) if steps else (Entry(value, {}, {}),):
                        by_shape.setdefault((is_one_run, tuple(entry.record)), []).append((count, document, entry))
                        count += 1
        profiles = {shape: record_profile(rows[0][2].record, self._naming) for shape, rows in by_shape.items()}
        groups: list[tuple[bool, Profile, list[tuple[int, _Document, Entry]]]] = []
        for shape in sorted(by_shape, key=lambda shape: (not profiles[shape].measurements, -len(by_shape[shape]))):
            profile, rows = profiles[shape], by_shape[shape]
            for is_one_run, main, members in groups[:50]:
                # Records without measurements may be runs that crashed, unless they are as common as the others.
                is_too_common = main.measurements and not profile.measurements and len(rows) >= max(len(members), 5)
                if is_one_run == shape[0] and _is_one_kind(main, profile):
                    if is_too_common and "error" not in profile.columns:
                        continue
                    members += rows
                    break
            else:
                groups.append((shape[0], profile, list(rows)))
        return [_kind_of(profile, steps, sorted(rows, key=lambda row: row[0])) for _, profile, rows in groups[:20]]

    @staticmethod
    def _in_two_versions(kinds: list[RecordKind]) -> Iterator[RecordKind]:
        """Where some records are runs themselves and others list their runs, yield both together as one more kind."""
        for steps in dict.fromkeys(kind.steps for kind in kinds):
            if len(steps) > 2 and (listing := steps[-2].path) in RUN_LISTS:
                inner, outer = ([each for each in kinds if each.steps == place] for place in (steps, steps[:-2]))
                pairs = [pair for each in (*inner, *outer) for pair in zip(each.file_of_row, each.entries, strict=True)]
                files, entries = zip(*(pair for pair in pairs if listing not in pair[1].record), strict=True)
                if any(each.profile.measurements and listing not in each.profile.fields for each in outer):
                    both = replace(inner[0], file_of_row=list(files), entries=list(entries), other_paths=[steps[:-2]])
                    both.files = dict(Counter(files))
                    yield both


def _line_breaks(file: File) -> int:
    return file.content().rstrip().count(b"\n")


def _size_if_json(file: File) -> int:
    with suppress(OSError):
        return file.size() if file.kind == "json" else 0
    return 0


def _stands_for(general: Steps, steps: Steps, keys: dict[tuple[Steps, int], dict[str, None]]) -> bool:
    """Whether one path is the other with a step through keys in the place of a field."""
    if general == steps or len(general) != len(steps):
        return False
    for index, (one, other) in enumerate(zip(general, steps, strict=True)):
        listed = keys.get((general[: index + 1], index))
        if one != other and not (one.name and other.path and (listed is None or other.path in listed)):
            return False
    return True


def _is_one_kind(main: Profile, profile: Profile) -> bool:
    if profile.measurements or not main.measurements:
        return profile.is_like(main)
    # A run that crashed measures nothing, but has its labels or an error.
    has_labels = bool(profile.columns & {"task", "run_id"}) and ("task" in profile.columns) == ("task" in main.columns)
    return (has_labels or "error" in profile.columns) and 2 * len(profile.fields & main.fields) >= len(
        profile.fields
    ) - 1


def _kind_of(profile: Profile, steps: Steps, rows: list[tuple[int, _Document, Entry]]) -> RecordKind:
    kind = RecordKind(profile, steps, file_of_row=[row[1].file for row in rows], entries=[row[2] for row in rows])
    for _, document, _ in rows:
        kind.files[document.file] = kind.files.get(document.file, 0) + document.weight
        kind.is_sampled |= document.weight > 1
    return kind
