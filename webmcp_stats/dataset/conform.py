"""Convert standard columns to their Arrow types, and a user's own columns to numbers, booleans, times or text."""

import json
from collections.abc import Callable, Iterable, Mapping
from functools import cache, lru_cache, partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from webmcp_stats.dataset import spelling, text_bytes
from webmcp_stats.dataset.spelling import DecimalMark
from webmcp_stats.errors import DataError
from webmcp_stats.schema import TABLES, Kind

Values: TypeAlias = Any  # a list, or an Arrow array
Orders: TypeAlias = dict[str, list[str]]  # the labels of each ordered categorical column, in their order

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
_ORDERS = b"webmcp_stats.orders"  # the key of `Orders` in a table's metadata
_ERROR_WORD = r"(?i)^\s*(err|errored|crash|crashed|(\w+[ _-])?(\w*error|exception))\s*(:|$)"
_NO_TROUBLE = pa.array(sorted(spelling.UNKNOWN_WORDS | {"false", "no", "ok", "0", "[]", "{}"}), TEXT)


class BadValue(DataError):
    """A value does not fit its column. The caller, which knows the file and the row, writes the full message."""

    def __init__(self, problems: dict[int, str]) -> None:
        self.problems = problems  # by row, for every such value in the column
        self.row, self.problem = next(iter(problems.items()))
        self.column = ""
        super().__init__(self.problem)


def conform(table: str, columns: Mapping[str, Values], size: int) -> pa.Table:
    """Make a table with every column of the schema, then the others. Raises `BadValue`.

    A missing total of tokens stays missing, so that the loader can tell it from a logged total. A run whose
    `passed` is a word such as "ERROR" has no verdict, and gets that word as its error.
    """
    arrays, name, error_words = {}, "", None
    try:
        for name, column in TABLES[table].items():
            if name == "passed" and name in columns:
                arrays[name], error_words = verdicts(columns[name])
            elif name in columns:
                arrays[name] = typed(columns[name], column.kind)
            else:
                arrays[name] = nulls(size, ARROW_TYPES[column.kind])
        if "result" in arrays:
            arrays["result_chars"] = pc.coalesce(pc.utf8_length(arrays["result"]), arrays["result_chars"])
        if error_words is not None:
            arrays["error"] = pc.coalesce(_unless_empty(arrays["error"]), error_words)
            columns = {"original_passed": error_words, **columns}
        fields = [pa.field(name, array.type) for name, array in arrays.items()]
        for name in columns:
            if name not in arrays:
                arrays[name], is_mixed = _inferred(columns[name])
                fields.append(pa.field(name, arrays[name].type, metadata=MIXED if is_mixed else None))
    except BadValue as bad:
        bad.column = name
        raise
    return pa.table(list(arrays.values()), schema=pa.schema(fields))


def nulls(size: int, arrow_type: pa.DataType) -> pa.Array:
    """Like `pa.nulls`, but all the unknown columns of a table share one buffer of zeros."""
    if arrow_type not in ARROW_TYPES.values():
        return pa.nulls(size, arrow_type)
    return pa.Array.from_buffers(arrow_type, size, [_zeros(size)] * arrow_type.num_buffers, null_count=size)


@lru_cache(maxsize=1)
def _zeros(size: int) -> pa.Buffer:
    zeros = np.zeros(size + 1, np.int64)
    zeros.flags.writeable = False
    return pa.py_buffer(zeros)


def verdicts(values: Values) -> tuple[Values, Values | None]:
    """Convert to booleans. Words such as "ERROR" become unknown, and are returned as a second column if any occur."""
    try:
        return typed(values, "boolean"), None
    except BadValue:
        texts = typed(values, "text")
        is_error = names_an_error(texts)
        if not pc.any(is_error).as_py():
            raise
    return typed(pc.if_else(is_error, None, texts), "boolean"), pc.if_else(is_error, texts, None)


def names_an_error(texts: Values) -> Values:
    """Mark the cells, such as "ERROR" or "TimeoutError: ...", that report an error instead of a verdict."""
    return pc.match_substring_regex(texts, _ERROR_WORD).fill_null(False)


def without_empty_errors(runs: pa.Table) -> pa.Table:
    """Set `error` and `limit` to null where their value means that there was none, such as "false" or "ok"."""
    for name in ("error", "limit"):
        runs = with_column(runs, name, _unless_empty(runs[name]))
    return runs


def _unless_empty(texts: Values) -> Values:
    if texts.null_count == len(texts):
        return texts
    return pc.if_else(pc.is_in(pc.utf8_lower(pc.utf8_trim_whitespace(texts)), _NO_TROUBLE), None, texts)


def typed(values: Values, kind: Kind, decimal_mark: DecimalMark = "probably .") -> Values:
    """Convert a column with Arrow's cast or, where that fails, by parsing each distinct value. Raises `BadValue`."""
    try:
        array = _cast(values, kind, decimal_mark)
        if array is not None:
            return array
    except MemoryError:
        raise  # Arrow's version of this error also inherits from its other errors
    except _NOT_CONVERTIBLE:
        pass
    if isinstance(values, pa.ChunkedArray):
        values = values.combine_chunks()
    encoded = pc.dictionary_encode(values) if not isinstance(values, list) and values.type == TEXT else None
    items = values if isinstance(values, list) else (values if encoded is None else encoded.dictionary).to_pylist()
    parsers: dict[Kind, Callable[[Any], object]] = {
        "text": _as_unicode,
        "integer": partial(spelling.as_count, decimal_mark=decimal_mark),
        "number": partial(_as_float, decimal_mark=decimal_mark),
        "boolean": spelling.as_verdict,
    }
    if kind == "time":
        day_first = spelling.is_day_first(item for item in items if isinstance(item, str))
        parsers[kind] = partial(spelling.as_time, day_first=day_first)
    try:
        parsed = pa.array(_parse_each(items, parsers[kind]), ARROW_TYPES[kind])
    except BadValue as bad:
        if encoded is None:
            raise
        codes = np.asarray(encoded.indices.fill_null(-1))
        rows = np.flatnonzero(np.isin(codes, list(bad.problems)))[:_MOST_PROBLEMS].tolist()
        raise BadValue({row: bad.problems[codes[row]] for row in rows}) from None
    return parsed if encoded is None else parsed.take(encoded.indices)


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
    if is_text and (is_dot_decimal or not text_bytes.has_any(array, b".")):
        array = array.cast(pa.float64())
    elif not (pa.types.is_integer(source) or pa.types.is_floating(source) or pa.types.is_decimal(source)):
        return None
    low, high = _range(array) if not pa.types.is_decimal(array.type) else (np.nan, np.nan)
    if np.isnan(low):
        low, high = _range(array := _without_nan(array.cast(pa.float64())))
    is_in_range = low >= 0 and high < 2**53 if kind == "integer" else max(-low, high) <= 1e300
    return array.cast(target) if is_in_range else None


def _range(numbers: Values) -> tuple[float, float]:
    """Return the least and the greatest of 0 and the known numbers, or NaN if there is a NaN among them."""
    chunks = numbers.chunks if isinstance(numbers, pa.ChunkedArray) else [numbers]
    parts = [(chunk.drop_null() if chunk.null_count else chunk).to_numpy() for chunk in chunks]
    ends = np.array([0, *(end for part in parts for end in (part.min(initial=0), part.max(initial=0)))], np.float64)
    return float(ends.min()), float(ends.max())


def _without_nan(numbers: Values) -> Values:
    is_nan = pc.is_nan(numbers)
    return pc.if_else(is_nan, None, numbers) if pc.any(is_nan).as_py() else numbers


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
    """Convert a user's own column, and say whether it held values of several types."""
    try:
        array = pa.array(values, from_pandas=True) if isinstance(values, list) else values
        source = array.type
        if pa.types.is_integer(source):
            return array.cast(pa.int64()), False
        if pa.types.is_floating(source) or pa.types.is_decimal(source):
            return _without_nan(array.cast(pa.float64())), False
        if pa.types.is_null(source) or pa.types.is_boolean(source) or pa.types.is_temporal(source):
            return array, False
    except _NOT_CONVERTIBLE:
        return typed(values, "text"), True
    return typed(values, "text"), False


def frame_columns(frame: pd.DataFrame) -> dict[str, Values]:
    """Return the columns of a DataFrame, and its index if that has a name. The columns are copies."""
    if levels := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(levels)
    columns = {}
    for label, series in frame.items():
        if str(label) in columns:
            raise DataError(f"Column {label!r} appears twice. Rename one.")
        if isinstance(series.dtype, pd.CategoricalDtype) and (labels := _labels(series.dtype)) is not None:
            codes = series.cat.codes.to_numpy()
            columns[str(label)] = typed(labels, "text").take(pa.array(codes, mask=codes < 0))
            continue
        if isinstance(series.dtype, pd.CategoricalDtype | pd.SparseDtype):
            series = series.astype(object)
        elif isinstance(series.dtype, pd.PeriodDtype | pd.IntervalDtype):
            series = series.astype("string")
        try:
            # Arrow would otherwise share the memory of a column of numbers.
            columns[str(label)] = pa.array(series.copy(), from_pandas=True)
        except _NOT_CONVERTIBLE:
            items = series.astype(object).where(series.notna(), None)
            columns[str(label)] = [
                item.item() if pd.api.types.is_scalar(item) and hasattr(item, "item") else item for item in items
            ]
    return columns


def _labels(dtype: pd.CategoricalDtype) -> list[str] | None:
    """Return the categories as text, unless they are numbers, booleans or times, which have an order of their own."""
    categories = dtype.categories
    return None if categories.dtype.kind in "biufmM" else [str(category) for category in categories]


def frame_orders(frame: pd.DataFrame) -> Orders:
    """Return the order of each ordered categorical column, and of such an index."""
    levels = [(name, frame.index.get_level_values(n).dtype) for n, name in enumerate(frame.index.names) if name]
    return {
        str(name): labels
        for name, dtype in (*levels, *frame.dtypes.items())
        if isinstance(dtype, pd.CategoricalDtype) and dtype.ordered and (labels := _labels(dtype))
    }


def orders_in(schema: pa.Schema) -> Orders:
    return dict(json.loads((schema.metadata or {}).get(_ORDERS, "{}")))


def with_orders(rows: pa.Table, orders: Orders) -> pa.Table:
    """Record which columns of text `to_frame` makes into ordered categoricals."""
    return rows.replace_schema_metadata({_ORDERS: json.dumps(orders)}) if orders else rows


def merged_orders(several: Iterable[Orders]) -> Orders:
    """Combine the orders of several sources. A label that only a later source has comes after the others."""
    merged: Orders = {}
    for orders in several:
        merged |= {name: list(dict.fromkeys([*merged.get(name, ()), *labels])) for name, labels in orders.items()}
    return merged


def from_frame(table: str, frame: pd.DataFrame) -> pa.Table:
    if not isinstance(frame, pd.DataFrame):
        raise DataError(f"`{table}` should be a DataFrame, not {type(frame).__name__}.")
    try:
        rows = conform(table, frame_columns(frame), len(frame))
    except BadValue as bad:
        raise DataError(f"{table}, row {frame.index[bad.row]}, column {bad.column!r}: {bad.problem}") from None
    if table == "runs":
        rows = with_orders(without_empty_errors(rows), frame_orders(frame))
    if "tokens" not in TABLES[table]:
        return rows
    return with_column(rows, "tokens", pc.coalesce(rows["tokens"], pc.add(rows["input_tokens"], rows["output_tokens"])))


def with_column(rows: pa.Table, name: str, values: Values) -> pa.Table:
    """Replace the column of this name, or add it at the end."""
    index = rows.schema.get_field_index(name)
    return rows.append_column(name, values) if index < 0 else rows.set_column(index, name, values)


def as_mask(flags: Values) -> NDArray[np.bool_]:
    """Convert Arrow booleans to NumPy's, with False for null. NumPy unpacks the bits far faster than Arrow does."""
    flags = flags.fill_null(False) if flags.null_count else flags
    flags = flags.combine_chunks() if isinstance(flags, pa.ChunkedArray) else flags
    bits = np.unpackbits(np.frombuffer(flags.buffers()[1] or b"", np.uint8), bitorder="little")
    return bits[flags.offset : flags.offset + len(flags)].view(np.bool_)


def coalesced(*columns: Values) -> Values:
    """Return the first known value in each row. Unlike `pc.coalesce`, this copies nothing if one column has all."""
    known = [column for column in columns if column.null_count < len(column)] or columns[:1]
    return known[0] if len(known) == 1 or not known[0].null_count else pc.coalesce(*known)


def to_frame(table: pa.Table) -> pd.DataFrame:
    # The copy makes columns writable: Arrow hands over its own read-only buffers.
    frame: pd.DataFrame = table.to_pandas(types_mapper=_PANDAS_TYPES.get, ignore_metadata=True).copy()
    for name, order in orders_in(table.schema).items():
        if name in table.column_names and table[name].type == TEXT:
            present = set(pc.unique(table[name]).drop_null().to_pylist())
            labels = [label for label in order if label in present] + sorted(present.difference(order))
            frame[name] = frame[name].astype(
                pd.CategoricalDtype(pd.Index(labels, dtype=frame[name].dtype), ordered=True)
            )
    return frame


def common_schema(schemas: Iterable[pa.Schema]) -> pa.Schema:
    """Return every column in the order first seen. Integers widen to floats, and other mixtures become text."""
    fields: dict[str, pa.Field] = {}
    orders, last = [], None
    for schema in schemas:
        if last is not None and schema.equals(last, check_metadata=True):
            continue
        orders.append(orders_in(last := schema))
        for field in schema:
            known = fields.setdefault(field.name, field)
            types = {known.type, field.type} - {pa.null()}
            if types == {pa.int64(), pa.float64()}:
                fields[field.name] = pa.field(field.name, pa.float64())
            elif len(types) > 1:
                fields[field.name] = pa.field(field.name, TEXT, metadata=MIXED)
            elif known.type == pa.null() or field.metadata:
                fields[field.name] = field
    merged = merged_orders(orders)
    return pa.schema(fields.values(), {_ORDERS: json.dumps(merged)} if merged else None)


def widened(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """Convert a table to a `common_schema`."""
    if not len(schema):
        return table  # it has no columns, but it still has its number of rows
    if table.schema.equals(schema, check_metadata=True):
        return table
    present = set(table.column_names)
    arrays = [
        _as_type(table[field.name], field.type) if field.name in present else nulls(len(table), field.type)
        for field in schema
    ]
    return pa.table(arrays, schema=schema)


def _as_type(column: Values, arrow_type: pa.DataType) -> Values:
    return column if column.type == arrow_type else column.cast(arrow_type, safe=False)
