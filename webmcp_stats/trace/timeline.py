"""Put what happened in a run in order, in words that both the text and the HTML form show."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from typing import Any, NamedTuple

from webmcp_stats.dataset.tables import Tables
from webmcp_stats.errors import DataError, OptionError
from webmcp_stats.parsing.response_media import without_media
from webmcp_stats.schema import Disruption
from webmcp_stats.tokens.tokenizer import count_tokens
from webmcp_stats.trace.printable import printable_line
from webmcp_stats.wording import counted, some_of

TableRow = dict[str, Any]  # without its unknown values

_LABELS = ("condition", "suite", "task", "model", "repeat")
_ROLES = {"subagent": "sub-agent", "user": "simulated user"}
_TOKEN_PARTS = {
    "input": {"cache_read_tokens": "from the cache", "cache_write_tokens": "to the cache"},
    "output": {"reasoning_tokens": "reasoning"},
}
_SPEAKERS = {"system": "System", "user": "User", "environment": "Output", "reasoning": "Reasoning", "agent": "Agent"}
_LIMIT_NAMES = {"turns": "turn", "errors": "error", "working": "working time"}
_MOST_IDS_COMPARED = 2000


class ModelCall(NamedTuple):
    """A model call as a trace prints it."""

    title: str
    facts: str


class ToolCall(NamedTuple):
    """`arguments` and `response` are as logged, or None. `size` stands in for a response that was not logged."""

    title: str
    tool: str
    facts: str
    arguments: str | None
    response: str | None
    size: int | None
    is_error: bool


class Message(NamedTuple):
    """A message of the conversation. `title` names its speaker."""

    role: str
    title: str
    text: str


class Step(NamedTuple):
    """A message or a tool call, with the model calls since the step before. A run's last step has neither."""

    model_calls: list[ModelCall]
    tool_call: ToolCall | None = None
    message: Message | None = None


class Timeline(NamedTuple):
    """One run. `facts` are its labels and totals by name, and `notes` say what its log lacks."""

    run_id: str
    verdict: str
    passed: bool | None
    facts: dict[str, str]
    notes: list[str]
    steps: list[Step]
    answer: str | None
    why_no_answer: str  # a sentence, if the log shows that the agent never answered
    knows_calls: bool


def timelines(data: Tables, run_ids: Sequence[str]) -> list[Timeline]:
    tables = [data._rows_of(table, run_ids) for table in ("runs", "turns", "calls", "messages")]
    found = []
    for run_id in run_ids:
        matches, *rows = ([row for row in table if row["run_id"] == run_id] for table in tables)
        if not matches:
            raise _unknown_run(data, run_id)
        if len(matches) > 1:
            raise DataError(f"Several runs have the run_id {run_id!r}. Give each run an id of its own.")
        found.append(_timeline(matches[0], *map(_in_order, rows)))
    return found


def _unknown_run(data: Tables, run_id: str) -> OptionError:
    ids = data.read("runs", ["run_id"])["run_id"].dropna().astype(str).tolist()
    near = [each for each in ids if run_id.casefold() in each.casefold()]
    near = near or get_close_matches(run_id, ids[:_MOST_IDS_COMPARED])
    if near:
        return OptionError(f"No run has the id {run_id!r}. These are like it: {some_of(list(map(repr, near)))}.")
    known = f"The ids are {some_of([repr(each) for each in ids[:3]], total=len(ids))}" if ids else "The data has no ids"
    return OptionError(f"No run has the id {run_id!r}. {known}.")


def _in_order(rows: list[TableRow]) -> list[TableRow]:
    numbered = [{"position": number} | row for number, row in enumerate(rows, 1)]
    return sorted(numbered, key=lambda row: row["position"])


def _timeline(run: TableRow, turns: list[TableRow], calls: list[TableRow], messages: list[TableRow]) -> Timeline:
    facts = {name: run[name] for name in _LABELS if name in run}
    facts |= {"usage": _tokens(run), "cost": _cost(run), "time": _duration(run)}
    facts |= {name: run.get(name) for name in ("error", "limit", "disruption", "source")}
    verdict = {True: "passed", False: "failed", None: "error" if "error" in run else "no verdict"}[run.get("passed")]
    answer = str(run.get("final_response", "")) or None
    messages = [message for message in messages if message.get("text")]
    events = _interleaved(calls, messages)
    return Timeline(
        run_id=printable_line(run["run_id"]),
        verdict=verdict + (f", score {run['score']:.4g}" if "score" in run else ""),
        passed=run.get("passed"),
        facts={name: printable_line(value) for name, value in facts.items() if value not in (None, "")},
        notes=list(_notes(run, turns, calls, messages)),
        steps=_steps(turns, _without_answer(events, answer)),
        answer=answer,
        why_no_answer="" if answer else _why_no_answer(run, events),
        knows_calls=bool(calls) or run.get("tool_calls") == 0,
    )


def _notes(run: TableRow, turns: list[TableRow], calls: list[TableRow], messages: list[TableRow]) -> Iterator[str]:
    if run.get("replayed"):
        yield "This run was replayed from a cache, so analyses leave it out."
    n_calls = run.get("tool_calls")
    if not turns and not calls and n_calls != 0:
        yield "The source lists neither the model calls nor the tool calls."
        return
    uncounted = sum(not _tokens(turn) for turn in turns)
    if not turns:
        yield "The source does not list the model calls."
    elif uncounted:
        share = "the" if uncounted == len(turns) else f"{uncounted:,} of the"
        yield f"The source has no token counts for {share} {counted(len(turns), 'model call')}."
    if uncounted < len(turns) and calls and not any("turn" in row for row in (*calls, *messages)):
        yield "The source does not say which model call made each tool call, so the model calls are listed first."
    if not calls:
        yield "The run called no tool." if n_calls == 0 else "The source does not list the tool calls."
    elif not any("result" in call for call in calls):
        yield "The source has no text of the tools' responses."
    if not messages:
        yield "The source has no text of the conversation."


class _Event(NamedTuple):
    """A row of `calls` or of `messages`."""

    is_call: bool
    row: TableRow


def _interleaved(calls: list[TableRow], messages: list[TableRow]) -> list[_Event]:
    """Put each message after as many tool calls as its `calls_before` says.

    Without that column, a model's message precedes the calls of its `turn`, and any other message follows the calls
    of the latest turn.
    """
    events, waiting, latest_turn = [], deque(calls), 0

    def comes_before(call: TableRow, message: TableRow) -> bool:
        if "calls_before" in message:
            return bool(call["position"] <= message["calls_before"])
        return "turn" in call and bool(call["turn"] < message.get("turn", latest_turn + 1))

    for message in messages:
        while waiting and comes_before(waiting[0], message):
            events.append(_Event(True, waiting.popleft()))
        events.append(_Event(False, message))
        latest_turn = message.get("turn", latest_turn)
    return events + [_Event(True, call) for call in waiting]


def _without_answer(events: list[_Event], answer: str | None) -> list[_Event]:
    """Leave out a last message that only repeats the final answer."""
    last = events[-1].row if events and not events[-1].is_call else {}
    is_answer = answer and _role(last) == "agent" and str(last["text"]).strip() == answer.strip()
    return events[:-1] if is_answer else events


def _role(message: TableRow) -> str:
    return "agent" if message.get("role") == "assistant" else str(message.get("role", "message"))


def _why_no_answer(run: TableRow, events: list[_Event]) -> str:
    """A log that has no conversation may simply not record answers, so less can be said of its runs."""
    if "limit" in run:
        name = _LIMIT_NAMES.get(run["limit"], printable_line(run["limit"]))
        cause = "The run was stopped by " + (f"the {name} limit" if name.replace(" ", "").isalpha() else "a limit")
    elif "error" in run:
        cause = "The run ended with an error"
    elif "disruption" in run and run["disruption"] != Disruption.NO_VERDICT:
        cause = f"The run was disrupted ({printable_line(run['disruption'])})"
    else:
        cause = ""
    roles = {_role(event.row) for event in events if not event.is_call}
    # A prompt alone shows nothing, unless the log would have listed the agent's steps.
    if not (roles & {"agent", "reasoning"} or (roles and "tool_calls" in run)):
        return f"{cause}, and the source has no answer." if cause else ""
    if cause:
        return f"{cause} before the agent answered."
    last = next((each for each in reversed(events) if each.is_call or "agent" not in each.row), events[-1])
    if last.is_call:
        return "The run ended with a tool call, and the agent gave no answer after it."
    return "" if _role(last.row) == "agent" else "The run ended without an answer from the agent."


def _steps(turns: list[TableRow], events: list[_Event]) -> list[Step]:
    """Each model call precedes the first message or tool call that it made. One without token counts is not shown."""
    has_several_models = len({turn["model"] for turn in turns if "model" in turn}) > 1
    subagents = {turn["position"]: turn.get("agent") for turn in turns}
    waiting = deque(turn for turn in turns if _tokens(turn))
    is_linked = any(event.row.get("turn") in subagents for event in events)
    steps = []
    for is_call, row in events:
        made_by = row.get("turn", 0) if is_linked else math.inf if is_call else 0
        model_calls = []
        while waiting and waiting[0]["position"] <= made_by:
            model_calls.append(_model_call(waiting.popleft(), has_several_models))
        if is_call:
            steps.append(Step(model_calls, tool_call=_tool_call(row, subagents.get(row.get("turn")))))
        else:
            steps.append(Step(model_calls, message=_message(row)))
    return [*steps, Step([_model_call(turn, has_several_models) for turn in waiting])]


def _model_call(turn: TableRow, name_model: bool) -> ModelCall:
    role = turn.get("role", "agent")
    who = [_ROLES.get(role, role) if role != "agent" else "", turn.get("model", "") if name_model else ""]
    who.append("replayed" if turn.get("replayed") else "")
    title = f"Model call {turn['position']}" + (f" ({', '.join(filter(None, who))})" if any(who) else "")
    return ModelCall(printable_line(title), _tokens(turn))


def _message(message: TableRow) -> Message:
    role = _role(message)
    title = _SPEAKERS.get(role, role.capitalize())
    if "agent" in message:
        title = f"{'Prompt' if role == 'user' else title} ({message['agent']})"
    return Message(role, printable_line(title), str(message["text"]))


def _tool_call(call: TableRow, subagent: str | None) -> ToolCall:
    response = None if "result" not in call else str(call["result"])
    characters = call.get("result_chars") if response is None else len(response)
    tokens = call.get("result_tokens", None if response is None else count_tokens(without_media(response)[0]))
    sizes = [counted(size, unit) for size, unit in ((tokens, "token"), (characters, "character")) if size is not None]
    return ToolCall(
        title=f"Tool call {call['position']}" + (f" ({printable_line(subagent)})" if subagent else ""),
        tool=printable_line(call.get("tool", "(unnamed)")),
        facts=", ".join(filter(None, [*(sizes or ["not logged"]), _duration(call)])),
        arguments=None if "arguments" not in call else str(call["arguments"]),
        response=response,
        size=tokens if characters is None else characters,
        is_error=bool(call.get("is_error")),
    )


def _tokens(row: TableRow) -> str:
    """Such as: 1,250 tokens: 1,200 input (1,000 from the cache), 50 output."""
    sides = []
    for side, parts in _TOKEN_PARTS.items():
        if f"{side}_tokens" in row:
            within = ", ".join(f"{row[name]:,} {words}" for name, words in parts.items() if row.get(name))
            sides.append(f"{row[f'{side}_tokens']:,} {side}" + (f" ({within})" if within else ""))
        elif row.keys() & {"input_tokens", "output_tokens"}:
            sides.append(f"{side} unknown")
    total = counted(row["tokens"], "token") if "tokens" in row else ""
    return ": ".join(filter(None, [total, ", ".join(sides)]))


def _cost(row: TableRow) -> str:
    return "" if "cost_usd" not in row else f"${row['cost_usd']:,.{4 if row['cost_usd'] < 1 else 2}f}"


def _duration(row: TableRow) -> str:
    if (seconds := row.get("duration_s")) is None:
        return ""
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:,.1f} s"
