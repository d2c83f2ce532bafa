"""The survey: a table with a row for each kind of record, and a call that loads it."""

import json
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path
from textwrap import wrap
from typing import Any

import pandas as pd

from webmcp_stats.dataset.spelling import as_text
from webmcp_stats.errors import DataError
from webmcp_stats.loading.files.file import Hints
from webmcp_stats.loading.files.protocol import Format
from webmcp_stats.loading.finding.discovery import Found, is_address
from webmcp_stats.loading.finding.patterns import split_pattern
from webmcp_stats.loading.own_files.notation import PathStep, RecordPath
from webmcp_stats.loading.own_files.structure import spread
from webmcp_stats.loading.surveying.kind_scores import scores_of
from webmcp_stats.loading.surveying.record_kinds import Census, RecordKind
from webmcp_stats.loading.surveying.regroup_files import joined_versions, separate_experiments
from webmcp_stats.loading.surveying.suggest_call import suggest_call
from webmcp_stats.loading.surveying.suggestion import Suggestion
from webmcp_stats.loading.surveying.try_calls import CallTester
from webmcp_stats.wording import counted, shortened, some_of

COLUMNS = ("n", "n_files", "place", "arms", "tasks", "source", "options", "call", "fields", "note")
_MOST_KINDS, _MOST_SHOWN, _MOST_FIELDS_SHOWN = 30, 8, 12
_MOST_SUGGESTED = 3
_WIDTH = 110
_TOP_LEVEL_PLACES = {"line": "JSON lines", "record": "items of a JSON list"}
_LONGEST_LIST = 12  # of paths that an error message spells out


class UnclearLayout(DataError):
    """An error whose message ends with calls to `load`. `for_command_line` is the same message with flags."""

    for_command_line: str | None = None


class Survey(pd.DataFrame):
    """A DataFrame that shows itself as a list of calls. Its operations return plain frames."""

    def __repr__(self) -> str:
        return as_text_list(self) if set(COLUMNS) <= set(self.columns) else super().__repr__()

    def _repr_html_(self) -> str:
        return _as_html(self) if set(COLUMNS) <= set(self.columns) else pd.DataFrame(self).to_html()


def surveyed(
    source: object,
    found: Sequence[Found],
    formats: Sequence[Format],
    hints: Hints,
    given: Mapping[str, Any] | None = None,
) -> tuple[Survey, int, list[tuple[str, str]]]:
    """Survey what was found in a source. The calls keep the `given` options.

    Also returns how many of the first kinds are likely enough to suggest in an error, and the unreadable files.
    """
    census = Census(found, formats, hints.naming)
    kinds = [kind for kind in census.kinds() if kind.size]
    text = os.fspath(source) if isinstance(source, str | os.PathLike) else None
    root = _root_of(text, census)
    # Working out a call takes longest, so it is skipped for the many small kinds that measure nothing.
    chosen = sorted(
        kinds, key=lambda kind: (not kind.format, not kind.profile.measurements, len(kind.steps), -kind.size)
    )
    suggestions = [suggest_call(kind, kinds, census, hints, root is not None) for kind in chosen[:_MOST_KINDS]]
    suggestions = [each for each in suggestions if not _is_only_a_wrapper(each, kinds)]
    if root is not None:
        parts = [part for each in suggestions[:_MOST_SHOWN] for part in separate_experiments(each)]
        joined = joined_versions([each.kind for each in suggestions])
        suggestions += [suggest_call(kind, kinds, census, hints, True) for kind in (*parts, *joined)]
    # Columns that repeat a pattern may hold several runs or several metrics of one run, so offer both readings.
    suggestions += [
        suggest_call(each.kind, kinds, census, hints._replace(rows="runs"), root is not None)
        for each in suggestions
        if each.is_wide
    ]
    whole = text if text is not None else _plain(source)
    calls = {each: (_source_of(each, root) or whole, each.options() | dict(given or {})) for each in suggestions}
    scores, tester = scores_of(suggestions), CallTester(formats, len(found))
    _try_the_likeliest(calls, scores, tester)
    rows = []
    for each in sorted(suggestions, key=lambda each: -scores[each]):
        row_source, options = calls[each]
        arms = [role for role in ("condition", "model") if each.has_several(role)]
        unlisted = "as the logs state them" if each.kind.format else ""
        rows.append(
            {
                "n": each.size,
                "n_files": len(each.files),
                "place": _place(each.kind),
                "arms": ", and ".join(_labelled(each, role) for role in arms) or unlisted,
                "tasks": _labelled(each, "task") if "task" in each.labels else unlisted,
                "source": row_source,
                "options": json.dumps(options, ensure_ascii=False),
                "call": python_call(row_source, options),
                "fields": _fields(each),
                "note": " ".join(each.notes),
            }
        )
    likely = min(_MOST_SUGGESTED, sum(score > max(scores.values()) - 3 for score in scores.values()))
    return Survey(pd.DataFrame(rows, columns=list(COLUMNS))), likely, census.unreadable


def _source_of(call: Suggestion, root: str | None) -> str | list[str]:
    """The paths or the pattern that a call reads. It is empty if the call reads the whole source."""
    if isinstance(call.pattern, list):
        return [f"{root}/{path}" for path in call.pattern]
    return call.pattern and f"{root}/{call.pattern}"


def _try_the_likeliest(
    calls: dict[Suggestion, tuple[Any, dict[str, Any]]], scores: dict[Suggestion, float], tester: CallTester
) -> None:
    """Try the calls that will be shown. One that `load` refuses says so in its note, and gets a lower score."""
    untried = list(calls)
    while shown := [each for each in sorted(calls, key=lambda each: -scores[each])[:_MOST_SHOWN] if each in untried]:
        untried.remove(call := shown[0])
        if refusal := tester.refusal(call, *calls[call]):
            call.notes.insert(0, f"This call does not load as it is. {refusal}")
            scores[call] -= 2


def _root_of(source: str | None, census: Census) -> str | None:
    """The folder or archive that the files' paths start from, or None if a call cannot choose among them."""
    if (
        source is None
        or is_address(source)
        or not census.files
        or any(x.is_named or x.labels for x in census.files if x.kind != "parquet" or x.is_named)
    ):
        return None
    _, pattern = split_pattern(Path(source).expanduser())
    steps = Path(source).parts
    return Path(*steps[: len(steps) - len(pattern.split("/"))] if pattern else steps).as_posix()


def _plain(source: Any) -> Any:
    """A list or dict of paths as text, or None for a source that has data in memory."""
    if isinstance(source, str | os.PathLike):
        return os.fspath(source)
    if isinstance(source, Mapping):
        named = {str(name): _plain(each) for name, each in source.items()}
        return None if None in named.values() else named
    items = [_plain(each) for each in source] if isinstance(source, list | tuple) else [None]
    return None if None in items else items


def _is_only_a_wrapper(suggestion: Suggestion, kinds: list[RecordKind]) -> bool:
    """Whether the records hold other records, and have no measurement, number or flag of their own."""
    kind, depth = suggestion.kind, len(suggestion.kind.steps)
    sample = (value for name, values in suggestion.fields.items() if "." not in name for value in values[:3])
    if kind.profile.measurements or suggestion.measurements or any(isinstance(x, int | float) for x in sample):
        return False
    inner = [other for other in kinds if len(other.steps) > depth and other.steps[:depth] == kind.steps]
    return bool(kind.entries) and any(not other.files.keys().isdisjoint(kind.files) for other in inner)


def _place(kind: RecordKind) -> str:
    if kind.format:
        return f"{kind.format} logs"
    if kind.is_table:
        sheets = list(dict.fromkeys(sheet for sheet, _ in kind.tables if sheet))
        return f"table rows in {some_of(sheets, 3)}" if sheets else "table rows"
    if kind.steps:
        return f"JSON objects at {RecordPath(tuple(PathStep() if step.name else step for step in kind.steps))}"
    return _TOP_LEVEL_PLACES.get(next(iter(kind.files)).unit, "one JSON object per file")


def _labelled(suggestion: Suggestion, role: str) -> str:
    origin, size = suggestion.labels[role]
    return f"{counted(size, role)} from {origin}"


def _fields(suggestion: Suggestion) -> str:
    """Each field with a few of its values, as in "mode (normal, plan); tokens (512, 730, ...)"."""
    if suggestion.kind.format:
        return "; ".join(sorted(suggestion.kind.profile.columns))
    described = []
    for name, values in suggestion.fields.items():
        seen = dict.fromkeys(
            f"{x:.4g}" if type(x) is float else as_text(x) for x in spread(values, 60) if x is not None
        )
        shown = [shortened(text, 24).replace(";", ",") for text in list(seen)[:3]] + ["..."] * (len(seen) > 3)
        described.append(f"{name} ({', '.join(shown)})")
    return "; ".join(described)


def python_call(source: Any, options: Mapping[str, Any]) -> str:
    arguments = ["source" if source is None else _literal(source)]
    return f"ws.load({', '.join([*arguments, *(f'{name}={_literal(value)}' for name, value in options.items())])})"


def _literal(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_literal(key)}: {_literal(each)}" for key, each in value.items()) + "}"
    return "None" if value is None else json.dumps(value, ensure_ascii=False)


def command_line(source: Any, options: Mapping[str, Any]) -> str:
    """The source and the flags, as every command that reads runs takes them."""
    if isinstance(source, Mapping):
        source = [f"{name}={x}" for name, each in source.items() for x in ([each] if isinstance(each, str) else each)]
    words = [source] if isinstance(source, str) else list(source or ["SOURCE"])
    for name, value in options.items():
        flag = "--input-format" if name == "format" else f"--{name.replace('_', '-')}"
        values = [f"{x}={y or ''}" for x, y in value.items()] if isinstance(value, Mapping) else value
        for each in [values] if isinstance(values, str) else values:
            words += [flag, each]
    return shlex.join(words)


def with_flags(text: str) -> str:
    """Rewrite the options that a question mentions, such as rows='runs', as the command line takes them."""
    text = re.sub(r"\b(rows|duplicates)='(\w+)'", r"--\1 \2", text)
    return re.sub(
        r"columns=\{'(\w+)': (?:None|'([^']*)')\}",
        lambda match: shlex.join(["--columns", f"{match[1]}={match[2] or ''}"]),
        text,
    )


def as_text_list(
    survey: pd.DataFrame, most: int = _MOST_SHOWN, uses_flags: bool = False, is_brief: bool = False
) -> str:
    """Each kind as a paragraph that ends with its call, or with the flags for the command line."""
    if survey.empty:
        return "No tables or JSON records were found."
    paragraphs = []
    for number, row in zip(survey.index + 1, survey.head(most).to_dict("records"), strict=False):
        fields = [each.partition(" (")[0] if is_brief else each for each in row["fields"].split("; ")]
        facts = {
            "Arms:": row["arms"] or "no field or path separates any, so all the runs are one arm",
            "Tasks:": row["tasks"] or "none found",
            "Fields:": some_of(fields, _MOST_FIELDS_SHOWN),
            "Note:": row["note"],
        }
        lines = [f"{number}. {counted(row['n'], 'record')} in {counted(row['n_files'], 'file')} ({row['place']})"]
        for title, text in facts.items():
            lines += wrap(text, _WIDTH, initial_indent=f"{title:8}", subsequent_indent=" " * 8, break_on_hyphens=False)
        options = json.loads(row["options"])
        if is_brief and isinstance(row["source"], list) and len(row["source"]) > _LONGEST_LIST:
            lines.append(
                f"The call lists {len(row['source']):,} files, and is in the survey's row with index {number - 1}."
            )
        else:
            lines.append(command_line(row["source"], options) if uses_flags else row["call"])
        paragraphs.append("\n   ".join(lines))
    if len(survey) > most and not is_brief:
        paragraphs.append(
            f"There {'are' if len(survey) - most > 1 else 'is'} {counted(len(survey) - most, 'less likely kind')} too."
        )
    return "\n\n".join(paragraphs)


def _as_html(survey: pd.DataFrame) -> str:
    if survey.empty:
        return "<p>No tables or JSON records were found.</p>"
    cell = 'style="text-align:{};vertical-align:top;padding:.4em .7em"'
    left, right = cell.format("left"), cell.format("right")
    code = "white-space:pre-wrap;overflow-wrap:anywhere;user-select:all;display:block;padding:.4em .6em;margin:0 0 .3em"
    code += ";background:rgba(128,128,128,.13);max-height:9em;overflow:auto"
    rows = []
    for index, row in zip(survey.index[:_MOST_SHOWN], survey.head(_MOST_SHOWN).to_dict("records"), strict=True):
        fields = [each.partition(" (") for each in row["fields"].split("; ")]
        names = escape(some_of([name for name, _, _ in fields], 8))
        values = "".join(f"<div><b>{escape(name)}</b> {escape(rest[:-1])}</div>" for name, _, rest in fields)
        note = f"<div><i>{escape(row['note'])}</i></div>" if row["note"] else ""
        rows.append(
            f"<tr><th {right}>{escape(str(index))}</th><td {right}>{row['n']:,}</td><td {right}>{row['n_files']:,}</td>"
            + "".join(f"<td {left}>{escape(row[name] or 'none found')}</td>" for name in ("place", "arms", "tasks"))
            + f'</tr><tr><td></td><td colspan="5" {left}><code style="{code}">{escape(row["call"])}</code>{note}'
            f"<details><summary>Fields: {names}</summary>{values}</details></td></tr>"
        )
    titles = ("", "Records", "Files", "Place", "Arms", "Tasks")
    head = "".join(f"<th {right if index < 3 else left}>{title}</th>" for index, title in enumerate(titles))
    hidden = len(survey) - _MOST_SHOWN
    footer = f"<p>{counted(hidden, 'less likely kind')} not shown. Use <code>.iloc[{_MOST_SHOWN}:]</code>.</p>" * (
        hidden > 0
    )
    caption = (
        '<caption style="text-align:left;caption-side:top">Kinds of record, with the likeliest runs first</caption>'
    )
    body = f"<thead><tr>{head}</tr></thead><tbody>{''.join(rows)}</tbody>"
    return f'<table style="table-layout:auto">{caption}{body}</table>{footer}'
