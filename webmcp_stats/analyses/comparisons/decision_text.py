"""A decision in words: its table, the sentence that answers it, and its paragraph of methods."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from webmcp_stats.analyses.comparisons.criteria import MOST_GROWTH
from webmcp_stats.analyses.comparisons.findings import caps_caveat
from webmcp_stats.analyses.comparisons.lost_runs import assumed_value
from webmcp_stats.analyses.comparisons.procedure import FEWEST_RUNS_FOR_A_VERDICT
from webmcp_stats.results.declaration import Analysis, Field, Finding, ResultRow
from webmcp_stats.results.estimate_fields import COMPARISON, has_any, interruption_columns
from webmcp_stats.results.metadata import by_of, cell_names, key_columns, number_rows, with_interval
from webmcp_stats.results.rounding import MINUS, Labels, label, level, percent
from webmcp_stats.results.sentences import MOST_FINDINGS, distinct, metric_name, shared_methods
from webmcp_stats.results.shared_fields import constant, signed_percent
from webmcp_stats.stats.fixed_tasks import FEWEST_REPEATS
from webmcp_stats.wording import counted, listed

_OF_A_CRITERION = ("metric", "statistic")
_NEEDED_FOR_A_SENTENCE = {
    *("decision", "criteria", "outcome", "blocked_by", "metric", "statistic", "baseline", "treatment", "best", "bound"),
    *("change", "change_low", "change_high", "more_tasks", "more_repeats", "tasks", "scope", "confidence"),
    *("n_baseline", "n_treatment", "n_lost_baseline", "n_lost_treatment"),
}


def each_decision(result: pd.DataFrame) -> list[pd.DataFrame]:
    """The rows of each decision."""
    number = number_rows(result, key_columns(result, without=_OF_A_CRITERION))
    return [rows for _, rows in result.groupby(number)]


def requirement(row: ResultRow) -> str:
    """What the change must be, such as "below 0" or "above −10%"."""
    bound = f"{MINUS if row['bound'] < 0 else '+'}{level(abs(row['bound']))}" if row["bound"] else "0"
    return f"{'above' if row.get('best') == 'high' else 'below'} {bound}"


def sentence(rows: pd.DataFrame, labels: Labels) -> str:
    """The decision of one cell, with the criteria that settled it or what would settle it."""
    first, by = rows.iloc[0], by_of(rows)
    baseline, treatment = _arm_names(first, labels)
    opening = {
        "adopt": f"Adopt {treatment} in place of {baseline}",
        "reject": f"Reject {treatment} and keep {baseline}",
        "undecided": f"Undecided whether to adopt {treatment} in place of {baseline}",
    }[first["decision"]] + (f" for {cell_names(rows, by, labels)[0]}" if by else "")
    if first["decision"] == "undecided":
        return f"{opening}: {_why_open(rows[rows['outcome'] == 'open'], labels)}."
    settling = rows[rows["outcome"] == "failed"] if first["decision"] == "reject" else rows
    reasons = [_reason(settling, position, labels) for position in range(len(settling))]
    return f"{opening}: {_scope(rows)}, {listed(reasons, last_separator=', and ')}."


def _arm_names(row: Any, labels: Labels) -> tuple[str, str]:
    plain = {"baseline": "the baseline", "treatment": "the change", **(labels or {})}
    return label(row["baseline"], plain), label(row["treatment"], plain)


def _scope(rows: pd.DataFrame) -> str:
    tasks = rows["tasks"].max()
    if tasks < 2:
        return "on this task"
    is_fixed = rows["scope"].iloc[0] == "these-tasks"
    return f"on these {tasks:,} tasks" if is_fixed else f"on tasks like the {tasks:,} measured"


def _name(row: Any, labels: Labels) -> str:
    name = metric_name(row["metric"], labels)
    if row["statistic"] == "rate":
        return f"the {name}" if row["metric"] == "passed" else f"the rate of {name}"
    return f"mean {name}"


def _reason(rows: pd.DataFrame, position: int, labels: Labels) -> str:
    row = rows.iloc[position]
    worse, better = ("fall", "rise") if row["best"] == "high" else ("rise", "fall")
    margin = level(abs(row["bound"]))
    conclusion = {
        "met": f"rules out a {worse} of {margin}" if row["bound"] else "is an improvement",
        "failed": f"is a {worse} of more than the {margin} allowed" if row["bound"] else "is no improvement",
        "open": f"does not rule out a {worse} of {margin}" if row["bound"] else f"does not show a {better}",
    }[row["outcome"]]
    is_beyond = row["change_high"] < row["bound"] if row["best"] == "high" else row["change_low"] > row["bound"]
    if row["outcome"] == "open" and is_beyond:
        conclusion = f"is on the wrong side, but is too uncertain to reject when {row['criteria']} criteria are tested"
    if math.isinf(row["change"]):
        return f"{_name(row, labels)} {'rose' if row['change'] > 0 else 'fell'} from 0, which {conclusion}"
    if row["change_low"] <= -1 and math.isinf(row["change_high"]):
        return f"{_name(row, labels)} changed by {signed_percent(row['change'])}, but in too few runs to be sure"
    change = with_interval(rows, position, "change")
    if row["statistic"] == "rate":  # other tables give a change of rates in points
        rates = f"from {percent(row['estimate_baseline'])} to {percent(row['estimate_treatment'])}"
        return f"{_name(row, labels)} went {rates}, a relative change of {change}, which {conclusion}"
    return f"{_name(row, labels)} changed by {change}, which {conclusion}"


def _why_open(rows: pd.DataFrame, labels: Labels) -> str:
    blocked = rows[rows["blocked_by"].notna()]
    if len(blocked):
        return _obstacle(blocked.iloc[0], labels)
    more = rows["more_tasks"].fillna(rows["more_repeats"]).to_numpy(float)
    is_acceptable = np.where(rows["best"] == "high", rows["change"] > rows["bound"], rows["change"] < rows["bound"])
    # Adopting waits for the slowest criterion, but the first one to fail rejects.
    position = int(np.argmax(more) if is_acceptable.all() else np.argmin(np.where(is_acceptable, np.inf, more)))
    return f"{_scope(rows)}, {_reason(rows, position, labels)}; {_next_step(rows.iloc[position], more[position])}"


def _next_step(row: Any, more: float) -> str:
    is_planned = not pd.isna(row.get("planned_repeats"))
    if is_planned and row["look"] < row["planned_repeats"]:
        return f"continue with repeat {int(row['look']) + 1} of the {int(row['planned_repeats'])} planned"
    if not math.isfinite(more):
        return f"an estimate so close to the bound would take over {MOST_GROWTH} times as many runs to settle"
    rounded = round(more, min(0, 1 - int(math.log10(more))))
    amount = counted(rounded, "more repeat" if pd.isna(row["more_tasks"]) else "more task")
    if not pd.isna(row.get("clustered_by")):
        amount += " in new clusters"
    elif pd.isna(row["more_tasks"]) and row["tasks"] > 1:
        amount += " of each task"
    if is_planned:
        return f"the planned repeats are used up, and a new experiment would need about {amount}"
    return f"if that estimate holds, about {amount} would settle it"


def _obstacle(row: Any, labels: Labels) -> str:
    name = metric_name(row["metric"], labels)
    baseline, treatment = _arm_names(row, labels)
    if row["blocked_by"] == "no-runs":
        return f"no task has a completed run that records {name} in both {baseline} and {treatment}"
    if row["blocked_by"] == "missing-tasks":
        return (
            f"{name} is missing in {treatment} for tasks that {baseline} completed; run them, or remove them from both"
        )
    if row["blocked_by"] == "lost-runs":
        return (
            f"{name} is missing for {counted(row['n_lost_treatment'], 'run')} in {treatment} and "
            f"{int(row['n_lost_baseline']):,} in {baseline}, and the outcome changes if each is counted as "
            f"{assumed_value(row['metric'], row['best'])}; run them again"
        )
    if row["blocked_by"] == "zero-rates":
        return f"{_name(row, labels)} is 0 in both arms, so its change as a share of the baseline's cannot be judged"
    if row.get("look") == 0:
        return "the first look needs a run of every task in both arms"
    if not pd.isna(row.get("planned_repeats")) and row["look"] < row["planned_repeats"]:
        return f"it is too early to judge; {_next_step(row, math.nan)}"
    if min(row["n_baseline"], row["n_treatment"]) < FEWEST_RUNS_FOR_A_VERDICT:
        fewest = f"{FEWEST_RUNS_FOR_A_VERDICT} runs in each arm"
    else:
        fewest = f"{FEWEST_REPEATS} repeats of each task in each arm" if row["scope"] == "these-tasks" else "2 clusters"
    return f"judging {_name(row, labels)} needs at least {fewest}"


def _caption(result: pd.DataFrame, labels: Labels) -> str:
    """The answer itself, if the table holds one whole decision."""
    is_whole = set(result.columns) >= _NEEDED_FOR_A_SENTENCE and len(result) == constant(result, "criteria")
    if is_whole and len(each_decision(result)) == 1:
        return sentence(result, labels)
    scope = {"these-tasks": ", on these tasks", "similar-tasks": ", on tasks like these"}.get(constant(result, "scope"))
    return f"The change in each metric against its bound{scope or ''}"


def _findings(result: pd.DataFrame, labels: Labels) -> Iterator[Finding]:
    decisions = each_decision(result)
    if len(decisions) > MOST_FINDINGS:
        counts = pd.Series([rows["decision"].iloc[0] for rows in decisions]).value_counts()
        tally = listed([f'"{name}" in {count:,}' for name, count in counts.items()])
        yield Finding(f"Of {len(decisions):,} separate decisions, the answer is {tally}.", result.index.tolist())
        order = ["reject", "undecided", "adopt"]
        decisions = sorted(decisions, key=lambda rows: order.index(rows["decision"].iloc[0]))[: MOST_FINDINGS - 1]
    for rows in decisions:
        if len(rows) == rows["criteria"].iloc[0]:
            caveat = caps_caveat(rows[rows["metric"] == "passed"], labels)
            yield Finding(sentence(rows, labels) + caveat, rows.index.tolist())
        else:
            text = f"The decision is {rows['decision'].iloc[0]}, from criteria of which the table shows only some."
            yield Finding(text, rows.index.tolist())


def _methods(result: pd.DataFrame) -> Iterator[str]:
    yield "Each change was that of the mean or the rate, as a share of the baseline's, with tasks weighted equally."
    for method, rows in result[result["tasks"] > 0].groupby("method", sort=False):
        names = [metric_name(metric, None) for metric in distinct(rows, "metric")]
        yield f"Method for {listed(names)}: {method}."
    yield from shared_methods(result)
    yield (
        "A criterion was met if the whole interval of its change lay on the acceptable side of its bound, and the "
        "change was adopted only if every criterion was met."
    )
    yield "The change was rejected if any interval lay beyond its bound after Bonferroni's correction for the criteria."
    if has_any(result, "n_lost_baseline") or has_any(result, "n_lost_treatment"):
        yield "An outcome also had to hold when each lost or unknown value was replaced by the worst of its task."


def _table(result: pd.DataFrame) -> list[str]:
    lost = ["n_lost_baseline"] if has_any(result, "n_lost_baseline") or has_any(result, "n_lost_treatment") else []
    sizes = ["n_baseline", *lost, *interruption_columns(result)]
    return ["metric", *sizes, "estimate_baseline", "estimate_treatment", "change", "bound", "outcome", "decision"]


def _bound_footnote(result: pd.DataFrame) -> str | None:
    has_rates = "statistic" in result and (result["statistic"] == "rate").any()
    return "For a rate, the change and its bound are shares of the baseline's rate, not points" if has_rates else None


ANALYSIS = Analysis(
    title="The decision",
    statistic="mean",
    columns={
        **COMPARISON,
        "statistic": Field("Statistic"),  # follows from the metric
        "criterion": Field("Criterion"),
        "criteria": Field("Criteria"),
        "best": Field("Best end"),
        "bound": Field(
            "Must be",
            "The column “Must be” gives the range in which the whole interval of the change has to lie.",
            signed_percent,
            format_by_row=lambda row: lambda bound: requirement({**row, "bound": bound}),
            footnote=_bound_footnote,
        ),
        "outcome": Field(
            "Outcome",
            "A criterion is met or failed once its interval lies on one side of the bound, and until then open.",
        ),
        "decision": Field(
            "Overall decision", "A change is adopted if every criterion is met, and rejected if any has failed."
        ),
        "blocked_by": Field("Blocked by"),
        "more_tasks": Field("More tasks"),
        "more_repeats": Field("More repeats"),
    },
    table=_table,
    caption=_caption,
    findings=_findings,
    methods=_methods,
    figures=("decision",),
)
