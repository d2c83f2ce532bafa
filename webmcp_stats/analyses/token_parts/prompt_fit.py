"""Estimate where input tokens went when a log has each run's total, but not its model calls.

    input tokens = prompt × model calls + scale × Σ (a response's tokens × the later model calls that carry it)

All runs of one model and condition share `prompt` and `scale`. `scale` converts our token count of a response into the
model's, including the text that wraps the response. A run's grouping says which of its tool calls were made in
parallel. It is also unknown, and the grouping that fits best is chosen.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from webmcp_stats.stats.samples import Bools, Floats

TOLERANCE = 0.05  # a run fits if the formula gives its input tokens to within this share
_LEAST_RUNS = 10  # with fewer, real logs were too often fitted by chance
_LEAST_SHARE_THAT_FITS = 0.9
# Real logs gave scales of 1.1 to 1.45. The range is limited because a larger scale with more parallel calls fits as
# well as a usual scale with fewer.
_SCALES = np.linspace(0.8, 1.6, 33)
_USUAL_SCALE, _SCALE_SPREAD = 1.2, 0.15
_EVIDENCE_IN_RUNS, _SMALLEST_ERROR = 15, 0.003
_NEGLIGIBLE_SHARE = 0.03
_MOST_GROUPINGS = 256
_MOST_RUNS_SEARCHED = 48
_ANCHOR_RUNS, _STARTS_PER_ANCHOR = 3, 6
# The fit is ambiguous if another that is nearly as good differs from it by more than these shares.
_PROMPT_AGREEMENT, _SCALE_AGREEMENT, _CALLS_AGREEMENT = 0.1, 0.25, 0.2


class NoFit(Exception):
    """The runs do not determine the prompt and the scale. The message says why."""


class Fit(NamedTuple):
    """`error` is the root mean square of the runs' relative errors, each capped at the tolerance."""

    prompt: float
    scale: float
    error: float


class FittedRuns(NamedTuple):
    """The fitted values of each run and, in `carried`, of each of the runs' responses.

    `error` is relative to the run's input tokens. `is_settled` is False if another number of model calls fits equally
    well.
    """

    model_calls: Floats
    error: Floats
    is_settled: Bools
    carried: Floats


@lru_cache(maxsize=32)
def _groupings(n_calls: int) -> tuple[Floats, Floats]:
    """For each grouping of the tool calls, count the model calls and how many of them carry each response.

    Up to nine tool calls, every grouping is listed. Longer runs get a fixed sample of groupings, which ranges from all
    calls in parallel to all in sequence.
    """
    n_gaps = max(n_calls - 1, 0)
    if 2**n_gaps <= _MOST_GROUPINGS:
        is_apart = (np.arange(2**n_gaps)[:, None] >> np.arange(n_gaps)) % 2 == 1
    else:
        draws = np.random.default_rng(0).random((_MOST_GROUPINGS, n_gaps))
        is_apart = draws < np.linspace(0, 1, _MOST_GROUPINGS)[:, None]
    is_apart = is_apart[np.argsort(is_apart.sum(axis=1), kind="stable")]
    model_call_follows = np.column_stack([is_apart, np.ones(len(is_apart))])[:, :n_calls]
    return 1 + model_call_follows.sum(axis=1), model_call_follows[:, ::-1].cumsum(axis=1)[:, ::-1]


def fit_prompt(inputs: Floats, sizes: Sequence[Floats]) -> Fit:
    """Find the prompt and the scale from runs' input tokens and the sizes of their responses, or raise `NoFit`."""
    if len(inputs) < _LEAST_RUNS:
        raise NoFit(f"an estimate needs at least {_LEAST_RUNS} runs of a model and condition")
    calls, carried = _searched_runs(inputs, sizes)
    fits = [fit for scale in _SCALES for fit in _fits_at_scale(calls, carried, scale)]
    if not fits:
        raise NoFit("the fit is poor")
    best = min(fits, key=_implausibility)
    # Where responses are a tiny part of the input, any scale gives nearly the same split.
    scale_matters = carried[:, -1].mean() > _NEGLIGIBLE_SHARE
    if scale_matters and best.scale in _SCALES[[0, -1]]:
        raise NoFit("the fit is poor")
    for rival in (fit for fit in fits if _implausibility(fit) <= _implausibility(best) + 2):
        prompt_differs = abs(rival.prompt / best.prompt - 1) > _PROMPT_AGREEMENT
        if prompt_differs or (scale_matters and abs(rival.scale / best.scale - 1) > _SCALE_AGREEMENT):
            raise NoFit("the fit is ambiguous")
    return best


def _implausibility(fit: Fit) -> float:
    """The negative log posterior, with normal errors and a lognormal prior on the scale.

    The errors are systematic, because the formula is a simplification, so more runs do not count as more evidence.
    """
    unusual_scale = math.log(fit.scale / _USUAL_SCALE) / _SCALE_SPREAD
    return _EVIDENCE_IN_RUNS * math.log(math.hypot(fit.error, _SMALLEST_ERROR)) + unusual_scale**2 / 2


def _searched_runs(inputs: Floats, sizes: Sequence[Floats]) -> tuple[Floats, Floats]:
    """Model calls and carried tokens, per token of input, with a row per run and a column per grouping.

    The runs are an even selection, with those of the fewest tool calls first.
    """
    order = np.lexsort((inputs, np.array([len(each) for each in sizes])))
    chosen = order[np.unique(np.linspace(0, len(order) - 1, _MOST_RUNS_SEARCHED).round().astype(int))]
    width = len(_groupings(len(sizes[chosen[-1]]))[0])
    calls, carried = np.empty((2, len(chosen), width))
    for row, run in enumerate(chosen):
        model_calls, later = _groupings(len(sizes[run]))
        repeated = np.arange(width) * len(model_calls) // width
        calls[row], carried[row] = model_calls[repeated] / inputs[run], (later @ sizes[run])[repeated] / inputs[run]
    return calls, carried


def _fits_at_scale(calls: Floats, carried: Floats, scale: float) -> list[Fit]:
    """Find the prompt sizes that fit nearly all runs at this scale.

    Each search starts from the prompt that one grouping of a short run implies. It then alternates between choosing
    each run's best grouping and fitting the prompt by least squares.
    """
    left = 1 - scale * carried
    columns = np.linspace(0, calls.shape[1] - 1, _STARTS_PER_ANCHOR).astype(int)
    prompts = np.unique((left / calls)[:_ANCHOR_RUNS, columns].round())
    prompts = prompts[prompts > 0][:, None]
    runs = np.arange(len(calls))
    for _ in range(3):
        nearest = np.abs(prompts[..., None] * calls - left).argmin(axis=2)
        its_calls, its_left = calls[runs, nearest], left[runs, nearest]
        misses = np.abs(prompts * its_calls - its_left)
        weights = its_calls * (misses <= np.maximum(2 * TOLERANCE, misses.min(axis=1, keepdims=True)))
        prompts = (weights * its_left).sum(axis=1, keepdims=True) / (weights * its_calls).sum(axis=1, keepdims=True)
    errors = np.abs(prompts * its_calls - its_left)
    is_good = ((errors <= TOLERANCE).mean(axis=1) >= _LEAST_SHARE_THAT_FITS) & (prompts[:, 0] > 0)
    spread = np.sqrt((np.minimum(errors, TOLERANCE) ** 2).mean(axis=1))
    return [Fit(prompt, scale, error) for prompt, error in zip(prompts[is_good, 0], spread[is_good], strict=True)]


def apply_fit(fit: Fit, inputs: Floats, sizes: Sequence[Floats]) -> FittedRuns:
    """Choose the grouping that brings each run nearest to its input tokens."""
    n_calls = np.array([len(each) for each in sizes])
    first_call, all_sizes = np.cumsum(n_calls) - n_calls, np.concatenate(sizes)
    fitted = FittedRuns(np.zeros(len(inputs)), np.zeros(len(inputs)), np.ones(len(inputs), bool), fit.scale * all_sizes)
    for length in np.unique(n_calls).tolist():
        runs = np.flatnonzero(n_calls == length)
        calls = first_call[runs, None] + np.arange(length)
        model_calls, later = _groupings(length)
        errors = np.abs((fit.prompt * model_calls + fit.scale * all_sizes[calls] @ later.T) / inputs[runs, None] - 1)
        nearest = errors.argmin(axis=1)
        is_rival = errors <= errors.min(axis=1, keepdims=True) + 2 * fit.error
        doubt = (np.abs(model_calls / model_calls[nearest, None] - 1) * is_rival).max(axis=1)
        fitted.model_calls[runs], fitted.error[runs] = model_calls[nearest], errors.min(axis=1)
        fitted.is_settled[runs] = doubt <= _CALLS_AGREEMENT
        fitted.carried[calls] *= later[nearest]
    return fitted
