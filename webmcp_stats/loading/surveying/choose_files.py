"""Choose the files that a suggested call reads: leave out copies, and write a pattern that matches the others."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from webmcp_stats.loading.files.file import File, file_kind
from webmcp_stats.loading.files.places import GENERIC_NAMES, without_repeat_numbers
from webmcp_stats.loading.own_files.structure import spread
from webmcp_stats.loading.surveying.choose_records import can_tell_apart
from webmcp_stats.loading.surveying.path_templates import Part, Template, matching, pattern_of, selected, template_of
from webmcp_stats.loading.surveying.record_kinds import RecordKind
from webmcp_stats.loading.surveying.suggestion import Suggestion
from webmcp_stats.wording import some_of

_MOST_FILES_LISTED = 6


def leave_out_copies(call: Suggestion, can_choose_files: bool) -> None:
    """Leave out the files that repeat other files' records, or else choose the `duplicates` option."""
    copies, partial_copies, repeated_rows = _find_copies(call)
    originals = [file for file in call.files if file not in copies]
    if partial_copies and _run_the_same_tasks(call):
        call.duplicates = "keep"
        call.notes.append("The files list the same tasks, often with equal results. This call counts them as repeats.")
    elif partial_copies or (copies and (not can_choose_files or len(originals) > _MOST_FILES_LISTED)):
        call.duplicates = "drop"
        call.notes.append("Some files repeat records of others. This call counts those once, so it gives fewer runs.")
        call.leave_out(repeated_rows)
    elif copies:
        names = some_of([file.path for file in copies], 3)
        call.notes.append(f"This call leaves out {names}, whose records are in other files too.")
        call.leave_out({row for row, file in enumerate(call.file_of_row) if file in copies})
        call.files, call.size = originals, round(sum(call.kind.files[file] for file in originals))


def _find_copies(call: Suggestion) -> tuple[list[File], list[File], set[int]]:
    """The files that are copies, those that are largely copies, and the records that repeat an earlier file's.

    Only measurements that vary can show that records are copies. Files such as seed1.csv and seed2.csv are repeats,
    even if their results are the same.
    """
    measurements = list(filter(_is_a_measurement, call.fields.values()))
    if not measurements or len(call.files) < 2 or all(size < 2 for size in call.kind.files.values()):
        return [], [], set()
    keys = [tuple(entry.keys.values()) for entry in call.kind.entries] or [()] * call.n_rows
    records = list(map(repr, zip(keys, *call.fields.values(), strict=True)))
    numbers = list(map(repr, zip(keys, *measurements, strict=True)))
    copies, partial_copies, repeated_rows = list[File](), list[File](), set[int]()
    seen_records, seen_numbers = set[str](), set[str]()
    series = Counter(without_repeat_numbers(file.path) for file in call.files)
    for file, rows in sorted(call.rows_by_file().items(), key=lambda x: (-len(x[1]), len(x[0].path), x[0].path)):
        is_a_repeat = series[without_repeat_numbers(file.path)] > 1
        repeated = [row for row in rows if records[row] in seen_records and not is_a_repeat]
        own_numbers = {numbers[row] for row in rows}
        if len(own_numbers) > 1 and 2 * len(repeated) > len(rows):
            if own_numbers <= seen_numbers:
                copies.append(file)
            elif len(repeated) > 2:
                partial_copies.append(file)
        repeated_rows.update(repeated)
        seen_records.update(records[row] for row in rows)
        seen_numbers |= own_numbers
    return copies, partial_copies, repeated_rows


def _run_the_same_tasks(call: Suggestion) -> bool:
    """Whether some text field names every record of a file, and is the same in all files. A checkpoint's is not."""
    first, *others = call.rows_by_file().values()
    for values in call.fields.values():
        names = [values[row] for row in first]
        is_a_name = all(isinstance(name, str) for name in names) and len(set(names)) == len(names)
        if is_a_name and all([values[row] for row in rows] == names for rows in others):
            return True
    return False


def _is_a_measurement(values: list[Any]) -> bool:
    """Whether the values are numbers, but not flags, and not consecutive as ids and repeats are."""
    if not any(type(value) in (int, float) and value not in (0, 1) for value in spread(values)):
        return False
    whole = {value for value in values if type(value) is int}
    return not (len(whole) > 1 and min(whole) <= 1 and max(whole) - min(whole) < len(whole))


def choose_files(call: Suggestion, all_kinds: Sequence[RecordKind], all_files: Sequence[File]) -> None:
    """Set the pattern, with its named parts. Where no pattern fits, list the files."""
    paths, all_paths = [file.path for file in call.files], [file.path for file in all_files]
    names = {index: call.part_names[name] for name, index in call.path_parts.items() if name in call.part_names}
    _name_the_common_word(call, names)
    has_usual_endings = all(file.is_named or file.kind == file_kind(file.name) for file in call.files)
    if len(paths) == len(all_paths) and not names and has_usual_endings:
        return
    if len(paths) == 1:
        call.pattern = paths[0]
        return
    template = call.template or template_of(paths, [None] * len(paths))
    pattern = pattern_of(template, names, paths)
    matched = matching(pattern, all_paths)
    if not matched.issuperset(paths):
        pattern, matched = "**/*", set(all_paths)
    others = matched.difference(paths)
    # No filter can leave out a file whose records are of this same kind.
    alike = {file.path for kind in (call.kind, *call.kind.made_from) for file in kind.files}
    if not others:
        call.pattern = pattern
    elif matching(narrower := _with_leading_digits(template, names, paths), all_paths) == set(paths):
        call.pattern = narrower
    else:
        call.pattern = pattern if others.isdisjoint(alike) and can_tell_apart(call, all_kinds, matched) else paths


def _name_the_common_word(call: Suggestion, names: dict[int, str]) -> None:
    """Make the condition from a word that all the files' names share.

    Otherwise `load` would take each file's whole name, and names that differ in a time would be different arms.
    """
    is_explained = all(index in names for index in call.path_parts.values())
    has_many_runs = call.size > len(call.files)
    if not (call.is_open("condition") and is_explained and has_many_runs and len({x.stem for x in call.files}) > 1):
        return
    start = max((index + 1 for index, piece in enumerate(call.template) if piece in ("/", "**/")), default=0)
    for index, piece in enumerate(call.template[start:], start):
        if isinstance(piece, str) and re.fullmatch(r"[^\W\d_][\w-]*", piece) and piece.lower() not in GENERIC_NAMES:
            call.template[index], names[index] = Part((piece,)), "condition"
            return


def _with_leading_digits(template: Template, names: dict[int, str], paths: list[str]) -> str:
    """A narrower pattern, in which a part must start with a digit if it does so in all these paths."""
    names = {index: name for index, name in names.items() if name != "repeat"}
    pieces = [
        "[0-9]*" if isinstance(x, Part) and index not in names and all(v[0].isdecimal() for v in x.values) else x
        for index, x in enumerate(template)
    ]
    return pattern_of(pieces, names, paths)


def skip_unreadable_files(call: Suggestion, unreadable: list[str]) -> None:
    """A broken file among those that the call reads would stop it."""
    if broken := sorted(selected(call.pattern, unreadable)):
        call.on_error = "skip"
        call.notes.append(f"This call skips {some_of(broken, 2)}, which cannot be read.")
