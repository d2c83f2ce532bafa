"""Every count in a provider's usage is read, known to be part of another, or named in a warning."""

import subprocess
import sys

import genai_prices
import pytest
from formats import logs
from formats.logs import lines, otlp, span, values
from formats.test_claude_code import PROMPT, answer, printed, result, saved, text
from formats.test_totals import WithTurns

import webmcp_stats as ws

ANTHROPIC = {
    "input_tokens": 12,
    "output_tokens": 80,
    "cache_read_input_tokens": 900,
    "cache_creation_input_tokens": 300,
    "cache_creation": {"ephemeral_5m_input_tokens": 100, "ephemeral_1h_input_tokens": 200},
    "output_tokens_details": {"thinking_tokens": 30},
    "server_tool_use": {"web_search_requests": 2, "web_fetch_requests": 1},
    "service_tier": "standard",
    "inference_geo": "not_available",
    "speed": "standard",
}
CHAT = {
    "prompt_tokens": 1200,
    "completion_tokens": 80,
    "total_tokens": 1280,
    "prompt_tokens_details": {"cached_tokens": 900, "audio_tokens": 0, "text_tokens": 1200},
    "completion_tokens_details": {"reasoning_tokens": 30, "rejected_prediction_tokens": 4},
}
GEMINI = {
    "promptTokenCount": 1200,
    "candidatesTokenCount": 50,
    "thoughtsTokenCount": 30,
    "toolUsePromptTokenCount": 400,
    "cachedContentTokenCount": 900,
    "totalTokenCount": 1680,
    "promptTokensDetails": [{"modality": "TEXT", "tokenCount": 1200}],
    "trafficType": "ON_DEMAND",
}
BEDROCK = {
    "inputTokens": 12,
    "outputTokens": 80,
    "totalTokens": 1292,
    "cacheReadInputTokens": 900,
    "cacheReadInputTokenCount": 900,
    "cacheWriteInputTokens": 300,
    "cacheWriteInputTokenCount": 300,
    "cacheDetails": [{"ttl": "1h", "inputTokens": 200}, {"ttl": "5m", "inputTokens": 100}],
}
RESPONSES = {"input_tokens": 1200, "output_tokens": 80, "input_tokens_details": {"cached_tokens": 900}}


@pytest.mark.parametrize(
    ("provider", "flavour", "model", "response"),
    [
        ("anthropic", "default", "claude-sonnet-4-5", {"usage": ANTHROPIC}),
        ("openai", "chat", "gpt-5", {"usage": CHAT}),
        ("openai", "responses", "gpt-5", {"usage": RESPONSES}),
        ("google", "default", "gemini-2.5-pro", {"usageMetadata": GEMINI}),
        ("aws", "default", "us.anthropic.claude-sonnet-4-5-20250929-v1:0", {"usage": BEDROCK}),
    ],
)
def test_an_ordinary_reply_gives_the_tokens_and_cost_of_genai_prices(load, provider, flavour, model, response):
    usage = genai_prices.extract_usage(response, provider_id=provider, api_flavor=flavour).usage
    cost = float(genai_prices.calc_price(usage, model, provider_id=provider).total_price)
    runs = load([{"task": "a", "model": model, "provider": provider, "response": response}]).price().runs
    assert values(runs, "input_tokens", "output_tokens", "cache_read_tokens", "cost_usd") == [
        (usage.input_tokens, usage.output_tokens, usage.cache_read_tokens, pytest.approx(cost))
    ]
    assert not [name for name in runs if name.startswith("usage:")]


@pytest.mark.parametrize(
    ("usage", "expected"),
    [
        ({"prompt_tokens": 70, "completion_tokens": 9, "num_cached_tokens": 64}, (70, 9, 64)),
        ({"prompt_tokens": 70, "completion_tokens": 9, "prompt_cache_miss_tokens": 6, "queue_time": 2}, (70, 9, None)),
        ({"promptTokenCount": 15, "thoughtsTokenCount": 2, "totalTokenCount": 17}, (15, 2, None)),
        ({"prompt_token_count": 15, "candidates_token_count": 2, "tool_use_prompt_token_count": 5}, (20, 2, None)),
        (CHAT | {"prompt_tokens_details": {"cached_tokens": 1190, "cache_write_tokens": 1190}}, (1200, 80, 1190)),
        (
            {"input_tokens": 5, "output_tokens": 1, "max_tokens": 900, "tokens_per_second": 40, "odd_tokens": 0},
            (5, 1, None),
        ),
    ],
)
def test_other_real_shapes_load_without_a_warning(load, usage, expected):
    runs = load([{"task": "a", "usage": usage}]).runs
    assert values(runs, "input_tokens", "output_tokens", "cache_read_tokens") == [expected]


def session_with(usage):
    reply = answer("m1", text(), stop_reason="end_turn", model="claude-haiku-4-5")
    reply["message"]["usage"] = usage
    return lines(saved(PROMPT, reply, reply))


UNREAD = {"input_tokens": 10, "output_tokens": 5, "citation_tokens": 700}
SIMULATION = {"id": "s", "task_id": "1", "termination_reason": "user_stop", "start_time": "2026-01-01T00:00:00"}


@pytest.mark.parametrize(
    "log",
    [
        pytest.param([{"task": "a", "usage": UNREAD}], id="own records"),
        pytest.param(session_with(UNREAD), id="Claude Code"),
        pytest.param(result(usage=UNREAD, modelUsage={}), id="Claude Code's result"),
        pytest.param(otlp(span("a", tokens=(10, 5), attributes={"gen_ai.usage.citation_tokens": 700})), id="spans"),
        pytest.param(SIMULATION | {"messages": [{"role": "assistant", "usage": UNREAD}]}, id="tau2"),
    ],
)
def test_a_count_that_is_not_read_is_named(load, log):
    with pytest.warns(ws.ResultWarning, match=r"usage\.citation_tokens' \(700\), which we do not read"):
        assert values(load(log).runs, "tokens") == [15]


def promptfoo_with(**others):
    usage = {"prompt": 10, "completion": 5, "total": 15, "numRequests": 1, "assertions": {"total": 9}}
    return logs.promptfoo_log([logs.promptfoo_row(response={"output": "42", "tokenUsage": usage | others})])


def atif_with(**others):
    extra = {"total_tokens": 15, "thoughts_tokens": 2, "duration_ms": 40} | others
    return logs.atif([logs.atif_step(10, metrics={"prompt_tokens": 10, "completion_tokens": 5, "extra": extra})])


def record_with(**others):
    return [{"task": "a", "usage": {"input_tokens": 10, "output_tokens": 5, "turns": 3, "total": 15} | others}]


@pytest.mark.parametrize("log_with", [promptfoo_with, atif_with, record_with])
def test_an_unread_count_need_not_be_named_like_tokens(load, log_with):
    assert values(load(log_with(num_sources_used=0)).runs, "tokens") == [15]
    with pytest.warns(ws.ResultWarning, match=r"\.num_sources_used' \(7\), which we do not read"):
        assert values(load(log_with(num_sources_used=7)).runs, "tokens") == [15]


COHERE = {
    "billed_units": {"input_tokens": 30, "output_tokens": 20},
    "tokens": {"input_tokens": 1400, "output_tokens": 33},
    "cached_tokens": 144,
}
PLAIN = {"input_tokens": 100, "output_tokens": 10}


@pytest.mark.parametrize(
    ("record", "tokens", "cost"),
    [
        ({"usage": COHERE}, 1433, 30 + 200),
        ({"meta": COHERE}, 1433, 30 + 200),
        ({"turns": [{"usage": COHERE}] * 2}, 2866, 2 * 230),
        ({"turns": [{"usage": COHERE}, {"usage": PLAIN}]}, 1543, 230 + 200),
    ],
)
def test_cohere_is_priced_on_the_tokens_that_it_bills(load, record, tokens, cost):
    data = load([{"task": "a", "model": "m"} | record], columns={"turns": "turns"} if "turns" in record else {})
    priced = data.price({"m": {"input": 1e6, "output": 1e7}})
    assert values(priced.runs, "tokens", "cost_usd") == [(tokens, pytest.approx(cost))]


def test_sentrys_names(load):
    names = ("input_tokens.cached", "input_tokens.cache_write", "output_tokens.reasoning")
    attributes = {f"gen_ai.usage.{name}": n for name, n in zip(names, (60, 30, 4), strict=True)}
    tool = {"sentry.op": "gen_ai.execute_tool", "gen_ai.tool.name": "find", "gen_ai.tool.output": "a hat"}
    data = load(otlp(span("a", tokens=(100, 9), attributes=attributes), span("b", operation="", attributes=tool)))
    assert values(data.runs, "tokens", "cache_read_tokens", "cache_write_tokens", "reasoning_tokens") == [
        (109, 60, 30, 4)
    ]
    assert values(data.calls, "result") == ["a hat"]


ITERATIONS = [
    {"type": "message", "input_tokens": 400, "output_tokens": 90},
    {"type": "advisor_message", "model": "claude-opus-4-5", "input_tokens": 800, "output_tokens": 1600},
    {"type": "message", "input_tokens": 1300, "output_tokens": 410},
]


@pytest.mark.parametrize("top_level_input", [1700, 400])
def test_an_advisor_is_counted_and_priced_as_its_own_model(load, top_level_input):
    usage = {"input_tokens": top_level_input, "output_tokens": 500, "iterations": ITERATIONS}
    data = load(session_with(usage), "s1.jsonl")
    assert values(data.turns, "agent", "tokens") == [(None, 2200), ("advisor", 2400)]
    assert values(data.price().runs, "cost_usd") == [pytest.approx((1700 + 500 * 5 + 800 * 5 + 1600 * 25) / 1e6)]
    own = load([{"task": "a", "model": "claude-haiku-4-5", "usage": usage}])
    with pytest.warns(ws.ResultWarning, match=r"claude-haiku-4-5 \(several models\)"):
        assert values(own.price().runs, "tokens", "cost_usd") == [(4600, None)]


@pytest.mark.parametrize(
    ("response", "mode"),
    [
        ({"usage": ANTHROPIC | {"service_tier": "batch", "inference_geo": "us"}}, "batch, us-only"),
        ({"usage": CHAT, "service_tier": "flex"}, "flex"),
        ({"usage": CHAT | {"prompt_tokens_details": {"audio_tokens": 7}}}, "audio"),
        ({"usageMetadata": GEMINI | {"trafficType": "ON_DEMAND_PRIORITY"}}, "priority"),
    ],
)
def test_a_mode_with_prices_of_its_own_is_recorded(load, response, mode):
    assert values(load([{"task": "a", "response": response}]).runs, "billing_mode") == [mode]


def test_a_users_own_speed_is_no_billing_mode(load):
    assert "billing_mode" not in load([{"task": "a", "input_tokens": 9, "output_tokens": 1, "speed": "fast"}]).runs


def test_plain_names_do_not_import_genai_prices():
    code = (
        "import sys; from webmcp_stats.tokens.provider_usage import usage_fields as fields;"
        "fields(['prompt_tokens', 'cache_read_tokens', 'max_tokens']); sys.exit('genai_prices' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


# Partial sums

COUNTED = {"role": "agent", "input_tokens": 100, "output_tokens": 18, "cache_read_tokens": 40, "cost_usd": 0.5}


@pytest.mark.parametrize("stated", [{}, {"tokens": 118, "cost_usd": 0.5}, {"input_tokens": 100, "output_tokens": 18}])
def test_a_total_over_only_some_replies_is_unknown(load, stated):
    with pytest.warns(ws.ResultWarning, match="1 of its 2 model calls"):
        runs = load({"run": stated, "turns": [COUNTED, {"role": "agent"}]}, format=WithTurns()).runs
    assert values(runs, "tokens", "input_tokens", "output_tokens", "cache_read_tokens", "cost_usd") == [(None,) * 5]


def test_a_total_that_also_covers_the_reply_without_usage_is_kept(load):
    log = {"run": {"tokens": 512}, "turns": [COUNTED, {"role": "agent"}]}
    assert values(load(log, format=WithTurns()).runs, "tokens") == [512]


def test_a_graders_partial_sum_is_unknown(load):
    turns = [COUNTED, COUNTED | {"role": "grader"}, {"role": "grader"}]
    runs = load({"run": {}, "turns": turns}, format=WithTurns()).runs
    assert values(runs, "tokens", "grader_tokens") == [(118, None)]


def test_a_harbor_step_without_usage_leaves_the_trial_without_a_total(load):
    trial = logs.harbor_trial()
    steps = [
        {key: trial[key] for key in ("agent_result", "agent_execution")},
        {"agent_execution": trial["agent_execution"]},
    ]
    runs = load(trial | {"agent_result": None, "step_results": steps}).runs
    assert values(runs, "tokens", "cost_usd", "duration_s") == [(None, None, 8)]


@pytest.mark.parametrize("damage", ['{"type": "assistant", "mess', 'ssage": {"usage": 1}}', "\0\0\0"])
@pytest.mark.parametrize("path", ["s1.jsonl", "s1/subagents/agent-a.jsonl"])
def test_any_damage_to_a_session_makes_its_total_unknown(write, tmp_path, damage, path):
    logged = {
        "s1.jsonl": lines(saved(PROMPT, answer("m1", text()))),
        "s1/subagents/agent-a.jsonl": lines(saved(PROMPT, answer("h1", text()), isSidechain=True)),
    }
    for name, content in logged.items():
        write(name, content + damage * (name == path))
    with pytest.warns(ws.ResultWarning, match="line 3 .*damaged"):
        assert values(ws.load(tmp_path).runs, "tokens") == [None]


def test_a_stream_with_a_damaged_line_keeps_the_total_of_its_result(load):
    log = printed(answer("m1", text())) + '{"type": "user", "mess\n' + lines([result(20, calls=1)])
    with pytest.warns(ws.ResultWarning, match="line 3 .*damaged"):
        assert values(load(log, "out.jsonl").runs, "tokens", "tool_calls") == [(1020, None)]


def test_a_trace_whose_end_was_cut_off_has_no_total(load):
    whole = otlp(span("a", operation="invoke_agent"), span("b", "a", tokens=(10, 1)))
    log = lines([whole, otlp(span("d", "c", tokens=(20, 2), trace="t2"))]) + '{"resourceSpans": [{"scop'
    with pytest.warns(ws.ResultWarning, match="missing from the log"):
        assert values(load(log, "spans.jsonl").runs, "tokens") == [11, None]
