"""Each arm's mean with its confidence interval."""

from typing import Unpack

import numpy as np
import pandas as pd
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from webmcp_stats.plot._drawing.arm_rows import ArmRows
from webmcp_stats.plot._drawing.canvas import Page
from webmcp_stats.plot._drawing.chart import Drawing
from webmcp_stats.plot._drawing.dots import RUNS_CAPTION, draw_runs, failed_legend
from webmcp_stats.plot._drawing.label_fitting import wrap
from webmcp_stats.plot._drawing.plot_options import Options, plot_function
from webmcp_stats.plot._drawing.result_reading import (
    all_rates,
    interval_levels,
    interval_name,
    one_value,
    read_result,
    with_ends,
)
from webmcp_stats.plot._drawing.rows import TextColumn
from webmcp_stats.plot._drawing.scales import finite, fit_axis, scale_for
from webmcp_stats.plot._drawing.single_runs import runs_behind, with_runs
from webmcp_stats.plot._drawing.style import ESTIMATE_TICK
from webmcp_stats.results.inputs import Data
from webmcp_stats.results.metadata import subject
from webmcp_stats.results.rounding import heading, percent, quantity, rounded_together

_INTERVAL_COLOR = "#c9c9c9"


@plot_function
def means(
    result: pd.DataFrame, data: Data | None = None, *, on: str = "condition", **options: Unpack[Options]
) -> Drawing:
    """Draw the mean of each condition in each cell, with its confidence interval.

    Parameters
    ----------
    result : DataFrame
        A result of `summarize`, for one metric.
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
    >>> ws.plot.means(ws.summarize(data), data).caption
    'Tokens. ...'
    """
    result = read_result(result, "means", "metric", "mean", "mean_low", "mean_high")
    page = Page(**options)
    arms = ArmRows.of(result, on, page)
    metric, is_rate = one_value(result, "metric"), all_rates(result)
    runs = None if data is None else runs_behind(result, data)
    mean, low, high = with_ends(result, "mean")
    interval, write = interval_name(interval_levels(result, "mean")), percent if is_rate else quantity

    texts = [
        write(middle) if np.isnan(start) else "{} ({} to {})".format(*rounded_together(write, middle, start, end))
        for middle, start, end in zip(mean, low, high, strict=True)
    ]
    panel, place = arms.draw(page, TextColumn(f"Mean ({interval})", texts))
    # Without the runs, draw each mean with its arm's marker, so that the arms can be told apart.
    dots = pd.DataFrame({"row": result.index, "value": mean, "failed": False}).dropna() if runs is None else runs
    scale = scale_for(metric, page.scale, is_rate)
    suffix = fit_axis(panel.xaxis, dots["value"], scale, ends=finite(low, high), is_rate=is_rate)
    panel.set_xlabel(wrap(heading(metric, page.labels) + suffix, page.width - sum(page.sides) - 0.2, size=8))
    start, end = np.clip([low, high], *panel.get_xlim())
    panel.barh(place, end - start, 0.8 * arms.room, start, color=_INTERVAL_COLOR)
    panel.plot(mean, place, markersize=15, **ESTIMATE_TICK)

    legend = arms.series.legend() + failed_legend(runs)
    legend += [(Line2D([], [], markersize=9, **ESTIMATE_TICK), "mean"), (Patch(color=_INTERVAL_COLOR), interval)]
    caption = f"{subject(result, page.labels)}. " + ("" if runs is None else f"{RUNS_CAPTION} ")
    caption += f"Vertical ticks are means, and grey bars are their {interval.removesuffix('CI')}confidence intervals."
    drawing = page.finish(caption, with_runs(result, runs), arms.series.cell, legend)
    draw_runs(panel, dots.assign(place=place[dots["row"]], style=dots["row"]), arms.series.row_styles, arms.room)
    return drawing
