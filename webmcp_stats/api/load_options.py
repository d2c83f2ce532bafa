"""Check the options that `load`, `ingest` and `Dataset.join` share."""

from collections.abc import Mapping, Sequence
from typing import Literal, get_args

from webmcp_stats.dataset.tables import Tables
from webmcp_stats.errors import OptionError, check_choice
from webmcp_stats.formats import Format
from webmcp_stats.formats.known_formats import formats_for
from webmcp_stats.loading.assembling.duplicates import Duplicates
from webmcp_stats.loading.files.file import Hints
from webmcp_stats.loading.own_files.notation import parse_path
from webmcp_stats.loading.pipeline import LoadOptions, Sources, load_tables

OnError = Literal["raise", "skip"]
RowMeaning = Literal["runs", "turns"]


def checked_options(
    columns: object,
    format: str | Format | None,
    records: object,
    rows: RowMeaning | None,
    duplicates: Duplicates | None,
    on_error: str,
) -> LoadOptions:
    check_choice("on_error", on_error, get_args(OnError))
    if duplicates is not None:
        check_choice("duplicates", duplicates, get_args(Duplicates))
    paths = [] if records is None else [records] if isinstance(records, str) else records
    if not isinstance(paths, Sequence) or not all(isinstance(path, str) and path for path in paths):
        raise OptionError(f"`records` names the field that holds the runs, as in 'results'. It is {records!r}.")
    if rows is not None:
        check_choice("rows", rows, get_args(RowMeaning))
    for path in paths:
        parse_path(path)
    hints = _hints_of(columns)._replace(records=tuple(paths), rows=rows, is_forced=isinstance(format, str))
    return LoadOptions(hints, formats_for(format), duplicates, on_error == "skip")


def _hints_of(columns: object) -> Hints:
    columns = {} if columns is None else columns
    if not isinstance(columns, Mapping) or not all(
        isinstance(name, str) and isinstance(field, str | None) for name, field in columns.items()
    ):
        raise OptionError(f"`columns` maps our names to yours, as in {{'task': 'task_id'}}. It is {columns!r}.")
    return Hints.of_columns(columns)


def load_fields(
    source: Sources,
    *,
    columns: Mapping[str, str | None] | None = None,
    format: str | Format | None = None,
    records: str | Sequence[str] | None = None,
    on_error: OnError = "raise",
) -> Tables:
    """Load a source for `Dataset.join`. Rows need not measure anything, and no id or condition is made up."""
    options = checked_options(columns, format, records, None, None, on_error)
    return load_tables(source, options._replace(hints=options.hints._replace(is_for_join=True)))
