"""How often the intervals of `explain` cover the true causes, and how often it names a cause where there is none."""

from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd

import webmcp_stats as ws
from benchmarks.simulation import Table

_RUNS_FOR_THE_TRUTH = 100_000


class Agent(NamedTuple):
    """An agent that calls one of its tools at random after each model call but the last."""

    prompt: float = 5000
    extra_steps: float = 2.0  # the mean of a Poisson count, after the first tool call
    first_tool_scale: float = 1.0
    tools: int = 3

    def run(self, generator, runs):
        """Return the runs' `turns` and `calls`, in which `run_id` counts from 0."""
        n_turns = 2 + generator.poisson(self.extra_steps, runs)
        run, first = np.repeat(np.arange(runs), n_turns), np.repeat(np.cumsum(n_turns) - n_turns, n_turns)
        position, tool = np.arange(len(run)) - first + 1, generator.integers(self.tools, size=len(run))
        size = np.ceil(generator.lognormal(6.5, 0.6, len(run)) * np.where(tool == 0, self.first_tool_scale, 1))
        output = np.ceil(generator.lognormal(4.5, 0.4, len(run)))
        gained = np.cumsum(size + output) - size - output
        inputs = np.rint(generator.normal(self.prompt, 20, runs))[run] + gained - gained[first]
        steps = pd.DataFrame({"run_id": run, "position": position})
        calls = steps.assign(turn=position, tool=tool.astype(str), result_tokens=size)[position < n_turns[run]]
        return steps.assign(input_tokens=inputs, output_tokens=output), calls


class Design(NamedTuple):
    """Two agents, each run on `tasks` tasks. The treatment has `more_runs` times as many runs as the baseline.

    With `is_fitted`, the model calls are not recorded, so each study's split is estimated from its own runs.
    """

    baseline: Agent = Agent()
    treatment: Agent = Agent()
    tasks: int = 1
    more_runs: int = 1
    is_fitted: bool = False

    def explain(self, generator, studies, repeats):
        tables = {"runs": [], "turns": [], "calls": []}
        for name, agent, each in (("old", self.baseline, repeats), ("new", self.treatment, repeats * self.more_runs)):
            turns, calls = agent.run(generator, studies * self.tasks * each)
            runs = turns.groupby("run_id", as_index=False)[["input_tokens", "output_tokens"]].sum()
            study, task = np.divmod(runs["run_id"] // each, self.tasks)
            runs = runs.assign(condition=name, study=study, task=task.astype(str))
            for parts, table in zip(tables.values(), (runs, turns, calls), strict=True):
                parts.append(table.assign(run_id=name + table["run_id"].astype(str)))
        runs, turns, calls = (pd.concat(parts, ignore_index=True) for parts in tables.values())
        if self.is_fitted:
            data = ws.Dataset(runs=runs.assign(model=runs["study"].astype(str)), calls=calls.drop(columns="turn"))
        else:
            data = ws.Dataset(runs=runs, turns=turns, calls=calls)
        result = ws.explain(data, "old", "new", by="study")
        result = result[result["study"].isin(result.loc[result["cause"] == "prompt size", "study"])]  # those split
        return result.assign(name=result["tool"].fillna(result["cause"]))


@cache
def _true_causes(baseline, treatment):
    result = Design(baseline, treatment).explain(np.random.default_rng(0), 1, _RUNS_FOR_THE_TRUTH)
    return result.set_index("name")["difference"] * (baseline != treatment)


def coverage(generator, studies, design, repeats):
    """The coverage of the cause that is covered least often."""
    result = design.explain(generator, studies, repeats)
    truth = result["name"].map(_true_causes(design.baseline, design.treatment))
    return truth.between(result["difference_low"], result["difference_high"]).groupby(result["name"]).mean().min()


def names_a_cause(generator, studies, design, repeats):
    """Counts every significant cause, although the findings leave out the negligible ones."""
    return design.explain(generator, studies, repeats).groupby("study")["significant"].any().mean()


def finds_the_prompt(generator, studies, design, repeats):
    return design.explain(generator, studies, repeats).query("cause == 'prompt size'")["significant"].mean()


def tables():
    identical = {
        "Identical arms": Design(),
        "Identical arms, 10 tools": Design(Agent(tools=10), Agent(tools=10)),
        "Identical arms, model calls nearly constant": Design(Agent(extra_steps=0.3), Agent(extra_steps=0.3)),
        "Identical arms, one with three times the runs": Design(more_runs=3),
        "Identical arms, 5 tasks": Design(tasks=5),
    }
    larger_prompt = {"A prompt 30% larger": Design(treatment=Agent(prompt=6500))}
    changed = larger_prompt | {
        "One tool's responses halved": Design(treatment=Agent(first_tool_scale=0.5)),
        "One more model call": Design(treatment=Agent(extra_steps=3.0)),
    }
    runs, studies = (3, 5, 10), 2000
    held = dict.fromkeys(identical | changed, 5)
    # A fit counts less as output than the accounting does, so its truth differs where the model calls change.
    fitted = {
        name: (identical | changed)[name]._replace(is_fitted=True)
        for name in ("Identical arms", "A prompt 30% larger", "One tool's responses halved")
    }
    return [
        Table(
            "Coverage of explain's least covered cause, by runs",
            coverage,
            identical | changed,
            runs,
            at_least=0.92,
            held_from=held,
            studies=studies,
        ),
        Table(
            "Studies in which explain names a false cause, by runs",
            names_a_cause,
            identical,
            runs,
            at_most=0.08,
            held_from=held,
            studies=studies,
        ),
        Table(
            "Studies in which explain names the prompt, by runs",
            finds_the_prompt,
            larger_prompt,
            runs,
            at_least=0.95,
            held_from=held,
            studies=studies,
        ),
        Table("Coverage of a fitted split's causes, by runs", coverage, fitted, (10, 20), at_least=0.92, studies=1000),
        Table(
            "Studies in which a fitted split has a false cause, by runs",
            names_a_cause,
            {"Identical arms": fitted["Identical arms"]},
            (10, 20),
            at_most=0.08,
            studies=1000,
        ),
    ]
