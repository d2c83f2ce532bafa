"""The token cost of the same content as HTML, as visible text, as Markdown and as a tool's response."""

from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import urljoin

import numpy as np
import pandas as pd

from webmcp_stats.errors import DataError, check_choice
from webmcp_stats.render.result import declared
from webmcp_stats.results.cells import Notes, find_cells, result_table
from webmcp_stats.results.declaration import Analysis, Field, Finding
from webmcp_stats.results.inputs import Data, Names, as_list, column_names, numbers, take
from webmcp_stats.results.metadata import span
from webmcp_stats.results.rounding import Labels, label
from webmcp_stats.results.sentences import TOKENIZER_SENTENCE, findings_by_arm
from webmcp_stats.results.text_sizes import TOKEN_METHOD, text_sizes
from webmcp_stats.results.tool_responses import PAGE_CHANNELS
from webmcp_stats.wording import listed, some_of

_CALL = ["condition", "tool", "url", "item"]
_COLUMNS = [*_CALL, "channel", "result", "result_bytes", "status", "is_error"]
_CHANNELS = {"html": "HTML", "text": "visible text", "markdown": "Markdown"}
_SIZES = ["requests", "bytes", "tokens"]


@declared
def channels(data: Data, tool: str | None = None, *, pages: Names | None = None) -> pd.DataFrame:
    """Compare the size of a captured tool response with that of the pages that have the same content.

    Parameters
    ----------
    data : Dataset or DataFrame
        A capture, or its ``payloads``.
    tool : str, optional
        The tool that returns the pages' content. By default every tool that was called is listed.
    pages : str or list of str, optional
        The captured pages that an agent would read instead, as URLs or paths. By default, the page on which
        the tool was called.

    Returns
    -------
    DataFrame
        For each call (``condition``, ``tool``, ``url`` and ``item``), a row for each ``channel``: ``"html"``,
        ``"text"``, ``"markdown"`` if the site serves it, and ``"tool"``, which includes every page of the response. The
        sizes are ``requests``, ``bytes`` and ``tokens``. ``bytes_ratio`` and ``tokens_ratio`` divide them by the
        tool's, and are missing unless the tool's whole response was captured. The result also has ``method`` and
        ``notes``.

    Examples
    --------
    >>> import pandas as pd
    >>> import webmcp_stats as ws
    >>> captured = pd.DataFrame({"channel": ["html", "tool"], "result": ["<p>Hello</p>", "Hello"]})
    >>> captured = captured.assign(url="/", tool=[None, "read"])
    >>> ws.channels(captured, "read")[["channel", "bytes", "bytes_ratio"]].to_numpy().tolist()
    [['html', 12, 2.4], ['tool', 5, 1.0]]
    """
    if not {"channel", "url", "result"} <= set(column_names(data, "payloads")):
        raise DataError("channels needs a capture of a site. Make one with ws.capture or `webmcp-stats capture`.")
    rows = take(data, _COLUMNS, "payloads").reindex(columns=_COLUMNS).astype({"condition": "string"})
    is_call = rows["channel"].isin(["tool"])
    if not is_call.any():
        raise DataError("The capture has no tool call. Capture again, with inputs for a tool.")
    if tool is not None:
        check_choice("called tool", tool, sorted(rows["tool"][is_call].unique()))
        is_call &= rows["tool"].isin([tool])
    rows = rows[is_call | rows["channel"].isin(PAGE_CHANNELS)]
    encoded = rows["result"].map(lambda text: len(text.encode(errors="replace")), na_action="ignore")
    served = numbers(rows, "result_bytes")
    rows = rows.assign(
        requests=1,
        bytes=np.where(np.isnan(served), encoded.to_numpy(float, na_value=np.nan), served),
        tokens=text_sizes(rows["result"]),
    )
    calls, read = rows[is_call[rows.index]], rows[~is_call[rows.index]]

    cells = find_cells(calls, _CALL)
    incomplete = calls["status"].notna() & ~calls["status"].isin(["ok"]) | (numbers(calls, "is_error") == 1)
    is_whole = cells.tally(incomplete.to_numpy()) == 0
    called = pd.DataFrame({name: np.bincount(cells.codes, numbers(calls, name)) for name in _SIZES})
    instead = _instead(cells.keys, as_list(pages), read).merge(read, on=["condition", "url"])
    page_totals = instead.groupby(["cell", "channel"], as_index=False)[_SIZES].sum()
    table = pd.concat([page_totals, called.assign(cell=called.index, channel="tool")])
    table = table.take(np.lexsort((table["channel"].map([*PAGE_CHANNELS, "tool"].index), table["cell"])))
    table = table.reset_index(drop=True)
    cell = table["cell"].to_numpy()

    is_partial = (table["channel"].ne("tool") & (table["requests"] < len(as_list(pages)))).to_numpy(bool)
    table.loc[is_partial, _SIZES] = np.nan
    notes = Notes(len(table))
    notes.add(is_partial, "only some of the pages are served in this form")
    notes.add(~is_whole[cell], "bytes_ratio, tokens_ratio: the tool failed, or has pages that were not captured")
    notes.add(
        tool is None, "bytes_ratio, tokens_ratio: the comparison is fair only where the tool returns the page's content"
    )
    ratios: dict[str, Any] = {
        f"{name}_ratio": table[name] / called[name].where(is_whole & (called[name] > 0)).to_numpy()[cell]
        for name in _SIZES[1:]
    }
    columns = {
        "channel": table["channel"],
        **{name: table[name].astype("Int64") for name in _SIZES},
        **ratios,
        "method": f"pages were measured uncompressed, without linked files; {TOKEN_METHOD}",
        "notes": notes.column,
    }
    return result_table(cells.keys.dropna(axis=1, how="all").take(cell).reset_index(drop=True), columns)


def _instead(calls: pd.DataFrame, pages: Sequence[str], read: pd.DataFrame) -> pd.DataFrame:
    """Pair each call (numbered by `cell`) with the pages that an agent would read instead."""
    captured: dict[Any, set[str]] = {}
    for condition, url in read[["condition", "url"]].to_numpy():
        captured.setdefault(condition, set()).add(url)
    pairs = []
    for cell, (condition, url) in enumerate(calls[["condition", "url"]].to_numpy()):
        for page in [urljoin(url, page) for page in pages] or [url]:
            if page not in captured.get(condition, ()):
                check_choice("captured page", page, sorted(captured.get(condition, ())))
            pairs.append((cell, condition, page))
    return pd.DataFrame(pairs, columns=["cell", "condition", "url"]).astype({"condition": "string"}).drop_duplicates()


def _describe_arm(rows: pd.DataFrame, labels: Labels) -> str:
    compared = rows[rows["channel"] != "tool"].dropna(subset="tokens_ratio")
    if compared.empty:
        return "no tool gave a complete response that could be compared with a page."
    ratios = [
        f"{span(its_rows['tokens_ratio'])} times as many tokens in {_CHANNELS[str(channel)]}"
        for channel, its_rows in compared.groupby("channel", sort=False)
    ]
    tools = some_of([label(tool, labels) for tool in compared["tool"].unique()])
    return f"compared with calling {tools}, reading the pages took {listed(ratios)}."


def _findings(result: pd.DataFrame, labels: Labels) -> Iterator[Finding]:
    return findings_by_arm(result, labels, _describe_arm)


ANALYSIS = Analysis(
    title="The same content through each channel",
    statistic="tokens",
    columns={
        "channel": Field("Channel", "A channel is a form in which an agent can get the content.", names_row=True),
        "requests": Field("Requests"),
        "bytes": Field("Bytes"),
        "tokens": Field("Tokens"),
        "bytes_ratio": Field("Byte ratio"),
        "tokens_ratio": Field(
            "Ratio to the tool", "The ratio to the tool is the row's tokens divided by the tool's tokens."
        ),
    },
    table=("channel", "requests", "bytes", "tokens", "tokens_ratio"),
    caption=lambda *_: "The size of the same content as a page and as a tool's response",
    findings=_findings,
    methods=lambda _: [
        "Pages were measured uncompressed, without the scripts, styles and images in other files.",
        TOKENIZER_SENTENCE,
    ],
    figures=("channels",),
)
