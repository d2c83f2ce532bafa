"""The procedure that every comparison follows: from two arms to estimates, tests, verdicts and notes."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from webmcp_stats.errors import OptionError, check_choice, warn
from webmcp_stats.results.capped_failures import capped_failure_columns, note_capped_failures
from webmcp_stats.results.cells import Notes, ResultColumns, describe_kinds, result_table, stack
from webmcp_stats.results.disruptions import disrupted
from webmcp_stats.results.inclusion import Include
from webmcp_stats.results.inputs import Data, Names
from webmcp_stats.results.option_checks import check_fraction, check_scope, check_whole, how_drawn
from webmcp_stats.results.pairing import CellBatch, Comparisons, Selected, Treatments
from webmcp_stats.results.runs import Runs, note_few_repeats, note_few_units, note_zeros, pooling_tasks
from webmcp_stats.results.shared_fields import CORRECTIONS
from webmcp_stats.stats.bootstrap import MOST_ENUMERATED, Resampling
from webmcp_stats.stats.contrast import Contrast, PooledTest, Scope, Statistic
from webmcp_stats.stats.corrections import Correction, Tests, fewest_runs
from webmcp_stats.stats.effects import ROUNDING, relative_change
from webmcp_stats.stats.fixed_tasks import COST_OF_AN_UNSEEN_RUN, FEWEST_REPEATS
from webmcp_stats.stats.intervals import Interval
from webmcp_stats.stats.paired import MOST_UNITS_RESAMPLED
from webmcp_stats.stats.ranks import SMALLEST_P, Alternative
from webmcp_stats.stats.samples import Bools, Floats
from webmcp_stats.stats.sequential import MOST_PLANNED_REPEATS, Look
from webmcp_stats.wording import counted


@dataclass(frozen=True)
class Choices:
    """Everything about a comparison that is the analyst's choice. `read_comparisons` fills in the `look`."""

    include: Include
    statistic: Statistic
    cluster: str | None
    how: Resampling
    alternative: Alternative = "two-sided"
    correction: Correction = "none"
    alpha: float = 0.05
    margin: float | None = None
    test: PooledTest = "paired-t"
    scope: Scope = "similar-tasks"
    weights: str | None = None
    planned_repeats: int | None = None
    look: Look | None = None

    @property
    def first_look(self) -> int:
        return FEWEST_REPEATS if self.scope == "these-tasks" else 1

    @property
    def under(self) -> str:
        return "" if self.correction == "none" else f" after the {CORRECTIONS[self.correction]} correction"

    def __post_init__(self) -> None:
        check_choice("statistic", self.statistic, get_args(Statistic))
        check_choice("alternative", self.alternative, get_args(Alternative))
        check_choice("correction", self.correction, get_args(Correction))
        check_choice("test", self.test, get_args(PooledTest))
        check_fraction("alpha", self.alpha, 0.05)
        if self.margin is not None:
            check_fraction("margin", self.margin, 0.04)
        check_scope(self.scope, self.cluster)
        if self.planned_repeats is not None:
            name = "With scope='these-tasks', planned_repeats" if self.first_look > 1 else "planned_repeats"
            check_whole(name, self.planned_repeats, self.first_look, MOST_PLANNED_REPEATS)
        needs_t = {
            "statistic='mean'": self.statistic == "mean",
            "`cluster`": self.cluster is not None,
            "scope='these-tasks'": self.scope == "these-tasks",
            "`weights`": self.weights is not None,
        }
        for option, is_given in needs_t.items():
            if is_given and self.test != "paired-t":
                raise OptionError(f"The {self.test} test cannot be used with {option}. Leave `test` at its default.")

    def contrast(self, selected: Selected) -> Contrast:
        kind = selected.measured.is_binary, selected.measured.takes_logs
        return Contrast(selected.arms, self.statistic, *kind, self.test, self.how, self.scope, self.look)

    def settings(self) -> ResultColumns:
        """The columns that record these choices. Those of the weights and the look are present only if they apply."""
        columns: ResultColumns = {"include": self.include, "clustered_by": self.cluster or np.nan, "scope": self.scope}
        if self.weights is not None:
            columns["weighted_by"] = self.weights
        if (look := self.look) is not None:
            sides = 1 if self.alternative == "two-sided" else 2
            columns |= {
                "planned_repeats": look.planned,
                "look": look.repeats,
                "look_alpha": look.level(sides * self.alpha) / sides,
                "repeats_beyond_plan": max(look.repeats - look.planned, 0),
            }
        return columns


def read_comparisons(
    data: Data, baseline: object, treatment: Treatments, metrics: Sequence[str], on: str, by: Names, choices: Choices
) -> tuple[Comparisons, Choices]:
    """Read the runs to compare. If repeats were planned, the choices that are returned have the present look."""
    if choices.scope == "these-tasks" or choices.weights is not None:
        by = pooling_tasks(by)
    comparisons = Comparisons.read(data, baseline, treatment, metrics, on, by, choices.cluster, choices.weights)
    if choices.planned_repeats is None:
        return comparisons, choices
    look = Look(comparisons.runs.complete_repeats(), int(choices.planned_repeats), choices.first_look)
    if look.repeats > look.planned:
        warn(f"{_beyond_the_plan(look)}. Fix the number of repeats before looking at the results.")
    return comparisons._replace(runs=comparisons.runs.up_to(look.repeats)), replace(choices, look=look)


def _beyond_the_plan(look: Look) -> str:
    return (
        f"{look.repeats} repeats were run but only {look.planned} {'was' if look.planned == 1 else 'were'} planned, "
        "so the error rate may be higher than stated"
    )


# A table prints a remark that has one of these lists only if it shows one of those columns.
CHANGES = "difference, change, effect"
OF_THE_TEST = "(p, p_adjusted, significant)"
CUT_AT_ZERO = (
    "the interval is more cautious than the test and would include 0, so it ends at 0 to agree with the significant p "
    f"({CHANGES})"
)
_FEW_UNITS_FOR_A_TOTAL = 20
_FEW_RUNS_OF_A_SUITE = 30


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
        unit = f"with the {part if by_stratum else choices.cluster or part} as the unit"
        value = {"geometric mean": "mean log value", "mean": "mean", "rate": "rate"}.get(statistic)
        if test in ("welch-t", "wald"):
            name = "adjusted Wald test" if is_binary else "Welch's t test"
            of_mean = "; mean_change: Welch's and Fieller's intervals" if contrast.takes_logs else ""
            return f"{name} on each {part}'s {value}, with the variance of its repeats{sides}{of_mean}"
        totals = f"bootstrap-t ({how_drawn(units <= MOST_ENUMERATED, how)})"
        totals = totals if units <= MOST_UNITS_RESAMPLED else "Student's t"
        of_mean = f"; mean_change: {totals} of the log ratio" if contrast.takes_logs else ""
        if test == "bootstrap-t":
            return f"paired {totals} on each {part}'s mean, {unit}{sides}"
        if test == "paired-t":
            adjusted = " (adjusted for small samples)" if is_binary else ""
            return f"paired t test on each {part}'s {value}{adjusted}, {unit}{sides}{of_mean}"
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
    notes.add(columns["p"] == SMALLEST_P, f"p is too small to represent, so an upper bound is shown {OF_THE_TEST}")
    is_single = np.minimum(baseline.sizes, treatment.sizes) == 1
    notes.add(is_single, "an arm has only one run, so its spread is unknown and the intervals are unreliable")
    notes.add((baseline.sd() == 0) & (treatment.sd() == 0), "no variation observed within either arm")
    note_capped_failures(notes, columns)
    if contrast.takes_logs:
        limited = columns["n_limited_baseline"], columns["n_limited_treatment"]
        notes.add_each(limited[0] + limited[1] > 0, _describe_caps, *limited)
    if contrast.takes_logs and choices.statistic == "typical":
        note_zeros(notes, columns["statistic"], contrast.arms.values, contrast.arms.labels.cell)

    if choices.scope == "similar-tasks":
        _note_sample_of_tasks(notes, selected, contrast, choices)
    elif choices.look is None or choices.look.is_open:
        note_few_repeats(notes, lacks_repeats := contrast.lacks_repeats)
        is_small = np.minimum(baseline.sizes, treatment.sizes) < _FEW_RUNS_OF_A_SUITE
        is_widened = np.asarray(contrast.effect.is_widened)
        notes.add(
            is_widened,
            "the repeats vary very little, so the interval was widened to allow for a run that costs "
            f"{COST_OF_AN_UNSEEN_RUN} times the usual amount ({CHANGES})",
        )
        notes.add(
            is_small & (contrast.tasks > 1) & ~lacks_repeats & ~is_widened & contrast.takes_logs,
            f"with fewer than {_FEW_RUNS_OF_A_SUITE} runs in an arm, a rare costly run may not have occurred yet, so "
            f"the interval may be too narrow ({CHANGES}, mean_change)",
        )
    if choices.look is not None:
        _note_look(notes, choices.look)
    notes.add(
        contrast.breaks_rank_test,
        f"there is no p, because the {choices.test} test is not valid with these uneven runs, but the default test is",
    )
    notes.add(contrast.effect.is_cut_at_zero, CUT_AT_ZERO)
    if choices.margin is not None:
        is_inside = np.maximum(np.abs(columns["change_low"]), np.abs(columns["change_high"])) <= choices.margin
        is_mean_outside = np.maximum(-columns["mean_change_low"], columns["mean_change_high"]) > choices.margin
        notes.add(
            is_inside & is_mean_outside,
            "verdict: the typical change is within the margin, but the change in the mean may not be",
        )
    notes.add(
        contrast.mixes_tasks_unevenly,
        "the arms repeat the tasks unevenly, so part of the change comes from their mix of tasks",
    )
    return notes


def _note_sample_of_tasks(notes: Notes, selected: Selected, contrast: Contrast, choices: Choices) -> None:
    """Say where the tasks are too few, or too unequal, to stand for other tasks."""
    units, noun = contrast.task_values[0].units, "clusters" if choices.cluster else "tasks"
    note_few_units(notes, units.counts * ~selected.by_stratum, choices.cluster)
    notes.add(units.counts == 1, "the tasks are all in one cluster, so there is no interval and no p")
    cause = f"a few {noun} have most of the weight" if choices.weights else "a few clusters hold most of the tasks"
    is_dominated = 2 * (units.freedom + 1) < units.counts
    if choices.weights:
        is_dominated &= units.freedom < _FEW_UNITS_FOR_A_TOTAL / 2
    notes.add(is_dominated, f"{cause}, which makes the interval wide and the test weak")
    is_short = (units.counts > 1) & (units.counts < _FEW_UNITS_FOR_A_TOTAL) & contrast.takes_logs
    columns = f"{CHANGES}, mean_change" if choices.statistic == "mean" else "mean_change"
    notes.add(is_short, f"{columns}: with fewer than {_FEW_UNITS_FOR_A_TOTAL} {noun}, the interval may be too narrow")


def _note_look(notes: Notes, look: Look) -> None:
    if look.repeats == 0:
        notes.add(True, "there is no p or interval yet, because some task has not been run in every arm")
    elif not look.is_open:
        complete = f"{counted(look.repeats, 'repeat')} {'is' if look.repeats == 1 else 'are'} complete"
        notes.add(True, f"there is no p or interval yet, because only {complete} and the first look needs {look.first}")
    elif look.repeats > look.planned:
        notes.add(True, _beyond_the_plan(look))


def _describe_caps(baseline: int, treatment: int) -> str:
    runs = f"{counted(baseline, 'run')} of the baseline and {treatment:,} of the treatment"
    return f"a cap stopped {runs}, so their spending without it would be higher"


FEWEST_RUNS_FOR_A_VERDICT = 3


def cell_columns(selected: Selected, contrast: Contrast, choices: Choices) -> ResultColumns:
    """Each cell's figures before any correction. Its verdict still assumes that the cell is significant."""
    runs, (baseline, treatment) = selected.runs, contrast.samples
    effect, means = contrast.effect, contrast.mean_effect
    p, level = effect.tails.p(choices.alternative), contrast.level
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
        **capped_failure_columns(selected, contrast),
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
        "difference_confidence": level,
        **_change_columns("change", effect.baseline, effect.treatment, effect.change),
        "change_confidence": level,
        "median_baseline": baseline.median(),
        "median_treatment": treatment.median(),
        "mean_baseline": means.baseline,
        "mean_treatment": means.treatment,
        **_change_columns("mean_change", means.baseline, means.treatment, means.change),
        "test_name": _test_names(contrast),
        "u": contrast.rank_test.statistic,
        "rank_biserial": contrast.rank_biserial,
        "p": p,
        "p_min": np.minimum(contrast.least_tails.p(choices.alternative), p),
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
    is_unsound = ~np.isfinite(change) | (np.minimum(baseline.sizes, treatment.sizes) < FEWEST_RUNS_FOR_A_VERDICT)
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
    of_means &= contrast.scope == "similar-tasks"
    of_test = ~contrast.rank_test.is_exact & (contrast.statistic == "mean") & (not contrast.is_binary)
    return of_means | of_test | (~np.isnan(shift.level) & ~shift.is_enumerated)


def _test_names(contrast: Contrast) -> NDArray[np.object_]:
    is_mean = contrast.statistic == "mean" and not contrast.is_binary
    of_runs = "fisher" if contrast.is_binary else "permutation" if is_mean else "mann-whitney"
    of_tasks: str = "bootstrap-t" if is_mean and contrast.takes_logs else contrast.pooled_test
    if contrast.scope == "these-tasks":
        of_tasks = "wald" if contrast.is_binary else "welch-t"
    return np.array([None, of_runs, of_tasks], dtype=object)[np.minimum(contrast.tasks, 2)]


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
        return result_table(self.keys, {**self.names, **choices.settings(), **columns})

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
        if choices.look is not None:
            notes.add(is_hopeless, f"the test cannot reach significance{choices.under} at this look {OF_THE_TEST}")
        elif is_hopeless.any():
            least = fewest_runs(int(is_tested.sum()), choices.correction, choices.alpha, choices.alternative)
            runs = np.minimum(columns["n_baseline"], columns["n_treatment"])
            cause = np.select(
                [columns["p_min"] == 1, columns["tasks"] > 1, runs < least],
                [
                    "nearly all runs are equal",
                    "too few tasks differ",
                    f"it needs at least {least} runs per arm",
                ],
                "too many runs are tied",
            )
            note = f"the test cannot reach significance{choices.under}, because {{}} {OF_THE_TEST}"
            notes.add_each(is_hopeless, note.format, cause)
        holds_zero = (columns["difference_low"] <= 0) & (columns["difference_high"] >= 0)
        is_separate = ~np.isin(columns["test_name"], ["paired-t", "bootstrap-t", "welch-t", "wald"])
        notes.add(
            is_significant & holds_zero & is_separate,
            f"p is significant although the interval includes 0, because they use different methods {OF_THE_TEST}",
        )
        is_uncorrected = choices.correction == "none" and is_tested.sum() > 1
        notes.add(is_uncorrected & is_tested, f"p is not corrected for multiple tests {OF_THE_TEST}")
        return notes


def _joined(parts: Sequence[ResultColumns]) -> ResultColumns:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
