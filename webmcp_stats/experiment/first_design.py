"""Draft the experiment of a new study from a capture of its page or its server."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from webmcp_stats.capturing.address import Address
from webmcp_stats.capturing.live_capture import capture
from webmcp_stats.capturing.server_keys import ServerKeys
from webmcp_stats.formats.capture import FILE_NAME
from webmcp_stats.render.escape import toml_value

_SHORTEST_LINE, _LONGEST_LINE = 3, 12  # in words

_RUN = """\
[run]
models = ["anthropic/claude-haiku-4-5"]  # Inspect's names. Keys come from the environment: ANTHROPIC_API_KEY
repeats = 5
max_turns = 12
max_tokens = 500_000  # for the whole experiment
allow = []  # tools that may be called although they are not read-only{unsafe}
"""
_SITE_CONDITIONS = """
[conditions.reading]
description = "No WebMCP: the agent opens pages and reads them"
url = {url}{secrets}
channel = "page"  # or "clicks", for an agent that clicks and types

[conditions.tools]
description = "The page's WebMCP tools, as deployed"
url = {url}
"""
_SERVER_CONDITIONS = """
[conditions.without]
description = "The model alone, with no tools"
channel = "none"

[conditions.tools]
description = "The MCP server's tools"
server = {{ {server} }}{secrets}
"""
_VARIANTS_AND_TASK = """\
# To vary the tools without deploying again, copy this section and add `hide` or `describe`.
# The tools are {names}.
# hide = [{first}]
# describe = {{ {first} = "A shorter description." }}

# This task only shows the form. Replace it by several that your users' agents really have.
[tasks.example]
prompt = {prompt}{start}
checks.quoted = {{ answer = {answer} }}  # text that the final answer must contain
"""
_START = '\nstart = "/"  # below the condition\'s url'
_SECRETS_LEFT_OUT = "  # your URL's secrets were left out: put them back wherever the URL appears"


def draft_experiment(
    url: str, folder: Path, *, browser: str | os.PathLike[str] | None = None, sandbox: bool = True
) -> str:
    """Capture the page into the folder, and return TOML for an experiment that compares tools with reading."""
    capture(url, folder, browser=browser, sandbox=sandbox)
    (page,) = json.loads((folder / FILE_NAME).read_bytes())["pages"]
    responses = "\n".join(call.get("result", "") for call in page["calls"])
    address = Address.parse(url)
    conditions = _SITE_CONDITIONS.format(
        url=toml_value(address.shown), secrets=_SECRETS_LEFT_OUT * bool(address.secrets)
    )
    return _draft(page["tools"], conditions, *_example_task(page["text"]["text"], responses), start=_START)


def draft_server_experiment(server: Mapping[str, Any], folder: Path) -> str:
    """Capture the server into a folder of the study, and return TOML that compares the server with no tools."""
    capture(server=server, output=folder)
    (record,) = json.loads((folder / FILE_NAME).read_bytes())["pages"]
    keys = ServerKeys.parse(server)
    if keys.url:
        entries: dict[str, Any] = {"url": Address.parse(keys.url).shown}
    else:  # the command was typed here, and `run` will start it from the study's folder
        here, study = Path.cwd(), folder.resolve().parent
        cwd = Path(os.path.relpath(here, study)) if here.anchor == study.anchor else here
        entries = {"command": keys.command, "cwd": cwd.as_posix() if cwd.parts else None, "env": keys.env}
    conditions = _SERVER_CONDITIONS.format(
        server=", ".join(f"{key} = {toml_value(value)}" for key, value in entries.items() if value),
        secrets=_SECRETS_LEFT_OUT * bool(keys.url and keys.secrets),
    )
    prompt = "Try one of your tools, if you have any, and say what happened. Begin with: I found"
    return _draft(record["tools"], conditions, prompt, "I found")


def _draft(tools: list[dict[str, Any]], conditions: str, prompt: str, answer: str, start: str = "") -> str:
    names = [toml_value(tool["name"]) for tool in tools]
    unsafe = ", ".join(name for name, tool in zip(names, tools, strict=True) if not tool["read_only"])
    task = {"prompt": toml_value(prompt), "answer": toml_value(answer), "start": start}
    rest = _VARIANTS_AND_TASK.format(names=", ".join(names), first=names[0], **task)
    return _RUN.format(unsafe=f": {unsafe}" if unsafe else "") + conditions + rest


def _example_task(page_text: str, responses: str) -> tuple[str, str]:
    """Make a prompt and its answer: completing a line of the page, preferably one that a tool also returns."""
    lines = [line.split()[:_LONGEST_LINE] for line in page_text.splitlines() if len(line.split()) >= _SHORTEST_LINE]
    if not lines:
        return "Look at this site, and say in one sentence what it is about. Begin with: This site", "This site"
    words = max(lines, key=lambda words: (" ".join(words) in responses, len(words)))
    opening = " ".join(words[: (len(words) + 1) // 2])
    return f'Find the text on this site that begins with "{opening}", and quote it exactly.', " ".join(words)
