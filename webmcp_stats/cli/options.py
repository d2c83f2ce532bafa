"""Flags that several commands share, and the way a result reaches standard output."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

import webmcp_stats as ws

if TYPE_CHECKING:
    import pandas as pd

Command = Callable[..., None]

CHECK_FAILED, BAD_INPUT = 1, 2  # exit statuses


def pairs(_context: click.Context, _flag: click.Parameter, given: tuple[str, ...]) -> dict[str, str] | None:
    """Read a repeated NAME=VALUE flag."""
    for each in given:
        if "=" not in each:
            raise click.BadParameter(f"{each!r} should be NAME=VALUE.")
    return dict(each.split("=", 1) for each in given) or None


def given(options: dict[str, Any]) -> dict[str, Any]:
    """The flags that the user typed, so that every default is the library's own."""
    return {name: value for name, value in options.items() if value is not None}


columns_option = click.option(
    "--columns",
    multiple=True,
    callback=pairs,
    metavar="OURS=THEIRS",
    help="The field that fills a column. With nothing after =, no field does. May be repeated.",
)
on_error_option = click.option(
    "--on-error", type=click.Choice(["raise", "skip"]), help="With skip, go past bad files and list them."
)
_LOAD_OPTIONS = {
    "columns": columns_option,
    "records": click.option(
        "--records",
        multiple=True,
        callback=lambda _context, _flag, given: list(given) or None,
        metavar="PATH",
        help="Where the runs are in your JSON, as in '{model}.{task}', or the sheet. May be repeated.",
    ),
    "rows": click.option(
        "--rows", type=click.Choice(["runs", "turns"]), help="Whether a row is a run or a model call."
    ),
    "duplicates": click.option(
        "--duplicates", type=click.Choice(["keep", "drop"]), help="Count, or leave out, runs that look like copies."
    ),
    "format": click.option("--input-format", "format", metavar="FORMAT", help="Read every file as this format."),
    "on_error": on_error_option,
}
format_option = click.option(
    "--format",
    "output_format",
    type=click.Choice(["text", "csv", "json", "markdown", "latex"]),
    default="text",
    help="csv and json keep every column at full precision.",
)


def load_options(command: Command) -> Command:
    """Give a command the flags that go to `ws.load`, as one dict named `how_to_load`."""

    @functools.wraps(command)
    def gather(**options: Any) -> None:
        how_to_load = given({name: options.pop(name) for name in _LOAD_OPTIONS})
        command(how_to_load=how_to_load, **options)

    with_flags: Command = gather
    for add_flag in reversed(_LOAD_OPTIONS.values()):
        with_flags = add_flag(with_flags)
    return with_flags


def reads_source(command: Command) -> Command:
    """Give a command a SOURCE argument, which it receives loaded, as `data`."""

    @functools.wraps(command)
    def load_first(source: str, how_to_load: dict[str, Any], **options: Any) -> None:
        command(data=ws.load(source, **how_to_load), **options)

    return click.argument("source")(load_options(load_first))


def show(result: "pd.DataFrame", output_format: str) -> None:
    click.echo(getattr(ws.table(result), f"to_{output_format}")().rstrip("\n"))
