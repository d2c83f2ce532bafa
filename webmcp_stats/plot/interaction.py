"""How much the change differs between each pair of groups."""

from functools import partial
from typing import Unpack

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from webmcp_stats.analyses.comparisons.interaction import change_format
from webmcp_stats.plot._drawing.bars import known
from webmcp_stats.plot._drawing.canvas import Legend, Page
from webmcp_stats.plot._drawing.chart import Drawing
from webmcp_stats.plot._drawing.label_fitting import wrap
from webmcp_stats.plot._drawing.plot_options import Options, plot_function
from webmcp_stats.plot._drawing.result_reading import interval_name, read_cells, with_ends
from webmcp_stats.plot._drawing.rows import TextColumn, draw_rows
from webmcp_stats.plot._drawing.scales import Scale, draw_intervals, finite, fit_axis, linear_only
from webmcp_stats.plot._drawing.style import INK
from webmcp_stats.results.inputs import numbers
from webmcp_stats.results.metadata import at_alpha, cell_names, key_columns, subject
from webmcp_stats.results.rounding import label, level, p_value
from webmcp_stats.results.shared_fields import constant

_COLUMNS = ("statistic", "first", "second", "change_first", "change_second", "ratio", "difference", "p_adjusted")
_AXIS_NAMES = {
    "geometric mean": "Ratio of the two treatment/baseline ratios",
    "rate": "Difference, points",
    "mean": "Difference",
}


@plot_function
def interaction(result: pd.DataFrame, **options: Unpack[Options]) -> Drawing:
    """Draw how the change differs between each pair of groups, with its confidence interval and p-value.

    Parameters
    ----------
    result : DataFrame
        A result of `interaction`. Ratios and differences get a panel each.

    Returns
    -------
    Figure
        A new figure, or the `ax` or `figure` that was passed. It has the attributes `caption` and `values`. The values
        are the result.

    Examples
    --------
    >>> import webmcp_stats as ws
    >>> len(ws.plot.interaction(ws.interaction(ws.example(), "baseline", "delta-rerun")).values)
    3
    """
    result = read_cells(result, "interaction", *_COLUMNS, "significant", "confidence")
    page, keys = Page(**options), key_columns(result, without=["statistic"])
    pairs = [
        " vs ".join(label(group, page.labels) for group in pair)
        for pair in result[["second", "first"]].to_numpy(object)
    ]
    names = (
        [" · ".join(parts) for parts in zip(cell_names(result, keys, page.labels), pairs, strict=True)]
        if keys
        else pairs
    )
    changes = [
        " vs ".join(change_format(row)(row[f"change_{group}"]) for group in ("second", "first"))
        for row in result.to_dict("records")
    ]
    p = known(result, "p_adjusted", partial(p_value, alpha=constant(result, "alpha")))
    is_adjusted = bool((numbers(result, "p_adjusted") > numbers(result, "p")).any())
    columns = [
        TextColumn("Changes", changes),
        TextColumn("Adj. p", p, "adj. p = {}") if is_adjusted else TextColumn("p", p, "p = {}"),
    ]
    statistics = result["statistic"].unique()
    rows = draw_rows(page, names, 0.23, columns, panels=len(statistics))

    interval = interval_name([level(each) for each in result["confidence"]])
    for panel, statistic in zip(rows.panels, statistics, strict=True):
        is_here = (result["statistic"] == statistic).to_numpy()
        suffix = _draw_estimates(panel, result[is_here], rows.y[is_here], statistic, page.scale, page.palette.main)
        name = f"{_AXIS_NAMES[statistic]}, {interval.replace(' ', chr(0xA0))}{suffix}"
        panel.set_xlabel(wrap(name, rows.panel_width, size=8))

    legend: Legend = [
        (Line2D([], [], color=page.palette.main, marker="o", markerfacecolor=face), name)
        for face, name in ((page.palette.main, "significant"), ("white", "not significant"))
    ]
    caption = (
        f"{subject(result, page.labels)}. Each row compares the changes of two groups, which are printed beside it, "
        f"with a {interval.removesuffix('CI')}confidence interval. The vertical line marks equal changes. "
        f"Filled points are statistically significant{at_alpha(result)}{', after correction' * is_adjusted}."
    )
    return page.finish(caption, result, range(len(result)), legend)


def _draw_estimates(panel: Axes, rows: pd.DataFrame, y: np.ndarray, statistic: str, scale: Scale, color: str) -> str:
    """Draw the rows of one statistic, and return the suffix for the axis label."""
    is_ratio = statistic == "geometric mean"
    estimate, low, high = np.array(with_ends(rows, "ratio" if is_ratio else "difference"))
    estimate, low, high = (each * (100 if statistic == "rate" else 1) for each in (estimate, low, high))
    equal = float(is_ratio)
    scale = scale if is_ratio else linear_only(scale, "Differences")
    suffix = fit_axis(panel.xaxis, finite(estimate, [equal]), scale, ends=finite(low, high), room=0.12)
    panel.axvline(equal, color=INK, linewidth=0.6, zorder=1)
    draw_intervals(panel, y, low, high, color)
    faces = np.where(numbers(rows, "significant") == 1, color, "white")
    panel.scatter(estimate, y, 20, faces, edgecolors=color, linewidths=0.9, zorder=3)
    return suffix
