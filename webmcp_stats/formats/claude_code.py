"""Claude Code's logs: its session files, and what `claude -p` prints as json or stream-json."""

import glob
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice, pairwise
from pathlib import Path

from webmcp_stats.dataset.spelling import as_number, as_text, as_time
from webmcp_stats.errors import DataError
from webmcp_stats.loading.files.file import File
from webmcp_stats.loading.files.protocol import Format, Item, Note, NotRuns, Run
from webmcp_stats.loading.logs.failures import disruption_of_finish
from webmcp_stats.loading.logs.message_rows import MessageRows
from webmcp_stats.loading.logs.siblings import loaded_with
from webmcp_stats.loading.logs.tool_rows import WaitingCalls, error_in, requested_call, result_fields
from webmcp_stats.parsing.json_text import as_utf8, numbered_lines, parse_json
from webmcp_stats.parsing.record_fields import Record, UniqueNames, error_text, mapping, parsed_field, seconds, text_of
from webmcp_stats.tokens.provider_usage import billing_fields, provider_counts, split_iterations, unread_fields
from webmcp_stats.tokens.token_counts import complete_sum, known_sum

_WORKING_FOLDERS = frozenset({"subagents", "tool-results"})
_SESSION_MARKS = frozenset({"sessionId", "leafUuid", "messageId"})
_SESSION_ID = re.compile(rb'"sessionId": ?"([^"]+)"')
_START_BYTES = 64 << 10
_INPUTS = ("input_tokens", "cache_read_tokens", "cache_write_tokens")
_COUNTS = (*_INPUTS, "output_tokens")
_LIMITS = {"error_max_turns": "turns", "error_max_budget_usd": "cost"}
_LABELS = ("condition", "suite", "task", "repeat", "passed", "score")  # a harness may add these to a printed result
_CHARACTERS_PER_TOKEN = 3
_MOST_CHARACTERS_PER_TOKEN = 10  # real messages have under 5
_NEGLIGIBLE_SHARE = 0.01


class ClaudeCode(Format):
    """A session is a run, with its sub-agents. It has no task or verdict, so its path or a join must give them."""

    name = "claude-code"

    def recognises(self, file: File) -> bool:
        if _session_above(file) is not None:
            return True
        if file.suffix == "txt":
            return _names_a_session(file) and _has_own_line(file)
        first = file.first
        if "type" not in first:
            return False
        return ("session_id" in first or not _SESSION_MARKS.isdisjoint(first)) and _has_own_line(file)

    def read(self, file: File) -> Iterator[Item]:
        if session := _session_above(file):
            raise NotRuns(f"it is part of {session.path}")
        sessions: dict[str, list[Record]] = defaultdict(list)
        log = _Lines(file)
        for line in log:
            if session_id := line.get("sessionId") or line.get("session_id"):
                sessions[str(session_id)].append(line)
        items = [item for session_id in sessions for item in _session(session_id, sessions, log)]
        runs = [item for item in items if isinstance(item, Run)]
        if not runs:
            has_prompt = any(_is_prompt(line) for lines in sessions.values() for line in lines)
            raise NotRuns("it is a Claude Code session in which no model answered", warns=has_prompt)
        if len(runs) == 1 and runs[0].fields.get("condition") is None:
            runs[0].fields["condition"] = file.place_name(labels=[runs[0].fields["model"]], with_stem=False)
        yield from items
        file.damaged_lines = tuple(log.damaged)
        if log.other_output:
            yield Note(f"{len(log.other_output):,} of its lines are other output than JSON")


# Reading the lines of a file


class _Lines:
    """The JSON objects in a log. After iteration, `damaged` has the numbers of the lines that could not be read."""

    def __init__(self, file: File) -> None:
        self.file = file
        self.damaged: list[int] = []
        self.other_output: list[int] = []

    def __iter__(self) -> Iterator[Record]:
        file, is_session_file = self.file, False
        if file.kind == "json" and file.first and file.unit != "line":
            yield from file.records()
            self.damaged = list(file.damaged_lines)
            return
        file.unit = "line"
        for file.number, text in numbered_lines(as_utf8(file.content())):  # noqa: B020
            line = None
            if text.startswith(b"{"):
                with suppress(DataError):
                    line = parse_json(text)
            if line is not None:
                is_session_file = is_session_file or "sessionId" in line
                yield line
            else:
                is_damaged = text.startswith((b"{", b"\0")) or b'"session_id"' in text
                (self.damaged if is_damaged else self.other_output).append(file.number)
        file.number = 0
        # Standard error is often saved to the same file as a printed stream, but never to a session file.
        if is_session_file:
            self.damaged, self.other_output = sorted(self.damaged + self.other_output), []


def _names_a_session(file: File) -> bool:
    """Search only the start of a text file, since most are not logs. UTF-16 puts a zero byte after each letter."""
    with suppress(OSError), Path(file.location).open("rb") as stream:
        return b'"session_id"' in stream.read(_START_BYTES).replace(b"\0", b"")
    return False


def _has_own_line(file: File) -> bool:
    """Whether one of the first lines has fields that a user's own records would not have."""
    with suppress(DataError, OSError):
        for line in islice(_Lines(file), 50):
            is_session_line = "parentUuid" in line or "leafUuid" in line or line.get("type") == "file-history-snapshot"
            is_printed = "num_turns" in line or "parent_tool_use_id" in line or "mcp_servers" in line
            if is_session_line or (is_printed and "session_id" in line):
                return True
    return False


def _session_above(file: File) -> File | None:
    """The session that owns this file. A session keeps its sub-agents and long results in a folder of its name."""
    if _WORKING_FOLDERS.isdisjoint(file.folders):
        return None
    for depth, (inner, outer) in enumerate(pairwise(reversed(file.folders)), 2):
        if inner in _WORKING_FOLDERS:
            return loaded_with(file.sibling("../" * depth + f"{outer}.jsonl"), '"sessionId"')
    return None


def _session(session_id: str, sessions: dict[str, list[Record]], log: _Lines) -> Iterator[Item]:
    lines, file = sessions[session_id], log.file
    if not any("sessionId" in line for line in lines):
        yield _printed_run(session_id, lines, is_damaged=bool(log.damaged))
        return
    own_file = file.sibling(f"{session_id}.jsonl")
    if all(line.get("isSidechain") for line in lines if "parentUuid" in line) and "parentUuid" in lines[0]:
        if own_file and own_file.is_loaded and file.name.startswith("agent-"):
            raise NotRuns(f"it is part of {session_id}.jsonl")
        raise NotRuns("it is a sub-agent's log, and its session's file was not loaded with it", warns=True)
    # A resumed or forked session starts with a copy of an earlier one.
    is_resumed_here = own_file is not None and own_file.location != file.location and file.stem in sessions
    fresh = [] if is_resumed_here else [line for line in lines if not line.get("forkedFrom")]
    if len(fresh) < len(lines):
        yield Note(f"{len(lines) - len(fresh):,} of its lines are copied from an earlier session, and are not counted")
    yield from _saved_run(session_id, _without_repeats(fresh), log)


def _without_repeats(lines: list[Record]) -> list[Record]:
    """Claude Code sometimes writes a session's history again. Keep each line's first place and its last version."""

    def identity(line: Record) -> object:
        is_dated = line.get("uuid") and line.get("timestamp")
        return (
            str([line["uuid"], line["timestamp"], line.get("type"), line.get("isSidechain")]) if is_dated else object()
        )

    return list({identity(line): line for line in lines}.values())


# Gathering lines into model calls and tool calls


@dataclass
class _ModelCall:
    """One streamed message. It is logged a block at a time, and every line repeats its usage."""

    turn: Record
    position: int
    subagent_id: object
    request_id: object
    characters: int = 0  # of its text, thinking and arguments
    stop_reason: object = None  # known once a line has given the final usage
    server_calls: list[Record] = field(default_factory=list)  # turns for compaction and for an advisor
    tool_use_ids: set[str] = field(default_factory=set)
    texts: set[str] = field(default_factory=set)  # of its text and thinking, since a block can be logged twice
    answer: str | None = None  # its last text

    @property
    def has_placeholder(self) -> bool:
        """Whether its output count dates from the start of the stream, and is too small for what it wrote."""
        outputs = self.turn.get("output_tokens") or 0
        return not self.stop_reason and self.characters > _MOST_CHARACTERS_PER_TOKEN * max(outputs, 1)

    def update(self, counts: Record, server_calls: list[Record], stop_reason: object) -> None:
        """Take the usage on another line. Counts only grow while a message streams."""
        for name, value in counts.items():
            if value is not None:
                earlier = self.turn.get(name)
                self.turn[name] = max(value, earlier) if type(value) is type(earlier) is int else value
        self.server_calls = server_calls or self.server_calls
        self.stop_reason = stop_reason or self.stop_reason


class _Conversation:
    """The messages of a session's agent and of its sub-agents."""

    def __init__(self) -> None:
        self.model_calls: list[_ModelCall] = []
        self.model: str | None = None
        self.error: str | None = None  # an API error that no later answer followed
        self._calls: list[Record] = []
        self._waiting = WaitingCalls()
        self._said = MessageRows(self._calls)
        self._started_at: object = None
        self._subagents: dict[object, str] = {}
        self._names = UniqueNames()
        self._chain_of_line: dict[object, object] = {}
        self._latest_with_id: dict[object, _ModelCall] = {}
        self._by_prompt: dict[object, _ModelCall] = {}  # by message id, request id and input tokens
        self._answering: dict[object, _ModelCall] = {}  # each agent's call, until a user's line follows it
        self._streaming: dict[object, _ModelCall] = {}  # each agent's call that has had a message_start event

    def add(self, line: Record, subagent_id: object = None) -> None:
        self._started_at = self._started_at or line.get("timestamp")
        subagent_id = subagent_id or self._subagent_id(line)
        if line.get("type") == "assistant":
            self._add_answer(line, subagent_id)
        elif line.get("type") == "user":
            self._answering.pop(subagent_id, None)
            self._add_results(mapping(line, "message"))
            role = "system" if line.get("isMeta") or line.get("isCompactSummary") else "user"
            self._said.add(role, mapping(line, "message").get("content"), agent=self._subagent_name(subagent_id))
        elif line.get("type") == "stream_event":
            self._add_event(mapping(line, "event"), subagent_id)

    def turns(self) -> list[Record]:
        """The messages in order, and then the calls that the server made by itself."""
        server_calls = [turn for model_call in self.model_calls for turn in model_call.server_calls]
        return [model_call.turn for model_call in self.model_calls] + server_calls

    def as_run(self, session_id: str, turns: list[Record], known: Record, record: Record) -> Run:
        """The run of these messages. `known` has the columns that the log gives apart from the messages."""
        last = next((each for each in reversed(self.model_calls) if each.subagent_id is None), None)
        fields = {
            "run_id": session_id,
            "model": self.model,
            "error": self.error,
            "disruption": disruption_of_finish(last.stop_reason if last else record.get("stop_reason")),
            "tool_calls": len(self._calls),
            "final_response": last.answer if last and not (last.tool_use_ids or self.error) else None,
            "recorded_at": self._started_at,
        }
        return Run(fields | known, record, self._calls, turns, has_unique_id=True, messages=self._said.rows)

    def _subagent_id(self, line: Record) -> object:
        """Printed output names the call that started a sub-agent. Older session files only chain its lines."""
        if not line.get("isSidechain"):
            return line.get("parent_tool_use_id")
        chain = line.get("agentId") or self._chain_of_line.get(line.get("parentUuid")) or line.get("uuid")
        self._chain_of_line[line.get("uuid")] = chain
        return chain

    def _add_answer(self, line: Record, subagent_id: object) -> None:
        message = mapping(line, "message")
        blocks = _blocks(message)
        text = text_of(blocks) if blocks else None
        if message.get("model") == "<synthetic>":  # written by Claude Code, and not by a model
            if subagent_id is None and (line.get("isApiErrorMessage") or line.get("error")):
                self.error = error_text(text)
            return
        counts, server_calls = _usage_of(message)
        request_id, prompt_tokens = line.get("requestId"), _prompt_tokens(counts)
        model_call = self._earlier_call(message.get("id"), request_id, prompt_tokens, subagent_id)
        model_call = self._answering[subagent_id] = model_call or self._new_call(message, request_id, subagent_id)
        model_call.update(counts, server_calls, message.get("stop_reason"))
        if prompt_tokens and message.get("id"):
            self._by_prompt[message["id"], request_id, prompt_tokens] = model_call
        for block in blocks:
            written = block.get("text") or block.get("thinking") or as_text(block.get("input"))
            model_call.characters += len(written or "")
            if call := requested_call(block):
                self._add_call(call, block.get("id"), model_call)
            elif written and written not in model_call.texts:
                model_call.texts.add(written)
                self._said.add("agent", [block], model_call.position, model_call.turn["agent"])
        model_call.answer = text or model_call.answer
        if subagent_id is None:
            self.model, self.error = self.model or message.get("model"), None

    def _earlier_call(
        self, message_id: object, request_id: object, prompt_tokens: int, subagent_id: object
    ) -> _ModelCall | None:
        """The model call that this line continues, if any.

        Some gateways give every message the same id, so the id is not enough. Nor is a tool's result between two
        lines, because tools start while their message is still streaming. A new call has a prompt of another size.
        """
        if same_prompt := self._by_prompt.get((message_id, request_id, prompt_tokens)):
            return same_prompt
        latest = self._latest_with_id.get(message_id) if message_id else None
        if latest is None or latest.subagent_id != subagent_id:
            return None
        if request_id and latest.request_id and request_id != latest.request_id:
            return None
        # Some providers give the usage only on a message's last line, and server-side tools make the prompt grow.
        is_unfinished = not latest.stop_reason and bool(request_id or not _prompt_tokens(latest.turn))
        is_next_line = self._answering.get(subagent_id) is latest
        return latest if is_next_line or is_unfinished or prompt_tokens == _prompt_tokens(latest.turn) else None

    def _subagent_name(self, subagent_id: object) -> str | None:
        if subagent_id is not None and subagent_id not in self._subagents:
            self._subagents[subagent_id] = self._names.new("subagent")
        return self._subagents.get(subagent_id)

    def _new_call(self, message: Record, request_id: object, subagent_id: object) -> _ModelCall:
        role, name = "agent" if subagent_id is None else "subagent", self._subagent_name(subagent_id)
        turn = {"role": role, "agent": name, "model": message.get("model")}
        model_call = _ModelCall(turn, len(self.model_calls) + 1, subagent_id, request_id)
        self.model_calls.append(model_call)
        self._latest_with_id[message.get("id")] = model_call
        return model_call

    def _add_event(self, event: Record, subagent_id: object) -> None:
        """With --include-partial-messages, the end of each stream gives the message's final usage."""
        if event.get("type") == "message_start":
            message = mapping(event, "message")
            model_call = self._new_call(message, None, subagent_id)
            self._streaming[subagent_id] = self._answering[subagent_id] = model_call
            model_call.update(*_usage_of(message), None)
        elif event.get("type") == "message_delta" and subagent_id in self._streaming:
            self._streaming[subagent_id].update(*_usage_of(event), mapping(event, "delta").get("stop_reason"))

    def _add_call(self, call: Record, tool_use_id: object, model_call: _ModelCall) -> None:
        """A block can be logged twice within a message, and a gateway can use its id again in another message."""
        identity = str(as_text([tool_use_id, call]))
        if not tool_use_id or identity not in model_call.tool_use_ids:
            model_call.tool_use_ids.add(identity)
            self._calls.append(call | {"turn": model_call.position})
            self._waiting.add(tool_use_id, self._calls[-1], asked_by=model_call.position)

    def _add_results(self, message: Record) -> None:
        for block in _blocks(message):
            if block.get("type") == "tool_result" and (call := self._waiting.answered_by(block.get("tool_use_id"))):
                call.update(result_fields(block.get("content")))
                call["is_error"] = bool(block.get("is_error") or error_in(call["result"]))


def _usage_of(message: Record) -> tuple[Record, list[Record]]:
    """The counts of a message, and the turns of the other model calls that the server made for it."""
    usage, server_calls = split_iterations(mapping(message, "usage"))
    return provider_counts(usage), server_calls


def _prompt_tokens(counts: Record) -> int:
    return sum(counts.get(name) or 0 for name in _INPUTS)


def _column_sum(rows: list[Record], name: str) -> int:
    return sum(row.get(name) or 0 for row in rows)


def _is_prompt(line: Record) -> bool:
    """Whether a line is something that the user typed, and not a tool's result."""
    if line.get("type") != "user" or line.get("isSidechain") or line.get("isCompactSummary"):
        return False
    return all(block.get("type") != "tool_result" for block in _blocks(mapping(line, "message")))


def _blocks(message: Record) -> list[Record]:
    content = message.get("content")
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return [block for block in content if isinstance(block, dict)] if isinstance(content, list) else []


# Session files


def _saved_run(session_id: str, lines: list[Record], log: _Lines) -> Iterator[Item]:
    """A session file states no totals, so its tokens are the sum of its messages."""
    conversation, is_damaged = _Conversation(), bool(log.damaged)
    for line in lines:
        conversation.add(line)
    for other in map(_Lines, _subagent_files(session_id, log.file)):
        for line in _without_repeats(list(other)):
            conversation.add(line, subagent_id=other.file.stem)
        if other.damaged:
            is_damaged = True
            yield Note(f"line {other.damaged[0]:,} of {other.file.name} is damaged, and was left out", warns=True)
    if not conversation.model_calls and not conversation.error:
        return
    version = next((line["version"] for line in lines if "version" in line), None)
    fields = {"duration_s": None if log.damaged else _working_seconds(lines), "agent_version": version}
    if is_damaged:
        fields |= {"has_missing_calls": True, "tool_calls": None}
    turns = conversation.turns()
    if unfinished := [each for each in conversation.model_calls if each.has_placeholder]:
        logged = sum(_column_sum(turns, name) for name in _COUNTS)
        missing = sum(each.characters for each in unfinished) // _CHARACTERS_PER_TOKEN
        for each in unfinished:
            each.turn["output_tokens"] = None
        if missing <= _NEGLIGIBLE_SHARE * logged and not is_damaged and all(map(_prompt_tokens, turns)):
            fields["tokens"] = logged
            text = f"{len(unfinished):,} of its messages log no final output count, so its output is unknown"
            yield Note(f"{text} and its total of {logged:,} tokens is about {missing:,} too low", warns=True)
    yield conversation.as_run(session_id, turns, fields, record=lines[-1])


def _subagent_files(session_id: str, file: File) -> list[File]:
    """Sub-agents' files are in a folder named like the session's file or, in older versions, beside that file."""
    folder = Path(file.location).parent
    beside = _subagents_in(folder, folder.stat().st_mtime_ns).get(session_id, [])
    return [*filter(None, map(file.sibling, beside)), *file.siblings(f"{glob.escape(file.stem)}/subagents/**/*.jsonl")]


@lru_cache(maxsize=4)
def _subagents_in(folder: Path, _changed_at: int) -> dict[str, list[str]]:
    """The names of a folder's sub-agent files, by session. Cached, because every session in the folder needs them."""
    names = defaultdict(list)
    for path in sorted(folder.glob("agent-*.jsonl")):
        with path.open("rb") as stream:
            if match := _SESSION_ID.search(stream.read(_START_BYTES)):
                names[match[1].decode(errors="replace")].append(path.name)
    return dict(names)


def _working_seconds(lines: list[Record]) -> float | None:
    """The time from each prompt to the last line that answers it, so that waits for the user do not count."""
    timed = [line for line in lines if line.get("timestamp") and line.get("type") in ("user", "assistant")]
    times = [parsed_field(line, "timestamp", as_time) for line in timed]
    gaps = [(end - start).total_seconds() for start, end in pairwise(times)]
    working = [gap for gap, line in zip(gaps, timed[1:], strict=True) if not _is_prompt(line)]
    return float(sum(working)) if working else None


# Printed output


def _printed_run(session_id: str, lines: list[Record], is_damaged: bool) -> Run:
    """Printed output ends with a result, which has the totals of every model that the session used."""
    conversation, results = _Conversation(), [line for line in lines if line.get("type") == "result"]
    for line in lines:
        conversation.add(line)
    turns = conversation.turns()
    start = next((line for line in lines if line.get("subtype") == "init"), {})
    fields = {"agent_version": start.get("claude_code_version")}
    if results:
        fields |= _totals(results) | _ending(results[-1])
    else:
        fields["error"] = conversation.error or "the log ends before its result"
        fields |= {"has_missing_calls": is_damaged or None, "final_response": None}
    # A stream prints each message before its end, with an output count that is only a placeholder.
    main_output = _column_sum([turn for turn in turns if turn["role"] == "agent"], "output_tokens")
    if main_output != _column_sum(_main_usages(results), "output_tokens"):
        for model_call in conversation.model_calls:
            if not model_call.stop_reason:
                model_call.turn["output_tokens"] = None
    turns += _unlisted_calls(results, turns, fields) if results else []
    conversation.model = conversation.model or start.get("model") or _busiest_model(results)
    run = conversation.as_run(session_id, turns, fields, record=start | (results[-1] if results else {}))
    if is_damaged or len(results) == len(lines):  # plain json has no messages
        run.fields["tool_calls"] = None
    return run._replace(tools=[{"tool": name} for name in start.get("tools") or ()])


def _totals(results: list[Record]) -> Record:
    """Add up the results of a session.

    `usage` covers only the main agent and one prompt. `modelUsage` and the cost cover every model, and keep growing
    for as long as the process runs, so only the last result of each process counts.
    """
    processes: list[Record] = []
    for result, own in zip(results, _main_usages(results), strict=True):
        by_model = [provider_counts(usage) for usage in mapping(result, "modelUsage").values()]
        totals = {name: known_sum(each.get(name) for each in by_model or [own]) for name in (*_COUNTS, "web_searches")}
        totals["cost_usd"] = parsed_field(result, "total_cost_usd", as_number)
        earlier = (totals["output_tokens"] or 0) - (own.get("output_tokens") or 0)
        if processes and by_model and earlier >= (processes[-1]["output_tokens"] or 0):
            processes.pop()
        processes.append(totals)
    summed = {name: known_sum(each[name] for each in processes) for name in processes[0]}
    for name in ("input_tokens", "output_tokens", "cost_usd"):
        summed[name] = complete_sum(each[name] for each in processes)
    usage = mapping(results[-1], "usage")
    summed |= {
        "cache_is_apart": True,
        "web_searches": summed["web_searches"] or None,
        "cache_write_1h_tokens": _column_sum(_main_usages(results), "cache_write_1h_tokens") or None,
        "duration_s": complete_sum(seconds(each, "duration_ms") for each in results),
    }
    return billing_fields(usage) | unread_fields(usage) | summed


def _ending(result: Record) -> Record:
    subtype, text = str(result.get("subtype")), result.get("result")
    has_failed = subtype not in _LIMITS and (result.get("is_error") or subtype.startswith("error"))
    fields = {
        "limit": _LIMITS.get(subtype),
        "error": error_text(text or subtype) if has_failed else None,
        "final_response": None if has_failed or subtype in _LIMITS else text,
    }
    return fields | {name: result[name] for name in _LABELS if name in result}


def _unlisted_calls(results: list[Record], turns: list[Record], totals: Record) -> list[Record]:
    """One turn for the calls that a stream leaves out: Claude Code's housekeeping, and some of a sub-agent's.

    These explain a gap only if all of the main agent's own messages are there, which the result's `usage` shows.
    """
    main = [turn for turn in turns if turn["role"] == "agent"]
    stated = _main_usages(results)
    unlisted = {name: (totals[name] or 0) - _column_sum(turns, name) for name in _INPUTS}
    is_whole = all(_column_sum(main, name) == _column_sum(stated, name) for name in _INPUTS)
    if not (main and is_whole and any(unlisted.values()) and min(unlisted.values()) >= 0):
        return []
    return [unlisted | {"role": "subagent", "agent": "unlisted calls", "cache_is_apart": True}]


def _main_usages(results: list[Record]) -> list[Record]:
    return [provider_counts(mapping(result, "usage"), (*_COUNTS, "cache_write_1h_tokens")) for result in results]


def _busiest_model(results: list[Record]) -> str | None:
    by_model = mapping(results[-1], "modelUsage") if results else {}
    return max(by_model, key=lambda name: parsed_field(by_model[name], "costUSD", as_number) or 0, default=None)
