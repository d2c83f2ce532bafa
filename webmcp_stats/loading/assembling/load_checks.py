"""Check that the runs loaded from a user's own files are a sound experiment. Each check raises a `Question`.

The checks that need only one file, for stated totals and for runs in columns, are in `admission`.
"""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import cast

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from webmcp_stats.dataset.conform import TEXT, BadValue, typed
from webmcp_stats.loading.assembling.assembly import Assembly
from webmcp_stats.loading.assembling.factors import (
    Factor,
    factor_of,
    factors_of,
    finer_tasks,
    is_named_like_tasks,
    label_alike,
    likeliest_grid,
    likely_arms,
    likely_tasks,
    splits_into_grid,
    subdivides,
)
from webmcp_stats.loading.assembling.origins import DATAFRAME, DATASET, FILE
from webmcp_stats.loading.assembling.ties import may_be_tied
from webmcp_stats.loading.files.field_names import COMPARED_COLUMNS, JOIN, MEASUREMENTS, usual_meaning
from webmcp_stats.loading.files.file import File, Hints
from webmcp_stats.loading.files.places import GENERIC_NAMES, MEANINGLESS_PARTS, without_repeat_numbers
from webmcp_stats.loading.files.protocol import Note
from webmcp_stats.loading.finding.sources import OWN_IDS, READ, Source
from webmcp_stats.loading.own_files.admission import FileLayout
from webmcp_stats.loading.own_files.notation import parse_path
from webmcp_stats.loading.own_files.own_format import OwnRuns
from webmcp_stats.loading.own_files.reshaping import (
    LIKE_AN_ARM,
    STATISTIC,
    STEP_NAME,
    Codes,
    codes_of,
    combined,
    counter_starts,
    repeated_measurements,
)
from webmcp_stats.loading.own_files.structure import Question, count_fields, spread
from webmcp_stats.schema import TABLES
from webmcp_stats.wording import counted, listed, shortened, some_of

_CELL = ["condition", "suite", "task", "model"]
_SPENDING = ["tokens", "input_tokens", "output_tokens", "cost_usd", "duration_s"]
_NOT_A_WORD = re.compile(r"[\W_]+|\d+")
_HEXADECIMAL = re.compile(r"(?<![a-z\d])(?=[a-f]*\d)[a-f\d]{6,}(?![a-z\d])")
_MOST_SUMMARY_ROWS, _ROWS_PREVIEWED = 50, 20_000
_COUNTING_ID = re.compile(r"(?i)(r|run|trial|rep)?[-_ ]?\d+")  # such ids often start again in each arm
_FILE_NAMES = "the file names"
_BESIDE_LOGS = "it lies beside a tool's logs, and may summarise them: give its own path to read it as runs"


class InferredCondition(Exception):
    """Only one field can be the condition, so the files should be read again with that field as the condition."""

    def __init__(self, field: str) -> None:
        self.field = field


def check_one_kind(assembly: Assembly, hints: Hints) -> None:
    """Pass over the files that measure nothing and are unlike the runs. Ask if two kinds of file could be the runs."""
    sources = assembly.sources
    kinds: dict[str, list[int]] = {}
    for index, source in enumerate(sources):
        if source.layout or source.question:
            kinds.setdefault("" if source.question else source.layout, []).append(index)
    if not kinds or hints.is_forced:
        return
    asking = kinds.pop("", [])
    layouts = {text: FileLayout.parsed(text) for text in kinds}
    has_logs = any(_is_a_log(each) and count for each, count in zip(sources, assembly.counts[:, 0], strict=True))
    others: dict[int, Note] = {}
    if has_logs and not (hints.rows or hints.records):
        # Beside a tool's logs, a lone record without a task is a summary of them.
        lone = [index for text in kinds if layouts[text].is_lone_summary for index in kinds[text]]
        others = {index: Note(_BESIDE_LOGS, warns=True) for index in (*lone, *asking) if not sources[index].is_named}
        kinds = {text: kept for text in kinds if (kept := [index for index in kinds[text] if index not in others])}
    if any(layout.profile.measurements for layout in layouts.values()) and not (hints.rows or hints.records):
        for index in asking:
            if (question := sources[index].question) and question.is_optional and not sources[index].is_named:
                others.setdefault(index, Note("it has no known measurement: give its own path to read it", warns=True))
    if unsettled := [sources[index] for index in asking if index not in others]:
        raise _question_of(unsettled)
    if not (hints.rows or hints.is_for_join):
        measured = [text for text in kinds if layouts[text].profile.measurements]
        if measured or has_logs:
            others |= _unmeasured_files(
                assembly, {text: kinds[text] for text in kinds if text not in measured}, measured
            )
        _check_alike(sources, {text: kinds[text] for text in measured or ([] if has_logs else kinds)}, has_logs, hints)
    for index, note in others.items():
        sources[index].pass_over(note)
    if others:
        assembly.pass_over(list(others))


def _is_a_log(source: Source) -> bool:
    return source.status == READ and source.format not in (OwnRuns.name, DATAFRAME, DATASET) and not source.is_named


def _question_of(asking: list[Source]) -> Question:
    """The question that most files raise. Their figures and keys may differ."""
    kinds = [re.sub(r"\d+|'[^']*'", "", str(source.question)) for source in asking]
    kind, count = Counter(kinds).most_common(1)[0]
    first, more = asking[kinds.index(kind)], f" (and {counted(count - 1, 'other file')})" if count > 1 else ""
    needs_calls = any(source.question.needs_calls for source in asking if source.question)
    return Question(f"{first.path}{more}: {first.question}", needs_calls or count > 1)


def _unmeasured_files(assembly: Assembly, kinds: dict[str, list[int]], measured: list[str]) -> dict[int, Note]:
    """Of the files without measurements, those that do not hold runs that crashed."""
    if not kinds:
        return {}
    sources, runs = assembly.sources, assembly.runs(["task"])
    tasks = dict(zip(runs[FILE].to_pylist(), runs["task"].to_pylist(), strict=True))

    def name_pattern(index: int) -> tuple[str, ...]:
        return _words(sources[index].path, [tasks.get(index)])

    usual_names = {name_pattern(index) for index, source in enumerate(sources) if source.layout in measured}
    numeric = {field.name.partition(".")[0] for field in assembly.schemas["runs"] if field.type != TEXT}
    counts = assembly.counts[:, 0]
    measured_count = sum(count for source, count in zip(sources, counts, strict=True) if source.layout in measured)
    others = {}
    for layout, indices in kinds.items():
        profile = FileLayout.parsed(layout).profile
        shared = max((len(profile.fields & FileLayout.parsed(each).profile.fields) for each in measured), default=0)
        is_alike = 2 * shared > len(profile.fields) or (
            2 * shared == len(profile.fields) and "status" in profile.fields
        )
        for index in () if measured and "error" in profile.columns else indices:
            if sources[index].is_named or (shared and name_pattern(index) in usual_names):
                continue
            if is_alike:
                raise Question(
                    f"{sources[index].path} has fields of the runs but no measurement, so it may hold runs that "
                    "crashed, or only settings. To count its records as runs, use rows='runs'."
                )
            if measured and counts[indices].sum() > measured_count and not numeric.isdisjoint(profile.fields):
                raise Question(
                    f"{sources[index].path} has no known measurement, but it has numbers, and more records than the "
                    "files that have measurements. Those files may only summarise it."
                )
            fields = some_of(sorted(profile.fields), 8)
            advice = ": if it describes them, add it with data.join" * bool(profile.columns & {"task", "run_id"})
            text = f"it has no known measurement, and other fields than the runs ({fields}){advice}"
            others[index] = Note(
                text, warns=not numeric.isdisjoint(profile.fields) or FileLayout.parsed(layout).is_one_run
            )
    return others


def _check_alike(sources: list[Source], kinds: dict[str, list[int]], has_logs: bool, hints: Hints) -> None:
    kinds = {text: kept for text in kinds if (kept := [index for index in kinds[text] if not sources[index].is_named])}
    unnamed = sorted(kinds, key=lambda text: -len(kinds[text]))
    if has_logs and (untasked := [text for text in unnamed if "task" not in FileLayout.parsed(text).profile.columns]):
        log = next(each for each in sources if _is_a_log(each))
        raise Question(
            f"{log.path} is a tool's log ({log.format}), and {sources[kinds[untasked[0]][0]].path} has "
            "measurements too, which may repeat its runs. If both hold runs, use rows='runs'."
        )
    folders = {text: {sources[index].path.rpartition("/")[0] for index in kinds[text]} for text in unnamed}
    for place, text in enumerate(unnamed):
        layout = FileLayout.parsed(text)
        earlier = [(each, FileLayout.parsed(each)) for each in unnamed[: min(place, 50)]]
        rivals = [each for each, other in earlier if layout.conflicts_with(other) and folders[text] & folders[each]]
        if hints.records:  # the user has said where the runs are, so files may differ in what they measure
            rivals = [each for each in rivals if FileLayout.parsed(each).path != layout.path]
        if earlier and not any(layout.profile.is_like(other.profile) for _, other in earlier):
            rivals.append(unnamed[0])
        if rivals:
            one, other = (sources[kinds[each][0]] for each in (rivals[0], text))
            raise Question(
                f"Two kinds of record could be the runs: {_described(one, other)} and {_described(other, one)}. "
                "If both are runs, use rows='runs'. If one holds more fields of the other's runs, add it with "
                "data.join."
            )


def _described(source: Source, other: Source) -> str:
    """Name a file's records by the fields that the other file lacks."""
    fields = sorted(FileLayout.parsed(source.layout).profile.fields - FileLayout.parsed(other.layout).profile.fields)
    return f"those in {source.path}" + (f" (which also have {some_of(fields, 3)})" if fields else "")


def _words(path: str, labels: list[str | None]) -> tuple[str, ...]:
    """The words of a file's name, without its runs' labels, numbers, times, ids and words such as "results"."""
    name = path.rpartition("/")[2].removesuffix(".gz").rpartition(".")[0].lower()
    text = f" {' '.join(_NOT_A_WORD.split(_HEXADECIMAL.sub(' ', MEANINGLESS_PARTS.sub(' ', name))))} "
    spoken = {word for label in labels if label for word in _NOT_A_WORD.split(label.lower())}
    return tuple(word for word in text.split() if word not in spoken and word not in GENERIC_NAMES)


def check_runs(assembly: Assembly, files: Sequence[File], hints: Hints, duplicates: str | None) -> None:
    """Run the checks on the table, after copies have been dropped. Raises a `Question` or `InferredCondition`."""
    formats = {source.format for source in assembly.sources if source.status == READ}
    if hints.is_forced or formats.isdisjoint({OwnRuns.name, DATAFRAME}):
        return
    if OwnRuns.name not in formats:  # a DataFrame is the user's own work, so only a log of steps is questioned
        if not hints.rows:
            _Runs(assembly, files, hints, DATAFRAME).check_no_steps()
        return
    runs = _Runs(assembly, files, hints, OwnRuns.name)
    if not runs.size:
        return
    if not hints.rows:
        runs.check_no_steps()
        runs.check_no_files_of_steps()
        runs.check_no_summaries()
        runs.check_nothing_larger_passed_over()
        runs.check_not_wide()
        runs.check_not_graded_twice()
    if duplicates != "keep" and len(copies := runs.check_no_overlap(drops_copies=duplicates == "drop")):
        assembly.drop_kept(copies)
        runs = _Runs(assembly, files, hints, OwnRuns.name)
    runs.check_candidates_agree()
    runs.check_nothing_unread(checks_file_names=not (hints.rows or duplicates))
    if hints.rows != "runs" and duplicates is None and assembly.has_repeated_ids:
        runs.check_one_row_per_run()
    runs.check_no_finer_arms()


class _Runs:
    """The runs that came from a user's own files."""

    def __init__(self, assembly: Assembly, files: Sequence[File], hints: Hints, format: str) -> None:
        self._files = files
        self._codes: dict[tuple[str, ...], Codes] = {}
        self._sources, self._hints = assembly.sources, hints
        is_own = np.array([source.format == format and source.status == READ for source in self._sources])
        table = assembly.runs()
        self._is_own, self._all_files = is_own, table[FILE]
        is_mixed = any(source.runs for source, own in zip(self._sources, is_own, strict=True) if not own)
        self._table = table.filter(is_own[np.asarray(table[FILE])]) if is_mixed else table
        self._own = [source for source, own in zip(self._sources, is_own, strict=True) if own]
        self._extras = [name for name in table.column_names if name not in TABLES["runs"] and name != FILE]
        self.size = len(self._table)

    @cached_property
    def _positions(self) -> NDArray[np.intp]:
        """Where these runs are among all the runs."""
        return np.flatnonzero(self._is_own[np.asarray(self._all_files)])

    @cached_property
    def _file(self) -> Codes:
        return np.asarray(self._table[FILE], np.intp)

    def _has(self, name: str) -> bool:
        return bool(self._table[name].null_count < self.size)

    def _groups(self, *names: str) -> Codes:
        """Number the distinct combinations of some columns' values."""
        if (names := tuple(filter(self._has, names))) not in self._codes:
            parts = [codes_of(self._table[names[0]])] if len(names) == 1 else map(self._groups, names)
            self._codes[names] = combined(parts, self.size)
        return self._codes[names]

    def _path(self, row: int) -> str:
        return self._sources[int(self._file[row])].path

    def check_no_steps(self) -> None:
        """One row per run: no counter of steps may restart in each run."""
        for name in self._extras:
            if (starts := counter_starts(self._table[name])) is None:
                continue
            lengths = np.diff(starts, append=self.size)
            factor = factor_of(name, self._table[name])
            if factor is None or len(starts) == self.size or self._changes_within(starts, "task"):
                continue
            is_uneven = len(set(lengths.tolist())) > 2 and not (factor.suggests_repeats or factor.suggests_tasks)
            shares_ids = len(starts) > 1 and self._has("run_id") and self._groups("run_id").max() + 1 == len(starts)
            if STEP_NAME.fullmatch(name) or is_uneven or (shares_ids and not factor.suggests_repeats):
                raise Question(
                    f"{self._path(0)}: {name!r} counts up within each run, so the {self.size:,} rows seem to be the "
                    f"steps of {counted(len(starts), 'run')}. If each row is a model call, use rows='turns'. "
                    "If each row is a run, use rows='runs'."
                )

    def _changes_within(self, starts: Codes, name: str) -> bool:
        changes = np.flatnonzero(np.diff(codes_of(self._table[name]))) + 1 if self._has(name) else starts
        return not np.isin(changes, starts).all()

    def check_no_files_of_steps(self) -> None:
        """One row per run: a file whose rows all lie in one cell, without verdicts, may be the log of a single run."""
        sizes = [source.runs for source in self._own]
        has_verdicts = any(2 * self._table[name].null_count < self.size for name in ("passed", "score"))
        if len(sizes) < 2 or max(sizes) < 2 or has_verdicts or self._has("repeat"):
            return
        cells = self._groups("condition", "suite", "task")
        is_one_cell_each = combined([self._file, cells], self.size).max() + 1 == len(sizes)
        has_own_ids = all(source.ids == OWN_IDS for source in self._own)
        has_one_id_each = has_own_ids and self._groups("run_id").max() + 1 == len(sizes)
        share_cells = cells.max() + 1 < len(sizes) and not has_own_ids and len(set(sizes)) > 1
        if is_one_cell_each and (share_cells or (has_one_id_each and (self._has("task") or len(sizes) > 2))):
            longest = max(self._own, key=lambda source: source.runs)
            raise Question(
                f"{longest.path}: its {longest.runs:,} rows have no verdicts and share their labels, so each file may "
                "be one run. If each row is a model call, use rows='turns'. If each row is a run, use rows='runs'."
            )

    def check_no_summaries(self) -> None:
        """Stated totals: a row without a verdict or an id may not state that it stands for several runs."""
        if self._has("passed") or self._has("repeat") or (self._has("task") and self._own[0].ids == OWN_IDS):
            return
        statistics = [repr(name) for name in self._extras if STATISTIC.search(name) and "." not in name]
        for name in count_fields(tuple(self._extras)):
            counts = self._table[name]
            is_count = pa.types.is_integer(counts.type) and (pc.max(counts).as_py() or 0) > 1
            if is_count and name != "total" and "." not in name and (statistics or not self._has("task")):
                row = pc.index(pc.greater(counts, 1), True).as_py()
                raise Question(
                    f"{self._path(row)}: a record has {name} = {counts[row].as_py():,}, so it seems to summarise "
                    "many runs. If each record is one run, use rows='runs'."
                )
        if len(statistics) > self._has("task") and self._groups(*_CELL).max() + 1 == self.size:
            raise Question(
                f"{self._path(0)}: each arm and task has one record, with fields such as {some_of(statistics, 2)}. "
                "The records seem to summarise runs. If each record is one run, use rows='runs'."
            )

    def check_nothing_larger_passed_over(self) -> None:
        """One kind: a few rows without tasks may summarise a larger file that has only metrics of the user's own."""
        unread = {
            each.path for each in self._sources if (each.reason or "").startswith("no field is a known measurement (")
        }
        if not unread or self._has("task") or self.size > _MOST_SUMMARY_ROWS or self._hints.records:
            return
        read = {source.path for source in self._own}
        size = sum(file.size() for file in self._files if file.path in read)
        if larger := [file.path for file in self._files if file.path in unread and file.size() > 2 * size]:
            raise Question(
                f"{self._path(0)} has measurements but no tasks, so it may only summarise the larger {larger[0]}, "
                "which has no known measurement. If its records are the runs, use rows='runs'."
            )

    def check_not_graded_twice(self) -> None:
        """One row per run: a cell's rows may not all spend the same and differ by a label, as one run's grades do."""
        spending = [name for name in _SPENDING if self._has(name)]
        is_graded = self._has("passed") or self._has("score")
        if not (spending and is_graded and self._extras and self._has("task")) or self._has("repeat"):
            return
        if not may_be_tied(self._table.select(spending).slice(0, _ROWS_PREVIEWED)).any():
            return
        cells = self._groups(*_CELL)
        if self._groups(*_CELL, *spending).max() == cells.max() < self.size - 1 and self._groups(*spending).max() > 0:
            for factor in [
                each for each in likely_arms(self._factors, cells) if each.is_text and not each.suggests_arms
            ][:1]:
                raise Question(
                    f"{self._path(0)}: the rows of each arm and task have equal tokens, cost and time, and differ in "
                    f"{_named(factor)}. They may be several grades of one run. "
                    "If each row is a run, use rows='runs'."
                )

    def check_not_wide(self) -> None:
        """Runs in columns, beside a measurement of the whole row: the columns' names must then include a baseline."""
        if self._hints.patterns or not any(source.place for source in self._own):
            return
        for before, after, values in repeated_measurements(tuple(self._extras)).values():
            if any(map(LIKE_AN_ARM.search, values)) and not before.startswith("wrapper") and "." not in "".join(values):
                examples = listed([repr(f"{before}{value}{after}") for value in values[:3]])
                raise Question(
                    f"{self._path(0)}: each row may hold several runs, in columns such as {examples}. "
                    "If each row is one run, use rows='runs'."
                )

    def check_one_row_per_run(self) -> None:
        """No run id or stated repeat may occur twice in a cell. An id that a whole file or arm has names a batch."""
        rows = self._table.select(["run_id", "repeat", *_CELL, FILE])
        has_id = np.array([source.ids == OWN_IDS for source in self._sources])[self._file]
        frame = rows.filter(tied := may_be_tied(rows.drop_columns(FILE))).to_pandas()
        ids = pd.Series(codes_of(rows["run_id"])).groupby([self._file, codes_of(rows["condition"])])
        is_batch = ((ids.transform("nunique") == 1) & (ids.transform("size") > 1)).to_numpy()
        frame = frame[(has_id & ~is_batch)[tied] | frame["repeat"].notna().to_numpy()]
        key = ["run_id", "repeat", *_CELL]
        if (is_repeated := frame.duplicated(key, keep=False)).any():
            frame = frame[is_repeated]
            group = frame[frame.groupby(key, dropna=False, sort=False).ngroup() == 0]
            first, paths = group.iloc[0], [self._sources[index].path for index in group[FILE].unique()]
            is_by_id = self._sources[first[FILE]].ids == OWN_IDS
            what = (
                f"the run id {shortened(first['run_id'])!r}"
                if is_by_id
                else f"repeat {first['repeat']:.0f} of one arm and task"
            )
            raise Question(
                f"{some_of(paths, 2)}: {what} is on {len(group):,} rows, so the rows may be the steps, metrics or "
                "grades of one run, or copies. If each row is a model call, use rows='turns'. If each row is a "
                "different run, use rows='runs'. To count copies once, use duplicates='drop'."
            )

    def check_no_overlap(self, drops_copies: bool) -> NDArray[np.intp]:
        """Most of one file's rows may not be in another file too. With `drops_copies`, return such rows instead."""
        frame = self._rows_in_several_files()
        if frame.empty:
            return np.array([], np.intp)
        # An edited backup has the same spending as the original, but other verdicts, and one must be chosen.
        is_exact = frame["outcome"] == frame["first_outcome"]
        is_proved = frame["is_fine"] & is_exact
        for (first, second), pair in frame.groupby(["first", FILE]):
            one, other = self._sources[cast(int, first)], self._sources[cast(int, second)]
            are_repeats = without_repeat_numbers(one.path) == without_repeat_numbers(other.path)
            if pair["row"].nunique() > 2 and 2 * len(pair) > min(one.runs, other.runs) and not are_repeats:
                if not (drops_copies and is_exact[pair.index].all()):
                    advice = "To count equal runs once, use duplicates='drop'. " * bool(is_exact[pair.index].all())
                    raise Question(
                        f"{len(pair):,} of the {other.runs:,} runs in {other.path} have the same measurements as runs "
                        f"in {one.path}, so one file may be a backup or a checkpoint of the other. Load only one of "
                        f"them. {advice}If they are different runs, use duplicates='keep'."
                    )
                is_proved[pair.index] = True
        copies = frame[is_proved & drops_copies]
        for index, rows in copies.groupby(FILE):
            original = self._sources[rows["first"].iloc[0]].path
            text = f"{len(rows):,} of its runs counted once, as copies of runs in {original}"
            self._sources[cast(int, index)].remark(Note(text, warns=True))
        return self._positions[copies.index]

    def _rows_in_several_files(self) -> pd.DataFrame:
        """The runs whose labels and spending equal those of a run in an earlier file, which is `first`."""
        if sum(source.runs > 2 for source in self._own) < 2:
            return pd.DataFrame()
        measures = [name for name in _SPENDING if self._has(name)]
        measures += [name for name in ("score", *self._extras) if self._is_continuous(name)]
        if not measures or not may_be_tied(self._table.select(measures)).any():
            return pd.DataFrame()
        is_stated = pa.array([not source.place for source in self._sources]).take(self._table[FILE])
        rows = self._table.select(["task", "model", "repeat", *measures])
        rows = rows.append_column("condition", pc.if_else(is_stated, self._table["condition"], None))
        rows = rows.append_column("recorded_at", self._table["recorded_at"].cast(pa.int64()))
        if not (tied := may_be_tied(rows)).any():
            return pd.DataFrame()
        values = rows.filter(tied).to_pandas().set_axis(np.flatnonzero(tied))
        numbers = values[measures].astype(float).fillna(0)
        frame = pd.DataFrame({FILE: self._file[tied], "outcome": self._groups("passed", "score")[tied]}, values.index)
        frame["row"] = values.groupby(rows.column_names, dropna=False).ngroup()
        frame["is_fine"] = (numbers.round(2) != numbers).drop(columns="cost_usd", errors="ignore").any(axis=1)
        frame = frame[numbers.ne(0).any(axis=1)]
        # The second of several equal rows in one file can only be a copy of the second in another.
        firsts = frame.groupby([frame["row"], frame.groupby(["row", FILE]).cumcount()])[[FILE, "outcome"]]
        frame[["first", "first_outcome"]] = firsts.transform("first")
        later: pd.DataFrame = frame[frame["first"] != frame[FILE]]
        return later

    def _is_continuous(self, name: str) -> bool:
        values = self._table[name]
        return bool(pa.types.is_floating(values.type)) and len(pc.unique(values[:1000])) > min(self.size / 4, 100)

    def check_candidates_agree(self) -> None:
        """Two fields that could each fill a column, such as `task_id` and `task_name`, must label the runs alike."""
        stated = {*self._hints.columns, *self._hints.naming.unfilled}
        for column in (name for name in COMPARED_COLUMNS if name not in stated and self._has(name)):
            fields = [name for name in self._extras if usual_meaning(name) == column]
            # If none of them is the column's source, the file has a field of that very name.
            if len(fields) < 2 or not any(_agree(column, *self._pair(column, field)) for field in fields):
                continue
            for field in fields:
                if not _agree(column, *self._pair(column, field)):
                    raise Question(
                        f"The fields {listed([repr(each) for each in fields])} could each be the column {column!r}, "
                        f"but they disagree. Choose one, as in columns={{{column!r}: {field!r}}}."
                    )

    def _pair(self, *names: str) -> list[pa.ChunkedArray]:
        return list(self._table.select(list(names)).drop_null().columns)

    def check_nothing_unread(self, checks_file_names: bool) -> None:
        """No field that has not been read, and no word in the files' names, may divide the runs as tasks or arms do."""
        unfilled = self._hints.naming.unfilled
        lacks_tasks = not self._has("task") and "task" not in unfilled
        lacks_arms = any(source.place for source in self._own) and "condition" not in unfilled
        if lacks_tasks:
            self._check_no_unread_tasks()
        elif self._has("task") and "task" not in self._hints.columns:
            self._check_no_finer_tasks()
        if lacks_arms:
            self._check_no_unread_arms()
            self._check_conditions_from_paths(lacks_tasks)
            self._check_no_joined_labels()
        if checks_file_names and "condition" not in unfilled:
            self._check_file_names()

    @cached_property
    def _factors(self) -> list[Factor]:
        return factors_of({name: self._table[name] for name in self._unread})

    @cached_property
    def _unread(self) -> list[str]:
        """The user's own fields that fill no column."""
        unread = [name for name in self._extras if not name.startswith(("original_", "stated_", "logged_id"))]
        unread = [name for name in unread if usual_meaning(name) not in (*MEASUREMENTS, "task", "model")]
        joined = [field for _, text in self._hints.joined for field in text.split(JOIN)]
        stated = {*self._hints.columns, *self._named_parts, *joined}
        return [name for name in unread if name not in stated]

    @cached_property
    def _named_parts(self) -> set[str]:
        """The columns that the user filled from the paths, the keys or a dict of sources."""
        files = spread(self._files, 100)
        names = {name for file in files for name in file.labels or ("condition",) * bool(file.root.given_name)}
        return names | {step.name for path in self._hints.records for step in parse_path(path).steps}

    @cached_property
    def _file_words(self) -> list[tuple[str, ...]]:
        """For each source, the words of its name that its runs' own labels do not explain."""
        indices, firsts = np.unique(self._file, return_index=True)
        texts = [name for name in (*_CELL, "run_id", *self._extras[:30]) if self._table[name].type == TEXT]
        paths = [self._sources[index].path for index in indices.tolist()]
        names = pc.replace_substring_regex(pa.array(paths), r"^.*/|\d+", "")
        words: list[tuple[str, ...]] = [()] * len(self._sources)
        if len(pc.unique(names)) < 2:
            return words
        is_own_id = np.array([source.ids == OWN_IDS for source in self._sources])[indices]
        labels = [pc.utf8_slice_codeunits(self._table[name].take(firsts), 0, 80) for name in texts]
        labels[texts.index("run_id")] = pc.if_else(is_own_id, labels[texts.index("run_id")], None)
        # Files that differ only in their numbers have the same words, so one of them stands for all.
        kinds = combined(
            [codes_of(pc.replace_substring_regex(each, r"\d+", "")) for each in (names, *labels[:4])], len(paths)
        )
        examples = np.unique(kinds, return_index=True)[1]
        columns = [each.take(examples).to_pylist() for each in labels]
        found = [_words(paths[row], list(values)) for row, *values in zip(examples.tolist(), *columns, strict=True)]
        for index, kind in zip(indices.tolist(), kinds.tolist(), strict=True):
            words[index] = () if self._sources[index].is_named else found[kind]
        return words

    def _check_no_unread_tasks(self) -> None:
        arms, factors = self._groups("condition", "model"), list(self._factors)
        has_ids = all(source.ids == OWN_IDS for source in self._own)
        ids = factor_of("the ids", self._table["run_id"]) if has_ids else None
        if ids and not all(map(_COUNTING_ID.fullmatch, ids.levels)):
            factors.append(ids)
        if any(self._file_words):
            names = pa.array([" ".join(words) or None for words in self._file_words]).take(self._file)
            factors += filter(None, [factor_of(_FILE_NAMES, names, is_stated=True)])
        factors = [each for each in factors if not (each.suggests_arms or each.has_a_baseline)]
        tasks = likely_tasks(factors, arms) if arms.max() > 0 else []
        if not tasks and (grid := likeliest_grid(self._factors)):
            raise Question(
                f"No field is read as the task, but {_named(grid[0])} and {_named(grid[1])} form a grid as arms and "
                "tasks do. Say which fields hold them. If the runs have no tasks, use columns={'task': None}."
            )
        if tasks:
            raise Question(
                f"No field is read as the task, but the values of {_named(tasks[0])} recur across the arms as tasks "
                "do. Without tasks, runs cannot be paired. If the runs have no tasks, use columns={'task': None}."
            )
        if arms.max() == 0 and (named := [x for x in self._factors if x.suggests_tasks and x.words != ["id"]]):
            raise Question(
                f"No field is read as the task, but {_named(named[0])} may hold it. "
                "If the runs have no tasks, use columns={'task': None}."
            )

    def _check_no_finer_tasks(self) -> None:
        """A field called `task` may hold a benchmark's name, while another holds its questions."""
        named = [name for name in self._extras if is_named_like_tasks(name) and usual_meaning(name) in (None, "task")]
        if not named:
            return
        tasks, arms = self._groups("task"), self._groups("condition", "model")
        factors = factors_of({name: self._table[name] for name in named})
        if finer := finer_tasks(factors, tasks, arms):
            raise Question(
                f"The field {_named(finer[0])} divides each task, and its values occur in several arms. If it is the "
                f"task, use columns={{'task': {finer[0].name!r}}}. Otherwise name the field that is."
            )

    def _check_no_unread_arms(self) -> None:
        conditions = self._groups("condition")
        arms = likely_arms(self._factors, self._groups(*_CELL))
        named = [each for each in self._factors if each.suggests_arms and not label_alike(each.codes, conditions)]
        arms = arms or (likely_arms(named, self._groups("task", "model")) if conditions.max() > 0 else [])
        known = self._groups("condition", "model")
        if not arms and self._has("task"):  # one model may have been run in several ways, and the others in one
            arms = likely_arms([each for each in named if subdivides(each.codes, known)], self._groups("task"))
        if not arms:
            return
        is_only_reading = len(arms) == 1 and conditions.max() == 0 and not self._hints.naming.inferred
        if is_only_reading and arms[0].suggests_arms and arms[0].is_text and not arms[0].has_models:
            raise InferredCondition(arms[0].name)
        raise Question(
            f"No field is read as the condition, but {_named(arms[0])} divides the runs as arms do. "
            "If no field holds the condition, use columns={'condition': None}."
        )

    def check_no_finer_arms(self) -> None:
        """No other field that looks like arms, such as a model under an unusual name, may divide the conditions."""
        is_stated = "condition" in (*self._hints.naming.unfilled, *self._hints.columns, *self._named_parts)
        if is_stated or self._hints.patterns or not self._has("task") or any(source.place for source in self._own):
            return
        # A sample shows which fields look like arms, so that a large table's other fields are never scanned.
        rows = spread(range(self.size), 200)
        sample = {name: self._table[name].take(rows) for name in self._unread if self._table[name].type == TEXT}
        names = [x.name for x in factors_of(sample) if x.suggests_arms or x.has_models or x.has_a_baseline]
        factors = factors_of({name: self._table[name] for name in names})
        for factor in likely_arms(factors, self._groups(*_CELL, "repeat"))[:1] if factors else ():
            fields = [name for name in self._extras if usual_meaning(name) == "condition"]
            raise Question(
                f"The field {_named(factor)} divides the runs of each condition, so it may be a second factor. "
                f"To pool the runs over it, use columns={{'condition': {[*fields, 'condition'][0]!r}}}."
            )

    def _check_conditions_from_paths(self, lacks_tasks: bool) -> None:
        conditions = sorted({source.place[0] for source in self._own if source.place})
        advice = "Name the parts of the path. If each is a condition, use columns={'condition': None}."
        bare = {name: MEANINGLESS_PARTS.sub("", name.lower()) for name in conditions if not name.isdecimal()}
        for text, count in Counter(bare.values()).most_common(1):
            if count > 1:
                names = [repr(name) for name in bare if bare[name] == text]
                raise Question(
                    f"The paths would make {some_of(names, 2)} different conditions, although they differ only in "
                    f"a repeat, a time or an id. {advice}"
                )
        if len(conditions) > 1 and self._has("task") and all(source.place for source in self._own):
            tasks, pairs = self._groups("task").max() + 1, self._groups("condition", "task").max() + 1
            if (pairs == len(conditions) > 2 and tasks > 1) or pairs == tasks > 2 * len(conditions):
                raise Question(
                    f"The paths would give the conditions {some_of(conditions, 3)}, but "
                    f"{'no two of them share a task' if pairs == tasks else 'each of them has only one task'}. {advice}"
                )
        for separator in ("/", "__", "--", "_", "-") if lacks_tasks and len(conditions) > 3 else ():
            heads, _, tails = zip(*(name.partition(separator) for name in conditions), strict=True)
            if min(len(set(heads)), len(set(tails))) > 1 and len(conditions) >= 0.7 * len(set(heads)) * len(set(tails)):
                raise Question(
                    f"No field is read as the task, and the paths {some_of(conditions, 3)} have two parts that form "
                    f"a grid as arms and tasks do. {advice}"
                )

    def _check_no_joined_labels(self) -> None:
        if self._groups("condition", "model").max() > 0 or "task" in self._hints.columns:
            return
        for name in ["task"] if self._has("task") else [each.name for each in self._factors if each.is_text]:
            labels = pc.unique(self._table[name].slice(0, _ROWS_PREVIEWED)).drop_null().to_pylist()
            if (split := splits_into_grid(labels)) and (name != "task" or any(map(LIKE_AN_ARM.search, split[1]))):
                raise Question(
                    f"No field is read as the condition, but {name!r} seems to join the arms ({some_of(split[1], 3)}) "
                    f"to the tasks. Load with columns={{'condition': None}}, and split it with "
                    f"data.derive({name}={split[0]!r})."
                )

    def _check_file_names(self) -> None:
        if len(self._own) < 2 or len(set(self._file_words)) < 2:
            return
        cells = self._groups(*_CELL)
        places = pd.DataFrame({"cell": cells, FILE: self._file}).drop_duplicates()
        # A word that occurs only once, as a random name does, cannot be an arm.
        uses = Counter(word for index in places[FILE].tolist() for word in set(self._file_words[index]))
        recurring = [" ".join(word for word in words if uses[word] > 1) for words in self._file_words]
        pairs = pd.DataFrame({"cell": cells, "words": codes_of(pa.array(recurring))[self._file]}).drop_duplicates()
        pairs = pairs[pairs.duplicated("cell", keep=False)]
        if len(pairs):
            one, other = map(self._path, pairs.index[pairs["cell"] == pairs["cell"].iloc[0]][:2])
            raise Question(
                f"{one} and {other} would be loaded as the same condition and task, but their names differ by a word. "
                "If that word is an arm or a model, mark it in the path with {condition} or {model}. "
                "If the files are repeats, use rows='runs'."
            )


def _agree(column: str, filled: pa.ChunkedArray, field: pa.ChunkedArray) -> bool:
    if column != "passed":
        return not len(filled) or label_alike(codes_of(filled), codes_of(field))
    try:
        return bool(pc.all(pc.equal(filled, typed(field, "boolean"))).as_py() is not False)
    except BadValue:
        return True  # a field that holds no verdicts is no candidate


def _named(factor: Factor) -> str:
    values = some_of([shortened(level, 24) for level in factor.levels[:3]], 3, total=factor.size)
    return f"{factor.name if ' ' in factor.name and factor.name.startswith('the ') else repr(factor.name)} ({values})"
