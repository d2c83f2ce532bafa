"""A paper's methods, from the sentences that each analysis declares and the steps that really ran."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import webmcp_stats as ws
from webmcp_stats.registry import STATISTICS
from webmcp_stats.results.declaration import declaration
from webmcp_stats.study.contents import Contents
from webmcp_stats.wording import counted, listed


class Paragraph(NamedTuple):
    """`analyses` are those whose methods the paragraph describes."""

    analyses: list[str]
    text: str


_FEWEST_SENTENCES = 3  # that make a paragraph of their own


def methods(contents: Contents, name_tables: Callable[[list[str]], str]) -> list[Paragraph]:
    """A paragraph on the data, and then the sentences of each analysis, each said once.

    A sentence that holds for only some of an analysis's tables says for which, in the words of `name_tables`.
    """
    tables = {name: table for name, table in contents.tables.items() if len(table.result)}
    tables_of: dict[str, list[str]] = {}
    for name, table in tables.items():
        for sentence in dict.fromkeys(declaration(contents.analysis_of(name)).methods(table.result)):
            tables_of.setdefault(sentence, []).append(name)

    sentences_of: dict[str, list[str]] = {contents.analysis_of(name): [] for name in contents.tables}
    for sentence, its_tables in tables_of.items():
        analyses = set(map(contents.analysis_of, its_tables))
        if any(contents.analysis_of(name) in analyses and name not in its_tables for name in tables):
            sentence = f"{sentence.removesuffix('.')} ({name_tables(its_tables)})."
        sentences_of[contents.analysis_of(its_tables[0])].append(sentence)

    closing = [Paragraph([], sentence) for sentence in _selections(contents, name_tables)]
    return [Paragraph([], " ".join(_data_sentences(contents))), *_paragraphs(sentences_of), *closing]


def _paragraphs(sentences_of: Mapping[str, list[str]]) -> Iterator[Paragraph]:
    """Statistics are kept apart from the audits of tools. Within each, a brief method joins the one before it."""
    kind_of = {analysis: analysis in STATISTICS for analysis in sentences_of}
    for kind in dict.fromkeys(kind_of.values()):
        groups: list[list[str]] = []
        for analysis in (analysis for analysis in sentences_of if kind_of[analysis] == kind):
            if not groups or len(sentences_of[analysis]) >= _FEWEST_SENTENCES:
                groups.append([])
            groups[-1].append(analysis)
        for analyses in groups:
            yield Paragraph(analyses, " ".join(sentence for each in analyses for sentence in sentences_of[each]))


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
    runs = data.read("runs", ["condition", "task", "model"])
    sizes = [counted(count, str(column)) for column, count in runs.nunique().items() if count]
    source = f" from {counted(files, 'file')}" if (files := len(contents.files_read())) else ""
    yield f"We analysed {counted(len(runs), 'run')}{source} with webmcp-stats {ws.__version__}."
    if sizes:
        yield f"The runs cover {listed(sizes)}."
    if run:
        yield (
            f"The design called for {counted(run.repeats, 'repeat')} of each condition, task and model, each in a "
            f"fresh profile of Chromium and with at most {counted(run.max_turns, 'turn')}."
        )
        yield "The conditions were run in randomised blocks, in a seeded order."
    yield from (step["summary"] for step in data.history)
