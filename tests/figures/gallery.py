"""Made-up data of awkward shapes, and a way to draw every plot from it."""

import warnings
from functools import cache

import numpy as np
import pandas as pd

import webmcp_stats as ws

AWKWARD = "a_b & 50% <b>|$x$"
LONG = "an-organisation/a-model-with-a-very-long-name-preview-2026-01-15 (high effort, no cache)"


def made_up(arms, tasks, repeats, tokens=None):
    """Runs of two model calls, with one tool call between them."""
    generator = np.random.default_rng(0)
    runs = pd.MultiIndex.from_product([arms, tasks, range(repeats)], names=["condition", "task", "repeat"])
    arm, task = (pd.factorize(runs.get_level_values(name))[0] for name in ("condition", "task"))
    sizes = np.round(generator.lognormal(6 + task % 4 - arm / len(arms), 0.3) if tokens is None else tokens(arm, task))
    return runs.to_frame(index=False).assign(
        run_id=[f"r{number}" for number in range(len(runs))],
        tokens=3 * sizes,
        passed=generator.random(len(runs)) < (0.4 + 0.5 * arm / len(arms) if tokens is None else 1),
        score=generator.choice([0.1, 0.5, 1], len(runs)),
        size=sizes,
    )


SHAPES = {
    "plain": lambda: made_up(["old", "new"], ["find", "read", "sum"], 5),
    "long names": lambda: made_up([LONG, f"{LONG} 2", AWKWARD], [AWKWARD, "_hidden", "W" * 60, "naïve"], 4),
    "one cell": lambda: made_up(["old", "new"], ["only"], 3),
    "50 arms": lambda: made_up([f"agent {number}" for number in range(50)], ["a", "b", "c"], 2),
    "constant": lambda: made_up(["old", "new"], ["a", "b"], 5, lambda arm, task: 100 + 0 * arm),
    "zeros": lambda: made_up(["old", "new"], ["a", "b", "c"], 3, lambda arm, task: 100 * arm * task),
    "many runs": lambda: made_up(["old", "new"], ["a", "b"], 300),
    "many tasks": lambda: made_up(["old", "new"], [f"task {number}" for number in range(30)], 3),
}


def _traced(runs):
    size = runs["size"]
    turns = [
        runs[["run_id"]].assign(position=turn, input_tokens=turn * size * 0.8, output_tokens=0.3 * size).round()
        for turn in (1, 2)
    ]
    turns = pd.concat(turns).assign(tokens=lambda turns: turns["input_tokens"] + turns["output_tokens"])
    calls = runs[["run_id"]].assign(position=1, tool=runs["task"], result_tokens=size // 2)
    return ws.Dataset(runs=runs.drop(columns="size"), turns=turns, calls=calls)


def _pages(runs):
    pages = runs[["condition", "task"]].drop_duplicates().head(12).rename(columns={"task": "url"})
    return pages.assign(tool=pages["url"], description="Find a post.")


def _captured(runs):
    texts = pd.DataFrame({"channel": ["html", "tool"], "result": ["<p>Some more text.</p>", "Some text."]})
    return _pages(runs).drop(columns="description").merge(texts, how="cross")


def _arms(runs):
    return runs["condition"].unique()[:2].tolist()


def _narrowly(runs, by):
    """The `by` columns, without the task where there would be too many cells."""
    return by if len(runs[by].drop_duplicates()) <= 12 else ["condition"]


def _summary(runs, metric="tokens"):
    return ws.summarize(runs, metric, by=_narrowly(runs, ["condition", "task"]))


def _audit(runs):
    return ws.audit(_traced(runs), {"*": 900}, by=_narrowly(runs.assign(tool=runs["task"]), ["condition", "tool"]))


def _few_tasks(runs):
    return runs[runs["task"].isin(runs["task"].unique()[:4])]


def _some_arms(runs):
    return runs[runs["condition"].isin(runs["condition"].unique()[:9])]


def _capped(runs):
    return runs.assign(limit=np.where(~runs["passed"] & (runs["repeat"] == 0), "turns", None))


def _dated(runs):
    """Add columns to fit a trend against, and to compare changes across."""
    number = np.arange(len(runs)) % 17
    days = pd.Timestamp("2025-01-01") + pd.to_timedelta(30 * number, "D")
    return runs.assign(steps=1 + number**2, day=days, round=runs["repeat"] % 2)


# Each case gives a plot's positional arguments. Its name starts with the plot's.
CASES = {
    "comparison": lambda runs: (ws.compare(runs, *_arms(runs), margin=0.05, correction="bh"), runs),
    "comparison of many arms": lambda runs: (ws.compare(runs, _arms(runs)[0], by=[]),),
    "comparison of rates": lambda runs: (ws.compare(runs, *_arms(runs), metric="passed", by=[], margin=0.1), runs),
    "comparison overall": lambda runs: (ws.overall(runs, *_arms(runs), metric=["tokens", "passed"]),),
    "decision": lambda runs: (ws.decide(runs, *_arms(runs), improve="tokens", protect={"passed": 0.1, "score": 0.2}),),
    "decision by task": lambda runs: (ws.decide(_few_tasks(runs), *_arms(runs), protect={"tokens": 0.1}, by="task"),),
    "means": lambda runs: (_summary(runs), runs),
    "conditions": lambda runs: (_summary(runs[runs["condition"].isin(runs["condition"].unique()[:15])]), runs),
    "distribution": lambda runs: (_summary(runs), runs),
    "tasks": lambda runs: (ws.compare(runs, *_arms(runs), by=[]), runs),
    "tasks of rates": lambda runs: (ws.compare(runs, *_arms(runs), metric="passed"),),
    "ranking": lambda runs: (ws.rank(runs),),
    "pass_k": lambda runs: (ws.pass_rates(runs, k=[1, 2, 3]).head(27),),
    "pass_curve": lambda runs: (ws.pass_curve(_some_arms(_capped(runs)), "tokens"), _capped(runs)),
    "pass_curve without data": lambda runs: (ws.pass_curve(_some_arms(runs), "tokens"),),
    "trend": lambda runs: (ws.trend(_some_arms(_dated(runs)), "steps", log=True), _dated(runs)),
    "trend of spending": lambda runs: (ws.trend(_some_arms(_dated(runs)), "day", "tokens"), _dated(runs)),
    "interaction": lambda runs: (ws.interaction(_dated(runs), *_arms(runs), across="round"),),
    "interaction of tasks": lambda runs: (
        ws.interaction(
            runs[runs["task"].isin(runs["task"].unique()[:3])], *_arms(runs), across="task", metric=["tokens", "passed"]
        ),
    ),
    "pareto": lambda runs: (ws.pass_rates(runs),),
    "pareto of scores": lambda runs: (ws.summarize(runs, ["score", "tokens"], by="condition"),),
    "sensitivity": lambda runs: (ws.sensitivity(_few_tasks(runs), *_arms(runs)),),
    "power": lambda runs: (ws.plan(_few_tasks(runs), _arms(runs)[0], change=0.3),),
    "power of tasks": lambda runs: (ws.plan(runs, _arms(runs)[0], change=0.3, by=[]),),
    "payloads": lambda runs: (_audit(runs),),
    "budgets": lambda runs: (_audit(runs), _traced(runs)),
    "catalog": lambda runs: (ws.catalog(_pages(runs)),),
    "channels": lambda runs: (ws.channels(_captured(runs)),),
    "context_growth": lambda runs: (ws.context_growth(_traced(runs)).head(16),),
    "breakdown": lambda runs: (ws.breakdown(_traced(runs), by="condition"),),
    "explain": lambda runs: (ws.explain(_traced(runs), *_arms(runs), by="task" if runs["task"].nunique() < 5 else []),),
}


@cache
def arguments(case, shape="plain"):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ws.ResultWarning)
        return CASES[case](SHAPES[shape]())


def plot_of(case):
    return getattr(ws.plot, case.split()[0])


def draw(case, shape="plain", **options):
    return plot_of(case)(*arguments(case, shape), **options)
