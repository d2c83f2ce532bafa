"""Whole distributions, for arms that have too many runs for dots."""

import json
import warnings
from typing import Literal, Unpack

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from webmcp_stats.errors import OptionError, check_choice
from webmcp_stats.plot._drawing.arm_rows import ArmRows
from webmcp_stats.plot._drawing.canvas import Page, label_grid
from webmcp_stats.plot._drawing.chart import Drawing
from webmcp_stats.plot._drawing.label_fitting import wrap
from webmcp_stats.plot._drawing.left_out import LeftOut
from webmcp_stats.plot._drawing.palette import tint
from webmcp_stats.plot._drawing.plot_options import Options, plot_function
from webmcp_stats.plot._drawing.result_reading import MOST_SERIES, Series, all_rates, one_value, read_result
from webmcp_stats.plot._drawing.rows import TextColumn
from webmcp_stats.plot._drawing.scales import (
    fit_axis,
    scale_for,
)
from webmcp_stats.plot._drawing.single_runs import runs_behind, with_runs
from webmcp_stats.results.inputs import Data
from webmcp_stats.results.metadata import key_columns, number_rows, subject
from webmcp_stats.results.rounding import (
    heading,
    quantity,
)


@plot_function
def distribution(
    result: pd.DataFrame,
    data: Data | None = None,
    *,
    kind: Literal["auto", "ecdf", "box"] = "auto",
    on: str = "condition",
    **options: Unpack[Options],
) -> Drawing:
    """Draw the distribution of each arm's runs, as cumulative curves or box plots. All runs have equal weight.

    Parameters
    ----------
    result : DataFrame
        A result of `summarize` or `compare`, for one metric. It determines which runs are drawn and their groups.
    data : Dataset or DataFrame
        The data that the result came from.
    kind : {"auto", "ecdf", "box"}
        "auto" draws empirical distribution functions for up to seven arms, and boxes for more.
    on : str
        The `by` column of a summary whose values are drawn side by side.

    Returns
    -------
    Figure
        A new figure, or the `ax` or `figure` that was passed. It has the attributes `caption` and `values`. The values
        have one row for each arm in each cell, with its runs.

    Examples
    --------
    >>> import webmcp_stats as ws
    >>> data = ws.example("windtunnel")
    >>> ws.plot.distribution(ws.summarize(data, by="condition"), data).values["n"].tolist()
    [147, 147, 147, 147]
    """
    result = read_result(result, "distribution", "metric")
    check_choice("kind", kind, ("auto", "ecdf", "box"))
    if data is None:
        raise OptionError("plot.distribution draws individual runs, so it needs the data as its second argument.")
    page, metric = Page(**options), one_value(result, "metric")
    arms, runs, is_rate = result, runs_behind(result, data), all_rates(result)
    if "baseline" in result:
        on = one_value(result, "on")
        arms, runs = _a_row_per_arm(result, runs, on)
    if kind == "box" or (kind == "auto" and on in arms and arms[on].nunique() > MOST_SERIES):
        layout = ArmRows.of(arms, on, page)
        series, panels = layout.series, [_draw_boxes(page, layout, runs)]
        legend = series.legend()
        shows = "Boxes show the median and the quartiles. Whiskers extend to the lowest and the highest run."
    else:
        series = Series.of_lines(arms, key_columns(arms), page, on)
        panels, legend = _draw_curves(page, series, runs), series.legend(marker="")
        shows = "Each curve shows the share of runs at or below a value, and crosses 50% at the median."

    for panel in panels:
        suffix = fit_axis(panel.xaxis, runs["value"], scale_for(metric, page.scale, is_rate), is_rate=is_rate)
        if panel.get_xlabel():
            panel.set_xlabel(wrap(heading(metric, page.labels) + suffix, 1.7 if len(panels) > 1 else 2, size=8))
    counted_runs = arms[key_columns(arms)].assign(n=np.bincount(runs["row"], minlength=len(arms)))
    cells = series.cell if arms is result else number_rows(result, key_columns(result, ("baseline", "treatment")))
    left_out = LeftOut.of(arms, key_columns(arms), counted_runs["n"] > 0, page.labels)
    caption = f"{subject(result, page.labels)}. {shows}{left_out.sentence}"
    return page.finish(caption, with_runs(counted_runs, runs), cells, legend + left_out.legend)


def _a_row_per_arm(result: pd.DataFrame, runs: pd.DataFrame, on: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Reshape a comparison like a summary. An arm that is in several pairs is drawn with the runs of the first."""
    keys = key_columns(result, without=("baseline", "treatment"))
    arms = result.loc[result.index.repeat(2), keys].reset_index(drop=True)
    arms[on] = result[["baseline", "treatment"]].to_numpy(object).ravel()
    is_first = ~arms.duplicated().to_numpy()
    row = (2 * runs["row"] + runs["arm"]).to_numpy()
    runs = runs.assign(row=(np.cumsum(is_first) - 1)[row], arm=0)[is_first[row]]
    meaning = {"analysis": "summarize", "by": json.dumps([*keys, on]), "metric": result["metric"].iloc[0]}
    return arms[is_first].reset_index(drop=True).assign(**meaning), runs


def _draw_curves(page: Page, series: Series, runs: pd.DataFrame) -> list[Axes]:
    import seaborn

    columns = page.columns(len(series.cell_names))
    panels = page.grid(series.cell_names, columns)
    for row, values in runs.groupby("row")["value"]:
        style = series.row_styles[int(str(row))]
        panel = panels[series.cell[int(str(row))]]
        seaborn.ecdfplot(x=values.to_numpy(), ax=panel, color=style["color"], linestyle=style["linestyle"])
        # The curve starts at minus infinity, which a log scale cannot show.
        panel.lines[-1].set_xdata(np.maximum(np.asarray(panel.lines[-1].get_xdata()), values.min()))
    for number, panel in enumerate(panels):
        fit_axis(panel.yaxis, [0, 1], "linear", is_rate=True, room=0.03)
        panel.set(xlabel="", ylabel="")
        panel.tick_params(labelleft=number % columns == 0)
        panel.grid()
    label_grid(panels, columns, "Value", "Share of runs")
    return panels


def _draw_boxes(page: Page, layout: ArmRows, runs: pd.DataFrame) -> Axes:
    import seaborn

    sizes = np.bincount(runs["row"], minlength=len(layout.offset))
    panel, place = layout.draw(page, TextColumn("Runs", [quantity(size) for size in sizes]))
    limits = panel.get_ylim()
    for row, values in runs.groupby("row")["value"]:
        color = layout.series.row_styles[int(str(row))]["color"]
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "vert: bool")  # seaborn 0.13 uses an option that matplotlib is retiring
            seaborn.boxplot(
                x=values.to_numpy(),
                y=np.full(len(values), place[int(str(row))]),
                orient="y",
                native_scale=True,
                width=0.8 * layout.room,
                whis=(0, 100),
                color=tint(color),
                saturation=1,
                linecolor=color,
                linewidth=0.9,
                ax=panel,
            )
    panel.set(ylim=limits, xlabel="Value")
    return panel
