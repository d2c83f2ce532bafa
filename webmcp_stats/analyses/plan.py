"""Say how many runs, or how many tasks, an experiment needs."""

from collections.abc import Iterator, Sequence
from numbers import Real
from typing import NamedTuple, get_args

import numpy as np
import pandas as pd

from webmcp_stats.analyses.comparisons.compare import BY
from webmcp_stats.errors import OptionError, check_choice, warn
from webmcp_stats.render.result import declared
from webmcp_stats.results.cells import Notes, ResultColumns, cell_codes, result_table
from webmcp_stats.results.declaration import Analysis, Field, Finding
from webmcp_stats.results.estimate_fields import SCOPE, has_any
from webmcp_stats.results.inclusion import Include
from webmcp_stats.results.inputs import Data, Names, has_values, take
from webmcp_stats.results.metadata import row_names, span, subject
from webmcp_stats.results.option_checks import check_fraction, check_scope, check_whole, whole_numbers
from webmcp_stats.results.pairing import Comparisons, Treatments
from webmcp_stats.results.rounding import Labels, level, percent
from webmcp_stats.results.runs import Measured, Runs, pooling_tasks
from webmcp_stats.results.sentences import MOST_FINDINGS, metric_name
from webmcp_stats.results.shared_fields import constant, signed_percent
from webmcp_stats.stats.arms import Arms, TaskValues
from webmcp_stats.stats.contrast import Scope
from webmcp_stats.stats.corrections import Correction, adjust, fewest_runs
from webmcp_stats.stats.fixed_tasks import Strata
from webmcp_stats.stats.noise import Noise
from webmcp_stats.stats.power import (
    MOST_RUNS,
    MOST_TASKS,
    Power,
    fixed_task_power,
    paired_power,
    rate_power,
    shift_power,
)
from webmcp_stats.stats.ranks import Alternative
from webmcp_stats.stats.samples import Bools, Floats, Ints, Samples, divide
from webmcp_stats.stats.units import Units
from webmcp_stats.stats.zeros import LogScale
from webmcp_stats.wording import counted, some_of


class Variances(NamedTuple):
    """For each cell, the mean of the tasks' differences, and their variance: `between + within / repeats`.

    `within` is NaN if the pilot repeats nothing, and `at_one_repeat` is then all that is known. One repeat
    of a task takes `runs_per_repeat` runs in each arm, one for each of its models. `pilot` describes the baseline's
    repeats, on the scale of the test.
    """

    difference: Floats
    between: Floats
    within: Floats
    at_one_repeat: Floats
    has_second_arm: Bools
    runs_per_repeat: Floats
    pilot: Strata

    def at(self, repeats: int) -> Floats:
        return np.where(
            np.isnan(self.within) & (repeats == 1), self.at_one_repeat, self.between + self.within / repeats
        )


class _Arm(NamedTuple):
    """One arm's task values. `noise` is what the runs' own spread adds to their variance, now and at one repeat."""

    values: Floats
    units: Units
    noise: Floats
    noise_at_one_repeat: Floats

    @classmethod
    def of(cls, tasks: TaskValues, is_logged: Bools) -> "_Arm":
        units, runs = (
            Units.one_per_value(tasks.units.sizes),
            tasks.runs.logs(where=is_logged[tasks.stratum_labels.cell]),
        )
        noise = Noise.of(tasks, runs)
        at_one_repeat = noise.of_a_run * units.mean(1 / tasks.strata)
        return cls(tasks.over_strata(runs.mean()), units, noise.of_a_run * noise.share, at_one_repeat)

    def spread(self, values: Floats) -> Floats:
        return self.units.variance(values) * self.units.sizes


def task_variances(
    pilot: Runs, measured: Measured, others: Comparisons | None, include: Include, change: float
) -> Variances:
    """Alone, the baseline shows what would follow if every task changed by the same fraction.

    Real treatments suit some tasks better than others. So where the data has other arms, each variance is the
    larger of that and the mean of theirs against the baseline.
    """
    cells, kept = pilot.cells, measured.kept
    labels, pairs = pilot.labels.only(kept), list(_pairs_of_arms(pilot, others, include))
    own_scale = LogScale.of(measured.values[kept], labels, np.zeros_like(labels.cell), cells.size)
    scales = [LogScale.of(arms.values, arms.labels, arms.is_treated.astype(np.intp), arms.cells) for _, arms in pairs]
    is_logged = own_scale.is_possible & measured.takes_logs
    for (cell, _), scale in zip(pairs, scales, strict=True):
        is_logged[cell[~scale.is_possible]] = False

    own_values = np.where(is_logged[labels.cell], own_scale.values, measured.values[kept])
    own_tasks = TaskValues.of(own_values, labels, cells.size)
    baseline = _Arm.of(own_tasks, is_logged)
    mean, factor = baseline.units.mean(baseline.values), np.where(is_logged, 1, 1 + change)
    of_tasks = np.maximum(baseline.spread(baseline.values) - np.nan_to_num(baseline.noise), 0)
    between, within = (factor - 1) ** 2 * of_tasks, (1 + factor**2) * baseline.noise_at_one_repeat
    if measured.is_binary:  # a rate's noise follows from the rate
        within = (1 + factor) * baseline.noise_at_one_repeat + np.maximum(-change * factor * (mean**2 + of_tasks), 0)

    totals, count = np.zeros((3, cells.size)), np.zeros(cells.size)
    for (cell, arms), scale in zip(pairs, scales, strict=True):
        values = np.where(is_logged[cell[arms.labels.cell]], scale.values, arms.values)
        old, new = (
            _Arm.of(TaskValues.of(values[rows], arms.labels.only(rows), arms.cells), is_logged[cell])
            for rows in (~arms.is_treated, arms.is_treated)
        )
        spread, is_seen = old.spread(new.values - old.values), old.units.sizes > 1
        seen = spread - old.noise - new.noise, old.noise_at_one_repeat + new.noise_at_one_repeat, spread
        totals += [np.bincount(cell[is_seen], each[is_seen], cells.size) for each in seen]
        count += np.bincount(cell[is_seen], minlength=cells.size)
    seen_between, seen_within, at_one_repeat = divide(totals, np.tile(count, (3, 1)))
    within = np.where(count > 0, np.maximum(within, seen_within), within)
    difference = np.where(is_logged, np.log1p(change), change * mean)
    models = baseline.units.mean(own_tasks.strata.astype(float))
    strata = Strata.of(own_tasks, own_tasks.runs.logs(where=is_logged[own_tasks.stratum_labels.cell]))
    return Variances(difference, np.fmax(between, seen_between), within, at_one_repeat, count > 0, models, strata)


def _pairs_of_arms(pilot: Runs, others: Comparisons | None, include: Include) -> Iterator[tuple[Ints, Arms]]:
    """The paired runs of the baseline and each other arm, with the pilot's cell for each of their cells."""
    for batch in others.batches(include) if others else []:
        arms, keys = batch.selected.arms, batch.selected.runs.cells.keys
        codes = cell_codes(pd.concat([pilot.cells.keys, keys], ignore_index=True), pilot.by)
        position = np.zeros(len(codes), np.intp)  # a cell that the pilot lacks has no paired task, so it is unused
        position[codes[: pilot.cells.size]] = np.arange(pilot.cells.size)
        yield position[codes[pilot.cells.size :]], arms.only(arms.is_shared(arms.labels.task))


_MOST_POWERS_SHOWN = 5
_POWER = "Power is the chance that an experiment detects the change, if the change is real."


def _write_power(power: float) -> str:
    return ">99.9%" if power > 0.9995 else percent(power)


def _power_heading(result: pd.DataFrame, _labels: Labels) -> str:
    if has_any(result, "repeats_needed"):
        return "Power with {} repeats"
    if not has_any(result, "repeats"):
        return "Power with {} runs"
    return "Power with {} runs or tasks" if result["repeats"].hasnans else "Power with {} tasks"


_COLUMNS = {
    "change": Field("Change", format=signed_percent, is_setting=True),
    "target_power": Field("Target power", format=level, is_setting=True),
    "n_pilot": Field("Pilot runs"),
    "tasks": Field("Pilot tasks"),
    "repeats": Field(
        "Repeats", "Repeats is the number of runs of each task with each model, in each arm.", names_row=True
    ),
    "power": Field("Power at the pilot's size", format=_write_power, footnote=_POWER),
    "tasks_needed": Field("Tasks needed"),
    "repeats_needed": Field(
        "Repeats needed", "The repeats needed are the runs of each task with each model, in each arm."
    ),
    "runs_needed": Field("Runs needed per arm"),
    "runs_floor": Field(
        "Minimum runs", footnote="With fewer runs per arm than the minimum, no result can be significant."
    ),
    "repeat_share": Field(
        "Run-to-run variance",
        format=percent,
        footnote="Run-to-run variance is the share of the total variance that lies between repeats of the same task. "
        "More repeats reduce only that share, whereas more tasks reduce all of it.",
    ),
    "power_at_{}": Field(_power_heading, format=_write_power, footnote=_POWER),
    **SCOPE,
}


def table(result: pd.DataFrame) -> list[str]:
    if has_any(result, "repeats"):
        return ["repeats", "tasks_needed", "runs_needed", "tasks", "power", "repeat_share"]
    sizes = [name for name in result.columns if str(name).startswith("power_at_")]
    shown = sorted(sizes, key=lambda name: int(name.rpartition("_")[2]))
    if len(shown) > _MOST_POWERS_SHOWN:
        shown = ["power_at_10", "power_at_30", "power_at_100"]
    if has_any(result, "repeats_needed"):
        return ["tasks", "n_pilot", "power", "repeats_needed", "runs_needed", *shown]
    return ["n_pilot", "power", "runs_needed", "runs_floor", *shown]


def caption(result: pd.DataFrame, labels: Labels) -> str:
    change, power = constant(result, "change"), constant(result, "target_power")
    aim = f" to detect a change of {signed_percent(change)} with {level(power)} power" if change and power else ""
    sizes = (
        "repeats" if has_any(result, "repeats_needed") else "tasks" if has_any(result, "repeats") else "runs per arm"
    )
    return f"{subject(result, labels)}: the number of {sizes} needed{aim}"


def findings(result: pd.DataFrame, labels: Labels) -> Iterator[Finding]:
    first = result.iloc[0]
    aim = (
        f"Detecting a change of {signed_percent(first['change'])} in the {metric_name(first['metric'], labels)} "
        f"with {level(first['target_power'])} power"
    )
    names, is_planned = pd.Series(row_names(result, labels), result.index), result["runs_needed"].notna()
    of_runs, of_tasks = (result[is_planned & rows] for rows in (result["repeats"].isna(), result["repeats"].notna()))
    if len(of_runs):
        most = names[of_runs.index].iloc[int(of_runs["runs_needed"].argmax())]
        needs = f"takes {span(of_runs['runs_needed'])} runs per arm"
        if "repeats_needed" in of_runs and of_runs["repeats_needed"].notna().all():
            needs = f"on these tasks takes {span(of_runs['repeats_needed'])} repeats, or {needs.removeprefix('takes ')}"
        hardest = f" The most runs are needed for {most}." if of_runs["runs_needed"].nunique() > 1 else ""
        yield Finding(f"{aim} {needs}.{hardest}", of_runs.index.tolist())
    for name, rows in list(of_tasks.groupby(names[of_tasks.index], sort=False))[: MOST_FINDINGS - 2]:
        where = "" if names.nunique() == 1 else f" in {name}"
        yield Finding(f"{aim}{where}, on tasks like these, takes {_tasks_or_repeats(rows)}", rows.index.tolist())
    if unplanned := [name for name in names.unique() if name not in set(names[is_planned])]:
        yield Finding(
            f"No sample size could be given for {some_of(unplanned)}. The notes say why.",
            names.index[names.isin(unplanned)].tolist(),
        )


def _tasks_or_repeats(rows: pd.DataFrame) -> str:
    ends = rows.loc[rows["repeats"].isin([rows["repeats"].min(), rows["repeats"].max()])]
    options = [
        f"{counted(row.tasks_needed, 'task')} with {counted(row.repeats, 'repeat')}" for row in ends.itertuples()
    ]
    share = rows["repeat_share"].iloc[0]
    advice = "so adding tasks helps more than adding repeats" if share < 0.5 else "so adding repeats also helps"
    noise = "" if pd.isna(share) else f" Noise between runs makes up {percent(share)} of the variance, {advice}."
    return f"{', or '.join(options)}.{noise}"


def methods(result: pd.DataFrame) -> Iterator[str]:
    if (result["tasks"] <= 1).any():
        yield "Power within one task was computed for the exact test, assuming that every run changes by one factor."
    if ((result["tasks"] > 1) & result["repeats"].isna()).any():
        yield "Power for a fixed suite of tasks was computed from the variance between the pilot's repeats."
    if result["repeats"].notna().any():
        yield "Power for the paired t test was computed from the pilot's variances between and within tasks."
    yield "Power was averaged over the uncertainty in the pilot's standard deviation or pass rate."
    if (result["correction"] != "none").any():
        yield "The correction for multiple tests assumed the worst case, in which only one change is real."


_SMALL_PILOT = 10
_RUNS = (3, 4, 5, 6, 8, 10, 15, 20, 30, 50, 100)
_TASKS = (*_RUNS, 200, 500, 1000)


class _Aim(NamedTuple):
    """What the experiment is to detect. `tail` is the one-sided p that a cell needs, after the correction."""

    change: float
    power: float
    tail: float
    sizes: Sequence[int]

    def powers(self, curve: Power, pilot_size: Ints, is_planned: Bools) -> tuple[ResultColumns, Floats]:
        """The columns of the power at the pilot's size and at each size asked for, and the size needed."""
        sizes = {"power": pilot_size} | {f"power_at_{size}": np.full_like(pilot_size, size) for size in self.sizes}
        columns = {name: np.where(is_planned, curve.at(size), np.nan) for name, size in sizes.items()}
        return columns, np.where(is_planned, curve.size_needed(self.power), np.nan)


@declared
def plan(
    data: Data,
    baseline: object = None,
    treatment: Treatments = None,
    *,
    change: float,
    metric: str = "tokens",
    on: str = "condition",
    by: Names = BY,
    include: Include = "completed",
    scope: Scope = "similar-tasks",
    alternative: Alternative = "two-sided",
    correction: Correction | None = None,
    alpha: float = 0.05,
    power: float = 0.8,
    runs: int | Sequence[int] | None = None,
    repeats: int | Sequence[int] = (1, 2, 3, 5, 10),
    seed: int = 0,
) -> pd.DataFrame:
    """From pilot runs, the power of `compare` to detect a change, and the runs or the tasks that each cell needs.

    A cell of one task gets the runs per arm. A cell of several gets the tasks at each number of repeats. The power
    allows for the uncertainty of a small pilot, so it is reached on average. A correction for multiple tests assumes
    the worst case, in which only that cell changes.

    Parameters
    ----------
    data : Dataset or DataFrame
        The pilot runs.
    baseline : optional
        The value of `on` whose runs are the pilot. Needed where there are several.
    treatment : optional
        For a cell of several tasks, the arms that show how much tasks differ in their change. By default, all others.
    change : float
        The change to detect, as a fraction: -0.1 is 10% less. For a true/false metric, of its rate.
    metric, on, by, include, scope, alternative, correction, alpha
        As they will be in `compare`. With scope="these-tasks", the plan gives the repeats needed.
    power : float
        The chance of detection to reach.
    runs : int or list of int, optional
        The runs per arm at which to give the power, by default from 3 to 100. For a cell of several tasks these are
        numbers of tasks, and the default goes on to 1,000. With scope="these-tasks" they are numbers of repeats.
    repeats : int or list of int
        For a cell of several tasks, the runs of each task in each arm. Each gives a row.
    seed : int
        The seed of the simulation.

    Returns
    -------
    DataFrame
        n_pilot, tasks, power (at the pilot's runs, or tasks), runs_needed (per arm) and a power_at_N for each of
        `runs`. A cell of one task has runs_floor, below which nothing can be significant. A cell of several has
        repeats, tasks_needed and repeat_share, the share of the variance at one repeat that more repeats can remove.
        With scope="these-tasks" it has repeats_needed instead.

    Warns
    -----
    ResultWarning
        If a cell of several tasks has no second arm, so that its plan is a best case.

    References
    ----------
    .. [1] O'Hagan, Stevens and Campbell (2005). Assurance in clinical trial design. Pharmaceutical Statistics 4,
       187-201.
    .. [2] Miller (2024). Adding error bars to evals: a statistical approach to language model evaluations.
       arXiv:2411.00640.

    Examples
    --------
    >>> import webmcp_stats as ws
    >>> result = ws.plan(ws.example(), "baseline", change=-0.1, correction="holm")
    >>> result["runs_needed"].tolist()
    [6, 6, 6, 47, 239, 240, 6, 6, 6]
    >>> result = ws.plan(ws.example("windtunnel"), "cu-openai", "wm-gpt", change=-0.2, by=[], repeats=[1, 3])
    >>> result["tasks_needed"].tolist()
    [179, 163]
    """
    correction = correction or "none"
    if not isinstance(metric, str):
        raise OptionError(f"plan takes one metric at a time, not {metric!r}.")
    _check_options(change, alternative, correction, alpha, power, seed)
    each_repeats = whole_numbers("repeats", repeats, MOST_RUNS)
    check_scope(scope)
    is_fixed = scope == "these-tasks"
    pilot = _read_pilot(data, baseline, metric, on, pooling_tasks(by) if is_fixed else by)
    measured, cells = pilot.measure(metric, include), pilot.cells
    samples = Samples.from_rows(measured.values[measured.kept], cells.codes[measured.kept], cells.size)
    tasks = pilot.count_distinct(pilot.task, measured.kept)
    pilot.note_mixing(measured.notes, measured.kept & (tasks == 1)[cells.codes])
    usual_sizes = _TASKS if (tasks > 1).any() and not is_fixed else _RUNS
    sizes = whole_numbers("runs", usual_sizes if runs is None else runs, MOST_RUNS)

    tests = max(1, int(np.count_nonzero(samples.sizes)))
    lone_effect = np.array([1e-30, *[1.0] * (tests - 1)])
    cell_alpha = alpha * lone_effect[0] / adjust(lone_effect, correction)[0]
    aim = _Aim(change, power, cell_alpha / (2 if alternative == "two-sided" else 1) * (1 + 1e-9), sizes)
    settings = {"metric": metric, "include": include, "change": change, "correction": correction, "target_power": power}
    settings |= {"scope": scope, "n_pilot": samples.sizes, "tasks": tasks}
    can_change = _note_impossible(samples, measured, change)

    tables = []
    if (tasks <= 1).any() or not cells.size:
        columns = _plan_runs(samples, measured, can_change & (tasks == 1), aim, seed)
        columns["runs_floor"] = fewest_runs(tests, correction, alpha, alternative)
        if is_fixed:
            columns["repeats_needed"] = columns["runs_needed"]
        tables.append(result_table(cells.keys, settings | columns)[tasks <= 1])
    if (tasks > 1).any():
        has_others = treatment is not None or (baseline is not None and take(data, [on])[on].nunique() > 1)
        others = Comparisons.read(data, baseline, treatment, [metric], on, pilot.by, None) if has_others else None
        variances = task_variances(pilot, measured, others, include, change)
        if is_fixed:
            plans = [_plan_repeats(variances, tasks, measured, can_change, aim)]
        else:
            if (~variances.has_second_arm & (tasks > 1)).any():
                warn(_ONE_ARM)
            plans = [_plan_tasks(variances, each, tasks, measured, can_change, aim) for each in each_repeats]
        tables += [result_table(cells.keys, settings | columns)[tasks > 1] for columns in plans]
    result = pd.concat(tables).sort_index(kind="stable").reset_index(drop=True)
    corrected = f" ({alpha:g} corrected for {tests:,} tests)" if correction != "none" and tests > 1 else ""
    result["method"] += (
        f". The significance level is {cell_alpha:.3g}{corrected}, and the power allows for the pilot's uncertainty"
    )
    counts = ("runs_needed", "runs_floor", "repeats", "tasks_needed", "repeats_needed")
    return result.astype({name: "Int64" for name in counts if name in result})


_ONE_ARM = (
    "The pilot has only one arm, so it cannot show how much the change varies between tasks, and the plan is a best "
    "case. For a realistic plan, also run a treatment on the same tasks."
)


def _note_impossible(samples: Samples, measured: Measured, change: float) -> Bools:
    """Mark the cells in which the change could happen, and say why it could not in the others."""
    is_past_one = measured.is_binary & (samples.mean() * (1 + change) > 1)
    measured.notes.add(is_past_one, "this change would raise the rate above 100%")
    measured.notes.add(samples.mean() == 0, "the pilot's mean is 0, so a relative change is undefined")
    can_change: Bools = ~is_past_one & (samples.mean() != 0)
    return can_change


def _plan_runs(samples: Samples, measured: Measured, can_change: Bools, aim: _Aim, seed: int) -> ResultColumns:
    is_planned, sd = can_change & (samples.sizes > 1), samples.sd()
    if measured.is_binary:
        curve = rate_power(samples.total(), samples.sizes, aim.change, aim.tail)
    else:
        is_logged = (samples.quantile(0) > 0) & measured.takes_logs
        shift = np.abs(np.where(is_logged, np.log1p(aim.change), aim.change * samples.mean()))
        spread = np.where(is_logged, samples.logs().sd(), sd * np.sqrt((1 + (1 + aim.change) ** 2) / 2))
        curve = shift_power(shift / np.maximum(spread, 1e-30), samples.sizes, aim.tail, seed)
    powers, needed = aim.powers(curve, samples.sizes, is_planned)

    notes = Notes.after(measured.notes.column)
    notes.add(samples.sizes < 2, "a pilot needs at least two runs")
    notes.add(is_planned & np.isnan(needed), f"more than {MOST_RUNS:,} runs per arm would be needed")
    notes.add((sd == 0) & (not measured.is_binary), "no variation observed, so this plan is a best case")
    notes.add((sd > 0) & (samples.sizes < _SMALL_PILOT), "the pilot has few runs, so this plan is only a rough guide")
    distinct = samples.total(np.diff(samples.values, prepend=np.nan) != 0)
    is_tied = (sd > 0) & (2 * distinct <= samples.sizes) & (not measured.is_binary)
    notes.add(is_tied, "the pilot has many tied values, so this plan is only a rough guide")
    test = "Fisher's exact test" if measured.is_binary else f"the Mann-Whitney test, simulated with seed {seed}"
    unused = dict.fromkeys(("repeats", "tasks_needed", "repeat_share"), np.nan)
    return {"runs_needed": needed, **unused, **powers, "method": f"the power of {test}", "notes": notes.column}


def _plan_tasks(
    variances: Variances, repeats: int, tasks: Ints, measured: Measured, can_change: Bools, aim: _Aim
) -> ResultColumns:
    variance = variances.at(repeats)
    is_planned = can_change & (tasks > 1) & ~np.isnan(variance)
    rate_repeats = repeats * variances.runs_per_repeat if measured.is_binary else None
    curve = paired_power(variances.difference, variance, tasks, aim.tail, rate_repeats)
    powers, needed = aim.powers(curve, tasks, is_planned)

    notes = Notes.after(measured.notes.column)
    notes.add(np.isnan(variance), "the pilot has one run of each task, so the benefit of repeats is unknown")
    notes.add(is_planned & np.isnan(needed), f"more than {MOST_TASKS:,} tasks would be needed")
    notes.add(
        ~variances.has_second_arm, "the pilot has one arm, so this is a best case in which all tasks change equally"
    )
    notes.add(tasks < _SMALL_PILOT, "the pilot has few tasks, so this plan is only a rough guide")
    return {
        "repeats": repeats,
        "tasks_needed": needed,
        "runs_needed": np.ceil(needed * repeats * variances.runs_per_repeat),
        "runs_floor": np.nan,
        "repeat_share": divide(variances.within, variances.within + variances.between),
        **powers,
        "method": "the power of a paired t test, computed from the pilot's variances between and within tasks",
        "notes": notes.column,
    }


def _plan_repeats(variances: Variances, tasks: Ints, measured: Measured, can_change: Bools, aim: _Aim) -> ResultColumns:
    """The repeats needed for a conclusion about these tasks, to which the variance between tasks does not matter."""
    pilot, runs_per_repeat = variances.pilot, tasks * variances.runs_per_repeat
    pilot_repeats = np.nan_to_num(divide(pilot.total(pilot.repeats), pilot.sizes))
    # Where a few tasks have most of the variance, a repeat adds fewer degrees of freedom than there are tasks.
    spreads = np.nan_to_num(pilot.variances)
    informative = np.fmax(divide(pilot.total(spreads) ** 2, pilot.total(spreads**2)), 1)
    is_planned = can_change & (tasks > 1) & ~np.isnan(variances.within)
    variance, rate_runs = divide(variances.within, tasks), runs_per_repeat if measured.is_binary else None
    curve = fixed_task_power(variances.difference, variance, informative, pilot_repeats, aim.tail, rate_runs)
    powers, needed = aim.powers(curve, np.rint(pilot_repeats).astype(np.intp), is_planned)

    notes = Notes.after(measured.notes.column)
    notes.add(np.isnan(variances.within), "the pilot has one run of each task, but this plan needs at least two")
    notes.add(is_planned & np.isnan(needed), f"more than {MOST_RUNS:,} repeats would be needed")
    notes.add(variances.within == 0, "no variation observed, so this plan is a best case")
    test = "the adjusted Wald test" if measured.is_binary else "Welch's t test"
    return {
        "repeats_needed": needed,
        "runs_needed": np.ceil(needed * runs_per_repeat),
        **dict.fromkeys(("runs_floor", "repeats", "tasks_needed", "repeat_share"), np.nan),
        **powers,
        "method": f"the power of {test}, computed from the variance between the pilot's repeats",
        "notes": notes.column,
    }


def _read_pilot(data: Data, baseline: object, metric: str, on: str, by: Names) -> Runs:
    if baseline is not None:
        return Runs.read(data, by, [metric], on, [baseline])
    runs = Runs.read(data, by, [metric])
    arms = take(data, [on])
    if on not in runs.by and has_values(arms, on) and arms[on].nunique() > 1:
        listed = ", ".join(sorted(map(str, arms[on].dropna().unique())))
        raise OptionError(
            f"The data has several values of {on!r}. Pass the pilot's as `baseline`. Choose from: {listed}."
        )
    return runs


def _check_options(
    change: object,
    alternative: str,
    correction: str,
    alpha: float,
    power: float,
    seed: int,
) -> None:
    check_choice("alternative", alternative, get_args(Alternative))
    check_choice("correction", correction, get_args(Correction))
    check_fraction("alpha", alpha, 0.05)
    check_fraction("power", power, 0.8)
    check_whole("seed", seed, 0)
    if not isinstance(change, Real) or not -1 < float(change) < np.inf or float(change) == 0:
        raise OptionError(f"change must be a fraction above -1 and not 0, such as -0.1 for 10% less, not {change!r}.")
    if alternative == ("greater" if float(change) < 0 else "less"):
        raise OptionError(f"alternative={alternative!r} cannot detect a change of {change}. Reverse one of the two.")


ANALYSIS = Analysis(
    title="The sample size needed",
    statistic="power",
    columns=_COLUMNS,
    table=table,
    caption=caption,
    findings=findings,
    methods=methods,
    figures=("power",),
)
