"""A scatter plot of score against cost, with the Pareto front."""

from typing import Any, NamedTuple, Unpack

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from webmcp_stats.errors import OptionError, check_choice
from webmcp_stats.plot._drawing.canvas import Legend, Page, check_count
from webmcp_stats.plot._drawing.chart import Drawing
from webmcp_stats.plot._drawing.label_fitting import widest, wrap
from webmcp_stats.plot._drawing.left_out import LeftOut
from webmcp_stats.plot._drawing.palette import filled, tint
from webmcp_stats.plot._drawing.plot_options import Options, plot_function
from webmcp_stats.plot._drawing.point_names import PointNames
from webmcp_stats.plot._drawing.result_reading import first_rows, interval_levels, interval_name, read_cells, with_ends
from webmcp_stats.plot._drawing.scales import Scale, finite, fit_axis
from webmcp_stats.plot._drawing.style import RULE
from webmcp_stats.results.inputs import numbers
from webmcp_stats.results.metadata import cell_names, key_columns, number_rows
from webmcp_stats.results.rounding import Labels, heading, percent, quantity
from webmcp_stats.results.shared_fields import constant, fields_of
from webmcp_stats.results.telling_keys import telling_keys
from webmcp_stats.wording import listed

_SPENDING = {
    "cost_per_run": "Cost per run (USD)",
    "tokens_per_run": "Tokens per run",
    "cost_per_pass": "Cost per pass (USD)",
    "tokens_per_pass": "Tokens per pass",
}
_RATES = {"rate": "Pass rate", "pass_at_k": "pass@k", "pass_hat_k": "pass^k"}
_MOST_NAMED_IN_PLACE, _WIDEST_NAME_IN_PLACE = 10, 2.6


class _Measure(NamedTuple):
    """What one axis shows: a column of the cells, which may have `_low` and `_high` beside it."""

    column: str
    title: str
    is_rate: bool = False


@plot_function
def pareto(
    result: pd.DataFrame, *, spend: str | None = None, score: str | None = None, **options: Unpack[Options]
) -> Drawing:
    """Each cell's score against its spending, both with intervals, and the Pareto front.

    Spending is averaged over the runs for which it is known, and an asterisk marks a cell in which some runs lack it.
    A cell with no known spending is not drawn, and the legend and the caption name it. `scale` is for the spending.

    Parameters
    ----------
    result : DataFrame
        From `pass_rates`, or from `summarize` with a score and a spending among its metrics.
    spend : str, optional
        For `pass_rates`, a column such as "cost_per_run", "tokens_per_run", "cost_per_pass" or "tokens_per_pass". For
        `summarize`, a metric, whose mean is drawn. By default the cost of a run, or its tokens if no cost is known.
    score : str, optional
        Higher is better. For `pass_rates`, a column: "rate" by default, "pass_at_k", "pass_hat_k", or one that you
        added. For `summarize`, a metric: by default the one that is not the spending.

    Returns
    -------
    Figure
        Or the `ax` or `figure` that was given. It has a `caption`, and its `values` are the cells drawn,
        with `on_front` and `n_unknown` (the runs that lack the spending).

    Examples
    --------
    >>> import webmcp_stats as ws
    >>> values = ws.plot.pareto(ws.pass_rates(ws.example("windtunnel"))).values
    >>> values.loc[values["on_front"], "condition"].tolist()
    ['wm-claude', 'wm-gpt']
    >>> scores = ws.summarize(ws.example(), ["score", "tokens"], by="model")
    >>> len(ws.plot.pareto(scores, score="score", spend="tokens").values)
    3
    """
    result = read_cells(result, "pareto", "mean" if isinstance(result, pd.DataFrame) and "metric" in result else "rate")
    page = Page(**options)
    cells, all_keys, x, y = (_from_summary if "metric" in result else _from_pass_rates)(
        result, spend, score, page.labels
    )
    shown = cells.dropna(subset=[x.column, y.column]).reset_index(drop=True)
    if shown.empty:
        raise OptionError(f"No row has both a known {x.column} and a known {y.column}. Choose another `spend`.")
    check_count(len(shown))
    spent, scored = numbers(shown, x.column), numbers(shown, y.column)
    as_good = (spent[:, None] >= spent) & (scored[:, None] <= scored)
    on_front = np.count_nonzero(as_good & ~as_good.T, axis=1) == 0

    keys = telling_keys(cells, all_keys)
    has_score = cells[y.column].notna()
    why = "spending unknown" if has_score.all() and "_per_pass" not in x.column else "no estimate"
    left_out = LeftOut.of(cells, keys, has_score & cells[x.column].notna(), page.labels, why)
    names = cell_names(shown, keys, page.labels)
    partial_note = _partial_spending(shown, names)
    names = [name + "*" * (unknown > 0) for name, unknown in zip(names, shown["n_unknown"].tolist(), strict=True)]
    needs_key = len(names) > _MOST_NAMED_IN_PLACE or widest(names) > min(_WIDEST_NAME_IN_PLACE, page.width / 2)
    page.limit_width(6.5 if needs_key else 5.0)
    panel = page.panels(3.6 if len(names) > 20 else 2.8)[0]
    styles = page.palette.rows(shown[all_keys])
    intervals = _draw_intervals(panel, shown, x, y, page.scale)
    order = np.flatnonzero(on_front)[np.argsort(spent[on_front])]
    corners = np.repeat([*spent[order], panel.get_xlim()[1]], 2)[1:-1], np.repeat(scored[order], 2)
    panel.plot(*corners, color=page.palette.main, linewidth=0.9)
    for point, style, is_best in zip(zip(spent, scored, strict=True), styles, on_front, strict=True):
        panel.plot(*point, markersize=5, **filled(style, is_best))

    legend: Legend = [(Line2D([], [], color=page.palette.main, marker="o"), "Pareto front")]
    legend.append((Line2D([], [], marker="o", color=page.palette.main, mfc="white", linestyle="none"), "off the front"))
    if needs_key:
        legend += [(Line2D([], [], linestyle="none"), f"{number}: {name}") for number, name in enumerate(names, 1)]
    if partial_note:
        legend.append((Line2D([], [], linestyle="none"), "* spending unknown for some runs"))
    texts = [str(number) if needs_key else wrap(name, page.width / 3) for number, name in enumerate(names, 1)]
    # Among many cells no spot is free of intervals, so those are paler and a name may cross them.
    avoided = [np.column_stack(corners), *(intervals if len(names) <= _MOST_NAMED_IN_PLACE else [])]
    PointNames(panel, np.column_stack([spent, scored]), texts, avoided)
    caption = _caption(shown, x, y) + partial_note + left_out.sentence
    return page.finish(caption, shown.assign(on_front=on_front), None, legend + left_out.legend)


def _partial_spending(shown: pd.DataFrame, names: list[str]) -> str:
    """A sentence on the cells whose spending is known for only some of their runs."""
    counts = zip(names, shown["n_unknown"], numbers(shown, "n"), strict=True)
    cells = [f"{quantity(unknown)} of {quantity(n)} in {name}" for name, unknown, n in counts if unknown > 0]
    return f" An asterisk marks spending that leaves out runs for which it is unknown: {listed(cells)}." * bool(cells)


def _from_pass_rates(
    result: pd.DataFrame, spend: str | None, score: str | None, labels: Labels
) -> tuple[pd.DataFrame, list[str], _Measure, _Measure]:
    spend = spend or ("cost_per_run" if finite(numbers(result, "cost_per_run")).size else "tokens_per_run")
    score, keys = score or "rate", key_columns(result, without=["k"])
    numeric = [name for name in result if name in _SPENDING or pd.api.types.is_numeric_dtype(result[name])]
    check_choice("spend", spend, numeric)
    check_choice("score", score, numeric)
    field, title = fields_of(result).get(score), _RATES.get(score, heading(score, labels))
    if not score.endswith("_k"):  # the rows of a cell differ only in k
        result = first_rows(result, number_rows(result, keys))
    elif (k := constant(result, "k")) is not None:
        title = f"{title[:-1]}{quantity(k)}"
    else:
        keys, result = [*keys, "k"], result.assign(k=[f"k = {quantity(k)}" for k in result["k"]])
    unknown = numbers(result, f"n_{spend.partition('_')[0]}_unknown") * (spend in _SPENDING)
    result = result.assign(n_unknown=np.nan_to_num(unknown).astype(int))
    x = _Measure(spend, _SPENDING.get(spend, heading(spend, labels)))
    return result, keys, x, _Measure(score, title, field is not None and field.format is percent)


def _from_summary(
    result: pd.DataFrame, spend: str | None, score: str | None, labels: Labels
) -> tuple[pd.DataFrame, list[str], _Measure, _Measure]:
    """A row for each cell, with the two metrics' means as columns."""
    metrics, keys = (
        result.dropna(subset="mean")["metric"].unique().tolist(),
        key_columns(result, ["metric", "statistic"]),
    )
    spend = spend or next((name for name in ("cost_usd", "tokens") if name in metrics), None)
    others = [name for name in metrics if name != spend and name not in ("cost_usd", "tokens")]
    score = score or (others[0] if len(others) == 1 else None)
    if spend is None or score is None:
        raise OptionError(
            "Name two of the summary's metrics as `score` and `spend`, as in "
            "plot.pareto(ws.summarize(data, ['score', 'tokens'], by='condition'), score='score', spend='tokens')."
        )
    cell = pd.Series(number_rows(result, keys))
    cells = first_rows(result, cell.to_numpy()).filter([*keys, "confidence"]).reset_index(drop=True)
    runs = {}
    for option, metric in (("spend", spend), ("score", score)):
        check_choice(option, metric, metrics)
        rows = result.set_index(cell)[result["metric"].eq(metric).to_numpy()]
        rows = rows[~rows.index.duplicated()]
        cells = cells.assign(**{metric + end: rows.get(f"mean{end}") for end in ("", "_low", "_high")})
        runs[option] = rows.reindex(cells.index).pipe(numbers, "n")
    cells = cells.assign(n=runs["score"], n_unknown=np.fmax(runs["score"] - runs["spend"], 0).astype(int))
    x, y = (_Measure(name, f"{heading(name, labels)}, mean", name == "passed") for name in (spend, score))
    return cells, keys, x, y


def _draw_intervals(panel: Axes, cells: pd.DataFrame, x: _Measure, y: _Measure, scale: Scale) -> list[Any]:
    """Fit the axes and draw both intervals of each cell. Returns the ends of each line."""
    (spent, *spent_ends), (scored, *scored_ends) = with_ends(cells, x.column), with_ends(cells, y.column)
    reach = 2.5 if len(cells) <= _MOST_NAMED_IN_PLACE else 1.1
    panel.set_xlabel(x.title + fit_axis(panel.xaxis, spent, scale, ends=spent_ends, reach=reach, room=0.09))
    fit_axis(panel.yaxis, scored, "linear", ends=finite(*scored_ends), is_rate=y.is_rate, room=0.12)
    panel.set_ylabel(wrap(y.title, 2.4, size=8))
    grey = RULE if len(cells) <= _MOST_NAMED_IN_PLACE else tint(RULE)
    across = panel.hlines(scored, *np.clip(spent_ends, *panel.get_xlim()), color=grey, linewidth=0.8, zorder=1)
    up = panel.vlines(spent, *np.clip(scored_ends, *panel.get_ylim()), color=grey, linewidth=0.8, zorder=1)
    return [line for line in (*across.get_segments(), *up.get_segments()) if len(line) == 2]


def _caption(shown: pd.DataFrame, x: _Measure, y: _Measure) -> str:
    interval = interval_name(interval_levels(shown, y.column)).removesuffix("CI")
    return (
        f"{y.title} against {x.title[0].lower()}{x.title[1:]}"
        + (", failed runs included." if x.column in _SPENDING else ".")
        + f" Grey lines are {interval}intervals, which may extend beyond the axes."
        + " The stepped line is the Pareto front: the points that no other point beats on both axes."
    )
