"""Make an experiment's missing runs with Inspect, in order, and save each log when its run ends."""

import json
import logging
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import AbstractAsyncContextManager, ExitStack, contextmanager
from itertools import islice, product
from pathlib import Path
from typing import Any

import jsonschema  # noqa: F401  # Inspect would import it in the first tool call, and add a second to that run
from inspect_ai import Task, TaskSource, eval_async
from inspect_ai.log import EvalLog
from inspect_ai.util._display import init_display_type  # eval_async has no `display` argument

from webmcp_stats import __version__
from webmcp_stats.capturing.address import scrubbed
from webmcp_stats.errors import OptionError
from webmcp_stats.experiment.agent import Agent
from webmcp_stats.experiment.budget import Budget
from webmcp_stats.experiment.experiment_design import Design, Trial
from webmcp_stats.experiment.log_folder import LogFolder
from webmcp_stats.experiment.model_setup import check_schemas, configured_model
from webmcp_stats.experiment.providers import FILTERED_REQUEST
from webmcp_stats.experiment.tool_source import ToolSource
from webmcp_stats.progress import progress

MOST_ERRORS_IN_A_ROW = 3


class Scheduler(TaskSource):
    """Gives Inspect the next run whenever one ends, until all are done, the tokens run out or errors persist."""

    def __init__(self, design: Design, folder: LogFolder, parallel: int) -> None:
        self.budget = Budget(design.run.max_tokens, folder.tokens_spent, folder.ledger)
        self.errors: list[str] = []
        self._design, self._folder, self._parallel = design, folder, parallel
        self._errors_in_a_row = 0
        self._secrets: list[str] = []
        self._waiting: Iterator[Task] = iter(())
        self._ticks: Iterator[Trial] = iter(())

    async def run(self, opening: AbstractAsyncContextManager[ToolSource], batches: Iterable[list[Trial]]) -> None:
        """Check the models and the tools before any token is spent, and then make each batch of runs in turn."""
        design = self._design
        with ExitStack() as stack:
            models = {name: stack.enter_context(configured_model(name, design.run)) for name in design.run.models}
            keys = [model.api.api_key for model in models.values() if model.api.api_key]
            _check_no_key_is_passed_on(design, keys)
            async with opening as source:
                for model, (condition, tools) in product(models, source.first_tools.items()):
                    check_schemas(model, condition, tools)
                self._folder.check_same_site(source.fingerprints)
                self._secrets = [*source.secrets, *keys]
                settings = {"design": design.fixed_settings(), "site": source.fingerprints}
                metadata = {"webmcp_stats": __version__, **source.versions, **settings}
                metadata |= {"stopping_rule": design.stopping_rule.settings} if design.stopping_rule else {}
                for trials in batches:
                    await self._make(trials, Agent(design, models, source, self.budget), metadata)
                    if self._must_stop:
                        break

    @property
    def has_persistent_errors(self) -> bool:
        return self._errors_in_a_row >= MOST_ERRORS_IN_A_ROW

    @property
    def _must_stop(self) -> bool:
        return bool(self.budget.exhausted) or self.has_persistent_errors

    async def _make(self, trials: list[Trial], agent: Agent, metadata: dict[str, Any]) -> None:
        """Make a batch of runs, and return when none is in progress."""
        self._waiting = (agent.task(trial, metadata) for trial in trials)
        self._ticks = iter(progress(trials, "Running", unit="runs"))
        next(self._ticks)  # the bar counts an item only when the next one is requested
        init_display_type("log")  # silent while logging is off; "none" leaves an empty widget in a notebook
        with tempfile.TemporaryDirectory() as staging, _without_logging():
            await eval_async(
                self,
                model=None,
                max_tasks=self._parallel,
                fail_on_error=False,
                log_dir=staging,
                log_format="json",
                log_model_api=True,  # keeps the tools as they were sent, and the provider's raw response
                log_realtime=False,
                ctl_server=False,
            )

    def initial_tasks(self) -> list[Task]:
        return list(islice(self._waiting, self._parallel))

    async def task_complete(self, log: EvalLog) -> list[Task]:
        if log.status != "success":  # a run that ended in an error is a "success" too, unless it was cancelled
            self.errors += [scrubbed(log.error.message, self._secrets)] if log.error else []
            return []
        staged = Path(log.location)
        record = scrubbed(json.loads(staged.read_bytes(), object_hook=_with_plain_traceback), self._secrets)
        staged.unlink()
        (sample,) = record["samples"]
        error = sample["error"]["message"] if sample.get("error") else None
        has_begun = any(event["event"] == "model" for event in sample["events"])
        if has_begun or not self.budget.exhausted:
            self._folder.add(staged.name, record)
        next(self._ticks, None)
        self.errors += [error] if error else []
        if not (error or "").startswith(FILTERED_REQUEST):  # one filtered task must not hold up the others
            self._errors_in_a_row = self._errors_in_a_row + 1 if error else 0
        if self._must_stop:
            self._waiting = iter(())
        return list(islice(self._waiting, 1))


def _check_no_key_is_passed_on(design: Design, keys: list[str]) -> None:
    for condition, server in design.servers.items():
        for name, value in server.environment().items():
            if value in keys:
                raise OptionError(
                    f"The server of {condition!r} would get the model's key through {name}, and could spend outside "
                    "max_tokens. Remove that name from `env`, or give the server a key of its own."
                )


def _with_plain_traceback(record: dict[str, Any]) -> dict[str, Any]:
    """Replace the coloured traceback, whose escape codes and line breaks could hide a key from redaction."""
    return record | {"traceback_ansi": record.get("traceback", "")} if "traceback_ansi" in record else record


@contextmanager
def _without_logging() -> Iterator[None]:
    """Turn logging off. A provider's error may repeat the key, and we cannot redact Inspect's own trace file."""
    before = logging.root.manager.disable
    logging.disable()
    try:
        yield
    finally:
        logging.disable(before)
