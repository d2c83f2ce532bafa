"""Suggest the arguments with which `load` reads one kind of record, with its likely arms and tasks."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from webmcp_stats.dataset.conform import BadValue, conform
from webmcp_stats.dataset.spelling import as_text
from webmcp_stats.errors import DataError
from webmcp_stats.loading.assembling.factors import (
    Factor,
    factor_of,
    finer_tasks,
    is_named_like_tasks,
    label_alike,
    likeliest_grid,
    likely_arms,
    likely_tasks,
    splits_into_grid,
    subdivides,
)
from webmcp_stats.loading.files.field_names import (
    COMPARED_COLUMNS,
    IDENTITY,
    JOIN,
    MEASUREMENTS,
    renaming_of,
    usual_meaning,
)
from webmcp_stats.loading.files.file import File, Hints, file_kind
from webmcp_stats.loading.files.places import GENERIC_NAMES
from webmcp_stats.loading.files.protocol import NotRuns
from webmcp_stats.loading.own_files.notation import PathStep, RecordPath
from webmcp_stats.loading.own_files.placing import path_to_runs
from webmcp_stats.loading.own_files.reshaping import (
    LIKE_A_MODEL,
    LIKE_AN_ARM,
    STATISTIC,
    STEP_NAME,
    Codes,
    codes_of,
    combined,
    counter_starts,
    named_like_arms,
    repeated_measurements,
)
from webmcp_stats.loading.own_files.structure import (
    Question,
    count_fields,
    one_of_each_shape,
    record_profile,
    spread,
    stated_count,
)
from webmcp_stats.loading.surveying.path_templates import Part, Template, matching, pattern_of, template_of
from webmcp_stats.loading.surveying.record_kinds import RecordKind, plain_columns
from webmcp_stats.schema import TABLES
from webmcp_stats.wording import counted, some_of

_VERDICT_WORDS = frozenset({"ok", "valid", "completed", "task_completed", "exact_match", "passed_all", "all_passed"})
_PATH_PART = "path part "
_MOST_FILES_LISTED = 6
_ROLES = ("condition", "model", "task")


class Suggestion:
    """The options that read one kind alone, and what a person should know before using them."""

    def __init__(
        self, kind: RecordKind, all_kinds: Sequence[RecordKind], all_files: Sequence[File], hints: Hints
    ) -> None:
        self.kind, self._all_kinds, self._all_files, self._hints = kind, all_kinds, all_files, hints
        self.columns: dict[str, str | None] = {**hints.columns, **dict.fromkeys(hints.naming.unfilled)}
        self.options: dict[str, Any] = {}
        self.notes: list[str] = []
        self.files = list(kind.files)
        self.size = kind.size
        self.fields: dict[str, list[Any]] = {}
        self.labels: dict[str, tuple[str, int]] = {}  # the field that holds each role, and its number of values
        self.pattern: str | list[str] = ""  # below the source; empty for all of it
        self._sources: dict[str, str] = {}  # the field that fills each column
        self._outer: dict[str, list[Any]] = {}  # what the records inherit
        self._names: dict[str, str] = {}  # for the keys and the parts of the path that fill a column
        self._filter: tuple[str, tuple[str, ...]] = ("", ())
        self._template: Template = []
        self._other_arms: list[str] = []
        self.is_listed_in_part = self.is_wide = False

    def work_out(self, can_choose_files: bool) -> "Suggestion":
        if not self.kind.format:
            self._read_fields(can_choose_files)
            self._map_measurements()
            self.is_wide = self._read_as_wide()
            if not self.is_wide:
                self._choose_labels()
                self._join_further_arms()
                if self._other_arms:
                    self.notes.append(f"{some_of(list(map(repr, self._other_arms)), 3)} could also be the arms.")
                self._choose_rows()
            self._compare_with_stated_count()
        if can_choose_files:
            self._choose_pattern()
        if not self.kind.format:
            self._choose_records()
        settled = {name: self.options.pop(name) for name in ("records", "rows", "duplicates") if name in self.options}
        self.options = ({"columns": self.columns} if self.columns else {}) | settled
        self.options = dict(sorted(self.options.items(), key=lambda option: option[0] != "records"))
        if self.kind.is_sampled:
            self.notes.append("Only a sample of the records was read, so n may be an estimate.")
        return self

    def _read_fields(self, can_choose_files: bool) -> None:
        kind, own = self.kind, self.kind.columns()
        outer = plain_columns([entry.outer for entry in kind.entries]) if kind.steps else {}
        keys = plain_columns([entry.keys for entry in kind.entries]) if kind.steps else {}
        if len({sheet for sheet, _ in kind.tables}) > 1:
            keys["sheet"] = [sheet for sheet, table in kind.tables for _ in next(iter(table.values()))]
        self._file_of_row = kind.file_of_row
        if copies := self._copied_rows(own, can_choose_files):
            rows = [row for row in range(len(kind.file_of_row)) if row not in copies]
            own, outer, keys = (
                {name: [x[row] for row in rows] for name, x in each.items()} for each in (own, outer, keys)
            )
            self._file_of_row = [kind.file_of_row[row] for row in rows]
            self.size = round(sum(kind.files[file] for file in self.files))
        self.fields, self._keys, self._rows = own, keys, len(self._file_of_row)
        self._outer = {f"wrapper.{name}" if name in own else name: values for name, values in outer.items()}
        self._sources = self._filled_by(tuple(own))
        inherited = self._filled_by(tuple(self._outer))
        self._sources = {name: inherited[name] for name in (*_ROLES, "repeat") if name in inherited} | self._sources
        labels = [file.labels or {} for file in self._file_of_row]
        for name in dict.fromkeys(name for file in self.files for name in file.labels or ()):
            self._outer[f"{{{name}}}"], self._sources[name] = [each.get(name) for each in labels], f"{{{name}}}"
        if any(file.root.given_name for file in self.files):
            self._outer["the dict"], self._sources["condition"] = (
                [x.root.given_name for x in self._file_of_row],
                "the dict",
            )
        if can_choose_files and len(self.files) > 1 and not any(labels):
            tasks = dict(zip(self._file_of_row, self._values("task") or (), strict=False))
            self._template = template_of(
                [x.path for x in self.files],
                [as_text(tasks.get(x)) for x in self.files],
                has_arms=any(len(set(map(as_text, self._values(x) or ()))) > 1 for x in ("condition", "model")),
            )

    def _filled_by(self, names: tuple[str, ...]) -> dict[str, str]:
        try:
            sources = renaming_of(names, self._hints.naming).sources
        except (DataError, NotRuns):
            return {}
        return {name: theirs for name, theirs in sources.items() if name in TABLES["runs"]}

    def _values(self, column: str) -> list[Any] | None:
        field = self._sources.get(column)
        return None if field is None else self.fields.get(field) or self._outer.get(field)

    def _copied_rows(self, fields: dict[str, list[Any]], can_choose_files: bool) -> set[int]:
        """The records that repeat those of another file, in the files that mostly do. Only varied numbers show it."""
        numbers = [x for x in fields.values() if any(type(v) in (int, float) and v not in (0, 1) for v in spread(x))]
        numbers = [x for x in numbers if not _counts_up(x)]
        if not numbers or len(self.files) < 2 or all(size < 2 for size in self.kind.files.values()):
            return set()
        keys = [tuple(entry.keys.values()) for entry in self.kind.entries] or [()] * len(numbers[0])
        records = list(map(repr, zip(keys, *fields.values(), strict=True)))
        figures = list(map(repr, zip(keys, *numbers, strict=True)))
        rows: dict[File, list[int]] = {}
        for row, file in enumerate(self.kind.file_of_row):
            rows.setdefault(file, []).append(row)
        seen_records, seen_figures, repeated, copies, overlaps = set[str](), set[str](), set[int](), [], False
        for file in sorted(rows, key=lambda file: (-len(rows[file]), len(file.path), file.path)):
            own, same = rows[file], [row for row in rows[file] if records[row] in seen_records]
            is_varied = len({figures[row] for row in own}) > 1
            if is_varied and 2 * len(same) > len(own) and all(figures[row] in seen_figures for row in own):
                copies.append(file)
            overlaps |= is_varied and len(same) > 2 and 2 * len(same) > len(own) and file not in copies
            repeated.update(same)
            seen_records.update(records[row] for row in own)
            seen_figures.update(figures[row] for row in own)
        if overlaps or (copies and (not can_choose_files or len(self.files) - len(copies) > _MOST_FILES_LISTED)):
            self.options["duplicates"] = "drop"
            self.notes.append(
                "Some files repeat records of others. This call counts those once, so it gives fewer runs."
            )
            return repeated
        if copies:
            self.files = [file for file in self.files if file not in copies]
            self.notes.append(
                f"Leaves out {some_of([x.path for x in copies], 3)}, whose records are in other files too."
            )
        return {row for file in copies for row in rows[file]}

    def _map_measurements(self) -> None:
        """Name the nested fields that hold measurements, and free the fields whose values do not fit their column."""
        for column, field in list(self._sources.items()):
            if field in self.fields and column not in self.columns and not _fits(column, self.fields[field]):
                self.columns[column] = None
                del self._sources[column]
                self.notes.append(f"The values of {field!r} do not fit {column!r}, so it stays a column of its own.")
        for column in ("passed", "score", "cost_usd", "tokens", "input_tokens", "output_tokens", "duration_s"):
            if column in self._sources or column in self.columns:
                continue
            nested = [name for name in self.fields if usual_meaning(name.rpartition(".")[2]) == column]
            if column == "passed":
                nested = nested or [name for name in self.fields if name.lower() in _VERDICT_WORDS]
            if len(nested) == 1 and _fits(column, self.fields[nested[0]]) and not STATISTIC.search(nested[0]):
                self.columns[column] = self._sources[column] = nested[0]
        for column in COMPARED_COLUMNS:
            rivals = [self.fields[name] for name in self.fields if usual_meaning(name) == column]
            if column in self._sources and not all(label_alike(codes_of(rivals[0]), codes_of(x)) for x in rivals[1:]):
                self.columns.setdefault(column, self._sources[column])
        if self._sources.keys().isdisjoint({"tokens", "input_tokens"}) and "turns" not in self.columns:
            for record in one_of_each_shape(spread([entry.record for entry in self.kind.entries])).values():
                for name, items in record.items():
                    if type(items) is list and items and type(items[0]) is dict and self.kind.profile.measurements:
                        inner = record_profile(items[0], self._hints.naming).columns
                        self.columns |= {"turns": name} if "input_tokens" in inner and "task" not in inner else {}

    def _read_as_wide(self) -> bool:
        repeated = repeated_measurements(tuple(self.fields))
        if not (
            repeated or self._sources.keys() & {*MEASUREMENTS, "condition"} or self._hints.patterns or self._hints.rows
        ):
            return self._read_as_matrix()
        is_measured = self._sources.keys() & MEASUREMENTS or self.kind.profile.measurements - self.columns.keys()
        names_a_baseline = any(LIKE_AN_ARM.search(value) for _, _, values in repeated.values() for value in values)
        if (
            not repeated
            or (is_measured and not names_a_baseline)
            or self._hints.patterns
            or self._hints.rows
            or "condition" in self._sources
        ):
            return False
        before, after, values = max(repeated.values(), key=lambda each: len(each[2]))
        if self.kind.entries and "." in (before[-1:], after[:1]):
            return False  # the objects under those keys are a kind of their own
        is_counted = all(map(str.isdecimal, values))
        parts, labels = ("{repeat}", values) if is_counted else _parts_of(values, "task" in self._sources)
        self.labels |= {role: ("column names", count) for role, count in _counts_of(parts, labels).items()}
        # Every measure that all these runs have becomes a column, under our name where it has one.
        first = f"{before}{labels[0]}" if not before else ""
        endings = [name.removeprefix(first) for name in self.fields if first and name.startswith(f"{first}{after[:1]}")]
        endings = [x for x in endings if all(f"{label}{x}" in self.fields for label in labels)]
        longer = [label for label in labels if label != labels[0] and label.startswith(labels[0])]
        endings = [x for x in endings if not any(f"{first}{x}".startswith(f"{label}{after[:1]}") for label in longer)]
        for column, (start, end, found) in repeated.items():
            if set(labels) <= set(found):
                self.columns.setdefault(column, f"{start}{parts}{end}")
        for ending in endings:
            if f"{parts}{ending}" not in self.columns.values() and ending[1:] not in TABLES["runs"]:
                self.columns.setdefault(ending[1:], f"{parts}{ending}")
        if "condition" in self.labels and "task" not in self.labels:
            self._take_rows_as_tasks()
        self.notes.append(f"Each record holds {len(labels):,} runs in its columns.")
        self.size *= len(labels)
        return True

    def _read_as_matrix(self) -> bool:
        """Read a table that has a row for each task, and a column of bare verdicts or numbers for each arm."""
        for first in named_like_arms(self.fields)[:1]:
            column = "passed" if _fits("passed", self.fields[first]) else "value"
            names = [
                name
                for name, values in self.fields.items()
                if not usual_meaning(name) and not is_named_like_tasks(name) and _fits(column, values)
            ]
            if first in names and len(names) > 1 and not set("{}|") & set("".join(names)):
                role = "model" if LIKE_A_MODEL.search(first) else "condition"
                self.columns[column] = f"{{{role}}}" if names == list(self.fields) else f"{{{role}:{'|'.join(names)}}}"
                self.labels[role] = "column names", len(names)
                self._take_rows_as_tasks()
                self.notes.append("Each record holds a run for each arm.")
                cells = sum(value is not None for name in names for value in self.fields[name])
                self.size = round(self.size * cells / self._rows)
                return True
        return False

    def _take_rows_as_tasks(self) -> None:
        if "task" in self._known:
            self.labels["task"] = self._sources["task"], int(self._known["task"].max()) + 1
            return
        ids = [x for x in self._free() if x.size == self._rows and (x.name in self.fields or x.name in self._keys)]
        for factor in [x for x in ids if x.suggests_tasks or (x.is_text and not x.suggests_repeats)][:1]:
            self._assign("task", factor)

    @cached_property
    def _factors(self) -> list[Factor]:
        used = set(self._sources.values()) | set(self.columns.values())
        fields = {name: x for name, x in (self.fields | self._outer).items() if name not in used}
        fields = {
            name: x for name, x in fields.items() if usual_meaning(name.removeprefix("wrapper.")) not in MEASUREMENTS
        }
        found = [factor_of(name, values) for name, values in fields.items()]
        stated = [factor_of(name, values, is_stated=True) for name, values in self._keys.items()]
        position = {file: index for index, file in enumerate(self.files)}
        rows = np.array([position[file] for file in self._file_of_row])
        for index, piece in enumerate(self._template):
            if isinstance(piece, Part):
                part = factor_of(f"{_PATH_PART}{index}", pa.array(piece.values).take(rows), is_stated=True)
                if part and not any(label_alike(part.codes, codes) for codes in self._known.values()):
                    is_repeat = bool(
                        re.search(r"(?i)(run|trial|rep|repeat|attempt|seed)[-_ =]?$", str(self._template[index - 1]))
                    )
                    is_in_a_field = any(
                        x and x.is_text and label_alike(part.codes, x.codes) and (x.suggests_arms or x.suggests_tasks)
                        for x in found
                    )
                    stated += [part._replace(name=f"{part.name} repeat" if is_repeat else part.name)] * (
                        not is_in_a_field
                    )
        return [factor for factor in (*stated, *found) if factor]

    @cached_property
    def _known(self) -> dict[str, Codes]:
        """The codes of the label columns that are filled so far."""
        return {role: codes_of(values) for role in (*_ROLES, "repeat") if (values := self._values(role))}

    def _groups(self, *roles: str) -> Codes:
        return combined([self._known[role] for role in roles if role in self._known], self._rows)

    def _free(self) -> list[Factor]:
        taken = {*self._names, *(name for text in self.columns.values() if text for name in text.split(JOIN))}
        return [factor for factor in self._factors if factor.name not in taken]

    def _is_open(self, role: str) -> bool:
        return role not in self._known and role not in self.columns

    def _assign(self, role: str, factor: Factor) -> None:
        if factor.is_stated:
            self._names[factor.name] = role
        else:
            self.columns[role] = factor.name
        self._known[role] = factor.codes
        where = "the path" if factor.name.startswith(_PATH_PART) else "the keys" if factor.is_stated else factor.name
        self.labels[role] = where, factor.size

    def _assign_arms(self, factor: Factor) -> None:
        self._assign("model" if factor.has_models and self._is_open("model") else "condition", factor)

    def _choose_labels(self) -> None:
        self.labels = {x: (self._sources[x], int(codes.max()) + 1) for x, codes in self._known.items() if x in _ROLES}
        for factor in self._free():
            if (
                factor.has_models
                and factor.size < self._rows
                and self._is_open("model")
                and (factor.is_stated or "model" in factor.words)
            ):
                self._assign("model", factor)
        if self._is_open("task"):
            self._choose_tasks()
        units = self._groups("task", "model")
        arms = likely_arms([x for x in self._free() if not (_is_a_number_in_a_path(x) or self._is_an_id(x))], units)
        if self._is_open("condition") and arms:
            self._assign_arms(arms.pop(0))
        elif self._is_open("condition") and "task" in self._known and "model" in self._known:
            named = [x for x in self._free() if x.suggests_arms and subdivides(x.codes, self._known["model"])]
            for factor in likely_arms(named, self._groups("task"))[:1]:
                self._assign("condition", factor)
        self._other_arms = [factor.name for factor in arms if factor.is_text and not factor.is_stated]
        if "task" in self._sources and "task" not in self.columns:
            fields = [x for x in self._free() if not x.is_stated]
            for factor in finer_tasks(fields, self._known["task"], self._groups("condition", "model"))[:1]:
                if not subdivides(self._known["task"], factor.codes):
                    self._assign("task", factor)
        self._name_remaining_parts()
        if self._is_open("condition") and self._groups("model").max() == 0 and len(self.files) == 1:
            self._note_joined_labels()

    def _join_further_arms(self) -> None:
        """Add to the condition each field that still divides the cells, unless it only tells one run's rows apart."""
        field = self.columns.get("condition") or self._sources.get("condition")
        if field not in self.fields | self._outer or "condition" in self._hints.columns or "task" not in self._known:
            return
        ids, spending = self._values("run_id"), self._values("tokens") or self._values("cost_usd")
        labels = [x for x in self._free() if isinstance(x.levels[0], str | bool) and not x.is_stated]
        for factor in [x for x in labels if 2 * x.size <= self._rows]:
            cells = self._groups(*_ROLES, "repeat", "suite")
            if not likely_arms([factor], cells) or any(usual_meaning(str(x)) in MEASUREMENTS for x in factor.levels):
                continue
            shares_ids = ids and len(set(map(as_text, ids))) > 1 and subdivides(factor.codes, codes_of(ids))
            if shares_ids or (spending and not subdivides(codes_of(spending), cells)):
                continue
            codes = self._known["condition"] = combined([self._known["condition"], factor.codes], self._rows)
            self.columns["condition"] = field = f"{field}{JOIN}{factor.name}"
            self.labels["condition"] = field, int(codes.max()) + 1
            self._other_arms = [name for name in self._other_arms if name != factor.name]

    def _note_joined_labels(self) -> None:
        names = [self._sources["task"]] if "task" in self._sources else [x.name for x in self._factors if x.is_text]
        for name in filter(self.fields.__contains__, names):
            split = splits_into_grid([label for label in set(map(as_text, self.fields[name])) if label])
            if split and ("task" not in self._sources or any(map(LIKE_AN_ARM.search, split[1]))):
                self.columns["condition"] = None
                self.notes.append(f"Then split the arms from the tasks with data.derive({name}={split[0]!r}).")
                return

    def _choose_tasks(self) -> None:
        arms, free = self._groups("condition", "model"), [x for x in self._free() if not _is_a_number_in_a_path(x)]
        if self._values("run_id") and (ids := factor_of(self._sources["run_id"], self._values("run_id"))):
            free += [ids] * (ids.is_text and not ids.suggests_repeats and 2 * ids.size <= self._rows)
        tasks = likely_tasks(free, arms) if arms.max() > 0 else []
        if self._is_open("condition"):  # with only the model known, a short list of keys may be the arms instead
            tasks = [x for x in tasks if not (x.has_a_baseline or x.suggests_arms)]
        tasks = [factor for factor in tasks if not self._names_experiments(factor)]
        grid = likeliest_grid(free) if not tasks and self._is_open("condition") else None
        if grid and not self._names_experiments(grid[1]):
            self._assign_arms(grid[0])
            tasks = [grid[1]]
        if not tasks and arms.max() == 0:
            tasks = [x for x in free if x.suggests_tasks and not x.is_stated and usual_meaning(x.name) != "run_id"]
        if tasks:
            self._assign("task", tasks[0])
        if others := [repr(factor.name) for factor in tasks[1:] if not factor.is_stated]:
            self.notes.append(f"{some_of(others, 3)} could also be the tasks.")

    def _names_experiments(self, factor: Factor) -> bool:
        """Two or three folders of many runs are more likely experiments than tasks."""
        return (
            factor.name.startswith(_PATH_PART) and factor.size <= 3 and self._rows > 2 * len(self.files) * factor.size
        )

    def _name_remaining_parts(self) -> None:
        """Every level of keys, and every word of the paths, that still divides a cell fills some column."""
        spare = iter(("group", "subgroup", *(f"group{number}" for number in range(3, 20))))
        for factor in [x for x in self._free() if x.is_stated]:
            is_key, cell = not factor.name.startswith(_PATH_PART), self._groups(*_ROLES)
            within = combined([cell, factor.codes], self._rows)
            is_number = factor.suggests_repeats or _is_a_number_in_a_path(factor)
            if is_number:
                is_unique = within.max() + 1 == self._rows or "task" not in self._known or self._is_a_log_of_steps()
                if self._is_open("repeat") and is_unique and factor.size <= 100 and "task" in self._known:
                    self._assign("repeat", factor)
                    del self.labels["repeat"]
                elif is_key:
                    self._names[factor.name] = (
                        "run_id" if factor.size == self._rows else "repeat" * self._is_open("repeat")
                    )
            elif factor.has_times and (
                is_key or factor.size < len(self.files) or (self._is_open("condition") and factor.size < self._rows)
            ):
                self._names[factor.name] = "batch"
            elif self._is_an_id(factor) or (factor.size == self._rows and not (factor.has_a_baseline or is_key)):
                if is_key and self._is_open("task"):
                    self._assign("task", factor)
                elif is_key:
                    self._names[factor.name] = "run_id"
            elif (
                self._is_open("condition")
                and (within.max() > cell.max() or (is_key and "task" not in self._known))
                and not re.match(r"\d{4}", str(factor.levels[0]))
            ):
                self._assign_arms(factor)
            elif not is_key and self._is_open("condition") and self._groups_tasks(factor):
                self._names[factor.name] = "suite"
            elif is_key or (within.max() > cell.max() and 2 * factor.size <= self._rows):
                is_a_folder = not is_key and self._template[int(factor.name.split()[2]) + 1] == "/"
                is_a_suite = is_a_folder and "suite" not in {*self._names.values(), *self._sources}
                self._names[factor.name] = "suite" if is_a_suite else next(x for x in spare if x not in self.fields)
                self._known[self._names[factor.name]] = factor.codes

    def _is_an_id(self, factor: Factor) -> bool:
        """Whether each of many records has its own value. A few such values are more likely to be arms."""
        return factor.size == self._rows > 6

    def _groups_tasks(self, factor: Factor) -> bool:
        tasks = self._known.get("task")
        is_free = "suite" not in {*self._names.values(), *self._sources}
        return tasks is not None and is_free and factor.size <= tasks.max() and not subdivides(factor.codes, tasks)

    def _is_a_log_of_steps(self) -> bool:
        return bool(self._step_counter())

    def _step_counter(self) -> tuple[str, int] | None:
        """A field that counts the steps of each run, and the number of runs."""
        ids = self._values("run_id")
        for name, values in self.fields.items():
            if type(values[0]) is int and values[0] in (0, 1) and (factor := factor_of(name, values)):
                is_whole = all(type(value) is int and 0 <= value <= len(values) for value in values)
                starts = counter_starts(pa.array(values)) if is_whole and factor.size < 100_000 else None
                shares_ids = ids is not None and starts is not None and len(set(map(as_text, ids))) == len(starts) > 1
                if starts is not None and (STEP_NAME.fullmatch(name) or (shares_ids and not factor.suggests_repeats)):
                    return name, len(starts)
        return None

    def _choose_rows(self) -> None:
        if self._hints.rows:
            self.options["rows"] = self._hints.rows
        elif counter := self._step_counter():
            self.options["rows"] = "turns"
            self.notes.append(f"The records are the steps of {counted(counter[1], 'run')}, counted by {counter[0]!r}.")
        elif self._has_a_run_in_each_file():
            self.options["rows"] = "turns"
            self.notes.append("The records of each file seem to be the model calls of one run.")
        elif (graded := self._runs_with_several_grades()) is not None:
            self._tell_rows_apart(graded)
        elif (ids := self._values("run_id")) or "repeat" in self._known:
            run = combined([self._groups(*_ROLES, "suite", "repeat"), *([codes_of(ids)] if ids else [])], self._rows)
            batches = len(set(zip(self._file_of_row, self._groups("condition").tolist(), strict=True)))
            is_batch = ids and "repeat" not in self._known and len(set(map(as_text, ids))) <= batches < self._rows
            if run.max() + 1 < self._rows and not is_batch:
                self._tell_rows_apart(run)
        if "rows" not in self.options and self._may_not_be_single_runs():
            self.options["rows"] = "runs"

    def _may_not_be_single_runs(self) -> bool:
        """Whether `load` may ask if each record is a summary, or holds several runs in its fields."""
        names, has_tasks = tuple(self.fields), "task" in self._known
        if "passed" in self._sources or "repeat" in self._known:
            return False
        statistics = [name for name in names if STATISTIC.search(name) and "." not in name]
        counts = [name for name in count_fields(names) if "." not in name]
        is_summary = len(statistics) > has_tasks or (counts and (statistics or not has_tasks))
        return bool(is_summary or (self._sources.keys().isdisjoint(MEASUREMENTS) and repeated_measurements(names)))

    def _has_a_run_in_each_file(self) -> bool:
        sizes = [self.kind.files[file] for file in self.files]
        has_only_spending = "input_tokens" in self._sources or "tokens" in self._sources
        has_only_spending &= self._sources.keys().isdisjoint({"passed", "score", "repeat"}) and not self.kind.steps
        cells = set(zip(self._file_of_row, self._groups("condition", "task").tolist(), strict=True))
        ids = set(map(as_text, self._values("run_id") or ()))
        is_one_each = len(cells) == len(sizes) and len(ids) in (0, len(sizes))
        return (
            has_only_spending
            and is_one_each
            and len(set(sizes)) > 1
            and (bool(ids) or self._groups(*_ROLES).max() + 1 < len(sizes))
        )

    def _runs_with_several_grades(self) -> Codes | None:
        """The runs, if all the records of each cell spend exactly the same and a label tells them apart."""
        spending = self._values("tokens") or self._values("cost_usd")
        if not spending or "task" not in self._known or "repeat" in self._known or len(set(map(as_text, spending))) < 2:
            return None
        cells = self._groups(*_ROLES)
        has_a_label = any(factor.is_text and not factor.is_stated for factor in likely_arms(self._free(), cells))
        return cells if has_a_label and not subdivides(codes_of(spending), cells) else None

    def _tell_rows_apart(self, run: Codes) -> None:
        """Several rows have one id. If a field such as `metric` or `grader` tells them apart, take one value of it."""
        for factor in self._free():
            has_right_size = (
                factor.is_text and factor.name in self.fields and factor.size * (run.max() + 1) == self._rows
            )
            if has_right_size and combined([run, factor.codes], self._rows).max() + 1 == self._rows:
                level = next((x for x in factor.levels if usual_meaning(x) in MEASUREMENTS), factor.levels[0])
                self._filter, self.size = (factor.name, (level,)), self.size // factor.size
                self.notes.append(f"Each run has a record for each {factor.name!r}, and this call takes {level!r}.")
                numbers = [name for name, values in self.fields.items() if type(values[0]) in (int, float)]
                numbers = [name for name in numbers if name not in self._sources.values()]
                if (meaning := usual_meaning(level)) in MEASUREMENTS and len(numbers) == 1:
                    self.columns[str(meaning)] = numbers[0]
                return
        self.options["rows"] = "runs"
        self.notes.append("Some records share a run id or a repeat. This call counts each as a run.")

    def _compare_with_stated_count(self) -> None:
        headers = [kind for kind in self._all_kinds if kind is not self.kind and kind.steps == self.kind.steps == ()]
        stating = [(file, entry.outer) for file, entry in zip(self.kind.file_of_row, self.kind.entries, strict=False)]
        stating = spread(stating, 50)
        for kind in headers:
            stating += spread(list(zip(kind.file_of_row, (entry.record for entry in kind.entries), strict=False)), 50)
        for file, fields in stating:
            name, stated = stated_count(fields)
            if stated > self.kind.files.get(file, math.inf) and not (self.kind.is_sampled and self.kind.steps):
                self.notes.append(
                    f"{file.path} has {name} = {stated:,}, so these may be summaries or only the failures."
                )
                self.is_listed_in_part = True
                return

    def _choose_pattern(self) -> None:
        paths, every = [file.path for file in self.files], [file.path for file in self._all_files]
        names = {int(name.split()[2]): role for name, role in self._names.items() if name.startswith(_PATH_PART)}
        if self._is_open("condition") and len({file.stem for file in self.files}) > 1:
            # Names that differ in a time, an id or a suite would be different conditions, so name their common word.
            words = [x for x in self._last_name_pieces() if re.fullmatch(r"[^\W\d_][\w-]*", x)]
            is_explained = all(index in names for index, x in enumerate(self._template) if isinstance(x, Part))
            words = [word for word in words if word.lower() not in GENERIC_NAMES]
            if words and is_explained and self.size > len(self.files):
                index = len(self._template) - 1 - self._template[::-1].index(words[0])
                self._template[index], names[index] = Part((words[0],)), "condition"
        is_found_by_name = all(file.is_named or file.kind == file_kind(file.name) for file in self.files)
        if len(paths) == len(every) and not names and is_found_by_name:
            return
        if len(paths) == 1:
            self.pattern = paths[0]
            return
        template = self._template or template_of(paths, [None] * len(paths))
        pattern = pattern_of(template, names, paths)
        matched = matching(pattern, every)
        if not matched.issuperset(paths):
            pattern, matched = "**/*", set(every)
        copies = {file.path for file in self.kind.files}.difference(paths)
        if matched != set(paths) and (narrower := self._narrower(template, names, paths, every)):
            self.pattern = narrower
        elif copies & matched or (matched != set(paths) and not self._can_filter(matched)):
            self.pattern = paths
        else:
            self.pattern = pattern

    def _last_name_pieces(self) -> list[str]:
        """The fixed text and the wildcards in the template of the files' own names."""
        start = max((index + 1 for index, x in enumerate(self._template) if x in ("/", "**/")), default=0)
        return [x for x in self._template[start:] if isinstance(x, str)]

    @staticmethod
    def _narrower(template: Template, names: dict[int, str], paths: list[str], every: list[str]) -> str:
        """A pattern that matches these files alone, by allowing only digits where all their names start with one."""
        names = {index: name for index, name in names.items() if name != "repeat"}
        pieces = [
            "[0-9]*" if isinstance(x, Part) and i not in names and all(v[0].isdecimal() for v in x.values) else x
            for i, x in enumerate(template)
        ]
        pattern = pattern_of(pieces, names, paths)
        return pattern if matching(pattern, every) == set(paths) else ""

    def _rivals(self, paths: set[str]) -> list[RecordKind]:
        """The other kinds that the same `records` would find in these files."""
        kind = self.kind
        return [
            other
            for other in self._all_kinds
            if other is not kind
            and not kind.other_paths
            and not other.other_paths
            and (other.steps == kind.steps or other.is_table or other.format)
            and any(file.path in paths for file in other.files)
        ]

    def _can_filter(self, paths: set[str]) -> bool:
        rivals = self._rivals(paths)
        return not rivals or (
            not any(x.format or (x.is_table and self.kind.steps) for x in rivals)
            and bool(self._telling_field(rivals)[0])
        )

    def _telling_field(self, rivals: list[RecordKind]) -> tuple[str, tuple[str, ...]]:
        """A field, or a field and its value, that all these records have and none of the others."""
        mine = [x.record for x in self.kind.entries] or [{n: x[0] for n, x in t.items()} for _, t in self.kind.tables]
        theirs = [x.record for kind in rivals for x in kind.entries]
        theirs += [{name: x[0] for name, x in table.items()} for kind in rivals for _, table in kind.tables]
        shapes = one_of_each_shape(mine)
        common = [name for name in mine[0] if all(name in shape for shape in shapes) and not set(name) & set("[]=")]
        for name in common if self.kind.entries and theirs else ():
            value = mine[0][name]
            is_shared = type(value) is str and "|" not in value and all(name in x and x[name] != value for x in theirs)
            if is_shared and all(record[name] == value for record in mine):
                return name, (value,)
        taken = {name for shape in one_of_each_shape(theirs) for name in shape}
        return min((x for x in common if x not in taken), key=lambda x: usual_meaning(x) is None, default=""), ()

    def _choose_records(self) -> None:
        kind, pattern = self.kind, self.pattern
        every = [file.path for file in self._all_files]
        paths = set(pattern) if isinstance(pattern, list) else matching(pattern, every) if pattern else set(every)
        if len(self.files) == 1:
            paths = {self.files[0].path}
        if self.files[0].kind == "workbook":
            sheets = list(dict.fromkeys(sheet for sheet, _ in kind.tables))
            if self._rivals(paths) or self._names.get("sheet", "condition") != "condition":
                step = PathStep(name=self._names.get("sheet", "condition"), keys=tuple(sheets))
                self.options["records"] = sheets[0] if len(sheets) == 1 else str(step)
            return
        if not self._filter[0] and (rivals := self._rivals(paths)):
            self._filter = self._telling_field(rivals)
        texts = [str(RecordPath(self._named(steps), *self._filter)) for steps in (kind.steps, *kind.other_paths)]
        if texts[0]:
            self.options["records"] = texts[0] if len(texts) == 1 else texts
        elif kind.entries:
            self._insist_on_top_level()

    def _named(self, steps: tuple[PathStep, ...]) -> tuple[PathStep, ...]:
        named = []
        for step in steps:
            name = self._names.get(step.name, "") if step.name else ""
            values = set(self._keys.get(step.name, ()))
            if step.keys and not name:  # only a named part can list its keys
                name = "condition" if self._is_open("condition") and len(values) < 2 else "group"
            named.append(step._replace(name=name))
        is_list = bool(named) and bool(self.files[0].unit) and not named[0].path
        return (*([PathStep()] * is_list), *named)

    def _insist_on_top_level(self) -> None:
        """Add an option if `load` would not take the top-level records for the runs by itself."""
        mapped = tuple((name, field) for name, field in self.columns.items() if field and "{" not in field)
        naming = self._hints.naming._replace(mapped=mapped)
        records = [entry.record for entry in spread(self.kind.entries)]
        profile = record_profile(records[0], naming)
        try:
            would_go_deeper = bool(path_to_runs(records, naming, is_for_join=False))
            is_read = bool(profile.measurements or profile.columns & IDENTITY or len(self.files) == 1)
        except Question:
            would_go_deeper, is_read = not profile.measurements, False
        if would_go_deeper:
            self.options["records"] = str(RecordPath((), *self._telling_field([])))
        elif not is_read:
            self.options.setdefault("rows", "runs")

    def likelihood(self) -> float:
        """A score by which to order kinds, the likeliest runs first."""
        if self.kind.format:
            return 20.0 if self.size else -20.0
        measured = {*self._sources, *(name for name, field in self.columns.items() if field)} & MEASUREMENTS
        has_arms = any(self.labels.get(role, ("", 0))[1] > 1 for role in ("condition", "model"))
        return (
            min(len(measured), 3)
            + ("passed" in measured or "score" in measured)
            + 1.5 * (self.labels.get("task", ("", 0))[1] > 1)
            + 1.5 * has_arms
            + 1.2 * math.log10(min(max(self.size, 1), 3000))
            + 0.5 * math.log10(max(len(self.fields), 1))
            - 3 * self._likeness_to_summaries()
            - 2 * (not any(isinstance(x, int | float) for values in self.fields.values() for x in values[:3]))
            - 2 * (self.size < 3)
            - 4 * self.is_listed_in_part
        )

    def _likeness_to_summaries(self) -> float:
        """From 0 to 1, which means that at least a quarter of the fields are named like statistics."""
        return min(1, 4 * sum(bool(STATISTIC.search(name)) for name in self.fields) / max(len(self.fields), 1))

    def has_values(self) -> bool:
        """Whether the records have a measurement, or any number or flag of their own."""
        sample = (value for name, values in self.fields.items() if "." not in name for value in values[:3])
        is_measured = bool(self.kind.profile.measurements or self._sources.keys() & MEASUREMENTS)
        return is_measured or any(isinstance(value, int | float) for value in sample)

    def may_be_checks_of(self, outer: "Suggestion") -> bool:
        """Whether the records have no spending, and add no label that the outer records need, as checks do."""
        labels = {*(self.columns.get(role) or self._sources.get(role) for role in (*_ROLES, "repeat", "run_id"))}
        spending = self._sources.keys() & MEASUREMENTS - {"passed", "score"}
        adds_nothing = labels.isdisjoint(self.fields) or {"condition", "task"} <= outer.labels.keys()
        return not spending and "turns" not in self.columns and adds_nothing

    def is_run_like(self) -> bool:
        """Whether the records look so much like runs that the records inside them are probably their parts."""
        has_verdict = type(next(iter(self._values("passed") or [None]))) is bool
        signs = self._sources.keys() & MEASUREMENTS | self.kind.profile.columns & {"task"}
        return (len(signs) > 1 and self._likeness_to_summaries() < 0.5) or has_verdict or "turns" in self.columns


def _is_a_number_in_a_path(factor: Factor) -> bool:
    if not factor.name.startswith(_PATH_PART) or not all(str(level).isdecimal() for level in factor.levels):
        return False
    return factor.name.endswith("repeat") or max(map(int, factor.levels)) <= factor.size


def _counts_up(values: list[Any]) -> bool:
    """Whether the values are consecutive whole numbers, as ids and repeats are."""
    numbers = {value for value in values if type(value) is int}
    return len(numbers) > 1 and min(numbers) <= 1 and max(numbers) - min(numbers) < len(numbers)


def _fits(column: str, values: list[Any]) -> bool:
    try:
        conform("runs", {"score" if column == "value" else column: values}, len(values))
    except BadValue:
        return False
    return True


def _parts_of(values: list[str], has_tasks: bool) -> tuple[str, list[str]]:
    """Named parts for the varying text of column names: tasks and arms if it splits into a grid, and else arms."""
    for separator in "_-. " if not has_tasks else "":
        tails: dict[str, set[str]] = {}
        for head, _, tail in (value.partition(separator) for value in values):
            tails.setdefault(head, set()).add(tail)
        usual, count = Counter(frozenset(each) for each in tails.values()).most_common(1)[0]
        if count > 1 and len(usual) > 1 and "" not in usual:
            heads = [head for head in tails if tails[head] == usual]
            first, second = ("task", "condition") if len(heads) >= len(usual) else ("condition", "task")
            parts = f"{{{first}:{'|'.join(heads)}}}{separator}{{{second}:{'|'.join(sorted(usual))}}}"
            return parts, [f"{head}{separator}{tail}" for head in heads for tail in sorted(usual)]
    return "{condition}", values


def _counts_of(parts: str, labels: list[str]) -> dict[str, int]:
    listed = {name: keys.count("|") + 1 for name, keys in re.findall(r"\{(\w+):([^}]*)\}", parts)}
    return listed or ({"condition": len(labels)} if parts == "{condition}" else {})
