"""The token counts of runs or of model calls, and how each row's total and parts are made to agree."""

from collections.abc import Container, Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from webmcp_stats.stats.samples import Floats as Floats

Mask: TypeAlias = NDArray[np.bool_]
Counts: TypeAlias = dict[str, Floats]  # by column, with NaN where a count is unknown
Doubt: TypeAlias = tuple[int, str]  # a row, and what to tell the user about it

DETAILS = ("cache_read_tokens", "cache_write_tokens", "reasoning_tokens")
TOKEN_COLUMNS = ("tokens", "input_tokens", "output_tokens", *DETAILS)
# Optional columns, with which a format says what its input and output counts leave out.
FLAGS = ("cache_is_apart", "reasoning_is_apart")
# Optional counts that matter only for the price. One-hour writes are a part of `cache_write_tokens`.
BILLING_COUNTS = ("cache_write_1h_tokens", "web_searches")
# Cohere bills fewer tokens than its model reads and writes, and gives both counts.
BILLED_TOKENS = ("billed_input_tokens", "billed_output_tokens")


def known_sum(values: Iterable[Any]) -> Any:
    """The sum of the values that are known, or None if none is."""
    known = [value for value in values if value is not None]
    return sum(known) if known else None


def complete_sum(values: Iterable[Any]) -> Any:
    """The sum of the values, or None if any of them is unknown or there are none."""
    listed = list(values)
    return None if not listed or None in listed else sum(listed)


def counts_of(table: pa.Table, names: Iterable[str]) -> Counts:
    """Copy columns into arrays. A column that is missing, or that holds no numbers, is unknown in every row."""
    present = table.column_names
    return {
        name: table[name].to_numpy().astype(np.float64)
        if name in present and _holds_numbers(table[name])
        else np.full(len(table), np.nan)
        for name in names
    }


def _holds_numbers(column: pa.ChunkedArray) -> bool:
    is_numeric = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
    return bool(is_numeric and column.null_count < len(column))


def with_counts(table: pa.Table, counts: Counts, without: Container[str] = ()) -> pa.Table:
    """Put arrays back into a table. A count that is unknown in every row adds no column."""
    columns = {name: table[name] for name in table.column_names if name not in without}
    for name, values in counts.items():
        is_unknown = np.isnan(values)
        if not is_unknown.all() or (name in columns and _holds_numbers(columns[name])):
            with np.errstate(invalid="ignore"):  # the unknown counts are masked
                typed = values if name == "cost_usd" else values.astype(np.int64)
            columns[name] = pa.array(typed, mask=is_unknown if is_unknown.any() else None)
    return pa.table(columns, metadata=table.schema.metadata)


def is_true(table: pa.Table, name: str) -> Mask:
    if name not in table.column_names or table[name].null_count == len(table):
        return np.zeros(len(table), bool)
    return np.asarray(table[name].cast(pa.bool_()).fill_null(False))


def or_zero(values: Floats) -> Floats:
    return np.where(np.isnan(values), 0.0, values)


def forget_zeros(counts: Counts, may_be_zero: Mask) -> Mask:
    """Make an input or a total of 0 unknown, since every answer has a prompt. Returns the rows left with no total."""
    total, inputs, outputs = counts["tokens"], counts["input_tokens"], counts["output_tokens"]
    has_no_total: Mask = (total == 0) & ~may_be_zero
    has_no_input = (inputs == 0) & ~may_be_zero
    if not (has_no_total.any() or has_no_input.any()):
        return has_no_total
    has_no_input &= or_zero(counts["cache_read_tokens"]) + or_zero(counts["cache_write_tokens"]) == 0
    total[has_no_total | (has_no_input & (total == outputs))] = np.nan
    inputs[has_no_input] = np.nan
    is_lost: Mask = (has_no_total | has_no_input) & np.isnan(total) & np.isnan(inputs + outputs)
    for name in ("output_tokens", *DETAILS, "cost_usd"):
        counts[name][(is_lost if name == "cost_usd" else has_no_input) & (counts[name] == 0)] = np.nan
    return is_lost


def forget_output(counts: Counts, rows: Mask) -> None:
    """Make an output of 0 unknown in these rows, and with it a total that is only the input."""
    rows = rows & (counts["output_tokens"] == 0)
    counts["output_tokens"][rows] = np.nan
    counts["tokens"][rows & (counts["tokens"] == counts["input_tokens"])] = np.nan


def reconcile_parts(counts: Counts, cache_is_apart: Mask, reasoning_is_apart: Mask) -> list[Doubt]:
    """Make the input include the cache and the output include reasoning, and fill in the total.

    The flags say which rows leave the cache or the reasoning out. Two kinds of evidence override the flags: a stated
    total, and a part that is larger than the count that should include it.
    """
    stated, inputs, outputs = counts["tokens"], counts["input_tokens"], counts["output_tokens"]
    read, written = or_zero(counts["cache_read_tokens"]), or_zero(counts["cache_write_tokens"])
    cache, reasoning = read + written, or_zero(counts["reasoning_tokens"])
    if reasoning.any():  # Gemini omits the count of a reply's text when it has only thoughts
        outputs = np.where(np.isnan(outputs) & (reasoning > 0) & (stated - inputs == reasoning), 0, outputs)
    gap = stated - inputs - outputs
    is_explained = (gap > 0) & ((gap == cache) | (gap == reasoning) | (gap == cache + reasoning))
    is_unexplained = (np.abs(gap) > 0) & ~is_explained
    total_shows_cache = is_explained & ((gap == cache) | (gap > reasoning))
    total_shows_reasoning = is_explained & (gap != cache)

    # OpenRouter can count the same tokens of one prompt as both written to the cache and read from it.
    cache_exceeds_input = np.where(read == written, read, cache) > inputs
    adds_cache = (cache > 0) & (inputs >= 0) & (total_shows_cache | cache_is_apart | cache_exceeds_input)
    adds_reasoning = total_shows_reasoning | (reasoning_is_apart & (gap != 0) & ~is_explained) | (reasoning > outputs)
    counts["input_tokens"] = inputs + cache * adds_cache
    counts["output_tokens"] = outputs + reasoning * adds_reasoning
    summed = counts["input_tokens"] + counts["output_tokens"]
    counts["tokens"] = np.where(np.isnan(summed) | is_unexplained, stated, summed)

    # Where only the size of the cache showed that it was left out, rows with a smaller cache may still be wrong.
    is_inferred = adds_cache & ~total_shows_cache & (~cache_is_apart | ~np.isnan(gap)) & ~is_unexplained
    return [
        *doubts(
            is_unexplained, "a total of {} tokens is kept, although its input and output add up to {}", stated, summed
        ),
        *doubts(
            is_inferred, "an input of {} tokens leaves out {} cached ones, so the total is {}", inputs, cache, summed
        ),
    ]


def doubts(rows: Mask, text: str, *figures: Floats) -> Iterator[Doubt]:
    """Format the text for each marked row, with that row's figures."""
    for row in np.flatnonzero(rows).tolist():
        yield row, text.format(*("unknown" if np.isnan(each[row]) else f"{each[row]:,.0f}" for each in figures))
