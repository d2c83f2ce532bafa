"""Describe records by their structure: the collections inside them, and the fields that tell their kind."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain, islice
from typing import Any, NamedTuple

from webmcp_stats.dataset.spelling import folded
from webmcp_stats.errors import DataError
from webmcp_stats.loading.files.field_names import ABSENT, MEASUREMENTS, Naming, look_up, renaming_of
from webmcp_stats.loading.own_files.notation import PathStep
from webmcp_stats.parsing import limits
from webmcp_stats.parsing.record_fields import FLATTENED_LEVELS, Record
from webmcp_stats.schema import TABLES
from webmcp_stats.tokens.provider_usage import PENDING
from webmcp_stats.tokens.token_counts import TOKEN_COLUMNS

KEY = "key"  # the name of a step through the keys of an object, until it is known what the keys are
RUN_LISTS = ("runs", "trials", "repeats")  # fields whose name states that they list runs
SAMPLE_SIZE = 12
_ALIKE_SHARE, _ALIKE_SHARE_IF_UNMEASURED = 0.6, 0.75
_LARGE_OBJECT = 50
_NUMBER_OF_RUNS = re.compile(
    r"(n|num|numberof|total)(runs|tasks|trials|samples|tests|cases|episodes|questions|count)|total"
    r"|(run|task|trial|sample|test|case|episode|question)count"
)


class Question(DataError):
    """The input can be read in more than one way. The message says what was seen, and which option settles it.

    `load` adds the survey's calls to it, unless `needs_calls` is false because none of them would help.
    """

    def __init__(
        self, message: str, needs_calls: bool = True, opening: str = "Cannot tell how to read the runs. "
    ) -> None:
        super().__init__(message)
        self.needs_calls, self.opening = needs_calls, opening
        self.is_optional = False  # whether the file can be passed over if others clearly hold the runs


def too_many_fields() -> Question:
    """Most of the fields usually belong to files that hold no runs, so the survey's calls may help."""
    return Question(
        f"The files have more than the limit of {limits.COLUMNS:,} different fields. Load fewer files. To leave out "
        "a large object in each record, such as 'request', use columns={'request': None}.",
        opening="",
    )


class Profile(NamedTuple):
    """The fields that a kind of record has, and the columns that they fill."""

    fields: frozenset[str]
    columns: frozenset[str]
    measurements: frozenset[str]

    def is_like(self, other: "Profile") -> bool:
        """Whether the two differ only in optional fields."""
        if ("task" in self.columns) != ("task" in other.columns):
            return False
        one, another = _with_tokens_as_one(self.fields), _with_tokens_as_one(other.fields)
        mine, theirs = one - another, another - one
        are_measured = self.measurements and other.measurements
        has_error = "error" in self.columns | other.columns
        if mine and theirs and are_measured and not has_error and _has_outcome(self) != _has_outcome(other):
            return False  # such as the steps of a run, and its result
        shared = len(one & another)
        if mine and theirs and not (self.measurements or other.measurements or has_error):
            # With no known measurement to go by, the fields that differ may be what each of them measures.
            return shared >= _ALIKE_SHARE_IF_UNMEASURED * max(len(one), len(another))
        return shared >= _ALIKE_SHARE * min(len(one), len(another)) or (
            shared > 0 and bool(are_measured) and self.columns == other.columns
        )


def _with_tokens_as_one(fields: frozenset[str]) -> frozenset[str]:
    return frozenset("tokens" if name in TOKEN_COLUMNS else name for name in fields)


def _has_outcome(profile: Profile) -> bool:
    return "passed" in profile.columns or "score" in profile.columns


@lru_cache(maxsize=4096)
def profile_of(names: tuple[str, ...], naming: Naming, also_filled: tuple[str, ...] = ()) -> Profile:
    """Profile a record from its dotted field names. A field counts under the name of the column that it fills."""
    try:
        renaming = renaming_of(names, naming)
    except DataError:  # reading the records reports this, if they turn out to be runs
        return Profile(frozenset(names), frozenset(), frozenset())
    meanings = {theirs: name for name, theirs in renaming.sources.items() if name in TABLES["runs"]}
    mapped = {name for name, _ in naming.mapped if name in renaming.spelt} | set(also_filled)
    errors = ["error" for name in names if name.startswith("error.")]
    columns = frozenset({*mapped, *errors, *(name for name in renaming.sources if name in TABLES["runs"])})
    own_metrics = {name for name in mapped if name not in TABLES["runs"] and not name.startswith(PENDING)}
    fields = frozenset(meanings.get(name) or name.partition(".")[0] for name in names)
    return Profile(fields, columns, columns & MEASUREMENTS | own_metrics)


def record_profile(record: Record, naming: Naming) -> Profile:
    names = tuple(field_names(record))
    deep = tuple(name for name, path in naming.mapped if path not in names and look_up(record, path) is not ABSENT)
    return profile_of(names, naming, deep)


def field_names(record: Record, prefix: str = "", level: int = 1) -> list[str]:
    """The dotted names of a record's fields, without those inside objects so large that their keys must be data."""
    names = []
    for key, value in record.items():
        if type(value) is dict and level < FLATTENED_LEVELS and 0 < len(value) <= _LARGE_OBJECT:
            names += field_names(value, f"{prefix}{key}.", level + 1)
        else:
            names.append(prefix + key)
    return names


def stated_count(fields: Mapping[str, Any]) -> tuple[str, int]:
    """The field that states the largest number of runs or tasks, and that number. It is 0 if there is none."""
    stated = [(fields[name], name) for name in count_fields(tuple(fields)) if type(fields[name]) is int]
    number, name = max(stated, default=(0, ""))
    return name, number


@lru_cache(maxsize=256)
def count_fields(names: tuple[str, ...]) -> list[str]:
    """The fields whose names say that they hold a number of runs or tasks."""
    last_parts = {name: folded(name.rpartition(".")[2]) for name in names}
    return [
        name
        for name, last in last_parts.items()
        if _NUMBER_OF_RUNS.fullmatch(last) and (last != "total" or name in ("total", "summary.total"))
    ]


class Collection(NamedTuple):
    """Objects that lie side by side inside a record: the steps that lead to them, and a sample of them."""

    steps: tuple[PathStep, ...]
    sample: list[Record]
    keys: tuple[str, ...] = ()  # of the step named `KEY`, if there is one


def collections_in(record: Record, above: tuple[PathStep, ...] = ()) -> Iterator[Collection]:
    """Yield a record's outermost collections: lists of objects, and similar objects or lists under several keys."""
    nested = {key: value for key, value in record.items() if _holds_objects(value)}
    if not nested or len(above) > FLATTENED_LEVELS:
        return
    is_run_list = bool(above) and above[-1].path in RUN_LISTS
    is_map = len(nested) == len(record) and (is_run_list or len(nested) > _LARGE_OBJECT)
    for keys in [list(nested)] if is_map else _similar_entries(nested):
        values = [nested[key] for key in spread(keys)]
        if len(keys) > 1 or is_map:
            step = PathStep(name=KEY, keys=() if len(keys) == len(nested) else tuple(keys))
            are_lists = type(values[0]) is list
            sample = [item for value in values for item in _objects(value)]
            yield Collection((*above, step, *([PathStep()] * are_lists)), spread(sample), tuple(keys))
        elif type(values[0]) is list:
            yield Collection((*above, PathStep(keys[0]), PathStep()), _objects(values[0]))
        else:
            yield from collections_in(values[0], (*above, PathStep(keys[0])))


def _holds_objects(value: Any) -> bool:
    if type(value) is list:
        return dict in map(type, value[:3])
    return type(value) is dict and bool(value)


def _objects(value: Any) -> list[Record]:
    if type(value) is not list:
        return [value]
    items = [item for item in spread(value, 500) if type(item) is dict]
    return items if len(items) <= SAMPLE_SIZE else [*spread(items), *islice(one_of_each_shape(items).values(), 6)]


def spread(items: Sequence[Any], size: int = SAMPLE_SIZE) -> list[Any]:
    """An evenly spaced sample that includes the first item and the last."""
    if len(items) <= size:
        return list(items)
    return [items[index * (len(items) - 1) // (size - 1)] for index in range(size)]


def _similar_entries(entries: Record) -> list[list[str]]:
    """Group the keys of an object by the fields of their values."""
    if len(entries) == 1:
        return [list(entries)]
    groups: list[tuple[bool, set[str], list[str]]] = []
    for key, value in entries.items():
        is_list, shape = type(value) is list, _shape(value)
        for holds_lists, fields, keys in groups:
            if holds_lists == is_list and _overlap(fields, shape):
                keys.append(key)
                break
        else:
            groups.append((is_list, shape, [key]))
    return [keys for _, _, keys in groups]


def _overlap(one: set[str], other: set[str]) -> bool:
    """Whether two shapes share half of their fields, or the smaller is almost a part of the larger."""
    shared, (fewer, more) = len(one & other), sorted((len(one), len(other)))
    return 2 * shared >= more or (shared >= 0.75 * fewer and 4 * shared >= more)


def _shape(value: Any) -> set[str]:
    """The fields of an object or of a list's objects. For an object of similar objects, it is those of its values."""
    if type(value) is list:
        return set(chain.from_iterable(item for item in value[:3] if type(item) is dict))
    inner = list(islice(value.values(), 3))
    if len(value) > 1 and all(map(_holds_objects, inner)) and _overlap(first := _shape(inner[0]), _shape(inner[1])):
        return {f"*.{name}" for name in first}
    return set(value)


def one_of_each_shape(records: Iterable[Record]) -> dict[tuple[str, ...], Record]:
    """An example for each distinct sequence of top-level fields."""
    return {tuple(record): record for record in records}
