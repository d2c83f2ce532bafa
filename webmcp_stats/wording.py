"""Write counts, lists and long labels for messages and notes."""

from collections.abc import Sequence
from typing import Any


def counted(count: Any, noun: str) -> str:
    """Write a count with its noun, such as "1 run" or "2 runs"."""
    return f"{int(count):,} {noun}{'' if count == 1 else 's'}"


def counted_were(count: Any, noun: str) -> str:
    """Write a count as the start of a clause, such as "1 run was" or "2 runs were"."""
    return f"{counted(count, noun)} {'was' if count == 1 else 'were'}"


def listed(names: Sequence[str], separator: str = ", ", last_separator: str | None = None) -> str:
    """Join names as a sentence does, such as "a, b and c"."""
    last_separator = last_separator or (" and " if separator == ", " else f"{separator}and ")
    return last_separator.join(filter(None, [separator.join(names[:-1]), *names[-1:]]))


def some_of(
    names: Sequence[str],
    most: int = 5,
    *,
    total: int | None = None,
    separator: str = ", ",
    last_separator: str | None = None,
) -> str:
    """List the first `most` names and count the rest, such as "a, b, c and 12 more".

    A single remaining name is listed instead of counted. Pass `total` if `names` holds only the first few.
    """
    total = len(names) if total is None else total
    shown = names if total == len(names) <= most + 1 else names[:most]
    rest = [f"{total - len(shown):,} more"] if total > len(shown) else []
    return listed([*shown, *rest], separator, last_separator)


def shortened(label: object, width: int = 40) -> str:
    """Put a label on one line, and cut out its middle if it is longer than `width`."""
    text = " ".join(str(label).split())
    return text if len(text) <= width else f"{text[: width // 2]}...{text[3 - width // 2 :]}"
