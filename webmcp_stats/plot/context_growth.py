"""How the tokens per model call grow during a run."""

from typing import Unpack

import numpy as np
import pandas as pd

from webmcp_stats.plot._drawing.canvas import Page
from webmcp_stats.plot._drawing.chart import Drawing
from webmcp_stats.plot._drawing.label_fitting import wrap
from webmcp_stats.plot._drawing.left_out import LeftOut
from webmcp_stats.plot._drawing.plot_options import Options, plot_function
from webmcp_stats.plot._drawing.result_reading import Series, read_cells
from webmcp_stats.plot._drawing.scales import finite, fit_axis
from webmcp_stats.results.inputs import numbers
from webmcp_stats.results.metadata import key_columns

_COLUMNS = ("turn", "n", "median_tokens", "q1", "q3", "mean_total")
_MARKS_PER_LINE = 12


@plot_function
def context_growth(result: pd.DataFrame, **options: Unpack[Options]) -> Drawing:
    """Draw the tokens of each model call and their running total, with one line for each cell.

    Parameters
    ----------
    result : DataFrame
        A result of `context_growth`. Up to seven cells share a pair of panels. All pairs have the same scales.

    Returns
    -------
    Figure
        A new figure, or the `ax` or `figure` that was passed. It has the attributes `caption` and `values`. The values
        are the plotted columns of the result.

    Examples
    --------
    >>> import pandas as pd
    >>> import webmcp_stats as ws
    >>> turns = pd.DataFrame({"run_id": "a", "position": [1, 2], "tokens": [100, 300]})
    >>> ws.plot.context_growth(ws.context_growth(turns)).values["mean_total"].tolist()
    [100.0, 400.0]
    """
    result = read_cells(result, "context_growth", *_COLUMNS)
    page, keys = Page(**options), key_columns(result, without=["turn"])
    series = Series.of_lines(result, keys, page)
    turn, _, median, q1, q3, total = (numbers(result, name) for name in _COLUMNS)
    height = 1.1 if len(series.cell_names) > 1 else 1.4 if page.is_narrow else 1.9
    panels = page.grid([part for name in series.cell_names for part in (name, "")], 2, height)
    for rows in series.curves():
        rows, cell = rows[np.argsort(turn[rows])], series.cell[rows[0]]
        style = series.row_styles[rows[0]] | {"markersize": 3.5, "markevery": -(-len(rows) // _MARKS_PER_LINE)}
        panels[2 * cell].fill_between(turn[rows], q1[rows], q3[rows], color=style["color"], alpha=0.15, linewidth=0)
        panels[2 * cell].plot(turn[rows], median[rows], **style)
        panels[2 * cell + 1].plot(turn[rows], total[rows], **style)
    for number, panel in enumerate(panels):
        name, values = ("Running total", total) if number % 2 else ("Tokens per call", finite(median, q1, q3))
        panel.set_ylabel(wrap(name + fit_axis(panel.yaxis, values, page.scale, from_zero=True), height - 0.15, size=8))
        panel.set_xlabel("Model call" if number >= len(panels) - 2 else "")
        fit_axis(panel.xaxis, turn, "linear", ends=[2])
        panel.grid(axis="y")
    caption = (
        "Left: median tokens of each model call, among the runs that reached that call. The shaded band is the "
        "interquartile range. Right: the running total of tokens, averaged over all runs."
    )
    left_out = LeftOut.of(result, keys, ~np.isnan(median), page.labels)
    legend = series.legend(markersize=3.5) + left_out.legend
    return page.finish(caption + left_out.sentence, result[[*keys, *_COLUMNS]], series.cell, legend)
