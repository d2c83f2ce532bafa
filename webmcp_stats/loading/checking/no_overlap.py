"""The third check: no file is largely a copy of another, as a backup or a checkpoint is."""

from typing import cast

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from webmcp_stats.loading.assembling.origins import FILE
from webmcp_stats.loading.assembling.ties import may_be_tied
from webmcp_stats.loading.checking.loaded_runs import SPENDING, LoadedRuns
from webmcp_stats.loading.files.places import without_repeat_numbers
from webmcp_stats.loading.files.protocol import Note
from webmcp_stats.loading.own_files.structure import Question


def check_no_overlap(runs: LoadedRuns, drops_copies: bool) -> NDArray[np.intp]:
    """Stop the load if most of a file's runs are in another file too. With `drops_copies`, return their positions."""
    matches = _runs_in_earlier_files(runs)
    if matches.empty:
        return np.array([], np.intp)
    # An edited backup has the original's spending but other verdicts, so the user must choose between them.
    is_exact = matches["outcome"] == matches["earlier_outcome"]
    is_copy = matches["is_precise"] & is_exact
    for (first, second), pair in matches.groupby(["earlier_file", FILE]):
        one, other = runs.sources[cast(int, first)], runs.sources[cast(int, second)]
        are_repeats = without_repeat_numbers(one.path) == without_repeat_numbers(other.path)
        if are_repeats or pair["values"].nunique() <= 2 or 2 * len(pair) <= min(one.runs, other.runs):
            continue
        can_be_dropped = is_exact[pair.index].all()
        if not (drops_copies and can_be_dropped):
            advice = "To count equal runs once, use duplicates='drop'. " if can_be_dropped else ""
            raise Question(
                f"{len(pair):,} of the {other.runs:,} runs in {other.path} have the same measurements as runs "
                f"in {one.path}, so one file may be a backup or a checkpoint of the other. Load only one of "
                f"them. {advice}If they are different runs, use duplicates='keep'."
            )
        is_copy[pair.index] = True
    copies = matches[is_copy & drops_copies]
    for index, rows in copies.groupby(FILE):
        original = runs.sources[rows["earlier_file"].iloc[0]].path
        text = f"{len(rows):,} of its runs counted once, as copies of runs in {original}"
        runs.sources[cast(int, index)].remark(Note(text, warns=True))
    return runs.positions[copies.index]


def _runs_in_earlier_files(runs: LoadedRuns) -> pd.DataFrame:
    """A row for each run whose labels and measurements equal those of a run in an earlier file.

    `values` numbers the distinct labels and measurements, and `outcome` the distinct verdicts and scores.
    `is_precise` says that a measurement has so many digits that it is unlikely to be equal by chance.
    """
    if sum(source.runs > 2 for source in runs.own_sources) < 2:
        return pd.DataFrame()
    measures = [name for name in SPENDING if runs.has(name)]
    measures += [name for name in ("score", *runs.extras) if _is_continuous(runs.table[name])]
    if not measures or not may_be_tied(runs.table.select(measures)).any():
        return pd.DataFrame()
    # A condition that comes from the path always differs between a file and its copy.
    is_in_a_field = pa.array([not source.place for source in runs.sources]).take(runs.table[FILE])
    compared = runs.table.select(["task", "model", "repeat", *measures])
    compared = compared.append_column("condition", pc.if_else(is_in_a_field, runs.table["condition"], None))
    compared = compared.append_column("recorded_at", runs.table["recorded_at"].cast(pa.int64()))
    if not (tied := may_be_tied(compared)).any():
        return pd.DataFrame()
    values = compared.filter(tied).to_pandas().set_axis(np.flatnonzero(tied))
    numbers = values[measures].astype(float).fillna(0)
    rows = pd.DataFrame({FILE: runs.file_of_row[tied], "outcome": runs.groups("passed", "score")[tied]}, values.index)
    rows["values"] = values.groupby(compared.column_names, dropna=False).ngroup()
    rows["is_precise"] = (numbers.round(2) != numbers).drop(columns="cost_usd", errors="ignore").any(axis=1)
    rows = rows[numbers.ne(0).any(axis=1)]
    # The second of several equal rows in one file can only be a copy of the second in another.
    equal_rows = rows.groupby([rows["values"], rows.groupby(["values", FILE]).cumcount()])
    rows[["earlier_file", "earlier_outcome"]] = equal_rows[[FILE, "outcome"]].transform("first")
    matches: pd.DataFrame = rows[rows["earlier_file"] != rows[FILE]]
    return matches


def _is_continuous(values: pa.ChunkedArray) -> bool:
    return bool(pa.types.is_floating(values.type)) and len(pc.unique(values[:1000])) > min(len(values) / 4, 100)
