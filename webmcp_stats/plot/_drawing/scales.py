"""Linear and logarithmic axes, with as many ticks as fit."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, Literal, TypeAlias

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter, Locator, MaxNLocator, NullLocator
from numpy.typing import ArrayLike, NDArray

from webmcp_stats.errors import OptionError
from webmcp_stats.plot._drawing.label_fitting import width
from webmcp_stats.plot._drawing.style import LINE_HEIGHT
from webmcp_stats.results.rounding import level, tick_label
from webmcp_stats.schema import TABLES

Scale: TypeAlias = Literal["auto", "linear", "log"]
TickSets: TypeAlias = Callable[[float, float], Iterable[Sequence[float]]]

_SPAN_THAT_NEEDS_LOG = 5
_LABEL_GAP, _OVERHANG = 0.1, 0.05  # inches between two labels, and that a label may extend past its axis


def scale_for(metric: str, scale: Scale, is_rate: bool = False) -> Scale:
    """Choose a metric's scale. A user's own column may be a score, so it is linear unless a log scale is requested."""
    if is_rate or metric in ("passed", "score"):
        return linear_only(scale, "Rates and scores")
    return "linear" if scale == "auto" and metric not in TABLES["runs"] else scale


def linear_only(scale: Scale, what: str) -> Scale:
    if scale == "log":
        raise OptionError(f"{what} are misleading on a log scale. Omit `scale`, or use scale='linear'.")
    return "linear"


def finite(*values: ArrayLike) -> NDArray[np.float64]:
    joined: NDArray[np.float64] = np.concatenate([np.asarray(each, float).ravel() for each in values])
    return joined[np.isfinite(joined)]


def fit_axis(
    axis: Axis,
    values: ArrayLike,
    scale: Scale,
    *,
    ends: ArrayLike = (),
    reach: float = 4,
    is_rate: bool = False,
    from_zero: bool = False,
    room: float = 0.07,
) -> str:
    """Fit an axis to the values and to the `ends` of their intervals, and return a suffix for the axis label.

    The "auto" scale is logarithmic if the values are positive and have a wide range. An interval from very few runs
    can be thousands of times wider than that range, so the axis extends at most a factor of `reach` beyond the values.
    """
    known, panel = finite(values), axis.axes
    is_positive = known.size > 0 and known.min() > 0
    if scale == "log" and known.size and not is_positive:
        raise OptionError(f"A log scale cannot show the value {tick_label(known.min())}. Use scale='linear'.")
    spans_widely = is_positive and not from_zero and known.max() / known.min() >= _SPAN_THAT_NEEDS_LOG
    is_log = is_positive and (scale == "log" or (scale == "auto" and spans_widely))
    if is_positive and not is_rate:
        ends = np.clip(finite(ends), known.min() / reach, known.max() * reach)
    is_blank = not known.size or (is_rate and np.ptp(finite(known, ends)) == 0)
    shown = finite(known, ends, [0] if from_zero else [], [0, 1] if is_blank else [])
    if is_log:
        low, high = shown[shown > 0].min(), shown.max()
        factor = max((high / low) ** room, 2 if from_zero else 1.05)
        limits, tick_sets = (low / factor, high * factor), _log_ticks
    else:
        low, high = shown.min(), shown.max()
        margin = room * ((high - low) or abs(high) or 1)
        limits = (0 if from_zero and low == 0 else low - margin, high + margin)
        bounds = (0, 1) if is_rate else (0, np.inf) if low >= 0 else (-np.inf, np.inf)
        tick_sets = partial(linear_ticks, whole=not is_rate and high > 1 and not (known % 1).any(), bounds=bounds)
    name = "x" if axis is panel.xaxis else "y"
    panel.set(**{f"{name}scale": "log" if is_log else "linear"})
    panel.set(**{f"{name}lim": limits})
    set_ticks(axis, tick_sets, level if is_rate else tick_label)
    return ", log scale" if is_log else ""


def draw_intervals(panel: Axes, places: ArrayLike, low: ArrayLike, high: ArrayLike, color: Any) -> None:
    """Draw horizontal intervals on a fitted axis. An interval that extends beyond the axis ends in an arrow."""
    left, right = panel.get_xlim()
    places, low, high = np.asarray(places), np.asarray(low, float), np.asarray(high, float)
    panel.hlines(places, np.maximum(low, left), np.minimum(high, right), color, linewidth=1.2)
    for is_beyond, edge, arrow in ((low < left, left, "<"), (high > right, right, ">")):
        if is_beyond.any():
            colors = np.broadcast_to(color, len(places))[is_beyond]
            arrows = panel.scatter([edge] * len(colors), places[is_beyond], 12, colors, marker=arrow, clip_on=False)
            arrows.set_in_layout(False)


def set_ticks(axis: Axis, tick_sets: TickSets, write: Callable[[float], str]) -> None:
    axis.set_major_locator(_TicksThatFit(tick_sets, write))
    axis.set_major_formatter(FuncFormatter(partial(_tick_label, write)))
    axis.set_minor_locator(NullLocator())


def linear_ticks(
    low: float, high: float, whole: bool = False, bounds: tuple[float, float] = (-np.inf, np.inf)
) -> Iterator[Sequence[float]]:
    for bins in (7, 5, 4, 3, 2):
        ticks = np.array(MaxNLocator(bins, steps=[1, 2, 5, 10], integer=whole, min_n_ticks=1).tick_values(low, high))
        ticks[np.abs(ticks) < 1e-9 * (high - low)] = 0
        yield [tick for tick in ticks if bounds[0] <= tick <= bounds[1] + 1e-9]


def _log_ticks(low: float, high: float) -> Iterator[Sequence[float]]:
    powers = 10.0 ** np.arange(np.floor(np.log10(low)), np.ceil(np.log10(high)) + 1)
    if high / low < 4:
        yield from linear_ticks(low, high)
    for steps, most_powers in (((1, 2, 5), 4), ((1, 3), 5)):
        if len(powers) <= most_powers:
            yield np.outer(powers, steps).ravel().tolist()
    for stride in range(1, len(powers)):
        yield powers[powers >= low][::stride].tolist()


def _tick_label(write: Callable[[float], str], value: float, _position: int) -> str:
    return write(value)


class _TicksThatFit(Locator):
    """Chooses the first set of ticks whose labels do not overlap at the current size of the axis.

    If every set overlaps, it drops ticks from a sparse set until the rest fit, and prefers to keep the earlier ticks.
    """

    def __init__(self, tick_sets: TickSets, write: Callable[[float], str]) -> None:
        self._tick_sets, self._write = tick_sets, write
        self._chosen_for: object = None
        self._chosen: list[float] = []

    def __call__(self) -> list[float]:
        axis: Any = self.axis
        low, high = sorted(axis.get_view_interval())
        inches = axis.axes.bbox.size["xy".index(axis.axis_name)] / axis.figure.dpi
        if (asked := (low, high, round(inches, 3))) != self._chosen_for:  # matplotlib asks many times per drawing
            self._chosen_for = asked
            self._chosen = []
            for ticks in self._tick_sets(low, high):
                kept, is_complete = self._with_room([tick for tick in ticks if low <= tick <= high], *asked)
                if is_complete and len(kept) > 1:
                    self._chosen = kept
                    break
                if len(kept) >= min(len(self._chosen), 2):
                    self._chosen = kept
        return self._chosen

    def _with_room(self, ticks: Sequence[float], low: float, high: float, inches: float) -> tuple[list[float], bool]:
        """Return the ticks whose labels fit, and whether no tick was dropped because of an overlap."""
        axis: Any = self.axis
        start, end, *scaled = axis.get_transform().transform(np.array([low, high, *ticks], float))
        taken: dict[float, tuple[float, float]] = {}
        is_complete = len(set(map(self._write, ticks))) == len(ticks)
        for tick, place in zip(ticks, (np.array(scaled) - start) / (end - start) * inches, strict=True):
            half = (width(self._write(tick)) if axis.axis_name == "x" else LINE_HEIGHT) / 2
            if any(abs(place - other) < half + other_half + _LABEL_GAP for other, other_half in taken.values()):
                is_complete = False
            elif half - _OVERHANG <= place <= inches - half + _OVERHANG or axis.axis_name == "y":
                taken[tick] = (place, half)
        return sorted(taken), is_complete
