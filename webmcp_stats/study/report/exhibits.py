"""Each table's part of the page: its findings, its figures and its rows, and the links that lead to them."""

import base64
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, cast

import pandas as pd

from webmcp_stats.render.table import Table
from webmcp_stats.render.table_layout import Layout, PrintedColumn
from webmcp_stats.results.declaration import declaration
from webmcp_stats.results.metadata import by_of
from webmcp_stats.results.rounding import MISSING
from webmcp_stats.results.row_runs import RunFinder
from webmcp_stats.results.shared_fields import fields_of
from webmcp_stats.study.claims import CheckedClaim
from webmcp_stats.study.contents import Contents
from webmcp_stats.study.figures import FigurePage
from webmcp_stats.study.report.markup import Heading, PageCell, PageRow, PageTable
from webmcp_stats.study.report.run_lists import PageTraces, RunLists
from webmcp_stats.study.report.size_limits import Limits

_LARGEST_DRAWING = 400_000  # bytes; an SVG grows with the runs that it shows, and a PNG does not


class Citation(NamedTuple):
    """A finding or a claim.

    Links to `anchor` highlight its `rows`, which are positions in its table, and mark its `columns` in those rows.
    """

    text: str
    anchor: str
    rows: Sequence[int]
    columns: Sequence[str] = ()


class Figure(NamedTuple):
    """One page of a figure. Each image is a data URL, or None if the report has no room or no need for it."""

    number: int
    page: FigurePage
    image: str | None
    narrow_image: str | None


class Exhibit(NamedTuple):
    """One table of the study as the report shows it, with its findings and its figures."""

    name: str
    number: int
    title: str
    analysis: str
    findings: list[Citation]
    figures: list[Figure]
    layout: Layout
    table: PageTable
    rows_left_out: int


def claim_anchor(name: str) -> str:
    return f"rows-of-claim-{name}"


def exhibits(
    contents: Contents, finder: RunFinder, lists: RunLists, traces: PageTraces, limits: Limits
) -> dict[str, Exhibit]:
    titles, figures, made = contents.titles(), _figures(contents, limits), {}
    questions: dict[Hashable, str] = {}
    for number, (name, table) in enumerate(contents.tables.items(), 1):
        analysis = contents.analysis_of(name)
        # A second analysis of the same rows is a check on the first, so only the first gets findings.
        is_first = questions.setdefault(_question(analysis, table.result), name) == name
        declared = declaration(analysis)
        found = list(declared.findings(table.result, table.labels)) if is_first and len(table.result) else []
        findings = [
            Citation(
                finding.text, f"rows-of-finding-{number}-{place}", cast(Sequence[int], finding.rows), finding.columns
            )
            for place, finding in enumerate(found, 1)
        ]
        claims = {key: each for key, each in contents.claims.items() if each.claim.table == name}
        citations = [*(_claim_citation(key, each) for key, each in claims.items()), *findings]
        claimed = [column for each in claims.values() for column in (each.claim.column, *each.claim.where) if column]
        claimed += [column for finding in found for column in finding.columns or declared.answer_columns(table.result)]

        positions = _rows_shown(len(table.result), citations, limits.rows_per_table)
        shown = _with_columns(replace(table, result=table.result.take(positions).reset_index(drop=True)), claimed)
        made[name] = Exhibit(
            name=name,
            number=number,
            title=titles[name],
            analysis=analysis,
            findings=findings,
            figures=figures[name],
            layout=shown.layout,
            table=_page_table(shown, positions, citations, finder, lists, traces),
            rows_left_out=len(table.result) - len(positions),
        )
    return made


def _claim_citation(name: str, checked: CheckedClaim) -> Citation:
    """A claim that counts rows has no column of its own, so it points at the columns that select those rows."""
    claim = checked.claim
    return Citation("", claim_anchor(name), checked.rows, [claim.column] if claim.column else list(claim.where))


def _question(analysis: str, result: pd.DataFrame) -> Hashable:
    """A key that is equal for variants of one comparison. A result without a baseline is never a variant."""
    about = [
        name for name in (*by_of(result), "metric", "statistic", "baseline", "treatment", "scope") if name in result
    ]
    return (analysis, result[about].to_csv(index=False)) if "baseline" in result else object()


def _rows_shown(count: int, citations: Sequence[Citation], most: int) -> list[int]:
    """The first row of each citation, then the rest of the briefest citations, then the top of the table."""
    first_rows = {int(min(each.rows)) for each in citations if len(each.rows)}
    cited = (int(row) for each in sorted(citations, key=lambda each: len(each.rows)) for row in each.rows)
    wanted = list(dict.fromkeys([*first_rows, *cited, *range(count)]))
    return sorted(wanted[: max(most, len(first_rows))])


def _with_columns(table: Table, claimed: Sequence[str]) -> Table:
    """Add the columns that a claim or a finding cites, or that name a run, so that no cited number is hidden."""
    result, fields, visible = table.result, fields_of(table.result), _printed_in(table)
    shown = [column.name for column in table.layout.columns]
    missing = [
        name
        for name in dict.fromkeys([*claimed, *_run_columns(result)])
        if name not in visible
        and name in result
        and result[name].notna().any()
        and not (name in fields and fields[name].is_setting)
    ]
    return replace(table, columns=[*shown, *missing]) if missing else table


def _printed_in(table: Table) -> dict[str, int]:
    """The position of the printed column that shows each column of the result.

    The ends of an interval are printed with their estimate, and a denominator with its count, as in 44/45.
    """
    fields = fields_of(table.result)
    shown = {column.name: place for place, column in enumerate(table.layout.columns)}
    ends = {f"{name}_{end}": place for name, place in shown.items() for end in ("low", "high")}
    totals = {total: place for name, place in shown.items() if name in fields and (total := fields[name].out_of)}
    return ends | totals | shown


def _run_columns(result: pd.DataFrame) -> list[str]:
    return [name for name in result.columns if name == "run_id" or str(name).endswith("_run_id")]


def _page_table(
    table: Table,
    positions: Sequence[int],
    citations: Sequence[Citation],
    finder: RunFinder,
    lists: RunLists,
    traces: PageTraces,
) -> PageTable:
    result, columns = table.result, table.layout.columns
    headings = list(map(_heading, columns))
    cells = [[PageCell(*cell) for cell in column.cells] for column in columns]
    for place, column in enumerate(columns):
        if column.name in _run_columns(result):
            traces.add(result[column.name].dropna().tolist())
            cells[place] = [PageCell() if pd.isna(run_id) else traces.cell(run_id) for run_id in result[column.name]]
    links = [lists.link(wanted) for wanted in finder.filters(result)]
    if any(links):
        headings.append(Heading("Evidence", "controls"))
        cells.append([PageCell(links=each) for each in links])

    rows = {position: list(its_cells) for position, *its_cells in zip(positions, *cells, strict=True)}
    cited_by: dict[int, list[str]] = {position: [] for position in positions}
    printed_in = _printed_in(table)
    for citation in citations if positions else ():
        cited_rows = sorted(set(citation.rows) & set(positions))
        places = sorted({printed_in[name] for name in citation.columns if name in printed_in})
        for row in cited_rows:
            cited_by[row].append(citation.anchor)
            for place in places:
                rows[row][place] = rows[row][place]._replace(cited_by=[*rows[row][place].cited_by, citation.anchor])
        # A claim that selects no row leads to the top of its table. A card hides empty cells, so those get no anchor.
        first = rows[cited_rows[0] if cited_rows else positions[0]]
        place = next((place for place in places if first[place].value not in ("", MISSING)), 0)
        first[place] = first[place]._replace(anchors=[*first[place].anchors, citation.anchor])
    return PageTable(headings, [PageRow(rows[position], cited_by[position]) for position in positions])


def _heading(column: PrintedColumn) -> Heading:
    return Heading(column.heading, "label" if column.is_label else "number" if column.is_numeric else "text")


def _figures(contents: Contents, limits: Limits) -> Mapping[str, list[Figure]]:
    """The figures of each table, numbered in the order of the page.

    If the report has no room for every image, first pages are kept before later pages, and wide images before narrow.
    """
    names = [name for table in contents.tables for name in _figures_of(contents, table)]
    pages = [(place, page) for name in names for place, page in enumerate(contents.figures[name])]
    images: dict[str, str] = {}
    narrow_images: dict[str, str] = {}
    room = limits.figure_bytes
    for _, page in sorted(pages, key=lambda each: each[0]):
        if len(image := _wide_image(page)) <= room:
            images[page.stem], room = image, room - len(image)
    for _, page in sorted(pages, key=lambda each: each[0]):
        # The narrow drawing is about as large as the wide SVG, so do not draw one that is unlikely to fit.
        if page.draw_narrow and page.stem in images and len(page.images["svg"]) <= room:
            drawing = page.draw_narrow()
            if len(image := _data_url("svg+xml", drawing)) <= room:
                narrow_images[page.stem], room = image, room - len(image)
    return {
        table: [
            Figure(names.index(name) + 1, page, images.get(page.stem), narrow_images.get(page.stem))
            for name in _figures_of(contents, table)
            for page in contents.figures[name]
        ]
        for table in contents.tables
    }


def _figures_of(contents: Contents, table: str) -> Iterator[str]:
    return (name for name, call in contents.spec.figures.items() if call.own.table == table)


def _wide_image(page: FigurePage) -> str:
    svg, png = page.images["svg"], page.images["png"]
    return _data_url("svg+xml", svg) if len(svg) <= max(_LARGEST_DRAWING, len(png)) else _data_url("png", png)


def _data_url(kind: str, image: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(image).decode()}"
