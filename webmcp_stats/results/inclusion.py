"""Decide which runs an analysis or a figure includes."""

from typing import Literal, NamedTuple, get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from webmcp_stats.errors import OptionError, check_choice
from webmcp_stats.results.cells import Cells, Notes
from webmcp_stats.results.inputs import has_values, numbers
from webmcp_stats.wording import counted_were

Include = Literal["completed", "passed", "all"]
INCLUSION_COLUMNS = ("error", "passed", "replayed")
_REPLAY, _ERROR, _FAILURE = "cache replay", "infrastructure error", "did not pass"


class Selection(NamedTuple):
    """`kept` marks the runs that count; `excluded` marks each of the others under one reason."""

    kept: NDArray[np.bool_]
    excluded: dict[str, NDArray[np.bool_]]

    def explain(self, cells: Cells, notes: Notes) -> None:
        """Say in each cell's notes how many runs were left out, and why."""
        for reason, rows in self.excluded.items():
            counts = cells.tally(rows)
            notes.add_each(counts > 0, lambda n, why=reason: _describe(n, why), counts)


def _describe(count: int, reason: str) -> str:
    return f"{counted_were(count, 'run')} excluded ({reason})"


def exclusion_notes(count: int, metric: object) -> dict[str, str]:
    """Map each note on `count` runs that were excluded for one reason to a footnote without the count."""
    reasons = (_REPLAY, _ERROR, _FAILURE, _unknown(metric))
    return {_describe(count, reason): f"reason for the excluded runs: {reason}" for reason in reasons}


def _unknown(metric: object) -> str:
    return f"{metric} unknown"


def errored(runs: pd.DataFrame) -> NDArray[np.bool_]:
    """Mark the runs that were not graded because of an infrastructure error."""
    return is_set(runs, "error")


def is_set(runs: pd.DataFrame, name: str) -> NDArray[np.bool_]:
    """Mark the runs that have a value in `error` or `limit`. Blank text, False and 0 count as no value."""
    if not has_values(runs, name):
        return np.zeros(len(runs), bool)
    codes, messages = pd.factorize(runs[name])
    says_something = [bool(each.strip() if isinstance(each, str) else each) for each in messages]
    return np.array([*says_something, False])[codes]


def select_runs(
    runs: pd.DataFrame, include: Include, values: NDArray[np.float64] | None = None, metric: str = ""
) -> Selection:
    """Apply `include`. Runs replayed from a cache, and runs whose entry in `values` is NaN, are always excluded."""
    check_choice("include", include, get_args(Include))
    reasons = {_REPLAY: numbers(runs, "replayed") == 1}
    if include != "all":
        reasons[_ERROR] = errored(runs)
    if include == "passed":
        if not has_values(runs, "passed"):
            raise OptionError("include='passed' needs a `passed` column with values. Use include='completed'.")
        reasons[_FAILURE] = numbers(runs, "passed") != 1
    if values is not None:
        reasons[_unknown(metric)] = np.isnan(values)

    kept = np.ones(len(runs), bool)
    excluded = {}
    for reason, rows in reasons.items():
        if (newly_excluded := rows & kept).any():
            excluded[reason] = newly_excluded
            kept &= ~rows
    return Selection(kept, excluded)
