"""The stratified jackknife, for many estimates at once, each of which is a function of sums over its units."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from webmcp_stats.stats.samples import Floats, Ints, divide


@dataclass(frozen=True)
class Jackknife:
    """Independent units, each of which belongs to one estimate and to one stratum of that estimate.

    `estimate` and `stratum` hold these two numbers for each unit, and `estimates` is the number of estimates. The two
    arms of an experiment are two strata, so a difference of their means gets Welch's interval.
    """

    estimate: Ints
    stratum: Ints
    estimates: int

    @cached_property
    def _stratum_size(self) -> Ints:
        return np.bincount(self.stratum)[self.stratum]

    def sums(self, values: Floats) -> Floats:
        """Each estimate's sum of a value that is given for each unit."""
        return np.bincount(self.estimate, values, self.estimates).astype(float)

    def sums_without_each(self, values: Floats) -> Floats:
        """For each unit, its estimate's sum when the unit is replaced by the mean of the others in its stratum."""
        mean_of_others = divide(self._stratum_sums(values) - values, self._stratum_size - 1)
        return self.sums(values)[self.estimate] - values + mean_of_others

    def errors(self, replicates: Floats) -> tuple[Floats, Floats]:
        """Each estimate's standard error and Satterthwaite's degrees of freedom, from its value without each unit.

        Both are NaN if one of the estimate's strata has a single unit.
        """
        size = self._stratum_size
        shares = (replicates - self._stratum_sums(replicates) / size) ** 2 * (size - 1) / size
        variance = np.where(np.bincount(self.estimate, minlength=self.estimates) > 0, self.sums(shares), np.nan)
        freedom = divide(variance**2, self.sums(divide(shares * self._stratum_sums(shares), size - 1)))
        return np.sqrt(variance), np.where(variance == 0, 1, freedom)

    def _stratum_sums(self, values: Floats) -> Floats:
        return np.bincount(self.stratum, values)[self.stratum].astype(float)
