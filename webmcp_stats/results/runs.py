"""The runs that an analysis works on, in cells, with their tasks and with the exclusions counted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from webmcp_stats.errors import DataError, OptionError, check_choice, unknown
from webmcp_stats.results.cells import Cells, Notes, cell_codes, find_cells
from webmcp_stats.results.disruptions import note_disruptions
from webmcp_stats.results.inclusion import INCLUSION_COLUMNS, Include, Selection, errored, is_set, select_runs
from webmcp_stats.results.inputs import (
    Data,
    Default,
    Names,
    as_list,
    column_names,
    has_values,
    metric_values,
    numbers,
    resolve_by,
    take,
)
from webmcp_stats.results.looks import complete_repeats, number_repeats
from webmcp_stats.results.weights import check_weights, run_weights
from webmcp_stats.schema import TABLES
from webmcp_stats.stats.arms import RunLabels, combined
from webmcp_stats.stats.fixed_tasks import FEWEST_REPEATS
from webmcp_stats.stats.samples import Bools, Floats, Ints
from webmcp_stats.stats.tasks import number_units
from webmcp_stats.wording import counted, counted_were

FEW_TASKS = 5
EVERY_ARM = ()


@dataclass(frozen=True)
class Measured:
    """One metric of the runs. `kept` marks those that count, and `excluded` and `notes` say why the others do not.

    `lost` marks the runs that do not count because of an error.
    `takes_logs` is false for a rate and a score, which change by points where spending changes by a factor.
    """

    metric: str
    values: Floats
    kept: Bools
    lost: Bools
    excluded: dict[str, Bools]
    is_binary: bool
    takes_logs: bool
    notes: Notes


@dataclass(frozen=True)
class Runs:
    """The runs of some arms, which are named in column `on`. `arm` is each run's position in `arm_names`.

    `unassigned` counts the runs that have no value in that column. `cluster` names the column that groups the tasks.
    `positions` gives each run's row in the data. `weighted_by` names the column of weights. If `look` is set, only
    that many repeats of each task count.
    """

    data: Data
    frame: pd.DataFrame
    positions: Ints
    cells: Cells
    on: str | None
    arm: Ints
    arm_names: Sequence[Any]
    unassigned: int
    cluster: str | None
    weighted_by: str | None = None
    look: int | None = None

    @classmethod
    def read(
        cls,
        data: Data,
        by: Names | None,
        needed: Sequence[str],
        on: str | None = None,
        arms: Sequence[object] = EVERY_ARM,
        cluster: str | None = None,
        weights: str | None = None,
    ) -> "Runs":
        """Read the needed columns of all runs, or of those in the given arms."""
        known = column_names(data)
        if cluster is not None:
            _check_cluster(cluster, on, known)
        if weights is not None:
            _check_weights_name(weights, known)
        if on is not None:
            check_choice("`on` column", on, known)
            if not isinstance(by, Default) and on in as_list(by):
                raise OptionError(f"{on!r} names the arms, so it cannot be in `by` too. Take it out of `by`.")
        by = _adapted(by, on, cluster) if isinstance(by, Default) else by
        context = ["condition", "model", "suite", "task", "limit", "disruption", *INCLUSION_COLUMNS]
        frame = take(data, [*as_list(by), *needed, *as_list(on), *as_list(cluster), *as_list(weights), *context])
        positions, arm, unassigned = np.arange(len(frame)), np.zeros(len(frame), np.intp), 0
        if on is not None:
            (arm, arms), unassigned = _find_arms(frame[on], arms), int(frame[on].isna().sum())
            if (arm < 0).any():
                frame, positions, arm = frame[arm >= 0].reset_index(drop=True), positions[arm >= 0], arm[arm >= 0]
        if cluster is not None and (lacking := frame[cluster].isna().sum()):
            raise DataError(f"Column {cluster!r} is empty for {counted(lacking, 'run')}. Give every run its cluster.")
        keys = resolve_by(by, frame, known)
        if isinstance(by, Default) and "task" in by and suites_share_task_names(frame):
            keys.insert(sum(name in keys for name in by[: by.index("task")]), "suite")
        return cls(data, frame, positions, find_cells(frame, keys), on, arm, arms, unassigned, cluster, weights)

    def complete_repeats(self) -> int:
        """How many repeats every task has in every arm."""
        return complete_repeats(self._with_repeats, self.by, self.task_columns, combined(self.arm, self.labels.stratum))

    def up_to(self, repeats: int) -> "Runs":
        """The same runs, of which only the first `repeats` of each task count. With 0, all of them count."""
        if not repeats:
            return self
        return replace(self, frame=self._with_repeats, look=repeats)

    @cached_property
    def _with_repeats(self) -> pd.DataFrame:
        """The frame with the `repeat` column, which only a look needs."""
        repeats = take(self.data, ["repeat"]).take(self.positions).reset_index(drop=True)
        return self.frame.assign(**{name: repeats[name] for name in repeats.columns})

    def weights(self, kept: Bools, strata: Ints | None = None) -> Floats | None:
        """The weight of each run, or None if there is no column of weights.

        The kept runs' weights sum to 1 in each cell and arm, and the other runs get 0. Where the column names groups,
        the tasks of a group weigh equally, and so do the `strata` of a task if they are given.
        """
        if self.weighted_by is None:
            return None
        parts = [self.task] if strata is None else [self.task, strata]
        return run_weights(self.frame, self.weighted_by, kept, combined(self.cells.codes, self.arm), parts)

    def of_pairs(self, pairs: Sequence[tuple[int, int]]) -> tuple["Runs", Ints]:
        """The runs of each pair of arms, as arms 0 and 1 in cells of their own. Also gives each cell's pair."""
        if list(pairs) == [(0, 1)] and len(self.arm_names) == 2:
            return self, np.zeros(self.cells.size, np.intp)
        sides = [self._rows_of_arms[arm] for pair in pairs for arm in pair]
        rows = np.concatenate(sides)
        pair, arm = np.divmod(np.repeat(np.arange(len(sides)), [len(side) for side in sides]), 2)
        codes, pair_of_cell = number_units(pair, self.cells.codes[rows])
        old_cell = np.zeros(len(pair_of_cell), np.intp)
        old_cell[codes] = self.cells.codes[rows]
        cells = Cells(self.cells.keys.take(old_cell).reset_index(drop=True), codes)
        frame = self.frame.take(rows).reset_index(drop=True)
        return replace(self, frame=frame, positions=self.positions[rows], cells=cells, arm=arm), pair_of_cell

    @cached_property
    def _rows_of_arms(self) -> list[Ints]:
        return [np.flatnonzero(self.arm == arm) for arm in range(len(self.arm_names))]

    @property
    def by(self) -> list[str]:
        return list(self.cells.keys.columns)

    @cached_property
    def task_columns(self) -> list[str]:
        """The columns that tell a cell's tasks apart. The same name in two clusters or suites is two tasks."""
        names = ["task"] if has_values(self.frame, "task") and self.on != "task" else []
        if self.on != "task" and "suite" not in (self.on, *self.by) and suites_share_task_names(self.frame):
            names.insert(0, "suite")
        return [name for name in dict.fromkeys([*as_list(self.cluster), *names]) if name not in self.by]

    @cached_property
    def task(self) -> Ints:
        """A number for each run's task. Only numbers that differ within a cell matter."""
        return cell_codes(self.frame, self.task_columns)

    @cached_property
    def mixed(self) -> dict[str, Ints]:
        """A number for each run's condition and model, where a cell could hold several."""
        names = [name for name in ("condition", "model") if name in self.frame and name not in (self.on, *self.by)]
        return {name: codes for name in names if (codes := cell_codes(self.frame, [name])).any()}

    @cached_property
    def labels(self) -> RunLabels:
        stratum = np.zeros(len(self.frame), np.intp)
        for codes in self.mixed.values():
            stratum = combined(stratum, codes)
        unit = self.task if self.cluster is None else cell_codes(self.frame, [self.cluster])
        return RunLabels(self.cells.codes, self.task, stratum, unit)

    @property
    def same_tasks(self) -> Ints:
        """A number for each cell, which differs between cells that `by` gives different tasks."""
        return cell_codes(self.cells.keys, [name for name in ("suite", "task") if name in self.by])

    @cached_property
    def is_limited(self) -> Bools:
        """The runs that hit a cap on turns, time or tokens."""
        return is_set(self.frame, "limit")

    def measure(self, metric: str, include: Include) -> Measured:
        values = metric_values(self.data, self.frame, metric)
        is_binary = metric == "passed" or pd.api.types.infer_dtype(self.frame[metric]) == "boolean"
        if is_binary and not np.isin(values[~np.isnan(values)], (0, 1)).all():
            raise DataError(f"Column {metric!r} must hold true/false or 1/0. Put partial credit in `score`.")
        notes = Notes(self.cells.size)
        if metric == "passed" and include == "all":
            unjudged = np.isnan(values) & errored(self.frame)
            values[unjudged] = 0
            errors = self.cells.tally(unjudged)
            notes.add_each(
                errors > 0, lambda n: f"{counted_were(n, 'run')} counted as failing because of an error", errors
            )
        selection = select_runs(self.frame, include, values, metric)
        lost = errored(self.frame) & ~selection.kept & (numbers(self.frame, "replayed") != 1)
        if self.look is not None:
            sample = number_units(self.cells.codes, self.arm)[0]
            task = number_units(sample, combined(self.task, self.labels.stratum))[0]
            is_later = number_repeats(self.frame, task) > self.look
            selection, lost = _without(selection, is_later, "repeat not complete"), lost & ~is_later
        if self.weighted_by is not None:
            has_weight = check_weights(self.frame, self.weighted_by, selection.kept)
            selection, lost = _without(selection, ~has_weight, "weight of 0"), lost & has_weight
        selection.explain(self.cells, notes)
        note_disruptions(self.frame, selection.kept, self.cells, notes)
        notes.add(
            self.unassigned > 0, f"runs that have no {self.on} were excluded ({self.unassigned:,} in the whole dataset)"
        )
        if not is_binary and metric not in TABLES["runs"] and _is_zeros_and_ones(values):
            notes.add(True, f"{metric} is always 0 or 1. To analyse it as a rate, convert it to true/false")
        takes_logs = not is_binary and metric != "score"
        return Measured(metric, values, selection.kept, lost, selection.excluded, is_binary, takes_logs, notes)

    def note_mixing(self, notes: Notes, rows: Bools) -> None:
        """Say which cells have an arm that holds several conditions or models among these rows."""
        for name, codes in self.mixed.items():
            is_named = self.frame[name].notna().to_numpy()
            named, unnamed = self.count_distinct(codes, rows & is_named), self.cells.tally(rows & ~is_named) > 0
            is_mixed = self.count_distinct(combined(self.arm, codes), rows) > self.count_distinct(self.arm, rows)
            notes.add_each(is_mixed, partial(_describe_mixing, name), named, unnamed)

    def count_distinct(self, codes: Ints, rows: Bools) -> Ints:
        """How many different codes each cell has among these rows."""
        return np.bincount(number_units(self.cells.codes[rows], codes[rows])[1], minlength=self.cells.size)


def _describe_mixing(column: str, n_named: int, has_unnamed: bool) -> str:
    return f"runs of {counted(n_named, column)} are pooled" + f" with runs of an unknown {column}" * has_unnamed


def note_few_units(notes: Notes, units: Ints, cluster: str | None) -> None:
    noun = "tasks" if cluster is None else "clusters"
    is_few = (units > 1) & (units <= FEW_TASKS)
    notes.add_each(is_few, lambda n: f"with only {n} {noun}, the result says little about other {noun}", units)


def note_few_repeats(notes: Notes, where: Bools) -> None:
    notes.add(
        where,
        f"there is no p or interval, because a conclusion about these tasks needs at least {FEWEST_REPEATS} repeats "
        "of each task in each arm",
    )


def check_no_weights(runs: Runs, weights: Floats, sample: Ints) -> None:
    """The tests of a single task cannot use weights, so refuse runs whose weights differ within their `sample`."""
    if not np.allclose(weights * np.bincount(sample)[sample], 1):
        fix = "Leave 'task' out of `by`" if "task" in runs.by else "Give the runs a `task` column, or change `by`"
        raise OptionError(
            f"weights={runs.weighted_by!r} needs several tasks in each row of the result, but one has a single task. "
            f"{fix}."
        )


def pooling_tasks(by: Names) -> Names:
    """A default `by` without the task. A `by` that the user typed is returned as it is."""
    return Default(name for name in by if name != "task") if isinstance(by, Default) else by


def note_zeros(notes: Notes, estimated: NDArray[np.object_], values: Floats, cell: Ints) -> None:
    """Say how values of 0 or less were treated. Call this only if the geometric mean is the preferred statistic."""
    counts = np.bincount(cell[values <= 0], minlength=len(estimated))
    if not counts.any():
        return
    raised = "raised from 0 to the task's smallest positive value for the geometric mean"
    notes.add_each(
        (counts > 0) & (estimated == "geometric mean"), lambda n: f"{counted_were(n, 'value')} {raised}", counts
    )
    notes.add_each(
        (counts > 0) & (estimated == "mean"),
        lambda n: f"the mean is used instead of the geometric mean, because of {counted(n, 'value')} of 0 or less",
        counts,
    )


def _without(selection: Selection, rows: Bools, reason: str) -> Selection:
    if not (rows := rows & selection.kept).any():
        return selection
    return Selection(selection.kept & ~rows, selection.excluded | {reason: rows})


def _check_weights_name(weights: object, known: Sequence[str]) -> None:
    if not isinstance(weights, str):
        raise OptionError(
            f"weights must be the name of a column, not a {type(weights).__name__}. Add the weights to the data first."
        )
    check_choice("`weights` column", weights, known)


def _is_zeros_and_ones(values: Floats) -> bool:
    zeros, ones = np.count_nonzero(values == 0), np.count_nonzero(values == 1)
    return bool(zeros and ones and zeros + ones == np.count_nonzero(~np.isnan(values)))


def _check_cluster(cluster: str, on: str | None, known: Sequence[str]) -> None:
    check_choice("`cluster` column", cluster, known)
    if cluster == on:
        raise OptionError(f"{on!r} names the arms, so it cannot be the cluster too. A cluster is a group of tasks.")


def _adapted(by: Default, on: str | None, cluster: str | None) -> Default:
    """A default `by` without `on`, and without the task where tasks are clustered.

    When models are the arms, the conditions take their place, to stay apart.
    """
    names = ["condition" if name == on == "model" else name for name in by]
    return Default(name for name in names if name != on and (cluster is None or name not in ("task", cluster)))


def _find_arms(column: "pd.Series[str]", arms: Sequence[object]) -> tuple[Ints, Sequence[object]]:
    """Each row's position among the arms, or -1, and the arms. The command line gives a number or a flag as text."""
    codes, values = pd.factorize(column, sort=True)
    if not len(arms):
        return codes, values.tolist()
    position = np.full(len(values) + 1, -1)
    for index, arm in enumerate(arms):
        matches = find_arm(values.tolist(), arm, str(column.name))
        if (position[matches] >= 0).any():
            raise OptionError(f"Two of the arms to compare are both {arm!r}. Name different ones.")
        position[matches] = index
    return position[codes], arms


def find_arm(names: Sequence[object], arm: object, on: str) -> list[int]:
    """The positions of an arm among the values of column `on`."""
    matches = [code for code, name in enumerate(names) if name == arm or str(name) == str(arm)]
    if not matches and isinstance(arm, str):  # "0" names the arm 0.0
        number = pd.to_numeric(arm, errors="coerce")
        matches = [code for code, name in enumerate(names) if name == number]
    if not matches:
        raise unknown(on, arm, names)
    return matches


def suites_share_task_names(frame: pd.DataFrame) -> bool:
    """Whether one name stands for several tasks. A suite that only goes with the condition is another matter."""
    if not has_values(frame, "suite") or frame["suite"].nunique() < 2:
        return False
    names = [name for name in ("condition", "task") if name in frame]
    return bool(cell_codes(frame, [*names, "suite"]).max() > cell_codes(frame, names).max())
