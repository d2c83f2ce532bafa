"""Made-up logs whose tokens, cost, time or verdicts are easy to get wrong."""

from pathlib import Path

import pytest
from formats.logs import values

import webmcp_stats as ws

CASES = Path(__file__).parent / "counts"


def test_compaction_is_only_in_the_iterations():
    assert values(ws.load(CASES / "anthropic-compaction-iterations").runs, "tokens") == [66_300, 5_200]


def test_a_one_hour_cache_write_has_its_own_price():
    runs = ws.load(CASES / "price-one-hour-cache").price().runs
    assert values(runs, "cost_usd", "uncached_cost_usd") == [pytest.approx((0.618, 0.318))]


def test_fast_mode_does_not_get_the_standard_price():
    data = ws.load(CASES / "price-fast-mode")
    with pytest.warns(ws.ResultWarning, match=r"price\(\{'claude-opus-4-6 \(fast\)': \{'input'"):
        assert values(data.price().runs, "cost_usd") == [None]
    priced = data.price({"claude-opus-4-6 (fast)": {"input": 30, "output": 150}})
    assert values(priced.runs, "cost_usd") == [pytest.approx(0.45)]


def test_a_local_model_does_not_get_the_hosted_models_price():
    with pytest.warns(ws.ResultWarning, match="No price is known for deepseek-r1-distill-qwen-7b"):
        assert values(ws.load(CASES / "price-local-model").price().runs, "cost_usd") == [None, None]


def test_a_gateway_gives_every_message_one_id():
    data = ws.load(CASES / "claude-gateway-one-id")
    assert (values(data.runs, "tokens"), len(data.turns), values(data.calls, "turn")) == ([6_180], 3, [1, 2])


def test_lines_that_are_written_again_count_once():
    assert values(ws.load(CASES / "claude-history-rewritten").runs, "duration_s", "tokens") == [(30, 3_300)]


def test_copied_context_is_taken_out_of_a_stated_input():
    with pytest.warns(ws.ResultWarning, match="do not log all their tokens"):  # it has no output counts
        assert values(ws.load(CASES / "atif-copied-context").runs, "input_tokens") == [150]


def test_a_damaged_line_makes_the_totals_unknown():
    with pytest.warns(ws.ResultWarning, match="line 4 is .*damaged"):
        data = ws.load(CASES / "claude-damaged-line")
    assert values(data.runs, "tokens", "input_tokens", "cache_read_tokens", "tool_calls") == [(None,) * 4]
    assert values(data.turns, "tokens") == [1_100, 1_100]


def test_a_response_that_was_cut_to_a_preview_fails_the_audit():
    result = ws.audit(ws.load(CASES / "claude-persisted-output"), {"*": 2000})
    assert values(result, "ok", "n_over", "n_truncated") == [(False, 0, 1)]


@pytest.mark.parametrize(("unit", "size"), [("tokens", 17), ("chars", 56)])
def test_an_image_is_not_text(unit, size):
    result = ws.audit(ws.load(CASES / "mcp-image-as-text"), {"*": 100}, unit=unit)
    assert values(result, "ok", "max") == [(True, size)]  # {"content":[{"type":"text","text":"A chart of sales."}]}
    assert "1 response had an image" in result["notes"][0]


def test_a_filtered_rerun_pairs_the_same_tests():
    result = ws.compare(ws.load(CASES / "promptfoo-filtered-rerun"), "before", "after", by="model")
    assert values(result, "tasks", "change") == [(6, 0)]


def test_a_session_id_is_no_part_of_a_test():
    data = ws.load(CASES / "promptfoo-runtime-vars")
    assert data.runs.groupby(["condition", "task"]).size().tolist() == [2] * 8
    result = ws.compare(data, "before", "after", by="model")
    assert values(result, "tasks", "change") == [(4, pytest.approx(-0.5, abs=0.01))]


def test_a_rate_limit_keeps_harbors_verdict_and_is_reported():
    result = ws.pass_rates(ws.load(CASES / "harbor-rate-limit-verified"))
    assert values(result, "rate", "n_disrupted") == [(0.5, 2)]
    assert "2 runs ended in a provider's rate limit" in result["notes"][0]
