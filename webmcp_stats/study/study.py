"""A study: its data, and its tables, figures and claims by name."""

import os
import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from webmcp_stats.api.dataset import Dataset
from webmcp_stats.errors import DataError, Error, ResultWarning, check_choice
from webmcp_stats.progress import progress
from webmcp_stats.render.table import Table, table
from webmcp_stats.results.label_checks import CheckedLabels
from webmcp_stats.study.claims import CheckedClaim, claims_table
from webmcp_stats.study.contents import Contents
from webmcp_stats.study.figures import draw_figure, figure_pages, study_colors
from webmcp_stats.study.names import check_labels_and_colors, check_listed_values
from webmcp_stats.study.preparation import Prepared, prepare
from webmcp_stats.study.previous_build import PreviousBuild
from webmcp_stats.study.primary import overall_table, primary_table
from webmcp_stats.study.redaction import Redactor
from webmcp_stats.study.result_rows import arrange, rows_matching, select
from webmcp_stats.study.spec import Call, TableKeys, check_answer, read_spec

if TYPE_CHECKING:
    from webmcp_stats.plot._drawing.chart import Chart


class Study:
    """The tables, figures and claims of a study.toml. Each analysis runs once, when it is first needed.

    Parameters
    ----------
    path : path
        The study.toml, or its folder. Sources in it are relative to it.

    Examples
    --------
    >>> import webmcp_stats as ws
    >>> study = ws.Study("data/webmcp")
    >>> study.result("passes")["n_passed"].tolist()
    [44, 45, 45]
    >>> set(study.check()["verdict"])
    {'holds'}
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        path = Path(path).expanduser()
        self._spec = read_spec(path / "study.toml" if path.is_dir() else path)
        check_answer(self._spec)
        self._results: dict[str, pd.DataFrame] = {}

    @property
    def labels(self) -> Mapping[str, str]:
        """The display names, to pass to `table` or a plot."""
        return CheckedLabels(self._spec.labels)

    @cached_property
    def colors(self) -> Mapping[str, str]:
        """The colour of each arm, to pass to a plot. An arm's place in it also fixes its marker."""
        return study_colors(self._spec, self.data)

    @property
    def data(self) -> Dataset:
        """The runs, after every step of `[data]`."""
        return self._prepared.data

    @cached_property
    def _prepared(self) -> Prepared:
        spec = self._spec
        try:
            prepared = prepare(spec.data, spec.place.within("data"))
        except DataError as error:
            if spec.run is None:
                raise
            advice = f"If the runs have not been made yet, make them with: webmcp-stats run {spec.place.path}"
            raise DataError(f"{error}\n{advice}") from error
        check_listed_values(spec, prepared.unselected)
        results = (self._analyse(call, prepared.data) for call in spec.tables.values())
        check_labels_and_colors(spec, prepared.unselected, results)
        return prepared

    def result(self, name: str) -> pd.DataFrame:
        """A table's result, with every column at full precision."""
        check_choice("table", name, self._spec.tables)
        return self._selected(self._spec.tables[name])

    def _selected(self, call: Call[TableKeys]) -> pd.DataFrame:
        whole = self._analyse(call, self.data)
        with call.place.blamed("where"):
            return select(whole, call.own.where)

    def _analyse(self, call: Call[TableKeys], data: Dataset) -> pd.DataFrame:
        """The whole result, before the table's `where`."""
        key = repr((call.own.analysis, call.options))
        if key not in self._results:
            with call.place.blamed(), warnings.catch_warnings():
                warnings.simplefilter("ignore", ResultWarning)  # its notes say the same, and are published
                self._results[key] = arrange(call.function(data, **call.options), self._spec.order)
        return self._results[key]

    def table(self, name: str) -> Table:
        """A table as it is published."""
        check_choice("table", name, self._spec.tables)
        return self._published(self._spec.tables[name])

    def _published(self, call: Call[TableKeys]) -> Table:
        result = self._selected(call)
        with call.place.blamed("columns"):
            return replace(table(result, columns=call.own.columns, labels=self.labels), title=call.own.caption)

    def figure(self, name: str) -> "Chart":
        """A figure, whole. A build splits one that is too tall for a page."""
        rows = self._figure_rows(name)
        return draw_figure(self._spec.figures[name], self.data, self.labels, self.colors, rows)

    def _figure_rows(self, name: str) -> pd.DataFrame:
        check_choice("figure", name, self._spec.figures)
        call = self._spec.figures[name]
        with call.place.blamed("where"):
            return select(self.result(call.own.table), call.own.where)

    def check(self) -> pd.DataFrame:
        """Check every claim against the data.

        Returns
        -------
        DataFrame
            A row per claim: claim (its name), text, stated, computed, and verdict ("holds" or "fails").
        """
        return claims_table(self._claims)

    @cached_property
    def _claims(self) -> dict[str, CheckedClaim]:
        checked, data = {}, self.data
        for name, (claim, place) in self._spec.claims.items():
            call = self._spec.tables[claim.table]
            whole = self._analyse(call, data)
            with call.place.blamed("where"):
                is_in_table = rows_matching(whole, call.own.where)
            with place.blamed():
                checked[name] = claim.check(whole, is_in_table)
        return checked

    def build(self, output: str | os.PathLike[str], *, check: bool = False) -> list[str]:
        """Write every table, figure and macro, the methods, a report and a manifest into a folder.

        Parameters
        ----------
        output : path
            The folder. Files in it that no build wrote are left alone.
        check : bool
            Write nothing, and only find the stale files.

        Returns
        -------
        list of str
            The files that were stale: missing, different, or no longer made. A table that differs only by rounding
            error is not stale, and neither is a figure whose plotted values and options are the same.
        """
        from webmcp_stats.study.folder import publish, stale_files
        from webmcp_stats.study.outputs import render_all

        folder = Path(output).expanduser().resolve()
        previous = PreviousBuild(folder)
        files = render_all(self._contents(previous), previous)
        return stale_files(folder, files) if check else publish(folder, files)

    def _contents(self, previous: PreviousBuild) -> Contents:
        """A build writes nothing but what is in its Contents, so this is the one place where secrets are redacted."""
        answer = self._answering_tables()
        calls = answer | self._spec.tables
        redact = Redactor(*self._prepared)
        spec = redact(self._spec._replace(tables=calls))._replace(place=self._spec.place)
        prepared = Prepared(*map(redact.dataset, self._prepared))
        contents = Contents(
            spec=spec,
            prepared=prepared,
            answer=list(answer),
            tables=redact({name: self._published(call) for name, call in calls.items()}),
            rows_computed={name: len(self._analyse(call, self.data)) for name, call in calls.items()},
            figures={},
            claims=redact(self._claims),
        )
        figures, inputs = {}, contents.files_read()["sha256"].tolist()
        for name in progress(spec.figures, "Drawing", unit="figures"):
            call, colors = spec.figures[name], redact(self.colors)
            draw = partial(draw_figure, call, prepared.data, CheckedLabels(spec.labels), colors)
            # A figure can show more of the data than its plotted values do, such as which runs failed.
            settings = [call.own.plot, call.options, spec.labels, colors, spec.data, inputs]
            figures[name] = figure_pages(name, redact(self._figure_rows(name)), draw, settings, previous)
        return contents._replace(figures=figures)

    def _answering_tables(self) -> dict[str, Call[TableKeys]]:
        primary = primary_table(self._spec)
        if primary is None:
            return {}
        answer = {primary: self._spec.tables[primary]}
        if overall := overall_table(self._spec, primary, self.result(primary)):
            name, call = overall
            with suppress(Error):  # a table that the author did not ask for must not stop the build
                self._analyse(call, self.data)
                answer[name] = call
        return answer

    def __repr__(self) -> str:
        spec = self._spec
        return (
            f"Study: {spec.title}\n  tables:  {', '.join(spec.tables)}\n"
            f"  figures: {', '.join(spec.figures)}\n  claims:  {len(spec.claims)}"
        )
