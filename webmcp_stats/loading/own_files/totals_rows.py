"""Find the rows of totals, averages and remarks that people type among a table's runs."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import compress, takewhile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from webmcp_stats.dataset import text_bytes
from webmcp_stats.dataset.conform import BadValue, Values, as_mask, typed
from webmcp_stats.dataset.spelling import DecimalMark
from webmcp_stats.errors import DataError
from webmcp_stats.loading.files.field_names import LABELS, ours
from webmcp_stats.loading.files.grid import Grid, has_text
from webmcp_stats.loading.files.protocol import Note
from webmcp_stats.tokens.token_counts import Mask

_WORDS = (
    r"(sub)?totals?|sum|overall|all|average|avg|mean|median|min|max|sd|std ?dev|stdev"
    r"|summe|gesamt|mittelwert|somme|moyenne|totale|totaal|suma|promedio|итого|合计|合計"
)
SUMMARY_LABEL = re.compile(rf"(?i)^(.* )?({_WORDS})( \(.*\))?[:.]?$")
_is_only_such_a_word = re.compile(rf"(?i)(grand )?({_WORDS})[:.]?").fullmatch
_is_a_statistic = re.compile(
    rf"(?i)({_WORDS}|std\.?|s\.?[de]\.?m?\.?|std?\.? ?(err|dev)\w*\.?|standard (error|deviation)|var(iance)?|iqr|range"
    r"|minimum|maximum|geomean|count|n|cv|[pq]\d\d?|\d\d?%|(\d\d ?% ?)?ci([ _]?(\d\d%?|low\w*|high|upper))*)[:.]?"
).fullmatch
_NUMBER_LIKE = "(?i)^([-−+$%0-9.,e' \u00a0\u202f]+|n/?a|nan)$"
_MOST_STATISTICS = 20
_MOST_CANDIDATES = 200  # nobody types more, so a label on that many rows is a task's


def is_typed_by_hand(label: str) -> bool:
    """Whether it is a word such as "Total", written as a person labels a row and not as a program names a task."""
    return bool(_is_only_such_a_word(label)) and (label != label.lower() or label[-1] == ":" or not label.isascii())


def may_be_a_total(place: str) -> DataError:
    return DataError(
        f"{place} may sum up the other rows, or be a run. If it sums them up, remove it. "
        "If it is a run, use format='table', which takes every row as one."
    )


def rows_that_are_no_runs(grid: Grid) -> list[int]:
    """Return the rows that are proved to be totals or remarks, and note each. Raises if one may be a run.

    A task or an arm may be called "total" or "max", so a label alone proves nothing.
    """
    if len(grid.row_numbers) < 2 or len(grid.columns) < 2:
        return []
    table = _Table(grid)
    found = table.remarks()
    table.is_run[found] = False
    table.check_headings()
    found += (statistics := table.closing_statistics())
    table.is_run[statistics] = False
    for label, rows in table.candidates():
        if table.are_summaries(label, rows):
            table.is_run[rows] = False
            found += rows
    for row in sorted(found):
        grid.notes.append(Note(f"{grid.place(row)} ({table.label(row):.40}) left out, as it is not a run", warns=True))
    return found


class _Table:
    def __init__(self, grid: Grid) -> None:
        self._grid, self._cells = grid, list(grid.columns.values())
        self._filled = np.array([as_mask(column.is_valid()) for column in self._cells])
        self._counts = self._filled.sum(axis=0, dtype=np.int16)  # of the filled cells in each row
        self._is_label = [ours(name) in LABELS for name in grid.columns]
        self.is_run = np.ones(len(grid.row_numbers), bool)

    def label(self, row: int) -> str:
        texts = [text for column in self._cells if (text := column[row].as_py())]
        return str(next(filter(SUMMARY_LABEL.match, texts), texts[0]))

    def remarks(self) -> list[int]:
        """Find rows of one cell: a comment after "# ", or a sentence below an empty row at the end of the table."""
        counts, numbers = self._counts, self._grid.row_numbers
        end = int(np.flatnonzero(counts > 1).max(initial=0))
        lone = {row: self.label(row) for row in np.flatnonzero(counts == 1)[-_MOST_CANDIDATES:].tolist()}
        is_apart = {row: len(self._cells) > 2 and 0 < row - end < numbers[row] - numbers[end] for row in lone}
        return [row for row, text in lone.items() if text.startswith("# ") or (is_apart[row] and " " in text)]

    def check_headings(self) -> None:
        """Refuse a row that may be a heading: a single new label above more runs, in a column whose labels repeat."""
        counts, first = self._counts, self._cells[0]
        is_full, lone = counts > 1, np.flatnonzero(self.is_run & self._filled[0] & (counts == 1))
        if len(self._cells) < 3 or not len(lone) or not is_full.any():
            return
        labels = pc.unique(first.filter(is_full))
        is_new = ~np.asarray(pc.is_in(first.take(lone), labels), bool) & (lone < np.flatnonzero(is_full)[-1])
        if 2 * len(labels) <= is_full.sum() and is_new.any():
            row = int(lone[is_new][0])
            raise DataError(
                f"{self._grid.place(row)} holds only {self.label(row)!r:.40}, so it may be a heading or a run. Remove "
                "a heading, and put what it says in a column such as condition. For a run, use format='table'."
            )

    def closing_statistics(self) -> list[int]:
        """Find a block of rows such as "mean", "std" and "95% CI" at the end, one of which sums up the runs above.

        A single such row is left to `are_summaries`, unless its label stands in a column of numbers.
        """
        last_rows = np.flatnonzero(self.is_run)[::-1][:_MOST_STATISTICS].tolist()
        for column in self._cells[:6]:
            rows = list(takewhile(lambda row, column=column: _is_a_statistic(column[row].as_py() or ""), last_rows))  # type: ignore[misc]
            if not rows or (len({column[row].as_py() for row in rows}) < 2 and not _holds_numbers(column[: rows[-1]])):
                continue
            others = self.is_run.copy()
            others[rows] = False
            if not all(self._has_nothing_of_its_own(row, column[row].as_py(), others) for row in rows):
                continue
            if any(self._adds_up(row, others, is_strict=False, may_tie=True) for row in rows):
                # A label that rows further up have too may be the name of an arm or a task.
                if shared := [row for row in rows if (has_text(column, column[row].as_py()) & others).any()]:
                    raise may_be_a_total(f"{self._grid.place(shared[0])} ({self.label(shared[0]):.40})")
                return rows
        return []

    def candidates(self) -> Iterator[tuple[str, list[int]]]:
        """Yield each label such as "Total" with its rows, and then the last row, whose label may be in any language."""
        cells = [_unless(column, text_bytes.ends_with_digit(column)) for column in self._cells[:6]]
        worded = pc.unique(pa.concat_arrays([pc.unique(column) for column in cells]))
        found: dict[str, list[int]] = {}
        for text in worded.filter(pc.match_substring_regex(worded, SUMMARY_LABEL.pattern)).to_pylist():
            in_first_column = next(filter(np.any, (has_text(column, text) for column in self._cells)))
            found[text] = np.flatnonzero(in_first_column).tolist()
        for label, rows in sorted(found.items(), key=lambda each: each[1][0])[-_MOST_CANDIDATES:]:
            if len(rows) <= _MOST_CANDIDATES and self.is_run[rows].all():
                yield label, rows
        if self.is_run[-1] and not any(len(self.is_run) - 1 in rows for rows in found.values()):
            yield "", [len(self.is_run) - 1]

    def are_summaries(self, label: str, rows: list[int]) -> bool:
        """Whether all the rows with this label are proved to be summaries. Raises if that is only likely."""
        others = self.is_run.copy()
        others[rows] = False
        is_word, is_by_hand = bool(_is_only_such_a_word(label)), is_typed_by_hand(label)
        lacks_label = all(map(self._lacks_a_label, rows))
        follows = all(row and not self.is_run[row - 1] for row in rows)
        has_no_other_label = all(self._filled[self._is_label, row].sum() <= 1 for row in rows)
        if is_by_hand and (follows or (lacks_label and has_no_other_label)):
            return True
        if not others.any() or not all(self._has_nothing_of_its_own(row, label, others) for row in rows):
            return False
        # Without a word such as "Total", only the sum of several different numbers is too much for chance.
        is_strict = not label and not lacks_label
        adds_up = all(any(self._adds_up(row, block, is_strict) for block in self._blocks(row, others)) for row in rows)
        if adds_up and (lacks_label or is_by_hand):
            return True
        is_at_an_end = rows in ([0], [len(self.is_run) - 1])
        if adds_up or (is_by_hand and is_at_an_end) or (is_word and (lacks_label or follows)):
            raise may_be_a_total(f"{self._grid.place(rows[0])} ({self.label(rows[0]):.40})")
        return False

    def _blocks(self, row: int, others: Mask) -> Iterator[Mask]:
        """Yield the runs that a row may sum up: all, those above, those since the last gap, those with its labels."""
        positions = np.arange(len(others))
        yield others
        if others[row:].any():
            yield others & (positions < row)
        if not others[:row].all():
            yield others & (positions < row) & (positions > np.flatnonzero(~others[:row]).max())
        shared = [has_text(column, column[row].as_py()) & others for column in compress(self._cells, self._is_label)]
        yield np.all([others, *(mask for mask in shared if mask.any())], axis=0)

    def _lacks_a_label(self, row: int) -> bool:
        """Whether the row has no task, model or condition, where most rows have one."""
        filled = self._filled[self._is_label]
        return bool((~filled[:, row] & (2 * filled.sum(axis=1) > filled.shape[1])).any())

    def _has_nothing_of_its_own(self, row: int, label: str, others: Mask) -> bool:
        """Whether, like a summary, a row has only its label, numbers and the labels of runs, and no verdict."""
        own, texts = 0, [column[row].as_py() or "" for column in self._cells]
        if any(text.lower() in ("true", "false", "yes", "no", "pass", "fail") for text in texts):
            return False
        for column, text in zip(self._cells, texts, strict=True):
            if any(map(str.isalpha, text.upper().replace("N/A", ""))):
                own += text == label or not (has_text(column, text) & others).any()
        return own <= 1

    def _adds_up(self, row: int, block: Mask, is_strict: bool, may_tie: bool = False) -> bool:
        """Whether most of a row's numbers are sums or means of those in a block, and not merely tied with them."""
        matches, is_new = [], False
        for numbers in self._number_columns:
            if np.isnan(value := numbers[row]):
                continue
            parts = numbers[block & ~np.isnan(numbers)]
            if len(parts) > 1:
                total = float(parts.sum())
                is_sum = math.isclose(value, total, rel_tol=1e-4)
                is_mean = any(math.isclose(value, round(total / len(parts), digits)) for digits in range(12))
                matches.append(is_sum or (is_mean and not is_strict))
                if matches[-1] and value not in (0, 1):
                    is_beyond_chance = not is_strict or (value > 100 and value % 100 > 0 and len(np.unique(parts)) > 2)
                    is_new |= is_beyond_chance and bool((parts != value).any() if may_tie else value not in parts)
        return is_new and 2 * sum(matches) > len(matches)

    @cached_property
    def _number_columns(self) -> list[NDArray[np.float64]]:
        mark: DecimalMark = "," if self._grid.usual_mark == "probably ," else "."
        found = []
        for (name, cells), is_label in zip(self._grid.columns.items(), self._is_label, strict=True):
            if not is_label and _holds_numbers(cells):
                numbers = self._grid.plain_numbers(name) if mark == "." else None
                if numbers is None:
                    numbers = pc.if_else(pc.match_substring_regex(cells, _NUMBER_LIKE), cells, None)
                with suppress(BadValue):
                    found.append(np.asarray(typed(numbers, "number", mark), np.float64))
        return found


def _unless(column: Values, is_left_out: Mask) -> Values:
    return column[:0] if is_left_out.all() else column.filter(~is_left_out) if is_left_out.any() else column


def _holds_numbers(column: Values) -> bool:
    sample = column.slice(0, 40).drop_null()
    return bool(2 * (pc.sum(pc.match_substring_regex(sample, _NUMBER_LIKE)).as_py() or 0) > len(sample))
