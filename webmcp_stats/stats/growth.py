"""Project how much larger an experiment must be for an interval to clear a bound."""

import numpy as np

from webmcp_stats.stats.arms import Arms
from webmcp_stats.stats.samples import Bools, Floats

COPIES = 4


def enlarged(arms: Arms, adds_tasks: Bools) -> Arms:
    """`COPIES` copies of every run: as new tasks in the cells that `adds_tasks` marks, and elsewhere as new repeats."""
    rows = np.tile(np.arange(len(arms.values)), COPIES)
    larger = arms.only(rows)
    labels = larger.labels
    copy = np.repeat(np.arange(COPIES), len(arms.values)) * adds_tasks[labels.cell]
    task, unit = (codes + copy * (codes.max(initial=0) + 1) for codes in (labels.task, labels.unit))
    return larger._replace(labels=labels._replace(task=task, unit=unit))


def growth_to_reach(target: Floats, reach: Floats, enlarged_reach: Floats) -> Floats:
    """The multiple of today's size at which the distance from an estimate to its interval's end falls to `target`.

    `reach` is that distance today, and `enlarged_reach` is the distance for the `enlarged` runs, or NaN if unknown.
    Small-sample adjustments fade faster than sampling error does, so the squared distance at a multiple m is modelled
    as sampling / m + adjustment / m**2. The two known distances determine both terms.
    """
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        later = np.where(np.isnan(enlarged_reach), reach**2, COPIES * enlarged_reach**2)
        now = np.where(np.isinf(reach), later, reach**2)
        adjustment = np.clip((now - later) * COPIES / (COPIES - 1), 0, now)
        sampling = now - adjustment
        growth: Floats = (sampling + np.sqrt(sampling**2 + 4 * adjustment * target**2)) / (2 * target**2)
    return np.where((target == 0) | np.isinf(later), np.inf, growth)
