"""Check that a tool sorts a list before truncating it, so that the best items are on the first page."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from webmcp_stats.dataset.spelling import folded
from webmcp_stats.surface.shared.paging import Paging, Window, lists_in
from webmcp_stats.surface.shared.verdict import Verdict

# 1 where the highest value is the best, and -1 where the lowest is.
_RANK_KEYS = {
    "weight": 1,
    "score": 1,
    "relevance": 1,
    "relevancescore": 1,
    "similarity": 1,
    "rank": -1,
    "distance": -1,
}
_OWN_ORDER = {"sort", "sortby", "order", "orderby"}


class RankedList(NamedTuple):
    """A list in a response: where it is, the key that ranks its items, and their values of that key."""

    path: str
    key: str
    values: list[float]


class Cutting(NamedTuple):
    """Whether a tool was ever seen to truncate a list, and the size of its smallest full page."""

    is_seen: bool
    page_size: int | None


def ranked_lists(value: Any, arguments: Any) -> list[RankedList]:
    """Find the ranked lists in a response. If the caller chose the order, there are none to check."""
    if isinstance(arguments, dict) and _OWN_ORDER.intersection(map(folded, arguments)):
        return []
    keys = ((path, _rank_key(items), items) for path, items in lists_in(value).items())
    return [RankedList(path, key, [item[key] for item in items]) for path, key, items in keys if key is not None]


def _rank_key(items: list[Any]) -> str | None:
    if not items or not all(isinstance(item, dict) for item in items):
        return None
    ranks = (key for key in items[0] if folded(key) in _RANK_KEYS)
    return next((key for key in ranks if all(type(item.get(key)) in (int, float) for item in items)), None)


def find_cutting(pages: Sequence[tuple[Paging, list[RankedList]]]) -> Cutting:
    """Work out from all of a tool's responses whether it truncates its lists."""
    lengths = [(found, len(ranked.values)) for found, lists in pages for ranked in lists]
    page_sizes = {length for found, length in lengths if found.more or length == found.window.limit}
    is_later_page = (found.window.offset or found.window.cursor or (found.window.page or 0) > 1 for found, _ in lengths)
    return Cutting(bool(page_sizes) or any(is_later_page), min(page_sizes, default=None))


def check_ranking(pages: Sequence[tuple[Window, list[RankedList]]], cutting: Cutting) -> Iterator[tuple[int, Verdict]]:
    """Check each list in the pages that one run got for one query. Yield its first page and its verdict."""
    # The values are keyed by page and position, because the pages may have been requested in any order.
    values: dict[tuple[str, str, int | None], dict[tuple[int, int], float]] = defaultdict(dict)
    first_page: dict[tuple[str, str, int | None], int] = {}
    cursors: dict[str, int] = {}
    for number, (window, lists) in enumerate(pages):
        page = cursors.setdefault(str(window.cursor), len(cursors) + 1) if window.cursor else window.page or 0
        for ranked in lists:
            name = ranked.key, ranked.path, None if window.page is None else window.limit
            values[name].update(((page, place), each) for place, each in enumerate(ranked.values, window.offset or 0))
            first_page.setdefault(name, number)
    for name, by_place in values.items():
        yield first_page[name], Verdict("ranking", *_judge_order(name[0], _in_order(by_place), *cutting))


def _in_order(by_place: dict[tuple[int, int], float]) -> list[float]:
    pages: dict[int, list[float]] = defaultdict(list)
    for (page, _), value in sorted(by_place.items()):
        pages[page].append(value)
    if 0 in pages and pages[0] == pages.get(1):  # a tool that counts from 1, asked with and without the number
        del pages[0]
    return [value for values in pages.values() for value in values]


def _judge_order(key: str, values: list[float], is_cut: bool, page_size: int | None) -> tuple[bool, str]:
    sign = _RANK_KEYS[folded(key)]
    merits = [sign * value for value in values]
    rises = [place for place, (before, after) in enumerate(pairwise(merits), 1) if after > before]
    if not rises:
        return True, f"Sorted by `{key}`, with the best first."
    if not is_cut:
        return True, f"Not sorted by `{key}`, but no response was truncated. Sort the list before adding a limit."
    best = merits.index(max(merits))
    if not best:
        after = rises[0]
        return False, f"Cut before it is sorted: `{key}` {values[after]:g} comes after {values[after - 1]:g}."
    past = f", past the first page of {page_size}" if page_size and best >= page_size else ""
    extreme = "highest" if sign > 0 else "lowest"
    return (
        False,
        f"Cut before it is sorted: the {extreme} `{key}` ({values[best]:g}) is item {best + 1}{past}.",
    )
