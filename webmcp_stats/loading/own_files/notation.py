"""The notation of `records` and `columns`: parse it, and follow it through a document."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from webmcp_stats.dataset.named_parts import NAMED_PART
from webmcp_stats.dataset.spelling import as_text
from webmcp_stats.errors import DataError, OptionError
from webmcp_stats.loading.files.field_names import ABSENT, find, look_up, ours
from webmcp_stats.parsing.record_fields import Record

_STEP = re.compile(r"(?:\{[^{}]*\}|[^.])+")
_FILTER = re.compile(r"(.*?)\[([^][=]+)(?:=(.*))?\]")
_LAST_NUMBER = re.compile(r"\D*(\d+)")
_MOST_INHERITED = 40  # an object with more keys holds data, not settings


class PathStep(NamedTuple):
    """One step of a path: into the field `path`, or else through every entry of a list or an object."""

    path: str = ""
    name: str = ""  # the column that each entry's key fills
    keys: tuple[str, ...] = ()  # if given, only these entries

    def __str__(self) -> str:
        if self.path or not self.name:
            return self.path or "*"
        return f"{{{self.name}{':' * bool(self.keys)}{'|'.join(self.keys)}}}"


class RecordPath(NamedTuple):
    """A parsed value of `records`. Only records that have the `field`, with one of the `values` if any, are taken."""

    steps: tuple[PathStep, ...] = ()
    field: str = ""
    values: tuple[str, ...] = ()

    def __str__(self) -> str:
        wanted = f"[{self.field}{'=' * bool(self.values)}{'|'.join(self.values)}]" if self.field else ""
        return ".".join(map(str, self.steps)) + wanted

    def accepts(self, record: Record) -> bool:
        value = look_up(record, self.field) if self.field else None
        return value is not ABSENT and (not self.values or as_text(value) in self.values)


class Entry(NamedTuple):
    """A record, with the plain fields of the objects around it and the keys on the way to it."""

    record: Record
    outer: Record
    keys: Record


@lru_cache(maxsize=256)
def parse_path(text: str) -> RecordPath:
    """Parse a path such as "results.*.{condition:old|new}[type=trial]"."""
    filtered = _FILTER.fullmatch(text)
    steps: list[PathStep] = []
    for piece in _STEP.findall(filtered[1] if filtered else text):
        if piece == "*":
            steps.append(PathStep())
        elif named := NAMED_PART.fullmatch(piece):
            steps.append(PathStep(name=_part_name(named[1]), keys=tuple(named[2].split("|")) if named[2] else ()))
        elif "{" in piece or "}" in piece:
            raise OptionError(
                f"Cannot understand {piece!r} in records={text!r}. A named part stands alone between dots, "
                "as in 'results.{task}' or '{condition:old|new}.*'."
            )
        elif steps and steps[-1].path:  # a key may itself contain dots
            steps[-1] = PathStep(f"{steps[-1].path}.{piece}")
        else:
            steps.append(PathStep(piece))
    names = [step.name for step in steps if step.name]
    if len(set(names)) < len(names):
        raise OptionError(f"records={text!r} uses one name twice. Give each named part its own name.")
    if not filtered:
        return RecordPath(tuple(steps))
    return RecordPath(tuple(steps), filtered[2], tuple(filtered[3].split("|")) if filtered[3] else ())


def _part_name(name: str) -> str:
    if name == "source":
        raise OptionError("`source` always holds the file's path. Give the named part another name.")
    return ours(name) or name


def key_as_label(name: str, key: object) -> object:
    """The value that a key or a part of a name gives its column. A repeat is the number in a key such as "run-2"."""
    number = _LAST_NUMBER.fullmatch(key) if name == "repeat" and isinstance(key, str) else None
    return number[1] if number else key


class Walker:
    """Follows paths through the documents of one file.

    The `columns` are looked up in the objects around the records too, so that they can name what lies deep there.
    """

    def __init__(self, columns: Mapping[str, str]) -> None:
        self._mapped = list(columns.values())
        self.has_arrived = False  # whether any path led to a list or an object, even an empty one

    def entries(self, value: Any, steps: Sequence[PathStep], outer: Record, keys: Record) -> Iterator[Entry]:
        if not steps:
            self.has_arrived = self.has_arrived or isinstance(value, list | dict)
            if type(value) is dict:
                yield Entry(value, outer, keys)
            elif type(value) is list:
                yield from self._through(value, PathStep(), (), outer, keys)
        elif steps[0].path:
            yield from self._into(value, steps[0].path, steps[1:], outer, keys)
        elif isinstance(value, list | dict):
            yield from self._through(value, steps[0], steps[1:], outer, keys)

    def _into(self, value: Any, path: str, rest: Sequence[PathStep], outer: Record, keys: Record) -> Iterator[Entry]:
        head, _, tail = path.partition(".")
        key = path if type(value) is dict and path in value else find(value, head) if type(value) is dict else None
        if key is not None and key != path and tail and look_up(value[key], tail) is not ABSENT:
            yield from self._into(value[key], tail, rest, self._around(value, (key,), outer), keys)
            return
        if (inner := look_up(value, path)) is ABSENT or inner is None:
            return
        if not isinstance(inner, list | dict):
            if rest:
                return
            raise DataError(f"`records` names {path!r}, which is {inner!r:.40}, and not a list or an object of runs.")
        if not rest and is_keyed(inner):
            rest = (PathStep(name="run_id"),)
        yield from self.entries(inner, rest, self._around(value, (key,), outer), keys)

    def _through(
        self, value: Any, step: PathStep, rest: Sequence[PathStep], outer: Record, keys: Record
    ) -> Iterator[Entry]:
        self.has_arrived = self.has_arrived or not (rest or step.keys)
        pairs = list(value.items() if type(value) is dict else enumerate(value))
        if step.keys:
            pairs = [pair for pair in pairs if str(pair[0]) in step.keys]
        nested = {key for key, inner in pairs if isinstance(inner, list | dict)}
        if step.name and not (rest or nested):  # each run is a bare verdict or number
            for key, inner in pairs:
                if inner is not None:
                    record = {"passed" if type(inner) is bool else "value": inner}
                    yield Entry(record, outer, keys | {step.name: key_as_label(step.name, key)})
            return
        outer = self._around(value, nested, outer)
        for key, inner in pairs:
            named = keys | {step.name: key_as_label(step.name, key)} if step.name else keys
            if type(inner) is dict and not rest:
                self.has_arrived = True
                yield Entry(inner, outer, named)
            elif isinstance(inner, list | dict):
                yield from self.entries(inner, rest, outer, named)
            elif type(value) is list and not rest and inner is not None:
                raise DataError(f"entry {key + 1} of a list of runs is {inner!r:.40}, and not a run. Correct it.")

    def _around(self, value: Any, entered: Any, outer: Record) -> Record:
        """Add an object's plain fields to those from further out. A field that they hide gets the prefix "wrapper."."""
        if type(value) is not dict:
            return outer
        own = plain_fields({key: inner for key, inner in value.items() if key not in entered})
        for path in self._mapped:
            if path not in own and not isinstance(found := look_up(value, path), list | dict) and found is not ABSENT:
                own[path] = found
        if not own:
            return outer
        return outer | {f"wrapper.{name}": outer[name] for name in own if name in outer} | own


def is_keyed(value: Any) -> bool:
    """Whether a value is an object that holds nothing but objects, as runs under their ids do."""
    return type(value) is dict and set(map(type, value.values())) == {dict}


def plain_fields(record: Record, prefix: str = "", levels: int = 2) -> Record:
    """An object's numbers, text and flags, with those of the small objects in it under dotted names."""
    fields: Record = {}
    for key, value in record.items():
        if type(value) is dict:
            if levels > 1 and len(value) <= _MOST_INHERITED:
                fields |= plain_fields(value, f"{prefix}{key}.", levels - 1)
        elif type(value) is not list:
            fields[prefix + key] = value
    return fields
