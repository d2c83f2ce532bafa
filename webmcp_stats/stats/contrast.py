"""Compare two arms in each cell, with the test and the intervals that suit the cell's design."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from webmcp_stats.stats.arms import Arms, TaskValues
from webmcp_stats.stats.bootstrap import Resampling
from webmcp_stats.stats.effects import Effect
from webmcp_stats.stats.fixed_tasks import FixedTasks, Strata
from webmcp_stats.stats.intervals import Interval
from webmcp_stats.stats.mann_whitney import mann_whitney, rank_sum_null
from webmcp_stats.stats.noise import Noise
from webmcp_stats.stats.paired import Paired
from webmcp_stats.stats.permutation import permute_means
from webmcp_stats.stats.ranks import RankTest, Tails
from webmcp_stats.stats.rates import TaskRates, rate_shift
from webmcp_stats.stats.samples import Bools, Floats, Ints, Samples, divide
from webmcp_stats.stats.sequential import Look
from webmcp_stats.stats.shift import MedianShift, mean_shift
from webmcp_stats.stats.task_tests import CellTest, signed_rank, stratified, task_differences
from webmcp_stats.stats.tasks import Tasks
from webmcp_stats.stats.zeros import LogScale

Statistic = Literal["typical", "mean"]
PooledTest = Literal["paired-t", "signed-rank", "stratified"]
Scope = Literal["similar-tasks", "these-tasks"]


@dataclass(frozen=True)
class Contrast:
    """The comparison of `Arms` whose tasks are paired. A cell of one task compares runs, and one of several, tasks.

    Each part is computed when it is first asked for, so a caller that needs only p pays for no bootstrap. At a
    `look`, the intervals are repeated confidence intervals and the tails give repeated p-values (Jennison and Turnbull
    2000), which keep their usual meaning over all the looks together.
    """

    arms: Arms
    statistic: Statistic
    is_binary: bool
    takes_logs: bool
    pooled_test: PooledTest
    how: Resampling
    scope: Scope = "similar-tasks"
    look: Look | None = None

    @cached_property
    def _nominal(self) -> Resampling:
        """`how`, with the confidence level that this look's intervals need."""
        if self.look is None or not self.look.is_open:
            return self.how
        return replace(self.how, confidence=1 - self.look.level(1 - self.how.confidence))

    def _at_look(self, effect: Effect) -> Effect:
        if self.look is None:
            return effect
        difference, change = self._if_open(effect.difference), self._if_open(effect.change)
        return effect._replace(difference=difference, change=change, tails=self.tails)

    def _if_open(self, interval: Interval) -> Interval:
        """There is no interval before the first look."""
        return interval if self.look is None or self.look.is_open else Interval.unknown(self.arms.cells)

    @cached_property
    def samples(self) -> tuple[Samples, Samples]:
        """The runs of the baseline and of the treatment."""
        arms = self.arms
        old, new = (
            Samples.from_rows(arms.values[rows], arms.labels.cell[rows], arms.cells)
            for rows in (~arms.is_treated, arms.is_treated)
        )
        return old, new

    @cached_property
    def tasks(self) -> Ints:
        """The number of tasks that each cell compares, which is 0 if the cell lacks an arm."""
        has_both = self.arms.cells_with(self.arms.is_treated) & self.arms.cells_with(~self.arms.is_treated)
        return self.arms.count_distinct(self.arms.labels.task) * has_both

    @cached_property
    def is_paired(self) -> Bools:
        """The cells that get the paired procedure."""
        return (self.tasks > 1) & (self.pooled_test == "paired-t")

    @cached_property
    def is_ranked(self) -> Bools:
        """The cells of several tasks that get a rank test instead of the paired procedure."""
        return (self.tasks > 1) & ~self.is_paired

    @cached_property
    def is_logged(self) -> Bools:
        """The paired cells that compare logarithms."""
        is_wanted = self.is_paired & (self.statistic == "typical" and self.takes_logs)
        return is_wanted & self._log_scale.is_possible if is_wanted.any() else is_wanted

    @cached_property
    def _log_scale(self) -> LogScale:
        arms = self.arms
        return LogScale.of(arms.values, arms.labels, arms.is_treated.astype(np.intp), arms.cells)

    @property
    def estimated(self) -> NDArray[np.object_]:
        """The name of each cell's statistic."""
        if self.is_binary:
            return np.full(self.arms.cells, "rate", dtype=object)
        names = np.full(self.arms.cells, "mean" if self.statistic == "mean" else "median", dtype=object)
        names[self.is_paired], names[self.is_logged] = "mean", "geometric mean"
        return names

    @cached_property
    def effect(self) -> Effect:
        """The estimate, its intervals and the test that each cell reports."""
        if self.is_binary or self.statistic == "mean":
            return self.mean_effect._replace(tails=self.tails)
        old, new = self.samples
        shift = self.median_shift
        effect = Effect(old.median(), new.median(), shift.difference, shift.change, self.tails)
        return self._at_look(effect.replaced(self.is_paired, self._paired_effect) if self.is_paired.any() else effect)

    @property
    def level(self) -> Floats:
        """The confidence level that the intervals of `effect` really have, which a small cell's medians can lower."""
        level = self.median_shift.level
        of_all_looks = level if self.look is None else 1 - self.look.repeated_p(1 - level)
        return np.where(level < self._nominal.confidence, of_all_looks, self.how.confidence)

    @property
    def least_tails(self) -> Tails:
        """The smallest tails that each cell's ties allow."""
        return self.rank_test.least if self.look is None else self.look.repeated_tails(self.rank_test.least)

    @cached_property
    def tails(self) -> Tails:
        tails = self.rank_test.tails
        tails = tails.replaced(self.is_paired, self._paired_effect.tails) if self.is_paired.any() else tails
        return tails if self.look is None else self.look.repeated_tails(tails)

    @cached_property
    def mean_effect(self) -> Effect:
        """The effect on the means, with tasks weighted equally. Its tails test the means only in paired cells."""
        (old, new), confidence = self.samples, self._nominal.confidence
        if self.is_binary:
            rates = [TaskRates.of(tasks) for tasks in self._tasks_of_each_arm]
            levels = [
                np.where(self.is_ranked, its.rate, runs.mean()) for its, runs in zip(rates, (old, new), strict=True)
            ]
            effect = Effect(levels[0], levels[1], *rate_shift(rates[0], rates[1], confidence), self.tails)
            return self._at_look(effect.replaced(self.is_paired, self._paired_effect))
        effect = Effect(old.mean(), new.mean(), *mean_shift(old, new, self.takes_logs, confidence), self.tails)
        is_pooled = self.tasks > 1
        return self._at_look(effect.replaced(is_pooled, self._effect_of_totals) if is_pooled.any() else effect)

    @property
    def changes_for_verdicts(self) -> tuple[Interval, Interval]:
        """The intervals of the change and of the mean's change to compare with a margin. Neither is cut at 0."""
        if self.is_binary:
            change = self._if_open(self.effect.change.replaced(self.is_paired, self._effect_of_rates.change))
            return change, change
        return self.effect.change, self.mean_effect.change

    @cached_property
    def median_shift(self) -> MedianShift:
        shift = MedianShift.unknown(self.arms.cells)
        if self.statistic == "typical" and not self.is_binary:
            shift.resample_runs(*self.samples, self.tasks == 1, self._nominal)
            if self.is_ranked.any():
                shift.resample_tasks(*self._tasks_of_each_arm, self.is_ranked, self._nominal)
        return shift

    # Cells of several tasks

    @cached_property
    def task_values(self) -> tuple[TaskValues, TaskValues]:
        """The tasks of the baseline and of the treatment, in the same order, for the cells that have several."""
        return self._by_task(self.arms.values)

    def _by_task(self, values: Floats) -> tuple[TaskValues, TaskValues]:
        arms, is_pooled = self.arms, self.tasks[self.arms.labels.cell] > 1
        old, new = (
            TaskValues.of(values[rows], arms.labels.only(rows), arms.cells)
            for rows in (is_pooled & ~arms.is_treated, is_pooled & arms.is_treated)
        )
        return old, new

    @cached_property
    def _means(self) -> Paired:
        old, new = self.task_values
        return self._paired(old, old.runs, new, new.runs)

    @cached_property
    def _logs(self) -> Paired:
        old, new = self._by_task(self._log_scale.values) if self._log_scale.is_raised.any() else self.task_values
        return self._paired(old, old.runs.logs(), new, new.runs.logs())

    def _paired(self, old: TaskValues, old_runs: Samples, new: TaskValues, new_runs: Samples) -> Paired:
        baseline, treatment = old.over_strata(old.stratum_means(old_runs)), new.over_strata(new.stratum_means(new_runs))
        noise = Noise.of(old, old_runs), Noise.of(new, new_runs)
        if self.scope == "similar-tasks":
            return Paired(baseline, treatment, old.units, noise)
        strata = Strata.of(old, old_runs), Strata.of(new, new_runs)
        return FixedTasks(baseline, treatment, old.units, noise, strata, self.is_binary)

    @property
    def lacks_repeats(self) -> Bools:
        """The cells that have too few repeats for a conclusion about these tasks."""
        if self.scope == "similar-tasks":
            return np.zeros(self.arms.cells, bool)
        old, new = (Strata.of(arm, arm.runs) for arm in self.task_values)
        return ~(old.has_enough_repeats & new.has_enough_repeats)

    @cached_property
    def _effect_of_rates(self) -> Effect:
        return self._means.effect_of_rates(self._nominal.confidence)

    @cached_property
    def _effect_of_totals(self) -> Effect:
        means, how = self._means, self._nominal
        return means.effect_of_totals(how) if self.takes_logs else means.effect_of_means(how.confidence)

    @cached_property
    def _paired_effect(self) -> Effect:
        confidence = self._nominal.confidence
        if self.is_binary:
            return self._effect_of_rates.cut_at_zero(confidence)
        if self.statistic == "mean":
            return self._effect_of_totals
        return self._means.effect_of_means(confidence).replaced(self.is_logged, self._logs.effect_of_logs(confidence))

    @cached_property
    def task_differences(self) -> Samples:
        """The treatment minus the baseline for each task of a pooled cell, on the scale of the cell's test."""
        if not (self.tasks > 1).any():
            return Samples(np.empty(0), np.zeros(self.arms.cells, np.intp))
        if self.pooled_test != "paired-t":
            pooled = [tasks.only(self.tasks > 1) for tasks in self._tasks_of_each_arm]
            old, new = (each.per_cell(each.runs.mean() if self.is_binary else each.runs.median()) for each in pooled)
            return task_differences(old, new)
        is_logged, sizes = np.repeat(self.is_logged, self._means.units.sizes), self._means.units.sizes
        return task_differences(
            Samples(np.where(is_logged, self._logs.baseline, self._means.baseline), sizes),
            Samples(np.where(is_logged, self._logs.treatment, self._means.treatment), sizes),
        )

    # Rank tests

    @cached_property
    def _tasks_of_each_arm(self) -> tuple[Tasks, Tasks]:
        """The tasks of the baseline and of the treatment, in the same order, for the cells that get a rank test."""
        is_tested = ((self.tasks > 0) & ~self.is_paired)[self.arms.labels.cell]
        sides = (self.arms.only(is_tested & rows) for rows in (~self.arms.is_treated, self.arms.is_treated))
        old, new = (Tasks.from_rows(side.values, side.labels.cell, side.labels.task, side.cells) for side in sides)
        return old, new

    @cached_property
    def breaks_rank_test(self) -> Bools:
        """The cells of several tasks whose design keeps the rank test from holding its level.

        A task's median depends on how many runs it has, so the signed-rank test needs as many in each arm.
        The stratified test exchanges a task's runs, so it needs the same mix of strata in each arm.
        """
        if not self.is_ranked.any():
            return self.is_ranked
        arms, labels = self.arms, self.arms.labels
        old, new, cell, task = arms.count_runs(labels.task)
        is_uneven = (old != new)[task] & (self.pooled_test == "signed-rank")
        by_task = arms._replace(labels=labels._replace(cell=task), cells=len(cell))
        is_mixed = by_task.mix_differs(labels.stratum)
        return self.is_ranked & arms.cells_with(is_uneven | is_mixed[task])

    @cached_property
    def mixes_tasks_unevenly(self) -> Bools:
        """The cells whose pooled medians differ partly because the arms repeat the tasks unevenly."""
        if self.is_binary or not self.is_ranked.any():
            return np.zeros(self.arms.cells, bool)
        return self.is_ranked & self.arms.mix_differs(self.arms.labels.task)

    @cached_property
    def rank_test(self) -> RankTest:
        """The test of each cell that is not paired."""
        if self._permutes_means:
            test = permute_means(*self.samples, self.tasks == 1, self.how)
        else:
            test = mann_whitney(*self.samples, self.tasks == 1)
        for cell in np.flatnonzero(self.is_ranked & ~self.breaks_rank_test).tolist():
            pooled = self._test_tasks(cell)
            test.statistic[cell], test.most[cell] = pooled.statistic, pooled.most
            test.tails.less[cell], test.tails.greater[cell] = pooled.tails
            test.least.less[cell], test.least.greater[cell] = pooled.least
            test.is_exact[cell] = pooled.null is not None
        return test._replace(least=test.least.replaced(self.is_paired, (0, 0)))

    @property
    def rank_biserial(self) -> Floats:
        """The rank-biserial correlation, which is positive where the treatment is higher."""
        return np.where(self.rank_test.most == 0, 0, 1 - 2 * divide(self.rank_test.statistic, self.rank_test.most))

    @property
    def _permutes_means(self) -> bool:
        return self.statistic == "mean" and not self.is_binary

    def _test_tasks(self, cell: int) -> CellTest:
        if self.pooled_test == "signed-rank":
            return signed_rank(self.task_differences.of(cell))
        old, new = self._tasks_of_each_arm
        return stratified([(old.runs.of(task), new.runs.of(task)) for task in old.positions(cell)])

    def null(self, cell: int) -> Floats | None:
        """The null distribution of a tested cell's statistic, where it is discrete and cheap to have."""
        if self.is_paired[cell] or self._permutes_means or self.look is not None:
            return None
        if self.is_ranked[cell]:
            return self._test_tasks(cell).null
        return rank_sum_null(self.samples[0].of(cell), self.samples[1].of(cell))
