"""Checks of what tools returned: their paging, their ranking and their errors.

Agents often repeat a call, so each distinct pair of a call and its response is parsed and checked once.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from webmcp_stats.analysis.shared.cells import find_cells
from webmcp_stats.analysis.shared.columns import numbers
from webmcp_stats.dataset.spelling import folded
from webmcp_stats.formats.responses import content, parsed, reports_error
from webmcp_stats.progress import progress
from webmcp_stats.stats.samples import Ints
from webmcp_stats.surface.shared.error_check import check_error
from webmcp_stats.surface.shared.json_text import compact
from webmcp_stats.surface.shared.paging import WINDOW_KEYS, Paging, longest_list, paging
from webmcp_stats.surface.shared.ranking_check import RankedList, check_ranking, find_cutting, ranked_lists
from webmcp_stats.surface.shared.verdict import Verdict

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
        texts[name] = texts[name].map(lambda value: compact(value) if isinstance(value, dict | list) else value)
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
    query = compact({key: each for key, each in asked if folded(key) not in WINDOW_KEYS}, sort_keys=True)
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
