"""Parts of the figures that have a bar on each row."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator
from numpy.typing import ArrayLike

from webmcp_stats.plot.axes import cell_names, draw_rows, rows_height, wrap
from webmcp_stats.plot.chart import ALERT, COLUMN_WIDTH, GREY, SMALL_TEXT, Chart, Style, new_chart
from webmcp_stats.plot.headed_rows import HeadedRows
from webmcp_stats.render.numbers import Labels, quantity

BAR: Style = {"facecolor": "#9ecae1", "edgecolor": "#0072b2", "linewidth": 0.6}
BAR_HEIGHT = 0.56


class Remarks(NamedTuple):
    """A text for each row, and which of them report a failure."""

    texts: Sequence[str]
    alerts: ArrayLike = False


def columns_before(result: pd.DataFrame, column: str) -> list[str]:
    """The columns that name a result's cells, which come before its first own column."""
    return list(result.columns[: list(result.columns).index(column)])


def named_rows(
    keys: pd.DataFrame,
    remarks: Remarks,
    labels: Labels,
    caption: str,
    values: pd.DataFrame,
    row_height: float,
    narrow: bool,
) -> tuple[Chart, Axes]:
    """A panel with a row for each row of the keys. What they all share goes in the title."""
    if "url" in keys:
        keys = keys.assign(url=_without_shared_host(keys["url"].astype("string"), labels))
    if "item" in keys and len(keys) > 1 and keys.shape[1] > 1 and not keys.drop(columns="item").duplicated().any():
        keys = keys.drop(columns="item")  # long, and not needed to tell these rows apart
    by = list(keys.columns)
    varying = [name for name in by if keys[name].nunique(dropna=False) > 1] or by[-1:]
    shared = [name for name in by if name not in varying and keys[name].notna().any()]
    names = cell_names(keys, varying, labels) if by else ["all"] * len(keys)
    frame_height = 1.05 if shared else 0.85
    if narrow:
        rows = HeadedRows(names, 0.75 * row_height, remarks.texts)
        chart = new_chart(rows.height + frame_height, caption, values, COLUMN_WIDTH)
        panel = chart.subplots()
        rows.draw([panel], remarks.alerts)
    else:
        chart = new_chart(rows_height(names, row_height) + frame_height, caption, values)
        chart.set_layout_engine("constrained", rect=(0.015, 0, 0.955, 1))  # text is wider at some resolutions
        panel = chart.subplots()
        draw_rows([panel], names)
        _remark_on_rows(panel, *remarks)
    panel.grid(axis="x")
    if shared:
        panel.set_title(wrap(cell_names(keys.head(1), shared, labels)[0], width=40 if narrow else 48, lines=2))
    return chart, panel


def _without_shared_host(urls: "pd.Series[str]", labels: Labels) -> "pd.Series[str]":
    hosts = urls.str.extract(r"^(\w+://[^/]+)", expand=False)
    if hosts.nunique() != 1:
        return urls
    return urls.where(urls.isin(list(labels or {})), urls.str.removeprefix(hosts.dropna().iloc[0]))


def scale_from_zero(panel: Axes, values: ArrayLike, title: str) -> None:
    panel.set_xlim(0, 1.04 * np.nanmax([1, *np.ravel(values)]))
    panel.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=True))
    panel.xaxis.set_major_formatter(FuncFormatter(lambda value, _: quantity(value)))
    panel.set_xlabel(title)


def _remark_on_rows(panel: Axes, remarks: Sequence[str], alerts: ArrayLike) -> None:
    """Write beside each row, on the right."""
    for row, (remark, alert) in enumerate(zip(remarks, np.broadcast_to(alerts, len(remarks)), strict=True)):
        panel.annotate(
            remark,
            (1, row),
            xycoords=panel.get_yaxis_transform(),
            xytext=(6, 0),
            textcoords="offset points",
            va="center",
            fontsize=SMALL_TEXT,
            color=ALERT if alert else GREY,
            fontweight="bold" if alert else "normal",
        )
