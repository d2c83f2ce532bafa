"""A suggested call to `load` for one kind of record. `suggest_call` lists the steps that fill it in."""

import re
from collections.abc import Collection
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from webmcp_stats.dataset.spelling import as_text
from webmcp_stats.errors import DataError
from webmcp_stats.loading.checking.factors import Factor, factor_of, factors_of, label_alike
from webmcp_stats.loading.files.field_names import JOIN, MEASUREMENTS, renaming_of, usual_meaning
from webmcp_stats.loading.files.file import File, Hints
from webmcp_stats.loading.files.protocol import NotRuns
from webmcp_stats.loading.own_files.reshaping import Codes, codes_of, combined
from webmcp_stats.loading.surveying.path_templates import Part, Template
from webmcp_stats.loading.surveying.record_kinds import RecordKind, plain_columns
from webmcp_stats.schema import TABLES

Fields = dict[str, list[Any]]

ROLES = ("condition", "model", "task")
FROM_PATHS, FROM_KEYS, FROM_COLUMN_NAMES = "the file paths", "the JSON keys", "the column names"
_BEFORE_A_REPEAT = re.compile(r"(?i)(run|trial|rep|repeat|attempt|seed)[-_ =]?$")


class Label(NamedTuple):
    """Where the conditions, the models or the tasks come from, in words, and how many there are."""

    origin: str
    size: int


class Suggestion:
    """The values of one kind's records, and the arguments of `load` that have been chosen for them so far.

    Attributes
    ----------
    fields, outer, keys : dict
        The value for each record of its own fields, of the fields around it, and of the keys that lead to it.
    filled_by : dict
        The field that fills each of our columns.
    codes : dict
        For each label column that is filled so far, such as `task`, the number of each record's label.
    template : list
        The pieces of the files' paths. See `path_templates`.
    part_names : dict
        The column that each level of keys, or each varying part of the paths, will fill. The keys are factors' names.
    pattern : str or list
        The files to load, below the source. It is empty for the whole source.
    columns, records, rows, duplicates, on_error
        The options of `load`.
    filter : tuple
        A field that the records must have, and the values that it must have, if any. It ends the `records` option.
    """

    def __init__(self, kind: RecordKind, hints: Hints) -> None:
        self.kind, self.hints = kind, hints
        self.files, self.file_of_row, self.size = list(kind.files), kind.file_of_row, kind.size
        self.fields: Fields = {}
        self.outer: Fields = {}
        self.keys: Fields = {}
        self.filled_by: dict[str, str] = {}
        self.template: Template = []
        self.part_names: dict[str, str] = {}
        self.labels: dict[str, Label] = {}
        self.notes: list[str] = []
        self.is_wide = self.is_listed_in_part = False

        self.pattern: str | list[str] = ""
        self.columns: dict[str, str | None] = {**hints.columns, **dict.fromkeys(hints.naming.unfilled)}
        self.records: str | list[str] = ""
        self.filter: tuple[str, tuple[str, ...]] = ("", ())
        self.rows = self.duplicates = self.on_error = ""
        if not kind.format:
            self._read_records()

    def _read_records(self) -> None:
        kind = self.kind
        self.fields = kind.columns()
        if kind.steps:
            outer = plain_columns([entry.outer for entry in kind.entries])
            self.outer = {f"wrapper.{name}" if name in self.fields else name: x for name, x in outer.items()}
            self.keys = plain_columns([entry.keys for entry in kind.entries])
        if len({sheet for sheet, _ in kind.tables}) > 1:
            self.keys["sheet"] = [sheet for sheet, table in kind.tables for _ in next(iter(table.values()))]
        inherited = self._columns_of(self.outer)
        self.filled_by = {name: inherited[name] for name in (*ROLES, "repeat") if name in inherited}
        self.filled_by |= self._columns_of(self.fields)
        # What the user's own pattern or dict of sources says of each file counts as a field around its records.
        for name in dict.fromkeys(name for file in self.files for name in file.labels or ()):
            self.filled_by[name] = f"{{{name}}}"
            self.outer[f"{{{name}}}"] = [(file.labels or {}).get(name) for file in self.file_of_row]
        if any(file.root.given_name for file in self.files):
            self.filled_by["condition"] = "{condition}"
            self.outer["{condition}"] = [file.root.given_name for file in self.file_of_row]

    def _columns_of(self, fields: Fields) -> dict[str, str]:
        try:
            sources = renaming_of(tuple(fields), self.hints.naming).sources
        except (DataError, NotRuns):
            return {}
        return {name: field for name, field in sources.items() if name in TABLES["runs"]}

    def leave_out(self, rows: Collection[int]) -> None:
        kept = [row for row in range(self.n_rows) if row not in rows]
        self.fields, self.outer, self.keys = (
            {name: [values[row] for row in kept] for name, values in each.items()}
            for each in (self.fields, self.outer, self.keys)
        )
        self.file_of_row = [self.file_of_row[row] for row in kept]

    def options(self) -> dict[str, Any]:
        names = ("records", "columns", "rows", "duplicates", "on_error")
        return {name: getattr(self, name) for name in names if getattr(self, name)}

    @property
    def n_rows(self) -> int:
        """The number of records that were looked at. `size` is the number of runs that the call should give."""
        return len(self.file_of_row)

    @property
    def measurements(self) -> set[str]:
        return self.filled_by.keys() & MEASUREMENTS

    def values(self, column: str) -> list[Any] | None:
        """The values of the field that fills one of our columns."""
        field = self.filled_by.get(column)
        return None if field is None else self.fields.get(field) or self.outer.get(field)

    def n_values(self, column: str) -> int:
        return len(set(map(as_text, self.values(column) or ())))

    @cached_property
    def codes(self) -> dict[str, Codes]:
        return {role: codes_of(values) for role in (*ROLES, "suite", "repeat") if (values := self.values(role))}

    def groups(self, *columns: str) -> Codes:
        """For each record, the number of its combination of labels in those of these columns that are filled."""
        return combined([self.codes[name] for name in columns if name in self.codes], self.n_rows)

    def is_open(self, column: str) -> bool:
        """Whether nothing fills a label column yet, and the user has not said that nothing does."""
        return column not in self.codes and column not in self.columns

    @cached_property
    def path_parts(self) -> dict[str, int]:
        """The position in the template of each varying part of the paths, under the name that it has as a factor."""
        return {
            f"{{{'repeat' if _BEFORE_A_REPEAT.search(str(self.template[index - 1])) else 'path'} {index}}}": index
            for index, piece in enumerate(self.template)
            if isinstance(piece, Part)
        }

    @cached_property
    def factors(self) -> list[Factor]:
        """All that could label the runs: the keys, the parts of the paths, and the fields that fill no column."""
        used = {field for column, field in self.filled_by.items() if column != "provider"} | {*self.columns.values()}
        fields = factors_of(
            {
                name: values
                for name, values in (self.fields | self.outer).items()
                if name not in used and usual_meaning(name.removeprefix("wrapper.")) not in MEASUREMENTS
            }
        )
        keys = [factor_of(name, values, is_stated=True) for name, values in self.keys.items()]
        position = {file: index for index, file in enumerate(self.files)}
        files = np.array([position[file] for file in self.file_of_row])
        parts = [
            factor_of(name, pa.array(piece.values).take(files), is_stated=True)
            for name, index in self.path_parts.items()
            if isinstance(piece := self.template[index], Part)
        ]
        # A part of the paths that only repeats a field is not needed.
        named = [x.codes for x in fields if x.is_text and (x.suggests_arms or x.suggests_tasks)]
        known = [*self.codes.values(), *named]
        parts = [part for part in parts if part and not any(label_alike(part.codes, codes) for codes in known)]
        return [factor for factor in (*keys, *parts, *fields) if factor]

    def free_factors(self) -> list[Factor]:
        """The factors that no column has taken yet."""
        taken = {*self.part_names, *(name for text in self.columns.values() if text for name in text.split(JOIN))}
        return [factor for factor in self.factors if factor.name not in taken]

    def assign(self, column: str, factor: Factor) -> None:
        """Let a factor fill a label column."""
        if factor.is_stated:
            self.part_names[factor.name] = column
        else:
            self.columns[column] = factor.name
        self.codes[column] = factor.codes
        self.describe(column, factor.name)

    def describe(self, column: str, name: str) -> None:
        """Record for the survey's table which field or factor fills a label column."""
        if name in self.path_parts:
            origin = FROM_PATHS
        elif name in self.keys:
            origin = "the names of the sheets" if self.kind.is_table else FROM_KEYS
        elif name == f"{{{column}}}":
            origin = "the source as you gave it"
        else:
            origin = f"the {'fields' if JOIN in name else 'field'} {name!r}"
        if column in ROLES:
            self.labels[column] = Label(origin, int(self.codes[column].max()) + 1)

    def has_several(self, column: str) -> bool:
        return column in self.labels and self.labels[column].size > 1

    def rows_by_file(self) -> dict[File, list[int]]:
        rows: dict[File, list[int]] = {}
        for row, file in enumerate(self.file_of_row):
            rows.setdefault(file, []).append(row)
        return rows
