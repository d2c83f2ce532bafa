"""The folder of an experiment's logs: one Inspect log for each run, which appears only once the run has ended."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from webmcp_stats.capturing.json_file import write_json
from webmcp_stats.errors import DataError, OptionError
from webmcp_stats.experiment.blocked import Reason
from webmcp_stats.experiment.experiment_design import Trial
from webmcp_stats.wording import some_of


class LogFolder:
    """The runs that are already in the folder.

    `finished` holds those that ended without an error. `tokens_spent` also counts interrupted runs.
    `blocked_writes` has the first blocked write to the site of each run that had one.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.ledger = path / ".tokens-spent"
        self.finished: set[Trial] = set()
        self.models_with_calls: set[str] = set()
        self.blocked_writes: dict[Trial, str] = {}
        self.tokens_spent = 0
        self._was_cached_by_default = False
        self._recorded: list[dict[str, Any]] = []
        for file in sorted(path.glob("*.json")):
            with _explaining_damage(file):
                self._note(json.loads(file.read_bytes()))
        if self.ledger.exists():
            with _explaining_damage(self.ledger):
                self.tokens_spent = max(self.tokens_spent, int(self.ledger.read_text()))

    def add(self, name: str, log: dict[str, Any]) -> None:
        write_json(self.path / name, log)
        self._note(log)

    def check_same_design(self, settings: Mapping[str, Any]) -> None:
        # Logs from 0.3.0 have no `cache` setting. `check_uncached` covers them.
        recorded = [{"run.cache": settings["run.cache"]} | each["design"] for each in self._recorded]
        if changes := _changes(recorded, settings):
            raise self._refusal(f"The design has changed ({changes})", "Undo the change")

    def check_same_rule(self, settings: Mapping[str, Any]) -> None:
        """The first repeat is exempt, so that a mistake which shows at the first look can still be corrected."""
        recorded = [each.get("stopping_rule") for each in self._recorded if each["trial"]["repeat"] > 1]
        if None in recorded:
            raise self._refusal("`stop_on` has been added", "Remove it")
        if changes := _changes([each for each in recorded if each], settings):
            undo = "Undo the change"
            if changes == "planned_repeats" and recorded[0]:
                undo = f"To go beyond the plan, set planned_repeats = {recorded[0]['planned_repeats']} in that table"
            raise OptionError(
                f"The `stop_on` table has changed ({changes}) since the runs in {self.path} were made, and its error "
                f"rates hold only for a rule that was fixed in advance. {undo}, or start a new experiment."
            )

    def check_uncached(self) -> None:
        if self._was_cached_by_default:
            raise self._refusal(
                "The default for the prompt cache has changed from on to off", "Set `cache = true` under [run]"
            )

    def check_same_site(self, fingerprints: Mapping[str, str]) -> None:
        if changes := _changes([each["site"] for each in self._recorded], fingerprints):
            raise self._refusal(f"The tools have changed (on {changes})", "Deploy the earlier tools again")

    def _refusal(self, problem: str, undo: str) -> OptionError:
        return OptionError(
            f"{problem} since the runs in {self.path} were made, so new runs would not be comparable. "
            f"{undo}, or start a new experiment by moving that folder or changing `source` under [data]."
        )

    def _note(self, log: Any) -> None:
        spec = log.get("eval") if isinstance(log, dict) else None
        if not isinstance(spec, dict) or "webmcp_stats" not in (spec.get("metadata") or {}):
            return
        (sample,), trial = log["samples"], Trial(**spec["metadata"]["trial"])
        self._recorded.append(spec["metadata"])
        usages = sample["model_usage"].values()
        self.tokens_spent += sum(usage["total_tokens"] for usage in usages)
        if "run.cache" not in spec["metadata"]["design"]:
            self._was_cached_by_default |= any(each.get("input_tokens_cache_write") for each in usages)
        if any(message["role"] == "tool" for message in sample["messages"]):
            self.models_with_calls.add(trial.model)
        for blocked in sample["metadata"].get("blocked", ()):
            if blocked["reason"] == Reason.WRITE:
                self.blocked_writes.setdefault(trial, f"{blocked['method']} {blocked['url']}")
        if not sample.get("error"):
            self.finished.add(trial)


def _changes(recorded: list[dict[str, Any]], now: Mapping[str, Any]) -> str:
    return some_of(sorted({key for then in recorded for key in {*then, *now} if then.get(key) != now.get(key)}))


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Lock the folder, since a second `run` at the same time would duplicate the runs."""
    path.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path / ".lock", timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise DataError(f"Another `run` is writing to {path}. Wait for it to end.") from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def _explaining_damage(file: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, KeyError, TypeError) as error:
        raise DataError(f"{file} is damaged ({type(error).__name__}: {error}). Restore it or remove it.") from None
