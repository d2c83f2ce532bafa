"""Means and their standard errors, where values come in independent groups: the runs of a task, or a site's tasks."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from webmcp_stats.stats.samples import Floats, Ints, divide, segment_sums, starts_of_groups


@dataclass(frozen=True)
class Units:
    """How an array of values divides into independent units, and the units into cells.

    The values of a unit are adjacent, and so are the units of a cell. `members` gives the number of values in each
    unit, and `counts` the number of units in each cell. Standard errors come from the jackknife, which leaves out one
    unit at a time. If each value is its own unit, the result is the usual standard error of a mean.

    `weights`, if given, has a positive weight for each value. The weights average 1 in each cell.
    """

    members: Ints
    counts: Ints
    weights: Floats | None = None

    @classmethod
    def one_per_value(cls, sizes: Ints) -> "Units":
        return cls(np.ones(sizes.sum(), np.intp), sizes)

    @classmethod
    def from_labels(cls, cell: Ints, label: Ints, cells: int) -> "Units":
        """Group the values by their cell and their unit's label. The values must be sorted by both."""
        starts = starts_of_groups(cell, label)
        return cls(np.diff(starts, append=len(cell)), np.bincount(cell[starts], minlength=cells))

    def weighted(self, weights: Floats | None) -> "Units":
        """The same units with these weights, which may have any scale."""
        if weights is None:
            return self
        average = divide(segment_sums(weights, self.sizes), self.sizes)
        return Units(self.members, self.counts, weights / np.repeat(average, self.sizes))

    @cached_property
    def masses(self) -> Floats | Ints:
        """The total weight of each unit."""
        return self.members if self.weights is None else segment_sums(self.weights, self.members)

    @cached_property
    def effective_sizes(self) -> Floats | Ints:
        """How many values of equal weight would give each cell's mean the same precision (Kish 1965)."""
        if self.weights is None:
            return self.sizes
        return np.nan_to_num(divide(self.sizes**2, segment_sums(self.weights**2, self.sizes)))

    @cached_property
    def sizes(self) -> Ints:
        """How many values each cell has."""
        return segment_sums(self.members, self.counts).astype(np.intp)

    @cached_property
    def freedom(self) -> Floats:
        """The degrees of freedom of each cell's variance. With units of equal size, this is their number minus 1.

        Large units dominate the variance, so unequal units have fewer. The figure is Satterthwaite's tr(B)² / tr(B²)
        for unit means of equal variance, where B = AAᵀ and A maps the unit means to their influences.
        """
        if self.weights is None and len(self.members) == self.sizes.sum():
            return np.subtract(self.counts, 1, dtype=np.float64)

        def total(of_units: Floats) -> Floats:
            return segment_sums(of_units, self.counts)

        # B[g, h] = sqrt(weight[g] * weight[h]) * ((g == h) + offset[g] + offset[h]), so the traces need no matrix.
        share = self.masses / np.repeat(self.sizes, self.counts)
        weight, offset = (self.masses / self._weight_left) ** 2, np.repeat(total(share**2), self.counts) / 2 - share
        trace = total(weight * (1 + 2 * offset))
        trace_of_square = (
            total(weight**2 * (1 + 4 * offset))
            + 2 * total(weight) * total(weight * offset**2)
            + 2 * total(weight * offset) ** 2
        )
        # Rounding error must not move the result outside its exact bounds.
        return np.minimum(np.fmax(divide(trace**2, trace_of_square), 1), self.counts - 1)

    def totals(self, values: Floats) -> Floats:
        """Each unit's weighted sum."""
        values = self._times_weights(values)
        return values if len(values) == len(self.members) else segment_sums(values, self.members)

    def mean(self, values: Floats) -> Floats:
        """Each cell's weighted mean."""
        return divide(segment_sums(self._times_weights(values), self.sizes), self.sizes)

    def _times_weights(self, values: Floats) -> Floats:
        return values if self.weights is None else values * self.weights

    def influence(self, values: Floats) -> Floats:
        """How far each cell's mean falls when each of its units is left out."""
        excess = self.totals(values) - self.masses * np.repeat(self.mean(values), self.counts)
        return excess / self._weight_left

    @cached_property
    def _weight_left(self) -> Floats:
        left = np.repeat(self.sizes, self.counts) - self.masses
        return np.where(left > 0, left, 1.0)

    def covariance(self, influence: Floats, other_influence: Floats) -> Floats:
        """The covariance of the two means that have these influences, or NaN for a cell with fewer than two units."""
        products = segment_sums(influence * other_influence, self.counts)
        return np.where(self.counts > 1, products * divide(self.counts - 1, self.counts), np.nan)

    def variance(self, values: Floats) -> Floats:
        """The squared standard error of each cell's mean."""
        influence = self.influence(values)
        return self.covariance(influence, influence)


def critical_t(freedom: Floats | Ints, confidence: float) -> Floats:
    """The two-sided critical value of Student's t, or NaN where there are no degrees of freedom."""
    from scipy.special import stdtrit

    distinct, position = np.unique(freedom, return_inverse=True)
    critical: Floats = stdtrit(distinct, (1 + confidence) / 2)[position]
    return critical
