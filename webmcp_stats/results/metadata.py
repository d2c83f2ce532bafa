"""Read what a result is from its own columns: its analysis, its cells and its subject.

In the code, a cell is the group of runs that share their values of the `by` columns. Text for readers avoids the word.
"""

import json
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from webmcp_stats.errors import OptionError
from webmcp_stats.results.declaration import ResultRow, declarations_of
from webmcp_stats.results.rounding import Labels, heading, label, level, quantity, rounded_together
from webmcp_stats.results.shared_fields import constant, fields_of
from webmcp_stats.wording import listed

_MOST_METRICS_NAMED = 3
_UNUSUAL_INCLUSION = {"passed": "passing runs only", "all": "including any runs with errors"}


def flat(result: pd.DataFrame) -> pd.DataFrame:
    """A plain frame whose rows are numbered from 0. Labels in the index, as from `pd.concat` keys, become columns."""
    if result.columns.has_duplicates:
        raise OptionError(f"Column {result.columns[result.columns.duplicated()][0]!r} appears twice. Rename one.")
    if "by" in result and pd.api.types.infer_dtype(result.get("confidence", [])) == "string":
        raise OptionError("The numbers of this result have become text. Convert them, or read it without dtype=str.")
    frame = pd.DataFrame(result).reset_index(drop=True)
    for position, name in reversed(list(enumerate(result.index.names))):
        values = result.index.get_level_values(position)
        is_label = name is not None or (len(values) > 0 and not pd.api.types.is_integer_dtype(values))
        column = " " * position if name is None else name
        if is_label and column not in frame:
            frame.insert(0, column, values)
    return frame


def kind_of(result: pd.DataFrame) -> str | None:
    """The name of the analysis that made every row, or None."""
    names = list(declarations_of(result))
    return names[0] if len(names) == 1 else None


def by_of(result: pd.DataFrame) -> list[str]:
    """The columns that name a result's cells.

    They are listed in its `by` column. Where those no longer tell the rows apart, because results were stacked or a
    column was renamed, the text columns that the user added count too.
    """
    if not declarations_of(result):
        return []
    lists = result["by"].dropna().unique() if "by" in result else []
    by = [name for name in dict.fromkeys(name for text in lists for name in json.loads(text)) if name in result]
    fields = fields_of(result)
    added = [name for name in result.columns if name not in (*by, *fields)]
    own = [name for name, field in fields.items() if field.is_setting or field.names_row]
    if added and result[list(dict.fromkeys([*by, *own]))].duplicated().any():
        return [name for name in added if not pd.api.types.is_numeric_dtype(result[name])] + by
    return by


def varying_settings(result: pd.DataFrame) -> list[str]:
    """The options that differ between the rows, such as the metric, or anything in stacked results."""
    return [name for name, field in fields_of(result).items() if field.is_setting and result[name].nunique() > 1]


def key_name(column: str, value: Any, labels: Labels) -> str:
    """Name one value of a column in text that does not mention the column."""
    if pd.api.types.is_scalar(value) and pd.isna(value) and column in ("condition", "suite", "task", "model"):
        return f"unknown {column}"
    return heading(value, labels) if column == "metric" else label(value, labels)


def cell_names(result: pd.DataFrame, by: Sequence[str], labels: Labels) -> list[str]:
    """A name for each row from these columns, such as "extract · Haiku"."""
    parts = [[key_name(name, value, labels) for value in result[name]] for name in by]
    return [" · ".join(row) for row in zip(*parts, strict=True)] or ["all runs"] * len(result)


def key_columns(result: pd.DataFrame, without: Collection[str] = ()) -> list[str]:
    """The columns that name the cells: the `by` columns, and the options that stacked results differ in."""
    keys = by_of(result)
    # The metric comes first, since other settings, such as the statistic, follow from it.
    for setting in sorted(varying_settings(result), key=lambda name: (name != "metric", name)):
        if setting not in without and number_rows(result, [*keys, setting]).max() > number_rows(result, keys).max():
            keys = [*keys, setting]
    return [name for name in keys if name not in without]


def number_rows(result: pd.DataFrame, keys: Sequence[str]) -> NDArray[np.intp]:
    """Give rows with the same keys the same number, from 0 in the order of the rows."""
    if not keys:
        return np.zeros(len(result), np.intp)
    return np.asarray(result.groupby(list(keys), sort=False, dropna=False, observed=True).ngroup(), np.intp)


def row_names(result: pd.DataFrame, labels: Labels) -> list[str]:
    """A name for each row: its cell, and its metric, its arms or whatever else differs from the other rows'."""
    return cell_names(result, key_columns(result), labels)


def interval_level(row: ResultRow, name: str) -> float | None:
    """The level that a row's interval for the estimate `name` really has."""
    columns = (f"{name}_confidence", "confidence")
    return next((float(row[column]) for column in columns if not pd.isna(row.get(column))), None)


def with_interval(result: pd.DataFrame, position: int, name: str) -> str:
    """One row's estimate for a sentence, such as "+25.6% (95% CI +1.2% to +75.9%)"."""
    row = result.iloc[position].to_dict()
    write, confidence = fields_of(result)[name].format_for(row), interval_level(row, name)
    if pd.isna(row.get(f"{name}_low")) or not confidence:
        return write(row[name])
    value, low, high = rounded_together(write, row[name], row[f"{name}_low"], row[f"{name}_high"])
    return f"{value} ({level(confidence)} CI {low} to {high})"


def span(values: Any) -> str:
    """The least and the greatest of some numbers, such as "4 to 5", or the one number if they are equal."""
    low, high = quantity(values.min()), quantity(values.max())
    return low if low == high else f"{low} to {high}"


def at_alpha(result: pd.DataFrame) -> str:
    """What follows the word "significant", such as " at the 0.05 level"."""
    alpha, alternative = constant(result, "alpha"), constant(result, "alternative")
    return (f" at the {alpha:g} level" if alpha else "") + (
        " (one-sided)" if alternative in ("greater", "less") else ""
    )


def design_phrases(result: pd.DataFrame, labels: Labels) -> list[str]:
    """Phrases that state the scope, the weights and the interim look, where all the rows agree on them."""
    scope, weights, look, planned = (
        constant(result, name) for name in ("scope", "weighted_by", "look", "planned_repeats")
    )
    phrases = []
    if scope is not None and ("tasks" not in result or (result["tasks"] > 1).any()):
        phrases.append("for these tasks only" if scope == "these-tasks" else "for tasks like these")
    if weights is not None:
        phrases.append(f"weighted by {label(weights, labels)}")
    if planned is not None and "look" in result:
        looks = span(result["look"]) if look is None else quantity(look)
        is_beyond = result["look"].max() > planned
        phrases.append(
            f"after {looks} repeats although {quantity(planned)} were planned"
            if is_beyond
            else f"after {looks} of {quantity(planned)} planned repeats"
        )
    return phrases


def subject(result: pd.DataFrame, labels: Labels) -> str:
    """Such as "Tokens, rerun compared with baseline, passing runs only", from the columns that do not vary."""
    baseline, treatment, include = (constant(result, name) for name in ("baseline", "treatment", "include"))
    parts = [_metrics(result, labels)] if "metric" in result else []
    if baseline is not None and "treatment" in result:
        others = "each arm" if treatment is None else label(treatment, labels)
        parts.append(f"{others} compared with {label(baseline, labels)}")
    if include in _UNUSUAL_INCLUSION:
        parts.append(_UNUSUAL_INCLUSION[include])
    return ", ".join([*parts, *design_phrases(result, labels)])


def grouping(result: pd.DataFrame, labels: Labels) -> str:
    """Such as " by condition and model", or an empty string if the result has no `by` columns."""
    names = [label(name, labels) for name in by_of(result)]
    return f" by {listed(names)}" if names else ""


def _metrics(result: pd.DataFrame, labels: Labels) -> str:
    names = [
        "Pass rate" if metric == "passed" and metric not in (labels or {}) else heading(metric, labels)
        for metric in result["metric"].dropna().unique()
    ]
    return listed(names) if 0 < len(names) <= _MOST_METRICS_NAMED else "Several metrics"
