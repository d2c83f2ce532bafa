"""Turn the column that `weights` names into a weight for each run."""

import numpy as np
import pandas as pd

from webmcp_stats.errors import DataError
from webmcp_stats.results.cells import cell_codes
from webmcp_stats.results.inputs import numbers
from webmcp_stats.stats.samples import Bools, Floats, Ints
from webmcp_stats.stats.tasks import number_units
from webmcp_stats.wording import counted


def check_weights(frame: pd.DataFrame, name: str, counts: Bools) -> Bools:
    """Check the weights of the runs that count, and mark all the runs that have a positive weight."""
    column = frame[name]
    if lacking := int(column[counts].isna().sum()):
        raise DataError(
            f"The `weights` column {name!r} is empty for {counted(lacking, 'run')}. "
            "Give every run a value, or select the runs that have one."
        )
    if not _is_numeric(column):
        return column.notna().to_numpy()
    weights = numbers(frame, name)
    if (negative := weights[counts & (weights < 0)]).size:
        raise DataError(f"The `weights` column {name!r} holds {negative[0]:g}. A weight must be 0 or more.")
    if counts.any() and not weights[counts].any():
        raise DataError(f"The `weights` column {name!r} is 0 for every run. Give some runs a positive weight.")
    return weights > 0


def run_weights(frame: pd.DataFrame, name: str, rows: Bools, sample: Ints, parts: list[Ints]) -> Floats:
    """The weights of the marked rows, which sum to 1 in each `sample`. The other rows get 0.

    A numeric column gives the weights themselves. A text column gives each of its groups the same weight. That is
    divided equally among the values of each of `parts` in turn, such as the group's tasks, and then among the runs.
    """
    sample, weights = sample[rows], np.zeros(len(rows))
    if _is_numeric(frame[name]):
        given = numbers(frame, name)[rows]
        given = given / given.max(initial=0)  # the sum of very large weights could overflow
        weights[rows] = given / np.bincount(sample, given)[sample]
        return weights
    ways, whole = np.ones(len(sample)), sample
    for codes in (cell_codes(frame, [name]), *parts):
        part, whole_of_part = number_units(whole, codes[rows])
        ways, whole = ways * np.bincount(whole_of_part)[whole], part
    weights[rows] = 1 / (ways * np.bincount(whole)[whole])
    return weights


def _is_numeric(column: "pd.Series[float]") -> bool:
    """Whether a column holds weights or names groups. A true/false or categorical column names groups."""
    kind = pd.api.types.infer_dtype(column)
    if kind in ("string", "mixed", "mixed-integer"):
        values = pd.Series(column.dropna().unique(), dtype=object)
        is_number = pd.to_numeric(values, errors="coerce").notna()
        if is_number.mean() > 0.5:
            example = values[~is_number].iloc[0] if not is_number.all() else str(values.iloc[0])
            raise DataError(
                f"The `weights` column {column.name!r} looks numeric, but holds text such as {example!r}. Convert it "
                "to numbers if it holds weights. If it names groups, give them names that are not numbers."
            )
    return kind in ("integer", "floating", "mixed-integer-float", "decimal")
