"""Checks of what tools returned: their paging, their ranking and their errors.

Agents often repeat a call, so each distinct pair of a call and its response is parsed and checked once.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from webmcp_stats.analyses.linting.paging import WINDOW_KEYS, Paging, Window, lists_in, longest_list, paging
from webmcp_stats.analyses.linting.verdict import Verdict
from webmcp_stats.dataset.spelling import folded
from webmcp_stats.parsing.response_values import content, parsed, reports_error
from webmcp_stats.progress import progress
from webmcp_stats.results.cells import find_cells
from webmcp_stats.results.inputs import numbers
from webmcp_stats.results.text_sizes import compact_json
from webmcp_stats.stats.samples import Ints
from webmcp_stats.wording import counted

_MESSAGE_KEYS = ("error", "message", "detail", "reason")
_ADVICE_KEY = re.compile("^(available|valid|allowed|expected|supported|closest)|suggest|hint|didyoumean|retryafter")
_ADVICE = re.compile(
    r"\b(try|retry|use|call|pass|provide|give|choose|specify|set|ask|wait|sign in|log in|must|should|instead|"
    r"expected|required|missing|valid|allowed|available|supported|closest|"
    r"did you mean|one of|at (most|least)|but)\b",
    re.IGNORECASE,
)
_NOT_ADVICE = re.compile(r"\b(not|no) (a )?(valid|allowed|available|supported|set)\b|\b(tool|the) call\b", re.I)
_STACK_TRACE = re.compile(r"Traceback \(most recent|\n\s+at \S|^(Uncaught )?(Type|Reference|Syntax)Error\b")


def check_error(value: Any) -> Verdict:
    """Check an error response. The reason never quotes the response, because it may appear in a shared report."""
    message, advice = _message_and_advice(value)
    if advice:
        return Verdict("errors", True, f"The error comes with `{advice[0]}`.")
    if _STACK_TRACE.search(message):
        return Verdict("errors", False, "The error is a raw exception. Return a sentence that says what to change.")
    if _ADVICE.search(_NOT_ADVICE.sub("", message)):
        return Verdict("errors", True, "The error says what to do.")
    return Verdict("errors", False, "The error does not say what to do next. Name a valid input or another tool.")


def _message_and_advice(value: Any) -> tuple[str, list[str]]:
    """Return an error's message, and the names of its fields that list choices or give a hint."""
    if not isinstance(value, dict):
        return value if isinstance(value, str) else "" if value is None else compact_json(value), []
    inner = [_message_and_advice(value[key]) for key in _MESSAGE_KEYS if isinstance(value.get(key), str | dict)]
    advice = [key for key, each in value.items() if each and _ADVICE_KEY.search(folded(key))]
    return " ".join(message for message, _ in inner), advice + [key for _, keys in inner for key in keys]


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
_UNSORTED = "The tool truncates this list without sorting it first, so an agent can miss the best items."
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
        return True, f"The list is sorted by `{key}`, with the best first."
    if not is_cut:
        return True, f"The list is not sorted by `{key}`, but was never truncated. Sort it before adding a limit."
    best = merits.index(max(merits))
    if not best:
        after = rises[0]
        return False, f"{_UNSORTED} An item with `{key}` {values[after]:g} follows one with {values[after - 1]:g}."
    past = f", but the first page has only {counted(page_size, 'item')}" if page_size and best >= page_size else ""
    extreme = "highest" if sign > 0 else "lowest"
    return (False, f"{_UNSORTED} Item {best + 1} has the {extreme} `{key}` ({values[best]:g}){past}.")


RESPONSE_COLUMNS = ("arguments", "result", "is_error", "status")


class _Answer(NamedTuple):
    """The details that the checks need from a successful response.

    `paging` has two interpretations: for a tool that numbers its pages from 0, and from 1. `query` is the arguments
    that all the pages of one list have in common.
    """

    paging: tuple[Paging, Paging]
    longest: int | None
    ranked: list[RankedList]
    query: str


def check_responses(rows: pd.DataFrame, cells: Ints) -> tuple[Ints, list[Verdict]]:
    """Check the responses, and return each verdict's row and the verdicts. Each cell must have a single tool."""
    codes, exchanges = _read_distinct(rows)
    sessions = find_cells(rows, list(rows.columns.intersection(["run_id", "url", "item"]))).codes
    in_order = np.lexsort((numbers(rows, "page"), numbers(rows, "position"), cells))
    judged_rows: list[int] = []
    verdicts: list[Verdict] = []
    bounds = np.searchsorted(cells[in_order], np.arange(cells.max() + 2))
    for start, end in progress(list(pairwise(bounds)), "Checking", unit="tools"):
        members = in_order[start:end]
        its_codes, distinct = pd.factorize(codes[members])
        for places, found in _check_tool([exchanges[code] for code in distinct], its_codes, sessions[members]):
            judged_rows += members[places].tolist()
            verdicts += found
    return np.array(judged_rows, np.intp), verdicts


def _read_distinct(rows: pd.DataFrame) -> tuple[Ints, list[_Answer | Verdict]]:
    """Parse each distinct pair of a call and its response. Return each row's position among them, and the pairs."""
    texts = rows.reindex(columns=RESPONSE_COLUMNS).assign(is_error=numbers(rows, "is_error") == 1)
    for name in [name for name in ("arguments", "result") if texts[name].dtype == object]:
        texts[name] = texts[name].map(lambda value: compact_json(value) if isinstance(value, dict | list) else value)
    distinct = find_cells(pd.DataFrame({name: pd.factorize(texts[name])[0] for name in texts}), RESPONSE_COLUMNS)
    first = texts.take(np.unique(distinct.codes, return_index=True)[1]).astype(object)
    values = first.where(first.notna(), None).to_numpy().tolist()
    return distinct.codes, [_read(*each) for each in progress(values, "Reading", unit="responses")]


def _read(arguments_text: Any, result: Any, is_error: bool, status: str | None) -> _Answer | Verdict:
    """Parse a successful response for later checks, or return the verdict on an error or a missing response."""
    if result is None and status in ("threw", "timed out"):
        return Verdict("errors", False, f"The call {status}, which tells an agent nothing.")
    if result is None:
        return Verdict("responses", None, "No text was recorded, so it cannot be checked.")
    response, arguments = parsed(result), parsed(arguments_text)
    value = content(response)
    if is_error or reports_error(response):
        return check_error(value)
    from_zero = paging(value, arguments)
    from_one = paging(value, arguments, first_page=1) if from_zero.depends_on_first_page else from_zero
    ranked = ranked_lists(value, arguments)
    asked = arguments.items() if ranked and isinstance(arguments, dict) else ()
    query = compact_json({key: each for key, each in asked if folded(key) not in WINDOW_KEYS}, sort_keys=True)
    return _Answer((from_zero, from_one), longest_list(value), ranked, query)


def _check_tool(
    exchanges: Sequence[_Answer | Verdict], codes: Ints, sessions: Ints
) -> Iterator[tuple[Ints, list[Verdict]]]:
    """Check one tool's responses, which are `exchanges[codes]`. Yield positions in `codes` with their verdicts."""
    answers = {code: each for code, each in enumerate(exchanges) if isinstance(each, _Answer)}
    page_numbers = {each.paging[0].window.page for each in answers.values()}
    first_page = int(1 in page_numbers and 0 not in page_numbers)
    pages = {code: each.paging[first_page] for code, each in answers.items()}
    signals_more = any(found.more for found in pages.values())

    of_exchange = [
        each if isinstance(each, Verdict) else _check_paging(pages[code], each.longest, signals_more)
        for code, each in enumerate(exchanges)
    ]
    has_verdict = np.array([each is not None for each in of_exchange])
    yield np.flatnonzero(has_verdict[codes]), [each for code in codes.tolist() if (each := of_exchange[code])]
    yield _check_lists({code: each for code, each in answers.items() if each.ranked}, pages, codes, sessions)


def _check_paging(found: Paging, longest: int | None, tool_signals_more: bool) -> Verdict | None:
    window = found.window
    if found.more and found.next is None:
        return Verdict(
            "paging", False, "The response says that there is more, but gives no next offset, page or cursor."
        )
    if found.more is not None or tool_signals_more:  # for such a tool, no signal means the last page
        return Verdict("paging", True, "The response says when there is more, and how to get it.")
    is_full = window.limit is not None and longest == window.limit
    if is_full or window.offset is not None or window.page is not None or window.cursor:
        return Verdict("paging", False, "The response is one page, but does not say whether there is more.")
    return None


def _check_lists(
    answers: dict[int, _Answer], pages: dict[int, Paging], codes: Ints, sessions: Ints
) -> tuple[Ints, list[Verdict]]:
    """Check the ranked lists, joining the pages that one run or captured page got for one query."""
    cutting = find_cutting([(pages[code], each.ranked) for code, each in answers.items()])

    @cache
    def judge(its_codes: tuple[int, ...]) -> list[tuple[int, Verdict]]:
        return list(check_ranking([(pages[code].window, answers[code].ranked) for code in its_codes], cutting))

    queries = np.full(codes.max() + 1, -1)
    queries[list(answers)] = pd.factorize(np.array([each.query for each in answers.values()], object))[0]
    places = np.flatnonzero(queries[codes] >= 0)
    lists = sessions[places] * len(queries) + queries[codes[places]]
    order = np.argsort(lists, kind="stable")
    places, starts = places[order], np.flatnonzero(np.diff(lists[order], prepend=-1)).tolist()
    ordered_codes = tuple(codes[places].tolist())
    firsts, verdicts = [], []
    for start, end in pairwise([*starts, len(places)]):
        for first, verdict in judge(ordered_codes[start:end]):
            firsts.append(start + first)
            verdicts.append(verdict)
    return places[firsts], verdicts
