"""A scatter plot of each task's value in the treatment against its value in the baseline."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any, Unpack

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import NDArray

from webmcp_stats.analyses.comparisons.task_values import task_values
from webmcp_stats.errors import OptionError
from webmcp_stats.plot._drawing.canvas import AXIS_ROOM, Legend, Page, check_count, label_grid
from webmcp_stats.plot._drawing.chart import Drawing
from webmcp_stats.plot._drawing.label_fitting import wrap
from webmcp_stats.plot._drawing.left_out import LeftOut
from webmcp_stats.plot._drawing.plot_options import Options, plot_function
from webmcp_stats.plot._drawing.point_names import PointNames
from webmcp_stats.plot._drawing.result_reading import (
    all_rates,
    comparison_names,
    first_rows,
    one_value,
    read_result,
    statistic_name,
)
from webmcp_stats.plot._drawing.scales import fit_axis, scale_for
from webmcp_stats.plot._drawing.style import GREY, Style
from webmcp_stats.results.inputs import Data, numbers
from webmcp_stats.results.metadata import by_of, key_columns, number_rows, subject
from webmcp_stats.results.rounding import heading, label
from webmcp_stats.results.row_runs import OTHER_DATA, calls_of, find_rows
from webmcp_stats.results.shared_fields import constant
from webmcp_stats.wording import some_of

_ARMS = ("baseline", "treatment")
_MOST_NAMED = 5


@plot_function
def tasks(result: pd.DataFrame, data: Data | None = None, **options: Unpack[Options]) -> Drawing:
    """Draw each task's treatment against its baseline, to show whether a change is general or due to a few tasks.

    Parameters
    ----------
    result : DataFrame
        A result of `compare` or `overall`, for one metric. A row of several tasks gets a panel. If each row is one
        task, rows that differ only in their task share a panel.
    data : Dataset or DataFrame, optional
        The data that the result came from. It is needed unless the result has a row for each task.

    Returns
    -------
    Figure
        A new figure, or the `ax` or `figure` that was passed. It has the attributes `caption` and `values`. The values
        have one row for each point: its cell, task, value_baseline and value_treatment.

    Examples
    --------
    >>> import webmcp_stats as ws
    >>> data = ws.example("windtunnel")
    >>> len(ws.plot.tasks(ws.compare(data, "cu-claude", "wm-claude", by=[]), data).values)
    49
    """
    result = read_result(result, "tasks", "metric", "statistic", *_ARMS, "change")
    page = Page(**options)
    metric, is_rate, is_pooled = one_value(result, "metric"), all_rates(result), "task" not in by_of(result)
    keys = key_columns(result, without=("task", *_ARMS))
    cell = number_rows(result, [*keys, *_ARMS])
    cells = first_rows(result, cell)
    check_count(len(cells))
    values = _task_values(result, data) if is_pooled else _row_values(result)
    values = values.dropna(subset=["value_baseline", "value_treatment"])
    pairs, panel_of = values[["value_baseline", "value_treatment"]].to_numpy(float), cell[values["row"]]

    columns = page.columns(len(cells), least_width=1.8)
    page.limit_width(4.0 * columns)
    titles = comparison_names(cells, keys, page.labels) if keys or len(cells) > 1 else [""]
    side = (page.width - AXIS_ROOM) / columns - 0.2
    panels = page.grid(titles, columns, side + 0.15)
    legend: Legend = []
    for number, (panel, style) in enumerate(zip(panels, page.palette.rows(cells[["treatment"]]), strict=True)):
        for axis in (panel.xaxis, panel.yaxis):
            suffix = fit_axis(axis, pairs, scale_for(metric, page.scale, is_rate), is_rate=is_rate, room=0.1)
        panel.tick_params(labelleft=number % columns == 0)
        ends = np.array(panel.get_xlim())
        legend = [(panel.plot(ends, ends, color=GREY, linewidth=0.7)[0], "no change")]
        if is_pooled:
            legend += _draw_change(panel, cells.iloc[number], style["color"], is_rate)
        names = [label(task, page.labels) for task in values["task"][panel_of == number]]
        _draw_tasks(panel, pairs[panel_of == number], names, style, _MOST_NAMED if side > 2 else 3)
    arm_names = (label(constant(result, arm) or arm, page.labels) for arm in _ARMS)
    label_grid(
        panels, columns, *(wrap(f"{arm}: {heading(metric, page.labels)}{suffix}", side, size=8) for arm in arm_names)
    )

    caption = (
        f"{subject(result, page.labels)}. Each point shows one task's {statistic_name(result)} in the two arms. "
        "Points below the solid line are lower in the treatment. The tasks with the largest increases and decreases "
        "are named. A larger point represents several tasks with the same values."
    ) + " The dashed line shows the estimated change over all tasks." * is_pooled
    table = result.loc[values["row"], [*keys, *_ARMS]].reset_index(drop=True)
    is_drawn = result.index.isin(values["row"])
    left_out = LeftOut.of(result, [*key_columns(result, _ARMS), *_ARMS], is_drawn, page.labels, "no data in an arm")
    table = table.join(values.drop(columns="row").reset_index(drop=True))
    return page.finish(caption + left_out.sentence, table, cell, legend + left_out.legend)


def _row_values(result: pd.DataFrame) -> pd.DataFrame:
    estimates = {f"value_{arm}": numbers(result, f"estimate_{arm}") for arm in _ARMS}
    return pd.DataFrame({"row": result.index, "task": result["task"], **estimates})


def _task_values(result: pd.DataFrame, data: Data | None) -> pd.DataFrame:
    """The per-task values that the paired test used, each with its `row` of the result."""
    if data is None:
        raise OptionError("This result combines several tasks, so plot.tasks needs the data as its second argument.")
    parts = []
    for rows, by in calls_of(result, ("on", "include", "tasks")):
        call = rows.iloc[0]
        options = {name: call[name] for name in ("metric", "on", "include", "statistic")}
        options |= {"weights": constant(rows, "weighted_by"), "look": constant(rows, "look")}
        found = task_values(
            data, call["baseline"], call["treatment"], by=by, cluster=constant(rows, "clustered_by"), **options
        )
        if "task" not in found:
            raise OptionError("The data has no `task` column. To draw individual runs, use plot.distribution.")
        parts.append(found[["task", "value_baseline", "value_treatment"]].assign(row=find_rows(rows, found[by])))
    values = pd.concat(parts).query("row >= 0").sort_values("row", kind="stable")
    if not np.array_equal(np.bincount(values["row"], minlength=len(result)), result["tasks"]):
        raise OptionError(OTHER_DATA)
    return values


def _draw_change(panel: Axes, row: "pd.Series[Any]", color: str, is_rate: bool) -> Legend:
    baseline = np.array(panel.get_xlim())
    is_ratio = not is_rate and np.isfinite(row["change"])
    treatment = baseline * (1 + row["change"]) if is_ratio else baseline + row.get("difference", np.nan)
    return [(panel.plot(baseline, treatment, color=color, linestyle="--", linewidth=0.9)[0], "estimated change")]


def _draw_tasks(panel: Axes, pairs: NDArray[np.float64], names: Sequence[str], style: Style, most_named: int) -> None:
    """Draw one point for each task. Tasks with equal values share a larger point, labelled with their count."""
    spots, first, counts = np.unique(pairs, axis=0, return_index=True, return_counts=True)
    sizes = 14 * np.minimum(np.sqrt(counts), 3)
    panel.scatter(
        spots[:, 0], spots[:, 1], sizes, style["color"], marker=style["marker"], alpha=0.75, linewidths=0, zorder=3
    )
    change = np.diff(panel.xaxis.get_transform().transform(spots.ravel()).reshape(-1, 2)).ravel()
    farthest = _largest_changes(change, most_named)
    commonest = [spot for spot in np.argsort(-counts, kind="stable")[:16] if counts[spot] > 1 and spot not in farthest]
    named = np.array([*farthest, *commonest], int)
    texts = [f"×{counts[spot]}" for spot in named]
    for place, spot in enumerate(farthest):
        texts[place] = some_of([wrap(names[int(first[spot])], 1.1, 2)], total=counts[spot], last_separator="\nand ")
    PointNames(panel, np.concatenate([spots[named], spots]), texts, [line.get_xydata() for line in panel.lines])


def _largest_changes(change: NDArray[np.float64], most: int) -> list[int]:
    """Take the largest increases and decreases in turn, so that a few exceptions to the general change are named."""
    by_size = np.argsort(-np.abs(change), kind="stable")
    sides = sorted((by_size[change[by_size] > 0], by_size[change[by_size] < 0]), key=len)
    return [int(spot) for pair in zip_longest(*sides) for spot in pair if spot is not None][:most]
