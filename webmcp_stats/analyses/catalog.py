"""The token cost of tool definitions."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from webmcp_stats.errors import OptionError
from webmcp_stats.render.result import declared
from webmcp_stats.results.cells import Notes, find_cells, result_table
from webmcp_stats.results.declaration import Analysis, Field, Finding
from webmcp_stats.results.inputs import Data, Default, Names, as_list, resolve_by
from webmcp_stats.results.rounding import Labels, label, percent
from webmcp_stats.results.sentences import TOKENIZER_SENTENCE, findings_by_arm, percent_span, token_span
from webmcp_stats.results.text_sizes import TOKEN_METHOD
from webmcp_stats.results.tool_definitions import offer_columns, offers
from webmcp_stats.wording import counted

_BY = Default(("condition", "url"))
METHOD = f"a definition is its name, description and input schema as compact JSON; {TOKEN_METHOD}"


@declared
def catalog(data: Data, *, budget: int | None = None, by: Names = _BY) -> pd.DataFrame:
    """Count the tokens in each tool's definition, and the saving from offering only some tools on each page.

    Parameters
    ----------
    data : Dataset or DataFrame
        A DataFrame has a row per tool offered: ``tool``, ``description`` and ``input_schema``.
    budget : int, optional
        The most tokens that all the definitions of one page or server may take.
    by : str or list of str
        The columns that identify a page. If the tools were recorded with runs, these can be columns of ``runs``,
        such as ``task``.

    Returns
    -------
    DataFrame
        A row for each page and ``tool``, with the ``tokens`` of its definition, ``method`` and ``notes``. These columns
        describe the whole page: ``page_tokens`` (all its definitions), ``full_tokens`` (what the page would cost if it
        offered every tool of the condition), and their difference as ``saved_tokens`` and ``saved_share``. With a
        ``budget``, ``ok`` is False if the page is over it, or if its total is unknown or incomplete.

    Examples
    --------
    >>> import pandas as pd
    >>> import webmcp_stats as ws
    >>> tools = pd.DataFrame({"url": ["/", "/a", "/a"], "tool": ["find", "find", "read"]})
    >>> tools["description"] = "Do it."
    >>> ws.catalog(tools)[["url", "tool", "tokens", "saved_share"]].to_numpy().tolist()
    [['/', 'find', 11, 0.5], ['/a', 'find', 11, 0.0], ['/a', 'read', 11, 0.0]]
    """
    if budget is not None and (isinstance(budget, bool) or not isinstance(budget, Integral) or budget < 1):
        raise OptionError(f"budget is {budget!r}. Give a whole number of tokens, 1 or more.")
    found = offers(data, [*as_list(by), "condition"])
    page = [name for name in resolve_by(by, found.rows, offer_columns(data)) if name != "tool"]
    cells = find_cells(found.rows, [*page, "tool"])
    offered = pd.Series(found.tokens()[found.rows["definition"]])
    tokens, smallest = offered.groupby(cells.codes).max(), offered.groupby(cells.codes).min()

    pages = find_cells(cells.keys, page).codes
    sites = find_cells(cells.keys, [name for name in page if name == "condition"]).codes
    of_site = tokens.groupby([sites, find_cells(cells.keys, ["tool"]).codes])
    # If a tool's definition differs between pages, a page that does not offer the tool saves the largest one.
    largest = of_site.transform("max")
    everything = _total(largest.where(of_site.cumcount() == 0, 0), sites)
    page_tokens, saved = _total(tokens, pages), everything - _total(largest, pages)

    notes = Notes(cells.size)
    notes.add(tokens.isna().to_numpy(), "only the tool's name was recorded")
    notes.add((smallest < tokens).to_numpy(), "the definition varies, and the largest is counted")
    is_partial = cells.tally(found.rows["partial"].to_numpy()) > 0
    notes.add(is_partial, "page_tokens, full_tokens: the tool list has further pages, which are not counted")
    columns: dict[str, Any] = {
        "tokens": tokens.astype("Int64"),
        "page_tokens": page_tokens.astype("Int64"),
        "full_tokens": (page_tokens + saved).astype("Int64"),
        "saved_tokens": saved.astype("Int64"),
        "saved_share": saved / (page_tokens + saved),
    }
    if budget is not None:
        columns |= {"budget": budget, "ok": (page_tokens <= budget) & (_total(pd.Series(is_partial), pages) == 0)}
    return result_table(cells.keys, columns | {"method": METHOD, "notes": notes.column})


def _total(values: "pd.Series[float]", groups: Any) -> "pd.Series[float]":
    """The total of each row's group, which is missing if any value in the group is missing."""
    return pd.Series(np.bincount(groups, values.to_numpy())[groups])


def _describe_arm(rows: pd.DataFrame, labels: Labels) -> str:
    known = rows.dropna(subset="page_tokens")
    if known.empty:
        return "the tools were recorded by name only, so the cost of their definitions is unknown."
    largest = known.iloc[int(known["tokens"].argmax())]
    text = (
        f"the tool definitions add {token_span(known['page_tokens'].astype(float))} to each model call. "
        f"The longest definition is {label(largest['tool'], labels)}, with {counted(largest['tokens'], 'token')}."
    )
    if known["saved_share"].max() > 0:
        text += f" That is {percent_span(known['saved_share'])} less than offering every tool on every page."
    if "ok" in rows:
        failure = _failure(rows)
        text += f" {failure[0].upper()}{failure[1:]}." if failure else f" The budget of {_budget(rows)} is met."
    return text


def _budget(rows: pd.DataFrame) -> str:
    return counted(int(rows["budget"].iloc[0]), "token")


def _failure(result: pd.DataFrame) -> str | None:
    if "ok" not in result or result["ok"].all():
        return None
    over = result[(result["page_tokens"] > result["budget"]).fillna(False)]
    if over.empty:
        return f"some definitions were not recorded, so the total cannot be checked against {_budget(result)}"
    return f"the definitions take {over['page_tokens'].max():,} tokens, which is over the budget of {_budget(over)}"


def _findings(result: pd.DataFrame, labels: Labels) -> Iterator[Finding]:
    return findings_by_arm(result, labels, _describe_arm)


ANALYSIS = Analysis(
    title="The cost of the tool definitions",
    statistic="tokens",
    columns={
        "tokens": Field("Tokens"),
        "page_tokens": Field("Page total", "The page total is the tokens of all definitions on the page."),
        "full_tokens": Field(
            "With every tool", "“With every tool” is the page total if all the site's tools were offered."
        ),
        "saved_tokens": Field("Saved tokens"),
        "saved_share": Field("Saved", "“Saved” is the share of tokens saved by not offering every tool.", percent),
        "budget": Field("Budget"),
        "ok": Field("OK", "A row is OK if its page total is complete and within the budget."),
    },
    table=("tokens", "page_tokens", "full_tokens", "saved_share", "budget", "ok"),
    caption=lambda *_: "Tokens in each tool's definition, and the total for each page",
    findings=_findings,
    methods=lambda _: [
        "A tool definition was measured as its name, description and input schema in compact JSON.",
        TOKENIZER_SENTENCE,
    ],
    figures=("catalog",),
    failure=_failure,
)
