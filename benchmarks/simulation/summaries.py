"""Coverage of the intervals of `summarize`."""

from functools import partial

from benchmarks import coverage_measures as measures
from benchmarks.coverage_designs import populations
from benchmarks.simulation import CoverageTable, Table


def tables():
    one_task, runs = populations(), (3, 5, 7, 10, 30)
    lognormal, in_cost, in_time, in_tokens, *_ = one_task
    return [
        Table(
            "Coverage of a median, by runs",
            partial(measures.summary_coverage, name="median"),
            one_task,
            runs,
            at_least=0.935,
            held_from=dict.fromkeys(one_task, 6),
        ),
        Table(
            "Coverage of a mean, by runs",
            partial(measures.summary_coverage, name="mean"),
            one_task,
            runs,
            at_least=0.9,
            # Many of WindTunnel's token counts are nearly constant but for a rare jump, which a few runs seldom show.
            held_from={lognormal: 10, in_cost: 5, in_time: 5, in_tokens: 10},
        ),
        CoverageTable(
            "Coverage of a pooled summary, by tasks",
            measures.pooled_summary_coverage,
            {"Median": "median", "Mean": "mean"},
            (3, 6, 10, 50),
            held_from={"Median": 6, "Mean": 6},
        ),
    ]
