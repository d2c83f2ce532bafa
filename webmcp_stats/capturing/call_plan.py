"""Decide which tools a capture calls, and with which arguments."""

import json
import os
import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from webmcp_stats.errors import DataError, check_choice

CallArguments: TypeAlias = dict[str, Any]
Tool: TypeAlias = dict[str, Any]  # a definition as a page or a server lists it, with our `read_only`
Inputs: TypeAlias = str | os.PathLike[str] | Mapping[str, Any] | None


class CallPlan(NamedTuple):
    """Which tools a capture may call, and with what arguments."""

    inputs: Mapping[str, list[CallArguments]]
    allow: Collection[str]

    def check_names(self, offered: Collection[str]) -> None:
        for option, names in (("inputs", self.inputs), ("allow", self.allow)):
            for name in names:
                check_choice(f"tool in {option}", name, sorted(offered))

    def reason_to_skip(self, tool: Mapping[str, Any]) -> str | None:
        if not tool["read_only"] and tool["name"] not in self.allow:
            return "not marked read-only, and not allowed by name"
        if tool["name"] not in self.inputs and _needs_input(tool.get("inputSchema")):
            return "needs input, and none was given"
        return None

    def arguments(self, tool: Mapping[str, Any]) -> list[CallArguments]:
        return self.inputs.get(tool["name"], [{}])


def read_inputs(inputs: Inputs) -> dict[str, list[CallArguments]]:
    """Read the arguments for each tool from a TOML file or a dict. Each table of arguments is one call."""
    source = "inputs"
    if isinstance(inputs, str | os.PathLike):
        source = os.fspath(inputs)
        try:
            inputs = tomllib.loads(Path(inputs).read_text(encoding="utf-8-sig"))
        except (OSError, ValueError) as error:
            raise DataError(f"Cannot read {source} as TOML in UTF-8: {error}.") from error
    calls = {}
    for tool, given in (inputs or {}).items():
        listed = given if isinstance(given, list) else [given]
        if not listed or not all(isinstance(each, Mapping) for each in listed):
            raise DataError(f"{source}: {tool!r} is {given!r}. Put a tool's arguments in a table: [[tool_name]].")
        try:
            distinct = dict.fromkeys(json.dumps(dict(each), allow_nan=False) for each in listed)
        except (TypeError, ValueError) as error:
            raise DataError(f"{source}: an argument of {tool!r} is not JSON ({error}). Put it in quotes.") from error
        calls[tool] = [json.loads(each) for each in distinct]
    return calls


def _needs_input(schema: Any) -> bool:
    if not isinstance(schema, dict):
        return False
    if schema.get("required") or schema.get("minProperties") or "$ref" in schema:
        return True
    return any(
        combine(map(_needs_input, schema[keyword]))
        for keyword, combine in (("allOf", any), ("anyOf", all), ("oneOf", all))
        if isinstance(schema.get(keyword), list)
    )
