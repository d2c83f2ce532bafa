"""Take fields from a log's record, checking their types, and flatten records into rows."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any, TypeAlias

from webmcp_stats.dataset import spelling
from webmcp_stats.errors import DataError
from webmcp_stats.parsing import limits

Record: TypeAlias = dict[str, Any]

FLATTENED_LEVELS = 4
_LONGEST_ERROR = 500
_ONLY_OBJECTS = frozenset({dict})
_PLAIN_TYPES = (str, int, float, bool, type(None))
_PLAIN_TYPE_SET = frozenset(_PLAIN_TYPES)
_EMPTY: Record = {}


def mapping(record: Record, key: str) -> Record:
    """Return a field that must hold an object. A missing or null field gives an empty one."""
    value = record.get(key)
    if value is None:
        return {}
    if type(value) is not dict:
        raise DataError(f"the field {key!r} should be an object, not {value!r:.40}. Correct it.")
    return value


def objects(record: Record, key: str) -> list[Record]:
    """Return a field that must hold a list of objects. A missing or null field gives an empty list."""
    value = record.get(key)
    if value is None:
        return []
    if type(value) is not list or not _ONLY_OBJECTS.issuperset(map(type, value)):
        raise DataError(f"the field {key!r} should be a list of objects, not {value!r:.40}. Correct it.")
    return value


def count(record: Record, *keys: str) -> int | None:
    """Return the value of the first of these fields that holds a count."""
    for key in keys:
        value = record.get(key)
        if type(value) is int and value >= 0:
            return value
        if value is not None and (value := parsed_field(record, key, spelling.as_count)) is not None:
            return int(value)
    return None


def parsed_field(record: Record, key: str, parse: Callable[[Any], Any]) -> Any:
    """Parse a field with one of the parsers of `spelling`, and name the field in any error."""
    value = record.get(key)
    try:
        return None if value is None else parse(value)
    except ValueError as error:
        raise DataError(f"field {key!r}: {value!r:.40} {error}.") from None


def seconds(record: Record, key: str) -> float | None:
    """Convert a field from milliseconds to seconds."""
    value = record.get(key)
    milliseconds = value if type(value) is int else parsed_field(record, key, spelling.as_number)
    return None if milliseconds is None else milliseconds / 1000


def elapsed(record: Record, start_key: str, end_key: str) -> float | None:
    """The seconds between two fields that hold times."""
    start, end = (parsed_field(record, key, spelling.as_time) for key in (start_key, end_key))
    return (end - start).total_seconds() if start and end else None


def text_of(content: Any) -> str | None:
    """A message's content is text, or a list of parts of which only the text can be counted."""
    if content and isinstance(content, list) and all(isinstance(part, dict) and "type" in part for part in content):
        texts = [part["text"] for part in content if part["type"] == "text" and isinstance(part.get("text"), str)]
        return "\n".join(texts) if texts else None
    return spelling.as_text(content)


def flattened(record: Record, prefix: str = "", level: int = 1) -> Record:
    """Put nested fields under dotted names. Lists and very deeply nested objects become JSON text."""
    flat = {}
    for key, value in record.items():
        if isinstance(value, _PLAIN_TYPES):
            flat[prefix + key] = value
        elif isinstance(value, dict) and level < FLATTENED_LEVELS:
            flat.update(flattened(value, f"{prefix}{key}.", level + 1))
        else:
            flat[prefix + key] = spelling.as_text(value)
    return flat


def flattened_columns(records: Sequence[Record], prefix: str = "", level: int = 1) -> dict[str, list[Any]]:
    """Flatten many records at once, into a list of values for each name. A record that lacks a field has None."""
    if len(records) == 1:  # there is nothing to transpose
        limits.check_shape(0, len(flat := flattened(records[0], prefix, level)))
        return {name: [value] for name, value in flat.items()}
    columns: dict[str, list[Any]] = {}
    for key, values in _transposed(records).items():
        found = {prefix + key: values}
        if not _PLAIN_TYPE_SET.issuperset(map(type, values)):
            is_opened = level < FLATTENED_LEVELS
            nested = [value if is_opened and type(value) is dict else _EMPTY for value in values]
            own = [
                None if inner is value else value if isinstance(value, _PLAIN_TYPES) else spelling.as_text(value)
                for value, inner in zip(values, nested, strict=True)
            ]
            found = {prefix + key: own} if own.count(None) < len(own) else {}
            found |= flattened_columns(nested, f"{prefix}{key}.", level + 1)
        for name, column in found.items():
            if name in columns:  # one record has "a.b" where another has {"a": {"b": ...}}
                column = [old if new is None else new for old, new in zip(columns[name], column, strict=True)]
            columns[name] = column
        limits.check_shape(0, len(columns))
    return columns


def _transposed(records: Sequence[Record]) -> dict[str, list[Any]]:
    keys = dict.fromkeys(chain.from_iterable(dict.fromkeys(map(tuple, records))))
    limits.check_shape(0, len(keys))
    return {key: [record.get(key) for record in records] for key in keys}


def error_text(error: Any) -> str:
    """Return the message of a logged error, which is text or an object, cut to a length that fits a table."""
    message = error.get("message") if isinstance(error, dict) else error
    return str(message or "error")[:_LONGEST_ERROR]


def is_share(score: float | None) -> bool:
    """Whether a score is unknown or on the scale from 0 to 1, on which 1 is a pass."""
    return score is None or 0 <= score <= 1


def stated_accuracy(passes: float | None, attempts: float | None, runs: int) -> Record:
    """The columns that carry the accuracy which a tool itself reports for a job of this many runs."""
    return {"stated_accuracy": passes / attempts, "stated_runs": runs} if passes is not None and attempts else {}


class UniqueNames:
    """Numbers the second and later uses of a name: "search", "search (2)" and so on."""

    def __init__(self) -> None:
        self._uses: Counter[tuple[str, object]] = Counter()

    def new(self, name: object, within: object = None) -> str:
        text = str(name)
        self._uses[text, within] += 1
        uses = self._uses[text, within]
        return text if uses == 1 else f"{text} ({uses})".strip()
