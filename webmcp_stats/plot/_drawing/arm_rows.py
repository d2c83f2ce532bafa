"""A layout with one row for each cell of a summary, in which the cell's arms are stacked vertically."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import NDArray

from webmcp_stats.plot._drawing.canvas import Page
from webmcp_stats.plot._drawing.result_reading import MOST_SERIES, Series
from webmcp_stats.plot._drawing.rows import TextColumn, draw_rows
from webmcp_stats.results.metadata import key_columns


class ArmRows(NamedTuple):
    """The position of each arm within its row: `offset` is its distance from the middle, and `room` its height."""

    series: Series
    offset: NDArray[np.float64]
    room: float
    height: float

    @classmethod
    def of(cls, result: pd.DataFrame, on: str, page: Page) -> "ArmRows":
        """Give each arm its own row if there are too many arms for a legend, or no other column to group by."""
        keys = key_columns(result)
        is_side_by_side = on in keys and len(keys) > 1 and result[on].nunique() <= MOST_SERIES
        series = Series.of(result, keys, [on] if is_side_by_side else [], page)
        slots = np.bincount(series.cell)
        slot = pd.Series(series.series).groupby(series.cell).rank(method="first").to_numpy() - 1
        offset = 0.92 * (slot - (slots[series.cell] - 1) / 2) / slots.max()
        return cls(series, offset, 0.8 / slots.max(), 0.24 * slots.max() + 0.04)

    def draw(self, page: Page, column: TextColumn) -> tuple[Axes, NDArray[np.float64]]:
        """Return the panel and the y position of each row of the summary. `column` has one text for each row."""
        names = [name or "all runs" for name in self.series.cell_names]
        rows = draw_rows(page, names, self.height, [column], places=(self.series.cell, self.offset))
        rows.panels[0].grid(axis="x")
        return rows.panels[0], rows.y[self.series.cell] + self.offset
