"""The colour and the marker of each arm."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import pandas as pd
from matplotlib.colors import is_color_like, to_hex, to_rgb
from matplotlib.lines import Line2D

from webmcp_stats.errors import OptionError
from webmcp_stats.plot._drawing.style import Style
from webmcp_stats.results.rounding import Labels, label

Colors: TypeAlias = Mapping[str, Any] | Sequence[Any] | str | None

# Grey for the baseline, then five colours from Okabe and Ito's palette and four from Paul Tol's.
COLORS = ("#5f5f5f", "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#882255", "#999933", "#332288", "#44aa99")
_MARKERS = ("o", "s", "^", "D", "v", "P", "<")  # ten colours and seven markers give 70 distinct styles
_LINES = ("-", "--", "-.", ":")


def arm_colors(arms: Iterable[object], chosen: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Build a `colors` dict that gives each arm the same look in every figure. Its order sets the markers."""
    names = dict.fromkeys(label(arm) for arm in arms)
    return {name: COLORS[place % len(COLORS)] for place, name in enumerate(names)} | dict(chosen or {})


def tint(color: Any, strength: float = 0.4) -> str:
    """A paler, opaque version of a colour."""
    red, green, blue = (1 - strength * (1 - part) for part in to_rgb(color))
    return to_hex((red, green, blue))


def filled(style: Style, is_filled: bool) -> Style:
    """The style of a point that is drawn either filled or hollow."""
    return style | {"markerfacecolor": style["color"] if is_filled else "white", "zorder": 3}


def arm_handle(style: Style, **changes: Any) -> Line2D:
    """Make an arm's legend entry. By default the entry shows the marker without a line."""
    changed: Style = style | (changes or {"linestyle": "none"})
    return Line2D([], [], **changed)


class Palette:
    """Turns the user's `colors` into styles. Series also differ in marker and line style, for printing in greyscale.

    Attributes
    ----------
    main
        The colour of marks that belong to no series.
    """

    def __init__(self, colors: Colors, labels: Labels) -> None:
        self._labels = labels
        named = {label(name): color for name, color in colors.items()} if isinstance(colors, Mapping) else {}
        listed: Any = [] if colors is None or isinstance(colors, Mapping) else colors
        if is_color_like(listed) or not pd.api.types.is_list_like(listed):
            listed = [listed]
        for color in [*named.values(), *listed]:
            if not is_color_like(color):
                raise OptionError(f"{color!r} in `colors` is not a colour. Give a name such as 'teal', or '#008080'.")
        self._named = {name: to_hex(color) for name, color in named.items()}
        self._places = {name: place for place, name in enumerate(named)}
        self._listed = [to_hex(color) for color in listed]
        self.main = self._listed[0] if self._listed else COLORS[1]

    def series(self, keys: pd.DataFrame, defaults: Sequence[str] = COLORS) -> list[Style]:
        """Give a distinct style to each series. Each row of `keys` identifies one series."""
        arms, colors = self._arms(keys), self._listed or defaults
        if len(arms) == 1 and defaults is COLORS:
            return self.rows(keys)
        styles = [_style(place, colors[place % len(colors)]) for place in range(len(arms))]
        for place, arm in enumerate(arms):
            if arm is not None and None in arms:
                styles[place]["color"] = self._named[arm]
            elif arm is not None:  # a second series of one arm, such as another model's, needs another marker
                styles[place] = _style(self._places[arm] + 2 * arms[:place].count(arm), self._named[arm])
                styles[place]["linestyle"] = _LINES[arms[:place].count(arm) % len(_LINES)]
        return styles

    def rows(self, keys: pd.DataFrame) -> list[Style]:
        """Style rows that are labelled by name: with the arm's colour if `colors` has one, else the main colour."""
        plain = {"color": self.main, "marker": "o", "linestyle": "-"}
        return [
            plain if arm is None else _style(self._places[arm], self._named[arm]) | {"linestyle": "-"}
            for arm in self._arms(keys)
        ]

    def _arms(self, keys: pd.DataFrame) -> list[str | None]:
        """For each row, find the first value that is a key of `colors`, under its own name or its display name."""
        names = (
            [label(value, each) for value in row for each in (None, self._labels)] for row in keys.to_numpy(object)
        )
        return [next((name for name in row if name in self._named), None) for row in names]


def _style(place: int, color: str) -> Style:
    style = {"color": color, "marker": _MARKERS[place % len(_MARKERS)], "linestyle": _LINES[place % len(_LINES)]}
    return style | {"markerfacecolor": "white"} if place == 0 else style
