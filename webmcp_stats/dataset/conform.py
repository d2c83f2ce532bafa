"""Give columns their types: the schema's for ours, and one of number, yes/no, time or text for the user's."""

from collections.abc import Callable, Iterable, Mapping
from functools import cache, partial
from typing import Any, TypeAlias

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from webmcp_stats.dataset import spelling
from webmcp_stats.dataset.spelling import DecimalMark
from webmcp_stats.errors import DataError
from webmcp_stats.schema import TABLES, Kind

Values: TypeAlias = Any  # a list, or an Arrow array

TEXT = pa.large_string()
ARROW_TYPES = {
    "text": TEXT,
    "integer": pa.int64(),
    "number": pa.float64(),
    "boolean": pa.bool_(),
    "time": pa.timestamp("us", "UTC"),
}
_PANDAS_TYPES = {
    TEXT: pd.StringDtype("pyarrow"),
    pa.int64(): pd.Int64Dtype(),
    pa.float64(): pd.Float64Dtype(),
    pa.bool_(): pd.BooleanDtype(),
}
# Marks a column that is text only because its values were of several types.
MIXED = {b"mixed": b"true"}
_NOT_CONVERTIBLE = (pa.ArrowException, OverflowError, TypeError, ValueError)
_MOST_PROBLEMS = 1_000
_NO_TROUBLE = pa.array(sorted(spelling.UNKNOWN_WORDS | {"false", "no", "ok", "0", "[]", "{}"}), TEXT)


class BadValue(DataError):
    """A value that its column cannot hold. Whoever knows the file and the row words the message."""

    def __init__(self, problems: dict[int, str]) -> None:
        self.problems = problems  # by row, for every such value in the column
        self.row, self.problem = next(iter(problems.items()))
        self.column = ""
        super().__init__(self.problem)


def conform(table: str, columns: Mapping[str, Values], size: int) -> pa.Table:
    """Make a table with every column of the schema, then the others. Raises `BadValue`.

    A missing total of tokens stays missing, so that the loader can tell it from one that was stated.
    """
    arrays, name = {}, ""
    unknown = cache(partial(pa.nulls, size))  # columns of one type share their memory
    try:
        for name, column in TABLES[table].items():
            if name in columns:
                arrays[name] = typed(columns[name], column.kind)
            else:
                arrays[name] = unknown(ARROW_TYPES[column.kind])
        _derive(arrays)
        fields = [pa.field(name, array.type) for name, array in arrays.items()]
        for name in columns:
            if name not in arrays:
                arrays[name], is_mixed = _inferred(columns[name])
                fields.append(pa.field(name, arrays[name].type, metadata=MIXED if is_mixed else None))
    except BadValue as bad:
        bad.column = name
        raise
    return pa.table(list(arrays.values()), schema=pa.schema(fields))


def _derive(arrays: dict[str, Values]) -> None:
    if "result" in arrays:
        arrays["result_chars"] = pc.coalesce(pc.utf8_length(arrays["result"]), arrays["result_chars"])
    for name in {"error", "limit"} & arrays.keys():
        if arrays[name].null_count == len(arrays[name]):
            continue
        is_blank = pc.is_in(pc.utf8_lower(pc.utf8_trim_whitespace(arrays[name])), _NO_TROUBLE)
        arrays[name] = pc.if_else(is_blank, None, arrays[name])


def typed(values: Values, kind: Kind, decimal_mark: DecimalMark = "probably .") -> Values:
    """Convert in Arrow where the values are plain, and one by one where they are spelt some other way."""
    try:
        array = _cast(values, kind, decimal_mark)
        if array is not None:
            return array
    except MemoryError:
        raise  # Arrow's is also one of its own errors
    except _NOT_CONVERTIBLE:
        pass
    items = values if isinstance(values, list) else values.to_pylist()
    parsers: dict[Kind, Callable[[Any], object]] = {
        "text": _as_unicode,
        "integer": partial(spelling.as_count, decimal_mark=decimal_mark),
        "number": partial(_as_float, decimal_mark=decimal_mark),
        "boolean": spelling.as_verdict,
    }
    if kind == "time":
        day_first = spelling.is_day_first(item for item in items if isinstance(item, str))
        parsers[kind] = partial(spelling.as_time, day_first=day_first)
    return pa.array(_parse_each(items, parsers[kind]), ARROW_TYPES[kind])


def _cast(values: Values, kind: Kind, decimal_mark: DecimalMark) -> Values | None:
    array = values
    if isinstance(values, list) and kind == "text":
        try:
            return pa.array(values, TEXT)
        except pa.ArrowTypeError:
            return pa.array(list(map(spelling.as_text, values)), TEXT)
    if isinstance(values, list):
        array = pa.array(values, from_pandas=True)
    source, target = array.type, ARROW_TYPES[kind]
    is_text = source in (TEXT, pa.string())
    if pa.types.is_null(source):
        return pa.nulls(len(array), target)
    if kind == "text":
        return array.cast(target) if is_text or pa.types.is_integer(source) else None
    if kind == "boolean":
        return array.cast(target) if is_text or source == target else None
    if kind == "time":
        return array.cast(target, safe=is_text) if is_text or pa.types.is_timestamp(source) else None
    if pa.types.is_duration(source) and kind == "number":
        return pc.divide(array.cast(pa.duration("us"), safe=False).cast(pa.int64()), 1e6)
    is_dot_decimal = decimal_mark == "." or (decimal_mark == "probably ." and kind == "number")
    if is_text and (is_dot_decimal or not pc.any(pc.match_substring(array, ".")).as_py()):
        array = array.cast(pa.float64())
    elif not (pa.types.is_integer(source) or pa.types.is_floating(source) or pa.types.is_decimal(source)):
        return None
    if pa.types.is_floating(array.type):
        array = pc.if_else(pc.is_nan(array), None, array)
    array = array.cast(target)
    low, high = (each.as_py() or 0 for each in pc.min_max(array).values())
    is_in_range = low >= 0 and high < 2**53 if kind == "integer" else max(-low, high) <= 1e300
    return array if is_in_range else None


def _as_float(value: Any, decimal_mark: DecimalMark) -> float | None:
    number = spelling.as_number(value, decimal_mark)
    return None if number is None else float(number)


def _as_unicode(value: Any) -> str | None:
    text = spelling.as_text(value)
    return text and text.encode(errors="replace").decode()  # Arrow refuses half of a surrogate pair


def _parse_each(items: list[Any], parse: Callable[[Any], object]) -> list[object]:
    parsed: list[object] = []
    problems: dict[int, str] = {}
    parse_text = cache(parse)
    for row, item in enumerate(items):
        try:
            parsed.append(None if item is None else parse_text(item) if isinstance(item, str) else parse(item))
        except (ValueError, TypeError) as error:
            shown = repr(item)
            problems[row] = f"{shown if len(shown) < 60 else shown[:57] + '...'} {error}."
            if len(problems) == _MOST_PROBLEMS:
                break
    if problems:
        raise BadValue(problems)
    return parsed


def _inferred(values: Values) -> tuple[Values, bool]:
    """A user's own column, and whether it held values of several types."""
    try:
        array = pa.array(values, from_pandas=True) if isinstance(values, list) else values
        source = array.type
        if pa.types.is_integer(source):
            return array.cast(pa.int64()), False
        if pa.types.is_floating(source) or pa.types.is_decimal(source):
            array = array.cast(pa.float64())
            return pc.if_else(pc.is_nan(array), None, array), False
        if pa.types.is_null(source) or pa.types.is_boolean(source) or pa.types.is_temporal(source):
            return array, False
    except _NOT_CONVERTIBLE:
        return typed(values, "text"), True
    return typed(values, "text"), False


def frame_columns(frame: pd.DataFrame) -> dict[str, Values]:
    """The columns of a DataFrame, with its index where that has a name."""
    if levels := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(levels)
    columns = {}
    for label, series in frame.items():
        if str(label) in columns:
            raise DataError(f"Column {label!r} appears twice. Rename one.")
        if isinstance(series.dtype, pd.CategoricalDtype | pd.SparseDtype):
            series = series.astype(object)
        elif isinstance(series.dtype, pd.PeriodDtype | pd.IntervalDtype):
            series = series.astype("string")
        try:
            columns[str(label)] = pa.array(series, from_pandas=True)
        except _NOT_CONVERTIBLE:
            items = series.astype(object).where(series.notna(), None)
            columns[str(label)] = [
                item.item() if pd.api.types.is_scalar(item) and hasattr(item, "item") else item for item in items
            ]
    return columns


def from_frame(table: str, frame: pd.DataFrame) -> pa.Table:
    if not isinstance(frame, pd.DataFrame):
        raise DataError(f"`{table}` should be a DataFrame, not {type(frame).__name__}.")
    try:
        rows = conform(table, frame_columns(frame), len(frame))
    except BadValue as bad:
        raise DataError(f"{table}, row {frame.index[bad.row]}, column {bad.column!r}: {bad.problem}") from None
    if "tokens" not in TABLES[table]:
        return rows
    return with_column(rows, "tokens", pc.coalesce(rows["tokens"], pc.add(rows["input_tokens"], rows["output_tokens"])))


def with_column(rows: pa.Table, name: str, values: Values) -> pa.Table:
    """The table with this column in place of the one of that name, or else at its end."""
    index = rows.schema.get_field_index(name)
    return rows.append_column(name, values) if index < 0 else rows.set_column(index, name, values)


def coalesced(*columns: Values) -> Values:
    """Return the first known value in each row. Unlike `pc.coalesce`, this copies nothing if one column has all."""
    known = [column for column in columns if column.null_count < len(column)] or columns[:1]
    return known[0] if len(known) == 1 or not known[0].null_count else pc.coalesce(*known)


def to_frame(table: pa.Table) -> pd.DataFrame:
    # The copy makes columns writable: Arrow hands over its own read-only buffers.
    frame: pd.DataFrame = table.to_pandas(types_mapper=_PANDAS_TYPES.get, ignore_metadata=True).copy()
    return frame


def common_schema(schemas: Iterable[pa.Schema]) -> pa.Schema:
    """Every column, in the order first seen. Integers widen to floats, and other mixtures to text."""
    fields: dict[str, pa.Field] = {}
    for schema in schemas:
        for field in schema:
            known = fields.setdefault(field.name, field)
            types = {known.type, field.type} - {pa.null()}
            if types == {pa.int64(), pa.float64()}:
                fields[field.name] = pa.field(field.name, pa.float64())
            elif len(types) > 1:
                fields[field.name] = pa.field(field.name, TEXT, metadata=MIXED)
            elif known.type == pa.null() or field.metadata:
                fields[field.name] = field
    return pa.schema(fields.values())


def widened(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """The table under a `common_schema`."""
    if not len(schema):
        return table  # it has no columns, but it still has its number of rows
    if table.schema.equals(schema, check_metadata=True):
        return table
    present = set(table.column_names)
    arrays = [
        table[field.name].cast(field.type, safe=False) if field.name in present else pa.nulls(len(table), field.type)
        for field in schema
    ]
    return pa.table(arrays, schema=schema)
