"""Checks of the options that the analyses share."""

import math
from collections.abc import Iterable
from numbers import Integral, Real
from typing import Literal, get_args

from webmcp_stats.errors import OptionError, check_choice
from webmcp_stats.results.inputs import Names, as_list
from webmcp_stats.schema import TABLES
from webmcp_stats.stats.bootstrap import Resampling
from webmcp_stats.stats.contrast import Scope

MOST_RESAMPLES = 1_000_000
Best = Literal["high", "low"]


def usual_best(metric: str) -> Best | None:
    """Whether a high or a low value of a metric is better, or None for a column of the user's own."""
    if metric in ("passed", "score"):
        return "high"
    return "low" if metric in TABLES["runs"] else None


def check_fraction(name: str, value: object, example: float, below: float = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < below:
        raise OptionError(f"{name} must be a fraction between 0 and {below:g}, such as {example}, not {value!r}.")


def check_whole(name: str, value: object, least: int, most: float = math.inf) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        limits = f"from {least} up" if math.isinf(most) else f"from {least} to {most:,}"
        raise OptionError(f"{name} must be a whole number {limits}, not {value!r}.")


def whole_numbers(name: str, given: int | Iterable[int], most: float = math.inf) -> list[int]:
    """An option that takes one whole number or several, in ascending order."""
    numbers = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not numbers:
        raise OptionError(f"{name} is empty. Give a whole number, such as 3, or several, such as [1, 2, 3].")
    for each in numbers:
        check_whole(name, each, 1, most)
    return sorted(set(map(int, numbers)))


def check_arms(arms: int, most: int, on: str) -> None:
    """The pairs of arms grow as their square, and so many usually means that `on` names the wrong column."""
    if arms > most:
        raise OptionError(
            f"Column {on!r} has {arms:,} arms, and every pair can be compared for at most {most:,}. "
            "Check `on`, or select fewer arms."
        )


def check_scope(scope: Scope, cluster: str | None = None) -> None:
    check_choice("scope", scope, get_args(Scope))
    if scope == "these-tasks" and cluster is not None:
        raise OptionError(
            "`cluster` describes how the tasks were sampled, but scope='these-tasks' treats them as fixed. "
            "Leave out one of the two."
        )


def resampling(confidence: float, resamples: int, seed: int) -> Resampling:
    check_fraction("confidence", confidence, 0.95)
    check_whole("resamples", resamples, 1, MOST_RESAMPLES)
    check_whole("seed", seed, 0)
    return Resampling(confidence, resamples, seed)


def metric_names(metric: Names) -> list[str]:
    if not as_list(metric):
        raise OptionError("metric is empty. Name a column, such as 'tokens'.")
    return as_list(metric)


def how_drawn(is_enumerated: bool, how: Resampling) -> str:
    return "computed exactly" if is_enumerated else f"{how.resamples:,} resamples, seed {how.seed}"
