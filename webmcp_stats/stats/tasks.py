"""Runs grouped by task within their cell, and the bootstrap that resamples whole tasks."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from webmcp_stats.stats.bootstrap import Resamples
from webmcp_stats.stats.samples import Bools, Floats, Ints, Samples, in_chunks
from webmcp_stats.stats.units import Units


@dataclass(frozen=True)
class Tasks:
    """`runs` has one sample for each task. A cell's tasks are adjacent, and `counts` gives their number."""

    runs: Samples
    counts: Ints

    @classmethod
    def from_rows(cls, values: Floats, cell: Ints, task: Ints, cells: int) -> "Tasks":
        unit, cell_of_unit = number_units(cell, task)
        return cls(Samples.from_rows(values, unit, len(cell_of_unit)), np.bincount(cell_of_unit, minlength=cells))

    @classmethod
    def one_each(cls, cells: Samples) -> "Tasks":
        """Treat each cell as a single task."""
        return cls(Samples(cells.values, cells.sizes[cells.sizes > 0]), np.minimum(cells.sizes, 1))

    @classmethod
    def with_cells(cls, values: Floats, cell: Ints, task: Ints, cells: int) -> tuple[Samples, "Tasks"]:
        """Group the same runs by cell and by task."""
        by_cell = Samples.from_rows(values, cell, cells)
        return by_cell, cls.from_rows(values, cell, task, cells) if task.any() else cls.one_each(by_cell)

    def only(self, cells: Bools) -> "Tasks":
        """Keep the marked cells, and make the others empty."""
        if cells.all():
            return self
        is_kept = np.repeat(cells, self.counts)
        return Tasks(Samples(self.runs.only(is_kept).values, self.runs.sizes[is_kept]), self.counts * cells)

    @cached_property
    def independent(self) -> Units:
        """The runs' independent units: a cell's tasks where it has several, and otherwise its runs."""
        is_pooled = np.repeat(self.counts > 1, self.counts)
        members = np.repeat(np.where(is_pooled, self.runs.sizes, 1), np.where(is_pooled, 1, self.runs.sizes))
        return Units(members, np.where(self.counts > 1, self.counts, self.sizes.total().astype(np.intp)))

    def per_cell(self, values: Floats | Ints) -> Samples:
        """A number for each task, grouped by cell, in the order of the tasks."""
        return Samples(values.astype(float), self.counts)

    @cached_property
    def totals(self) -> Samples:
        return self.per_cell(self.runs.total())

    @cached_property
    def sizes(self) -> Samples:
        return self.per_cell(self.runs.sizes)

    def positions(self, cell: int) -> range:
        """The positions of a cell's tasks among the samples of `runs`."""
        return range(self.sizes.starts[cell], self.sizes.starts[cell] + self.counts[cell])

    def resampled_means(self, cells: Ints, resamples: Resamples) -> Floats:
        """The mean of the runs under each resample of the tasks, for cells with equally many tasks."""
        totals, sizes = np.split(resamples.sums(np.vstack([self.totals.matrix(cells), self.sizes.matrix(cells)])), 2)
        return totals / sizes

    def resampled_medians(self, cells: Ints, resamples: Resamples) -> Floats:
        """The median of the runs under each resample of the tasks, for cells with equally many tasks."""
        return np.stack([self._resampled_medians(cell, resamples) for cell in cells])

    def _resampled_medians(self, cell: int, resamples: Resamples) -> Floats:
        units = self.positions(cell)
        sizes = self.runs.sizes[units]
        values = self.runs.values[self.runs.starts[units[0]] :][: sizes.sum()]
        order = np.argsort(values, kind="stable")
        tasks, runs = len(units), len(values)

        # Cut the sorted runs into stretches. A matrix product finds the stretch that contains the median, so that
        # only this stretch has to be searched.
        width = max(1, math.isqrt(runs * tasks // 400), runs // 4000 if runs > 100 else 1)
        task_at = np.zeros(-(-runs // width) * width, np.intp)
        task_at[:runs] = np.repeat(np.arange(tasks), sizes)[order]
        stretches = task_at.reshape(-1, width)
        held = np.bincount(np.arange(runs) // width * tasks + task_at[:runs], minlength=len(stretches) * tasks)
        up_to = np.cumsum(held.reshape(-1, tasks), axis=0).astype(float)

        medians = []
        for block in resamples.counts():
            for rows in in_chunks(np.arange(len(block)), 4 * max(len(stretches), width)):
                counts = block[rows[0] : rows[-1] + 1]
                reached = counts @ up_to.T
                total, row = reached[:, -1], np.arange(len(counts))
                middles = []
                for wanted in (np.ceil(total / 2), np.floor(total / 2) + 1):
                    stretch = np.argmax(reached >= wanted[:, None], axis=1)
                    position = stretch * width
                    if width > 1:
                        before = np.where(stretch > 0, reached[row, stretch - 1], 0)
                        within = np.cumsum(counts[row[:, None], stretches[stretch]], axis=1)
                        position += np.argmax(within >= (wanted - before)[:, None], axis=1)
                    middles.append(values[order[position]])
                medians.append((middles[0] + middles[1]) / 2)
        return np.concatenate(medians)


def number_units(cell: Ints, task: Ints) -> tuple[Ints, Ints]:
    """Number each pair of cell and task that occurs, in order. Returns each row's unit and each unit's cell."""
    tasks = int(task.max(initial=0)) + 1
    pair = cell * tasks + task
    if pair.max(initial=0) <= 8 * len(pair):  # with few possible pairs, counting is faster than sorting
        occurs = np.bincount(pair) > 0
        return (np.cumsum(occurs) - 1)[pair], np.flatnonzero(occurs) // tasks
    pairs, unit = np.unique(pair, return_inverse=True)
    return unit, pairs // tasks
