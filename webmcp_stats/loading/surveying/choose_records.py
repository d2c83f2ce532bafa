"""Choose the `records` option of a suggested call, so that it finds this kind of record and no other."""

from collections.abc import Sequence

from webmcp_stats.loading.files.field_names import IDENTITY, usual_meaning
from webmcp_stats.loading.files.file import File
from webmcp_stats.loading.own_files.notation import PathStep, RecordPath
from webmcp_stats.loading.own_files.placing import path_to_runs
from webmcp_stats.loading.own_files.structure import Question, one_of_each_shape, record_profile, spread
from webmcp_stats.loading.surveying.path_templates import selected
from webmcp_stats.loading.surveying.record_kinds import RecordKind, Steps
from webmcp_stats.loading.surveying.suggestion import Suggestion
from webmcp_stats.parsing.record_fields import Record


def choose_records(call: Suggestion, all_kinds: Sequence[RecordKind], all_files: Sequence[File]) -> None:
    kind = call.kind
    paths = selected(call.pattern, [file.path for file in (call.files if len(call.files) == 1 else all_files)])
    rivals = _rivals(kind, all_kinds, paths)
    if call.files[0].kind == "workbook":
        sheets = tuple(dict.fromkeys(sheet for sheet, _ in kind.tables))
        column = call.part_names.get("sheet", "condition")
        if rivals or column != "condition":
            call.records = sheets[0] if len(sheets) == 1 else str(PathStep(name=column, keys=sheets))
        return
    if rivals and not call.filter[0]:
        call.filter = _filter_for(kind, rivals)
    texts = [str(RecordPath(_with_names(call, steps), *call.filter)) for steps in (kind.steps, *kind.other_paths)]
    if texts[0]:
        call.records = texts[0] if len(texts) == 1 else texts
    elif kind.entries:
        _insist_on_top_level(call)


def can_tell_apart(call: Suggestion, all_kinds: Sequence[RecordKind], paths: set[str]) -> bool:
    """Whether `records` can select this kind from files that hold other kinds too."""
    rivals = _rivals(call.kind, all_kinds, paths)
    if any(other.format or (other.is_table and call.kind.steps) for other in rivals):
        return False
    return not rivals or bool(_filter_for(call.kind, rivals)[0])


def _rivals(kind: RecordKind, all_kinds: Sequence[RecordKind], paths: set[str]) -> list[RecordKind]:
    """The other kinds that the same path to the records would find in these files."""
    return [
        other
        for other in all_kinds
        if other not in (kind, *kind.made_from)
        and not (kind.other_paths or other.other_paths)
        and (other.steps == kind.steps or other.is_table or other.format)
        and any(file.path in paths for file in other.files)
    ]


def _filter_for(kind: RecordKind, rivals: list[RecordKind]) -> tuple[str, tuple[str, ...]]:
    """A field with a value, or else a field alone, that all of a kind's records have and none of the rivals'."""
    ours, theirs = _examples(kind), [record for other in rivals for record in _examples(other)]
    shapes = one_of_each_shape(ours)
    common = [name for name in ours[0] if all(name in shape for shape in shapes) and not set(name) & set("[]=")]
    for name in common if kind.entries and theirs else ():
        value = ours[0][name]
        differs = type(value) is str and "|" not in value and all(name in x and x[name] != value for x in theirs)
        if differs and all(record[name] == value for record in ours):
            return name, (value,)
    taken = {name for shape in one_of_each_shape(theirs) for name in shape}
    return min((x for x in common if x not in taken), key=lambda x: usual_meaning(x) is None, default=""), ()


def _examples(kind: RecordKind) -> list[Record]:
    """Every JSON record, or the first row of each table."""
    first_rows = [{name: cells[0] for name, cells in table.items()} for _, table in kind.tables]
    return [entry.record for entry in kind.entries] or first_rows


def _with_names(call: Suggestion, steps: Steps) -> Steps:
    """Give each step through keys the name of the column that it fills."""
    named = []
    for step in steps:
        name = call.part_names.get(step.name, "")
        used = set(call.keys.get(step.name, ()))
        if step.keys and not name:  # only a named part can list its keys
            name = "condition" if call.is_open("condition") and len(used) < 2 else "group"
        # The step also lists the keys under which other kinds of record lie.
        keys = step.keys if call.kind.is_sampled else tuple(key for key in step.keys if key in used)
        named.append(step._replace(name=name, keys=keys or step.keys))
    starts_in_a_list = named and call.files[0].unit and not named[0].path
    return (PathStep(), *named) if starts_in_a_list else tuple(named)


def _insist_on_top_level(call: Suggestion) -> None:
    """Add an option if `load` would not take the top-level records for the runs by itself."""
    mapped = tuple((name, field) for name, field in call.columns.items() if field and "{" not in field)
    naming = call.hints.naming._replace(mapped=mapped)
    records = [entry.record for entry in spread(call.kind.entries)]
    profile = record_profile(records[0], naming)
    try:
        would_go_deeper = bool(path_to_runs(records, naming, is_for_join=False))
        would_be_read = bool(profile.measurements or profile.columns & IDENTITY or len(call.files) == 1)
    except Question:
        would_go_deeper, would_be_read = not profile.measurements, False
    if would_go_deeper:
        call.records = str(RecordPath((), *_filter_for(call.kind, [])))
    elif not would_be_read:
        call.rows = call.rows or "runs"
