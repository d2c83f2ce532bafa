"""How much of a large study the page holds. What it leaves out is in the files that it links to."""

from typing import NamedTuple

MOST_REPORT_BYTES = 5_000_000


class Limits(NamedTuple):
    """How much a report may hold. They shrink until the page is small enough."""

    rows_per_table: int = 100
    runs_listed: int = 3000
    files_listed: int = 200
    traces: int = 200
    trace_bytes: int = 1_200_000
    figure_bytes: int = 2_500_000

    def shrunk(self) -> "Limits":
        return Limits(*(limit // 3 for limit in self))
