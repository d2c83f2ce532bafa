"""Which tools the agents called, how often, and with what errors."""

from collections.abc import Iterator, Mapping
from numbers import Real

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from webmcp_stats.errors import OptionError, check_choice
from webmcp_stats.parsing.response_values import parsed
from webmcp_stats.render.result import declared
from webmcp_stats.results.cells import Cells, Notes, find_cells, result_table
from webmcp_stats.results.declaration import Analysis, Field, Finding
from webmcp_stats.results.inclusion import Include
from webmcp_stats.results.inputs import (
    Data,
    Default,
    Names,
    as_list,
    column_names,
    numbers,
    resolve_by,
    take,
)
from webmcp_stats.results.rounding import Labels, label, percent
from webmcp_stats.results.sentences import caption_with_runs, findings_by_arm
from webmcp_stats.results.text_sizes import compact_json
from webmcp_stats.results.tool_calls import Traces, call_traces
from webmcp_stats.results.tool_responses import EVERY_OTHER_TOOL, look_up_tools
from webmcp_stats.wording import counted, some_of

ANY_TOOL, NO_TOOL = "(any tool)", "(no tool)"
_BY = Default(("condition", "model"))
_COUNTS = ["calls", "n_unserved", "n_errors", "n_recovered", "most_calls", "most_identical"]
# Details of a call that a log may lack: the result's columns that are affected, and the wording for the note.
_GAPS = {
    "unserved": ("n_unserved", "a record of the tools offered"),
    "failed": ("n_errors, n_recovered, error_pass_rate", "a recorded outcome"),
    "identical": ("most_identical", "recorded arguments"),
    "spend": ("worst_spend_usd", "a price"),
}


@declared
def tool_use(
    data: Data,
    *,
    by: Names = _BY,
    price: float | Mapping[str, float] | None = None,
    include: Include = "completed",
) -> pd.DataFrame:
    """Count each tool's calls and errors in each cell, and the runs that used the tool.

    Parameters
    ----------
    data : Dataset or DataFrame
        A DataFrame has a row per call: ``run_id``, ``position``, ``tool`` and its run's columns.
    by : str or list of str
        Columns of ``runs`` that make a cell.
    price : float or dict, optional
        US dollars per call, for all tools or by tool; ``"*"`` stands for every other tool.
    include : {"completed", "passed", "all"}
        Which runs count. Runs without recorded tool calls are always excluded, and ``notes`` says how many.

    Returns
    -------
    DataFrame
        A row for each cell and ``tool``, followed by rows for ``"(any tool)"`` and ``"(no tool)"``. Of the cell's ``n``
        runs, ``n_using`` called the tool, which is their ``share``. ``calls`` counts the calls, ``n_unserved`` those to
        a tool that the run was not offered, and ``n_errors`` those that failed. ``n_recovered`` counts the errors after
        which the run called the tool successfully, and ``error_pass_rate`` is the pass rate of the runs that had an
        error.

        ``most_calls``, ``most_identical`` (repeats of the same call) and, given a price, ``worst_spend_usd`` are maxima
        over single runs. ``median_duration_s`` and ``max_duration_s`` describe single calls. The result also has
        ``method`` and ``notes``.

    Examples
    --------
    >>> import webmcp_stats as ws
    >>> result = ws.tool_use(ws.example(), by="condition", price=0.25).set_index(["condition", "tool"])
    >>> result.loc[("delta-rerun", "(any tool)"), ["share", "worst_spend_usd"]].tolist()
    [1.0, 2.0]
    """
    found = call_traces(data, include, [*as_list(by), "condition"], ["arguments", "is_error", "duration_s"])
    by = [name for name in resolve_by(by, found.runs, [*column_names(data), "tool"]) if name != "tool"]
    cells = find_cells(found.runs, by)
    served = _served(data, found)
    calls = _judged(found, served).assign(cell=cells.codes[found.steps["run"]])
    calls["spend"] = _prices(calls["tool"], price, {*served["tool"], *take(data, ["tool"], "calls")["tool"].dropna()})

    rows = _listed(cells, pd.concat([calls[["run", "tool"]], served]))
    totals = pd.concat([_totals(calls), _totals(calls.assign(tool=ANY_TOOL))])
    rows = rows.merge(totals, on=["cell", "tool"], how="left")
    cell, is_idle = rows["cell"].to_numpy(), (rows["tool"] == NO_TOOL).to_numpy()
    n = cells.tally(found.selection.kept)[cell]
    n_active = np.bincount(calls.drop_duplicates("run")["cell"], minlength=cells.size)[cell]
    n_using = pd.Series(np.where(is_idle, n - n_active, rows["n_using"].fillna(0).astype(int)))
    rows.loc[rows["calls"].isna() & (n > 0), [*_COUNTS, "worst_spend_usd"]] = 0

    cell_notes = Notes(cells.size)
    found.selection.explain(cells, cell_notes)
    for column, (concerned, what) in _GAPS.items():
        missing = np.bincount(calls["cell"][calls[column].isna()], minlength=cells.size)
        remark = f"{concerned}: {{}} lacked {what}"
        if column != "spend" or price is not None:
            cell_notes.add_each(missing > 0, lambda n, text=remark: text.format(counted(n, "call")), missing)

    columns = {
        "tool": rows["tool"],
        "n": n,
        "n_using": n_using,
        "share": n_using / n,
        **{name: rows[name].astype("Int64") for name in _COUNTS[:4]},
        "error_pass_rate": rows["error_pass_rate"],
        **{name: rows[name].astype("Int64") for name in _COUNTS[4:]},
        **({} if price is None else {"worst_spend_usd": rows["worst_spend_usd"]}),
        "median_duration_s": rows["median_duration_s"],
        "max_duration_s": rows["max_duration_s"],
        "include": include,
        "method": "the recorded calls were counted; most_identical: identical calls share their tool and arguments",
        "notes": cell_notes.column[cell],
    }
    return result_table(cells.keys.take(cell).reset_index(drop=True), columns)


def _served(data: Data, found: Traces) -> pd.DataFrame:
    """The tools offered to each run: those that the run lists, or else those in its condition's catalog."""
    names = ["run_id", "condition", "tool"]
    offered = pd.DataFrame() if isinstance(data, pd.DataFrame) else take(data, [*names, "partial"], "tools")
    offered = offered[numbers(offered, "partial") != 1]  # an incomplete list cannot show that a tool was absent
    offered = offered.reindex(columns=names).astype("string").dropna(subset="tool").drop_duplicates()
    runs = found.runs.reindex(columns=names[:2]).astype("string").reset_index(names="run")[found.selection.kept]
    own = runs.merge(offered.dropna(subset="run_id"), on="run_id")
    catalog = offered[offered["run_id"].isna()].dropna(subset="condition")
    shared = runs[~runs["run"].isin(own["run"])].merge(catalog, on="condition")
    return pd.concat([own[["run", "tool"]], shared[["run", "tool"]]]).drop_duplicates()


def _judged(found: Traces, served: pd.DataFrame) -> pd.DataFrame:
    """Flag each call as 1, 0 or NaN for each outcome, and count the `identical` calls in its run."""
    calls = found.steps[["run", "tool"]].assign(
        failed=numbers(found.steps, "is_error"), duration=numbers(found.steps, "duration_s")
    )
    offered = calls[["run", "tool"]].merge(served.assign(offered=True), how="left")["offered"]
    calls["unserved"] = offered.isna().astype(float).where(calls["run"].isin(served["run"]))
    order = calls.index.to_series()
    last_success = order.where(calls["failed"] == 0).groupby([calls["run"], calls["tool"]]).transform("max")
    calls["recovered"] = calls["failed"] * (last_success > order)
    calls["passed"] = np.where(calls["failed"] == 1, numbers(found.runs, "passed")[calls["run"]], np.nan)

    arguments = found.steps.reindex(columns=["arguments"])["arguments"]
    codes, texts = pd.factorize(arguments.map(str, na_action="ignore") if arguments.dtype == object else arguments)
    spellings = pd.Series([*(compact_json(parsed(text), sort_keys=True) for text in texts), None], dtype=object)
    same = pd.factorize(spellings)[0][codes]
    calls["identical"] = order.groupby([calls["run"], calls["tool"], same]).transform("size").where(same >= 0)
    return calls


def _prices(tools: "pd.Series[str]", price: float | Mapping[str, float] | None, known: set[str]) -> NDArray[np.float64]:
    prices = {} if price is None else price if isinstance(price, Mapping) else {EVERY_OTHER_TOOL: price}
    for tool, usd in prices.items():
        check_choice("tool in price", tool, [*sorted(known), EVERY_OTHER_TOOL])
        if isinstance(usd, bool) or not isinstance(usd, Real) or not 0 <= float(usd) < np.inf:
            raise OptionError(f"The price of {tool!r} is {usd!r}. Give US dollars per call, 0 or more.")
    return look_up_tools(prices, tools)


def _listed(cells: Cells, seen: pd.DataFrame) -> pd.DataFrame:
    """The result's rows. A cell also lists the tools of other conditions, so that a drop to 0% is visible."""
    family = find_cells(cells.keys, [name for name in cells.keys.columns if name != "condition"]).codes
    every_cell = pd.DataFrame({"cell": range(cells.size), "family": family})
    tools = pd.DataFrame({"family": family[cells.codes[seen["run"]]], "tool": seen["tool"].array}).drop_duplicates()
    named = every_cell.merge(tools).sort_values("tool")
    rows = pd.concat([named, every_cell.assign(tool=ANY_TOOL), every_cell.assign(tool=NO_TOOL)])
    return rows.sort_values("cell", kind="stable", ignore_index=True)[["cell", "tool"]]


def _totals(calls: pd.DataFrame) -> pd.DataFrame:
    of_tool, of_run = calls.groupby(["cell", "tool"]), calls.groupby(["cell", "tool", "run"])
    runs = pd.DataFrame(
        {"calls": of_run.size(), "spend": of_run["spend"].sum(min_count=1), "passed": of_run["passed"].max()}
    ).groupby(["cell", "tool"])
    totals = {
        "n_using": runs.size(),
        "calls": of_tool.size(),
        "n_unserved": of_tool["unserved"].sum(min_count=1),
        "n_errors": of_tool["failed"].sum(min_count=1),
        "n_recovered": of_tool["recovered"].sum(min_count=1),
        "error_pass_rate": runs["passed"].mean(),
        "most_calls": runs["calls"].max(),
        "most_identical": of_tool["identical"].max(),
        "worst_spend_usd": runs["spend"].max(),
        "median_duration_s": of_tool["duration"].median(),
        "max_duration_s": of_tool["duration"].max(),
    }
    return pd.DataFrame(totals).astype(float).reset_index()


def _describe_arm(rows: pd.DataFrame, labels: Labels) -> str:
    totals, tools = rows[rows["tool"] == ANY_TOOL], rows[~rows["tool"].isin([ANY_TOOL, NO_TOOL])]
    sentences = []
    if len(totals) == 1:
        sentences.append(f"{totals['n_using'].sum():,} of {counted(totals['n'].sum(), 'run')} called a tool.")
    elif totals["n"].sum():
        share = "Every run" if totals["n_using"].sum() == totals["n"].sum() else "Not every run"
        sentences.append(f"{share if totals['n_using'].sum() else 'No run'} called a tool.")
    by_tool = tools.groupby("tool")[["calls", "n_errors"]].sum()
    if by_tool["calls"].sum():
        # An arm with several rows for the tool has no count of its own in the table.
        tool = by_tool["calls"].idxmax()
        calls = f", with {counted(by_tool['calls'].max(), 'call')}" if (tools["tool"] == tool).sum() == 1 else ""
        sentences.append(f"The most used tool was {label(tool, labels)}{calls}.")
    if failing := [label(tool, labels) for tool in by_tool.index[by_tool["n_errors"] > 0]]:
        sentences.append(f"Errors came from {some_of(failing)}.")
    text = " ".join(sentences) or "these rows have no tool calls."
    return text[0].lower() + text[1:]


def _findings(result: pd.DataFrame, labels: Labels) -> Iterator[Finding]:
    return findings_by_arm(result, labels, _describe_arm)


ANALYSIS = Analysis(
    title="Use of each tool",
    statistic="share",
    columns={
        "tool": Field("Tool", names_row=True),
        "n_using": Field(
            "Runs using", "“Runs using” counts the runs that called the tool, out of all runs.", out_of="n"
        ),
        "share": Field("Share", format=percent),
        "calls": Field("Calls"),
        "n_unserved": Field("Not offered", "“Not offered” counts calls to a tool that the run was not given."),
        "n_errors": Field("Errors"),
        "n_recovered": Field(
            "Errors recovered", "An error is recovered if a later call of that tool in the run succeeded."
        ),
        "error_pass_rate": Field("Passed after an error", format=percent),
        "most_calls": Field("Most calls in a run"),
        "most_identical": Field("Most identical calls"),
        "worst_spend_usd": Field("Costliest run (USD)", "The cost of the costliest run covers only its tool calls."),
        "median_duration_s": Field("Median (s)"),
        "max_duration_s": Field("Max (s)"),
    },
    table=("tool", "n_using", "calls", "n_errors", "n_recovered", "most_calls", "worst_spend_usd"),
    caption=caption_with_runs("Calls and errors of each tool"),
    findings=_findings,
    methods=lambda _: ["Tool use was counted from the recorded calls."],
)
