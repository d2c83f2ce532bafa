"""How often `rank` separates arms that are equal."""

from functools import partial

from benchmarks.coverage_designs import numeric_designs, outcome_designs, rare_and_uneven_designs
from benchmarks.coverage_measures import false_separations
from benchmarks.simulation import LevelTable


def tables():
    table, of_rates = partial(LevelTable, studies=2000), partial(false_separations, metric="passed")
    return [
        table("Rankings that separate equal arms, by tasks", false_separations, numeric_designs(), (10, 80)),
        table("Rankings of rates that separate equal arms, by tasks", of_rates, outcome_designs(), (10, 80)),
        table(
            "Rare and uneven: rankings that separate equal arms, by tasks",
            false_separations,
            rare_and_uneven_designs(),
            (10, 20),
        ),
    ]
