"""Whether p and the intervals agree in every row of several tasks."""

from benchmarks.coverage_designs import numeric_designs
from benchmarks.coverage_measures import disagreements
from benchmarks.simulation import Table


def tables():
    return [
        Table(
            "Rows where p and the interval disagree, by tasks", disagreements, numeric_designs(), (2, 5, 20), at_most=0
        )
    ]
