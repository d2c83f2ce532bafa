"""Split the files into batches, and yield each in order, from this process, an executor or an earlier store."""

import gc
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future
from contextlib import contextmanager, suppress
from itertools import groupby

from webmcp_stats.loading.assembling.batch import Batch
from webmcp_stats.loading.assembling.previous import PreviousIngest
from webmcp_stats.loading.assembling.reading import BATCH_BYTES, BATCH_FILES, read_batches
from webmcp_stats.loading.files.file import File
from webmcp_stats.loading.files.protocol import Format
from webmcp_stats.loading.finding.discovery import Found, InMemory
from webmcp_stats.progress import progress

_JOBS_IN_FLIGHT = 16


def batches(
    found: list[Found],
    formats: Sequence[Format],
    keeps_stamps: bool = False,
    executor: Executor | None = None,
    previous: PreviousIngest | None = None,
) -> Iterator[Batch]:
    items = progress(found, "Reading", unit="files") if len(found) > 1 else found
    waiting: deque[Future[list[Batch]]] = deque()
    try:
        for (alone, is_stored), group in groupby(
            items, lambda item: (isinstance(item, InMemory) and id(item), previous and previous.has(item))
        ):
            if executor and not alone and not is_stored:
                for job in _jobs(group):
                    waiting.append(executor.submit(_read_all, job, formats, keeps_stamps))
                    if len(waiting) > _JOBS_IN_FLIGHT:
                        yield from waiting.popleft().result()
                while waiting:
                    yield from waiting.popleft().result()
            elif previous and is_stored:
                yield from map(previous.batch, _jobs(group))
            else:
                yield from _read(group, formats, keeps_stamps)
    finally:
        for future in waiting:
            future.cancel()


@contextmanager
def collector_paused() -> Iterator[None]:
    """Listing and parsing files make so many objects that the cycle collector would go through them again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _read_all(job: list[Found], formats: Sequence[Format], keeps_stamps: bool) -> list[Batch]:
    return list(_read(job, formats, keeps_stamps))


def _read(found: Iterable[Found], formats: Sequence[Format], keeps_stamps: bool) -> Iterator[Batch]:
    """Read batches, and let the cycle collector run only between them."""
    remaining = read_batches(found, formats, keeps_stamps)
    while True:
        with collector_paused():
            batch = next(remaining, None)
        if batch is None:
            return
        yield batch


def _jobs(items: Iterator[Found]) -> Iterator[list[Found]]:
    job: list[Found] = []
    size = 0
    for item in items:
        job.append(item)
        with suppress(OSError):  # reading it will report this
            size += item.size() if isinstance(item, File) else 0
        if len(job) >= BATCH_FILES or size >= BATCH_BYTES:
            yield job
            job, size = [], 0
    if job:
        yield job
