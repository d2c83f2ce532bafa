"""Fit a straight line or a logistic curve to one cell, with standard errors that take the task as the unit."""

import warnings
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from webmcp_stats.stats.effects import Estimates, student_tails, without_rounding
from webmcp_stats.stats.intervals import Interval, range_level
from webmcp_stats.stats.samples import Floats, Ints, divide
from webmcp_stats.stats.tasks import number_units
from webmcp_stats.stats.units import critical_t

Obstacle: TypeAlias = Literal["no runs", "one x", "never", "always", "separated"]

# Leaving out a unit must keep at least this share of the determinant of the information matrix.
_SINGULAR = 1e-10
_BINS = 8
_MOST_UNBINNED = 12


class Points(NamedTuple):
    """The runs of a cell. `unit` numbers the independent units, and `weight` must be positive."""

    x: Floats
    y: Floats
    weight: Floats
    unit: Ints

    def obstacle(self, is_logistic: bool) -> Obstacle | None:
        """The reason why no finite line fits these points, if there is one."""
        if not len(self.x):
            return "no runs"
        if self.x.min() == self.x.max():
            return "one x"
        if not is_logistic:
            return None
        ones, zeros = self.x[self.y == 1], self.x[self.y == 0]
        if not len(ones) or not len(zeros):
            return "always" if len(ones) else "never"
        return "separated" if ones.max() <= zeros.min() or zeros.max() <= ones.min() else None

    def merged(self) -> tuple["Points", Ints]:
        """Replace the runs that share a unit and an x by their weighted mean, which gives the same fit faster.

        Also returns each run's point.
        """
        distinct, position = np.unique(self.x, return_inverse=True)
        point, unit = number_units(self.unit, position)
        x, weight = np.empty(len(unit)), np.bincount(point, self.weight).astype(float)
        x[point] = distinct[position]
        mean = np.clip(np.bincount(point, self.weight * self.y) / weight, self.y.min(), self.y.max())
        return Points(x, mean, weight, np.unique(unit, return_inverse=True)[1]), point

    def binned(self) -> tuple[Floats, Floats, Floats]:
        """The weighted means of x and y in bins of equal width, or at each x if there are few, and each bin's share."""
        distinct, number = np.unique(self.x, return_inverse=True)
        if len(distinct) > _MOST_UNBINNED:
            edges = np.linspace(distinct[0], distinct[-1], _BINS + 1)[1:-1]
            number = np.unique(np.digitize(self.x, edges), return_inverse=True)[1]
        weight, x, y = (np.bincount(number, self.weight * each).astype(float) for each in (1, self.x, self.y))
        return x / weight, y / weight, weight / self.weight.sum()


class FittedLine(NamedTuple):
    """The line `level + slope * (x - center)`, with the variances and the covariance of its two coefficients.

    `freedom` is the degrees of freedom of the slope's variance, and `units` is the number of independent units.
    """

    center: float = np.nan
    level: float = np.nan
    slope: float = np.nan
    level_variance: float = np.nan
    slope_variance: float = np.nan
    covariance: float = np.nan
    freedom: float = np.nan
    units: float = 0


def fit_line(runs: Points, is_logistic: bool) -> FittedLine:
    """Fit by weighted least squares, or by weighted maximum likelihood on the log-odds. There must be no obstacle.

    The covariance is the one-step jackknife over the units, also known as CR3. The usual sandwich estimate is too small
    when a few tasks at the ends of the range carry the slope. Those tasks also lower the degrees of freedom, which
    are the effective number of units of Carter, Schnepel and Steigerwald (2017).
    """
    from statsmodels.genmod.families import Binomial, Gaussian
    from statsmodels.genmod.generalized_linear_model import GLM

    points, point_of_run = runs.merged()
    weight, units = points.weight / points.weight.mean(), int(points.unit.max()) + 1
    center = float(np.average(points.x, weights=weight))
    spread = float(np.abs(points.x - center).max())
    x = (points.x - center) / spread
    family = Binomial() if is_logistic else Gaussian()
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):  # statsmodels warns of an exact fit
        model = GLM(points.y, np.column_stack([np.ones(len(x)), x]), family, var_weights=weight, hasconst=True)
        level, slope = model.fit(scale=1.0, tol=1e-10, wls_method="qr").params
    fitted = family.fitted(level + slope * x)
    line = FittedLine(center, level, slope / spread, units=units)

    def by_unit(values: Floats) -> Floats:
        return np.bincount(points.unit, values).astype(float)

    residual, curvature = weight * (points.y - fitted), weight * family.variance(fitted)
    on_level, on_slope = by_unit(residual), by_unit(residual * x)
    own = np.array([by_unit(curvature * x**power) for power in range(3)])
    whole = own.sum(axis=1)
    count, total, squares = whole[:, None] - own
    determinant = count * squares - total**2
    if units < 3 or determinant.min() <= _SINGULAR * (whole[0] * whole[2] - whole[1] ** 2):
        return line
    if is_logistic and min(np.count_nonzero(by_unit(share)) for share in (points.y, 1 - points.y)) < 2:
        return line  # without its one failing or passing unit, the cell has no fit
    shifts = np.array([squares * on_level - total * on_slope, count * on_slope - total * on_level]) / determinant
    covariance = shifts @ shifts.T * (units - 1) / units
    if is_logistic:
        # A few failures that happen to lie close together leave small residuals, but say little about the slope. So the
        # variance is at least the binomial variance, which independent runs would have.
        squared_weight = np.bincount(point_of_run, (runs.weight / points.weight.mean()) ** 2)
        effects = np.linalg.solve([whole[:2], whole[1:]], [np.ones(len(x)), x])
        binomial = (effects * squared_weight * family.variance(fitted)) @ effects.T
        covariance = binomial if binomial[1, 1] > covariance[1, 1] else covariance
    slope, variance = without_rounding(slope, covariance[1, 1], float(np.abs(points.y).max()))

    leverage = weight * np.sqrt(family.variance(fitted)) * (x - whole[1] / whole[0])
    shares = by_unit(leverage**2)
    return line._replace(
        slope=float(slope) / spread,
        level_variance=covariance[0, 0],
        slope_variance=float(variance) / spread**2,
        covariance=covariance[0, 1] / spread,
        freedom=min(shares.sum() ** 2 / (shares**2).sum(), units - 2),
    )


class Trends(NamedTuple):
    """The inferences from a line in each cell. `zero` is the x at which the line crosses 0."""

    intercept: Floats
    slope: Floats
    slope_ends: Interval
    p: Floats
    zero: Floats
    zero_ends: Interval

    @classmethod
    def of(cls, lines: list[FittedLine], confidence: float) -> "Trends":
        """The slope gets Student's interval, and the crossing Fieller's, which is unbounded if the slope could be 0."""
        center, level, slope, level_variance, variance, covariance, freedom, units = np.reshape(lines, (-1, 8)).T
        critical, units = critical_t(freedom, confidence), units.astype(np.intp)
        reach = critical * np.sqrt(variance)
        # An exact fit makes t infinite. As for a paired difference, the sign test over the units then takes its place.
        reach = np.where((variance == 0) & (slope != 0) & (range_level(units) < confidence), np.inf, reach)
        sign = -np.sign(slope)
        ratio = Estimates(slope, sign * level, variance, level_variance, sign * covariance)
        ends = ratio.linear_intervals(critical)[1].replaced(np.abs(slope) <= reach, (-np.inf, np.inf))
        return cls(
            level - slope * center,
            slope,
            Interval(slope - reach, slope + reach),
            student_tails(slope, variance, freedom, units).p("two-sided"),
            center - divide(level, slope),
            Interval(center + ends.low, center + ends.high),
        )
