"""Start the browser and check the design against the tools of the start pages, before any token is spent."""

import hashlib
import json
from collections.abc import AsyncIterator, Collection
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from itertools import product

from inspect_ai.tool import ToolDef

from webmcp_stats.capturing.chromium import launched
from webmcp_stats.capturing.tab import Tabs, Tool
from webmcp_stats.errors import check_choice, warn
from webmcp_stats.experiment.experiment_design import Design, Trial
from webmcp_stats.experiment.site import visiting
from webmcp_stats.experiment.tool_source import Toolbox, ToolSource
from webmcp_stats.progress import progress
from webmcp_stats.wording import listed

_TIMEOUT_S = 30


@asynccontextmanager
async def live_sites(design: Design, program: str, sandbox: bool) -> AsyncIterator[ToolSource]:
    """The conditions' sites as the source of the agent's tools. The browser is closed on leaving."""
    async with launched(program, sandbox) as browser:
        tabs = Tabs(browser, _TIMEOUT_S)

        def open_site(trial: Trial) -> AbstractAsyncContextManager[Toolbox]:
            start = design.start(trial.condition, trial.task)
            return visiting(tabs, start, design.conditions[trial.condition], design.run.allow)

        first_tools, fingerprints = await _check_start_pages(tabs, design)
        secrets = [each for pair in product(design.conditions, design.tasks) for each in design.start(*pair).secrets]
        yield ToolSource(open_site, first_tools, fingerprints, {"browser": browser.version}, secrets)


async def _check_start_pages(tabs: Tabs, design: Design) -> tuple[dict[str, list[ToolDef]], dict[str, str]]:
    """Return the tools that each condition offers at the start, and a fingerprint of each page's tools by URL."""
    first_tools: dict[str, list[ToolDef]] = {name: [] for name in design.conditions}
    fingerprints: dict[str, str] = {}
    offered: set[str] = set()
    for name, condition in design.conditions.items():
        tools: list[Tool] = []
        starts = dict.fromkeys(design.start(name, task) for task in design.tasks)
        for start in progress(starts, f"Checking {name}", unit="pages"):
            async with visiting(tabs, start, condition, ()) as site:
                first_tools[name] += site.tools()
            if condition.channel == "tools":
                tools += site.page_tools
                fingerprints[start.shown] = _fingerprint(site.page_tools)
        names = {tool["name"] for tool in tools}
        for tool in (*condition.hide, *condition.describe):
            check_choice(f"tool in [conditions.{name}]", tool, sorted(names))
        _warn_if_all_refused(name, [tool for tool in tools if tool["name"] not in condition.hide], design.run.allow)
        offered |= names
    _warn_of_unseen_names(design, offered)
    return first_tools, fingerprints


def _warn_if_all_refused(condition: str, tools: list[Tool], allow: Collection[str]) -> None:
    if tools and not any(tool["read_only"] or tool["name"] in allow for tool in tools):
        warn(
            f"In the condition {condition!r} every call will be refused, because no tool is marked read-only. "
            "If that is not intended, stop the experiment and list the harmless tools in `allow`."
        )


def _warn_of_unseen_names(design: Design, offered: set[str]) -> None:
    checked = {rule["tool"] for task in design.tasks.values() for rule in task.checks.values() if "tool" in rule}
    if unseen := sorted({*design.run.allow, *checked} - offered - {"open_page"}):
        warn(
            f"No start page offers {listed(unseen)}, which `allow` or a check names. "
            "Unless the tool appears later in a run, stop the experiment and correct the name."
        )


def _fingerprint(tools: list[Tool]) -> str:
    definitions = [[tool.get(key) for key in ("name", "description", "inputSchema", "read_only")] for tool in tools]
    return hashlib.sha256(json.dumps(definitions, sort_keys=True).encode()).hexdigest()
