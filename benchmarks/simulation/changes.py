"""False positives and coverage of a change over several tasks."""

from functools import partial

from benchmarks import coverage_measures as measures
from benchmarks.coverage_designs import numeric_designs, outcome_designs
from benchmarks.simulation import CoverageTable, LevelTable


def tables():
    numeric, outcomes = numeric_designs(), outcome_designs()
    few, many = (2, 3, 5, 10, 50), (10, 50, 500)
    rate_false_positives = partial(measures.false_positives, metric="passed")
    return [
        LevelTable("False positives, by tasks", measures.false_positives, numeric, many),
        LevelTable("False positives of rates, by tasks", rate_false_positives, outcomes, many),
        LevelTable(
            "False positives with a model missing, by tasks",
            measures.missing_model_false_positives,
            {"One of three models missing": None},
            many,
        ),
        CoverageTable("Coverage of the change, by tasks", measures.change_coverage, numeric, few),
        CoverageTable("Coverage of the mean's change, by tasks", measures.mean_change_coverage, numeric, (20, 50, 200)),
        CoverageTable("Coverage of a difference of rates, by tasks", measures.rate_difference_coverage, outcomes, few),
    ]
