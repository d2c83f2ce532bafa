"""Power curves."""

from typing import Unpack

import numpy as np
import pandas as pd
from matplotlib.lines import Line2D
from numpy.typing import NDArray

from webmcp_stats.errors import OptionError
from webmcp_stats.plot._drawing.canvas import AXIS_ROOM, Legend, Page, label_grid
from webmcp_stats.plot._drawing.chart import Drawing
from webmcp_stats.plot._drawing.label_fitting import wrap
from webmcp_stats.plot._drawing.plot_options import Options, plot_function
from webmcp_stats.plot._drawing.result_reading import Series, read_cells
from webmcp_stats.plot._drawing.scales import finite, fit_axis
from webmcp_stats.plot._drawing.style import GREY, SMALL_TEXT
from webmcp_stats.results.inputs import numbers
from webmcp_stats.results.metadata import key_columns, subject
from webmcp_stats.results.rounding import Labels, level, quantity
from webmcp_stats.results.shared_fields import CORRECTIONS, constant, signed_percent
from webmcp_stats.wording import counted


@plot_function
def power(result: pd.DataFrame, **options: Unpack[Options]) -> Drawing:
    """Draw statistical power against the runs per arm, or against the number of tasks for a cell of several tasks.

    `scale` applies to the axis of sample sizes.

    Parameters
    ----------
    result : DataFrame
        A result of `plan`. A cell of several tasks gets a curve for each number of repeats.

    Returns
    -------
    Figure
        A new figure, or the `ax` or `figure` that was passed. It has the attributes `caption` and `values`. The values
        are the result.

    Examples
    --------
    >>> import webmcp_stats as ws
    >>> len(ws.plot.power(ws.plan(ws.example(), "baseline", change=-0.1)).axes)
    9
    """
    result = read_cells(result, "power", "metric", "change", "runs_needed")
    suffixes = [str(name).removeprefix("power_at_") for name in result if str(name).startswith("power_at_")]
    sizes = np.array(sorted(int(suffix) for suffix in suffixes if suffix.isdigit()))
    if len(sizes) < 2:
        raise OptionError("A power curve needs at least two sample sizes. Give ws.plan several values in `runs`.")
    page, repeats = Page(**options), numbers(result, "repeats")
    cells = Series.of(result, key_columns(result, without=["repeats"]), [], page)
    powers = np.column_stack([numbers(result, f"power_at_{size}") for size in sizes])
    counts, has_tasks = np.unique(finite(repeats)), ~np.isnan(repeats)
    names = [counted(count, "repeat") for count in counts]
    styles = dict(zip(counts, page.palette.series(pd.DataFrame({"repeats": names})), strict=True))

    columns = page.columns(len(cells.cell_names))
    page.limit_width(4.5 * columns)
    panels = page.grid(cells.cell_names, columns)
    for number, panel in enumerate(panels):
        rows = np.flatnonzero(cells.cell == number)
        rows = rows[np.argsort(repeats[rows])]
        suffix = fit_axis(panel.xaxis, sizes, page.scale)
        fit_axis(panel.yaxis, [0, 1], "linear", is_rate=True)
        panel.set_ylim(-0.05, 1.3 if len(panels) > 1 else 1.15)
        panel.tick_params(labelleft=number % columns == 0)
        panel.hlines(numbers(result, "target_power")[rows], *panel.get_xlim(), GREY, ":", linewidth=0.7)
        if (floor := numbers(result, "runs_floor")[rows[0]]) > 0 and not has_tasks[rows[0]]:
            panel.axvspan(panel.get_xlim()[0], floor - 0.5, color="#e4e4e4", linewidth=0)
        for row in rows:
            is_known = ~np.isnan(powers[row])
            panel.plot(sizes[is_known], powers[row, is_known], **styles.get(repeats[row], cells.row_styles[row]), ms=3)
        outcome = wrap(_outcome(result.iloc[rows], powers[rows]), (page.width - AXIS_ROOM) / columns - 0.25, 1)
        panel.text(1, 0.99, outcome, transform=panel.transAxes, ha="right", va="top", size=SMALL_TEXT)
    unit = "Tasks" if has_tasks.all() else "Runs per arm, or tasks" if has_tasks.any() else "Runs per arm"
    unit = "Repeats of each task" if constant(result, "scope") == "these-tasks" else unit
    label_grid(panels, columns, wrap(unit + suffix, (page.width - AXIS_ROOM) / columns - 0.1, size=8), "Power")
    legend: Legend = [(Line2D([], [], **style), name) for style, name in zip(styles.values(), names, strict=True)]
    return page.finish(_caption(result, has_tasks, page.labels), result, cells.cell, legend)


def _outcome(rows: pd.DataFrame, powers: NDArray[np.float64]) -> str:
    has_tasks = bool(finite(numbers(rows, "repeats")).size)
    unit = "tasks" if has_tasks else "repeats" if constant(rows, "scope") == "these-tasks" else "runs"
    needed = numbers(rows, f"{unit}_needed")
    if np.isnan(needed).all():
        return "no plan" if np.isnan(powers).all() else "out of reach"
    return f"needs {' / '.join(map(quantity, needed))} {unit}"


def _caption(result: pd.DataFrame, has_tasks: NDArray[np.bool_], labels: Labels) -> str:
    change, correction, target = (constant(result, name) for name in ("change", "correction", "target_power"))
    has_floor = bool(finite(numbers(result, "runs_floor")).size)
    return (
        f"{subject(result, labels)}: statistical power to detect a change"
        + (f" of {signed_percent(change)}" if change else "")
        + (f" with the {CORRECTIONS[correction]} correction" if correction not in (None, "none") else "")
        + f". The dotted line marks {level(target) if target else 'the target'} power,"
        + " and each panel states the sample size needed to reach it."
        + (" The number of tasks needed is listed for each number of repeats." if has_tasks.any() else "")
        + (" Samples in the shaded range are too small for a significant result." if has_floor else "")
    )
