"""Find the words in files' names that nothing in their runs explains. Such a word may name an arm or a task."""

import re
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from webmcp_stats.dataset.conform import TEXT
from webmcp_stats.loading.checking.loaded_runs import CELL, LoadedRuns
from webmcp_stats.loading.files.places import GENERIC_NAMES, MEANINGLESS_PARTS
from webmcp_stats.loading.finding.sources import OWN_IDS
from webmcp_stats.loading.own_files.reshaping import codes_of, combined

_NOT_A_WORD = re.compile(r"[\W_]+|\d+")
_HEXADECIMAL = re.compile(r"(?<![a-z\d])(?=[a-f]*\d)[a-f\d]{6,}(?![a-z\d])")


def words_of_name(path: str, labels: Iterable[str | None]) -> tuple[str, ...]:
    """The words of a file's name, without these labels, numbers, times, ids and generic words such as "results"."""
    name = path.rpartition("/")[2].removesuffix(".gz").rpartition(".")[0].lower()
    words = _NOT_A_WORD.split(_HEXADECIMAL.sub(" ", MEANINGLESS_PARTS.sub(" ", name)))
    in_labels = {word for label in labels if label for word in _NOT_A_WORD.split(label.lower())}
    return tuple(word for word in words if word and word not in in_labels and word not in GENERIC_NAMES)


def unexplained_words(runs: LoadedRuns) -> list[tuple[str, ...]]:
    """For each of `runs.sources`, the words of its name that are in no text field of its first run."""
    words: list[tuple[str, ...]] = [()] * len(runs.sources)
    if len(runs.own_sources) < 2:
        return words
    indices, first_rows = np.unique(runs.file_of_row, return_index=True)
    sources = [runs.sources[index] for index in indices.tolist()]
    names = pc.replace_substring_regex(pa.array([source.path for source in sources]), r"^.*/|\d+", "")
    if len(pc.unique(names)) < 2:
        return words
    fields = [name for name in (*CELL, "run_id", *runs.extras[:30]) if runs.table[name].type == TEXT]
    labels = {name: pc.utf8_slice_codeunits(runs.table[name].take(first_rows), 0, 80) for name in fields}
    labels["run_id"] = pc.if_else([source.ids == OWN_IDS for source in sources], labels["run_id"], None)
    # Files that differ only in their numbers have the same words, so only one of them is looked at.
    without_numbers = (pc.replace_substring_regex(each, r"\d+", "") for each in (names, *map(labels.get, CELL)))
    groups = combined(map(codes_of, without_numbers), len(sources))
    examples = np.unique(groups, return_index=True)[1]
    texts = zip(*(each.take(examples).to_pylist() for each in labels.values()), strict=True)
    found = [words_of_name(sources[row].path, each) for row, each in zip(examples.tolist(), texts, strict=True)]
    for index, source, group in zip(indices.tolist(), sources, groups.tolist(), strict=True):
        words[index] = () if source.is_named else found[group]
    return words
