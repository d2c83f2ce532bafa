"""Runs through the providers' real libraries, against loopback servers. The agent has plain tools and no browser."""

import json
import warnings
from contextlib import asynccontextmanager, nullcontext
from types import SimpleNamespace
from typing import Any

import numpy as np
import pytest
from inspect_ai.tool import ToolDef, ToolParams
from provider_servers import PROVIDERS, Raw, Say, provider_server
from sites import write_study

import webmcp_stats as ws
from webmcp_stats.experiment.experiment_design import StoppingRule, sent_name
from webmcp_stats.experiment.tool_source import Toolbox, ToolSource

CALL, ANSWER = Say(calls=("look",)), Say("The function is rye.")
TASK = {"prompt": "Find it.", "checks.said.answer": "function"}  # Inspect's apology contains this word too
STREAMED = {"max_reply_tokens": 16_000}  # Inspect asks Anthropic to stream a reply that may be this long
SDKS = ["anthropic", "chat", "responses", "google"]


class PlainTools(Toolbox):
    system_prompt, waited_s = "Use your tools.", 0

    def __init__(self, schemas):
        self.schemas = schemas

    def tools(self):
        async def call(**kwargs: Any):
            return "rye"

        return [ToolDef(call, sent_name(name), "A tool.", ToolParams(**each)) for name, each in self.schemas.items()]

    async def refresh(self):
        pass


@pytest.fixture
def run(tmp_path, monkeypatch):
    def run(provider, *steps, tools=None, tasks=None, is_down=False, **keys):
        toolbox = PlainTools(tools or {"look": {}})

        @asynccontextmanager
        async def plain_tools(*_):
            yield ToolSource(lambda _: nullcontext(toolbox), {"only": toolbox.tools()}, {}, {}, [])

        monkeypatch.setattr("webmcp_stats.experiment.conditions.tool_source", plain_tools)
        monkeypatch.setattr("webmcp_stats.experiment.providers._FIRST_WAIT_S", 0.001)
        conditions, keys = {"only": {"url": "http://127.0.0.1/"}}, {"models": [PROVIDERS[provider].model]} | keys
        study = write_study(tmp_path, conditions, tasks or {"find": TASK}, **keys)
        with provider_server(steps, is_down) as server, warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", ws.ResultWarning)
            run.server = server
            data = ws.run(study, parallel=1)
        assert all(path.endswith(PROVIDERS[provider].path) for path in server.paths)
        return SimpleNamespace(
            data=data,
            last=data.runs.sort_values("recorded_at").astype(object).replace({np.nan: None}).to_dict("records")[-1],
            requests=server.requests,
            billed=server.billed,
            tally=sum(map(sum, server.billed)),
            ledger=int((tmp_path / "runs" / ".tokens-spent").read_text()),
            warnings=" ".join(str(each.message) for each in caught if each.category is ws.ResultWarning),
        )

    return run


def outcome(ran):
    return [ran.last.get(name) for name in ("passed", "disruption", "final_response", "error")]


def assert_spending_is_unknown(ran):
    assert [ran.last.get("tokens"), ran.last.get("output_tokens")] == [None, None]
    assert "its total is unknown" in ran.warnings
    with warnings.catch_warnings(action="ignore"):
        assert ran.data.price().runs["cost_usd"].isna().all()
    assert ran.ledger >= ran.tally


def stream_error(kind, message):
    return {"type": "error", "error": {"type": kind, "message": message}}


def http_error(status, message, code=None, **headers):
    """One body serves all three providers, which nest the message alike."""
    body = {"type": "error", "error": {"message": message, "code": code or status, "type": code or "api_error"}}
    return Raw(status, body, {name.replace("_", "-"): value for name, value in headers.items()})


@pytest.mark.parametrize("provider", SDKS)
def test_a_model_is_still_usable_in_the_next_batch_of_runs(run, provider, monkeypatch):
    rule = StoppingRule({}, 2, lambda repeats: (False, "Undecided."))
    monkeypatch.setattr("webmcp_stats.study.run.stopping_rule", lambda *_: rule)
    ran = run(provider, CALL, ANSWER, CALL, ANSWER, repeats=2)
    assert ran.data.runs["passed"].tolist() == [True, True]
    assert ran.ledger == ran.tally


@pytest.mark.parametrize(("provider", "cache"), [*((name, False) for name in SDKS), ("anthropic", True)])
def test_tokens_and_cost_equal_the_servers_tally(run, provider, cache):
    ran = run(provider, Say(calls=("look", "look")), CALL, ANSWER, **({"cache": True} if cache else {}))
    assert len(ran.requests) == 3  # so there was no greeting to test for reasoning summaries
    assert outcome(ran) == [True, None, ANSWER.text, None]
    assert (ran.last["tool_calls"], ran.warnings) == (3, "")
    assert ran.last["tokens"] == ran.ledger == ran.tally
    assert ran.data.turns["tokens"].tolist() == list(map(sum, ran.billed))
    assert (ran.last["cache_read_tokens"] or 0) == sum(each.cache_read for each in ran.billed)
    bill = np.sum(np.array(ran.billed) * PROVIDERS[provider].prices) / 1e6
    assert ran.data.price().runs["cost_usd"].tolist() == [pytest.approx(bill, rel=1e-9)]
    assert ("cache_control" in json.dumps(ran.requests)) == cache


@pytest.mark.parametrize(
    ("provider", "finish", "disruption"),
    [
        ("anthropic", "refusal", "refusal"),
        ("chat", "refusal", "refusal"),
        ("chat", "content_filter", "content filter"),
        ("responses", "refusal", "refusal"),
        ("responses", "content_filter", "content filter"),
        ("google", "RECITATION", "content filter"),
    ],
)
def test_a_refusal_or_a_filtered_reply_is_marked_and_its_text_is_not_graded(run, provider, finish, disruption):
    ran = run(provider, CALL, Say("That function", finish=finish))
    assert outcome(ran) == [False, disruption, None, None]
    assert ran.last["tokens"] == ran.ledger == ran.tally


def test_inspects_apology_for_a_malformed_call_is_not_graded_or_sent(run):
    ran = run("google", CALL, Say(finish="MALFORMED_FUNCTION_CALL"))
    assert outcome(ran) == [False, "malformed tool call", None, None]
    assert ran.data.turns["tokens"].tolist() == list(map(sum, ran.billed))
    assert len(ran.requests) == 4
    assert "trouble" not in json.dumps(ran.requests)


def test_a_model_can_recover_from_a_malformed_call(run):
    ran = run("google", Say(finish="MALFORMED_FUNCTION_CALL"), CALL, ANSWER)
    assert outcome(ran) == [True, "malformed tool call", ANSWER.text, None]


@pytest.mark.parametrize(
    ("provider", "finish"),
    [("google", "MALFORMED_FUNCTION_CALL"), ("google", "CONTINUATION"), ("anthropic", "pause_turn")],
)
def test_max_tokens_bounds_the_requests_that_inspect_would_add(run, provider, finish):
    ran = run(provider, *[Say("So far", finish=finish, output_tokens=4096)] * 3, ANSWER, max_tokens=6000)
    assert 4096 < ran.last["tokens"] == ran.tally == ran.ledger <= 6000


def test_a_paused_reply_is_sent_back_and_is_not_the_answer(run):
    ran = run("anthropic", Say("So far", finish="pause_turn"), CALL, ANSWER)
    assert outcome(ran) == [True, None, ANSWER.text, None]
    assert ran.requests[1]["messages"][-1]["role"] == "assistant"
    assert ran.data.turns["tokens"].tolist() == list(map(sum, ran.billed))


def test_a_reply_that_reaches_geminis_own_cap_is_a_limit(run):
    ran = run("google", CALL, Say("The function", finish="CONTINUATION"), ANSWER)
    assert (ran.last["limit"], *outcome(ran)) == ("token", False, None, None, None)


@pytest.mark.parametrize(
    ("provider", "step", "message"),
    [
        ("anthropic", http_error(400, "Your credit balance is too low."), "HTTP 400: Your credit balance is too low."),
        ("anthropic", http_error(400, "Output blocked by content filtering policy"), "request: Output blocked"),
        ("responses", http_error(400, "This function was flagged.", "invalid_prompt"), "This function was flagged."),
        ("responses", http_error(429, "No credit is left.", "insufficient_quota"), "HTTP 429: No credit is left."),
        ("gateway", http_error(429, "No credit is left.", "insufficient_quota"), "HTTP 429: No credit is left."),
        ("chat", http_error(429, "Wait a day.", retry_after="86400"), "HTTP 429: Wait a day."),
        ("google", http_error(400, "API key not valid."), "HTTP 400: API key not valid."),
        ("google", http_error(429, "Over the quota, limit: 0"), "HTTP 429: Over the quota, limit: 0"),
    ],
)
def test_a_rejection_is_an_error_with_the_providers_message_at_once_and_is_free(run, provider, step, message):
    ran = run(provider, CALL, step)
    assert outcome(ran)[:3] == [None, None, None]
    assert message in ran.last["error"]
    assert message in ran.warnings
    assert len(ran.requests) == 2
    assert ran.last["tokens"] == ran.ledger == ran.tally


@pytest.mark.parametrize(
    ("provider", "step"),
    [
        ("gateway", Say("The function", finish="error")),
        ("chat", Raw(200, {"id": "c", "model": "gpt-4o-mini", "choices": []})),
        ("chat", Raw(200, {})),
        ("google", Raw(200, {})),
        ("google", Say(finish="OTHER")),
    ],
)
def test_a_broken_reply_is_an_error_and_the_run_is_made_again(run, provider, step):
    ran = run(provider, CALL, step)
    assert outcome(ran)[:3] == [None, None, None]
    assert ran.last["error"].startswith("The provider")
    assert "NoneType" not in ran.last["error"]
    assert ran.ledger >= ran.tally
    assert outcome(run(provider, CALL, ANSWER)) == [True, None, ANSWER.text, None]


@pytest.mark.parametrize("provider", PROVIDERS)
def test_an_error_that_arrives_with_http_200_gives_the_providers_message_at_once(run, provider):
    ran = run(provider, CALL, Say(instead=Raw(200, http_error(502, "Upstream is down.").body)))
    assert outcome(ran) == [None, None, None, "The provider answered with an error: Upstream is down."]
    assert len(ran.requests) == 2
    assert_spending_is_unknown(ran)


def test_a_filtered_task_does_not_stop_the_experiment(run):
    ran = run("chat", *[http_error(400, "Flagged.", "invalid_prompt")] * 3, CALL, ANSWER, repeats=4)
    assert (ran.data.runs["error"].count(), ran.data.runs["passed"].sum()) == (3, 1)


@pytest.mark.parametrize("provider", ["chat", "responses", "google"])
def test_a_reply_without_usage_makes_the_total_unknown(run, provider):
    ran = run(provider, Say(calls=("look",), has_usage=False), ANSWER)
    assert [ran.last["passed"], ran.last["input_tokens"]] == [True, None]
    assert_spending_is_unknown(ran)


@pytest.mark.parametrize("keys", [{}, STREAMED])
def test_an_anthropic_reply_without_usage_is_an_error_with_an_unknown_total(run, keys):
    ran = run("anthropic", CALL, Say("The function", has_usage=False), **keys)
    assert outcome(ran)[:3] == [None, None, None]
    assert "`usage`" in ran.last["error"]
    assert_spending_is_unknown(ran)


def test_a_lost_reply_is_reported_when_it_was_the_only_model_call(run):
    assert_spending_is_unknown(run("anthropic", Say("The function", has_usage=False)))


def test_inspects_own_log_shows_a_reply_that_could_not_be_read(run, tmp_path):
    run("anthropic", CALL, Say("The function", has_usage=False))
    (log,) = (tmp_path / "runs").glob("*.json")
    log.write_text(log.read_text().replace('"lost_replies"', '"other"'))  # which only `run` records
    with pytest.warns(ws.ResultWarning, match="its total is unknown"):
        assert ws.load(log).runs["tokens"].isna().all()


@pytest.mark.parametrize(
    ("provider", "lost", "keys"),
    [
        *((provider, Say(instead=Raw(None, {})), {}) for provider in SDKS),
        ("chat", Say(instead=http_error(504, "The gateway timed out.")), {}),
        ("anthropic", Say("The", stream_ending=[stream_error("overloaded_error", "Overloaded")]), STREAMED),
    ],
)
def test_a_reply_that_is_lost_and_asked_for_again_makes_the_total_unknown(run, provider, lost, keys):
    ran = run(provider, CALL, lost, ANSWER, **keys)
    assert outcome(ran) == [True, None, ANSWER.text, None]
    assert ran.last["metadata.lost_replies"] == 1
    assert_spending_is_unknown(ran)


def test_a_stream_that_ends_early_is_not_graded(run):
    ran = run("anthropic", CALL, Say("The function", stream_ending=[]), **STREAMED)
    assert outcome(ran) == [None, None, None, "The provider failed to complete its reply."]
    assert_spending_is_unknown(ran)


def test_a_stream_that_a_filter_stops_has_unknown_output(run):
    blocked = stream_error("invalid_request_error", "Output blocked by content filtering policy")
    ran = run("anthropic", CALL, Say("The function", stream_ending=[blocked]), **STREAMED)
    assert outcome(ran) == [False, "content filter", None, None]
    assert ran.last["input_tokens"] == sum(each.fresh for each in ran.billed)
    assert_spending_is_unknown(ran)


def test_an_empty_answer_is_a_failure_with_no_text(run):
    assert outcome(run("anthropic", CALL, Say())) == [False, None, None, None]


def test_a_full_context_is_a_limit_and_its_request_is_free(run):
    ran = run("anthropic", CALL, http_error(400, "prompt is too long: the function of it"))
    assert (ran.last["limit"], *outcome(ran)) == ("token", False, None, None, None)
    assert ran.last["tokens"] == ran.ledger == ran.tally


@pytest.mark.parametrize("provider", SDKS)
def test_waits_for_a_rate_limit_are_left_out_of_the_time(run, provider):
    ran = run(provider, CALL, http_error(429, "Slow down.", retry_after="1"), http_error(503, "Busy."), ANSWER)
    assert outcome(ran) == [True, None, ANSWER.text, None]
    assert 0 < ran.last["duration_s"] <= ran.last["working_time_s"] - 0.99
    assert ran.last["tokens"] == ran.ledger == ran.tally


def test_an_outage_ends_with_the_providers_message(run):
    ran = run("anthropic", http_error(529, "Overloaded"))
    assert (len(ran.requests), ran.ledger) == (6, 0)
    assert ran.last["error"] == "The provider answered with HTTP 529: Overloaded"


@pytest.mark.parametrize("provider", ["anthropic", "chat", "google"])
def test_a_server_that_is_down_costs_nothing(run, provider):
    ran = run(provider, is_down=True)
    assert ran.ledger == 0
    assert "connect" in ran.last["error"].lower()


def test_a_streamed_reply_is_counted_and_marked_like_any_other(run):
    ran = run("anthropic", CALL, Say("That function", finish="refusal"), **STREAMED)
    assert all(request["stream"] for request in ran.requests)
    assert outcome(ran) == [False, "refusal", None, None]
    assert ran.last["tokens"] == ran.ledger == ran.tally


def test_a_request_whose_reply_is_lost_stays_in_the_budget(run):
    ran = run("chat", Raw(None, {}), max_tokens=12_000)  # each request could cost over 5,000 tokens
    assert len(ran.requests) == 2
    assert 10_000 < ran.ledger <= 12_000
    assert ran.last.get("tokens") is None
    assert f"only {12_000 - ran.ledger:,} of max_tokens are left. To continue, raise max_tokens" in ran.warnings


def test_a_name_that_gemini_rejects_is_adapted(run):
    task = {"prompt": "Find it.", "checks.used.tool": "3d.view"}
    ran = run("google", Say(calls=("_3d_view",)), ANSWER, tools={"3d.view": {}}, tasks={"find": task})
    assert [each["name"] for each in ran.requests[0]["tools"][0]["functionDeclarations"]] == ["_3d_view"]
    assert ran.last["passed"]


def test_a_tool_is_not_replaced_with_the_providers_own(run):
    names = ["command", "file_text", "insert_line", "insert_text", "path", "view_range"]
    names += ["new_path", "new_str", "old_path", "old_str"]  # the parameters of Anthropic's memory tool
    ran = run("anthropic", ANSWER, tools={"memory": {"properties": {name: {"type": "string"} for name in names}}})
    assert list(ran.requests[0]["tools"][0]["input_schema"]["properties"]) == names


EITHER = {"properties": {"a": {"type": "string"}}, "anyOf": [{"required": ["a"]}, {"required": ["b"]}]}


def test_a_schema_that_anthropic_rejects_is_refused_before_any_request(run):
    with pytest.raises(ws.OptionError, match=r"tool 'either'.*anyOf at its top level.*\[conditions.only\]"):
        run("anthropic", ANSWER, tools={"look": {}, "either": EITHER})
    assert run.server.requests == []


@pytest.mark.parametrize("provider", ["chat", "responses", "google"])
def test_other_providers_are_not_sent_that_keyword(run, provider):
    assert "anyOf" not in json.dumps(run(provider, ANSWER, tools={"either": EITHER}).requests)


def test_cached_runs_of_an_earlier_release_are_not_joined_by_uncached_ones(run, tmp_path):
    run("anthropic", CALL, ANSWER, cache=True)
    (log,) = (tmp_path / "runs").glob("*.json")
    log.write_text(log.read_text().replace('"run.cache": true,', ""))
    assert run("anthropic").requests == []  # the experiment is complete
    with pytest.raises(ws.OptionError, match="Set `cache = true`"):
        run("anthropic", repeats=2)
    assert len(run("anthropic", CALL, ANSWER, repeats=2, cache=True).data.runs) == 2
