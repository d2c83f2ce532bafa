"""A quick slice of `make simulate`. Each figure must keep to its table's limit, give or take its own sampling error."""

import numpy as np
import pytest

from benchmarks.coverage import tables

STUDIES = 600
SLICE = [
    ("Rare and uneven: false positives, by tasks", "A tenth cost tenfold, 1 against 5", 10),
    ("Rare and uneven: rankings that separate equal arms, by tasks", "A tenth cost tenfold, 1 against 5", 10),
    ("False positives, by tasks", "2 against 3 repeats", 50),
    ("False positives, by tasks", "A fifth of one arm lost", 50),
    ("False positives, by tasks", "Counts with zeros, 1 against 4", 50),
    ("False positives, by tasks", "WindTunnel's cost", 50),
    ("False positives of rates, by tasks", "Rates near 90%, 5 against 1", 50),
    ("False positives with a model missing, by tasks", "One of three models missing", 10),
    ("Coverage of the change, by tasks", "2 against 3 repeats", 2),
    ("Coverage of the change, by tasks", "A rare costly path", 10),
    ("Coverage of the change, by tasks", "The founding study's tokens", 10),
    ("Coverage of the mean's change, by tasks", "WindTunnel's cost", 20),
    ("Rows where p and the interval disagree, by tasks", "Counts with zeros, 1 against 4", 5),
    ("Rows of rates where p and the interval disagree, by tasks", "Rates near 50%, 3 against 3", 20),
    ("Rare and uneven: false positives, by tasks", "A fifth cost tenfold, 1 against 10", 10),
    ("Power for rates of 95% and 85% with 5 repeats, by tasks", "`compare`", 20),
    ("False positives where a tenth of tasks collapse, by tasks", "`compare`, rates of 90%, 5 against 5", 20),
    ("Power for a 15% saving with uneven repeats, by the treatment's repeats", "`compare`", 5),
    ("Power lost to one zero, by tasks", "`compare`", 20),
    ("False savings from lost runs, by tasks", 'Costliest for their task, surviving "lost runs"', 40),
    ("False positives with clusters, by repeats", "One dominant site", 5),
    ("Coverage of a rate, by tasks", "Hard tasks run 10 times, easy ones 3", 50),
    ("Coverage of a difference of rates, by tasks", "WindTunnel's outcomes", 50),
    ("Coverage of the other pass figures, by tasks", "`tokens_per_pass`", 20),
    ("Coverage of the change in 8 sites, by tasks", '`cluster="site"`', 50),
    ("Coverage of a median, by runs", "Lognormal, sigma 1", 7),
    ("Coverage of a mean, by runs", "Lognormal, sigma 1", 10),
    ("Coverage of a mean, by runs", "WindTunnel's noise in cost", 5),
    ('False verdicts of "within 4%", by runs', "A fifth of the runs cost treble", 30),
    ("Rankings that separate equal arms, by tasks", "2 against 3 repeats", 10),
    ("Power of a plan for 80%, by pilot runs", "Lognormal, sigma 1", 5),
    ("Power of a plan of tasks, by pilot tasks", "3 against 3 repeats", 20),
    ("Coverage of `pass_curve`, by tasks", "A middling budget, 1 to 8 repeats", 20),
    ("Coverage of `slope` in `trend`, by tasks", "Tokens, uneven weights", 20),
    ("Coverage of `x_at_half` in `trend`, by tasks", "Rate, 1 to 8 repeats", 20),
    ("Coverage of `interaction`, by tasks", "Tokens, different tasks, a quarter in the noisier group", 20),
]


@pytest.mark.parametrize(("title", "design", "size"), SLICE)
def test_the_defaults_keep_to_their_limits(title, design, size):
    table = next(table for table in tables() if table.title == title)
    limits = np.array([table.at_least, table.at_most])
    low, high = limits + np.array([-1, 1]) * np.sqrt(limits * (1 - limits) / STUDIES)
    assert table.is_held(design, size) and low <= table.share(design, size, STUDIES) <= high
