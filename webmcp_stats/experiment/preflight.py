"""Check the design against the tools that each condition starts with, before any token is spent."""

import hashlib
import json
from typing import TYPE_CHECKING

from inspect_ai.tool import ToolDef

from webmcp_stats.capturing.call_plan import Tool
from webmcp_stats.errors import DataError, check_choice, warn
from webmcp_stats.experiment.blocked import Blocked, Reason
from webmcp_stats.experiment.experiment_design import CHANNEL_OF_OUR_TOOLS, Design
from webmcp_stats.results.grading_rules import follows_rule
from webmcp_stats.wording import listed

if TYPE_CHECKING:
    from webmcp_stats.experiment.conditions import ConditionTools


class Preflight:
    """Collects what the conditions offer at the start. `fingerprints` identifies each page's or server's tools."""

    def __init__(self, design: Design) -> None:
        self.first_tools: dict[str, list[ToolDef]] = {name: [] for name in design.conditions}
        self.fingerprints: dict[str, str] = {}
        self._design = design
        self._listed: dict[str, list[Tool]] = {name: [] for name in design.conditions}
        self._blocked_on_loading: list[Blocked] = []
        self._met_checks: set[str] = set()

    async def note(self, condition: str, tasks: list[str], toolbox: "ConditionTools") -> None:
        """Record how a condition starts for these tasks, which share a start page."""
        self.first_tools[condition] += toolbox.tools()
        if toolbox.server:
            if not toolbox.server.listed:
                raise DataError("The server lists no tools. Check that it registers some.")
            self._note_tools(condition, f"the server of {condition}", toolbox.server.listed)
        if toolbox.site and toolbox.site.listed:
            self._note_tools(condition, self._design.start(condition, tasks[0]).shown, toolbox.site.listed)
        ending = await toolbox.ending()
        self._blocked_on_loading += [each for each in ending.blocked or () if each.reason == Reason.WRITE]
        start = {"final_page": ending.page}
        for task in tasks:
            for name, rule in self._design.tasks[task].checks.items():
                if rule.keys() == {"page"} and follows_rule(rule, start, (), None):
                    self._met_checks.add(f"tasks.{task}.checks.{name}")

    def check(self) -> None:
        """Raise an error for a name that is certainly wrong, and warn of what is probably a mistake."""
        for name, condition in self._design.conditions.items():
            for tool in (*condition.hide, *condition.describe):
                check_choice(
                    f"tool in [conditions.{name}]", tool, sorted({each["name"] for each in self._listed[name]})
                )
            self._warn_if_all_refused(name)
        self._warn_of_unseen_names()
        self._warn_of_unequal_permissions()
        for blocked in self._blocked_on_loading[:1]:
            warn(
                f"A start page sends {blocked.method} {blocked.url} as it loads, which is blocked when the agent "
                "clicks. If the page needs that request to work, stop the experiment and set `allow_writes = true`."
            )
        if self._met_checks:
            warn(
                f"The start page already passes {listed(sorted(self._met_checks))}, before the agent has acted. "
                "If that is not intended, stop the experiment and check for text that appears only after the task."
            )

    def _note_tools(self, condition: str, place: str, tools: list[Tool]) -> None:
        self._listed[condition] += tools
        keys = ("name", "description", "inputSchema", "read_only")
        definitions = [[tool.get(key) for key in keys] for tool in sorted(tools, key=lambda tool: tool["name"])]
        self.fingerprints[place] = hashlib.sha256(json.dumps(definitions, sort_keys=True).encode()).hexdigest()

    def _offered(self, condition: str) -> list[Tool]:
        return [tool for tool in self._listed[condition] if tool["name"] not in self._design.conditions[condition].hide]

    def _unseen(self, names: set[str]) -> set[str]:
        return names - {tool["name"] for tools in self._listed.values() for tool in tools} - set(CHANNEL_OF_OUR_TOOLS)

    def _warn_if_all_refused(self, condition: str) -> None:
        tools = self._offered(condition)
        if tools and not any(tool["read_only"] or tool["name"] in self._design.run.allow for tool in tools):
            warn(
                f"In the condition {condition!r} every call will be refused, because no tool is marked read-only. "
                "If that is not intended, stop the experiment and list the harmless tools in `allow`."
            )

    def _warn_of_unseen_names(self) -> None:
        tasks = self._design.tasks.values()
        checked = {rule["tool"] for task in tasks for rule in task.checks.values() if "tool" in rule}
        if unseen := sorted(self._unseen({*self._design.run.allow, *checked})):
            warn(
                f"No start page or server offers {listed(unseen)}, which `allow` or a check names. "
                "Unless the tool appears later in a run, stop the experiment and correct the name."
            )

    def _warn_of_unequal_permissions(self) -> None:
        names = [name for name, condition in self._design.conditions.items() if "none" not in condition.channels]
        may = [repr(name) for name in names if self._may_write(name)]
        may_not = [repr(name) for name in names if not self._may_write(name)]
        if may and may_not:
            warn(
                f"The agent may change things in {listed(may)}, but not in {listed(may_not)}. A task that needs a "
                "change would then measure these permissions instead of the tools. If you have such a task, stop the "
                "experiment: under [run], `allow_writes` permits changes by clicking, and `allow` names the tools "
                "that may make them."
            )

    def _may_write(self, name: str) -> bool:
        condition, keys = self._design.conditions[name], self._design.run
        if "clicks" in condition.channels and keys.allow_writes:
            return True
        writers = {tool["name"] for tool in self._offered(name) if not tool["read_only"]}
        if self._listed[name]:  # an allowed tool that nothing lists at the start may appear later
            writers |= self._unseen(set(keys.allow))
        return not writers.isdisjoint(keys.allow)
