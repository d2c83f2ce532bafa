"""Make an experiment's missing runs on Inspect, in order, and keep each log as its run ends."""

import json
import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice, product
from pathlib import Path
from typing import Any

import jsonschema  # noqa: F401  # Inspect would import it in the first tool call, and add a second to that run
from inspect_ai import Task, TaskSource, eval_async
from inspect_ai.log import EvalLog
from inspect_ai.model import GenerateConfig, Model, get_model
from inspect_ai.util._display import init_display_type  # eval_async has no `display` argument
from rich.text import Text

from webmcp_stats import __version__
from webmcp_stats.capturing.address import scrubbed
from webmcp_stats.capturing.chromium import launched
from webmcp_stats.capturing.tab import Tabs
from webmcp_stats.errors import OptionError
from webmcp_stats.experiment.agent import Agent
from webmcp_stats.experiment.budget import Budget
from webmcp_stats.experiment.experiment_design import Design, Trial
from webmcp_stats.experiment.log_folder import LogFolder
from webmcp_stats.experiment.start_pages import check_start_pages
from webmcp_stats.progress import progress

_TIMEOUT_S = 30
_MOST_ERRORS_IN_A_ROW = 3


class Scheduler(TaskSource):
    """Hands Inspect the next run whenever one ends, until they are done, the tokens run out or errors persist."""

    def __init__(self, design: Design, folder: LogFolder, trials: list[Trial], parallel: int) -> None:
        self.budget = Budget(design.run.max_tokens, folder.tokens_spent, folder.ledger)
        self.errors: list[str] = []
        self._design, self._folder, self._trials, self._parallel = design, folder, trials, parallel
        self._errors_in_a_row = 0
        self._secrets: list[str] = []
        self._waiting: Iterator[Task] = iter(())
        self._ticks: Iterator[Trial] = iter(())

    async def run(self, program: str, sandbox: bool) -> None:
        design = self._design
        models = {name: _model(name, design.run.max_reply_tokens) for name in design.run.models}
        self._secrets += [model.api.api_key or "" for model in models.values()]
        for condition, task in product(design.conditions, design.tasks):
            self._secrets += design.start(condition, task).secrets
        async with launched(program, sandbox) as browser:
            tabs = Tabs(browser, _TIMEOUT_S)
            site = await check_start_pages(tabs, design)
            self._folder.check_same_site(site)
            agent = Agent(design, models, tabs, self.budget)
            metadata = {
                "webmcp_stats": __version__,
                "browser": browser.version,
                "design": design.fixed_settings(),
                "site": site,
            }
            self._waiting = (agent.task(trial, metadata) for trial in self._trials)
            self._ticks = iter(progress(self._trials, "Running", unit="runs"))
            next(self._ticks)  # a bar counts an item when the next is asked for
            init_display_type("log")  # silent without logging; "none" leaves an empty widget in a notebook
            with tempfile.TemporaryDirectory() as staging, _without_logging():
                await eval_async(
                    self,
                    model=None,
                    max_tasks=self._parallel,
                    fail_on_error=False,
                    log_dir=staging,
                    log_format="json",
                    log_model_api=True,  # the request holds the tools as the provider got them
                    log_realtime=False,
                    ctl_server=False,
                )

    def initial_tasks(self) -> list[Task]:
        return list(islice(self._waiting, self._parallel))

    async def task_complete(self, log: EvalLog) -> list[Task]:
        if log.status != "success":  # Inspect's word for a run that ended, even in an error, and was not cancelled
            self.errors += [scrubbed(log.error.message, self._secrets)] if log.error else []
            return []
        staged = Path(log.location)
        record = scrubbed(json.loads(staged.read_bytes(), object_hook=_with_plain_traceback), self._secrets)
        staged.unlink()
        (sample,) = record["samples"]
        error = sample["error"]["message"] if sample.get("error") else None
        if not (error and self.budget.is_exhausted and not sample["model_usage"]):  # such a run never began
            self._folder.add(staged.name, record)
        next(self._ticks, None)
        self.errors += [error] if error else []
        self._errors_in_a_row = self._errors_in_a_row + 1 if error else 0
        if self.budget.is_exhausted or self._errors_in_a_row >= _MOST_ERRORS_IN_A_ROW:
            self._waiting = iter(())
        return list(islice(self._waiting, 1))


def _with_plain_traceback(record: dict[str, Any]) -> dict[str, Any]:
    """In the terminal's form of a traceback, colours and line breaks can split a key and hide it from redaction."""
    return record | {"traceback_ansi": record.get("traceback", "")} if "traceback_ansi" in record else record


@contextmanager
def _without_logging() -> Iterator[None]:
    """Inspect keeps a trace file of its own, from which we could not redact a key that a provider's error repeats."""
    before = logging.root.manager.disable
    logging.disable()
    try:
        yield
    finally:
        logging.disable(before)


def _model(name: str, max_reply_tokens: int) -> Model:
    config = GenerateConfig(max_tokens=max_reply_tokens, max_retries=8, max_transient_retries=2)
    try:
        model = get_model(name, config=config, memoize=False)
    except Exception as error:  # each provider has its own errors for a missing key, package or model
        reason = " ".join(Text.from_markup(str(getattr(error, "message", error))).plain.split())
        raise OptionError(f"The model {name!r} cannot be used. {reason.removeprefix('ERROR: ')}") from None
    if hasattr(model.api, "strict_tools"):
        model.api.strict_tools = False  # strict mode changes the definitions, and rules out optional parameters
    return model
