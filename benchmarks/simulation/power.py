"""The power of `compare` over several tasks, beside standard methods, and the false positives of those methods.

A method takes a draw, as in `coverage_designs`, and returns a two-sided p for each study.
"""

import numpy as np
from scipy import stats

from benchmarks.coverage_designs import collapsing_rates, costly_path, repeated, task_levels
from benchmarks.coverage_measures import compared
from benchmarks.simulation import LevelTable, Table

OURS = "`compare`"
_SHUFFLES = 399


def ours(values):
    return compared(values)["p"].to_numpy()


def ours_on_rates(values):
    return compared(values, "passed")["p"].to_numpy()


def task_differences(values):
    baseline, treatment = np.nanmean(values, axis=3)
    return treatment - baseline


def paired_t(values):
    return stats.ttest_1samp(task_differences(values), 0, axis=1).pvalue


def paired_t_on_logs(values):
    return paired_t(np.log(values))


def bonett_price(values):
    added = np.tile([1, -1], (values.shape[1], 1))
    return stats.ttest_1samp(np.hstack([task_differences(values), added]), 0, axis=1).pvalue


def permutation_of_t(values):
    """Shuffle each task's runs between the arms, and compare paired t on the logarithms with its shuffled values."""
    baseline, treatment = (np.log(arm[..., ~np.isnan(arm[0, 0])]) for arm in values)
    runs = np.concatenate([baseline, treatment], axis=2)
    weights = np.concatenate(
        [np.full(arm.shape[2], sign / arm.shape[2]) for arm, sign in ((baseline, -1), (treatment, 1))]
    )
    weights = np.tile(weights, (_SHUFFLES + 1, runs.shape[1], 1))
    weights[1:] = np.random.default_rng(0).permuted(weights[1:], axis=2)
    differences = np.einsum("str,ptr->tsp", runs, weights, optimize=True)
    t = differences.mean(axis=0) / differences.std(axis=0)
    return 2 * np.minimum((t <= t[:, :1]).mean(axis=1), (t >= t[:, :1]).mean(axis=1))


def rejections(draw):
    """The measure of a table whose rows are methods: how often each rejects on `draw(generator, studies, size)`."""
    return lambda generator, studies, method, size: np.mean(method(draw(generator, studies, size)) <= 0.05)


def high_rates(repeats):
    def draw(generator, studies, tasks):
        rates = np.array([0.95, 0.85]).reshape(2, 1, 1, 1)
        return (generator.random((2, studies, tasks, repeats)) < rates).astype(float)

    return draw


def quiet_against_noisy(generator, studies, repeats):
    """20 tasks. The baseline is run once with log SD 0.1, and the treatment is 15% cheaper with log SD 0.5."""
    mean, sd = np.array([[0, np.log(0.85)], [0.1, 0.5]]).reshape(2, 2, 1, 1, 1)
    noise = generator.lognormal(mean, sd, (2, studies, 20, repeats))
    return repeated(task_levels(generator, studies, 20, False) * noise, (1, repeats))


def lognormal_saving(generator, studies, tasks):
    """Three repeats with log SD 0.4, and a saving of 20%."""
    mean = np.array([0, np.log(0.8)]).reshape(2, 1, 1, 1)
    return task_levels(generator, studies, tasks, False) * generator.lognormal(mean, 0.4, (2, studies, tasks, 3))


def with_one_zero(generator, values):
    studies, values = values.shape[1], values.copy()
    values[generator.integers(2, size=studies), np.arange(studies), 0, 0] = 0
    return values


def power_with_a_zero(generator, studies, case, tasks):
    method, has_zero = case
    values = lognormal_saving(generator, studies, tasks)
    return np.mean(method(with_one_zero(generator, values) if has_zero else values) <= 0.05)


def power_lost_to_a_zero(generator, studies, _design, tasks):
    values = lognormal_saving(generator, studies, tasks)
    return abs(np.mean(ours(values) <= 0.05) - np.mean(ours(with_one_zero(generator, values)) <= 0.05))


def collapse_false_positives(generator, studies, case, tasks):
    method, design = case
    return np.mean(method(design.draw(generator, studies, tasks, False)) <= 0.05)


def tables():
    of_rates = {OURS: ours_on_rates, "Bonett and Price's test": bonett_price, "Plain paired t": paired_t}
    of_uneven = {OURS: ours, "Permutation test of t": permutation_of_t, "Plain paired t": paired_t_on_logs}
    collapses = {
        f"{OURS}, rates of {rate:.0%}, {repeats} against {repeats}": (ours_on_rates, collapsing_rates(rate, repeats))
        for rate, repeats in [(0.5, 5), (0.8, 5), (0.9, 1), (0.9, 3), (0.9, 5), (0.8, 10), (0.9, 10)]
    }
    held_collapses = {name: 0 for name in collapses if "10 against" not in name}
    collapses |= {
        f"{name}, rates of 90%, 5 against 5": (method, collapsing_rates(0.9, 5))
        for name, method in of_rates.items()
        if name != OURS
    }
    rare = costly_path((1, 5), 0.1)
    zero_cases = {
        f"{OURS}, no zero": (ours, False),
        f"{OURS}, one zero": (ours, True),
        "Paired t on the means, one zero": (paired_t, True),
    }
    return [
        Table(
            "Power for rates of 95% and 85% with 5 repeats, by tasks",
            rejections(high_rates(5)),
            of_rates,
            (20, 30, 50),
            at_least=0.35,
            held_from={OURS: 20},
        ),
        Table("Power for the same rates with 10 repeats, by tasks", rejections(high_rates(10)), of_rates, (20, 30, 50)),
        LevelTable(
            "False positives where a tenth of tasks collapse, by tasks",
            collapse_false_positives,
            collapses,
            (10, 20, 30, 50),
            held_from=held_collapses,
            studies=12_000,  # the highest true figure that is held is 6.1%, too near the limit for the usual number
        ),
        Table(
            "Power for a 15% saving with uneven repeats, by the treatment's repeats",
            rejections(quiet_against_noisy),
            of_uneven,
            (2, 3, 5, 10),
            at_least=0.65,
            held_from={OURS: 5},
        ),
        LevelTable(
            "False positives where a tenth of runs cost tenfold, 1 against 5, by tasks",
            rejections(lambda generator, studies, tasks: rare.draw(generator, studies, tasks, False)),
            of_uneven,
            (10, 20),
            held_from={OURS: 0},
        ),
        Table("Power for a 20% saving with a zero, by tasks", power_with_a_zero, zero_cases, (10, 20, 30)),
        Table("Power lost to one zero, by tasks", power_lost_to_a_zero, {OURS: None}, (10, 20, 30), at_most=0.05),
    ]
