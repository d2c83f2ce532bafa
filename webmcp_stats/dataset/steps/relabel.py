"""Rename labels in every table that has them."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from webmcp_stats.dataset.backing import DEPENDENT_TABLES
from webmcp_stats.dataset.steps.change import Change
from webmcp_stats.dataset.tables import Tables
from webmcp_stats.errors import OptionError, check_choice, unknown
from webmcp_stats.wording import some_of

_TABLES = ("runs", *DEPENDENT_TABLES)


def relabel(data: Tables, renames: Mapping[str, Mapping[Any, Any]]) -> Change:
    if not renames:
        raise OptionError('`relabel` needs a column and its new labels, such as condition={"old": "new"}.')
    changed: dict[str, pd.DataFrame] = {}
    sentences = []
    for column, given in renames.items():
        check_choice("column", column, dict.fromkeys(name for table in _TABLES for name in data.columns(table)))
        if column == "source":
            raise OptionError("`source` names the file that a run came from, so it cannot be relabelled.")
        if not isinstance(given, Mapping) or not given or not all(map(pd.api.types.is_scalar, given.values())):
            raise OptionError(f'Give the labels of {column!r} as pairs of old and new, such as {{"old": "new"}}.')
        new_labels = {_as_key(old): new for old, new in given.items()}
        present: dict[str, None] = {}
        for table in (table for table in _TABLES if column in data.columns(table)):
            values = data.read(table, [column])[column]
            keys = {value: _as_key(value) for value in values.dropna().unique().tolist()}
            present |= dict.fromkeys(keys.values())
            if new_labels.keys() & keys.values():
                renamed = values.astype(object).map({old: new_labels.get(key, old) for old, key in keys.items()})
                changed.setdefault(table, getattr(data, table))[column] = _typed_like(values, renamed)
        for old in new_labels:
            if old not in present:
                raise unknown(column, old, present)
        pairs = [f"{old} to {new}" for old, new in new_labels.items()]
        sentences.append(f"In the column {column}, these labels were changed: {some_of(pairs, 10)}.")
    if "run_id" in renames and "runs" in changed and not changed["runs"]["run_id"].dropna().is_unique:
        raise OptionError("These labels would give two runs the same run_id. Give each run an id of its own.")
    labels = {column: {_as_key(old): new for old, new in given.items()} for column, given in renames.items()}
    return Change(changed, " ".join(sentences), {"labels": labels})


def _typed_like(old: "pd.Series[Any]", new: "pd.Series[Any]") -> "pd.Series[Any]":
    """Keep the order of an ordered categorical. A new label takes the position of the first label it replaces."""
    if not (isinstance(old.dtype, pd.CategoricalDtype) and old.dtype.ordered):
        return new.convert_dtypes()
    return new.astype(pd.CategoricalDtype(new.iloc[old.cat.codes.argsort()].dropna().unique(), ordered=True))


def _as_key(label: object) -> str:
    """Write a label as text, since a TOML key is always text."""
    if isinstance(label, bool):
        return str(label).lower()
    return str(label).removesuffix(".0") if isinstance(label, float) else str(label)
