"""The figure that a plot returns, and how it is saved and shown."""

import base64
import copy
import html
import io
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeAlias

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from numpy.typing import NDArray

from webmcp_stats.plot._drawing.style import SETTINGS, our_style

# A Chart, or the user's own Axes, Figure or SubFigure with a Chart's attributes added.
Drawing: TypeAlias = Any

_SAVE_OPTIONS: dict[str, dict[str, Any]] = {
    "pdf": {"metadata": {"CreationDate": None}},
    "svg": {"metadata": {"Date": None}},
    "png": {"pil_kwargs": {"compress_level": 3}},  # quicker than the default, and about as small for a chart
}
_LAYOUT_TABLES = ("GSUB", "GPOS", "GDEF", "MATH", "kern")
_NOTEBOOK_DPI = 130
_is_offscreen = ContextVar("is_offscreen", default=False)


class Chart(Figure):
    """A matplotlib Figure with a caption and its plotted values. Saving it twice gives the same bytes.

    Attributes
    ----------
    caption
        What the figure shows, in whole sentences.
    values
        The numbers that are drawn.
    cells
        A group number for each row of the result. When the figure is split into pages, each group stays on one page.
        None if the figure cannot be split.
    """

    caption: str
    values: pd.DataFrame
    cells: NDArray[np.intp] | None

    def __init__(self, width: float, height: float) -> None:
        super().__init__(figsize=(width, height))
        FigureCanvasAgg(self)
        self._page = self.bbox_inches  # savefig(bbox_inches="tight") temporarily replaces self.bbox_inches
        self._laid_out_for: object = None

    def lay_out(self) -> None:
        """Fit the panels to their labels. This is slow, so it is repeated only when a label or the size changes."""
        labels = [
            (panel.get_xlabel(), panel.get_ylabel(), panel.get_title("left"), panel.get_title("center"))
            for panel in self.axes
        ]
        content = (self._page.bounds, self.get_suptitle(), self.get_supxlabel(), self.get_supylabel(), labels)
        if content != self._laid_out_for and self.get_layout_engine() is None:
            self._laid_out_for = content
            ConstrainedLayoutEngine(w_pad=0.06, h_pad=0.05).execute(self)

    def draw(self, renderer: RendererBase) -> None:
        # Ticks are created during drawing, so they need our settings here. savefig has already applied its options.
        with matplotlib.rc_context(SETTINGS):
            self.lay_out()
            super().draw(renderer)

    def savefig(self, fname: Any, **options: Any) -> None:
        file_type = options.get("format") or Path(str(fname)).suffix[1:].lower()
        options = copy.deepcopy(_SAVE_OPTIONS.get(file_type, {})) | options  # matplotlib adds to them
        with our_style(), _without_layout_tables() if file_type == "pdf" else nullcontext():
            self.lay_out()
            super().savefig(fname, **options)

    def show(self, warn: bool = True) -> None:
        """Show the figure: inline with its caption in a notebook, or from a script in a window until it is closed."""
        from matplotlib import pyplot

        if _is_inline():
            display_once(self)
            return
        _register(self)
        if matplotlib.is_interactive():
            super().show(warn)
        else:
            pyplot.show()

    def _ipython_display_(self) -> None:
        display_once(self)

    def _repr_png_(self) -> bytes:
        return _png(self)


def hand_to_pyplot(chart: Chart) -> None:
    """Register a new figure with pyplot, so that ``plt.show()`` and notebooks show it, unless it is `offscreen`."""
    if not _is_offscreen.get():
        _register(chart)


@contextmanager
def offscreen() -> Iterator[None]:
    """Do not register new figures with pyplot. Such figures are only saved, so they never show and need no closing."""
    token = _is_offscreen.set(True)
    try:
        yield
    finally:
        _is_offscreen.reset(token)


def display_once(figure: Drawing) -> None:
    """Show a figure and its caption in a notebook. Then close the figure, so that it does not show a second time."""
    from IPython import display

    publish: Any = display.publish_display_data
    image = {"image/png": base64.b64encode(_png(figure)).decode(), "text/plain": repr(figure)}
    publish(image, {"image/png": {"alt": figure.caption}})
    # These classes stop Jupyter from typesetting the text between two dollar signs as mathematics.
    start = '<p class="tex2jax_ignore mathjax_ignore" style="max-width: 52em; font-size: 0.9em">'
    publish({"text/html": f"{start}{html.escape(figure.caption)}</p>", "text/plain": figure.caption})
    if figure.canvas.manager is not None and _is_inline():
        from matplotlib import pyplot

        pyplot.close(figure)


@contextmanager
def _without_layout_tables() -> Iterator[None]:
    """Embed fonts in a PDF without their layout tables. Viewers ignore those, and subsetting them is slow.

    matplotlib has no option for this, so we wrap fontTools' loader while the file is saved.
    """
    from fontTools import subset  # type: ignore[import-untyped]

    load_font = subset.load_font

    def load_without_them(*args: Any, **options: Any) -> Any:
        font = load_font(*args, **options)
        for tag in filter(font.has_key, _LAYOUT_TABLES):
            del font[tag]
        return font

    subset.load_font = load_without_them
    try:
        yield
    finally:
        subset.load_font = load_font


def _register(chart: Chart) -> None:
    from matplotlib import pyplot

    manager = chart.canvas.manager
    if manager is None or not pyplot.fignum_exists(manager.num):
        existing: Any = lambda **_: chart  # noqa: E731 (before matplotlib 3.11, pyplot takes only figures that it makes)
        pyplot.figure(FigureClass=existing)


def _is_inline() -> bool:
    return "inline" in matplotlib.get_backend()


def _png(figure: Figure) -> bytes:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=_NOTEBOOK_DPI)
    return image.getvalue()
