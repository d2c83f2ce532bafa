"""The Trace that `Dataset.trace` returns, as text for a terminal and as HTML."""

import textwrap
from collections.abc import Iterator, Sequence
from functools import cache, partial
from importlib.resources import files
from itertools import zip_longest
from typing import TYPE_CHECKING
from unicodedata import combining, east_asian_width

from webmcp_stats.dataset.secrets import without_secrets
from webmcp_stats.parsing.response_values import parsed
from webmcp_stats.trace.alignment import Line, align
from webmcp_stats.trace.printable import printable_line, readable
from webmcp_stats.trace.timeline import ModelCall, Step, Timeline
from webmcp_stats.wording import counted

if TYPE_CHECKING:
    import jinja2

_MOST_CHARACTERS = 50_000  # of one text in HTML, which keeps a notebook's file small
_ONE_LINE_OF_JSON = 80
_FOLDED_LINES, _FOLDED_MESSAGE_LINES = 8, 20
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
        marker = [f" The runs diverge here: {line.difference} ".center(width, "=")] if line.is_parting else []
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
    call, message = step.tool_call, step.message
    if message:
        yield from _wrapped(message.title, width)
        yield from _block(
            message.text, width, full, _FOLDED_LINES if message.role == "system" else _FOLDED_MESSAGE_LINES
        )
        return
    if call is None:
        yield "No final answer" if run.why_no_answer else "Final answer"
        yield from _block(run.answer or run.why_no_answer or "The source has no text of it.", width, full=True)
        return
    yield from _wrapped(f"{call.title}: {call.tool}", width)
    if call.arguments is not None:
        yield from _block(call.arguments, width, full)
    yield from _wrapped(f"{'ERROR' if call.is_error else 'Response'}: {call.facts}", width, "  ")
    if call.response:
        yield from _block(call.response, width, full)


def _block(text: str, width: int, full: bool, most_lines: int = _FOLDED_LINES) -> list[str]:
    """Indented text. Unless it is `full`, only as much of it is wrapped as can be shown."""
    whole = readable(text, width - len(_INDENT))
    start = whole if full else whole[: (most_lines + 2) * width]
    lines = [part for line in start.splitlines() for part in _wrapped(line, width, _INDENT)]
    if full or (start == whole and len(lines) <= most_lines + 1):
        return lines
    line_count = len(whole.splitlines())
    size = counted(line_count, "line") if line_count > most_lines else counted(len(whole), "character")
    return [*lines[:most_lines], f"{_INDENT}... ({size} in all)"]


class Trace:
    """One run, or two side by side. A notebook shows it as HTML, and `print` shows it as text.

    Keys and passwords are redacted. Sizes are those of the exact text, which stays in the Dataset.
    """

    def __init__(self, runs: Sequence[Timeline]) -> None:
        layouts = _laid_out(runs), _laid_out([_without_messages(run) for run in runs])
        # This covers every string in a Timeline, before any is shortened or escaped.
        self._whole, self._without_messages = without_secrets(layouts)

    def to_html(self, *, responses: bool = True) -> str:
        """The trace as a piece of HTML, with no script and no file behind it. It takes the page's colours.

        Parameters
        ----------
        responses : bool
            With False, the conversation, the tools' responses and the final answer are left out. Responses keep
            their sizes.

        Returns
        -------
        str

        Examples
        --------
        >>> import webmcp_stats as ws
        >>> "search_posts" in ws.example().trace("baseline/discover/claude-haiku-4-5/1").to_html()
        True
        """
        runs, lines, summary = self._whole if responses else self._without_messages
        if not responses:
            lines = [line._replace(steps=tuple(map(_without_text, line.steps, runs))) for line in lines]
        page = _template().render(
            runs=runs, lines=lines, summary=summary, responses=responses, most_characters=_MOST_CHARACTERS
        )
        return page.strip()

    def to_text(self, *, width: int = 100, full: bool = False) -> str:
        """The trace as plain text.

        Parameters
        ----------
        width : int
            The length at which lines are wrapped.
        full : bool
            Show long messages, arguments and responses whole, and not only their first lines.

        Returns
        -------
        str

        Examples
        --------
        >>> import webmcp_stats as ws
        >>> ws.example().trace("baseline/discover/claude-haiku-4-5/1").to_text().splitlines()[1]
        'verdict    passed, score 1'
        """
        return trace_text(*self._whole, width, full)

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        return self.to_html()


def _laid_out(runs: Sequence[Timeline]) -> tuple[Sequence[Timeline], list[Line], str]:
    lines, summary = align(*runs) if len(runs) == 2 else ([Line((step,)) for step in runs[0].steps], "")
    return runs, lines, summary


def _without_messages(run: Timeline) -> Timeline:
    """Drop the messages, move their model calls to the next step, and add a note on the text that is left out."""
    steps, model_calls = [], list[ModelCall]()
    for step in run.steps:
        model_calls += step.model_calls
        if step.message is None:
            steps.append(step._replace(model_calls=model_calls))
            model_calls = []
    left_out = ["the conversation"] if len(steps) < len(run.steps) else []
    if any(step.tool_call and step.tool_call.response is not None for step in steps):
        left_out.append("the responses")
    notes = [f"The text of {' and '.join(left_out)} is left out here."] if left_out else []
    return run._replace(steps=steps, notes=[*run.notes, *notes])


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
    environment.filters |= {"readable": partial(readable, width=_ONE_LINE_OF_JSON), "printable_line": printable_line}
    return environment.from_string(files(__package__).joinpath("trace.html").read_text("utf-8"))
