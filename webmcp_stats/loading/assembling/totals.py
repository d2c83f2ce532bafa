"""Reconcile every run's totals with its parts and with its model calls. All formats pass through here."""

from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from webmcp_stats.loading.files.protocol import Note
from webmcp_stats.tokens.provider_usage import apply_pending
from webmcp_stats.tokens.token_counts import (
    DETAILS,
    FLAGS,
    TOKEN_COLUMNS,
    Counts,
    Doubt,
    Floats,
    Mask,
    counts_of,
    doubts,
    forget_output,
    forget_zeros,
    is_true,
    or_zero,
    reconcile_parts,
    with_counts,
)

_SPENDING = (*TOKEN_COLUMNS, "cost_usd")
_MISSING_CALLS = "has_missing_calls"  # set by a format on a run that made model calls which are not among its turns
_COST_TOLERANCE_USD = 1e-6
_TOTAL_DIFFERS = "its total of {} tokens is kept, although its model calls add up to {}"
_INPUT_DIFFERS = "its input of {} tokens is kept, although its model calls add up to {}"
_CALLS_UNCOUNTED = "{} of its {} model calls do not log all their tokens, so its total is unknown"
_CALLS_MISSING = "some of its model calls are missing from the log, so its total is unknown"
_ZERO_OUTPUT = "it logs an answer of 0 tokens, so its output and its total are unknown"
_ZERO = "it logs 0 tokens, which no answer can use, so its tokens are unknown"


def reconcile(
    runs: pa.Table, turns: pa.Table, run_index: NDArray[np.integer]
) -> tuple[pa.Table, pa.Table, list[tuple[int, Note]]]:
    """Correct typed runs and turns wherever they show why two counts differ.

    Afterwards `input_tokens` includes the cache, `output_tokens` includes reasoning, and a run's totals
    are those of its agent and sub-agents. A run that states no totals gets the sums of its turns. A total that
    covers only some of a run's model calls becomes unknown.
    `run_index` gives the row in `runs` of each turn.

    Returns both tables, and a note with its row in `runs` for each figure that stays in doubt.
    """
    (runs, unread_in_runs), (turns, unread_in_turns) = apply_pending(runs), apply_pending(turns)
    spent, has_error = counts_of(runs, (*_SPENDING, "grader_tokens")), _has_text(runs, "error")
    # A run that crashed or was replayed may really have used nothing.
    is_zero = forget_zeros(spent, may_be_zero=has_error | is_true(runs, "replayed"))
    found = reconcile_parts(spent, *(is_true(runs, flag) for flag in FLAGS))
    calls = _ModelCalls(turns, run_index, len(runs)) if len(turns) else None
    has_missing_calls, doubts_of_calls = is_true(runs, _MISSING_CALLS), []
    if calls:
        was_cut_short = has_error | _has_text(runs, "limit")
        doubts_of_calls = calls.doubts + _reconcile_with_calls(spent, calls, was_cut_short, has_missing_calls)
        is_zero |= calls.has_zero
    found += [*doubts(has_missing_calls & np.isnan(spent["tokens"]), _CALLS_MISSING), *doubts_of_calls]
    found += doubts(is_zero & np.isnan(spent["tokens"]), _ZERO)
    if (has_no_output := spent["output_tokens"] == 0).any():
        has_no_output &= _has_text(runs, "final_response") & (spent["input_tokens"] > 0)
        forget_output(spent, has_no_output)
        found += doubts(has_no_output, _ZERO_OUTPUT)
        if calls:
            forget_output(calls.counts, has_no_output[run_index])
    if calls:
        turns = with_counts(turns, calls.counts, without=FLAGS)
    # Each run reports one doubt. An unread count comes first, since it is the likely cause of any other.
    unread = [*unread_in_runs, *((int(run_index[turn]), text) for turn, text in unread_in_turns)]
    doubt_of_run: dict[int, str] = {}
    for row, text in (*unread, *sorted(found, key=lambda doubt: doubt[0])):
        doubt_of_run.setdefault(row, text)
    notes = [(row, Note(text, warns=True)) for row, text in doubt_of_run.items()]
    return with_counts(runs, spent, without=(*FLAGS, _MISSING_CALLS)), turns, notes


class _ModelCalls:
    """The turns of a batch of runs, with their parts reconciled, to be summed by run."""

    def __init__(self, turns: pa.Table, run_index: NDArray[np.integer], run_count: int) -> None:
        self._run_index, self._run_count = run_index, run_count
        self.counts = counts_of(turns, _SPENDING)
        self.is_fresh = ~is_true(turns, "replayed")
        self.is_subagent, self.is_grader = _has_role(turns, "subagent"), _has_role(turns, "grader")
        self.is_agent = _has_role(turns, "agent") | self.is_subagent | ~_has_text(turns, "role")
        self.has_zero = self.number(forget_zeros(self.counts, ~self.is_fresh) & self.is_agent) > 0
        found = reconcile_parts(self.counts, *(is_true(turns, flag) for flag in FLAGS))
        self.doubts = [(int(run_index[turn]), f"in a model call, {text}") for turn, text in found]

    def number(self, chosen: Mask) -> Floats:
        """How many of the chosen calls each run has."""
        return np.bincount(self._run_index[chosen], minlength=self._run_count).astype(np.float64)

    def known(self, name: str, chosen: Mask) -> Floats:
        """How many of the chosen calls of each run have this count."""
        return self.number(chosen & ~np.isnan(self.counts[name]))

    def sum(self, name: str, chosen: Mask) -> Floats:
        """Each run's sum over those chosen calls that have this count, and NaN if none has."""
        sums = np.bincount(self._run_index[chosen], or_zero(self.counts[name][chosen]), self._run_count)
        return np.where(self.known(name, chosen) > 0, sums, np.nan)


def _reconcile_with_calls(
    spent: Counts, calls: _ModelCalls, was_cut_short: Mask, has_missing_calls: Mask
) -> list[Doubt]:
    own = calls.is_agent & calls.is_fresh
    made = calls.number(own)
    sums = {name: calls.sum(name, own) for name in _SPENDING}
    listed, uncounted = sums["tokens"].copy(), made - calls.known("tokens", own)

    # Many tools state a total that they summed over the replies that had a usage. Such a total is too low.
    has_no_usage = np.isnan(calls.counts["tokens"]) & np.isnan(calls.counts["input_tokens"])
    lacks_usage = has_missing_calls | (calls.number(own & has_no_usage) > 0)
    is_partial = lacks_usage & ((spent["tokens"] == listed) | (spent["input_tokens"] == sums["input_tokens"]))
    for name in _SPENDING:
        is_too_low = is_partial
        if name == "cost_usd":  # a reply can state its cost without its tokens
            is_too_low = is_partial & (has_missing_calls | (calls.known(name, own) < made))
        spent[name] = np.where(is_too_low, np.nan, spent[name])
        has_gap = lacks_usage if name in DETAILS else has_missing_calls | (calls.known(name, own) < made)
        sums[name][has_gap] = np.nan

    stated = spent["tokens"].copy()
    differs = np.abs(stated - sums["tokens"]) > 0
    if differs.any():
        differs &= ~_correct_totals(spent, sums, calls, differs, "tokens")
    # Where the calls log their input but not their output, the input can still be checked.
    if (only_input_differs := np.isnan(stated) & (np.abs(spent["input_tokens"] - sums["input_tokens"]) > 0)).any():
        _correct_totals(spent, sums, calls, only_input_differs, "input_tokens")
    stated_input, listed_input = spent["input_tokens"].copy(), sums["input_tokens"]
    input_differs = (uncounted > 0) & (np.abs(stated_input - listed_input) > 0) & ~was_cut_short
    exceeds = (listed > stated) & (differs | (uncounted > 0))
    for name, values in sums.items():
        may_fill = ~exceeds if name in DETAILS else ~differs
        spent[name] = np.where(np.isnan(spent[name]) & may_fill, values, spent[name])
    grading = calls.is_grader & calls.is_fresh
    graded = np.where(calls.known("tokens", grading) < calls.number(grading), np.nan, calls.sum("tokens", grading))
    spent["grader_tokens"] = np.where(np.isnan(spent["grader_tokens"]), graded, spent["grader_tokens"])

    # A call that was cut short is paid for, but leaves no step.
    disagrees = exceeds | (differs & ~was_cut_short)
    has_gap = np.isnan(stated) & (uncounted > 0) & (calls.known("input_tokens", own) > 0)
    return [
        *doubts(disagrees, _TOTAL_DIFFERS, stated, listed),
        *doubts(input_differs, _INPUT_DIFFERS, stated_input, listed_input),
        *doubts(has_gap, _CALLS_UNCOUNTED, uncounted, made),
    ]


def _correct_totals(spent: Counts, sums: Counts, calls: _ModelCalls, differs: Mask, total: str) -> Mask:
    """Replace a stated total by the sum of the calls, if another common way of counting explains the difference.

    Returns the runs that were corrected.
    """
    own = calls.is_agent & calls.is_fresh
    without_subagents, with_copied_context, with_graders = own & ~calls.is_subagent, calls.is_agent, calls.is_fresh
    is_corrected = np.zeros_like(differs)
    for counted in (own, without_subagents, with_copied_context, with_graders):
        left_out = calls.sum(total, counted) - spent[total]
        read, written, reasoning = (or_zero(calls.sum(name, counted)) for name in DETAILS)
        nothing = np.zeros_like(read)
        ways = product((nothing, written, read + written), (nothing, reasoning if total == "tokens" else nothing))
        matches = differs & ~is_corrected & np.any([left_out == cache + thought for cache, thought in ways], axis=0)
        if counted is not own:
            # The stated cost is for the same calls as the stated tokens, unless the calls' own costs deny it.
            is_for_others = np.abs(spent["cost_usd"] - calls.sum("cost_usd", counted)) > _COST_TOLERANCE_USD
            spent["cost_usd"] = np.where(matches & ~is_for_others, sums["cost_usd"], spent["cost_usd"])
        is_corrected |= matches
    for name in TOKEN_COLUMNS:
        spent[name] = np.where(is_corrected, sums[name], spent[name])
    return is_corrected


def _has_text(table: pa.Table, name: str) -> Mask:
    if name not in table.column_names or table[name].null_count == len(table):
        return np.zeros(len(table), bool)
    return np.asarray(pc.not_equal(table[name], "").fill_null(False))


def _has_role(turns: pa.Table, role: str) -> Mask:
    if "role" not in turns.column_names:
        return np.zeros(len(turns), bool)
    return np.asarray(pc.equal(turns["role"], role).fill_null(False))
