"""Judge one criterion of a decision in every cell: is it met, has it failed, or is it still open?"""

import math
from dataclasses import dataclass, replace
from itertools import count
from typing import NamedTuple

import numpy as np
import pandas as pd

from webmcp_stats.analyses.comparisons.lost_runs import with_lost_runs
from webmcp_stats.analyses.comparisons.procedure import CUT_AT_ZERO, FEWEST_RUNS_FOR_A_VERDICT, Choices, cell_columns
from webmcp_stats.results.capped_failures import CAPPED_FAILURES
from webmcp_stats.results.cells import Notes, ResultColumns, cell_codes
from webmcp_stats.results.inputs import has_values, take
from webmcp_stats.results.option_checks import Best
from webmcp_stats.results.pairing import CellBatch, Selected, select_arms
from webmcp_stats.results.runs import Measured, Runs
from webmcp_stats.schema import TABLES
from webmcp_stats.stats.arms import combined
from webmcp_stats.stats.contrast import Contrast
from webmcp_stats.stats.effects import ROUNDING, relative_change
from webmcp_stats.stats.growth import COPIES, enlarged, growth_to_reach
from webmcp_stats.stats.intervals import Interval
from webmcp_stats.stats.samples import Bools, Floats, Ints

# Pessimistic values stand in for the treatment's lost tasks only while they are at most this share of the suite.
MOST_TASKS_LOST = 0.1
# Beyond this multiple of the experiment's size, a projection says only that the estimate is close to its bound.
MOST_GROWTH = 100
# In larger cells, small-sample adjustments hardly affect a projection.
_MOST_RUNS_ENLARGED = 1000
_FEW_UNITS = 30
_FEW_RUNS_FOR_A_MEAN = 150
_RESAMPLES_OF_A_PROJECTION = 500

_KEPT_COLUMNS = (
    *("n_baseline", "n_treatment", "n_excluded", "n_unpaired", "tasks", "tasks_unpaired", "statistic"),
    *(f"n_{kind}_{arm}" for kind in ("limited", "disrupted") for arm in ("baseline", "treatment")),
    *("estimate_baseline", "estimate_treatment", "difference", *CAPPED_FAILURES),
)


class Criterion(NamedTuple):
    """A metric that may get worse by less than `margin`, as a share of the baseline. With 0, it must improve."""

    metric: str
    best: Best
    margin: float

    @property
    def sign(self) -> int:
        """Multiplying a change by this makes an improvement positive."""
        return 1 if self.best == "high" else -1

    @property
    def bound(self) -> float:
        return -self.sign * self.margin + 0.0


@dataclass(frozen=True)
class _Evidence:
    """One criterion's comparison of the arms, at one confidence level."""

    criterion: Criterion
    contrast: Contrast

    @property
    def adds_tasks(self) -> Bools:
        """The cells in which the tasks are the random sample. In the others, only the repeats are."""
        return (self.contrast.tasks > 1) & (self.contrast.scope == "similar-tasks")

    @property
    def runs(self) -> Ints:
        """The number of runs in the smaller arm."""
        return np.minimum(*(arm.sizes for arm in self.contrast.samples))

    @property
    def units(self) -> Ints:
        """The number of independent observations: tasks or clusters, or else the smaller arm's runs."""
        arms = self.contrast.arms
        return np.where(self.adds_tasks, arms.count_distinct(arms.labels.unit), self.runs)

    @property
    def tail(self) -> float:
        """The chance of error that each end of the interval may have at this look."""
        look, tail = self.contrast.look, self.contrast.how.tail
        return look.level(2 * tail) / 2 if look and look.is_open else tail

    @property
    def fewest_constant_units(self) -> Ints:
        """The fewest units with which an exact test could be significant: of signs for tasks, of ranks for runs."""
        tail = self.tail
        tasks = next(n for n in count(1) if 0.5**n <= tail)
        runs = next(n for n in count(1) if 1 / math.comb(2 * n, n) <= tail)
        return np.where(self.adds_tasks, tasks, runs)

    @property
    def change(self) -> Floats:
        return relative_change(self.contrast.effect.baseline, self.contrast.effect.treatment)

    def interval(self) -> Interval:
        """The interval of the change, widened where the runs show no variation and so cannot measure their own."""
        contrast, effect = self.contrast, self.contrast.effect
        interval = contrast.changes_for_verdicts[1]
        if contrast.is_binary:
            return interval
        # Any difference from a baseline of 0 is an infinite change.
        from_zero = [np.select([end > 0, end < 0], [np.inf, -np.inf], end) for end in effect.difference]
        low, high = interval.replaced(effect.baseline == 0, (from_zero[0], from_zero[1]))
        if contrast.takes_logs and self.criterion.best == "low":
            unseen = np.where(self.units < self.fewest_constant_units, np.inf, 0)
        else:  # this share of the tasks could score 0 without any of them being in the sample
            unseen = 1 - self.tail ** (1 / np.maximum(self.units, 1))
        with np.errstate(invalid="ignore"):
            is_constant = high - low <= ROUNDING
            floor = np.where(low < -1, -np.inf, -1)
            return Interval(low, high).replaced(is_constant, (np.maximum(low - unseen, floor), high + unseen))

    def clearances(self) -> tuple[Floats, Floats]:
        """How far the interval's worse end and its better end lie on the acceptable side of the bound."""
        low, high = (self.criterion.sign * (end - self.criterion.bound) for end in self.interval())
        worse, better = (low, high) if self.criterion.sign > 0 else (high, low)
        return worse, better

    def is_met(self) -> Bools:
        return self.clearances()[0] > ROUNDING

    def is_failed(self) -> Bools:
        """A metric that is certainly unchanged has failed to improve."""
        return self.clearances()[1] <= ROUNDING


def judge(criterion: Criterion, batch: CellBatch, choices: Choices, n_criteria: int) -> ResultColumns:
    """The columns of one criterion's rows.

    An outcome must hold both for the runs as they are and with a pessimistic value for each missing one. Any one of
    `n_criteria` criteria can reject the change, so a failure must also hold under Bonferroni's correction.
    """
    selected = _prepared(batch.selected)
    versions = [selected]
    if selected.measured.lost.any():
        versions.append(with_lost_runs(batch._replace(selected=selected), best=criterion.best).selected)

    if (selected.arms.count_distinct(selected.arms.labels.task) <= 1).all():
        # With one task, only the permutation test resamples, and a decision does not use it.
        choices = replace(choices, how=replace(choices.how, resamples=1))

    def evidence(at: Choices) -> list[_Evidence]:
        return [_Evidence(criterion, at.contrast(each)) for each in versions]

    usual = evidence(choices)
    given, interval = usual[0], usual[0].interval()
    is_met = np.all([each.is_met() for each in usual], axis=0)
    is_failed = looks_failed = np.all([each.is_failed() for each in usual], axis=0)
    corrected = given
    if n_criteria > 1:
        confidence = 1 - (1 - choices.how.confidence) / n_criteria
        strict = evidence(replace(choices, how=replace(choices.how, confidence=confidence)))
        corrected = strict[0]
        if looks_failed.any():
            is_failed = looks_failed & np.all([each.is_failed() for each in strict], axis=0)

    is_too_few = (given.runs < FEWEST_RUNS_FOR_A_VERDICT) | np.isnan(interval.low) | np.isnan(interval.high)
    lacks_tasks = _lacks_tasks(selected, versions[-1]) & ~is_failed
    depends_on_lost_runs = (given.is_met() & ~is_met) | (given.is_failed() & ~looks_failed)
    blocks = {
        "no-runs": given.contrast.tasks == 0,
        "missing-tasks": lacks_tasks,
        "too-few-runs": is_too_few,
        "lost-runs": depends_on_lost_runs,
        "zero-rates": given.contrast.is_binary & (given.contrast.effect.baseline == 0) & (given.change == 0),
    }
    is_blocked = np.any(list(blocks.values()), axis=0)
    outcome = np.select([is_blocked, is_met, is_failed], ["open", "met", "failed"], "open").astype(object)

    compared = cell_columns(selected, given.contrast, choices)
    unwanted = CUT_AT_ZERO if given.contrast.is_binary else None  # a decision shows the interval of a rate uncut
    remarks = [[each for each in text.split("; ") if each != unwanted] for text in compared["notes"]]
    notes = Notes.after(np.array(["; ".join(each) for each in remarks], object))
    notes.add(
        looks_failed & ~is_failed,
        f"the interval is beyond the bound, but not after Bonferroni's correction for {n_criteria} criteria",
    )
    if given.contrast.takes_logs and criterion.best == "low":
        n = compared["n_treatment"]
        notes.add_each((outcome == "met") & (n < _FEW_RUNS_FOR_A_MEAN), _describe_unseen_runs, n)
    runs, lost = selected.runs, selected.measured.lost
    return {
        "criterion": "protect" if criterion.margin else "improve",
        "best": criterion.best,
        "bound": criterion.bound,
        "change": given.change,
        "change_low": interval.low,
        "change_high": interval.high,
        "outcome": outcome,
        "blocked_by": np.select(list(blocks.values()), np.array(list(blocks), object), None),  # type: ignore[call-overload]
        **_more_needed(given, corrected, (outcome == "open") & ~is_blocked, choices),
        **{name: compared[name] for name in _KEPT_COLUMNS},
        "n_lost_baseline": runs.cells.tally(lost & (runs.arm == 0)),
        "n_lost_treatment": runs.cells.tally(lost & (runs.arm == 1)),
        **_method_columns(given, compared, choices),
        "notes": notes.column,
    }


def _describe_unseen_runs(runs: int) -> str:
    share = 1 - 0.05 ** (1 / runs)  # a path this common is missed in 5% of experiments
    return f"the treatment's {runs} runs could have missed a very costly path that up to {share:.0%} of its runs take"


def _method_columns(evidence: _Evidence, compared: ResultColumns, choices: Choices) -> ResultColumns:
    """Name the interval that each cell was judged by, and the resampling behind it."""
    contrast, unit = evidence.contrast, choices.cluster or "task"
    if contrast.is_binary:
        of_runs, of_repeats = "Wilson-based interval", "adjusted Wald interval from the repeats of each task"
        of_tasks = "Bonett and Price's interval on per-task rates"
    else:
        of_runs, of_repeats = "Welch's interval for the means", "Welch's interval from the repeats of each task"
        of_tasks = f"paired {'bootstrap-t' if contrast.takes_logs else 'Fieller'} interval on per-task means"
    cases = [evidence.adds_tasks, contrast.tasks > 1, contrast.tasks == 1]
    methods = np.select(cases, [f"{of_tasks}, with the {unit} as the unit", of_repeats, of_runs], "not judged")
    resampling = {
        name: np.where(evidence.adds_tasks, compared[name], np.nan) for name in ("resamples", "resampling_seed")
    }
    return resampling | {"method": methods.astype(object)}


def _prepared(selected: Selected) -> Selected:
    """Count unknown values as lost runs, and read a score or a user's metric that is only 0 or 1 as a rate."""
    runs, measured = selected.runs, selected.measured
    values = measured.values[measured.kept]
    is_rate = measured.metric not in TABLES["runs"] or measured.metric == "score"
    if is_rate and not measured.is_binary and values.any() and np.isin(values, (0, 1)).all():
        outcomes = pd.arrays.BooleanArray(measured.values == 1, mask=~np.isin(measured.values, (0, 1)))
        as_rate = replace(runs, frame=runs.frame.assign(**{measured.metric: outcomes}))
        selected = select_arms(as_rate, measured.metric, "completed")
    return selected._replace(measured=replace(selected.measured, lost=_missing_runs(runs, measured)))


def _missing_runs(runs: Runs, measured: Measured) -> Bools:
    """The runs that an error or an unknown value kept from counting, unless a retry of the same repeat counts."""
    missing = measured.lost | measured.excluded.get(f"{measured.metric} unknown", False)
    if not missing.any() or not has_values(repeats := take(runs.data, ["repeat"]), "repeat"):
        return missing
    labels = runs.labels
    places = repeats.take(runs.positions).assign(cell=labels.cell, arm=runs.arm, task=labels.task, part=labels.stratum)
    place = cell_codes(places, list(places.columns))
    is_retried = np.isin(place, place[measured.kept]) & places["repeat"].notna().to_numpy()
    return missing & ~(is_retried & measured.lost)


def _lacks_tasks(selected: Selected, restored: Selected) -> Bools:
    """The cells in which the treatment never ran one of the baseline's tasks, or lost all runs of too many."""
    runs = selected.runs
    of_baseline = selected.measured.kept & (runs.arm == 0)
    lost_tasks = runs.count_distinct(runs.task, selected.unpaired & of_baseline)
    never_ran = runs.cells.tally(restored.unpaired & of_baseline) > 0
    return never_ran | (lost_tasks > MOST_TASKS_LOST * runs.count_distinct(runs.task, of_baseline))


def _more_needed(given: _Evidence, corrected: _Evidence, is_wanted: Bools, choices: Choices) -> ResultColumns:
    """How many more tasks or repeats would settle each wanted cell, if its estimate stayed where it is."""
    more = np.full(len(is_wanted), np.nan)
    adds_tasks, tasks = given.adds_tasks, np.maximum(given.contrast.tasks, 1)
    if is_wanted.any() and (choices.look is None or choices.look.is_last):
        gap = given.criterion.sign * (given.change - given.criterion.bound)
        growth = np.full(len(gap), np.nan)
        for evidence, end, cells in ((given, 0, is_wanted & (gap > 0)), (corrected, 1, is_wanted & ~(gap > 0))):
            if cells.any():
                growth[cells] = _growth(evidence, end, gap, cells)[cells]
        size = np.where(adds_tasks, tasks, _repeats(given.contrast))
        more = np.where(growth > MOST_GROWTH, np.inf, np.maximum(np.ceil((growth - 1) * size), 1))
    return {"more_tasks": np.where(adds_tasks, more, np.nan), "more_repeats": np.where(adds_tasks, np.nan, more)}


def _repeats(contrast: Contrast) -> Floats:
    """The smaller arm's mean number of runs of each task and model."""
    arms = contrast.arms
    parts = arms.count_distinct(combined(arms.labels.task, arms.labels.stratum))
    return np.minimum(*(arm.sizes for arm in contrast.samples)) / np.maximum(parts, 1)


def _growth(evidence: _Evidence, end: int, gap: Floats, cells: Bools) -> Floats:
    """The multiple of each cell's size at which the interval's worse end (0) or better end (1) passes the bound.

    The procedure is repeated on copies of a small cell's runs, to see how fast its interval narrows.
    """
    contrast, units = evidence.contrast, evidence.units
    is_small = cells & (evidence.runs <= _MOST_RUNS_ENLARGED)
    arms = enlarged(contrast.arms.only(is_small[contrast.arms.labels.cell]), evidence.adds_tasks)
    how = replace(contrast.how, resamples=min(contrast.how.resamples, _RESAMPLES_OF_A_PROJECTION))
    larger = replace(evidence, contrast=replace(contrast, arms=arms, how=how))
    with np.errstate(invalid="ignore"):
        reach = np.abs(evidence.clearances()[end] - gap)
        later = np.where(is_small, np.abs(larger.clearances()[end] - gap), np.nan)
    growth = growth_to_reach(np.abs(gap), reach, later)
    # Runs without variation need only be numerous enough.
    growth = np.where(later <= ROUNDING, evidence.fewest_constant_units / np.maximum(units, 1), growth)
    is_still_small = (later > np.abs(gap)) & (units * COPIES < _FEW_UNITS)
    if is_still_small.any():
        growth = np.where(is_still_small, COPIES * _growth(larger, end, gap, is_still_small), growth)
    return np.where(np.isnan(growth), np.inf, growth)
