"""False positives and coverage where the tasks come in clusters, such as sites."""

from functools import partial

from benchmarks import coverage_measures as measures
from benchmarks.simulation import CoverageTable


def tables():
    options = {'`cluster="site"`': {"cluster": "site"}, "Ignoring the sites": {}}
    in_eight_sites = partial(CoverageTable, designs=options, sizes=(50, 200), held_from={'`cluster="site"`': 0})
    return [
        in_eight_sites("Coverage of the change in 8 sites, by tasks", measures.clustered_coverage),
        in_eight_sites("Coverage of a rate in 8 sites, by tasks", measures.clustered_rate_coverage),
    ]
