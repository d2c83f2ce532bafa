import pytest
from formats import logs
from formats.logs import inspect_log, inspect_sample, inspect_usage, model_event, values

import webmcp_stats as ws


@pytest.mark.parametrize("pack", [logs.zipped, logs.zstandard_zipped])
def test_eval_and_json_are_the_same_runs(write, load, tmp_path, pack):
    log = inspect_log([inspect_sample(1), inspect_sample(1, epoch=2, value="I")])
    expected = [("shop", "1", 1, True, 120), ("shop", "1", 2, False, 120)]
    alone = load(pack(logs.eval_members(log)), "log.eval"), load(log)
    with pytest.warns(ws.ResultWarning, match="log.eval"):
        together = ws.load(tmp_path)
    for data in (*alone, together):
        assert values(data.runs, "suite", "task", "repeat", "passed", "tokens") == expected
        assert len(data.turns) == 2


@pytest.mark.parametrize(
    ("usage", "expected"),
    [
        (inspect_usage(1000, 50, input_tokens_cache_read=400), (1000, 50)),
        (inspect_usage(1000, 50, input_tokens_cache_read=400, total_tokens=1450), (1400, 50)),
        ({"input_tokens": 7, "output_tokens": 5, "input_tokens_cache_write": 10000}, (10007, 5)),
        (inspect_usage(100, 50, reasoning_tokens=30), (100, 50)),
        (inspect_usage(100, 50, reasoning_tokens=30, total_tokens=180), (100, 80)),
    ],
)
def test_cache_and_reasoning_count_once(load, usage, expected):
    data = load(inspect_log([inspect_sample(events=[model_event(usage)])]))
    assert values(data.runs, "input_tokens", "output_tokens") == [expected]


def test_reasoning_that_old_totals_doubled_counts_once(load):
    usage = inspect_usage(100, 50, reasoning_tokens=30, total_tokens=180)
    log = inspect_log([inspect_sample(events=[model_event(usage)])])
    log["eval"] |= {"model": "anthropic/small", "packages": {"inspect_ai": "0.3.80"}}
    assert values(load(log).runs, "tokens") == [150]


@pytest.mark.parametrize(
    "scoring",
    [
        [
            {"event": "span_begin", "id": "s", "type": "scorer"},
            {"event": "span_begin", "id": "inner", "parent_id": "s"},
            model_event(inspect_usage(300, 10), span_id="inner"),
        ],
        [{"event": "step", "type": "scorer", "action": "begin"}, model_event(inspect_usage(300, 10))],
    ],
    ids=["spans", "steps"],
)
def test_a_graders_tokens_are_kept_apart(load, scoring):
    data = load(inspect_log([inspect_sample(events=[model_event(inspect_usage(100, 20)), *scoring])]))
    assert values(data.runs, "tokens", "grader_tokens") == [(120, 310)]
    assert values(data.turns, "role") == ["agent", "grader"]


def test_without_events_the_totals_serve(load):
    usage = {"model_usage": {"m": inspect_usage(400, 30)}, "role_usage": {"grader": inspect_usage(300, 10)}}
    messages = [
        {"role": "assistant", "tool_calls": [{"id": "c", "function": "search", "arguments": {"q": 1}}]},
        {"role": "tool", "tool_call_id": "c", "function": "search", "content": "hat"},
    ]
    data = load(inspect_log([inspect_sample(events=[], messages=messages, **usage)]))
    assert values(data.runs, "tokens", "grader_tokens") == [(120, 310)]
    assert values(data.calls, "arguments", "result") == [('{"q":1}', "hat")]


@pytest.mark.parametrize(
    ("value", "expected"),
    [("P", (0.5, False)), ("yes", (1, True)), ("0.25", (0.25, False)), (True, (1, True)), ({"a": 1}, (1, True))]
    + [(value, (None, None)) for value in ("great", float("nan"), None, {"a": None}, {"a": float("nan")})],
)
def test_unscored_is_not_zero(load, value, expected):
    assert values(load(inspect_log([inspect_sample(value=value)])).runs, "score", "passed") == [expected]


def test_the_headline_scorer_decides(load):
    sample = inspect_sample(scores={"style": {"value": "C"}, "match": {"value": "I"}})
    data = load(inspect_log([sample], results={"headline": {"scorer": "match", "score": "match"}}))
    assert values(data.runs, "passed", "score.style") == [(False, 1)]


def test_errors_limits_and_replays(load):
    samples = [
        inspect_sample("a", scores={}, error={"message": "outage"}),
        inspect_sample("b", limit={"type": "message", "limit": 10}),
        inspect_sample("c", events=[model_event(inspect_usage(100, 20), cache="read")]),
    ]
    assert values(load(inspect_log(samples)).runs, "passed", "error", "limit", "replayed", "tokens") == [
        (None, "outage", None, False, 120),
        (True, None, "message", False, 120),
        (True, None, None, True, None),
    ]


def test_attachments_are_resolved_and_tools_listed(load):
    events = [
        model_event(inspect_usage(1, 1), tools=[{"name": "search", "parameters": {"type": "object"}}]),
        {"event": "tool", "function": "search", "arguments": {"q": "attachment://b"}, "result": "attachment://a"},
    ]
    data = load(inspect_log([inspect_sample(events=events, attachments={"a": "long text", "b": "hat"})]))
    assert values(data.calls, "arguments", "result", "result_chars") == [('{"q":"hat"}', "long text", 9)]
    assert values(data.tools, "tool", "input_schema") == [("search", '{"type":"object"}')]


def test_an_unfinished_log_is_read_and_said_to_be(load):
    members = logs.eval_members(inspect_log([inspect_sample()]))
    members["_journal/start.json"] = {"eval": members.pop("header.json")["eval"], "plan": {}}
    with pytest.warns(ws.ResultWarning, match="did not finish"):
        assert len(load(logs.zipped(members), "log.eval").runs) == 1


def test_a_gap_to_the_logs_own_totals_is_reported(load):
    log = inspect_log([inspect_sample()], stats={"model_usage": {"m": inspect_usage(150, 20)}})
    with pytest.warns(ws.ResultWarning, match="its header counts 170 tokens and its samples 120"):
        load(log)
    log["samples"][0]["error_retries"] = [{"message": "outage"}]
    assert "attempts that were retried" in load(log).sources["reason"][0]


def test_columns_reach_the_header_and_the_sample(load):
    log = inspect_log([inspect_sample(metadata={"area": "hats"})])
    log["eval"]["task_args"] = {"prompt": "terse"}
    data = load(log, columns={"condition": "eval.task_args.prompt", "suite": "metadata.area"})
    assert values(data.runs, "condition", "suite") == [("terse", "hats")]


def test_a_log_of_many_samples_keeps_calls_with_their_runs(load):
    events = [[{"event": "tool", "function": "echo", "result": str(n)}] * (n % 3) for n in range(5_100)]
    data = load(inspect_log([inspect_sample(n, events=each) for n, each in enumerate(events)]))
    joined = data.calls.merge(data.runs, on="run_id")
    assert len(joined) == 5_100
    assert (joined["result"] == joined["task"]).all()


def spans(*begun):
    return [
        {"event": "span_begin", "id": id, "parent_id": parent, "type": kind, "name": id} for id, parent, kind in begun
    ]


def asking(*ids, **others):
    calls = [{"id": id, "function": "search", "arguments": {}} for id in ids]
    event = model_event(inspect_usage(100, 20), **others)
    event["output"]["choices"] = [{"message": {"tool_calls": calls}}]
    return event


def test_calls_name_their_turn_and_sub_agents_their_context(load):
    events = [
        asking("a", "b"),
        *spans(("helper", None, "tool"), ("inner", "helper", "agent")),
        {"event": "tool", "id": "a", "function": "search", "result": "one", "span_id": "helper"},
        asking("c", span_id="inner"),
        {"event": "tool", "id": "c", "function": "search", "result": '{"hits":0,"error":"none"}', "span_id": "inner"},
        {"event": "tool", "id": "b", "function": "search", "result": "two"},
        asking("never run"),
    ]
    data = load(inspect_log([inspect_sample(events=events)]))
    assert values(data.turns, "role", "agent") == [("agent", None), ("subagent", "helper"), ("agent", None)]
    assert values(data.calls, "turn", "is_error") == [(1, False), (1, False), (2, True)]
    assert values(data.runs, "tokens", "tool_calls") == [(360, 3)]


def test_a_total_that_no_event_explains_is_kept_with_a_warning(load):
    sample = inspect_sample(model_usage={"m": inspect_usage(500, 20)})
    with pytest.warns(ws.ResultWarning, match="total of 520 tokens is kept, although its model calls add up to 120"):
        assert values(load(inspect_log([sample])).runs, "tokens") == [520]


def test_compaction_beside_a_grader(load):
    events = [
        model_event(inspect_usage(100, 20)),
        {"event": "compaction"},
        model_event(inspect_usage(7, 3), role="grader"),
    ]
    data = load(inspect_log([inspect_sample(events=events, model_usage={"m": inspect_usage(1107, 123)})]))
    assert values(data.runs, "tokens", "grader_tokens") == [(1220, 10)]
    assert values(data.turns, "agent", "tokens")[-1] == ("compaction", 1100)


def test_a_scale_is_known_before_the_first_sample_of_an_eval_file(load):
    log = inspect_log([inspect_sample("a", value=1), inspect_sample("b", value=4)])
    members = logs.eval_members(log) | {"summaries.json": log["samples"]}
    assert values(load(logs.zipped(members), "log.eval").runs, "score", "passed") == [(1, None), (4, None)]


def test_the_stated_accuracy_is_the_headline_scorers(load):
    results = {"total_samples": 1, "scores": [{"name": "match", "metrics": {"accuracy": {"value": 1.0}}}]}
    assert values(load(inspect_log([inspect_sample()], results=results)).runs, "stated_accuracy", "stated_runs") == [
        (1, 1)
    ]


def test_tools_are_as_the_provider_was_sent_them(load):
    declared = {"name": "search", "parameters": {"minimum": 1}}
    sent = {"type": "function", "function": {"name": "search", "description": "attachment://d", "parameters": {}}}
    event = model_event(inspect_usage(1, 1), tools=[declared], call={"request": {"tools": [sent]}})
    data = load(inspect_log([inspect_sample(events=[event], attachments={"d": "Find."})]))
    assert values(data.tools, "description", "input_schema") == [("Find.", "{}")]


@pytest.mark.parametrize(
    ("metadata", "expected"), [({"webmcp_stats": "0.3.0"}, ("lean", "find", 3, 0.5)), ({}, ("log", "a", 1, 1.5))]
)
def test_only_our_own_logs_take_labels_from_a_samples_metadata(load, metadata, expected):
    log = inspect_log([inspect_sample(metadata={"condition": "lean", "task": "find", "repeat": 3, "duration_s": 0.5})])
    log["eval"]["metadata"] = metadata
    assert values(load(log).runs, "condition", "task", "repeat", "duration_s") == [expected]


@pytest.mark.parametrize(("metadata", "expected"), [({"webmcp_stats": "0.3.0"}, 0), ({}, 1)])
def test_in_our_own_logs_a_call_without_an_answer_was_never_made(load, metadata, expected):
    log = inspect_log([inspect_sample(events=[asking("a")])])
    log["eval"]["metadata"] = metadata
    assert values(load(log).runs, "tool_calls") == [expected]


@pytest.mark.parametrize(
    "failure",
    [
        {"value": "I", "explanation": "Grade not found in model output: looks right to me"},
        {"value": "P", "explanation": "Grade not found in model output: "},
        {"value": None, "reason": "grader_failed"},
    ],
)
def test_a_grader_that_gave_no_grade_is_an_error_and_not_a_wrong_answer(load, failure):
    samples = [inspect_sample("a"), inspect_sample("b", value="I"), inspect_sample("c", scores={"match": failure})]
    runs = load(inspect_log(samples)).runs
    assert values(runs, "passed", "score") == [(True, 1), (False, 0), (None, None)]
    assert runs["error"].dropna().str.startswith("the grader failed").tolist() == [True]


def reply(text, stop_reason, usage):
    output = {"choices": [{"message": {"content": text}, "stop_reason": stop_reason}], "completion": text}
    return {"event": "model", "output": output | {"usage": usage}}


@pytest.mark.parametrize(("judged", "passed"), [("I seem to have had trouble", False), (None, True)])
def test_inspects_apology_is_no_answer_but_a_verdict_on_something_else_stands(load, judged, passed):
    event = reply("\nI seem to have had trouble calling a function and replied with x.", "unknown", inspect_usage(9, 1))
    sample = inspect_sample(events=[event], output=event["output"], scores={"match": {"value": "C", "answer": judged}})
    runs = load(inspect_log([sample])).runs
    assert values(runs, "passed", "disruption", "final_response") == [(passed, "malformed tool call", None)]


def test_a_rejected_request_is_no_model_call_and_its_text_is_no_answer(load):
    rejected = reply("Sorry, but I am unable to help with that request.", "content_filter", None)
    events = [model_event(inspect_usage(100, 20)), rejected]
    data = load(inspect_log([inspect_sample(value="I", events=events, output=rejected["output"])]))
    assert values(data.runs, "tokens", "disruption", "final_response") == [(120, "content filter", None)]


def test_a_reply_without_usage_makes_the_stated_total_unknown(load):
    events = [reply("Looking.", "tool_calls", None), model_event(inspect_usage(100, 18))]
    with pytest.warns(ws.ResultWarning, match="unknown"):
        data = load(inspect_log([inspect_sample(events=events, model_usage={"m": inspect_usage(100, 18)})]))
    assert data.runs["tokens"].isna().all()


def test_one_hour_cache_writes_are_read_from_the_providers_own_usage(load):
    raw = {"input_tokens": 1000, "output_tokens": 100, "cache_creation_input_tokens": 100_000}
    raw["cache_creation"] = {"ephemeral_5m_input_tokens": 0, "ephemeral_1h_input_tokens": 100_000}
    usage = inspect_usage(1000, 100, input_tokens_cache_write=100_000, total_tokens=101_100)
    log = inspect_log([inspect_sample(events=[model_event(usage, call={"request": {}, "response": {"usage": raw}})])])
    assert load(log).turns["cache_write_1h_tokens"].tolist() == [100_000]
