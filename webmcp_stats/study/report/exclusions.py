"""Name each run that a table, or the study's own `where`, leaves out, with the reason."""

from collections.abc import Iterator

import pandas as pd

from webmcp_stats.analysis.shared.row_runs import excluded_runs
from webmcp_stats.dataset import Dataset
from webmcp_stats.study.contents import Contents
from webmcp_stats.wording import shortened

_LONGEST_ERROR = 160


def exclusions(contents: Contents, runs: pd.DataFrame) -> pd.DataFrame:
    """A row per run and reason: run_id, reason, and the names of the `tables`, which is empty if it holds for all."""
    tables_of: dict[tuple[str, str], dict[str, None]] = {}
    for name, table in contents.tables.items():
        for run_id, reason in _left_out_of(contents.prepared.data, table.result, runs):
            tables_of.setdefault((run_id, reason), {})[name] = None
    before = contents.prepared.unselected.read("runs", ["run_id"])["run_id"].dropna()
    for run_id in before[~before.isin(runs["run_id"])]:
        tables_of[run_id, "not selected by `where` in the study's [data]"] = {}
    rows = [(run_id, reason, list(tables)) for (run_id, reason), tables in tables_of.items()]
    return pd.DataFrame(rows, columns=["run_id", "reason", "tables"])


def _left_out_of(data: Dataset, result: pd.DataFrame, runs: pd.DataFrame) -> Iterator[tuple[str, str]]:
    if "include" not in result:
        return
    excluded = excluded_runs(result, data)
    its = runs.take(excluded["position"].to_numpy())
    for run_id, error, reason in zip(its["run_id"], its["error"], excluded["reason"], strict=True):
        yield run_id, reason if pd.isna(error) else f"{reason}: {shortened(error, _LONGEST_ERROR)}"
