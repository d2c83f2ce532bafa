"""The parts of the simulation. To add a part, add a module here with a function `tables` that returns its tables."""

import warnings
import zlib
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

import webmcp_stats as ws

STUDIES = 4000
_MOST_TASKS_AT_ONCE = 200_000


class Table(NamedTuple):
    """A table of simulated shares, with a row for each design and a column for each size.

    `measure(generator, studies, design, size)` returns a share of that many studies. Every entry must lie between
    `at_least` and `at_most`. If `held_from` is given, the limits apply only to the rows that it names, and only from
    the size that it gives for each.
    """

    title: str
    measure: Callable
    designs: Mapping[str, object]
    sizes: Sequence[int]
    at_least: float = 0
    at_most: float = 1
    held_from: Mapping[str, int] | None = None
    studies: int = STUDIES

    def share(self, design, size, studies):
        generator = np.random.default_rng(zlib.crc32(f"{self.title} {design} {size}".encode()))
        batches = -(-studies * size // _MOST_TASKS_AT_ONCE)
        with warnings.catch_warnings(action="ignore", category=ws.ResultWarning):
            return np.mean(
                [self.measure(generator, studies // batches, self.designs[design], size) for _ in range(batches)]
            )

    def is_held(self, design, size):
        return self.held_from is None or size >= self.held_from.get(design, np.inf)


# Tables with the usual limits, for a test at 0.05 and for a 95% interval.
LevelTable = partial(Table, at_most=0.065)
CoverageTable = partial(Table, at_least=0.92)
