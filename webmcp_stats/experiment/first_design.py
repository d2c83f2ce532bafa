"""Draft the experiment of a new study from a capture of its page."""

import json
import os
from pathlib import Path

from webmcp_stats.capturing.address import Address
from webmcp_stats.capturing.live_capture import capture
from webmcp_stats.formats.capture import FILE_NAME

_SHORTEST_LINE, _LONGEST_LINE = 3, 12  # in words

_DRAFT = """\
[run]
models = ["anthropic/claude-haiku-4-5"]  # Inspect's names. Keys come from the environment: ANTHROPIC_API_KEY
repeats = 5
max_turns = 12
max_tokens = 500_000  # for the whole experiment
allow = []  # tools that may be called although they are not read-only{unsafe}

[conditions.reading]
description = "No WebMCP: the agent opens pages and reads them"
url = {url}{secrets}
channel = "page"

[conditions.tools]
description = "The page's WebMCP tools, as deployed"
url = {url}
# To vary the tools without deploying again, copy this section and add `hide` or `describe`.
# The page offers {names}.
# hide = [{first}]
# describe = {{ {first} = "A shorter description." }}

# This task only shows the form. Replace it by several that your visitors' agents really have.
[tasks.example]
prompt = {prompt}
start = "/"  # below the condition's url
checks.quoted = {{ answer = {answer} }}  # text that the final answer must contain
"""


def draft_experiment(
    url: str, folder: Path, *, browser: str | os.PathLike[str] | None = None, sandbox: bool = True
) -> str:
    """Capture the page into the folder, and return TOML for an experiment that compares tools with reading."""
    capture(url, folder, browser=browser, sandbox=sandbox)
    (page,) = json.loads((folder / FILE_NAME).read_bytes())["pages"]
    responses = "\n".join(call.get("result", "") for call in page["calls"])
    prompt, answer = _example_task(page["text"]["text"], responses)
    unsafe = ", ".join(_quoted(tool["name"]) for tool in page["tools"] if not tool["read_only"])
    address = Address.parse(url)
    return _DRAFT.format(
        url=_quoted(address.shown),
        secrets="  # your URL's secrets were left out: put them back, here and below" if address.secrets else "",
        unsafe=f": {unsafe}" if unsafe else "",
        names=", ".join(_quoted(tool["name"]) for tool in page["tools"]),
        first=_quoted(page["tools"][0]["name"]),
        prompt=_quoted(prompt),
        answer=_quoted(answer),
    )


def _example_task(page_text: str, responses: str) -> tuple[str, str]:
    """Make a prompt and its answer: completing a line of the page, preferably one that a tool also returns."""
    lines = [line.split()[:_LONGEST_LINE] for line in page_text.splitlines() if len(line.split()) >= _SHORTEST_LINE]
    if not lines:
        return "Look at this site, and say in one sentence what it is about. Begin with: This site", "This site"
    words = max(lines, key=lambda words: (" ".join(words) in responses, len(words)))
    opening = " ".join(words[: (len(words) + 1) // 2])
    return f'Find the text on this site that begins with "{opening}", and quote it exactly.', " ".join(words)


def _quoted(text: str) -> str:
    """Quote text for TOML. A JSON string is valid TOML once the DEL character is escaped too."""
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")
