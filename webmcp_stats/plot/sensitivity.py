"""The figure of which conclusions survive each choice of the analyst."""

from collections.abc import Mapping
from typing import Unpack

import pandas as pd
from matplotlib.patches import Patch, Rectangle

from webmcp_stats.plot._drawing.canvas import Page
from webmcp_stats.plot._drawing.chart import Drawing
from webmcp_stats.plot._drawing.label_fitting import widest, width, wrap
from webmcp_stats.plot._drawing.plot_options import Options, plot_function
from webmcp_stats.plot._drawing.result_reading import comparison_names, first_rows, read_cells
from webmcp_stats.plot._drawing.rows import draw_rows
from webmcp_stats.plot._drawing.style import ALERT, INK, Style
from webmcp_stats.results.inputs import numbers
from webmcp_stats.results.metadata import at_alpha, key_columns, number_rows, subject
from webmcp_stats.results.rounding import p_value
from webmcp_stats.results.shared_fields import CORRECTIONS, constant, fields_of

_SIGNIFICANT = "#0b4f7c"
_FLIPPED: Style = {"facecolor": "none", "edgecolor": ALERT, "linewidth": 1.4}
_ARMS = ("baseline", "treatment")


@plot_function
def sensitivity(result: pd.DataFrame, **options: Unpack[Options]) -> Drawing:
    """A grid of each cell's p under each choice, dark where significant and boxed where a conclusion flips.

    The first of `colors` fills the significant entries. There is no axis of values for `scale` to change.

    Parameters
    ----------
    result : DataFrame
        From `sensitivity`.

    Returns
    -------
    Figure
        Or the `ax` or `figure` that was given. It has a `caption`, and its `values` are the result.

    Examples
    --------
    >>> import webmcp_stats as ws
    >>> result = ws.sensitivity(ws.example(), "baseline", "delta-rerun")
    >>> len(ws.plot.sensitivity(result).values) == len(result)
    True
    """
    result = read_cells(result, "sensitivity", "metric", *_ARMS, "choice", "p_adjusted", "significant", "flipped")
    page, keys = Page(**options), key_columns(result, without=("choice", *_ARMS))
    cell, (column, choices) = number_rows(result, [*keys, *_ARMS]), pd.factorize(result["choice"])
    field = fields_of(result)["choice"]
    head_of = {**(field.spelled_out or {}), **CORRECTIONS}  # a narrow figure has no room for the word "correction"
    heads = [head_of.get(choice, choice).replace(" p)", "\N{NO-BREAK SPACE}p)") for choice in choices]
    names = comparison_names(first_rows(result, cell), keys, page.labels)
    has_room = page.width / len(choices) > 0.35
    heads = [wrap(head, 1.1, 2) if has_room else wrap(head, 1.5, 1) for head in heads]
    rows = draw_rows(page, names, 0.24, least_panel_width=0.36 * len(choices), top_labels=widest(heads))
    panel, pitch = rows.panels[0], rows.panel_width / len(choices)
    panel.set_xlim(-0.5, len(choices) - 0.5)
    panel.set_xticks(range(len(choices)), heads, rotation=90, multialignment="left", parse_math=False)
    panel.tick_params(axis="x", length=0, labeltop=True, labelbottom=False)
    panel.spines["bottom"].set_visible(False)

    fill = page.palette.main if page.colors and not isinstance(page.colors, Mapping) else _SIGNIFICANT
    marks = zip(numbers(result, "significant") == 1, numbers(result, "flipped") == 1, strict=True)
    for x, y, text, (is_significant, is_flipped) in zip(
        column.tolist(), rows.y[cell], _p_texts(result, pitch), marks, strict=True
    ):
        if is_significant:
            panel.add_artist(Rectangle((x - 0.45, y - 0.33), 0.9, 0.66, color=fill, linewidth=0, in_layout=False))
        if is_flipped:
            panel.add_artist(Rectangle((x - 0.47, y - 0.42), 0.94, 0.84, in_layout=False, **_FLIPPED))
        size, color = min(7, 0.82 * pitch / width(text, 1)), "white" if is_significant else INK
        panel.text(x, y, text, ha="center", va="center_baseline", size=size, color=color, in_layout=False)
    about = subject(result.drop(columns="include", errors="ignore"), page.labels)
    caption = (
        f"{about}: the p-value of each comparison under alternative analyses, adjusted where a correction applies. "
        f"Dark entries are significant{at_alpha(result)}. Boxed entries differ from the original analysis in "
        f"significance, direction or verdict. {field.remark(result)}"
    )
    return page.finish(
        caption, result, cell, [(Patch(color=fill), "significant"), (Patch(**_FLIPPED), "conclusion changes")]
    )


def _p_texts(result: pd.DataFrame, inches: float) -> list[str]:
    """In a narrow column, the zero before the point is dropped."""
    alpha = constant(result, "alpha")
    texts = ["<.001" if p < 0.001 else p_value(p, alpha) for p in numbers(result, "p_adjusted")]
    return texts if inches > 0.33 else [text.replace("1.000", "1").removeprefix("0") for text in texts]
