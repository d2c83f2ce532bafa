"""Put the report together, with the CSV files that hold what it has no room for."""

from collections.abc import Mapping
from html import escape

import pandas as pd

import webmcp_stats as ws
from webmcp_stats.render.table import table
from webmcp_stats.results.row_runs import RunFinder
from webmcp_stats.study.claims import CheckedClaim
from webmcp_stats.study.contents import Contents
from webmcp_stats.study.figures import NARROW
from webmcp_stats.study.methods import methods
from webmcp_stats.study.report.answer import plan_warnings, setup, terms
from webmcp_stats.study.report.data_section import data_section, exclusions
from webmcp_stats.study.report.exhibits import Exhibit, claim_anchor, exhibits
from webmcp_stats.study.report.markup import Heading, Link, PageCell, PageRow, PageTable, has_long_word, unbroken
from webmcp_stats.study.report.run_lists import PageTraces, RunLists, published_runs
from webmcp_stats.study.report.size_limits import MOST_REPORT_BYTES, Limits
from webmcp_stats.study.summary import render_summary
from webmcp_stats.study.templating import fill


def report_files(contents: Contents) -> dict[str, str]:
    """The page, its evidence and its narrow figures, by their paths in the build."""
    runs, finder = published_runs(contents), RunFinder(contents.prepared.data)
    excluded = exclusions(contents, runs)
    limits = Limits()
    page, shown = _page(contents, runs, excluded, finder, limits)
    while len(page.encode(errors="replace")) >= MOST_REPORT_BYTES and any(limits):
        limits = limits.shrunk()
        page, shown = _page(contents, runs, excluded, finder, limits)
    narrow = [figure.page for exhibit in shown.values() for figure in exhibit.figures if figure.narrow_image]
    return {
        "report.html": page,
        **{f"{each.stem}.{NARROW}": each.draw_narrow().decode() for each in narrow if each.draw_narrow},
        "evidence/runs.csv": table(runs).to_csv(),
        "evidence/excluded.csv": table(excluded.assign(tables=excluded["tables"].map(" ".join))).to_csv(),
        "evidence/files.csv": table(pd.concat([contents.files_read(), contents.files_not_read()])).to_csv(),
    }


def _page(
    contents: Contents, runs: pd.DataFrame, excluded: pd.DataFrame, finder: RunFinder, limits: Limits
) -> tuple[str, Mapping[str, Exhibit]]:
    traces, lists = PageTraces(contents, limits), RunLists(contents, runs, excluded, finder)
    shown = exhibits(contents, finder, lists, traces, limits)
    data = data_section(contents, runs, excluded, traces, limits)
    if len(runs) <= limits.traces:
        traces.add(runs["run_id"].tolist())
    run_lists = lists.lists(traces, limits)
    claims = _claims_table(contents, shown)

    tables = [claims, data.grid, *(each.table for each in shown.values()), *(each.table for each in run_lists)]
    tables += [each.table for each in (data.files_read, data.files_not_read, data.warnings, data.excluded)]
    opening = setup(contents, runs, excluded, finder) if contents.answer else None
    first_findings = [finding.text for name in contents.answer for finding in shown[name].findings]
    page = fill(
        "report.html",
        spec=contents.spec,
        summary=render_summary(contents.spec.summary, lambda name: _claim_link(name, contents.claims[name], shown)),
        setup=opening,
        plan_warnings=plan_warnings(contents),
        answer=[shown[name] for name in contents.answer],
        terms=terms([opening.text if opening else "", *first_findings]),
        supporting=[each for name, each in shown.items() if name not in contents.answer],
        data=data,
        claims=claims,
        failed=sum(not each.holds for each in contents.claims.values()),
        methods=methods(contents, contents.by_number),
        run_lists=run_lists,
        traces=traces.by_run,
        anchors=[anchor for each in shown.values() for anchor in each.table.anchors],
        widths=sorted({width for each in tables if each for width in each.least_widths.items()}),
        has_long_word=has_long_word,
        unbroken=unbroken,
        version=ws.__version__,
    )
    return page, shown


def _evidence(name: str, exhibit: Exhibit) -> str:
    """The target of a claim's link: its rows, or its table if the table is empty."""
    return claim_anchor(name) if exhibit.table.rows else f"table-{exhibit.name}"


def _claim_link(name: str, checked: CheckedClaim, shown: Mapping[str, Exhibit]) -> str:
    """A value in the summary links to its rows, or to its claim if that claim fails."""
    exhibit, value = shown[checked.claim.table], unbroken(checked.computed)
    if not checked.holds:
        return f'<a class="value fails" href="#claim-{name}">{value} (stated: {escape(checked.stated)})</a>'
    title = escape(f"{checked.claim.text} (Table {exhibit.number})")
    return f'<a class="value" href="#{_evidence(name, exhibit)}" title="{title}">{value}</a>'


def _claims_table(contents: Contents, shown: Mapping[str, Exhibit]) -> PageTable:
    rows = []
    for name, checked in contents.claims.items():
        exhibit = shown[checked.claim.table]
        links = [
            Link(f"Table\u00a0{exhibit.number}", _evidence(name, exhibit)),
            *(Link(f"Figure\u00a0{each.number}", f"figure-{each.page.stem}") for each in exhibit.figures[:1]),
            Link("Method", f"method-{exhibit.analysis}"),
        ]
        verdict = "recorded" if contents.spec.draft and checked.holds else checked.verdict
        values = [checked.stated, checked.computed]
        if checked.claim.count is not None:  # a bare count could be mistaken for a number in the claim's text
            values = [f"{value} {'row' if value == '1' else 'rows'}" for value in values]
        texts = (checked.claim.text, *values, verdict)
        cells = [*(PageCell(text, stands_out=not checked.holds) for text in texts), PageCell(links=links)]
        rows.append(PageRow([cells[0]._replace(anchors=[f"claim-{name}"]), *cells[1:]]))
    headings = [Heading("Claim", "label"), Heading("Stated", "number"), Heading("Computed", "number")]
    return PageTable([*headings, Heading("Verdict", "text"), Heading("Evidence", "text")], rows)
