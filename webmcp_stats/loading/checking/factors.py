"""Find the arms and the tasks among a table's columns: two columns whose values form a nearly full grid.

A column's name never makes it an arm or a task by itself. It only lowers the bar for asking, and orders suggestions.
"""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from webmcp_stats.dataset.conform import Values
from webmcp_stats.dataset.spelling import as_text
from webmcp_stats.loading.own_files.reshaping import LIKE_A_MODEL, LIKE_AN_ARM, STEP_NAME, Codes, codes_of, combined
from webmcp_stats.wording import shortened, some_of

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_ARM_WORDS = frozenset(
    "agent alias approach arm backend condition config configuration experiment format framework group interface llm "  # noqa: SIM905
    "method modality mode model pipeline policy protocol server setting setup strategy system treatment variant".split()
)
_TASK_WORDS = frozenset(
    "case doc example id idx instance item problem prompt qid query question sample scenario task test".split()  # noqa: SIM905
)
_REPEAT_WORDS = frozenset("attempt epoch iter iteration rep repeat repetition replicate run seed trial".split())  # noqa: SIM905
_LIKE_A_TIME = re.compile(r"\d{4}-?\d\d-?\d\d[T_ -]\d\d|^\d{10,}$")
_NUMBERED = re.compile(r"(?i)([a-z]+[-_ ]?)?\d{1,3}")
_FULL, _EVEN = 0.8, 0.85  # the shares, as `crossing` measures them, at which two columns form a grid
_MANY_REPEATS = 8
MOST_ARMS = 200
MOST_SETTINGS = 12  # of a numeric factor, such as a temperature
_MOST_FACTORS_PAIRED = 25


class Factor(NamedTuple):
    """A column that could label runs. `is_stated` marks a key or a part of a path, which is a label for certain."""

    name: str
    codes: Codes
    levels: list[Any]  # the first few distinct values
    size: int
    is_stated: bool = False

    def __str__(self) -> str:
        """The name with a few values, for a message. A name such as "the file names" is no field, and has no quotes."""
        values = some_of([shortened(str(level), 24) for level in self.levels[:3]], 3, total=self.size)
        return f"{self.name if self.name.startswith('the ') else repr(self.name)} ({values})"

    @property
    def words(self) -> list[str]:
        return _words_of(self.name)

    @property
    def is_text(self) -> bool:
        return isinstance(self.levels[0], str)

    @property
    def suggests_arms(self) -> bool:
        words = [word for word in self.words if word not in ("id", "name", "label", "type", "key")]
        return bool(words) and words[-1] in _ARM_WORDS

    @property
    def suggests_tasks(self) -> bool:
        return is_named_like_tasks(self.name) and not self.suggests_arms and not self.suggests_repeats

    @property
    def suggests_repeats(self) -> bool:
        counts = 2 * sum(bool(_NUMBERED.fullmatch(str(level))) for level in self.levels) > len(self.levels)
        values_say_so = not _REPEAT_WORDS.isdisjoint(word.lower() for word in _WORD.findall(str(self.levels[0])))
        is_named = not _REPEAT_WORDS.isdisjoint(self.words) or bool(STEP_NAME.fullmatch(self.name))
        return (is_named and (counts or not self.is_text)) or (counts and values_say_so)

    @property
    def counts_up(self) -> bool:
        """Whether the values are the whole numbers from 0 or 1 upwards."""
        numbers = sorted(level for level in self.levels if type(level) is int)
        return numbers in (list(range(self.size)), list(range(1, self.size + 1)))

    @property
    def is_balanced(self) -> bool:
        """Whether the values are about equally common, as a setting's are. Those of a flag for warm-up runs are not."""
        counts = np.bincount(self.codes[self.codes >= 0])
        return bool(counts.max() <= 2 * counts.min())

    @property
    def has_a_baseline(self) -> bool:
        return self.size <= len(self.levels) and any(LIKE_AN_ARM.search(str(level)) for level in self.levels)

    @property
    def has_times(self) -> bool:
        return all(_LIKE_A_TIME.search(str(level)) for level in self.levels)

    @property
    def has_models(self) -> bool:
        return 2 * sum(bool(LIKE_A_MODEL.search(str(level))) for level in self.levels) > len(self.levels)


def _words_of(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name.rpartition(".")[2])]


def is_named_like_tasks(name: str) -> bool:
    words = [word for word in _words_of(name) if word not in ("name", "text", "number", "num", "index")]
    return bool(words) and words[-1] in _TASK_WORDS


def factor_of(name: str, values: Values, is_stated: bool = False) -> Factor | None:
    """Returns None if the column cannot label runs: it is constant, often missing, a time, a list or continuous."""
    if isinstance(values, list):
        try:
            values = pa.array(values)
        except (pa.ArrowException, OverflowError):
            values = pa.array([as_text(value) for value in values])
    if values.null_count > len(values) / 5 or pa.types.is_temporal(values.type) or pa.types.is_nested(values.type):
        return None
    if pa.types.is_floating(values.type) and len(pc.unique(values[:1000])) > MOST_SETTINGS:
        return None
    codes = codes_of(values)
    if (size := int(codes.max(initial=-1)) + 1) < 2:
        return None
    firsts = [int((codes == code).argmax()) for code in range(min(size, 12))]
    factor = Factor(name, codes, values.take(firsts).to_pylist(), size, is_stated)
    holds_lists = all(str(level).startswith('["') for level in factor.levels)
    return None if (factor.has_times or holds_lists) and not is_stated else factor


def factors_of(columns: Mapping[str, Values]) -> list[Factor]:
    return [factor for name, values in columns.items() if (factor := factor_of(name, values))]


def label_alike(one: Codes, other: Codes) -> bool:
    """Whether two columns divide the runs into the same groups."""
    return bool(one.max() == other.max() and combined([one, other], len(one)).max() <= one.max() + (one.min() < 0))


def subdivides(codes: Codes, groups: Codes) -> bool:
    """Whether some group has several values of a column."""
    return bool(combined([codes, groups], len(codes)).max() > groups.max())


def crossing(arms: Codes, units: Codes) -> tuple[float, float]:
    """How well two columns form a grid: the share of its cells that hold runs, and how evenly they do.

    Evenness is the share of those cells that hold their arm's usual number of runs, or else the share of the units
    that have equally many runs in every arm. A factor of the design is even. An outcome such as a status is not.
    """
    is_known = (arms >= 0) & (units >= 0)
    width, height = int(units.max()) + 1, int(arms.max()) + 1
    if not is_known.any() or width * height > 4 * len(arms):
        return 0.0, 0.0
    counts = np.bincount(arms[is_known] * width + units[is_known], minlength=width * height).reshape(height, width)
    # Among many repeats, one more or less still counts as the usual number.
    tallies = (np.bincount(row, minlength=_MANY_REPEATS + 3) for row in counts)
    usual = sum(max(x[1:].max(), np.convolve(x[_MANY_REPEATS:], [1, 1, 1]).max()) for x in tallies)
    evenness = max(usual / np.count_nonzero(counts), np.mean((counts == counts[0]).all(axis=0)) * (height > 1))
    return np.count_nonzero(counts) / counts.size, float(evenness)


def slivers(groups: Codes, tasks: Codes) -> list[int]:
    """The groups that have at most a tenth of the largest group's runs and half of its tasks, as a pilot does."""
    n_runs = np.bincount(groups)
    _, firsts = np.unique(combined([groups, tasks], len(groups)), return_index=True)
    n_tasks, largest = np.bincount(groups[firsts]), n_runs.argmax()
    is_sliver = (n_runs > 0) & (10 * n_runs <= n_runs[largest]) & (2 * n_tasks <= n_tasks[largest])
    return list(map(int, np.flatnonzero(is_sliver)))


def splits_into_grid(labels: Sequence[str]) -> tuple[str, list[str]] | None:
    """If labels such as "search-old" join two things that form a full grid, return a pattern for them and the arms."""
    for separator in (each for each in "/:._- " if len(labels) > 3 and all(each in label for label in labels)):
        for split in (str.partition, str.rpartition):
            heads, _, tails = (sorted(set(x)) for x in zip(*(split(label, separator) for label in labels), strict=True))
            arms = min(heads, tails, key=len)
            if len(heads) * len(tails) == len(labels) and 1 < len(arms) <= 8 and not all(map(str.isdecimal, arms)):
                part = f"{{condition:{'|'.join(arms)}}}"
                return f"{part}{separator}{{task}}" if arms is heads else f"{{task}}{separator}{part}", arms
    return None


def _merit_as_arms(factor: Factor, units: Codes) -> float:
    """Above zero if the factor may be the arms that these units, such as tasks, were run under."""
    if factor.size > min(MOST_ARMS, len(units) - (not factor.is_stated)) or factor.suggests_repeats or factor.has_times:
        return 0
    is_likely = factor.is_stated or (factor.is_text and (factor.suggests_arms or factor.has_a_baseline))
    fill, evenness = crossing(factor.codes, units)
    if is_likely:
        crosses = fill * factor.size >= 1.3 and (fill >= 0.3 or factor.size > 8)
    elif fill < _FULL or evenness < _EVEN:
        crosses = False
    elif factor.is_text:
        crosses = units.max() > 0 and factor.size <= max(30, units.max())
    elif isinstance(factor.levels[0], bool):
        crosses = units.max() > 0 and factor.is_balanced
    else:
        is_a_setting = factor.size <= MOST_SETTINGS and (factor.suggests_arms or not factor.counts_up)
        crosses = units.max() > 2 and is_a_setting and factor.is_balanced
    return crosses * (
        fill * (1 + evenness) + is_likely + factor.has_a_baseline / 2 + factor.is_text / 2 + math.log10(factor.size) / 4
    )


def _merit_as_tasks(factor: Factor, arms: Codes) -> float:
    """Above zero if the factor's values recur across these arms as tasks do."""
    if factor.suggests_repeats or factor.has_times or isinstance(factor.levels[0], bool | float):
        return 0
    fill, evenness = crossing(arms, factor.codes)
    if factor.is_stated or factor.suggests_tasks:
        crosses = fill * (arms.max() + 1) >= 1.3
    else:
        crosses = fill >= 0.7 and evenness >= _EVEN and factor.size >= (2 if factor.is_text else 5)
    is_short = len(str(factor.levels[0])) < 60
    merit = fill * (1 + evenness) + factor.suggests_tasks + np.log10(factor.size) + is_short / 4
    return float(crosses * max(merit - factor.suggests_arms - factor.has_a_baseline, 0.01))


def likely_arms(factors: Sequence[Factor], units: Codes) -> list[Factor]:
    """The factors that may be arms, likeliest first. Of factors that group the runs alike, only one is kept."""
    return _ranked(factors, [_merit_as_arms(factor, units) for factor in factors])


def likely_tasks(factors: Sequence[Factor], arms: Codes) -> list[Factor]:
    return _ranked(factors, [_merit_as_tasks(factor, arms) for factor in factors])


def second_factors(factors: Sequence[Factor], cells: Codes) -> list[Factor]:
    """The factors that vary within the cells as a setting would, so that a cell's runs may not be repeats.

    The bar is lower than for `likely_arms`, because pooling two settings is worse than asking about a field.
    """
    return [factor for factor in factors if _may_be_a_setting(factor, cells)]


def _may_be_a_setting(factor: Factor, cells: Codes) -> bool:
    is_an_id = cells.max() > 0 and not subdivides(cells, factor.codes)  # no value occurs in two cells
    if factor.suggests_repeats or is_an_id or not subdivides(factor.codes, cells):
        return False
    if factor.is_text:
        is_named_so = factor.suggests_arms and cells.max() > 0
        return bool(is_named_so or _merit_as_arms(factor, cells) or _splits_cells_equally(factor, cells))
    fill, evenness = crossing(factor.codes, cells)
    return bool(fill >= _FULL and evenness >= _EVEN and factor.size <= MOST_SETTINGS and cells.max() > 0)


def _splits_cells_equally(factor: Factor, cells: Codes) -> bool:
    """Whether it splits the cells into equal sets of repeats, as arms do even if each was run on only some tasks."""
    sizes = np.bincount(combined([factor.codes, cells], len(cells)))
    usual = np.bincount(sizes).argmax()
    return bool(usual > 1 and np.mean(sizes == usual) >= _EVEN and len(sizes) >= 2 * (cells.max() + 1) > 2)


def finer_tasks(factors: Sequence[Factor], tasks: Codes, arms: Codes) -> list[Factor]:
    """The factors that divide each task and recur across the arms, as a benchmark's questions do."""
    finer = [x for x in factors if x.suggests_tasks and subdivides(x.codes, tasks) and (x.is_text or x.size > 10)]
    return [x for x in likely_tasks(finer, arms) if crossing(arms, combined([tasks, x.codes], len(arms)))[0] >= 0.7]


def _ranked(factors: Sequence[Factor], merits: list[float]) -> list[Factor]:
    ranked: list[Factor] = []
    for index in sorted(range(len(factors)), key=lambda index: -merits[index]):
        if merits[index] and not any(label_alike(factors[index].codes, each.codes) for each in ranked):
            ranked.append(factors[index])
    return ranked


def likeliest_grid(factors: Sequence[Factor]) -> tuple[Factor, Factor] | None:
    """The arms and the tasks, for a table in which neither is known."""
    return max(_grids(factors), key=lambda grid: grid[0], default=(0, None))[1]


def _grids(factors: Sequence[Factor]) -> Iterator[tuple[float, tuple[Factor, Factor]]]:
    labels = [each for each in factors if 2 * each.size <= len(each.codes) + 1]
    labels.sort(key=lambda each: not (each.is_stated or each.suggests_arms or each.suggests_tasks) + (not each.is_text))
    for arms, tasks in permutations(labels[:_MOST_FACTORS_PAIRED], 2):
        if (as_arms := _merit_as_arms(arms, tasks.codes)) and (as_tasks := _merit_as_tasks(tasks, arms.codes)):
            yield as_arms + as_tasks, (arms, tasks)
