"""Split a difference in mean tokens into causes (Kitagawa's decomposition), each with a jackknife standard error."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from webmcp_stats.stats.arms import Labels
from webmcp_stats.stats.jackknife import Jackknife
from webmcp_stats.stats.samples import Bools, Floats, Ints, divide
from webmcp_stats.stats.tasks import number_units
from webmcp_stats.surface.shared.run_parts import RunParts

TOTAL = "total"
FEWEST_RUNS = 3  # two runs of an arm agree by chance so often that a difference would look certain
_ROUNDING_ERROR = 1e-6

_Sum = Callable[[Jackknife, Floats], Floats]


class _Means(NamedTuple):
    """One arm's means per run.

    `added` (the tokens that a tool's responses add to the context) and `carried` (the input tokens spent on sending
    them, perhaps many times) have a value for each cell and tool. The other fields have a value for each cell.
    """

    total: Floats
    model_calls: Floats
    prompt: Floats
    output: Floats
    added: Floats
    carried: Floats


class _Cause(NamedTuple):
    """The quantity that changed, in each arm, and the difference in tokens that its change caused."""

    before: Floats
    after: Floats
    difference: Floats


def find_causes(
    parts: RunParts, labels: Labels, arm: Ints, weights: Floats, is_split: Bools, cells: int
) -> pd.DataFrame:
    """Find the causes of the difference between arms 0 and 1 in each cell.

    A run with a weight of 0 does not count, and `is_split` marks the runs that are split into parts. The result has a
    row for each `cell`, `cause` and `tool`, with `before`, `after`, `difference`, its standard `error` and its degrees
    of `freedom`, and the `fewest_runs` in an arm. The whole difference has a row too, whose cause is `TOTAL`.
    """
    kept = weights > 0
    runs, labels, arm, is_split = parts.runs[kept], labels.only(kept), arm[kept], is_split[kept]
    calls = parts.calls[kept[parts.calls["run"]]]
    calls = calls.assign(run=(np.cumsum(kept) - 1)[calls["run"]])
    calls = calls[is_split[calls["run"]]]
    run_of_call, weights = calls["run"].to_numpy(), weights[kept]
    unit, of_cells, is_paired = _independent_units(labels, arm, cells)
    tools, of_tools, entry, unit_of_entry = _units_by_tool(calls, unit[run_of_call], of_cells)
    cell_of_tool = tools["cell"].to_numpy()

    def decompose(sum_of: _Sum, owner: Ints) -> dict[str, _Cause]:
        """`owner` gives, for each value that `sum_of` returns for a tool, the position of its cell's value."""

        def means(weight: Floats) -> _Means:
            def of_runs(values: Floats) -> Floats:
                return sum_of(of_cells, np.bincount(unit, values, len(of_cells.estimate)).astype(float))

            def of_calls(name: str) -> Floats:
                values = np.bincount(entry, weight[run_of_call] * calls[name].to_numpy(), len(unit_of_entry))
                return sum_of(of_tools, values.astype(float))

            split_weight = of_runs(weight * is_split)
            split_weight[split_weight < _ROUNDING_ERROR**2] = np.nan
            split = (of_runs(np.where(is_split, weight * runs[name], 0)) / split_weight for name in _Means._fields[1:4])
            responses = (of_calls(name) / split_weight[owner] for name in ("added", "carried"))
            return _Means(divide(of_runs(weight * runs["total"].to_numpy()), of_runs(weight)), *split, *responses)

        return _decompose(means(weights * (arm == 0)), means(weights * (arm == 1)), owner)

    estimates = decompose(Jackknife.sums, cell_of_tool)
    replicates = decompose(Jackknife.sums_without_each, unit_of_entry)
    tables = []
    for name, cause in estimates.items():
        keys, jackknife = (tools, of_tools) if name == "response" else (pd.DataFrame({"cell": range(cells)}), of_cells)
        error, freedom = jackknife.errors(replicates[name].difference)
        table = keys.assign(cause=name, **cause._asdict(), error=error, freedom=freedom)
        if name == "response":
            table = table.sort_values("difference", key=lambda difference: -difference.abs(), kind="stable")
        tables.append(table)
    rows = pd.concat(tables).sort_values("cell", kind="stable", ignore_index=True)

    fewest_runs = np.minimum(*(np.bincount(labels.cell[arm == each], minlength=cells) for each in (0, 1)))
    rows["error"] = rows["error"].where((is_paired | (fewest_runs >= FEWEST_RUNS))[rows["cell"]])
    rows["fewest_runs"] = fewest_runs[rows["cell"]]
    figures = ["before", "after", "difference", "error"]
    rows[figures] = rows[figures].mask(rows[figures].abs() < _ROUNDING_ERROR, 0.0).round(9)
    return rows


def equal_task_weights(labels: Labels, arm: Ints, kept: Bools) -> Floats:
    """Each run's weight in `compare`'s mean: tasks weigh equally in a cell, and models or conditions in a task."""
    labels, weights = labels.only(kept), np.zeros(len(kept))
    task = number_units(2 * labels.cell + arm[kept], labels.task)[0]
    stratum, task_of_stratum = number_units(task, labels.stratum)
    weights[kept] = 1 / (np.bincount(stratum)[stratum] * np.bincount(task_of_stratum)[task])
    return weights


def _independent_units(labels: Labels, arm: Ints, cells: int) -> tuple[Ints, Jackknife, Bools]:
    """Return each run's unit, the jackknife over those units, and the cells in which the units are tasks.

    With several tasks, a task is left out of both arms at once. With one task, a run is left out of its arm and model.
    """
    is_paired = np.bincount(number_units(labels.cell, labels.task)[1], minlength=cells) > 1
    by_task = is_paired[labels.cell]
    unit, cell_of_unit = number_units(labels.cell, np.where(by_task, labels.task, np.arange(len(arm))))
    stratum = np.zeros(len(cell_of_unit), np.intp)
    stratum[unit] = number_units(labels.cell, np.where(by_task, 0, 2 * labels.stratum + arm))[0]
    return unit, Jackknife(cell_of_unit, stratum, cells), is_paired


def _units_by_tool(
    calls: pd.DataFrame, unit_of_call: Ints, of_cells: Jackknife
) -> tuple[pd.DataFrame, Jackknife, Ints, Ints]:
    """Give each unit an entry for every tool of its cell, including the tools that the unit never called.

    Returns a table of each cell's tools, the jackknife over the entries, each call's entry and each entry's unit.
    """
    codes, names = pd.factorize(calls["tool"], sort=True)
    tool_of_call, cell_of_tool = number_units(of_cells.estimate[unit_of_call], codes)
    code_of_tool = np.zeros(len(cell_of_tool), np.intp)
    code_of_tool[tool_of_call] = codes

    n_tools = np.bincount(cell_of_tool, minlength=of_cells.estimates)[of_cells.estimate]
    unit = np.repeat(np.arange(len(n_tools)), n_tools)
    offset = np.cumsum(n_tools) - n_tools - np.searchsorted(cell_of_tool, of_cells.estimate)
    tool = np.arange(len(unit)) - offset[unit]
    jackknife = Jackknife(tool, number_units(tool, of_cells.stratum[unit])[0], len(cell_of_tool))
    tools = pd.DataFrame({"cell": cell_of_tool, "tool": names.take(code_of_tool)})
    return tools, jackknife, tool_of_call + offset[unit_of_call], unit


def _decompose(before: _Means, after: _Means, cell_of_tool: Ints) -> dict[str, _Cause]:
    """Value each change at the midpoint of the two arms.

    A tool costs the tokens that it adds to the context, times how often they are sent. An extra model call sends them
    at most once more, so the change in how often they are sent is charged to the model calls up to that much.
    """

    def sum_over_tools(values: Floats) -> Floats:
        return np.bincount(cell_of_tool, values, len(before.total)).astype(float)

    def times_sent(arm: _Means) -> Floats:
        return divide(arm.carried, np.where(arm.added > _ROUNDING_ERROR, arm.added, 0))

    def unattributed(arm: _Means) -> Floats:
        return arm.total - np.nan_to_num(arm.prompt + arm.output + sum_over_tools(arm.carried))

    def plain(old: Floats, new: Floats) -> _Cause:
        return _Cause(old, new, new - old)

    more_calls = after.model_calls - before.model_calls
    extra, more_times = more_calls[cell_of_tool], np.nan_to_num(times_sent(after) - times_sent(before))
    resent = more_times.clip(np.minimum(extra, 0), np.maximum(extra, 0)) * (before.added + after.added) / 2
    old_size, new_size = divide(before.prompt, before.model_calls), divide(after.prompt, after.model_calls)
    of_calls = more_calls * (old_size + new_size) / 2 + sum_over_tools(resent)
    of_prompt = (new_size - old_size) * (before.model_calls + after.model_calls) / 2
    return {
        "model calls": _Cause(before.model_calls, after.model_calls, of_calls),
        "prompt size": _Cause(old_size, new_size, of_prompt),
        "response": _Cause(before.added, after.added, after.carried - before.carried - resent),
        "output": plain(before.output, after.output),
        "other": plain(unattributed(before), unattributed(after)),
        TOTAL: plain(before.total, after.total),
    }
