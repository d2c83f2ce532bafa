"""A fitted trend, with the binned runs behind it."""

from typing import Unpack

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from numpy.typing import NDArray

from webmcp_stats.analyses.trend import TrendCells, date_of, decimal_years
from webmcp_stats.errors import OptionError
from webmcp_stats.plot._drawing.canvas import Page, label_grid
from webmcp_stats.plot._drawing.chart import Drawing
from webmcp_stats.plot._drawing.label_fitting import wrap
from webmcp_stats.plot._drawing.plot_options import Options, plot_function
from webmcp_stats.plot._drawing.result_reading import (
    Series,
    all_rates,
    interval_levels,
    interval_name,
    one_value,
    read_cells,
    statistic_name,
    with_ends,
)
from webmcp_stats.plot._drawing.scales import draw_intervals, finite, fit_axis, scale_for, set_ticks
from webmcp_stats.plot._drawing.style import INK, Style
from webmcp_stats.results.declaration import ResultRow
from webmcp_stats.results.inputs import Data, numbers
from webmcp_stats.results.metadata import key_columns
from webmcp_stats.results.rounding import heading
from webmcp_stats.results.row_runs import OTHER_DATA, calls_of, find_rows
from webmcp_stats.results.sentences import metric_name
from webmcp_stats.results.shared_fields import constant
from webmcp_stats.results.telling_keys import short_row_names, telling_keys
from webmcp_stats.wording import listed, some_of

_COLUMNS = ("metric", "x", "x_scale", "statistic", "intercept", "slope", "x_min", "x_max", "x_at_half")
_HALF: Style = {"marker": "|", "markersize": 7, "markeredgewidth": 1.2}


@plot_function
def trend(result: pd.DataFrame, data: Data | None = None, **options: Unpack[Options]) -> Drawing:
    """Draw each cell's fitted curve over the range of its data, and for a rate, where the curve crosses 50%.

    Parameters
    ----------
    result : DataFrame
        A result of `trend`. Up to seven cells share a panel.
    data : Dataset or DataFrame, optional
        The data that the result came from. If given, the runs are drawn too, in up to eight bins along x.

    Returns
    -------
    Figure
        A new figure, or the `ax` or `figure` that was passed. It has the attributes `caption` and `values`. The values
        are the result, with the bins' positions and heights as text in `bin_x` and `bin_y`.

    Examples
    --------
    >>> import webmcp_stats as ws
    >>> data = ws.example("windtunnel")
    >>> len(ws.plot.trend(ws.trend(data, "model_turns", "tokens", log=True), data).values)
    4
    """
    result = read_cells(result, "trend", *_COLUMNS)
    page, keys, is_rate = Page(**options), key_columns(result), all_rates(result)
    metric, x, x_scale = (one_value(result, name) for name in ("metric", "x", "x_scale"))
    series = Series.of_lines(result, telling_keys(result, keys), page)
    curves = [_curve(row) for row in result.to_dict("records")]
    binned = [np.empty((3, 0))] * len(result) if data is None else _binned_runs(result, data)
    columns = page.columns(len(series.cell_names))
    page.limit_width(5.5 * columns)
    panels = page.grid(series.cell_names, columns)

    heights = finite(*(each[1] for each in (*curves, *binned)))
    y_scale = scale_for(metric, page.scale, is_rate)
    if page.scale == "auto" and (result["statistic"] == "geometric mean").all():
        y_scale = "log"  # the fit is a straight line on this scale
    for number, panel in enumerate(panels):
        x_suffix = _fit_x(panel, finite(result["x_min"], result["x_max"]), x_scale)
        y_suffix = fit_axis(panel.yaxis, [0, 1] if is_rate else heights, y_scale, is_rate=is_rate, room=0.05)
        panel.tick_params(labelleft=number % columns == 0)
        panel.grid(axis="y")

    half, low, high = with_ends(result, "x_at_half")
    shows_half = (half >= numbers(result, "x_min")) & (half <= numbers(result, "x_max"))
    for row, (curve, (bin_x, bin_y, share)) in enumerate(zip(curves, binned, strict=True)):
        panel, style = panels[series.cell[row]], series.row_styles[row]
        panel.plot(*curve, color=style["color"], linestyle=style["linestyle"])
        marks: Style = {"marker": style["marker"], "edgecolors": style["color"], "linewidths": 0.7, "zorder": 2.5}
        panel.scatter(bin_x, bin_y, 5 + 60 * share, style.get("markerfacecolor", style["color"]), alpha=0.75, **marks)
        if shows_half[row]:
            # Offset the series slightly, so that their intervals do not hide each other.
            height = 0.5 + 0.018 * (series.series[row] - series.series.max() / 2)
            draw_intervals(panel, [height], [low[row]], [high[row]], style["color"])
            panel.plot(half[row], height, color=style["color"], **_HALF)
    y_name = (
        heading(metric, page.labels) + y_suffix if metric != "passed" else metric_name(metric, page.labels).capitalize()
    )
    x_name = wrap(heading(x, page.labels) + x_suffix, (page.width - 0.7) / columns - 0.15, size=8)
    label_grid(panels, columns, x_name, wrap(y_name, 2.1 if len(panels) == 1 else 1.4, size=8))

    interval = interval_name(interval_levels(result, "x_at_half"))
    legend = series.legend(markersize=4)
    legend += [(Line2D([], [], color=INK, **_HALF), f"50% point, {interval}")] * bool(shows_half.any())
    caption = _caption(result, data is not None, bool(shows_half.any()), interval, page)
    if unfitted := [
        name
        for name, slope in zip(short_row_names(result, page.labels), result["slope"], strict=True)
        if pd.isna(slope)
    ]:
        legend.append((Line2D([], [], linestyle="none"), f"no curve could be fitted: {some_of(unfitted, 2)}"))
        caption += f" No curve could be fitted for {listed(unfitted)}."
    values = result.assign(
        **{
            name: [" ".join(map("{:.6g}".format, each[axis])) for each in binned]
            for axis, name in enumerate(("bin_x", "bin_y"))
        }
    )
    return page.finish(caption, result if data is None else values, series.cell, legend)


def _curve(row: ResultRow) -> NDArray[np.float64]:
    """The x and the y of points along the fitted curve."""
    is_log = row["x_scale"] == "log"
    low, high = (np.log2(row[end]) if is_log else row[end] for end in ("x_min", "x_max"))
    x = np.linspace(low, high, 100)
    y = row["intercept"] + row["slope"] * x
    y = (1 + np.tanh(y / 2)) / 2 if row["statistic"] == "rate" else np.exp(y) if row["statistic"] != "mean" else y
    return np.array([np.exp2(x) if is_log else x, y])


def _binned_runs(result: pd.DataFrame, data: Data) -> list[NDArray[np.float64]]:
    """For each row, the x, the y and the share of the weight of each bin of its runs."""
    binned: dict[int, NDArray[np.float64]] = {}
    for rows, by in calls_of(result, ("include", "n")):
        call = rows.iloc[0].dropna()
        is_log, weights, cluster = call["x_scale"] == "log", call.get("weighted_by"), call.get("clustered_by")
        cells = TrendCells.read(data, call["x"], call["metric"], is_log, by, weights, call["include"], cluster)
        for row, points, statistic in zip(
            find_rows(rows, cells.runs.cells.keys), cells.points, cells.statistic, strict=True
        ):
            if row >= 0 and len(points.x) == rows.loc[row, "n"]:
                x, y, share = points.binned()
                binned[row] = np.array(
                    [np.exp2(x) if is_log else x, np.exp(y) if statistic == "geometric mean" else y, share]
                )
    if len(binned) < len(result):
        raise OptionError(OTHER_DATA)
    return [binned[row] for row in range(len(result))]


def _fit_x(panel: Axes, values: NDArray[np.float64], x_scale: str) -> str:
    suffix = fit_axis(panel.xaxis, values, "log" if x_scale == "log" else "linear", room=0.04)
    if x_scale == "date" and len(values):
        margin = 0.04 * np.ptp(values) + 0.003  # about a day
        low, high = panel.set_xlim(values.min() - margin, values.max() + margin)
        is_daily = high - low < 0.3
        dates = pd.Series(pd.date_range(date_of(low), date_of(high), freq="D" if is_daily else "MS", tz="UTC"))
        count = np.arange(len(dates)) if is_daily else (12 * dates.dt.year + dates.dt.month - 1).to_numpy()
        strides = (1, 2, 7, 14, 28, 56) if is_daily else (1, 2, 3, 6, 12, 24, 60, 120, 600)
        tick_sets = [decimal_years(dates)[count % stride == 0].tolist() for stride in strides]
        length = len("2025-03-14" if is_daily else "2025-03")
        set_ticks(panel.xaxis, lambda *_: tick_sets, lambda year: date_of(year)[:length])
    return suffix


def _caption(result: pd.DataFrame, shows_runs: bool, shows_half: bool, interval: str, page: Page) -> str:
    first = result.iloc[0]
    what = f"{metric_name(first['metric'], page.labels)} against {metric_name(first['x'], page.labels)}"
    weights = f", weighted by {weights}" if (weights := constant(result, "weighted_by")) else ""
    bins = (
        f" Each point is the {statistic_name(result)} of the runs in one bin, and larger points hold more of the data."
    )
    half = (
        f" The horizontal bar is the {interval.removesuffix('CI')}confidence interval of where the curve crosses 50%."
    )
    return f"The fitted trend in {what}{weights}.{bins * shows_runs}{half * shows_half}"
