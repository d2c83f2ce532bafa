"""From two arms to the columns of a comparison: estimates, tests and verdicts."""

import numpy as np
from numpy.typing import NDArray

from webmcp_stats.analysis.shared.cells import Columns
from webmcp_stats.analysis.shared.choices import Choices
from webmcp_stats.analysis.shared.comparison_notes import cell_notes, describe_methods
from webmcp_stats.analysis.shared.pairing import Selected
from webmcp_stats.analysis.shared.runs import Runs
from webmcp_stats.render.disruptions import disrupted
from webmcp_stats.stats.bootstrap import MOST_ENUMERATED
from webmcp_stats.stats.contrast import Contrast
from webmcp_stats.stats.effects import ROUNDING, relative_change
from webmcp_stats.stats.intervals import Interval
from webmcp_stats.stats.paired import MOST_UNITS_RESAMPLED
from webmcp_stats.stats.samples import Bools, Floats

_FEWEST_RUNS_FOR_A_VERDICT = 3


def cell_columns(selected: Selected, contrast: Contrast, choices: Choices) -> Columns:
    """Each cell's figures before any correction. Its verdict still assumes that the cell is significant."""
    runs, (baseline, treatment) = selected.runs, contrast.samples
    effect, means = contrast.effect, contrast.mean_effect
    p, shift = effect.tails.p(choices.alternative), contrast.median_shift
    differences, is_pooled = contrast.task_differences, (contrast.tasks > 1) & ~selected.by_stratum
    difference = effect.treatment - effect.baseline
    columns = {
        "n_baseline": baseline.sizes,
        "n_treatment": treatment.sizes,
        "n_excluded": runs.cells.tally(~selected.kept),
        "n_unpaired": runs.cells.tally(selected.unpaired),
        **_count_by_arm("n_lost", runs, selected.measured.lost & ~selected.measured.kept),
        **_count_by_arm("n_limited", runs, runs.is_limited & selected.kept),
        **_count_by_arm("n_disrupted", runs, disrupted(runs.frame) & selected.kept),
        "tasks": np.where(selected.by_stratum, 1, contrast.tasks),
        "tasks_unpaired": selected.tasks_unpaired,
        "tasks_lower": np.where(is_pooled, differences.total(differences.values < 0), difference < 0).astype(int),
        "tasks_higher": np.where(is_pooled, differences.total(differences.values > 0), difference > 0).astype(int),
        "statistic": contrast.estimated,
        "estimate_baseline": effect.baseline,
        "estimate_treatment": effect.treatment,
        "difference": difference,
        "difference_low": effect.difference.low,
        "difference_high": effect.difference.high,
        "difference_confidence": np.where(np.isnan(shift.level), choices.how.confidence, shift.level),
        **_change_columns("change", effect.baseline, effect.treatment, effect.change),
        "change_confidence": np.where(np.isnan(shift.level), choices.how.confidence, shift.level),
        "median_baseline": baseline.median(),
        "median_treatment": treatment.median(),
        "mean_baseline": means.baseline,
        "mean_treatment": means.treatment,
        **_change_columns("mean_change", means.baseline, means.treatment, means.change),
        "test_name": _test_names(contrast),
        "u": contrast.rank_test.statistic,
        "rank_biserial": contrast.rank_biserial,
        "p": p,
        "p_min": np.minimum(contrast.rank_test.least.p(choices.alternative), p),
        "verdict": verdicts(contrast, choices.margin),
    }
    is_absolute = contrast.is_binary | np.isnan(columns["change"])
    for end in ("", "_low", "_high", "_confidence"):
        columns[f"effect{end}"] = np.where(is_absolute, columns[f"difference{end}"], columns[f"change{end}"])
    is_sampled = _is_sampled(contrast)
    columns["resamples"] = np.where(is_sampled, choices.how.resamples, np.nan)
    columns["resampling_seed"] = np.where(is_sampled, choices.how.seed, np.nan)
    columns["method"] = describe_methods(selected, contrast, columns, choices)
    return columns | {"notes": cell_notes(selected, contrast, columns, choices).column}


def _count_by_arm(name: str, runs: Runs, rows: Bools) -> Columns:
    baseline, treatment = (runs.cells.tally(rows & (runs.arm == arm)) for arm in (0, 1))
    return {f"{name}_baseline": baseline, f"{name}_treatment": treatment}


def _change_columns(name: str, baseline: Floats, treatment: Floats, ends: Interval) -> Columns:
    change = relative_change(baseline, treatment)
    is_defined = np.isfinite(change)
    values = {name: change, f"{name}_low": ends.low, f"{name}_high": ends.high}
    return {column: np.where(is_defined, each, np.nan) for column, each in values.items()}


def verdicts(contrast: Contrast, margin: float | None) -> NDArray[np.object_]:
    """Where each change's interval lies against the margin. To be within it, the mean's interval must be too."""
    if margin is None:
        return np.full(len(contrast.tasks), None, dtype=object)
    effect, edge = contrast.effect, margin * (1 + ROUNDING)
    change, (baseline, treatment) = relative_change(effect.baseline, effect.treatment), contrast.samples
    is_unsound = ~np.isfinite(change) | (np.minimum(baseline.sizes, treatment.sizes) < _FEWEST_RUNS_FOR_A_VERDICT)
    is_unsound |= contrast.breaks_rank_test | (contrast.mixes_tasks_unevenly & (change * contrast.rank_biserial <= 0))
    interval, mean_interval = contrast.changes_for_verdicts
    is_within = np.all([np.abs(end) <= edge for end in (*interval, *mean_interval)], axis=0)
    cases = [is_unsound, is_within, interval.low > edge, interval.high < -edge]
    return np.select(cases, ["inconclusive", "within", "higher", "lower"], "inconclusive").astype(object)


def given_significance(verdict: NDArray[np.object_], is_significant: Bools) -> NDArray[np.object_]:
    """Only a significant change can be called higher or lower."""
    return np.where(((verdict == "higher") | (verdict == "lower")) & ~is_significant, "inconclusive", verdict)


def _is_sampled(contrast: Contrast) -> Bools:
    """The cells in which some figure depends on the seed."""
    shift, units = contrast.median_shift, contrast.task_values[0].units.counts
    of_means = (units > MOST_ENUMERATED) & (units <= MOST_UNITS_RESAMPLED) & contrast.takes_logs
    of_test = ~contrast.rank_test.is_exact & (contrast.statistic == "mean") & (not contrast.is_binary)
    return of_means | of_test | (~np.isnan(shift.level) & ~shift.is_enumerated)


def _test_names(contrast: Contrast) -> NDArray[np.object_]:
    is_mean = contrast.statistic == "mean" and not contrast.is_binary
    of_runs = "fisher" if contrast.is_binary else "permutation" if is_mean else "mann-whitney"
    names = np.array(
        [None, of_runs, "bootstrap-t" if is_mean and contrast.takes_logs else contrast.pooled_test], dtype=object
    )
    return names[np.minimum(contrast.tasks, 2)]
