"""A result as a table for Jupyter, a terminal, Markdown, HTML, LaTeX, CSV or JSON."""

import html
import json
import math
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import pandas as pd

from webmcp_stats.errors import OptionError, check_choice
from webmcp_stats.render import escape
from webmcp_stats.render.table_layout import Layout, PrintedCell, PrintedColumn, lay_out
from webmcp_stats.results.declaration import declarations_of
from webmcp_stats.results.label_checks import check_labels
from webmcp_stats.results.metadata import flat
from webmcp_stats.results.rounding import Labels

_WIDE_TABLE = 100  # characters
_SHORT_TEXT = 20  # characters; longer text may wrap anywhere, so that it never pushes a number out of view


def html_table(layout: Layout) -> str:
    columns = layout.columns
    head = "".join(f'<th scope="col" {_attributes(column)}>{html.escape(column.heading)}</th>' for column in columns)
    rows = zip(*([_cell(cell, column) for cell in column.cells] for column in columns), strict=True)
    body = "\n".join(f"<tr>{''.join(cells)}</tr>" for cells in rows)
    notes = " ".join(
        (f"<sup>{mark}</sup>&nbsp;" if mark else "") + html.escape(text) for mark, text in layout.footnotes
    )
    width = sum(2 + max(map(len, [column.heading, *map(str, column.cells)])) for column in columns)
    size = ";font-size:0.85em" if width > _WIDE_TABLE else ""
    # The last two class names keep a notebook from typesetting dollar signs as mathematics.
    return (
        '<div class="ws-table tex2jax_ignore mathjax_ignore">\n'
        + (f'<p class="ws-caption">{html.escape(layout.caption)}</p>\n' if layout.caption else "")
        + f'<div class="ws-scroll" style="overflow-x:auto"><table style="margin-left:0;table-layout:auto{size}">\n'
        + f"<thead><tr>{head}</tr></thead>\n<tbody>\n{body}\n</tbody></table></div>\n"
        + (f'<p class="ws-notes" style="font-size:0.85em;max-width:60em">{notes}</p>\n' if notes else "")
        + "</div>\n"
    )


def _html_terms(terms: Sequence[str]) -> str:
    """The meanings of the columns, folded away so that they do not crowd a notebook."""
    if not terms:
        return ""
    return (
        '<details class="tex2jax_ignore mathjax_ignore" style="font-size:0.85em;max-width:60em">'
        f"<summary>What the columns mean</summary><p>{html.escape(' '.join(terms))}</p></details>\n"
    )


def _attributes(column: PrintedColumn, style: str = "") -> str:
    return f'style="text-align:{"right" if column.is_numeric else "left"}{style}"'


def _cell(cell: PrintedCell, column: PrintedColumn) -> str:
    """A narrow cell breaks before its interval, and inside it only if that is not enough."""
    if cell.interval:
        parts = (f'<span style="display:inline-block">{html.escape(part)}</span>' for part in cell)
        return f"<td {_attributes(column)}>{' '.join(parts)}</td>"
    if column.is_numeric:
        return f"<td {_attributes(column, ';white-space:nowrap')}>{html.escape(cell.value)}</td>"
    wrapping = ";overflow-wrap:anywhere;min-width:7em" if len(cell.value) > _SHORT_TEXT else ""
    return f"<td {_attributes(column, wrapping)}>{html.escape(cell.value)}</td>"


_MOST_ROWS_IN_JUPYTER = 200
_LATEX_ROWS_PER_PAGE = 40
_LATEX_CELL_WIDTH = 32
_TEXT_WIDTH = 100


def table(result: pd.DataFrame, *, columns: Sequence[str] | None = None, labels: Labels = None) -> "Table":
    """Round a result for reading, with its method and notes as footnotes.

    Parameters
    ----------
    result : DataFrame
        From any analysis, or any other table.
    columns : list of str, optional
        The columns to show, in place of the usual ones. An estimate brings its interval along.
    labels : dict, optional
        Display names for values and columns, such as ``{"claude-haiku-4-5": "Haiku"}``.

    Returns
    -------
    Table
        Shows itself in Jupyter and in a terminal, and has `to_markdown`, `to_latex`, `to_html` and `to_text`.
        `to_csv` and `to_json` give every column at full precision.

    Examples
    --------
    >>> import webmcp_stats as ws
    >>> print(ws.table(ws.pass_rates(ws.example(), by="condition"), columns=["condition", "n_passed"]).to_markdown())
    | Condition   | Passed |
    |:------------|-------:|
    | baseline    |  44/45 |
    ...
    """
    if not isinstance(result, pd.DataFrame):
        raise OptionError(f"ws.table takes a DataFrame, such as a result of ws.compare, not {type(result).__name__}.")
    result, columns = flat(result), [columns] if isinstance(columns, str) else columns
    for name in columns or ():
        check_choice("column", name, result.columns)
    check_labels(labels, result)
    return Table(result, columns, labels)


@dataclass(frozen=True, repr=False, eq=False)
class Table:
    """A result, ready to be written in any format. Users' text stays text in each."""

    result: pd.DataFrame
    columns: Sequence[str] | None
    labels: Labels
    title: str | None = None

    @cached_property
    def layout(self) -> Layout:
        layout = lay_out(self.result, self.columns, self.labels)
        return layout._replace(caption=" ".join(filter(None, [self.title, layout.caption])))

    @property
    def caption(self) -> str:
        return self.layout.caption

    @cached_property
    def _overview(self) -> "Table | None":
        """The few rows that an analysis puts above its default table on a screen."""
        analyses = list(declarations_of(self.result).values())
        condense = analyses[0].overview if len(analyses) == 1 and self.columns is None else None
        rows = condense(self.result) if condense else None
        return None if rows is None else Table(flat(rows), None, self.labels)

    def to_text(self) -> str:
        return self._overview_as("text") + self._own_text()

    def _overview_as(self, form: Literal["text", "html"]) -> str:
        if self._overview is None:
            return ""
        return (self._overview._own_text() if form == "text" else self._overview.to_html()) + "\n"

    def _own_text(self) -> str:
        head, *rows = self._aligned(escape.one_line)
        lines = ["  ".join(row).rstrip() for row in (head, ["-" * len(cell) for cell in head], *rows)]
        notes = [
            textwrap.fill(
                escape.one_line(text),
                _TEXT_WIDTH,
                initial_indent=mark and f"{mark}) ",
                subsequent_indent="   ",
            )
            for mark, text in self.layout.footnotes
        ]
        return _paragraphs(escape.one_line(self.caption), "\n".join(lines), "\n".join(notes))

    def to_markdown(self) -> str:
        head, *rows = self._aligned(escape.markdown)
        rule = [
            "-" * (len(cell) + 1) + ":" if column.is_numeric else ":" + "-" * (len(cell) + 1)
            for cell, column in zip(head, self.layout.columns, strict=True)
        ]
        head_line, *lines = (f"| {' | '.join(row)} |" for row in (head, *rows))
        return _paragraphs("\n".join([head_line, f"|{'|'.join(rule)}|", *lines]), self._notes(escape.markdown, "*{}* "))

    def to_latex(self) -> str:
        """A booktabs tabular and its notes. Long tables come in page-sized parts; a document may define
        ``\\wsfit`` to scale them."""
        head, *rows = (" & ".join(row) + r" \\" for row in self._aligned(_latex_cell))
        alignment = "".join("r" if column.is_numeric else "l" for column in self.layout.columns)
        parts = [
            "\n".join(
                [
                    rf"\wsfit{{\begin{{tabular}}{{@{{}}{alignment}@{{}}}}",
                    *(
                        r"\toprule",
                        head,
                        r"\midrule",
                        *rows[start : start + _LATEX_ROWS_PER_PAGE],
                        r"\bottomrule",
                    ),
                    r"\end{tabular}}",
                ]
            )
            for start in range(0, max(len(rows), 1), _LATEX_ROWS_PER_PAGE)
        ]
        notes = self._notes(escape.latex, r"\textsuperscript{{{}}}~")
        return (
            r"\providecommand{\wsfit}[1]{#1}"
            + "\n"
            + _paragraphs(
                *parts, notes and rf"\nopagebreak\smallskip{{\footnotesize\raggedright\noindent {notes}\par}}"
            )
        )

    def to_html(self) -> str:
        return html_table(self.layout)

    def to_csv(self) -> str:
        texts = self.result.select_dtypes(exclude=["number", "bool"])
        safe = self.result.copy()
        safe[texts.columns] = texts.astype(object).map(escape.spreadsheet)
        return safe.rename(columns=escape.spreadsheet).to_csv(index=False, lineterminator="\r\n")

    def to_json(self) -> str:
        """A list of rows. JSON has no infinity, so an unbounded end of an interval is null, like an unknown."""
        known = self.result.astype(object).where(self.result.notna(), None)
        known = known.mask(known.isin([math.inf, -math.inf]), None)
        rows = (json.dumps(row, default=str, allow_nan=False) for row in known.to_dict("records"))
        return "[\n" + ",\n".join(rows) + "\n]\n"

    def __repr__(self) -> str:
        return self.preview("text", _MOST_ROWS_IN_JUPYTER)

    def __str__(self) -> str:
        return self.to_text().rstrip("\n")

    def _repr_html_(self) -> str:
        return self.preview("html", _MOST_ROWS_IN_JUPYTER)

    def preview(self, form: Literal["text", "html"], most_rows: int | None) -> str:
        """The top of the table, and how many rows there are if it has more."""
        top = replace(self, result=self.result.iloc[:most_rows])
        own = top._own_text() if form == "text" else top.to_html() + _html_terms(top.layout.terms)
        text = self._overview_as(form) + own.rstrip("\n")
        if len(top.result) == len(self.result):
            return text
        return f"{text}\nThe first {len(top.result):,} of {len(self.result):,} rows."

    def _aligned(self, escaped: Callable[[str], str]) -> list[tuple[str, ...]]:
        """The heading and the rows, padded so that the source reads as a table too."""
        padded = []
        for column in self.layout.columns:
            cells = [escaped(cell) for cell in (column.heading, *map(str, column.cells))]
            width = max(map(len, cells))
            padded.append([cell.rjust(width) if column.is_numeric else cell.ljust(width) for cell in cells])
        return list(zip(*padded, strict=True)) or [()]

    def _notes(self, escaped: Callable[[str], str], mark_format: str) -> str:
        return " ".join(
            (mark_format.format(mark) if mark else "") + escaped(text) for mark, text in self.layout.footnotes
        )


def _latex_cell(text: str) -> str:
    """A long name or sentence wraps, or it would shrink the whole table. Numbers with intervals stay whole."""
    if len(text) <= _LATEX_CELL_WIDTH or text.endswith(")"):
        return escape.latex(text)
    lines = textwrap.wrap(escape.one_line(text), _LATEX_CELL_WIDTH)
    return r"\begin{tabular}[t]{@{}l@{}}" + r"\\".join(map(escape.latex, lines)) + r"\end{tabular}"


def _paragraphs(*paragraphs: str) -> str:
    return "\n\n".join(filter(None, paragraphs)) + "\n"
