"""The format of users' own files: a row of a table, or a JSON object, is a run."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from webmcp_stats.dataset.conform import BadValue, Values, typed
from webmcp_stats.errors import DataError, unknown
from webmcp_stats.loading.files.field_names import find, misfit, renaming_of
from webmcp_stats.loading.files.file import TABLE_KINDS, File
from webmcp_stats.loading.files.grid import Grid
from webmcp_stats.loading.files.protocol import Columns, Format, Item, Note, NotRuns
from webmcp_stats.loading.own_files.admission import admit
from webmcp_stats.loading.own_files.json_records import read_records
from webmcp_stats.loading.own_files.notation import RecordPath, parse_path
from webmcp_stats.loading.own_files.reshaping import joined_labels, runs_of_turns, unpivoted
from webmcp_stats.loading.own_files.structure import Question, profile_of
from webmcp_stats.loading.own_files.totals_rows import rows_that_are_no_runs
from webmcp_stats.schema import TABLES
from webmcp_stats.wording import some_of

_NUMBER_COLUMNS = {name: column for name, column in TABLES["runs"].items() if column.kind in ("integer", "number")}


class OwnRuns(Format):
    """Takes every table and every JSON file that no other format has recognised."""

    name = "table"

    def recognises(self, file: File) -> bool:
        return (
            file.kind == "json"
            or file.kind in TABLE_KINDS
            or (file.kind == "text" and file.kind_by_content() == "delimited")
        )

    def read(self, file: File) -> Iterator[Item]:
        return read_records(file) if file.kind == "json" else _read_grids(file)


def _read_grids(file: File) -> Iterator[Item]:
    hints, grids = file.root.hints, file.grids()
    sheets, notes = _chosen_sheets(file, grids) if file.kind == "workbook" else ([(grids[0], "")], [])
    yield from notes
    for grid, label in sheets:
        if grid.fault:
            if not (file.is_named or hints.is_forced):
                admit(file, dict.fromkeys(renaming_of(tuple(grid.columns), hints.naming).sources, pa.nulls(0)))
            raise DataError(grid.fault)
        if grid.is_text and not hints.is_forced and (rows := rows_that_are_no_runs(grid)):
            grid = grid.without(rows)
        yield from table_runs(grid, file, label)
        yield from grid.notes


def _chosen_sheets(file: File, grids: list[Grid]) -> tuple[list[tuple[Grid, str]], list[Note]]:
    """The sheets that hold runs, each with the column that its name fills, and a note for the other sheets."""
    hints, by_name = file.root.hints, {grid.sheet: grid for grid in grids}
    chosen: list[tuple[Grid, str]] = []
    for text in hints.records:
        if text in by_name:
            chosen.append((by_name[text], "condition" * (len(hints.records) > 1)))
        elif (steps := parse_path(text).steps) and not steps[0].path:
            chosen += [(grid, steps[0].name) for grid in grids if not steps[0].keys or grid.sheet in steps[0].keys]
        elif steps and steps[0].path in by_name:
            chosen.append((by_name[steps[0].path], "condition" * (len(hints.records) > 1)))
        elif steps and len(hints.records) == 1:
            raise NotRuns(str(unknown("sheet for `records`:", text, by_name)), warns=True)
    if chosen:
        return chosen, []
    profiles = {grid.sheet: profile_of(tuple(grid.columns), hints.naming) for grid in grids}
    runs = [grid for grid in grids if profiles[grid.sheet].measurements]
    runs = runs or [grid for grid in grids if profiles[grid.sheet].columns] or grids
    if not runs:
        raise NotRuns("it has no rows")
    first = profiles[runs[0].sheet]
    for grid in runs[1:] if not (hints.rows or hints.is_forced) else ():
        if not profiles[grid.sheet].is_like(first) or profiles[grid.sheet].columns != first.columns:
            raise Question(
                f"the sheets {runs[0].sheet!r} and {grid.sheet!r} have different columns, and either could hold the "
                "runs. Name the sheets with `records`. If all the sheets hold runs, use rows='runs'."
            )
    others = [repr(grid.sheet) for grid in grids if all(grid is not each for each in runs)]
    notes = [Note(f"the sheet {some_of(others)} left out, for having no known measurement")] if others else []
    return [(grid, "condition" * (len(runs) > 1)) for grid in runs], notes


def table_runs(grid: Grid, file: File, sheet_label: str = "") -> Iterator[Item]:
    """The runs of one table, laid out as the user's options say. The name of its sheet fills `sheet_label`."""
    hints = file.root.hints
    for path in map(parse_path, hints.records):
        if path.field:
            grid = _filtered(grid, path)
            break
    if hints.patterns and (wide := unpivoted(grid.columns, hints.patterns)):
        columns = {name: typed(cells, "text") for name, cells in wide[0].items()} if grid.is_text else wide[0]
        grid = replace(grid, columns=columns, row_numbers=np.asarray(grid.row_numbers)[wide[1]])
        file.field_names |= wide[2]
    values = run_columns(grid, file, keeps_source=not file.location)
    values |= joined_labels(values, file)
    if file.location:
        admit(file, values)
    if sheet_label and (sheet_label not in values or values[sheet_label].null_count == len(grid.row_numbers)):
        is_placed = sheet_label == "condition" and (folders := file.place_name(with_stem=False)) != file.root.home
        values[sheet_label] = pa.repeat(f"{folders}/{grid.sheet}" if is_placed else grid.sheet, len(grid.row_numbers))
        file.field_names[sheet_label] = "the names of the sheets"
    if hints.rows == "turns" and len(grid.row_numbers):
        yield from runs_of_turns(values, file)
    else:
        yield Columns("runs", values)


def _filtered(grid: Grid, path: RecordPath) -> Grid:
    if (field := find(grid.columns, path.field)) is None:
        raise NotRuns(f"it has no column {path.field!r}, which `records` names", warns=True)
    if not path.values:
        return grid
    cells = typed(grid.columns[field], "text")
    is_other = ~np.asarray(pc.is_in(cells, pa.array(path.values, cells.type)))
    if is_other.all():
        raise NotRuns(f"no row has {field} = {' or '.join(path.values)}, which `records` asks for", warns=True)
    columns = {name: pa.array(each) if isinstance(each, list) else each for name, each in grid.columns.items()}
    return replace(grid, columns=columns).without(np.flatnonzero(is_other).tolist())


def run_columns(grid: Grid, file: File, keeps_source: bool = False) -> dict[str, Values]:
    """A table's columns, typed and under our names."""
    renaming = renaming_of(tuple(grid.columns), file.root.hints.naming, keeps_source)
    file.field_names |= renaming.field_names
    meanings = {theirs: name for name, theirs in renaming.spelt.items()}
    values: dict[str, Values] = {}
    for name, theirs in renaming.sources.items():
        # A field that fills one of our number columns has that type under its own name too.
        column = TABLES["runs"].get(name) or _NUMBER_COLUMNS.get(meanings.get(theirs, ""))
        try:
            values[name] = grid.typed(theirs, column.kind) if column else grid.inferred(theirs)
        except BadValue as bad:
            if name == "passed" and theirs != name and _holds_numbers(values.get(theirs)):
                del file.field_names[name]
                continue  # `correct` is a count here, and not a verdict
            message = f"{grid.place(bad.row)}, column {theirs!r}: {bad.problem}"
            raise misfit(message, meanings.get(theirs, name), theirs, file.root.hints.columns) from None
    return values | {flag: pa.repeat(True, len(grid.row_numbers)) for flag in renaming.flags}


def _holds_numbers(values: Values) -> bool:
    kind = getattr(values, "type", pa.null())
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind))
