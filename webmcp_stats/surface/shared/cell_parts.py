"""The mean of each part of the runs' tokens, in each cell. `breakdown` lists these, and `explain` compares them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from webmcp_stats.analysis.shared.cells import Cells, Notes
from webmcp_stats.analysis.shared.columns import numbers
from webmcp_stats.errors import DataError
from webmcp_stats.render.declaration import Field
from webmcp_stats.render.numbers import percent
from webmcp_stats.stats.samples import Bools, Floats, Ints
from webmcp_stats.surface.shared.run_parts import CAVEATS, RunParts
from webmcp_stats.wording import counted

NOT_SPLIT = "not split"
# The share of a cell that must be split. A fit fails most on long runs, so those that it leaves are not typical.
_LEAST_COUNTED, _LEAST_FITTED = 0.5, 0.9
_METHODS = {
    False: "counted from the input and output tokens of each model call",
    True: "estimated by fitting each run's input tokens to the sizes of its responses",
}
FIT_FIELDS = {
    "estimated": Field("Estimated", "An estimated split was fitted to the runs' totals, for want of model calls."),
    "fit_error": Field("Fit error", "The fit error is the most that the fit missed a run's input tokens by.", percent),
}


class CellParts(NamedTuple):
    """Means over the runs that could be split.

    `cells` has a row per cell: `n` and the mean `total` of all its runs; `coverage`, the weight of those that were
    split; their `model_calls`, `prompt` and `output`; and `fit_error`. For each `cell` and `tool`, `responses` has
    the tokens that it `added` to the context, and the `tokens` spent on those in all. `weights` has each run's weight
    in these means, which is 0 if it was not split.
    """

    cells: pd.DataFrame
    responses: pd.DataFrame
    weights: Floats


def align(parts: RunParts, runs: pd.DataFrame) -> RunParts:
    """Select the parts of these runs, in the order of `runs`, and add each run's `total` tokens."""
    if not (numbers(runs, "tokens") > 0).any():
        raise DataError(
            "None of these runs has a token count, so there are no tokens to split. Load logs that record token "
            "usage, or name the field that holds it with ws.load(..., columns={'tokens': ...})."
        )
    rows = pd.Index(parts.runs["run_id"]).get_indexer(pd.Index(runs["run_id"]))
    renumbered = np.full(len(parts.runs), -1)
    renumbered[rows] = np.arange(len(rows))
    calls = parts.calls.assign(run=renumbered[parts.calls["run"]])
    runs = parts.runs.take(rows).reset_index(drop=True).assign(total=numbers(runs, "tokens"))
    return RunParts(runs, calls[calls["run"] >= 0])


def mean_parts(parts: RunParts, cells: Cells, weights: Floats) -> CellParts:
    """Average the parts. A run with a weight of 0 does not count. A cell is split only if most of its runs are."""
    runs, calls = parts
    counts = weights > 0

    def sum_by_cell(values: Floats, rows: Bools) -> Floats:
        return np.bincount(cells.codes[rows], values[rows], cells.size).astype(float)

    n = cells.tally(counts)
    weights = weights / np.where(n > 0, sum_by_cell(weights, counts), 1)[cells.codes]
    is_split = counts & (runs["obstacle"] == "").to_numpy()
    coverage = sum_by_cell(weights, is_split)
    counted_coverage = sum_by_cell(weights, is_split & runs["fit_error"].isna().to_numpy())
    coverage[(counted_coverage.round(9) < _LEAST_COUNTED) & (coverage.round(9) < _LEAST_FITTED)] = np.nan
    is_split &= ~np.isnan(coverage)[cells.codes]
    split_weights = np.where(is_split, weights / coverage[cells.codes], 0)

    means = pd.DataFrame({"n": n, "coverage": coverage})
    means["total"] = np.where(n > 0, sum_by_cell(weights * runs["total"].to_numpy(), counts), np.nan)
    for name in ("model_calls", "prompt", "output"):
        values = sum_by_cell(split_weights * runs[name].to_numpy(), is_split)
        means[name] = np.where(np.isnan(coverage), np.nan, values)
    means["fit_error"] = runs["fit_error"][is_split].groupby(cells.codes[is_split]).max()

    calls = calls[is_split[calls["run"]]]
    amounts = calls.drop(columns=["run", "tool"]).mul(split_weights[calls["run"]], axis=0)
    amounts = amounts.assign(cell=cells.codes[calls["run"]], tool=calls["tool"]).rename(columns={"carried": "tokens"})
    return CellParts(means, amounts.groupby(["cell", "tool"], as_index=False).sum(), split_weights)


def note_obstacles(parts: RunParts, cells: Cells, counts: Bools, has_split: Bools, notes: Notes) -> None:
    """Say which runs could not be split, and where a split rests on more than the log says."""
    runs = parts.runs
    for obstacle in sorted(set(runs["obstacle"][counts]) - {""}):
        n = cells.tally(counts & (runs["obstacle"] == obstacle).to_numpy())
        notes.add((n > 0) & ~has_split, f"not split, because {obstacle}")
        notes.add_each((n > 0) & has_split, lambda k, why=obstacle: f"{counted(k, 'run')} not split ({why})", n)
    for column, remark in CAVEATS.items():
        n = cells.tally(counts & runs[column].to_numpy())
        notes.add_each((n > 0) & has_split, lambda k, text=remark: f"in {counted(k, 'run')}, {text}", n)


def method_columns(fit_error: Floats, has_split: Bools, cell: Ints, notes: Notes) -> dict[str, object]:
    """`estimated`, `fit_error`, `method` and `notes`, for rows of these cells."""
    is_estimated = ~np.isnan(fit_error)
    notes.add_each(
        is_estimated,
        lambda most: f"the split is an estimate, which fits each run's input to within {most:.1%}",
        fit_error.round(3).clip(min=0.001),
    )
    methods = pd.Series(is_estimated).map(_METHODS).where(has_split, NOT_SPLIT)
    return {
        "estimated": is_estimated[cell],
        "fit_error": fit_error[cell],
        "method": methods.array.take(cell),
        "notes": notes.column[cell],
    }


def method_sentences(result: pd.DataFrame) -> Iterator[str]:
    """How the parts were found, for a paper."""
    if (~result["estimated"] & (result["method"] != NOT_SPLIT)).any():
        yield (
            "Tokens were attributed by accounting: the first model call of a context gives its prompt, and what the "
            "context gains between two calls belongs to the output and the tool responses that came between them."
        )
    if result["estimated"].any():
        yield (
            "Where model calls were not recorded, each run's input tokens were fitted as a prompt sent with every "
            "model call plus its tool responses as later calls carry them, with one prompt size and one scale for "
            "each model and condition."
        )
