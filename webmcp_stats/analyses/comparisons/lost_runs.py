"""Check whether a conclusion depends on the runs that were lost to errors.

Time-outs and rate limits tend to strike the costliest runs, so an arm that loses more runs can look cheaper than it
is. The check repeats the comparison with a pessimistic value for each lost run.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Literal

import numpy as np

from webmcp_stats.analyses.comparisons.procedure import Choices, Family
from webmcp_stats.results.cells import Notes, ResultColumns
from webmcp_stats.results.inclusion import Selection
from webmcp_stats.results.pairing import CellBatch, pair_arms, shared_strata
from webmcp_stats.results.runs import Measured, Runs
from webmcp_stats.stats.arms import combined
from webmcp_stats.stats.samples import Bools, divide
from webmcp_stats.stats.tasks import number_units
from webmcp_stats.wording import counted, counted_were

LOST_RUNS = "lost runs"
# Losses are one-sided if one arm lost at least this many times the share of its runs that the other arm lost.
_ONE_SIDED = 2


def with_lost_runs(
    batch: CellBatch, always_pairs_strata: bool = False, best: Literal["high", "low"] | None = None
) -> CellBatch:
    """The same batch, with each lost run counted at the worst value of its task in either arm.

    `best` says which values of the metric are good. By default, high values are good only for `passed` and `score`.
    """
    runs, measured = batch.selected.runs, batch.selected.measured
    if not measured.lost.any():
        return batch
    return batch._replace(selected=pair_arms(runs, _restore(runs, measured, best), always_pairs_strata))


def assumed_value(metric: object, best: Literal["high", "low"] | None = None) -> str:
    """What a lost run is counted as, in words."""
    if metric == "passed" and best != "low":
        return "a failure"
    return f"the {'lowest' if _is_high_good(metric, best) else 'highest'} value of its task"


def _is_high_good(metric: object, best: Literal["high", "low"] | None) -> bool:
    return best == "high" if best else metric in ("passed", "score")


def _restore(runs: Runs, measured: Measured, best: Literal["high", "low"] | None) -> Measured:
    """Fill in the lost runs.

    A run stays excluded if its arm has no other run in the cell, or if no run of its task and model has a value.
    """
    kept, is_high_good = measured.kept, _is_high_good(measured.metric, best)
    is_outcome = measured.metric == "passed" or (measured.is_binary and best is not None)
    if is_outcome:
        worst = np.full(len(kept), 0.0 if is_high_good else 1.0)
    else:
        further = np.fmin if is_high_good else np.fmax
        group, groups = number_units(runs.cells.codes, combined(runs.task, shared_strata(runs, kept)[0]))
        of_groups = np.full(len(groups), np.nan)
        further.at(of_groups, group[kept], measured.values[kept])
        # A run may have recorded a worse value than that before the error stopped it.
        worst = np.where(np.isnan(of_groups[group]), np.nan, further(of_groups[group], measured.values))
    is_compared = np.logical_and(*(runs.cells.tally(kept & (runs.arm == arm)) > 0 for arm in (0, 1)))
    is_restored = measured.lost & ~np.isnan(worst) & is_compared[runs.cells.codes]

    selection = Selection(kept | is_restored, {why: rows & ~is_restored for why, rows in measured.excluded.items()})
    notes, counts = Notes(runs.cells.size), runs.cells.tally(is_restored)
    assumed = "a failure" if is_outcome else assumed_value(measured.metric, best)
    notes.add_each(counts > 0, lambda n: f"{counted_were(n, 'run')} lost to errors and counted as {assumed}", counts)
    selection.explain(runs.cells, notes)
    values = np.where(is_restored, worst, measured.values)
    return replace(measured, values=values, kept=selection.kept, excluded=selection.excluded, notes=notes)


def is_flipped(reference: ResultColumns, other: ResultColumns) -> Bools:
    """Mark the cells whose significance, significant direction or verdict differs between two comparisons."""
    is_reversed = reference["significant"] & (reference["difference"] * other["difference"] < 0)
    other_verdict = reference["verdict"] != other["verdict"]
    flipped: Bools = (reference["significant"] != other["significant"]) | is_reversed | other_verdict
    return flipped


def check_lost_runs(
    family: Family,
    batches: Iterable[CellBatch],
    columns: ResultColumns,
    choices: Choices,
    always_pairs_strata: bool = False,
) -> ResultColumns:
    """The column `depends_on_lost_runs`, and the notes with a warning added in the cells that it marks.

    `columns` holds the corrected results of `family`. Its `batches` are read only if some cell has one-sided losses.
    """
    lost = np.array([columns["n_lost_baseline"], columns["n_lost_treatment"]])
    shares = divide(lost, lost + np.array([columns["n_baseline"], columns["n_treatment"]]))
    depends = (
        ~np.isnan(columns["p"]) & (shares.max(axis=0) > 0) & (shares.max(axis=0) >= _ONE_SIDED * shares.min(axis=0))
    )
    notes = Notes.after(columns["notes"])
    if depends.any():
        if choices.statistic == "typical" and choices.margin is None:  # the conclusion then needs no bootstrap
            choices = replace(choices, how=replace(choices.how, resamples=1))
        restored = (with_lost_runs(batch, always_pairs_strata) for batch in batches)
        retested = Family.of(restored, choices, keeps_contrasts=choices.correction == "discrete-holm")
        depends &= is_flipped(columns, retested.corrected(choices)[0])
        notes.add_each(depends, _describe_losses, lost[0], lost[1], family.names["metric"])
    return {"depends_on_lost_runs": depends, "notes": notes.column}


def _describe_losses(baseline: int, treatment: int, metric: str) -> str:
    return (
        f"the baseline lost {counted(baseline, 'run')} to errors and the treatment lost {treatment:,}, and the "
        f"conclusion changes if each lost run is counted as {assumed_value(metric)}"
    )
