"""The orders in which agents called tools, and how they changed between conditions."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import groupby, pairwise

import numpy as np
import pandas as pd

from webmcp_stats.errors import OptionError, check_choice
from webmcp_stats.render.result import declared
from webmcp_stats.results.cells import Notes, find_cells, result_table
from webmcp_stats.results.declaration import Analysis, Field, Finding
from webmcp_stats.results.inclusion import Include
from webmcp_stats.results.inputs import Data, Default, Names, as_list, column_names, numbers, resolve_by
from webmcp_stats.results.metadata import by_of, cell_names
from webmcp_stats.results.rounding import Labels, percent
from webmcp_stats.results.sentences import MOST_FINDINGS, caption_with_runs, findings_by_arm, rounded_tokens
from webmcp_stats.results.tool_calls import Traces, call_traces
from webmcp_stats.results.tool_responses import run_id_column
from webmcp_stats.wording import counted

Calls = tuple[str, ...]
_BY = Default(("task", "model"))


@declared
def sequences(
    data: Data,
    baseline: str | None = None,
    treatment: str | None = None,
    *,
    on: str = "condition",
    by: Names = _BY,
    include: Include = "completed",
) -> pd.DataFrame:
    """List the sequences of tool calls in each cell and condition, the most common first.

    Parameters
    ----------
    data : Dataset or DataFrame
        A DataFrame has a row per call: ``run_id``, ``position``, ``tool`` and its run's columns.
    baseline : str, optional
        The condition to compare the others with.
    treatment : str, optional
        The only other condition to list.
    on : str
        The column that holds the conditions.
    by : str or list of str
        The columns that make a cell.
    include : {"completed", "passed", "all"}
        Which runs count. Runs without recorded tool calls are always excluded, and ``notes`` says how many.

    Returns
    -------
    DataFrame
        A row for each cell, condition and ``sequence``. ``tool_calls`` is its length, ``n`` the number of runs that
        followed it, and ``share`` their share of the condition's runs. ``median_tokens`` is their median, and
        ``run_id`` names the run nearest to it. The result also has ``method`` and ``notes``.

        With a baseline, there are three more columns. ``baseline_share`` is 0 for a new sequence. ``edit`` lists the
        calls added and removed, and ``added_tokens`` is the difference in median tokens, both relative to the
        baseline's most common sequence.

    Examples
    --------
    >>> import webmcp_stats as ws
    >>> result = ws.sequences(ws.example(), "baseline", "delta")
    >>> new = result.query("task == 'traverse' and baseline_share == 0 and share == 1")
    >>> new[["model", "n", "edit"]].to_numpy().tolist()
    [['claude-haiku-4-5', 5, '+1 get_related_posts'], ['...glm-5.3-flash', 5, '+1 get_related_posts']]
    """
    if baseline is None and treatment is not None:
        raise OptionError("A treatment needs a baseline to be compared with. Give both, or neither.")
    found = call_traces(data, include, [*as_list(by), on, "tokens"])
    runs, kept = found.runs, found.selection.kept
    by = [name for name in resolve_by(by, runs, column_names(data)) if name != on]
    is_optional = baseline is None and on == "condition"
    arms = find_cells(runs, [*by, *resolve_by(Default([on]) if is_optional else on, runs, column_names(data))])
    arm_notes = Notes(arms.size)
    found.selection.explain(arms, arm_notes)

    # An arm whose runs are all excluded keeps one row, with the sequence code -1.
    codes, distinct = _sequence_of_each_run(found)
    each = pd.DataFrame({"arm": arms.codes, "calls": np.where(kept, codes, -1), "tokens": numbers(runs, "tokens")})
    each = each.assign(n=kept, tokens=each["tokens"].where(kept))[kept | (arms.tally(kept) == 0)[arms.codes]]
    rows = each.groupby(["arm", "calls"], as_index=False).agg(n=("n", "sum"), tokens=("tokens", "median"))
    rows["run_id"] = _typical_runs(each.assign(run_id=runs["run_id"].astype("string").where(kept)))
    rows = rows.sort_values(["arm", "n", "calls"], ascending=[True, False, True], ignore_index=True)
    rows["share"] = rows["n"] / rows.groupby("arm")["n"].transform("sum")
    keys = arms.keys.take(rows["arm"]).reset_index(drop=True)
    notes = Notes(len(rows))
    notes.add(True, arm_notes.column[rows["arm"]].tolist())

    columns = {
        "sequence": pd.Series([*map(_spelled, distinct), None], dtype="string").array[rows["calls"].to_numpy()],
        "tool_calls": pd.array([*map(len, distinct), None], dtype="Int64")[rows["calls"].to_numpy()],
        "n": rows["n"],
        "share": rows["share"],
        "median_tokens": rows["tokens"],
        **run_id_column(rows, list(keys.columns)),
        "include": include,
    }
    method = "runs are grouped by the tools that they called and the order of the calls, ignoring the arguments"
    if baseline is None:
        return result_table(keys, {**columns, "method": method, "notes": notes.column})

    chosen = [name for name in (baseline, treatment) if name is not None]
    for name in chosen:
        check_choice(on, name, keys[on].dropna().unique())
    rows["cell"], rows["is_baseline"] = find_cells(keys, by).codes, keys[on].isin([baseline])
    columns |= _against_baseline(rows, distinct, notes)
    method += f"; edit, added_tokens: the reference is the most common sequence of {baseline}"
    result = result_table(keys, {**columns, "method": method, "notes": notes.column})
    result = result.take(np.lexsort((~rows["is_baseline"], rows["cell"])))
    return (result if treatment is None else result[result[on].isin(chosen)]).reset_index(drop=True)


def _sequence_of_each_run(found: Traces) -> tuple[list[int], list[Calls]]:
    """Return each run's position among the distinct sequences, and those sequences, shortest first."""
    tools = found.steps["tool"].tolist()
    bounds = np.searchsorted(found.steps["run"], np.arange(len(found.runs) + 1)).tolist()
    of_run = [tuple(tools[start:end]) for start, end in pairwise(bounds)]
    distinct = sorted(set(of_run), key=lambda calls: (len(calls), calls))
    place = {calls: code for code, calls in enumerate(distinct)}
    return [place[calls] for calls in of_run], distinct


def _typical_runs(runs: pd.DataFrame) -> "pd.Series[str]":
    """For each arm and sequence, in sorted order, the run whose tokens are nearest their median."""
    distance = (runs["tokens"] - runs.groupby(["arm", "calls"])["tokens"].transform("median")).abs()
    nearest_first = runs.assign(distance=distance).sort_values(["arm", "calls", "distance", "run_id"])
    return nearest_first.drop_duplicates(["arm", "calls"], ignore_index=True)["run_id"]


def _spelled(calls: Calls) -> str:
    repeats = [(tool, len(list(same))) for tool, same in groupby(calls)]
    return " → ".join(tool if n == 1 else f"{tool} ×{n}" for tool, n in repeats) or "(no calls)"


def _against_baseline(rows: pd.DataFrame, distinct: list[Calls], notes: Notes) -> dict[str, object]:
    base = rows[rows["is_baseline"] & (rows["n"] > 0)]
    usual = rows[["cell"]].merge(base.drop_duplicates("cell"), on="cell", how="left")
    same = rows[["cell", "calls"]].merge(base, on=["cell", "calls"], how="left")
    notes.add(usual["calls"].isna().to_numpy(), "the baseline has no usable run to compare with")
    comparable = usual["calls"].notna() & (rows["n"] > 0)
    edits = [
        _edit(distinct[int(before)], distinct[after]) if known else None
        for before, after, known in zip(usual["calls"], rows["calls"], comparable, strict=True)
    ]
    return {
        "baseline_share": same["share"].fillna(0).where(comparable),
        "edit": pd.array(edits, dtype="string"),
        "added_tokens": rows["tokens"] - usual["tokens"],
    }


def _edit(before: Calls, after: Calls) -> str:
    added, dropped = Counter(after) - Counter(before), Counter(before) - Counter(after)
    parts = [f"+{n} {tool}" for tool, n in added.items()] + [f"−{n} {tool}" for tool, n in dropped.items()]
    return ", ".join(parts) or ("" if before == after else "reordered")


def _describe_arm(rows: pd.DataFrame, _labels: Labels) -> str:
    runs = rows.groupby("sequence")["n"].sum()
    if runs.empty:
        return "no run has its tool calls recorded."
    if len(runs) == 1:
        return f"every run followed the same sequence of tool calls: {runs.index[0]}."
    return (
        f"the runs followed {len(runs):,} different sequences of tool calls. "
        f"{'The' if (runs == runs.max()).sum() == 1 else 'One of the'} most common was {runs.idxmax()}."
    )


def _findings(result: pd.DataFrame, labels: Labels) -> Iterator[Finding]:
    """Report the sequences that never occur in the baseline or, if there are none, each arm's most common one."""
    new = result[result["baseline_share"] == 0] if "baseline_share" in result else result.iloc[:0]
    if new.empty:
        yield from findings_by_arm(result, labels, _describe_arm)
        return
    new = new.sort_values(["share", "added_tokens"], key=abs, ascending=False, kind="stable")
    told, rest = new.iloc[: MOST_FINDINGS - 1], new.iloc[MOST_FINDINGS - 1 :]
    for name, (index, row) in zip(cell_names(told, by_of(result), labels), told.iterrows(), strict=True):
        text = (
            f"In {name}, {counted(row['n'], 'run')} ({percent(row['share'])}) followed a sequence of "
            f"tool calls that never occurred in the baseline ({row['edit']})"
        )
        if not pd.isna(added := row["added_tokens"]):
            text += f". Its median was {rounded_tokens(abs(added))} tokens {'lower' if added < 0 else 'higher'} "
            text += "than that of the baseline's most common sequence"
        yield Finding(f"{text}.", [index])
    if len(rest):
        yield Finding(f"The table has {counted(len(rest), 'more new sequence')}.", rest.index.tolist())


ANALYSIS = Analysis(
    title="Sequences of tool calls",
    statistic="share",
    columns={
        "sequence": Field("Sequence", names_row=True),
        "tool_calls": Field("Calls"),
        "n": Field("n", "n is the number of runs that followed the sequence."),
        "share": Field("Share", "“Share” is the percentage of the arm's runs that followed the sequence.", percent),
        "median_tokens": Field("Median tokens", format=rounded_tokens),
        "run_id": Field("Typical run"),
        "baseline_share": Field("Baseline share", format=percent),
        "edit": Field(
            "Calls added or removed",
            "The calls added (+) or removed (−) are relative to the baseline's most common sequence.",
        ),
        "added_tokens": Field("Added tokens", format=partial(rounded_tokens, signed=True)),
    },
    table=lambda result: (
        "sequence",
        "n",
        "share",
        *(("edit", "added_tokens") if "edit" in result else ("median_tokens",)),
        "run_id",
    ),
    caption=caption_with_runs("Sequences of tool calls"),
    findings=_findings,
    methods=lambda _: ["Runs were grouped by the names of the tools in the order called, ignoring their arguments."],
)
