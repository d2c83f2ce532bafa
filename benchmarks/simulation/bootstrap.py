"""Coverage of the bootstrap intervals that `summarize` gives on request. They are reported, and have no limit."""

from functools import partial

from benchmarks.coverage_designs import populations
from benchmarks.coverage_measures import summary_coverage
from benchmarks.simulation import Table


def coverage(generator, studies, design, runs):
    return design(generator, studies, runs=runs, resamples=2000)


def tables():
    lognormal = next(iter(populations().values()))
    designs = {
        f'{name.capitalize()}, `"{interval}"`': partial(
            summary_coverage, population=lognormal, name=name, interval=interval
        )
        for name in ("median", "mean")
        for interval in ("percentile", "expanded")
    }
    return [Table("Coverage of bootstrap intervals on lognormal data, by runs", coverage, designs, (5, 7, 10, 30, 150))]
