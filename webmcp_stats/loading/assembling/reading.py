"""Read files into batches: recognise each file's format, gather its rows, and record what became of it."""

from collections.abc import Iterable, Iterator, Sequence

import pandas as pd
import pyarrow as pa

from webmcp_stats.dataset.conform import frame_columns, frame_orders, orders_in
from webmcp_stats.dataset.tables import Tables
from webmcp_stats.errors import DataError
from webmcp_stats.loading.assembling.batch import ROW_TABLES, Batch, BatchBuilder
from webmcp_stats.loading.assembling.origins import DATAFRAME, DATASET, Origin
from webmcp_stats.loading.files.field_names import ABSENT, MisreadField, Naming, look_up
from webmcp_stats.loading.files.file import File
from webmcp_stats.loading.files.grid import Grid
from webmcp_stats.loading.files.protocol import Columns, Format, Item, Note, NotRuns, Row, Run
from webmcp_stats.loading.finding.discovery import Found, InMemory
from webmcp_stats.loading.finding.sources import PASSED_OVER, Source
from webmcp_stats.loading.own_files.admission import Unmeasured
from webmcp_stats.loading.own_files.own_format import OwnRuns, run_columns, table_runs
from webmcp_stats.loading.own_files.structure import Question
from webmcp_stats.schema import TABLES

BATCH_FILES, BATCH_BYTES = 2_500, 16 << 20
# What a format runs into when a field that it does not check has another shape.
_MISSHAPEN = (KeyError, IndexError, TypeError, AttributeError, ValueError, OverflowError, RecursionError)


def read_batches(found: Iterable[Found], formats: Sequence[Format], keeps_stamps: bool) -> Iterator[Batch]:
    """A bad file raises no error. Its source says what is wrong, and none of its rows is in the batch."""
    builder, size = BatchBuilder(), 0
    for item in found:
        if isinstance(item, File):
            size += _read_file(item, builder, formats, keeps_stamps)
        elif isinstance(item, InMemory):
            _read_in_memory(item, builder)
        else:
            builder.origins.append(Origin(item, None))
        if size >= BATCH_BYTES or len(builder.origins) >= BATCH_FILES:
            yield builder.finish()
            builder, size = BatchBuilder(), 0
    if builder.origins:
        yield builder.finish()


def _read_file(file: File, builder: BatchBuilder, formats: Sequence[Format], keeps_stamps: bool) -> int:
    """Returns the number of bytes read."""
    source, stamp = Source(file.path, is_named=file.is_named), ""
    builder.origins.append(origin := Origin(source, file))
    try:
        stamp = file.stamp() if keeps_stamps else ""
        format = _format_of(file, formats)
        source.format, origin.field_names = format.name, format.field_names
        _gather(format.read(file), file, builder, is_a_tools_log=type(format) is not OwnRuns)
        if file.kind == "parquet" and type(format) is OwnRuns:
            origin.orders = file.grids()[0].orders
        source.sha256 = file.sha256(reads=True)  # its format may have streamed it
    except (NotRuns, OSError, MemoryError, *_MISSHAPEN) as cause:
        _account_for(cause, source, file)
        source.sha256 = file.sha256(reads=False)
    source.layout = file.layout if source.status != PASSED_OVER else ""
    if stamp:
        source.stamp, source.consulted = file.full_stamp(stamp), tuple(file.consulted)
    return file.close()


def _format_of(file: File, formats: Sequence[Format]) -> Format:
    if file.root.hints.is_forced and file.kind not in (None, "text", "archive"):
        return formats[0]
    for format in formats:
        if format.recognises(file):
            return format
    if file.kind == "archive":
        raise NotRuns("an archive: give its own path to read it")
    if file.is_matched and (kind := file.kind_by_content()):
        file.kind = kind
        return next((format for format in formats if format.recognises(file)), formats[-1])
    if file.suffix in ("txt", "log", "out") and file.kind_by_content() == "json":
        raise NotRuns("it seems to be JSON under another ending: give its path or a pattern to read it", warns=True)
    raise NotRuns("not a kind of file that holds runs")


def _gather(items: Iterable[Item], file: File, builder: BatchBuilder, is_a_tools_log: bool) -> None:
    origin, columns, has_rows = builder.origins[-1], file.root.hints.columns, False
    for item in items:
        if isinstance(item, Run):
            if is_a_tools_log and (columns or file.root.hints.naming.unfilled):
                _map_columns(item, file)
            origin.is_one_run = file.is_whole(item.record)
            origin.has_tool_ids = item.has_unique_id and origin.has_tool_ids is not False
            builder.add_run(item, file.number)
        elif isinstance(item, Row):
            builder.add_row(item, file.number)
        elif isinstance(item, Note):
            origin.source.add(item)
            continue
        elif size := len(next(iter(item.values.values()), ())):
            builder.add_columns(item, size)
        else:
            continue
        has_rows = True
    origin.is_one_run |= file.is_one_run
    if damaged := file.damaged_lines:
        more = f", as were {len(damaged) - 1:,} more" if len(damaged) > 1 else ""
        origin.source.add(Note(f"line {damaged[0]} is cut short or damaged, and was left out{more}", warns=True))
    if columns:
        origin.source.mapped = tuple(name for name in columns if name in file.field_names)
    if not has_rows:
        raise NotRuns("it holds no runs")


def _account_for(cause: Exception, source: Source, file: File) -> None:
    place = f"{file.unit} {file.number}: " if file.unit and file.number else ""
    if isinstance(cause, NotRuns):
        source.status, source.format = PASSED_OVER, None
        source.is_unmeasured = isinstance(cause, Unmeasured)
        source.add(Note(str(cause), cause.warns))
    elif isinstance(cause, DataError):
        source.question = cause if isinstance(cause, Question) else None
        source.fail(f"{place}{cause}", isinstance(cause, MisreadField))
    elif isinstance(cause, OSError):
        source.fail(f"it cannot be opened ({cause.strerror or cause}).")
    elif isinstance(cause, MemoryError):
        source.fail("it does not fit in the memory that is free. Split it.")
    else:
        reason = f"the field {cause} is missing" if isinstance(cause, KeyError) else str(cause)
        advice = "Correct it, or name its format with `format`"
        source.fail(f"{place}it is not laid out as {source.format or 'a log'} ({reason}). {advice}.")


def _map_columns(run: Run, file: File) -> None:
    """The user's `columns` reach into a tool's own record, or else name a column that its format has filled."""
    found = {}
    for name, path in file.root.hints.naming.mapped:
        value = look_up(run.record, path)
        if (value := run.fields.get(path, ABSENT) if value is ABSENT else value) is not ABSENT:
            found[name], file.field_names[name] = value, path
    run.fields.update(found | dict.fromkeys(file.root.hints.naming.unfilled))


def _read_in_memory(given: InMemory, builder: BatchBuilder) -> None:
    file, data = given.file, given.data
    source = Source(file.path, format=DATAFRAME if isinstance(data, pd.DataFrame) else DATASET)
    orders = frame_orders(data) if isinstance(data, pd.DataFrame) else orders_in(data._arrow("runs")[0])
    builder.origins.append(Origin(source, file, orders=orders))
    try:
        _gather(_columns_of(data, file), file, builder, is_a_tools_log=False)
    except (NotRuns, DataError) as cause:
        _account_for(cause, source, file)
    # The hashes and the warnings of the files that a Dataset was read from stay on record.
    for row in _whole(data, "sources").select(list(TABLES["sources"])).to_pylist() if isinstance(data, Tables) else ():
        status = f"{row['status'].removesuffix(' earlier')} earlier"
        builder.origins.append(Origin(Source(**row | {"status": status}), None))


def _columns_of(data: Tables | pd.DataFrame, file: File) -> Iterator[Item]:
    if isinstance(data, pd.DataFrame):
        yield from table_runs(Grid(frame_columns(data), data.index), file)
        return
    for table in ROW_TABLES:
        rows = _whole(data, table)
        columns = dict(zip(rows.column_names, rows.columns, strict=True))
        if table == "runs" and file.root.hints.naming != Naming():
            columns = run_columns(Grid(columns, range(1, len(rows) + 1)), file, keeps_source=True)
        yield Columns(table, columns)


def _whole(data: Tables, table: str) -> pa.Table:
    schema, chunks = data._arrow(table)
    return pa.concat_tables([schema.empty_table(), *chunks])
