"""False positives, coverage and power for `scope="these-tasks"`, where only the repeats are random.

Each study has its own fixed suite, so its true change is that of its own tasks.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

import webmcp_stats as ws
from benchmarks import coverage_measures as measures
from benchmarks.coverage_designs import as_runs, example_runs, repeated, task_levels
from benchmarks.simulation import CoverageTable, LevelTable, Table

SCOPE = "these-tasks"


class Suites(NamedTuple):
    """Runs by arm, study, task and repeat, and each task's expected value and expected logarithm by arm and study."""

    values: np.ndarray
    means: np.ndarray
    mean_logs: np.ndarray | None = None


def scaled_noise(noise, repeats, lost=0.0):
    """Both arms' runs are their task's level times the same noise. The treatment can lose a share of its runs."""

    def draw(generator, studies, tasks, differs):
        levels = task_levels(generator, studies, tasks, differs)
        values = levels * noise(generator, (2, studies, tasks, max(repeats)))
        values[1][generator.random(values[1].shape) < lost] = np.nan
        return Suites(repeated(values, repeats), levels[..., 0], np.log(levels[..., 0]))

    return draw


def lognormal(generator, shape):
    return generator.lognormal(0, 0.5, shape)


def costly_path(generator, shape):
    return generator.lognormal(0, 0.1, shape) * np.where(generator.random(shape) < 0.1, 10, 1)


def one_varying_task(generator, studies, tasks, differs):
    """Equally costly tasks, of which one has a log SD of 0.5 and the others almost none."""
    levels = np.ones((2, studies, tasks)) * np.array([1, 1.25 if differs else 1]).reshape(2, 1, 1)
    spread = np.where(np.arange(tasks) == 0, 0.5, 0.01)
    values = levels[..., None] * generator.lognormal(0, spread[:, None], (2, studies, tasks, 3))
    return Suites(values, levels * np.exp(spread**2 / 2), np.log(levels))


def windtunnel(metric, baseline, treatment, repeats):
    """A suite is some of WindTunnel's tasks, and a run is one of that task's real runs."""
    real = example_runs("windtunnel", metric, baseline, treatment)

    def draw(generator, studies, tasks, differs):
        arm = np.array([0, int(differs)])[:, None, None]
        task = generator.random((1, studies, real.shape[1])).argsort(axis=2)[:, :, :tasks]
        suites = real[arm, task]
        values = np.take_along_axis(suites, generator.integers(3, size=(2, studies, tasks, max(repeats))), axis=3)
        mean_logs = None if metric == "passed" else np.log(suites).mean(axis=3)
        return Suites(repeated(values, repeats), suites.mean(axis=3), mean_logs)

    return draw


def rates(a, b, repeats):
    """Each task's rate comes from a beta distribution. A treatment that differs cuts every rate by a fifth."""

    def draw(generator, studies, tasks, differs):
        chances = generator.beta(a, b, (1, studies, tasks)) * np.array([1, 0.8 if differs else 1]).reshape(2, 1, 1)
        passed = generator.random((2, studies, tasks, max(repeats))) < chances[..., None]
        return Suites(repeated(passed.astype(float), repeats), chances)

    return draw


def numeric_designs():
    return {
        "Lognormal, 3 against 3": scaled_noise(lognormal, (3, 3)),
        "Lognormal, 3 against 10": scaled_noise(lognormal, (3, 10)),
        "A tenth cost tenfold, 3 against 3": scaled_noise(costly_path, (3, 3)),
        "A tenth cost tenfold, 3 against 5": scaled_noise(costly_path, (3, 5)),
        "A tenth cost tenfold, 3 against 10": scaled_noise(costly_path, (3, 10)),
        "WindTunnel's cost, 3 against 3": windtunnel("cost_usd", "cu-openai", "wm-claude", (3, 3)),
        "WindTunnel's tokens, 3 against 3": windtunnel("tokens", "cu-claude", "wm-claude", (3, 3)),
        "WindTunnel's tokens, 3 against 5": windtunnel("tokens", "cu-claude", "wm-claude", (3, 5)),
        "WindTunnel's tokens of two models, 3 against 3": windtunnel("tokens", "wm-claude", "wm-gpt", (3, 3)),
        "WindTunnel's time, 3 against 3": windtunnel("duration_s", "cu-claude", "wm-claude", (3, 3)),
        "Only one task varies, 3 against 3": one_varying_task,
    }


def rate_designs():
    return {
        "Rates near 50%, 3 against 3": rates(2, 2, (3, 3)),
        "Rates near 90%, 3 against 3": rates(0.9, 0.1, (3, 3)),
        "Rates near 90%, 3 against 10": rates(9, 1, (3, 10)),
        "WindTunnel's outcomes, 3 against 3": windtunnel("passed", "cu-claude", "cu-openai", (3, 3)),
    }


def rejections(generator, studies, design, tasks, differs=False, scope=SCOPE, **options):
    values = design(generator, studies, tasks, differs).values
    return measures.compared(values, scope=scope, **options)["significant"].mean()


def coverage(generator, studies, design, tasks, name):
    suites = design(generator, studies, tasks, True)
    old, new = (suites.mean_logs if name == "change" else suites.means).mean(axis=2)
    truth = {"change": np.expm1(new - old), "mean_change": new / np.maximum(old, 1e-300) - 1, "difference": new - old}
    result = measures.compared(suites.values, "passed" if name == "difference" else "tokens", scope=SCOPE)
    return measures.covers(result, name, truth[name])


def separations(generator, studies, design, tasks):
    """Rankings of 8 equal arms that separate any pair."""
    levels = task_levels(generator, studies, tasks, False)[:1]
    runs = as_runs(levels * design(generator, (8, studies, tasks, 3)))
    result = ws.rank(runs, "tokens", by="study", scope=SCOPE)
    return (result["rank_best"] > 1).groupby(result["study"]).any().mean()


def power_of_a_plan(generator, studies, noise, tasks):
    """Plan for a 20% saving from a pilot of 3 repeats, and run each experiment at the size that its plan gave."""
    levels = task_levels(generator, studies, tasks, False)
    pilot = as_runs(levels[:1] * noise(generator, (1, studies, tasks, 3)))
    needed = ws.plan(pilot, 0, change=-0.2, by="study", scope=SCOPE)["repeats_needed"].to_numpy(int).clip(max=200)
    values = levels * noise(generator, (2, studies, tasks, needed.max())) * np.array([1, 0.8]).reshape(2, 1, 1, 1)
    values = np.where(np.arange(needed.max()) < needed[:, None, None], values, np.nan)
    return measures.compared(values, scope=SCOPE)["significant"].mean()


def tables():
    numeric, of_rates, tasks = numeric_designs(), rate_designs(), (3, 10, 30)
    lost = {"Lognormal, 3 against 3, 3% of one arm lost": scaled_noise(lognormal, (3, 3), lost=0.03)}
    scopes = {"These tasks": SCOPE, "Similar tasks": "similar-tasks"}
    five_repeats = scaled_noise(lambda generator, shape: generator.lognormal(0, 0.2, shape), (5, 5))
    return [
        LevelTable("These tasks: false positives, by tasks", rejections, numeric | lost, tasks),
        LevelTable(
            "These tasks: false positives of the mean, by tasks", partial(rejections, statistic="mean"), numeric, tasks
        ),
        LevelTable(
            "These tasks: false positives of rates, by tasks", partial(rejections, metric="passed"), of_rates, tasks
        ),
        CoverageTable(
            "These tasks: coverage of the change, by tasks", partial(coverage, name="change"), numeric, tasks
        ),
        CoverageTable(
            "These tasks: coverage of the mean's change, by tasks",
            partial(coverage, name="mean_change"),
            numeric,
            tasks,
        ),
        CoverageTable(
            "These tasks: coverage of a difference of rates, by tasks",
            partial(coverage, name="difference"),
            of_rates,
            tasks,
        ),
        Table(
            "Power for a 25% rise that varies by task, with 5 repeats, by tasks",
            lambda generator, studies, scope, size: rejections(generator, studies, five_repeats, size, True, scope),
            scopes,
            tasks,
        ),
        LevelTable(
            "These tasks: rankings that separate equal arms, by tasks",
            separations,
            {"Lognormal": lognormal, "A tenth cost tenfold": costly_path},
            (3, 10),
            studies=1000,
        ),
        Table(
            "These tasks: power of a plan for 80%, by tasks",
            power_of_a_plan,
            {"Lognormal": lognormal},
            (3, 10),
            at_least=0.77,
            studies=1000,
        ),
    ]
