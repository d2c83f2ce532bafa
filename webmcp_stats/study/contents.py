"""Everything that a build has computed, ready to be written in each format."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import pandas as pd

from webmcp_stats.render.table import Table
from webmcp_stats.results.declaration import declaration
from webmcp_stats.results.metadata import subject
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
        """Each table's heading. Tables that would share a heading are told apart by their captions or names."""
        declared = {name: declaration(self.analysis_of(name)).title for name in self.tables}
        titles = {name: self.spec.tables[name].own.title or declared[name] for name in self.tables}
        shared = {title for title in titles.values() if list(titles.values()).count(title) > 1}
        for name, title in titles.items():
            table = self.tables[name]
            if title in shared and (about := table.title or subject(table.result, table.labels)):
                titles[name] = f"{title}: {about.removesuffix('.')}"
        still_shared = {title for title in titles.values() if list(titles.values()).count(title) > 1}
        return {name: f"{title} ({name})" if title in still_shared else title for name, title in titles.items()}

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
