"""Check a tool surface's definitions and responses, with a reason for each verdict."""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
import pandas as pd

from webmcp_stats.analyses.linting.definition_checks import check_definition
from webmcp_stats.analyses.linting.response_checks import RESPONSE_COLUMNS, check_responses
from webmcp_stats.analyses.linting.verdict import Verdict
from webmcp_stats.errors import DataError
from webmcp_stats.progress import progress
from webmcp_stats.render.result import declared
from webmcp_stats.results.cells import Notes, find_cells, result_table
from webmcp_stats.results.declaration import Analysis, Field, Finding
from webmcp_stats.results.inputs import Data, Default, Names, as_list, numbers, resolve_by
from webmcp_stats.results.rounding import Labels, label
from webmcp_stats.results.sentences import findings_by_arm
from webmcp_stats.results.tool_definitions import has_definitions, offer_columns, offers
from webmcp_stats.results.tool_responses import (
    PLACE,
    has_responses,
    place_order,
    places,
    response_columns,
    responses,
    run_id_column,
)
from webmcp_stats.stats.samples import Ints
from webmcp_stats.wording import counted, some_of

_BY = Default(("condition", "tool"))
_METHODS = {
    "description": "the definition was checked for a description",
    "lengths": "names and descriptions were checked against the lengths that Chrome suggests",
    "input schema": "the schema was validated as JSON Schema, using draft 2020-12 unless it names another",
    "hints": "the annotations were checked against those that WebMCP and MCP define",
    "definition": "not checked",
    "paging": "JSON responses were checked for fields that say how to get the next page",
    "ranking": "the order of each list was checked, both within a response and across its pages",
    "errors": "a heuristic looked for advice in each error's fields and English wording",
    "responses": "not checked",
}


@declared
def lint(data: Data, *, by: Names = _BY) -> pd.DataFrame:
    """Check each tool's definition and its responses for faults that cost an agent calls or tokens.

    The checks of a definition are ``description``, ``lengths``, ``input schema`` and ``hints``. The checks of a
    response are ``paging``, ``ranking`` and ``errors``, and each is reported only if it applies to some response.

    Parameters
    ----------
    data : Dataset or DataFrame
        A DataFrame has a row per response (``tool``, ``arguments``, ``result``) or per definition
        (``tool``, ``description``, ``input_schema``, ``annotations``).
    by : str or list of str
        The columns that make a cell. ``tool`` is always included.

    Returns
    -------
    DataFrame
        A row for each cell and ``check``. ``n`` is the number of definitions, responses or lists that were examined,
        and ``n_failed`` the number that failed. ``ok`` is missing if the text was not recorded. ``reason`` explains the
        first failure, or why the check passed, and ``where`` and ``run_id`` locate that failure. The result also has
        ``method`` and ``notes``.

    Examples
    --------
    >>> import pandas as pd
    >>> import webmcp_stats as ws
    >>> page = '{"posts": [{"score": 0.2}, {"score": 0.9}], "has_more": true, "next_offset": 2}'
    >>> ws.lint(pd.DataFrame({"tool": ["search"], "result": [page]})).query("not ok")["reason"].item()
    'The tool truncates this list without sorting it first, ... Item 2 has the highest `score` (0.9).'
    """
    names = list(dict.fromkeys([*as_list(by), "tool"]))
    found = []
    if has_definitions(data):
        found.append(_of_definitions(data, names))
    if has_responses(data):
        found.append(_of_responses(data, names))
    if not any(len(each) for each in found):
        raise DataError(
            "There is nothing to check: the data has no tool definitions, and no paged, ranked or error responses."
        )
    verdicts = pd.concat([each for each in found if len(each)], ignore_index=True)
    by = list(dict.fromkeys([*resolve_by(by, verdicts, [*response_columns(data), *offer_columns(data)]), "tool"]))
    cells = find_cells(verdicts, [*by, "_check"])

    ok = verdicts["_ok"].to_numpy()
    n_failed = cells.tally(ok == 0)
    failures_first = np.lexsort((place_order(verdicts), ok, cells.codes))
    first = verdicts.take(failures_first[np.searchsorted(cells.codes[failures_first], range(cells.size))])
    first = first.reset_index(drop=True)
    reasons = verdicts["_reason"][ok == 0].groupby(cells.codes[ok == 0]).nunique()
    n_reasons = reasons.reindex(range(cells.size), fill_value=0).to_numpy()
    notes = Notes(cells.size)
    notes.add_each(
        n_reasons > 1,
        lambda n: f"the failures have {n:,} different reasons, and only the first is shown (reason)",
        n_reasons,
    )
    checks = first["_check"].map(dict(enumerate(_METHODS)))
    failures = first[n_failed > 0]
    columns = {
        "check": checks,
        "n": np.bincount(cells.codes),
        "n_failed": pd.Series(n_failed, dtype="Int64").where(first["_ok"].notna()),
        "ok": first["_ok"].astype("boolean"),
        "reason": first["_reason"].astype(str),
        "where": places(failures).reindex(first.index, fill_value=""),
        **run_id_column(failures, by),
        "method": checks.map(_METHODS),
        "notes": notes.column,
    }
    return result_table(cells.keys[by], columns)


def _beside_keys(rows: pd.DataFrame, names: list[str], judged: Ints, verdicts: Sequence[Verdict]) -> pd.DataFrame:
    """Join each verdict to the keys and the location of its row. `_check` is a position in `_METHODS`."""
    numbered = {verdict: code for code, verdict in enumerate(dict.fromkeys(verdicts))}
    distinct = pd.DataFrame(
        {
            "_check": [list(_METHODS).index(each.check) for each in numbered],
            "_ok": np.array([each.ok for each in numbered], float),
            "_reason": pd.Categorical([each.reason for each in numbered]),
        }
    )
    keys = rows.reindex(columns=list(dict.fromkeys([*names, *rows.columns.intersection(list(PLACE))]))).take(judged)
    return keys.reset_index(drop=True).join(distinct.take([numbered[each] for each in verdicts]).reset_index(drop=True))


def _of_definitions(data: Data, names: list[str]) -> pd.DataFrame:
    """Check each definition once per cell, at the first place where it was offered."""
    rows, definitions = offers(data, [*names, "declarative"])
    rows = rows.take(np.argsort(place_order(rows), kind="stable"))
    rows = rows.drop_duplicates([*rows.columns.intersection(names), "definition"], ignore_index=True)
    in_run = rows.reindex(columns=["run_id"])["run_id"].notna()

    @cache
    def judge(definition: int, in_run: bool, is_form: bool) -> list[Verdict]:
        tool = definitions[definition]  # annotations are not sent to the model, so logs rarely have them
        return list(check_definition(tool, with_hints=not in_run or tool.annotations is not None, is_form=is_form))

    each_row = zip(rows["definition"], in_run, numbers(rows, "declarative") == 1, strict=True)
    found = [judge(*row) for row in progress(each_row, "Checking", unit="definitions", total=len(rows))]
    judged = np.repeat(np.arange(len(rows)), [len(verdicts) for verdicts in found])
    return _beside_keys(rows, names, judged, [verdict for verdicts in found for verdict in verdicts])


def _of_responses(data: Data, names: list[str]) -> pd.DataFrame:
    rows = responses(data, [*names, *RESPONSE_COLUMNS])
    cells = find_cells(rows, list(rows.columns.intersection(names)))
    return _beside_keys(rows, names, *check_responses(rows, cells.codes))


def _describe_arm(rows: pd.DataFrame, labels: Labels) -> str:
    n_checked, failed = rows["ok"].count(), rows[rows["n_failed"].fillna(0) > 0]
    if not n_checked:
        return "nothing could be checked, because the logs have no definitions and no response text."
    if failed.empty:
        return "the tools passed every check."
    names = [f"{check} for {label(tool, labels)}" for tool, check in failed[["tool", "check"]].to_numpy()]
    return f"the tools failed {len(failed):,} of {counted(n_checked, 'check')}: {some_of([*dict.fromkeys(names)])}."


def _findings(result: pd.DataFrame, labels: Labels) -> Iterator[Finding]:
    return findings_by_arm(result, labels, _describe_arm)


def _methods(result: pd.DataFrame) -> Iterator[str]:
    checks = set(result["check"])
    if "description" in checks:
        yield "Tool definitions were checked for a description, Chrome's suggested lengths and a valid JSON Schema."
    if "hints" in checks:
        yield "Tool annotations were checked against those that WebMCP and MCP define."
    if checks & {"paging", "ranking"}:
        yield "Responses were checked for instructions to get the next page, and for sorting lists before truncation."
    if "errors" in checks:
        yield "Error responses were checked for advice on what to do next, by a heuristic on their English wording."


def _failure(result: pd.DataFrame) -> str | None:
    n_failed = int((~result["ok"]).sum())
    return f"{n_failed:,} of {counted(result['ok'].count(), 'check')} failed" if n_failed else None


ANALYSIS = Analysis(
    title="Checks of the tools",
    statistic="count",
    columns={
        "check": Field("Check", names_row=True),
        "n": Field("n", "n is the number of definitions or responses that were examined."),
        "n_failed": Field(
            "Failed",
            "“Failed” counts the definitions, responses or lists that failed, out of those checked.",
            out_of="n",
        ),
        "ok": Field("OK"),
        "reason": Field("Reason"),
        "where": Field("Where"),
        "run_id": Field("Run"),
    },
    table=("check", "ok", "n_failed", "reason"),
    caption=lambda *_: "Checks of each tool's definition and responses",
    findings=_findings,
    methods=_methods,
    failure=_failure,
)
