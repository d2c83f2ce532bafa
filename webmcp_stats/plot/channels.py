"""The size of the same content as a page and as a tool's response."""

from typing import Unpack

import pandas as pd

from webmcp_stats.plot._drawing.bars import BAR_HEIGHT, bar_rows, bar_style, known, scale_bars
from webmcp_stats.plot._drawing.canvas import Page
from webmcp_stats.plot._drawing.chart import Drawing
from webmcp_stats.plot._drawing.plot_options import Options, plot_function
from webmcp_stats.plot._drawing.result_reading import read_result
from webmcp_stats.plot._drawing.rows import TextColumn
from webmcp_stats.results.inputs import numbers
from webmcp_stats.results.metadata import key_columns, number_rows
from webmcp_stats.results.rounding import quantity

_COLUMNS = ("channel", "requests", "tokens", "tokens_ratio")
_CHANNELS = {"html": "HTML", "text": "Visible text", "markdown": "Markdown", "tool": "Tool call"}


@plot_function
def channels(result: pd.DataFrame, **options: Unpack[Options]) -> Drawing:
    """Draw the tokens needed to read the same content through each channel, such as HTML or a tool call.

    Parameters
    ----------
    result : DataFrame
        A result of `channels`.

    Returns
    -------
    Figure
        A new figure, or the `ax` or `figure` that was passed. It has the attributes `caption` and `values`. The values
        are the plotted columns of the result.

    Examples
    --------
    >>> import pandas as pd
    >>> import webmcp_stats as ws
    >>> captured = pd.DataFrame({"channel": ["text", "tool"], "result": ["Hi all", "Hi"]})
    >>> captured = captured.assign(url="/", tool="greet")
    >>> ws.plot.channels(ws.channels(captured)).values["tokens"].tolist()
    [2, 1]
    """
    result = read_result(result, "channels", *_COLUMNS)
    page, keys = Page(**options), key_columns(result, without=["channel"])
    tokens, is_tool = numbers(result, "tokens"), result["channel"].isin(["tool"]).to_numpy()
    ratios = known(result[["tokens_ratio"]].mask(is_tool[:, None]), "tokens_ratio", lambda ratio: f"{quantity(ratio)}×")
    columns = [TextColumn("Tokens", known(result, "tokens", quantity)), TextColumn("Ratio", ratios, "{} the tool's")]
    named = result[["channel", *keys]]
    page.labels = _CHANNELS | dict(page.labels or {})
    rows = bar_rows(page, named[[*keys, "channel"]], columns)
    for row, style in enumerate(page.palette.rows(named)):
        solid = {"facecolor": style["color"]} if is_tool[row] else {}
        rows.panels[0].barh(rows.y[row], tokens[row], BAR_HEIGHT, **bar_style(style["color"]) | solid)
    scale_bars(rows.panels[0], tokens, page.scale, "Tokens")
    caption = "Tokens needed to read the same content through each channel. Ratios are relative to the tool call."
    return page.finish(caption, result[[*keys, *_COLUMNS]], number_rows(result, keys), [])
