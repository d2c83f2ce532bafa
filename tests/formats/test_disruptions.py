"""A failure of the provider or the grader is an error, or else is counted and reported for each arm."""

import pandas as pd
import pytest
from formats import logs
from formats.logs import lines, otlp, promptfoo_log, promptfoo_row, span, values
from formats.test_claude_code import PROMPT, answer, saved, text

import webmcp_stats as ws


@pytest.mark.parametrize(
    ("exception", "disruption"),
    [
        ("ApiUsageLimitError", "rate limit"),
        ("ApiOverloadedError", "provider error"),
        ("AgentAuthenticationError", "provider error"),
        ("AgentSafetyRefusalError", "refusal"),
        ("NetworkConnectionError", "environment error"),
        ("AgentTimeoutError", None),
        ("ContextWindowExceededError", None),
        ("NonZeroAgentExitCodeError", None),
    ],
)
def test_a_verified_harbor_trial_keeps_its_verdict(load, exception, disruption):
    runs = load(logs.harbor_trial(reward=0, exception_info={"exception_type": exception})).runs
    assert values(runs.reindex(columns=["passed", "disruption"]), "passed", "disruption") == [(False, disruption)]


def failed(*reasons, **changes):
    parts = [{"pass": False, "reason": reason} for reason in reasons]
    return (
        promptfoo_row(success=False, failureReason=1, gradingResult={"pass": False, "componentResults": parts})
        | changes
    )


@pytest.mark.parametrize(
    ("row", "passed", "disruption"),
    [
        (failed("API error: 429 Too Many Requests"), None, None),
        (failed("Could not extract JSON from llm-rubric response"), None, None),
        (failed("Wrong", response={"output": "", "finishReason": "error"}), None, None),
        (failed("API error: 500", "Wrong"), False, None),
        (failed("API error: 500", "Wrong", testCase={"threshold": 0.5}), False, "grader error"),
        (failed("Custom function threw error: x is not defined"), False, "grader error"),
        (failed("Wrong", response={"output": "", "finishReason": "content_filter"}), False, "content filter"),
        (failed("The answer mentions an API error: none was expected"), False, None),
    ],
)
def test_promptfoo(load, row, passed, disruption):
    runs = load(promptfoo_log([row])).runs.reindex(columns=["passed", "error", "disruption"])
    assert values(runs, "passed", "disruption") == [(passed, disruption)]
    assert runs["error"].notna().tolist() == [passed is None]


def test_a_refusal_in_claude_code(load):
    log = lines(saved(PROMPT, answer("m1", text(), stop_reason="refusal")))
    assert values(load(log, "s1.jsonl").runs, "disruption") == ["refusal"]


@pytest.mark.parametrize(("failed_at", "is_disrupted"), [(1, False), (9, True)])
def test_a_failed_model_call_matters_only_if_the_agent_did_not_recover(load, failed_at, is_disrupted):
    failure = span("c", "a", start=failed_at, status={"code": 2}, attributes={"error.type": "RateLimitError"})
    runs = load(otlp(span("a", operation="invoke_agent"), span("b", "a", tokens=(9, 1), start=5), failure)).runs
    assert values(runs.reindex(columns=["disruption"]), "disruption") == ["rate limit" if is_disrupted else None]


@pytest.fixture
def jobs(write, tmp_path):
    for name, verdicts in {"old": [True, None, None, False], "new": [True, True, None, False]}.items():
        trials = [
            {"id": f"{name}{n}", "trial_name": f"t{n}.1-of-1", "task_id": f"t{n}", "is_resolved": verdict}
            for n, verdict in enumerate(verdicts)
        ]
        write(f"{name}/results.json", {"results": trials, "n_resolved": verdicts.count(True)})
    return ws.load(tmp_path)


def test_every_table_says_how_many_trials_of_each_arm_had_no_verdict(jobs):
    rates, ranks, summary = ws.pass_rates(jobs), ws.rank(jobs, "passed"), ws.summarize(jobs, "passed", by="condition")
    assert values(rates, "rate") == [0.5, 0.25]
    for result in (rates, ranks, summary):
        assert values(result, "condition", "n_disrupted") == [("new", 1), ("old", 2)]
    comparison = ws.compare(jobs, "old", "new", metric="passed", by=())
    assert values(comparison, "n_disrupted_baseline", "n_disrupted_treatment") == [(2, 1)]
    for result in (rates, ranks, summary, comparison):
        assert "Disrupted" in str(result)
        assert "got no verdict" in result["notes"].iloc[0]


def test_a_users_own_column_of_that_name_is_left_alone():
    result = ws.pass_rates(pd.DataFrame({"passed": [True, False], "disruption": ["rail strike", None]}))
    assert values(result, "n_disrupted") == [0]
