"""Every format keeps its conversation in order, and gives a final response only to a run that answered."""

import json

import pytest
from formats import logs
from formats.logs import lines, otlp, span, values
from formats.test_claude_code import PROMPT, answer, printed, result, returned, saved, text, use

import webmcp_stats as ws
from webmcp_stats.formats import Format, Run
from webmcp_stats.loading.logs.message_rows import MessageRows

SYSTEM, USER = {"role": "system", "content": "Be brief."}, {"role": "user", "content": "Find a hat."}
THOUGHT = {"type": "thinking", "thinking": "Search first."}
EXPECTED = [
    ("system", "Be brief.", 0),
    ("user", "Find a hat.", 0),
    ("reasoning", "Search first.", 0),
    ("agent", "Looking.", 0),
    ("agent", "Done.", 1),
]


def said(data):
    return values(data.messages, "role", "text", "calls_before")


def tau(is_stopped):
    asks = {"role": "assistant", "content": "Looking.", "reasoning_content": "Search first."}
    steps = [SYSTEM, USER, asks | {"tool_calls": [{"function": {"name": "find"}}]}, {"role": "tool", "content": "hat"}]
    ending = [] if is_stopped else [{"role": "assistant", "content": "Done."}]
    return [logs.tau_record(traj=steps + ending, info={"reward_info": None if is_stopped else {}})]


def atif(is_stopped):
    opening = [{"source": "system", "message": "Be brief."}, {"source": "user", "message": "Find a hat."}]
    call = {"tool_calls": [{"tool_call_id": "c", "function_name": "find"}], "reasoning_content": "Search first."}
    ending = [] if is_stopped else [logs.atif_step(200, message="Done.")]
    return logs.atif([*opening, logs.atif_step(100, message="Looking.", **call), *ending])


def inspect(is_stopped, has_events=True, is_pooled=False):
    content = [{"type": "reasoning", "reasoning": "Search first."}, text("Looking.")]
    asks = {"role": "assistant", "content": content, "tool_calls": [{"id": "c", "function": "find"}]}
    replies = [asks, *([] if is_stopped else [{"role": "assistant", "content": "Done."}])]
    messages = [SYSTEM, USER, asks, {"role": "tool", "tool_call_id": "c", "content": "hat"}, *replies[1:]]
    logged = [SYSTEM | {"content": "attachment://a1"}, *messages[1:]]
    events = []
    for reply in replies:
        end = messages.index(reply)
        output = {"usage": logs.inspect_usage(100, 20), "choices": [{"message": reply}]}
        prompt = {"input": [], "input_refs": [[0, end]]} if is_pooled else {"input": logged[:end]}
        events.append(logs.model_event(None, output=output, **prompt))
    events.insert(1, {"event": "tool", "id": "c", "function": "find", "result": "hat"})
    sample = logs.inspect_sample(
        messages=messages,
        events=events if has_events else [],
        events_data={"messages": logged},
        attachments={"a1": "Be brief."},
        output={"completion": "Looking." if is_stopped else "Done."},
        limit={"type": "message"} if is_stopped else None,
    )
    return logs.inspect_log([sample])


def claude_code(is_stopped):
    system = {"type": "user", "isMeta": True, "message": {"content": "Be brief."}}
    asks = [answer("m1", block) for block in (THOUGHT, text("Looking."), text("Looking."), use("c"))]
    return lines(saved(system, PROMPT, *asks, returned("c"), *([] if is_stopped else [answer("m2", text())])))


def spans(is_stopped):
    def message(role, *parts):
        return {"role": role, "parts": [{"type": kind, "content": words} for kind, words in parts]}

    user = message("user", ("text", "Find a hat."))
    asks = message("assistant", ("reasoning", "Search first."), ("text", "Looking."))
    exchanges = [([user], asks), ([user, asks, {"role": "tool"}], message("assistant", ("text", "Done.")))]
    found = [span("root", operation="invoke_agent"), span("t", "root", "execute_tool", start=3)]
    for number, (prompt, reply) in enumerate(exchanges[: 1 if is_stopped else 2]):
        attributes = {
            "gen_ai.system_instructions": json.dumps([{"type": "text", "content": "Be brief."}]),
            "gen_ai.input.messages": json.dumps(prompt),
            "gen_ai.output.messages": json.dumps([reply]),
        }
        found.append(span(f"m{number}", "root", tokens=(9, 1), start=1 + 5 * number, attributes=attributes))
    return otlp(*found)


def evals(is_stopped):
    asks = {"reasoningText": "Search first.", "text": "Looking.", "toolCalls": [{"toolName": "find"}]}
    trajectory = [asks, *([] if is_stopped else [{"text": "Done."}])]
    return logs.evals_report([logs.evals_step(test={"messages": [SYSTEM, USER]}, trajectory=trajectory)])


def windtunnel(is_stopped):
    usage = {"role": "assistant", "usage": {"input_tokens": 9, "output_tokens": 1}}
    entries = [SYSTEM, USER, usage | {"content": [THOUGHT, text("Looking.")]}, {"tool": "find"}]
    entries += [] if is_stopped else [usage | {"content": [{"type": "message", "content": [text()]}]}]
    counts = {"input_tokens": 9 * (2 - is_stopped), "output_tokens": 2 - is_stopped, "cached_tokens": 0}
    ending = {"final_text": "Looking." if is_stopped else "Done.", "budget_exhausted": True}
    return {"rows": [{"task_id": "a", "arm": "wm", "success": True, "transcript": entries} | counts | ending]}


LOGS = {
    **{make.__name__: make for make in (tau, atif, inspect, claude_code, spans, evals, windtunnel)},
    "inspect without events": lambda is_stopped: inspect(is_stopped, has_events=False),
    "inspect with pooled messages": lambda is_stopped: inspect(is_stopped, is_pooled=True),
}


@pytest.mark.parametrize("name", LOGS)
def test_the_conversation_is_kept_in_order(load, name):
    data = load(LOGS[name](False), "s1.jsonl" if name == "claude_code" else "log.json")
    assert said(data) == EXPECTED
    assert values(data.runs, "final_response") == ["Done."]
    shown = str(data.trace(data.runs["run_id"][0]))
    places = [shown.index(words) for words in ("Be brief.", "Find a hat.", "Search first.", "Looking.", "Tool call 1")]
    assert places == sorted(places)
    assert shown.endswith("Final answer\n    Done.") and shown.count("Done.") == 1
    assert "tokens unknown" not in shown


@pytest.mark.parametrize("name", LOGS)
def test_a_run_that_never_answered_says_so(load, name):
    data = load(LOGS[name](True), "s1.jsonl" if name == "claude_code" else "log.json")
    assert said(data) == EXPECTED[:-1]
    assert values(data.runs, "final_response") == [None]
    trace = data.trace(data.runs["run_id"][0])
    for shown in (str(trace), trace.to_html(), trace.to_html(responses=False)):
        assert "No final answer" in shown and "Final answer" not in shown


def test_a_question_at_the_turn_limit_is_not_an_answer(load):
    steps = [USER, {"role": "assistant", "content": "Which size?"}, {"role": "user", "content": "Large."}]
    data = load([logs.tau_record(traj=steps, info={"reward_info": None})])
    assert values(data.runs, "final_response") == [None]
    assert str(data.trace(data.runs["run_id"][0])).endswith("stopped by the turn limit before the agent answered.")


def test_a_stream_that_ends_early_has_no_answer(load):
    data = load(printed(answer("m1", text("Looking."), stop_reason="tool_use")), "out.jsonl")
    assert values(data.runs, "final_response") == [None]
    capped = result(outputs=20, calls=1, subtype="error_max_turns", result="Looking.")
    data = load(printed(answer("m1", text("Looking.")), capped), "out.jsonl")
    assert values(data.runs, "limit", "final_response") == [("turns", None)]


@pytest.mark.parametrize(("exception", "expected"), [("AgentTimeoutError", None), ("VerifierTimeoutError", "Done.")])
def test_only_an_exception_of_the_agent_voids_a_trials_answer(write, exception, expected):
    write("job/a/agent/trajectory.json", atif(is_stopped=False))
    trial = logs.harbor_trial(exception_info={"exception_type": exception}, agent_result={})
    assert values(ws.load(write("job/a/result.json", trial)).runs, "final_response") == [expected]


def test_a_terminals_output_is_kept_where_the_log_lists_no_tool_calls(load):
    step = logs.atif_step(100, message='{"commands": ["ls"]}', observation={"results": [{"content": "a.txt"}]})
    data = load(logs.atif([step]))
    assert said(data) == [("agent", '{"commands": ["ls"]}', 0), ("environment", "a.txt", 0)]


def test_promptfoos_prompt_is_kept_without_its_secret_variables(load):
    chat = json.dumps([SYSTEM, {"role": "user", "content": "Log in with hunter2."}])
    row = logs.promptfoo_row(prompt={"raw": chat}, testCase={"vars": {"password": "hunter2"}})
    expected = [("system", "Be brief.", 0), ("user", "Log in with [redacted].", 0), ("agent", "42", 0)]
    assert said(load(logs.promptfoo_log([row]))) == expected


def test_numbered_attributes_and_a_second_instrumentation(load):
    attributes = {
        "llm.input_messages.0.message.role": "user",
        "llm.input_messages.0.message.contents.0.message_content.text": "Find a hat.",
        "llm.output_messages.0.message.content": "Done.",
    }
    root = span("root", operation="invoke_agent", attributes={"output.value": '{"messages": []}'})
    log, second = otlp(root, span("a", "root", attributes=attributes)), otlp(span("b", "root", attributes=attributes))
    second["resourceSpans"][0]["scopeSpans"][0]["scope"] = {"name": "another"}
    data = load(lines([log, second]), "spans.jsonl")
    assert said(data) == [("user", "Find a hat.", 0), ("agent", "Done.", 0)]
    assert values(data.runs, "final_response") == ["Done."]


def test_a_repeated_prompt_is_kept_only_after_a_reply():
    rows, again = MessageRows(), {"role": "user", "content": "Go on."}
    reply = {"role": "assistant", "content": "Hm."}
    for prompt in ([SYSTEM, again], [SYSTEM, again, reply, again]):
        rows.add_prompt(prompt)
        rows.add_prompt(prompt)  # a retry
        rows.add_reply(reply, None)
    assert [row["text"] for row in rows.rows] == ["Be brief.", "Go on.", "Hm.", "Go on.", "Hm."]


def test_media_and_encrypted_reasoning_are_not_kept_as_text():
    rows, hidden = MessageRows(), {"type": "reasoning", "reasoning": "EncRypTed", "redacted": True}
    rows.add("agent", [hidden, {"type": "image", "source": {"data": "AAAA"}}, text("A hat.")])
    assert [row["text"] for row in rows.rows] == ["[image]\nA hat."]


def test_a_format_of_ones_own_can_give_messages(load):
    class Mine(Format):
        name = "mine"

        def recognises(self, file):
            return True

        def read(self, file):
            messages = [{"role": "user", "text": "Hi"}, {"role": "assistant", "text": "Bye", "calls_before": 1}]
            yield Run({"run_id": "r", "task": "a"}, calls=[{"tool": "wave"}], messages=messages)

    shown = str(load({"x": 1}, format=Mine()).trace("r"))
    assert shown.index("User\n    Hi") < shown.index("Tool call 1: wave") < shown.index("Agent\n    Bye")


@pytest.mark.parametrize("others", [{}, {"tool_calls": 1}])
def test_the_messages_in_ones_own_records(load, others):
    asks = {"role": "assistant", "content": [THOUGHT, text("Looking."), use("c")]}
    chat = [SYSTEM, USER, asks, returned("c")["message"] | {"role": "user"}, {"role": "assistant", "content": "Done."}]
    data = load([{"task": "a", "passed": True, "messages": chat} | others, {"task": "b", "passed": False}])
    assert said(data) == EXPECTED
    assert values(data.runs, "tool_calls") == [1, None]
