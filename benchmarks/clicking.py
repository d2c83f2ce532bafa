"""Print the tokens of our clicking tools and snapshots beside Playwright MCP's, in Markdown.

python -m benchmarks.clicking "npx @playwright/mcp --headless --isolated" URL [URL ...]
"""

import asyncio
import sys
from pathlib import Path

import pandas as pd

import webmcp_stats as ws
from webmcp_stats.capturing.address import Address
from webmcp_stats.capturing.chromium import find_chromium, launched
from webmcp_stats.capturing.server import connected
from webmcp_stats.capturing.server_keys import ServerKeys
from webmcp_stats.capturing.tab import Tabs
from webmcp_stats.experiment.experiment_design import ConditionKeys, RunKeys
from webmcp_stats.experiment.site import visiting


def definition_tokens(tools):
    return ws.catalog(pd.DataFrame(tools, columns=["tool", "description", "input_schema"]))["tokens"].sum()


def response_tokens(text):
    return int(ws.audit(pd.DataFrame({"tool": ["snapshot"], "result": [text]}), {"*": 1})["max"].item())


async def main(command, urls):
    async with launched(find_chromium(None), True) as browser, connected(ServerKeys.parse(command), Path(), 60) as peer:
        tabs, condition = Tabs(browser, 30), ConditionKeys(channel="clicks")
        print("| Tokens | Ours | Playwright MCP |\n|---|--:|--:|")
        for url in urls:
            async with visiting(tabs, Address.parse(url), condition, RunKeys(["none"], 1)) as site:
                tools = {tool.name: tool for tool in site.tools()}
                snapshot = await tools["browser_snapshot"].tool()
            await peer.call("browser_navigate", {"url": url})
            (block,), _ = await peer.call("browser_snapshot", {})
            await peer.call("browser_close", {})  # so that each page starts afresh, as ours does
            print(f"| Snapshot of {url} | {response_tokens(snapshot):,} | {response_tokens(block['text']):,} |")
        ours = [(name, each.description, each.parameters.model_dump(exclude_none=True)) for name, each in tools.items()]
        theirs = [(each["name"], each["description"], each["inputSchema"]) for each in await peer.tools()]
        shared = [each for each in theirs if each[0] in tools]
        print(
            f"| The {len(shared)} tools that both have | {definition_tokens(ours):,} | {definition_tokens(shared):,} |"
        )
        print(f"| All {len(theirs)} tools of {peer.version} | | {definition_tokens(theirs):,} |")


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], sys.argv[2:]))
