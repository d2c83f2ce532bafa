"""The curves of pass@k and pass^k."""

from typing import Literal, Unpack

import numpy as np
import pandas as pd
from matplotlib.lines import Line2D

from webmcp_stats.errors import OptionError
from webmcp_stats.plot._drawing.canvas import Page, label_grid
from webmcp_stats.plot._drawing.chart import Drawing
from webmcp_stats.plot._drawing.left_out import LeftOut
from webmcp_stats.plot._drawing.palette import tint
from webmcp_stats.plot._drawing.plot_options import Options, plot_function
from webmcp_stats.plot._drawing.result_reading import Series, interval_levels, interval_name, read_cells, with_ends
from webmcp_stats.plot._drawing.scales import finite, fit_axis
from webmcp_stats.plot._drawing.style import INK
from webmcp_stats.results.inputs import numbers
from webmcp_stats.results.metadata import key_columns

_CURVES: dict[str, tuple[Literal["-", "--"], str]] = {
    "pass_at_k": ("-", "pass@k: any of k passes"),
    "pass_hat_k": ("--", "pass^k: all k pass"),
}


@plot_function
def pass_k(result: pd.DataFrame, **options: Unpack[Options]) -> Drawing:
    """Draw the probability that at least one of k attempts passes, and that all k pass, against k.

    Parameters
    ----------
    result : DataFrame
        A result of `pass_rates` with several k. Up to seven cells share a panel.

    Returns
    -------
    Figure
        A new figure, or the `ax` or `figure` that was passed. It has the attributes `caption` and `values`. The values
        are the result.

    Examples
    --------
    >>> import webmcp_stats as ws
    >>> len(ws.plot.pass_k(ws.pass_rates(ws.example("windtunnel"), k=[1, 2, 3])).values)
    12
    """
    result = read_cells(result, "pass_k", "k", *_CURVES)
    page, k = Page(**options), numbers(result, "k")
    series = Series.of_lines(result, key_columns(result), page)
    if max(map(len, series.curves())) < 2:
        raise OptionError("A curve needs several values of k. Give ws.pass_rates a list, such as k=[1, 2, 3].")
    columns = page.columns(len(series.cell_names))
    page.limit_width(5.0 * columns)
    panels = page.grid(series.cell_names, columns)

    chances = {name: np.array(with_ends(result, name)) for name in _CURVES}
    for number, panel in enumerate(panels):
        suffix = fit_axis(panel.xaxis, k, "linear" if page.scale == "auto" else page.scale, room=0.1)
        fit_axis(panel.yaxis, finite(*chances.values()), "linear", is_rate=True, room=0.04)
        panel.tick_params(labelleft=number % columns == 0)
        panel.grid(axis="y")
    for rows in series.curves():
        rows = rows[np.argsort(k[rows])]
        panel, style = panels[series.cell[rows[0]]], series.row_styles[rows[0]]
        # Offset the series slightly, so that their intervals do not hide each other.
        shift = 0.05 * (series.series[rows[0]] - series.series.max() / 2)
        for name, (line, _) in _CURVES.items():
            chance, low, high = chances[name][:, rows]
            panel.vlines(k[rows] + shift, low, high, tint(style["color"], 0.5), linewidth=0.8, zorder=1.8)
            panel.plot(k[rows] + shift, chance, **style | {"linestyle": line, "markersize": 4})
    label_grid(panels, columns, f"Attempts, k{suffix}", "Chance")

    legend = series.legend()
    legend += [(Line2D([], [], color=INK, linestyle=line), name) for line, name in _CURVES.values()]
    interval = interval_name(interval_levels(result, "pass_at_k")).removesuffix("CI")
    caption = (
        "Probability that at least one of k attempts at a task passes (pass@k) and that all k pass (pass^k), with "
        f"{interval}confidence intervals. A wider gap between the two curves means a less consistent agent."
    )
    left_out = LeftOut.of(result, key_columns(result, without=["k"]), result["pass_at_k"].notna(), page.labels)
    return page.finish(caption + left_out.sentence, result, series.cell, legend + left_out.legend)
