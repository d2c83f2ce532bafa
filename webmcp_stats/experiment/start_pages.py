"""Open an experiment's start pages before any token is spent, and check the design against their tools."""

import hashlib
import json
from collections.abc import Collection

from webmcp_stats.capturing.tab import Tabs, Tool
from webmcp_stats.errors import check_choice, warn
from webmcp_stats.experiment.experiment_design import Design
from webmcp_stats.experiment.site import visiting
from webmcp_stats.progress import progress
from webmcp_stats.wording import listed


async def check_start_pages(tabs: Tabs, design: Design) -> dict[str, str]:
    """Give a fingerprint of each start page's tools, by its URL."""
    fingerprints: dict[str, str] = {}
    offered: set[str] = set()
    for name, condition in design.conditions.items():
        tools: list[Tool] = []
        starts = dict.fromkeys(design.start(name, task) for task in design.tasks)
        for start in progress(starts, f"Checking {name}", unit="pages"):
            async with visiting(tabs, start, condition, ()) as site:
                site.tools()  # fails on a definition that cannot be sent
            if condition.channel == "tools":
                tools += site.page_tools
                fingerprints[start.shown] = _fingerprint(site.page_tools)
        names = {tool["name"] for tool in tools}
        for tool in (*condition.hide, *condition.describe):
            check_choice(f"tool in [conditions.{name}]", tool, sorted(names))
        _warn_if_all_refused(name, [tool for tool in tools if tool["name"] not in condition.hide], design.run.allow)
        offered |= names
    _warn_of_unseen_names(design, offered)
    return fingerprints


def _warn_if_all_refused(condition: str, tools: list[Tool], allow: Collection[str]) -> None:
    if tools and not any(tool["read_only"] or tool["name"] in allow for tool in tools):
        warn(
            f"In the condition {condition!r} every call will be refused, because no tool is marked read-only. "
            "Unless you mean that, stop and name the harmless tools in `allow`."
        )


def _warn_of_unseen_names(design: Design, offered: set[str]) -> None:
    checked = {rule["tool"] for task in design.tasks.values() for rule in task.checks.values() if "tool" in rule}
    if unseen := sorted({*design.run.allow, *checked} - offered - {"open_page"}):
        warn(
            f"No start page offers {listed(unseen)}, which `allow` or a check names. "
            "Unless it appears later in a run, stop and correct the name."
        )


def _fingerprint(tools: list[Tool]) -> str:
    definitions = [[tool.get(key) for key in ("name", "description", "inputSchema", "read_only")] for tool in tools]
    return hashlib.sha256(json.dumps(definitions, sort_keys=True).encode()).hexdigest()
