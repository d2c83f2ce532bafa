"""Reshape a table whose rows are not its runs: several runs in each row, or several rows for each run."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from webmcp_stats.dataset.conform import Values, typed
from webmcp_stats.dataset.named_parts import NamePattern
from webmcp_stats.dataset.spelling import UNKNOWN_WORDS
from webmcp_stats.errors import DataError
from webmcp_stats.loading.files.field_names import JOIN, MEASUREMENTS, find, usual_meaning
from webmcp_stats.loading.files.file import File
from webmcp_stats.loading.files.protocol import Columns, Item, Note
from webmcp_stats.schema import TABLES
from webmcp_stats.tokens.provider_usage import PENDING
from webmcp_stats.tokens.token_counts import FLAGS, TOKEN_COLUMNS

Codes = NDArray[np.intp]

STEP_NAME = re.compile(
    r"(?i)(.*[_. ])?(step|turn|round|call|event|position|seq|sequence)[_ ]?(id|idx|index|n[or]|num|number)?"
)
STATISTIC = re.compile(r"(?i)(^|[._ ])(avg|mean|median|std|stdev|average|rate|accuracy|p50|p95|delta|ci)($|[._ ])")
LIKE_AN_ARM = re.compile(
    r"(?i)(?:^|[^a-z])(?:base|baseline|control|treatment|before|old|original|off|with|without|(?:web)?mcp)(?:$|[^a-z])"
)
LIKE_A_MODEL = re.compile(
    r"(?i)gpt|claude|sonnet|opus|haiku|gemini|gemma|llama|qwen|mistral|deepseek|grok|kimi|\bo[134]\b"
)
_SEPARATOR = re.compile(r"[-_. /]+")
_NUMBERED_NAME = re.compile(r"(?i)((?:run|trial|rep|repeat|attempt|seed)[-_ ]?)\d+")
_RUN_KEY = ("run_id", "condition", "suite", "task", "repeat")
_PER_CALL = frozenset({*TOKEN_COLUMNS, *FLAGS, "cost_usd", "agent"})
_SUMMED = ("duration_s", "tool_calls", "grader_tokens")


def unpivoted(
    fields: Mapping[str, Values], patterns: Sequence[tuple[str, str]]
) -> tuple[dict[str, list[Any]], list[int], dict[str, str]] | None:
    """Make one run from each row for each combination of labels that the patterns find in the column names.

    Returns the new columns, the row that each run came from, and the patterns that matched. Returns None if none did.
    """
    by_labels: dict[tuple[tuple[str, Any], ...], dict[str, str]] = {}
    for name, pattern in patterns:
        matcher = NamePattern(pattern)
        for field in fields:
            if (found := matcher.parts(field)) is None:
                continue
            labels = tuple(sorted(found.items()))
            by_labels.setdefault(labels, {})[name] = field
    if not by_labels:
        return None
    if len({tuple(part for part, _ in labels) for labels in by_labels}) > 1:
        raise DataError("the patterns in `columns` have different named parts. Give them all the same ones.")
    lists = {name: values if isinstance(values, list) else values.to_pylist() for name, values in fields.items()}
    runs = [
        (row, labels, cells)
        for row in range(len(next(iter(lists.values()))))
        for labels, cells in by_labels.items()
        if any(lists[field][row] is not None for field in cells.values())
    ]
    # A row of units under the header, such as ",-,-", says nothing at all.
    runs = [run for run in runs if not all(_is_unknown(values[run[0]]) for values in lists.values())]
    matched = {name: pattern for name, pattern in patterns if any(name in cells for cells in by_labels.values())}
    parts = [part for part, _ in next(iter(by_labels))]
    columns = {part: [labels[index][1] for _, labels, _ in runs] for index, part in enumerate(parts)}
    for name in matched:
        columns[name] = [lists[cells[name]][row] if name in cells else None for row, _, cells in runs]
    used = {field for cells in by_labels.values() for field in cells.values()}
    for field in (field for field in lists if field not in used):
        # A measurement of the whole row, such as a total, belongs to none of its runs.
        meaning = usual_meaning(field) or field
        is_of_the_row = meaning in columns or meaning in {*MEASUREMENTS, *TOKEN_COLUMNS, "run_id"}
        columns[f"wrapper.{field}" if is_of_the_row else field] = [lists[field][row] for row, _, _ in runs]
    return columns, [row for row, _, _ in runs], matched | dict.fromkeys(parts, next(iter(matched.values())))


def joined_labels(columns: Mapping[str, Values], file: File) -> dict[str, Values]:
    """The labels that `columns` makes from several fields. Their values are joined by slashes."""
    labels: dict[str, Values] = {}
    for name, text in file.root.hints.joined:
        fields = [find(columns, field) or find(columns, f"wrapper.{field}") for field in text.split(JOIN)]
        if None not in fields:
            parts = [typed(columns[str(field)], "text").fill_null("") for field in fields]
            joined = pc.binary_join_element_wise(*parts, pa.scalar("/", parts[0].type))
            labels[name], file.field_names[name] = pc.utf8_rtrim(joined, "/"), text
            if name in columns:
                labels[f"original_{name}"] = columns[name]
    return labels


def _is_unknown(value: object) -> bool:
    return value is None or (isinstance(value, str) and value.lower() in UNKNOWN_WORDS)


@lru_cache(maxsize=256)
def repeated_measurements(names: tuple[str, ...]) -> dict[str, tuple[str, str, list[str]]]:
    """Find measurements that the column names repeat, as "old_tokens" and "new_tokens" do, or columns that count up.

    Returns, for each measurement, the text before the varying part of the names, the text after it, and its values.
    """
    found: dict[tuple[str, str, str], list[str]] = {}
    for name in names:
        if usual_meaning(name):
            continue
        if numbered := _NUMBERED_NAME.fullmatch(name):
            found.setdefault(("value", numbered[1], ""), []).append(name[numbered.end(1) :])
            continue
        cuts = list(_SEPARATOR.finditer(name))
        endings = [(name[cut.end() :], "", name[cut.start() :], name[: cut.start()]) for cut in cuts]
        beginnings = [(name[: cut.start()], name[: cut.end()], "", name[cut.end() :]) for cut in reversed(cuts)]
        for word, before, after, varying in (*endings, *beginnings):
            if varying and not STATISTIC.search(varying) and (column := usual_meaning(word)) in MEASUREMENTS:
                found.setdefault((str(column), before, after), []).append(varying)
                break
    by_size = sorted(found.items(), key=lambda each: len(each[1]))
    repeated = {column: (before, after, values) for (column, before, after), values in by_size if len(values) > 1}
    return repeated or _repeated_own_metrics(names)


def named_like_arms(names: Iterable[str]) -> list[str]:
    """The columns that are named as models or arms are, as in a table with a row per task and a column per model."""
    names = [name for name in names if not usual_meaning(name) and not name.startswith("wrapper.")]
    models = list(filter(LIKE_A_MODEL.search, names))
    arms = models if len(models) > 1 else list(filter(LIKE_AN_ARM.search, names))
    return arms if len(names) > 1 and 3 * len(arms) >= len(names) else []


def _repeated_own_metrics(names: tuple[str, ...]) -> dict[str, tuple[str, str, list[str]]]:
    """Metrics of the user's own that follow the same few first words, one of which is named like a baseline."""
    starts: dict[str, list[str]] = {}
    for name in names:
        if (cut := _SEPARATOR.search(name)) and not usual_meaning(name):
            starts.setdefault(name[cut.start() :], []).append(name[: cut.start()])
    return {
        ending[1:]: ("", ending, words)
        for ending, words in starts.items()
        if len(words) > 1 and any(map(LIKE_AN_ARM.search, words)) and not STATISTIC.search(ending)
    }


def codes_of(values: Values) -> Codes:
    """Number the distinct values of a column from 0 in their order of appearance. A missing value gets -1."""
    encoded = pc.dictionary_encode(values if not isinstance(values, list) else typed(values, "text"))
    encoded = encoded.combine_chunks() if isinstance(encoded, pa.ChunkedArray) else encoded
    return np.asarray(encoded.indices.fill_null(-1), np.intp)


def combined(codes: Iterable[Codes], size: int) -> Codes:
    """Number the distinct combinations of several columns' codes. A missing value counts as a value."""
    together, count = np.zeros(size, np.intp), 1
    for each in codes:
        levels = int(each.max(initial=-1)) + 2
        if count * levels > 1 << 62:
            together = codes_of(pa.array(together))
            count = int(together.max()) + 1
        together, count = together * levels + each + 1, count * levels
    return codes_of(pa.array(together))


def counter_starts(values: Values) -> Codes | None:
    """The rows at which a column starts counting, if it does nothing but count up from 0 or 1 and restart."""
    if not pa.types.is_integer(values.type) or values.null_count or len(values) < 2 or values[0].as_py() not in (0, 1):
        return None
    for numbers in (np.asarray(values[:64]), np.asarray(values)):  # most columns fail within their first rows
        is_start = numbers == numbers[0]
        if not (is_start[1:] | (np.diff(numbers) == 1)).all():
            return None
    return None if is_start.all() else np.flatnonzero(is_start)


def runs_of_turns(columns: Mapping[str, Values], file: File) -> Iterator[Item]:
    """Group a table with one row for each model call into runs and their turns."""
    copied = {theirs for name, theirs in file.field_names.items() if name in _PER_CALL} - _PER_CALL
    arrays = {name: _as_array(name, values) for name, values in columns.items() if name not in copied}
    size = len(next(iter(arrays.values())))
    run = combined([codes_of(arrays[name]) for name in _RUN_KEY if name in arrays], size)
    order = np.argsort(run, kind="stable")
    for name in filter(STEP_NAME.fullmatch, arrays):
        starts = counter_starts(arrays[name].take(order))
        if starts is not None and len(starts) > run.max() + 1:
            run[order] = np.searchsorted(starts, np.arange(size), side="right") - 1
            yield Note(f"a new run begins wherever {name!r} starts counting again")
            break
    first = np.unique(run, return_index=True)[1]
    file.is_one_run = len(first) == 1
    runs, turns = {}, {}
    for name, values in arrays.items():
        if name in _PER_CALL or name.startswith(PENDING):
            turns[name] = values
            continue
        codes = codes_of(values)
        last = np.full(len(first), -1)
        last[run[codes >= 0]] = np.flatnonzero(codes >= 0)
        is_constant = ((codes < 0) | (codes == codes[last][run])).all()
        if name in _SUMMED and not is_constant:
            runs[name] = _sums(values, run, len(first))
            yield Note(f"each run's {name} is the sum of its rows")
        elif is_constant or name in TABLES["runs"]:
            rows = first if name in ("model", "recorded_at") and not is_constant else last
            runs[name] = values.take(pa.array(rows, mask=rows < 0))
        if name == "model" or not (is_constant or name in ("position", "run_id", "role")):
            turns[name] = values
    yield Columns("runs", runs or {"run_id": pa.nulls(len(first))})
    order = np.argsort(run, kind="stable")
    yield Columns("turns", {name: values.take(order) for name, values in turns.items()}, runs=run[order].tolist())


def _as_array(name: str, values: Values) -> Values:
    if not isinstance(values, list):
        return values
    if name in TABLES["runs"]:
        return typed(values, TABLES["runs"][name].kind)
    try:
        return pa.array(values)
    except (pa.ArrowException, OverflowError):
        return typed(values, "text")


def _sums(values: Values, run: Codes, count: int) -> Values:
    """Each run's sum, which is missing if any of its rows lacks a value."""
    sums = np.bincount(run, np.asarray(values.cast(pa.float64()).fill_null(np.nan)), count)
    return pa.array(sums, from_pandas=True)
