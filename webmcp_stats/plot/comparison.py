"""The main figure of a comparison: each cell's runs, its change with a confidence interval, and its p-value."""

from collections.abc import Mapping
from functools import partial
from typing import Any, Unpack

import numpy as np
import pandas as pd
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from numpy.typing import NDArray

from webmcp_stats.plot._drawing.bars import known
from webmcp_stats.plot._drawing.canvas import Legend, Page
from webmcp_stats.plot._drawing.change_axis import fit_change_axis, percent_tick
from webmcp_stats.plot._drawing.chart import Drawing
from webmcp_stats.plot._drawing.dots import RUNS_CAPTION, draw_runs, failed_legend
from webmcp_stats.plot._drawing.label_fitting import wrap
from webmcp_stats.plot._drawing.palette import Palette, arm_handle
from webmcp_stats.plot._drawing.plot_options import Options, plot_function
from webmcp_stats.plot._drawing.result_reading import (
    MOST_SERIES,
    all_rates,
    comparison_names,
    interval_levels,
    interval_name,
    one_value,
    rate_rows,
    read_result,
    statistic_name,
    with_ends,
)
from webmcp_stats.plot._drawing.rows import Rows, TextColumn, draw_rows
from webmcp_stats.plot._drawing.scales import (
    Scale,
    draw_intervals,
    finite,
    fit_axis,
    scale_for,
)
from webmcp_stats.plot._drawing.single_runs import runs_behind, with_runs
from webmcp_stats.plot._drawing.style import ESTIMATE_TICK, GREY, INK, Style
from webmcp_stats.results.estimate_fields import change_column, changes_from_zero
from webmcp_stats.results.inputs import Data, numbers
from webmcp_stats.results.metadata import at_alpha, cell_names, key_columns, kind_of, subject
from webmcp_stats.results.rounding import Labels, heading, label, level, p_value, points, quantity
from webmcp_stats.results.shared_fields import CORRECTIONS, constant, signed_percent

_ARMS = ("baseline", "treatment")
_ARM_OFFSET = 0.245
_MARGIN_COLOR = "#cfcfcf"
_SHORT_CORRECTIONS = {"bh": "BH", "by": "BY", "discrete-holm": "Discrete\nHolm"}


@plot_function
def comparison(
    result: pd.DataFrame,
    data: Data | None = None,
    *,
    reference: Mapping[str, float] | None = None,
    **options: Unpack[Options],
) -> Drawing:
    """Draw each cell's change with its confidence interval and p-value, and the margin if there is one.

    Changes in rates are drawn in percentage points.

    Parameters
    ----------
    result : DataFrame
        A result of `compare` or `overall`, with any number of arms.
    data : Dataset or DataFrame, optional
        The data that the result came from. If given, a result of `compare` on one metric also gets a panel of its runs.
    reference : dict, optional
        Named relative changes to draw as reference lines, such as ``{"Checkout study": -0.42}``.

    Returns
    -------
    Figure
        A new figure, or the `ax` or `figure` that was passed. It has the attributes `caption` and `values`. The values
        are the result with each arm's runs added.

    Examples
    --------
    >>> import webmcp_stats as ws
    >>> data = ws.example()
    >>> figure = ws.plot.comparison(ws.compare(data, "baseline", "delta-rerun", margin=0.04), data)
    >>> len(figure.values)
    9
    """
    result = read_result(result, "comparison", "metric", "statistic", *_ARMS, "change", "change_low", "change_high")
    page = Page(**options)
    shows_runs = data is not None and kind_of(result) == "compare" and result["metric"].nunique() == 1
    runs = runs_behind(result, data) if shows_runs and data is not None else None

    keys, baseline = key_columns(result, without=_ARMS), constant(result, "baseline")
    names, subtitle = comparison_names(result, keys, page.labels), ""
    if baseline is not None and constant(result, "treatment") is None:
        names, subtitle = (
            cell_names(result, [*keys, "treatment"], page.labels),
            f"Against {label(baseline, page.labels)}",
        )
    if result["statistic"].nunique() > 1:
        names = [f"{name} ({statistic})" for name, statistic in zip(names, result["statistic"], strict=True)]
    row_height = (0.44 if page.is_narrow else 0.48) if shows_runs else 0.23
    rows = draw_rows(
        page, names, row_height, _text_columns(result), panels=1 + shows_runs, least_panel_width=1.15, subtitle=subtitle
    )

    legend: Legend = []
    if runs is not None:
        styles, legend = _arm_styles(result, page.palette, page.labels)
        legend += failed_legend(runs) + _draw_estimates(rows, result, runs, page.scale, page.labels)
    inks = (
        [style["color"] for style in page.palette.rows(result[["treatment"]])] if page.colors and runs is None else INK
    )
    legend += _draw_changes(rows, result, dict(reference or {}), page.scale, inks)
    drawing = page.finish(
        _caption(result, shows_runs, page.labels), with_runs(result, runs), range(len(result)), legend
    )
    if runs is not None:
        placed = runs.assign(place=_places(rows, runs), style=runs["arm"] * len(result) + runs["row"])
        draw_runs(rows.panels[0], placed, styles, room=0.42)
    return drawing


def _text_columns(result: pd.DataFrame) -> list[TextColumn]:
    changes = zip(numbers(result, change_column(result), allow_infinite=True), rate_rows(result), strict=True)
    texts = [
        f"{quantity(change, signed=True)} from 0" if is_from_zero else (points if is_rate else signed_percent)(change)
        for (change, is_rate), is_from_zero in zip(changes, changes_from_zero(result), strict=True)
    ]
    columns = [TextColumn("Change", texts)]
    if interval_name(levels := interval_levels(result, change_column(result))) == "CI":
        columns.append(TextColumn("CI", levels, "{} CI"))
    if "cells_lower" in result and "cells" in result:
        lower = zip(numbers(result, "cells_lower"), numbers(result, "cells"), strict=True)
        counts = [f"{quantity(some)} of {quantity(cells)}" if cells > 0 else "" for some, cells in lower]
        columns.append(TextColumn("Lower in", counts, "lower in {}"))
    write_p = partial(p_value, alpha=constant(result, "alpha"))
    columns.append(TextColumn("p", known(result, "p", write_p), "p = {}"))
    if corrections := _corrections(result):
        name = _SHORT_CORRECTIONS.get(corrections[0], CORRECTIONS[corrections[0]]) if len(corrections) == 1 else "Adj."
        is_corrected = result["correction"].isin(corrections)
        columns.append(TextColumn(f"{name} p", known(result.where(is_corrected), "p_adjusted", write_p), "adj. p = {}"))
    if "verdict" in result:
        columns.append(TextColumn("Verdict", ["" if pd.isna(verdict) else verdict for verdict in result["verdict"]]))
    return columns


def _corrections(result: pd.DataFrame) -> list[str]:
    return [name for name in CORRECTIONS if name != "none" and name in set(result.get("correction", ()))]


def _arm_styles(result: pd.DataFrame, palette: Palette, labels: Labels) -> tuple[list[Style], Legend]:
    """List the style of each row's baseline, then of each treatment. With many arms, only those two roles differ."""
    codes, arms = pd.factorize(pd.concat([result[arm].astype(object) for arm in _ARMS]))
    if len(arms) > MOST_SERIES:
        codes, arms = np.repeat([0, 1], len(result)), pd.Index(_ARMS)
    styles = palette.series(arms.to_frame())
    handles = [arm_handle(style) for style in styles]
    return [styles[code] for code in codes], [(handles[number], label(arm, labels)) for number, arm in enumerate(arms)]


def _places(rows: Rows, runs: pd.DataFrame) -> NDArray[np.float64]:
    return np.asarray(rows.y[runs["row"]] + _ARM_OFFSET * (2 * runs["arm"] - 1))


def _draw_estimates(rows: Rows, result: pd.DataFrame, runs: pd.DataFrame, scale: Scale, labels: Labels) -> Legend:
    """Draw each arm's estimate and the range of its runs."""
    panel, metric, is_rate = rows.panels[0], one_value(result, "metric"), all_rates(result)
    suffix = fit_axis(panel.xaxis, runs["value"], scale_for(metric, scale, is_rate), is_rate=is_rate, room=0.1)
    panel.set_xlabel(wrap(heading(metric, labels) + suffix, rows.panel_width, size=8))
    for side, arm in zip((-1, 1), _ARMS, strict=True):
        panel.plot(numbers(result, f"estimate_{arm}"), rows.y + side * _ARM_OFFSET, markersize=15, **ESTIMATE_TICK)
    spans = runs.groupby(["row", "arm"])["value"].agg(["min", "max"]).reset_index()
    panel.hlines(_places(rows, spans), spans["min"], spans["max"], "#a0a0a0", linewidth=0.5, zorder=1)
    return [(Line2D([], [], markersize=9, **ESTIMATE_TICK), statistic_name(result))]


def _draw_changes(rows: Rows, result: pd.DataFrame, reference: Mapping[str, float], scale: Scale, inks: Any) -> Legend:
    panel, is_rate = rows.panels[-1], rate_rows(result)
    change, low, high = np.where(changes_from_zero(result), np.nan, with_ends(result, change_column(result)))
    # The margin and the references are relative changes, so on an axis of points they depend on the baseline's rate.
    unit = np.where(is_rate, numbers(result, "estimate_baseline"), 1)
    margin = unit * numbers(result, "margin")
    marked = [unit * relative for relative in reference.values()]
    _scale_changes(rows, result, finite(change, low, high, 1.5 * margin, -1.5 * margin, *marked, [0]), scale)

    panel.axvline(0, color=INK, linewidth=0.6, zorder=1)
    draw_intervals(panel, rows.y, low, high, inks)
    is_filled = numbers(result, "significant") != 0
    marker = "o" if "significant" in result else "D"  # an overall change is a diamond, as in a forest plot
    panel.scatter(
        change, rows.y, 20, np.where(is_filled, inks, "white"), marker=marker, edgecolors=inks, linewidths=0.9, zorder=3
    )
    legend: Legend = []
    if "significant" in result:
        legend.append((Line2D([], [], color=INK, marker="o"), "significant"))
    if finite(margin).size:
        panel.barh(rows.y, 2 * margin, 1, -margin, color=_MARGIN_COLOR, linewidth=0, zorder=0.5)
        size = f"±{level(common)} " if (common := constant(result, "margin")) else ""
        legend.append((Patch(color=_MARGIN_COLOR), f"{size}margin" + (", relative" if is_rate.any() else "")))
    for number, (name, relative) in enumerate(reference.items()):
        style: Style = {"color": GREY, "linestyle": (":", "--", "-.")[number % 3], "linewidth": 0.9}
        panel.vlines(marked[number], rows.y - 0.5, rows.y + 0.5, **style)
        legend.append((Line2D([], [], **style), f"{name} {percent_tick(relative)}"))
    return legend


def _scale_changes(rows: Rows, result: pd.DataFrame, shown: NDArray[np.float64], scale: Scale) -> None:
    panel, is_rate = rows.panels[-1], rate_rows(result)
    scales = {scale_for(metric, scale, bool(is_rate.any())) for metric in result["metric"]}
    is_log = "linear" not in scales and shown.min() > -1 and (scale == "log" or np.ptp(np.log1p(shown)) > 0.5)
    fit_change_axis(panel, shown, is_log, in_points=bool(is_rate.all()))

    statistic = constant(result, "statistic")
    what = "Change (rates in points)" if is_rate.any() else f"Change in {statistic}" if statistic else "Change"
    what = "Change in rate, points" if is_rate.all() else what
    interval = interval_name(interval_levels(result, change_column(result))).replace(" ", "\N{NO-BREAK SPACE}")
    panel.set_xlabel(wrap(f"{what}, {interval}{', log scale' if is_log else ''}", rows.panel_width, size=8))


def _caption(result: pd.DataFrame, shows_runs: bool, labels: Labels) -> str:
    interval = interval_name(interval_levels(result, change_column(result))).removesuffix("CI")
    sentences = [
        f"{subject(result, labels)}.",
        RUNS_CAPTION * shows_runs,
        f"The change in the {statistic_name(result)} is shown with its {interval}confidence interval"
        + ("." if interval else ", at the level printed beside it."),
        "Changes in rates are in percentage points." * bool(rate_rows(result).any()),
        "A relative change from a baseline of 0 is undefined, so the difference is printed instead."
        * bool(changes_from_zero(result).any()),
        "In rows with several tasks, the arms are paired by task." * bool((numbers(result, "tasks") > 1).any()),
    ]
    if "significant" in result:
        corrections = [CORRECTIONS[name] for name in _corrections(result)]
        after = f"after the {' or '.join(corrections)} correction" if corrections else "without correction"
        sentences.append(f"Filled points are statistically significant{at_alpha(result)}, {after}.")
    return " ".join(filter(None, sentences))
