"""Measure how much of a difference in pass rates comes from runs that failed at a cap on turns, time or tokens.

A run that a cap stopped might have passed under a higher cap, so that part of the difference depends on the caps
that the experimenter chose.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from webmcp_stats.results.cells import Notes, ResultColumns
from webmcp_stats.results.declaration import Field
from webmcp_stats.results.pairing import Selected
from webmcp_stats.results.rounding import points
from webmcp_stats.stats.contrast import Contrast
from webmcp_stats.stats.effects import ROUNDING
from webmcp_stats.stats.samples import Bools, divide

_NOTABLE_SHARE = 1 / 3

CAPPED_FAILURES = {
    "n_failed_baseline": Field("Failed, baseline"),
    "n_failed_treatment": Field("Failed, treatment"),
    "n_failed_at_limit_baseline": Field("Failed at a cap, baseline"),
    "n_failed_at_limit_treatment": Field("Failed at a cap, treatment"),
    "difference_from_limits": Field(
        "Due to caps", "Due to caps is the part of the difference that comes from runs that failed at a cap.", points
    ),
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
    """Add a note to each row in which caps account for much of the difference."""
    names = [*CAPPED_FAILURES, "difference"]

    def describe(*values: float) -> str:
        row = dict(zip(names, values, strict=True))
        arm = "the baseline" if row["difference"] > 0 else "the treatment"
        return f"caps account for much of the difference: {describe_capped_failures(row, arm)}"

    notes.add_each(is_due_to_caps(columns), describe, *(columns[name] for name in names))


def describe_capped_failures(row: Mapping[Any, Any], worse_arm: str) -> str:
    """Such as "27 of the 28 failed runs in old were stopped by a cap", of the arm with the lower pass rate."""
    role = "baseline" if row["difference"] > 0 else "treatment"
    capped, failed = int(row[f"n_failed_at_limit_{role}"]), int(row[f"n_failed_{role}"])
    runs = f"{capped:,} of the {failed:,} failed runs" if failed > 1 else "the only failed run"
    return f"{runs} in {worse_arm} {'was' if capped == 1 else 'were'} stopped by a cap"
