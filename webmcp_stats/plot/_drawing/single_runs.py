"""The single runs that a figure draws beside a result's estimates."""

import pandas as pd

from webmcp_stats.results.inputs import Data
from webmcp_stats.results.row_runs import counted_runs

_RARE_SHARE = 0.1


def runs_behind(result: pd.DataFrame, data: Data) -> pd.DataFrame:
    """`counted_runs`, with a column `stands_out` that is true if failures are rare enough to be highlighted."""
    runs = counted_runs(result, data)
    return runs.assign(stands_out=runs["failed"].sum() <= max(2, _RARE_SHARE * len(runs)))


def with_runs(result: pd.DataFrame, runs: pd.DataFrame | None) -> pd.DataFrame:
    """The result with each arm's runs as a column of text, for the table of plotted values."""
    if runs is None:
        return result
    listed = runs.assign(text=runs["value"].map("{:.15g}".format))
    names = ["runs_baseline", "runs_treatment"] if "baseline" in result else ["runs"]
    return result.assign(
        **{name: listed[listed["arm"] == arm].groupby("row")["text"].agg(" ".join) for arm, name in enumerate(names)}
    )
