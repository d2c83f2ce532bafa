"""Find the runs behind the rows of a result, from the result's own columns.

A row's labels, such as its task and its two arms, select its runs. Its options, such as `include`, then say which of
those runs were counted and why the others were left out.
"""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from webmcp_stats.api.dataset import Dataset
from webmcp_stats.errors import OptionError
from webmcp_stats.results.declaration import ResultRow
from webmcp_stats.results.inclusion import select_runs
from webmcp_stats.results.inputs import Data, as_list, column_names, numbers
from webmcp_stats.results.metadata import by_of, number_rows
from webmcp_stats.results.pairing import select_arms
from webmcp_stats.results.runs import Runs
from webmcp_stats.stats.samples import Bools, Floats, Ints

NO_PARTNER = "no partner in the other arm"
OTHER_DATA = "The runs in this data do not match the counts in the result. Pass the data it came from."

_OPTIONS = (
    "by",
    "metric",
    "include",
    "on",
    "baseline",
    "treatment",
    "statistic",
    "clustered_by",
    "weighted_by",
    "look",
)
_NO_RUNS: Ints = np.empty(0, np.intp)

# A value of each of some columns, as text. None stands for a missing value.
_Key: TypeAlias = tuple[str | None, ...]
# For each of some columns, the values that a run may have in that column.
RunFilter: TypeAlias = tuple[tuple[str, _Key], ...]


def label_text(value: Any) -> str:
    """Write a label as text that does not depend on its type, so that 1, 1.0 and "1" are the same label."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _text(value: Any) -> str | None:
    return None if pd.isna(value) else label_text(value)


def _positions_by_label(frame: pd.DataFrame, numeric: Collection[str] = ()) -> dict[_Key, Ints]:
    """Group a frame's rows by all of its columns. The `numeric` columns are first converted to numbers."""
    if frame.columns.empty:
        return {(): np.arange(len(frame))}
    frame = frame.assign(**{name: pd.to_numeric(frame[name].astype(object), errors="coerce") for name in numeric})
    groups: Mapping[Any, Any] = frame.groupby(list(frame.columns), dropna=False, sort=False, observed=True).indices
    return {tuple(map(_text, key if frame.shape[1] > 1 else [key])): rows for key, rows in groups.items()}


def find_rows(rows: pd.DataFrame, keys: pd.DataFrame) -> Ints:
    """For each row of `keys`, the index of the result's row that has the same labels, or -1."""
    labels = rows[keys.columns]
    # A result that was read from CSV has the number 7 for the task "007".
    positions = _positions_by_label(keys, numeric=labels.select_dtypes("number").columns)
    found = np.full(len(keys), -1, np.intp)
    for key, its_rows in _positions_by_label(labels).items():
        found[positions.get(key, _NO_RUNS)] = rows.index[its_rows[-1]]
    return found


def calls_of(result: pd.DataFrame, needed: Sequence[str] = ()) -> Iterator[tuple[pd.DataFrame, list[str]]]:
    """Split a result into groups of rows that were computed with the same options, each with its `by` columns.

    No group has a cell twice. Raises `OptionError` if the result lacks one of the `needed` columns.
    """
    for name in needed:
        if name not in result:
            raise OptionError(f"The result lacks the column {name!r}, which identifies its runs. Keep all its columns.")
    for _, rows in result.groupby(number_rows(result, [name for name in _OPTIONS if name in result])):
        by = json.loads(rows["by"].iloc[0]) if "by" in rows else by_of(result)
        if not set(by) <= set(rows):
            raise OptionError(f"The result needs the columns {by}, which identify its runs. Keep all its columns.")
        for _, distinct in rows.groupby(rows.groupby(number_rows(rows, by)).cumcount()):
            yield distinct, by


class _Selection(NamedTuple):
    """The runs of one call. `row` is the result's row that each run belongs to, or -1."""

    runs: Runs
    row: Ints
    values: Floats
    kept: Bools
    excluded: dict[str, Bools]


def _select_again(rows: pd.DataFrame, by: Sequence[str], data: Data) -> _Selection:
    """Choose the runs that count, as the call that made these rows did."""
    options = rows.iloc[0].dropna()
    arms = [options[name] for name in ("baseline", "treatment") if name in options]
    on, include = options.get("on") if arms else None, options.get("include", "completed")
    metric = options.get("metric", "passed" if options.get("statistic") == "rate" else None)
    by = [name for name in by if name != on and name in column_names(data)]
    runs = Runs.read(data, by, as_list(metric), on, arms, options.get("clustered_by"), options.get("weighted_by"))
    runs = runs.up_to(int(options.get("look", 0)))
    row = find_rows(rows, runs.cells.keys)[runs.cells.codes]
    if metric is None:
        return _Selection(runs, row, np.full(len(row), np.nan), *select_runs(runs.frame, include))
    measured = runs.measure(metric, include)
    if len(arms) < 2:
        return _Selection(runs, row, measured.values, measured.kept, measured.excluded)
    paired = select_arms(runs, metric, include)
    return _Selection(runs, row, measured.values, paired.kept, measured.excluded | {NO_PARTNER: paired.unpaired})


def counted_runs(result: pd.DataFrame, data: Data) -> pd.DataFrame:
    """The runs that a summary or a comparison counted, with the columns `row`, `arm`, `value` and `failed`.

    `arm` is 1 for a comparison's treatment, and otherwise 0. Raises `OptionError` if the result's counts of runs show
    that it came from other data.
    """
    counts = ["n_baseline", "n_treatment"] if "baseline" in result else ["n"]
    parts = []
    for rows, by in calls_of(result, ("include", "on", *counts) if "baseline" in result else counts):
        runs, row, values, kept, _ = _select_again(rows, by, data)
        kept = kept & (row >= 0)
        if not np.array_equal(np.bincount(row[kept], minlength=len(result))[rows.index], rows[counts].sum(axis=1)):
            raise OptionError(OTHER_DATA)
        failed = (numbers(runs.frame, "passed") == 0) & (rows["metric"].iloc[0] != "passed")
        parts.append(pd.DataFrame({"row": row, "arm": runs.arm, "value": values, "failed": failed})[kept])
    return pd.concat(parts).sort_values(["row", "arm", "value", "failed"], ignore_index=True)


def excluded_runs(result: pd.DataFrame, data: Data) -> pd.DataFrame:
    """The runs that a result's rows left out, with each run's `position` in the data and the `reason`.

    A run can appear under several reasons, for example when two metrics are unknown.
    """
    if "n_excluded" in result:
        result = result[result["n_excluded"] > 0]
    distinct = result.drop_duplicates([name for name in (*_OPTIONS, *by_of(result)) if name in result])
    found = [pd.DataFrame({"position": _NO_RUNS, "reason": ""})]
    for rows, by in calls_of(distinct.reset_index(drop=True)):
        runs, row, _, _, excluded = _select_again(rows, by, data)
        for reason, is_excluded in excluded.items():
            found.append(pd.DataFrame({"position": runs.positions[is_excluded & (row >= 0)], "reason": reason}))
    return pd.concat(found).drop_duplicates().sort_values("position", kind="stable", ignore_index=True)


class RunFinder:
    """Selects the runs that have a row's labels, whether they counted or not, for a result of any analysis.

    A column of the tool calls, such as `tool`, selects the runs that made such a call.
    """

    def __init__(self, data: Dataset) -> None:
        self._data = data
        self._groups: dict[tuple[str, ...], Mapping[_Key, Ints]] = {}
        self._found: dict[RunFilter, Ints] = {}

    def filters(self, result: pd.DataFrame) -> list[RunFilter]:
        """A filter for each row of a result."""
        by = by_of(result)
        needed = {*by, "on", "baseline", "treatment", *(result["on"].dropna() if "on" in result else ())}
        rows = result[[name for name in result.columns if name in needed]].to_dict("index").values()
        return [self._filter(row, by) for row in rows]

    def _filter(self, row: ResultRow, by: Sequence[str]) -> RunFilter:
        own_columns = self._data.columns("runs")
        wanted = {name: (_text(row[name]),) for name in by if name in own_columns or not pd.isna(row[name])}
        on = _text(row.get("on")) or "condition"
        arms = tuple(filter(None, (_text(row.get(name)) for name in ("baseline", "treatment", on))))
        return tuple((wanted | ({on: arms} if arms and on not in wanted else {})).items())

    def positions(self, wanted: RunFilter) -> Ints:
        """The rows of `data.runs` that pass the filter, in order."""
        if wanted not in self._found:
            columns = tuple(name for name, _ in wanted)
            if columns not in self._groups:
                self._groups[columns] = self._group(columns)
            parts = [self._groups[columns].get(key, _NO_RUNS) for key in product(*(values for _, values in wanted))]
            self._found[wanted] = np.unique(np.concatenate(parts))
        return self._found[wanted]

    def of_result(self, result: pd.DataFrame) -> Ints:
        """The runs behind any of a result's rows."""
        return np.unique(np.concatenate([_NO_RUNS, *map(self.positions, set(self.filters(result)))]))

    def _group(self, columns: tuple[str, ...]) -> Mapping[_Key, Ints]:
        of_calls = [name for name in columns if name not in self._data.columns("runs")]
        if not set(of_calls) <= set(self._data.columns("calls")):
            return {}  # the row is about something that no run has, such as a page
        frame = self._data.read("runs", ["run_id", *(name for name in columns if name not in of_calls)])
        frame = frame.reset_index(drop=True).rename_axis("_run").reset_index()
        if of_calls:
            frame = frame.merge(self._data.read("calls", ["run_id", *of_calls]).drop_duplicates(), on="run_id")
        position = frame["_run"].to_numpy()
        return {key: position[rows] for key, rows in _positions_by_label(frame[list(columns)]).items()}
