"""Check that the values which a study.toml orders, labels, colours or describes occur in its data.

A slip in one of them would otherwise do nothing, and say nothing.
"""

from collections.abc import Collection, Iterable, Iterator
from itertools import chain

import pandas as pd

from webmcp_stats.api.dataset import Dataset
from webmcp_stats.errors import check_choice, unknown
from webmcp_stats.results.label_checks import names_in
from webmcp_stats.results.row_runs import label_text
from webmcp_stats.schema import TABLES
from webmcp_stats.study.spec import Spec

_NOT_LABELS = ("run_id", "source", "final_response", "result", "arguments", "description", "input_schema")
_TABLES_WITH_LABELS = [name for name in TABLES if name not in ("sources", "messages")]


def check_listed_values(spec: Spec, data: Dataset) -> None:
    """Check `[conditions]`, `[tasks]` and `[order]`. A run that is planned need not have been made yet."""
    if spec.run is None:
        for column, described in spec.descriptions.items():
            for name in described:
                with spec.place.within(f"{column}s").blamed(name):
                    check_choice(column, name, _values(spec, data, column))
    columns = dict.fromkeys(["metric", *_column_names(data)])
    for column, listed in spec.order.items():
        with spec.place.within("order").blamed(column):
            check_choice("column", column, columns)
            known = columns if column == "metric" else _values(spec, data, column)
            for value in listed:
                check_choice(column, label_text(value), known)


def check_labels_and_colors(spec: Spec, data: Dataset, results: Iterable[pd.DataFrame]) -> None:
    """Check `[labels]` and `[colors]`. `results` is read only for a name that the data lacks."""
    unseen = dict.fromkeys(spec.labels, "labels") | dict.fromkeys(spec.colors, "colors")
    known: dict[str, None] = {}
    for names in chain(_names_in_data(spec, data), map(names_in, results)):
        known |= dict.fromkeys(names)
        unseen = {name: section for name, section in unseen.items() if name not in known}
        if not unseen:
            return
    name, section = next(iter(unseen.items()))
    raise spec.place.within(section).error(unknown("value or column", name, known), name)


def _column_names(data: Dataset) -> list[str]:
    return list(dict.fromkeys(column for table in _TABLES_WITH_LABELS for column in data.columns(table)))


def _values(spec: Spec, data: Dataset, column: str) -> Collection[str]:
    """A column's values as text, from every table that has the column, and from the design of an experiment."""
    found = (data.read(table, [column])[column] for table in _TABLES_WITH_LABELS if column in data.columns(table))
    planned = {**spec.descriptions, "model": spec.run.models}.get(column, ()) if spec.run else ()
    return dict.fromkeys(chain(*map(_as_texts, found), planned))


def _names_in_data(spec: Spec, data: Dataset) -> Iterator[Collection[str]]:
    """The likeliest columns come first, so that the others are seldom read."""
    columns = _column_names(data)
    for column in dict.fromkeys(["condition", "model", "task", "tool", *columns]):
        is_measurement = any(column in table and table[column].kind != "text" for table in TABLES.values())
        if not is_measurement and column not in _NOT_LABELS:
            yield _values(spec, data, column)
    yield columns


def _as_texts(values: "pd.Series[str]") -> list[str]:
    return [write(value) for value in values.dropna().unique() for write in (str, label_text)]
