"""How the tokens of a run grow from one model call to the next."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from webmcp_stats.render.result import declared
from webmcp_stats.results.cells import Notes, find_cells, result_table
from webmcp_stats.results.declaration import Analysis, Field, Finding
from webmcp_stats.results.inclusion import Include
from webmcp_stats.results.inputs import Data, Default, Names, as_list, column_names, numbers, resolve_by
from webmcp_stats.results.metadata import by_of, span
from webmcp_stats.results.rounding import Labels
from webmcp_stats.results.sentences import caption_with_runs, findings_by_arm, rounded_tokens, token_span
from webmcp_stats.results.tool_calls import runs_and_steps, traces
from webmcp_stats.wording import counted

_BY = Default(("condition", "model"))


@declared
def context_growth(data: Data, *, by: Names = _BY, include: Include = "completed") -> pd.DataFrame:
    """Summarize the tokens of the agent's first, second and later model calls, and their running total.

    Parameters
    ----------
    data : Dataset or DataFrame
        A DataFrame has a row per model call: ``run_id``, ``position``, ``tokens`` and its run's columns.
    by : str or list of str
        Columns of ``runs`` that make a cell.
    include : {"completed", "passed", "all"}
        Which runs count. Runs without recorded model calls are always excluded, and ``notes`` says how many.

    Returns
    -------
    DataFrame
        A row for each cell and ``turn``, counted from 1. ``n`` is the number of runs that reached this model call.
        ``median_tokens``, ``q1``, ``q3`` and ``median_input_tokens`` describe the call in those runs, and
        ``median_total`` their running total. ``mean_total`` is the mean running total over all runs, including those
        that have ended, so its last value is the mean tokens per run. The result also has ``method`` and ``notes``.

    Examples
    --------
    >>> import pandas as pd
    >>> import webmcp_stats as ws
    >>> turns = pd.DataFrame({"run_id": ["a", "a", "b"], "position": [1, 2, 1], "tokens": [100, 300, 200]})
    >>> ws.context_growth(turns)[["turn", "n", "median_tokens", "mean_total"]].to_numpy().tolist()
    [[1, 2, 150.0, 150.0], [2, 1, 300.0, 300.0]]
    """
    runs, turns = runs_and_steps(data, "turns", as_list(by), ["role", "tokens", "input_tokens", "output_tokens"])
    if "role" in turns:
        turns = turns[turns["role"].isna() | turns["role"].isin(["agent"])]
    recorded, summed = (
        numbers(turns, "tokens"),
        numbers(turns, "input_tokens") + numbers(turns, "output_tokens"),
    )
    tokens = np.where(np.isnan(recorded), summed, recorded)
    turns = turns[["run"]].assign(tokens=tokens, input=numbers(turns, "input_tokens"))
    known = np.bincount(turns["run"][~np.isnan(tokens)], minlength=len(runs)) > 0
    _, selection, turns = traces(runs, turns, include, known, "tokens per model call")
    cells = find_cells(runs, resolve_by(by, runs, column_names(data)))

    has_gap = np.bincount(turns["run"][turns["tokens"].isna()], minlength=len(runs)) > 0
    turns["cell"], turns["turn"] = cells.codes[turns["run"]], turns.groupby("run").cumcount() + 1
    turns["summable"] = turns["tokens"].mask(has_gap[turns["run"]])
    turns["total"] = turns.groupby("run")["summable"].cumsum()
    each = turns.groupby(["cell", "turn"])
    rows = each[["tokens", "input", "total"]].median()
    rows["n"], rows["q1"], rows["q3"] = (
        each.size(),
        each["tokens"].quantile(0.25),
        each["tokens"].quantile(0.75),
    )
    rows["spent"] = each["summable"].sum().groupby("cell").cumsum()
    rows = pd.DataFrame({"cell": range(cells.size)}).merge(rows.reset_index(), on="cell", how="left")
    cell = rows["cell"].to_numpy()

    notes = Notes(cells.size)
    selection.explain(cells, notes)
    gaps = cells.tally(has_gap)
    remark = "median_total, mean_total: the totals leave out {} in which a model call has no token count"
    notes.add_each(gaps > 0, lambda n: remark.format(counted(n, "run")), gaps)
    n_summable = pd.Series(cells.tally(selection.kept & ~has_gap)[cell])
    columns = {
        "turn": rows["turn"].astype("Int64"),
        "n": rows["n"].fillna(0).astype(int),
        "median_tokens": rows["tokens"],
        "q1": rows["q1"],
        "q3": rows["q3"],
        "median_input_tokens": rows["input"],
        "median_total": rows["total"],
        "mean_total": rows["spent"] / n_summable.where(n_summable > 0),
        "include": include,
        "method": "only the main agent's model calls are counted; "
        "mean_total: a run that has already ended counts with its final total",
        "notes": notes.column[cell],
    }
    return result_table(cells.keys.take(cell).reset_index(drop=True), columns)


def _describe_arm(rows: pd.DataFrame, labels: Labels) -> str:
    """Describe the growth up to the last call that half of the runs reached. Later medians rest on few runs."""
    rows = rows.dropna(subset="median_tokens")
    if rows.empty:
        return "no run has token counts for its model calls."
    cell = find_cells(rows, by_of(rows)).codes
    usual = rows["n"] >= rows["n"].groupby(cell).transform("max") / 2
    of_cells = rows[usual].groupby(cell[usual])[["turn", "median_tokens"]]
    first, last = of_cells.first(), of_cells.last()
    opening = f"the first model call took a median of {token_span(first['median_tokens'])}"
    if last["turn"].max() == 1:
        return f"{opening}, and most runs made no second call."
    return (
        f"{opening}. At least half of the runs reached call {span(last['turn'])}, "
        f"which took a median of {token_span(last['median_tokens'])}."
    )


def _findings(result: pd.DataFrame, labels: Labels) -> Iterator[Finding]:
    return findings_by_arm(result, labels, _describe_arm)


ANALYSIS = Analysis(
    title="Growth of the context",
    statistic="median",
    columns={
        "turn": Field("Model call", names_row=True),
        "n": Field("n", "n is the number of runs that made this many model calls, or more."),
        "median_tokens": Field("Median tokens", format=rounded_tokens),
        "q1": Field("Lower quartile", format=rounded_tokens),
        "q3": Field("Upper quartile", format=rounded_tokens),
        "median_input_tokens": Field("Median input", format=rounded_tokens),
        "median_total": Field(
            "Median running total", "A running total is a run's tokens so far, including this call.", rounded_tokens
        ),
        "mean_total": Field(
            "Mean running total", "The last mean running total is the mean tokens of a whole run.", rounded_tokens
        ),
    },
    table=("turn", "n", "median_tokens", "median_input_tokens", "median_total", "mean_total"),
    caption=caption_with_runs("Tokens of each model call, and their running total"),
    findings=_findings,
    methods=lambda _: ["The tokens of each model call were summarized by their median over the runs that made it."],
    figures=("context_growth",),
)
