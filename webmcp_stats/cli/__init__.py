"""The command line: flags to functions, errors to exit codes."""

import gc
import io
import sys
import warnings
from functools import partial
from typing import Any

import click

from webmcp_stats import __version__
from webmcp_stats.cli import browser, ingest, paper, trace
from webmcp_stats.cli.analysis_commands import analysis_command
from webmcp_stats.cli.decide import decide_command
from webmcp_stats.cli.options import BAD_INPUT
from webmcp_stats.errors import Error
from webmcp_stats.registry import analysis_names, analysis_summary, is_analysis

_NO_FONT = "No font has some characters of your labels, so figures show boxes. Install one, or give other labels."


def _show_warning(shown: set[str], message: object, *_: object, **__: object) -> None:
    """Say each warning once. matplotlib has one for every character that its fonts lack."""
    text = _NO_FONT if "missing from font" in str(message) else str(message)
    if text not in shown:
        shown.add(text)
        click.echo(f"Warning: {text}", err=True)


class _Commands(click.Group):
    """The commands. An analysis's command is made only on request, because making it imports the analysis."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*self.commands, *(name.replace("_", "-") for name in analysis_names())]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        name = cmd_name.replace("-", "_")
        if name == "decide":
            return decide_command()
        return (
            analysis_command(name)
            if cmd_name not in self.commands and is_analysis(name)
            else self.commands.get(cmd_name)
        )

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, command.get_short_help_str(90)) for name, command in self.commands.items()])
        with formatter.section("Analyses"):
            formatter.write_dl([(name.replace("_", "-"), analysis_summary(name)) for name in analysis_names()])

    def invoke(self, ctx: click.Context) -> Any:
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(encoding="utf-8", errors="backslashreplace")
        try:
            with warnings.catch_warnings():
                warnings.showwarning = partial(_show_warning, set())
                return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly when a reader such as `head` has had enough
        except (Error, OSError) as error:
            click.echo(f"Error: {getattr(error, 'for_command_line', None) or error}", err=True)
            ctx.exit(BAD_INPUT)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(__version__, prog_name="webmcp-stats")
def main() -> None:
    """Exact statistics, token audits and self-checking papers for AI agent runs.

    Exits 0 when all is well, 1 when a budget or a claim fails or a change is rejected, 2 on bad input, and 3 when
    `decide` is undecided.
    """


def run() -> None:
    """The program itself, which owns its process."""
    gc.set_threshold(200_000)  # importing pandas, and exiting, otherwise spend a fifth of a short command collecting
    try:
        main(prog_name="webmcp-stats")
    finally:
        gc.freeze()


for _command in (
    ingest.survey,
    paper.init,
    browser.run,
    paper.build,
    paper.check,
    ingest.ingest,
    trace.trace,
    browser.capture,
):
    main.add_command(_command)
