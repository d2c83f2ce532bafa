"""Stacked bars that show what a run's tokens are spent on."""

from collections.abc import Mapping, Sequence
from typing import Unpack

import numpy as np
import pandas as pd
from matplotlib.patches import Patch

from webmcp_stats.plot._drawing.bars import bar_rows, known, scale_bars
from webmcp_stats.plot._drawing.canvas import Legend, Page
from webmcp_stats.plot._drawing.chart import Drawing
from webmcp_stats.plot._drawing.palette import Colors, Palette
from webmcp_stats.plot._drawing.plot_options import Options, plot_function
from webmcp_stats.plot._drawing.result_reading import first_rows, read_cells
from webmcp_stats.plot._drawing.rows import TextColumn
from webmcp_stats.plot._drawing.scales import linear_only
from webmcp_stats.plot._drawing.style import GREY, Style
from webmcp_stats.plot._drawing.token_parts import OTHER_TOOLS, estimate_remark, parts_table
from webmcp_stats.results.inputs import numbers
from webmcp_stats.results.metadata import key_columns, number_rows
from webmcp_stats.results.rounding import Labels, label, quantity

_FIXED_COLORS = {"prompt": "#4a6583", "output": "#7a5230", "other": "#c4c4c4", OTHER_TOOLS: "#e8d8b0"}
_TOOL_COLORS = ("#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#882255", "#999933")
_DEFINITIONS: Style = {"facecolor": "none", "edgecolor": "white", "hatch": "/////", "linewidth": 0}


@plot_function
def breakdown(result: pd.DataFrame, **options: Unpack[Options]) -> Drawing:
    """Draw the mean tokens per run as stacked bars: the prompt, each tool's responses, the output and the remainder.

    The keys of `colors` are the parts: "prompt", "output", "other" and the names of the tools. The scale is linear.

    Parameters
    ----------
    result : DataFrame
        A result of `breakdown`. With more than six tools, the five largest are drawn and the rest are combined.

    Returns
    -------
    Figure
        A new figure, or the `ax` or `figure` that was passed. It has the attributes `caption` and `values`. The values
        are the result.

    Examples
    --------
    >>> import webmcp_stats as ws
    >>> ws.plot.breakdown(ws.breakdown(ws.example())).caption
    "Mean tokens per run, by what they were spent on. ..."
    """
    result = read_cells(result, "breakdown", "part", "tool", "tokens", "total")
    page, keys = Page(**options), key_columns(result, without=("part", "tool"))
    cell = number_rows(result, keys)
    cells, parts = first_rows(result, cell), parts_table(result, cell, "part", "tokens", page.labels)
    columns = [
        TextColumn("Tokens", known(cells, "total", quantity), "{} tokens"),
        TextColumn("Model\ncalls", known(cells, "model_calls", "{:,.1f}".format), "{} calls"),
    ]
    rows = bar_rows(page, cells[keys], columns)
    panel, tokens = rows.panels[0], parts.fillna(0).to_numpy()

    # A fit can leave a negative remainder, which is drawn to the left of zero.
    starts = np.where(tokens > 0, np.cumsum(np.maximum(tokens, 0), axis=1) - tokens, 0)
    legend: Legend = []
    inks = _part_colors(parts.columns.tolist(), page.colors, page.labels)
    for number, (name, color) in enumerate(zip(parts, inks, strict=True)):
        style: Style = {"facecolor": color, "edgecolor": "white", "linewidth": 0.3}
        drawn = tokens[:, number] != 0
        panel.barh(rows.y[drawn], tokens[drawn, number], 0.7, starts[drawn, number], **style)
        legend.append((Patch(**style), label(name, page.labels)))
    definitions = numbers(result, "definition_tokens")
    if (has_definitions := definitions > 0).any():
        panel.barh(rows.y[cell[has_definitions]], definitions[has_definitions], 0.7, **_DEFINITIONS)
        hatched: Style = _DEFINITIONS | {"facecolor": inks[0]}
        legend.insert(1, (Patch(**hatched), "tool definitions in the prompt"))
    scale_bars(panel, starts + tokens, linear_only(page.scale, "Stacked bars"), "Mean tokens per run")
    caption = (
        "Mean tokens per run, by what they were spent on. The prompt is counted once for every model call. A tool's "
        f"response is counted once for every later model call that includes it.{estimate_remark(result)}"
    )
    return page.finish(caption, result, cell, legend)


def _part_colors(names: Sequence[str], colors: Colors, labels: Labels) -> list[str]:
    tools = iter(_TOOL_COLORS)
    defaults = [_FIXED_COLORS.get(name) or next(tools, GREY) for name in names]
    keys = pd.DataFrame({"part": [name.removesuffix(" responses") for name in names]})
    if isinstance(colors, Mapping):  # the user's keys are the tools' names in the data
        colors = {label(name, labels): color for name, color in colors.items()}
    return [style["color"] for style in Palette(colors, labels).series(keys, defaults)]
