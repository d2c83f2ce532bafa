"""Name the points of a scatter plot so that no name covers a point or another name."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, islice
from typing import TypeAlias

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.collections import LineCollection
from matplotlib.path import Path
from numpy.typing import ArrayLike, NDArray

from webmcp_stats.plot._drawing.label_fitting import most_lines, width
from webmcp_stats.plot._drawing.style import INK, LINE_HEIGHT, SMALL_TEXT, Style

Inches: TypeAlias = NDArray[np.float64]

_POINT_RADIUS, _LINE_RADIUS, _PADDING, _NEAREST = 0.045, 0.005, 0.02, 0.06
_DIRECTIONS = np.array(
    [(1, -1), (-1, 1), (1, 1), (-1, -1), (1, 0), (-1, 0), (0, 1), (0, -1), (0.7, 1), (-0.7, 1), (0.7, -1), (-0.7, -1)]
)
_MOST_SPOTS_TRIED = 12  # when avoiding a leader line that crosses a name; a very long line would be worse
_DISTANCES = np.arange(_NEAREST, 3, 0.08)


class PointNames(Artist):
    """Places each name at the nearest free spot, with a leader line if that spot is far from the point.

    Names are placed every time the panel is drawn, because its size may have changed. `points` lists all points,
    starting with the named ones. Names also avoid the `lines`, each of which is a list of vertices.
    """

    zorder = -1  # so that the names are placed before they are drawn

    def __init__(self, panel: Axes, points: ArrayLike, names: Sequence[str], lines: Sequence[ArrayLike]) -> None:
        super().__init__()
        self._panel, self._points, self._lines = panel, np.asarray(points, float), lines
        style: Style = {"size": SMALL_TEXT, "ha": "center", "va": "center", "transform": panel.transAxes}
        self._texts = [panel.text(0.5, 0.5, name, in_layout=False, zorder=4, **style) for name in names]
        self._leaders = LineCollection([], colors=INK, linewidths=0.4, transform=panel.transAxes)
        panel.add_collection(self._leaders, autolim=False)
        self.set_in_layout(False)
        panel.add_artist(self)

    def draw(self, renderer: RendererBase) -> None:
        panel = self._panel
        size = np.array(panel.bbox.size) / panel.figure.dpi
        to_fraction = panel.transData - panel.transAxes
        points = to_fraction.transform(self._points) * size
        on_lines = [Path(to_fraction.transform(line) * size).interpolated(50).vertices for line in self._lines]
        taken = np.vstack([_boxes(points, _POINT_RADIUS), *(_boxes(line, _LINE_RADIUS) for line in on_lines)])
        named = np.zeros((0, 4))

        leaders = []
        for point, text in zip(points, self._texts, strict=False):
            name = text.get_text()
            half = np.array([width(name) + _PADDING, 0.9 * LINE_HEIGHT * most_lines([name])]) / 2 + _PADDING / 2
            # A name that is close to another point would seem to belong to that point.
            others = _boxes(points[np.hypot(*(points - point).T) > 3 * _POINT_RADIUS], 2 * _POINT_RADIUS)
            spots = partial(_free_spots, point, half, np.vstack([taken, named, others]), size)
            is_clear = (
                each
                for each in islice(spots(), _MOST_SPOTS_TRIED)
                if not _overlaps(_leader(point, each, half), 0, named).any()
            )
            spot = next(chain(is_clear, spots()), None)
            text.set_visible(spot is not None)
            if spot is not None:
                text.set_position(tuple(spot / size))
                leader = _leader(point, spot, half)
                named = np.vstack([named, _boxes([spot], half)])
                if np.hypot(*(leader[-1] - point)) > 1.5 * _NEAREST:
                    leaders.append(leader[[0, -1]] / size)
                    taken = np.vstack([taken, _boxes(leader, _LINE_RADIUS)])
        self._leaders.set_segments(leaders)


def _boxes(middles: ArrayLike, half: ArrayLike) -> Inches:
    """Make boxes as rows of (centre x, centre y, half width, half height)."""
    return np.hstack([middles, np.broadcast_to(half, np.shape(middles))])


def _overlaps(middles: Inches, half: Inches | float, boxes: Inches) -> NDArray[np.bool_]:
    """For each centre in `middles`, whether a box with this half size would overlap any of `boxes`."""
    reach = boxes[:, 2:] + half
    # One axis at a time, because NumPy is slow along a last dimension of two.
    across, down = (np.abs(middles[:, [axis]] - boxes[:, axis]) < reach[:, axis] for axis in (0, 1))
    return np.asarray((across & down).any(axis=1))


def _leader(point: Inches, spot: Inches, half: Inches) -> Inches:
    """Sample the line from a point to the nearest edge of its name."""
    return np.linspace(point, np.clip(point, spot - half, spot + half), 30)


def _free_spots(point: Inches, half: Inches, boxes: Inches, size: Inches) -> Iterator[Inches]:
    """Yield the centres, nearest first, where a box with this half size fits in the panel without overlap."""
    rings = point + _DIRECTIONS * (half + _DISTANCES[:, None, None] / np.hypot(*_DIRECTIONS.T)[:, None])
    for spots, is_inside in zip(rings, ((rings >= half) & (rings <= size - half)).all(axis=2), strict=True):
        yield from spots[is_inside & ~_overlaps(spots, half, boxes)]
