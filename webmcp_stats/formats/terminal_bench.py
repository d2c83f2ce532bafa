"""The results of Terminal-Bench 1, Harbor's forerunner: a results.json for the job, and one for each trial."""

import re
from collections.abc import Iterator

from webmcp_stats.loading.files.file import File
from webmcp_stats.loading.files.protocol import Format, NotRuns, Run
from webmcp_stats.loading.logs.siblings import digest_of, record_of
from webmcp_stats.parsing.record_fields import Record, count, elapsed, objects, stated_accuracy
from webmcp_stats.schema import Disruption

_METADATA = "run_metadata.json"
_ATTEMPT = re.compile(r"\.(\d+)-of-\d+")
_WORKING_FILE = re.compile(r"\.\d+-of-\d+[^/]*/(agent-logs/|sessions/|panes/|commands\.txt)")
_LIMITS = {"agent_timeout": "time", "context_length_exceeded": "context", "output_length_exceeded": "output"}


class TerminalBench(Format):
    """A trial is a run. One with no verdict is a failure, as the benchmark counts it."""

    name = "terminal-bench"

    def recognises(self, file: File) -> bool:
        if _is_working_file(file):
            return True
        first = file.first
        return _is_trial(first) or ("results" in first and "n_resolved" in first) or _is_metadata(file)

    def read(self, file: File) -> Iterator[Run]:
        if _is_working_file(file):
            raise NotRuns("it is a working file of a trial")
        if _is_metadata(file):
            raise NotRuns("it describes a job, and holds none of its results")
        for record in file.records():
            yield from [_trial_in_folder(record, file)] if _is_trial(record) else _job(record, file)


def _is_trial(record: Record) -> bool:
    return "trial_name" in record and "is_resolved" in record


def _is_working_file(file: File) -> bool:
    return "-of-" in file.path and _WORKING_FILE.search(file.path) is not None


def _is_metadata(file: File) -> bool:
    """People rename this file when they gather several jobs in one folder, so it is also known by its fields."""
    first = file.first
    is_marked = file.name == _METADATA or "n_concurrent_trials" in first
    return is_marked and "agent_name" in first and "n_attempts" in first


def _job(job: Record, file: File) -> Iterator[Run]:
    trials = objects(job, "results")
    shared = _labels(file.sibling(_METADATA)) | stated_accuracy(job.get("accuracy"), 1, len(trials))
    if file.stem == "results":  # its folder names the job, as it does for the trials' own files
        shared["condition"] = file.place_name(with_stem=False)
    return (_run(trial, shared) for trial in trials)


def _trial_in_folder(trial: Record, file: File) -> Run:
    """The job's own results repeat every trial that finished before they were written."""
    job = file.sibling("../../results.json")
    if job and job.is_loaded and _identity(trial) in digest_of(job, _identities):
        raise NotRuns(f"it is part of {job.path}")
    run = _run(trial, _labels(file.sibling(f"../../{_METADATA}")))
    run.fields["condition"] = file.place_name(labels=[trial["trial_name"], trial["task_id"]], with_stem=False)
    return run


def _identities(job: Record) -> set[tuple[object, ...]]:
    return set(map(_identity, objects(job, "results"))) if "n_resolved" in job else set()


def _identity(trial: Record) -> tuple[object, ...]:
    return trial.get("id"), trial.get("trial_name"), trial.get("trial_started_at")


def _labels(metadata_file: File | None) -> Record:
    metadata = record_of(metadata_file)
    return {
        "suite": metadata.get("dataset_name"),
        "model": metadata.get("model_name"),
        "agent": metadata.get("agent_name"),
    }


def _disruption(trial: Record) -> str | None:
    if trial.get("is_resolved") is None:
        return Disruption.NO_VERDICT.value
    return Disruption.ENVIRONMENT_ERROR.value if trial.get("failure_mode") == "agent_installation_failed" else None


def _run(trial: Record, shared: Record) -> Run:
    name, started_at, failure = trial["trial_name"], trial.get("trial_started_at"), trial.get("failure_mode")
    attempt = _ATTEMPT.search(name)
    # Older versions give a trial no id, and use the same name in every job, so the start time is added.
    trial_id = trial.get("id") or (started_at and f"{name}@{started_at}")
    fields = shared | {
        "run_id": trial_id or None,
        "task": trial["task_id"],
        "repeat": attempt and int(attempt[1]),
        "passed": False if trial.get("is_resolved") is None else trial["is_resolved"],
        "limit": _LIMITS.get(str(failure)),
        "disruption": _disruption(trial),
        # Terminal-Bench writes 0 where the agent reported nothing.
        "input_tokens": count(trial, "total_input_tokens") or None,
        "output_tokens": count(trial, "total_output_tokens") or None,
        "duration_s": elapsed(trial, "agent_started_at", "agent_ended_at"),
        "recorded_at": started_at,
        "failure_mode": None if failure in ("unset", "none") else failure,
    }
    messages = [{"role": "user", "text": trial["instruction"]}] if trial.get("instruction") else []
    return Run(fields, trial, has_unique_id=bool(trial_id), messages=messages)
