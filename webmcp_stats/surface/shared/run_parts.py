"""Split each run's tokens into parts, by counting if its model calls were recorded, and otherwise by a fit."""

from collections.abc import Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from webmcp_stats.analysis.shared.cells import find_cells
from webmcp_stats.analysis.shared.columns import Data, column_names, numbers
from webmcp_stats.analysis.shared.inclusion import select_runs
from webmcp_stats.errors import DataError
from webmcp_stats.progress import progress
from webmcp_stats.stats.samples import Bools, Ints
from webmcp_stats.surface.shared.accounting import TURN_COLUMNS, carried_tokens, issuing_turns, model_calls
from webmcp_stats.surface.shared.prompt_fit import TOLERANCE, NoFit, apply_fit, fit_prompt
from webmcp_stats.surface.shared.responses import sizes_of_calls
from webmcp_stats.surface.shared.traces import runs_and_steps, tool_names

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
