"""The token cost of each page's tool definitions."""

from typing import Unpack

import pandas as pd
from matplotlib.patches import Patch

from webmcp_stats.plot._drawing.bars import BAR_HEIGHT, bar_rows, bar_style, known, scale_bars
from webmcp_stats.plot._drawing.canvas import Page
from webmcp_stats.plot._drawing.chart import Drawing
from webmcp_stats.plot._drawing.plot_options import Options, plot_function
from webmcp_stats.plot._drawing.result_reading import first_rows, read_cells
from webmcp_stats.plot._drawing.rows import TextColumn
from webmcp_stats.plot._drawing.style import GREY, Style
from webmcp_stats.results.inputs import numbers
from webmcp_stats.results.metadata import key_columns, number_rows
from webmcp_stats.results.rounding import percent, quantity

_TOTALS = ("page_tokens", "full_tokens", "saved_tokens", "saved_share")
_SAVED: Style = {"facecolor": "white", "edgecolor": GREY, "linewidth": 0.6, "linestyle": ":"}


@plot_function
def catalog(result: pd.DataFrame, **options: Unpack[Options]) -> Drawing:
    """Draw the tokens of each page's tool definitions, and the tokens saved by not offering the site's other tools.

    Parameters
    ----------
    result : DataFrame
        A result of `catalog`.

    Returns
    -------
    Figure
        A new figure, or the `ax` or `figure` that was passed. It has the attributes `caption` and `values`. The values
        have one row for each page.

    Examples
    --------
    >>> import pandas as pd
    >>> import webmcp_stats as ws
    >>> tools = pd.DataFrame({"url": ["/", "/a", "/a"], "tool": ["find", "find", "read"]})
    >>> tools["description"] = "Do it."
    >>> ws.plot.catalog(ws.catalog(tools)).values["saved_share"].tolist()
    [0.5, 0.0]
    """
    result = read_cells(result, "catalog", *_TOTALS)
    page, keys = Page(**options), key_columns(result, without=["tool"])
    cell = number_rows(result, keys)
    pages = first_rows(result, cell)[[*keys, *_TOTALS]].reset_index(drop=True)
    columns = [
        TextColumn("Tokens", known(pages, "page_tokens", quantity)),
        TextColumn("Saved", known(pages, "saved_share", percent), "{} saved"),
    ]
    rows, offered = bar_rows(page, pages[keys], columns), numbers(pages, "page_tokens")
    panel, styles = rows.panels[0], [bar_style(style["color"]) for style in page.palette.rows(pages[keys])]
    panel.barh(rows.y, numbers(pages, "saved_tokens"), BAR_HEIGHT, left=offered, **_SAVED)
    for y, tokens, style in zip(rows.y, offered, styles, strict=True):
        panel.barh(y, tokens, BAR_HEIGHT, **style)
    scale_bars(panel, [offered, numbers(pages, "full_tokens")], page.scale, "Tool definitions, tokens")
    caption = (
        "Tokens in the tool definitions of each page. The dotted bar shows the tokens saved, "
        "compared with offering every tool on every page."
    )
    return page.finish(caption, pages, cell, [(Patch(**styles[0]), "offered on the page"), (Patch(**_SAVED), "saved")])
