"""A comparison in words: its caption, its findings and its paragraph of methods."""

from collections.abc import Iterator

import pandas as pd

from webmcp_stats.analyses.comparisons.lost_runs import assumed_value
from webmcp_stats.results.capped_failures import capped_difference_sentence, is_due_to_caps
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
    with_design,
)
from webmcp_stats.results.shared_fields import CORRECTIONS, constant, signed_percent
from webmcp_stats.stats.mann_whitney import MOST_EXACT_RUNS
from webmcp_stats.wording import counted, some_of

_CAPTIONS = {
    "median": "The arms are compared by their medians",
    "geometric mean": "The arms are compared by their geometric means over tasks, which describe a typical task",
    "mean": "The arms are compared by their means",
    "rate": "Differences between rates are in percentage points (pts)",
}
_METHODS = {
    ("mann-whitney", "median"): [
        "Within a single task, the arms were compared with the Mann-Whitney test, computed exactly even with ties.",
        "The change in the median has a percentile bootstrap interval.",
    ],
    ("permutation", "mean"): [
        "Within a single task, means were compared with a permutation test.",
        "The change in the mean has Welch's interval, which for spending was widened for skew by Cox's formula.",
    ],
    ("fisher", "rate"): [
        "Within a single task, rates were compared with Fisher's exact test. The difference has Newcombe's interval."
    ],
    ("paired-t", "geometric mean"): [
        "Over several tasks, the change, its interval and its p-value come from a paired t test on each task's mean "
        "log value."
    ],
    ("paired-t", "mean"): [
        "Scores, and metrics with negative values or many zeros, were compared with a paired t test on the task means, "
        "and the change has Fieller's interval."
    ],
    ("paired-t", "rate"): [
        "Rates were compared with a paired t test on the per-task rates, with a small-sample adjustment.",
        "The difference has Bonett and Price's interval. If the test was significant but that interval included 0, "
        "the interval was cut at 0 to agree with the test.",
    ],
    ("bootstrap-t", "mean"): [
        "Over several tasks, the change in the mean, its interval and its p-value come from a symmetric bootstrap-t of "
        "the log ratio."
    ],
}
# These tests are described in the same way for every statistic.
_TESTS = {
    "signed-rank": "Several tasks were compared with Wilcoxon's signed-rank test on each task's median or rate.",
    "stratified": "Several tasks were compared with a Mann-Whitney test that was stratified by task.",
    "welch-t": (
        "Over a fixed set of tasks, the arms were compared with Welch's t test on the repeats within each task, with "
        "Satterthwaite's degrees of freedom."
    ),
    "wald": "Over a fixed set of tasks, rates were compared with the adjusted Wald test of Price and Bonett.",
}
_RANK_INTERVALS = {
    "median": "The change in the median of the pooled runs has an expanded percentile bootstrap interval over tasks.",
    "rate": "The difference between pooled rates has Newcombe's interval, allowing for the shared tasks.",
}


def caption(result: pd.DataFrame, labels: Labels) -> str:
    return ". ".join(filter(None, [subject(result, labels), _CAPTIONS.get(constant(result, "statistic"))]))


def methods(result: pd.DataFrame) -> Iterator[str]:
    for test, statistic in result[["test_name", "statistic"]].dropna().drop_duplicates().itertuples(index=False):
        yield from [_TESTS[test]] if test in _TESTS else _METHODS[test, statistic]
        if test in ("signed-rank", "stratified"):
            yield _RANK_INTERVALS[statistic]
    if result["test_name"].isin(["paired-t", "bootstrap-t", "welch-t", "wald"]).any() and "weighted_by" not in result:
        yield "When tasks were pooled, every task had the same weight."
    if (result["n_baseline"] + result["n_treatment"])[result["test_name"] == "mann-whitney"].gt(MOST_EXACT_RUNS).any():
        yield f"For more than {MOST_EXACT_RUNS:,} runs with over two distinct values, a normal approximation was used."
    is_paired = result["test_name"].isin(["paired-t", "bootstrap-t"]) & (result["statistic"] != "rate")
    if (is_paired & (result["n_baseline"] != result["n_treatment"])).any():
        yield "Where the arms had very different numbers of repeats, the standard error allowed for skewed runs."
    if (result["n_unpaired"] > 0).any():
        yield "A run was excluded if the other arm had no run of the same task and model."
    yield from shared_methods(result)
    if "alpha" in result:
        yield from _test_methods(result)


def _test_methods(result: pd.DataFrame) -> Iterator[str]:
    for alternative, alpha in result[["alternative", "alpha"]].drop_duplicates().itertuples(index=False):
        direction = "higher" if alternative == "greater" else "lower"
        sides = "two-sided" if alternative == "two-sided" else f"one-sided, for a {direction} value in the treatment"
        yield f"Tests were {sides}, at a significance level of {alpha:g}."
    for correction in distinct(result, "correction"):
        if correction == "none":
            yield "No correction was made for multiple tests."
        else:
            yield f"Each table's p-values were corrected for multiple tests by the {CORRECTIONS[correction]} method."
    for margin in distinct(result, "margin"):
        yield (
            f"A change was considered negligible if its interval, and that of the change in the mean, lay within "
            f"±{level(margin)}."
        )


def findings(result: pd.DataFrame, labels: Labels) -> Iterator[Finding]:
    """Describe each metric and pair of arms separately. If there are many, give only the main finding of each."""
    groups = [rows for _, rows in result.groupby(["metric", "baseline", "treatment"], sort=False, dropna=False)]
    change = change_column(result)
    if len(groups) > MOST_FINDINGS:
        is_significant = result["significant"].astype(bool)
        groups = sorted(groups, key=lambda rows: rows["p"].fillna(1).min())[: MOST_FINDINGS - 1]
        text = (
            f"Of {counted(result['p'].count(), 'tested comparison')}, {is_significant.sum():,} "
            f"{'is' if is_significant.sum() == 1 else 'are'} {_significant(result)}. The arms with the smallest "
            "p-values are described below."
        )
        yield Finding(text, result.index[is_significant].tolist(), [_p_column(result)])
    of_groups = [
        [_one_row(rows, labels, change, is_alone=len(result) == 1)]
        if len(rows) == 1
        else list(_several_rows(rows, labels, change))
        for rows in groups
    ]
    has_room = sum(map(len, of_groups)) <= MOST_FINDINGS
    for of_group in of_groups:
        yield from of_group if has_room else of_group[:1]


def overall_findings(result: pd.DataFrame, labels: Labels) -> Iterator[Finding]:
    """A finding for each of the first rows of `overall`."""
    shown = len(result) if len(result) <= MOST_FINDINGS else MOST_FINDINGS - 1
    for position in range(shown):
        row = result.iloc[[position]]
        first = row.iloc[0]
        is_significant = first["p"] <= 1 - first["confidence"]
        outcome = f"is {'' if is_significant else 'not '}statistically significant"
        yield _describe_row(row, labels, change_column(result), outcome, pools_models=first["models"] > 1)
    if shown < len(result):
        text = f"The table has {counted(len(result) - shown, 'more row')}."
        yield Finding(text, result.index[shown:].tolist(), [change_column(result)])


def _p_column(rows: pd.DataFrame) -> str:
    return "p" if constant(rows, "correction") in ("none", None) else "p_adjusted"


def _significant(rows: pd.DataFrame, is_alone: bool = False) -> str:
    """Such as "statistically significant at the 0.05 level after the Holm correction"."""
    correction = rows["correction"].iloc[0]
    uncorrected = "" if is_alone else ", with no correction for multiple tests"
    corrected = uncorrected if correction == "none" else f" after the {CORRECTIONS[correction]} correction"
    return f"statistically significant{at_alpha(rows)}{corrected}"


def what_changed(row: pd.DataFrame, labels: Labels, where: str = "") -> str:
    """Describe one row, as in "the pass rate went from 81.0% in old to 91.0% in new, a change of +10.0 points"."""
    first = row.iloc[0]
    name, statistic = metric_name(first["metric"], labels), first["statistic"]
    baseline, treatment = _arm_names(row, labels)
    if statistic == "rate":
        what = f"the {name}" if first["metric"] == "passed" else f"the rate of {name}"
        old, new = percent(first["estimate_baseline"]), percent(first["estimate_treatment"])
    else:
        is_typical = statistic == "geometric mean" and first["tasks"] > 1
        what = f"the {name} of a typical task" if is_typical else f"the {statistic} {name}"
        values = (first["estimate_baseline"], first["estimate_treatment"])
        old, new = (amount(value, first["metric"]).removesuffix(f" {name}") for value in values)
    column = "difference" if pd.isna(first["change"]) else change_column(row)
    size = in_words(with_interval(row, 0, column))
    return f"{what}{where} went from {old} in {baseline} to {new} in {treatment}, a change of {size}"


def caveats(rows: pd.DataFrame, labels: Labels, names_rows: bool = False) -> str:
    """Sentences to append to a finding whose rows depend on lost runs or on caps, or else an empty string.

    The rows must all be of one metric and one pair of arms. With `names_rows`, the sentences say which rows they mean.
    """
    return lost_runs_caveat(rows, labels) + caps_caveat(rows, labels, names_rows or len(rows) > 1)


def lost_runs_caveat(rows: pd.DataFrame, labels: Labels) -> str:
    """A sentence to append to a finding if its conclusion depends on lost runs, or else an empty string."""
    if not has_any(rows, "depends_on_lost_runs"):
        return ""
    fragile = rows[rows["depends_on_lost_runs"].astype(bool)]
    baseline, treatment = _arm_names(fragile, labels)
    where = f" for {some_of(cell_names(fragile, by_of(rows), labels))}" if len(rows) > 1 else ""
    old, new = (int(fragile[f"n_lost_{arm}"].sum()) for arm in ("baseline", "treatment"))
    return (
        f" However, {treatment} lost {counted(new, 'run')} to errors{where} and {baseline} lost {old or 'none'}, "
        f"and the conclusion changes if each lost run is counted as {assumed_value(fragile['metric'].iloc[0])}."
    )


def caps_caveat(rows: pd.DataFrame, labels: Labels, names_rows: bool = False) -> str:
    """A sentence to append to a finding if caps may account for much of a difference in pass rates, or else nothing."""
    due = rows[is_due_to_caps(rows)]
    if due.empty:
        return ""
    names = cell_names(due, by_of(rows), labels) if names_rows or len(due) > 1 else [""]
    return f" {capped_difference_sentence(due, names, *_arm_names(due, labels))}"


def _arm_names(rows: pd.DataFrame, labels: Labels) -> tuple[str, str]:
    return label(rows["baseline"].iloc[0], labels), label(rows["treatment"].iloc[0], labels)


def _one_row(row: pd.DataFrame, labels: Labels, change: str, is_alone: bool) -> Finding:
    first = row.iloc[0]
    outcome = f"is {'' if first['significant'] else 'not '}{_significant(row, is_alone)}"
    if first["p_min"] > first["alpha"] and first["difference"] != 0:
        outcome = f"is inconclusive, because no change could be significant{at_alpha(row)} with so few runs"
    if first["verdict"] == "within":
        outcome += f", and its whole interval lies within the margin of ±{level(first['margin'])}"
    return _describe_row(row, labels, change, outcome)


def _describe_row(row: pd.DataFrame, labels: Labels, change: str, outcome: str, pools_models: bool = False) -> Finding:
    first, (baseline, treatment) = row.iloc[0], _arm_names(row, labels)
    where = f" for {cell_names(row, by_of(row), labels)[0]}" if by_of(row) else ""
    if first["tasks"] == 0:
        text = (
            f"The arms {treatment} and {baseline} could not be compared{where}, as they have no usable runs in common."
        )
        return Finding(text, row.index.tolist(), ["n_baseline"])
    where += ", over all models," if pools_models else ""
    outcome = "could not be tested" if pd.isna(first["p"]) else outcome
    text = with_design(row, labels, f"{what_changed(row, labels, where)}. This change {outcome}.")
    columns = ["estimate_baseline", "estimate_treatment", change]
    if first["tasks_unpaired"] > 0:
        text += f" It covers only the {counted(first['tasks'], 'task')} that both arms ran."
        columns.append("tasks")
    return Finding(text + caveats(row, labels), row.index.tolist(), columns)


def _several_rows(rows: pd.DataFrame, labels: Labels, change: str) -> Iterator[Finding]:
    """One finding each for the comparisons that changed, are negligible, are inconclusive and were not tested."""
    by, first = by_of(rows), rows.iloc[0]
    rows = rows.sort_values("effect", key=abs, ascending=False, na_position="first", kind="stable")
    is_significant, is_flat = rows["significant"].astype(bool), rows["verdict"].eq("within").fillna(False).astype(bool)
    changed, small = rows[is_significant & ~is_flat], rows[is_significant & is_flat]
    undecided, untested = rows[~is_significant & ~is_flat & rows["p"].notna()], rows[rows["p"].isna() & ~is_flat]
    baseline, treatment = _arm_names(rows, labels)
    name, significant, margin = metric_name(first["metric"], labels), _significant(rows), level(first["margin"])

    def named(some: pd.DataFrame) -> str:
        write = points if first["statistic"] == "rate" else signed_percent
        sizes = [
            f"{quantity(size, signed=True)} from 0" if is_from_zero else in_words(write(size))
            for size, is_from_zero in zip(some["effect"], changes_from_zero(some), strict=True)
        ]
        return some_of([f"{row} ({size})" for row, size in zip(cell_names(some, by, labels), sizes, strict=True)])

    def finding(text: str, some: pd.DataFrame) -> Finding:
        return Finding(text + caveats(some, labels, names_rows=True), some.index.tolist(), [change])

    def share(some: pd.DataFrame) -> str:
        return f"In {'each' if len(some) == len(rows) else f'{len(some):,}'} of the {len(rows):,} comparisons"

    tested = rows.drop(untested.index)
    none = f"none of the {len(tested):,} comparisons" if untested.empty and len(rows) > 2 else "no tested comparison"
    if len(changed):
        # A rank test can be significant while the medians are equal, and then the test gives the direction.
        direction = changed["difference"].where(changed["difference"] != 0, changed["rank_biserial"])
        sides = {"higher": changed[direction > 0], "lower": changed[direction <= 0]}
        parts = [(side, named(some)) for side, some in sides.items() if len(some)]
        others = "".join(f", and {side} for {names}" for side, names in parts[1:])
        what = f"{name} were" if name.endswith("s") else f"{name} was"
        clause = f"the {what} {parts[0][0]} in {treatment} than in {baseline} for {parts[0][1]}{others}."
        text = with_design(rows, labels, clause)
        yield finding(
            f"{text} {'Each of these changes' if len(changed) > 1 else 'This change'} is {significant}.", changed
        )
    elif len(small):
        corrected = ", after the correction for multiple tests" if (tested["p_adjusted"] > tested["p"]).any() else ""
        clause = (
            f"{none} shows a difference in {name} between {treatment} and {baseline} that is both statistically "
            f"significant and larger than {margin}{corrected}."
        )
        yield Finding(with_design(rows, labels, clause), tested.index.tolist(), [change])
    elif len(tested):
        clause = f"{none} shows a difference in {name} between {treatment} and {baseline} that is {significant}."
        text = with_design(rows, labels, clause)
        if (tested["p_min"] > tested["alpha"]).all() and (tested["difference"] != 0).any():
            text += " However, these runs are too few, or too often tied, for any change to be significant."
        if is_flat.any():
            yield Finding(text, tested.index.tolist(), [change])
        else:
            differing = undecided[undecided["effect"] != 0]
            yield finding(text + (f" The estimates are: {named(differing)}." if len(differing) else ""), tested)
            undecided = undecided.iloc[:0]

    if is_flat.any():
        text = f"{share(rows[is_flat])}, the change in {name} is negligible, with its whole interval within ±{margin}: "
        text += f"{named(rows[is_flat])}."
        if len(small):
            text += f" For {some_of(cell_names(small, by, labels))}, this small change is statistically significant."
        yield finding(text, rows[is_flat])
    if len(undecided):
        text = f"{share(undecided)}, the result is inconclusive, as the change in {name} is not {significant}: "
        yield finding(f"{text}{named(undecided)}.", undecided)
    if len(untested):
        text = f"{share(untested)} of {treatment} with {baseline}, the change in {name} could not be tested: "
        yield Finding(f"{text}{some_of(cell_names(untested, by, labels))}.", untested.index.tolist(), ["n_baseline"])
