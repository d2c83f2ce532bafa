"""Pieces of the findings and the methods that several analyses write alike."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from webmcp_stats.render.numbers import Labels, level, quantity
from webmcp_stats.schema import TABLES

MOST_NAMED = 5
MOST_FINDINGS = 5

_RUNS_THAT_COUNT = {
    "completed": "Failed runs were included, and runs that ended in an infrastructure error were left out.",
    "passed": "Only runs that passed were included.",
    "all": "All runs were included, and an error that kept a run from a verdict counted as a failure.",
}


def metric_name(metric: Any, labels: Labels) -> str:
    """A metric as a sentence names it: "tokens", "cost", "pass rate"."""
    if metric in (labels or {}):
        return (labels or {})[metric]
    if metric == "passed":
        return "pass rate"
    return TABLES["runs"][metric].label.lower() if metric in TABLES["runs"] else str(metric)


def unit_of(metric: Any) -> str:
    """What follows an amount of this metric, with its space: " tokens", " USD". It is empty if that is unknown."""
    column = TABLES["runs"].get(metric)
    if column is None or column.kind == "boolean" or metric == "score":
        return ""
    return f" {column.unit or ('tokens' if metric.endswith('tokens') else column.label.lower())}"


def amount(value: float, metric: Any) -> str:
    """A value with its unit, such as "14,264 tokens" or "1 tool call"."""
    unit = unit_of(metric)
    return quantity(value) + (unit.removesuffix("s") if value == 1 and unit != " s" else unit)


def in_words(text: str) -> str:
    """A table's figures as a sentence gives them."""
    return text.replace(" pts", " points")


def distinct(result: pd.DataFrame, column: str) -> list[Any]:
    return result[column].dropna().unique().tolist() if column in result else []


def shared_methods(result: pd.DataFrame) -> Iterator[str]:
    """A sentence for each of the options that the analyses share."""
    yield from (_RUNS_THAT_COUNT[include] for include in distinct(result, "include"))
    for cluster in distinct(result, "clustered_by"):
        yield f"Tasks were clustered by {cluster}, with jackknife errors and Satterthwaite's degrees of freedom."
    for confidence in distinct(result, "confidence"):
        yield f"Intervals were two-sided, at the {level(confidence)} level unless a table states a lower one."
    if "resamples" in result:
        for resamples, seed in (
            result[["resamples", "resampling_seed"]].dropna().drop_duplicates().itertuples(index=False)
        ):
            yield f"Resampling that could not be enumerated drew {int(resamples):,} resamples from seed {int(seed)}."
