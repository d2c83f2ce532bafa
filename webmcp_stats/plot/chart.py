"""The figure that every plot returns, and the style that it is drawn in."""

import functools
import io
import textwrap
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Literal, ParamSpec, TypeAlias

import matplotlib.style
import pandas as pd
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import get_font_names
from matplotlib.layout_engine import ConstrainedLayoutEngine

from webmcp_stats.errors import OptionError

Options = ParamSpec("Options")
Style: TypeAlias = dict[str, Any]

TEXT_WIDTH = 6.5  # inches: the text block of a one-column paper, so figures print at their own size
COLUMN_WIDTH = 3.3  # one column of a two-column paper
SMALL_TEXT = 7.5
INK, GREY, RULE, BAND, ALERT = "#1a1a1a", "#666666", "#b5b5b5", "#f3f3f3", "#c2410c"
_COLORS = ("#5f5f5f", "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#000000")  # after Okabe and Ito
_MARKERS = ("o", "s", "^", "D", "v", "P", "<", ">")
_LINES = ("-", "--", "-.", ":")

# The bundled font has no Chinese, Japanese or Korean. These stand in for those characters, where installed.
_STAND_INS = ("Noto Sans CJK JP", "Hiragino Sans", "Microsoft YaHei", "Malgun Gothic", "Arial Unicode MS")

_STYLE: Any = {
    "font.family": ["DejaVu Sans", *(name for name in _STAND_INS if name in get_font_names())],
    "font.size": 8.5,
    "axes.titlesize": 8.5,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "xtick.labelsize": 8,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "legend.handletextpad": 0.3,
    "legend.columnspacing": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.axisbelow": True,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "grid.color": "#e3e3e3",
    "grid.linewidth": 0.5,
    "lines.linewidth": 1.2,
    "lines.markersize": 4.5,
    "text.color": INK,
    "text.parse_math": False,  # a label with dollar signs is text
    "text.hinting": "none",  # so that text is as wide at every resolution as when it was laid out
    "savefig.dpi": 200,
    "svg.hashsalt": "webmcp-stats",
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
}
_UNDATED = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}


def _style() -> AbstractContextManager[None]:
    return matplotlib.style.context(["default", _STYLE])


class Chart(Figure):
    """A matplotlib Figure with its `caption` and plotted `values`. Saving it twice gives the same bytes."""

    caption: str
    values: pd.DataFrame

    def draw(self, renderer: RendererBase) -> None:
        # Ticks are made while drawing, so they need the style then. Saving has set its own options already.
        with matplotlib.rc_context(_STYLE):
            super().draw(renderer)

    def savefig(self, fname: Any, **options: Any) -> None:
        file_type = options.get("format") or Path(str(fname)).suffix[1:].lower()
        if file_type in _UNDATED:
            options.setdefault("metadata", _UNDATED[file_type])
        with _style():
            super().savefig(fname, **options)

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png", dpi=130)
        return image.getvalue()


def new_chart(height: float, caption: str, values: pd.DataFrame, width: float = TEXT_WIDTH) -> Chart:
    """An empty figure that pyplot does not know of, so a notebook shows it once and nothing leaks."""
    chart = Chart(figsize=(width, height), layout="constrained")
    FigureCanvasAgg(chart)
    chart.caption, chart.values = caption, values
    return chart


def add_legend(
    chart: Chart, handles: Sequence[Any], entries: Sequence[str], side: Literal["upper", "lower"] = "upper"
) -> None:
    """A legend outside the panels, in as few lines as its entries fit in."""
    if not entries:
        return
    entries = [textwrap.fill(entry, 36) for entry in entries]
    inches = [0.33 + 0.06 * min(len(entry), 36) for entry in entries]
    width = chart.get_figwidth()
    columns = len(entries) if sum(inches) <= width else max(1, int(width / max(inches)))
    place: Any = f"outside {side} center"
    legend = chart.legend(handles, [" "] * len(entries), loc=place, ncols=columns, handlelength=1.4)
    for text, entry in zip(legend.get_texts(), entries, strict=True):
        text.set_text(entry)  # given as a label, an entry that starts with an underscore can be dropped
    chart.set_figheight(chart.get_figheight() + 0.17 * ((len(entries) - 1) // columns))


def settle(chart: Chart) -> None:
    """Lay the figure out once and keep it so. Marks can then be placed by their size on the page."""
    engine = chart.get_layout_engine()
    if isinstance(engine, ConstrainedLayoutEngine):
        engine.execute(chart)
        chart.set_layout_engine("none")


def styled(plot: Callable[Options, Chart]) -> Callable[Options, Chart]:
    """Run a plot function in our style, whatever the user's, and restore theirs afterwards."""

    @functools.wraps(plot)
    def draw(*args: Options.args, **kwargs: Options.kwargs) -> Chart:
        with _style():
            chart = plot(*args, **kwargs)
            settle(chart)
        return chart

    return draw


def series_style(position: int) -> Style:
    """Colour, marker and line of the nth series. They differ in shape, so they survive greyscale."""
    return {
        "color": _COLORS[position % len(_COLORS)],
        "marker": _MARKERS[position % len(_MARKERS)],
        "linestyle": _LINES[position % len(_LINES)],
    }


def require_result(result: pd.DataFrame, analysis: str, *columns: str) -> None:
    """Refuse a table that is empty or came from another analysis."""
    if not isinstance(result, pd.DataFrame) or not set(columns) <= set(result.columns):
        raise OptionError(f"This figure draws a result of ws.{analysis}, with columns {', '.join(columns)}.")
    if result.empty:
        raise OptionError(f"The result of ws.{analysis} has no rows, so there is nothing to draw.")
