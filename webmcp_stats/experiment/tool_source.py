"""What the agent needs from whatever supplies its tools, such as a live site."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import NamedTuple, Protocol

from inspect_ai.tool import ToolDef

from webmcp_stats.experiment.experiment_design import Trial


class Toolbox(Protocol):
    """The tools of one run.

    A tool that raises ToolError sends that message to the agent. A DataError ends the run as an error.
    """

    @property
    def system_prompt(self) -> str:
        """The system prompt, which must not reveal the condition."""

    @property
    def waited_s(self) -> float:
        """The seconds spent so far on waits that are ours and not the agent's. They are left out of its time."""

    def tools(self) -> list[ToolDef]:
        """The tools to offer in the next model call."""

    async def refresh(self) -> None:
        """Update the tools after the agent's calls."""


class ToolSource(NamedTuple):
    """The tools of all conditions, checked and ready for the runs."""

    open: Callable[[Trial], AbstractAsyncContextManager[Toolbox]]  # a fresh toolbox for one run
    first_tools: Mapping[str, Sequence[ToolDef]]  # by condition, the tools that its runs start with
    fingerprints: Mapping[str, str]  # hashes of the tools' definitions, which all runs in a folder must share
    versions: Mapping[str, str]  # of the programs involved, for the logs
    secrets: Sequence[str]  # to redact from the logs
