"""The panels that list the runs behind a row, and the traces that they lead to."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from webmcp_stats.api.dataset import Dataset
from webmcp_stats.results.inclusion import is_set
from webmcp_stats.results.metadata import by_of, key_name
from webmcp_stats.results.rounding import MISSING, heading, label, quantity
from webmcp_stats.results.row_runs import RunFilter, RunFinder
from webmcp_stats.schema import TABLES
from webmcp_stats.study.contents import Contents
from webmcp_stats.study.report.markup import Heading, Link, PageCell, PageRow, PageTable
from webmcp_stats.study.report.size_limits import Limits
from webmcp_stats.wording import counted, listed, shortened

_FEWEST_RUNS_LISTED = 10
_LONGEST_REMARK = 160


class RunList(NamedTuple):
    """The runs that a row of a table links to."""

    id: str
    title: str
    table: PageTable
    runs_left_out: int


class PageTrace(NamedTuple):
    """A run's trace as HTML, and the id that links to it use."""

    id: str
    html: str


def published_runs(contents: Contents) -> pd.DataFrame:
    """The runs without the text of any answer: our own columns, and those of the user's that a table reads."""
    data = contents.prepared.data
    used: list[Any] = []
    for name, table in contents.tables.items():
        options = contents.spec.tables[name].options
        used += [*by_of(table.result), options.get("on"), options.get("cluster"), *_metrics(table.result)]
    names = [name for name in data.columns("runs") if name in TABLES["runs"] or name in used]
    runs = data.read("runs", [name for name in names if name != "final_response"]).reset_index(drop=True)
    if runs["run_id"].isna().any():  # a store that was saved from a DataFrame may have no ids
        runs["run_id"] = runs["run_id"].fillna(pd.Series([f"row {row + 1}" for row in runs.index], dtype="string"))
    return runs


def _metrics(result: pd.DataFrame) -> list[str]:
    return list(result["metric"].dropna().unique()) if "metric" in result else []


class PageTraces:
    """The traces on the page. Those that are asked for first are the ones kept when there are too many."""

    def __init__(self, contents: Contents, limits: Limits) -> None:
        self._data, self._show_responses = contents.prepared.data, contents.spec.show_responses
        self._step_tables = ["calls", "turns", *(["messages"] if self._show_responses else [])]
        self._limits, self._bytes = limits, 0
        self.by_run: dict[str, PageTrace] = {}

    @cached_property
    def _traceable(self) -> set[str]:
        """The ids that name one run each, if the data records any steps."""
        has_steps = any(len(self._data.read(table, [])) for table in self._step_tables)
        run_ids = self._data.read("runs", ["run_id"])["run_id"]
        return set(run_ids.drop_duplicates(keep=False).dropna()) if has_steps else set()

    def add(self, run_ids: Sequence[str]) -> None:
        wanted = [
            run_id for run_id in dict.fromkeys(run_ids) if run_id in self._traceable and run_id not in self.by_run
        ]
        wanted = wanted[: self._limits.traces - len(self.by_run)]
        if not wanted:
            return
        selected = self._data.where(run_id=wanted)
        # A selection is applied anew at each reading, so a large study's tables are cut down once.
        few = Dataset(runs=selected.runs, calls=selected.calls, turns=selected.turns, messages=selected.messages)
        for run_id in wanted:
            html = few.trace(run_id).to_html(responses=self._show_responses)
            if self._bytes + len(html) <= self._limits.trace_bytes:
                self._bytes += len(html)
                self.by_run[run_id] = PageTrace(f"trace-{len(self.by_run) + 1}", html)

    def cell(self, run_id: str) -> PageCell:
        """A run's id, which opens its trace if the page has it."""
        trace = self.by_run.get(run_id)
        return PageCell(links=[Link(run_id, trace.id, opens_panel=True)]) if trace else PageCell(run_id)


class RunLists:
    """Rows that rest on the same runs share one list."""

    def __init__(self, contents: Contents, runs: pd.DataFrame, excluded: pd.DataFrame, finder: RunFinder) -> None:
        self._runs, self._finder, self._labels = runs, finder, contents.spec.labels
        self._ids: dict[RunFilter, str] = {}
        measured = [metric for table in contents.tables.values() for metric in _metrics(table.result)]
        self._measures = [
            name for name in dict.fromkeys(["passed", *measured, "tokens"]) if name in runs and runs[name].notna().any()
        ]
        self._remarks = _remarks(runs, excluded, contents)

    def link(self, wanted: RunFilter) -> list[Link]:
        """The link to the list of these runs, or none if there are no such runs."""
        count = len(self._finder.positions(wanted))
        if not count:
            return []
        target = self._ids.setdefault(wanted, f"runs-{len(self._ids) + 1}")
        return [Link(counted(count, "run").replace(" ", "\u00a0"), target, opens_panel=True)]

    def lists(self, traces: PageTraces, limits: Limits) -> list[RunList]:
        """Every list that was linked to. Where there are too many runs, the longest lists are cut."""
        sizes = np.array([len(self._finder.positions(wanted)) for wanted in self._ids], int)
        longest = int(sizes.max(initial=0))
        while np.minimum(sizes, longest).sum() > limits.runs_listed:
            longest = longest * 3 // 4 if longest > _FEWEST_RUNS_LISTED else 0
        return [self._list(wanted, longest, traces) for wanted in self._ids]

    def _list(self, wanted: RunFilter, longest: int, traces: PageTraces) -> RunList:
        found = self._finder.positions(wanted)
        runs, remarks = self._runs.take(found[:longest]), self._remarks[found[:longest]]
        columns = {Heading("Run", "label"): list(map(traces.cell, runs["run_id"]))}
        for name in ("condition", "task", "model"):
            if runs[name].nunique(dropna=False) > 1:
                columns[Heading(heading(name, self._labels), "text")] = [
                    PageCell(label(value, self._labels)) for value in runs[name]
                ]
        for name in self._measures:
            columns[Heading(heading(name, self._labels), "number")] = [_measurement(name, each) for each in runs[name]]
        if any(remarks):
            columns[Heading("Remark", "text")] = [PageCell(remark, stands_out=bool(remark)) for remark in remarks]
        table = PageTable(list(columns), [PageRow(cells) for cells in zip(*columns.values(), strict=True)])
        return RunList(self._ids[wanted], self._title(wanted, len(found)), table, len(found) - len(runs))

    def _title(self, wanted: RunFilter, count: int) -> str:
        parts = [listed([key_name(column, value, self._labels) for value in values]) for column, values in wanted]
        return counted(count, "run") + (f": {' · '.join(parts)}" if parts else "")


def _measurement(name: str, value: Any) -> PageCell:
    if pd.isna(value):
        return PageCell(MISSING)
    if pd.api.types.is_bool(value):
        return PageCell("yes" if value else "no", stands_out=name == "passed" and not value)
    return PageCell(quantity(value))


def _remarks(runs: pd.DataFrame, excluded: pd.DataFrame, contents: Contents) -> Any:
    """For each run, why it may be unlike the others."""
    remarks = np.full(len(runs), "", object)
    for column, opening in (("limit", "Stopped at a limit"), ("error", "Error")):
        rows = is_set(runs, column)
        remarks[rows] = [f"{opening}: {shortened(text, _LONGEST_REMARK)}" for text in runs[column][rows]]
    left_out: dict[str, list[str]] = {}
    for run_id, reason, tables in excluded[excluded["tables"].map(len) > 0].to_numpy():
        left_out.setdefault(run_id, []).append(f"Left out of {contents.by_number(tables)}: {reason}")
    rows = runs["run_id"].isin(left_out).to_numpy(bool)
    remarks[rows] = [". ".join(left_out[run_id]) for run_id in runs["run_id"][rows]]
    return remarks
