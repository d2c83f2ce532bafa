"""The sizes of audited responses, compared with their budgets."""

from typing import Unpack

import numpy as np
import pandas as pd
from matplotlib.lines import Line2D

from webmcp_stats.plot._drawing.audits import AUDIT_COLUMNS, audit_rows, draw_budgets
from webmcp_stats.plot._drawing.canvas import Legend, Page
from webmcp_stats.plot._drawing.chart import Drawing
from webmcp_stats.plot._drawing.palette import tint
from webmcp_stats.plot._drawing.plot_options import Options, plot_function
from webmcp_stats.plot._drawing.result_reading import one_value, read_result
from webmcp_stats.plot._drawing.rows import TextColumn
from webmcp_stats.plot._drawing.scales import finite, fit_axis
from webmcp_stats.plot._drawing.style import ALERT, ESTIMATE_TICK, GREY, INK, RULE, Style
from webmcp_stats.results.cells import find_cells
from webmcp_stats.results.inputs import Data, numbers, resolve_by
from webmcp_stats.results.metadata import key_columns
from webmcp_stats.results.rounding import MISSING, quantity
from webmcp_stats.results.row_runs import calls_of, find_rows
from webmcp_stats.results.shared_fields import UNITS
from webmcp_stats.results.tool_responses import response_sizes, responses

_LARGEST: Style = {"marker": "D", "markerfacecolor": "none", "color": INK, "markersize": 5.5, "linestyle": ""}
_OVER: Style = {"color": tint(ALERT, 0.2), "linewidth": 0}


@plot_function
def budgets(result: pd.DataFrame, data: Data | None = None, **options: Unpack[Options]) -> Drawing:
    """Draw the response sizes in each cell against its budget, and count the responses that are over budget.

    Parameters
    ----------
    result : DataFrame
        A result of `audit`. Its rows are drawn in order.
    data : Dataset or DataFrame, optional
        The audited data. If given, each response is drawn as a dot.

    Returns
    -------
    Figure
        A new figure, or the `ax` or `figure` that was passed. It has the attributes `caption` and `values`. The values
        are the plotted columns of the result.

    Examples
    --------
    >>> import webmcp_stats as ws
    >>> result = ws.audit(ws.example(), {"get_post_markdown": 2000, "*": 600})
    >>> ws.plot.budgets(result.query("condition == 'delta-rerun'"), ws.example()).values["n_over"].tolist()
    [0, 2, 4, 15]
    """
    result = read_result(result, "budgets", *AUDIT_COLUMNS)
    page, unit, keys = Page(**options), UNITS[one_value(result, "unit")], key_columns(result)
    counts = [
        MISSING if np.isnan(over) else f"{quantity(over)} of {quantity(n)}"
        for over, n in zip(numbers(result, "n_over"), numbers(result, "n"), strict=True)
    ]
    rows = audit_rows(page, result, [TextColumn("Over budget", counts, "{} over")])
    median, largest, budget = (numbers(result, name) for name in ("median", "max", "budget"))
    panel, dots = rows.panels[0], _single_responses(result, data)
    suffix = fit_axis(panel.xaxis, finite(median, largest, budget, dots["size"]), page.scale)
    panel.set_xlabel(f"Response size, {unit}{suffix}")
    panel.barh(rows.y, panel.get_xlim()[1] - budget, 0.86, left=budget, zorder=0.2, **_OVER)
    panel.hlines(rows.y, median, largest, color=RULE, linewidth=1)

    caption = (
        f"Median and largest response sizes, in {unit}. The dashed line is the budget, "
        "and sizes in the shaded area exceed it."
    )
    legend: Legend = []
    if len(dots):
        inks = np.array([style["color"] for style in page.palette.rows(result[keys])])
        panel.scatter(dots["size"], rows.y[dots["row"]], 12, inks[dots["row"]], alpha=0.6, linewidths=0, zorder=2)
        ink = inks[0] if len(set(inks)) == 1 else GREY
        legend.append((Line2D([], [], marker="o", color=ink, alpha=0.6, markersize=3.5, linestyle=""), "response"))
        caption += " Each dot is one response, or several responses of the same size."
    legend.append((panel.plot(median, rows.y, markersize=11, **ESTIMATE_TICK)[0], "median"))
    legend.append((panel.plot(largest, rows.y, **_LARGEST)[0], "largest"))
    legend += draw_budgets(rows, result)
    return page.finish(caption, result[[*keys, *AUDIT_COLUMNS]], range(len(result)), legend)


def _single_responses(result: pd.DataFrame, data: Data | None) -> pd.DataFrame:
    """The distinct `size`s of the responses in each `row` of the result."""
    if data is None:
        return pd.DataFrame({"row": [], "size": []})
    parts, unit = [], one_value(result, "unit")
    for rows, by in calls_of(result):
        found = responses(data, [*by, f"result_{unit}"])
        cells = find_cells(found, resolve_by(by, found, list(found.columns)))
        row = find_rows(rows, cells.keys)[cells.codes]
        parts.append(pd.DataFrame({"row": row, "size": response_sizes(data, found, unit)})[row >= 0])
    return pd.concat(parts).dropna().drop_duplicates().sort_values(["row", "size"])
