"""The trace command."""

import shutil
from typing import TYPE_CHECKING

import click

from webmcp_stats.cli.options import reads_source

if TYPE_CHECKING:
    from webmcp_stats.api.dataset import Dataset

_PAGE_START = (
    '<!doctype html>\n<meta charset="utf-8">\n<meta name="viewport" content="width=device-width">\n'
    '<meta name="color-scheme" content="light dark">\n<title>Trace</title>\n<body style="font:14px system-ui">\n'
)


@click.command()
@reads_source
@click.argument("run_id")
@click.argument("other", required=False, metavar="[OTHER_RUN_ID]")
@click.option("--full", is_flag=True, help="Show long messages, arguments and responses whole.")
@click.option("--format", "output_format", type=click.Choice(["text", "html"]), default="text", help="html is a page.")
def trace(data: "Dataset", run_id: str, other: str | None, full: bool, output_format: str) -> None:
    """Show one run step by step, or two side by side.

    Give any part of an id to see the ids that hold it.
    """
    shown = data.trace(run_id, other)
    if output_format == "html":
        click.echo(_PAGE_START + shown.to_html())
    else:
        click.echo(shown.to_text(width=shutil.get_terminal_size((120, 24)).columns, full=full))
