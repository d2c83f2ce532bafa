import warnings

import pandas as pd
import pytest

import webmcp_stats as ws
from webmcp_stats.registry import BUILT_IN

TOOLS = pd.DataFrame(
    {
        "condition": ["v1", "v2", "v2"],
        "url": ["/", "/", "/a"],
        "tool": ["find", "find", "read"],
        "description": ["Find a post.", "Seek a post.", None],
    }
)
TURNS = pd.DataFrame({"run_id": ["a", "a", "b"], "model": "m", "position": [1, 2, 1], "tokens": [100, 300, 200]})
CAPTURE = pd.DataFrame(
    {"channel": ["html", "tool"], "result": ["<p>Hello</p>", "Hello"], "url": "/", "tool": [None, "read"]}
)
ARMS = ("baseline", "delta-rerun")
CALLS = {
    "summarize": lambda data: ws.summarize(data),
    "compare": lambda data: ws.compare(data, *ARMS, correction="discrete-holm", margin=0.04, confidence=0.9),
    "overall": lambda data: ws.overall(data, *ARMS),
    "decide": lambda data: ws.decide(data, *ARMS, improve="cost_usd", protect={"passed": 0.1}),
    "pass_rates": lambda data: ws.pass_rates(data),
    "sensitivity": lambda data: ws.sensitivity(data, *ARMS, margin=0.04),
    "plan": lambda data: ws.plan(data, "baseline", change=-0.1, power=0.9),
    "pass_curve": lambda data: ws.pass_curve(data),
    "trend": lambda data: ws.trend(data, "tool_calls", "tokens", by="model"),
    "interaction": lambda data: ws.interaction(data, *ARMS),
    "rank": lambda data: ws.rank(data, "tokens"),
    "audit": lambda data: ws.audit(data, {"get_post_markdown": 2000, "*": 600}),
    "sequences": lambda data: ws.sequences(data, *ARMS),
    "tool_use": lambda data: ws.tool_use(data, price=0.25),
    "regrade": lambda data: ws.regrade(data, {"searches": {"tool": "search_posts"}}),
    "breakdown": lambda data: ws.breakdown(data, budgets={"*": 600}),
    "explain": lambda data: ws.explain(data, *ARMS),
    "context_growth": lambda _: ws.context_growth(TURNS),
    "lint": lambda _: ws.lint(TOOLS),
    "catalog": lambda _: ws.catalog(TOOLS),
    "catalog_diff": lambda _: ws.catalog_diff(TOOLS, "v1", "v2"),
    "channels": lambda _: ws.channels(CAPTURE, "read"),
}


@pytest.fixture(scope="session")
def results(example):
    """A result of every analysis. A new analysis fails here until it has a call above."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ws.ResultWarning)
        return {name: CALLS[name](example) for name in BUILT_IN}


@pytest.fixture(params=list(BUILT_IN))
def each_result(request, results):
    return results[request.param]
