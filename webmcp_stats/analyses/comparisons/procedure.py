"""The procedure that every comparison follows: from two arms to estimates, tests, verdicts and notes."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from webmcp_stats.errors import OptionError, check_choice
from webmcp_stats.results.cells import Notes, ResultColumns, describe_kinds, result_table, stack
from webmcp_stats.results.disruptions import disrupted
from webmcp_stats.results.inclusion import Include
from webmcp_stats.results.option_checks import check_fraction, how_drawn
from webmcp_stats.results.pairing import CellBatch, Selected
from webmcp_stats.results.runs import Runs, note_few_units, note_zeros
from webmcp_stats.stats.bootstrap import MOST_ENUMERATED, Resampling
from webmcp_stats.stats.contrast import Contrast, PooledTest, Statistic
from webmcp_stats.stats.corrections import Correction, Tests, fewest_runs
from webmcp_stats.stats.effects import ROUNDING, relative_change
from webmcp_stats.stats.intervals import Interval
from webmcp_stats.stats.paired import MOST_UNITS_RESAMPLED
from webmcp_stats.stats.ranks import SMALLEST_P, Alternative
from webmcp_stats.stats.samples import Bools, Floats
from webmcp_stats.wording import counted


@dataclass(frozen=True)
class Choices:
    """Everything about a comparison that is the analyst's choice."""

    include: Include
    statistic: Statistic
    cluster: str | None
    how: Resampling
    alternative: Alternative = "two-sided"
    correction: Correction = "none"
    alpha: float = 0.05
    margin: float | None = None
    test: PooledTest = "paired-t"

    @property
    def under(self) -> str:
        return "" if self.correction == "none" else f" under {self.correction}"

    def __post_init__(self) -> None:
        check_choice("statistic", self.statistic, get_args(Statistic))
        check_choice("alternative", self.alternative, get_args(Alternative))
        check_choice("correction", self.correction, get_args(Correction))
        check_choice("test", self.test, get_args(PooledTest))
        check_fraction("alpha", self.alpha, 0.05)
        if self.margin is not None:
            check_fraction("margin", self.margin, 0.04)
        if self.test != "paired-t" and (self.statistic == "mean" or self.cluster is not None):
            option = "statistic='mean'" if self.statistic == "mean" else "`cluster`"
            raise OptionError(f"The {self.test} test cannot be used with {option}. Leave `test` at its default.")

    def contrast(self, selected: Selected) -> Contrast:
        measured = selected.measured
        return Contrast(selected.arms, self.statistic, measured.is_binary, measured.takes_logs, self.test, self.how)


# A table prints a remark that has one of these lists only if it shows one of those columns.
CHANGES = "difference, change, effect"
OF_THE_TEST = "(p, p_adjusted, significant)"
_FEW_UNITS_FOR_A_TOTAL = 20


def describe_methods(
    selected: Selected, contrast: Contrast, columns: ResultColumns, choices: Choices
) -> NDArray[np.object_]:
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


def cell_notes(selected: Selected, contrast: Contrast, columns: ResultColumns, choices: Choices) -> Notes:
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


_FEWEST_RUNS_FOR_A_VERDICT = 3


def cell_columns(selected: Selected, contrast: Contrast, choices: Choices) -> ResultColumns:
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


def _count_by_arm(name: str, runs: Runs, rows: Bools) -> ResultColumns:
    baseline, treatment = (runs.cells.tally(rows & (runs.arm == arm)) for arm in (0, 1))
    return {f"{name}_baseline": baseline, f"{name}_treatment": treatment}


def _change_columns(name: str, baseline: Floats, treatment: Floats, ends: Interval) -> ResultColumns:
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


_LAST_COLUMNS = ("verdict", "method", "notes")


class Family(NamedTuple):
    """Batches of cells, one after another, tested but not yet corrected. Each batch begins at one of `starts`."""

    keys: pd.DataFrame
    names: ResultColumns
    columns: ResultColumns
    contrasts: Sequence[Contrast | None]
    starts: Sequence[int]

    @classmethod
    def of(cls, batches: Iterable[CellBatch], choices: Choices, keeps_contrasts: bool = True) -> "Family":
        """Contrasts hold their runs, so with many arms they are kept only for a correction that needs them."""
        keys, names, parts, contrasts, starts = [], [], [], [], [0]
        for batch in batches:
            contrast, cells = choices.contrast(batch.selected), batch.selected.runs.cells
            keys.append(cells.keys)
            names.append(batch.names)
            parts.append(cell_columns(batch.selected, contrast, choices))
            contrasts.append(contrast if keeps_contrasts else None)
            starts.append(starts[-1] + cells.size)
        return cls(stack(keys), _joined(names), _joined(parts), contrasts, starts)

    def table(self, columns: ResultColumns, choices: Choices) -> pd.DataFrame:
        """Put the cells, the metric, the arms and the settings before some columns."""
        settings = {"include": choices.include, "clustered_by": choices.cluster or np.nan}
        return result_table(self.keys, {**self.names, **settings, **columns})

    def corrected(self, choices: Choices, among: "Family | None" = None) -> tuple[ResultColumns, Floats]:
        """The finished columns, and the smallest adjusted p that any outcome could have given each cell.

        With `among`, each cell is corrected as if it alone took its place in that family.
        """
        tests, correction, alpha = self._tests(choices), choices.correction, choices.alpha
        if among is None:
            adjusted = tests.adjusted(correction)
        else:
            adjusted = tests.each_adjusted_among(among._tests(choices), correction)
        best = np.minimum(tests._replace(p=tests.p_min).adjusted(correction), adjusted)
        adjusted, best = (np.where(np.abs(each / alpha - 1) < ROUNDING, alpha, each) for each in (adjusted, best))

        is_significant = adjusted <= alpha
        columns = {name: values for name, values in self.columns.items() if name not in _LAST_COLUMNS}
        columns |= {
            "p_adjusted": adjusted,
            "correction": correction,
            "significant": is_significant,
            "verdict": given_significance(self.columns["verdict"], is_significant),
            "method": self.columns["method"],
            "notes": self._notes(is_significant, best > alpha, choices).column,
        }
        return columns, best

    def _tests(self, choices: Choices) -> Tests:
        def null_of(row: int) -> Floats | None:
            batch = bisect_right(self.starts, row) - 1
            contrast = self.contrasts[batch]
            return None if contrast is None else contrast.null(row - self.starts[batch])

        return Tests(self.columns["p"], self.columns["p_min"], null_of, choices.alternative)

    def _notes(self, is_significant: Bools, is_hopeless: Bools, choices: Choices) -> Notes:
        columns, notes = self.columns, Notes.after(self.columns["notes"])
        is_tested = ~np.isnan(columns["p"])
        if is_hopeless.any():
            least = fewest_runs(int(is_tested.sum()), choices.correction, choices.alpha, choices.alternative)
            runs = np.minimum(columns["n_baseline"], columns["n_treatment"])
            cause = np.select(
                [columns["p_min"] == 1, columns["tasks"] > 1, runs < least],
                ["too few runs differ", "too few tasks differ", f"equal arms need at least {least} runs per arm"],
                "too many runs are tied",
            )
            notes.add_each(is_hopeless, f"cannot reach significance{choices.under}: {{}} {OF_THE_TEST}".format, cause)
        holds_zero = (columns["difference_low"] <= 0) & (columns["difference_high"] >= 0)
        is_separate = ~np.isin(columns["test_name"], ["paired-t", "bootstrap-t"])
        notes.add(
            is_significant & holds_zero & is_separate,
            f"significant although the interval holds 0, as the two come from different methods {OF_THE_TEST}",
        )
        is_uncorrected = choices.correction == "none" and is_tested.sum() > 1
        notes.add(is_uncorrected & is_tested, f"p is not corrected for multiple tests {OF_THE_TEST}")
        return notes


def _joined(parts: Sequence[ResultColumns]) -> ResultColumns:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
