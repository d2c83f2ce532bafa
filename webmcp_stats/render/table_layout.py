"""Lay a result out as plain text, as its analysis declares: which columns, under what headings, and how rounded."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import pandas as pd

from webmcp_stats.render.count_notes import varied_counts, without_shown_counts
from webmcp_stats.render.footnotes import Footnote, footnotes, sentence
from webmcp_stats.results.declaration import Field, ResultRow, declarations_of
from webmcp_stats.results.metadata import by_of, interval_level, varying_settings
from webmcp_stats.results.rounding import MISSING, Labels, heading, label, level, quantity, rounded_together
from webmcp_stats.results.shared_fields import MEANING, constant, fields_of
from webmcp_stats.wording import listed

_NUMERIC_KINDS = ("integer", "floating", "mixed-integer-float")


class PrintedCell(NamedTuple):
    """A value as it is printed, and its interval in brackets if it has one."""

    value: str
    interval: str = ""

    def __str__(self) -> str:
        return f"{self.value} {self.interval}" if self.interval else self.value


class PrintedColumn(NamedTuple):
    """One printed column. A label names its row, as a task or a model does."""

    name: str
    heading: str
    cells: list[PrintedCell]
    is_numeric: bool
    is_label: bool = False


class Layout(NamedTuple):
    """A table as plain text. `terms` explains, in whole sentences, the columns that are shown."""

    caption: str
    columns: list[PrintedColumn]
    footnotes: list[Footnote]
    terms: list[str]


def lay_out(result: pd.DataFrame, columns: Sequence[str] | None, labels: Labels) -> Layout:
    """`result` must have no labels in its index. Without `columns`, those that its analysis names are shown."""
    by, fields = by_of(result), fields_of(result)
    fields = {name: field for name, field in fields.items() if name not in by}
    wanted = _default_columns(result, by, fields) if columns is None else columns
    shown = [name for name in wanted if name not in ("method", "notes")]
    writer = _ColumnWriter(result, by, fields, shown, labels)
    laid_out = [writer.column(name) for name in shown]

    marks, notes = footnotes(without_shown_counts(result, shown), {name: writer.heading(name) for name in shown})
    if any(marks):
        laid_out.append(PrintedColumn("notes", "Notes", [PrintedCell(mark) for mark in marks], is_numeric=False))
    declared = [fields[name] for name in shown if name in fields]
    remarks = [field.remark(result) for field in declared] + [writer.level_remark()]
    notes = [Footnote("", sentence(remark)) for remark in dict.fromkeys(remarks) if remark] + notes
    terms = [field.meaning for field in declared if field.meaning and declarations_of(result)]
    if pairs := [writer.heading(name) for name in shown if writer.joins_arms(name)]:
        verb = "is" if len(pairs) == 1 else "are"
        terms.insert(0, f"{listed(pairs)} {verb} given for both arms, as baseline/treatment.")
    return Layout(caption(result, labels), laid_out, notes, list(dict.fromkeys(terms)))


def caption(result: pd.DataFrame, labels: Labels) -> str:
    """What the table holds. Stacked results of several analyses get a sentence each."""
    texts = (
        analysis.caption(result[result["analysis"] == name], labels).lstrip(":, ")
        for name, analysis in declarations_of(result).items()
    )
    return " ".join(sentence(text) for text in texts if text)


def _default_columns(result: pd.DataFrame, by: list[str], fields: dict[str, Field]) -> list[str]:
    analyses = declarations_of(result)
    if not analyses:
        names = [name for name in result.columns if name not in MEANING or "by" not in result]
        ends = {f"{name}_{end}" for name in names if _has_interval(result, name) for end in ("low", "high")}
        return [name for name in names if name not in ends]
    answers = [
        column
        for name, analysis in analyses.items()
        for column in analysis.answer_columns(result[result["analysis"] == name])
        if result[column].notna().any()
    ]
    excluded = [name for name in varied_counts(result) if name == "n_excluded"]
    added_by_user = [name for name in result.columns if name not in fields]
    return list(dict.fromkeys([*by, *varying_settings(result), *answers, *excluded, *added_by_user]))


def _has_interval(result: pd.DataFrame, name: str) -> bool:
    return f"{name}_low" in result and f"{name}_high" in result


class _ColumnWriter:
    """Writes the columns of one table."""

    def __init__(
        self, result: pd.DataFrame, by: list[str], fields: dict[str, Field], shown: list[str], labels: Labels
    ) -> None:
        self.result, self.by, self.fields, self.shown, self.labels = result, by, fields, shown, labels
        self.levels_shown: set[float | None] = set()
        values = result.astype(object).to_numpy().tolist()
        self.rows: list[ResultRow] = [dict(zip(result.columns, row, strict=True)) for row in values]

    def heading(self, name: str) -> str:
        field = self.fields.get(name)
        if field is None or name in (self.labels or {}):
            text = heading(str(name), self.labels)
            is_plain_name = text == name and name not in self.by and name.isidentifier() and name.islower()
            return name.replace("_", " ").capitalize() if is_plain_name else text
        if field.joint_label and self._denominator(field):
            return field.joint_label
        return field.heading(self.result, self.labels)

    def column(self, name: str) -> PrintedColumn:
        field, values = self.fields.get(name, Field(str(name))), [row[name] for row in self.rows]
        if name in self.by:
            cells = [PrintedCell(label(value, self.labels)) for value in values]
            return PrintedColumn(name, self.heading(name), cells, is_numeric=False, is_label=True)
        is_arm = name in ("baseline", "treatment")  # an arm may be named by a number, which is not to be rounded
        if not is_arm and pd.api.types.infer_dtype(self.result[name]) in _NUMERIC_KINDS:
            return self._numbers(name, field)
        cells = [PrintedCell(self._text(name, field, value)) for value in values]
        return PrintedColumn(
            name, self.heading(name), cells, is_numeric=False, is_label=field.is_setting or field.names_row
        )

    def _text(self, name: str, field: Field, value: Any) -> str:
        if pd.api.types.is_scalar(value) and (pd.isna(value) or value == ""):  # a CSV file cannot tell the two apart
            return MISSING
        if pd.api.types.is_bool(value):
            return "yes" if value else "no"
        if name == "metric":
            return heading(value, self.labels)
        return label((field.spelled_out or {}).get(str(value), value), self.labels)

    def joins_arms(self, name: str) -> bool:
        """Whether the column prints the baseline's count and the treatment's together, as in 4/5."""
        return name in self.fields and name.endswith("_baseline") and self._denominator(self.fields[name]) is not None

    def level_remark(self) -> str | None:
        """Explain a level such as 93.75%, if the columns that were written so far show one."""
        wanted = constant(self.result, "confidence")
        if wanted and any(shown and level(shown) != level(wanted) and shown < wanted for shown in self.levels_shown):
            return f"Where a sample is too small for a {level(wanted)} interval, the actual confidence level is shown"
        return None

    def _denominator(self, field: Field) -> str | None:
        return field.out_of if field.out_of in self.result and field.out_of not in self.shown else None

    def _numbers(self, name: str, field: Field) -> PrintedColumn:
        title, denominator = self.heading(name), self._denominator(field)
        has_interval = _has_interval(self.result, name) and not {f"{name}_low", f"{name}_high"} & set(self.shown)

        def shows_interval(row: ResultRow) -> bool:
            """The interval of a single run has a confidence level of 0, so it is not shown."""
            return has_interval and not pd.isna(row[f"{name}_low"]) and interval_level(row, name) != 0

        levels = [interval_level(row, name) for row in self.rows if shows_interval(row)]
        self.levels_shown.update(levels)
        usual_level = Counter(levels).most_common(1)[0][0] if levels else None
        if levels:
            title += " (CI)" if usual_level is None else f" ({level(usual_level)} CI)"

        def cell(row: ResultRow) -> PrintedCell:
            if pd.isna(row[name]):
                return PrintedCell(MISSING)
            write, total = field.format_for(row), f"/{quantity(row[denominator])}" if denominator else ""
            if not shows_interval(row):
                return PrintedCell(write(row[name]) + total)
            value, low, high = rounded_together(write, row[name], row[f"{name}_low"], row[f"{name}_high"])
            own_level = interval_level(row, name)
            opening = "" if own_level in (usual_level, None) else f"{level(own_level)} CI "
            return PrintedCell(value + total, f"({opening}{low} to {high})")

        return PrintedColumn(name, title, [cell(row) for row in self.rows], is_numeric=True)
