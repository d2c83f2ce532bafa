"""The public functions that read files: `load` into memory, `ingest` into a store, and `survey`."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack
from pathlib import Path

import pandas as pd

from webmcp_stats.api.dataset import Dataset
from webmcp_stats.api.load_options import OnError, RowMeaning, checked_options
from webmcp_stats.errors import warn
from webmcp_stats.formats import Format
from webmcp_stats.formats.known_formats import formats_for
from webmcp_stats.loading.assembling.duplicates import Duplicates
from webmcp_stats.loading.files.file import Hints
from webmcp_stats.loading.finding.discovery import discover
from webmcp_stats.loading.pipeline import Sources, ingest_tables, load_tables
from webmcp_stats.loading.surveying.survey_table import surveyed
from webmcp_stats.wording import some_of


def load(
    source: Sources,
    *,
    columns: Mapping[str, str | None] | None = None,
    format: str | Format | None = None,
    records: str | Sequence[str] | None = None,
    rows: RowMeaning | None = None,
    duplicates: Duplicates | None = None,
    on_error: OnError = "raise",
) -> Dataset:
    """Read runs from files, folders, archives, addresses or DataFrames.

    Each file's format is recognised from its content. Where a log names no condition, its path is the
    condition. A Dataset that was saved with `save` or `ingest` is opened lazily.

    Parameters
    ----------
    source : path, glob, https or doi: address, DataFrame, Dataset, or a list or dict of these
        The keys of a dict name the conditions, as in ``{"before": a, "after": b}``. A named part of a
        path fills that column, as in ``"results/{condition}/{model}/*.json"``.
    columns : dict, optional
        The field that fills each of our columns, with dots for nested JSON, as in ``{"tokens": "usage.total"}``.
        Fields that differ from ours only in case or spacing need no entry. None says that no field fills the column.
        A placeholder, as in ``{"tokens": "{condition}_tokens"}``, splits each row into one run per matching column,
        like `pandas.melt`. The keys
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
    tables = load_tables(source, checked_options(columns, format, records, rows, duplicates, on_error))
    return tables if isinstance(tables, Dataset) else Dataset._over(tables._backing)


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


def ingest(
    source: Sources,
    destination: str | os.PathLike[str],
    *,
    columns: Mapping[str, str | None] | None = None,
    format: str | Format | None = None,
    records: str | Sequence[str] | None = None,
    rows: RowMeaning | None = None,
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
    >>> from webmcp_stats.api.examples import example_folder
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     len(ingest(example_folder("webmcp") / "raw", f"{folder}/runs.parquet").runs)
    135
    """
    options = checked_options(columns, format, records, rows, duplicates, on_error)
    return Dataset._over(ingest_tables(source, destination, options, executor))
