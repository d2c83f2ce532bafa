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
from webmcp_stats.plot._drawing.chart import Drawing, hand_to_pyplot
from webmcp_stats.plot._drawing.palette import Colors
from webmcp_stats.plot._drawing.scales import Scale
from webmcp_stats.plot._drawing.style import our_style
from webmcp_stats.results.label_checks import check_labels
from webmcp_stats.results.metadata import flat
from webmcp_stats.results.rounding import Labels

Arguments = ParamSpec("Arguments")


class Options(TypedDict, total=False):
    """The options that every plot accepts and passes to its `Page`."""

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
    A dict of colours by arm, or a list of colours in the order of the arms. If a dict names every arm in the figure,
    its order also sets the markers, so passing the same dict gives each arm the same look in all figures.
scale : {"auto", "linear", "log"}
    "auto" uses a log scale for tokens, costs and durations with a wide range. Rates and scores are always linear.
narrow : bool
    Make the figure 3.3 inches wide, for one column of a two-column paper.
ax : Axes, optional
    An existing Axes to draw in. This works only for figures with a single panel.
figure : Figure or SubFigure, optional
    An existing Figure or SubFigure to draw in.
"""


def plot_function(plot: Callable[Arguments, Drawing]) -> Callable[Arguments, Drawing]:
    """Decorate a plot function that takes ``**options``.

    The function runs with our matplotlib style, and its figure is registered with pyplot. The shared options are added
    to its signature and docstring, so that they appear in `help` and are valid keys in a study.toml.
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
        # This must come after the style has ended, or restoring the user's settings would undo the backend's.
        if kwargs.get("ax") is None and kwargs.get("figure") is None:
            hand_to_pyplot(drawing)
        return drawing

    vars(draw)["__signature__"] = signature
    draw.__annotations__ = {name: parameter.annotation for name, parameter in signature.parameters.items()}
    draw.__doc__ = re.sub(r"\n(?=Returns\n)", _DESCRIPTIONS + "\n", inspect.getdoc(plot) or "")
    return draw
