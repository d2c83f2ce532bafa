"""The result of a preparation step, such as `join` or `derive`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from webmcp_stats.dataset.backing import Removed
from webmcp_stats.dataset.tables import Tables


@dataclass(frozen=True)
class Change:
    """`tables` replace those of the same names. `summary`, `warning` and `details` go into the history."""

    tables: Mapping[str, pd.DataFrame]
    summary: str
    details: Mapping[str, Any] = field(default_factory=dict)
    warning: str = ""
    removed: Removed = field(default_factory=Removed)


def with_columns(runs: pd.DataFrame, columns: Mapping[str, "pd.Series[Any]"]) -> pd.DataFrame:
    """The runs with new or replaced columns. Where `tokens` was the sum of its two parts, it stays their sum."""
    changed = pd.concat([runs.drop(columns=list(columns), errors="ignore"), pd.DataFrame(columns)], axis=1)
    changed = changed[list(dict.fromkeys([*runs.columns, *columns]))]
    if "tokens" not in columns and {"input_tokens", "output_tokens"} & columns.keys():
        was_sum = (runs["tokens"] == runs["input_tokens"] + runs["output_tokens"]).fillna(False)
        changed["tokens"] = runs["tokens"].mask(was_sum)  # an unknown total is filled in when the table is typed
    return changed


def following_conditions(data: Tables, runs: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """New runs, with the other tables that must change because some runs now have another condition."""
    before, after = data.runs["condition"], runs["condition"].astype("string")
    if before.astype("string").equals(after):
        return {"runs": runs}
    # A row that belongs to no run is relabelled only if all the runs of its condition got the same new condition.
    pairs = pd.DataFrame({"old": before, "new": after}).drop_duplicates().drop_duplicates("old", keep=False).dropna()
    renamed = dict(zip(pairs["old"], pairs["new"], strict=True))
    of_run = dict(zip(runs["run_id"], after, strict=True))
    payloads, tools = data.payloads, data.tools
    for table in (payloads, tools):
        table["condition"] = [renamed.get(condition, condition) for condition in table["condition"].tolist()]
    tools["condition"] = tools["run_id"].map(of_run).astype(object).where(tools["run_id"].notna(), tools["condition"])
    return {"runs": runs, "payloads": payloads, "tools": tools}
