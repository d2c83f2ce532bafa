"""Rows for one column of a two-column paper: each is named in a strip above it, and so has the whole width."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from matplotlib.transforms import blended_transform_factory
from numpy.typing import ArrayLike

from webmcp_stats.plot.axes import check_count, text_width, wrap
from webmcp_stats.plot.chart import ALERT, COLUMN_WIDTH, INK, SMALL_TEXT, Style

_LETTERS = 40
_STRIP_COLOR = "#ececec"
_EDGE = 0.49  # a row's marks lie within this of its number, and the strips take up what is between


class HeadedRows:
    """A remark stands to the right of its row's name, or below it where any lacks room."""

    def __init__(self, names: Sequence[str], row_height: float, remarks: Sequence[str] = ()) -> None:
        check_count(names)
        self._names = [wrap(name, _LETTERS) for name in names]
        self._remarks = [wrap(remark, _LETTERS + 18) for remark in remarks] or [""] * len(names)
        pairs = list(zip(self._names, self._remarks, strict=True))
        self._is_stacked = bool(remarks) and any(
            text_width({name: [""]}) + text_width({remark: [""]}) > COLUMN_WIDTH - 0.05 for name, remark in pairs
        )
        lines = [[text.count("\n") + 1 for text in pair] for pair in pairs]
        strip = 0.125 * max(map(sum if self._is_stacked else max, lines)) + 0.04
        self.height = len(names) * (strip + row_height)
        self._strip_share = strip / (strip + row_height)

    def draw(self, panels: Sequence[Axes], alerts: ArrayLike = False) -> None:
        """Lay out rows at y = 0, 1, ... from the top."""
        rows = np.arange(len(self._names) + 2) - 1.0
        data = np.column_stack([rows - _EDGE, rows + _EDGE]).ravel()
        page = np.column_stack([rows + self._strip_share, rows + 1]).ravel()
        for panel in panels:
            panel.set_yscale(
                "function", functions=(lambda y: np.interp(y, data, page), lambda y: np.interp(y, page, data))
            )
            panel.set_ylim(len(self._names) - 1 + _EDGE, _EDGE - 1)
            panel.set_yticks([])
            panel.spines["left"].set_visible(False)
        chart = panels[0].figure
        across: Style = {"transform": blended_transform_factory(chart.transSubfigure, panels[0].transData)}
        text: Style = {"size": SMALL_TEXT, **across}
        alerts = np.broadcast_to(alerts, len(self._names)).tolist()
        for row, (name, remark, alert) in enumerate(zip(self._names, self._remarks, alerts, strict=True)):
            chart.add_artist(Rectangle((0, row - 1 + _EDGE), 1, 1 - 2 * _EDGE, color=_STRIP_COLOR, lw=0, **across))
            top, bottom = row - 0.5 - 0.85 * (0.5 - _EDGE), row - 0.5 + 0.85 * (0.5 - _EDGE)
            places = ((top, "top"), (bottom, "bottom")) if self._is_stacked else ((row - 0.5, "center"),) * 2
            chart.text(0.015, places[0][0], name, va=places[0][1], weight="bold", **text)
            stress: Style = {"color": ALERT, "weight": "bold"} if alert else {"color": INK}
            chart.text(0.985, places[1][0], remark, va=places[1][1], ha="right", **stress, **text)
