"""The first check: only one kind of record could be the runs. Files that clearly hold no runs are passed over."""

import re
from collections import Counter

from webmcp_stats.dataset.conform import TEXT
from webmcp_stats.loading.assembling.assembly import Assembly
from webmcp_stats.loading.assembling.origins import DATAFRAME, DATASET, FILE
from webmcp_stats.loading.checking.file_words import words_of_name
from webmcp_stats.loading.checking.loaded_runs import LoadedRuns
from webmcp_stats.loading.files.file import Hints
from webmcp_stats.loading.files.protocol import Note
from webmcp_stats.loading.finding.sources import READ, Source
from webmcp_stats.loading.own_files.admission import FileLayout
from webmcp_stats.loading.own_files.own_format import OwnRuns
from webmcp_stats.loading.own_files.structure import Question
from webmcp_stats.wording import counted, some_of

Kinds = dict[FileLayout, list[int]]  # the positions of the files that have each layout

_MOST_SUMMARY_ROWS = _MOST_KINDS_COMPARED = 50
_BESIDE_LOGS = Note(
    "it lies beside a tool's logs, and may summarise them: give its own path to read it as runs", warns=True
)
_UNMEASURED = Note("it has no known measurement: give its own path to read it", warns=True)


def check_files(assembly: Assembly, hints: Hints) -> None:
    """Pass over the files that measure nothing and are unlike the runs. Ask if two kinds of file could be the runs."""
    sources = assembly.sources
    unclear = {index: source.question for index, source in enumerate(sources) if source.question}
    kinds: Kinds = {}
    for index, source in enumerate(sources):
        if source.layout and index not in unclear:
            kinds.setdefault(FileLayout.parsed(source.layout), []).append(index)
    if not (kinds or unclear) or hints.is_forced:
        return
    log = next(
        (each for each, count in zip(sources, assembly.counts[:, 0], strict=True) if count and _is_log(each)), None
    )

    skipped: dict[int, Note] = {}
    if not (hints.rows or hints.records):
        if any(layout.profile.measurements for layout in kinds):
            skipped |= {index: _UNMEASURED for index, question in unclear.items() if question.is_optional}
        if log:
            summaries = [index for layout in kinds if layout.is_lone_summary for index in kinds[layout]]
            skipped |= dict.fromkeys((*summaries, *unclear), _BESIDE_LOGS)
        skipped = {index: note for index, note in skipped.items() if not sources[index].is_named}
    if asking := [sources[index] for index in unclear if index not in skipped]:
        raise _commonest_question(asking)

    if not (hints.rows or hints.is_for_join):
        kinds = _without(kinds, set(skipped))
        measured = {layout: indices for layout, indices in kinds.items() if layout.profile.measurements}
        if measured or log:
            unmeasured = {layout: indices for layout, indices in kinds.items() if layout not in measured}
            skipped |= _files_without_runs(assembly, unmeasured, measured)
            kinds = measured
        named = {index for index, source in enumerate(sources) if source.is_named}
        _check_kinds_are_alike(sources, _without(kinds, named), log, hints)
    for index, note in skipped.items():
        sources[index].pass_over(note)
    if skipped:
        assembly.pass_over(list(skipped))


def check_no_larger_file_skipped(runs: LoadedRuns) -> None:
    """A few rows without tasks may summarise a larger file that was skipped for having only the user's own metrics."""
    if runs.has("task") or runs.size > _MOST_SUMMARY_ROWS or runs.hints.records:
        return
    skipped = {source.path for source in runs.sources if source.is_unmeasured}
    read = {source.path for source in runs.own_sources}
    size = sum(file.size() for file in runs.files if file.path in read)
    if larger := [file.path for file in runs.files if file.path in skipped and file.size() > 2 * size]:
        raise Question(
            f"{runs.path()} has measurements but no tasks, so it may only summarise the larger {larger[0]}, "
            "which has no known measurement. If its records are the runs, use rows='runs'."
        )


def _is_log(source: Source) -> bool:
    return source.status == READ and source.format not in (OwnRuns.name, DATAFRAME, DATASET) and not source.is_named


def _without(kinds: Kinds, files: set[int]) -> Kinds:
    return {layout: kept for layout in kinds if (kept := [index for index in kinds[layout] if index not in files])}


def _commonest_question(asking: list[Source]) -> Question:
    """The question that most files raise. Questions that differ only in their numbers and names count as one."""
    wordings = [re.sub(r"\d+|'[^']*'", "", str(source.question)) for source in asking]
    wording, count = Counter(wordings).most_common(1)[0]
    first = asking[wordings.index(wording)]
    others = f" (and {counted(count - 1, 'other file')})" if count > 1 else ""
    needs_calls = count > 1 or any(source.question.needs_calls for source in asking if source.question)
    return Question(f"{first.path}{others}: {first.question}", needs_calls)


def _files_without_runs(assembly: Assembly, unmeasured: Kinds, measured: Kinds) -> dict[int, Note]:
    """The files to pass over, among those without measurements.

    A run that crashed has no measurements either. Its file is kept if it has an error, or if it shares fields with the
    runs and is named like their files. If the file only has many of the runs' fields, the user is asked.
    """
    if not unmeasured:
        return {}
    sources, counts, runs = assembly.sources, assembly.counts[:, 0], assembly.runs(["task"])
    tasks = dict(zip(runs[FILE].to_pylist(), runs["task"].to_pylist(), strict=True))

    def words(index: int) -> tuple[str, ...]:
        return words_of_name(sources[index].path, [tasks.get(index)])

    measured_files = [index for indices in measured.values() for index in indices]
    usual_words, measured_count = set(map(words, measured_files)), counts[measured_files].sum()
    numeric = {field.name.partition(".")[0] for field in assembly.schemas["runs"] if field.type != TEXT}
    skipped: dict[int, Note] = {}
    for layout, indices in unmeasured.items():
        fields, columns = layout.profile.fields, layout.profile.columns
        shared = max((len(fields & each.profile.fields) for each in measured), default=0)
        doubtful = [x for x in indices if not (sources[x].is_named or (shared and words(x) in usual_words))]
        if not doubtful or (measured and "error" in columns):
            continue
        path, has_numbers = sources[doubtful[0]].path, not numeric.isdisjoint(fields)
        if 2 * shared > len(fields) or (2 * shared == len(fields) and "status" in fields):
            raise Question(
                f"{path} has fields of the runs but no measurement, so it may hold runs that crashed, or only "
                "settings. To count its records as runs, use rows='runs'."
            )
        if measured and has_numbers and counts[indices].sum() > measured_count:
            raise Question(
                f"{path} has no known measurement, but it has numbers, and more records than the files that have "
                "measurements. Those files may only summarise it."
            )
        text = f"it has no known measurement, and other fields than the runs ({some_of(sorted(fields), 8)})"
        if columns & {"task", "run_id"}:
            text += ": if it describes them, add it with data.join"
        skipped |= dict.fromkeys(doubtful, Note(text, warns=has_numbers or layout.is_one_run))
    return skipped


def _check_kinds_are_alike(sources: list[Source], kinds: Kinds, log: Source | None, hints: Hints) -> None:
    layouts = sorted(kinds, key=lambda layout: -len(kinds[layout]))
    paths = {layout: sources[kinds[layout][0]].path for layout in layouts}
    if log and (without_tasks := [layout for layout in layouts if "task" not in layout.profile.columns]):
        raise Question(
            f"{log.path} is a tool's log ({log.format}), and {paths[without_tasks[0]]} has measurements too, which "
            "may repeat its runs. If both hold runs, use rows='runs'."
        )
    folders = {layout: {sources[index].path.rpartition("/")[0] for index in kinds[layout]} for layout in layouts}
    for position, layout in enumerate(layouts[1:], 1):
        commoner = layouts[: min(position, _MOST_KINDS_COMPARED)]
        rivals = [other for other in commoner if layout.conflicts_with(other) and folders[layout] & folders[other]]
        if hints.records:  # the user has said where the runs are, so files may differ in what they measure
            rivals = [other for other in rivals if other.path != layout.path]
        if not any(layout.profile.is_like(other.profile) for other in commoner):
            rivals.append(layouts[0])
        if rivals:
            first, second = _records_in(paths, rivals[0], layout), _records_in(paths, layout, rivals[0])
            raise Question(
                f"Two kinds of record could be the runs: {first} and {second}. To load both as runs, use "
                "rows='runs'. If one holds more fields of the other's runs, add it with data.join."
            )


def _records_in(paths: dict[FileLayout, str], layout: FileLayout, other: FileLayout) -> str:
    """Describe a kind of record by a file that has it, and by the fields that the other kind lacks."""
    fields = sorted(layout.profile.fields - other.profile.fields)
    return f"those in {paths[layout]}" + (f" (which also have {some_of(fields, 3)})" if fields else "")
