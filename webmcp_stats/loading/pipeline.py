"""The steps of a load, in order: find the files, read them in batches, check the runs and assemble the tables."""

import hashlib
import inspect
import os
import sys
import tempfile
import uuid
from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple, TypeAlias

import pandas as pd
import pyarrow as pa

from webmcp_stats import __version__
from webmcp_stats.dataset.store import STAMPS, Store, writing
from webmcp_stats.dataset.tables import Tables
from webmcp_stats.errors import DataError
from webmcp_stats.loading.assembling.assembly import Assembly
from webmcp_stats.loading.assembling.batch import ROW_TABLES
from webmcp_stats.loading.assembling.duplicates import Duplicates
from webmcp_stats.loading.assembling.previous import PreviousIngest, stamps_table
from webmcp_stats.loading.assembling.schedule import collector_paused
from webmcp_stats.loading.checking.checked_runs import checked_runs
from webmcp_stats.loading.files.field_names import Naming
from webmcp_stats.loading.files.file import Hints
from webmcp_stats.loading.files.protocol import Format
from webmcp_stats.loading.finding.discovery import Found, InMemory, discover
from webmcp_stats.loading.finding.sources import sources_table, warn_once
from webmcp_stats.loading.own_files.structure import Question
from webmcp_stats.loading.surveying.survey_table import UnclearLayout, as_text_list, surveyed, with_flags

_One: TypeAlias = str | os.PathLike[str] | pd.DataFrame | Tables
Sources: TypeAlias = _One | Iterable[_One] | Mapping[str, _One | Iterable[_One]]


class LoadOptions(NamedTuple):
    hints: Hints
    formats: tuple[Format, ...]
    duplicates: Duplicates | None
    skips_errors: bool

    def cache_key(self) -> bytes:
        """The cache key of an ingest: the package version, the options and the formats."""
        parts = (__version__, self.hints, self.duplicates, [_fingerprint(each) for each in self.formats])
        return hashlib.sha256(ascii(parts).encode()).hexdigest().encode()


def _fingerprint(format: Format) -> str:
    """A text that changes when the format does. Ours change only with a release, but others may at any time."""
    if type(format).__module__.startswith("webmcp_stats."):
        return format.name
    try:
        return inspect.getsource(sys.modules[type(format).__module__]) + format.name + repr(vars(format))
    except (OSError, TypeError, KeyError):  # it was typed into a notebook
        return str(uuid.uuid4())


def load_tables(source: Sources, options: LoadOptions) -> Tables:
    with ExitStack() as stack:
        with collector_paused():
            found = discover(source, options.hints, lambda: Path(stack.enter_context(tempfile.TemporaryDirectory())))
        only = (
            found[0] if len(found) == 1 and options.hints.naming == Naming() and options.duplicates != "drop" else None
        )
        if isinstance(only, InMemory) and isinstance(only.data, Tables) and only.file.root.given_name is None:
            return only.data
        assembly = _assembled(source, found, options)
    tables = {name: pa.concat_tables(assembly.chunks(name)) for name in ROW_TABLES}
    tables["sources"] = sources_table(assembly.sources)
    warn_once(tables["sources"])
    return Tables._over(tables)


def ingest_tables(
    source: Sources, destination: str | os.PathLike[str], options: LoadOptions, executor: Executor | None
) -> Store:
    """Write the tables to a store, and reuse the rows of files that have not changed since it was last written."""
    with writing(destination) as writer:
        with collector_paused():
            found = discover(source, options.hints, lambda: writer.scratch, writer.destination)
        previous = PreviousIngest.at(writer.destination, found, options.cache_key())
        if previous and previous.is_current:
            sources = Store(writer.destination).read("sources")
        else:
            assembly = _assembled(source, found, options, writer.scratch, executor, previous)
            del found, previous
            writer.write({name: (assembly.schemas[name], assembly.chunks(name)) for name in ROW_TABLES})
            sources, stamps = (
                sources_table(assembly.sources),
                stamps_table(assembly.sources, assembly.counts, options.cache_key()),
            )
            writer.write({"sources": (sources.schema, [sources]), STAMPS: (stamps.schema, [stamps])})
    warn_once(sources)
    return Store(writer.destination)


def _assembled(
    source: Sources,
    found: list[Found],
    options: LoadOptions,
    scratch: Path | None = None,
    executor: Executor | None = None,
    previous: PreviousIngest | None = None,
) -> Assembly:
    try:
        return checked_runs(found, *options, scratch, executor, previous)
    except Question as question:
        raise _with_calls(question, source, found, options) from None


def _with_calls(question: Question, source: Sources, found: list[Found], options: LoadOptions) -> DataError:
    """Make the error for a question, with the survey's likeliest calls for Python and for the command line."""
    text = f"{question.opening}{question}"
    if not question.needs_calls or options.hints.is_for_join:
        return DataError(text)
    given = {"duplicates": options.duplicates, "on_error": "skip" if options.skips_errors else None}
    table, likely, _ = surveyed(source, found, options.formats, options.hints, {x: y for x, y in given.items() if y})
    if table.empty:
        return DataError(text)

    def message(uses_flags: bool) -> str:
        what, survey = ("arguments", "`webmcp-stats survey`") if uses_flags else ("call", "`ws.survey`")
        heading = (
            f"These records may be the runs, with the likeliest first. Check the arms and tasks, then use the {what}"
            if likely > 1
            else f"These records are likely to be the runs. Check the arms and tasks, then use the {what}"
        )
        calls = as_text_list(table, likely, uses_flags, is_brief=True)
        more = f"\n\n{survey} lists all {len(table):,} ways to read these files." if len(table) > likely else ""
        return f"{with_flags(text) if uses_flags else text}\n\n{heading} below them.\n\n{calls}{more}"

    error = UnclearLayout(message(uses_flags=False))
    error.for_command_line = message(uses_flags=True)
    return error
