"""What one of a user's files can show by itself about whether it holds runs. Other checks need the whole load."""

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import pyarrow as pa

from webmcp_stats.dataset.conform import Values
from webmcp_stats.loading.files.field_names import IDENTITY, MEASUREMENTS, usual_meaning
from webmcp_stats.loading.files.file import File
from webmcp_stats.loading.files.protocol import NotRuns
from webmcp_stats.loading.own_files.reshaping import named_like_arms, repeated_measurements
from webmcp_stats.loading.own_files.structure import Profile, Question, stated_count
from webmcp_stats.schema import TABLES
from webmcp_stats.tokens.provider_usage import PENDING
from webmcp_stats.tokens.token_counts import FLAGS
from webmcp_stats.wording import counted, listed, some_of


class Unmeasured(NotRuns):
    """A file has records, but no field of theirs is a known measurement or label. They may still be the runs."""


class FileLayout(NamedTuple):
    """How one file was read. `Source.layout` keeps it as JSON, for the checks of later ingests too."""

    profile: Profile
    path: str  # to the runs inside the document
    is_one_run: bool

    @staticmethod
    @lru_cache(maxsize=1024)
    def parsed(text: str) -> "FileLayout":
        saved = json.loads(text)
        return FileLayout(Profile(*map(frozenset, saved["profile"])), saved["records"], saved["is_one_run"])

    @property
    def is_lone_summary(self) -> bool:
        return self.is_one_run and "task" not in self.profile.columns

    def conflicts_with(self, other: "FileLayout") -> bool:
        """Whether two similar files in one folder are still of two kinds, as a roll-up is beside its runs."""
        if self.is_one_run or other.is_one_run:
            return self.is_one_run != other.is_one_run
        return self.path != other.path or self.profile.measurements != other.profile.measurements


def columns_profile(names: tuple[str, ...], mapped: tuple[str, ...]) -> Profile:
    """Profile runs whose fields have our names already. A user's own column that is `mapped` is a measurement."""
    columns = frozenset(name for name in names if name in TABLES["runs"] or name in mapped)
    fields = frozenset(
        name.partition(".")[0]
        for name in names
        if name in columns or not (usual_meaning(name) in columns or name.startswith(PENDING) or name in FLAGS)
    )
    return Profile(
        fields, columns, frozenset(name for name in columns if name in MEASUREMENTS or name not in TABLES["runs"])
    )


@lru_cache(maxsize=1024)
def _described(
    names: tuple[str, ...], mapped: tuple[str, ...], path: str, is_one_run: bool, rows: str | None
) -> tuple[Profile, str]:
    profile = columns_profile(names, mapped)
    return profile, json.dumps(
        {"records": path, "rows": rows, "is_one_run": is_one_run, "profile": list(map(sorted, profile))}
    )


def admit(file: File, columns: Mapping[str, Values], path: str = "") -> None:
    """Record the layout of a file's runs. Raises `Unmeasured` if nothing suggests that these rows are runs."""
    hints = file.root.hints
    profile, file.layout = _described(tuple(columns), tuple(hints.columns), path, file.is_one_run, hints.rows)
    if profile.measurements:
        return
    _check_not_wide(file, columns, profile)
    is_trusted = file.is_named or hints.is_forced or hints.is_for_join or hints.rows or hints.records
    if profile.columns & {*IDENTITY, *hints.columns, "error"}:
        return
    if is_trusted and (profile.columns or any(map(_holds_numbers, columns.values()))):
        return
    hides_measurements = any(usual_meaning(name.rpartition(".")[2]) in MEASUREMENTS for name in columns)
    may_be_a_run = file.is_one_run and (not profile.fields - {"run_id"} or file.folders[-1:] == ("runs",))
    fields = some_of(list(columns), 12)
    raise Unmeasured(f"no field is a known measurement (it has {fields})", warns=hides_measurements or may_be_a_run)


def _holds_numbers(values: Values) -> bool:
    if isinstance(values, list):
        return any(isinstance(value, int | float) for value in values[:100])
    return bool(pa.types.is_integer(values.type) or pa.types.is_floating(values.type) or values.type == pa.bool_())


def _check_not_wide(file: File, columns: Mapping[str, Values], profile: Profile) -> None:
    """The check for runs in columns, for a table that has none of our measurements."""
    hints = file.root.hints
    if hints.rows or hints.is_forced or hints.is_for_join or "condition" in profile.columns:
        return
    found = [
        [f"{start}{x}{end}" for x in values] for start, end, values in repeated_measurements(tuple(columns)).values()
    ]
    names = found[0] if found else [] if file.is_one_run else named_like_arms(columns)
    if len(names) > 1 or (names and _holds_numbers(columns[names[0]])):
        examples = listed([repr(name) for name in names[:3]])
        question = Question(
            f"each row may hold several runs, in columns such as {examples}. If each row is one run, use rows='runs'."
        )
        question.is_optional = "task" not in profile.columns
        raise question


def check_stated_count(file: File, fields: Mapping[str, Any], count: int) -> None:
    """The check of stated totals: stop if a header or an object around the runs states more runs than the file has."""
    hints = file.root.hints
    name, stated = stated_count(fields)
    if stated > count and not (hints.rows or hints.is_forced or hints.is_for_join):
        raise Question(
            f"its field {name!r} is {stated:,}, but it lists {counted(count, 'run')}. It may list only the failures, "
            "which would make the pass rate wrong. Load files that list every run. If the listed runs are all that "
            "you want, use rows='runs'.",
            needs_calls=False,
        )
