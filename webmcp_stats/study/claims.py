"""A claim: a statement in a paper that selects rows of a result and gives their value, count or bounds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from webmcp_stats.dataset.selection import BOUNDS, satisfies
from webmcp_stats.errors import OptionError, check_choice
from webmcp_stats.results.inputs import numbers
from webmcp_stats.results.rounding import label, quantity
from webmcp_stats.results.shared_fields import fields_of
from webmcp_stats.stats.samples import Bools, Floats
from webmcp_stats.study.printed import Printed
from webmcp_stats.study.result_rows import rows_matching

_NO_ROWS = "no rows"
_MOST_VALUES_LISTED = 4


class _Outcome(NamedTuple):
    stated: str
    computed: str
    holds: bool


class CheckedClaim(NamedTuple):
    """A claim beside what the data gives. `rows` are the positions in its table of the rows that it rests on."""

    claim: "Claim"
    stated: str
    computed: str
    holds: bool
    rows: list[int]

    @property
    def verdict(self) -> str:
        return "holds" if self.holds else "fails"


@dataclass(frozen=True)
class Claim:
    """States one of: a printed `value` of every selected row, a `count` of the rows, or bounds on every row."""

    text: str
    table: str
    where: Mapping[str, Any] = field(default_factory=dict)
    column: str | None = None
    aggregate: Literal["sum", "min", "max"] | None = None
    scale: float = 1
    value: str | int | bool | None = None
    count: int | None = None
    below: str | float | None = None
    at_most: str | float | None = None
    above: str | float | None = None
    at_least: str | float | None = None
    within: str | float | None = None

    def __post_init__(self) -> None:
        if (self.value is not None) + (self.count is not None) + bool(self._bounds) != 1:
            raise OptionError(f"A claim needs exactly one of `value`, `count` or bounds ({', '.join(BOUNDS)}).")
        if self.count is None and self.column is None:
            raise OptionError("The key `column` is missing.")
        if self.count is not None and (self.column or self.aggregate):
            raise OptionError("`count` counts rows, so it cannot be used with `column`. Select the rows with `where`.")
        if self.scale == 0:
            raise OptionError("`scale` multiplies the computed value, so it cannot be 0.")

    @property
    def _bounds(self) -> dict[str, str | float]:
        return {bound: getattr(self, bound) for bound in BOUNDS if getattr(self, bound) is not None}

    def check(self, result: pd.DataFrame, is_in_table: Bools) -> CheckedClaim:
        """`result` is the whole analysis, so that a cell that the table leaves out is still known to exist."""
        is_selected = rows_matching(result, self.where)
        outcome = self._evaluate(result, result[is_selected & is_in_table])
        return CheckedClaim(self, *outcome, np.flatnonzero(is_selected[is_in_table]).tolist())

    def _evaluate(self, result: pd.DataFrame, rows: pd.DataFrame) -> _Outcome:
        if self.column is None:
            return _Outcome(quantity(self.count), quantity(len(rows)), len(rows) == self.count)
        check_choice("column", self.column, result.columns)
        if self._bounds:
            return self._check_bounds(result, self._numbers(rows))
        if pd.api.types.infer_dtype(result[self.column]) in ("string", "boolean", "empty") and not self.aggregate:
            found = [_as_text(value) for value in rows[self.column]]
            return _Outcome(_as_text(self.value), _list(found), set(found) == {_as_text(self.value)})
        stated, values = Printed.parse(str(self.value), self.scale), self._numbers(rows).tolist()
        holds = bool(values) and all(map(stated.matches, values))
        return _Outcome(stated.write(stated.value), _list([stated.write(value) for value in values]), holds)

    def _numbers(self, rows: pd.DataFrame) -> Floats:
        values = numbers(rows, str(self.column), allow_infinite=True)
        return np.array([getattr(values, self.aggregate)()]) if self.aggregate and len(values) else values

    def _check_bounds(self, result: pd.DataFrame, values: Floats) -> _Outcome:
        """For each bound, report the value that comes closest to breaking it, or that breaks it most."""
        stated = ", ".join(
            f"{bound.replace('_', ' ')} {quantity(limit) if isinstance(limit, int) else limit}"
            for bound, limit in self._bounds.items()
        )
        if not len(values):
            return _Outcome(stated, _NO_ROWS, False)
        field = fields_of(result).get(str(self.column))
        write = field.format_for(result.iloc[0].to_dict()) if field and self.scale == 1 else quantity
        worst = sorted({values[np.argmax(BOUNDS[bound][0](values))] for bound in self._bounds})
        holds = all(
            satisfies(values, bound, Printed.parse(limit, self.scale).value).all()
            for bound, limit in self._bounds.items()
        )
        return _Outcome(stated, " to ".join(write(value * self.scale) for value in worst), holds)


def claims_table(claims: Mapping[str, CheckedClaim]) -> pd.DataFrame:
    rows = [(name, each.claim.text, each.stated, each.computed, each.verdict) for name, each in claims.items()]
    return pd.DataFrame(rows, columns=["claim", "text", "stated", "computed", "verdict"])


def _as_text(value: object) -> str:
    return ("yes" if value else "no") if isinstance(value, bool | np.bool_) else label(value)


def _list(texts: list[str]) -> str:
    distinct = list(dict.fromkeys(texts))
    return (
        " / ".join(distinct[:_MOST_VALUES_LISTED]) + (" …" if len(distinct) > _MOST_VALUES_LISTED else "") or _NO_ROWS
    )
