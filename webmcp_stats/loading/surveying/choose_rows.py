"""Choose the `rows` option of a suggested call: whether a record is a run, a model call or one grade of a run."""

import math
from collections.abc import Sequence

import pyarrow as pa

from webmcp_stats.loading.checking.factors import factor_of, likely_arms, subdivides
from webmcp_stats.loading.checking.stated_totals import signs_of_summaries
from webmcp_stats.loading.files.field_names import IDENTITY, MEASUREMENTS, usual_meaning
from webmcp_stats.loading.own_files.reshaping import (
    STEP_NAME,
    Codes,
    codes_of,
    combined,
    counter_starts,
    repeated_measurements,
)
from webmcp_stats.loading.own_files.structure import spread, stated_count
from webmcp_stats.loading.surveying.record_kinds import RecordKind
from webmcp_stats.loading.surveying.suggestion import ROLES, Suggestion
from webmcp_stats.wording import counted


def choose_rows(call: Suggestion) -> None:
    if call.hints.rows:
        call.rows = call.hints.rows
    elif counter := step_counter(call):
        call.rows = "turns"
        call.notes.append(f"The records are the steps of {counted(counter[1], 'run')}, counted by {counter[0]!r}.")
    elif _has_one_run_in_each_file(call):
        call.rows = "turns"
        call.notes.append("The records of each file seem to be the model calls of one run.")
    elif (runs := _runs_with_several_records(call)) is not None and not _take_one_record_of_each(call, runs):
        call.rows = "runs"
        call.notes.append("Some records share a run id or a repeat. This call counts each as a run.")
    elif _would_be_doubted(call) or len(call.kind.made_from) > 1:
        call.rows = "runs"


def step_counter(call: Suggestion) -> tuple[str, int] | None:
    """A field that counts the steps of each run, and the number of runs."""
    for name, values in call.fields.items():
        if values[0] not in (0, 1) or not all(type(value) is int and 0 <= value <= len(values) for value in values):
            continue
        if (starts := counter_starts(pa.array(values))) is not None and (factor := factor_of(name, values)):
            restarts_with_id = call.n_values("run_id") == len(starts) > 1
            if STEP_NAME.fullmatch(name) or (restarts_with_id and not factor.suggests_repeats):
                return name, len(starts)
    return None


def _has_one_run_in_each_file(call: Suggestion) -> bool:
    """Whether files of different lengths have tokens but no verdicts, and each has one condition, task and id."""
    filled, sizes = call.filled_by.keys(), [call.kind.files[file] for file in call.files]
    if call.kind.steps or filled.isdisjoint({"tokens", "input_tokens"}) or filled & {"passed", "score", "repeat"}:
        return False
    cells = set(zip(call.file_of_row, call.groups("condition", "task").tolist(), strict=True))
    if len(cells) != len(sizes) or len(set(sizes)) == 1:
        return False
    return call.n_values("run_id") == len(sizes) if "run_id" in filled else call.groups(*ROLES).max() + 1 < len(sizes)


def _runs_with_several_records(call: Suggestion) -> Codes | None:
    """The run of each record, if some records seem to belong to the same run."""
    spending, ids = call.values("tokens") or call.values("cost_usd"), call.values("run_id")
    if spending and "task" in call.codes and "repeat" not in call.codes:
        # The grades of one run all spend exactly the same, and a label tells them apart.
        cells, amounts = call.groups(*ROLES), codes_of(spending)
        if amounts.max() > 0 and not subdivides(amounts, cells):
            arms = likely_arms(call.free_factors(), cells)
            if any(factor.is_text and not factor.is_stated for factor in arms):
                return cells
    runs = call.groups(*ROLES, "suite", "repeat")
    if ids:
        batches = list(zip(call.file_of_row, call.groups("condition").tolist(), strict=True))
        ids_name_batches = len(set(zip(batches, codes_of(ids).tolist(), strict=True))) == len(set(batches)) < len(ids)
        if ids_name_batches and "repeat" not in call.codes:
            return None
        runs = combined([runs, codes_of(ids)], call.n_rows)
    return runs if (ids or "repeat" in call.codes) and runs.max() + 1 < call.n_rows else None


def _take_one_record_of_each(call: Suggestion, runs: Codes) -> bool:
    """If each run has one record for each value of a field such as `metric` or `grader`, select one of its values."""
    for factor in call.free_factors():
        fills_a_grid = factor.size * (runs.max() + 1) == call.n_rows
        if not (fills_a_grid and factor.is_text and factor.name in call.fields):
            continue
        if combined([runs, factor.codes], call.n_rows).max() + 1 == call.n_rows:
            value = next((x for x in factor.levels if usual_meaning(x) in MEASUREMENTS), factor.levels[0])
            call.filter, call.size = (factor.name, (value,)), call.size // factor.size
            call.notes.append(f"Each run has a record for each {factor.name!r}, and this call takes {value!r}.")
            numbers = [name for name, values in call.fields.items() if type(values[0]) in (int, float)]
            numbers = [name for name in numbers if name not in call.filled_by.values()]
            if (column := usual_meaning(value)) in MEASUREMENTS and len(numbers) == 1:
                call.columns[str(column)] = numbers[0]
            return True
    return False


def _would_be_doubted(call: Suggestion) -> bool:
    """Whether `load` would take the records for summaries, for several runs each, or for no runs at all."""
    names = tuple(call.fields)
    if not call.measurements and call.kind.is_table and IDENTITY.isdisjoint(call.filled_by) and not call.columns:
        return True
    if "passed" in call.filled_by or "repeat" in call.codes:
        return False
    signs = signs_of_summaries(sorted(call.kind.profile.fields.union(names)), has_tasks="task" in call.codes)
    may_be_wide = not call.measurements and repeated_measurements(names)
    return bool(may_be_wide or any(signs))


def compare_with_stated_count(call: Suggestion, all_kinds: Sequence[RecordKind]) -> None:
    """Note it if a header line, or the object around the records, states more runs than its file has."""
    kind = call.kind
    if kind.is_sampled and kind.steps:
        return
    stating = spread([(file, entry.outer) for file, entry in zip(kind.file_of_row, kind.entries, strict=False)], 50)
    for header in (other for other in all_kinds if other is not kind and not (kind.steps or other.steps)):
        stating += spread([(file, x.record) for file, x in zip(header.file_of_row, header.entries, strict=False)], 50)
    for file, fields in stating:
        name, stated = stated_count(fields)
        if stated > kind.files.get(file, math.inf):
            call.notes.append(f"{file.path} has {name} = {stated:,}, so these may be summaries or only the failures.")
            call.is_listed_in_part = True
            return
