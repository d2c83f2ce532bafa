"""`load` reads sources into memory, and `ingest` streams them into a store."""

import hashlib
import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias, get_args

import pandas as pd
import pyarrow as pa

from webmcp_stats import __version__
from webmcp_stats.dataset import Dataset
from webmcp_stats.dataset.store import STAMPS, Store, writing
from webmcp_stats.errors import OptionError, check_choice
from webmcp_stats.formats import Format
from webmcp_stats.formats.file import Hints
from webmcp_stats.formats.registry import fingerprint, formats_for
from webmcp_stats.formats.tables.names import checked_columns
from webmcp_stats.loading.assembly import Assembly
from webmcp_stats.loading.batch import ROW_TABLES
from webmcp_stats.loading.discovery import Found, InMemory, discover
from webmcp_stats.loading.duplicates import Duplicates
from webmcp_stats.loading.previous import PreviousIngest, stamps_table
from webmcp_stats.loading.schedule import batches
from webmcp_stats.loading.sources import nothing_found, sources_table, warn_once

_One: TypeAlias = str | os.PathLike[str] | pd.DataFrame | Dataset
Sources: TypeAlias = _One | Iterable[_One] | Mapping[str, _One | Iterable[_One]]
OnError = Literal["raise", "skip"]


def load(
    source: Sources,
    *,
    columns: Mapping[str, str] | None = None,
    format: str | Format | None = None,
    records: str | Sequence[str] | None = None,
    duplicates: Duplicates | None = None,
    on_error: OnError = "raise",
) -> Dataset:
    """Read runs from files, folders, archives, addresses or DataFrames.

    Each file's format is recognised from its content. Where a log names no condition, its path is the
    condition. A store is opened without reading its tables.

    Parameters
    ----------
    source : path, glob, https or doi: address, DataFrame, Dataset, or a list or dict of these
        The keys of a dict name the conditions, as in ``{"before": a, "after": b}``. A named part of a
        path fills that column, as in ``"results/{condition}/{model}/*.json"``.
    columns : dict, optional
        Our name for each field of yours, with dots for nested JSON, as in ``{"tokens": "usage.total"}``.
        Fields that differ from ours only in case or spacing need no entry.
    format : str or Format, optional
        A name, such as "inspect", reads every file as that format; with "table", every row is a run.
        A `Format` of your own reads the files that it recognises.
    records : str or list of str, optional
        Where the runs are in your own JSON: the field with a list of them, or with an object keyed by run id.
        "." is the whole document. In a workbook, it is the sheet.
    duplicates : {"keep", "drop"}, optional
        What to do with runs that have the same values as runs in another file. By default, those that are
        proved to be copies count once, and a file that only looks like a copy is an error.
    on_error : {"raise", "skip"}
        With "skip", go on past broken files. They are listed in a warning and in ``sources``.

    Returns
    -------
    Dataset
        Its ``sources`` table lists every file seen, and why any was not read.

    Warns
    -----
    ResultWarning
        Once, for whatever was left out, counted once or redacted. ``sources["warning"]`` keeps it.

    Raises
    ------
    DataError
        If files are broken, naming each with the field and the cause; if they can be read in two ways,
        naming the option that settles it; or if no runs are found.

    Examples
    --------
    >>> frame = pd.DataFrame({"Arm": ["old", "new"], "Passed": ["no", "yes"], "Tokens": [900, 700]})
    >>> load(frame, columns={"condition": "Arm"}).runs[["condition", "passed", "tokens"]]
      condition  passed  tokens
    0       old   False     900
    1       new    True     700
    """
    return _load(source, _Options.checked(columns, format, records, duplicates, on_error))


def load_fields(
    source: Sources,
    *,
    columns: Mapping[str, str] | None = None,
    format: str | Format | None = None,
    records: str | Sequence[str] | None = None,
    on_error: OnError = "raise",
) -> Dataset:
    """`load` for `Dataset.join`: rows need measure nothing, none is left out, and no id or condition is made up."""
    options = _Options.checked(columns, format, records, None, on_error)
    return _load(source, options._replace(hints=options.hints._replace(is_for_join=True)))


def ingest(
    source: Sources,
    destination: str | os.PathLike[str],
    *,
    columns: Mapping[str, str] | None = None,
    format: str | Format | None = None,
    records: str | Sequence[str] | None = None,
    duplicates: Duplicates | None = None,
    on_error: OnError = "raise",
    executor: Executor | None = None,
) -> Dataset:
    """Stream sources into a store, for more runs than fit in memory or for files that keep arriving.

    The store holds what ``load(source).save(destination)`` would. Where it exists already, only files
    that have changed are read, and the runs of files that are gone are dropped.

    Parameters
    ----------
    source, columns, format, records, duplicates, on_error
        As for `load`.
    destination : path
        The store's folder. An earlier store is replaced only once the new one is whole.
    executor : concurrent.futures.Executor, optional
        Reads batches of files in parallel. Its workers must see the sources and the destination's folder
        under the same paths.

    Returns
    -------
    Dataset
        The store, opened without reading its tables.

    Examples
    --------
    >>> from webmcp_stats.loading import example_folder
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     len(ingest(example_folder("webmcp") / "raw", f"{folder}/runs.parquet").runs)
    135
    """
    options = _Options.checked(columns, format, records, duplicates, on_error)
    with writing(destination) as writer:
        found = discover(source, options.hints, lambda: writer.scratch, writer.destination)
        previous = PreviousIngest.at(writer.destination, found, options.recipe())
        if previous and previous.is_current:
            sources = Store(writer.destination).read("sources")
        else:
            assembly = _assembled(found, options, writer.scratch, executor, previous)
            del found, previous
            writer.write({name: (assembly.schemas[name], assembly.chunks(name)) for name in ROW_TABLES})
            sources, stamps = (
                sources_table(assembly.sources),
                stamps_table(assembly.sources, assembly.counts, options.recipe()),
            )
            writer.write({"sources": (sources.schema, [sources]), STAMPS: (stamps.schema, [stamps])})
    warn_once(sources)
    return Dataset._over(Store(writer.destination))


class _Options(NamedTuple):
    hints: Hints
    formats: tuple[Format, ...]
    duplicates: Duplicates | None
    skips_errors: bool

    @classmethod
    def checked(
        cls, columns: object, format: str | Format | None, records: object, duplicates: Duplicates | None, on_error: str
    ) -> "_Options":
        check_choice("on_error", on_error, get_args(OnError))
        if duplicates is not None:
            check_choice("duplicates", duplicates, get_args(Duplicates))
        paths = [] if records is None else [records] if isinstance(records, str) else records
        if not isinstance(paths, Sequence) or not all(isinstance(path, str) and path for path in paths):
            raise OptionError(f"`records` names the field that holds the runs, as in 'results'. It is {records!r}.")
        hints = Hints(checked_columns(columns), tuple(paths), is_forced=isinstance(format, str))
        return cls(hints, formats_for(format), duplicates, on_error == "skip")

    def recipe(self) -> bytes:
        """Stands for all that decides the rows of an unchanged file."""
        parts = (__version__, self.hints, self.duplicates, [fingerprint(each) for each in self.formats])
        return hashlib.sha256(ascii(parts).encode()).hexdigest().encode()


def _load(source: Sources, options: _Options) -> Dataset:
    with ExitStack() as stack:
        found = discover(source, options.hints, lambda: Path(stack.enter_context(tempfile.TemporaryDirectory())))
        only = found[0] if len(found) == 1 and not options.hints.columns and options.duplicates != "drop" else None
        if isinstance(only, InMemory) and isinstance(only.data, Dataset) and only.file.root.given_name is None:
            return only.data
        assembly = _assembled(found, options)
    tables = {name: pa.concat_tables(assembly.chunks(name)) for name in ROW_TABLES}
    tables["sources"] = sources_table(assembly.sources)
    warn_once(tables["sources"])
    return Dataset._over(tables)


def _assembled(
    found: list[Found],
    options: _Options,
    scratch: Path | None = None,
    executor: Executor | None = None,
    previous: PreviousIngest | None = None,
) -> Assembly:
    if not found:
        raise nothing_found([])
    assembly = Assembly(batches(found, options.formats, scratch is not None, executor, previous), scratch)
    assembly.check(options.hints.columns, options.skips_errors)
    if not options.hints.is_for_join:
        assembly.drop_copies(options.duplicates)
        assembly.give_ids(options.duplicates)
    return assembly
