"""Name the arms and cells that a figure cannot draw, so that none disappears unnoticed."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from webmcp_stats.plot._drawing.canvas import Legend
from webmcp_stats.results.metadata import cell_names, number_rows
from webmcp_stats.results.rounding import Labels
from webmcp_stats.results.telling_keys import telling_keys
from webmcp_stats.wording import listed, some_of

_MOST_NAMED_IN_LEGEND = 2


class LeftOut(NamedTuple):
    """A `sentence` to append to the caption, and a `legend` entry for a figure that is seen without its caption.

    Both are empty if nothing was left out. A plot that gives every arm a labelled row, with a dash for a missing
    value, does not need them.
    """

    sentence: str
    legend: Legend

    @classmethod
    def of(
        cls, rows: pd.DataFrame, keys: Sequence[str], is_drawn: ArrayLike, labels: Labels, why: str = "no data"
    ) -> "LeftOut":
        """Find the groups of `rows`, by `keys`, in which no row is drawn."""
        group = number_rows(rows, keys)
        first_rows = np.unique(group, return_index=True)[1]
        missing = rows.iloc[first_rows[np.bincount(group, np.asarray(is_drawn, float)) == 0]]
        if missing.empty:
            return cls("", [])
        names = cell_names(missing, telling_keys(rows, keys), labels)
        entry = f"not shown ({why}): {some_of(names, _MOST_NAMED_IN_LEGEND)}"
        return cls(f" Not shown ({why}): {listed(names)}.", [(Line2D([], [], linestyle="none"), entry)])
