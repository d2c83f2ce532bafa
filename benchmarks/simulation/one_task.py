"""False positives, coverage and verdicts of a comparison within one task."""

from functools import partial

from benchmarks import coverage_measures as measures
from benchmarks.coverage_designs import populations
from benchmarks.simulation import LevelTable, Table


def tables():
    one_task, runs = populations(), (3, 5, 7, 10, 30)
    of_medians, of_means = (partial(measures.shift_coverage, name=name) for name in ("change", "mean_change"))
    return [
        Table("Coverage of the change of medians, by runs", of_medians, one_task, runs),
        Table("Coverage of the change of means, by runs", of_means, one_task, runs),
        LevelTable("False positives in one task, by runs", measures.one_task_false_positives, one_task, runs),
        Table(
            'False verdicts of "within 4%", by runs',
            measures.false_within,
            {"A fifth of the runs cost treble": None},
            (5, 10, 30),
            at_most=0.02,
            held_from={"A fifth of the runs cost treble": 30},
        ),
    ]
