"""A comparison in words: its caption, its findings and its paragraph of methods."""

from collections.abc import Iterator

import pandas as pd

from webmcp_stats.analyses.comparisons.lost_runs import assumed_value
from webmcp_stats.results.declaration import Finding
from webmcp_stats.results.estimate_fields import change_column, changes_from_zero, has_any
from webmcp_stats.results.metadata import at_alpha, by_of, cell_names, subject, with_interval
from webmcp_stats.results.rounding import Labels, label, level, percent, points, quantity
from webmcp_stats.results.sentences import (
    MOST_FINDINGS,
    amount,
    distinct,
    in_words,
    metric_name,
    shared_methods,
)
from webmcp_stats.results.shared_fields import CORRECTIONS, constant, signed_percent
from webmcp_stats.stats.mann_whitney import MOST_EXACT_RUNS
from webmcp_stats.wording import counted, some_of

_CAPTIONS = {
    "median": "medians and their change",
    "geometric mean": "geometric means over tasks, and the typical task's change",
    "mean": "means and their change",
    "rate": "rates and their difference in points",
}
_PAIRED = "Where a cell held several tasks, the task was the unit, and every task weighed the same."
_METHODS = {
    ("mann-whitney", "median"): [
        "Within one task, arms were compared by the Mann-Whitney test, which was exact even with ties.",
        "The change in the median had a percentile bootstrap interval.",
    ],
    ("permutation", "mean"): [
        "Within one task, means were compared by a permutation test.",
        "The change in the mean had Welch's interval, which for spending was widened for skew by Cox's formula.",
    ],
    ("fisher", "rate"): [
        "Within one task, rates were compared by Fisher's exact test, and their difference had Newcombe's interval."
    ],
    ("paired-t", "geometric mean"): [
        _PAIRED,
        "The typical task's change, its interval and its p came from a paired t test on each task's mean logarithm.",
    ],
    ("paired-t", "mean"): [
        _PAIRED,
        "Scores, and metrics with negative values or many zeros, were compared by a paired t test on the task means, "
        "with Fieller's interval for the change.",
    ],
    ("paired-t", "rate"): [
        _PAIRED,
        "Rates were compared by a paired t test on the per-task rates, with a small-sample adjustment.",
        "The interval was Bonett and Price's, and was cut at 0 where the test was significant.",
    ],
    ("bootstrap-t", "mean"): [
        _PAIRED,
        "The change in the mean, its interval and its p came from a symmetric bootstrap-t of the log ratio over tasks.",
    ],
}
_RANK_TESTS = {
    "signed-rank": "Several tasks were compared by Wilcoxon's signed-rank test on each task's median or rate.",
    "stratified": "Several tasks were compared by a Mann-Whitney test that was stratified by task.",
}
_RANK_INTERVALS = {
    "median": "The change in the median of the pooled runs had an expanded percentile bootstrap interval over tasks.",
    "rate": "The difference of pooled rates had Newcombe's interval, allowing for the shared tasks.",
}


def caption(result: pd.DataFrame, labels: Labels) -> str:
    return f"{subject(result, labels)}: {_CAPTIONS.get(constant(result, 'statistic'), 'estimates and their change')}"


def methods(result: pd.DataFrame) -> Iterator[str]:
    for test, statistic in result[["test_name", "statistic"]].dropna().drop_duplicates().itertuples(index=False):
        yield from [_RANK_TESTS[test], _RANK_INTERVALS[statistic]] if test in _RANK_TESTS else _METHODS[test, statistic]
    if (result["n_baseline"] + result["n_treatment"])[result["test_name"] == "mann-whitney"].gt(MOST_EXACT_RUNS).any():
        yield f"Past {MOST_EXACT_RUNS:,} runs with over two distinct values, the test was the normal approximation."
    is_paired = result["test_name"].isin(["paired-t", "bootstrap-t"]) & (result["statistic"] != "rate")
    if (is_paired & (result["n_baseline"] != result["n_treatment"])).any():
        yield "Where the arms had very different numbers of repeats, the standard error allowed for skewed runs."
    if (result["n_unpaired"] > 0).any():
        yield "Runs whose task or model the other arm lacked were left out."
    yield from shared_methods(result)
    if "alpha" in result:
        yield from _test_methods(result)


def _test_methods(result: pd.DataFrame) -> Iterator[str]:
    for alternative, alpha in result[["alternative", "alpha"]].drop_duplicates().itertuples(index=False):
        direction = "higher" if alternative == "greater" else "lower"
        sides = "two-sided" if alternative == "two-sided" else f"one-sided, for a {direction} treatment"
        yield f"Tests were {sides}, at a significance level of {alpha:g}."
    for correction in distinct(result, "correction"):
        if correction == "none":
            yield "No correction was made for multiple tests."
        else:
            yield f"The tests of a table were corrected together by the {CORRECTIONS[correction]} method."
    for margin in distinct(result, "margin"):
        yield f"A change counted as flat where its interval and that of the mean's change lay within ±{level(margin)}."


def findings(result: pd.DataFrame, labels: Labels) -> Iterator[Finding]:
    """Each metric and pair of arms apart. Where there are many, each keeps only the sentence that answers it."""
    groups = [rows for _, rows in result.groupby(["metric", "baseline", "treatment"], sort=False, dropna=False)]
    if len(groups) > MOST_FINDINGS:
        is_significant = result["significant"].astype(bool)
        groups = sorted(groups, key=lambda rows: rows["p"].fillna(1).min())[: MOST_FINDINGS - 1]
        yield Finding(
            f"Of {counted(result['p'].count(), 'comparison')}, {is_significant.sum():,} "
            f"{'is' if is_significant.sum() == 1 else 'are'} significant{at_alpha(result)}{_corrected(result)}, "
            "and those with the smallest p follow.",
            result.index[is_significant].tolist(),
        )
    of_groups = [[_one_row(rows, labels)] if len(rows) == 1 else list(_outcomes(rows, labels)) for rows in groups]
    has_room = sum(map(len, of_groups)) <= MOST_FINDINGS
    for its in of_groups:
        yield from its if has_room else its[:1]


def _corrected(rows: pd.DataFrame) -> str:
    correction = rows["correction"].iloc[0]
    return " with no correction" if correction == "none" else f" after the {CORRECTIONS[correction]} correction"


def what_changed(row: pd.DataFrame, labels: Labels) -> str:
    """Such as "Rerun changed the median tokens by +2% (95% CI …), from 100 tokens in baseline to 102", of one row."""
    first = row.iloc[0]
    name, statistic = metric_name(first["metric"], labels), first["statistic"]
    baseline, treatment = label(first["baseline"], labels), label(first["treatment"], labels)
    if statistic == "rate":
        what = f"the {name}" if first["metric"] == "passed" else f"the rate of {name}"
        old, new = percent(first["estimate_baseline"]), percent(first["estimate_treatment"])
    else:
        what = f"the {name} of a typical task" if statistic == "geometric mean" else f"the {statistic} {name}"
        what = f"the geometric mean {name}" if statistic == "geometric mean" and first["tasks"] == 1 else what
        old, new = (amount(first[f"estimate_{arm}"], first["metric"]) for arm in ("baseline", "treatment"))
    column = "difference" if pd.isna(first["change"]) else change_column(row)
    size = in_words(with_interval(row, 0, column))
    return f"{treatment} changed {what} by {size}, from {old} in {baseline} to {new}"


def lost_runs_caveat(rows: pd.DataFrame, labels: Labels) -> str:
    """A sentence to append to a finding if its conclusion depends on lost runs, or else an empty string.

    The rows must all be of one metric and one pair of arms.
    """
    if not has_any(rows, "depends_on_lost_runs"):
        return ""
    fragile = rows[rows["depends_on_lost_runs"].astype(bool)]
    first = fragile.iloc[0]
    baseline, treatment = label(first["baseline"], labels), label(first["treatment"], labels)
    where = f" for {some_of(cell_names(fragile, by_of(rows), labels))}" if len(rows) > 1 else ""
    old, new = (int(fragile[f"n_lost_{arm}"].sum()) for arm in ("baseline", "treatment"))
    return (
        f" However, {treatment} lost {counted(new, 'run')} to errors{where} and {baseline} lost {old or 'none'}, "
        f"and the conclusion changes if each lost run is counted as {assumed_value(first['metric'])}."
    )


def _one_row(row: pd.DataFrame, labels: Labels) -> Finding:
    first, cell = row.iloc[0], cell_names(row, by_of(row), labels)[0]
    where = f"For {cell}" if by_of(row) else "Over all runs"
    if first["tasks"] > 1:
        where = f"Over {first['tasks']:,} tasks" + (f" for {cell}" if by_of(row) else "")
    if first["tasks"] == 0:
        return Finding(f"{where}, {_arms(row, labels)} could not be compared, as one has no runs.", row.index.tolist())
    outcome = f"is {'' if first['significant'] else 'not '}significant{at_alpha(row)}{_corrected(row)}"
    if first["p_min"] > first["alpha"] and first["difference"] != 0:
        outcome = f"is undecided, as these runs are too few for any change to be significant{at_alpha(row)}"
    outcome = "could not be tested" if pd.isna(first["p"]) else outcome
    flat = f", and it lies within the margin of ±{level(first['margin'])}" if first["verdict"] == "within" else ""
    text = f"{where}, {what_changed(row, labels)}. That change {outcome}{flat}."
    return Finding(text + lost_runs_caveat(row, labels), row.index.tolist())


def _arms(rows: pd.DataFrame, labels: Labels) -> str:
    return f"{label(rows['treatment'].iloc[0], labels)} and {label(rows['baseline'].iloc[0], labels)}"


def _outcomes(rows: pd.DataFrame, labels: Labels) -> Iterator[Finding]:
    """One finding for the cells that changed, and one each for those that are flat, undecided or untested."""
    by, first = by_of(rows), rows.iloc[0]
    rows = rows.sort_values("effect", key=abs, ascending=False, na_position="first", kind="stable")
    is_significant, is_flat = rows["significant"].astype(bool), rows["verdict"].eq("within").fillna(False)
    baseline, treatment = label(first["baseline"], labels), label(first["treatment"], labels)
    name, total = metric_name(first["metric"], labels), counted(len(rows), "cell")
    significant = f"significant{at_alpha(rows)}{_corrected(rows)}"

    def named(cells: pd.DataFrame) -> str:
        write = points if first["statistic"] == "rate" else signed_percent
        sizes = [
            f"{quantity(size, signed=True)} from 0" if is_from_zero else in_words(write(size))
            for size, is_from_zero in zip(cells["effect"], changes_from_zero(cells), strict=True)
        ]
        return some_of([f"{cell} ({size})" for cell, size in zip(cell_names(cells, by, labels), sizes, strict=True)])

    changed, small = rows[is_significant & ~is_flat], rows[is_significant & is_flat]
    # A rank test can be significant while the medians are equal, and then its own direction counts.
    direction = changed["difference"].where(changed["difference"] != 0, changed["rank_biserial"])
    sides = {"raised": changed[direction > 0], "lowered": changed[direction <= 0]}
    if parts := [f"{verb} the {name} in {named(cells)}" for verb, cells in sides.items() if len(cells)]:
        text = f"Against {baseline}, {treatment} {', and '.join(parts)}. "
        text += f"That is {len(changed):,} of the {total}, {'each' if len(changed) > 1 else 'and it is'} {significant}."
    elif len(small):
        text = f"In none of the {total} did {treatment} clearly raise or lower the {name} by more than "
        text += f"{level(first['margin'])} against {baseline}."
    else:
        text = f"In none of the {total} is the difference in {name} between {treatment} and {baseline} {significant}."
    yield Finding(text + lost_runs_caveat(rows, labels), changed.index.tolist() or rows.index.tolist())

    if is_flat.any():
        text = f"{_cells_are(is_flat.sum())} flat in {name}, with the whole interval within "
        text += f"±{level(first['margin'])}: {named(rows[is_flat])}."
        if len(small):
            text += (
                f" In {some_of(cell_names(small, by, labels))} the change is {significant}, but too small to matter."
            )
        yield Finding(text, rows.index[is_flat].tolist())
    undecided, untested = rows[~is_significant & ~is_flat & rows["p"].notna()], rows[rows["p"].isna() & ~is_flat]
    if len(undecided):
        after = "" if first["correction"] == "none" else _corrected(rows)
        text = f"{_cells_are(len(undecided))} undecided, as the change in {name} is not significant{after}: "
        yield Finding(f"{text}{named(undecided)}.", undecided.index.tolist())
    if len(untested):
        text = f"{_cells_are(len(untested))} untested: {some_of(cell_names(untested, by, labels))}."
        yield Finding(text, untested.index.tolist())


def _cells_are(count: int) -> str:
    return "One cell is" if count == 1 else f"{count:,} cells are"
