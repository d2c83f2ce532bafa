"""Hold tool responses against their budgets."""

from collections.abc import Iterator, Mapping
from typing import get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from webmcp_stats.errors import OptionError, check_choice
from webmcp_stats.render.result import declared
from webmcp_stats.results.cells import Cells, Notes, find_cells, result_table
from webmcp_stats.results.declaration import Analysis, Field, Finding
from webmcp_stats.results.inputs import Data, Default, Names, as_list, numbers, resolve_by
from webmcp_stats.results.rounding import Labels, label, percent, quantity
from webmcp_stats.results.sentences import MOST_FINDINGS, TOKENIZER_SENTENCE, each_arm, in_arm
from webmcp_stats.results.shared_fields import UNITS, constant
from webmcp_stats.results.text_sizes import TOKEN_METHOD, Unit
from webmcp_stats.results.tool_responses import (
    check_budgets,
    look_up_tools,
    place_order,
    places,
    response_columns,
    response_sizes,
    responses,
    run_id_column,
    with_cuts_and_images,
)
from webmcp_stats.wording import counted, some_of

_CHARS_METHOD = "Unicode code points"
_BY = Default(("condition", "tool"))


@declared
def audit(
    data: Data, budgets: Mapping[str, int] | None = None, *, unit: Unit = "tokens", by: Names = _BY
) -> pd.DataFrame:
    """Check the size of every tool response against its tool's budget.

    Covers the responses that agents received (``calls``, of every run) and those measured outside
    a run (``payloads``). A size that the source recorded is used as it is. A response that the
    client cut for its size fails any budget, since its real size is unknown. Images are not text,
    and are not measured.

    Parameters
    ----------
    data : Dataset or DataFrame
        A DataFrame has a row per response: ``tool``, and ``result`` or ``result_tokens``.
    budgets : dict, optional
        The largest size allowed, by tool; ``"*"`` stands for every other tool. A tool that is not
        covered keeps the token budget that its payloads state. A name without a response is an error.
    unit : {"tokens", "chars"}
        ``o200k_base`` tokens, or Unicode code points.
    by : str or list of str
        Columns of ``runs``, ``calls`` or ``payloads``.

    Returns
    -------
    DataFrame
        ``unit``; ``n``, ``median`` and ``max`` of the measured responses; ``budget``; ``utilization``,
        the largest share of its budget that a response took; ``n_over``; ``n_truncated``, the
        responses that the client cut; ``ok``, which is False if a response is over budget, was cut or
        could not be measured, and null without a budget; ``worst``, where to find a response that was
        cut or else the one with that utilization, and its ``run_id``; ``method`` and ``notes``.

    Examples
    --------
    >>> import webmcp_stats as ws
    >>> result = ws.audit(ws.example(), {"get_post_markdown": 2000, "*": 600})
    >>> result.query("condition == 'delta-rerun'")[["tool", "n", "max", "n_over"]].to_numpy().tolist()
    [['get_post_markdown', 85, 1422, 0], ['get_posts_by_concept', 15, 804, 2],
     ['get_related_posts', 15, 629, 4], ['search_posts', 15, 1037, 15]]
    """
    check_choice("unit", unit, get_args(Unit))
    rows = responses(data, [*as_list(by), f"result_{unit}", "budget", "result", "truncated", "images"])
    cells = find_cells(rows, resolve_by(by, rows, response_columns(data)))
    rows = with_cuts_and_images(rows)
    limits = _limits(rows, {} if budgets is None else budgets, unit)
    sizes = response_sizes(data, rows, unit)

    each = pd.DataFrame({"size": sizes, "limit": limits, "share": sizes / limits}).groupby(cells.codes)
    largest, tightest = each.max(), each["limit"].min()
    has_budget = tightest.notna().to_numpy()
    unmeasured, unlimited = np.isnan(sizes), np.isnan(limits)
    n_over = cells.tally(sizes > limits)
    truncated, has_image = rows["truncated"].to_numpy(bool), rows["images"].to_numpy() > 0
    ok = (n_over == 0) & (cells.tally((unmeasured | truncated) & ~unlimited) == 0)

    notes = Notes(cells.size)
    for marked, remark in (
        (unmeasured, "{} could not be measured"),
        (unlimited, "{} had no budget"),
        (truncated, "the client truncated {}, so only the truncated size is known"),
        (has_image, "{} had an image or other media, and only the text was measured"),
    ):
        counts = cells.tally(marked)
        notes.add_each(counts > 0, lambda n, text=remark: text.format(counted(n, "response")), counts)
    differ = (tightest < largest["limit"]).to_numpy()
    notes.add(differ, "budget: the responses in the row have different budgets, and each was checked against its own")

    worst = _worst(rows, cells, np.where(has_budget[cells.codes], sizes / limits, sizes), truncated)
    columns = {
        "unit": unit,
        "n": cells.tally(~unmeasured),
        "median": each["size"].median(),
        "max": largest["size"].convert_dtypes(),
        "budget": tightest.mask(differ).convert_dtypes(),
        "utilization": largest["share"],
        "n_over": pd.Series(n_over, dtype="Int64").where(has_budget),
        "n_truncated": cells.tally(truncated),
        "ok": pd.Series(ok, dtype="boolean").where(has_budget),
        "worst": places(worst).reindex(range(cells.size), fill_value=""),
        **run_id_column(worst, list(cells.keys.columns)),
        "method": TOKEN_METHOD if unit == "tokens" else _CHARS_METHOD,
        "notes": notes.column,
    }
    return result_table(cells.keys, columns)


def _limits(rows: pd.DataFrame, budgets: Mapping[str, int], unit: Unit) -> NDArray[np.float64]:
    """Each response's budget: its tool's, or else "*", or else the one that the payloads state."""
    check_budgets(budgets, rows["tool"].dropna().unique())
    limits = look_up_tools(budgets, rows["tool"])
    if unit == "tokens":
        stated = pd.Series(numbers(rows, "budget"))
        if (stated <= 0).any():
            raise OptionError(f"Column 'budget' holds {stated.min():g}. Give a number above 0, or null for none.")
        of_tool = stated.groupby(find_cells(rows, ["tool"]).codes).transform
        agreed = of_tool("min").where(of_tool("min") == of_tool("max"))
        limits = np.where(np.isnan(limits), stated.fillna(agreed), limits)
    if np.isnan(limits).all():
        raise OptionError(f"No budget in {unit} applies. Give one by tool name, or '*' for every tool.")
    return limits


def _worst(
    rows: pd.DataFrame, cells: Cells, badness: NDArray[np.float64], truncated: NDArray[np.bool_]
) -> pd.DataFrame:
    """Each cell's worst response, indexed by the cell. One that was cut is the worst, and ties go to the first."""
    badness = np.where(truncated, np.inf, badness)
    is_worst = badness == pd.Series(badness).groupby(cells.codes).transform("max").to_numpy()
    worst = rows[is_worst].set_axis(cells.codes[is_worst])
    in_order: pd.DataFrame = worst.take(np.argsort(place_order(worst), kind="stable"))
    return in_order[~in_order.index.duplicated()]


def _caption(result: pd.DataFrame, _labels: Labels) -> str:
    unit = UNITS.get(constant(result, "unit"))
    return "Response sizes and their budgets" + (f", in {unit}" if unit else "")


def _findings(result: pd.DataFrame, labels: Labels) -> Iterator[Finding]:
    """How many responses of each arm were over budget, and then the tools at fault in each."""
    judged = result.dropna(subset="n_over")
    arms = each_arm(judged, labels)
    counts = [
        f"{rows['n_over'].sum():,} of {counted(rows['n'].sum(), 'response')}{name and f' in {name}'}"
        for name, rows in arms
    ]
    if counts:
        yield Finding(f"The budget was exceeded by {some_of(counts)}.", judged.index.tolist())
    failing = [(name, rows[rows["n_over"] > 0]) for name, rows in arms if rows["n_over"].any()]
    failing.sort(key=lambda arm: -arm[1]["utilization"].max())
    for name, rows in failing[: MOST_FINDINGS - 2 - bool(judged["n_truncated"].any())]:
        yield Finding(in_arm(name, _describe_excess(rows, labels)), rows.index.tolist())
    if len(cut := judged[judged["n_truncated"] > 0]):
        text = f"The client truncated {counted(cut['n_truncated'].sum(), 'response')} for being too large"
        yield Finding(f"{text}, so the check fails in {counted(len(cut), 'row')}.", cut.index.tolist())
    if len(unmeasured := judged[~judged["ok"] & (judged["n_over"] + judged["n_truncated"] == 0)]):
        text = f"Some responses could not be measured, so the check fails in {counted(len(unmeasured), 'row')}."
        yield Finding(text, unmeasured.index.tolist())


def _describe_excess(rows: pd.DataFrame, labels: Labels) -> str:
    worst = rows.iloc[int(rows["utilization"].argmax())]
    source = f" came from {label(worst['tool'], labels)} and" if "tool" in rows else ""
    size = f"took {percent(worst['utilization'])} of its budget"
    if not pd.isna(worst["budget"]):
        size = f"had {quantity(worst['max'])} {UNITS[worst['unit']]}, against a budget of {quantity(worst['budget'])}"
    others = [label(tool, labels) for tool in rows["tool"].dropna().unique() if tool != worst["tool"]] if source else []
    also = f" Some responses of {some_of(others)} also exceeded their budget." if others else ""
    return f"the response furthest over budget{source} {size}.{also}"


def _methods(result: pd.DataFrame) -> Iterator[str]:
    yield "Every tool response was checked against its tool's budget, including those of runs that failed."
    for unit in result["unit"].unique():
        yield TOKENIZER_SENTENCE if unit == "tokens" else f"Characters were counted as {_CHARS_METHOD}."


def _failure(result: pd.DataFrame) -> str | None:
    if result["ok"].all():
        return None
    for column, fault in (("n_over", "over budget"), ("n_truncated", "cut by the client")):
        if count := int(result[column][result["ok"].notna()].sum()):
            return f"{count:,} of {result['n'].sum():,} responses {fault}"
    return "responses not measured"


def _table(result: pd.DataFrame) -> list[str]:
    cut = ["n_truncated"] if "n_truncated" in result and result["n_truncated"].any() else []
    return ["n", "median", "max", "budget", "utilization", "n_over", *cut, "ok", "run_id"]


ANALYSIS = Analysis(
    title="Response sizes and their budgets",
    statistic="max",
    columns={
        "n": Field("n", "n is the number of responses that were measured."),
        "median": Field("Median"),
        "max": Field("Max"),
        "budget": Field("Budget"),
        "utilization": Field("Budget used", "“Budget used” is the largest response as a share of its budget.", percent),
        "n_over": Field("Over budget", "“Over budget” is the number of responses that were larger than their budget."),
        "n_truncated": Field(
            "Truncated", "“Truncated” is the number of responses that the client shortened for being too large."
        ),
        "ok": Field("OK", "A row is OK if every response was measured whole and was within its budget."),
        "worst": Field("Worst"),
        "run_id": Field("Run with the largest response"),
    },
    table=_table,
    caption=_caption,
    findings=_findings,
    methods=_methods,
    figures=("budgets", "payloads"),
    failure=_failure,
)
