"""The overview of a Dataset: a table of its runs, what is missing or uneven, and how its files were read."""

from collections.abc import Callable, Iterator
from functools import cached_property
from html import escape
from itertools import islice
from typing import Any, NamedTuple

import pandas as pd

from webmcp_stats.dataset.reading_summary import reading_summary
from webmcp_stats.dataset.tables import Tables
from webmcp_stats.wording import counted, listed, shortened, some_of

_MOST_ROWS, _MOST_COLUMNS, _MOST_CHARACTERS, _MOST_NAMED = 24, 8, 100, 3
_LABELS = ("condition", "suite", "task", "model")
_OUTCOMES = ("passed", "error", "limit", "replayed", "tokens")
_OTHER_TABLES = {
    "calls": "tool call",
    "turns": "model call",
    "messages": "message",
    "payloads": "payload",
    "tools": "tool listing",
}
_UNKNOWN = "(none)"
_NOT_RUN = "–"
_REASONS = {
    "missing": "no runs",
    "size": "an unusual number of runs",
    "error": "an infrastructure error",
    "failure": "a failed run",
}


class OverviewCell(NamedTuple):
    """An entry of the table. The overview's `legend` says why some stand out."""

    text: str
    stands_out: bool


class OverviewGrid(NamedTuple):
    """A table in which each row has a value for each of the `labels`, and then a cell for each of the `conditions`.

    Conditions that are too many to stand side by side are the first of the `labels` instead, and `conditions` is
    then the one heading of the counts.
    """

    labels: list[str]
    conditions: list[str]
    rows: list[tuple[list[str], list[OverviewCell]]]


class Overview:
    """A summary of a Dataset, in parts for a report, as text for a terminal and as HTML for a notebook.

    A cell is the runs of one task in one arm, and an arm is a condition with a model and a suite. `name` gives the
    name under which a condition, a task or a model is shown.
    """

    def __init__(self, data: Tables, name: Callable[[str], str] = shortened) -> None:
        self._data, self._name = data, name
        wanted = [*_LABELS, *_OUTCOMES]
        runs = data.read("runs", [column for column in wanted if column in data.columns("runs")])
        runs = runs.reindex(columns=wanted)
        self._is_replay = runs["replayed"].eq(True).fillna(False).astype(bool)
        self._runs = runs = runs[~self._is_replay]
        self._labels = [label for label in _LABELS if runs[label].notna().any()]
        if runs["suite"].nunique(dropna=False) == 1 and "suite" in self._labels:
            self._labels.remove("suite")
        self._keys = ["condition", *(label for label in self._labels if label != "condition")]
        tallies = pd.DataFrame({label: _in_order(runs[label]) for label in self._keys}).assign(
            runs=1,
            errors=runs["error"].notna(),
            graded=runs["passed"].notna(),
            passes=runs["passed"].eq(True).fillna(False).astype(bool),
        )
        self._cells = _summed(tallies, self._keys)

    @property
    def headline(self) -> str:
        sizes = [
            counted(self._runs[label].nunique(), f"named {label}" if self._runs[label].hasnans else label)
            for label in self._labels
        ]
        sizes += [counted(n, noun) for table, noun in _OTHER_TABLES.items() if (n := len(self._data.read(table, [])))]
        return f"Dataset of {counted(len(self._is_replay), 'run')}" + (f": {', '.join(sizes)}" if sizes else "")

    @property
    def grid(self) -> OverviewGrid | None:
        """The table of runs, or None if there are no runs."""
        return self._table.grid if len(self._cells) else None

    @property
    def legend(self) -> str:
        """What the table's entries and its highlighting mean."""
        return f"{self._table.meaning} {self._table.highlighting}".strip() if len(self._cells) else ""

    @cached_property
    def _table(self) -> "_OverviewTable":
        return _OverviewTable(self._cells, self._keys, self._name)

    def remarks(self) -> Iterator[str]:
        """Sentences on passes, errors and limits, and on cells that are uneven or missing."""
        runs = self._runs
        if graded := self._cells["graded"].sum():
            yield f"{self._cells['passes'].sum():,} of {counted(graded, 'graded run')} passed."
        counts = {
            "with an infrastructure error": runs["error"].notna().sum(),
            "stopped by a cap": runs["limit"].notna().sum(),
            "with no verdict": (runs["passed"].isna() & runs["error"].isna()).sum(),
            "with no token count": runs["tokens"].isna().sum(),
            **{f"with no {label}": runs[label].isna().sum() for label in self._labels},
            "replayed from a cache, and left out here and in analyses": self._is_replay.sum(),
        }
        yield from (f"{counted(number, 'run')} {what}." for what, number in counts.items() if number)
        cells = self._cells
        for label in {"condition", "task"}.intersection(self._labels):  # such runs were counted above
            cells = cells[cells[label] != _UNKNOWN]
        if len(cells) and self._labels:
            yield self._sizes(self._cells)
            yield from self._combinations(cells)
            yield from self._missing_tasks(cells)

    def _sizes(self, cells: pd.DataFrame) -> str:
        varying = [label for label in self._labels if cells[label].nunique() > 1] or self._labels[-1:]
        noun, usual = varying[0], cells["runs"].mode().max()
        nouns = f"{noun}s" if len(varying) == 1 else f"combinations of {listed(varying)}"
        uneven = cells[cells["runs"] != usual]
        if len(cells) == 1:
            return f"The {noun} has {counted(usual, 'run')}."
        if uneven.empty:
            return f"Each of the {len(cells):,} {nouns} has {counted(usual, 'run')}."
        first = uneven.head(_MOST_NAMED)
        named = [
            f"{self._path(key)} has {n:,}" for key, n in zip(first[varying].to_numpy(), first["runs"], strict=True)
        ]
        n_usual = len(cells) - len(uneven)
        return (
            f"Uneven: {n_usual:,} of the {len(cells):,} {nouns} {'has' if n_usual == 1 else 'have'} "
            f"{counted(usual, 'run')}, but {_some(named, len(uneven))}."
        )

    def _combinations(self, cells: pd.DataFrame) -> Iterator[str]:
        """Models or suites that go with some conditions only are a design, and not a gap in the data."""
        for label in ("model", "suite"):
            if label in self._labels and "condition" in self._labels:
                pairs = cells.loc[cells[label] != _UNKNOWN, ["condition", label]].drop_duplicates()
                possible = pairs["condition"].nunique() * pairs[label].nunique()
                if len(pairs) < possible and pairs["condition"].is_unique:
                    yield f"No condition has more than one {label}."
                elif len(pairs) < possible:
                    yield f"{len(pairs):,} of the {possible:,} pairs of a condition and a {label} have runs."

    def _missing_tasks(self, cells: pd.DataFrame) -> Iterator[str]:
        """An arm is missing a task if it has no runs of it, while another arm in the same suite has."""
        if "task" not in self._labels:
            return
        arms = [key for key in self._keys if key != "task"]
        if "model" in arms and not _has_models_side_by_side(cells):
            arms.remove("model")
        elif "model" in arms:
            cells = cells[cells["model"] != _UNKNOWN]
        suites = [part for _, part in cells.groupby("suite", observed=True)] if "suite" in arms else [cells]
        gaps, total = list[str](), 0
        for part in suites:
            tasks, present = part["task"].drop_duplicates().sort_values(), part[[*arms, "task"]].drop_duplicates()
            by_arm = present.groupby(arms, observed=True)["task"]
            total += (missing := by_arm.ngroups * len(tasks) - len(present))
            named = (self._path((*arm, task)) for arm, own in by_arm for task in tasks[~tasks.isin(own)])
            gaps += islice(named, _MOST_NAMED - len(gaps)) if missing else ()
        if total:
            yield f"Missing: no runs of {_some(gaps, total)}."

    def _path(self, labels: Any) -> str:
        return " / ".join(self._name(label) for label in labels if label != _UNKNOWN) or _UNKNOWN

    def _sentences(self) -> list[str]:
        return [*self.remarks(), *reading_summary(self._data), *(step["summary"] for step in self._data.history)]

    def text(self) -> str:
        lines = [self.headline]
        if self.grid:
            labels, conditions, rows = self.grid
            texts = [[*labels, *conditions], *([*names, *(cell.text for cell in cells)] for names, cells in rows)]
            widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
            aligns = [str.ljust] * len(labels) + [str.rjust] * len(conditions)
            aligned = ["  ".join(map(lambda align, *cell: align(*cell), aligns, row, widths)) for row in texts]
            lines += ["", *aligned, "", self._table.meaning]
        return "\n".join([*lines, *self._sentences()])

    def html(self) -> str:
        table = ""
        if self.grid:
            labels, conditions, rows = self.grid
            head = _tags("th", labels, "text-align:left") + _tags("th", conditions, "text-align:right")
            body = "".join(
                f"<tr>{_tags('td', names, 'text-align:left')}{''.join(map(_cell_html, cells))}</tr>"
                for names, cells in rows
            )
            table = (
                '<div style="overflow-x:auto"><table style="margin-left:0">'
                f"<thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>{_tags('p', [self.legend])}"
            )
        # The class keeps Jupyter from setting text between dollar signs as mathematics.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><strong>{escape(self.headline)}</strong></p>'
            f"{table}<ul>{_tags('li', self._sentences(), 'overflow-wrap:anywhere')}</ul></div>"
        )


class _OverviewTable:
    """Lays the cells out so that they fit on a screen. Where there are too many, tasks are added up first."""

    def __init__(self, cells: pd.DataFrame, keys: list[str], name: Callable[[str], str]) -> None:
        conditions = cells["condition"].drop_duplicates().tolist()
        labels = _row_labels(cells, keys[1:])
        widths = [max(len(name(each)), 7) for each in conditions[:_MOST_COLUMNS]]
        widths += [max(len(name(each)) for each in cells[label].unique()) for label in labels]
        is_too_wide = len(conditions) > 2 and sum(widths) + 2 * len(widths) > _MOST_CHARACTERS
        has_own_models = "model" in keys and cells["model"].nunique() > 1 and not _has_models_side_by_side(cells)
        is_list = len(conditions) > _MOST_COLUMNS or is_too_wide or has_own_models
        if is_list:
            labels = _row_labels(cells, [key for key in keys if key != "task"])
        self._entry_keys = labels if is_list else ["condition", *labels]
        summed = _summed(cells, self._entry_keys)
        self._tallies = {tuple(row[key] for key in self._entry_keys): row for row in summed.to_dict("records")}
        arms = [key for key in self._entry_keys if key != "task"]
        self._arms = set(summed[arms].itertuples(index=False, name=None))
        # A size or a failure deserves attention only if it is the exception.
        sizes = summed["runs"].value_counts().sort_index(ascending=False)
        self._usual = sizes.idxmax() if 2 * sizes.max() >= len(summed) else None
        self._marks_failures = 4 * (summed["passes"] < summed["graded"]).sum() <= len(summed)
        self._reasons: set[str] = set()

        is_graded = bool(summed["graded"].any())
        distinct = summed[labels].drop_duplicates().sort_values(labels) if labels else summed[[]].head(1)
        row_keys = [tuple(key) for key in distinct.head(_MOST_ROWS).to_numpy()]
        columns = [()] if is_list else [(condition,) for condition in conditions]
        rows = [(list(map(name, key)), [self._cell((*column, *key)) for column in columns]) for key in row_keys]
        headings = ["passes/runs" if is_graded else "runs"] if is_list else list(map(name, conditions))
        self.grid = OverviewGrid(labels, headings, rows)

        added_up = [f"{key}s" for key in keys if key not in self._entry_keys and cells[key].nunique() > 1]
        self.meaning = "The table shows " + ("passes/runs" if is_graded else "the number of runs")
        self.meaning += f", over all {listed(added_up)}." if added_up else "."
        if any(cell.text == _NOT_RUN for _, entries in rows for cell in entries):
            self.meaning += " A dash marks a combination that was not run."
        if len(distinct) > _MOST_ROWS:
            self.meaning += f" It lists the first {_MOST_ROWS} of {len(distinct):,} conditions."
        reasons = [text for reason, text in _REASONS.items() if reason in self._reasons]
        choices = " or ".join(filter(None, [", ".join(reasons[:-1]), *reasons[-1:]]))
        self.highlighting = f"An entry is highlighted if it has {choices}." if reasons else ""

    def _cell(self, key: tuple[str, ...]) -> OverviewCell:
        tally = self._tallies.get(key)
        if tally is None:
            labels = dict(zip(self._entry_keys, key, strict=True))
            arm = tuple(value for label, value in labels.items() if label != "task")
            if arm not in self._arms or _UNKNOWN in (labels.get(label) for label in ("condition", "task", "model")):
                return OverviewCell(_NOT_RUN, False)
            self._reasons.add("missing")
            return OverviewCell("missing", True)
        text = f"{tally['passes']:,}/{tally['runs']:,}" if tally["graded"] else counted(tally["runs"], "run")
        if tally["errors"]:
            text += f" ({counted(tally['errors'], 'error')})"
        found = {
            "size": self._usual not in (None, tally["runs"]),
            "error": tally["errors"],
            "failure": self._marks_failures and tally["passes"] < tally["graded"],
        }
        self._reasons.update(reason for reason, applies in found.items() if applies)
        return OverviewCell(text, any(found.values()))


def _row_labels(cells: pd.DataFrame, labels: list[str]) -> list[str]:
    """Leave out labels until the rows are few enough, but not one that makes no row of its own."""

    def n_rows(names: list[str]) -> int:
        return len(cells[names].drop_duplicates()) if names else 1

    for label in ("task", "suite", "model"):
        fewer = [each for each in labels if each != label]
        if n_rows(labels) > max(_MOST_ROWS, n_rows(fewer)):
            labels = fewer
    return labels if "condition" in labels or n_rows(labels) <= _MOST_ROWS else []


def _has_models_side_by_side(cells: pd.DataFrame) -> bool:
    """Whether any condition has runs of more than one named model."""
    pairs = cells.loc[cells["model"] != _UNKNOWN, ["condition", "model"]].drop_duplicates()
    return not pairs["condition"].is_unique


def _in_order(labels: "pd.Series[Any]") -> "pd.Series[Any]":
    """Convert labels to a categorical that sorts in their own order, with unknown ones last."""
    codes, distinct = pd.factorize(labels if labels.dtype == "category" else labels.astype("string"), sort=True)
    names = [str(each) for each in distinct]
    names += [_UNKNOWN] * (_UNKNOWN not in names)
    codes[codes < 0] = names.index(_UNKNOWN)
    return pd.Series(pd.Categorical.from_codes(codes, pd.Index(names)), labels.index)


def _summed(tallies: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    return tallies.groupby(keys, observed=True)[["runs", "errors", "graded", "passes"]].sum().reset_index()


def _some(names: list[str], total: int) -> str:
    return some_of(names, _MOST_NAMED, total=total, separator="; ")


def _cell_html(cell: OverviewCell) -> str:
    emphasis = ";font-weight:600;background:rgba(230,159,0,.2)" if cell.stands_out else ""
    return _tags("td", [cell.text], f"text-align:right;white-space:nowrap{emphasis}")


def _tags(tag: str, texts: list[str], style: str = "") -> str:
    opening = f'<{tag} style="{style}">' if style else f"<{tag}>"
    return "".join(f"{opening}{escape(text)}</{tag}>" for text in texts)
