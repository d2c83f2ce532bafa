"""The analyses on a study the size of a leaderboard: 60,000 runs."""

import warnings
from functools import partial

import webmcp_stats as ws
from benchmarks.timing import measure
from benchmarks.tokens import leaderboard

ARMS = {"baseline": "old", "treatment": "new"}
WORK = {
    "plan, 6,000 cells": partial(ws.plan, baseline="old", change=-0.1),
    "compare, tasks pooled": partial(ws.compare, **ARMS, by="model"),
    "sensitivity, tasks pooled": partial(ws.sensitivity, **ARMS, by="model"),
    "summarize, tasks pooled": partial(ws.summarize, by=["condition", "model"]),
    "decide": partial(ws.decide, **ARMS, improve="tokens", protect={"passed": 0.1}),
    "pass_curve": partial(ws.pass_curve, spending="tokens"),
    "trend": partial(ws.trend, x="tokens", log=True),
    "interaction": partial(ws.interaction, **ARMS),
    "sensitivity, 6,000 cells": partial(ws.sensitivity, **ARMS),
    "lint": ws.lint,
}


def rows():
    warnings.simplefilter("ignore", ws.ResultWarning)
    study = leaderboard()
    for name, analysis in WORK.items():
        yield measure(name, partial(analysis, study))
