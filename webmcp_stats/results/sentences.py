"""Parts of the findings and the methods that several analyses write in the same way."""

from collections.abc import Callable, Iterator
from typing import Any

import pandas as pd

from webmcp_stats.results.cells import find_cells
from webmcp_stats.results.declaration import Finding
from webmcp_stats.results.metadata import by_of, cell_names, design_phrases, span, subject
from webmcp_stats.results.rounding import Labels, level, percent, quantity
from webmcp_stats.results.shared_fields import constant
from webmcp_stats.schema import TABLES
from webmcp_stats.wording import counted, some_of

MOST_NAMED = 5
MOST_FINDINGS = 5

_RUNS_THAT_COUNT = {
    "completed": "Runs that failed their task were included, but runs that ended in an infrastructure error were not.",
    "passed": "Only runs that passed were included.",
    "all": "All runs were included, and a run that was not graded because of an error counted as a failure.",
}
_SCOPES = {
    "similar-tasks": "The tasks were treated as a sample, so the conclusions extend to other tasks like them.",
    "these-tasks": "The tasks were treated as fixed, so the conclusions hold for these tasks only.",
}


def metric_name(metric: Any, labels: Labels) -> str:
    """A metric as a sentence names it: "tokens", "cost", "pass rate"."""
    if metric in (labels or {}):
        return (labels or {})[metric]
    if metric == "passed":
        return "pass rate"
    return TABLES["runs"][metric].label.lower() if metric in TABLES["runs"] else str(metric)


def unit_of(metric: Any) -> str:
    """The metric's unit with a leading space, such as " tokens" or " USD", or an empty string if it has none."""
    column = TABLES["runs"].get(metric)
    if column is None or column.kind == "boolean" or metric == "score":
        return ""
    return f" {column.unit or ('tokens' if metric.endswith('tokens') else column.label.lower())}"


def amount(value: float, metric: Any) -> str:
    """A value with its unit, such as "14,264 tokens" or "1 tool call"."""
    unit = unit_of(metric)
    return quantity(value) + (unit.removesuffix("s") if value == 1 and unit != " s" else unit)


def in_words(text: str) -> str:
    """Spell out the abbreviations that tables use, for a sentence."""
    return text.replace(" pts", " points")


def with_design(rows: pd.DataFrame, labels: Labels, clause: str) -> str:
    """Start a sentence with the rows' scope, weights and look, as in "For tasks like these, the cost fell"."""
    opening = ", ".join(design_phrases(rows, labels))
    return f"{opening[0].upper()}{opening[1:]}, {clause}" if opening else clause[0].upper() + clause[1:]


def distinct(result: pd.DataFrame, column: str) -> list[Any]:
    return result[column].dropna().unique().tolist() if column in result else []


def shared_methods(result: pd.DataFrame) -> Iterator[str]:
    """A sentence for each of the options that the analyses share."""
    yield from (_RUNS_THAT_COUNT[include] for include in distinct(result, "include"))
    for cluster in distinct(result, "clustered_by"):
        yield f"Tasks were clustered by {cluster}, with jackknife errors and Satterthwaite's degrees of freedom."
    for confidence in distinct(result, "confidence"):
        yield f"Confidence intervals are two-sided, at the {level(confidence)} level unless a table states another."
    yield from _design_methods(result)
    if "resamples" in result:
        for resamples, seed in (
            result[["resamples", "resampling_seed"]].dropna().drop_duplicates().itertuples(index=False)
        ):
            yield (
                f"Where a resampling distribution was too large to compute exactly, {int(resamples):,} resamples were "
                f"drawn with seed {int(seed)}."
            )


def _design_methods(result: pd.DataFrame) -> Iterator[str]:
    pooled = result[result["tasks"] > 1] if "tasks" in result else result
    yield from (_SCOPES[scope] for scope in distinct(pooled, "scope"))
    for column in distinct(result, "weighted_by"):
        yield (
            f"The estimates were weighted by {column}: a numeric column gives each run's weight, and a text column "
            "gives each of its groups the same total weight."
        )
    for planned in distinct(result, "planned_repeats"):
        yield (
            f"The analysis allowed for looking at the results after each of {quantity(planned)} planned repeats, so "
            "its p-values and intervals are repeated ones, which hold over all of those looks together."
        )
    if warning := beyond_plan_warning(result):
        yield warning


def beyond_plan_warning(result: pd.DataFrame) -> str:
    """A warning if the result uses more repeats than were planned, or else an empty string."""
    extra = max(distinct(result, "repeats_beyond_plan"), default=0)
    if extra <= 0:
        return ""
    return f"The data has {counted(extra, 'repeat')} more than planned, so the stated error rates are not guaranteed."


TOKENIZER_SENTENCE = "Text was measured with the o200k_base tokenizer. Other tokenizers give different counts."
_WITHIN_AN_ARM = ("suite", "task", "repeat", "run_id", "tool", "url", "item", "page")


def findings_by_arm(
    result: pd.DataFrame, labels: Labels, describe: Callable[[pd.DataFrame, Labels], str]
) -> Iterator[Finding]:
    """Write a separate finding for each arm. `describe` completes a sentence that starts like "In baseline,"."""
    arms = each_arm(result, labels)
    n_described = MOST_FINDINGS if len(arms) <= MOST_FINDINGS else MOST_FINDINGS - 1
    for name, rows in arms[:n_described]:
        yield Finding(in_arm(name, describe(rows, labels)), rows.index.tolist())
    if rest := arms[n_described:]:
        text = f"The table also has results for {some_of([name for name, _ in rest])}."
        yield Finding(text, [row for _, rows in rest for row in rows.index])


def in_arm(name: str, clause: str) -> str:
    """A sentence about one arm, or about all the data if the arm has no name."""
    return f"In {name}, {clause}" if name else clause[0].upper() + clause[1:]


def each_arm(result: pd.DataFrame, labels: Labels) -> list[tuple[str, pd.DataFrame]]:
    """Return the name and the rows of each arm. The name is empty if no column names the arms.

    The arms are named by the `by` columns, except those for a task, a tool or a page. Models count as arms only if no
    other column varies.
    """
    names = [name for name in by_of(result) if name not in _WITHIN_AN_ARM]
    others = [name for name in names if name != "model"]
    if others and constant(result, "on") != "model" and find_cells(result, others).size > 1:
        names = others
    arms = find_cells(result, names)
    arm_names = cell_names(arms.keys, names, labels) if names else [""]
    return [(arm_names[code], result[arms.codes == code]) for code in pd.unique(arms.codes)]


def caption_with_runs(text: str) -> Callable[[pd.DataFrame, Labels], str]:
    """Make a caption from `text`, followed by the arms and the included runs if the result names them."""

    def caption(result: pd.DataFrame, labels: Labels) -> str:
        return ", ".join(filter(None, [text, subject(result.drop(columns="metric", errors="ignore"), labels)]))

    return caption


def rounded_tokens(value: float, *, signed: bool = False) -> str:
    """A mean of tokens, as a whole number."""
    return quantity(value if pd.isna(value) else round(value), signed=signed)


def token_span(values: "pd.Series[float]") -> str:
    """Such as "4,970 to 6,580 tokens"."""
    return f"{span(values.round())} tokens"


def percent_span(shares: "pd.Series[float]") -> str:
    """Such as "67.2% to 76.0%", or a single percentage if both ends are the same after rounding."""
    return " to ".join(dict.fromkeys(percent(share) for share in (shares.min(), shares.max())))
