"""The section on the data: the design, the files that were read, and whatever was doubtful or left out."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import pandas as pd

from webmcp_stats.api.dataset import Dataset
from webmcp_stats.dataset.overview import Overview
from webmcp_stats.render.footnotes import sentence
from webmcp_stats.results.inclusion import is_set
from webmcp_stats.results.rounding import MISSING, Labels, heading, label, quantity
from webmcp_stats.results.row_runs import excluded_runs
from webmcp_stats.study.contents import Contents
from webmcp_stats.study.report.markup import Heading, Link, PageCell, PageRow, PageTable
from webmcp_stats.study.report.run_lists import PageTraces
from webmcp_stats.study.report.size_limits import Limits
from webmcp_stats.study.spec import Spec
from webmcp_stats.wording import counted, listed, shortened

_LONGEST_ERROR = 160


def exclusions(contents: Contents, runs: pd.DataFrame) -> pd.DataFrame:
    """A row per run and reason: run_id, reason, and the names of the `tables`, which is empty if it holds for all."""
    tables_of: dict[tuple[str, str], dict[str, None]] = {}
    for name, table in contents.tables.items():
        for run_id, reason in _left_out_of(contents.prepared.data, table.result, runs):
            tables_of.setdefault((run_id, reason), {})[name] = None
    before = contents.prepared.unselected.read("runs", ["run_id"])["run_id"].dropna()
    for run_id in before[~before.isin(runs["run_id"])]:
        tables_of[run_id, "not selected by `where` in the study's [data]"] = {}
    rows = [(run_id, reason, list(tables)) for (run_id, reason), tables in tables_of.items()]
    return pd.DataFrame(rows, columns=["run_id", "reason", "tables"])


def _left_out_of(data: Dataset, result: pd.DataFrame, runs: pd.DataFrame) -> Iterator[tuple[str, str]]:
    if "include" not in result:
        return
    excluded = excluded_runs(result, data)
    its = runs.take(excluded["position"].to_numpy())
    for run_id, error, reason in zip(its["run_id"], its["error"], excluded["reason"], strict=True):
        yield run_id, reason if pd.isna(error) else f"{reason}: {shortened(error, _LONGEST_ERROR)}"


_MOST_NAMED = 8
_HASH_DIGITS = 12


class Excerpt(NamedTuple):
    """The first rows of a table that has `total` rows. A CSV file holds all of them."""

    table: PageTable
    total: int


class DataSection(NamedTuple):
    """`descriptions` has, under "Conditions" and "Tasks", each one's name and text."""

    descriptions: dict[str, list[tuple[str, str]]]
    legend: str
    grid: PageTable | None
    remarks: list[str]
    steps: list[str]
    formats: str
    files_read: Excerpt
    files_not_read: Excerpt
    warnings: Excerpt
    excluded: Excerpt


def data_section(
    contents: Contents, runs: pd.DataFrame, excluded: pd.DataFrame, traces: PageTraces, limits: Limits
) -> DataSection:
    spec, data = contents.spec, contents.prepared.data
    overview = Overview(data, partial(label, labels=spec.labels))
    read, sources = contents.files_read(), data.sources
    not_read = contents.files_not_read()
    remark = sources["warning"].fillna(sources["reason"].where(sources.index.isin(read.index)))
    warned = sources.assign(warning=remark).dropna(subset="warning")
    formats = [
        f"{counted(count, 'file')} in the {name} format" for name, count in read["format"].value_counts().items()
    ]
    listing = partial(_listing, most=limits.files_listed)
    return DataSection(
        descriptions={
            f"{column.capitalize()}s": texts
            for column, described in spec.descriptions.items()
            if (texts := [(label(name, spec.labels), text) for name, text in described.items() if text])
        },
        legend=overview.legend,
        grid=_grid(overview, spec),
        remarks=[*overview.remarks(), *_caps(runs, spec.labels)],
        steps=[step["summary"] for step in data.history],
        formats=listed(formats),
        files_read=listing(
            read.assign(sha256=read["sha256"].str[:_HASH_DIGITS]),
            {"path": "File", "format": "Format", "runs": "Runs", "sha256": "SHA-256 (start)"},
        ),
        files_not_read=listing(not_read, {"path": "File", "status": "Status", "reason": "Reason"}),
        warnings=listing(_merged(warned), {"path": "File", "warning": "Warning"}),
        excluded=_excluded(excluded, list(contents.tables), traces, limits),
    )


def _grid(overview: Overview, spec: Spec) -> PageTable | None:
    if overview.grid is None:
        return None
    row_labels, conditions, rows = overview.grid

    def place(column: str, name: str) -> int:
        """Where the study's order puts a value, which the overview gives by its display name."""
        first = [label(value, spec.labels) for value in spec.order.get(column, ())]
        return first.index(name) if name in first else len(first)

    rows = sorted(rows, key=lambda row: [(place(*each), each[1]) for each in zip(row_labels, row[0], strict=True)])
    columns = sorted(range(len(conditions)), key=lambda index: place("condition", conditions[index]))
    headings = [Heading(heading(name, spec.labels), "label") for name in row_labels]
    return PageTable(
        headings + [Heading(conditions[index], "number") for index in columns],
        [
            PageRow(
                [
                    *map(PageCell, names),
                    *(PageCell(cells[each].text, stands_out=cells[each].stands_out) for each in columns),
                ]
            )
            for names, cells in rows
        ],
    )


def _caps(runs: pd.DataFrame, labels: Labels) -> Iterator[str]:
    """Say which conditions had capped runs, since a cap hides what a run would have spent."""
    counts = pd.Series(is_set(runs, "limit")).groupby(runs["condition"], dropna=False).agg(["sum", "size"])
    capped = counts[counts["sum"] > 0].sort_values("sum", ascending=False, kind="stable")
    if len(capped) and len(counts) > 1:
        named = [
            f"{stopped:,} of {counted(size, 'run')} in {label(name, labels)}"
            for name, stopped, size in capped.head(_MOST_NAMED).itertuples()
        ]
        rest = capped.iloc[_MOST_NAMED:]
        more = [f"{rest['sum'].sum():,} in {counted(len(rest), 'other condition')}"] if len(rest) else []
        yield f"A cap stopped {listed(named + more)}. Without the cap, those runs might have spent more, or passed."


def _merged(warned: pd.DataFrame) -> pd.DataFrame:
    """A row for each distinct warning, so that a thousand copies of one cannot crowd out another."""
    files = warned.groupby("warning", sort=False)["path"].agg(["first", "size"])
    rows = [
        (path if count == 1 else f"{path} and {counted(count - 1, 'other file')}", sentence(warning))
        for warning, path, count in files.itertuples()
    ]
    return pd.DataFrame(rows, columns=["path", "warning"])


def _listing(frame: pd.DataFrame, headings: Mapping[str, str], most: int) -> Excerpt:
    def cell(value: object) -> PageCell:
        return PageCell(value if isinstance(value, str) else MISSING if value is None else quantity(value))

    kinds = [
        Heading(text, "label" if name == "path" else "number" if name == "runs" else "text")
        for name, text in headings.items()
    ]
    rows = [PageRow(list(map(cell, values))) for values in frame[list(headings)].head(most).astype(object).to_numpy()]
    return Excerpt(PageTable(kinds, rows), len(frame))


def _excluded(excluded: pd.DataFrame, tables: Sequence[str], traces: PageTraces, limits: Limits) -> Excerpt:
    """List the excluded runs. If there are too many, each reason gets an equal share of the list."""
    turn = excluded.groupby("reason", sort=False).cumcount()
    shown = excluded.loc[turn.sort_values(kind="stable").index[: limits.files_listed]].sort_index()
    traces.add(shown["run_id"][shown["tables"].map(bool).astype(bool)].tolist())
    rows = [
        PageRow([traces.cell(run_id), PageCell(sentence(reason)), _table_links(its_tables, tables)])
        for run_id, reason, its_tables in shown.to_numpy()
    ]
    headings = [Heading("Run", "label"), Heading("Reason", "text"), Heading("Left out of", "text")]
    return Excerpt(PageTable(headings, rows), len(excluded))


def _table_links(names: Sequence[str], tables: Sequence[str]) -> PageCell:
    links = [Link(f"Table\u00a0{tables.index(name) + 1}", f"table-{name}") for name in names]
    return PageCell(links=links) if links else PageCell("every table")
