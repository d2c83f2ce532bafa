"""The command of an analysis, made from its function and its declaration."""

import inspect
from typing import TYPE_CHECKING, Any

import click

import webmcp_stats as ws
from webmcp_stats.cli.options import CHECK_FAILED, format_option, reads_source, show
from webmcp_stats.cli.signature import parameters_of
from webmcp_stats.registry import find_analysis

if TYPE_CHECKING:
    import pandas as pd


def analysis_command(name: str) -> click.Command:
    """The command takes SOURCE for the function's data, and a flag or an argument for each other parameter."""
    function, analysis = find_analysis(name)

    def run(data: "ws.Dataset", output_format: str, figure: str | None = None, **options: Any) -> None:
        result = function(data, **{option: value for option, value in options.items() if value is not None})
        show(result, output_format)
        if figure is not None:
            _save_figure(analysis.figures[0], result, data, figure)
        if analysis.failure and (cause := analysis.failure(result)):
            click.echo(f"Failed: {cause}.", err=True)
            raise SystemExit(CHECK_FAILED)

    description = (inspect.getdoc(function) or "").partition("\n\nParameters\n")[0].replace("``", "`")
    if analysis.failure:
        description += "\n\nExits 1 if the check fails."
    command = click.command(name.replace("_", "-"), help=description)(reads_source(format_option(run)))
    source, *shared_flags = command.params
    command.params = [source, *parameters_of(function), *shared_flags]
    if analysis.figures:
        command.params.append(click.Option(["--figure"], metavar="FILE", help="Also draw it, as PDF, SVG or PNG."))
    return command


def _save_figure(plot_name: str, result: "pd.DataFrame", data: "ws.Dataset", path: str) -> None:
    if not path.lower().endswith((".pdf", ".svg", ".png")):
        raise click.BadParameter(f"{path!r} should end in .pdf, .svg or .png.", param_hint="--figure")
    from webmcp_stats.plot._shared.chart import offscreen

    plot = getattr(ws.plot, plot_name)
    with offscreen():
        plot(result, **({"data": data} if "data" in inspect.signature(plot).parameters else {})).savefig(path)
    click.echo(f"Wrote {path}", err=True)
