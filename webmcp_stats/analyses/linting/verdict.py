"""The outcome of one of `lint`'s checks."""

from typing import NamedTuple


class Verdict(NamedTuple):
    """The outcome of one check on one definition, response or list. `ok` is None where it could not be checked."""

    check: str
    ok: bool | None
    reason: str
