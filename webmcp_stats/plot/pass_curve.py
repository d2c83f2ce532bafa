"""The pass rate against the budget."""

from typing import Unpack

import numpy as np
import pandas as pd
from matplotlib.lines import Line2D

from webmcp_stats.analyses.pass_curve import pass_curve as pass_curve_of
from webmcp_stats.errors import OptionError
from webmcp_stats.plot._drawing.canvas import Page, label_grid
from webmcp_stats.plot._drawing.chart import Drawing
from webmcp_stats.plot._drawing.label_fitting import wrap
from webmcp_stats.plot._drawing.left_out import LeftOut
from webmcp_stats.plot._drawing.plot_options import Options, plot_function
from webmcp_stats.plot._drawing.result_reading import (
    Series,
    first_rows,
    interval_levels,
    interval_name,
    one_value,
    read_cells,
    with_ends,
)
from webmcp_stats.plot._drawing.scales import finite, fit_axis
from webmcp_stats.plot._drawing.style import INK, Style
from webmcp_stats.results.inputs import Data, numbers, take
from webmcp_stats.results.metadata import key_columns, number_rows
from webmcp_stats.results.rounding import heading
from webmcp_stats.results.row_runs import OTHER_DATA, calls_of, find_rows
from webmcp_stats.results.telling_keys import telling_keys

_VALUES = ("budget", "rate", "rate_low", "rate_high", "rate_ceiling")
_MOST_STEPS = 160
_CEILING: Style = {"linestyle": (0, (1, 1.5)), "linewidth": 0.9}


@plot_function
def pass_curve(result: pd.DataFrame, data: Data | None = None, **options: Unpack[Options]) -> Drawing:
    """Draw the pass rate against the budget, with its confidence band, and how much of the curve a cap may hide.

    Parameters
    ----------
    result : DataFrame
        A result of `pass_curve`. Up to seven cells share a panel.
    data : Dataset or DataFrame, optional
        The data that the result came from. If given, the whole curves are drawn, with marks at the result's budgets.

    Returns
    -------
    Figure
        A new figure, or the `ax` or `figure` that was passed. It has the attributes `caption` and `values`. The values
        are the points of the curves.

    Examples
    --------
    >>> import webmcp_stats as ws
    >>> data = ws.example("windtunnel")
    >>> ws.plot.pass_curve(ws.pass_curve(data, "tokens"), data).values["condition"].nunique()
    4
    """
    result = read_cells(result, "pass_curve", "spending", *_VALUES)
    page, keys, spending = Page(**options), key_columns(result), one_value(result, "spending")
    series, curve = Series.of_lines(result, telling_keys(result, keys), page), number_rows(result, keys)
    points = result.assign(curve=curve) if data is None else _with_steps(result, curve, data)
    columns = page.columns(len(series.cell_names))
    page.limit_width(5.5 * columns)
    panels = page.grid(series.cell_names, columns)
    for number, panel in enumerate(panels):
        suffix = fit_axis(panel.xaxis, points["budget"], page.scale, room=0.03)
        fit_axis(panel.yaxis, [0, 1], "linear", is_rate=True, room=0.03)
        panel.tick_params(labelleft=number % columns == 0)
        panel.grid(axis="y")

    for rows in series.curves():
        panel, style = panels[series.cell[rows[0]]], series.row_styles[rows[0]]
        its = points[points["curve"] == curve[rows[0]]].sort_values("budget")
        budget, ceiling, (rate, low, high) = (
            numbers(its, "budget"),
            numbers(its, "rate_ceiling"),
            with_ends(its, "rate"),
        )
        line: Style = {"color": style["color"], "drawstyle": "default" if data is None else "steps-post"}
        if len(budget) == 1:
            panel.vlines(budget, low, high, style["color"], linewidth=0.8)
        panel.fill_between(
            budget, low, high, color=style["color"], alpha=0.11, lw=0, step=None if data is None else "post"
        )
        panel.plot(budget, rate, **line)
        if (is_hidden := ceiling > rate).any():
            start = max(int(is_hidden.argmax()) - 1, 0)
            panel.plot(budget[start:], ceiling[start:], **line, **_CEILING)
        marks: Style = style | {"linestyle": "none", "markersize": 4}
        panel.plot(numbers(result, "budget")[rows], numbers(result, "rate")[rows], **marks)
    name = wrap(f"Budget: {heading(spending, page.labels)}{suffix}", (page.width - 0.7) / columns - 0.15, size=8)
    label_grid(
        panels, columns, name, "Pass rate within the budget" if len(panels) != columns or columns == 1 else "Pass rate"
    )

    legend, has_caps = series.legend(linestyle="-"), bool((points["rate_ceiling"] > points["rate"]).any())
    legend += [(Line2D([], [], color=INK, **_CEILING), "if capped runs had passed")] * has_caps
    caption = (
        "The share of runs that passed without spending more than the budget. The bands are "
        f"{interval_name(interval_levels(result, 'rate')).removesuffix('CI')}confidence intervals at each budget."
    )
    caption += has_caps * (
        " A cap stopped some failed runs, so the curve may be too low. The dotted line is the rate if each of "
        "those runs had passed as soon as it was stopped."
    )
    left_out = LeftOut.of(result, keys, result["rate"].notna(), page.labels)
    values = points[[*keys, *_VALUES]].reset_index(drop=True)
    return page.finish(caption + left_out.sentence, values, series.cell, legend + left_out.legend)


def _with_steps(result: pd.DataFrame, curve: np.ndarray, data: Data) -> pd.DataFrame:
    """Compute the result's curves again, at its own budgets and at the amounts that the runs spent."""
    spending, budgets = result["spending"].iloc[0], np.unique(numbers(result, "budget"))
    spent = np.unique(finite(numbers(take(data, [spending]), spending)))
    spent = spent[spent > 0][len(spent) // 200 :]  # a few very cheap runs would stretch a log axis
    if len(spent) > _MOST_STEPS:  # half of the steps follow the runs, and half cover the axis evenly
        evenly = np.geomspace(spent[0], spent[-1], _MOST_STEPS // 2)
        spent = np.append(np.quantile(spent, np.linspace(0, 1, _MOST_STEPS // 2), method="lower"), evenly)
    steps = np.union1d(budgets, spent) if len(budgets) < _MOST_STEPS else budgets
    curves, parts = first_rows(result.assign(curve=curve), curve), []
    for rows, by in calls_of(curves, ("include", "confidence", "n")):
        call = rows.iloc[0].dropna()
        options = {"include": call["include"], "cluster": call.get("clustered_by"), "confidence": call["confidence"]}
        again = pd.DataFrame(pass_curve_of(data, spending, budgets=steps.tolist(), by=by, **options))
        row = find_rows(rows, again[by])
        again, row = again[row >= 0], row[row >= 0]
        if set(row) != set(rows.index) or not np.array_equal(again["n"], rows.loc[row, "n"]):
            raise OptionError(OTHER_DATA)
        parts.append(rows.loc[row].assign(**{name: again[name].to_numpy() for name in _VALUES}))
    return pd.concat(parts, ignore_index=True)
