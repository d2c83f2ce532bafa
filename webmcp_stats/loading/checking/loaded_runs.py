"""The table of runs that the checks examine."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from webmcp_stats.loading.assembling.assembly import Assembly
from webmcp_stats.loading.assembling.origins import FILE
from webmcp_stats.loading.checking.factors import Factor, factors_of
from webmcp_stats.loading.files.field_names import JOIN, MEASUREMENTS, usual_meaning
from webmcp_stats.loading.files.file import File, Hints
from webmcp_stats.loading.finding.sources import OWN_IDS, READ
from webmcp_stats.loading.own_files.notation import parse_path
from webmcp_stats.loading.own_files.reshaping import Codes, codes_of, combined
from webmcp_stats.loading.own_files.structure import spread
from webmcp_stats.schema import TABLES

CELL = ("condition", "suite", "task", "model")  # runs that agree in all of these are repeats of each other
SPENDING = ("tokens", "input_tokens", "output_tokens", "cost_usd", "duration_s")
ROWS_PREVIEWED = 20_000


class LoadedRuns:
    """The runs that one format read, without those from tools' logs in the same load.

    Attributes
    ----------
    sources : list of Source
        Every file of the load. `file_of_row` has positions in this list.
    own_sources : list of Source
        The files that these runs came from.
    extras : list of str
        The columns that are the user's own.
    """

    def __init__(self, assembly: Assembly, files: Sequence[File], hints: Hints, format: str) -> None:
        self.files, self.sources, self.hints = files, assembly.sources, hints
        table = assembly.runs()
        self._is_own = np.array([source.format == format and source.status == READ for source in self.sources])
        self._file_of_every_run = table[FILE]
        self._groups: dict[tuple[str, ...], Codes] = {}
        self.own_sources = [source for source, is_own in zip(self.sources, self._is_own, strict=True) if is_own]
        has_others = any(source.runs for source, is_own in zip(self.sources, self._is_own, strict=True) if not is_own)
        self.table = table.take(self.positions) if has_others else table
        self.extras = [name for name in table.column_names if name not in TABLES["runs"] and name != FILE]
        self.size = len(self.table)

    @cached_property
    def positions(self) -> NDArray[np.intp]:
        """Where these runs are among all the runs of the load."""
        return np.flatnonzero(self._is_own[np.asarray(self._file_of_every_run)])

    @cached_property
    def file_of_row(self) -> Codes:
        return np.asarray(self.table[FILE], np.intp)

    def path(self, row: int = 0) -> str:
        return self.sources[int(self.file_of_row[row])].path

    def has(self, name: str) -> bool:
        """Whether any run has a value in this column."""
        return bool(self.table[name].null_count < self.size)

    def groups(self, *names: str) -> Codes:
        """For each run, the number of its combination of values in these columns."""
        if (names := tuple(filter(self.has, names))) not in self._groups:
            parts = [codes_of(self.table[names[0]])] if len(names) == 1 else map(self.groups, names)
            self._groups[names] = combined(parts, self.size)
        return self._groups[names]

    def count(self, *names: str) -> int:
        """The number of distinct combinations of values in these columns."""
        return int(self.groups(*names).max()) + 1

    @cached_property
    def has_own_ids(self) -> bool:
        """Whether every file gives its runs' ids itself."""
        return all(source.ids == OWN_IDS for source in self.own_sources)

    @cached_property
    def has_conditions_from_paths(self) -> bool:
        """Whether any file's condition is its path, for want of a field or a named part."""
        return any(source.place for source in self.own_sources)

    @cached_property
    def unread(self) -> dict[str, pa.ChunkedArray]:
        """The user's own fields that fill no column, and that no option mentions."""
        joined = [field for _, text in self.hints.joined for field in text.split(JOIN)]
        from_paths = [name for file in spread(self.files, 100) for name in file.labels or ()]
        from_keys = [step.name for path in self.hints.records for step in parse_path(path).steps]
        mentioned = {*self.hints.columns, *self.hints.columns.values(), *joined, *from_paths, *from_keys}
        return {
            name: self.table[name]
            for name in self.extras
            if name not in mentioned
            and not name.startswith(("original_", "stated_", "logged_id"))
            and usual_meaning(name) not in (*MEASUREMENTS, "task", "model")
        }

    @cached_property
    def factors(self) -> list[Factor]:
        """The unread fields that could label runs."""
        return factors_of(self.unread)
