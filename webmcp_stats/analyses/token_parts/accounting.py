"""Count where a run's tokens went, from the input and output tokens of its model calls.

A context is the conversation of one agent or sub-agent. The input of its first model call is the prompt. Growth of the
context between two model calls is attributed to the output and the tool responses that came between them, and is sent
again with each later call.
"""

import numpy as np
import pandas as pd

from webmcp_stats.results.cells import find_cells
from webmcp_stats.results.inputs import numbers
from webmcp_stats.stats.samples import Floats, Ints

TURN_COLUMNS = ("role", "agent", "replayed", "input_tokens", "output_tokens", "reasoning_tokens")
_LARGEST_SCALE = 1.5  # the most that a model's token count of a response exceeds ours, as a ratio


def model_calls(turns: pd.DataFrame) -> pd.DataFrame:
    """Select the agents' model calls that have a known input, grouped by context and in order.

    `prompt` is the part of `input` that is the context's prompt, and `history` is the rest. `growth` is the increase in
    the history at the next call, and is NaN for a context's last call.
    """
    labels = turns.reindex(columns=["run", "role", "agent"])
    is_subagent, position = labels["role"].isin(["subagent"]), numbers(turns, "position")
    calls = labels[["run", "agent"]].assign(
        is_subagent=is_subagent,
        position=np.where(np.isnan(position), turns.groupby("run").cumcount() + 1, position),
        input=numbers(turns, "input_tokens"),
        output=numbers(turns, "output_tokens"),
        reasoning=np.nan_to_num(numbers(turns, "reasoning_tokens")),
    )
    is_agent = is_subagent | labels["role"].isin(["agent"]) | labels["role"].isna()
    calls = calls[is_agent & (numbers(turns, "replayed") != 1) & (calls["input"] > 0)]
    calls["context"] = find_cells(calls, ["run", "is_subagent", "agent"]).codes
    calls = calls.drop(columns="agent").sort_values("context", kind="stable", ignore_index=True)
    calls["prompt"] = np.minimum(calls["input"], calls.groupby("context")["input"].transform("first"))
    calls["history"] = calls["input"] - calls["prompt"]
    calls["growth"] = calls.groupby("context")["history"].shift(-1) - calls["history"]
    return pd.DataFrame(calls)


def issuing_turns(turns: pd.DataFrame, calls: pd.DataFrame) -> Ints:
    """Find the row of `turns` that made each tool call, or -1. `calls` has `run`, `turn` and a rough `size`."""
    places = turns[["run", "position"]].reset_index(names="row").dropna().drop_duplicates(["run", "position"])
    logged = calls[["run", "turn"]].merge(places, how="left", left_on=["run", "turn"], right_on=["run", "position"])
    rows = logged["row"].fillna(-1).to_numpy(np.intp, copy=True)
    is_unlogged = calls["turn"].isna().to_numpy()
    of_those_runs = calls["run"].isin(calls["run"][is_unlogged]).to_numpy()
    rows[is_unlogged] = _match_by_order(turns, calls[of_those_runs])[is_unlogged[of_those_runs]]
    return rows


def _match_by_order(turns: pd.DataFrame, calls: pd.DataFrame) -> Ints:
    """Match tool calls to model calls when the log does not link them.

    If a run has as many tool calls as gaps between model calls, each gap gets one. Otherwise the responses' cumulative
    sizes are aligned with the context's cumulative growth, and each response goes to the gap that contains its
    midpoint.
    """
    gaps = turns[turns["growth"].notna() & turns["run"].isin(calls["run"])].sort_values(["run", "position"])
    n_gaps, n_calls = gaps["run"].value_counts(), calls["run"].value_counts()
    one_each = n_gaps.index[n_gaps == n_calls.reindex(n_gaps.index)]
    room = (
        (gaps["growth"] - gaps["output"].fillna(0) + gaps["reasoning"])
        .clip(lower=1)
        .mask(gaps["run"].isin(one_each), 1)
    )
    size = calls["size"].clip(lower=1).mask(calls["run"].isin(one_each), 1)
    of_gaps, of_calls = room.groupby(gaps["run"]), size.groupby(calls["run"])
    # Run number r is mapped to the interval from r to r + 1, so that one search handles all runs.
    ends = gaps["run"] + of_gaps.cumsum() / of_gaps.transform("sum")
    middles = calls["run"] + (of_calls.cumsum() - size / 2) / of_calls.transform("sum")
    can_match = calls["run"].isin(n_gaps.index) & ~calls["run"].isin(calls["run"][size.isna()])
    rows = np.full(len(calls), -1, np.intp)
    rows[can_match.to_numpy()] = gaps.index[np.searchsorted(ends, middles[can_match])]
    return rows


def carried_tokens(
    turns: pd.DataFrame, issued_by: Ints, sizes: Floats, run_outputs: Floats
) -> tuple[Floats, pd.DataFrame]:
    """Return the input tokens that later model calls spent on each turn's output, and a table of the tool calls.

    In that table, `added` is the tokens that a response added to the context, and `carried` is the input tokens spent
    on it over all later calls. Responses that arrived together share the growth in proportion to their `sizes`, or
    equally if a size is unknown.
    """
    is_matched = issued_by >= 0
    turn, size = issued_by[is_matched], sizes[is_matched]
    n_responses = np.bincount(turn, minlength=len(turns))
    measured = np.bincount(turn, size, len(turns)).astype(float)
    turns = turns.assign(output=turns["output"].fillna(_likely_outputs(turns, measured, run_outputs)))
    output, responses = _divide_growth(turns, measured, n_responses)
    times = _times_sent(turns, output + responses)

    can_weigh = measured[turn] > 0
    share = np.divide(size, measured[turn], out=1 / n_responses[turn], where=can_weigh)
    added, carried = np.zeros((2, len(issued_by)))
    added[is_matched] = share * responses[turn]
    carried[is_matched] = added[is_matched] * times[turn]
    return output * times, pd.DataFrame({"added": added, "carried": carried})


def _likely_outputs(turns: pd.DataFrame, measured: Floats, run_outputs: Floats) -> "pd.Series[float]":
    """Infer each call's output from the growth that the responses cannot explain, up to the run's total output."""
    run = turns["run"]
    excess = (turns["growth"] - _LARGEST_SCALE * measured).clip(lower=0).where(turns["output"].isna()).fillna(0)
    unassigned = (run_outputs[run] - turns["output"].groupby(run).transform("sum")).clip(lower=0)
    share_that_fits = (unassigned / excess.groupby(run).transform("sum")).clip(upper=1)
    return pd.Series(excess * share_that_fits, dtype=float).fillna(0)


def _divide_growth(turns: pd.DataFrame, measured: Floats, n_responses: Ints) -> tuple[Floats, Floats]:
    """Split the growth after each turn into the model's output and the tool responses."""
    growth, output = np.nan_to_num(turns["growth"].to_numpy()), turns["output"].to_numpy()
    visible = np.maximum(output - turns["reasoning"].to_numpy(), 0)
    # Some providers send reasoning back and some do not. The responses' own size shows which happened.
    keeps_reasoning = np.abs(growth - output - measured) < np.abs(growth - visible - measured)
    responses = growth - np.where(keeps_reasoning, output, visible)
    # If far too little is left for the responses, the output was not all sent back.
    responses = np.where(responses < measured / 2, np.minimum(measured, growth), np.maximum(responses, 0))
    # If the context shrank, its growth says nothing about what was added, so the measured sizes are used.
    has_shrunk = growth < 0
    return (
        np.where(has_shrunk, visible, growth - responses),
        np.where(has_shrunk, np.nan_to_num(measured), responses) * (n_responses > 0),
    )


def _times_sent(turns: pd.DataFrame, added: Floats) -> Floats:
    """How many times a token added after each turn is sent. A context that shrinks loses history evenly."""
    growth, history = turns["growth"].to_numpy(), turns["history"].to_numpy()
    stops = np.flatnonzero(~(growth >= 0))  # the context ends or shrinks after these turns
    times_after_stop = np.zeros(len(stops))
    for stop in np.flatnonzero(growth[stops] < 0)[::-1].tolist():
        turn = stops[stop]
        kept = history[turn + 1] / (history[turn] + added[turn])
        times_after_stop[stop] = kept * (stops[stop + 1] - turn + times_after_stop[stop + 1])
    rows = np.arange(len(turns))
    next_stop = np.searchsorted(stops, rows)
    return np.asarray(stops[next_stop] - rows + times_after_stop[next_stop], float)
