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
from webmcp_stats.dataset.named_parts import NAMED_PART, NamePattern
from webmcp_stats.dataset.store import STAMPS, Store, writing
from webmcp_stats.errors import DataError, OptionError, check_choice, warn
from webmcp_stats.formats import Format
from webmcp_stats.formats.file import File, Hints
from webmcp_stats.formats.registry import fingerprint, formats_for
from webmcp_stats.formats.tables.names import Naming, ours
from webmcp_stats.formats.tables.notation import parse_path
from webmcp_stats.formats.tables.structure import Question
from webmcp_stats.loading.assembly import Assembly
from webmcp_stats.loading.batch import ROW_TABLES
from webmcp_stats.loading.discovery import Found, InMemory, discover
from webmcp_stats.loading.duplicates import Duplicates
from webmcp_stats.loading.load_checks import InferredCondition, check_one_kind, check_runs
from webmcp_stats.loading.previous import PreviousIngest, stamps_table
from webmcp_stats.loading.schedule import batches
from webmcp_stats.loading.sources import ERROR, Source, misread_files, nothing_found, sources_table, warn_once
from webmcp_stats.loading.survey_table import UnclearLayout, as_text_list, surveyed
from webmcp_stats.wording import some_of

_One: TypeAlias = str | os.PathLike[str] | pd.DataFrame | Dataset
Sources: TypeAlias = _One | Iterable[_One] | Mapping[str, _One | Iterable[_One]]
OnError = Literal["raise", "skip"]
Rows = Literal["runs", "turns"]


def load(
    source: Sources,
    *,
    columns: Mapping[str, str | None] | None = None,
    format: str | Format | None = None,
    records: str | Sequence[str] | None = None,
    rows: Rows | None = None,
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
        The field that fills each of our columns, with dots for nested JSON, as in ``{"tokens": "usage.total"}``.
        Fields that differ from ours only in case or spacing need no entry. None says that no field fills the column.
        A named part makes a run of each matching column, as in ``{"tokens": "{condition}_tokens"}``. The keys
        "calls" and "turns" name lists of tool calls and model calls, and keys such as "calls.tool" their fields.
    format : str or Format, optional
        A name, such as "inspect", reads every file as that format. With "table", every row is a run and no check is
        made. A `Format` of your own reads the files that it recognises.
    records : str or list of str, optional
        The path to the runs in your own JSON, as in ``"results"`` or ``"{model}.{task}"``. A ``*`` steps through every
        entry. A named part does so too, and fills that column with the key. ``{condition:old|new}`` takes only those
        keys, and a final ``[type=result]`` only the records with that value. In a workbook, it names the sheets.
    rows : {"runs", "turns"}, optional
        What a row or a record is. With "turns", it is a model call, and the rows of one run are summed.
        With "runs", it is a run, even if it looks like something else.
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
        If files are broken, naming each with the field and the cause; if no runs are found; or if your own files
        can be read in more than one way. The message then has the likeliest calls, which `survey` lists in full.

    Examples
    --------
    >>> frame = pd.DataFrame({"Arm": ["old", "new"], "Passed": ["no", "yes"], "Tokens": [900, 700]})
    >>> load(frame, columns={"condition": "Arm"}).runs[["condition", "passed", "tokens"]]
      condition  passed  tokens
    0       old   False     900
    1       new    True     700
    """
    return _load(source, _Options.checked(columns, format, records, rows, duplicates, on_error))


def survey(source: Sources) -> pd.DataFrame:
    """List the kinds of record in some files, with a call to `load` for each, the likeliest runs first.

    Records are grouped by their place in the document and by their fields. Tables and JSON are read whatever the
    file's ending, and large files are sampled. The arms and tasks are suggestions, so check them before you use a call.

    Parameters
    ----------
    source : anything that `load` takes

    Returns
    -------
    DataFrame
        A row for each kind, with these columns:

        - ``n``, ``n_files``: the number of records, and of files that hold them.
        - ``place``: where the records lie in those files.
        - ``arms``, ``tasks``: how many the call gives, and the field or the keys that hold them.
        - ``source``, ``options``: the arguments, so that ``load(row.source, **json.loads(row.options))`` reads this
          kind alone. The source is a path or a pattern, or a list of paths where no pattern fits.
        - ``call``: the same as a line of Python.
        - ``fields``: the fields, with a few values of each.
        - ``note``: other candidates for the arms and tasks, and whatever else to know before using the call.

    Warns
    -----
    ResultWarning
        If some files could not be read.

    Examples
    --------
    >>> frame = pd.DataFrame({"server": ["a", "a", "b", "b"], "prompt": ["x", "y", "x", "y"], "tokens": [9, 8, 7, 5]})
    >>> print(survey(frame)["call"][0])
    ws.load(source, columns={"condition": "server", "task": "prompt"})
    """
    with ExitStack() as stack:
        found = discover(source, Hints(), lambda: Path(stack.enter_context(tempfile.TemporaryDirectory())))
        table, _, unreadable = surveyed(source, found, formats_for(None), Hints())
    if unreadable:
        warn(f"The survey leaves out {some_of([path for path, _ in unreadable], 3)}. In the first, {unreadable[0][1]}")
    return table


def load_fields(
    source: Sources,
    *,
    columns: Mapping[str, str | None] | None = None,
    format: str | Format | None = None,
    records: str | Sequence[str] | None = None,
    on_error: OnError = "raise",
) -> Dataset:
    """Load a source for `Dataset.join`. Rows need not measure anything, and no id or condition is made up."""
    options = _Options.checked(columns, format, records, None, None, on_error)
    return _load(source, options._replace(hints=options.hints._replace(is_for_join=True)))


def ingest(
    source: Sources,
    destination: str | os.PathLike[str],
    *,
    columns: Mapping[str, str | None] | None = None,
    format: str | Format | None = None,
    records: str | Sequence[str] | None = None,
    rows: Rows | None = None,
    duplicates: Duplicates | None = None,
    on_error: OnError = "raise",
    executor: Executor | None = None,
) -> Dataset:
    """Stream sources into a store, for more runs than fit in memory or for files that keep arriving.

    The store holds what ``load(source).save(destination)`` would. Where it exists already, only files
    that have changed are read, and the runs of files that are gone are dropped.

    Parameters
    ----------
    source, columns, format, records, rows, duplicates, on_error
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
    options = _Options.checked(columns, format, records, rows, duplicates, on_error)
    with writing(destination) as writer:
        found = discover(source, options.hints, lambda: writer.scratch, writer.destination)
        previous = PreviousIngest.at(writer.destination, found, options.recipe())
        if previous and previous.is_current:
            sources = Store(writer.destination).read("sources")
        else:
            assembly = _assembled(source, found, options, writer.scratch, executor, previous)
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
        cls,
        columns: object,
        format: str | Format | None,
        records: object,
        rows: Rows | None,
        duplicates: Duplicates | None,
        on_error: str,
    ) -> "_Options":
        check_choice("on_error", on_error, get_args(OnError))
        if duplicates is not None:
            check_choice("duplicates", duplicates, get_args(Duplicates))
        paths = [] if records is None else [records] if isinstance(records, str) else records
        if not isinstance(paths, Sequence) or not all(isinstance(path, str) and path for path in paths):
            raise OptionError(f"`records` names the field that holds the runs, as in 'results'. It is {records!r}.")
        if rows is not None:
            check_choice("rows", rows, get_args(Rows))
        for path in paths:
            parse_path(path)
        hints = _hints_of(columns)._replace(records=tuple(paths), rows=rows, is_forced=isinstance(format, str))
        return cls(hints, formats_for(format), duplicates, on_error == "skip")

    def recipe(self) -> bytes:
        """The cache key of an ingest: the package version, the options and the formats."""
        parts = (__version__, self.hints, self.duplicates, [fingerprint(each) for each in self.formats])
        return hashlib.sha256(ascii(parts).encode()).hexdigest().encode()


def _hints_of(columns: object) -> Hints:
    """Check `columns`, and sort its entries. An empty text is None, for the command line and study.toml."""
    columns = {} if columns is None else columns
    if not isinstance(columns, Mapping) or not all(
        isinstance(name, str) and isinstance(field, str | None) for name, field in columns.items()
    ):
        raise OptionError(f"`columns` maps our names to yours, as in {{'task': 'task_id'}}. It is {columns!r}.")
    given = {ours(name) or name: field for name, field in columns.items()}
    fields = {name: field for name, field in given.items() if field}
    patterns = {name: field for name, field in fields.items() if NAMED_PART.search(field)}
    for pattern in patterns.values():
        NamePattern(pattern)
    plain = [
        pair for pair in fields.items() if pair[0] not in patterns and not pair[0].startswith(("calls.", "turns."))
    ]
    naming = Naming(tuple(plain), tuple(name for name in given if name not in fields))
    return Hints(fields, naming=naming, patterns=tuple(patterns.items()))


def _load(source: Sources, options: _Options) -> Dataset:
    with ExitStack() as stack:
        found = discover(source, options.hints, lambda: Path(stack.enter_context(tempfile.TemporaryDirectory())))
        only = (
            found[0] if len(found) == 1 and options.hints.naming == Naming() and options.duplicates != "drop" else None
        )
        if isinstance(only, InMemory) and isinstance(only.data, Dataset) and only.file.root.given_name is None:
            return only.data
        assembly = _assembled(source, found, options)
    tables = {name: pa.concat_tables(assembly.chunks(name)) for name in ROW_TABLES}
    tables["sources"] = sources_table(assembly.sources)
    warn_once(tables["sources"])
    return Dataset._over(tables)


def _assembled(
    source: Sources,
    found: list[Found],
    options: _Options,
    scratch: Path | None = None,
    executor: Executor | None = None,
    previous: PreviousIngest | None = None,
) -> Assembly:
    if not found:
        raise nothing_found([])
    hints = options.hints
    try:
        assembly = _gathered(found, options, scratch, executor, previous)
        check_one_kind(assembly, hints)
        if not assembly.counts.any() and all(each.status != ERROR for each in assembly.sources):
            raise Question(str(nothing_found(assembly.sources)), opening="")
        if not options.skips_errors and (broken := misread_files(assembly.sources)):
            raise Question(str(broken), opening="")
        assembly.check(hints.columns, options.skips_errors)
        if not hints.is_for_join:
            assembly.drop_copies(options.duplicates)
            check_runs(assembly, [item for item in found if isinstance(item, File)], hints, options.duplicates)
            assembly.give_ids(options.duplicates)
    except Question as question:
        raise _with_calls(question, source, found, options) from None
    except InferredCondition as inferred:
        hints = hints._replace(naming=hints.naming._replace(inferred=(("condition", inferred.field),)))
        for file in (
            item.file if isinstance(item, InMemory) else item for item in found if not isinstance(item, Source)
        ):
            file.root.hints = hints
        assembly = _assembled(source, found, options._replace(hints=hints), scratch, executor)
        for each in assembly.sources:
            each.is_as_read = False
    return assembly


def _gathered(
    found: list[Found],
    options: _Options,
    scratch: Path | None,
    executor: Executor | None,
    previous: PreviousIngest | None,
) -> Assembly:
    try:
        return Assembly(batches(found, options.formats, scratch is not None, executor, previous), scratch)
    except DataError as error:
        if "different fields" in str(error):  # most of them usually belong to files that hold no runs
            raise Question(str(error), opening="") from None
        raise


def _with_calls(question: Question, source: Sources, found: list[Found], options: _Options) -> DataError:
    """Make the error for a question, with the survey's likeliest calls for Python and for the command line."""
    text = f"{question.opening}{question}"
    if not question.needs_calls or options.hints.is_for_join:
        return DataError(text)
    given = {"duplicates": options.duplicates, "on_error": "skip" if options.skips_errors else None}
    table, likely, _ = surveyed(source, found, options.formats, options.hints, {x: y for x, y in given.items() if y})
    if table.empty:
        return DataError(text)

    def message(heading: str, uses_flags: bool, survey: str) -> str:
        calls = as_text_list(table, likely, uses_flags, is_brief=True)
        more = f"\n\n{survey} lists all {len(table):,} kinds." if len(table) > likely else ""
        return f"{text}\n\n{heading}, with the likeliest runs first. Check the arms and tasks.\n\n{calls}{more}"

    error = UnclearLayout(message("Each call reads one kind of record", False, "ws.survey"))
    error.for_command_line = message("Each set of arguments reads one kind of record", True, "webmcp-stats survey")
    return error
