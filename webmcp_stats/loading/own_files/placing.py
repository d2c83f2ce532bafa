"""Decide where a JSON file's runs are when `records` does not say. Raise a `Question` unless only one place fits."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from webmcp_stats.dataset.spelling import as_text
from webmcp_stats.loading.files.field_names import IDENTITY, Naming, look_up, renaming_of
from webmcp_stats.loading.own_files.notation import PathStep
from webmcp_stats.loading.own_files.structure import (
    KEY,
    RUN_LISTS,
    Collection,
    Profile,
    Question,
    collections_in,
    field_names,
    one_of_each_shape,
    record_profile,
    spread,
)
from webmcp_stats.parsing.record_fields import Record
from webmcp_stats.tokens.provider_usage import PENDING
from webmcp_stats.wording import listed

REPEAT_KEY = re.compile(r"(?i)(run|trial|rep|repeat|attempt|seed)[-_ =]?\d+")
_SPENDING = frozenset({"tokens", "input_tokens", "output_tokens", "cost_usd", "duration_s"})
_CONTAINERS = frozenset({list, dict})
_MOST_SHAPES = 30
_DEEPEST = 6


def path_to_runs(records: Sequence[Record], naming: Naming, is_for_join: bool, depth: int = 0) -> tuple[PathStep, ...]:
    """The steps from each of these records to its runs. There are none if the records are the runs themselves."""
    if len(records) == 1 and not _is_nested(records[0]):
        return ()
    paths = {}
    for record in list(one_of_each_shape(records).values())[:_MOST_SHAPES]:
        own, steps = _Decision(record, naming, is_for_join, depth).result() if _is_nested(record) else (None, ())
        if steps or len(records) == 1 or (own or record_profile(record, naming)).measurements:
            paths[steps] = record
    if len(paths) > 1:
        raise Question("some of its records list runs inside them, and others have a different layout.")
    return next(iter(paths), ())


def _is_nested(record: Record) -> bool:
    """Whether a record may hold a collection. It cannot if it has at most one object, such as `usage`, that is flat."""
    inner = [value for value in record.values() if type(value) in _CONTAINERS]
    return len(inner) > 1 or any(type(x) is list or not _CONTAINERS.isdisjoint(map(type, x.values())) for x in inner)


class _Decision:
    """Weighs one record against the collections inside it."""

    def __init__(self, record: Record, naming: Naming, is_for_join: bool, depth: int) -> None:
        self._record, self._naming, self._is_for_join, self._depth = record, naming, is_for_join, depth

    def result(self) -> tuple[Profile | None, tuple[PathStep, ...]]:
        collections = list(collections_in(self._record))
        if not collections:
            return None, ()
        own = self._own = record_profile(self._record, self._naming)
        self._sources = renaming_of(tuple(field_names(self._record)), self._naming).sources
        self._has_verdict = "passed" in self._sources and type(look_up(self._record, self._sources["passed"])) is bool
        candidates = {each.steps: (each, self._profile(each)) for each in collections if not self._is_a_field(each)}
        rivals = [pair for pair in candidates.values() if self._has_measurements(*pair)]
        if not rivals and not (own.measurements and ("task" in own.columns or self._has_verdict)):
            rivals = [pair for pair in candidates.values() if self._may_hold_own_metrics(*pair)]
        rivals = [pair for pair in rivals if not self._describes_the_record(*pair)]
        if not rivals:
            return own, ()
        if len(rivals) > 1:
            places = listed([repr(_shown(each)) for each, _ in rivals[:4]])
            raise Question(f"it has records that could be runs in several places: {places}.")
        return own, self._steps_into(*rivals[0])

    def _profile(self, collection: Collection) -> Profile:
        profiles = [record_profile(item, self._naming) for item in one_of_each_shape(collection.sample).values()]
        return Profile(*(frozenset().union(*parts) for parts in zip(*profiles, strict=True)))

    def _is_a_field(self, collection: Collection) -> bool:
        """Whether the collection is read as a field of the record: its usage, its tool calls or its model calls."""
        if _is_called_runs(collection):
            return False
        literal = "".join(f"{step.path}." for step in collection.steps if step.path)
        starts = tuple(f"{literal}{key}." for key in collection.keys) or (literal,)
        used = [self._sources[name] for name in self._sources if name in self._own.columns or PENDING in name]
        used += ["messages", *(path for _, path in self._naming.mapped)]
        return any(f"{field}.".startswith(starts) for field in used)

    def _has_measurements(self, collection: Collection, profile: Profile) -> bool:
        return bool(profile.measurements) or _has_measurements_below(collection.sample, self._naming, self._depth)

    def _may_hold_own_metrics(self, collection: Collection, profile: Profile) -> bool:
        """Whether records with none of our measurements may still be the runs."""
        values = [value for item in collection.sample for value in item.values()]
        has_values = self._is_for_join or any(isinstance(value, int | float | dict) for value in values)
        if self._own.measurements:  # the record may be the total of these, unless they are a few objects of settings
            return has_values and (not collection.keys or len(collection.keys) > 3)
        is_identified = bool(profile.columns & IDENTITY) or _is_called_runs(collection)
        is_keyed = self._is_for_join and bool(collection.keys) and not self._own.columns & IDENTITY
        return (
            has_values
            and (is_identified or is_keyed)
            and ("task" not in self._own.columns or _is_called_runs(collection))
        )

    def _describes_the_record(self, collection: Collection, inner: Profile) -> bool:
        """Whether the record is a run, and the collection holds its steps or its graders' marks."""
        if not self._has_verdict or "task" in inner.columns or _is_called_runs(collection):
            return False
        has_outcome, has_spending = inner.columns & {"passed", "score"}, inner.columns & _SPENDING
        if not has_outcome:
            return bool(has_spending)
        return not has_spending and bool(self._own.columns & _SPENDING)

    def _steps_into(self, collection: Collection, inner: Profile) -> tuple[PathStep, ...]:
        own, place, is_called_runs = self._own, _shown(collection), _is_called_runs(collection)
        below = path_to_runs(collection.sample, self._naming, self._is_for_join, self._depth + 1)
        adds_task = "task" in inner.columns and "task" not in own.columns
        are_summed = adds_task and not own.measurements.isdisjoint(inner.measurements)
        if own.measurements and not is_called_runs and (self._has_verdict or not are_summed):
            raise Question(
                f"a record has measurements, and the records inside it at {place!r} may be runs or parts of one run. "
                "If the outer records are the runs, use rows='runs'."
            )
        if collection.keys:
            name = self._meaning_of_keys(collection, inner, bool(below))
            return (*(step._replace(name=name) if step.name else step for step in collection.steps), *below)
        # A verdict alone may be that of one check, and spending alone may be that of one step.
        is_whole = inner.columns & {"passed", "score"} and inner.columns & _SPENDING and "task" not in own.columns
        is_identified = inner.columns & (IDENTITY | {"condition"})
        if not (is_called_runs or is_identified or is_whole or below or self._is_for_join):
            raise Question(f"the records at {place!r} may be runs, or the steps or checks of one run.")
        return (*collection.steps, *below)

    def _meaning_of_keys(self, collection: Collection, inner: Profile, has_more_levels: bool) -> str:
        are_lists = not collection.steps[-1].name
        if not has_more_levels and not are_lists:
            if "task" in self._own.columns and all(map(REPEAT_KEY.fullmatch, collection.keys)):
                return "repeat"
            are_ids = "task" in inner.columns or all(re.search(r"\d", key) for key in collection.keys)
            if "task" not in self._own.columns and (are_ids or _is_called_runs(collection) or self._is_for_join):
                return "run_id"
        if are_lists and not has_more_levels and "task" in inner.columns and self._lists_are_arms(collection):
            return "condition"
        keys = listed([repr(key) for key in collection.keys[:3]])
        raise Question(f"it has records under keys such as {keys}, which may be conditions, tasks or something else.")

    def _lists_are_arms(self, collection: Collection) -> bool:
        """Whether the lists have tasks in common, and none only repeats part of another."""
        literal = ".".join(step.path for step in collection.steps if step.path)
        holder = look_up(self._record, literal) if literal else self._record
        lists = [[item for item in holder[key] if type(item) is dict] for key in collection.keys]
        if not all(any(record_profile(item, self._naming).measurements for item in spread(x)) for x in lists):
            return False
        field = next(filter(None, (self._task_field(item) for item in collection.sample)), "")
        tasks = [{as_text(item.get(field)) for item in items} for items in lists]
        uses = Counter(task for each in tasks for task in each)
        if not all(any(uses[task] > 1 for task in each) for each in tasks):
            return False
        longest = max(lists, key=len)
        texts = set(map(as_text, longest))
        return not any(len(items) < len(longest) and texts.issuperset(map(as_text, items)) for items in lists)

    def _task_field(self, item: Record) -> str | None:
        return renaming_of(tuple(item), self._naming).sources.get("task")


def _has_measurements_below(sample: Iterable[Record], naming: Naming, depth: int) -> bool:
    if depth >= _DEEPEST:
        return False
    for record in list(one_of_each_shape(sample).values())[:3]:
        for collection in collections_in(record):
            examples = one_of_each_shape(collection.sample).values()
            if any(record_profile(item, naming).measurements for item in examples):
                return True
            if _has_measurements_below(examples, naming, depth + 1):
                return True
    return False


def _is_called_runs(collection: Collection) -> bool:
    return len(collection.steps) > 1 and collection.steps[-2].path in RUN_LISTS


def _shown(collection: Collection) -> str:
    return ".".join("*" if step.name == KEY and not step.keys else str(step) for step in collection.steps)


def rows_of_frame(document: Any) -> list[Record]:
    """The rows of a table that is stored by column, as pandas' `to_json` and `to_dict("list")` write it."""
    if "columns" in document and document.keys() - {"index"} == {"columns", "data"}:
        return [dict(zip(map(str, document["columns"]), row, strict=True)) for row in document["data"]]
    index, columns = next(iter(document.values()), None), document.values()
    if not isinstance(index, list | dict) or not all(type(each) is type(index) for each in columns):
        return []
    if not renaming_of(tuple(document)).sources.keys() & (_SPENDING | IDENTITY | {"passed", "score"}):
        return []
    if type(index) is dict and all(map(str.isdecimal, index)) and all(each.keys() == index.keys() for each in columns):
        return [{name: column[row] for name, column in document.items()} for row in index]
    if type(index) is list and all(len(each) == len(index) for each in columns):
        has_plain_column = any(dict not in map(type, each) for each in columns)
        return [dict(zip(document, row, strict=True)) for row in zip(*columns, strict=True) if has_plain_column]
    return []
