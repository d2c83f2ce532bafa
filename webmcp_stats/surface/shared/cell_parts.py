"""Each cell's mean tokens by part, which `breakdown` lists and `explain` compares."""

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
# The share of a cell's runs that must be split. It is higher for a fit, which tends to fail on the longest runs.
_LEAST_COUNTED, _LEAST_FITTED = 0.5, 0.9
_METHODS = {
    False: "counted from the input and output tokens of each model call",
    True: "estimated by fitting each run's input tokens to the sizes of its responses",
}
FIT_FIELDS = {
    "estimated": Field("Estimated", "A split is estimated from the runs' totals if the logs lack the model calls."),
    "fit_error": Field(
        "Fit error", "The fit error is the fit's largest relative error in a run's input tokens.", percent
    ),
}


class CellParts(NamedTuple):
    """Means over the runs whose tokens could be split into parts.

    `cells` has a row for each cell. `n` and the mean `total` cover all its runs, and `coverage` is the share that was
    split. `model_calls`, `prompt`, `output` and `fit_error` describe the runs that were split.

    `responses` has a row for each `cell` and `tool`, with the tokens `added` to the context and the `tokens` spent on
    sending them. `weights` has each run's weight in these means, which is 0 if the run was not split.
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
    """Average the parts, ignoring runs with a weight of 0. A cell is split only if most of its runs are."""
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
    """Note the runs that could not be split, and the assumptions that were needed to split the others."""
    runs = parts.runs
    for obstacle in sorted(set(runs["obstacle"][counts]) - {""}):
        n = cells.tally(counts & (runs["obstacle"] == obstacle).to_numpy())
        notes.add((n > 0) & ~has_split, f"not split, because {obstacle}")
        notes.add_each((n > 0) & has_split, lambda k, why=obstacle: f"{counted(k, 'run')} not split ({why})", n)
    for column, remark in CAVEATS.items():
        n = cells.tally(counts & runs[column].to_numpy())
        notes.add_each((n > 0) & has_split, lambda k, text=remark: f"in {counted(k, 'run')}, {text}", n)


def method_columns(fit_error: Floats, has_split: Bools, cell: Ints, notes: Notes) -> dict[str, object]:
    """Build the columns `estimated`, `fit_error`, `method` and `notes`. `cell` gives each row's cell."""
    is_estimated = ~np.isnan(fit_error)
    notes.add_each(
        is_estimated,
        lambda most: f"the split is an estimate, and reproduces each run's input tokens to within {most:.1%}",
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
    """Describe how the parts were found, for a paper's methods section."""
    if (~result["estimated"] & (result["method"] != NOT_SPLIT)).any():
        yield (
            "The input of an agent's first model call was taken as its prompt. Growth of the input between two model "
            "calls was attributed to the model's output and the tool responses that came between them."
        )
    if result["estimated"].any():
        yield (
            "Where model calls were not recorded, each run's input tokens were fitted as the sum of a prompt, sent "
            "with every model call, and the tool responses, each sent with every later call. One prompt size and one "
            "scale factor for the responses were fitted for each model and condition."
        )
