"""False positives and coverage where the arm with fewer repeats often sees none of the rare runs."""

from benchmarks import coverage_measures as measures
from benchmarks.coverage_designs import rare_and_uneven_designs
from benchmarks.simulation import CoverageTable, LevelTable


def tables():
    rare, tasks = rare_and_uneven_designs(), (10, 20, 50)
    return [
        LevelTable("Rare and uneven: false positives, by tasks", measures.false_positives, rare, tasks),
        CoverageTable("Rare and uneven: coverage of the change, by tasks", measures.change_coverage, rare, tasks),
        CoverageTable(
            "Rare and uneven: coverage of the mean's change, by tasks", measures.mean_change_coverage, rare, (20, 50)
        ),
    ]
