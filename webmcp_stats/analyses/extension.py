"""What other people need to write an analysis of their own."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ParamSpec

import numpy as np
import pandas as pd

from webmcp_stats.errors import OptionError
from webmcp_stats.registry import register
from webmcp_stats.render.result import declared
from webmcp_stats.results.cells import Notes, result_table
from webmcp_stats.results.declaration import Analysis, Field, Finding
from webmcp_stats.results.inclusion import Include, select_runs
from webmcp_stats.results.inputs import Data, Default, Names, as_list, column_names, take
from webmcp_stats.results.metadata import subject
from webmcp_stats.results.runs import Runs
from webmcp_stats.results.sentences import shared_methods

_Parameters = ParamSpec("_Parameters")


def analysis(
    title: str,
    columns: Mapping[str, Field],
    *,
    findings: Callable[[pd.DataFrame], Iterable[Finding]] | None = None,
    methods: Sequence[str] = (),
) -> Callable[[Callable[_Parameters, pd.DataFrame]], Callable[_Parameters, pd.DataFrame]]:
    """Turn a function into an analysis, whose result shows itself as a rounded table.

    The function takes the data first and returns a DataFrame, usually from `per_cell`. If its package lists it under
    the entry point ``webmcp_stats.analyses``, it is also a command and can be a table in study.toml.

    Parameters
    ----------
    title : str
        The heading of the result in a report, and the start of its caption.
    columns : dict of Field
        The columns to show, in order. The columns ``NAME_low`` and ``NAME_high`` are shown as the interval of ``NAME``.
    findings : callable, optional
        Takes the result, and yields a `Finding` for each sentence that a report should print above the table.
    methods : list of str, optional
        Sentences for the methods section of a report.

    Examples
    --------
    >>> import webmcp_stats as ws
    >>> @analysis("Longest run", {"longest": Field("Longest")})
    ... def longest(data):
    ...     return per_cell(data, lambda runs: {"longest": runs["tokens"].max()}, "tokens", by="condition")
    >>> longest(ws.example())["n"].tolist()
    [45, 45, 45]
    """
    declaration = Analysis(
        title=title,
        statistic=title.lower(),
        columns=columns,
        table=["n", *columns],
        caption=lambda result, labels: ". ".join(filter(None, [title, subject(result, labels)])),
        findings=lambda result, _labels: findings(result) if findings else (),
        methods=lambda result: [*methods, *shared_methods(result)],
    )

    def decorate(function: Callable[_Parameters, pd.DataFrame]) -> Callable[_Parameters, pd.DataFrame]:
        decorated = declared(function)
        register(decorated, declaration)
        return decorated

    return decorate


def per_cell(
    data: Data,
    compute: Callable[[pd.DataFrame], Mapping[str, Any]],
    metric: str | None = None,
    *,
    by: Names | None = None,
    include: Include = "completed",
) -> pd.DataFrame:
    """Apply a function to the runs that count in each cell, by the rules that every analysis follows.

    Parameters
    ----------
    data : Dataset or DataFrame
        The runs.
    compute : callable
        Takes the runs of one cell as a DataFrame, and returns a dict with a value for each column of the result.
        It is not called for a cell in which no run counts, and that cell's values are missing.
    metric : str, optional
        Runs with no value in this column are left out and counted.
    by : str or list of str, optional
        The columns that make a cell. By default these are condition, task and model, where the data has them.
    include : {"completed", "passed", "all"}
        Which runs count. "completed" leaves out only infrastructure errors.

    Returns
    -------
    DataFrame
        A row for each cell, with `n`, `n_excluded`, the computed columns, and `notes` on the runs that were left out.
    """
    runs = Runs.read(data, Default(("condition", "task", "model")) if by is None else by, as_list(metric))
    cells, frame = runs.cells, take(data, column_names(data))
    if metric is None:
        selection, notes = select_runs(runs.frame, include), Notes(cells.size)
        selection.explain(cells, notes)
        kept, settings = selection.kept, {"include": str(include)}
    else:
        measured = runs.measure(metric, include)
        kept, notes, settings = measured.kept, measured.notes, {"metric": metric, "include": include}
        frame = frame.assign(**{metric: measured.values})
    runs.note_mixing(notes, kept)

    values = {cell: compute(its_runs) for cell, its_runs in frame[kept].groupby(cells.codes[kept])}
    for value in values.values():
        if not isinstance(value, Mapping):
            raise OptionError(f"`compute` should return a dict such as {{'p90': 1200}}, not a {type(value).__name__}.")
    computed = pd.DataFrame.from_dict(values, orient="index").reindex(np.arange(cells.size))
    counts = {"n": cells.tally(kept), "n_excluded": cells.tally(~kept)}
    return result_table(
        cells.keys,
        {**settings, **counts, **{str(name): column for name, column in computed.items()}, "notes": notes.column},
    )
