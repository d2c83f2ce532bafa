"""Find other groups of files that could be one experiment: a part of one kind's files, or several kinds together."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import median

from webmcp_stats.loading.checking.factors import slivers
from webmcp_stats.loading.files.file import File
from webmcp_stats.loading.surveying.record_kinds import RecordKind
from webmcp_stats.loading.surveying.suggestion import FROM_PATHS, Suggestion

_MOST_EXPERIMENTS = 4
_SAME_SIZE = 0.9


def separate_experiments(call: Suggestion) -> list[RecordKind]:
    """The records without those of pilots, or else each of a few groups of files that share no task."""
    if call.kind.format or call.kind.other_paths or "task" not in call.codes or len(call.files) < 2:
        return []
    if without_pilots := _without_pilots(call):
        return [_part_of(call.kind, without_pilots)]
    groups: list[tuple[set[File], set[int]]] = []
    for file, rows in call.rows_by_file().items():
        files, tasks = {file}, set(call.codes["task"][rows].tolist())
        for group in [group for group in groups if not tasks.isdisjoint(group[1])]:
            groups.remove(group)
            files, tasks = files | group[0], tasks | group[1]
        groups.append((files, tasks))
        if len(groups) > _MOST_EXPERIMENTS:
            return []
    was_all_read = sum(len(files) for files, _ in groups) == len(call.files)
    if len(groups) < 2 or not was_all_read:
        return []
    return [_part_of(call.kind, files) for files, tasks in groups if len(tasks) > 1]


def _without_pilots(call: Suggestion) -> set[File]:
    """If the paths give conditions, and some have few runs and tasks, the files of the others."""
    if "condition" not in call.labels or call.labels["condition"].origin != FROM_PATHS:
        return set()
    arms = call.groups("condition")
    small = slivers(arms, call.groups("task"))
    left_out = {file for file, arm in zip(call.file_of_row, arms.tolist(), strict=True) if arm in small}
    return set(call.files) - left_out if left_out else set()


def _part_of(kind: RecordKind, files: set[File]) -> RecordKind:
    tables, row = [], 0
    for sheet, table in kind.tables:
        if kind.file_of_row[row] in files:
            tables.append((sheet, table))
        row += len(next(iter(table.values())))
    return replace(
        kind,
        files={file: size for file, size in kind.files.items() if file in files},
        file_of_row=[file for file in kind.file_of_row if file in files],
        entries=[entry for file, entry in zip(kind.file_of_row, kind.entries, strict=False) if file in files],
        tables=tables,
        made_from=(kind,),
    )


def joined_versions(kinds: Sequence[RecordKind]) -> Iterator[RecordKind]:
    """Join the kinds that may be one experiment, in which some arms or some versions logged other fields."""
    remaining = [kind for kind in kinds if not (kind.format or kind.other_paths)]
    while remaining:
        members = [remaining.pop(0)]
        for other in remaining:
            if all(_may_be_versions(member, other) for member in members):
                members.append(other)
        if len(members) > 1:
            remaining = [kind for kind in remaining if kind not in members]
            yield replace(
                members[0],
                files={file: size for kind in members for file, size in kind.files.items()},
                file_of_row=[file for kind in members for file in kind.file_of_row],
                entries=[entry for kind in members for entry in kind.entries],
                tables=[table for kind in members for table in kind.tables],
                is_sampled=any(kind.is_sampled for kind in members),
                made_from=tuple(members),
            )


def _may_be_versions(one: RecordKind, other: RecordKind) -> bool:
    """Whether they lie at one place in different files of about the same length, and share half of their fields."""
    if (one.is_table, one.steps) != (other.is_table, other.steps) or not one.files.keys().isdisjoint(other.files):
        return False
    shorter, longer = sorted(median(kind.files.values()) for kind in (one, other))
    ours, theirs = one.profile.fields, other.profile.fields
    return shorter > 1 and shorter >= _SAME_SIZE * longer and 2 * len(ours & theirs) >= max(len(ours), len(theirs))
