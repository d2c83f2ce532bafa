"""The differences between two tool catalogs."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

import pandas as pd

from webmcp_stats.analyses.catalog import METHOD
from webmcp_stats.errors import DataError, check_choice
from webmcp_stats.render.result import declared
from webmcp_stats.results.cells import Notes, result_table
from webmcp_stats.results.declaration import Analysis, Field, Finding
from webmcp_stats.results.inputs import Data
from webmcp_stats.results.rounding import Labels, label
from webmcp_stats.results.sentences import caption_with_runs
from webmcp_stats.results.text_sizes import compact_json
from webmcp_stats.results.tool_definitions import Definition, offer_columns, offers
from webmcp_stats.wording import counted, some_of


@declared
def catalog_diff(data: Data, baseline: str, treatment: str, *, on: str = "condition") -> pd.DataFrame:
    """List what differs between the tool catalogs of two conditions.

    Parameters
    ----------
    data : Dataset or DataFrame
        Two catalogs, as from ``ws.load({"before": "a.json", "after": "b.json"})``.
    baseline, treatment : str
        The conditions to compare.
    on : str
        The column that names the conditions.

    Returns
    -------
    DataFrame
        A row for each ``tool`` and ``field`` that differs, so the result is empty if the catalogs are the same. The
        field is ``"tool"``, ``"description"``, ``"pages"`` or a path such as
        ``"inputSchema.properties.limit.maximum"``, and ``before`` and ``after`` are its two values. ``status`` is
        ``"added"``, ``"removed"`` or ``"changed"``, or ``"unknown"`` if the tool is missing from a list that was only
        partly saved. ``tokens_before`` and ``tokens_after`` are the sizes of the whole definition. The result also has
        ``method`` and ``notes``.

    Examples
    --------
    >>> import pandas as pd
    >>> import webmcp_stats as ws
    >>> tools = pd.DataFrame({"condition": ["v1", "v2"], "tool": "find", "description": ["Find.", "Seek."]})
    >>> ws.catalog_diff(tools, "v1", "v2")[["field", "status", "after"]].to_numpy().tolist()
    [['description', 'changed', 'Seek.']]
    """
    found = offers(data, [on])
    check_choice("`on` column", on, offer_columns(data))
    rows = found.rows.assign(tokens=found.tokens()[found.rows["definition"]]).dropna(subset="tool")
    sides = []
    for name in (baseline, treatment):
        check_choice(f"{on} with a catalog", name, sorted(rows[on].dropna().unique()))
        sides.append(rows[rows[on].isin([name])])
    pages = [_pages(side) for side in sides]
    on_both = set().union(*pages[0].values()) & set().union(*pages[1].values())
    before, after = (_described(side, found.definitions, its, on_both) for side, its in zip(sides, pages, strict=True))
    is_recorded = {found.definitions[each].recorded for side in sides for each in side["definition"].unique()}
    if len(is_recorded) > 1:
        raise DataError("Some of these tools were recorded by name only, so their definitions cannot be compared.")

    table = pd.DataFrame(
        _changes(before, after), columns=["tool", "field", "status", "before", "after"], dtype="string"
    )
    notes = Notes(len(table))
    is_whole_tool = table["field"].isin(["tool"])
    for name, side, status in zip((baseline, treatment), sides, ("added", "removed"), strict=True):
        may_be_unlisted = (is_whole_tool & table["status"].isin([status]) & bool(side["partial"].any())).to_numpy()
        table.loc[may_be_unlisted, "status"] = "unknown"
        notes.add(may_be_unlisted, f"the tool list of {name} has further pages, which may include this tool")
    elsewhere = [tool for its in pages for tool, urls in its.items() if not urls & on_both]
    is_unmatched = is_whole_tool & table["tool"].isin(elsewhere)
    notes.add(
        is_unmatched.to_numpy(), "the other catalog has none of this tool's pages, so check that they were captured"
    )

    sizes = [table["tool"].map(side.groupby("tool")["tokens"].max()).astype("Int64") for side in sides]
    columns = {
        **{name: table[name] for name in table.columns[1:]},
        "tokens_before": sizes[0],
        "tokens_after": sizes[1],
        "baseline": baseline,
        "treatment": treatment,
        "method": METHOD if all(is_recorded) else "tool names only, as the definitions were not recorded",
        "notes": notes.column,
    }
    return result_table(table[["tool"]], columns)


def _changes(
    before: dict[str, dict[str, str]], after: dict[str, dict[str, str]]
) -> Iterator[tuple[str, str, str, str | None, str | None]]:
    """The tool, the field, its status and its two values, for each field that differs."""
    for tool in sorted(before.keys() | after.keys()):
        old, new = before.get(tool, {}), after.get(tool, {})
        for field in sorted(old.keys() | new.keys()) if old and new else ["tool"]:
            if old.get(field) != new.get(field):
                status = "added" if field not in old else "removed" if field not in new else "changed"
                yield tool, field, status, old.get(field), new.get(field)


def _pages(side: pd.DataFrame) -> dict[str, set[str]]:
    """The pages that offer each tool. The host is dropped, so that staging can be compared with production."""
    pages: dict[str, set[str]] = {}
    for tool, url in side.reindex(columns=["tool", "url"]).dropna().drop_duplicates().to_numpy():
        pages.setdefault(tool, set()).add(urlsplit(url)._replace(scheme="", netloc="").geturl() or "/")
    return pages


def _described(
    side: pd.DataFrame, definitions: list[Definition], pages: dict[str, set[str]], compared_pages: set[str]
) -> dict[str, dict[str, str]]:
    """Each tool's fields as text. If a tool has several definitions, their values are joined."""
    values: dict[str, dict[str, set[str]]] = {}
    for each in side["definition"].unique():
        tool = definitions[each]
        parts = {"description": tool.description, "inputSchema": tool.schema, "annotations": tool.annotations}
        offered_on = ", ".join(sorted(pages.get(tool.name, set()) & compared_pages)) or None
        present = {key: part for key, part in {"tool": tool.name, "pages": offered_on, **parts}.items() if part}
        for field, text in _leaves(present, ""):
            values.setdefault(tool.name, {}).setdefault(field, set()).add(text)
    return {tool: {key: " | ".join(sorted(texts)) for key, texts in its.items()} for tool, its in values.items()}


def _leaves(value: Any, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict) and value:
        for key, each in value.items():
            yield from _leaves(each, f"{path}.{key}" if path else key)
    elif isinstance(value, list) and path.endswith((".required", ".enum", ".type")):  # unordered in JSON Schema
        yield path, compact_json(sorted(value, key=compact_json))
    else:
        yield path, value if isinstance(value, str) and "." not in path else compact_json(value, sort_keys=True)


def _findings(result: pd.DataFrame, labels: Labels) -> Iterator[Finding]:
    outcomes = result["status"].where(result["field"] == "tool", "changed")
    for (baseline, treatment, outcome), rows in result.groupby(["baseline", "treatment", outcomes]):
        names = [label(tool, labels) for tool in rows["tool"].unique()]
        tools, arms = counted(len(names), "tool"), f"{label(baseline, labels)} to {label(treatment, labels)}"
        text = f"From {arms}, {tools} {'was' if len(names) == 1 else 'were'} {outcome}: {some_of(names)}."
        if outcome == "unknown":
            text = f"From {arms}, {tools} could not be compared, because a tool list is incomplete: {some_of(names)}."
        yield Finding(text, rows.index.tolist())


ANALYSIS = Analysis(
    title="Differences between two catalogs",
    statistic="difference",
    columns={
        "field": Field("Field", names_row=True),
        "status": Field("Status"),
        "before": Field("Before"),
        "after": Field("After"),
        "tokens_before": Field("Tokens before", "Tokens before and after are the sizes of the whole definition."),
        "tokens_after": Field("Tokens after"),
    },
    table=("field", "status", "before", "after", "tokens_before", "tokens_after"),
    caption=caption_with_runs("Differences between the tool catalogs"),
    findings=_findings,
    methods=lambda _: ["The tool catalogs were compared field by field."],
)
