"""A Dataset's tool definitions, in the form in which they are sent to a model."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from webmcp_stats.errors import DataError
from webmcp_stats.parsing.response_values import parsed
from webmcp_stats.results.cells import find_cells
from webmcp_stats.results.inputs import Data, column_names, has_values, numbers, take
from webmcp_stats.results.text_sizes import compact_json, text_sizes
from webmcp_stats.results.tool_calls import run_numbers
from webmcp_stats.results.tool_responses import with_run_columns

_PARTS = ["tool", "description", "input_schema", "annotations"]


class Definition(NamedTuple):
    """One tool's definition. `recorded` is False if a run lists only the names of the tools that it was offered."""

    name: str
    description: str | None
    schema: Any
    annotations: Any
    recorded: bool

    def as_sent(self) -> str | None:
        parts = {"name": self.name, "description": self.description, "inputSchema": self.schema}
        return compact_json({key: part for key, part in parts.items() if part is not None}) if self.recorded else None


class Offers(NamedTuple):
    """The tools that were offered, and their distinct definitions.

    `rows` has a row for each tool offered. Its column `definition` is a position in `definitions`, and `partial` is
    true if the tool list had further pages that were not saved.
    """

    rows: pd.DataFrame
    definitions: list[Definition]

    def tokens(self) -> NDArray[np.float64]:
        """The size of each of the definitions."""
        return text_sizes([each.as_sent() for each in self.definitions])


def offer_columns(data: Data) -> list[str]:
    """Every column that an offered tool can be grouped by."""
    return list(dict.fromkeys([*column_names(data, "tools"), *column_names(data)]))


def has_definitions(data: Data) -> bool:
    """Whether the data has tool definitions, and not just the names of the tools."""
    if isinstance(data, pd.DataFrame):
        return not set(column_names(data)).isdisjoint(_PARTS[1:])
    tools = take(data, ["run_id", *_PARTS[1:]], "tools")
    return bool(tools["run_id"].isna().any()) or any(has_values(tools, name) for name in _PARTS[1:])


def tokens_offered(data: Data, runs: pd.DataFrame) -> NDArray[np.float64]:
    """The total tokens of the definitions that each run was offered, or NaN if one of them is unknown.

    A run that lists no tools is taken to have its condition's catalog, if that is complete and covers a single page.
    """
    if not has_definitions(data):
        return np.full(len(runs), np.nan)
    found = offers(data, ["condition"])
    rows = found.rows.assign(tokens=found.tokens()[found.rows["definition"]], run=run_numbers(runs, found.rows))
    own = rows[rows["run"] >= 0].groupby(["run", "tool"], as_index=False)["tokens"].max()
    tokens = np.bincount(own["run"], own["tokens"], len(runs)).astype(float)
    catalogs = rows[rows["run_id"].isna()].drop_duplicates(["condition", "url", "tool"]).groupby("condition")
    of_condition = catalogs["tokens"].sum().where((catalogs["url"].nunique() <= 1) & ~catalogs["partial"].any())
    of_catalog = of_condition.reindex(runs["condition"]).to_numpy(float)
    return np.where(np.bincount(own["run"], minlength=len(runs)) > 0, tokens, of_catalog)


def offers(data: Data, wanted: Iterable[str]) -> Offers:
    """The `tools` table, with each distinct definition parsed once."""
    wanted = ["run_id", "url", "partial", *_PARTS, *wanted]
    rows = take(data, wanted) if isinstance(data, pd.DataFrame) else with_run_columns(data, "tools", wanted)
    if not has_values(rows, "tool"):
        raise DataError("The data has no tool catalog. Load a capture, a tools/list result or a schema file.")
    parts = rows.reindex(columns=_PARTS)
    for name in [name for name in _PARTS if parts[name].dtype == object]:
        parts[name] = parts[name].map(lambda part: compact_json(part) if isinstance(part, dict | list) else part)
    parts["in_run"] = rows["run_id"].notna() if "run_id" in rows else False
    distinct = find_cells(parts, list(parts.columns))
    known = distinct.keys.astype(object).where(distinct.keys.notna(), None)
    definitions = [
        Definition(name, text, parsed(schema), parsed(hints), not in_run or (text, schema) != (None, None))
        for name, text, schema, hints, in_run in known.to_numpy().tolist()
    ]
    rows["partial"] = numbers(rows, "partial") == 1
    return Offers(rows.drop(columns=_PARTS[1:], errors="ignore").assign(definition=distinct.codes), definitions)
