"""Run an experiment: announce its size and cost, make the missing runs, and report the outcome."""

import math
import os
import shlex
from collections.abc import Iterator
from datetime import UTC, datetime
from importlib.util import find_spec
from pathlib import Path

from webmcp_stats.capturing.event_loop import run_to_end
from webmcp_stats.errors import OptionError, warn
from webmcp_stats.experiment.experiment_design import Design, Trial
from webmcp_stats.experiment.log_folder import LogFolder, locked
from webmcp_stats.progress import message_stream
from webmcp_stats.tokens.prices import PARTS, PublishedPrices
from webmcp_stats.wording import counted, listed

_LONGEST_ERROR = 2000  # room for any message of a provider, but not for a whole HTML page
_ATTEMPTS_AT_A_REPEAT = 2  # so that one passing outage does not end an experiment with `stop_on`


def run_experiment(
    design: Design,
    path: Path,
    *,
    dry_run: bool = False,
    allow_commands: bool = False,
    parallel: int = 4,
    browser: str | os.PathLike[str] | None = None,
    sandbox: bool = True,
) -> str | None:
    """Write the missing runs' logs into the folder. If some are still missing afterwards, return the reason."""
    if not isinstance(parallel, int) or parallel < 1:
        raise OptionError(f"parallel is {parallel!r}. Give a whole number, 1 or more.")
    if dry_run:
        _announce(design, LogFolder(path))
        return None
    if not all(map(find_spec, ["inspect_ai", "mcp", *(["playwright"] if design.has_pages else [])])):
        raise OptionError('Running needs the extra `agent`. In a clone of the project, run: pip install ".[agent]"')
    with locked(path):
        folder = LogFolder(path)
        if not (trials := _announce(design, folder)):
            return None
        batches = _Batches(design, folder)
        if not allow_commands and any(keys.command for keys in design.servers.values()):
            raise OptionError(
                "Nothing was run, because this study starts a command, which would run with all your permissions. "
                "If you trust each command above, run again with --allow-commands (allow_commands=True in Python)."
            )
        from webmcp_stats.experiment.conditions import tool_source
        from webmcp_stats.experiment.scheduler import MOST_ERRORS_IN_A_ROW, Scheduler

        scheduler = Scheduler(design, folder, parallel)
        run_to_end(scheduler.run(tool_source(design, browser, sandbox), batches))
    missing = len(set(trials) - folder.finished)
    _say(f"Finished {counted(len(trials) - missing, 'run')}. {_spending(scheduler.budget.spent, design)}")
    _warn_of_doubtful_runs(design, folder)
    if not missing or batches.is_decided:
        return None
    shortfall = f"The experiment is still missing {counted(missing, 'run')}."
    if exhausted := scheduler.budget.exhausted:
        return f"{shortfall} {exhausted} To continue, raise max_tokens under [run] and run the study again."
    cause = f"{counted(len(scheduler.errors), 'attempt')} ended in an error"
    if scheduler.has_persistent_errors:
        cause = f"It stopped because {MOST_ERRORS_IN_A_ROW} runs in a row ended in an error"
    last_error = f" The last error was: {scheduler.errors[-1][:_LONGEST_ERROR]}" if scheduler.errors else ""
    return f"{shortfall} {cause}. Run the study again to retry the missing runs.{last_error}"


class _Batches:
    """The missing runs: all at once, or with `stop_on` one repeat at a time until a look gives a decision."""

    def __init__(self, design: Design, folder: LogFolder) -> None:
        self.is_decided = False
        self._design, self._folder = design, folder

    def __iter__(self) -> Iterator[list[Trial]]:
        design, folder = self._design, self._folder
        if design.stopping_rule is None:
            yield _missing(design, folder)
            return
        while not self.is_decided and (missing := _missing(design, folder)):
            repeat = missing[0].repeat
            for _ in range(_ATTEMPTS_AT_A_REPEAT):
                if trials := [trial for trial in _missing(design, folder) if trial.repeat == repeat]:
                    yield trials
            if _whole_repeats(design, folder) < repeat:
                return  # a look needs every task, and skipping one would make the decision depend on outages
            self.is_decided = _look(design, folder)


def _missing(design: Design, folder: LogFolder) -> list[Trial]:
    return [trial for trial in design.trials() if trial not in folder.finished]


def _whole_repeats(design: Design, folder: LogFolder) -> int:
    missing = _missing(design, folder)
    return missing[0].repeat - 1 if missing else design.run.repeats


def _look(design: Design, folder: LogFolder) -> bool:
    """Apply the stopping rule to the whole repeats so far, print what it finds, and return whether to stop."""
    rule, repeats = design.stopping_rule, _whole_repeats(design, folder)
    if rule is None or not repeats:
        return False
    is_decided, findings = rule.look(repeats)
    _say(f"After repeat {repeats} of {design.run.repeats}: {findings}")
    return is_decided


def _warn_of_doubtful_runs(design: Design, folder: LogFolder) -> None:
    with_tools = [trial for trial in folder.finished if "none" not in design.conditions[trial.condition].channels]
    if idle := sorted({trial.model for trial in with_tools} - folder.models_with_calls):
        warn(
            f"No run of {listed(idle)} called a tool, so the results say nothing about the tools. "
            "Check that the model can call tools: a local model's chat template may leave them out."
        )
    if blocked := folder.blocked_writes:
        conditions = listed(sorted({repr(trial.condition) for trial in blocked}))
        warn(
            f"In {counted(len(blocked), 'run')} of {conditions}, requests that could change the site were blocked, "
            f"such as {next(iter(blocked.values()))}. If the tasks need them, the results understate what clicking "
            "can do. In that case, start a new experiment on a test site with `allow_writes = true` under [run]."
        )


def _announce(design: Design, folder: LogFolder) -> list[Trial]:
    """Print the number of missing runs and their highest possible cost, and return those runs.

    If the runs so far already settle the `stop_on` table, print its decision instead. No run is then missing.
    """
    folder.check_same_design(design.fixed_settings())
    trials, keys = design.trials(), design.run
    missing = _missing(design, folder)
    if design.stopping_rule:
        folder.check_same_rule(design.stopping_rule.settings)
    if _look(design, folder):
        return []
    if missing and not keys.cache:
        folder.check_uncached()
    sizes = {"condition": len(design.conditions), "task": len(design.tasks), "model": len(keys.models)}
    factors = " × ".join(counted(size, noun) for noun, size in (sizes | {"repeat": keys.repeats}).items())
    _say(f"The experiment has {counted(len(trials), 'run')} ({factors}). {_progress(len(trials), len(missing))}")
    if missing:
        tokens = max(keys.max_tokens - folder.tokens_spent, 0)
        bound = f"The experiment will use at most {tokens:,} tokens, the limit set by max_tokens."
        if folder.tokens_spent:
            bound = f"{_spending(folder.tokens_spent, design)} It will use at most {tokens:,} more."
        _say(f"{bound} {_most_cost({trial.model for trial in missing}, tokens)}")
        if keys.stop_on:
            _say(f"After each repeat, it will compute the table {keys.stop_on!r}, and stop if that gives a decision.")
        for name, server in design.servers.items():
            if server.command:
                variables = f", and passes it {listed(server.env)} from your environment" if server.env else ""
                place = "the study's folder" if server.cwd == "." else (design.folder / server.cwd).resolve()
                _say(f"Each run of {name!r} starts this command in {place}{variables}:\n  {shlex.join(server.command)}")
    return missing


def _progress(planned: int, missing: int) -> str:
    if not missing:
        return "It is already complete."
    if missing == planned:
        return "No run is finished yet."
    return f"It has finished {planned - missing:,} of them, and will run the other {missing:,}."


def _most_cost(models: set[str], tokens: int) -> str:
    """State an upper bound on the cost, by charging every token at the highest price of any of the models."""
    highest, unpriced = 0.0, []
    for model in sorted(models):
        published = PublishedPrices.find(model, model.partition("/")[0])
        if rates := published and published.at(datetime.now(UTC)):
            highest = max(highest, *(getattr(tier, part) for tier in rates.tiers for part in PARTS))
        else:
            unpriced.append(model)
    dollars = f"${math.ceil(tokens * highest / 10_000) / 100:,.2f}"
    if not unpriced:
        return f"At published prices, those tokens cost at most {dollars}."
    others = f" The other models can cost at most {dollars}." if highest else ""
    return f"The cost cannot be estimated for {listed(unpriced)}, as no published price is known.{others}"


def _spending(spent: int, design: Design) -> str:
    return f"The experiment has used {spent:,} of the {design.run.max_tokens:,} tokens that max_tokens allows."


def _say(message: str) -> None:
    """Print a message. The rest of the library never prints, but users must see what they are about to spend."""
    print(message, file=message_stream(), flush=True)
