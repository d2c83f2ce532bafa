"""Run the experiment that a study.toml describes."""

import os
from dataclasses import replace
from pathlib import Path

from webmcp_stats.api.dataset import Dataset
from webmcp_stats.api.loaders import load
from webmcp_stats.errors import OptionError, warn
from webmcp_stats.experiment.experiment_design import ConditionKeys, Design
from webmcp_stats.experiment.launch import run_experiment
from webmcp_stats.loading.finding.discovery import is_address
from webmcp_stats.results.grading_rules import Rule, check_rule
from webmcp_stats.study.spec import read_spec
from webmcp_stats.study.stopping import stopping_rule


def run(
    study: str | os.PathLike[str],
    *,
    dry_run: bool = False,
    allow_commands: bool = False,
    parallel: int = 4,
    browser: str | os.PathLike[str] | None = None,
    sandbox: bool = True,
) -> Dataset:
    """Run an agent on a live site or an MCP server, for every condition, task, model and repeat of a study.

    Needs the extra ``agent``, and the providers' keys in the environment. It first prints how many runs it
    will make and the most that they can cost. Only runs that are missing or ended in an error are made, so
    it is safe to interrupt it and call it again. It warns if runs are still missing at the end. With ``stop_on``
    under ``[run]``, it stops after the first repeat that settles that table's decision.

    Parameters
    ----------
    study : path
        A study.toml with ``[run]``, ``[conditions.NAME]`` and ``[tasks.NAME]``, or its folder. The logs go
        to the folder that ``source`` names under ``[data]``.
    dry_run : bool
        Stop after printing the number of runs and their cost. Nothing is opened, sent or written.
    allow_commands : bool
        Start the commands that the study gives for its MCP servers. Without this, they are only printed.
    parallel : int
        How many runs are made at once.
    browser : path, optional
        Chromium or Chrome. By default, the one in ``WEBMCP_STATS_CHROMIUM`` or on PATH.
    sandbox : bool
        False turns Chromium's sandbox off, for containers that cannot run it.

    Returns
    -------
    Dataset
        Every run in the folder so far, as `load` reads it.

    Examples
    --------
    >>> import webmcp_stats as ws
    >>> data = ws.run("study.toml")  # doctest: +SKIP
    >>> ws.compare(data, "reading", "tools")  # doctest: +SKIP
    """
    design, folder = read_experiment(Path(study))
    shortfall = run_experiment(
        design,
        folder,
        dry_run=dry_run,
        allow_commands=allow_commands,
        parallel=parallel,
        browser=browser,
        sandbox=sandbox,
    )
    if shortfall:
        warn(shortfall)
    return load(folder) if any(folder.glob("*.json")) else Dataset()


def read_experiment(study: Path) -> tuple[Design, Path]:
    """A study's design and the folder for its logs, with the checks that only a run needs."""
    study = study.expanduser()
    path = study / "study.toml" if study.is_dir() else study
    spec = read_spec(path)
    place, source = spec.place, spec.data["source"]
    if spec.run is None or not spec.conditions or not spec.tasks:
        raise place.error(
            "To be run, a study needs [run], a [conditions.NAME] and a [tasks.NAME]. "
            "`webmcp-stats init DIR --url URL` writes one that has them."
        )
    if not isinstance(source, str) or is_address(source) or set(source) & set("*?{"):
        raise place.within("data").error('`source` must name one folder for the logs, such as "runs".', "source")
    for name, condition in spec.conditions.items():
        needs_no_page = condition.channels == ["none"] or (condition.server and condition.channels == ["tools"])
        if condition.url is None and not needs_no_page:
            others = "" if condition.server else ' Without a site, give a `server` or channel = "none".'
            raise place.within("conditions").within(name).error(f"The key `url` is missing.{others}")
    for task, keys in spec.tasks.items():
        for name, rule in keys.checks.items():
            with place.within("tasks").within(task).blamed("checks"):
                check_rule(name, rule)
                if "task" in rule:
                    raise OptionError(f"Check {name!r} already belongs to this task. Remove its key `task`.")
                for label, condition in spec.conditions.items():
                    _check_can_pass(name, rule, label, condition)
    design = Design(spec.run, spec.conditions, spec.tasks, path.absolute().parent)
    return replace(design, stopping_rule=stopping_rule(spec, design)), path.parent / Path(source).expanduser()


def _check_can_pass(name: str, rule: Rule, label: str, condition: ConditionKeys) -> None:
    """Refuse a check that a condition would fail by design."""
    if "tool" in rule and condition.withholds(rule["tool"]):
        need = f"a call of {rule['tool']}"
    elif "result" in rule and "none" in condition.channels:
        need = "a tool's result"
    elif "page" in rule and condition.url is None:
        need = "a page"
    else:
        return
    raise OptionError(
        f"Check {name!r} needs {need}, which the condition {label!r} does not offer, so all its runs would fail. "
        "Check something that every condition can achieve, such as the `answer`."
    )
