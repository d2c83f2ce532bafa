"""Axes that the figures share: a labelled row per cell, and a readable scale of values."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator
from numpy.typing import ArrayLike

from webmcp_stats.errors import OptionError
from webmcp_stats.plot.chart import BAND, COLUMN_WIDTH, SMALL_TEXT, TEXT_WIDTH, Chart, Style, new_chart
from webmcp_stats.render.numbers import Labels, compact, heading, label

MOST_ROWS = 200
_LABEL_WIDTH, _LABEL_LINES = 28, 3
_SPAN_THAT_NEEDS_LOG = 5


def wrap(text: str, width: int = _LABEL_WIDTH, lines: int = _LABEL_LINES) -> str:
    """Break a label into lines. One that is too long loses its middle, since names often differ at the end."""
    wrapped = textwrap.wrap(text, width) or [""]
    if len(wrapped) > lines:
        wrapped = [*wrapped[: lines - 1], "…" + text[-(width - 1) :]]
    return "\n".join(wrapped)


def cell_names(result: pd.DataFrame, by: Sequence[str], labels: Labels, with_metric: bool = False) -> list[str]:
    """A name for each row of a result, such as "extract · Haiku", and its metric if asked and there are several."""
    parts = [[label(value, labels) for value in result[name]] for name in by]
    if with_metric and result["metric"].nunique() > 1:
        parts.append([heading(metric, labels) for metric in result["metric"]])
    return [" · ".join(row) for row in zip(*parts, strict=True)] or ["all runs"] * len(result)


def rows_height(names: Sequence[str], row_height: float) -> float:
    """The inches that these rows need, given how far their labels wrap."""
    check_count(names)
    most_lines = max(wrap(name).count("\n") + 1 for name in names)
    return len(names) * max(row_height, 0.14 * most_lines + 0.05)


def draw_rows(panels: Sequence[Axes], names: Sequence[str]) -> None:
    """Lay out banded rows at y = 0, 1, ... from the top, named beside the first panel."""
    for panel in panels:
        panel.set_ylim(len(names) - 0.5, -0.5)
        panel.set_yticks([])
        panel.spines["left"].set_visible(False)
        for row in range(0, len(names), 2):
            panel.axhspan(row - 0.5, row + 0.5, color=BAND, linewidth=0, zorder=0)
    panels[0].set_yticks(range(len(names)), [wrap(name) for name in names])
    panels[0].tick_params(axis="y", length=0)


def text_width(columns: Mapping[str, Sequence[str]]) -> float:
    """Roughly the inches that these headed columns of text take."""
    return sum(_column_width(title, cells) for title, cells in columns.items())


def _column_width(title: str, cells: Sequence[str]) -> float:
    def longest(texts: Sequence[str], weight: str) -> float:
        font = FontProperties(size=SMALL_TEXT, weight=weight)
        lines = sorted((line for text in texts for line in text.split("\n")), key=len)[-5:]
        return max(text_to_path.get_text_width_height_descent(line, font, ismath=False)[0] for line in lines)

    return max(longest([title], "bold"), longest(cells, "normal")) / 72 + 0.11


def draw_text_columns(panel: Axes, columns: Mapping[str, Sequence[str]], places: ArrayLike | None = None) -> None:
    """Fill a panel of rows with right-aligned, headed columns of text."""
    panel.set_xticks([])
    panel.spines["bottom"].set_visible(False)
    panel.set_xlim(0, text_width(columns) + 0.03)
    edge = 0.0
    for title, cells in columns.items():
        edge += _column_width(title, cells)
        style: Style = {"ha": "right", "size": SMALL_TEXT, "in_layout": False}
        panel.annotate(
            title,
            (edge, panel.get_ylim()[1]),
            (0, 3),
            textcoords="offset points",
            weight="bold",
            annotation_clip=False,
            **style,
        )
        for place, cell in zip(range(len(cells)) if places is None else np.asarray(places), cells, strict=True):
            panel.text(edge, place, cell, va="center_baseline", **style)
    panel.set_title(
        "\n" * max(title.count("\n") for title in columns) + " ", size=SMALL_TEXT, pad=2
    )  # room for the heads


def panel_grid(
    names: Sequence[str], caption: str, values: pd.DataFrame, most_columns: int = 3, narrow: bool = False
) -> tuple[Chart, list[Axes]]:
    """A figure with a titled panel for each name."""
    check_count(names)
    columns = min(most_columns, len(names))
    rows, titles = -(-len(names) // columns), [wrap(name, (40 if narrow else 78) // most_columns) for name in names]
    panel_height = (1.15 if rows > 1 else 1.7) + 0.14 * max(title.count("\n") for title in titles)
    width = COLUMN_WIDTH if narrow else max(COLUMN_WIDTH, TEXT_WIDTH * columns / most_columns)
    chart = new_chart(0.6 + rows * panel_height, caption, values, width)
    grid = chart.add_gridspec(rows, columns)
    panels = [chart.add_subplot(grid[divmod(position, columns)]) for position in range(len(names))]
    for panel, title in zip(panels, titles, strict=True):
        panel.set_title(title, size=8, y=1)
    return chart, panels


def check_count(names: Sequence[str]) -> None:
    if len(names) > MOST_ROWS:
        raise OptionError(
            f"A figure of {len(names):,} cells cannot be read; the limit is {MOST_ROWS}. "
            "Select rows of the result first, or group by fewer columns."
        )


def scale_values(panel: Axes, values: ArrayLike, title: str, along: Literal["x", "y"] = "x") -> None:
    """Fit an axis to the values: logarithmic where they are positive and span widely, else linear."""
    known = np.asarray(values, float).ravel()
    known = known[np.isfinite(known)]
    low, high = (known.min(), known.max()) if known.size else (0.0, 1.0)
    axis = panel.xaxis if along == "x" else panel.yaxis
    if low > 0 and high / low >= _SPAN_THAT_NEEDS_LOG:
        decades = np.log10(high / low)
        room = (high / low) ** 0.08
        panel.set(**{f"{along}scale": "log", f"{along}lim": (low / room, high * room)})
        steps = (1, 2, 5) if decades < 1.5 else (1, 3) if decades < 2.5 else (1,)
        axis.set_major_locator(LogLocator(subs=steps, numticks=6))
        title += ", log scale"
    else:
        room = 0.08 * ((high - low) or abs(high) or 1)
        panel.set(**{f"{along}lim": (low - room, high + room)})
        whole = bool((known == known.round()).all())
        axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10], integer=whole, min_n_ticks=1))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda value, _: compact(value)))
    axis.set_label_text(title)
