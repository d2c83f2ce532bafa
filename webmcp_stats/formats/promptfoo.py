"""promptfoo's results, as JSON or JSON Lines."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from typing import Any

from webmcp_stats.dataset.secrets import REDACTED
from webmcp_stats.dataset.spelling import as_text
from webmcp_stats.loading.files.file import File
from webmcp_stats.loading.files.protocol import Format, Run
from webmcp_stats.loading.logs.credentials import is_secret_name
from webmcp_stats.loading.logs.failures import disruption_of_finish
from webmcp_stats.loading.logs.message_rows import MessageRows, role_of
from webmcp_stats.loading.logs.task_names import TaskContent, fingerprint, short_label, task_names
from webmcp_stats.loading.logs.tool_rows import call_row, requested_call, result_fields
from webmcp_stats.parsing.record_fields import (
    Record,
    UniqueNames,
    count,
    error_text,
    mapping,
    objects,
    seconds,
    stated_accuracy,
)
from webmcp_stats.parsing.response_values import parsed
from webmcp_stats.schema import Disruption
from webmcp_stats.tokens.provider_usage import unread_fields

_ERROR = 2  # the one failureReason that is not an ordinary failure
_USAGE_FIELDS = ("prompt", "completion", "total", "cached", "numRequests", "completionDetails", "assertions")
# Variables that promptfoo or a provider sets while a test runs.
_RUNTIME_VARIABLE = re.compile(r"sessionId|_conversation|__(evalId|evalStepId|repeatIndex)")
# The reasons that promptfoo gives when a grader breaks. Only recent versions also set `graderError`, and not always.
_GRADER_FAILURE = re.compile(
    r"API (call )?error:|Could not extract JSON from|Could not perform remote grading|Error parsing output:"
    r"|[\w-]+ produced malformed response|Moderation API error:|Search rubric evaluation failed:|Webhook error:"
    r"|Unknown error fetching"
)
# The user's own assertion raised an exception. A fault in its code can cause that, and so can a malformed answer.
_ASSERTION_RAISED = re.compile(r"Custom function threw error|(Python|Ruby) code execution failed")


class Promptfoo(Format):
    """A row of the results is a run: one test, with one provider and prompt."""

    name = "promptfoo"

    def recognises(self, file: File) -> bool:
        first = file.first
        summary = _summary(first)
        stats, rows = summary.get("stats"), summary.get("results")
        has_rows = isinstance(rows, list) and bool(rows) and isinstance(rows[0], dict) and _is_row(rows[0])
        has_stats = isinstance(stats, dict) and {"successes", "tokenUsage"} <= stats.keys()
        return _is_row(first) or has_rows or has_stats

    def read(self, file: File) -> Iterator[Run]:
        rows: list[Record] = []
        for record in file.records():
            if _is_row(record):
                rows.append(record)
            else:
                yield from _runs(
                    objects(_summary(record), "results"), _summary(record), _configured_tests(record), file
                )
        yield from _runs(rows, {}, [], file)


def _runs(rows: list[Record], summary: Record, configured: list[Record], file: File) -> Iterator[Run]:
    rows = sorted(rows, key=lambda row: (count(row, "testIdx") or 0, _arm_key(row)))
    tests, arms = _contents(rows, configured), _arm_names(rows)
    descriptions = Counter(as_text(test.get("description")) for test in configured)
    tasks = task_names(tests, shared_titles={title for title, uses in descriptions.items() if title and uses > 1})
    unlabelled = file.place_name() if any(arms.values()) else None
    stated = dict(enumerate(map(_stated_accuracy, objects(summary, "prompts"))))
    latest_repeat: Counter[Hashable] = Counter()
    for row, test in zip(rows, tests, strict=True):
        run, arm = _run(row), _arm_key(row)
        # A test that is listed twice has each `repeatIndex` twice.
        latest_repeat[test, arm] = max(latest_repeat[test, arm], count(row, "repeatIndex") or 0) + 1
        run.fields.update(
            stated.get(row.get("promptIdx", -1), {}),
            condition=arms[arm] or unlabelled,
            task=tasks[test],
            task_fingerprint=fingerprint(tasks[test], test),
            repeat=latest_repeat[test, arm],
            recorded_at=summary.get("timestamp"),
        )
        yield run


def _stated_accuracy(prompt: Record) -> Record:
    metrics = mapping(prompt, "metrics")
    runs = sum(count(metrics, f"test{outcome}Count") or 0 for outcome in ("Pass", "Fail", "Error"))
    return stated_accuracy(count(metrics, "testPassCount"), runs, runs)


def _is_row(record: Record) -> bool:
    return "success" in record and ("promptIdx" in record or {"prompt", "provider", "vars"} <= record.keys())


def _summary(record: Record) -> Record:
    inner = record.get("results")
    return inner if isinstance(inner, dict) else record


def _provider(row: Record) -> Record:
    return {"id": row["provider"]} if isinstance(row.get("provider"), str) else mapping(row, "provider")


def _variables(row: Record) -> Record:
    return mapping(mapping(row, "testCase"), "vars") or mapping(row, "vars")


def _configured_tests(record: Record) -> list[Record]:
    """The tests that the file's configuration spells out, including those that a filter kept from running."""
    tests = mapping(record, "config").get("tests")
    return [test for test in tests if isinstance(test, dict)] if isinstance(tests, list) else []


def _contents(rows: list[Record], configured: list[Record]) -> list[TaskContent]:
    """The test of each row. `testIdx` cannot identify it, since it goes up with each repeat and a filter shifts it."""
    written = _written_variables(rows, configured)
    # A secret must not reach a name even as a hash, so tests that differ only in one are told apart by its rank.
    secrets = [repr([item for item in variables.items() if is_secret_name(item[0])]) for variables in written]
    ranks = {secret: rank for rank, secret in enumerate(sorted(set(secrets)))}
    contents = []
    for row, variables, secret in zip(rows, written, secrets, strict=True):
        test = mapping(row, "testCase")
        inputs = ", ".join(f"{name}={value}" for name, value in variables.items() if not is_secret_name(name))
        checks = f"{as_text(test.get('assert'))} {ranks[secret]}"
        contents.append(TaskContent(as_text(test.get("description")) or "", inputs, checks))
    return contents


def _written_variables(rows: list[Record], configured: list[Record]) -> list[Record]:
    """Each row's variables as text, without those that were set while the test ran."""
    declared = {name for test in configured if isinstance(test.get("vars"), dict) for name in test["vars"]}
    logged = [{name: as_text(value) for name, value in _variables(row).items()} for row in rows]
    # Recent versions say which rows repeat one test. A variable that differs between those rows was set at run time.
    values: dict[tuple[object, str], set[str | None]] = defaultdict(set)
    for row, variables in zip(rows, logged, strict=True):
        for name, value in variables.items() if row.get("repeatGroupId") else ():
            values[row["repeatGroupId"], name].add(value)

    def is_written(row: Record, name: str) -> bool:
        varies = len(values.get((row.get("repeatGroupId"), name), ())) > 1
        return not varies and (name in declared or not _RUNTIME_VARIABLE.fullmatch(name))

    return [
        {name: value for name, value in variables.items() if is_written(row, name)}
        for row, variables in zip(rows, logged, strict=True)
    ]


def _prompt_label(row: Record) -> str:
    prompt = mapping(row, "prompt")
    return short_label(str(prompt.get("label") or prompt.get("display") or ""))


def _arm_key(row: Record) -> tuple[int, str]:
    return count(row, "promptIdx") or 0, "" if "promptIdx" in row else f"{_provider(row)}{_prompt_label(row)}"


def _arm_names(rows: list[Record]) -> dict[Hashable, str]:
    """Name each arm by its provider's label and its prompt. The name is empty if only the model sets the arm apart."""
    arms = dict(sorted({_arm_key(row): row for row in rows}.items()))
    has_several_prompts = len({_prompt_label(row) for row in arms.values()}) > 1
    names: dict[Hashable, str] = {
        key: "/".join(filter(None, [_provider(row).get("label"), _prompt_label(row) if has_several_prompts else None]))
        for key, row in arms.items()
    }
    models: dict[Hashable, object] = {key: _provider(row).get("id") for key, row in arms.items()}
    if len(set(models.values())) < len(arms):
        names = {key: name or "unlabelled" for key, name in names.items()}
    unique = UniqueNames()
    return {key: unique.new(name, within=models[key]) for key, name in names.items()}


def _counts(usage: Record) -> Record:
    """Empty where nothing was spent or nothing was reported: promptfoo writes zeros for both."""
    details, total = mapping(usage, "completionDetails"), count(usage, "total")
    if not (usage.get("prompt") or usage.get("completion")):
        fresh = (total or 0) - (count(usage, "cached") or 0)
        return {"tokens": fresh} if fresh > 0 else {}
    return {
        "tokens": total,
        "input_tokens": count(usage, "prompt"),
        "output_tokens": count(usage, "completion"),
        "cache_read_tokens": count(details, "cacheReadInputTokens"),
        "cache_write_tokens": count(details, "cacheCreationInputTokens"),
        "reasoning_tokens": count(details, "reasoning"),
    }


def _calls_in_output(output: Any) -> list[Record]:
    """A provider's calls come as a list, as a message, or as text with one JSON block on each line."""
    if isinstance(output, str):
        if '"name"' not in output:
            return []
        whole = parsed(output)
        output = [parsed(line) for line in output.split("\n")] if isinstance(whole, str) else whole
    blocks = output.get("tool_calls", [output]) if isinstance(output, dict) else output
    return list(filter(None, map(requested_call, blocks))) if isinstance(blocks, list) else []


def _calls_in_metadata(response: Record) -> list[Record]:
    """A provider that runs a whole agent lists the calls that it made, with their results."""
    listed = mapping(response, "metadata").get("toolCalls")
    return [
        requested_call(call)
        or call_row(call.get("name"), call.get("input", call.get("arguments")), is_error=call.get("is_error"))
        | result_fields(call.get("output"))
        for call in (listed if isinstance(listed, list) else ())
        if isinstance(call, dict)
    ]


def _messages(row: Record, calls: list[Record], is_agent: bool, turn: int | None) -> list[Record]:
    """The prompt, which is text or a list of chat messages, and the reply. An agent replies after its tool calls."""
    response, earlier_calls = mapping(row, "response"), list[Record]()
    said = MessageRows(earlier_calls)
    prompt = as_text(response.get("prompt") or mapping(row, "prompt").get("raw")) or ""
    for name, value in _variables(row).items():
        if isinstance(value, str) and value and is_secret_name(name):
            prompt = prompt.replace(value, REDACTED)
    chat = parsed(prompt) if prompt.lstrip().startswith("[") else None
    if isinstance(chat, list) and chat and isinstance(chat[0], dict) and role_of(chat[0]):
        for message in (each for each in chat if isinstance(each, dict)):
            said.add_chat(message)
    else:
        said.add("user", prompt)
    output = response.get("output")
    if is_agent or not calls:
        earlier_calls += calls
        said.add("agent", as_text(output), turn)
    elif isinstance(output, dict):
        said.add("agent", output.get("content"), turn)
    return said.rows


def _failed_assertions(result: Record) -> list[Record]:
    """The innermost assertions that did not pass."""
    if result.get("pass") is not False:
        return []
    return [each for part in objects(result, "componentResults") for each in _failed_assertions(part)] or [result]


def _error(row: Record) -> str | None:
    """Why a row has no verdict. promptfoo fills `error` for wrong answers too, and fails a row whose grader broke."""
    grading = mapping(row, "gradingResult")
    if row["failureReason"] == _ERROR if "failureReason" in row else row.get("error") and not grading:
        return error_text(row.get("error"))
    if disruption_of_finish(mapping(row, "response").get("finishReason")) == Disruption.PROVIDER_ERROR:
        return "the provider ended its reply with an error"
    failed = _failed_assertions(grading)
    if failed and all(map(_is_grader_failure, failed)):
        return error_text(f"the grader failed: {failed[0].get('reason')}")
    return None


def _is_grader_failure(result: Record) -> bool:
    return bool(mapping(result, "metadata").get("graderError") or _GRADER_FAILURE.match(str(result.get("reason"))))


def _disruption(row: Record) -> str | None:
    """What else may have decided the verdict of a row that has one."""
    response = mapping(row, "response")
    if ending := disruption_of_finish(response.get("finishReason")):
        return ending
    if response.get("isRefusal"):
        return Disruption.REFUSAL.value
    failed = _failed_assertions(mapping(row, "gradingResult"))
    broke = [_is_grader_failure(each) or bool(_ASSERTION_RAISED.match(str(each.get("reason")))) for each in failed]
    # Without a threshold, one assertion that really failed decides the verdict, whatever a broken one would say.
    has_threshold = mapping(row, "testCase").get("threshold") is not None
    return Disruption.GRADER_ERROR.value if any(broke) and (has_threshold or all(broke)) else None


def _run(row: Record) -> Run:
    response, error = mapping(row, "response"), _error(row)
    usage = mapping(response, "tokenUsage") or mapping(row, "tokenUsage")
    is_replay = bool(response.get("cached") or (usage.get("cached") and usage["cached"] == usage.get("total")))
    spent = {} if is_replay else _counts(usage)
    grading_usage = mapping(mapping(row, "gradingResult"), "tokensUsed")
    graded = _counts(grading_usage or mapping(mapping(row, "tokenUsage"), "assertions"))
    agent_calls = _calls_in_metadata(response)
    calls = agent_calls or _calls_in_output(response.get("output"))
    # The usage of several model calls comes as one sum, which cannot be split into turns.
    is_one_call = bool(spent) and not agent_calls and (count(usage, "numRequests") or 1) == 1
    turns = [spent | {"role": "agent"}] * is_one_call + [graded | {"role": "grader"}] * bool(graded)
    model = _provider(row).get("id")
    unread = {} if is_replay else unread_fields(usage, "tokenUsage", _USAGE_FIELDS)
    fields = (
        spent
        | unread
        | {
            "run_id": row.get("id"),
            "model": model and str(model).partition("?")[0],
            "provider": str(model).partition(":")[0] if ":" in str(model) else None,
            "passed": None if error else row["success"],
            "score": None if error else row.get("score"),
            "error": error,
            "disruption": None if error else _disruption(row),
            "replayed": is_replay,
            "cost_usd": None if is_replay else row.get("cost") or None,
            "duration_s": seconds(row, "latencyMs"),
            "tool_calls": None if error and response.get("output") is None else len(calls),
            "final_response": as_text(response.get("output")),
        }
    )
    fields |= {f"score.{name}": value for name, value in mapping(row, "namedScores").items()}
    calls = [call | {"turn": 1} for call in calls] if is_one_call else calls
    messages = _messages(row, calls, is_agent=bool(agent_calls), turn=1 if is_one_call else None)
    return Run(fields, row, calls, turns, has_unique_id=bool(row.get("id")), messages=messages)
