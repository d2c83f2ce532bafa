"""The rows and the budget lines of the two figures of an audit."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.lines import Line2D

from webmcp_stats.plot._drawing.bars import bar_rows
from webmcp_stats.plot._drawing.canvas import Legend, Page
from webmcp_stats.plot._drawing.rows import Rows, TextColumn
from webmcp_stats.plot._drawing.style import INK, Style
from webmcp_stats.results.inputs import numbers
from webmcp_stats.results.metadata import key_columns
from webmcp_stats.results.rounding import quantity

AUDIT_COLUMNS = ("unit", "n", "median", "max", "budget", "utilization", "n_over", "ok")
_BUDGET: Style = {"color": INK, "linestyle": (0, (3, 1.5)), "linewidth": 1.1}


def audit_rows(page: Page, result: pd.DataFrame, columns: Sequence[TextColumn]) -> Rows:
    """Highlight the rows that failed the audit, and say so if the cause was a truncated or unmeasured response."""
    failed = numbers(result, "ok") == 0
    is_unmeasured = failed & ~(numbers(result, "n_over") > 0)
    reasons = np.where(is_unmeasured, np.where(numbers(result, "n") > 0, "not all measured", "not measured"), "")
    reasons = np.where(numbers(result, "n_truncated") > 0, "cut by the client", reasons)
    return bar_rows(page, result[key_columns(result)], [*columns, TextColumn("", reasons.tolist())], failed)


def draw_budgets(rows: Rows, result: pd.DataFrame) -> Legend:
    budget, panel = numbers(result, "budget"), rows.panels[0]
    if np.isnan(budget).all():
        return []
    if (budget == budget[0]).all():
        return [(panel.axvline(budget[0], **_BUDGET), f"budget: {quantity(budget[0])}")]
    panel.vlines(budget, rows.y - 0.45, rows.y + 0.45, **_BUDGET)
    return [(Line2D([], [], **_BUDGET), "budget")]
