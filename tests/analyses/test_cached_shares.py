import pandas as pd

import webmcp_stats as ws


def arm(condition, task, input_tokens, cached, **others):
    cost = (input_tokens - 0.9 * (cached or 0)) / 1e6
    counts = {"input_tokens": input_tokens, "cache_read_tokens": cached, "tokens": input_tokens, "cost_usd": cost}
    return [{"condition": condition, "task": task} | counts | others] * 5


def notes(rows, metric="cost_usd"):
    return ws.compare(pd.DataFrame(rows), "full", "lean", metric=metric).set_index("task")["notes"]


def test_a_comparison_of_cost_says_where_the_cached_shares_differ():
    rows = arm("other", "a", 10, 10) + arm("lean", "a", 3000, 0) + arm("full", "a", 6000, 5400)
    rows += arm("lean", "a", 9000, 9000, error="HTTP 500")
    rows += arm("full", "b", 6000, 3000) + arm("lean", "b", 3000, 1530)
    found = notes(rows)
    assert "served 90% of the baseline's input and 0% of the treatment's" in found["a"]
    assert "cache" not in found["b"]
    assert "cache" not in notes(rows, "tokens")["a"]


def test_an_unknown_cached_share_is_not_zero():
    assert "cache" not in notes(arm("full", "a", 6000, 5400) + arm("lean", "a", 3000, None))["a"]
