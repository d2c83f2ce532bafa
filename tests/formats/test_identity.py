"""A task is known by its content, and a call by more than an id that a gateway may repeat."""

import json

import pytest
from formats import logs
from formats.logs import lines, otlp, promptfoo_log, promptfoo_row, span, values
from formats.test_claude_code import PROMPT, answer, returned, saved, text, use

import webmcp_stats as ws

LONG = "The shop sells tea, jam, rye bread and oats, and is open on weekdays from nine until five. "


def tasks_of(load, tests, **others):
    rows = [promptfoo_row(n, testCase=test) for n, test in enumerate(tests)]
    return values(load(promptfoo_log(rows, **others)).runs, "task")


@pytest.mark.parametrize(
    "tests",
    [
        [{"vars": {"q": LONG + word}} for word in ("tea", "jam", "rye")],
        [{"description": "ask", "vars": {"q": word}} for word in ("tea", "jam", "rye")],
        [{"vars": {"q": "tea"}, "assert": [{"type": "contains", "value": word}]} for word in "abc"],
    ],
)
def test_a_tests_name_does_not_depend_on_its_position(load, tests):
    names = tasks_of(load, tests)
    assert len(set(names)) == 3
    assert tasks_of(load, tests[:0:-1]) == names[:0:-1]


def test_a_filter_that_leaves_one_test_of_a_description_keeps_its_name(load):
    tests = [{"description": "ask", "vars": {"q": word}} for word in ("tea", "jam")]
    assert tasks_of(load, tests[1:], config={"tests": tests}) == tasks_of(load, tests)[1:] == ["ask: q=jam"]


def write_tests(write, name, **questions):
    tests = [{"description": title, "vars": {"q": words}} for title, words in questions.items()]
    rows = [promptfoo_row(n, id=f"{name}{n}", testCase=test) for n, test in enumerate(tests)]
    return write(f"evals/{name}.json", promptfoo_log(rows))


def test_tests_of_two_files_pair_only_if_their_content_is_the_same(write, tmp_path):
    full = write_tests(write, "full", ask="tea", buy="jam")
    filtered = write_tests(write, "part", buy="jam")
    assert values(ws.load([full, filtered]).runs, "task") == ["ask", "buy", "buy"]
    changed = write_tests(write, "new", ask="rye", buy="jam")
    for sources in ([full, changed], [ws.load(full), ws.load(changed)]):
        with pytest.warns(ws.ResultWarning, match="a different test under the same name as 'ask'"):
            tasks = values(ws.load(sources).runs, "task")
        assert tasks[1::2] == ["buy", "buy"] and tasks[0] != tasks[2] and tasks[0].startswith("ask #")
    assert values(ws.load([full, changed], columns={"task": "testCase.description"}).runs, "task") == ["ask", "buy"] * 2
    merged = ws.load(full).relabel(task={"ask": "any", "buy": "any"})
    assert values(ws.load([merged, filtered]).runs, "task") == ["any", "any", "buy"]
    with pytest.warns(ws.ResultWarning, match="a different test"):
        ws.ingest(full.parent, tmp_path / "store")
    changed.unlink()
    assert values(ws.ingest(full.parent, tmp_path / "store").runs, "task") == ["ask", "buy", "buy"]


def test_a_variable_that_changes_between_repeats_is_no_part_of_the_test(load):
    rows = [
        promptfoo_row(n, repeatGroupId="g", repeatIndex=n, testCase={"vars": {"q": "tea", "nonce": n}}) for n in (0, 1)
    ]
    assert values(load(promptfoo_log(rows)).runs, "task", "repeat") == [("q=tea", 1), ("q=tea", 2)]


def test_tests_that_differ_in_a_secret_stay_apart_without_depending_on_it(load):
    first, second = (tasks_of(load, [{"vars": {"password": each}} for each in pair]) for pair in ("ab", "xy"))
    assert first == second
    assert len(set(first)) == 2


def test_evals_of_one_name_are_told_apart_by_their_messages(load):
    tests = [{"name": "find", "messages": [{"content": words}]} for words in ("Find tea", "Find jam")]
    runs = load(logs.evals_report([logs.evals_step(test=test) for test in tests[::-1]])).runs
    assert values(runs, "task") == ["find: Find jam", "find: Find tea"]


def with_input(message, tokens):
    message["message"]["usage"]["input_tokens"] = tokens
    return message


@pytest.mark.parametrize("stop_reason", [None, "tool_use"])
def test_a_result_between_the_blocks_of_one_message_does_not_split_it(load, stop_reason):
    first, second = (answer("m1", use(name), stop_reason=stop_reason) for name in "cd")
    data = load(lines(saved(PROMPT, first, returned("c"), second, returned("d"))), "s1.jsonl")
    assert (values(data.runs, "tokens"), values(data.calls, "turn")) == ([1020], [1, 1])


def test_a_gateway_may_repeat_the_ids_of_messages_and_of_tool_calls(load):
    asks = [with_input(answer("relay", use("call_0")), tokens) for tokens in (3, 53)]
    last = with_input(answer("relay", text()), 103)
    data = load(lines(saved(PROMPT, asks[0], returned("call_0"), asks[1], returned("call_0", True), last)), "s1.jsonl")
    assert values(data.turns, "input_tokens") == [1000, 1050, 1100]
    assert values(data.calls, "turn", "is_error") == [(1, False), (2, True)]


def test_parallel_calls_through_a_gateway_may_share_a_response_id(load):
    calls = [
        span(name, tokens=(n, n), attributes={"gen_ai.response.id": "relay"}) for name, n in (("a", 10), ("b", 20))
    ]
    assert values(load(otlp(*calls)).runs, "tokens") == [60]


def test_a_span_gets_the_latest_result_under_a_reused_call_id(load):
    asks = json.dumps([{"parts": [{"type": "tool_call", "id": "0", "name": "find"}]}])
    spans = []
    for n in range(3):
        history = [{"parts": [{"type": "tool_call_response", "id": "0", "response": f"r{k}"}]} for k in range(n)]
        attributes = {"gen_ai.input.messages": json.dumps(history), "gen_ai.output.messages": asks if n < 2 else "[]"}
        spans.append(span(str(n), tokens=(9, 1), start=3 * n, attributes=attributes))
    assert values(load(otlp(*spans)).calls, "result") == ["r0", "r1"]


def test_calls_of_one_step_may_share_an_id(load):
    step = logs.atif_step(
        100,
        tool_calls=[{"tool_call_id": "0", "function_name": name} for name in "fg"],
        observation={"results": [{"source_call_id": "0", "content": name} for name in "FG"]},
    )
    assert values(load(logs.atif([step])).calls, "tool", "result") == [("f", "F"), ("g", "G")]
