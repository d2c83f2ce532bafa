"""How often `decide` is wrong at a criterion's bound, and how many runs stopping early saves.

A draw is an array indexed by arm, study, task and repeat. Every study is a cell of one call, so a look costs one call.
"""

import zlib
from functools import cache, partial

import numpy as np
from scipy import stats

import webmcp_stats as ws
from benchmarks.coverage_designs import as_runs, example_runs
from benchmarks.simulation import LevelTable, Table

STUDIES = 2000
RESAMPLES = 1000
MARGIN = 0.1
SCOPES = ("similar-tasks", "these-tasks")
# A fixed suite is first judged at 3 repeats, so its plan is longer.
PLANNED = {"similar-tasks": 5, "these-tasks": 10}


# Each design draws runs whose means have exactly this ratio in the scope that is asked about.


def _task_means(generator, shape, ratio, scope):
    """Tasks differ widely, and the change differs by task."""
    means = generator.lognormal(0, 0.8, (1, *shape[:2], 1)) * generator.lognormal(0, 0.1, (2, *shape[:2], 1))
    if scope == "these-tasks":
        means /= means.mean(axis=2, keepdims=True)
    means[1] *= ratio
    return means


def lognormal(generator, shape, ratio, scope):
    return _task_means(generator, shape, ratio, scope) * generator.lognormal(0, 0.3, (2, *shape))


def costly_path(generator, shape, ratio, scope):
    """One run in twenty costs ten times as much."""
    noise = generator.lognormal(0, 0.1, (2, *shape)) * np.where(generator.random((2, *shape)) < 0.05, 10, 1)
    return _task_means(generator, shape, ratio, scope) * noise


def new_costly_path(generator, shape, ratio, scope):
    """The whole rise comes from one run in fifty of the treatment, which a small study may never see."""
    values = _task_means(generator, shape, 1, scope) * generator.lognormal(0, 0.1, (2, *shape))
    values[1] *= np.where(generator.random(shape) < 0.02, 1 + (ratio - 1) / 0.02, 1)
    return values


def windtunnel_cost(generator, shape, ratio, _scope):
    real = example_runs("windtunnel", "cost_usd", "cu-claude")[0]
    values = real[generator.integers(len(real), size=(*shape[:2], 1)), generator.integers(3, size=(2, *shape))]
    values[1] *= ratio
    return values


def _outcomes(generator, shape, ratio, rates):
    return (generator.random((2, *shape)) < rates * np.array([1, ratio]).reshape(2, 1, 1, 1)).astype(float)


def high_rates(generator, shape, ratio, _scope):
    return _outcomes(generator, shape, ratio, generator.beta(0.9, 0.1, (*shape[:2], 1)))


def windtunnel_outcomes(generator, shape, ratio, _scope):
    rates = example_runs("windtunnel", "passed", "cu-claude")[0].mean(axis=1)
    return _outcomes(generator, shape, ratio, generator.choice(rates, (*shape[:2], 1)))


SPENDING = {"Lognormal": lognormal, "WindTunnel's cost": windtunnel_cost, "A rare costly path": costly_path}


def decided(draws, studies, **options):
    """The result for these studies. `draws` has a draw of each metric."""
    columns = [as_runs(values[:, studies], metric) for metric, values in draws.items()]
    runs = columns[0].assign(**{metric: each[metric] for metric, each in zip(draws, columns, strict=True)})
    return ws.decide(runs, 0, 1, by="study", resamples=RESAMPLES, **options)


def decisions(draws, has_looks, **options):
    """Each study's decision and the repeats that it took: from all the repeats, or at the first look that has one."""
    _, studies, _, planned = next(iter(draws.values())).shape
    answers, repeats = np.full(studies, "undecided", object), np.full(studies, planned)
    for look in range(1, planned + 1) if has_looks else [planned]:
        running = np.flatnonzero(answers == "undecided")
        if len(running):
            so_far = {metric: values[..., :look] for metric, values in draws.items()}
            result = decided(so_far, running, planned_repeats=planned if has_looks else None, **options)
            answers[running], repeats[running] = result["decision"].to_numpy()[:: len(draws)], look
    return answers, repeats


def false_decisions(generator, studies, case, tasks, scope, has_looks):
    """Every metric truly lies on its bound, so both adopting and rejecting are errors."""
    shape = (studies, tasks, 5)
    ratios = {"tokens": 1, "cost_usd": 1 + MARGIN, "passed": 1 - MARGIN}
    draws = {metric: design(generator, shape, ratios[metric], scope) for metric, design in case.items()}
    criteria = {
        "improve": [metric for metric in case if metric == "tokens"],
        "protect": {metric: MARGIN for metric in case if metric != "tokens"},
    }
    return np.mean(decisions(draws, has_looks, scope=scope, **criteria)[0] != "undecided")


def _generator(*key):
    return np.random.default_rng(zlib.crc32(repr(key).encode()))


@cache
def ratio_for_power(name, scope, tasks, power):
    """The true ratio of means that a fixed design adopts this often, found on studies that are not used again.

    Scaling the treatment's runs scales the interval of the ratio, so one set of identical arms gives the answer.
    """
    values = SPENDING[name](_generator(name, scope, tasks), (STUDIES, tasks, PLANNED[scope]), 1, scope)
    result = decided({"tokens": values}, slice(None), improve="tokens", scope=scope)
    return 1 / np.quantile(1 + result["change_high"], power)


@cache
def stopping(name, scope, tasks, power, studies):
    """A fixed design and early stopping, on the same runs."""
    shape, ratio = (studies, tasks, PLANNED[scope]), ratio_for_power(name, scope, tasks, power)
    draws = {"tokens": SPENDING[name](_generator(name, scope, tasks, power), shape, ratio, scope)}
    fixed, _ = decisions(draws, False, improve="tokens", scope=scope)
    early, repeats = decisions(draws, True, improve="tokens", scope=scope)
    return {
        "fixed power": np.mean(fixed == "adopt"),
        "power lost": max(np.mean(fixed == "adopt") - np.mean(early == "adopt"), 0),
        "runs saved": 1 - repeats.mean() / PLANNED[scope],
    }


def stopping_figure(_generator, studies, case, tasks, power, figure):
    return stopping(*case, tasks, power, studies)[figure]


# The runs that each method spends to find a 10% saving in WindTunnel's cost, with 90% power


_SAVING, _POWER = 0.1, 0.9


def _scipy_adopts(test, values):
    result = test(values[1], values[0])
    return np.mean((result.pvalue <= 0.05) & (result.statistic < 0)), values.shape[3]


def _unpaired(new, old):
    return stats.ttest_ind(new.reshape(len(new), -1), old.reshape(len(old), -1), axis=1, equal_var=False)


def _paired(new, old):
    return stats.ttest_rel(new.mean(axis=2), old.mean(axis=2), axis=1)


def _paired_logs(new, old):
    return _paired(np.log(new), np.log(old))


def _decide_adopts(scope, values):
    answers, repeats = decisions({"tokens": values}, True, improve="tokens", scope=scope)
    return np.mean(answers == "adopt"), repeats.mean()


def runs_spent(generator, studies, method, tasks):
    """The mean runs of the smallest plan that has the power. A table prints 100 times its figures."""
    for planned in sorted({round(1.1**step) for step in range(10, 70)}):
        power, repeats = method(windtunnel_cost(generator, (studies, tasks, planned), 1 - _SAVING, None))
        if power >= _POWER:
            return 2 * tasks * repeats / 100
    return np.inf


def tables():
    cases = {f"{name}, must improve": {"tokens": design} for name, design in SPENDING.items()} | {
        "Lognormal, may rise 10%": {"cost_usd": lognormal},
        "Rates near 90%, may fall 10%": {"passed": high_rates},
        "WindTunnel's outcomes, may fall 10%": {"passed": windtunnel_outcomes},
        "Three criteria at once": {"tokens": lognormal, "cost_usd": windtunnel_cost, "passed": windtunnel_outcomes},
    }
    levels = [
        LevelTable(
            f"False decisions, {scope}, {'over all looks at' if has_looks else 'at'} 5 repeats, by tasks",
            partial(false_decisions, scope=scope, has_looks=has_looks),
            cases,
            (5, 20, 50),
        )
        for scope in SCOPES
        for has_looks in (False, True)
    ]
    unseen = Table(
        "False decisions where only the treatment has a rare costly path, at 5 repeats, by tasks",
        lambda generator, studies, scope, tasks: false_decisions(
            generator, studies, {"cost_usd": new_costly_path}, tasks, scope, has_looks=False
        ),
        {scope: scope for scope in SCOPES},
        (5, 20, 50, 100),
        studies=STUDIES,
    )
    plans = {f"{name}, {scope}": (name, scope) for scope in SCOPES for name in SPENDING}
    savings = [
        Table(
            f"Stopping early at {power:.0%} power: {figure}, by tasks",
            partial(stopping_figure, power=power, figure=figure),
            plans,
            (10, 30),
            studies=STUDIES,
            **limits,
        )
        for power, figure, limits in (
            (0.88, "fixed power", {"at_least": 0.8, "at_most": 0.95}),
            (0.88, "runs saved", {"at_least": 0.25}),
            (0.88, "power lost", {"at_most": 0.04}),
            (0.99, "runs saved", {"at_least": 0.45}),
        )
    ]
    methods = {
        "SciPy's unpaired t test of the runs": partial(_scipy_adopts, _unpaired),
        "SciPy's paired t test of the tasks' means": partial(_scipy_adopts, _paired),
        "SciPy's paired t test of the tasks' mean logarithms": partial(_scipy_adopts, _paired_logs),
        **{f"decide, stopping early, {scope}": partial(_decide_adopts, scope) for scope in SCOPES},
    }
    title = "Mean runs to find a 10% saving with 90% power, by tasks"
    return [*levels, unseen, *savings, Table(title, runs_spent, methods, (20,), at_most=np.inf, studies=1000)]
