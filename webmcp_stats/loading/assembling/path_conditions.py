"""Apply the rule of `formats.places` to a batch's runs, and refuse where it would split a folder or merge two."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from webmcp_stats.dataset.conform import TEXT, Values, as_mask, coalesced, with_column
from webmcp_stats.errors import DataError
from webmcp_stats.loading.assembling.origins import FILE, Origin, for_each_row
from webmcp_stats.loading.files.file import File
from webmcp_stats.loading.files.places import GENERIC_NAMES, place_of
from webmcp_stats.loading.files.protocol import Note
from webmcp_stats.loading.finding.sources import Source
from webmcp_stats.loading.own_files.own_format import OwnRuns

_SHARED = ("condition", "repeat", "run_id", "task", "model", "suite")
_ADVICE = "Name the parts of the path, as in 'results/{suite}/{condition}/', or give a dict of sources by condition."


def with_places(runs: pa.Table, origins: list[Origin]) -> pa.Table:
    """Use a file's path as the condition if the file states none. Otherwise its folder may become the suite."""
    file_of_run = np.asarray(runs[FILE])
    starts = np.flatnonzero(np.concatenate([[True], file_of_run[1:] != file_of_run[:-1]]))
    is_named = as_mask(runs["condition"].is_valid())
    any_named, all_named = np.logical_or.reduceat(is_named, starts), np.logical_and.reduceat(is_named, starts)
    shared = [_shared_texts(runs[name], starts) for name in _SHARED]
    conditions: list[str | None] = [None] * len(origins)
    suites = conditions.copy()
    files = zip(file_of_run[starts].tolist(), any_named.tolist(), (~all_named).tolist(), *shared, strict=True)
    for index, names_one, lacks_one, condition, repeat, *others in files:
        origin = origins[index]
        file, source = origin.file, origin.source
        if file is None or not file.location:
            continue
        labels = [*filter(None, others), *(file.labels or {}).values(), *file.named_steps, f"#{repeat}"]
        labels += [file.stem] * (file.name in file.named_steps)
        if not names_one:
            source.place = place_of(file.folders, file.stem, origin.is_one_run, file.root.home, labels)
            conditions[index] = source.place[0]
        elif _is_an_experiment(origin):
            suites[index] = _experiments_folder(file, origin.is_one_run, condition, labels)
            source.has_folder_as_suite = suites[index] is not None
        if names_one and lacks_one:
            source.add(Note("some runs have no condition, so no comparison counts them. Fill it in", warns=True))
    if any(each is not None for each in conditions):
        runs = with_column(runs, "condition", coalesced(runs["condition"], for_each_row(conditions, runs)))
    if not any(suites):
        return runs
    folder, suite = for_each_row(suites, runs), runs["suite"]
    both = pc.binary_join_element_wise(folder, suite, pa.scalar("/", TEXT))
    return with_column(runs, "suite", pc.coalesce(both, folder, suite))


def _shared_texts(column: Values, starts: NDArray[np.intp]) -> list[Any]:
    """Return for each file the value that all its runs have, or None. `starts` are the files' first rows."""
    if column.null_count == len(column) or (len(starts) == 1 and column[0] != column[-1]):
        return [None] * len(starts)
    if len(starts) < len(column):
        equals_next = np.append(as_mask(pc.equal(column[1:], column[:-1])), True)
        equals_next[starts[1:] - 1] = True  # the next row is another file's
        is_first = np.zeros(len(column), bool)
        is_first[starts] = True
        column = pc.if_else(np.logical_and.reduceat(equals_next, starts), column.filter(is_first), None)
    return list(np.asarray(column.cast(TEXT)))


def _is_an_experiment(origin: Origin) -> bool:
    """Whether the file's folder names an experiment. It does not if the user has said what the path means."""
    source, named = origin.source, origin.named_labels
    if "suite" in source.mapped or "suite" in named or "condition" in named:
        return False
    return "condition" in source.mapped or (source.format == OwnRuns.name and not origin.is_one_run)


def _experiments_folder(file: File, is_one_run: bool, condition: str | None, labels: list[str]) -> str | None:
    """Return the folders of the path that are not named after the file's condition or its single run."""
    folders = file.folders[:-1] if is_one_run and file.stem.lower() in GENERIC_NAMES else file.folders
    if condition is not None:
        has_its_name = re.compile(rf"(?<![^\W_]){re.escape(condition)}(?![^\W_])", re.IGNORECASE).search
        folders = tuple(name for name in folders if not has_its_name(name))
    return (
        place_of(tuple(name for name in folders if name.lower() not in GENERIC_NAMES), "", True, "", labels).folders
        or None
    )


def check_places(sources: list[Source]) -> None:
    by_folder: dict[str, Source] = {}
    by_condition: dict[str, Source] = {}
    numbered: dict[str, dict[int, Source]] = {}
    for source in sources:
        if not source.place:
            continue
        condition, folders, path, number = source.place
        if number:
            numbered.setdefault(source.path.rpartition("/")[0], {})[int(number)] = source
        neighbour = by_folder.setdefault(source.path.rpartition("/")[0], source)
        namesake = by_condition.setdefault(condition, source) if path else source
        if neighbour.place[1] != folders:
            raise DataError(
                f"The folder of {neighbour.path} and {source.path} may name a condition or not: it has the name of "
                f"a task, model or repeat that only one of them has. {_ADVICE}"
            )
        if namesake.place[2] != path:
            raise DataError(
                f"{namesake.path} and {source.path} lie in different folders, but would both be the condition "
                f"{condition!r}. They may be one condition or two. {_ADVICE}"
            )
    for files in numbered.values():
        if len(files) > 1 and max(files) > len(files):  # repeats count up from 0 or 1
            raise DataError(
                f"The numbers of {files[min(files)].path} and {files[max(files)].path} may be conditions or repeats. "
                "Name that part of the path, as in 'results/{condition}.csv' or 'results/{condition}/{repeat}.csv'."
            )
