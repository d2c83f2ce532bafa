"""The commands that look at run files and read them into a store."""

import json
import os
import re
from contextlib import suppress
from typing import Any

import click

import webmcp_stats as ws
from webmcp_stats.cli.options import load_options

_NAMED = re.compile(r"([^=/\\:]+)=(.+)")


def _sources(arguments: tuple[str, ...]) -> list[str] | dict[str, list[str]]:
    """A path that exists is a path, even with = in it."""
    matches = [None if os.path.lexists(each) else _NAMED.fullmatch(each) for each in arguments]
    if not any(matches):
        return list(arguments)
    named: dict[str, list[str]] = {}
    for argument, match in zip(arguments, matches, strict=True):
        if match is None:
            raise click.UsageError(f"Name every source or none: {argument} has no NAME= before it.")
        named.setdefault(match[1], []).append(match[2])
    return named


@click.command()
@click.argument("sources", nargs=-1, required=True, metavar="[NAME=]SOURCE...")
@click.option("-o", "--output", required=True, metavar="STORE", help="The folder of Parquet tables to write.")
@click.option("--format", "short_format", metavar="FORMAT", help="The same as --input-format.")
@load_options
def ingest(sources: tuple[str, ...], output: str, short_format: str | None, how_to_load: dict[str, Any]) -> None:
    """Read runs into a store that every other command can open.

    A SOURCE is a file, a folder, a glob, an archive, or an https or doi: address. NAME= sets the condition
    of its runs, and so does a named part of a quoted path, as in 'results/{condition}/*.json'.
    Run again, it reads only the files that have changed.
    """
    how_to_load.setdefault("format", short_format)
    data = ws.ingest(_sources(sources), output, **how_to_load)
    with suppress(ws.DataError):  # another ingest may have replaced the store already
        click.echo(data)
    click.echo(f"Wrote {output}", err=True)


@click.command()
@click.argument("sources", nargs=-1, required=True, metavar="[NAME=]SOURCE...")
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["text", "toml", "csv", "json"]),
    default="text",
    help="toml gives a [data] section for study.toml. csv and json give every kind and column.",
)
@click.option("--kind", type=click.IntRange(1), metavar="N", help="Only the kind with this number.")
def survey(sources: tuple[str, ...], output_format: str, kind: int | None) -> None:
    """List the kinds of record in your files, and how to load each.

    The likeliest runs come first. Each kind ends with the source and the flags that read it, which every command
    that reads runs accepts. Check the suggested arms and tasks.
    """
    from webmcp_stats.loading.surveying.survey_table import as_text_list

    kinds = ws.survey(sources[0] if len(sources) == 1 and isinstance(_sources(sources), list) else _sources(sources))
    if kind and kind > len(kinds):
        raise click.UsageError(f"--kind is {kind}, but the survey found only {len(kinds)}.")
    kinds = kinds.iloc[kind - 1 : kind] if kind else kinds
    if output_format == "text" or kinds.empty:
        click.echo(as_text_list(kinds, uses_flags=True))
    elif output_format == "toml":
        from webmcp_stats.study.start.scaffold import data_section

        click.echo(data_section(kinds["source"].iloc[0], json.loads(kinds["options"].iloc[0])))
    elif output_format == "json":
        click.echo(kinds.to_json(orient="records", indent=1, force_ascii=False))
    else:
        from webmcp_stats.render.table import table

        click.echo(table(kinds).to_csv().rstrip("\n"))
