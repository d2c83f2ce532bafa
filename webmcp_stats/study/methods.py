"""A paper's methods, from the sentences that each analysis declares and the steps that really ran."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import webmcp_stats as ws
from webmcp_stats.registry import STATISTICS
from webmcp_stats.results.declaration import declaration
from webmcp_stats.study.contents import Contents
from webmcp_stats.study.coverage import coverage, missing_labels, task_source
from webmcp_stats.wording import counted, listed


class Paragraph(NamedTuple):
    """`analyses` are those whose methods the paragraph describes."""

    analyses: list[str]
    text: str


_FEWEST_SENTENCES = 3  # that make a paragraph of their own


def methods(contents: Contents, name_tables: Callable[[list[str]], str]) -> list[Paragraph]:
    """A paragraph on the data, and then the sentences of each analysis, each said once.

    A sentence that applies to only some of its paragraph's tables names them, using `name_tables`.
    """
    tables = {name: table for name, table in contents.tables.items() if len(table.result)}
    tables_of: dict[str, list[str]] = {}
    for name, table in tables.items():
        for sentence in dict.fromkeys(declaration(contents.analysis_of(name)).methods(table.result)):
            tables_of.setdefault(sentence, []).append(name)

    sentences_of: dict[str, list[str]] = {contents.analysis_of(name): [] for name in contents.tables}
    for sentence, its_tables in tables_of.items():
        sentences_of[contents.analysis_of(its_tables[0])].append(sentence)

    def with_its_tables(sentence: str, paragraph: list[str]) -> str:
        its_tables = tables_of[sentence]
        analyses = {*paragraph, *map(contents.analysis_of, its_tables)}
        if all(name in its_tables for name in tables if contents.analysis_of(name) in analyses):
            return sentence
        return f"{sentence.removesuffix('.')} ({name_tables(its_tables)})."

    paragraphs = [
        Paragraph(group, " ".join(with_its_tables(text, group) for each in group for text in sentences_of[each]))
        for group in _paragraph_groups(sentences_of)
    ]
    closing = [Paragraph([], sentence) for sentence in _selections(contents, name_tables)]
    return [Paragraph([], " ".join(_data_sentences(contents))), *paragraphs, *closing]


def _paragraph_groups(sentences_of: Mapping[str, list[str]]) -> Iterator[list[str]]:
    """The analyses of each paragraph. A short method joins the previous one, but statistics and audits stay apart."""
    kind_of = {analysis: analysis in STATISTICS for analysis in sentences_of}
    for kind in dict.fromkeys(kind_of.values()):
        groups: list[list[str]] = []
        for analysis in (analysis for analysis in sentences_of if kind_of[analysis] == kind):
            if not groups or len(sentences_of[analysis]) >= _FEWEST_SENTENCES:
                groups.append([])
            groups[-1].append(analysis)
        yield from groups


def _selections(contents: Contents, name_tables: Callable[[list[str]], str]) -> Iterator[str]:
    counts = [
        f"{len(table.result):,} of {contents.rows_computed[name]:,} ({name_tables([name])})"
        for name, table in contents.tables.items()
        if len(table.result) < contents.rows_computed[name]
    ]
    if counts:
        yield f"Some tables show only a selection of the rows that we computed: {listed(counts)}."


def _data_sentences(contents: Contents) -> Iterator[str]:
    data, run = contents.prepared.data, contents.spec.run
    runs = data.read("runs", ["condition", "suite", "task", "model"])
    columns = ["condition", "task", "model"]
    sizes = [text for column in columns if (text := coverage(runs, column, contents.spec))]
    source = f" from {counted(files, 'file')}" if (files := len(contents.files_read())) else ""
    yield f"We loaded {counted(len(runs), 'run')}{source} with webmcp-stats {ws.__version__}."
    if sizes:
        yield f"The runs cover {listed(sizes)}."
    yield from filter(None, [task_source(runs, contents.spec.labels), *missing_labels(runs, columns)])
    if run:
        yield (
            f"The design called for {'up to ' if run.stop_on else ''}{counted(run.repeats, 'repeat')} of each "
            f"combination of condition, task and model, with at most {counted(run.max_turns, 'turn')} in a run."
        )
        if any(each.url for each in contents.spec.conditions.values()):
            yield "Each run on a web page used a fresh Chromium profile."
        yield "The conditions were run in randomised blocks, in a seeded order."
    yield from (step["summary"] for step in data.history)
