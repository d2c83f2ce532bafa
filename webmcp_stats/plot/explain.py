"""A waterfall chart of the causes of a difference in tokens."""

from collections.abc import Sequence
from functools import partial
from typing import Unpack

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from numpy.typing import NDArray

from webmcp_stats.plot._drawing.canvas import Legend, Page
from webmcp_stats.plot._drawing.chart import Drawing
from webmcp_stats.plot._drawing.label_fitting import most_lines, widest, wrap
from webmcp_stats.plot._drawing.palette import tint
from webmcp_stats.plot._drawing.plot_options import Options, plot_function
from webmcp_stats.plot._drawing.result_reading import (
    comparison_names,
    first_rows,
    interval_levels,
    interval_name,
    read_cells,
    with_ends,
)
from webmcp_stats.plot._drawing.scales import Scale, finite, fit_axis, linear_only, linear_ticks, set_ticks
from webmcp_stats.plot._drawing.style import GREY, INK, LINE_HEIGHT, Style
from webmcp_stats.plot._drawing.token_parts import estimate_remark, parts_table
from webmcp_stats.results.inputs import numbers
from webmcp_stats.results.metadata import key_columns, number_rows, subject
from webmcp_stats.results.rounding import label, quantity, tick_label

_ARMS = ("baseline", "treatment")
_ENDS = ("difference_low", "difference_high")
_STEP_HEIGHT = 0.17
_DIRECTIONS = {"more tokens": "#d55e00", "fewer tokens": "#0072b2", "total": "#5f5f5f"}


@plot_function
def explain(result: pd.DataFrame, **options: Unpack[Options]) -> Drawing:
    """A waterfall for each cell: the causes, one after the other, add up to the difference in mean tokens.

    A whisker shows each cause's confidence interval, and a pale bar marks a cause that is not significant.
    `colors` are those of "more tokens", "fewer tokens" and "total". The scale is linear.

    Parameters
    ----------
    result : DataFrame
        From `explain`. With more than six tools, all but the five that matter most are drawn as one.

    Returns
    -------
    Figure
        Or the `ax` or `figure` that was given. It has a `caption`, and its `values` are the result.

    Examples
    --------
    >>> import webmcp_stats as ws
    >>> len(ws.plot.explain(ws.explain(ws.example(), "baseline", "delta")).axes)
    9
    """
    result = read_cells(result, "explain", *_ARMS, "cause", "tool", "difference", "total_baseline", "total_treatment")
    page, keys = Page(**options), key_columns(result, without=("cause", "tool", *_ARMS))
    cell = number_rows(result, [*keys, *_ARMS])
    cells, tabulate = first_rows(result, cell), partial(parts_table, result, cell, "cause", labels=page.labels)
    causes = tabulate("difference")
    totals = numbers(cells, "total_treatment") - numbers(cells, "total_baseline")
    steps = np.column_stack([causes, totals])
    starts = np.column_stack([np.nancumsum(causes, axis=1) - causes.fillna(0), np.zeros(len(cells))])
    # Tools that are drawn as one get the sum of their intervals, which is conservative.
    low, high, n_significant = (tabulate(name, ranked_by="difference") for name in (*_ENDS, "significant"))
    _, total_low, total_high = with_ends(cells, "total_difference")
    lows, highs = starts + np.column_stack([low, total_low]), starts + np.column_stack([high, total_high])
    is_pale = (lows <= starts) & (highs >= starts)
    is_pale[:, :-1] |= (low.notna() & (n_significant == 0)).to_numpy()
    styles = page.palette.series(pd.DataFrame({"step": list(_DIRECTIONS)}), list(_DIRECTIONS.values()))
    more, fewer, total = inks = [style["color"] for style in styles]

    names = [wrap(label(name, page.labels), min(1.9, 0.4 * page.width), 2) for name in [*causes, "total"]]
    left, step_height = widest(names) + 0.1, max(_STEP_HEIGHT, LINE_HEIGHT * most_lines(names))
    columns = page.columns(len(cells), least_width=1.45, left=left)
    grid_row = np.arange(len(cells)) // columns
    is_listed = (
        pd.DataFrame(~np.isnan(steps)).groupby(grid_row).any().to_numpy()
    )  # a row of panels lists its own causes
    height = max(3, is_listed.sum(axis=1).max()) * step_height * (1.3 if len(cells) == 1 else 1) + 0.2
    panels = page.grid(comparison_names(cells, keys, page.labels), columns, height, left)
    for number, panel in enumerate(panels):
        sharing, listed = (
            grid_row == grid_row[number],
            np.union1d(np.flatnonzero(is_listed[grid_row[number]]), [len(names) - 1]),
        )
        reach = finite(starts[sharing], (starts + steps)[sharing], lows[sharing], highs[sharing])
        texts = [quantity(np.round(step), signed=True) for step in steps[sharing].ravel()]
        _scale_steps(panel, reach, page.scale, (widest(texts, 7) + 0.08) / ((page.width - left) / columns - 0.2))
        panel.set_ylim(len(listed) - 0.5, -0.5)
        panel.set_yticks(range(len(listed)), [names[step] for step in listed], parse_math=False)
        panel.tick_params(axis="y", length=0, labelleft=number % columns == 0)
        panel.spines["left"].set_visible(False)
        own = steps[number, listed]
        own_inks = zip([*np.where(own[:-1] > 0, more, fewer), total], is_pale[number, listed], strict=True)
        _draw_steps(panel, starts[number, listed], own, [tint(ink) if pale else ink for ink, pale in own_inks])
        panel.hlines(range(len(listed)), lows[number, listed], highs[number, listed], INK, linewidth=0.7, zorder=3)
    for panel in panels[-columns:]:
        panel.set_xlabel("Difference in tokens")

    arms = subject(result[list(_ARMS)], page.labels) or "treatment against baseline"
    interval = interval_name(interval_levels(result, "difference"))
    has_intervals = not np.isnan(lows).all()
    caption = (
        f"Causes of the difference in mean tokens per run, {arms}. "
        "Each bar starts where the one above it ends, so the causes add up to the total."
        + f" Black lines show the {interval} of each bar, and pale bars are not statistically significant."
        * has_intervals
        + estimate_remark(result)
        + " Panels in a row share a scale." * (columns > 1)
    )
    legend: Legend = [(Patch(color=ink), name) for ink, name in zip(inks, _DIRECTIONS, strict=True)]
    if has_intervals:
        legend += [
            (Line2D([], [], color=INK, linewidth=0.7), interval),
            (Patch(color=tint(total)), "pale: not significant"),
        ]
    return page.finish(caption, result, cell, legend)


def _scale_steps(panel: Axes, reach: NDArray[np.float64], scale: Scale, text_share: float) -> None:
    """Leave this share of the axis free on the right, for the numbers."""
    fit_axis(panel.xaxis, reach, linear_only(scale, "A waterfall"), room=0.04)
    low, high = panel.get_xlim()
    panel.set_xlim(low, low + (high - low) / (1 - min(text_share, 0.7)))
    set_ticks(panel.xaxis, partial(linear_ticks, bounds=(low, high)), tick_label)


def _draw_steps(panel: Axes, starts: NDArray[np.float64], steps: NDArray[np.float64], inks: Sequence[str]) -> None:
    places, ends = np.arange(len(steps)), starts + np.nan_to_num(steps)
    panel.axvline(0, color=INK, linewidth=0.6)
    panel.vlines(ends[:-1], places[:-1] - 0.3, places[1:] + 0.3, GREY, linewidth=0.4, zorder=0.9)
    panel.barh(places, np.nan_to_num(steps), 0.66, starts, color=inks)
    style: Style = {"ha": "right", "va": "center_baseline", "size": 7, "transform": panel.get_yaxis_transform()}
    for place, step in enumerate(steps):
        color = INK if abs(step) >= 0.5 else GREY
        panel.text(1, place, quantity(np.round(step), signed=True), color=color, in_layout=False, **style)
