"""What a pilot of several tasks shows: how much tasks differ in their change, and how much repeats of one differ."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from webmcp_stats.analysis.shared.cells import cell_codes
from webmcp_stats.analysis.shared.inclusion import Include
from webmcp_stats.analysis.shared.pairing import Comparisons
from webmcp_stats.analysis.shared.runs import Measured, Runs
from webmcp_stats.stats.arms import Arms, TaskValues
from webmcp_stats.stats.noise import Noise
from webmcp_stats.stats.samples import Bools, Floats, Ints, divide
from webmcp_stats.stats.units import Units
from webmcp_stats.stats.zeros import LogScale


class Variances(NamedTuple):
    """For each cell, the mean of the tasks' differences, and their variance: `between + within / repeats`.

    `within` is NaN if the pilot repeats nothing, and `at_one_repeat` is then all that is known. One repeat
    of a task takes `runs_per_repeat` runs in each arm, one for each of its models.
    """

    difference: Floats
    between: Floats
    within: Floats
    at_one_repeat: Floats
    has_second_arm: Bools
    runs_per_repeat: Floats

    def at(self, repeats: int) -> Floats:
        return np.where(
            np.isnan(self.within) & (repeats == 1), self.at_one_repeat, self.between + self.within / repeats
        )


class _Arm(NamedTuple):
    """One arm's task values. `noise` is what the runs' own spread adds to their variance, now and at one repeat."""

    values: Floats
    units: Units
    noise: Floats
    noise_at_one_repeat: Floats

    @classmethod
    def of(cls, tasks: TaskValues, is_logged: Bools) -> "_Arm":
        units, runs = (
            Units.one_per_value(tasks.units.sizes),
            tasks.runs.logs(where=is_logged[tasks.stratum_labels.cell]),
        )
        noise = Noise.of(tasks, runs)
        at_one_repeat = noise.of_a_run * units.mean(1 / tasks.strata)
        return cls(tasks.over_strata(runs.mean()), units, noise.of_a_run * noise.share, at_one_repeat)

    def spread(self, values: Floats) -> Floats:
        return self.units.variance(values) * self.units.sizes


def task_variances(
    pilot: Runs, measured: Measured, others: Comparisons | None, include: Include, change: float
) -> Variances:
    """Alone, the baseline shows what would follow if every task changed by the same fraction.

    Real treatments suit some tasks better than others. So where the data has other arms, each variance is the
    larger of that and the mean of theirs against the baseline.
    """
    cells, kept = pilot.cells, measured.kept
    labels, pairs = pilot.labels.only(kept), list(_pairs_of_arms(pilot, others, include))
    own_scale = LogScale.of(measured.values[kept], labels, np.zeros_like(labels.cell), cells.size)
    scales = [LogScale.of(arms.values, arms.labels, arms.is_treated.astype(np.intp), arms.cells) for _, arms in pairs]
    is_logged = own_scale.is_possible & measured.takes_logs
    for (cell, _), scale in zip(pairs, scales, strict=True):
        is_logged[cell[~scale.is_possible]] = False

    own_values = np.where(is_logged[labels.cell], own_scale.values, measured.values[kept])
    own_tasks = TaskValues.of(own_values, labels, cells.size)
    baseline = _Arm.of(own_tasks, is_logged)
    mean, factor = baseline.units.mean(baseline.values), np.where(is_logged, 1, 1 + change)
    of_tasks = np.maximum(baseline.spread(baseline.values) - np.nan_to_num(baseline.noise), 0)
    between, within = (factor - 1) ** 2 * of_tasks, (1 + factor**2) * baseline.noise_at_one_repeat
    if measured.is_binary:  # a rate's noise follows from the rate
        within = (1 + factor) * baseline.noise_at_one_repeat + np.maximum(-change * factor * (mean**2 + of_tasks), 0)

    totals, count = np.zeros((3, cells.size)), np.zeros(cells.size)
    for (cell, arms), scale in zip(pairs, scales, strict=True):
        values = np.where(is_logged[cell[arms.labels.cell]], scale.values, arms.values)
        old, new = (
            _Arm.of(TaskValues.of(values[rows], arms.labels.only(rows), arms.cells), is_logged[cell])
            for rows in (~arms.is_treated, arms.is_treated)
        )
        spread, is_seen = old.spread(new.values - old.values), old.units.sizes > 1
        seen = spread - old.noise - new.noise, old.noise_at_one_repeat + new.noise_at_one_repeat, spread
        totals += [np.bincount(cell[is_seen], each[is_seen], cells.size) for each in seen]
        count += np.bincount(cell[is_seen], minlength=cells.size)
    seen_between, seen_within, at_one_repeat = divide(totals, np.tile(count, (3, 1)))
    within = np.where(count > 0, np.maximum(within, seen_within), within)
    difference = np.where(is_logged, np.log1p(change), change * mean)
    models = baseline.units.mean(own_tasks.strata.astype(float))
    return Variances(difference, np.fmax(between, seen_between), within, at_one_repeat, count > 0, models)


def _pairs_of_arms(pilot: Runs, others: Comparisons | None, include: Include) -> Iterator[tuple[Ints, Arms]]:
    """The paired runs of the baseline and each other arm, with the pilot's cell for each of their cells."""
    for batch in others.batches(include) if others else []:
        arms, keys = batch.selected.arms, batch.selected.runs.cells.keys
        codes = cell_codes(pd.concat([pilot.cells.keys, keys], ignore_index=True), pilot.by)
        position = np.zeros(len(codes), np.intp)  # a cell that the pilot lacks has no paired task, so it is unused
        position[codes[: pilot.cells.size]] = np.arange(pilot.cells.size)
        yield position[codes[pilot.cells.size :]], arms.only(arms.is_shared(arms.labels.task))
