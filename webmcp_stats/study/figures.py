"""A study's figures: one colour for each arm, and files that each fit a page. Only drawing imports matplotlib."""

import hashlib
import inspect
import io
import json
import math
from collections.abc import Callable, Mapping
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from webmcp_stats.api.dataset import Dataset
from webmcp_stats.dataset.selection import as_values
from webmcp_stats.render.table import table
from webmcp_stats.results.rounding import Labels
from webmcp_stats.study.previous_build import PreviousBuild
from webmcp_stats.study.primary import primary_table
from webmcp_stats.study.result_rows import in_order
from webmcp_stats.study.spec import Call, FigureKeys, Spec

if TYPE_CHECKING:
    from webmcp_stats.plot._drawing.chart import Chart

NARROW = "narrow.svg"  # the extension of the drawing that the report shows on a phone

_WIDEST_ON_A_PHONE = 3.6  # inches
_PAGE_HEIGHT = 8.0
_HEIGHT_OF_LEGEND_AND_AXIS = 1.5


class FigurePage(NamedTuple):
    """A figure, or one page of it.

    `stem` names its files, `images` has its bytes by file extension, and `values` is the CSV file of what it plots.
    `fingerprint` is a hash of everything else that affects how it looks. `draw_narrow` makes the SVG for phones,
    which is slow and needed only if the report has room for it. It is None if the figure is already narrow.
    """

    stem: str
    caption: str
    width_inches: float
    images: dict[str, bytes]
    draw_narrow: Callable[[], bytes] | None
    values: bytes
    fingerprint: str


def study_colors(spec: Spec, data: Dataset) -> dict[str, str]:
    """The arms are the conditions, and the values of any other `on` column. The primary table's come first."""
    from webmcp_stats.plot._drawing.palette import arm_colors

    calls = [spec.tables[name] for name in sorted(spec.tables, key=lambda name: name != primary_table(spec))]
    compared = [call.options.get(role) for call in calls[:1] for role in ("baseline", "treatment")]
    first = [arm for arms in compared if arms is not None for arm in as_values(arms)]
    columns = dict.fromkeys([*(call.options["on"] for call in calls if "on" in call.options), "condition"])
    runs = data.read("runs", [column for column in columns if column in data.columns("runs")])
    varying = [str(column) for column in runs if runs[column].nunique() > 1]
    arms = [arm for column in varying for arm in in_order(runs[column].unique(), spec.order.get(column, ()))]
    return arm_colors([*first, *arms], spec.colors)


def draw_figure(
    call: Call[FigureKeys], data: Dataset, labels: Labels, colors: Mapping[str, str], rows: pd.DataFrame, **changes: Any
) -> "Chart":
    """Draw these rows of a figure's table. `changes` replace the figure's own options."""
    given = {"data": data} if "data" in inspect.signature(call.function).parameters else {}
    own_colors = call.options["colors"] or {}
    all_colors = {**colors, **own_colors} if isinstance(own_colors, Mapping) else own_colors
    options = call.options | {"colors": all_colors or None} | changes
    with call.place.blamed():
        chart: Chart = call.function(rows, **given, labels=labels, **options)
    chart.caption = " ".join(filter(None, [call.own.caption, chart.caption]))
    return chart


def figure_pages(
    name: str, rows: pd.DataFrame, draw: Callable[..., "Chart"], settings: object, previous: PreviousBuild
) -> list[FigurePage]:
    """Make the files of a figure, reusing the previous build's images where they are still correct.

    `draw` makes the figure of some rows. `settings` is everything besides the plotted values that affects its look.
    """
    from webmcp_stats.plot._drawing.chart import offscreen

    pages = []
    with offscreen():
        parts = _paginate(rows, draw)
        for number, (part, chart) in enumerate(parts, 1):
            stem = name if number == 1 else f"{name}+{number}"  # a figure's own name cannot contain a plus
            values = table(chart.values).to_csv().encode(errors="replace")
            fingerprint = _fingerprint([settings, chart.caption])
            kept = previous.images(stem, fingerprint, values)
            narrow = cache(partial(_narrow_image, draw, part, kept))
            pages.append(
                FigurePage(
                    stem=stem,
                    caption=chart.caption + (f" Part {number} of {len(parts)}." if len(parts) > 1 else ""),
                    width_inches=chart.get_figwidth(),
                    images={kind: kept.get(kind) or _image(chart, kind) for kind in ("pdf", "svg", "png")},
                    draw_narrow=narrow if chart.get_figwidth() > _WIDEST_ON_A_PHONE else None,
                    values=values,
                    fingerprint=fingerprint,
                )
            )
    return pages


def _paginate(rows: pd.DataFrame, draw: Callable[..., "Chart"]) -> list[tuple[pd.DataFrame, "Chart"]]:
    """Split a figure into as few page-sized parts as possible, keeping the rows of each cell together."""
    whole = draw(rows)
    cell_of_row = whole.cells
    if whole.get_figheight() <= _PAGE_HEIGHT or cell_of_row is None:
        return [(rows, whole)]
    cells = pd.unique(cell_of_row)
    height_of_cell = (whole.get_figheight() - _HEIGHT_OF_LEGEND_AND_AXIS) / len(cells)
    cells_per_page = max(1, int((_PAGE_HEIGHT - _HEIGHT_OF_LEGEND_AND_AXIS) / height_of_cell))
    parts = [rows[np.isin(cell_of_row, part)] for part in np.array_split(cells, math.ceil(len(cells) / cells_per_page))]
    return [(part, draw(part)) for part in parts]


def _narrow_image(draw: Callable[..., "Chart"], rows: pd.DataFrame, kept: Mapping[str, bytes]) -> bytes:
    from webmcp_stats.plot._drawing.chart import offscreen

    with offscreen():
        return kept.get(NARROW) or _image(draw(rows, narrow=True), "svg")


def _fingerprint(settings: object) -> str:
    return hashlib.sha256(json.dumps([settings, _drawing_code()], default=str).encode()).hexdigest()[:16]


@cache
def _drawing_code() -> str:
    """A hash of the plots' source code, so that a figure is drawn again after that code has changed."""
    from webmcp_stats import plot

    sources = sorted(path.read_text("utf-8") for path in Path(plot.__file__).parent.rglob("*.py"))
    return hashlib.sha256("".join(sources).encode()).hexdigest()


def _image(chart: "Chart", kind: str) -> bytes:
    image = io.BytesIO()
    chart.savefig(image, format=kind)
    return image.getvalue()
