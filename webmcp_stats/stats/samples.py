"""Many samples of different sizes in one array, so that those of equal size can be processed as a matrix."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.intp]
Bools: TypeAlias = NDArray[np.bool_]

_NUMBERS_IN_CACHE = 400_000


@dataclass(frozen=True)
class Samples:
    """One sample for each cell, concatenated in `values`. `sizes` gives their lengths.

    `from_rows` sorts each sample. `quantile` relies on that, and it makes every result independent of the row order.
    """

    values: Floats
    sizes: Ints

    @classmethod
    def from_rows(cls, values: Floats, cell: Ints, cells: int) -> "Samples":
        by_value = np.argsort(values)
        narrow_cell = cell.astype(np.min_scalar_type(cells))  # NumPy radix-sorts narrow integers
        order = by_value[np.argsort(narrow_cell[by_value], kind="stable")]
        return cls(values[order], np.bincount(cell, minlength=cells))

    @cached_property
    def starts(self) -> Ints:
        return np.cumsum(self.sizes) - self.sizes

    @cached_property
    def cell(self) -> Ints:
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    def only(self, cells: Bools) -> "Samples":
        """Keep the marked cells, and make the others empty."""
        return Samples(self.values[np.repeat(cells, self.sizes)], self.sizes * cells)

    def take(self, cells: Ints) -> "Samples":
        """Select the samples of these cells, in this order."""
        sizes = self.sizes[cells]
        offsets = np.repeat(self.starts[cells] - (np.cumsum(sizes) - sizes), sizes)
        return Samples(self.values[np.arange(len(offsets)) + offsets], sizes)

    def logs(self, where: Bools | bool = True) -> "Samples":
        """Take logarithms in the marked cells. Values of 0 or less become 0, so callers must check the minimum."""
        is_logged = np.repeat(np.broadcast_to(where, self.sizes.shape), self.sizes)
        return Samples(np.where(is_logged, np.log(np.where(self.values > 0, self.values, 1)), self.values), self.sizes)

    def of(self, cell: int) -> Floats:
        return self.values[self.starts[cell] : self.starts[cell] + self.sizes[cell]]

    def matrix(self, cells: Ints) -> Floats:
        """Stack the samples of cells of equal size, one in each row."""
        rows: Floats = self.values[self.starts[cells, None] + np.arange(self.sizes[cells[0]])]
        return rows

    def quantile(self, fraction: float) -> Floats:
        """Each sample's quantile, interpolated as by `np.quantile`, or NaN for an empty sample."""
        result = np.full(len(self.sizes), np.nan)
        filled = self.sizes > 0
        position = fraction * (self.sizes[filled] - 1)
        below = self.values[self.starts[filled] + np.floor(position).astype(np.intp)]
        above = self.values[self.starts[filled] + np.ceil(position).astype(np.intp)]
        share = position % 1
        result[filled] = np.where(below == above, below, below * (1 - share) + above * share)
        return result

    def median(self) -> Floats:
        return self.quantile(0.5)

    def total(self, values: Floats | Ints | Bools | None = None) -> Floats:
        """Sum each cell's values, or those of another array with the same layout."""
        return segment_sums(self.values if values is None else values, self.sizes)

    def mean(self) -> Floats:
        return self._mean.copy()

    @cached_property
    def _mean(self) -> Floats:
        # Rounding in the sum must not carry the mean of a constant sample away from its value.
        return np.clip(divide(self.total(), self.sizes), self.quantile(0), self.quantile(1))

    def squared_deviations(self) -> Floats:
        return self.total((self.values - np.repeat(self._mean, self.sizes)) ** 2)

    def sd(self) -> Floats:
        return np.sqrt(divide(self.squared_deviations(), np.maximum(self.sizes - 1, 0)))


def segment_sums(values: Floats | Ints | Bools, sizes: Ints) -> Floats:
    """Sum consecutive segments of these sizes. An empty segment sums to 0."""
    sums, is_filled = np.zeros(len(sizes)), sizes > 0
    sums[is_filled] = np.add.reduceat(values, (np.cumsum(sizes) - sizes)[is_filled], dtype=float)
    return sums


def divide(top: Floats | Ints, bottom: Floats | Ints) -> Floats:
    """Divide, giving NaN without a warning where the denominator is 0."""
    result: Floats = np.divide(top, bottom, out=np.full(np.shape(top), np.nan), where=bottom != 0)
    return result


def starts_of_groups(*keys: Floats | Ints | Bools) -> Ints:
    """Find the first row of each block of consecutive rows that have equal keys."""
    is_first = np.ones(len(keys[0]), bool)
    is_first[1:] = np.logical_or.reduce([key[1:] != key[:-1] for key in keys])
    return np.flatnonzero(is_first)


def same_size(*sizes: Ints, where: Bools | bool = True) -> Iterator[Ints]:
    """Group the non-empty cells so that the cells of a group are equal in each of `sizes`."""
    cells = np.flatnonzero(np.logical_and.reduce([size > 0 for size in sizes]) & where)
    if cells.size:
        cells = cells[np.lexsort([size[cells] for size in sizes])]
        changes = np.logical_or.reduce([np.diff(size[cells]) != 0 for size in sizes])
        yield from np.split(cells, np.flatnonzero(changes) + 1)


def in_chunks(items: Ints, numbers_each: int) -> Iterator[Ints]:
    """Yield the items in batches that are small enough for the processor's cache."""
    step = max(1, _NUMBERS_IN_CACHE // max(1, numbers_each))
    return (items[start : start + step] for start in range(0, len(items), step))
