"""The Trace that `Dataset.trace` returns."""

from collections.abc import Sequence
from functools import cache, partial
from importlib.resources import files
from typing import TYPE_CHECKING

from webmcp_stats.dataset.secrets import without_secrets
from webmcp_stats.dataset.trace.alignment import Line, align
from webmcp_stats.dataset.trace.text import trace_text
from webmcp_stats.dataset.trace.timeline import Step, Timeline, one_line, parsed, readable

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
