"""The Trace that `Dataset.trace` returns, as text for a terminal and as HTML."""

import textwrap
from collections.abc import Iterator, Sequence
from functools import cache, partial
from importlib.resources import files
from itertools import zip_longest
from typing import TYPE_CHECKING
from unicodedata import combining, east_asian_width

from webmcp_stats.dataset.secrets import without_secrets
from webmcp_stats.trace.alignment import Line, align
from webmcp_stats.trace.timeline import Step, Timeline, one_line, parsed, readable
from webmcp_stats.wording import counted

_FOLDED_LINES = 8
_LEAST_COLUMN_WIDTH = 30
_INDENT = "    "


def trace_text(runs: Sequence[Timeline], lines: Sequence[Line], summary: str, width: int, full: bool) -> str:
    """Two runs stand in two columns, with a bar between them where they agree and a ! where they differ."""
    column_width = max((width - 3 * (len(runs) - 1)) // len(runs), _LEAST_COLUMN_WIDTH)
    blocks = [textwrap.fill(summary, width)] if summary else []
    blocks.append(_side_by_side([list(_heading(run, column_width)) for run in runs], column_width, "|"))
    for line in lines:
        columns = [
            list(_step(step, run, column_width, full)) if step else []
            for step, run in zip(line.steps, runs, strict=True)
        ]
        marker = [f" The runs part here: {line.difference} ".center(width, "=")] if line.is_parting else []
        blocks.append("\n".join([*marker, _side_by_side(columns, column_width, "!" if line.difference else "|")]))
    return "\n\n".join(blocks)


def _side_by_side(columns: list[list[str]], width: int, bar: str) -> str:
    rows = zip_longest(*columns, fillvalue="")
    return "\n".join(f" {bar} ".join(_padded(cell, width) for cell in row).rstrip() for row in rows)


def _padded(text: str, width: int) -> str:
    """East Asian characters take two cells of a terminal, and accents take none."""
    cells = sum(0 if combining(character) else 1 + (east_asian_width(character) in "WF") for character in text)
    return text + " " * (width - cells)


def _wrapped(text: str, width: int, indent: str = "", hanging: str = _INDENT) -> list[str]:
    return textwrap.wrap(text, width, initial_indent=indent, subsequent_indent=hanging, break_on_hyphens=False) or [""]


def _heading(run: Timeline, width: int) -> Iterator[str]:
    yield from _wrapped(f"Run {run.run_id}", width)
    for name, value in {"verdict": run.verdict, **run.facts}.items():
        yield from _wrapped(f"{name:<10} {value}", width, hanging=" " * 11)
    for note in run.notes:
        yield from _wrapped(note, width, hanging="")


def _step(step: Step, run: Timeline, width: int, full: bool) -> Iterator[str]:
    for model_call in step.model_calls:
        yield from _wrapped(f"{model_call.title}: {model_call.facts}", width)
    call = step.tool_call
    if call is None:
        yield "Final answer"
        yield from _block("The source has no text of it." if run.answer is None else run.answer, width, full=True)
        return
    yield from _wrapped(f"{call.title}: {call.tool}", width)
    if call.arguments is not None:
        yield from _block(call.arguments, width, full)
    yield from _wrapped(f"{'ERROR' if call.is_error else 'Response'}: {call.facts}", width, "  ")
    if call.response:
        yield from _block(call.response, width, full)


def _block(text: str, width: int, full: bool) -> list[str]:
    """Indented text. Unless it is `full`, only as much of it is wrapped as can be shown."""
    whole = readable(text, width - len(_INDENT))
    start = whole if full else whole[: (_FOLDED_LINES + 2) * width]
    lines = [part for line in start.splitlines() for part in _wrapped(line, width, _INDENT)]
    if full or (start == whole and len(lines) <= _FOLDED_LINES + 1):
        return lines
    return [*lines[:_FOLDED_LINES], f"{_INDENT}... ({counted(len(whole.splitlines()), 'line')} in all)"]


if TYPE_CHECKING:
    import jinja2

_MOST_CHARACTERS = 50_000  # of one text in HTML, which keeps a notebook's file small
_ONE_LINE_OF_JSON = 80


class Trace:
    """One run, or two side by side. A notebook shows it as HTML, and `print` shows it as text.

    Keys and passwords are redacted. Sizes are those of the exact text, which stays in the Dataset.
    """

    def __init__(self, runs: Sequence[Timeline]) -> None:
        lines, summary = align(*runs) if len(runs) == 2 else ([Line((step,)) for step in runs[0].steps], "")
        # This covers every string in a Timeline, before any is shortened or escaped.
        self._runs, self._lines, self._summary = without_secrets((runs, lines, summary))

    def to_html(self, *, responses: bool = True) -> str:
        """The trace as a piece of HTML, with no script and no file behind it. It takes the page's colours.

        Parameters
        ----------
        responses : bool
            With False, the text of the tools' responses and of the final answer is left out, and their sizes stay.

        Returns
        -------
        str

        Examples
        --------
        >>> import webmcp_stats as ws
        >>> "search_posts" in ws.example().trace("baseline/discover/claude-haiku-4-5/1").to_html()
        True
        """
        runs, lines = self._runs, self._lines
        if not responses:
            runs = [_with_note(run) for run in runs]
            lines = [line._replace(steps=tuple(map(_without_text, line.steps, runs))) for line in lines]
        page = _template().render(
            runs=runs, lines=lines, summary=self._summary, responses=responses, most_characters=_MOST_CHARACTERS
        )
        return page.strip()

    def to_text(self, *, width: int = 100, full: bool = False) -> str:
        """The trace as plain text.

        Parameters
        ----------
        width : int
            The length at which lines are wrapped.
        full : bool
            Show long arguments and responses whole, and not only their first lines.

        Returns
        -------
        str

        Examples
        --------
        >>> import webmcp_stats as ws
        >>> ws.example().trace("baseline/discover/claude-haiku-4-5/1").to_text().splitlines()[1]
        'verdict    passed, score 1'
        """
        return trace_text(self._runs, self._lines, self._summary, width, full)

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        return self.to_html()


def _with_note(run: Timeline) -> Timeline:
    has_text = any(step.tool_call and step.tool_call.response is not None for step in run.steps)
    return run._replace(notes=[*run.notes, "The text of the responses is left out here."]) if has_text else run


def _without_text(step: Step | None, run: Timeline) -> Step | None:
    if step is None or step.tool_call is None:
        return step
    call, arguments = step.tool_call._replace(response=None), parsed(step.tool_call.arguments)
    # An agent may hand in its answer through a tool, as in submit(answer=...).
    values = [str(value).strip() for value in (arguments.values() if isinstance(arguments, dict) else [arguments])]
    if run.answer and run.answer.strip() in values:
        call = call._replace(arguments="(left out, because they hold the final answer)")
    return step._replace(tool_call=call)


@cache
def _template() -> "jinja2.Template":
    import jinja2

    environment = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {"readable": partial(readable, width=_ONE_LINE_OF_JSON), "one_line": one_line}
    return environment.from_string(files(__package__).joinpath("trace.html").read_text("utf-8"))
