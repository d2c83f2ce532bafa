"""The layout of most figures: a named row for each cell, with columns of text on the right."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.patches import Rectangle
from matplotlib.transforms import ScaledTranslation, Transform, blended_transform_factory
from numpy.typing import ArrayLike, NDArray

from webmcp_stats.plot._drawing.canvas import Page, check_count
from webmcp_stats.plot._drawing.label_fitting import most_lines, widest, width, wrap, wrap_all
from webmcp_stats.plot._drawing.style import ALERT, BAND, FONTS, INK, LINE_HEIGHT, SMALL_TEXT, Style

_COLUMN_GAP = 0.11
_STRIP_COLOR = "#ececec"


class TextColumn(NamedTuple):
    """A column of text beside the panels. Where there is no room for its heading, `phrase` (as in "p = {}") is used."""

    head: str
    cells: Sequence[str]
    phrase: str = "{}"


class Rows(NamedTuple):
    """The panels, and the `y` of each row in them. A row's marks lie within 0.5 of that."""

    panels: list[Axes]
    y: NDArray[np.float64]
    panel_width: float


def draw_rows(
    page: Page,
    names: Sequence[str],
    row_height: float,
    columns: Sequence[TextColumn] = (),
    *,
    panels: int = 1,
    least_panel_width: float = 1.25,
    alerts: ArrayLike = False,
    places: tuple[ArrayLike, ArrayLike] | None = None,
    subtitle: str = "",
    top_labels: float = 0.0,
) -> Rows:
    """Lay out rows from top to bottom. If a row's name does not fit beside the panels, put it in a strip above the row.

    Parameters
    ----------
    alerts
        True for each row whose text should be highlighted as a failure.
    places
        If a row has several texts: the row of each text, and its offset from the middle of that row.
    top_labels
        The height in inches of the axis labels, if the x axis is on top.
    """
    check_count(len(names))
    columns = [column for column in columns if any(column.cells)]
    alerts = np.broadcast_to(alerts, len(columns[0].cells) if columns else len(names))
    name_room = min(page.width - sum(map(_column_width, columns)) - panels * least_panel_width - 0.3, 0.42 * page.width)
    has_strips = name_room < min(widest(names), 1.1)
    remarks = [""] * len(names)
    if has_strips and places is None and columns:
        phrases = [[cell and column.phrase.format(cell) for cell in column.cells] for column in columns]
        remarks, columns = [", ".join(filter(None, row)) for row in zip(*phrases, strict=True)], []

    right = sum(map(_column_width, columns))
    if has_strips:
        left, row_height = 0.0, row_height if row_height > 0.3 else 0.8 * row_height
        names, is_bold = wrap_all(names, page.width - 0.2, bold=True), bool(alerts.any())
        remarks = [wrap(remark, page.width - 0.2, bold=is_bold) for remark in remarks]
        strips = (LINE_HEIGHT * _strip_lines(page, names, remarks, is_bold) + 0.03) / row_height
    else:
        names = wrap_all(names, name_room)
        left, strips = widest(names) + 0.05, np.zeros(len(names))
        row_height = max(row_height, LINE_HEIGHT * most_lines(names))

    page.sides = (left, right)
    page.head = top_labels or (LINE_HEIGHT * most_lines(column.head for column in columns) if columns else 0.0)
    subtitle = wrap(subtitle, page.width - left - right - 0.2, 3, size=8, bold=True)
    top = max(page.head, 0.05 + LINE_HEIGHT * most_lines([subtitle]) if subtitle else 0)
    top -= 0.35 if top_labels else 0  # no axis is drawn below, so reclaim its space
    rows = Rows(
        page.panels((1 + strips).sum() * row_height + top, panels, panels),
        np.cumsum(1 + strips) - 1 - strips[0],
        (page.width - left - right) / panels - 0.2,
    )
    for panel in rows.panels:
        panel.set_ylim(rows.y[-1] + 0.5, -0.5 - strips[0])
        panel.set_yticks([])
        panel.spines["left"].set_visible(False)
    rows.panels[0].set_title(subtitle, size=8, pad=4)

    tops, bottoms = (rows.y - 0.5 - strips, rows.y - 0.5) if has_strips else (rows.y[::2] - 0.5, rows.y[::2] + 0.5)
    bands = (tops, bottoms, _STRIP_COLOR if has_strips else BAND)
    for number, panel in enumerate(rows.panels):
        # A strip covers the marks, and the gap to the panel before.
        start = -0.5 if has_strips and number else 0
        _shade(panel, panel.get_yaxis_transform(), (start, 1), *bands, zorder=4 if has_strips else 0)
    if has_strips:
        _write_in_strips(rows, names, remarks, strips, alerts)
    else:
        rows.panels[0].set_yticks(rows.y, names, parse_math=False, family=FONTS)
        rows.panels[0].tick_params(axis="y", length=0, pad=4)
    if columns:
        y = rows.y if places is None else rows.y[np.asarray(places[0])] + np.asarray(places[1])
        _shade(rows.panels[-1], _beside(rows.panels[-1]), (0, right + 0.03), *bands, zorder=0)
        _write_columns(rows.panels[-1], columns, y, alerts)
    return rows


def _column_width(column: TextColumn) -> float:
    return max(width(column.head, bold=True), widest(column.cells)) + _COLUMN_GAP


def _beside(panel: Axes) -> Transform:
    """A transform whose x is in inches from the panel's right edge, and whose y is in rows."""
    fraction: Any = panel.transAxes
    inches = panel.figure.dpi_scale_trans + ScaledTranslation(1, 0, fraction)
    return blended_transform_factory(inches, panel.transData)


def _shade(
    panel: Axes,
    transform: Transform,
    across: tuple[float, float],
    tops: NDArray[np.float64],
    bottoms: NDArray[np.float64],
    color: str,
    zorder: float,
) -> None:
    left, right = across
    boxes = [[(left, top), (right, top), (right, end), (left, end)] for top, end in zip(tops, bottoms, strict=True)]
    style: Style = {"color": color, "linewidth": 0, "zorder": zorder, "clip_on": False, "in_layout": False}
    panel.add_collection(PolyCollection(boxes, transform=transform, **style), autolim=False)


def _write_columns(panel: Axes, columns: Sequence[TextColumn], y: NDArray[np.float64], alerts: ArrayLike) -> None:
    beside, top = _beside(panel), panel.get_ylim()[1]
    edges = np.cumsum([_column_width(column) for column in columns])
    style: Style = {"ha": "right", "size": SMALL_TEXT}
    for column, edge in zip(columns, edges, strict=True):
        above: Style = {"xycoords": beside, "xytext": (0, 3), "textcoords": "offset points"}
        panel.annotate(column.head, (edge, top), weight="bold", **above, **style)
        for place, cell, alert in zip(y, column.cells, np.asarray(alerts), strict=True):
            text = panel.text(edge, place, cell, transform=beside, va="center_baseline", **style)
            text.set(in_layout=False, color=ALERT if alert else INK)
    # Reserve the space with one invisible box, which is much faster than letting the layout measure every text.
    panel.add_artist(Rectangle((0, top), edges[-1] + 0.03, 0.1, transform=beside, fill=False, lw=0, clip_on=False))


def _strip_lines(page: Page, names: Sequence[str], remarks: Sequence[str], is_bold: bool) -> NDArray[np.intp]:
    """Count the lines of text in each strip. Remarks go below the names unless they all fit beside the names."""
    pairs = list(zip(names, remarks, strict=True))
    needed = max(width(name, bold=True) + width(remark, bold=is_bold) for name, remark in pairs) + 0.3
    is_stacked = any(remarks) and (needed > page.width or page.may_shrink)
    return np.array([most_lines(["\n".join(pair)] if is_stacked else pair) for pair in pairs])


def _write_in_strips(
    rows: Rows, names: Sequence[str], remarks: Sequence[str], strips: NDArray[np.float64], alerts: ArrayLike
) -> None:
    """Write each name at the top left of its strip, and its remark at the bottom right."""
    host = rows.panels[-1]  # this panel is drawn last, so no other panel covers its text
    first, last = rows.panels[0].get_yaxis_transform(), host.get_yaxis_transform()
    style: Style = {"size": SMALL_TEXT, "zorder": 5, "in_layout": False, "textcoords": "offset points"}
    for y, strip, name, remark, alert in zip(rows.y - 0.5, strips, names, remarks, np.asarray(alerts), strict=False):
        stress: Style = {"color": ALERT, "weight": "bold"} if alert else {}
        host.annotate(name, (0, y - strip), (3, -2.2), first, va="top", weight="bold", **style)
        host.annotate(remark, (1, y), (-3, 2.2), last, va="bottom", ha="right", **stress, **style)
