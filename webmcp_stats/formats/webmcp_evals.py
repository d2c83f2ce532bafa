"""The JSON reports of Chrome's webmcp-evals. A row there is one step of a run, and no tokens are logged."""

import re
from collections import Counter
from collections.abc import Iterator

from webmcp_stats.dataset.spelling import as_text
from webmcp_stats.errors import DataError
from webmcp_stats.loading.files.file import File
from webmcp_stats.loading.files.protocol import Format, Item, Note, Run
from webmcp_stats.loading.logs.message_rows import MessageRows, role_of
from webmcp_stats.loading.logs.task_names import TaskContent, fingerprint, task_names
from webmcp_stats.loading.logs.tool_rows import WaitingCalls, call_row, error_in, tool_row
from webmcp_stats.parsing.record_fields import Record, UniqueNames, count, mapping, objects, stated_accuracy


class WebmcpEvals(Format):
    """The steps of one attempt at a test are a run, which passes when all of them do."""

    name = "webmcp-evals"

    def recognises(self, file: File) -> bool:
        results = file.first.get("results")
        return isinstance(results, dict) and "results" in results and ("passCount" in results or "testCount" in results)

    def read(self, file: File) -> Iterator[Item]:
        written_at = re.fullmatch(r"report-(\d{13})", file.stem)
        for report in file.records():
            yield from _report(report, {"recorded_at": written_at and written_at[1]})


def _report(report: Record, shared: Record) -> Iterator[Item]:
    results = mapping(report, "results")
    rows = objects(results, "results")
    runs = _runs(rows)
    shared = shared | stated_accuracy(count(results, "passCount"), len(rows), len(runs))
    tests = [_content(mapping(steps[0], "test")) for steps in runs]
    tasks, names, attempts = task_names(tests), UniqueNames(), Counter[str]()
    for steps, test in zip(runs, tests, strict=True):
        run, task = _run(steps, mapping(report, "config")), tasks[test]
        attempts[task] += 1
        if (repeat := count(steps[0], "runIndex")) is None:
            run.fields.update(shared, task=task, repeat=attempts[task])
        else:  # tests that differ only in their later steps can be told apart only by their order
            run.fields.update(shared, task=names.new(task, within=repeat), repeat=repeat)
        yield run._replace(fields=run.fields | {"task_fingerprint": fingerprint(task, test)})
    if len(rows) > len(runs):
        yield Note(f"its own pass rate is over {len(rows):,} steps, and ours is over their {len(runs):,} runs")
    if (expected := count(results, "testCount")) not in (None, len(runs)):
        yield Note(f"its testCount is {expected:,}, and its rows make {len(runs):,} runs", warns=True)


def _runs(rows: list[Record]) -> list[list[Record]]:
    """Names may be missing or shared, so only the step number tells where a run starts."""
    runs: list[list[Record]] = []
    for row in rows:
        if row.get("outcome") not in ("pass", "fail", "error"):
            raise DataError(f"a row's 'outcome' is {row.get('outcome')!r:.40}, not pass, fail or error. Correct it.")
        if not runs or row.get("stepIndex") in (None, 1):
            runs.append([])
        runs[-1].append(row)
    return runs


def _content(test: Record) -> TaskContent:
    """A row's `expectedCall` depends on what the agent did, so only the name and the messages identify a test."""
    texts = [as_text(message.get("content", message)) or "" for message in objects(test, "messages")]
    return TaskContent(as_text(test.get("name")) or next(iter(texts), "") or "unnamed", " ".join(texts), checks="")


def _call(tool: object, arguments: object, result: object, turn: int | None = None) -> Record:
    return call_row(tool, arguments, result, is_error=error_in(result), turn=turn)


def _trajectory_calls(entry: Record, turn: int) -> list[Record]:
    calls, waiting = [], WaitingCalls()
    for call in objects(entry, "toolCalls"):
        calls.append(_call(call.get("toolName"), call.get("input"), None, turn))
        waiting.add(call.get("toolCallId"), calls[-1])
    for result in objects(entry, "toolResults"):
        if answered := waiting.answered_by(result.get("toolCallId")):
            answered.update(result=result.get("output"), is_error=error_in(result.get("output")))
    return calls


def _run(steps: list[Record], config: Record) -> Run:
    trajectory = objects(steps[0], "trajectory")  # every row of the run repeats it
    responses = [mapping(step, "response") for step in steps]
    calls: list[Record] = []
    said = MessageRows(calls)
    for message in objects(mapping(steps[0], "test"), "messages"):
        # A test may start from a scripted history, whose calls and responses the agent did not make.
        role = "environment" if message.get("type") == "functionresponse" else role_of(message) or "user"
        said.add(role, message["content"] if "content" in message else as_text(message))
    for turn, entry in enumerate(trajectory, 1):
        said.add("reasoning", entry.get("reasoningText"), turn)
        said.add("agent", entry.get("text"), turn)
        calls += _trajectory_calls(entry, turn)
    if not trajectory:
        calls += [_call(x["functionName"], x.get("args"), x.get("result")) for x in responses if "functionName" in x]
        said.add("agent", responses[-1].get("text"))
    last_reply = (trajectory or responses)[-1]
    offered = {tool["functionName"]: tool for turn in trajectory for tool in objects(turn, "availableTools")}
    tools = [tool_row(name, tool.get("description"), tool.get("parameters")) for name, tool in offered.items()]
    outcomes = Counter(step["outcome"] for step in steps)
    is_error = bool(outcomes["error"])
    url = config.get("url") and re.sub(r"[?#].*", "", config["url"])
    fields = {
        "model": config.get("model"),
        "passed": None if is_error else not outcomes["fail"],
        "score": None if is_error else outcomes["pass"] / len(steps),
        "error": "error (the report keeps no message)" if is_error else None,
        "tool_calls": None if is_error and not calls else len(calls),
        "final_response": None if last_reply.get("toolCalls") else last_reply.get("text") or None,
        "steps": len(steps),
        "url": url,
        "schema_file": config.get("toolSchemaFile"),
    }
    turns = [{"role": "agent"} for _ in trajectory]
    tools = [tool | {"url": url} for tool in tools]
    return Run(fields, steps[0] | {"config": config}, calls, turns, tools, messages=said.rows)
