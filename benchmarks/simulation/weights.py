"""Coverage and false positives with `weights`. Heavy tasks are also harder, and their change is larger."""

from functools import cache, partial

import numpy as np

import webmcp_stats as ws
from benchmarks import coverage_measures as measures
from benchmarks.coverage_designs import as_runs
from benchmarks.simulation import CoverageTable, LevelTable

REPEATS = 3
GROUP_SHARES = (0.6, 0.2, 0.1, 0.1)


def numeric(sigma):
    """Each task has a standard normal `trait`, and its weight is lognormal in the trait."""

    def draw(generator, studies, tasks):
        trait = generator.normal(size=(studies, tasks))
        return trait, np.exp(sigma * trait), np.exp(sigma * trait)

    return draw


def groups(generator, studies, tasks):
    """Four groups of unequal size weigh equally, and their traits differ."""
    group = np.repeat(np.arange(4), np.rint(np.multiply(GROUP_SHARES, tasks)).astype(int))
    trait = (group - 1.5) / 2 + generator.normal(0, 0.7, (studies, tasks))
    weight, names = 1 / np.bincount(group)[group], np.array(list("abcd"))[group]
    return trait, np.broadcast_to(weight, trait.shape), np.broadcast_to(names, trait.shape)


def chances(trait):
    return 1 / (1 + np.exp(1.5 * trait - 1))


def log_changes(trait):
    return -0.2 - 0.1 * trait


@cache
def truth(design, of_trait):
    trait, weight, _ = design(np.random.default_rng(0), 1, 2_000_000)
    return np.average(of_trait(trait), weights=weight)


def simulated_runs(generator, studies, design, tasks, metric, differs):
    trait, _, column = design(generator, studies, tasks)
    shape, is_treated = (2, studies, tasks, REPEATS), np.array([0, int(differs)]).reshape(2, 1, 1, 1)
    if metric == "passed":
        values = generator.random(shape) < chances(trait)[..., None] * (1 - 0.2 * is_treated)
    else:
        change = log_changes(trait) + generator.normal(0, 0.2, trait.shape)
        values = np.exp(trait[..., None] + is_treated * change[..., None] + generator.normal(0, 0.4, shape))
    runs = as_runs(values.astype(float), metric)
    return runs.assign(weight=column[runs["study"], runs["task"]])


def rate_coverage(generator, studies, design, tasks):
    runs = simulated_runs(generator, studies, design, tasks, "passed", False).query("condition == 0")
    return measures.covers(ws.pass_rates(runs, by="study", weights="weight"), "rate", truth(design, chances))


def compared(generator, studies, design, tasks, metric, differs):
    runs = simulated_runs(generator, studies, design, tasks, metric, differs)
    return ws.compare(runs, 0, 1, metric=metric, by="study", weights="weight", resamples=1)


def change_coverage(*case):
    return measures.covers(compared(*case, "tokens", True), "change", np.expm1(truth(case[2], log_changes)))


def difference_coverage(*case):
    return measures.covers(compared(*case, "passed", True), "difference", -0.2 * truth(case[2], chances))


def false_positives(*case, metric):
    return compared(*case, metric, False)["significant"].mean()


def tables():
    designs = {"Weights of log SD 0.5": numeric(0.5), "Weights of log SD 1": numeric(1), "Four unequal groups": groups}
    tasks = (20, 50)
    return [
        CoverageTable("Weights: coverage of a rate, by tasks", rate_coverage, designs, tasks),
        CoverageTable("Weights: coverage of the change, by tasks", change_coverage, designs, tasks),
        CoverageTable("Weights: coverage of a difference of rates, by tasks", difference_coverage, designs, tasks),
        LevelTable("Weights: false positives, by tasks", partial(false_positives, metric="tokens"), designs, tasks),
        LevelTable(
            "Weights: false positives of rates, by tasks", partial(false_positives, metric="passed"), designs, tasks
        ),
    ]
