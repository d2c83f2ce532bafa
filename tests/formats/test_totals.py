"""Users' own records pass through the same usage names and the same reconciling as every tool's log."""

import pandas as pd
import pytest
from formats.logs import values
from hypothesis import given
from hypothesis import strategies as st

import webmcp_stats as ws
from webmcp_stats.formats import Format, Run
from webmcp_stats.parsing.record_fields import flattened
from webmcp_stats.tokens.provider_usage import usage_fields

COUNTS = ("tokens", "input_tokens", "output_tokens", "cache_read_tokens", "reasoning_tokens")
# Each is a call with 1,000 tokens of input, 400 of them cached, and 50 of output, 30 of them reasoning.
USAGES = {
    "OpenAI chat": {
        "prompt_tokens": 1000,
        "completion_tokens": 50,
        "total_tokens": 1050,
        "prompt_tokens_details": {"cached_tokens": 400},
        "completion_tokens_details": {"reasoning_tokens": 30},
    },
    "OpenAI responses": {
        "input_tokens": 1000,
        "output_tokens": 50,
        "input_tokens_details": {"cached_tokens": 400},
        "output_tokens_details": {"reasoning_tokens": 30},
    },
    "Anthropic": {
        "input_tokens": 500,
        "output_tokens": 50,
        "cache_read_input_tokens": 400,
        "cache_creation_input_tokens": 100,
        "reasoning_tokens": 30,
    },
    "LiteLLM": {"prompt_tokens": 1000, "completion_tokens": 50, "cache_read_input_tokens": 400, "reasoning_tokens": 30},
    "Gemini": {
        "promptTokenCount": 1000,
        "candidatesTokenCount": 20,
        "cachedContentTokenCount": 400,
        "thoughtsTokenCount": 30,
    },
    "Vercel 5": {"inputTokens": 1000, "outputTokens": 50, "cachedInputTokens": 400, "reasoningTokens": 30},
    "Vercel 6": {
        "inputTokens": 1000,
        "outputTokens": 50,
        "totalTokens": 1050,
        "inputTokenDetails": {"noCacheTokens": 600, "cacheReadTokens": 400},
        "outputTokenDetails": {"reasoningTokens": 30},
    },
}


@pytest.mark.parametrize("provider", USAGES)
def test_every_providers_usage_gives_the_same_counts(load, provider):
    usage = USAGES[provider]
    table = pd.DataFrame([{"task": "a"} | flattened({"usage": usage})])
    for data in (
        load({"task": "a"} | usage),
        load([{"task": "a", "response": {"usage": usage}}]),
        load(table.to_csv(index=False), "runs.csv"),
        ws.load(table),
    ):
        assert values(data.runs, *COUNTS) == [(1050, 1000, 50, 400, 30)]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["usage.inputTokens", "totalUsage.inputTokens"], "totalUsage.inputTokens"),
        (["usage.input_tokens", "judge.usage.input_tokens"], "usage.input_tokens"),
        (["first.usage.input_tokens", "second.usage.input_tokens"], None),
        (["price.input_tokens"], None),
    ],
)
def test_only_the_runs_own_usage_is_taken(names, expected):
    assert usage_fields(names)[0].get("input_tokens") == expected


@pytest.mark.parametrize(
    ("counts", "tokens", "warning"),
    [
        ({"tokens": 99, "input_tokens": 10, "output_tokens": 5}, 99, "total of 99 tokens is kept.* add up to 15"),
        ({"tokens": 15, "input_tokens": 10, "output_tokens": 5, "cache_read_tokens": 90}, 105, "leaves out 90 cached"),
        ({"input_tokens": 9, "output_tokens": 0, "final_response": "Yes."}, None, "an answer of 0 tokens"),
        ({"tokens": 0, "cost_usd": 0}, None, "logs 0 tokens"),
        ({"input_tokens": 0, "output_tokens": 5, "cost_usd": 0}, None, "logs 0 tokens"),
    ],
)
def test_counts_that_stay_in_doubt_are_reported(load, counts, tokens, warning):
    with pytest.warns(ws.ResultWarning, match=warning):
        assert values(load({"task": "a"} | counts).runs, "tokens", "cost_usd") == [(tokens, None)]


def test_zeros_that_can_be_true_stay(load):
    records = [{"tokens": 0, "error": "no network"}, {"input_tokens": 9, "output_tokens": 0}]
    assert values(load([{"task": "a"} | record for record in records]).runs, "tokens") == [0, 9]


sizes = st.integers(0, 10_000)


@given(st.lists(st.tuples(sizes, sizes, sizes, sizes, st.booleans(), st.booleans()), min_size=1, max_size=8))
def test_a_true_total_is_kept_however_its_parts_are_written(rows):
    written = [
        {
            "task": str(number),
            "tokens": 1 + fresh + cache + text + reasoning,
            "input_tokens": 1 + fresh + (0 if is_cache_apart else cache),
            "output_tokens": text + (0 if is_reasoning_apart else reasoning),
            "cache_read_tokens": cache,
            "reasoning_tokens": reasoning,
        }
        for number, (fresh, cache, text, reasoning, is_cache_apart, is_reasoning_apart) in enumerate(rows)
    ]
    runs = ws.load(pd.DataFrame(written)).runs
    assert values(runs, "tokens") == [row["tokens"] for row in written]
    for found, (fresh, cache, text, reasoning, *_) in zip(
        values(runs, "input_tokens", "output_tokens"), rows, strict=True
    ):
        assert sum(found) == 1 + fresh + cache + text + reasoning
        assert found == (1 + fresh + cache, text + reasoning) or cache == reasoning


class WithTurns(Format):
    name = "with-turns"

    def recognises(self, file):
        return True

    def read(self, file):
        return [Run(record["run"], turns=record["turns"]) for record in file.records()]


TURNS = [
    {"role": "agent", "input_tokens": 100, "output_tokens": 10, "cache_read_tokens": 60, "cost_usd": 1},
    {"role": "subagent", "input_tokens": 1000, "output_tokens": 20, "cost_usd": 2},
    {"role": "agent", "input_tokens": 5000, "output_tokens": 30, "cost_usd": 4, "replayed": True},
    {"role": "grader", "input_tokens": 7, "output_tokens": 1, "cost_usd": 8},
]


@pytest.mark.parametrize(
    "stated",
    [
        pytest.param({}, id="nothing"),
        pytest.param({"tokens": 1130}, id="the same"),
        pytest.param({"tokens": 1070}, id="cache apart"),
        pytest.param({"tokens": 110, "cost_usd": 1}, id="without the sub-agent"),
        pytest.param({"tokens": 110, "cost_usd": 3}, id="tokens alone without the sub-agent"),
        pytest.param({"tokens": 6160, "cost_usd": 7}, id="with copied context"),
        pytest.param({"tokens": 1138, "cost_usd": 11}, id="with the grader"),
    ],
)
def test_a_total_that_the_turns_explain_becomes_their_sum(load, stated):
    runs = load({"run": stated, "turns": TURNS}, format=WithTurns()).runs
    assert values(runs, "tokens", "input_tokens", "cost_usd", "grader_tokens") == [(1130, 1100, 3, 8)]


def test_only_a_run_that_was_cut_short_may_exceed_its_turns_in_silence(load):
    assert values(
        load({"run": {"tokens": 2000, "limit": "time"}, "turns": TURNS}, format=WithTurns()).runs, "tokens"
    ) == [2000]
    for stated in ({"tokens": 2000}, {"tokens": 500, "limit": "time"}):
        with pytest.warns(ws.ResultWarning, match="its model calls add up to 1,130"):
            runs = load({"run": stated, "turns": TURNS}, format=WithTurns()).runs
        assert values(runs, "tokens") == [stated["tokens"]]
