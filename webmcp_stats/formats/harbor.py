"""Harbor's jobs: a folder for each trial, with its result.json and the trajectory that its agent wrote."""

import re
from collections.abc import Iterator
from pathlib import PureWindowsPath
from typing import Any, NamedTuple

from webmcp_stats.dataset.spelling import as_number
from webmcp_stats.formats.atif import Trajectory
from webmcp_stats.loading.files.file import File
from webmcp_stats.loading.files.protocol import Format, Item, Note, NotRuns, Run
from webmcp_stats.loading.logs.failures import disruption_of_exception
from webmcp_stats.loading.logs.siblings import digest_of, loaded_with, record_of
from webmcp_stats.parsing.record_fields import (
    Record,
    count,
    elapsed,
    error_text,
    is_share,
    mapping,
    objects,
    parsed_field,
    stated_accuracy,
)
from webmcp_stats.schema import Disruption
from webmcp_stats.tokens.token_counts import complete_sum

_WORKING_FOLDERS = frozenset({"agent", "verifier", "artifacts", "steps"})
_SETTINGS = ("config.json", "lock.json")
# Agents name their exceptions themselves. A time-out of the set-up or of the verifier is not the agent's limit.
_LIMITS = {
    "time": re.compile(r"AgentTime[dD]?[oO]ut"),
    "context": re.compile(r"Context\w*Exceeded"),
    "output": re.compile(r"Output(Length|Token)\w*Exceeded"),
}


class Harbor(Format):
    """A trial is a run. The job's own files, and whatever an agent left in a trial's folder, are not."""

    name = "harbor"

    def recognises(self, file: File) -> bool:
        if _owner(file) is not None:
            return True
        first = file.first
        return _is_trial(first) or "n_total_trials" in first or ("trial_name" in first and "trials_dir" in first)

    def read(self, file: File) -> Iterator[Item]:
        if owner := _owner(file):
            raise NotRuns(f"it is part of {owner.path}")
        for record in file.records():
            if _is_trial(record):
                yield from _trial_in_folder(record, file)
            elif "trial_name" in record:
                raise NotRuns("it sets up a trial that has no result.json, so the trial did not finish", warns=True)
            else:
                yield from _job(record, file)


def _is_trial(record: Record) -> bool:
    return "trial_name" in record and "task_name" in record


def _owner(file: File) -> File | None:
    """The result of the trial or job whose settings or working file this is."""
    for depth, folder in enumerate(() if _WORKING_FOLDERS.isdisjoint(file.folders) else reversed(file.folders), 1):
        for name in ("result.json", "config.json") if folder in _WORKING_FOLDERS else ():
            if trial := loaded_with(file.sibling("../" * depth + name), '"trial_name"'):
                return trial
    if file.name in _SETTINGS:
        result = file.sibling("result.json")
        return loaded_with(result, '"trial_name"') or loaded_with(result, '"n_total_trials"')
    return None


def _job(job: Record, file: File) -> Iterator[Item]:
    """A job's result holds totals. Its trials are read from their folders, or from itself if it has none."""
    found, expected = len(file.siblings("*/result.json")), count(job, "n_total_trials")
    listed = objects(job, "trial_results")
    if not found and listed:
        summaries = _summaries(job)
        yield from (_run(trial, Trajectory(), summaries.get(trial["trial_name"])) for trial in listed)
    elif found == expected:
        raise NotRuns("it holds a job's totals, and the trials are in the folders beside it")
    else:
        raise NotRuns(f"it holds the totals of {expected} trials, and {found} trials are beside it", warns=True)


class _Summary(NamedTuple):
    """What a job's result says of the trials of one agent, model and dataset."""

    has_verdicts: bool  # whether all their rewards are between 0 and 1
    stated: Record


def _summaries(job: Record) -> dict[str, _Summary]:
    """The summary that covers each trial, by the trial's name."""
    summaries: dict[str, _Summary] = {}
    groups = mapping(mapping(job, "stats"), "evals") if "n_total_trials" in job else {}
    for group in groups.values():
        by_reward = _main_reward(mapping(group, "reward_stats")) or {}
        names = {name for named in (*by_reward.values(), *mapping(group, "exception_stats").values()) for name in named}
        rewards, mean = {float(reward) for reward in by_reward}, next(iter(objects(group, "metrics")), {}).get("mean")
        stated = stated_accuracy(mean, 1, len(names)) if rewards <= {0, 1} else {}
        summaries |= dict.fromkeys(names, _Summary(all(map(is_share, rewards)), stated))
    return summaries


def _main_reward(by_name: Record) -> Any:
    """Of several rewards, the one named "reward" decides."""
    return by_name.get("reward", next(iter(by_name.values())) if len(by_name) == 1 else None)


def _trial_in_folder(trial: Record, file: File) -> Iterator[Item]:
    trajectory, job = Trajectory(), file.sibling("../result.json")
    steps = [f"steps/{step.get('step_name')}/" for step in objects(trial, "step_results")]
    for other in filter(None, (file.sibling(f"{folder}agent/trajectory.json") for folder in ("", *steps))):
        if "schema_version" in (document := record_of(other)):  # some agents write a log of their own kind here
            trajectory.add(document, other)
    run = _run(trial, trajectory, digest_of(job, _summaries).get(trial["trial_name"]) if job else None)
    run.fields["condition"] = _condition(trial, file)
    yield run
    yield from trajectory.notes
    if run.fields["score"] is not None and run.fields["passed"] is None:
        yield Note("its job's rewards are not between 0 and 1, so it has a score and no verdict")


def _condition(trial: Record, file: File) -> str:
    """The job, and the agent too where one job ran several."""
    logged = PureWindowsPath(mapping(trial, "config").get("trials_dir") or "").name  # takes either slash
    above = [name for name in file.folders[:-1] if name != "jobs"]
    place = file.place_name(labels=["jobs", *file.folders[-1:], trial["trial_name"]], with_stem=False)
    job = place if above or not logged else logged
    settings = file.sibling("../config.json")
    agents = {agent.get("name") for agent in objects(settings.first if settings else {}, "agents")}
    return f"{job}/{mapping(trial, 'agent_info').get('name')}" if len(agents) > 1 else job


def _run(trial: Record, trajectory: Trajectory, summary: _Summary | None) -> Run:
    started = [
        step for step in objects(trial, "step_results") if step.get("agent_result") or step.get("agent_execution")
    ]
    stages = [trial] if trial.get("agent_result") else started or [trial]
    spent = [mapping(stage, "agent_result") for stage in stages]
    counts = (complete_sum(count(each, f"n_{kind}_tokens") for each in spent) for kind in ("input", "output", "cache"))
    agent = mapping(trial, "agent_info")
    timings = [mapping(stage, "agent_execution") for stage in stages]
    fields = trajectory.totals(agent.get("name"), *counts) | _outcome(trial, summary is None or summary.has_verdicts)
    fields |= (summary.stated if summary else {}) | {
        "run_id": trial.get("id") or trial["trial_name"],
        "suite": trial.get("source"),
        "task": trial["task_name"],
        "model": mapping(agent, "model_info").get("name"),
        "provider": mapping(agent, "model_info").get("provider"),
        "cost_usd": complete_sum(parsed_field(each, "cost_usd", as_number) for each in spent),
        "duration_s": complete_sum(elapsed(timing, "started_at", "finished_at") for timing in timings),
        "tool_calls": trajectory.tool_calls,
        "final_response": None if _was_interrupted(fields) else trajectory.final_response,
        "recorded_at": trial.get("started_at"),
        "agent": agent.get("name"),
        "trial_name": trial["trial_name"],
    }
    tools = list(trajectory.tools.values())
    return Run(
        fields, trial, trajectory.calls, trajectory.turns, tools, has_unique_id=True, messages=trajectory.said.rows
    )


def _was_interrupted(outcome: Record) -> bool:
    """Whether an exception stopped the agent. An exception of the verifier comes after the agent has finished."""
    kind = outcome["exception"]
    return bool(kind) and disruption_of_exception(kind) != Disruption.GRADER_ERROR


def _outcome(trial: Record, has_verdicts: bool) -> Record:
    """An exception is an error only if it left no valid reward.

    Harbor still verifies a trial whose agent timed out or whose provider failed, and counts that reward. So do we.
    """
    given = mapping(mapping(trial, "verifier_result"), "rewards")
    rewards = {name: parsed_field(given, name, as_number) for name in given}
    raised = [mapping(stage, "exception_info") for stage in (trial, *objects(trial, "step_results"))]
    exception = next(filter(None, raised), {})
    kind, is_invalid = exception.get("exception_type"), trial.get("reward_valid") is False
    score, error = _main_reward(rewards), None
    if (exception and not rewards) or (is_invalid and (exception or rewards)):
        score = None
        error = error_text(f"{kind}: {exception.get('exception_message')}" if kind else "the reward is not valid")
    return {f"reward.{name}": value for name, value in rewards.items() if len(rewards) > 1} | {
        "score": score,
        "passed": score == 1 if score is not None and has_verdicts and is_share(score) else None,
        "error": error,
        "limit": next((limit for limit, pattern in _LIMITS.items() if pattern.search(str(kind))), None),
        "disruption": None if error else disruption_of_exception(kind),
        "exception": kind,
    }
