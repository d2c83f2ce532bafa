"""What the agent needs from whatever supplies its tools: a live site, an MCP server, both or neither."""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, NamedTuple, Protocol

from inspect_ai.tool import ToolDef, ToolError, ToolParams, ToolResult
from pydantic import ValidationError

from webmcp_stats.capturing.call_plan import CallArguments, Tool
from webmcp_stats.errors import DataError
from webmcp_stats.experiment.blocked import Blocked
from webmcp_stats.experiment.experiment_design import ConditionKeys, Trial, sent_name


class Ending(NamedTuple):
    """What a run left behind. A field is None where it does not apply to the condition."""

    page: str | None = None  # the visible text of the last page
    blocked: list[Blocked] | None = None  # the requests that were blocked while the agent clicked


class Toolbox(Protocol):
    """The tools of one run.

    A tool that raises ToolError sends that message to the agent. A DataError ends the run as an error.
    """

    @property
    def system_prompt(self) -> str:
        """The system prompt, which must not reveal the condition."""
        return "Do the user's task, using your tools if you have any, then give your answer."

    @property
    def waited_s(self) -> float:
        """The seconds spent so far on waits that are ours and not the agent's. They are left out of its time."""

    def tools(self) -> list[ToolDef]:
        """The tools to offer in the next model call."""

    async def refresh(self) -> None:
        """Update the tools after the agent's calls."""

    async def ending(self) -> Ending:
        """The state that the run has left, for its checks and its log."""
        return Ending()


class ToolSource(NamedTuple):
    """The tools of all conditions, checked and ready for the runs."""

    open: Callable[[Trial], AbstractAsyncContextManager[Toolbox]]  # a fresh toolbox for one run
    first_tools: Mapping[str, Sequence[ToolDef]]  # by condition, the tools that its runs start with
    fingerprints: Mapping[str, str]  # hashes of the tools' definitions, which all runs in a folder must share
    versions: Mapping[str, str]  # of the programs involved, for the logs
    secrets: Sequence[str]  # to redact from the logs


def offered(
    listed: Sequence[Tool],
    condition: ConditionKeys,
    allow: Collection[str],
    call: Callable[[Tool, CallArguments], Awaitable[ToolResult]],
) -> list[ToolDef]:
    """Offer the tools that a page or a server lists, subject to `hide`, `describe` and the read-only rule."""

    def offer(tool: Tool) -> ToolDef:
        async def checked_call(**kwargs: Any) -> ToolResult:  # only this signature gets the arguments unchanged
            if not tool["read_only"] and tool["name"] not in allow:
                raise ToolError("Refused: this tool is not read-only, and this session may not change anything.")
            return await call(tool, kwargs)

        # MCP makes the description optional, and Inspect requires one.
        description = condition.describe.get(tool["name"]) or tool.get("description") or tool["name"]
        return definition(checked_call, sent_name(tool["name"]), description, tool.get("inputSchema") or {})

    return [offer(tool) for tool in listed if tool["name"] not in condition.hide]


def definition(function: Any, name: str, description: str, schema: dict[str, Any]) -> ToolDef:
    """Define a tool without Inspect's defaults, which forbid additional properties and cut responses at 16 kB."""
    try:
        parameters = ToolParams.model_validate({"additionalProperties": None} | schema)
    except ValidationError as error:
        place = ".".join(map(str, error.errors()[0]["loc"][:3]))
        raise DataError(f"Inspect cannot send the input schema of {name} (at {place}). Fix or hide the tool.") from None
    return ToolDef(function, name, description, parameters, max_output=0)
