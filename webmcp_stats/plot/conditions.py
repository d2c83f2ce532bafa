"""The conditions side by side, with one panel for each cell."""

import re
from typing import Unpack

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from webmcp_stats.errors import OptionError
from webmcp_stats.plot._drawing.canvas import AXIS_ROOM, Page, label_grid
from webmcp_stats.plot._drawing.chart import Drawing
from webmcp_stats.plot._drawing.dots import RUNS_CAPTION, draw_runs, failed_legend
from webmcp_stats.plot._drawing.label_fitting import most_lines, widest, wrap
from webmcp_stats.plot._drawing.plot_options import Options, plot_function
from webmcp_stats.plot._drawing.result_reading import Series, all_rates, one_value, read_cells
from webmcp_stats.plot._drawing.scales import finite, fit_axis, scale_for
from webmcp_stats.plot._drawing.single_runs import runs_behind, with_runs
from webmcp_stats.plot._drawing.style import GREY, LINE_HEIGHT, SMALL_TEXT, Style
from webmcp_stats.results.inputs import Data, numbers
from webmcp_stats.results.metadata import key_columns, subject
from webmcp_stats.results.rounding import heading, percent, quantity

_PANEL_HEIGHT = 0.95


@plot_function
def conditions(
    result: pd.DataFrame, data: Data | None = None, *, on: str = "condition", **options: Unpack[Options]
) -> Drawing:
    """Draw the conditions side by side in one panel for each cell, with a line through their medians.

    Parameters
    ----------
    result : DataFrame
        A result of `summarize`, for one metric. Rates are drawn in place of medians for a true/false metric.
    data : Dataset or DataFrame, optional
        The data that the result came from. If given, the individual runs are drawn too.
    on : str
        The `by` column whose values are drawn side by side.

    Returns
    -------
    Figure
        A new figure, or the `ax` or `figure` that was passed. It has the attributes `caption` and `values`. The values
        are the result with each arm's runs added.

    Examples
    --------
    >>> import webmcp_stats as ws
    >>> data = ws.example()
    >>> len(ws.plot.conditions(ws.summarize(data), data).axes)
    9
    """
    result = read_cells(result, "conditions", "metric", "median", "min", "max")
    page, metric, is_rate = Page(**options), one_value(result, "metric"), all_rates(result)
    series = Series.of(result, key_columns(result), [on], page)
    runs = None if data is None else runs_behind(result, data)
    centers = numbers(result, "mean" if is_rate else "median")
    printed = np.array([(percent if is_rate else quantity)(center) for center in centers])

    names, room = series.names or ["runs"], page.width - AXIS_ROOM - 0.2
    size = 6.5 if page.is_narrow else SMALL_TEXT
    print_width = widest(printed, size)
    columns = page.columns(len(series.cell_names), least_width=max(1.3, len(names) * (print_width + 0.05) + 0.25))
    pitch = (room / columns - 0.12) / len(names)
    if pitch < 0.11:
        raise OptionError(f"{len(names)} arms do not fit side by side. Use plot.means, which gives each a row.")
    is_upright = widest(word for name in names for word in re.split(r"[-_/ ]", name)) < pitch - 0.1
    names = [wrap(name, pitch - 0.05) if is_upright else wrap(name, 1.3, 1 + (pitch > 0.3)) for name in names]
    is_print_upright = print_width < pitch - 0.03
    height = _PANEL_HEIGHT + (0.6 if len(series.cell_names) <= columns else 0) + (0 if is_print_upright else 0.5)
    below = LINE_HEIGHT * (most_lines(names) - 2) if is_upright else widest(names) - 0.2
    panels = page.grid(series.cell_names, columns, height, below=below)

    for cell, panel in enumerate(panels):
        sharing = result[series.cell // columns == cell // columns]
        extremes = finite(sharing["min"], sharing["max"])
        suffix = fit_axis(
            panel.yaxis, extremes, scale_for(metric, page.scale, is_rate), is_rate=is_rate, from_zero=True
        )
        _make_headroom(panel, (LINE_HEIGHT if is_print_upright else print_width) / (height - 0.3))
        panel.set_xlim(-0.5, len(names) - 0.5)
        panel.set_xticks(range(len(names)), names, rotation=0 if is_upright else 90, parse_math=False)
        panel.tick_params(labelleft=cell % columns == 0, labelbottom=cell + columns >= len(panels))
        rows = np.flatnonzero(series.cell == cell)
        rows = rows[np.argsort(series.series[rows])]
        places = series.series[rows]
        panel.plot(places, centers[rows], color=GREY, linewidth=0.7)
        tints = [series.row_styles[row]["color"] for row in rows]
        panel.hlines(centers[rows], places - 0.3, places + 0.3, tints, linewidth=1.1)
        style: Style = {"ha": "center", "va": "top", "size": size, "rotation": 0 if is_print_upright else 90}
        for place, text in zip(places, printed[rows], strict=True):
            panel.text(place, 0.99, text, transform=panel.get_xaxis_transform(), in_layout=False, **style)
    label_grid(panels, columns, "", wrap(heading(metric, page.labels) + suffix, 1.5, size=8))

    caption = f"{subject(result, page.labels)}. " + ("" if runs is None else f"{RUNS_CAPTION} ")
    caption += f"The line joins the {'rates' if is_rate else 'medians'}, whose values are printed at the top."
    caption += " Panels in the same row use the same scale." * (columns > 1)
    drawing = page.finish(caption, with_runs(result, runs), series.cell, failed_legend(runs))
    if runs is not None:
        placed = runs.assign(place=series.series[runs["row"]], style=runs["row"])
        for cell, panel in enumerate(panels):
            draw_runs(panel, placed[series.cell[runs["row"]] == cell], series.row_styles, room=0.55, along="y")
    return drawing


def _make_headroom(panel: Axes, share: float) -> None:
    """Extend the axis upwards, so that this share of it is free for the printed values."""
    scale = panel.yaxis.get_transform()
    low, high = scale.transform(np.array(panel.get_ylim()))
    panel.set_ylim(*scale.inverted().transform(np.array([low - 0.04 * (high - low), low + (high - low) / (1 - share)])))
