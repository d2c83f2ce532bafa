"""The largest audited responses, compared with their budgets."""

from typing import Unpack

import pandas as pd
from matplotlib.patches import Patch

from webmcp_stats.plot._drawing.audits import AUDIT_COLUMNS, audit_rows, draw_budgets
from webmcp_stats.plot._drawing.bars import BAR_HEIGHT, bar_style, known, scale_bars
from webmcp_stats.plot._drawing.canvas import Page
from webmcp_stats.plot._drawing.chart import Drawing
from webmcp_stats.plot._drawing.plot_options import Options, plot_function
from webmcp_stats.plot._drawing.result_reading import one_value, read_result
from webmcp_stats.plot._drawing.rows import TextColumn
from webmcp_stats.plot._drawing.style import ALERT, Style
from webmcp_stats.results.inputs import numbers
from webmcp_stats.results.metadata import key_columns
from webmcp_stats.results.rounding import percent, quantity
from webmcp_stats.results.shared_fields import UNITS

_OVER: Style = {"facecolor": "#fbd9c6", "edgecolor": ALERT, "linewidth": 0.6, "hatch": "////"}


@plot_function
def payloads(result: pd.DataFrame, **options: Unpack[Options]) -> Drawing:
    """Draw the largest response in each cell as a bar, with a line at its budget.

    Parameters
    ----------
    result : DataFrame
        A result of `audit`. Its rows are drawn in order.

    Returns
    -------
    Figure
        A new figure, or the `ax` or `figure` that was passed. It has the attributes `caption` and `values`. The values
        are the plotted columns of the result.

    Examples
    --------
    >>> import webmcp_stats as ws
    >>> result = ws.audit(ws.example(), {"get_post_markdown": 2000, "*": 600})
    >>> ws.plot.payloads(result.query("condition == 'delta-rerun'")).values["max"].tolist()
    [1422, 804, 629, 1037]
    """
    result = read_result(result, "payloads", *AUDIT_COLUMNS)
    page, unit, keys = Page(**options), UNITS[one_value(result, "unit")], key_columns(result)
    columns = [
        TextColumn("Largest", known(result, "max", quantity)),
        TextColumn("Of budget", known(result, "utilization", percent), "{} of budget"),
    ]
    rows = audit_rows(page, result, columns)
    largest, is_over = numbers(result, "max"), numbers(result, "n_over") > 0
    for row, style in enumerate(page.palette.rows(result[keys])):
        rows.panels[0].barh(
            rows.y[row], largest[row], BAR_HEIGHT, **_OVER if is_over[row] else bar_style(style["color"])
        )
    scale_bars(rows.panels[0], [largest, numbers(result, "budget")], page.scale, f"Largest response, {unit}")
    legend = draw_budgets(rows, result) + ([(Patch(**_OVER), "over budget")] if is_over.any() else [])
    caption = f"Size of the largest response, in {unit}. The dashed line is the budget, and hatched bars exceed it."
    return page.finish(caption, result[[*keys, *AUDIT_COLUMNS]], range(len(result)), legend)
