"""An axis of relative changes, which is linear or logarithmic in the ratio."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from webmcp_stats.plot._drawing.scales import linear_ticks, set_ticks
from webmcp_stats.results.rounding import tick_label

# Round percentage changes for the ticks of a log-ratio axis, in order of preference.
_RATIO_TICKS = (0, -0.5, 1, -0.9, 9, -0.99, 99, -0.999, 999, -0.75, 4, -0.25, 0.5, -0.4, 0.25, -0.1, 0.1, -0.05, 0.05)


def fit_change_axis(panel: Axes, shown: NDArray[np.float64], is_log: bool, in_points: bool = False) -> None:
    """Fit the x axis to these changes. On a log scale of the ratio, a halving looks as large as a doubling."""
    if is_log:
        panel.set_xscale("function", functions=(_log_ratio, np.expm1))
    ends = (_log_ratio if is_log else np.asarray)(np.array([shown.min(), shown.max()]))
    limits = ends + np.array([-0.12, 0.12]) * (np.ptp(ends) or 0.1)
    panel.set_xlim(*(np.expm1(limits) if is_log else limits))
    set_ticks(panel.xaxis, _ratio_ticks if is_log else linear_ticks, _points_tick if in_points else percent_tick)


def _log_ratio(change: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.log1p(np.maximum(change, -1 + 1e-12))


def _ratio_ticks(_low: float, _high: float) -> list[Sequence[float]]:
    return [_RATIO_TICKS]


def percent_tick(change: float) -> str:
    return f"{_points_tick(change)}%" if change else "0"


def _points_tick(change: float) -> str:
    return ("+" if change > 0 else "") + tick_label(100 * change)
