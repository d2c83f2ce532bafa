"""Select runs, each with its tool calls or model calls in order."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from webmcp_stats.errors import DataError
from webmcp_stats.results.inclusion import INCLUSION_COLUMNS, Include, Selection, select_runs
from webmcp_stats.results.inputs import Data, column_names, has_values, numbers, take
from webmcp_stats.results.tool_responses import check_run_ids

UNNAMED_TOOL = "(unnamed)"
RUN_NAMES = ("condition", "suite", "task", "model", "repeat")


class Traces(NamedTuple):
    """`steps` holds the selected runs' tool calls or model calls in order. Its column `run` indexes `runs`."""

    runs: pd.DataFrame
    selection: Selection
    steps: pd.DataFrame


def runs_and_steps(
    data: Data, table: str, run_columns: Iterable[str], step_columns: Iterable[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return every run, and the runs' rows of `table` in order, indexed by their position in that table.

    If `data` is a DataFrame, each row is a step that also has its run's columns.
    """
    if "run_id" not in column_names(data, table):
        raise DataError(f"The table has no column 'run_id'. Give a row for each of the {table}, with its run.")
    steps = take(data, ["run_id", "position", *step_columns], table)
    runs = take(data, ["run_id", *RUN_NAMES, *INCLUSION_COLUMNS, *run_columns])
    if isinstance(data, pd.DataFrame):
        runs = runs.drop_duplicates(runs.columns.intersection(["run_id", *RUN_NAMES]), ignore_index=True)
    if steps.empty:
        return runs, steps.assign(run=np.zeros(0, np.intp))
    check_run_ids(runs)
    steps["run"] = run_numbers(runs, steps)
    if (steps["run"] < 0).any():
        orphan = steps["run_id"][steps["run"] < 0].iloc[0]
        raise DataError(f"`{table}` names the run {orphan!r}, which is not in `runs`. Add that run, or drop its rows.")
    return runs, steps.take(np.lexsort((numbers(steps, "position"), steps["run"])))


def run_numbers(runs: pd.DataFrame, rows: pd.DataFrame) -> NDArray[np.intp]:
    """For each row, the position of its run in `runs`, or -1."""
    codes, ids = pd.factorize(rows["run_id"], use_na_sentinel=False)
    return np.take(pd.Index(runs["run_id"]).get_indexer(pd.Index(ids)), codes)


def traces(runs: pd.DataFrame, steps: pd.DataFrame, include: Include, known: NDArray[np.bool_], what: str) -> Traces:
    """Apply `include`, and exclude the runs whose steps are not `known`."""
    if not known.any():
        raise DataError(f"The data records no {what}. Load logs that include them.")
    selection = select_runs(runs, include, np.where(known, 0.0, np.nan), what)
    return Traces(runs, selection, steps[selection.kept[steps["run"]]].reset_index(drop=True))


def tool_names(calls: pd.DataFrame) -> "pd.Series[str]":
    """Each call's tool, with a placeholder if the name is missing."""
    if len(calls) and not has_values(calls, "tool"):
        raise DataError("The calls have no column 'tool' with values. Give each call's tool.")
    return calls.reindex(columns=["tool"])["tool"].astype("string").fillna(UNNAMED_TOOL)


def call_traces(data: Data, include: Include, run_columns: Iterable[str], call_columns: Iterable[str] = ()) -> Traces:
    """Select runs with their tool calls. A run that has none is excluded unless its `tool_calls` is 0."""
    runs, calls = runs_and_steps(data, "calls", ["tool_calls", *run_columns], ["tool", *call_columns])
    calls["tool"] = tool_names(calls)
    known = (np.bincount(calls["run"], minlength=len(runs)) > 0) | (numbers(runs, "tool_calls") == 0)
    return traces(runs, calls, include, known, "tool calls")
