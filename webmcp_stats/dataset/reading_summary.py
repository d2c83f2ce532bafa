"""Say in sentences how a Dataset's files were read, and what was left out."""

import json
from collections.abc import Iterator
from typing import Any

import pandas as pd

from webmcp_stats.dataset.tables import Tables
from webmcp_stats.schema import TABLES
from webmcp_stats.wording import counted, listed, shortened, some_of

_MOST_NAMED = 3
_UNREAD = {"error": "skipped as broken", "duplicate": "left out as duplicate", "passed over": "passed over"}
_IN_MEMORY = {"dataframe": "DataFrame", "dataset": "Dataset"}


def reading_summary(data: Tables) -> Iterator[str]:
    sources = data.read("sources", ["path", "format", "status", "reason", "runs", "read_as"])
    read = sources[sources["status"].str.startswith("read")]
    is_listed = ~((read["format"] == "dataset") & (len(read) > 1)).fillna(
        False
    )  # a stored Dataset's source files are listed instead
    if is_listed.any():
        # Files that were joined, or that hold only tools or payloads, are not sources of the runs' columns.
        descriptions = [json.loads(text) for text in read["read_as"][read["runs"] > 0].dropna().unique()]
        yield f"Read {_files(read['format'][is_listed])}.{_place_of_runs(descriptions)}"
        yield from _columns(descriptions)
        if (read["format"].isin(["table", "dataframe"]) & read["read_as"].notna()).any():
            yield from _other_fields(data, descriptions)
    for status, outcome in _UNREAD.items():
        if len(unread := sources[sources["status"].str.startswith(status)]):
            yield f"{counted(len(unread), 'file')} {outcome}: {_with_reasons(unread, '{} ({})')}. See .sources."
    if len(noted := read[read["reason"].notna()]):
        yield f"{_with_reasons(noted, '{}: {}')}."


def _files(formats: "pd.Series[str]") -> str:
    def named(format: str, count: int) -> str:
        if format in _IN_MEMORY:
            return counted(count, _IN_MEMORY[format])
        return counted(count, "file") + ("" if format == "table" else f" in the {format} format")

    return listed([named(str(format), count) for format, count in formats.value_counts().items()])


def _place_of_runs(descriptions: list[dict[str, Any]]) -> str:
    places = [shortened(each["records"], 60) for each in descriptions if each.get("records") not in (None, ".")]
    is_by_turn = any(each.get("rows") == "turns" for each in descriptions)
    where = f" The runs are the records at {some_of(list(dict.fromkeys(places)), _MOST_NAMED)}." if places else ""
    return where + (" Each row is a model call, and the rows of a run are added up." if is_by_turn else "")


def _columns(descriptions: list[dict[str, Any]]) -> Iterator[str]:
    origins: dict[str, dict[str, None]] = {}
    for each in descriptions:
        for column, origin in (
            *each.get("fields", {}).items(),
            *((column, "the file's path") for column in each.get("path", ())),
            *((column, "the name given to its source") for column in each.get("given", ())),
        ):
            origins.setdefault(column, {})[origin] = None
    same = [column for column, found in origins.items() if list(found) == [column]]
    by_origin: dict[str, list[str]] = {}
    for column, found in origins.items():
        if column not in same:
            named = some_of([shortened(each, 60) for each in found], _MOST_NAMED)
            by_origin.setdefault(named, []).append(shortened(column))
    others = [f"{listed(columns)} from {named}" for named, columns in by_origin.items()]
    if same:
        others.append(f"{listed(same)} from the {'field' if len(same) == 1 else 'fields'} of the same name")
    if others:
        yield f"Columns: {'; '.join(others)}."


def _other_fields(data: Tables, descriptions: list[dict[str, Any]]) -> Iterator[str]:
    used = {name for each in descriptions for pair in each.get("fields", {}).items() for name in pair}
    used |= {name for each in descriptions for name in each.get("path", ())}
    others = [shortened(name) for name in data.columns("runs") if name not in TABLES["runs"] and name not in used]
    if others:
        yield f"Other columns, which analyses use only if you name them: {some_of(others, 8)}."


def _with_reasons(files: pd.DataFrame, form: str) -> str:
    named = [
        shortened(path, 60) if pd.isna(reason) else form.format(shortened(path, 60), _cut(reason))
        for path, reason in files[["path", "reason"]].head(_MOST_NAMED).to_numpy()
    ]
    return some_of(named, _MOST_NAMED, total=len(files), separator="; ")


def _cut(reason: str) -> str:
    return reason.rstrip(".") if len(reason) <= 240 else f"{reason[:237]}..."
