"""False positives over all the looks of an experiment that is analysed after every repeat."""

from functools import partial

import numpy as np

from benchmarks import coverage_measures as measures
from benchmarks.simulation import STUDIES, LevelTable
from benchmarks.simulation.these_tasks import costly_path, lognormal, rates, scaled_noise, windtunnel

TASKS = 10


def any_rejection(generator, studies, case, planned, scope, is_planned=True):
    design, options = case
    values = design((planned, planned))(generator, studies, TASKS, False).values
    options = options | {"scope": scope, "planned_repeats": planned if is_planned else None}
    first = 3 if scope == "these-tasks" else 1
    looks = [measures.compared(values[..., :look], **options)["significant"] for look in range(first, planned + 1)]
    return np.any(looks, axis=0).mean()


def tables():
    cost = partial(windtunnel, "cost_usd", "cu-openai", "wm-claude")
    mean, passed = {"statistic": "mean", "resamples": measures.RESAMPLES}, {"metric": "passed"}
    cases = {
        "Lognormal": (partial(scaled_noise, lognormal), {}),
        "A tenth cost tenfold": (partial(scaled_noise, costly_path), {}),
        "A tenth cost tenfold, the mean": (partial(scaled_noise, costly_path), mean),
        "WindTunnel's cost": (cost, {}),
        "WindTunnel's cost, the mean": (cost, mean),
        "Rates near 50%": (partial(rates, 2, 2), passed),
        "WindTunnel's outcomes": (partial(windtunnel, "passed", "cu-claude", "cu-openai"), passed),
    }
    cases["Lognormal, without `planned_repeats`"] = None

    def measure(generator, studies, case, planned, scope):
        return any_rejection(generator, studies, case or cases["Lognormal"], planned, scope, case is not None)

    # The mean of a rare costly path over similar tasks is so close to the limit that it needs more studies.
    studies = {"similar-tasks": 5 * STUDIES, "these-tasks": STUDIES}
    return [
        LevelTable(
            f"False positives over all looks at {scope.replace('-', ' ')}, by planned repeats",
            partial(measure, scope=scope),
            cases,
            (5, 10),
            held_from={name: 0 for name, case in cases.items() if case},
            studies=studies[scope],
        )
        for scope in studies
    ]
