"""Fit a metric against a number or a date, such as a task's length or a model's release."""

import datetime
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from webmcp_stats.errors import DataError, OptionError, check_choice
from webmcp_stats.render.result import declared
from webmcp_stats.results.cells import Notes, ResultColumns, cell_codes, describe_kinds, result_table
from webmcp_stats.results.declaration import Analysis, Field, Finding, Formatter, ResultRow
from webmcp_stats.results.estimate_fields import CLUSTER, WEIGHTS
from webmcp_stats.results.inclusion import Include
from webmcp_stats.results.inputs import Data, Default, Names, column_names, numbers, take
from webmcp_stats.results.metadata import key_columns, subject, with_interval
from webmcp_stats.results.option_checks import check_fraction
from webmcp_stats.results.rounding import MISSING, Labels, p_value, quantity, signed_quantity
from webmcp_stats.results.runs import Measured, Runs, note_few_units, note_zeros
from webmcp_stats.results.sentences import MOST_NAMED, metric_name, shared_methods
from webmcp_stats.results.shared_fields import constant, signed_percent
from webmcp_stats.results.telling_keys import short_row_names
from webmcp_stats.stats.arms import combined
from webmcp_stats.stats.regression import FittedLine, Points, Trends, fit_line
from webmcp_stats.stats.samples import Bools, Floats, Ints
from webmcp_stats.stats.tasks import number_units
from webmcp_stats.stats.zeros import LogScale
from webmcp_stats.wording import counted, counted_were, listed, some_of

_BY = Default(("condition", "model"))
_EPOCH, _YEAR = pd.Timestamp("1970-01-01", tz="UTC"), pd.Timedelta(days=365.2425)
_STEPS = {"linear": "unit", "log": "doubling", "date": "year"}


@declared
def trend(
    data: Data,
    x: str,
    metric: str = "passed",
    *,
    log: bool = False,
    by: Names = _BY,
    weights: str | None = None,
    include: Include = "completed",
    cluster: str | None = None,
    confidence: float = 0.95,
) -> pd.DataFrame:
    """Fit a metric against a number or a date, such as a task's length, the count of tools or a model's release.

    A rate gets a logistic curve, and the x at which half of the runs pass. Against the logarithm of a task's length,
    that is METR's time horizon. Spending gets a straight line on the log scale. Tasks weigh equally, and they are the
    units of the standard errors. A trend is an association: tasks that differ in x may differ in other ways too.

    Parameters
    ----------
    data : Dataset or DataFrame
        The runs.
    x : str
        A column of numbers or dates. Dates may be text such as "2025-03-14".
    metric : str
        Any numeric or true/false column. `score`, and a metric with negative values or many zeros, gets a straight
        line on its own scale.
    log : bool
        Fit against the logarithm of x, so that the slope is per doubling of x.
    by : str or list of str
        The columns that make a cell. The default leaves out the condition or the model if most of its values have
        a single x, as each model has one release date.
    weights : str, optional
        A numeric column weighs the runs. A text column gives each of its groups the same weight.
    include : {"completed", "passed", "all"}
        Which runs count. "completed" leaves out only infrastructure errors.
    cluster : str, optional
        A column that groups related tasks, such as their family. The group is then the unit. If x is a property of
        the model, use cluster="model" to draw conclusions about other models.
    confidence : float
        The level of the intervals.

    Returns
    -------
    DataFrame
        A row for each cell. The `slope` is in log-odds for a rate, and in natural logarithms for spending. It is per
        unit of x, per doubling with `log`, and per year for a date. `change` is the same step as a relative change in
        the odds or in the spending, and `p` tests for a slope of 0. For a rate, `x_at_half` is where the curve crosses
        50%. Each estimate has `_low` and `_high`.

        `intercept` completes the fitted line, and `x_min` and `x_max` give the range of the data. Dates are stored as
        decimal years, such as 2025.2, and are printed as dates. A cell that cannot be fitted, such as a model that
        never passes, has no estimates and a note.

    References
    ----------
    .. [1] Kwa and others (2025). Measuring AI ability to complete long tasks. arXiv:2503.14499.
    .. [2] MacKinnon, Nielsen and Webb (2023). Fast and reliable jackknife and bootstrap methods for
       cluster-robust inference. Journal of Applied Econometrics 38, 671-694.
    .. [3] Carter, Schnepel and Steigerwald (2017). Asymptotic behavior of a t-test robust to cluster heterogeneity.
       Review of Economics and Statistics 99, 698-709.
    .. [4] Fieller (1954). Some problems in interval estimation. Journal of the Royal Statistical Society B 16,
       175-185.

    Examples
    --------
    >>> import webmcp_stats as ws
    >>> result = ws.trend(ws.example("windtunnel"), "model_turns", "tokens", log=True, by="condition")
    >>> result[["condition", "change", "change_low", "change_high"]].round(1).head(2)
       condition  change  change_low  change_high
    0  cu-claude     1.5         1.5          1.5
    1  cu-openai     1.8         1.7          1.9
    """
    check_fraction("confidence", confidence, 0.95)
    cells = TrendCells.read(data, x, metric, log, by, weights, include, cluster)
    runs, notes, is_rate = cells.runs, cells.measured.notes, cells.measured.is_binary
    obstacles = np.array([points.obstacle(is_rate) for points in cells.points], object)
    lines = [
        FittedLine() if why else fit_line(points, is_rate) for points, why in zip(cells.points, obstacles, strict=True)
    ]
    trends = Trends.of(lines, confidence)
    ranges = np.reshape(
        [(each.x.min(), each.x.max()) if len(each.x) else (np.nan,) * 2 for each in cells.points], (-1, 2)
    )
    tasks = runs.count_distinct(runs.task, cells.kept)

    columns: ResultColumns = {"metric": metric, "x": x, "x_scale": cells.x_scale, "include": include}
    columns |= {"clustered_by": cluster or np.nan} | ({} if weights is None else {"weighted_by": weights})
    columns |= {"statistic": cells.statistic, "n": runs.cells.tally(cells.kept), "tasks": tasks}
    columns |= {"n_excluded": runs.cells.tally(~cells.kept), "intercept": trends.intercept, "p": trends.p}
    with np.errstate(over="ignore"):
        in_units = np.exp2 if log else np.asarray
        columns |= {"x_min": in_units(ranges[:, 0]), "x_max": in_units(ranges[:, 1])}
        slopes, zeros = (trends.slope, *trends.slope_ends), (trends.zero, *trends.zero_ends)
        for end, slope, zero in zip(("", "_low", "_high"), slopes, zeros, strict=True):
            columns[f"slope{end}"] = slope
            columns[f"change{end}"] = np.where(cells.statistic == "mean", np.nan, np.expm1(slope))
            columns[f"x_at_half{end}"] = np.where(is_rate & ~np.isnan(trends.zero), in_units(zero), np.nan)

    _note_fits(notes, cells, columns, obstacles, np.array([line.units for line in lines], np.intp))
    describe = partial(_describe_method, cluster, weights)
    columns["method"] = describe_kinds(describe, cells.statistic, tasks != 1)
    return result_table(runs.cells.keys, columns | {"notes": notes.column})


class TrendCells(NamedTuple):
    """The points of each cell, on the scales of its fit. `kept` marks the runs that count."""

    runs: Runs
    measured: Measured
    kept: Bools
    x_scale: str
    statistic: NDArray[np.object_]
    points: list[Points]

    @classmethod
    def read(
        cls,
        data: Data,
        x: str,
        metric: str,
        log: bool,
        by: Names,
        weights: str | None,
        include: Include,
        cluster: str | None,
    ) -> "TrendCells":
        check_choice("`x` column", x, column_names(data))
        if not isinstance(metric, str) or metric == x:
            raise OptionError(f"metric must name one column other than x, such as 'passed', not {metric!r}.")
        if metric == "passed" and include == "passed":
            raise OptionError("Passing runs always pass. For a trend in the pass rate, use include='completed'.")
        by = _without_determinants(by, data, x) if isinstance(by, Default) else by
        runs = Runs.read(data, by, [x, metric], cluster=cluster, weights=weights)
        measured, (position, x_scale) = runs.measure(metric, include), _read_x(runs.frame, x, log)
        kept = measured.kept & ~np.isnan(position)
        lacking = runs.cells.tally(measured.kept & ~kept)
        measured.notes.add_each(lacking > 0, lambda n: f"{counted_were(n, 'run')} excluded ({x} unknown)", lacking)
        if log and (position[kept] <= 0).any():
            raise DataError(
                f"Column {x!r} is 0 or less in {counted((position[kept] <= 0).sum(), 'run')}, and such values have no "
                "logarithm. Leave out `log`, or select the other runs."
            )
        labels, values = runs.labels.only(kept), measured.values[kept]
        position = np.log2(position[kept]) if log else position[kept]

        statistic = np.full(runs.cells.size, "rate" if measured.is_binary else "mean", object)
        if measured.takes_logs:
            scale = LogScale.of(values, labels, np.zeros_like(labels.cell), runs.cells.size)
            statistic[scale.is_possible] = "geometric mean"
            note_zeros(measured.notes, statistic, values, labels.cell)
            values = np.log(scale.values, out=values.copy(), where=scale.is_possible[labels.cell])

        given = runs.weights(kept)
        weight = _equal_task_weights(labels.cell, labels.task, position) if given is None else given[kept]
        is_one_task = runs.count_distinct(runs.task, kept)[labels.cell] == 1
        unit = np.where(is_one_task, np.arange(len(values)), labels.unit)
        rows = np.split(np.argsort(labels.cell, kind="stable"), np.cumsum(runs.cells.tally(kept)))[:-1]
        points = [Points(position[each], values[each], weight[each], unit[each]) for each in rows]
        return cls(runs, measured, kept, x_scale, statistic, points)


def _without_determinants(by: Default, data: Data, x: str) -> Default:
    """Drop a column if most of its values have a single x, since the cells of those values could not be fitted."""
    frame = take(data, [*by, x]).dropna(subset=x)

    def determines_x(name: str) -> bool:
        values_of_x = np.bincount(number_units(cell_codes(frame, [name]), cell_codes(frame, [x]))[1])
        return len(values_of_x) > 1 and bool(np.mean(values_of_x == 1) > 0.5)

    return Default(name for name in by if name in frame and not determines_x(name))


def _read_x(frame: pd.DataFrame, x: str, log: bool) -> tuple[Floats, str]:
    """The column as floats, with dates as decimal years, and the name of its scale."""
    column = frame[x]
    if column.isna().all():
        raise DataError(f"No run has a value for {x}. Name another column as `x`.")
    first = column[column.first_valid_index()]
    if not isinstance(first, str | datetime.date):
        return numbers(frame, x), "log" if log else "linear"
    codes, distinct = pd.factorize(column)
    texts = pd.Series(distinct.astype(str))
    dates = pd.to_datetime(texts.where(texts.str.match(r"\d{4}-\d")), format="ISO8601", utc=True, errors="coerce")
    if dates.isna().any():
        raise DataError(
            f"Column {x!r} holds {texts[dates.isna()].iloc[0]!r}, but x must be a column of numbers, or of dates such "
            "as 2025-03-14. To compare groups that have names, use `compare` or `interaction`."
        )
    if log:
        raise OptionError(f"Column {x!r} holds dates, which have no logarithm. Leave out `log`.")
    return np.append(decimal_years(dates), np.nan)[codes], "date"


def decimal_years(dates: "pd.Series[pd.Timestamp]") -> Floats:
    return np.asarray(1970 + (dates - _EPOCH) / _YEAR, np.float64)


def date_of(year: float) -> str:
    """Write a decimal year as a date, such as "2025-03-14"."""
    if pd.isna(year):
        return MISSING
    if not 1 < year < 9999:
        return "the distant future" if year > 1 else "the distant past"
    days = (year - 1970) * (_YEAR / pd.Timedelta(days=1)) + 1e-6  # rounding error must not turn midnight into 23:59
    return (datetime.date(1970, 1, 1) + datetime.timedelta(days=days // 1)).isoformat()


def _equal_task_weights(cell: Ints, task: Ints, x: Floats) -> Floats:
    """Weigh tasks equally, and within a task each x, so that uneven repeats cannot create a trend."""
    task = number_units(cell, task)[0]
    point, task_of_point = number_units(task, np.unique(x, return_inverse=True)[1])
    return 1 / (np.bincount(point)[point] * np.bincount(task_of_point)[task])


def _note_fits(notes: Notes, cells: TrendCells, columns: ResultColumns, obstacles: NDArray[Any], units: Ints) -> None:
    runs, x, metric = cells.runs, columns["x"], columns["metric"]
    outcome = "passed" if metric == "passed" else f"has {metric} true"
    reasons = {
        "no runs": "no run has the values that are needed",
        "one x": f"every run has the same value of {x}",
        "never": f"no run {outcome}",
        "always": f"every run {outcome}",
        "separated": f"one value of {x} separates the two outcomes perfectly, so the slope is infinite",
    }
    for obstacle, reason in reasons.items():
        notes.add(obstacles == obstacle, f"no trend was fitted, because {reason}")
    unit = runs.cluster or "task"
    is_untested = ~np.isnan(columns["slope"]) & np.isnan(columns["p"])
    notes.add(is_untested & (units < 3), f"there is no interval or p, because there are fewer than three {unit}s")
    notes.add(is_untested & (units >= 3), f"there is no interval or p, because the slope depends on a single {unit}")
    note_few_units(notes, units * (columns["tasks"] > 1) * ~is_untested, runs.cluster)
    is_outside = (columns["x_at_half"] < columns["x_min"]) | (columns["x_at_half"] > columns["x_max"])
    notes.add(
        is_outside, f"the curve crosses 50% outside the observed range of {x}, so that is an extrapolation (x_at_half)"
    )
    if cells.measured.takes_logs:
        capped = runs.cells.tally(runs.is_limited & cells.kept)
        notes.add_each(
            capped > 0, lambda n: f"a cap stopped {counted(n, 'run')}, which would otherwise have spent more", capped
        )
    if runs.mixed and runs.cluster not in runs.mixed:
        _note_pooling(notes, cells, max(runs.mixed, key=lambda name: runs.mixed[name].max()), columns["tasks"])


def _note_pooling(notes: Notes, cells: TrendCells, name: str, tasks: Ints) -> None:
    """Say which cells pool several conditions or models, and whether those ran the same tasks."""
    runs, codes = cells.runs, cells.runs.mixed[name]
    pooled = runs.count_distinct(codes, cells.kept)
    text = f"the fit pools {{}} {name}s, and its interval describes those {name}s on other tasks, not other {name}s"
    notes.add_each(pooled > 1, text.format, pooled)
    is_incomplete = runs.count_distinct(combined(runs.task, codes), cells.kept) < pooled * tasks
    notes.add(is_incomplete, f"the {name}s did not all run the same tasks, which can bias the trend")


def _describe_method(cluster: str | None, weights: str | None, statistic: str, is_pooled: bool) -> str:
    model = {"rate": "logistic", "geometric mean": "log-linear", "mean": "linear"}[statistic]
    unit = (cluster or "task") if is_pooled else "run"
    fieller = "; x_at_half: Fieller's interval" * (statistic == "rate")
    weighted = "" if weights is None else f" weighted by {weights}"
    return f"{model} regression{weighted}, with jackknife standard errors and the {unit} as the unit{fieller}"


def _x_format(row: ResultRow) -> Formatter:
    return date_of if row.get("x_scale") == "date" else quantity


def _per_step(name: str, result: pd.DataFrame, _labels: Labels) -> str:
    step = _STEPS.get(constant(result, "x_scale"))
    return f"{name} per {step}" if step else name


def _half_heading(result: pd.DataFrame, labels: Labels) -> str:
    return "x at 50%" if (x := constant(result, "x")) is None else f"{metric_name(x, labels)} at 50%"


def _table(result: pd.DataFrame) -> list[str]:
    is_spending = constant(result, "statistic") == "geometric mean"
    return ["tasks", "n", "change" if is_spending else "slope", "x_at_half", "p"]


def _caption(result: pd.DataFrame, labels: Labels) -> str:
    metric, x = constant(result, "metric"), constant(result, "x")
    what = "Trends" if metric is None else f"The trend in {metric_name(metric, labels)}"
    against = "" if x is None else f" against {metric_name(x, labels)}"
    runs = subject(result.drop(columns="metric", errors="ignore"), labels)
    return ", ".join(filter(None, [what + against, runs]))


def _findings(result: pd.DataFrame, labels: Labels) -> Iterator[Finding]:
    named = result.assign(_name=short_row_names(result, labels) if key_columns(result) else "")
    for _, rows in named.dropna(subset="slope").groupby(["metric", "x", "x_scale", "statistic"], sort=False):
        if np.isfinite(rows["x_at_half_high"] - rows["x_at_half_low"]).any():
            yield _describe_halves(rows, labels)
        yield _describe_slopes(rows, labels)
    if len(unfitted := named[named["slope"].isna()]):
        names = f" for {some_of(unfitted['_name'].tolist())}" if key_columns(result) else ""
        yield Finding(f"No trend could be fitted{names}. The notes of the table say why.", unfitted.index.tolist())


def _each_or_range(rows: pd.DataFrame, column: str) -> str:
    """Every row's estimate, or with many rows the last and the first, as in "from 1 for a to 5 for b"."""
    shown = range(len(rows)) if len(rows) <= MOST_NAMED else (len(rows) - 1, 0)
    parts = [" for ".join(filter(None, [with_interval(rows, at, column), rows["_name"].iloc[at]])) for at in shown]
    return listed(parts) if len(rows) <= MOST_NAMED else f"from {parts[0]} to {parts[1]}"


def _describe_slopes(rows: pd.DataFrame, labels: Labels) -> Finding:
    first = rows.iloc[0]
    x, metric = metric_name(first["x"], labels), metric_name(first["metric"], labels)
    step = {"linear": f"increase of 1 in {x}", "log": f"doubling of {x}", "date": f"additional year in {x}"}[
        first["x_scale"]
    ]
    if first["statistic"] == "rate":
        metric = "the odds of passing" if first["metric"] == "passed" else f"the odds of {metric}"
    column = "slope" if first["statistic"] == "mean" else "change"
    rows = rows.sort_values(column, ascending=False, kind="stable")
    verb = "was" if len(rows) <= MOST_NAMED else "ranged"
    text = f"With each {step}, the change in {metric} {verb} {_each_or_range(rows, column)}."
    if len(unclear := rows[rows["p"] > 1 - rows["confidence"]]):
        names = "" if len(rows) == 1 else f" for {some_of(unclear['_name'].tolist(), 3)}"
        text += f" The trend is not statistically significant{names}."
    return Finding(text, rows.index.tolist(), [column, "p"])


def _describe_halves(fitted: pd.DataFrame, labels: Labels) -> Finding:
    """Give the points at 50% that have a bounded interval, from the highest down."""
    is_bounded = np.isfinite(fitted["x_at_half_high"] - fitted["x_at_half_low"])
    rows = fitted[is_bounded].sort_values("x_at_half", ascending=False, kind="stable")
    x, verb = metric_name(rows["x"].iloc[0], labels), "was" if len(rows) <= MOST_NAMED else "ranged"
    text = f"The value of {x} at which the fitted rate is 50% {verb} {_each_or_range(rows, 'x_at_half')}."
    if not is_bounded.all():
        text += f" The data do not determine that value for {some_of(fitted.loc[~is_bounded, '_name'].tolist(), 3)}."
    if len(outside := rows[(rows["x_at_half"] < rows["x_min"]) | (rows["x_at_half"] > rows["x_max"])]):
        names = "" if len(rows) == 1 else f" for {some_of(outside['_name'].tolist(), 3)}"
        text += f" This is an extrapolation beyond the data{names}."
    return Finding(text, rows.index.tolist(), ["x_at_half"])


def _methods(result: pd.DataFrame) -> Iterator[str]:
    models = {
        "rate": "Trends in rates were fitted by logistic regression, with Fieller's interval for the point at 50%.",
        "geometric mean": "Trends in spending were fitted by linear regression on its logarithm.",
        "mean": "Trends in a mean were fitted by linear regression.",
    }
    yield from (models[statistic] for statistic in result["statistic"].unique())
    if (result["tasks"] > 1).any():
        yield "The standard errors of a trend came from a jackknife over the tasks, with effective degrees of freedom."
    if (result["tasks"] == 1).any():
        yield "Within a single task, the runs were the units of a trend's standard errors."
    yield from shared_methods(result)


ANALYSIS = Analysis(
    title="Trends",
    statistic="rate",
    columns={
        "x": Field("Against", is_setting=True),
        "x_scale": Field("Scale", is_setting=True),
        "tasks": Field("Tasks"),
        "slope": Field(
            partial(_per_step, "Slope"),
            "For a rate, the slope is the change in the log-odds. A slope of −0.69 halves the odds at each step.",
            signed_quantity,
        ),
        "change": Field(
            partial(_per_step, "Change"),
            "The change is that of the geometric mean, or for a rate that of the odds, with each step in x.",
            signed_percent,
        ),
        "x_at_half": Field(
            _half_heading,
            "The value at 50% is where the fitted curve predicts a rate of one half.",
            format_by_row=_x_format,
        ),
        "p": Field(
            "p", "p is the chance of so steep a slope, or a steeper one, if there were really no trend.", p_value
        ),
        "intercept": Field("Intercept"),
        "x_min": Field("Smallest x", format_by_row=_x_format),
        "x_max": Field("Largest x", format_by_row=_x_format),
        **CLUSTER,
        **WEIGHTS,
    },
    table=_table,
    caption=_caption,
    findings=_findings,
    methods=_methods,
    figures=("trend",),
)
