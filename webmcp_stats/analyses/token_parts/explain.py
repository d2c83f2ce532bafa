"""Why two arms differ in tokens: model calls, the prompt, responses or output."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from webmcp_stats.analyses.token_parts.run_parts import (
    FIT_FIELDS,
    NOT_SPLIT,
    RunParts,
    align_parts,
    mean_parts,
    method_columns,
    method_sentences,
    note_obstacles,
    split_runs,
)
from webmcp_stats.render.result import declared
from webmcp_stats.results.cells import Notes, result_table
from webmcp_stats.results.declaration import Analysis, Field, Finding, Formatter, ResultRow
from webmcp_stats.results.inclusion import Include
from webmcp_stats.results.inputs import Data, Default, Names
from webmcp_stats.results.metadata import by_of, cell_names, number_rows
from webmcp_stats.results.option_checks import check_fraction
from webmcp_stats.results.pairing import select_arms
from webmcp_stats.results.rounding import Labels, label, level, percent
from webmcp_stats.results.runs import Runs, note_few_units
from webmcp_stats.results.sentences import MOST_FINDINGS, caption_with_runs, rounded_tokens
from webmcp_stats.results.shared_fields import constant, signed_percent
from webmcp_stats.stats.arms import RunLabels
from webmcp_stats.stats.intervals import t_interval
from webmcp_stats.stats.jackknife import Jackknife
from webmcp_stats.stats.samples import Bools, Floats, Ints, divide
from webmcp_stats.stats.tasks import number_units
from webmcp_stats.stats.units import Units, critical_t
from webmcp_stats.wording import counted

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
    parts: RunParts, labels: RunLabels, arm: Ints, weights: Floats, is_split: Bools, cells: int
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


def equal_task_weights(labels: RunLabels, arm: Ints, kept: Bools) -> Floats:
    """Each run's weight in `compare`'s mean: tasks weigh equally in a cell, and models or conditions in a task."""
    labels, weights = labels.only(kept), np.zeros(len(kept))
    task = number_units(2 * labels.cell + arm[kept], labels.task)[0]
    stratum, task_of_stratum = number_units(task, labels.stratum)
    weights[kept] = 1 / (np.bincount(stratum)[stratum] * np.bincount(task_of_stratum)[task])
    return weights


def _independent_units(labels: RunLabels, arm: Ints, cells: int) -> tuple[Ints, Jackknife, Bools]:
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


_BY = Default(("task", "model"))
_UNITS = {"model calls": "calls per run", "prompt size": "tokens per call"}
_SMALL_CHANGE = 0.05
# A finding leaves out a cause that is below this share of the baseline's tokens, or of the largest cause.
_NEGLIGIBLE_CHANGE, _MINOR_CAUSE = 0.01, 0.1
_MOST_CAUSES_NAMED, _MOST_CAUSES_IN_OVERVIEW = 2, 8


@declared
def explain(
    data: Data,
    baseline: object,
    treatment: object,
    *,
    on: str = "condition",
    by: Names = _BY,
    include: Include = "completed",
    confidence: float = 0.95,
) -> pd.DataFrame:
    """Split the difference in mean tokens between two arms into causes that sum to it.

    An extra model call is charged for the prompt and the earlier responses that it sends again. The prompt is charged
    for the change in its size, and a tool for the change in the size of its responses. Each change is valued at the
    midpoint of the two arms, so swapping the arms only changes the signs. `breakdown` describes the same parts.

    Each cause has a jackknife confidence interval, which needs at least 3 runs in each arm, or at least 2 tasks. When
    the result is displayed, the overall difference and its causes come first.

    Parameters
    ----------
    data : Dataset
        Runs with their model calls (``turns``), their tool calls (``calls``), or both.
    baseline, treatment : str
        The two arms.
    on : str
        The column that holds the arms.
    by : str or list of str
        The columns that make a cell. In a cell of several tasks, those that both arms ran weigh equally.
    include : {"completed", "passed", "all"}
        Which runs count.
    confidence : float
        The confidence level of the intervals.

    Returns
    -------
    DataFrame
        A row for each cell and ``cause``: ``"model calls"``, ``"prompt size"``, ``"response"`` (with its ``tool``),
        ``"output"`` and ``"other"``. A cell with an arm that cannot be split has only the row ``"other"``.

        ``difference`` is in mean tokens per run, with its interval in ``difference_low`` and ``difference_high``, and
        ``change`` is the difference as a share of the baseline's mean. ``significant`` says whether the interval
        still excludes 0 after a Bonferroni correction for the number of causes in the cell. ``value_baseline`` and
        ``value_treatment`` give the quantity that changed, in ``value_unit``.

        These columns describe the whole cell: ``total_difference`` (with ``_low`` and ``_high``), ``total_change``,
        ``total_baseline``, ``total_treatment``, ``n_baseline``, ``n_treatment``, ``estimated``, ``fit_error``,
        ``method`` and ``notes``.

    References
    ----------
    Kitagawa, E. M. (1955). Components of a difference between two rates. Journal of the American Statistical
    Association, 50(272), 1168-1194.

    Examples
    --------
    >>> import webmcp_stats as ws
    >>> result = ws.explain(ws.example(), "baseline", "delta")
    >>> cell = result.query("task == 'traverse' and model == 'claude-haiku-4-5'")
    >>> cell.loc[cell["difference"].idxmax(), ["cause", "value_baseline", "value_treatment"]].tolist()
    ['model calls', np.float64(3.0), np.float64(4.0)]
    """
    check_fraction("confidence", confidence, 0.95)
    runs = Runs.read(data, by, ["run_id", "tokens"], on, [baseline, treatment])
    parts = align_parts(split_runs(data, [on]), runs.frame)
    selected, cells = select_arms(runs, "tokens", include), runs.cells
    kept, notes = selected.kept, selected.notes
    weights = equal_task_weights(runs.labels, runs.arm, kept)
    before, after = (mean_parts(parts, cells, weights * (runs.arm == arm)) for arm in (0, 1))
    has_split = (before.cells["coverage"] * after.cells["coverage"]).notna().to_numpy()
    note_obstacles(parts, cells, kept, has_split, notes)
    fit_error = np.where(has_split, np.fmax(before.cells["fit_error"], after.cells["fit_error"]), np.nan)

    is_split = (before.weights + after.weights > 0) & has_split[cells.codes]
    rows = find_causes(parts, runs.labels, runs.arm, weights, is_split, cells.size)
    totals = rows[rows["cause"] == TOTAL]
    rows = rows[(rows["cause"] == "other") | (has_split[rows["cell"]] & (rows["cause"] != TOTAL))]
    rows, cell = rows.reset_index(drop=True), rows["cell"].to_numpy()
    old, new, total = (totals[name].to_numpy()[cell] for name in ("before", "after", "difference"))
    fit_margin = _fit_margin(rows.assign(fit_error=fit_error[cell], total_baseline=old, total_treatment=new))
    margin, total_margin = _margins(rows, confidence) + fit_margin, _margins(totals, confidence)[cell]
    excludes_zero = rows["difference"].abs().to_numpy() > margin
    significant = excludes_zero & _survives_correction(rows, fit_margin, confidence)

    tasks = runs.count_distinct(runs.task, kept)
    note_few_units(notes, tasks, cluster=None)
    has_no_interval = (totals["error"].isna() & totals["difference"].notna()).to_numpy()
    notes.add(has_no_interval, f"an interval needs at least {FEWEST_RUNS} runs in each arm, and two of each model")
    about = method_columns(fit_error, has_split, cell, notes)
    columns = {
        "baseline": baseline,
        "treatment": treatment,
        "cause": rows["cause"],
        "tool": rows["tool"].astype("string"),
        "difference": rows["difference"],
        "difference_low": rows["difference"] - margin,
        "difference_high": rows["difference"] + margin,
        "significant": significant,
        "change": divide(rows["difference"].to_numpy(), old),
        "value_baseline": rows["before"],
        "value_treatment": rows["after"],
        "value_unit": rows["cause"].map(_UNITS).fillna("tokens per run"),
        "total_difference": total,
        "total_difference_low": total - total_margin,
        "total_difference_high": total + total_margin,
        "total_change": divide(total, old),
        "total_baseline": old,
        "total_treatment": new,
        "n_baseline": before.cells["n"].to_numpy()[cell],
        "n_treatment": after.cells["n"].to_numpy()[cell],
        "tasks": tasks[cell],
        "metric": "tokens",
        "include": include,
        **about,
    }
    result = result_table(cells.keys.take(cell).reset_index(drop=True), columns)
    row_notes = Notes.after(result["notes"].to_numpy(object))
    row_notes.add(
        excludes_zero & ~significant,
        "this cause is not statistically significant after correcting for the number of causes",
    )
    return result.assign(notes=row_notes.column)


def _margins(rows: pd.DataFrame, confidence: float) -> Floats:
    """Half the width of each row's interval.

    The degrees of freedom are capped at the smaller arm's. A few skewed runs tend to understate their arm's variance,
    which raises Welch's degrees of freedom just when the interval is already too narrow.
    """
    freedom = np.minimum(rows["freedom"].to_numpy(), rows["fewest_runs"].to_numpy().clip(min=2) - 1)
    return np.asarray(critical_t(freedom, confidence) * rows["error"], float)


def _fit_margin(rows: pd.DataFrame) -> Floats:
    """What an estimated split adds to each half-width. The jackknife does not repeat the fit, so misses its error."""
    margin = rows["fit_error"] * np.fmax(rows["total_baseline"], rows["total_treatment"])
    return np.asarray(margin.fillna(0).where(rows["cause"] != "output", 0), float)


def _survives_correction(rows: pd.DataFrame, fit_margin: Floats, confidence: float) -> Bools:
    """A weighted Bonferroni correction over the causes that vary between a cell's runs.

    The number of model calls multiplies every other part, so it gets half of the error rate, however many tools there
    are. The other causes share the rest equally.
    """
    from scipy.special import stdtrit

    cell, error = rows["cell"].to_numpy(), rows["error"].to_numpy()
    is_calls, varies = (rows["cause"] == "model calls").to_numpy(), error > 0
    calls, others = (np.bincount(cell, varies & each)[cell] for each in (is_calls, ~is_calls))
    share = np.where(is_calls, 1 / (1 + (others > 0)), 1 / (1 + calls) / np.maximum(others, 1))
    critical = stdtrit(rows["freedom"].to_numpy(), 1 - (1 - confidence) * share / 2)
    return np.asarray(rows["difference"].abs() > critical * error + fit_margin, bool)


def _overview(result: pd.DataFrame) -> pd.DataFrame | None:
    """The overall difference and its causes. There is none for a selection of causes, or for stacked results."""
    settings = {name: constant(result, name) for name in ("analysis", "baseline", "treatment", "include", "confidence")}
    if None in settings.values() or not {"by", "difference_low", "total_difference_low", *ANALYSIS.columns} <= {
        *result
    }:
        return None
    by, rows = by_of(result), result.dropna(subset="difference")
    cell, cause = number_rows(rows, by), number_rows(rows, ["cause", "tool"])
    cells, causes = (rows.iloc[np.unique(codes, return_index=True)[1]] for codes in (cell, cause))
    if cells.empty or not np.allclose(np.bincount(cell, rows["difference"]), cells["total_difference"], atol=1e-3):
        return None
    task = number_rows(cells, [name for name in ("suite", "task") if name in by])
    tasks, weights = int(task.max()) + 1, 1 / np.bincount(task)[task]

    def by_task(of_total: ArrayLike, of_causes: ArrayLike) -> Floats:
        """Each task's mean, in a row for the total and a row for each cause. A cause that a cell lacks counts as 0."""
        means = np.zeros((1 + len(causes), tasks))
        means[0] = np.bincount(task, np.asarray(of_total) * weights)
        np.add.at(means, (1 + cause, task[cell]), np.asarray(of_causes) * weights[cell])
        return means

    differences = by_task(cells["total_difference"], rows["difference"])
    difference = differences.mean(axis=1)
    if tasks > 1:
        ends = t_interval(
            differences.ravel(), Units.one_per_value(np.full(len(difference), tasks)), settings["confidence"]
        )
        margin = difference - ends.low + by_task(0, _fit_margin(rows)).mean(axis=1)
        method = f"the mean of the {tasks:,} tasks below, with a t interval over those tasks"
    else:
        # Averaging the cells' intervals is conservative, and holds even if the cells share their tasks.
        margin = difference - by_task(cells["total_difference_low"], rows["difference_low"]).mean(axis=1)
        method = f"the mean of the {len(cells):,} comparisons below, and of their intervals" * (len(cells) > 1)
    overview = pd.DataFrame({"cause": [TOTAL, *causes["cause"]], "tool": [None, *causes["tool"]]}).assign(
        difference=difference,
        difference_low=difference - margin,
        difference_high=difference + margin,
        change=difference / (np.average(cells["total_baseline"], weights=weights) or np.nan),
        method=method,
        by="[]",
        **settings,
    )
    if len(cells) == 1:  # its causes follow directly
        return overview.head(1)
    largest = overview[1:][difference[1:] != 0].sort_values("difference", key=abs, ascending=False, kind="stable")
    omitted = max(len(largest) - _MOST_CAUSES_IN_OVERVIEW, 0)
    note = f"this overview leaves out {counted(omitted, 'smaller cause')}" if omitted else ""
    return pd.concat([overview.head(1), largest.head(_MOST_CAUSES_IN_OVERVIEW)]).assign(notes=note)


def _caption(result: pd.DataFrame, labels: Labels) -> str:
    is_overview = "cause" in result and result["cause"].eq(TOTAL).any()
    opening = "Overall difference" if is_overview else "Causes of the difference"
    return caption_with_runs(f"{opening} in mean tokens per run")(result, labels)


def _findings(result: pd.DataFrame, labels: Labels) -> Iterator[Finding]:
    """A finding for each of the cells that changed most, and one for the others."""
    result = result.dropna(subset="change")
    cell = number_rows(result, [*by_of(result), "baseline", "treatment"])
    size = result["total_change"].abs().groupby(cell).first().sort_values(ascending=False, kind="stable")
    n_told = int(np.clip((size >= _SMALL_CHANGE).sum(), 1, MOST_FINDINGS - 1))
    for code in size.index[:n_told]:
        rows = result[cell == code]
        yield Finding(f"{_describe_total(rows, labels)} {_describe_causes(rows, labels)}".strip(), rows.index.tolist())
    if len(rest := size.iloc[n_told:]):
        text = f"In {counted(len(rest), 'other comparison')}, mean tokens changed by at most {percent(rest.max())}."
        yield Finding(text, result.index[np.isin(cell, rest.index)].tolist())


def _describe_total(rows: pd.DataFrame, labels: Labels) -> str:
    row, by = rows.iloc[0], by_of(rows)
    change = row["total_change"]
    amount = f"{percent(abs(change))} {'fewer' if change < 0 else 'more'} tokens" if change else "as many tokens"
    place = f"In {cell_names(rows, by, labels)[0]}" if by else "Overall"
    return (
        f"{place}, {label(row['treatment'], labels)} used {amount} per run "
        f"{'than' if change else 'as'} {label(row['baseline'], labels)} on average."
    )


def _describe_causes(rows: pd.DataFrame, labels: Labels) -> str:
    if rows["method"].iloc[0] == NOT_SPLIT:
        return "The difference could not be split into causes."
    if not rows["difference"].any():
        return ""
    if rows["difference_low"].isna().all():
        return "There are too few runs to say which causes are more than chance."
    size = rows["change"].abs()
    named = rows[rows["significant"] & (size >= max(_NEGLIGIBLE_CHANGE, _MINOR_CAUSE * size.max()))]
    if named.empty:
        return f"No {'major' if rows['significant'].any() else 'single'} cause is statistically significant."
    named = named.sort_values("difference", key=lambda difference: -difference.abs(), kind="stable")
    return " ".join(_describe_cause(row, labels) for row in named.head(_MOST_CAUSES_NAMED).to_dict("records"))


def _describe_cause(row: ResultRow, labels: Labels) -> str:
    cause, unit = {
        "model calls": ("The number of model calls", "per run"),
        "prompt size": ("The prompt", "tokens"),
        "response": (f"The responses of {label(row['tool'], labels)}", "tokens per run"),
        "output": ("The model's output", "tokens per run"),
        "other": ("The tokens that could not be attributed", "per run"),
    }[row["cause"]]
    before, after = (_value_format(row)(row[f"value_{arm}"]) for arm in ("baseline", "treatment"))
    low, high = map(rounded_tokens, sorted(abs(row[f"difference_{end}"]) for end in ("low", "high")))
    interval = "no variation between runs" if low == high else f"{level(row['confidence'])} CI {low} to {high}"
    return (
        f"{cause} went from {before} to {after} {unit}, which {'saved' if row['difference'] < 0 else 'added'} "
        f"{'an estimated ' if row['estimated'] else ''}{rounded_tokens(abs(row['difference']))} tokens per run "
        f"({interval})."
    )


def _value_format(row: ResultRow) -> Formatter:
    return "{:.1f}".format if row.get("cause") == "model calls" else rounded_tokens


def _methods(result: pd.DataFrame) -> Iterator[str]:
    yield from method_sentences(result)
    yield (
        "A difference in mean tokens was split into the change in the number of model calls and the changes in the "
        "sizes of the prompt and the responses, each valued at the midpoint of the two arms (Kitagawa, 1955)."
    )
    if (result["tasks"] == 1).any():
        yield "Each cause was given a jackknife interval over the runs, with the smaller arm's degrees of freedom."
    if (result["tasks"] > 1).any():
        yield "Over several tasks, each cause was given a jackknife interval that left out one task at a time."
    if result["estimated"].any():
        yield "The interval of an estimated cause was widened by the fit's largest error."
    yield "A cause was named only if it was significant after a Bonferroni correction for the causes of its comparison."


_signed_tokens = partial(rounded_tokens, signed=True)

ANALYSIS = Analysis(
    title="Why the tokens changed",
    statistic="mean",
    columns={
        "cause": Field(
            "Cause",
            "An extra model call is charged for the prompt and the earlier responses that it sends again.",
            names_row=True,
        ),
        "tool": Field("Tool", names_row=True),
        "difference": Field("Tokens per run", format=_signed_tokens),
        "significant": Field("Significant"),
        "change": Field("Change", "Change is a cause's tokens as a share of the baseline's mean.", signed_percent),
        "value_baseline": Field(
            "From",
            "From and To count each response once, but its effect on the tokens includes every time it is sent again.",
            format_by_row=_value_format,
        ),
        "value_treatment": Field("To", format_by_row=_value_format),
        "value_unit": Field("Unit"),
        "total_difference": Field("Total difference", format=_signed_tokens),
        "total_change": Field("Total change", "The total change is the sum over all causes.", signed_percent),
        "total_baseline": Field("Baseline mean", format=rounded_tokens),
        "total_treatment": Field("Treatment mean", format=rounded_tokens),
        "n_baseline": Field("Baseline runs"),
        "n_treatment": Field("Treatment runs"),
        "tasks": Field("Tasks"),
        **FIT_FIELDS,
    },
    table=("cause", "tool", "difference", "change", "value_baseline", "value_treatment", "value_unit", "total_change"),
    caption=_caption,
    findings=_findings,
    methods=_methods,
    figures=("explain",),
    overview=_overview,
)
