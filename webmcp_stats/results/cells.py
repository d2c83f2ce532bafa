"""Group rows into cells, which share their values of the `by` columns, and assemble a result table."""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from webmcp_stats.errors import DataError, OptionError
from webmcp_stats.results.shared_fields import MEANING
from webmcp_stats.stats.tasks import number_units

ResultColumns = dict[str, Any]


class Cells(NamedTuple):
    """`keys` has a row per cell, in sorted order; `codes` gives each input row's position in it."""

    keys: pd.DataFrame
    codes: NDArray[np.intp]

    @property
    def size(self) -> int:
        return len(self.keys)

    def tally(self, rows: NDArray[np.bool_]) -> NDArray[np.intp]:
        """How many of the marked rows each cell holds."""
        return np.bincount(self.codes[rows], minlength=self.size)


def find_cells(frame: pd.DataFrame, by: Sequence[str]) -> Cells:
    """Group the rows. A missing key makes a cell of its own, so that no row is lost."""
    codes = cell_codes(frame, by)
    a_row_of_each = np.zeros(codes.max(initial=-1) + 1, np.intp)
    a_row_of_each[codes] = np.arange(len(codes))
    return Cells(frame[list(by)].take(a_row_of_each).reset_index(drop=True), codes)


def cell_codes(frame: pd.DataFrame, by: Sequence[str]) -> NDArray[np.intp]:
    """Number each row's combination of these columns, in sorted order."""
    codes = np.zeros(len(frame), np.intp)
    for name in by:
        try:
            column_codes = pd.factorize(frame[name], sort=True, use_na_sentinel=False)[0]
        except TypeError as error:
            raise DataError(f"Column {name!r} cannot be grouped by ({error}). Convert it to text.") from error
        codes = number_units(codes, column_codes)[0] if codes.any() else column_codes
    return codes


class Notes:
    """The `notes` column: short remarks on each cell, joined by semicolons."""

    def __init__(self, cells: int) -> None:
        self.column = np.full(cells, "", dtype=object)

    @classmethod
    def after(cls, earlier: NDArray[np.object_]) -> "Notes":
        """Start from a copy of existing notes."""
        notes = cls(len(earlier))
        notes.column[:] = earlier
        return notes

    def add(self, where: NDArray[np.bool_] | bool, note: str | Sequence[str]) -> None:
        """Add one note to all the marked cells, or a list with a note for each marked cell."""
        marked = np.flatnonzero(np.broadcast_to(where, self.column.shape))
        if not len(marked):
            return
        text = np.array(note, dtype=object)
        earlier = self.column[marked]
        self.column[marked] = np.where(earlier == "", earlier, earlier + "; ") + text

    def add_each(self, where: NDArray[np.bool_], note: Callable[..., str], *figures: NDArray[Any]) -> None:
        """Add a note to the marked cells, by calling `note` with each cell's entry of every array in `figures`."""
        self.add(where, describe_kinds(note, *(figure[where] for figure in figures)))


def describe_kinds(describe: Callable[..., str], *figures: NDArray[Any]) -> list[str]:
    """Call `describe` for each cell, only once for each distinct combination of arguments."""
    return list(map(cache(describe), *(figure.tolist() for figure in figures)))


def result_table(keys: pd.DataFrame, columns: Mapping[str, Any]) -> pd.DataFrame:
    """Assemble the cells' keys, the given columns and `by`, which lists the names of the keys as JSON."""
    names = keys.columns.tolist()
    for name in names:
        if name in columns or name in MEANING:
            raise OptionError(f"Cannot group by {name!r}: the result has a column of that name. Rename your column.")
    by = json.dumps(names, ensure_ascii=False)
    return pd.DataFrame({**{name: keys[name] for name in names}, **columns, "by": by}, index=keys.index)


def stack(results: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate several results of one analysis, such as one for each metric."""
    return results[0] if len(results) == 1 else pd.concat(results, ignore_index=True)
