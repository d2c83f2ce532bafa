"""Everything that a build has computed, ready to be written in each format."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import pandas as pd

from webmcp_stats.render.table import Table
from webmcp_stats.results.declaration import declaration
from webmcp_stats.results.metadata import grouping, subject
from webmcp_stats.study.claims import CheckedClaim
from webmcp_stats.study.figures import FigurePage
from webmcp_stats.study.preparation import Prepared
from webmcp_stats.study.spec import Spec
from webmcp_stats.wording import listed


class Contents(NamedTuple):
    """`answer` names the tables that answer the title, the primary one first. They also come first in `tables`.

    `rows_computed` is the length of each table's result before its `where`.
    """

    spec: Spec
    prepared: Prepared
    answer: list[str]
    tables: Mapping[str, Table]
    rows_computed: Mapping[str, int]
    figures: Mapping[str, list[FigurePage]]
    claims: Mapping[str, CheckedClaim]

    def analysis_of(self, table: str) -> str:
        return self.spec.tables[table].own.analysis

    def titles(self) -> dict[str, str]:
        """Each table's heading. Tables that would share one get the first details that tell them apart."""
        declared = {name: declaration(self.analysis_of(name)).title for name in self.tables}
        titles = {name: self.spec.tables[name].own.title or declared[name] for name in self.tables}
        details = {name: _details(name, table) for name, table in self.tables.items()}
        for of_tables in zip(*details.values(), strict=True):
            pairs = set(zip(titles.values(), of_tables, strict=True))
            variants = Counter(title for title, _ in pairs)
            titles = {
                name: title + detail if variants[title] > 1 else title
                for (name, title), detail in zip(titles.items(), of_tables, strict=True)
            }
        return titles

    def by_number(self, names: Iterable[str]) -> str:
        """Such as "Tables 2 and 5", as the report numbers them."""
        numbers = [str(list(self.tables).index(name) + 1) for name in names]
        return f"Table{'s' if len(numbers) > 1 else ''} {listed(numbers)}"

    def files_read(self) -> pd.DataFrame:
        sources = self.prepared.data.sources
        return sources[sources["status"].str.startswith("read")]

    def files_not_read(self) -> pd.DataFrame:
        """Those that were never opened, such as LaTeX's, are left out, or each new one would make the build stale."""
        sources = self.prepared.data.sources
        is_of_note = sources["sha256"].notna() | (sources["status"] == "error") | sources["warning"].notna()
        return sources[is_of_note & ~sources["status"].str.startswith("read")]


def _details(name: str, table: Table) -> list[str]:
    """What can be added to a table's heading, in order of preference. Only the table's name is always unique."""
    about = (table.title or subject(table.result, table.labels)).removesuffix(".")
    by = grouping(table.result, table.labels)
    return [about and f": {about}", by and f",{by}", f" ({name})"]
