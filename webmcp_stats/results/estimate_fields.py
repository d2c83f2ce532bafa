"""The declarations of the columns that `compare`, `overall` and `sensitivity` share, and of a few that others do."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from webmcp_stats.results.capped_failures import CAPPED_FAILURES
from webmcp_stats.results.declaration import Field, Formatter, ResultRow
from webmcp_stats.results.disruptions import DISRUPTED_ARMS
from webmcp_stats.results.rounding import MINUS, Labels, label, level, percent, points, quantity, signed_quantity
from webmcp_stats.results.shared_fields import SHARED, constant, signed_percent
from webmcp_stats.stats.samples import Bools

GEOMETRIC_MEAN = (
    "A geometric mean over tasks describes a typical task: halving a cheap task counts as much as halving a costly one."
)
TESTS = {
    "mann-whitney": "Mann-Whitney",
    "fisher": "Fisher",
    "permutation": "permutation",
    "paired-t": "paired t",
    "bootstrap-t": "bootstrap-t",
    "welch-t": "Welch's t",
    "wald": "adjusted Wald",
    "signed-rank": "signed-rank",
    "stratified": "stratified",
}
_SHORT_NAMES = {"median": "median", "mean": "mean", "rate": "rate"}
CLUSTER = {"clustered_by": Field("Cluster", is_setting=True)}
WEIGHTS = {"weighted_by": Field("Weights", is_setting=True)}
SCOPE = {
    "scope": Field(
        "Scope", spelled_out={"similar-tasks": "similar tasks", "these-tasks": "these tasks"}, is_setting=True
    )
}
LOOK = {
    "planned_repeats": Field("Planned repeats", is_setting=True),
    "look": Field("Look", "The look is the number of repeats that are complete for every task.", is_setting=True),
    "look_alpha": Field("Level of the look", format="{:.2g}".format),
    "repeats_beyond_plan": Field("Repeats beyond the plan"),
}
RESAMPLING = {"resamples": Field("Resamples"), "resampling_seed": Field("Seed", format="{:.0f}".format)}


def estimate_format(row: ResultRow) -> Formatter:
    return percent if row.get("statistic") == "rate" else quantity


def change_column(result: pd.DataFrame) -> str:
    """The column that gives each row's change: as a percentage, but as a difference for a rate or a baseline of 0."""
    is_rate = result["statistic"] == "rate" if "statistic" in result else pd.Series([False])
    if not is_rate.any() and not changes_from_zero(result).any():
        return "change"
    wanted = "difference" if is_rate.all() else "effect"
    return wanted if wanted in result else "change"


def changes_from_zero(result: pd.DataFrame) -> Bools:
    """The rows that are not of a rate, and have a difference but no relative change."""
    if any(name not in result for name in ("change", "effect", "statistic")) or not result["change"].hasnans:
        return np.zeros(len(result), bool)
    return np.asarray(result["change"].isna() & result["effect"].notna() & (result["statistic"] != "rate"), bool)


def has_any(result: pd.DataFrame, column: str, above: float = 0) -> bool:
    return column in result and bool((result[column].to_numpy(float, na_value=np.nan) > above).any())


def interruption_columns(result: pd.DataFrame) -> list[str]:
    """The columns that count each arm's capped and disrupted runs, if the result has any such runs."""
    counts = ("n_limited", "n_disrupted")
    return [f"{n}_baseline" for n in counts if has_any(result, f"{n}_baseline") or has_any(result, f"{n}_treatment")]


def _arm_heading(arm: str, result: pd.DataFrame, labels: Labels) -> str:
    name = constant(result, arm)
    return (
        f"{arm.capitalize()}'s {_SHORT_NAMES.get(constant(result, 'statistic'), 'estimate')}"
        if name is None
        else label(name, labels)
    )


def _median_heading(arm: str, result: pd.DataFrame, labels: Labels) -> str:
    name = constant(result, arm)
    if name is not None and constant(result, "statistic") == "median":
        return label(name, labels)
    return f"Median, {arm if name is None else label(name, labels)}"


def _verdict_heading(result: pd.DataFrame, _labels: Labels) -> str:
    return f"Margin of ±{level(margin)}" if (margin := constant(result, "margin")) else "Verdict"


def _verdict_footnote(result: pd.DataFrame) -> str | None:
    has_rates = "statistic" in result and (result["statistic"] == "rate").any()
    return "For a rate, the margin is a share of the baseline's rate, and not a number of points" if has_rates else None


def _difference_format(row: ResultRow) -> Formatter:
    return points if row.get("statistic") == "rate" else signed_quantity


def _effect_format(row: ResultRow) -> Formatter:
    is_absolute = row.get("statistic") == "rate" or ("change" in row and pd.isna(row["change"]))
    return _difference_format(row) if is_absolute else signed_percent


_CHANGE = "A change is the treatment's value minus the baseline's, as a share of the baseline's."
_POINTS = "A change in a rate is in percentage points (pts). A change from a baseline of 0 is in the metric's units."
COMPARISON = {
    "statistic": replace(SHARED["statistic"], meaning=GEOMETRIC_MEAN),
    "n_baseline": Field(
        "n baseline",
        SHARED["n"].meaning,
        out_of="n_treatment",
        joint_label="n",
    ),
    "n_treatment": Field("n treatment"),
    "n_unpaired": Field("Unpaired", "An unpaired run was left out, as the other arm lacks its task or its model."),
    "n_lost_baseline": Field(
        "Lost baseline",
        "A lost run was excluded because of an error.",
        out_of="n_lost_treatment",
        joint_label="Lost",
    ),
    "n_lost_treatment": Field("Lost treatment"),
    "depends_on_lost_runs": Field(
        "Depends on lost runs",
        "One arm lost more runs to errors, and the conclusion changes if those runs are given pessimistic values.",
    ),
    "n_limited_baseline": Field(
        "Capped baseline",
        "A capped run was stopped by a cap on turns, time or tokens.",
        out_of="n_limited_treatment",
        joint_label="Capped",
    ),
    "n_limited_treatment": Field("Capped treatment"),
    **DISRUPTED_ARMS,
    **CAPPED_FAILURES,
    "tasks": Field("Tasks"),
    "tasks_unpaired": Field("Tasks in one arm"),
    "tasks_lower": Field(
        "Tasks lower", "“Tasks lower” counts the tasks in which the treatment is lower.", out_of="tasks"
    ),
    "tasks_higher": Field(
        "Tasks higher", "“Tasks higher” counts the tasks in which the treatment is higher.", out_of="tasks"
    ),
    "estimate_baseline": Field(partial(_arm_heading, "baseline"), format_by_row=estimate_format),
    "estimate_treatment": Field(partial(_arm_heading, "treatment"), format_by_row=estimate_format),
    "median_baseline": Field(partial(_median_heading, "baseline")),
    "median_treatment": Field(partial(_median_heading, "treatment")),
    "mean_baseline": Field("Baseline mean", format_by_row=estimate_format),
    "mean_treatment": Field("Treatment mean", format_by_row=estimate_format),
    "difference": Field(
        "Difference",
        "A difference is the treatment's value minus the baseline's. For rates it is in percentage points (pts).",
        format_by_row=_difference_format,
    ),
    "change": Field("Change", _CHANGE, signed_percent),
    "effect": Field("Change", f"{_CHANGE} {_POINTS}", format_by_row=_effect_format),
    "mean_change": Field(
        "Change in mean", "The change in the mean determines the change in total spending.", signed_percent
    ),
    "test_name": Field("Test", spelled_out=TESTS),
    "u": Field(
        "U", "U counts the pairs of runs in which the baseline's run is higher, with a tie counting as one half."
    ),
    "rank_biserial": Field(
        "r",
        "r is the rank-biserial correlation. It is −1 if every treatment run is lower than every baseline run.",
        format=lambda value: f"{value:.2f}".replace("-", MINUS),
    ),
    "p_min": replace(
        SHARED["p"],
        label="Smallest possible p",
        meaning="The smallest possible p depends on the number of runs and their ties.",
    ),
    "significant": Field("Significant"),
    "verdict": Field(
        _verdict_heading,
        "“Within” means that the intervals of the change and of the change in the mean both lie inside the margin. "
        "“Higher” or “lower” means that the change is significant and its whole interval lies beyond the margin. "
        "Anything else is inconclusive.",
        spelled_out={code: code for code in ("within", "higher", "lower", "inconclusive")},
        footnote=_verdict_footnote,
    ),
    **CLUSTER,
    **SCOPE,
    **WEIGHTS,
    **LOOK,
    **RESAMPLING,
}
