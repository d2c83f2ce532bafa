"""Find the individual runs behind each row of a result."""

import json
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from webmcp_stats.analysis.shared.columns import Data, numbers
from webmcp_stats.analysis.shared.pairing import select_arms
from webmcp_stats.analysis.shared.runs import Runs
from webmcp_stats.errors import OptionError
from webmcp_stats.render.fields import constant
from webmcp_stats.render.numbers import label
from webmcp_stats.render.results import by_of, number_rows

_CALL = ("by", "metric", "include", "on", "baseline", "treatment", "statistic", "clustered_by")
_RARE_SHARE = 0.1
OTHER_DATA = "The runs in this data do not match the counts in the result. Pass the data it came from."


def runs_behind(result: pd.DataFrame, data: Data) -> pd.DataFrame:
    """Find the runs that a summary or a comparison counted.

    The columns are `row` (of the result), `arm` (1 for a comparison's treatment, else 0), `value`, `failed`, and
    `stands_out`, which is true if failures are rare enough to highlight.
    """
    parts = []
    for rows, by in calls_of(
        result, ("include", "on", "n_baseline", "n_treatment") if "baseline" in result else ("n",)
    ):
        call = rows.iloc[0]
        metric, include = call["metric"], call.get("include", "completed")
        if "baseline" in result:
            runs = Runs.read(
                data, by, [metric], call["on"], [call["baseline"], call["treatment"]], constant(rows, "clustered_by")
            )
            kept, counted = select_arms(runs, metric, include).kept, rows["n_baseline"] + rows["n_treatment"]
        else:
            runs = Runs.read(data, by, [metric])
            kept, counted = runs.measure(metric, include).kept, rows["n"]
        row = find_rows(rows, runs.cells.keys)[runs.cells.codes]
        kept = kept & (row >= 0)
        if not np.array_equal(np.bincount(row[kept], minlength=len(result))[rows.index], counted):
            raise OptionError(OTHER_DATA)
        found = {"row": row, "arm": runs.arm, "value": runs.measure(metric, include).values}
        found["failed"] = (numbers(runs.frame, "passed") == 0) & (metric != "passed")
        parts.append(pd.DataFrame(found)[kept])
    found_runs = pd.concat(parts).sort_values(["row", "arm", "value", "failed"], ignore_index=True)
    return found_runs.assign(stands_out=found_runs["failed"].sum() <= max(2, _RARE_SHARE * len(found_runs)))


def calls_of(result: pd.DataFrame, needed: Sequence[str] = ()) -> Iterator[tuple[pd.DataFrame, list[str]]]:
    """Split a result into the rows that were computed with the same options, and give their `by` columns."""
    for name in needed:
        if name not in result:
            raise OptionError(f"The result lacks the column {name!r}, which identifies its runs. Keep all its columns.")
    call = number_rows(result, [name for name in _CALL if name in result])
    for _, rows in result.groupby(call):
        by = json.loads(rows["by"].iloc[0]) if "by" in rows else by_of(result)
        if not set(by) <= set(rows):
            raise OptionError(f"The result needs the columns {by}, which identify its runs. Keep all its columns.")
        for _, distinct in rows.groupby(rows.groupby(number_rows(rows, by)).cumcount()):  # a cell may occur twice
            yield distinct, by


def find_rows(rows: pd.DataFrame, keys: pd.DataFrame) -> NDArray[np.intp]:
    """For each row of `keys`, find the index of the result's row with the same values, or -1 if there is none."""
    ours, theirs = rows[keys.columns], keys.copy()
    for name in ours.select_dtypes("number").columns:  # a CSV file turns the task "007" into the number 7
        ours = ours.astype({name: float})
        theirs[name] = pd.to_numeric(theirs[name].astype(object), errors="coerce").astype(float)
    index = {tuple(map(label, key)): row for key, row in zip(ours.to_numpy(object), ours.index, strict=True)}
    return np.array([index.get(tuple(map(label, key)), -1) for key in theirs.to_numpy(object)], np.intp)


def with_runs(result: pd.DataFrame, runs: pd.DataFrame | None) -> pd.DataFrame:
    """Add each arm's runs to the result as a column of text, for the table of plotted values."""
    if runs is None:
        return result
    listed = runs.assign(text=runs["value"].map("{:.15g}".format))
    names = ["runs_baseline", "runs_treatment"] if "baseline" in result else ["runs"]
    return result.assign(
        **{name: listed[listed["arm"] == arm].groupby("row")["text"].agg(" ".join) for arm, name in enumerate(names)}
    )
