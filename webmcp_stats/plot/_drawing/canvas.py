"""The area that a plot draws in: a new figure, or the user's Axes, Figure or SubFigure."""

from collections.abc import Sequence
from functools import partial
from typing import Any, TypeAlias, Unpack, get_args

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure, FigureBase
from matplotlib.transforms import ScaledTranslation
from numpy.typing import ArrayLike

from webmcp_stats.errors import OptionError, check_choice
from webmcp_stats.plot._drawing.chart import Chart, Drawing, display_once
from webmcp_stats.plot._drawing.label_fitting import most_lines, widest, wrap, wrap_all
from webmcp_stats.plot._drawing.palette import Palette
from webmcp_stats.plot._drawing.plot_options import Options
from webmcp_stats.plot._drawing.scales import Scale
from webmcp_stats.plot._drawing.style import COLUMN_WIDTH, FONTS, INK, LINE_HEIGHT, SMALL_TEXT, TEXT, TEXT_WIDTH

Legend: TypeAlias = list[tuple[Artist, str]]

MOST_ROWS = 200
AXIS_ROOM = 0.55  # inches, for an axis's ticks and its label
_LEAST_WIDE_PAGE = 5.0
_LEGEND_HANDLE = 0.34  # inches, with the spaces around it


class Page:
    """Holds the options that all plots share, makes a plot's panels, and adds the title and the legend around them.

    Attributes
    ----------
    width
        The width of the plot in inches, including its labels.
    may_shrink
        Whether the labels of the user's other Axes can take some of that width.
    sides
        The widths in inches of the labels to the left and to the right of the panels.
    head
        The height in inches of the column headings above the panels.
    """

    def __init__(self, **options: Unpack[Options]) -> None:
        ax, figure, narrow = options["ax"], options["figure"], options["narrow"]
        check_choice("scale", options["scale"], get_args(Scale))
        if not isinstance(ax, Axes | None) or not isinstance(figure, FigureBase | None) or (ax and figure):
            raise OptionError("Give either one matplotlib Axes as `ax`, or a Figure or SubFigure as `figure`.")
        self.labels, self.colors, self.scale = options["labels"], options["colors"], options["scale"]
        self.palette = Palette(self.colors, self.labels)
        self._title, self._ax = options["title"], ax
        self._target: Drawing = ax or figure
        self._is_ours = self._target is None
        self.width = (COLUMN_WIDTH if narrow else TEXT_WIDTH) if self._is_ours else _width_of(self._target)
        self.is_narrow = narrow or self.width < _LEAST_WIDE_PAGE
        self.may_shrink = ax is not None
        self.sides, self.head = (AXIS_ROOM, 0.0), 0.0

    def limit_width(self, inches: float) -> None:
        """Keep a new figure from being wider than its content needs."""
        if self._is_ours:
            self.width = min(self.width, max(inches, COLUMN_WIDTH))

    def panels(self, height: float, count: int = 1, columns: int = 1) -> list[Axes]:
        """Create empty panels in reading order. `height` is their total height in inches, if the figure is new."""
        if self._ax is not None and count > 1:
            raise OptionError(
                f"This figure has {count} panels, so it does not fit in one Axes. "
                "Give a Figure or a SubFigure as `figure`, or select fewer rows."
            )
        if self._is_ours:
            self._target = Chart(self.width, height + AXIS_ROOM)
        if self._ax is None:
            grid = self._target.add_gridspec(-(-count // columns), columns)
            panels = [self._target.add_subplot(grid[divmod(number, columns)]) for number in range(count)]
        else:
            panels = [self._ax]
        for panel in panels:
            _restyle(panel)
        return panels

    def columns(self, panels: int, least_width: float = 1.35, left: float = AXIS_ROOM) -> int:
        """The number of panels to place side by side."""
        return int(np.clip((self.width - left) // least_width, 1, 2 if panels == 4 else min(panels, 3)))

    def grid(
        self, titles: Sequence[str], columns: int, height: float = 0.0, left: float = AXIS_ROOM, below: float = 0.0
    ) -> list[Axes]:
        """Create a grid with one panel for each title. Each is `height` inches high, or by default suits their number.

        `left` is the space for labels beside the grid, and `below` is any extra space for labels under it.
        """
        check_count(len(titles))
        height = height or (2.3 if len(titles) == 1 else 1.5 if len(titles) <= 4 else 1.1)
        titles = wrap_all(titles, (self.width - left) / columns - 0.25, size=8, bold=True)
        title_height = 0.1 + LINE_HEIGHT * most_lines(titles) if any(titles) else 0
        panels = self.panels(-(-len(titles) // columns) * (height + title_height) + below, len(titles), columns)
        for panel, title in zip(panels, titles, strict=True):
            panel.set_title(title, size=8, pad=4)
        self.sides = (left, 0.0)
        return panels

    def finish(self, caption: str, values: pd.DataFrame, cells: ArrayLike | None, legend: Legend) -> Drawing:
        """Add the title and the legend, and lay the figure out. After this, the panels have their final size."""
        drawing = self._target
        added = self._add_title() + self._add_legend(legend)
        drawing.caption, drawing.values = caption, values
        drawing.cells = None if cells is None else np.asarray(cells)
        if self._is_ours:
            drawing.set_figheight(drawing.get_figheight() + added)
            drawing.lay_out()
            return drawing
        root = drawing.figure.figure
        if root.get_layout_engine() is None:  # without a layout engine, long names would be cut off
            root.set_layout_engine("constrained")
        root.get_layout_engine().execute(root)
        if isinstance(drawing, Figure):  # otherwise a notebook shows it twice when it ends a cell
            vars(drawing)["_ipython_display_"] = partial(display_once, drawing)
        return drawing

    def _add_title(self) -> float:
        if not self._title:
            return 0.0
        if self._ax is None:
            title = wrap(self._title, self.width - 0.2, 4, size=9.5, bold=True)
            self._target.suptitle(title)
        else:
            title = wrap(self._title, self.width - self.sides[0] - 0.2, 4, size=TEXT, bold=True)
            self._ax.set_title(f"{title}\n{self._ax.get_title('left')}".strip(), pad=5 + 72 * self.head)
        return 0.1 + 0.16 * most_lines([title])

    def _add_legend(self, legend: Legend) -> float:
        """Put the legend below the panels, using as few lines as possible, and return its height in inches."""
        if not legend:
            return 0.0
        room = self.width - 0.25
        entries = wrap_all([entry for _, entry in legend], min(room, TEXT_WIDTH / 2 - 0.15) - _LEGEND_HANDLE)
        for count in range(min(len(entries), 8), 0, -1):
            columns = np.array_split(np.array(entries, object), count)
            if sum(widest(column) + _LEGEND_HANDLE for column in columns) <= room:
                break
        place: dict[str, Any] = {"loc": "outside lower center"}
        if self._ax is not None:
            below = 0.1 + LINE_HEIGHT * (2 + most_lines([self._ax.get_xlabel()]))
            shift = ScaledTranslation((self.sides[1] - self.sides[0]) / 2, 0.1 - below, self._ax.figure.dpi_scale_trans)
            place = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "bbox_transform": self._ax.transAxes + shift}
        box = self._target.legend([handle for handle, _ in legend], [" "] * len(legend), ncols=count, **place)
        for text, entry in zip(box.get_texts(), entries, strict=True):
            text.set_text(entry)  # matplotlib can drop a label that starts with an underscore, so set it afterwards
        return float(box.get_window_extent().height / box.figure.dpi) + 0.1


def label_grid(panels: Sequence[Axes], columns: int, x_label: str, y_label: str) -> None:
    """Label the axes of a grid: the x axis below each column, and the y axis once on the left."""
    for panel in panels[-columns:]:
        panel.set_xlabel(x_label)
    if len(panels) <= columns:
        panels[0].set_ylabel(y_label)
    else:
        panels[0].figure.supylabel(y_label)


def check_count(cells: int) -> None:
    if cells > MOST_ROWS:
        raise OptionError(
            f"This figure would have {cells:,} cells, but at most {MOST_ROWS} are legible. "
            "Select rows of the result first, or group by fewer columns."
        )


def _width_of(target: Drawing) -> float:
    """The width in inches of a figure, or of the grid columns that an Axes occupies."""
    place = target.get_subplotspec() if isinstance(target, Axes) else None
    if place is None or place.get_topmost_subplotspec() != place:
        return float(target.bbox.width / target.figure.dpi)
    ratios = np.array(place.get_gridspec().get_width_ratios())
    return float(ratios[place.colspan].sum() / ratios.sum() * target.figure.bbox.width / target.figure.dpi)


def _restyle(panel: Axes) -> None:
    """Apply our style directly to the panel, because the user's own Axes was created with the user's style."""
    panel.spines[["top", "right"]].set_visible(False)
    panel.spines[:].set_linewidth(0.6)
    panel.set_axisbelow(True)
    panel.tick_params(labelsize=SMALL_TEXT, labelfontfamily=FONTS, width=0.6, length=3, pad=2.5)
    for axis in (panel.xaxis, panel.yaxis):
        axis.label.set(size=8, family=FONTS, parse_math=False)
        axis.labelpad = 3
    panel.set_title("", parse_math=False, family=FONTS, color=INK)
