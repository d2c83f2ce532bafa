"""Check that a plot can draw a result, and group the result's rows into cells and series."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from webmcp_stats.errors import OptionError
from webmcp_stats.plot._drawing.canvas import Legend, Page
from webmcp_stats.plot._drawing.palette import arm_handle
from webmcp_stats.plot._drawing.style import Style
from webmcp_stats.registry import BUILT_IN
from webmcp_stats.results.declaration import declaration, declarations_of
from webmcp_stats.results.inputs import numbers
from webmcp_stats.results.metadata import cell_names, flat, interval_level, key_columns, number_rows
from webmcp_stats.results.rounding import Labels, label, level
from webmcp_stats.results.shared_fields import constant, fields_of
from webmcp_stats.wording import listed

MOST_SERIES = 7  # a legend with more series than this is hard to read


def read_cells(result: pd.DataFrame, plot: str, *columns: str) -> pd.DataFrame:
    """Like `read_result`, but also reject duplicate rows. For plots that combine several rows into one cell."""
    frame = read_result(result, plot, *columns)
    within = [name for name, field in fields_of(frame).items() if field.names_row]
    if number_rows(frame, list(dict.fromkeys([*key_columns(frame), *within]))).max() + 1 < len(frame):
        raise OptionError(
            "Several rows describe the same cell, so the figure cannot tell them apart. Keep the `by` columns, "
            'and give each stacked result a name, as in pd.concat({"pilot": first, "main": second}).'
        )
    return frame


def read_result(result: pd.DataFrame, plot: str, *columns: str) -> pd.DataFrame:
    """Check that the plot can draw this kind of result and that it has these columns, and return a plain frame."""
    is_frame = isinstance(result, pd.DataFrame)
    frame = flat(result) if is_frame else pd.DataFrame()
    if is_frame and frame.empty:
        raise OptionError("The result has no rows, so there is nothing to draw.")
    made_by, missing = declarations_of(frame), [name for name in columns if name not in frame]
    others = {name: analysis for name, analysis in made_by.items() if plot not in analysis.figures}
    if made_by and not others and not missing:
        return frame

    kinds = [name for name in BUILT_IN if plot in declaration(name).figures]
    draws = f"plot.{plot} draws a result of {' or '.join(f'ws.{name}' for name in kinds)}"
    for name, analysis in others.items():
        instead = " or ".join(f"plot.{each}" for each in analysis.figures) or "ws.table"
        raise OptionError(f"{draws}, but these rows are from ws.{name}. For those, use {instead}.")
    if not is_frame:
        raise OptionError(f"{draws}, not a {type(result).__name__}. Run ws.{kinds[0]} first, and pass its result.")
    if missing:
        raise OptionError(f"{draws}. This table lacks {listed(missing)}: pass the result with all of its columns.")
    return frame.assign(analysis=kinds[0])  # a selection of a result's columns


def one_value(result: pd.DataFrame, column: str) -> Any:
    value = constant(result, column)
    if value is None:
        raise OptionError(f"This figure shows one {column} at a time. Select those rows of the result first.")
    return value


def first_rows(result: pd.DataFrame, number_of_row: NDArray[np.intp]) -> pd.DataFrame:
    """Select the first row of each numbered group."""
    return result.iloc[np.unique(number_of_row, return_index=True)[1]]


def rate_rows(result: pd.DataFrame) -> NDArray[np.bool_]:
    return np.asarray(result.get("statistic", pd.Series("", result.index)).isin(["rate"]))


def statistic_name(result: pd.DataFrame) -> str:
    """Such as "median", or "median or rate" if the rows differ."""
    return " or ".join(result["statistic"].unique())


def all_rates(result: pd.DataFrame) -> bool:
    return bool(rate_rows(result).all())


def with_ends(result: pd.DataFrame, estimate: str) -> list[NDArray[np.float64]]:
    """Return an estimate and the lower and upper bounds of its interval. Missing values are NaN."""
    return [numbers(result, estimate + end, allow_infinite=True) for end in ("", "_low", "_high")]


def interval_levels(result: pd.DataFrame, estimate: str) -> list[str]:
    """The actual confidence level of each row's interval, such as "95%", or "" if the row has no interval."""
    rows = result.to_dict("records")
    levels = [None if pd.isna(row.get(f"{estimate}_low")) else interval_level(row, estimate) for row in rows]
    return ["" if each is None else level(each) for each in levels]


def interval_name(levels: Sequence[str]) -> str:
    """Such as "95% CI", or only "CI" if the rows differ in level."""
    known = set(levels) - {""}
    return f"{known.pop()} CI" if len(known) == 1 else "CI"


class Series(NamedTuple):
    """The cell and the series of each row of a result. Series are drawn side by side and named in the legend."""

    cell: NDArray[np.intp]
    series: NDArray[np.intp]
    cell_names: list[str]
    names: list[str]
    row_styles: list[Style]

    @classmethod
    def of(cls, result: pd.DataFrame, keys: Sequence[str], across: Sequence[str], page: Page) -> "Series":
        """Group the rows into series by the keys in `across`, and into cells by the other keys."""
        across = [name for name in across if name in keys]
        rest = [name for name in keys if name not in across]
        cell, series = number_rows(result, rest), number_rows(result, across)
        cells = cell_names(first_rows(result, cell), rest, page.labels) if rest else [""]
        if not across:
            return cls(cell, series, cells, [], page.palette.rows(result[rest]))
        firsts = first_rows(result, series)
        styles = page.palette.series(firsts[across])
        return cls(cell, series, cells, cell_names(firsts, across, page.labels), [styles[number] for number in series])

    @classmethod
    def of_lines(cls, result: pd.DataFrame, keys: Sequence[str], page: Page, on: str | None = None) -> "Series":
        """Group curves into panels: by arm if `on` is given, else all in one, or by condition if they are too many."""
        choices: tuple[Sequence[str], ...] = (
            [on] if on and on in keys else keys,
            [name for name in keys if name == "condition"],
            [],
        )
        across = next(names for names in choices if number_rows(result, names).max() < MOST_SERIES)
        return cls.of(result, keys, across, page)

    def curves(self) -> list[NDArray[np.intp]]:
        """The rows of each series in each cell."""
        curve = self.cell * (self.series.max() + 1) + self.series
        return [np.flatnonzero(curve == number) for number in np.unique(curve)]

    def legend(self, **changes: Any) -> Legend:
        firsts = np.unique(self.series, return_index=True)[1]
        handles = [arm_handle(self.row_styles[row], **changes) for row in firsts]
        return list(zip(handles, self.names, strict=False))


def comparison_names(result: pd.DataFrame, keys: Sequence[str], labels: Labels) -> list[str]:
    """Name each row of a comparison by its cell, and also by its two arms if the arms differ between rows."""
    cells = cell_names(result, keys, labels) if keys else [""] * len(result)
    pairs = [
        " vs ".join(label(arm, labels) for arm in arms) for arms in result[["treatment", "baseline"]].to_numpy(object)
    ]
    if keys and len(set(pairs)) == 1:
        return cells
    return [" · ".join(filter(None, parts)) for parts in zip(cells, pairs, strict=True)]
