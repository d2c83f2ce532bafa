"""Read the other files that a log's run is spread over."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from webmcp_stats.errors import DataError
from webmcp_stats.loading.files.file import File
from webmcp_stats.parsing.record_fields import Record

Digest = TypeVar("Digest")

_latest_digests: dict[object, tuple[tuple[str, str], Any]] = {}


def records_of(sibling: File) -> Iterator[Record]:
    """The records of another file of the run. An error names that file."""
    try:
        yield from sibling.records()
    except DataError as error:
        raise DataError(f"{sibling.name}: {error}") from None


def record_of(sibling: File | None) -> Record:
    """The object in another file of the run, which is empty if there is no such file."""
    return {} if sibling is None else next(records_of(sibling), {})


def loaded_with(sibling: File | None, text: str) -> File | None:
    """The sibling, if this load reads it too and the text is in it."""
    return sibling if sibling is not None and sibling.is_loaded and text.encode() in sibling.content() else None


def digest_of(sibling: File, digest: Callable[[Record], Digest]) -> Digest:
    """What a function makes of a job's file. All its trials ask in turn, so the latest answer is kept."""
    version, latest = (sibling.location, sibling.stamp()), _latest_digests.get(digest)
    if latest is None or latest[0] != version:
        latest = _latest_digests[digest] = version, digest(sibling.first)
    answer: Digest = latest[1]
    return answer
