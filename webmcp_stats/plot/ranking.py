"""The leaderboard figure."""

from typing import Unpack

import numpy as np
import pandas as pd
from matplotlib.lines import Line2D

from webmcp_stats.plot._drawing.canvas import Legend, Page
from webmcp_stats.plot._drawing.chart import Drawing
from webmcp_stats.plot._drawing.label_fitting import wrap
from webmcp_stats.plot._drawing.palette import filled
from webmcp_stats.plot._drawing.plot_options import Options, plot_function
from webmcp_stats.plot._drawing.result_reading import (
    all_rates,
    interval_levels,
    interval_name,
    one_value,
    read_result,
    statistic_name,
    with_ends,
)
from webmcp_stats.plot._drawing.rows import TextColumn, draw_rows
from webmcp_stats.plot._drawing.scales import draw_intervals, finite, fit_axis, scale_for
from webmcp_stats.plot._drawing.style import GREY, INK, Style
from webmcp_stats.results.inputs import numbers
from webmcp_stats.results.metadata import cell_names, key_columns, number_rows, subject
from webmcp_stats.results.rounding import heading, percent, quantity


@plot_function
def ranking(result: pd.DataFrame, **options: Unpack[Options]) -> Drawing:
    """Draw a leaderboard: each arm's estimate with its confidence interval, its rank, and its possible ranks.

    Parameters
    ----------
    result : DataFrame
        A result of `rank`, for one metric. If it has several cells, their rankings are drawn one below the other.

    Returns
    -------
    Figure
        A new figure, or the `ax` or `figure` that was passed. It has the attributes `caption` and `values`. The values
        are the result, in the order drawn.

    Examples
    --------
    >>> import webmcp_stats as ws
    >>> ws.plot.ranking(ws.rank(ws.example("windtunnel"), "tokens")).values["rank"].tolist()
    [1, 2, 3, 4]
    """
    columns = (
        "on",
        "metric",
        "statistic",
        "estimate",
        "estimate_low",
        "estimate_high",
        "rank",
        "rank_best",
        "rank_worst",
    )
    result = read_result(result, "ranking", *columns)
    page, metric, on = Page(**options), one_value(result, "metric"), one_value(result, "on")
    keys = key_columns(read_result(result, "ranking", on), without=[on])
    cell = number_rows(result, keys)
    order = np.lexsort((result[on].astype(str), numbers(result, "rank"), cell))
    ranked, is_rate = result.iloc[order].reset_index(drop=True), all_rates(result)
    estimate, low, high = with_ends(ranked, "estimate")
    best, worst = numbers(ranked, "rank_best"), numbers(ranked, "rank_worst")
    statistic, levels = statistic_name(ranked), interval_levels(ranked, "estimate")

    ranges = [quantity(a) if a == b or np.isnan(a) else f"{a:.0f}–{b:.0f}" for a, b in zip(best, worst, strict=True)]
    texts = [
        TextColumn(statistic.capitalize().replace(" ", "\n"), list(map(percent if is_rate else quantity, estimate))),
        TextColumn("CI", levels if interval_name(levels) == "CI" else [], "{} CI"),
        TextColumn("Rank", [] if page.is_narrow else list(map(quantity, ranked["rank"]))),
        TextColumn("Possible\nranks", ranges, "rank {}"),
    ]
    names = cell_names(ranked, [*keys, on], page.labels)
    rows = draw_rows(page, names, float(np.clip(4 / len(names), 0.135, 0.23)), texts, least_panel_width=0.85)
    panel, room = rows.panels[0], 0.1 / rows.panel_width + 0.04  # for the labels of the outer ticks
    suffix = fit_axis(
        panel.xaxis,
        estimate,
        scale_for(metric, page.scale, is_rate),
        ends=finite(low, high),
        is_rate=is_rate,
        room=room,
    )
    what = "Pass rate" if metric == "passed" else f"{heading(metric, page.labels)}, {statistic}"
    panel.set_xlabel(wrap(f"{what}, {interval_name(levels)}{suffix}", max(rows.panel_width, 1.3), size=8))
    panel.grid(axis="x")
    for boundary in np.flatnonzero(np.diff(cell[order])):
        panel.axhline(rows.y[boundary] + 0.5, color=GREY, linewidth=0.6)

    styles = page.palette.rows(ranked[[on]])
    draw_intervals(panel, rows.y, low, high, [style["color"] for style in styles])
    for value, y, style, may_lead in zip(estimate, rows.y, styles, best == 1, strict=True):
        panel.plot(value, y, **filled(style, may_lead))
    dot: Style = {"color": styles[0]["color"] if page.colors is None else INK, "marker": "o"}
    legend: Legend = [(Line2D([], [], **dot), "may be first"), (Line2D([], [], mfc="white", **dot), "cannot be first")]
    interval = interval_name(levels).removesuffix("CI")
    caption = (
        f"{subject(ranked, page.labels)}: each arm's {statistic} with its {interval}confidence interval. "
        "The possible ranks are simultaneous confidence intervals for the arms' true ranks. They are based on "
        "pairwise tests, so two arms can differ significantly even if their intervals overlap."
    )
    return page.finish(caption, ranked, cell, legend)
