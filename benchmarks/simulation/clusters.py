"""False positives, power and coverage where the tasks come in clusters, such as sites."""

from functools import partial

import numpy as np
from scipy import stats

import webmcp_stats as ws
from benchmarks import coverage_measures as measures
from benchmarks.coverage_designs import as_runs, task_levels
from benchmarks.simulation import CoverageTable, LevelTable, Table

TASKS_PER_SITE = {
    "Eight equal sites": [6] * 8,
    "WindTunnel's sites": [2, 3, 8, 10, 8, 7, 9, 2],
    "One dominant site": [35, 2, 2, 2, 2, 2, 2, 2],
}


def _sites(sizes):
    return np.repeat(np.arange(len(sizes)), sizes)


def rejections(generator, studies, case, repeats, change=0.0):
    """The change differs by site, with log SD 0.3, around the given one."""
    sizes, method = case
    site = _sites(sizes)
    values = task_levels(generator, studies, len(site), False)
    values = values * generator.lognormal(0, 0.3, (2, studies, len(site), repeats))
    values[1] *= (1 + change) * generator.lognormal(0, 0.3, (studies, len(sizes), 1))[:, site]
    return np.mean(method(values, site) <= 0.05)


def ours(values, site, metric="tokens"):
    return ws.compare(as_runs(values, metric, site=site), 0, 1, metric=metric, by="study", cluster="site", resamples=1)[
        "p"
    ]


def t_on_site_means(values, site):
    """This holds its level, but weighs the sites equally where `compare` weighs the tasks equally."""
    differences = np.log(values[1] / values[0]).mean(axis=2)
    means = np.stack([differences[:, site == each].mean(axis=1) for each in np.unique(site)])
    return stats.ttest_1samp(means, 0).pvalue


def rate_false_positives(generator, studies, sizes, repeats):
    """Each arm's rate in each site is drawn independently from one distribution."""
    site = _sites(sizes)
    rates = generator.beta(2.4, 0.8, (2, studies, len(sizes), 1))[:, :, site]
    passed = generator.random((2, studies, len(site), repeats)) < rates
    return np.mean(ours(passed.astype(float), site, "passed") <= 0.05)


def tables():
    cases = {name: (sizes, ours) for name, sizes in TASKS_PER_SITE.items()}
    standard = {f"{name}, by t on the sites' means": (sizes, t_on_site_means) for name, sizes in TASKS_PER_SITE.items()}
    options = {'`cluster="site"`': {"cluster": "site"}, "Ignoring the sites": {}}
    in_eight_sites = partial(CoverageTable, designs=options, sizes=(50, 200), held_from={'`cluster="site"`': 0})
    return [
        LevelTable("False positives with clusters, by repeats", rejections, cases, (1, 5)),
        LevelTable("False positives of rates with clusters, by repeats", rate_false_positives, TASKS_PER_SITE, (1, 5)),
        Table(
            "Power for a 30% saving with clusters, by repeats",
            partial(rejections, change=-0.3),
            cases | standard,
            (1, 5),
        ),
        in_eight_sites("Coverage of the change in 8 sites, by tasks", measures.clustered_coverage),
        in_eight_sites("Coverage of a rate in 8 sites, by tasks", measures.clustered_rate_coverage),
    ]
