"""Join batches into whole tables, once it is settled which runs count and what their ids are."""

import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from webmcp_stats.dataset.conform import TEXT, coalesced, common_schema, to_frame, widened, with_column
from webmcp_stats.errors import unknown
from webmcp_stats.loading.assembling import identity
from webmcp_stats.loading.assembling.batch import ROW_TABLES, Batch, of_files, without_empty_extras
from webmcp_stats.loading.assembling.duplicates import CELL, MEASURES, Duplicates, Positions, RunIdentities, find_copies
from webmcp_stats.loading.assembling.origins import FILE, RUN
from webmcp_stats.loading.assembling.path_conditions import check_places
from webmcp_stats.loading.files.protocol import Note
from webmcp_stats.loading.finding.sources import DUPLICATE, NO_IDS, Source, nothing_found, raise_for_broken
from webmcp_stats.loading.own_files.structure import too_many_fields
from webmcp_stats.parsing import limits
from webmcp_stats.schema import TABLES
from webmcp_stats.wording import some_of

_MEMORY_BYTES = 48 << 20
_FINGERPRINT = "task_fingerprint"  # the column that holds a task's name, a space and a hash of the task's content
_HASH = r" #[0-9a-f]{8}$"
_KEYS = ["run_id", "suite", "repeat", "recorded_at", *CELL, *MEASURES]


class _Held(NamedTuple):
    """A batch's tables, in memory or on disk, and the positions of its files and runs in the whole load."""

    tables: dict[str, pa.Table | Path]
    files: slice
    runs: slice

    def table(self, name: str) -> pa.Table:
        rows = self.tables[name]
        if not isinstance(rows, Path):
            return rows
        with pa.OSFile(str(rows)) as file:
            return pa.ipc.open_stream(file).read_all()


class Assembly:
    """All the batches of one load. Given a scratch folder, it keeps on disk those that exceed a memory budget."""

    def __init__(self, batches: Iterable[Batch], scratch: Path | None = None) -> None:
        self._scratch = scratch
        self._gather(batches)
        if _FINGERPRINT in self.schemas["runs"].names:
            self._separate_tasks()

    def _separate_tasks(self) -> None:
        """Rename the tasks to which different files give one name, although their content differs."""
        tasks = _separated_tasks(self.runs(["task", _FINGERPRINT]), self.sources)
        if tasks is None:
            return
        sources = self.sources

        def renamed(held: _Held) -> Batch:
            tables = {name: held.table(name) for name in ROW_TABLES}
            return Batch(sources[held.files], tables | {"runs": with_column(tables["runs"], "task", tasks[held.runs])})

        self._gather(map(renamed, self._held))

    def _gather(self, batches: Iterable[Batch]) -> None:
        self.sources: list[Source] = []
        self._held: list[_Held] = []
        schemas, keys, counts, size, run_count = [], [], [], 0, 0
        for sources, tables in batches:
            runs = tables["runs"]
            schemas.append({name: rows.schema for name, rows in tables.items()})
            files = slice(len(self.sources), len(self.sources) + len(sources))
            file = pc.add(runs[FILE], files.start) if files.start else runs[FILE]
            keys.append(runs.select(_KEYS).append_column(FILE, file).replace_schema_metadata())
            counts.append([np.bincount(np.asarray(tables[name][FILE]), minlength=len(sources)) for name in ROW_TABLES])
            size += sum(rows.get_total_buffer_size() for rows in tables.values())
            if self._scratch is not None and size > _MEMORY_BYTES:
                tables = {name: _spilled(rows, self._scratch) for name, rows in tables.items()}
            self._held.append(_Held(tables, files, slice(run_count, run_count + len(runs))))
            self.sources += sources
            run_count += len(runs)
        self.schemas = {name: _common_schema(name, [each[name] for each in schemas]) for name in ROW_TABLES}
        self.counts = np.concatenate(counts, axis=1).T  # of each file's rows in each table
        has_traces = self.counts[:, ROW_TABLES.index("calls")] + self.counts[:, ROW_TABLES.index("turns")] > 0
        self._keys = RunIdentities(pa.concat_tables(keys), self.sources, has_traces)
        self._run_ids, self._is_kept = self._keys.table["run_id"], np.ones(run_count, bool)
        self._logged_ids: pa.Array | None = None

    def pass_over(self, file_indices: Sequence[int]) -> None:
        """Drop the rows of some files, and the extra columns that only they filled. Call this before `check`."""
        sources, is_kept = self.sources, ~np.isin(np.arange(len(self.sources)), file_indices)
        for index in file_indices:
            sources[index].is_as_read = False

        def remaining(held: _Held) -> Batch:
            tables = of_files({name: held.table(name) for name in ROW_TABLES}, is_kept[held.files])
            return Batch(sources[held.files], {name: without_empty_extras(name, tables[name]) for name in tables})

        self._gather(map(remaining, self._held))

    def runs(self, names: Sequence[str] | None = None) -> pa.Table:
        """Return all or some columns of the runs that are kept, with their ids as written and their `FILE`."""
        schema = self.schemas["runs"]
        schema = schema if names is None else pa.schema([schema.field(name) for name in names])
        if set(schema.names) <= set(_KEYS):
            rows = self._keys.table.select([*schema.names, FILE])
        else:
            rows = pa.concat_tables(widened(held.table("runs"), schema) for held in self._held)
            rows = rows.append_column(FILE, self._keys.table[FILE]).replace_schema_metadata()
        return self._kept(rows)

    @property
    def has_repeated_ids(self) -> bool:
        """False if no two kept runs have one id, whether it was written or made from their cell and repeat."""
        return bool((self._keys.may_share_id & self._is_kept).any())

    def _kept(self, runs: pa.Table) -> pa.Table:
        return runs if self._is_kept.all() else runs.filter(self._is_kept)

    def check(self, columns: Mapping[str, str], skips_errors: bool) -> None:
        """Raise for whatever is wrong with the sources or with the user's `columns`."""
        if not skips_errors:
            raise_for_broken(self.sources)
        if not self.counts.any():
            raise nothing_found(self.sources)
        found = {name for source in self.sources for name in source.mapped}
        for name, path in columns.items():
            if name not in found:
                first_runs = self._runs_at(np.arange(min(len(self._is_kept), 1000)))
                filled = first_runs.drop(columns=FILE).dropna(axis=1, how="all")
                raise unknown(f"field for `columns` {name!r}:", path, filled.columns)
        check_places(self.sources)
        for source, count in zip(self.sources, self.counts[:, 0].tolist(), strict=True):
            source.runs = count

    def drop_copies(self, duplicates: Duplicates | None) -> None:
        """Leave out the runs that are copies of others."""
        if duplicates is None:
            identity.check_not_halves(self._keys, self.sources)
        self._drop(find_copies(self._keys, self.sources, duplicates, self._runs_at))

    def drop_kept(self, rows: Positions) -> None:
        """Leave out more copies, given by their positions in `runs()`."""
        self._drop(np.flatnonzero(self._is_kept)[np.unique(rows)])

    def _drop(self, copies: Positions) -> None:
        self._is_kept[copies] = False
        files, counts = np.unique(self._keys.file[copies], return_counts=True)
        for index, count in zip(files.tolist(), counts.tolist(), strict=True):
            source = self.sources[index]
            source.runs -= count
            source.status = source.status if source.runs else DUPLICATE

    def give_ids(self, duplicates: Duplicates | None) -> None:
        """Give each run that is kept an id of its own."""
        keys, sources = self._keys, self.sources
        identity.note_near_labels(self.runs(CELL), sources)
        if not self.has_repeated_ids:
            return
        new_ids = identity.renumbered(keys, self._is_kept, sources, warns=duplicates is None)
        if len(new_ids):
            old_ids, is_renamed = self._run_ids.combine_chunks(), np.isin(np.arange(len(keys.file)), new_ids.index)
            was_logged = is_renamed & np.array([each.ids != NO_IDS for each in sources])[keys.file]
            if was_logged.any():
                self._logged_ids = pc.if_else(was_logged, old_ids, None)
                self.schemas["runs"] = common_schema([self.schemas["runs"], pa.schema({"logged_id": TEXT})])
            self._run_ids = pc.replace_with_mask(old_ids, is_renamed, pa.array(new_ids.tolist(), TEXT))

    def _runs_at(self, positions: Positions) -> pd.DataFrame:
        """Return the whole rows at some sorted positions, which become their index."""
        pieces = [self.schemas["runs"].empty_table()]
        for held in self._held:
            here = positions[slice(*np.searchsorted(positions, [held.runs.start, held.runs.stop]))]
            if len(here):
                pieces.append(widened(held.table("runs").take(here - held.runs.start), self.schemas["runs"]))
        rows = pa.concat_tables(pieces).append_column(FILE, pa.array(self._keys.file[positions]))
        return to_frame(rows.replace_schema_metadata()).set_axis(positions)

    def chunks(self, name: str) -> Iterator[pa.Table]:
        """Yield a table in pieces, and subtract from `counts` the rows that are left out."""
        for held in self._held:
            rows = held.table(name)
            if len(rows) and "run_id" in TABLES[name]:
                ids = self._run_ids[held.runs]
                ids = ids if name == "runs" else coalesced(ids.take(rows[RUN]), rows["run_id"])
                rows = with_column(rows, "run_id", ids)
                if name == "runs" and self._logged_ids is not None:
                    earlier = [rows["logged_id"].cast(TEXT)] if "logged_id" in rows.column_names else []
                    rows = with_column(rows, "logged_id", pc.coalesce(*earlier, self._logged_ids[held.runs]))
                if not self._is_kept[held.runs].all():
                    is_kept = np.append(self._is_kept[held.runs], True)[np.asarray(rows[RUN].fill_null(-1))]
                    np.subtract.at(
                        self.counts[:, ROW_TABLES.index(name)], np.asarray(rows[FILE])[~is_kept] + held.files.start, 1
                    )
                    rows = rows.filter(is_kept)
            yield widened(rows, self.schemas[name])


def _separated_tasks(runs: pa.Table, sources: list[Source]) -> pa.Array | None:
    """Return the runs' tasks with each shared name replaced by the fingerprint, or None if no name is shared.

    Tasks that the user has named, with `columns`, a path or `relabel`, are left as they are.
    """
    distinct = pc.unique(runs[_FINGERPRINT].cast(TEXT))
    if len(pc.unique(pc.replace_substring_regex(distinct, _HASH, ""))) == len(distinct):
        return None
    frame = to_frame(runs)
    task, fingerprint = frame["task"], frame[_FINGERPRINT].astype(frame["task"].dtype)
    name = fingerprint.str.replace(_HASH, "", regex=True)
    is_mapped = frame[FILE].isin([index for index, source in enumerate(sources) if "task" in source.mapped])
    name = name.where(((task == name) | (task == fingerprint)).fillna(False) & ~is_mapped)
    is_renamed = ((fingerprint.groupby(name).transform("nunique") > 1) & (task != fingerprint)).fillna(False)
    if not is_renamed.any():
        return None
    for index, names in task[is_renamed].groupby(frame[FILE]):
        text = (
            f"another file has a different test under the same name as {some_of(list(map(repr, pd.unique(names))), 3)}"
            ", so a hash of each test's content was added to its name. To pair such tests anyway, map 'task' "
            "with `columns`, or use `relabel`"
        )
        sources[int(str(index))].remark(Note(text, warns=True))
    return pa.array(task.mask(is_renamed, fingerprint), TEXT)


def _spilled(rows: pa.Table, folder: Path) -> Path:
    path = folder / f"{uuid.uuid4().hex}.arrow"
    options = pa.ipc.IpcWriteOptions(compression="lz4")
    with pa.OSFile(str(path), "wb") as file, pa.ipc.new_stream(file, rows.schema, options=options) as writer:
        writer.write_table(rows)
    return path


def _common_schema(table: str, schemas: list[pa.Schema]) -> pa.Schema:
    schema = common_schema(schemas)
    schema = pa.schema([field for field in schema if field.name not in (FILE, RUN)], schema.metadata)
    if len(schema) > limits.COLUMNS + len(TABLES[table]):
        raise too_many_fields()
    return schema
