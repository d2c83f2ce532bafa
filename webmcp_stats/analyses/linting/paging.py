"""Read a response's paging fields: whether there are more items, and how to ask for them."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from webmcp_stats.dataset.spelling import folded

# Keys are compared without case or separators, so each matches its snake_case and camelCase forms.
_BODIES = ("data", "result")
_ENVELOPES = (*_BODIES, "pagination", "paging", "pageinfo", "meta", "metadata")
_MORE = ("hasmore", "hasnext", "hasnextpage", "truncated", "trimmed")
_TOTAL = ("total", "totalcount", "totalresults", "totalitems")
_NAMES = {
    "offset": ("offset", "skip", "start", "startindex"),
    "page": ("page", "pagenumber", "currentpage"),
    "cursor": ("cursor", "pagetoken", "after"),
    "limit": ("limit", "pagesize", "perpage", "maxresults"),
}
_NEXT = {
    "offset": ("nextoffset",),
    "page": ("nextpage",),
    "cursor": ("nextcursor", "nextpagetoken", "endcursor"),
}
_MOST_DIGITS = 19
WINDOW_KEYS = frozenset(name for names in _NAMES.values() for name in names)


class Window(NamedTuple):
    """The part of a list that a call asks for, or that its response says it holds."""

    offset: int | None
    page: int | None
    cursor: Any
    limit: int | None


class Paging(NamedTuple):
    """A response's paging. `more` is None if it does not say. `next` is the name and value of a `Window` field."""

    window: Window
    more: bool | None
    next: tuple[str, Any] | None
    end: int | None  # the offset after this response's items
    depends_on_first_page: bool  # a total was stated, so it matters whether pages count from 0 or 1


def paging(value: Any, arguments: Any, first_page: int = 0) -> Paging:
    """Read a response's paging fields. `first_page` is 0 or 1, as the tool counts."""
    said, asked = _fields(value), _fields(arguments)
    both = asked | said
    stated = {kind: _first(both, names) for kind, names in _NAMES.items()}
    window = Window(_whole(stated["offset"]), _whole(stated["page"]), stated["cursor"], _whole(stated["limit"]))
    count = longest_list(value)
    end = None if count is None else (window.offset or 0) + count

    flags = [said[name] for name in _MORE if isinstance(said.get(name), bool)]
    pointers = {kind: _first(said, names) for kind, names in _NEXT.items() if said.keys() & set(names)}
    pointer = next(((kind, to) for kind, to in pointers.items() if _is_pointer(to)), None)
    pages, total = _whole(_first(said, ("totalpages", "pagecount"))), _whole(_first(said, _TOTAL))
    more = None
    if flags or pointers:
        more = any(flags) if flags else pointer is not None
    elif pages is not None:
        more = (window.page or first_page) - first_page + 1 < pages
    elif total is not None and end is not None and (any(each is not None for each in window) or "total" not in said):
        # Without other paging fields, `total` may be something else, such as the price of a basket.
        earlier = ((window.page or first_page) - first_page) * (window.limit or count or 0)
        more = bool(count) and earlier + end < total

    if more and pointer is None:
        if window.page is not None or pages is not None:
            pointer = ("page", (window.page or first_page) + 1)
        elif _first(said, _NAMES["offset"]) is not None and end is not None:
            pointer = ("offset", end)
    return Paging(window, more, pointer if more else None, end, pages is not None or total is not None)


def next_arguments(found: Paging, arguments: Mapping[str, Any], parameters: Collection[str]) -> dict[str, Any] | None:
    """The arguments that fetch the next page, or None if the response and the tool's parameters do not say."""
    if found.next is None and not (parameters and found.end):
        return None
    kind, value = found.next or ("offset", found.end)
    name = next((name for name in (*arguments, *parameters) if folded(name) in _NAMES[kind]), None)
    if name is None and parameters:
        return None
    return {**arguments, name or kind: value}


def lists_in(value: Any) -> dict[str, list[Any]]:
    """Find a response's lists, by key: the response itself, or lists at its top level or in `data` or `result`."""
    if isinstance(value, list):
        return {"": value}
    if not isinstance(value, dict):
        return {}
    bodies = [value, *(value[key] for key in _BODIES if isinstance(value.get(key), dict))]
    return {key: each for body in bodies for key, each in body.items() if isinstance(each, list)}


def longest_list(value: Any) -> int | None:
    return max(map(len, lists_in(value).values()), default=None)


def _fields(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        return {}
    fields = {folded(key): each for key, each in value.items()}
    for name in _ENVELOPES:
        if isinstance(inner := fields.get(name), dict):
            fields |= {folded(key): each for key, each in inner.items()}
    return fields


def _first(fields: Mapping[str, Any], names: tuple[str, ...]) -> Any:
    for name in names:
        if fields.get(name) is not None:
            return fields[name]
    return None


def _whole(value: Any) -> int | None:
    """Read a whole number. Models may send an offset of 5 as 5.0 or "5"."""
    text = str(value).removesuffix(".0") if isinstance(value, int | float | str) else ""
    return int(text) if text.isdecimal() and len(text) < _MOST_DIGITS else None


def _is_pointer(value: Any) -> bool:
    return type(value) in (int, str) and value not in ("", -1)
