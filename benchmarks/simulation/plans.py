"""The power that an experiment reaches when it is run at the size that `plan` gave."""

from functools import partial

from benchmarks import coverage_measures as measures
from benchmarks.coverage_designs import numeric_designs, outcome_designs, populations
from benchmarks.simulation import Table


def tables():
    one_task, outcomes = populations(), outcome_designs()
    lognormal, in_cost, in_time, in_tokens, *_ = one_task
    held_from = {lognormal: 3, in_cost: 3, in_time: 3, in_tokens: 10}
    with_two_repeats = {
        name: design for name, design in numeric_designs().items() if "lost" not in name and "1 against" not in name
    }
    table = partial(Table, at_least=0.77, studies=1000)
    return [
        table(
            "Power of a plan for 80%, by pilot runs",
            lambda generator, studies, design, size: measures.planned_power(
                generator, studies, design[0], size, design[1]
            ),
            {name: (one_task[name], -0.6 if name == lognormal else -0.15) for name in held_from},
            (3, 5, 10, 30),
            held_from=held_from,
        ),
        table(
            "Power of a plan for halving a rate, by pilot runs",
            measures.planned_rate_power,
            {"A rate of 60%": 0.6, "A rate of 90%": 0.9},
            (5, 10, 30),
        ),
        table("Power of a plan of tasks, by pilot tasks", measures.planned_task_power, with_two_repeats, (5, 20, 50)),
        table(
            "Power of a plan of tasks for a rate, by pilot tasks",
            partial(measures.planned_task_power, metric="passed"),
            {name: outcomes[name] for name in list(outcomes)[:1]},
            (5, 20, 50),
        ),
    ]
