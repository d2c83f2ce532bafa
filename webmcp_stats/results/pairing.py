"""Which arms are compared with which, and which of their runs have a partner in the other arm."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from webmcp_stats.errors import OptionError
from webmcp_stats.progress import progress
from webmcp_stats.results.cells import Notes, cell_codes, find_cells
from webmcp_stats.results.inclusion import Include
from webmcp_stats.results.inputs import Data, Default, Names, has_values, numbers, take
from webmcp_stats.results.option_checks import check_arms
from webmcp_stats.results.runs import EVERY_ARM, Measured, Runs, check_no_weights, find_arm
from webmcp_stats.stats.arms import Arms, combined
from webmcp_stats.stats.samples import Bools, Ints, in_chunks
from webmcp_stats.wording import counted, counted_were

_NOTABLE_DIFFERENCE = 0.05  # cached input costs about a tenth, so this moves the cost of the input by 5% or more


def note_cached_shares(notes: Notes, runs: Runs, kept: Bools, metric: str) -> None:
    """Add a note to each cell whose two arms differ in their cached share, if the metric is the cost.

    What a provider caches depends on the size of the prompt and on which requests came just before, so the
    cache alone can reverse a comparison. Runs that do not log their cached tokens are left out of the shares.
    """
    if metric != "cost_usd":
        return
    counts = take(runs.data, ["input_tokens", "cache_read_tokens"])
    if not has_values(counts, "cache_read_tokens"):
        return
    inputs, cached = (numbers(counts, name)[runs.positions] for name in ("input_tokens", "cache_read_tokens"))
    rows = kept & ~np.isnan(inputs + cached)
    groups, size = runs.cells.codes[rows] * 2 + runs.arm[rows], runs.cells.size * 2
    with np.errstate(invalid="ignore", divide="ignore"):
        shares = np.bincount(groups, cached[rows], size) / np.bincount(groups, inputs[rows], size)
    baseline, treatment = shares.reshape(-1, 2).T
    notes.add_each(np.abs(treatment - baseline) >= _NOTABLE_DIFFERENCE, _describe, baseline, treatment)


def _describe(baseline: float, treatment: float) -> str:
    return (
        f"the prompt cache served {baseline:.0%} of the baseline's input and {treatment:.0%} of the treatment's, "
        "which affects their costs; "
        "to compare costs without the prompt cache, call the dataset's price() and use uncached_cost_usd"
    )


Treatments: TypeAlias = object | Sequence[object]

MOST_ARMS_PAIRED = 200


class Selected(NamedTuple):
    """One metric's paired arms. `kept` marks the runs that count, and `unpaired` those that have no partner.

    The strata of `arms` are the conditions and models that the runs are paired on. In a cell that is `by_stratum`
    there is one task, and its strata stand in for the tasks.
    """

    runs: Runs
    measured: Measured
    arms: Arms
    kept: Bools
    unpaired: Bools
    by_stratum: Bools
    tasks_unpaired: Ints
    notes: Notes

    def only(self, rows: Bools) -> "Selected":
        """Keep the marked runs of `arms`."""
        kept = self.kept.copy()
        kept[self.kept] = rows
        return self._replace(arms=self.arms.only(rows), kept=kept)


def select_arms(runs: Runs, metric: str, include: Include, always_pairs_strata: bool = False) -> Selected:
    """Choose the runs that count for a metric, and pair them."""
    return pair_arms(runs, runs.measure(metric, include), always_pairs_strata)


def shared_strata(runs: Runs, kept: Bools) -> tuple[Ints, dict[str, Bools]]:
    """A code for each run's condition and model, which ignores either column in a cell whose arms share no value of it.

    Also returns, for each of those columns, the cells in which the kept runs of the two arms share a value.
    """
    strata, is_shared = np.zeros(len(kept), np.intp), {}
    for name, codes in runs.mixed.items():
        arms = Arms(np.zeros(len(kept)), runs.labels, runs.arm == 1, runs.cells.size).only(kept)
        is_shared[name] = arms.cells_with(arms.is_shared(codes[kept]))
        strata = combined(strata, codes * is_shared[name][runs.cells.codes])
    return strata, is_shared


def pair_arms(runs: Runs, measured: Measured, always_pairs_strata: bool) -> Selected:
    """Pair arms 0 and 1 of each cell on task, and on model and condition where they share any."""
    notes, counts = measured.notes, measured.kept
    arms = Arms(measured.values, runs.labels, runs.arm == 1, runs.cells.size).only(counts)
    cell, task = arms.labels.cell, arms.labels.task
    has_both_arms = arms.is_shared(np.zeros(len(cell), np.intp))
    strata, is_shared = shared_strata(runs, counts)
    pairing = strata[counts]
    for name, shares_any in is_shared.items():
        notes.add(
            arms.cells_with(has_both_arms) & ~shares_any,
            f"the arms also have different {name}s, so the change includes the effect of the {name}",
        )

    lacks_task = has_both_arms & ~arms.is_shared(task)
    lacks_partner = has_both_arms & ~arms.is_shared(combined(task, pairing))
    unpaired = counts.copy()
    unpaired[counts] = lacks_partner
    paired = arms._replace(labels=arms.labels._replace(stratum=pairing)).only(~lacks_partner)
    pairing = paired.labels.stratum
    tasks = paired.count_distinct(paired.labels.task)
    tasks_unpaired = arms.count_distinct(task) - tasks

    notes.add_each(
        tasks_unpaired > 0, lambda n: f"{counted_were(n, 'task')} excluded (in one arm only)", tasks_unpaired
    )
    alone = np.bincount(cell[lacks_partner & ~lacks_task], minlength=arms.cells)
    partner = " and ".join(runs.mixed)
    notes.add_each(
        alone > 0,
        lambda n: f"{counted_were(n, 'run')} excluded (no run of the same task and {partner} in the other arm)",
        alone,
    )

    # Runs of different models can be ranked together only if each arm has the same mix of them.
    by_stratum = np.zeros(arms.cells, bool)
    if pairing.any():
        by_stratum = (tasks == 1) & (paired.count_distinct(pairing) > 1)
        by_stratum &= always_pairs_strata | paired.mix_differs(pairing)
        labels, stands_in = paired.labels, by_stratum[paired.labels.cell]
        task, unit = (np.where(stands_in, pairing, each) for each in (labels.task, labels.unit))
        paired = paired._replace(labels=labels._replace(task=task, unit=unit))
    kept = counts & ~unpaired
    if (weights := runs.weights(kept, strata)) is not None:
        paired = paired.with_weights(weights[kept])
        is_one_task = ((tasks == 1) & ~by_stratum)[paired.labels.cell]
        check_no_weights(runs, weights[kept][is_one_task], combined(runs.cells.codes, runs.arm)[kept][is_one_task])
    note_cached_shares(notes, runs, kept, measured.metric)
    runs.note_mixing(notes, kept & ((tasks == 1) & ~by_stratum)[runs.cells.codes])
    return Selected(runs, measured, paired, kept, unpaired, by_stratum, tasks_unpaired, notes)


class CellBatch(NamedTuple):
    """Some cells of one metric, with the columns that name the metric and each cell's arms."""

    names: dict[str, Any]
    selected: Selected


class Comparisons(NamedTuple):
    """The runs, and the pairs of their arms that are to be compared, each as a baseline and a treatment."""

    runs: Runs
    pairs: list[tuple[int, int]]
    metrics: Sequence[str]

    @classmethod
    def read(
        cls,
        data: Data,
        baseline: object,
        treatment: Treatments,
        metrics: Sequence[str],
        on: str,
        by: Names,
        cluster: str | None,
        weights: str | None = None,
    ) -> "Comparisons":
        """Read the runs to compare some arms with a baseline, every other arm with a baseline, or all pairs."""
        if treatment is not None:
            treatments = (
                list(treatment) if isinstance(treatment, Iterable) and not isinstance(treatment, str) else [treatment]
            )
            if baseline is None or not treatments:
                raise OptionError("Name a baseline and at least one treatment, a baseline alone, or neither.")
            runs = Runs.read(data, by, metrics, on, [baseline, *treatments], cluster, weights)
            return cls(runs, [(0, arm) for arm in range(1, len(runs.arm_names))], metrics)._regrouped(by)
        runs = Runs.read(data, by, metrics, on, EVERY_ARM, cluster, weights)
        arms = range(len(runs.arm_names))
        if len(arms) < 2:
            raise OptionError(f"Column {on!r} has {counted(len(arms), 'arm')}. Name the column of the arms with `on`.")
        if baseline is None:
            check_arms(len(arms), MOST_ARMS_PAIRED, on)
            return cls(runs, list(combinations(arms, 2)), metrics)._regrouped(by)
        first = find_arm(runs.arm_names, baseline, on)[0]
        return cls(runs, [(first, arm) for arm in arms if arm != first], metrics)._regrouped(by)

    def _regrouped(self, by: Names) -> "Comparisons":
        """Drop the model or the condition from a default `by`, if splitting by it would only separate the arms."""
        runs = self.runs
        kept = [name for name in runs.by if not (isinstance(by, Default) and self._separates_arms(name))]
        return self if kept == runs.by else self._replace(runs=replace(runs, cells=find_cells(runs.frame, kept)))

    def _separates_arms(self, name: str) -> bool:
        """Whether no pair of arms shares a value of this column, or some pair does not and each arm has only one."""
        if name not in ("model", "condition"):
            return False
        runs = self.runs
        codes = cell_codes(runs.cells.keys, [name])[runs.cells.codes]
        has_value = np.zeros((len(runs.arm_names), codes.max(initial=0) + 1), bool)
        has_value[runs.arm, codes] = True
        first, second = np.array(self.pairs).T
        shares_a_value = (has_value @ has_value.T)[first, second]
        return bool(not shares_a_value.any() or (not shares_a_value.all() and has_value.sum(axis=1).max() == 1))

    def batches(self, include: Include, always_pairs_strata: bool = False) -> Iterator[CellBatch]:
        """Each metric in turn, for as many pairs at a time as fit in a little memory."""
        runs_per_pair = 2 * len(self.runs.frame) // len(self.runs.arm_names)
        chunks = list(in_chunks(np.arange(len(self.pairs)), runs_per_pair))
        work = [(metric, chunk) for metric in self.metrics for chunk in chunks]
        names = pd.Series(self.runs.arm_names).to_numpy()
        for metric, chunk in progress(work, "Comparing", unit="batches"):
            pairs = [self.pairs[position] for position in chunk]
            runs, pair_of_cell = self.runs.of_pairs(pairs)
            baseline, treatment = names[np.array(pairs)[pair_of_cell].T]
            columns = {"metric": np.full(len(baseline), metric, object), "baseline": baseline, "treatment": treatment}
            yield CellBatch(columns, select_arms(runs, metric, include, always_pairs_strata))
