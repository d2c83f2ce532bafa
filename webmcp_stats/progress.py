"""A progress bar for long jobs."""

import sys
from collections.abc import Iterable
from typing import TextIO, TypeVar

_Item = TypeVar("_Item")


def message_stream() -> TextIO:
    """Standard error, except in Jupyter, which shows anything written there in a red box as if it were an error."""
    return sys.stdout if _is_in_notebook() else sys.stderr


def progress(items: Iterable[_Item], what: str, *, unit: str, total: int | None = None) -> Iterable[_Item]:
    """Pass the items through. In a terminal or a notebook, show a progress bar after the first second."""
    if not _is_in_notebook() and not (sys.stderr is not None and sys.stderr.isatty()):
        return items
    from tqdm import tqdm

    return tqdm(items, what, total, leave=False, file=message_stream(), unit=f" {unit}", delay=1, position=0)


def _is_in_notebook() -> bool:
    return type(sys.stderr).__module__.startswith("ipykernel.")
