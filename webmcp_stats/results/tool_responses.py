"""Gather a Dataset's tool responses in one table, and read their size budgets."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Real

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from webmcp_stats.errors import DataError, OptionError, unknown
from webmcp_stats.parsing.response_media import CUT_BY_CLIENT, MAY_HOLD_MEDIA, without_media
from webmcp_stats.results.cells import find_cells
from webmcp_stats.results.inputs import Data, column_names, has_values, numbers, take
from webmcp_stats.results.text_sizes import Unit, text_sizes

EVERY_OTHER_TOOL = "*"


def check_budgets(budgets: object, known_tools: Iterable[str]) -> None:
    """Validate the budgets. An unknown tool is an error, so that a misspelt name cannot make an audit pass."""
    if not isinstance(budgets, Mapping):
        raise OptionError(f"budgets must map tools to sizes, such as {{'*': 600}}, but it is {budgets!r}.")
    known = sorted(known_tools, key=str)
    for tool, size in budgets.items():
        if isinstance(size, bool) or not isinstance(size, Real) or not 0 < float(size) < np.inf:
            raise OptionError(f"The budget of {tool!r} is {size!r}. Give a number above 0.")
        if tool != EVERY_OTHER_TOOL and tool not in known:
            raise OptionError(f"A budget names a tool that has no response in the data. {unknown('tool', tool, known)}")


def look_up_tools(amounts: Mapping[str, float], tools: "pd.Series[str]") -> NDArray[np.float64]:
    """Look up each tool's entry, falling back to the "*" entry and then to NaN."""
    codes, names = pd.factorize(tools, use_na_sentinel=False)
    fallback = amounts.get(EVERY_OTHER_TOOL, np.nan)
    return np.array([amounts.get(name, fallback) for name in names], float)[codes]


PAGE_CHANNELS = ("html", "text", "markdown")
PLACE = ("run_id", "position", "url", "item", "page")


def response_columns(data: Data) -> list[str]:
    """Every column that a response can be grouped by."""
    tables = ("runs", "calls", "payloads")
    return list(dict.fromkeys(name for table in tables for name in column_names(data, table)))


def with_run_columns(data: Data, table: str, wanted: Iterable[str]) -> pd.DataFrame:
    """Read columns of a table. A column that the table lacks is taken from each row's run."""
    wanted = list(wanted)
    rows = take(data, ["run_id", *wanted], table)
    if "condition" in rows and not has_values(rows, "condition") and has_values(rows, "run_id"):
        rows = rows.drop(columns="condition")
    runs = take(data, ["run_id", *(name for name in wanted if name not in rows)])
    if runs.shape[1] <= 1:
        return rows
    runs = runs.dropna(subset="run_id")
    check_run_ids(runs)
    return rows.join(runs.set_index("run_id"), on="run_id")


def check_run_ids(runs: pd.DataFrame) -> None:
    for run_id in runs["run_id"][runs["run_id"].duplicated()]:
        raise DataError(f"Several runs have the run_id {run_id!r}. Give each run an id of its own.")


def has_responses(data: Data) -> bool:
    if isinstance(data, pd.DataFrame):
        return "result" in column_names(data) and not data.empty
    return not (data.head("calls").empty and data.head("payloads").empty)


def responses(data: Data, wanted: Iterable[str]) -> pd.DataFrame:
    """A row per response, with its tool, its location and any of the wanted columns that exist."""
    wanted = ["tool", *PLACE, *wanted]
    if isinstance(data, pd.DataFrame):
        tables = [take(data, wanted)]
    else:
        payloads = take(data, [*wanted, "channel"], "payloads")
        if "channel" in payloads:  # a capture also holds whole pages, which are not tool responses
            payloads = payloads[~payloads["channel"].isin(PAGE_CHANNELS)]
        tables = [with_run_columns(data, "calls", wanted), payloads]
    filled = [table for table in tables if len(table)]
    if not filled:
        raise DataError("The data holds no tool responses. Load runs with tool calls, a payload audit or a capture.")
    if "tool" not in filled[0]:
        raise DataError("The table has no column 'tool'. Give a row per response, with `tool` and `result`.")
    rows = pd.concat(filled, ignore_index=True)
    for name in {name for table in tables for name in table}.difference(rows):
        rows[name] = None
    return rows


def with_cuts_and_images(rows: pd.DataFrame) -> pd.DataFrame:
    """Complete the `truncated` and `images` of `responses` from their text, and take the images out of that text."""
    truncated = rows["truncated"].astype(object).isin([True]).to_numpy() if "truncated" in rows else False
    images = np.nan_to_num(pd.to_numeric(rows.reindex(columns=["images"])["images"], errors="coerce").astype(float))
    if not has_values(rows, "result"):
        return rows.assign(truncated=truncated, images=images)
    texts, media = _without_media(rows["result"])
    chars = {"result_chars": rows["result_chars"].mask(media > 0)} if "result_chars" in rows else {}
    return rows.assign(
        result=texts, truncated=truncated | _matches(texts, CUT_BY_CLIENT), images=images + media, **chars
    )


def _matches(texts: "pd.Series[str]", pattern: str) -> NDArray[np.bool_]:
    if isinstance(texts.array, pd.arrays.ArrowExtensionArray) and pd.api.types.is_string_dtype(texts):
        return np.asarray(pc.match_substring_regex(pa.array(texts), pattern).fill_null(False))
    # A user's DataFrame may hold values that Arrow cannot, such as half of an emoji.
    return np.array([isinstance(text, str) and re.search(pattern, text) is not None for text in texts], bool)


def _without_media(texts: "pd.Series[str]") -> "tuple[pd.Series[str], NDArray[np.intp]]":
    """The texts without their images, and the number of images in each."""
    rows, counts = np.flatnonzero(_matches(texts, MAY_HOLD_MEDIA)), np.zeros(len(texts), np.intp)
    if len(rows):
        texts, found = texts.copy(), list(map(without_media, texts.iloc[rows]))
        texts.iloc[rows] = pd.Index([text for text, _ in found], dtype=texts.dtype)
        counts[rows] = [count for _, count in found]
    return texts, counts


def response_sizes(data: Data, rows: pd.DataFrame, unit: Unit) -> NDArray[np.float64]:
    """The recorded size of each of `responses`, or else that of its text, which is read only if needed."""
    return _sizes(lambda name: responses(data, [name]) if name == "result" and name not in rows else rows, unit)


def sizes_of_calls(data: Data, rows: "pd.Index[int]") -> NDArray[np.float64]:
    """The tokens of the responses in these rows of `calls`."""
    return (
        _sizes(lambda name: take(data, [name], "calls").take(rows.to_numpy()), "tokens") if len(rows) else np.zeros(0)
    )


def _sizes(read_column: Callable[[str], pd.DataFrame], unit: Unit) -> NDArray[np.float64]:
    sizes = numbers(read_column(f"result_{unit}"), f"result_{unit}")
    if (sizes < 0).any():
        raise DataError(f"Column 'result_{unit}' holds a negative size. Correct it, or set it to null if unknown.")
    unknown = np.isnan(sizes)
    if unknown.any() and has_values(texts := read_column("result"), "result"):
        wanted = texts["result"] if unknown.all() else texts["result"][unknown]
        sizes[unknown] = text_sizes(_without_media(wanted)[0], unit)
    return sizes


def place_order(rows: pd.DataFrame) -> NDArray[np.intp]:
    """Sort keys from each response's location, so that ties are never broken by the order of the rows."""
    return find_cells(rows, [name for name in PLACE if name in rows]).codes


def run_id_column(rows: pd.DataFrame, by: Sequence[str]) -> dict[str, "pd.Series[str]"]:
    """The `run_id` column for the responses that a result names, unless the result is grouped by run."""
    return {} if "run_id" in by else {"run_id": rows.reindex(columns=["run_id"])["run_id"].astype("string")}


def places(rows: pd.DataFrame) -> "pd.Series[str]":
    """Where to find each response, such as "base/extract/2, call 3" or "my-post, page 1"."""
    prefixes = {"position": "call ", "page": "page "}
    place = pd.Series("", index=rows.index, dtype="string")
    for name in PLACE:
        if has_values(rows, name):
            place += (", " + prefixes.get(name, "") + rows[name].convert_dtypes().astype("string")).fillna("")
    return place.str.removeprefix(", ")
