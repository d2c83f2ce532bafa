"""The columns that several analyses share, and the way to find any column's declaration."""

import re
from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from webmcp_stats.registry import BUILT_IN
from webmcp_stats.results.declaration import Field, Formatter, ResultRow, declaration, declarations_of
from webmcp_stats.results.rounding import level, p_value, percent
from webmcp_stats.wording import counted

RUNS_INCLUDED = {"completed": "completed runs", "passed": "passing runs", "all": "all runs"}
UNITS = {"tokens": "tokens", "chars": "characters"}
CORRECTIONS = {
    "none": "no correction",
    "holm": "Holm",
    "discrete-holm": "discrete Holm",
    "bonferroni": "Bonferroni",
    "hochberg": "Hochberg",
    "bh": "Benjamini-Hochberg",
    "by": "Benjamini-Yekutieli",
}

signed_percent = partial(percent, signed=True)


def constant(result: pd.DataFrame, column: str) -> Any:
    """The value that a column has in every row. It is None if the rows differ, or if the column is empty or missing."""
    is_constant = column in result and result[column].nunique(dropna=False) == 1 and result[column].notna().all()
    return result[column].iloc[0] if is_constant else None


def _p_format(row: ResultRow) -> Formatter:
    return partial(p_value, alpha=None if pd.isna(row.get("alpha")) else row["alpha"])


def _adjusted_heading(result: pd.DataFrame, _labels: object) -> str:
    correction = constant(result, "correction")
    return f"p ({CORRECTIONS[correction]})" if correction in CORRECTIONS else "p adjusted"


def _family_footnote(result: pd.DataFrame) -> str | None:
    families = result["family_id"].nunique() if "family_id" in result else 0
    if families > 1:
        return f"These rows were corrected for multiple tests in {families} separate families, and not all together"
    size = constant(result, "family_size")
    if families == 1 and size is not None and size > result["p_adjusted"].count():
        return f"The correction covers {counted(size, 'test')}, only some of which are shown here"
    return None


# The columns that say what a result is. `declared` adds them, and they come last.
MEANING = {
    "analysis": Field("Analysis", is_setting=True),
    "by": Field("Grouped by"),
    "statistic": Field("Statistic", is_setting=True),
    "confidence": Field("Confidence", format=level),
    "on": Field("Arms", is_setting=True),
    "alternative": Field("Alternative", is_setting=True),
    "alpha": Field("Alpha", format="{:g}".format, is_setting=True),
    "margin": Field("Margin", format=level, is_setting=True),
    "method": Field("Method"),
    "notes": Field("Notes"),
}
SHARED = MEANING | {
    "metric": Field("Metric", is_setting=True),
    "include": Field("Runs", spelled_out=RUNS_INCLUDED, is_setting=True),
    "baseline": Field("Baseline", is_setting=True),
    "treatment": Field("Treatment", is_setting=True),
    "correction": Field("Correction", spelled_out=CORRECTIONS, is_setting=True),
    "unit": Field("Unit", spelled_out=UNITS, is_setting=True),
    "n": Field("n", "n is the number of runs that were analysed."),
    "n_excluded": Field("Excluded", "Excluded is the number of runs that were left out of the row."),
    "p": Field(
        "p",
        "p is the probability of a difference at least this large if the arms did not really differ.",
        format_by_row=_p_format,
    ),
    "p_adjusted": Field(
        _adjusted_heading,
        "The corrected p-value allows for the number of tests that were made together.",
        format_by_row=_p_format,
        footnote=_family_footnote,
    ),
    "family_id": Field("Family"),
    "family_size": Field("Tests"),
}

_INTERVAL_PART = re.compile(r"(.+)_(low|high|confidence)")


def fields_of(result: pd.DataFrame) -> dict[str, Field]:
    """The declaration of each of a result's columns that has one.

    A table with no `analysis` column, such as a few columns of a result, is formatted by the names of its columns.
    """
    analyses = list(declarations_of(result).values()) or [declaration(name) for name in BUILT_IN]
    declared = SHARED | {name: field for analysis in reversed(analyses) for name, field in analysis.columns.items()}
    return {name: field for name in result.columns if (field := _find(name, declared))}


def _find(name: Hashable, declared: dict[str, Field]) -> Field | None:
    if not isinstance(name, str):
        return None
    if name in declared:
        return declared[name]
    if (part := _INTERVAL_PART.fullmatch(name)) and (estimate := declared.get(part[1])):
        label = name.replace("_", " ").capitalize()
        if part[2] == "confidence":
            return Field(label, format=level)
        return Field(label, format=estimate.format, format_by_row=estimate.format_by_row)
    stem, _, suffix = name.rpartition("_")
    if (series := declared.get(stem + "_{}")) is None:
        return None
    return replace(series, label=lambda result, labels: series.heading(result, labels).format(suffix))
