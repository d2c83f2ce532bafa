"""Match a user's field names to our columns: whatever their case and spacing, by a usual spelling, or as stated."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from webmcp_stats.dataset.spelling import folded
from webmcp_stats.errors import DataError
from webmcp_stats.loading.files.protocol import NotRuns
from webmcp_stats.parsing import limits
from webmcp_stats.schema import TABLES
from webmcp_stats.tokens.provider_usage import PENDING, usage_fields

ABSENT: Any = object()
MEASUREMENTS = frozenset(
    {"passed", "score", "tokens", "input_tokens", "output_tokens", "cost_usd", "duration_s", "tool_calls"}
)
IDENTITY = frozenset({"task", "run_id", "repeat"})
LABELS = ("condition", "suite", "task", "model", "provider")
JOIN = " + "  # between the fields that make one label together

_OURS = {folded(name): name for name in TABLES["runs"]}
# A bare "duration" or "latency" is missing here, because it does not state its unit.
_USUAL_SPELLINGS = {
    "condition": ("arm",),
    "task": ("task_id", "task_name", "question_id"),
    "model": ("model_name", "model_id"),
    "passed": ("success", "correct", "pass", "is_correct", "is_success", "succeeded", "resolved", "solved"),
    "cost_usd": ("cost", "total_cost", "total_cost_usd"),
    "duration_s": ("duration_seconds", "duration_sec", "elapsed_s", "elapsed_seconds", "wall_clock_seconds"),
}
_FLAGGED = {"cache_is_apart": "input_tokens", "reasoning_is_apart": "output_tokens"}
_MEANINGS = {folded(spelling): name for name, spellings in _USUAL_SPELLINGS.items() for spelling in spellings}
_PREFERENCE = {spelling: place for place, spelling in enumerate(_MEANINGS)}
# Of several candidates for one of these the first is taken, and a check then confirms that they agree.
COMPARED_COLUMNS = ("task", "model", "passed")


class Naming(NamedTuple):
    """What is known about the fields of the runs besides their names. It is hashable, so that it can be a cache key."""

    mapped: tuple[tuple[str, str], ...] = ()  # a column, and the field that the user named for it
    unfilled: tuple[str, ...] = ()  # the columns that the user said no field fills
    inferred: tuple[tuple[str, str], ...] = ()  # a column, and the only field that can fill it


def ours(name: str) -> str | None:
    """The column of `runs` that has this name, apart from case and spacing."""
    return _OURS.get(folded(name))


def usual_meaning(name: str) -> str | None:
    """The column that a field with this name would fill if it were the only field."""
    return ours(name) or next((each for each in renaming_of((name,)).spelt if not each.startswith(PENDING)), None)


def is_known(name: str, columns: Mapping[str, str]) -> bool:
    """Whether a cell is the name of a column that we would use, and so is likely part of a header."""
    # A cell that holds a separator is part of a row that was split at the wrong character.
    names_tokens = "token" in name.lower() and set(name).isdisjoint(",;|\t=")
    return bool(ours(name) or folded(name) in _MEANINGS or names_tokens or find(columns.values(), name))


def find(names: Iterable[str], wanted: str) -> str | None:
    """The name that equals the wanted one, or else that differs from it only in case or spacing."""
    names = list(names)
    return wanted if wanted in names else next((name for name in names if folded(name) == folded(wanted)), None)


def look_up(value: Any, path: str) -> Any:
    """Follow a dotted path through objects and lists, whose keys may contain dots. Returns ABSENT if it fails."""
    if isinstance(value, dict) and path in value:
        return value[path]
    steps = path.split(".")
    for length in range(1, len(steps) + 1):
        head, rest = ".".join(steps[:length]), ".".join(steps[length:])
        if isinstance(value, list) and re.fullmatch(r"-?\d+", head) and -len(value) <= int(head) < len(value):
            inner = value[int(head)]
        elif isinstance(value, dict) and (key := head if head in value else _key_like(tuple(value), head)) is not None:
            inner = value[key]
        else:
            continue
        found = look_up(inner, rest) if rest else inner
        if found is not ABSENT:
            return found
    return ABSENT


_key_like = lru_cache(maxsize=256)(find)


class Renaming:
    """Which of a user's fields fills each column.

    Attributes
    ----------
    sources : dict
        The field for each column. A field that another would overwrite gets the prefix "original_", and a field
        that fills a column by a usual spelling keeps its own name too.
    spelt : dict
        The entries of `sources` that match by a usual spelling or by `columns`.
    field_names : dict
        The entries of `sources` for our own columns whose field has a different name, to show to the user.
    flags : dict
        What the names of the token fields say about the cache and reasoning.
    """

    def __init__(self, fields: Sequence[str], naming: Naming, keeps_source: bool) -> None:
        stated = dict(naming.mapped)
        mapped = {name: theirs for name, path in stated.items() if (theirs := find(fields, path)) is not None}
        taken = {*mapped, *naming.unfilled, *(() if keeps_source else ("source",))}
        unmapped = [theirs for theirs in fields if theirs not in mapped.values()]
        names: dict[str, str] = {}
        for theirs in unmapped:
            name = ours(theirs) or theirs
            name = f"original_{name}" if name in taken else name
            if name in names:
                raise DataError(
                    f"the fields {names[name]!r} and {theirs!r} both mean {name!r}. "
                    f"Choose one with columns={{{name!r}: {theirs!r}}}."
                )
            names[name] = theirs
        names |= mapped

        counts, flags = usage_fields(fields)
        usual = {name: theirs for name, theirs in naming.inferred if theirs in fields} | _by_spelling(unmapped) | counts
        closed = {*names, *stated, *naming.unfilled}
        usual = {name: theirs for name, theirs in usual.items() if name not in closed}
        filled = names | usual
        if any(filled.get(name) != counts[name] for name in ("input_tokens", "tokens") if name in counts):
            usual = {name: theirs for name, theirs in usual.items() if not name.startswith(PENDING)}
        self.spelt = mapped | usual
        self.sources = names | usual
        self.flags = {flag: True for flag in flags if filled.get(_FLAGGED[flag]) == counts.get(_FLAGGED[flag])}
        self.field_names = {
            name: theirs
            for name, theirs in self.sources.items()
            if name in mapped or (name in TABLES["runs"] and name != theirs)
        }


def _by_spelling(fields: Iterable[str]) -> dict[str, str]:
    candidates: dict[str, list[str]] = {}
    for theirs in sorted((each for each in fields if folded(each) in _MEANINGS), key=lambda x: _PREFERENCE[folded(x)]):
        candidates.setdefault(_MEANINGS[folded(theirs)], []).append(theirs)
    return {name: found[0] for name, found in candidates.items() if len(found) == 1 or name in COMPARED_COLUMNS}


@lru_cache(maxsize=4096)
def renaming_of(fields: tuple[str, ...], naming: Naming = Naming(), keeps_source: bool = False) -> Renaming:  # noqa: B008
    """Most records and files share their fields, so each set of names is matched only once."""
    if len(fields) > limits.COLUMNS and not any(is_known(name, {}) for name in fields if "." not in name):
        raise NotRuns("no field is a known measurement")  # a lock file has thousands of fields
    limits.check_shape(0, len(fields))
    return Renaming(fields, naming, keeps_source)


class MisreadField(DataError):
    """A field fills a column by a usual spelling, but a value does not fit, so the field may mean something else."""


def misfit(message: str, column: str, theirs: str, columns: Mapping[str, str]) -> DataError:
    """The error for a value that does not fit, with advice if its field filled the column only because of its name."""
    if column in columns or column not in TABLES["runs"]:
        return DataError(message)
    advice = f"keep it as a column of your own with columns={{{column!r}: None}}."
    if ours(theirs):
        return DataError(f"{message} If {theirs!r} holds something else, {advice}")
    return MisreadField(f"{message} If {theirs!r} does not mean {column!r}, {advice}")
