"""The `method` and `notes` of each row of a comparison."""

import numpy as np
from numpy.typing import NDArray

from webmcp_stats.analysis.shared.cells import Columns, Notes, describe_kinds
from webmcp_stats.analysis.shared.choices import Choices
from webmcp_stats.analysis.shared.options import how_drawn
from webmcp_stats.analysis.shared.pairing import Selected
from webmcp_stats.analysis.shared.runs import note_few_units, note_zeros
from webmcp_stats.stats.bootstrap import MOST_ENUMERATED
from webmcp_stats.stats.contrast import Contrast
from webmcp_stats.stats.paired import MOST_UNITS_RESAMPLED
from webmcp_stats.stats.ranks import SMALLEST_P
from webmcp_stats.wording import counted

# A table prints a remark that has one of these lists only if it shows one of those columns.
CHANGES = "difference, change, effect"
OF_THE_TEST = "(p, p_adjusted, significant)"
_FEW_UNITS_FOR_A_TOTAL = 20


def describe_methods(selected: Selected, contrast: Contrast, columns: Columns, choices: Choices) -> NDArray[np.object_]:
    how, is_binary = choices.how, contrast.is_binary
    sides = "" if choices.alternative == "two-sided" else f", one-sided ({choices.alternative})"
    welch = "Welch's interval, widened for skew" if contrast.takes_logs else "Welch's interval"

    def of_runs(test: str, is_exact: bool, is_enumerated: bool) -> str:
        if test == "fisher":
            return f"Fisher's exact test{sides} {OF_THE_TEST}; {CHANGES}: Wilson-based intervals"
        if test == "permutation":
            drawn = "" if is_exact else f" ({how_drawn(False, how)})"
            name = f"{'exact' if is_exact else 'Monte Carlo'} permutation test of means{drawn}{sides}"
            return f"{name} {OF_THE_TEST}; {CHANGES}, mean_change: {welch}"
        name = f"{'exact' if is_exact else 'normal approximation to the'} Mann-Whitney test{sides}"
        medians = f"percentile bootstrap of medians ({how_drawn(is_enumerated, how)})"
        return f"{name} {OF_THE_TEST}; {CHANGES}: {medians}; mean_change: {welch}"

    def of_tasks(test: str, is_exact: bool, is_enumerated: bool, statistic: str, by_stratum: bool, units: int) -> str:
        part = " and ".join(selected.runs.mixed) if by_stratum else "task"
        unit = f"the {part if by_stratum else choices.cluster or part} as the unit"
        totals = f"bootstrap-t ({how_drawn(units <= MOST_ENUMERATED, how)})"
        totals = totals if units <= MOST_UNITS_RESAMPLED else "Student's t"
        of_mean = f"; mean_change: {totals} of the log ratio" if contrast.takes_logs else ""
        if test == "bootstrap-t":
            return f"paired {totals} on each {part}'s mean, {unit}{sides}"
        if test == "paired-t":
            value = {"geometric mean": "mean log", "mean": "mean", "rate": "rate"}[statistic]
            adjusted = ", with a small-sample adjustment" if is_binary else ""
            return f"paired t on each {part}'s {value}{adjusted}, {unit}{sides}{of_mean}"
        name = f"signed-rank test on per-task {statistic}s, {unit}"
        name = name if test == "signed-rank" else "stratified Mann-Whitney test within tasks"
        medians = f"expanded percentile bootstrap of medians over tasks ({how_drawn(is_enumerated, how)})"
        intervals = f"{CHANGES}: {'Wilson-based intervals' if is_binary else medians}"
        exactness = "exact" if is_exact else "normal approximation to the"
        return f"{exactness} {name}{sides} {OF_THE_TEST}; {intervals}{of_mean}"

    methods = np.full(len(contrast.tasks), "not tested", dtype=object)
    kinds = columns["test_name"], contrast.rank_test.is_exact, contrast.median_shift.is_enumerated
    more_kinds = columns["statistic"], selected.by_stratum, contrast.task_values[0].units.counts
    methods[contrast.tasks == 1] = describe_kinds(of_runs, *(kind[contrast.tasks == 1] for kind in kinds))
    methods[contrast.tasks > 1] = describe_kinds(of_tasks, *(kind[contrast.tasks > 1] for kind in kinds + more_kinds))
    return methods


def cell_notes(selected: Selected, contrast: Contrast, columns: Columns, choices: Choices) -> Notes:
    notes, (baseline, treatment) = Notes.after(selected.notes.column), contrast.samples
    notes.add(baseline.sizes == 0, "no baseline runs to compare")
    notes.add(treatment.sizes == 0, "no treatment runs to compare")
    notes.add(
        (contrast.tasks > 0) & np.isnan(columns["change"]),
        "the baseline is 0, so a relative change is undefined (change, effect)",
    )
    notes.add(
        columns["p"] == SMALLEST_P, f"p is smaller than a float can hold, and this is its upper bound {OF_THE_TEST}"
    )
    is_single = np.minimum(baseline.sizes, treatment.sizes) == 1
    notes.add(is_single, "an arm has one run, so its spread is unknown and the intervals say little")
    notes.add((baseline.sd() == 0) & (treatment.sd() == 0), "no variation observed")
    if contrast.takes_logs:
        limited = columns["n_limited_baseline"], columns["n_limited_treatment"]
        notes.add_each(limited[0] + limited[1] > 0, _describe_caps, *limited)
    if contrast.takes_logs and choices.statistic == "typical":
        note_zeros(notes, columns["statistic"], contrast.arms.values, contrast.arms.labels.cell)

    units = contrast.task_values[0].units.counts
    note_few_units(notes, units * ~selected.by_stratum, choices.cluster)
    notes.add(units == 1, "the tasks are all in one cluster, which gives no interval and no p")
    notes.add(
        2 * (contrast.task_values[0].units.freedom + 1) < units,
        "a few clusters hold most of the tasks, which makes the interval wide and the test weak",
    )
    is_short = (units > 1) & (units < _FEW_UNITS_FOR_A_TOTAL) & contrast.takes_logs
    scope = f"{CHANGES}, mean_change" if choices.statistic == "mean" else "mean_change"
    few = f"under {_FEW_UNITS_FOR_A_TOTAL} {'clusters' if choices.cluster else 'tasks'}"
    notes.add(is_short, f"{scope}: {few} can miss a costly one, so the interval can cover less than stated")
    notes.add(
        contrast.breaks_rank_test,
        f"there is no p, as the {choices.test} test does not hold its level on these uneven runs, but the default does",
    )
    if contrast.is_binary:
        uncut = contrast.changes_for_verdicts[0]
        is_cut = (contrast.effect.change.low > uncut.low) | (contrast.effect.change.high < uncut.high)
        notes.add(is_cut, f"the interval ends at 0 because the test rules out a difference of 0 ({CHANGES})")
    if choices.margin is not None:
        is_inside = np.maximum(np.abs(columns["change_low"]), np.abs(columns["change_high"])) <= choices.margin
        is_mean_outside = np.maximum(-columns["mean_change_low"], columns["mean_change_high"]) > choices.margin
        notes.add(is_inside & is_mean_outside, "verdict: the change is within the margin, but the mean's may not be")
    notes.add(
        contrast.mixes_tasks_unevenly, "the arms repeat the tasks unevenly, so the change partly reflects their mix"
    )
    return notes


def _describe_caps(baseline: int, treatment: int) -> str:
    runs = f"{counted(baseline, 'run')} of the baseline and {treatment:,} of the treatment"
    return f"a cap stopped {runs}, which hides some spending"
