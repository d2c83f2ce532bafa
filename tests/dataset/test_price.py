from contextlib import nullcontext
from datetime import UTC, datetime

import genai_prices
import pandas as pd
import pytest

import webmcp_stats as ws

MINE = {"mine": {"input": 1.0, "output": 5.0, "cache_read": 0.1}}


def dataset(turns=None, **columns):
    runs = pd.DataFrame({"run_id": ["r"], "model": "mine", "input_tokens": 1000, "output_tokens": 0} | columns)
    return ws.Dataset(runs=runs, turns=None if turns is None else pd.DataFrame({"run_id": "r"} | turns))


def published(model, when=None, provider=None, **usage):
    found = genai_prices.calc_price(
        genai_prices.Usage(**usage), model, provider_id=provider, genai_request_timestamp=when
    )
    return float(found.total_price)


def test_cached_tokens_are_part_of_the_input():
    assert dataset(cache_read_tokens=400).price(MINE).runs["cost_usd"][0] == pytest.approx(0.00064)
    priced = dataset(cache_read_tokens=400, cache_write_tokens=100, output_tokens=50).price(MINE)
    assert priced.runs["cost_usd"][0] == pytest.approx(0.00064 + 0.00025)
    assert priced.history[0]["prices"] == [
        {"model": "mine", "origin": "given", "listed_as": "mine", "n_runs": 1, "tiers": [], "cache_write": 1.0}
        | MINE["mine"]
    ]


def test_published_prices_give_the_costs_that_the_study_logged(example):
    logged = example.where(model=["claude-haiku-4-5", "openai/gpt-6-luna"])
    priced = logged.price(overwrite=True)
    assert priced.history[-1]["n_priced"] == 90
    assert priced.runs["cost_usd"].tolist() == pytest.approx(logged.runs["cost_usd"].tolist(), abs=1e-6)
    assert "anthropic/claude-haiku-4-5 in genai-prices" in priced.history[-1]["summary"]


def test_a_logged_cost_stays_unless_asked():
    data = dataset(run_id=["r", "s", "t"], cost_usd=[0.5, 0.0, None])
    assert data.price(MINE).runs["cost_usd"].tolist() == [0.5, 0.0, 0.001]
    assert data.price(MINE, overwrite=True).runs["cost_usd"].tolist() == [0.001] * 3
    with pytest.warns(ws.ResultWarning, match="No price is known for mine"):
        assert data.price(overwrite=True).runs["cost_usd"].tolist()[:2] == [0.5, 0.0]
    assert dataset(cost_usd=0.5).price().history[0]["n_priced"] == 0


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"model": "other"}, "No price is known for other"),
        ({"model": None}, r"\(no model\)"),
        ({"model": "gpt-4o", "provider": "ollama"}, "No price is known"),
        ({"model": "ollama/gpt-4o"}, "No price is known"),
        ({"model": "gpt-4o", "output_tokens": None}, "tokens are unknown"),
        ({"model": "gpt-4o", "cache_read_tokens": 1001}, "exceed the input"),
    ],
)
def test_what_cannot_be_priced_stays_unknown(columns, message):
    with pytest.warns(ws.ResultWarning, match=message) as caught:
        assert dataset(**columns).price().runs["cost_usd"].isna().all()
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize("model", ["gpt-4o-mini", "openai/gpt-4o-mini", "openai:chat:gpt-4o-mini"])
def test_a_provider_before_the_model(model):
    assert dataset(model=model).price().runs["cost_usd"][0] == pytest.approx(0.00015)


def test_prices_are_those_of_the_runs_date():
    dates = [datetime(2025, 6, 1, tzinfo=UTC), datetime(2025, 7, 1, tzinfo=UTC)]
    priced = dataset(run_id=["r", "s", "t"], model="o3", recorded_at=[*dates, None]).price()
    assert priced.runs["cost_usd"].tolist()[:2] == pytest.approx([0.01, 0.002])
    assert priced.runs["cost_usd"][2] == pytest.approx(published("o3", input_tokens=1000))
    assert "latest published prices were used for 1 run without a date" in priced.history[0]["summary"]


def test_a_long_prompt_is_judged_by_each_call():
    model, when = "claude-sonnet-4-5", datetime(2025, 11, 1, tzinfo=UTC)
    run = {"model": model, "input_tokens": 400_001, "recorded_at": when}
    turns = {"input_tokens": [200_000, 200_001], "output_tokens": 0}
    expected = sum(published(model, when, input_tokens=size) for size in turns["input_tokens"])
    assert dataset(turns, **run).price().runs["cost_usd"][0] == pytest.approx(expected) == 1.800006
    with pytest.warns(ws.ResultWarning, match="lower bound"):
        assert dataset(**run).price().runs["cost_usd"][0] == pytest.approx(1.200003)


def test_a_sub_agent_has_its_own_price_and_a_grader_has_none():
    turns = {"role": ["agent", "subagent", "grader"], "model": ["mine", "small", "judge"], "input_tokens": 400}
    data = dataset(turns | {"output_tokens": 0})
    priced = data.price(MINE | {"small": {"input": 0.5, "output": 1}})
    assert priced.runs["cost_usd"][0] == pytest.approx((400 + 200 + 200) / 1e6)
    with pytest.warns(ws.ResultWarning, match="No price is known for small"):
        assert data.price(MINE).runs["cost_usd"].isna().all()


def test_tokens_that_cannot_be_split_between_models_are_not_priced():
    data = dataset({"model": ["mine", "gpt-4o"], "input_tokens": 500, "output_tokens": None}, output_tokens=90)
    with pytest.warns(ws.ResultWarning, match="does not split the tokens"):
        assert data.price(MINE).runs["cost_usd"].isna().all()


def test_turns_that_exceed_the_run_do_not_raise_its_cost():
    assert dataset({"input_tokens": [900, 900], "output_tokens": 0}).price(MINE).runs["cost_usd"][0] == 0.001


@pytest.mark.parametrize(
    ("prices", "message"),
    [
        ({"input": 1, "output": 5}, "by model"),
        ({"mine": {"input": 1}}, "both input and output"),
        ({"mine": {"input": 1, "outputs": 5}}, "Did you mean 'output'"),
        ({"mine": {"input": "1", "output": 5}}, "a number from 0 up"),
        ({"mine": {"input": -1, "output": 5}}, "a number from 0 up"),
    ],
)
def test_bad_prices(prices, message):
    with pytest.raises(ws.OptionError, match=message):
        dataset().price(prices)


def test_prices_for_no_model_of_the_data_are_pointed_out():
    with pytest.warns(ws.ResultWarning, match="given for mine were not used"):
        dataset(model="gpt-4o").price(MINE)


@pytest.mark.parametrize(
    ("model", "is_priced"),
    [
        ("claude-sonnet-4-5-20250929", True),
        ("claude-opus-4-6[1m]", True),
        ("vertex_ai/claude-sonnet-4-5@20250929", True),
        ("bedrock/us.anthropic.claude-sonnet-4-5-20250929-v1:0", True),
        ("models/gemini-2.0-flash-001", True),
        ("gpt-5.2-20251211", True),
        ("deepseek-r1:7b", False),
        ("deepseek-chat:free", False),
        ("claude-opus-4-10", False),
        ("claude-haiku-4-5-distill", False),
    ],
)
def test_a_date_or_region_is_the_same_model_and_any_other_ending_is_not(model, is_priced):
    with nullcontext() if is_priced else pytest.warns(ws.ResultWarning, match="No price is known"):
        assert dataset(model=model).price().runs["cost_usd"].notna().all() == is_priced


def test_each_call_is_priced_in_its_own_mode():
    turns = {"input_tokens": [600, 400], "output_tokens": 0, "billing_mode": ["flex", None]}
    flex = genai_prices.calc_price(
        genai_prices.Usage(input_tokens=600), "gpt-5", price_context={"service_tier": "flex"}
    )
    assert flex.total_price < published("gpt-5", input_tokens=600)
    cost = dataset(turns, model="gpt-5").price().runs["cost_usd"][0]
    assert cost == pytest.approx(float(flex.total_price) + published("gpt-5", input_tokens=400))


@pytest.mark.parametrize(
    ("columns", "message", "added", "cost"),
    [
        ({"billing_mode": "batch"}, r"mine \(batch\)", {"mine (batch)": {"input": 0.5, "output": 1}}, 0.0005),
        ({"web_searches": 2}, "'web_searches'", {"mine": MINE["mine"] | {"web_searches": 10}}, 0.021),
        (
            {"cache_write_tokens": 500, "cache_write_1h_tokens": 200},
            "'cache_write_1h'",
            {"mine": MINE["mine"] | {"cache_write_1h": 2}},
            0.0012,
        ),
    ],
)
def test_what_the_given_prices_do_not_cover_is_unknown_until_it_is_given(columns, message, added, cost):
    with pytest.warns(ws.ResultWarning, match=message):
        assert dataset(**columns).price(MINE).runs["cost_usd"].isna().all()
    assert dataset(**columns).price(MINE | added).runs["cost_usd"][0] == pytest.approx(cost)


def test_the_cost_without_the_cache_is_given_beside_a_logged_cost():
    runs = dataset(cache_read_tokens=400, cost_usd=0.5).price(MINE).runs
    assert (runs["cost_usd"][0], runs["uncached_cost_usd"][0]) == (0.5, 0.001)
