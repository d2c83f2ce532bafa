"""Turn each condition into the tools of a run, and start a browser if any condition needs one."""

import os
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING

from inspect_ai.tool import ToolDef

from webmcp_stats.errors import DataError
from webmcp_stats.experiment.experiment_design import Design
from webmcp_stats.experiment.preflight import Preflight
from webmcp_stats.experiment.server_tools import ServerTools, serving
from webmcp_stats.experiment.tool_source import Ending, Toolbox, ToolSource
from webmcp_stats.progress import progress

if TYPE_CHECKING:
    from webmcp_stats.experiment.site import Site

_PAGE_TIMEOUT_S = 30


@dataclass
class ConditionTools(Toolbox):
    """The tools of one run, from its site, its server, both or neither."""

    site: "Site | None" = None
    server: ServerTools | None = None

    @property
    def system_prompt(self) -> str:
        return self.site.system_prompt if self.site else super().system_prompt

    @property
    def waited_s(self) -> float:
        return sum(part.waited_s for part in self._parts)

    def tools(self) -> list[ToolDef]:
        tools = [tool for part in self._parts for tool in part.tools()]
        if repeated := [name for name, count in Counter(tool.name for tool in tools).items() if count > 1]:
            raise DataError(f"Two tools would be sent to the model with the same name, {repeated[0]}. Hide one.")
        return tools

    async def refresh(self) -> None:
        for part in self._parts:
            await part.refresh()

    async def ending(self) -> Ending:
        return await self.site.ending() if self.site else Ending()

    @property
    def _parts(self) -> list[Toolbox]:
        return [part for part in (self.site, self.server) if part]


@asynccontextmanager
async def tool_source(
    design: Design, browser: str | os.PathLike[str] | None, sandbox: bool
) -> AsyncIterator[ToolSource]:
    """Open every condition once and check the design against its tools. The browser is closed on leaving."""
    async with AsyncExitStack() as experiment:
        versions = {}
        if design.has_pages:  # a study with no page does not even import Playwright
            from webmcp_stats.capturing.chromium import find_chromium, launched
            from webmcp_stats.capturing.tab import Tabs
            from webmcp_stats.experiment.site import visiting

            tabs = Tabs(
                await experiment.enter_async_context(launched(find_chromium(browser), sandbox)), _PAGE_TIMEOUT_S
            )
            versions["browser"] = tabs.browser.version

        @asynccontextmanager
        async def opened(name: str, task: str) -> AsyncIterator[ConditionTools]:
            condition, toolbox = design.conditions[name], ConditionTools()
            async with AsyncExitStack() as run:
                if keys := condition.server_keys:
                    toolbox.server = await run.enter_async_context(
                        serving(keys, design.folder, condition, design.run.allow)
                    )
                if condition.url:
                    start = design.start(name, task)
                    toolbox.site = await run.enter_async_context(visiting(tabs, start, condition, design.run))
                yield toolbox

        preflight = Preflight(design)
        secrets = [secret for keys in design.servers.values() for secret in keys.secrets]
        for name, condition in design.conditions.items():
            tasks_by_start: dict[object, list[str]] = {}
            for task in design.tasks:
                tasks_by_start.setdefault(condition.url and design.start(name, task).url, []).append(task)
            for tasks in progress(list(tasks_by_start.values()), f"Checking {name}", unit="pages"):
                try:
                    async with opened(name, tasks[0]) as toolbox:
                        await preflight.note(name, tasks, toolbox)
                        versions |= {f"server.{name}": toolbox.server.server.version} if toolbox.server else {}
                except DataError as error:
                    raise DataError(f"In the condition {name!r}: {error}") from None
        preflight.check()
        for name, task in product(design.conditions, design.tasks):
            secrets += design.start(name, task).secrets if design.conditions[name].url else ()
        yield ToolSource(
            lambda trial: opened(trial.condition, trial.task),
            preflight.first_tools,
            preflight.fingerprints,
            versions,
            secrets,
        )
