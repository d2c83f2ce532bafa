"""Select rows of a result with a `where` table, and put them in a study's order."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from webmcp_stats.dataset.selection import as_values, matching_rows
from webmcp_stats.errors import OptionError, check_choice
from webmcp_stats.results.metadata import by_of
from webmcp_stats.results.row_runs import label_text
from webmcp_stats.results.shared_fields import constant, fields_of
from webmcp_stats.stats.samples import Bools
from webmcp_stats.study.printed import Printed


def rows_matching(result: pd.DataFrame, where: Mapping[str, Any]) -> Bools:
    """Mark the rows that match `where`, which gives a value, a list of values or bounds for each column.

    A value that could never occur is an error, because a typo would otherwise give a count of 0.
    """
    if not where:
        return np.ones(len(result), bool)
    fields = fields_of(result)
    labels = {*by_of(result), *(name for name, field in fields.items() if field.is_setting or field.names_row)}
    for column, wanted in where.items():
        field = fields.get(column)
        if field and column not in labels and not isinstance(wanted, Mapping):
            if result[column].isna().all():
                raise OptionError(f"This table has no value in {column!r}. It may need an option, such as `margin`.")
            for value in as_values(wanted) if field.spelled_out else ():
                check_choice(column, value, field.spelled_out or ())
    return matching_rows(result, where, labels=labels, read_limit=lambda limit: Printed.parse(limit).value)


def select(result: pd.DataFrame, where: Mapping[str, Any]) -> pd.DataFrame:
    return result[rows_matching(result, where)].reset_index(drop=True)


def in_order(values: Iterable[Any], first: Sequence[Any]) -> list[Any]:
    """The distinct known values: those of `first` in its order, and then the rest alphabetically."""
    place = {label_text(value): index for index, value in enumerate(first)}
    known = [value for value in dict.fromkeys(values) if not pd.isna(value)]
    return sorted(known, key=lambda value: (place.get(label_text(value), len(place)), str(value)))


def cell_key_columns(result: pd.DataFrame) -> list[str]:
    """The columns that a result is grouped by, without the column that names the arms."""
    return [name for name in by_of(result) if name != constant(result, "on")]


def arrange(result: pd.DataFrame, order: Mapping[str, Sequence[Any]]) -> pd.DataFrame:
    """Sort by the cells' columns, the listed values first. Each metric's rows stay together."""
    columns = [name for name in dict.fromkeys(["metric", *cell_key_columns(result)]) if name in result]
    if not set(columns) & set(order):
        return result

    def position(name: str) -> Any:
        sorted_codes = pd.factorize(result[name], sort=name != "metric", use_na_sentinel=False)[0]
        listed = {label_text(value): place for place, value in enumerate(order.get(name, []))}
        return (
            result[name]
            .astype(object)
            .map(label_text)
            .map(listed)
            .fillna(pd.Series(len(listed) + sorted_codes, result.index))
        )

    return result.take(np.lexsort([position(name) for name in reversed(columns)])).reset_index(drop=True)
