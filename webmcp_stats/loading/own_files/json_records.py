"""Read a user's own JSON: find the records that are runs, and put their fields under our column names."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain, islice
from typing import Any, NamedTuple

from webmcp_stats.dataset.conform import BadValue, typed
from webmcp_stats.dataset.spelling import folded
from webmcp_stats.errors import DataError
from webmcp_stats.loading.files.field_names import ABSENT, LABELS, Naming, look_up, renaming_of, usual_meaning
from webmcp_stats.loading.files.file import File
from webmcp_stats.loading.files.grid import Grid
from webmcp_stats.loading.files.protocol import Columns, Item, Note, NotRuns, Run
from webmcp_stats.loading.logs.message_rows import read_chat
from webmcp_stats.loading.own_files.admission import admit, check_stated_count
from webmcp_stats.loading.own_files.notation import (
    Entry,
    PathStep,
    RecordPath,
    Walker,
    is_keyed,
    key_as_label,
    parse_path,
)
from webmcp_stats.loading.own_files.placing import path_to_runs, rows_of_frame
from webmcp_stats.loading.own_files.reshaping import joined_labels, runs_of_turns, unpivoted
from webmcp_stats.loading.own_files.structure import Profile, Question, one_of_each_shape, record_profile
from webmcp_stats.loading.own_files.totals_rows import (
    SUMMARY_LABEL,
    is_typed_by_hand,
    may_be_a_total,
    rows_that_are_no_runs,
)
from webmcp_stats.parsing.record_fields import Record, flattened, flattened_columns, stated_accuracy
from webmcp_stats.schema import TABLES
from webmcp_stats.wording import counted, some_of

_CALL_FIELDS = {
    "tool": ("tool", "name", "tool_name", "function"),
    "arguments": ("arguments", "input", "args", "tool_input"),
    "result": ("result", "output", "response", "tool_output"),
    "is_error": ("is_error", "isError"),
    "duration_s": ("duration_s",),
}
_MILLISECONDS = ("duration_ms", "latency_ms")
_NOT_KEPT = frozenset({"id", "type", *TABLES["calls"], *(key for keys in _CALL_FIELDS.values() for key in keys)})


def call_of(item: Any, mapped: Mapping[str, str]) -> Record:
    """A row of `calls` from a tool's name, or from an object in the style of OpenAI, Anthropic or MCP.

    `mapped` gives the user's field for a column. Other plain fields pass through.
    """
    fields = item if isinstance(item, dict) else {"name": item}
    fields = fields | fields["function"] if isinstance(fields.get("function"), dict) else fields
    call = {name: next((fields[key] for key in keys if key in fields), None) for name, keys in _CALL_FIELDS.items()}
    if call["is_error"] is None and type(fields.get("success")) is bool:
        call["is_error"] = not fields["success"]
    elif call["is_error"] is None and "error" in fields:
        call["is_error"] = bool(fields["error"])
    for key in _MILLISECONDS:
        if call["duration_s"] is None and type(fields.get(key)) in (int, float):
            call["duration_s"] = fields[key] / 1000
    for key, value in fields.items():
        if key not in _NOT_KEPT and key not in mapped.values() and not isinstance(value, list | dict):
            call[key] = value
    return call | _mapped_fields(fields, mapped)


def turn_of(item: Any, mapped: Mapping[str, str]) -> Record:
    """A row of `turns` from an object with a model call's usage."""
    if not isinstance(item, dict):
        raise DataError(f"a model call is {item!r:.40}, and not an object with fields. Check `turns` in `columns`.")
    fields = flattened(item)
    renaming = renaming_of(tuple(fields), Naming(tuple(mapped.items())))
    # A chat message's role is not ours, which says whose tokens these are.
    turn = {
        name: fields[theirs]
        for name, theirs in renaming.sources.items()
        if name not in ("run_id", "position", "role")
        and (name in renaming.spelt or name not in renaming.spelt.values())
    }
    return turn | renaming.flags | _mapped_fields(item, mapped)


def _mapped_fields(item: Record, mapped: Mapping[str, str]) -> Record:
    return {name: value for name, path in mapped.items() if (value := look_up(item, path)) is not ABSENT}


Fields = dict[str, list[Any]]  # a list of values for each name

_CHUNK_SIZE = 5_000  # a longer file is streamed, so only its last record is checked for being a total
_INHERITED = frozenset({*LABELS, "repeat", "recorded_at"})
_HAS_COMMENTS = re.compile(r"[tj]sconfig.*|devcontainer")
_RATE_NAMES = frozenset({"accuracy", "passrate", "successrate"})
_ONLY_OBJECTS = frozenset({dict})


class _Chunk(NamedTuple):
    """Some records of a file. `outers` and `keys` are empty for records at the top level of the file."""

    numbers: Sequence[int]  # of the top-level record that holds each one
    records: Sequence[Record]
    outers: Sequence[Record] = ()
    keys: Sequence[Record] = ()

    def at(self, rows: Sequence[int]) -> "_Chunk":
        def taken(values: Sequence[Any]) -> list[Any]:
            return [values[row] for row in rows] if values else []

        return _Chunk(*map(taken, self))


def read_records(file: File) -> Iterator[Item]:
    if not file.first:
        if _HAS_COMMENTS.fullmatch(file.stem) and not file.is_named:
            raise NotRuns("it holds settings")
        if not file.root.hints.records and dict not in map(type, islice(file.values(), _CHUNK_SIZE)):
            raise NotRuns("it holds no objects with fields")
    return _Reader(file).items()


class _Reader:
    """Turns the records of one file into runs, a chunk at a time and by column."""

    def __init__(self, file: File) -> None:
        self._file, self._hints = file, file.root.hints
        self._path = ""  # to the runs, for messages and checks
        self._kinds = _Kinds(file)
        self._notes: list[Note] = []
        self._header: Record = {}  # the first line, if `records` leaves it out

    def items(self) -> Iterator[Item]:
        file, hints, count, last_task = self._file, self._hints, 0, None
        outers: dict[int, Record] = {}
        for chunk in self._chunks():
            is_whole_file = not count and len(chunk.records) < _CHUNK_SIZE
            if not (chunk := self._kinds.runs_of(chunk)).records:
                continue
            file.is_one_run = is_whole_file and file.is_whole(chunk.records[0]) and not hints.patterns
            outers |= {id(outer): outer for outer in chunk.outers}
            fields, chunk = self._fields(chunk)
            if not count:
                admit(file, fields, self._path)
            if is_whole_file and len(chunk.records) > 1 and not hints.is_forced:
                fields, chunk = self._without_totals(fields, chunk)
            count += len(chunk.records)
            last_task = None if is_whole_file or "task" not in fields else fields["task"][-1]
            header = self._header or next(iter(self._kinds.others.values()), {})
            if (is_whole_file or not file.unit) and (chunk.outers or header):
                fields |= _stated_rates([outer or header for outer in chunk.outers] or [header] * len(chunk.records))
            yield from self._rows(fields, chunk)
        file.number = 0
        for stating in chain(outers.values(), self._kinds.others.values(), filter(None, [self._header])):
            check_stated_count(file, stating, count)
        if not hints.is_forced and last_task and is_typed_by_hand(str(last_task)):
            raise may_be_a_total(f"its last record ({last_task})")
        yield from chain(self._notes, self._kinds.notes())

    def _chunks(self) -> Iterator[_Chunk]:
        file, hints = self._file, self._hints
        size = None if hints.rows == "turns" else _CHUNK_SIZE
        numbered = file.numbered_values()
        opening = list(islice(numbered, size))
        documents = [value for _, value in opening if type(value) is dict]
        if hints.records:
            paths = list(map(parse_path, hints.records))
        elif not file.unit and (rows := rows_of_frame(documents[0])):
            paths, opening = [], list(enumerate(rows, 1))
        else:
            steps = self._steps_to_runs(documents)
            paths = [RecordPath((PathStep(), *steps) if file.unit else steps)] if steps else []
        if not paths:
            while opening:
                yield self._top_level(opening)
                opening = list(islice(numbered, size)) if len(opening) == size else []
            return
        self._path = ", ".join(map(str, paths))
        found = self._entries(chain(opening, numbered), paths)
        while some := list(islice(found, size if file.unit else None)):  # one document is in memory already
            numbers, entries = zip(*some, strict=True)
            yield _Chunk(numbers, *zip(*entries, strict=True))

    def _steps_to_runs(self, documents: list[Record]) -> tuple[PathStep, ...]:
        """Where the runs are if `records` does not say. `rows` settles a doubt in favour of the outer records."""
        hints = self._hints
        is_stated = (hints.rows or hints.is_forced) and record_profile(documents[0], hints.naming).measurements
        try:
            return () if is_stated and hints.is_forced else path_to_runs(documents, hints.naming, hints.is_for_join)
        except Question:
            if is_stated or hints.is_forced:
                return ()
            raise

    def _top_level(self, numbered: list[tuple[int, Any]]) -> _Chunk:
        numbers, records = zip(*numbered, strict=True)
        if not _ONLY_OBJECTS.issuperset(map(type, records)):
            self._file.number, value = next(pair for pair in numbered if type(pair[1]) is not dict)
            raise DataError(f"it is {value!r:.40}, and not an object with fields. Correct it, or remove it.")
        return _Chunk(numbers, records)

    def _entries(self, numbered: Iterable[tuple[int, Any]], paths: list[RecordPath]) -> Iterator[tuple[int, Entry]]:
        file, walker, is_found = self._file, Walker(self._hints.columns), False
        for position, (number, value) in enumerate(numbered):
            file.number, walker.has_arrived = number, False
            for entry in entries_of(value, position if file.unit else None, paths, walker, self._hints.rows):
                is_found = True
                yield number, entry
            if file.unit and type(value) is dict and not walker.has_arrived and not self._hints.records:
                self._kinds.others[number] = value
            if file.unit and type(value) is dict and not (position or is_found):
                self._header = value
        file.number = 0
        if not is_found:
            fields = some_of(list(file.first), 12) or "no fields"
            raise NotRuns(f"it has no records at {self._path!r}, which `records` names (it has {fields})", warns=True)

    def _fields(self, chunk: _Chunk) -> tuple[Fields, _Chunk]:
        """The columns of the chunk's runs. A record that holds several runs in its fields is repeated in the chunk."""
        file, hints = self._file, self._hints
        records = chunk.records
        if unwanted := {name for name in hints.naming.unfilled if name not in (*TABLES["runs"], *TABLES)}:
            records = [{key: value for key, value in each.items() if key not in unwanted} for each in records]
        try:
            fields = flattened_columns(records)
        except DataError:  # too many fields, as a lock file has
            if file.is_named or record_profile(chunk.records[0], hints.naming).measurements:
                raise
            raise NotRuns("no field is a known measurement") from None
        if hints.patterns and (wide := unpivoted(fields, hints.patterns)):
            fields, chunk = wide[0], chunk.at(wide[1])
            file.field_names |= wide[2]
        fields = self._renamed(fields, len(chunk.records))
        for name, path in hints.naming.mapped:
            if name not in fields:
                values = [look_up(record, path) for record in chunk.records]
                if values.count(ABSENT) < len(values):
                    fields[name], file.field_names[name] = [None if each is ABSENT else each for each in values], path
        if "error" not in fields and "error" not in hints.naming.unfilled:
            self._add_error_objects(fields, chunk)
        if chunk.outers:
            self._inherit(fields, flattened_columns(chunk.outers))
            self._label(fields, flattened_columns(chunk.keys))
        for name, values in joined_labels(fields, file).items():
            fields[name] = values if isinstance(values, list) else values.to_pylist()
        return fields or {"run_id": [None] * len(chunk.records)}, chunk

    def _renamed(self, fields: Fields, size: int) -> Fields:
        rivals = _rival_fields(tuple(fields)) if size > 1 else ()
        if not rivals:
            return self._under_our_names(fields, tuple(fields), size)
        # Records may spell one column in different ways, as two providers' usage objects do.
        presence = list(zip(*([value is not None for value in fields[name]] for name in rivals), strict=True))
        renamed = {}
        for pattern in dict.fromkeys(presence):
            absent = {name for name, is_present in zip(rivals, pattern, strict=True) if not is_present}
            renamed[pattern] = self._under_our_names(fields, tuple(name for name in fields if name not in absent), size)
        if len(renamed) == 1:
            return renamed.popitem()[1]
        chosen = [renamed[pattern] for pattern in presence]
        names = dict.fromkeys(chain.from_iterable(renamed.values()))
        return {name: [each[name][row] if name in each else None for row, each in enumerate(chosen)] for name in names}

    def _under_our_names(self, fields: Fields, names: tuple[str, ...], size: int) -> Fields:
        renaming = renaming_of(names, self._hints.naming)
        self._file.field_names |= renaming.field_names
        renamed = {name: fields[theirs] for name, theirs in renaming.sources.items()}
        for flag in renaming.flags:
            renamed[flag] = [True] * size
        return renamed

    @staticmethod
    def _add_error_objects(fields: Fields, chunk: _Chunk) -> None:
        if _has_error_object(tuple(fields)):
            errors = [record.get("error") for record in chunk.records]
            fields["error"] = [each.get("message") or each or None if type(each) is dict else each for each in errors]

    def _inherit(self, fields: Fields, outer: Fields) -> None:
        """The labels and settings of the objects around a run hold for the run. Their measurements do not."""
        hints, field_names = self._hints, self._file.field_names
        renaming = renaming_of(tuple(outer), hints.naming)
        stated = dict(hints.naming.mapped)
        for name, theirs in renaming.sources.items():
            values, meaning = outer[theirs], usual_meaning(theirs)
            if name in _INHERITED or name in stated:
                own = fields.get(name)
                fields[name] = (
                    values if own is None else [x if x is not None else y for x, y in zip(own, values, strict=True)]
                )
                if own is None and name in renaming.field_names:
                    field_names[name] = theirs
            elif hints.is_for_join or name in renaming.spelt:
                continue  # a scorer's settings are not those of the runs that it scored
            elif name in fields or (meaning and meaning not in _INHERITED):
                fields.setdefault(f"wrapper.{theirs}", values)
            else:
                fields[name] = values
        for name, path in stated.items():
            if name not in fields and path in fields:
                fields[name], field_names[name] = fields.pop(path), path

    def _label(self, fields: Fields, keys: Fields) -> None:
        """Fill columns from the keys on the way to each record. A part that the user named overrides a field."""
        for name, values in keys.items():
            own = fields.get(name)
            if own is None or own.count(None) == len(own):
                fields[name], self._file.field_names[name] = values, f"the keys at {self._path}"
            elif f"{{{name}" in "".join(self._hints.records):
                if own != values:
                    fields[f"original_{name}"] = own
                fields[name], self._file.field_names[name] = values, f"the keys at {self._path}"
            else:
                fields[name] = [x if x is not None else y for x, y in zip(own, values, strict=True)]

    def _without_totals(self, fields: Fields, chunk: _Chunk) -> tuple[Fields, _Chunk]:
        """A list that was made from a spreadsheet may have kept its row of totals."""
        labels = {value for name in (*LABELS, "run_id") for value in fields.get(name, ()) if type(value) is str}
        if not any(map(SUMMARY_LABEL.match, labels)):
            return fields, chunk
        size, unit = len(chunk.records), self._file.unit
        names = [
            name for name in dict.fromkeys([*LABELS, *fields]) if fields.get(name, [None] * size).count(None) < size
        ]
        numbers = chunk.numbers if unit else range(1, size + 1)
        columns = {name: typed(fields[name], "text") for name in names}
        totals = rows_that_are_no_runs(Grid(columns, numbers, True, notes=self._notes, unit=unit or "record"))
        rows = [row for row in range(size) if row not in totals]
        return {name: [values[row] for row in rows] for name, values in fields.items()}, chunk.at(rows)

    def _rows(self, fields: Fields, chunk: _Chunk) -> Iterator[Item]:
        file, hints = self._file, self._hints
        if hints.rows == "turns":
            try:
                yield from runs_of_turns(fields, file)
            except BadValue as bad:
                file.number = chunk.numbers[bad.row]
                raise
            return
        calls, turns = self._listed_calls(fields, chunk), self._listed("turns", fields, chunk)
        chats = [read_chat(record.get("messages")) for record in chunk.records] if "messages" in fields else []
        if not calls and "tool_calls" not in fields and "tool_calls" not in hints.naming.unfilled:
            calls = [chat_calls for chat_calls, _ in chats]
        if not (calls or turns or any(messages for _, messages in chats)):
            yield Columns("runs", fields, chunk.numbers)
            return
        for row, values in enumerate(zip(*fields.values(), strict=True)):
            file.number, run = chunk.numbers[row], dict(zip(fields, values, strict=True))
            own_calls = calls[row] if calls else None
            if own_calls is not None and not isinstance(run.get("tool_calls"), int | float):
                run["tool_calls"] = len(own_calls)
            own_turns = [turn_of(item, hints.fields_of("turns")) for item in (turns and turns[row]) or ()]
            yield Run(run, chunk.records[row], own_calls or (), own_turns, messages=chats[row][1] if chats else ())

    def _listed(self, table: str, fields: Fields, chunk: _Chunk, path: str = "") -> list[list[Any] | None]:
        """Each record's list of calls or turns. The result is empty if no record has such a list."""
        if not (path := self._hints.columns.get(table, path)):
            return []
        lists = [value if type(value := look_up(record, path)) is list else None for record in chunk.records]
        if lists.count(None) == len(lists):
            return []
        fields.pop(table, None)
        for name, field in self._hints.fields_of(table).items():
            if any(look_up(item, field) is not ABSENT for items in lists for item in items or ()):
                self._file.field_names[f"{table}.{name}"] = field
        return lists

    def _listed_calls(self, fields: Fields, chunk: _Chunk) -> list[list[Record] | None]:
        has_lists = "tool_calls" in fields and str in map(type, fields["tool_calls"])  # flattening made them text
        path = self._file.field_names.get("tool_calls", "tool_calls") if has_lists else ""
        if lists := self._listed("calls", fields, chunk, path):
            mapped = self._hints.fields_of("calls")
            return [items if items is None else [call_of(item, mapped) for item in items] for items in lists]
        return []


def entries_of(
    value: Any, position: int | None, paths: Sequence[RecordPath], walker: Walker, rows: str | None = None
) -> Iterator[Entry]:
    """The records that the paths select in a document, or in the item at this `position` of a top-level list."""
    for path in paths:
        steps, keys = path.steps, {}
        if position is not None and steps and not steps[0].path and all(map(str.isdecimal, steps[0].keys)):
            if steps[0].keys and str(position) not in steps[0].keys:
                continue
            steps, keys = steps[1:], {steps[0].name: key_as_label(steps[0].name, position)} if steps[0].name else {}
        elif not (steps or path.field or rows) and is_keyed(value):
            steps = (PathStep(name="run_id"),)
        if len(paths) > 1 and len(path.steps) == 1 and path.steps[0].path:
            keys = {"condition": re.sub(r"\.(runs|trials|repeats|results)$", "", path.steps[0].path)}
        # A record that holds the records of a longer path only groups them.
        size = len(path.steps)
        inner = [each.steps[size].path for each in paths if each.steps[:size] == path.steps and each.steps[size:]]
        for entry in walker.entries(value, steps, {}, keys):
            if path.accepts(entry.record) and all(look_up(entry.record, field) is ABSENT for field in inner):
                yield entry


class _Kinds:
    """Separates a file's runs from records of other kinds that lie among them, such as a header or a summary line."""

    def __init__(self, file: File) -> None:
        self._file, self._hints = file, file.root.hints
        self._is_run: dict[tuple[str, ...], bool] = {}  # by a record's top-level fields
        self._main: Profile | None = None
        self.others: dict[int, Record] = {}  # the records that were left out, by number

    def notes(self) -> Iterator[Note]:
        if self.others:
            place = f"{self._file.unit} {next(iter(self.others))}" if self._file.unit else "a record"
            places = some_of([place], total=len(self.others))
            text = f"{places} left out, as a header or a summary that lacks the fields of the runs"
            yield Note(text, warns=True)

    def runs_of(self, chunk: _Chunk) -> _Chunk:
        if self._main is None and len(chunk.records) == 1:
            return chunk
        examples = one_of_each_shape(chunk.records)
        if not self._is_run.keys() >= examples.keys():
            self._classify(examples, chunk)
        if all(map(self._is_run.get, examples)):
            return chunk
        is_kept = [self._is_run[tuple(record)] for record in chunk.records]
        self.others |= {chunk.numbers[row]: chunk.records[row] for row, kept in enumerate(is_kept) if not kept}
        return chunk.at([row for row, kept in enumerate(is_kept) if kept])

    def _classify(self, examples: dict[tuple[str, ...], Record], chunk: _Chunk) -> None:
        hints = self._hints
        profiles = {shape: record_profile(record, hints.naming) for shape, record in examples.items()}
        if self._main is None and len(profiles) == 1:
            self._main = next(iter(profiles.values()))
            self._is_run = dict.fromkeys(profiles, True)
            return
        counts = Counter(map(tuple, chunk.records))
        if self._main is None:
            main = max(
                profiles, key=lambda x: (bool(profiles[x].measurements), counts[x], "task" in profiles[x].columns)
            )
            self._main = profiles[main]
        measured = sum(counts[shape] for shape, profile in profiles.items() if profile.measurements)
        for shape, profile in profiles.items():
            if shape not in self._is_run:
                takes_all = hints.is_forced or hints.is_for_join or bool(hints.records) or profile == self._main
                self._is_run[shape] = takes_all or self._belongs(profile, self._main, counts[shape], measured)

    def _belongs(self, profile: Profile, main: Profile, count: int, measured: int) -> bool:
        """Whether records with this profile are runs of the main kind. Raises a `Question` if they might be."""
        if "error" in profile.columns and not profile.measurements:
            return True
        lacks_identity = bool(main.columns & {"task", "run_id"}) and not profile.columns & main.columns & {
            "task",
            "run_id",
        }
        if (lacks_identity or ("task" in main.columns and "task" not in profile.columns)) and (
            count == 1 or not profile.measurements
        ):
            return False
        if not (profile.measurements or main.measurements):
            return count > 1 or not profile.fields.isdisjoint(main.fields)
        if profile.measurements:
            is_alike = profile.is_like(main)
        elif not profile.columns & {"task", "run_id", "repeat"} and not profile.fields & main.fields:
            return False
        else:  # these may be runs that crashed, unless they are as common as the others
            is_alike = count < measured and 2 * len(profile.fields & main.fields) >= len(profile.fields)
        if is_alike or self._hints.rows:
            return True
        raise Question(
            f"it mixes two kinds of record: some have {some_of(sorted(main.fields), 6)}, but "
            f"{counted(count, 'record')} {'has' if count == 1 else 'have'} {some_of(sorted(profile.fields), 6)}. "
            "If both are runs, use rows='runs'."
        )


@lru_cache(maxsize=256)
def _rival_fields(names: tuple[str, ...]) -> tuple[str, ...]:
    """The fields that would fill one of our columns, if any two of them would fill the same one."""
    meanings = {name: meaning for name in names if (meaning := usual_meaning(name))}
    return tuple(meanings) if len(set(meanings.values())) < len(meanings) else ()


@lru_cache(maxsize=256)
def _has_error_object(names: tuple[str, ...]) -> bool:
    return any(name.startswith("error.") for name in names)


def _stated_rates(stating: list[Record]) -> Fields:
    """The pass rate that is stated for each run, by the object around it or by the file's header line."""
    sizes = Counter(map(id, stating))
    rates = {id(each): each for each in stating}
    for key, fields in rates.items():
        rate = next((fields[name] for name in _rate_fields(tuple(fields)) if type(fields[name]) is float), None)
        is_a_rate = rate is not None and 0 <= rate <= 100
        rates[key] = (
            stated_accuracy(rate, 1 if rate <= 1 else 100, sizes[key]) if rate is not None and is_a_rate else {}
        )
    return flattened_columns([rates[id(each)] for each in stating]) if any(rates.values()) else {}


@lru_cache(maxsize=256)
def _rate_fields(names: tuple[str, ...]) -> list[str]:
    return [
        name
        for name in names
        if folded(name.removeprefix("summary.")) in _RATE_NAMES or usual_meaning(name) == "passed"
    ]
