"""The options that every plot takes, declared and described once."""

import functools
import inspect
import re
from collections.abc import Callable
from typing import Any, ParamSpec, TypedDict, cast

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import FigureBase

from webmcp_stats.errors import check_choice
from webmcp_stats.plot._shared.chart import Drawing, hand_to_pyplot
from webmcp_stats.plot._shared.palette import Colors
from webmcp_stats.plot._shared.scales import Scale
from webmcp_stats.plot._shared.style import our_style
from webmcp_stats.render.labels import check_labels
from webmcp_stats.render.numbers import Labels
from webmcp_stats.render.results import flat

Arguments = ParamSpec("Arguments")


class Options(TypedDict, total=False):
    """What a plot passes on to its `Page`."""

    labels: Labels
    title: str | None
    colors: Colors
    scale: Scale
    narrow: bool
    ax: Axes | None
    figure: FigureBase | None


_DEFAULTS = dict.fromkeys(Options.__annotations__) | {"scale": "auto", "narrow": False}
_DESCRIPTIONS = """\
labels : dict, optional
    Display names for values and columns. A key that looks like a misspelling of a name in the result is an error.
title : str, optional
    A title above the figure.
colors : dict or list, optional
    A colour for each arm by name, or colours in the arms' order. If a dict names every arm drawn, an arm's place in
    it also picks its marker, so one dict keeps the arms alike in all figures.
scale : {"auto", "linear", "log"}
    "auto" is logarithmic for tokens, costs and durations that span widely. Rates and scores are always linear.
narrow : bool
    Draw it 3.3 inches wide, for one column of a two-column paper.
ax : Axes, optional
    Draw a figure of one panel in this Axes.
figure : Figure or SubFigure, optional
    Draw any figure in this one.
"""


def plot_function(plot: Callable[Arguments, Drawing]) -> Callable[Arguments, Drawing]:
    """Mark a function that takes ``**options`` as a plot.

    It runs in our style, and pyplot gets the figure that it makes. Its signature and its docstring name each option,
    for help in a notebook and for the keys of a study.toml.
    """
    own = list(inspect.signature(plot).parameters.values())[:-1]
    shared = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=_DEFAULTS[name], annotation=hint)
        for name, hint in Options.__annotations__.items()
    ]
    signature = inspect.Signature([*own, *shared])

    @functools.wraps(plot)
    def draw(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Drawing:
        for name in kwargs:
            check_choice(f"option of plot.{plot.__name__}", name, signature.parameters)
        defaults: Any = _DEFAULTS | kwargs
        check_labels(defaults["labels"])
        with our_style():
            drawing = plot(*args, **defaults)
        result = args[0] if args else kwargs["result"]
        check_labels(defaults["labels"], flat(cast(pd.DataFrame, result)), drawing.values)
        # Outside the style, since restoring the user's settings would undo those that a backend makes as it loads.
        if kwargs.get("ax") is None and kwargs.get("figure") is None:
            hand_to_pyplot(drawing)
        return drawing

    vars(draw)["__signature__"] = signature
    draw.__annotations__ = {name: parameter.annotation for name, parameter in signature.parameters.items()}
    draw.__doc__ = re.sub(r"\n(?=Returns\n)", _DESCRIPTIONS + "\n", inspect.getdoc(plot) or "")
    return draw
