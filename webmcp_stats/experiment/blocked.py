"""The record of a request that was blocked while an agent clicked."""

from enum import StrEnum
from typing import NamedTuple


class Reason(StrEnum):
    """Why a request was blocked."""

    OFF_ORIGIN = "another origin"
    FRAME = "frame of another origin"
    WRITE = "write"
    WRITE_ELSEWHERE = "write to another origin"
    BEACON = "beacon"
    DOWNLOAD = "download"


class Blocked(NamedTuple):
    """A request that was not sent, or a download that was not saved. The URL has no query, which may be secret."""

    reason: Reason
    method: str
    url: str
