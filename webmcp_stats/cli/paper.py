"""The commands that start, build and check a paper."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import webmcp_stats as ws
from webmcp_stats.cli.browser import browser_option, env_option, sandbox_option, server_option, server_table
from webmcp_stats.cli.options import CHECK_FAILED, format_option, given, load_options, show
from webmcp_stats.wording import some_of

if TYPE_CHECKING:
    import pandas as pd

_MOST_STALE_LISTED = 20
_study_argument = click.argument("study", type=click.Path(path_type=Path))


@click.command()
@click.argument("folder", type=click.Path(path_type=Path, file_okay=False))
@click.option("--data", metavar="PATH", help="Your runs: anything that ingest reads.")
@click.option(
    "--example",
    is_flag=False,
    flag_value="webmcp",
    metavar="[NAME]",
    help="Or an example: webmcp, windtunnel.",
)
@click.option("--url", help="Or a page with WebMCP tools, to start an experiment on.")
@server_option
@env_option
@load_options
@browser_option
@sandbox_option
def init(
    folder: Path,
    data: str | None,
    example: str | None,
    url: str | None,
    server: str | None,
    env: tuple[str, ...],
    how_to_load: dict[str, Any],
    **browser: Any,
) -> None:
    """Write a study.toml, a notebook and a manuscript, for your runs, your site or your MCP server."""
    if [data, example, url, server].count(None) != 3:
        raise click.UsageError("Give one of --data PATH, --url URL, --server COMMAND and --example.")
    from webmcp_stats.study.start.scaffold import start_example, start_experiment, start_paper, start_server_experiment

    study = str(folder / "study.toml")
    if keys := server_table(server, env):
        written, next_step = start_server_experiment(folder, keys), ["run", study, "--dry-run"]
    elif url is not None:
        written, next_step = start_experiment(folder, url, given(browser)), ["run", study, "--dry-run"]
    else:
        written = start_example(folder, str(example)) if data is None else start_paper(folder, data, how_to_load)
        next_step = ["build", study, "-o", str(folder / "out")]
    click.echo("".join(f"Wrote {path}\n" for path in written), err=True, nl=False)
    click.echo(f"Next: {shlex.join(['webmcp-stats', *next_step])}", err=True)


@click.command()
@_study_argument
@click.option(
    "--output",
    "-o",
    type=click.Path(path_type=Path),
    help="The folder to fill.  [default: out, beside STUDY]",
)
@click.option("--check", "only_check", is_flag=True, help="Write nothing; exit 1 if the folder is stale.")
def build(study: Path, output: Path | None, only_check: bool) -> None:
    """Make every table, figure and number of a study, and a report."""
    loaded = ws.Study(study)
    output = output or (study if study.is_dir() else study.parent) / "out"
    click.echo("[1/3] Reading the runs", err=True)
    _ = loaded.data
    click.echo("[2/3] Analysing, and checking the claims", err=True)
    claims = loaded.check()
    click.echo("[3/3] Making the tables, the figures and the report", err=True)
    stale = loaded.build(output, check=only_check)
    if only_check and stale:
        click.echo(f"Stale in {output}: {some_of(stale, _MOST_STALE_LISTED)}", err=True)
    else:
        done = f"Updated {len(stale)} files in {output}" if stale else f"{output} is up to date"
        click.echo(f"{done}. Open {output / 'report.html'}", err=True)
    if (failed := claims["verdict"] == "fails").any():
        show(claims[failed], "text")
    _conclude(claims, has_other_failure=only_check and bool(stale))


@click.command()
@_study_argument
@format_option
def check(study: Path, output_format: str) -> None:
    """Check a study's claims against its data."""
    claims = ws.Study(study).check()
    show(claims, output_format)
    _conclude(claims)


def _conclude(claims: "pd.DataFrame", has_other_failure: bool = False) -> None:
    holding = int((claims["verdict"] == "holds").sum())
    click.echo(f"{holding} of {len(claims)} claims hold." if len(claims) else "The study has no claims.", err=True)
    if holding < len(claims) or has_other_failure:
        raise SystemExit(CHECK_FAILED)
