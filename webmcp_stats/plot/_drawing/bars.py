"""Helpers for horizontal bar charts."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from webmcp_stats.plot._drawing.canvas import Page
from webmcp_stats.plot._drawing.palette import tint
from webmcp_stats.plot._drawing.rows import Rows, TextColumn, draw_rows
from webmcp_stats.plot._drawing.scales import Scale, fit_axis
from webmcp_stats.plot._drawing.style import Style
from webmcp_stats.results.declaration import Formatter
from webmcp_stats.results.inputs import numbers
from webmcp_stats.results.metadata import cell_names
from webmcp_stats.results.rounding import Labels

BAR_HEIGHT = 0.62


def bar_style(color: str) -> Style:
    return {"facecolor": tint(color), "edgecolor": color, "linewidth": 0.6}


def known(result: pd.DataFrame, column: str, write: Formatter) -> list[str]:
    """Format a column's numbers, with an empty string for each missing value."""
    return ["" if np.isnan(value) else write(value) for value in numbers(result, column)]


def bar_rows(page: Page, keys: pd.DataFrame, columns: Sequence[TextColumn], alerts: ArrayLike = False) -> Rows:
    """Make a panel with one row for each row of `keys`. Values that all rows share become the subtitle."""
    labels = page.labels
    if "url" in keys:
        keys = keys.assign(url=_without_shared_host(keys["url"].astype("string"), labels))
    if "item" in keys and len(keys) > 1 and keys.shape[1] > 1 and not keys.drop(columns="item").duplicated().any():
        keys = keys.drop(columns="item")  # item names are long, and the other keys already identify each row
    by = list(keys.columns)
    varying = [name for name in by if keys[name].nunique(dropna=False) > 1] or by[-1:]
    shared = [name for name in by if name not in varying and keys[name].notna().any()]
    names = cell_names(keys, varying, labels) if by else ["all"] * len(keys)
    subtitle = cell_names(keys.head(1), shared, labels)[0] if shared else ""
    rows = draw_rows(
        page, names, 0.26 if len(names) < 15 else 0.21, columns, least_panel_width=1.5, alerts=alerts, subtitle=subtitle
    )
    rows.panels[0].grid(axis="x")
    return rows


def scale_bars(panel: Axes, values: ArrayLike, scale: Scale, title: str) -> None:
    panel.set_xlabel(title + fit_axis(panel.xaxis, values, scale, from_zero=True, room=0.04))


def _without_shared_host(urls: "pd.Series[str]", labels: Labels) -> "pd.Series[str]":
    hosts = urls.str.extract(r"^(\w+://[^/]+)", expand=False)
    if hosts.nunique() != 1:
        return urls
    return urls.where(urls.isin(list(labels or {})), urls.str.removeprefix(hosts.dropna().iloc[0]))
