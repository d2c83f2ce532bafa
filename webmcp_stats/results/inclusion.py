"""Which runs count. Every analysis and figure asks here."""

from typing import Literal, NamedTuple, get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from webmcp_stats.errors import OptionError, check_choice
from webmcp_stats.results.cells import Cells, Notes
from webmcp_stats.results.inputs import has_values, numbers
from webmcp_stats.wording import counted

Include = Literal["completed", "passed", "all"]
INCLUSION_COLUMNS = ("error", "passed", "replayed")


class Selection(NamedTuple):
    """`kept` marks the runs that count; `excluded` marks each of the others under one reason."""

    kept: NDArray[np.bool_]
    excluded: dict[str, NDArray[np.bool_]]

    def explain(self, cells: Cells, notes: Notes) -> None:
        """Say in each cell's notes how many runs were left out, and why."""
        for reason, rows in self.excluded.items():
            counts = cells.tally(rows)
            notes.add_each(counts > 0, lambda n, why=reason: f"{counted(n, 'run')} excluded ({why})", counts)


def errored(runs: pd.DataFrame) -> NDArray[np.bool_]:
    """The runs that infrastructure kept from a verdict."""
    return is_set(runs, "error")


def is_set(runs: pd.DataFrame, name: str) -> NDArray[np.bool_]:
    """The runs that have an `error` or a `limit`. Blank text, False and 0 are none."""
    if not has_values(runs, name):
        return np.zeros(len(runs), bool)
    codes, messages = pd.factorize(runs[name])
    says_something = [bool(each.strip() if isinstance(each, str) else each) for each in messages]
    return np.array([*says_something, False])[codes]


def select_runs(
    runs: pd.DataFrame, include: Include, values: NDArray[np.float64] | None = None, metric: str = ""
) -> Selection:
    """Apply `include`. A cache replay is never a trial, and a run whose `values` entry is NaN cannot count."""
    check_choice("include", include, get_args(Include))
    reasons = {"cache replay": numbers(runs, "replayed") == 1}
    if include != "all":
        reasons["infrastructure error"] = errored(runs)
    if include == "passed":
        if not has_values(runs, "passed"):
            raise OptionError("include='passed' needs a `passed` column with values. Use include='completed'.")
        reasons["did not pass"] = numbers(runs, "passed") != 1
    if values is not None:
        reasons[f"{metric} unknown"] = np.isnan(values)

    kept = np.ones(len(runs), bool)
    excluded = {}
    for reason, rows in reasons.items():
        if (newly_excluded := rows & kept).any():
            excluded[reason] = newly_excluded
            kept &= ~rows
    return Selection(kept, excluded)
