"""Measure how much of a difference in pass rates may come from runs that failed at a cap on turns, time or tokens.

A run that a cap stopped might have passed under a higher cap, so that part of the difference may depend on the caps
that the experimenter chose.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from webmcp_stats.results.cells import Notes, ResultColumns
from webmcp_stats.results.declaration import Field, Finding
from webmcp_stats.results.pairing import Selected
from webmcp_stats.results.rounding import points
from webmcp_stats.results.runs import Measured, Runs
from webmcp_stats.stats.contrast import Contrast
from webmcp_stats.stats.effects import ROUNDING
from webmcp_stats.stats.samples import Bools, Floats, Ints, divide
from webmcp_stats.wording import listed, some_of

_NOTABLE_SHARE = 1 / 3
_MOST_DESCRIBED = 2

CAPPED_FAILURES = {
    "n_failed_baseline": Field("Baseline failures"),
    "n_failed_treatment": Field("Treatment failures"),
    "n_failed_at_limit_baseline": Field("Capped baseline failures"),
    "n_failed_at_limit_treatment": Field("Capped treatment failures"),
    "difference_from_limits": Field(
        "From capped failures", "This is the part of the difference that comes from runs that failed at a cap.", points
    ),
}
CAPPED_FAILURES_OF_ROWS = {
    "n_failed": Field("Failed"),
    "n_failed_at_limit": Field(
        "Capped failures",
        "“Capped failures” counts the failed runs that a cap on turns, time or tokens stopped, out of all failed runs.",
        out_of="n_failed",
    ),
    "may_trail_by_limits": Field("Caps may explain the gap"),
}


def capped_failure_columns(selected: Selected, contrast: Contrast) -> ResultColumns:
    """Count each arm's failures, and those at a cap. The columns are empty unless the metric is `passed`."""
    runs = selected.runs
    if selected.measured.metric != "passed":
        return {name: np.full(runs.cells.size, np.nan) for name in CAPPED_FAILURES}
    failed = selected.kept & (selected.measured.values == 0)
    failed_at_cap = failed & runs.is_limited
    columns: ResultColumns = {
        f"{name}_{role}": runs.cells.tally(rows & (runs.arm == arm))
        for name, rows in (("n_failed", failed), ("n_failed_at_limit", failed_at_cap))
        for arm, role in enumerate(("baseline", "treatment"))
    }
    from_limits = np.where(contrast.tasks > 0, 0.0, np.nan)
    if failed_at_cap.any():
        # The same estimator as for the pass rates, so that both differences weight the tasks in the same way.
        rates = replace(contrast, arms=contrast.arms._replace(values=failed_at_cap[selected.kept].astype(float))).effect
        from_limits = rates.baseline - rates.treatment
    return columns | {"difference_from_limits": from_limits}


def is_due_to_caps(columns: Any) -> Bools:
    """Mark the rows of a result in which failures at a cap account for at least a third of the difference."""
    from_limits, difference = (np.asarray(columns[name], float) for name in ("difference_from_limits", "difference"))
    is_due: Bools = (np.abs(difference) > ROUNDING) & (divide(from_limits, difference) >= _NOTABLE_SHARE - ROUNDING)
    return is_due


def note_capped_failures(notes: Notes, columns: ResultColumns) -> None:
    """Add a note to each row in which caps may account for much of the difference."""
    names = [*CAPPED_FAILURES, "difference"]

    def describe(*values: float) -> str:
        row = dict(zip(names, values, strict=True))
        arm = "the baseline" if row["difference"] > 0 else "the treatment"
        return f"{_describe_worse_arm(row, arm)}, so caps may account for much of the difference"

    notes.add_each(is_due_to_caps(columns), describe, *(columns[name] for name in names))


def capped_difference_sentence(due: pd.DataFrame, names: Sequence[str], baseline: str, treatment: str) -> str:
    """Describe the rows of a comparison that `is_due_to_caps` marks. A single row's name may be empty."""
    details = [
        (name and f"for {name}, ") + _describe_worse_arm(row, baseline if row["difference"] > 0 else treatment)
        for name, row in zip(names, due.to_dict("records"), strict=True)
    ]
    return _sentence(f" for {some_of(names)}" if len(details) > _MOST_DESCRIBED else f": {listed(details, '; ')}")


def capped_gap_columns(
    runs: Runs, measured: Measured, rate_of: Callable[[Floats], Floats], group: Ints
) -> ResultColumns:
    """For a table with a pass rate in each row, count the failures at a cap and note where they may explain a gap.

    `rate_of` estimates each row's rate from a 0 or 1 for each run. Rows are compared only within their `group`.
    """
    failed = measured.kept & (measured.values == 0)
    failed_at_cap = failed & runs.is_limited
    may_trail = np.zeros(runs.cells.size, bool)
    if failed_at_cap.any():
        may_trail = _may_trail_by_caps(rate_of(measured.values), rate_of(failed_at_cap.astype(float)), group)
    measured.notes.add(
        may_trail,
        "caps may account for much of the difference between this pass rate and a higher one, because a capped run "
        "might have gone on to pass",
    )
    counts = {"n_failed": runs.cells.tally(failed), "n_failed_at_limit": runs.cells.tally(failed_at_cap)}
    return counts | {"may_trail_by_limits": may_trail}


def _may_trail_by_caps(rate: Floats, capped_rate: Floats, group: Ints) -> Bools:
    """Mark the rows for which `is_due_to_caps` would hold against some row of their group that has a higher rate.

    Of the higher rows, it holds most easily against the one with the least `capped_rate + rate * _NOTABLE_SHARE`. A
    running minimum finds that row without comparing every pair.
    """
    rows = pd.DataFrame({"group": group, "rate": rate.round(12), "level": capped_rate + rate * _NOTABLE_SHARE}).dropna()
    of_rates = rows.groupby(["group", "rate"])["level"].min().iloc[::-1]
    of_higher = of_rates.groupby("group").cummin().groupby("group").shift().rename("of_higher")
    rows = rows.join(of_higher, on=["group", "rate"])
    return (rows["level"] >= rows["of_higher"] - ROUNDING).reindex(range(len(rate)), fill_value=False).to_numpy(bool)


def capped_column(result: pd.DataFrame) -> str:
    """The column with which a table counts its capped runs: the failures among them, if a note refers to those."""
    return (
        "n_failed_at_limit" if "may_trail_by_limits" in result and result["may_trail_by_limits"].any() else "n_limited"
    )


def capped_gap_findings(rows: pd.DataFrame, names: Sequence[str]) -> Iterator[Finding]:
    """A finding on the rows that `capped_gap_columns` marked, if there are any. `names` has a name for every row."""
    if len(rows) < 2 or capped_column(rows) == "n_limited":
        return
    is_marked = rows["may_trail_by_limits"].to_numpy(bool)
    marked, names = rows[is_marked], np.array(names, object)[is_marked].tolist()
    details = list(map(_describe_counts, marked["n_failed_at_limit"], marked["n_failed"], names))
    if len(details) > _MOST_DESCRIBED:
        details = [f"the table's notes mark the {len(details):,} rows that are affected"]
    text = _sentence(f" between some of these pass rates: {listed(details, '; ')}")
    yield Finding(text, marked.index.tolist(), ["n_failed_at_limit"])


def _sentence(ending: str) -> str:
    return (
        f"Caps on turns, time or tokens may account for much of the difference{ending}. The data cannot show whether "
        "the capped runs would have passed without a cap."
    )


def _describe_worse_arm(row: Mapping[Any, Any], name: str) -> str:
    role = "baseline" if row["difference"] > 0 else "treatment"
    return _describe_counts(int(row[f"n_failed_at_limit_{role}"]), int(row[f"n_failed_{role}"]), name)


def _describe_counts(capped: int, failed: int, name: str) -> str:
    """Such as "27 of the 28 failed runs in old were stopped by a cap"."""
    runs = f"{capped:,} of the {failed:,} failed runs" if failed > 1 else "the only failed run"
    return f"{runs} in {name} {'was' if capped == 1 else 'were'} stopped by a cap"
