"""Where the tokens went: the prompt, each tool's responses and the output."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np
import pandas as pd

from webmcp_stats.analyses.token_parts.run_parts import (
    FIT_FIELDS,
    NOT_SPLIT,
    CellParts,
    RunParts,
    align_parts,
    mean_parts,
    method_columns,
    method_sentences,
    note_obstacles,
    split_runs,
)
from webmcp_stats.render.result import declared
from webmcp_stats.results.cells import Cells, Notes, result_table
from webmcp_stats.results.declaration import Analysis, Field, Finding
from webmcp_stats.results.inclusion import Include
from webmcp_stats.results.inputs import Data, Default, Names
from webmcp_stats.results.metadata import span
from webmcp_stats.results.rounding import Labels, label, percent
from webmcp_stats.results.runs import Runs
from webmcp_stats.results.sentences import caption_with_runs, each_arm, percent_span, rounded_tokens, token_span
from webmcp_stats.results.tool_definitions import tokens_offered
from webmcp_stats.results.tool_responses import check_budgets, look_up_tools, sizes_of_calls
from webmcp_stats.stats.samples import Floats
from webmcp_stats.wording import counted, some_of

_BY = Default(("condition", "task", "model"))


@declared
def breakdown(
    data: Data, *, by: Names = _BY, budgets: Mapping[str, int] | None = None, include: Include = "completed"
) -> pd.DataFrame:
    """Split each cell's mean tokens into the prompt, each tool's responses, the output and the rest.

    The prompt is sent with every model call, and a tool's response with every later model call, so each is counted
    as often as it was sent. For runs with ``turns`` the parts are counted. For runs with only ``calls`` they are
    estimated by a fit, and a cell whose fit is poor or ambiguous has a single row, ``"other"``, with a note.

    Parameters
    ----------
    data : Dataset
        Runs with their model calls (``turns``), their tool calls (``calls``), or both.
    by : str or list of str
        The columns that make a cell.
    budgets : dict, optional
        The maximum tokens in a response, by tool; ``"*"`` stands for every other tool.
    include : {"completed", "passed", "all"}
        Which runs count.

    Returns
    -------
    DataFrame
        A row for each cell and ``part``: ``"prompt"``, ``"response"`` (with its ``tool``), ``"output"`` and
        ``"other"``. ``tokens`` is the mean per run, and the parts add up to the cell's ``total``. ``share`` is the
        part's share of that total, and ``tokens_per_call`` its mean per model call. ``definition_tokens`` is the part
        of the prompt that defines the tools, if known. With budgets, ``avoidable`` is the tokens that keeping to them
        would save if the agent made the same calls.

        These columns describe the whole cell: ``n``, the mean ``model_calls``, ``estimated``, ``fit_error``, ``method``
        and ``notes``.

    See Also
    --------
    explain : Why two arms differ in tokens.

    Examples
    --------
    >>> import webmcp_stats as ws
    >>> result = ws.breakdown(ws.example(), by="condition")
    >>> result.query("part == 'prompt'")["share"].round(1).tolist()
    [0.7, 0.7, 0.7]
    """
    parts = split_runs(data)
    if budgets is not None:
        parts = _with_avoidable(data, parts, budgets)
    runs = Runs.read(data, by, ["run_id", "tokens"])
    measured, cells = runs.measure("tokens", include), runs.cells
    runs.note_mixing(measured.notes, measured.kept)
    parts = align_parts(parts, runs.frame)
    means = mean_parts(parts, cells, measured.kept.astype(float))
    has_split = means.cells["coverage"].notna().to_numpy()
    note_obstacles(parts, cells, measured.kept, has_split, measured.notes)

    rows = _rows(means, _definition_tokens(data, runs.frame, parts, cells, means.weights))
    cell = rows["cell"].to_numpy()
    of_cell = means.cells.take(cell).reset_index(drop=True)
    columns = {
        "part": rows["part"],
        "tool": rows["tool"].astype("string"),
        "tokens": rows["tokens"],
        "share": rows["tokens"] / of_cell["total"],
        "tokens_per_call": rows["tokens"] / of_cell["coverage"] / of_cell["model_calls"],
        "definition_tokens": rows["definition_tokens"],
        **({} if budgets is None else {"avoidable": rows["avoidable"].mask(rows["unmeasured"] > 0)}),
        "model_calls": of_cell["model_calls"],
        "total": of_cell["total"],
        "n": of_cell["n"],
        "metric": "tokens",
        "include": include,
        **method_columns(means.cells["fit_error"].to_numpy(), has_split, cell, measured.notes),
    }
    result = result_table(cells.keys.take(cell).reset_index(drop=True), columns)
    return result if budgets is None else _with_budget_notes(result, rows)


def _with_avoidable(data: Data, parts: RunParts, budgets: Mapping[str, int]) -> RunParts:
    """Add to each tool call the tokens that were spent on the part of its response that exceeds the budget."""
    calls = parts.calls
    check_budgets(budgets, calls["tool"].unique())
    limits = look_up_tools(budgets, calls["tool"])
    has_budget = ~np.isnan(limits)
    sizes = np.zeros(len(calls))
    sizes[has_budget] = sizes_of_calls(data, calls.index[has_budget])
    avoidable = calls["carried"] * (1 - limits / np.maximum(sizes, limits))
    unmeasured = np.isnan(sizes) & (calls["carried"] > 0)
    return parts._replace(calls=calls.assign(avoidable=avoidable, budgeted=has_budget * 1.0, unmeasured=unmeasured))


def _definition_tokens(data: Data, runs: pd.DataFrame, parts: RunParts, cells: Cells, weights: Floats) -> Floats:
    """Each cell's mean tokens spent on tool definitions, which are sent with every call of the main agent."""
    sent = np.minimum(tokens_offered(data, runs) * parts.runs["main_calls"].to_numpy(), parts.runs["prompt"].to_numpy())
    return np.bincount(cells.codes, np.where(weights > 0, weights * sent, 0), cells.size).astype(float)


def _rows(means: CellParts, definition_tokens: Floats) -> pd.DataFrame:
    """A row per cell and part. The tokens of runs that were not split are all in "other"."""
    cells, responses = means.cells.reset_index(names="cell"), means.responses
    if "budgeted" in responses:
        responses = responses.assign(avoidable=responses["avoidable"].where(responses["budgeted"] > 0))
    split = cells.assign(definition_tokens=definition_tokens).dropna(subset="coverage")
    pieces = [
        split[["cell", "definition_tokens"]].assign(part="prompt", tokens=split["prompt"]),
        responses.sort_values("tokens", ascending=False, kind="stable").assign(part="response"),
        split[["cell"]].assign(part="output", tokens=split["output"]),
    ]
    rows = pd.concat(pieces, ignore_index=True)
    amounts = rows.columns.intersection(["tokens", "definition_tokens", "avoidable"])
    rows[amounts] = rows[amounts].mul(cells["coverage"].to_numpy()[rows["cell"]], axis=0)
    remainder = (cells["total"] - np.bincount(rows["cell"], rows["tokens"], len(cells))).round(6) + 0.0
    other = cells[["cell"]].assign(part="other", tokens=remainder)
    return pd.concat([rows, other]).sort_values("cell", kind="stable", ignore_index=True)


def _with_budget_notes(result: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    notes = Notes.after(result["notes"].to_numpy(object))
    notes.add(
        result["avoidable"].notna().to_numpy(),
        "the avoidable tokens assume that the agent would make the same calls (avoidable)",
    )
    notes.add((rows["unmeasured"] > 0).to_numpy(), "avoidable: the size of some responses is unknown")
    return result.assign(notes=notes.column)


def _findings(result: pd.DataFrame, labels: Labels) -> Iterator[Finding]:
    """One finding each on the prompt, the most expensive tool and the budgets, with every arm's own numbers."""
    split = result[result["method"] != NOT_SPLIT]
    prompts, responses = split[split["part"] == "prompt"], split[split["part"] == "response"]

    def in_each_arm(rows: pd.DataFrame, describe: Callable[[pd.DataFrame], str], unit: str) -> str:
        arms = [(name, rows.loc[rows.index.intersection(arm.index)]) for name, arm in each_arm(split, labels)]
        amounts = [(describe(own), name and f" in {name}") for name, own in arms if len(own)]
        return some_of([f"{amount}{'' if later else unit}{where}" for later, (amount, where) in enumerate(amounts)])

    def shares(rows: pd.DataFrame) -> str:
        return in_each_arm(rows, lambda own: percent_span(own["share"]), " of all tokens")

    if len(prompts):
        yield Finding(
            f"The prompt averages {token_span(prompts['tokens_per_call'])} and is sent again with every model call. "
            f"It took {'an estimated ' if prompts['estimated'].any() else ''}{shares(prompts)}.",
            prompts.index.tolist(),
        )
    if len(rows := _largest_tool(responses, "tokens")):
        tool = label(rows["tool"].iloc[0], labels)
        where = ", leaving out the groups of runs that never called it" if len(rows) < len(prompts) else ""
        text = f"The most expensive responses came from {tool}. They took {shares(rows)}{where}."
        yield Finding(text, rows.index.tolist())
    if len(rows := _largest_tool(responses, "avoidable")):
        tool = label(rows["tool"].iloc[0], labels)
        saved = in_each_arm(rows, lambda own: span(own["avoidable"].round()), " tokens per run")
        text = f"If the agent made the same calls, keeping {tool} within its budget would save the most: {saved}."
        yield Finding(text, rows.index.tolist())
    if len(unsplit := result.index.difference(split.index)):
        yield Finding(f"In {counted(len(unsplit), 'row')}, the tokens could not be split into parts.", unsplit.tolist())


def _largest_tool(responses: pd.DataFrame, column: str) -> pd.DataFrame:
    """The rows of the tool with the largest total of `column` over all runs, or no rows if every total is 0."""
    if column not in responses or not (responses[column] > 0).any():
        return responses.iloc[:0]
    tool = (responses[column] * responses["n"]).groupby(responses["tool"]).sum().idxmax()
    return responses[responses["tool"] == tool].dropna(subset=column)


def _methods(result: pd.DataFrame) -> Iterator[str]:
    yield from method_sentences(result)
    if "avoidable" in result:
        yield "Avoidable tokens are those beyond each response's budget, assuming that the agent makes the same calls."


ANALYSIS = Analysis(
    title="Where the tokens went",
    statistic="mean",
    columns={
        "part": Field(
            "Part",
            "The prompt is the input of the first model call: the instructions, the tool definitions and the task.",
            names_row=True,
        ),
        "tool": Field("Tool", names_row=True),
        "tokens": Field(
            "Tokens per run", "A text is counted again for each model call that it is sent with.", rounded_tokens
        ),
        "share": Field("Share", format=percent),
        "tokens_per_call": Field("Per model call", format=rounded_tokens),
        "definition_tokens": Field(
            "Definitions", "Definitions are the part of the prompt that describes the tools.", rounded_tokens
        ),
        "avoidable": Field(
            "Avoidable",
            footnote="Avoidable tokens would be saved if no response exceeded its budget.",
            format=rounded_tokens,
        ),
        "model_calls": Field("Model calls", format="{:.1f}".format),
        "total": Field("Total", format=rounded_tokens),
        **FIT_FIELDS,
    },
    table=("part", "tool", "tokens", "share", "tokens_per_call", "definition_tokens", "avoidable", "model_calls"),
    caption=caption_with_runs("Mean tokens per run, by what they were spent on"),
    findings=_findings,
    methods=_methods,
    figures=("breakdown",),
)
