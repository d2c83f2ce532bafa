"""Draw individual runs as dots that do not hide each other."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from numpy.typing import NDArray

from webmcp_stats.plot._drawing.canvas import Legend
from webmcp_stats.plot._drawing.label_fitting import width
from webmcp_stats.plot._drawing.style import ALERT, GREY, Style

RUNS_CAPTION = "Each dot is one run. Dots that would overlap are stacked."
_DOT_POINTS = 3.0
_COUNT_SIZE = 6
_MOST_STACKS_COUNTED = 6
_FAILED: Style = {"marker": "x", "linestyle": "none", "markersize": 3.5, "markeredgewidth": 0.8}
_RARE_FAILURE: Style = _FAILED | {"color": ALERT, "markersize": 4.5, "markeredgewidth": 1.2}


def failed_legend(runs: pd.DataFrame | None) -> Legend:
    if runs is None or not runs["failed"].any():
        return []
    return [(Line2D([], [], **_RARE_FAILURE if runs["stands_out"].any() else _FAILED | {"color": GREY}), "failed run")]


def draw_runs(panel: Axes, runs: pd.DataFrame, styles: Sequence[Style], room: float, along: str = "x") -> None:
    """Draw runs as dots. Call this after the layout, because stacking depends on the panel's size.

    Each run has a `value`, a position `place` on the other axis, and an index `style` into `styles`. Every dot is at
    its exact value. Overlapping dots are stacked within `room`, which is in the units of `place`. A stack that is too
    tall for that room is labelled with its count.
    """
    if runs.empty:
        return
    runs = runs.sort_values(["place", "value"], kind="stable")
    value, place, failed = (runs[name].to_numpy() for name in ("value", "place", "failed"))
    order = slice(None, None, 1 if along == "x" else -1)

    def in_points(places: NDArray[np.float64]) -> NDArray[np.float64]:
        pixels = panel.transData.transform(np.column_stack([value, places][order]))[:, order]
        return np.asarray(pixels * 72 / panel.figure.dpi)

    points = in_points(place)[:, 0]
    points_per_place = abs(in_points(place + 1)[0, 1] - in_points(place)[0, 1])
    offset, is_small = np.zeros(len(runs)), np.zeros(len(runs), bool)
    for group in np.split(np.arange(len(runs)), np.flatnonzero(np.diff(place)) + 1):
        heights = _stack_heights(points[group])
        level = np.concatenate([np.arange(height) - (height - 1) / 2 for height in heights])
        step = min(_DOT_POINTS, max(0, room * points_per_place - _DOT_POINTS) / max(1, heights.max() - 1))
        offset[group], is_small[group] = level * step, step < 0.8 * _DOT_POINTS
        if is_small[group[0]] and len(heights) <= _MOST_STACKS_COUNTED and along == "x":
            _count_stacks(panel, value[group], points[group], place[group[0]], heights)

    # Rows of one arm share a style, and drawing them together is quicker.
    used, style_of_run = np.unique(runs["style"], return_inverse=True)
    same_style = np.array([styles.index(styles[number]) for number in used])[style_of_run]
    kinds = np.column_stack([failed, same_style, is_small])
    spots = np.column_stack([kinds, place, points.round(), offset.round()])
    visible = np.sort(np.unique(spots, axis=0, return_index=True)[1])  # a dot that another one covers is not drawn
    for kind in np.unique(kinds, axis=0):
        dots = visible[(kinds[visible] == kind).all(axis=1)]
        first = dots[0]
        style = _dot_style(styles[same_style[first]], failed[first], is_small[first])
        if failed[first] and runs["stands_out"].any():
            style = _RARE_FAILURE | {"zorder": 3.5}
        panel.plot(*[value[dots], (place + offset / points_per_place)[dots]][order], **style)


def _dot_style(arm: Style, is_failed: bool, is_small: bool) -> Style:
    style: Style = arm | {"linestyle": "none", "markersize": _DOT_POINTS, "markeredgewidth": 0.6, "zorder": 3}
    if is_failed:
        style |= _FAILED
    if is_small:  # draw crowded dots behind the tick that marks the estimate
        return style | {"markersize": 0.65 * style["markersize"], "markeredgewidth": 0.4, "zorder": 1.5}
    if is_failed or "markerfacecolor" in style:
        return style
    # A white edge separates the dots of a stack. Pointed markers look smaller than round ones, so enlarge them.
    size = (1.15 if style["marker"] in "osD" else 1.45) * _DOT_POINTS
    return style | {"markersize": size, "markeredgecolor": "white", "markeredgewidth": 0.4}


def _stack_heights(points: NDArray[np.float64]) -> NDArray[np.intp]:
    """Group sorted positions into stacks that are at most one dot wide, and return the size of each stack."""
    starts = [0]
    while (start := int(np.searchsorted(points, points[starts[-1]] + _DOT_POINTS))) < len(points):
        starts.append(start)
    return np.diff([*starts, len(points)])


def _count_stacks(
    panel: Axes, values: NDArray[np.float64], points: NDArray[np.float64], place: float, heights: NDArray[np.intp]
) -> None:
    """Write the count beside each tall stack: on its right if there is room, and otherwise on its left."""
    left, right = panel.bbox.intervalx * 72 / panel.figure.dpi
    for height, end in zip(heights, np.cumsum(heights), strict=True):
        text, start = f"×{height:,}", end - height
        needed = 72 * width(text, _COUNT_SIZE) + 5
        style: Style = {"va": "bottom", "size": _COUNT_SIZE, "color": GREY, "in_layout": False}
        if height > 2 and (points[end] if end < len(points) else right) - points[end - 1] > needed:
            panel.annotate(text, (values[end - 1], place), (2.5, 0), textcoords="offset points", **style)
        elif height > 2 and points[start] - (points[start - 1] + 2 * needed if start else left) > needed:
            panel.annotate(text, (values[start], place), (-2.5, 0), textcoords="offset points", ha="right", **style)
