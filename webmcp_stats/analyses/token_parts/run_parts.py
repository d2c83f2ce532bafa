"""Split each run's tokens into parts, and average each part over a cell's runs."""

from collections.abc import Iterator, Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from webmcp_stats.analyses.token_parts.accounting import TURN_COLUMNS, carried_tokens, issuing_turns, model_calls
from webmcp_stats.analyses.token_parts.prompt_fit import TOLERANCE, NoFit, apply_fit, fit_prompt
from webmcp_stats.errors import DataError
from webmcp_stats.progress import progress
from webmcp_stats.results.cells import Cells, Notes, find_cells
from webmcp_stats.results.declaration import Field
from webmcp_stats.results.inclusion import select_runs
from webmcp_stats.results.inputs import Data, column_names, numbers
from webmcp_stats.results.rounding import percent
from webmcp_stats.results.tool_calls import runs_and_steps, tool_names
from webmcp_stats.results.tool_responses import sizes_of_calls
from webmcp_stats.stats.samples import Bools, Floats, Ints
from webmcp_stats.wording import counted

_CHARS_PER_TOKEN = 4
_NO_TURNS = "no model calls were recorded, and"
_RUN_COLUMNS = ("tokens", "input_tokens", "output_tokens", "tool_calls")
_CALL_COLUMNS = ("tool", "turn", "result_tokens", "result_chars")
_FIGURES = ["model_calls", "main_calls", "input", "prompt", "output", "resent_output"]

# Gaps in a log that make the count inexact. Each is a true/false column of `RunParts.runs`, with its note.
CAVEATS = {
    "lacks_links": "tool calls were matched to model calls by their order and size",
    "has_unmatched_calls": "some tool calls could not be matched to a model call, so their tokens are understated",
    "lacks_calls": "the `calls` table has no tool calls, so any responses are counted under other",
    "lacks_outputs": "the output of each model call is unknown, so it was inferred from the responses' sizes",
}


class RunParts(NamedTuple):
    """Where each run's tokens went.

    `runs` has a row per run: `run_id`; `model_calls`, of which `main_calls` are not a sub-agent's; the tokens of
    `prompt` and `output`; `fit_error`, which is NaN unless the run was fitted; the `CAVEATS`; and `obstacle`,
    which says why a run could not be split, and is empty if it was.

    `calls` has a row per tool call: its `run`, its `tool`, the tokens that its response `added` to the context, and
    the input tokens that were spent on that response in all, as `carried`. Its index is the call's row in the Dataset.
    """

    runs: pd.DataFrame
    calls: pd.DataFrame


def split_runs(data: Data, arm_columns: Sequence[str] = ()) -> RunParts:
    """Split every run. Runs that differ in one of `arm_columns` are fitted with separate prompts."""
    column_names(data)  # refuses anything that is not data
    if isinstance(data, pd.DataFrame):
        raise DataError(
            "This analysis needs the `turns` or `calls` table. Pass a Dataset from ws.load, not a DataFrame."
        )
    runs, calls = runs_and_steps(data, "calls", [*_RUN_COLUMNS, *arm_columns], _CALL_COLUMNS)
    turns = model_calls(runs_and_steps(data, "turns", (), TURN_COLUMNS)[1])
    if turns.empty and calls.empty:
        raise DataError(
            "The data has no `turns` table with the input tokens of each model call, and no `calls` table to "
            "estimate them from. Load logs that record model calls or tool calls."
        )
    calls["tool"] = tool_names(calls)
    parts, counted_calls = _by_accounting(data, runs, turns, calls)
    sharing_a_prompt = runs.columns.intersection(["condition", "suite", "model", *arm_columns])
    has_no_turns = parts["model_calls"].isna().to_numpy()
    fitted, fitted_calls = _by_fitting(data, runs, calls, find_cells(runs, list(sharing_a_prompt)).codes, has_no_turns)
    parts = parts.assign(**{name: np.where(has_no_turns, fitted[name], parts[name]) for name in fitted})
    calls = calls[["run", "tool"]].join((counted_calls + fitted_calls).set_axis(calls.index))
    return RunParts(parts.assign(run_id=runs["run_id"]), calls)


def _by_accounting(
    data: Data, runs: pd.DataFrame, turns: pd.DataFrame, calls: pd.DataFrame
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Count each run's parts (NaN if it has no model calls), and each tool call's added and carried tokens."""
    recorded = numbers(calls, "result_tokens")
    sizes = np.where(np.isnan(recorded), numbers(calls, "result_chars") / _CHARS_PER_TOKEN, recorded)
    links = calls[["run"]].assign(turn=numbers(calls, "turn"), size=sizes)
    issued_by = issuing_turns(turns, links)
    # Counting tokens is slow, and a rough size is enough except where several tools share one growth.
    n_tools = calls["tool"].groupby(issued_by).transform("nunique").to_numpy()
    needs_count = np.isnan(recorded) & (issued_by >= 0) & ((n_tools > 1) | np.isnan(sizes))
    counted = sizes_of_calls(data, calls.index[needs_count])
    sizes[needs_count] = np.where(np.isnan(counted), sizes[needs_count], counted)
    run_outputs = numbers(runs, "output_tokens")
    resent_output, of_calls = carried_tokens(turns, issued_by, sizes, run_outputs)

    figures = turns.assign(model_calls=1.0, main_calls=~turns["is_subagent"], resent_output=resent_output)
    parts = figures.groupby("run")[_FIGURES].sum().reindex(runs.index).astype(float)
    parts["output"] = np.fmax(np.nan_to_num(run_outputs), parts["output"]) + parts.pop("resent_output").fillna(0)
    parts["fit_error"] = np.nan
    is_too_much = parts.pop("input") > (1 + TOLERANCE) * numbers(runs, "tokens")
    parts["obstacle"] = np.where(is_too_much, "the model calls add up to more than the run's tokens", "")

    def has_any(run_of_row: "pd.Series[int]") -> Bools:
        return np.bincount(run_of_row, minlength=len(runs)) > 0

    gaps = turns[turns["growth"].notna()]
    has_gaps = has_any(gaps["run"])
    parts["lacks_links"] = has_any(links["run"][links["turn"].isna() & (issued_by >= 0)])
    parts["has_unmatched_calls"] = has_gaps & has_any(links["run"][issued_by < 0])
    parts["lacks_calls"] = has_gaps & ~has_any(links["run"]) & (numbers(runs, "tool_calls") != 0)
    parts["lacks_outputs"] = has_any(gaps["run"][gaps["output"].isna()])
    return parts, of_calls


def _by_fitting(
    data: Data, runs: pd.DataFrame, calls: pd.DataFrame, groups: Ints, wanted: Bools
) -> tuple[dict[str, NDArray[Any]], pd.DataFrame]:
    """Estimate the parts of the `wanted` runs, and their calls' added and carried tokens, with one fit per group."""
    inputs, run_of_call = numbers(runs, "input_tokens"), calls["run"].to_numpy()
    sizes = np.zeros(len(calls))
    sizes[wanted[run_of_call]] = sizes_of_calls(data, calls.index[wanted[run_of_call]])
    bounds = np.searchsorted(run_of_call, np.arange(len(runs) + 1))
    lacks = {
        "input tokens": ~(inputs > 0),
        "tool calls": (np.diff(bounds) == 0) & (numbers(runs, "tool_calls") != 0),
        "sizes of all responses": np.isnan(np.bincount(run_of_call, sizes, len(runs))),
    }
    missing = [f"neither the model calls nor the {what} were recorded" for what in lacks]
    obstacle = np.select(list(lacks.values()), missing, "").astype(object)
    can_fit, is_completed = wanted & (obstacle == ""), select_runs(runs, "completed").kept

    n_model_calls, prompt, error = np.full((3, len(runs)), np.nan)
    added, carried = np.zeros((2, len(calls)))
    for group in progress(np.unique(groups[can_fit]), "Fitting", unit="prompts"):
        is_member = can_fit & (groups == group)
        members = np.flatnonzero(is_member)
        its_sizes = [sizes[bounds[run] : bounds[run + 1]] for run in members]
        try:
            fit = fit_prompt(inputs[is_member & is_completed], list(compress(its_sizes, is_completed[members])))
        except NoFit as reason:
            obstacle[members] = f"{_NO_TURNS} {reason}"
            continue
        fitted = apply_fit(fit, inputs[members], its_sizes)
        faults = [f"{_NO_TURNS} the fit is {fault}" for fault in ("poor", "ambiguous")]
        obstacle[members] = np.select([fitted.error > TOLERANCE, ~fitted.is_settled], faults, "")
        n_model_calls[members], prompt[members], error[members] = fitted.model_calls, fit.prompt, fitted.error
        its_calls = is_member[run_of_call]
        added[its_calls], carried[its_calls] = fit.scale * sizes[its_calls], fitted.carried
    figures = {"model_calls": n_model_calls, "main_calls": n_model_calls, "prompt": prompt * n_model_calls}
    return {**figures, "fit_error": error, "obstacle": obstacle}, pd.DataFrame({"added": added, "carried": carried})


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


def align_parts(parts: RunParts, runs: pd.DataFrame) -> RunParts:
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
        notes.add((n > 0) & ~has_split, f"the tokens could not be split, because {obstacle}")
        notes.add_each(
            (n > 0) & has_split, lambda k, why=obstacle: f"{counted(k, 'run')} could not be split, because {why}", n
        )
    for column, remark in CAVEATS.items():
        n = cells.tally(counts & runs[column].to_numpy())
        notes.add_each((n > 0) & has_split, lambda k, text=remark: f"in {counted(k, 'run')}, {text}", n)


def method_columns(fit_error: Floats, has_split: Bools, cell: Ints, notes: Notes) -> dict[str, object]:
    """Build the columns `estimated`, `fit_error`, `method` and `notes`. `cell` gives each row's cell."""
    is_estimated = ~np.isnan(fit_error)
    notes.add_each(
        is_estimated,
        lambda most: f"the estimated split matches each run's input tokens to within {most:.0%}",
        np.ceil(fit_error * 100).clip(min=1) / 100,  # rounded up, so that many rows can share one footnote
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
