"""The figure of a decision: each criterion's interval against its bound."""

from typing import Unpack

import numpy as np
import pandas as pd
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from webmcp_stats.analyses.comparisons.decision_text import requirement
from webmcp_stats.plot._drawing.canvas import Legend, Page
from webmcp_stats.plot._drawing.change_axis import fit_change_axis
from webmcp_stats.plot._drawing.chart import Drawing
from webmcp_stats.plot._drawing.label_fitting import wrap
from webmcp_stats.plot._drawing.plot_options import Options, plot_function
from webmcp_stats.plot._drawing.result_reading import interval_levels, interval_name, read_result, with_ends
from webmcp_stats.plot._drawing.rows import TextColumn, draw_rows
from webmcp_stats.plot._drawing.scales import draw_intervals, finite
from webmcp_stats.plot._drawing.style import ALERT, GREY, INK
from webmcp_stats.results.inputs import numbers
from webmcp_stats.results.metadata import cell_names, key_columns, number_rows
from webmcp_stats.results.rounding import label
from webmcp_stats.results.shared_fields import constant, signed_percent

_UNACCEPTABLE = "#f3d9d2"
_MOST_REACH = 2  # how far the axis may extend past the estimates and bounds, as a multiple of their range


@plot_function
def decision(result: pd.DataFrame, **options: Unpack[Options]) -> Drawing:
    """Draw each criterion's change and confidence interval against its bound, with the unacceptable side shaded.

    The first of `colors` draws the intervals. The "auto" scale is logarithmic if some metric more than doubled.

    Parameters
    ----------
    result : DataFrame
        A result of `decide`.

    Returns
    -------
    Figure
        A new figure, or the `ax` or `figure` that was passed. It has a `caption`, and its `values` are the result.

    Examples
    --------
    >>> import webmcp_stats as ws
    >>> data = ws.example("windtunnel")
    >>> result = ws.decide(data, "cu-claude", "wm-claude", improve="cost_usd", protect={"passed": 0.05})
    >>> len(ws.plot.decision(result).values)
    2
    """
    needed = ("metric", "change", "change_low", "change_high", "bound", "best", "outcome", "decision")
    result, page = read_result(result, "decision", *needed), Page(**options)
    keys = key_columns(result, without=("metric", "statistic"))
    cell = number_rows(result, keys)
    (change, low, high), bound = with_ends(result, "change"), numbers(result, "bound")
    columns = [
        TextColumn("Change", [signed_percent(each) for each in change]),
        TextColumn("Must be", [requirement(row) for row in result.to_dict("records")], "must be {}"),
        TextColumn("Outcome", result["outcome"].tolist()),
    ]
    subtitle = ""
    if cell.max() > 0:
        columns.append(TextColumn("Decision", result["decision"].tolist()))
    else:
        arms = [constant(result, arm) for arm in ("treatment", "baseline")]
        names = "" if None in arms else f": {' against '.join(label(arm, page.labels) for arm in arms)}"
        subtitle = str(result["decision"].iloc[0]).capitalize() + names
    is_failed = (result["outcome"] == "failed").to_numpy(bool)
    names_of_rows = cell_names(result, [*keys, "metric"], page.labels)
    rows = draw_rows(page, names_of_rows, 0.34, columns, alerts=is_failed, subtitle=subtitle)

    # A very wide interval runs off the axis, so that the bounds stay readable.
    panel, marked = rows.panels[0], finite(change, bound, [0])
    reach = _MOST_REACH * max(np.ptp(marked), 0.1)
    shown = finite(marked, np.clip(finite(low, high), marked.min() - reach, marked.max() + reach))
    is_log = shown.min() > -1 and (page.scale == "log" or (page.scale == "auto" and marked.max() > 1))
    fit_change_axis(panel, shown, is_log)
    left, right = panel.get_xlim()
    interval = interval_name(interval_levels(result, "change")) + (", log scale" if is_log else "")
    panel.set_xlabel(wrap(f"Change from the baseline, {interval}", rows.panel_width, size=8))

    edge = np.where(result["best"] == "high", left, right)
    panel.barh(rows.y, edge - bound, 0.86, bound, color=_UNACCEPTABLE, linewidth=0, zorder=0.5)
    panel.axvline(0, color=GREY, linewidth=0.6, zorder=1)
    panel.vlines(bound, rows.y - 0.43, rows.y + 0.43, color=ALERT, linewidth=1.2, zorder=1.5)
    ink = page.palette.main if page.colors else INK
    draw_intervals(panel, rows.y, low, high, ink)
    fills = np.where(result["outcome"] == "open", "white", ink)
    panel.scatter(
        np.where(np.isinf(change), np.nan, change), rows.y, 22, fills, edgecolors=ink, linewidths=0.9, zorder=3
    )
    legend: Legend = [
        (Line2D([], [], color=ALERT, linewidth=1.2), "bound"),
        (Patch(color=_UNACCEPTABLE), "unacceptable"),
    ]
    text = (
        "The change in each metric against its bound. "
        "A criterion is met when its whole interval lies outside the shaded range. "
        "With several criteria, a failure is judged by a wider interval than the one shown, "
        "to correct for their number. "
        "Hollow points are criteria that are still open. Every change is a share of the baseline's value."
    )
    return page.finish(text, result, cell, legend)
