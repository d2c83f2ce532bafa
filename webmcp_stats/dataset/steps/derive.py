"""Compute columns of the runs from formulas, or by splitting a label into its parts."""

import re
from collections.abc import Mapping
from typing import Any

import pandas as pd

from webmcp_stats.dataset.conform import from_frame, to_frame
from webmcp_stats.dataset.named_parts import NAMED_PART, NamePattern
from webmcp_stats.dataset.spelling import as_text
from webmcp_stats.dataset.steps.change import Change, following_conditions, with_columns
from webmcp_stats.dataset.steps.formula import evaluate
from webmcp_stats.dataset.tables import Tables
from webmcp_stats.errors import DataError, OptionError, check_choice
from webmcp_stats.schema import TABLES
from webmcp_stats.wording import counted, listed, shortened, some_of

_QUOTED = re.compile(r""""[^"]*"|'[^']*'|`[^`]*`""")


def derive(data: Tables, formulas: Mapping[str, str]) -> Change:
    if not formulas:
        raise OptionError('`derive` needs a column and its formula, such as duration_s="duration / 1000".')
    runs, sentences, warnings = data.runs.copy(), [], []
    for name, formula in formulas.items():
        if isinstance(formula, str) and NAMED_PART.search(_QUOTED.sub("", formula)):
            pattern = NamePattern(formula)
            runs, unmatched = _split(runs, name, pattern)
            sentences.append(f"Split {name} into {listed(pattern.names)} with the pattern {formula}.")
            if len(unmatched):
                warnings.append(
                    f"The {name} of {counted(len(unmatched), 'run')} does not match {formula} and was not split: "
                    f"{_examples(unmatched)}."
                )
        else:
            runs = _computed(runs, name, formula)
            n_unknown = runs[name].isna().sum()
            unknown = f", which is unknown for {counted(n_unknown, 'run')}" if n_unknown else ""
            sentences.append(f"Derived {name} as {formula}{unknown}.")
    details = {"formulas": dict(formulas)}
    return Change(following_conditions(data, runs), " ".join(sentences), details, " ".join(warnings))


def _computed(runs: pd.DataFrame, name: str, formula: str) -> pd.DataFrame:
    _check_derivable(name)
    try:
        return _with_values(runs, {name: evaluate(formula, runs)})
    except OptionError as error:
        raise OptionError(f"Cannot derive {name}: {error}") from None
    except DataError as error:
        raise DataError(f"Cannot derive {name} as {formula}, because its values do not fit: {error}") from None


def _split(runs: pd.DataFrame, name: str, pattern: NamePattern) -> "tuple[pd.DataFrame, pd.Series[Any]]":
    """Fill a column from each part of a label. Also return the labels that do not match, one for each such run."""
    check_choice("column to split", name, runs.columns)
    codes, distinct = pd.factorize(runs[name])
    labels = [as_text(label) or "" for label in distinct.tolist()]
    found = [pattern.parts(label) or {} for label in labels]
    if not any(found):
        has = f"Its values are {_examples(runs[name])}" if labels else "That column is empty"
        raise DataError(f"No {name} matches the pattern {pattern.pattern!r}. {has}. Correct the pattern.")
    parts = pd.DataFrame([*found, {}], dtype="string").iloc[codes].set_axis(runs.index)  # unknown has the code -1
    is_split, columns = parts.notna().all(axis=1), {}
    for part in pattern.names:
        _check_derivable(part)
        columns[part] = parts[part]
        if part in runs and (before := runs[part].astype("string")).notna().any():
            columns[part] = parts[part].where(is_split, before)
            if (before != columns[part]).any() and f"original_{part}" not in runs:
                columns[f"original_{part}"] = runs[part]
    try:
        return _with_values(runs, columns), runs[name][~is_split].dropna()
    except DataError as error:
        raise DataError(f"Cannot split {name} with {pattern.pattern}, because a part does not fit: {error}") from None


def _check_derivable(name: str) -> None:
    if name in ("run_id", "source"):
        raise OptionError(f"`{name}` ties the runs to the other tables, so it cannot be derived.")


def _with_values(runs: pd.DataFrame, columns: "Mapping[str, pd.Series[Any]]") -> pd.DataFrame:
    runs = with_columns(runs, columns)
    # Our own columns have types to keep, and the next formula may use `tokens`.
    return to_frame(from_frame("runs", runs)) if columns.keys() & TABLES["runs"].keys() else runs


def _examples(labels: "pd.Series[Any]") -> str:
    distinct = labels.dropna().unique()
    return some_of([repr(shortened(label, 60)) for label in distinct[:4]], 3, total=len(distinct))
