"""What an analysis declares about its result. Tables, figures, commands and reports know nothing else of it."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import pandas as pd

from webmcp_stats.registry import find_analysis, is_analysis
from webmcp_stats.results.rounding import Labels, quantity

ResultRow: TypeAlias = Mapping[Any, Any]
Formatter: TypeAlias = Callable[[Any], str]


@dataclass(frozen=True)
class Field:
    """How one column of a result is shown.

    An estimate's interval needs no fields of its own. It is in the columns ``NAME_low`` and ``NAME_high``, and its
    level is in ``NAME_confidence`` where that exists, and otherwise in ``confidence``.

    Attributes
    ----------
    label
        The heading, or a function that writes it from the result and the user's labels.
    meaning
        A whole sentence for a reader who does not know the term. A report prints it under the table, and a
        notebook has it in a section that the reader can open.
    format
        Writes one number.
    format_by_row
        Chooses the format from the row, for a column that holds rates in some rows and tokens in others.
    spelled_out
        What to print for each code, such as "Holm" for ``"holm"``.
    out_of, joint_label
        Another column to print after a slash, as in "44/45", and the heading for the two together.
    is_setting
        The column repeats an option of the call. A caption states it, so a table shows it only where rows differ.
    names_row
        The column tells apart the rows of one cell, as `choice` does in `sensitivity`.
    footnote
        A remark on the whole column, or a function that writes it or returns None. Unlike `meaning`, it is printed
        in every format that shows the column.
    """

    label: str | Callable[[pd.DataFrame, Labels], str]
    meaning: str = ""
    format: Formatter = quantity
    format_by_row: Callable[[ResultRow], Formatter] | None = None
    spelled_out: Mapping[str, str] | None = None
    out_of: str | None = None
    joint_label: str | None = None
    is_setting: bool = False
    names_row: bool = False
    footnote: str | Callable[[pd.DataFrame], str | None] = ""

    def heading(self, result: pd.DataFrame, labels: Labels) -> str:
        return self.label if isinstance(self.label, str) else self.label(result, labels)

    def remark(self, result: pd.DataFrame) -> str | None:
        return self.footnote if isinstance(self.footnote, str) else self.footnote(result)

    def format_for(self, row: ResultRow) -> Formatter:
        return self.format_by_row(row) if self.format_by_row else self.format


class Finding(NamedTuple):
    """A statement about a result, with the index labels of the rows and the names of the columns that it cites.

    A report shows those columns even if the study hides them. Without `columns`, it shows the whole default table.
    """

    text: str
    rows: Sequence[Hashable] = ()
    columns: Sequence[str] = ()


@dataclass(frozen=True)
class Analysis:
    """The declaration of an analysis.

    Users slice results, so `table` and `caption` must work when any column is missing: read columns with
    `constant` or ``result.get``. `findings` and `methods` may count on every column, and on at least one row.

    Attributes
    ----------
    title
        A heading for the result in a report.
    statistic
        What is estimated. It fills the `statistic` column, unless the function gives that column itself.
    columns
        Every column that is not one of the cells' own. A name such as ``"power_at_{}"`` stands for a series of
        columns, and ``{}`` in its label is filled in likewise.
    table
        The columns that answer the question, in order, or a function that picks them. A column with no value is
        left out. They come first in the result too.
    caption
        One sentence that says what the table holds.
    findings
        What the result shows, in words.
    methods
        Whole sentences for a paper's methods. A report prints each distinct sentence once.
    figures
        The names of the plots that draw this result, the default one first.
    failure
        For a check, says why it failed, or gives None. The command then exits with status 1.
    overview
        Condenses a long result into a few rows, which are displayed above it. It may return None.
    """

    title: str
    statistic: str
    columns: Mapping[str, Field]
    table: Sequence[str] | Callable[[pd.DataFrame], Sequence[str]]
    caption: Callable[[pd.DataFrame, Labels], str]
    findings: Callable[[pd.DataFrame, Labels], Iterable[Finding]]
    methods: Callable[[pd.DataFrame], Iterable[str]]
    figures: Sequence[str] = ()
    failure: Callable[[pd.DataFrame], str | None] | None = None
    overview: Callable[[pd.DataFrame], pd.DataFrame | None] | None = None

    def answer_columns(self, result: pd.DataFrame) -> list[str]:
        """The columns of the default table that this result has."""
        return [name for name in (self.table(result) if callable(self.table) else self.table) if name in result]


def declaration(name: str) -> Analysis:
    """The declaration of the analysis with this name."""
    analysis: Analysis = find_analysis(name)[1]
    return analysis


def declarations_of(result: pd.DataFrame) -> dict[str, Analysis]:
    """The analyses that made a result's rows, by name. A user's own table has none, and a stack may have several."""
    names = result["analysis"].astype(str).unique().tolist() if "analysis" in result else []
    return {name: declaration(name) for name in names if is_analysis(name)}
