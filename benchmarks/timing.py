"""Time our public call beside a peer, in one run."""

import time
import tracemalloc
from collections.abc import Callable
from typing import NamedTuple


class Row(NamedTuple):
    """One line of the report. A row without a peer only says how long the work takes."""

    work: str
    seconds: float
    peak_mb: float
    peer: str = ""
    peer_seconds: float | None = None


def best_time(work: Callable[[], object], repeats: int = 20, budget_s: float = 3) -> float:
    """The least wall time of up to `repeats` calls, stopping early once the time budget is spent."""
    times: list[float] = []
    while len(times) < repeats and sum(times) < budget_s:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def peak_mb(work: Callable[[], object]) -> float:
    """The most memory that Python and NumPy held for the call. Arrow's and subprocesses' is not traced."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def measure(work: str, ours: Callable[[], object], peers: dict[str, Callable[[], object]] | None = None) -> Row:
    """Time ours, and each peer, and keep the fastest peer."""
    row = Row(work, best_time(ours), peak_mb(ours))
    if not peers:
        return row
    peer_seconds, peer = min((best_time(call), name) for name, call in peers.items())
    return row._replace(peer=peer, peer_seconds=peer_seconds)
