"""The commands that open a live page or an MCP server."""

import shlex
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

import webmcp_stats as ws
from webmcp_stats.cli.options import CHECK_FAILED, given

browser_option = click.option("--browser", metavar="PATH", help="Chromium, if not on PATH or in WEBMCP_STATS_CHROMIUM.")
sandbox_option = click.option("--sandbox/--no-sandbox", default=None, help="Turn the sandbox off where it cannot run.")

server_option = click.option(
    "--server", metavar="COMMAND|URL", help="An MCP server: its command, in quotes, or its URL."
)
env_option = click.option("--env", multiple=True, metavar="NAME", help="Pass this variable to the server's command.")


def server_table(server: str | None, env: tuple[str, ...]) -> dict[str, Any] | None:
    """Combine --server and --env into the keys of a `server`."""
    from webmcp_stats.capturing.server_keys import ServerKeys

    if server is None and env:
        raise click.UsageError("--env needs --server.")
    return None if server is None else asdict(ServerKeys.parse(server)) | {"env": env}


@click.command()
@click.argument("urls", nargs=-1)
@server_option
@env_option
@click.option("-o", "--output", required=True, metavar="DIR", help="The folder for capture.json.")
@click.option("--inputs", metavar="FILE", help="A TOML file with arguments for the tools that need them.")
@click.option("--allow", multiple=True, metavar="TOOL", help="Call this tool although it lacks readOnlyHint.")
@click.option("--timeout", type=float, help="Seconds to wait for a page's tools, and for each call (10).")
@click.option("--max-pages", type=int, help="The most pages of one answer to follow (10).")
@click.option("--max-calls", type=int, help="The most calls in all (200).")
@browser_option
@sandbox_option
def capture(urls: tuple[str, ...], output: str, server: str | None, env: tuple[str, ...], **options: Any) -> None:
    """Record the tools of live pages or of an MCP server, and what the read-only ones return."""
    site = ws.capture(urls, output, server=server_table(server, env), **given(options))
    # A column that is null throughout is left out on loading.
    skipped = site.tools.reindex(columns=["tool", "skipped"]).dropna().drop_duplicates()
    for tool, reason in skipped.to_numpy():
        click.echo(f"Skipped {tool}: {reason}.", err=True)
    calls = site.payloads.reindex(columns=["tool", "url", "status", "error", "result"]).dropna(subset="tool")
    for tool, url, status, error, _ in calls[~calls["status"].isin(["ok"])].to_numpy():
        cause = f" ({error!r})" if isinstance(error, str) else ""
        click.echo(f"{tool} on {url}: {status}{cause}.", err=True)
    counts = f"pages: {site.payloads['url'].nunique()}, " if urls else ""
    counts += f"tools: {site.tools['tool'].nunique()}"
    click.echo(f"Wrote {output} ({counts}, responses: {calls['result'].count()}).", err=True)


@click.command()
@click.argument("study", type=click.Path(path_type=Path))
@click.option("--dry-run", is_flag=True, help="Say how many runs there are and the most that they can cost, and stop.")
@click.option("--allow-commands", is_flag=True, help="Start the commands that the study gives for its MCP servers.")
@click.option("--parallel", type=int, help="How many runs to make at once (4).")
@browser_option
@sandbox_option
def run(study: Path, dry_run: bool, **options: Any) -> None:
    """Run a study's agent on its sites and servers. Run it again to make only the runs that are missing.

    Exits 1 if runs are still missing at the end.
    """
    from webmcp_stats.experiment.launch import run_experiment
    from webmcp_stats.study.run import read_experiment

    if shortfall := run_experiment(*read_experiment(study), dry_run=dry_run, **given(options)):
        click.echo(shortfall, err=True)
        raise SystemExit(CHECK_FAILED)
    if not dry_run:
        click.echo(f"Next: {shlex.join(['webmcp-stats', 'build', str(study)])}", err=True)
