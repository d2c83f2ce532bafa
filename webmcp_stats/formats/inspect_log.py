"""Inspect AI's logs: .json, and .eval, which is a zip with one member for each sample."""

import math
import re
from collections.abc import Iterable, Iterator
from itertools import accumulate, compress
from typing import Any, NamedTuple

from webmcp_stats.errors import DataError
from webmcp_stats.loading.files.file import File
from webmcp_stats.loading.files.protocol import Format, Item, Note, Run
from webmcp_stats.loading.files.zips import Zip
from webmcp_stats.loading.logs.failures import disruption_of_finish
from webmcp_stats.loading.logs.message_rows import MessageRows, after_last_reply
from webmcp_stats.loading.logs.tool_rows import call_row, defined_tool
from webmcp_stats.parsing.json_text import parse_json
from webmcp_stats.parsing.record_fields import (
    Record,
    UniqueNames,
    count,
    error_text,
    is_share,
    mapping,
    objects,
    stated_accuracy,
    text_of,
)
from webmcp_stats.parsing.response_values import reports_error
from webmcp_stats.progress import progress
from webmcp_stats.schema import Disruption
from webmcp_stats.tokens.provider_usage import billing_fields
from webmcp_stats.tokens.token_counts import TOKEN_COLUMNS, known_sum
from webmcp_stats.wording import counted

_GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0, "yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
_GRADE_NOT_FOUND = "Grade not found in model output"  # older releases score such a sample as incorrect
_GRADER_FAILURES = ("grader_failed", "scoring_failed")
# Text that Inspect writes in place of a reply from Gemini.
_APOLOGY, _NO_CONTENT = "I seem to have had trouble calling a function", "(no content)"
_ATTACHMENT = re.compile(r"(?:attachment|tc)://(\w+)")
_LONGEST_REFERENCE = 100
_DELEGATING_SPANS = ("tool", "handoff")
_SPENDING = (*TOKEN_COLUMNS, "cost_usd")
_LONGEST_LABEL = 200
_DOUBLED_REASONING_RELEASES = range(77, 88)  # releases 0.3.x that count Anthropic's reasoning twice
# The logs that `webmcp-stats run` writes have this key in the eval's metadata, and these in each sample's.
OWN_MARK, _OWN_COLUMNS = "webmcp_stats", ("condition", "task", "repeat", "duration_s")
LOST_REPLIES = "lost_replies"  # in their samples' metadata, the number of failed requests that may have been billed
_ONLY_ONES = (
    "every score in it is 1, which was read as a pass. If the scale goes higher, set the verdicts yourself, as in "
    'derive(passed="score >= 4")'
)


def scores_of(sample: Record) -> dict[str, float | None]:
    """Return a sample's scores by scorer. A scorer with several values gets a key "scorer.name" for each."""
    scores = mapping(sample, "scores") or ({"score": sample["score"]} if sample.get("score") else {})
    values: dict[str, float | None] = {}
    for scorer in scores:
        value = None if _grader_failure(mapping(scores, scorer)) else mapping(scores, scorer).get("value")
        if isinstance(value, dict):
            values |= {f"{scorer}.{key}": _as_number(each) for key, each in value.items()}
        else:
            values[scorer] = _as_number(value)
    return values


def _grader_failure(score: Record) -> str | None:
    """Why the grader gave no verdict, if it gave none."""
    explanation = str(score.get("explanation") or "")
    if score.get("history"):  # someone has since edited the score, and may have left the explanation as it was
        return None
    if score.get("reason") in _GRADER_FAILURES or explanation.startswith(_GRADE_NOT_FOUND):
        return f"the grader failed: {explanation or score['reason']}"
    return None


def _as_number(value: Any) -> float | None:
    """Convert a score to a number as Inspect does, except that an unreadable score is None instead of 0."""
    if isinstance(value, str):
        try:
            value = float(_GRADES[value] if value in _GRADES else _GRADES.get(value.lower(), value))
        except ValueError:
            return None
    return float(value) if isinstance(value, int | float) and math.isfinite(value) else None


class Headline:
    """The log's main score, which decides whether a run passed, and the accuracy that the log states for it."""

    def __init__(self, log: Record) -> None:
        results = mapping(log, "results")
        entries = objects(results, "scores")
        chosen = mapping(results, "headline") or next(iter(entries), {})
        scorer, name = chosen.get("scorer") or chosen.get("name"), chosen.get("score") or chosen.get("name")
        # The possible names of the main score, most likely first. The list is empty if the log names no scorer.
        self._names = [str(each.get("name")).rpartition("/")[2] for each in objects(log["eval"], "scorers")[:1]]
        if chosen:
            self._names = [f"{scorer}.{name}", str(scorer)]
        entry = next((each for each in entries if each.get("name") == name), {})
        self.accuracy = _as_number(mapping(mapping(entry, "metrics"), "accuracy").get("value"))

    def name_among(self, scores: dict[str, float | None]) -> str:
        """The name of the score that decides the run, or "" if the sample lacks it."""
        for name in self._names:
            if name in scores:
                return name
        prefix = f"{self._names[-1]}." if self._names else ""
        return next((name for name in scores if name.startswith(prefix)), "")


def usage_counts(usage: Record, has_doubled_reasoning: bool) -> Record:
    """Convert Inspect's usage to token columns. Its total shows whether its input includes cached tokens."""
    reasoning, total = count(usage, "reasoning_tokens"), count(usage, "total_tokens")
    return {
        "tokens": total - reasoning if has_doubled_reasoning and total and reasoning else total,
        "input_tokens": count(usage, "input_tokens"),
        "output_tokens": count(usage, "output_tokens"),
        "cache_read_tokens": count(usage, "input_tokens_cache_read"),
        "cache_write_tokens": count(usage, "input_tokens_cache_write"),
        "reasoning_tokens": reasoning,
        "cost_usd": usage.get("total_cost"),
    }


def disruption_of_reply(event: Record) -> str | None:
    """The `disruption` that a model event shows, or None for an ordinary reply.

    Inspect reduces many finish reasons to "unknown", so the provider's own response is used where it was logged.
    """
    output = mapping(event, "output")
    choices = objects(output, "choices")
    if not choices:
        return Disruption.PROVIDER_ERROR.value if _response(event) else None
    stop_reason, details = choices[0].get("stop_reason"), mapping(choices[0], "stop_details")
    if stop_reason == "content_filter" and was_rejected(event):
        return Disruption.CONTENT_FILTER.value
    if stop_reason == "unknown" and was_broken_off(event):
        return Disruption.PROVIDER_ERROR.value
    if stop_reason not in ("unknown", "content_filter") and details.get("type") != "refusal":
        return Disruption.PROVIDER_ERROR.value if output.get("completion") == _NO_CONTENT else None
    if _APOLOGY in str(output.get("completion")):
        return Disruption.MALFORMED_CALL.value
    response = _response(event)
    first = next(iter(objects(response, "choices") or objects(response, "candidates")), response)
    reasons = [first.get(key) for key in ("finish_reason", "finishReason", "stop_reason")]
    named = next(filter(None, map(disruption_of_finish, [*reasons, details.get("type"), stop_reason])), None)
    is_empty = not output.get("completion") and not mapping(choices[0], "message").get("tool_calls")
    return named or (Disruption.PROVIDER_ERROR.value if is_empty and any(reasons) else None)


def was_rejected(event: Record) -> bool:
    """Whether the provider rejected the request. Inspect turns some rejections into a reply that holds their text."""
    output, call = mapping(event, "output"), mapping(event, "call")
    if output.get("usage"):
        return False
    if call.get("response"):
        return bool(call.get("error"))
    return any(choice.get("stop_reason") in ("content_filter", "model_length") for choice in objects(output, "choices"))


def was_broken_off(event: Record) -> bool:
    """Whether a streamed reply stopped before its end. Its usage then lacks some or all of the output."""
    if not event.get("call") or not mapping(event, "output").get("usage"):
        return False
    response = _response(event)
    is_unfinished = response.get("type") == "message" and response.get("stop_reason", "") is None  # Anthropic's format
    return is_unfinished or bool(mapping(event, "call").get("error"))


def _response(event: Record) -> Record:
    """The provider's own response. Where Inspect sent several requests for one event, this is the last."""
    response = mapping(mapping(event, "call"), "response")
    return next(reversed(objects(response, "responses")), response)


class _Scope(NamedTuple):
    """Whether the events in a span belong to the agent, a sub-agent or a grader."""

    is_grading: bool = False
    subagent: str | None = None  # the id of the span in which a tool or a handoff runs an agent of its own


class Transcript:
    """The model calls, tool calls and messages of one sample, read from its events or else from its conversation."""

    def __init__(self, sample: Record, has_doubled_reasoning: bool) -> None:
        self.turns: list[Record] = []
        self.was_compacted = False
        self.has_lost_reply = bool(mapping(sample, "metadata").get(LOST_REPLIES))
        self.has_partial_usage = False
        self.disruption: str | None = None  # of the latest reply that had one
        self.ends_without_answer = False  # the last reply was disrupted, or is the text of a provider's error
        self.ends_with_call = False  # the last reply asked for a tool
        self._calls: list[Record] = []
        self._said = MessageRows(self._calls)
        self._has_prompts = False  # whether the events log what the agent's model was sent
        self._requested: dict[object, Record] = {}  # calls that a model asked for, and that no event has shown yet
        self._definitions: dict[str, Record] = {}
        self._sent: dict[str, Record] = {}
        self._scopes: dict[object, _Scope] = {}
        self._span_names: dict[str, object] = {}
        self._subagents: dict[str | None, str | None] = {None: None}
        self._names = UniqueNames()
        self._sample, self._has_doubled_reasoning = sample, has_doubled_reasoning
        self._events, self._attachments = objects(sample, "events"), mapping(sample, "attachments")
        if not self._events:  # logs written in 2024
            older = mapping(sample, "transcript")
            self._events, self._attachments = objects(older, "events"), mapping(older, "content")
        self._walk(self._events, _Scope())

    def calls_and_messages(self, may_be_bridged: bool) -> tuple[list[Record], list[Record]]:
        """An agent behind Inspect's bridge runs its own tools, so the results of its calls come from messages."""
        conversation = objects(self._sample, "messages")
        messages = self._with_unanswered(conversation) if self._has_prompts else self._said.rows
        if conversation and not self._has_prompts:
            messages = self._without_events(conversation)
        if not self._calls:
            for message in conversation:
                self._request_calls(message, turn=None)
        inspect_runs_tools = not may_be_bridged or any("is_error" in call for call in self._calls)
        if self._requested:
            for message in self._all_messages():
                if message.get("role") == "tool" and message.get("tool_call_id") in self._requested:
                    self._answer(self._requested.pop(message["tool_call_id"]), message, message.get("content"))
        # Where Inspect runs the tools, a call without a result was never run.
        was_run = ["is_error" in call or not inspect_runs_tools for call in self._calls]
        run_before = list(accumulate(was_run, initial=0))
        for message in messages:
            message["calls_before"] = run_before[min(message["calls_before"], len(was_run))]
        return list(compress(self._calls, was_run)), messages

    def _with_unanswered(self, conversation: list[Record]) -> list[Record]:
        """The messages of the events, and those at the end of the conversation that no model call was sent."""
        last, known = MessageRows(self._calls), {row["text"] for row in self._said.rows}
        last.add_prompt(self._resolved_content(after_last_reply(conversation)))
        return self._said.rows + [row for row in last.rows if row["text"] not in known]

    def _without_events(self, conversation: list[Record]) -> list[Record]:
        requested: list[Record] = []
        said = MessageRows(requested)
        for message in self._resolved_content(conversation):
            said.add_chat(message)
            requested += objects(message, "tool_calls")
        return said.rows

    def tools(self) -> list[Record]:
        """Return the tools' definitions, as they were sent if the log shows that. Some providers rewrite schemas."""
        definitions = self._definitions | {name: tool for name, tool in self._sent.items() if name in self._definitions}
        return [self._resolved(defined_tool(tool)) for tool in definitions.values()]

    def _walk(self, events: list[Record], outer: _Scope) -> None:
        scorer_steps = 0  # the open scoring steps, in logs written before Inspect had spans
        for event in events:
            kind = event.get("event")
            if kind == "span_begin":
                self._begin_span(event, self._scopes.get(event.get("parent_id"), outer))
            elif kind == "step" and event.get("type") == "scorer":
                scorer_steps += 1 if event.get("action") == "begin" else -1
            elif kind == "compaction":
                self.was_compacted = True
            elif kind in ("model", "tool", "subtask"):
                scope = _Scope(is_grading=True) if scorer_steps > 0 else self._scopes.get(event.get("span_id"), outer)
                if kind == "model":
                    self._add_model_call(event, scope)
                elif kind == "tool" and not scope.is_grading:
                    self._add_tool_call(event)
                if event.get("events"):  # older logs nest the events of a tool inside its own
                    inner = {"id": f"nested {len(self._scopes)}", "type": kind, "name": event.get("function")}
                    self._walk(objects(event, "events"), self._begin_span(inner, scope))

    def _begin_span(self, span: Record, parent: _Scope) -> _Scope:
        scope = parent
        if span.get("type") in ("scorer", "scorers"):
            scope = _Scope(is_grading=True)
        elif span.get("type") in _DELEGATING_SPANS and not parent.is_grading:
            scope, self._span_names[span["id"]] = _Scope(subagent=span["id"]), span.get("name")
        self._scopes[span["id"]] = scope
        return scope

    def _add_model_call(self, event: Record, scope: _Scope) -> None:
        output = mapping(event, "output")
        usage = mapping(output, "usage")
        role = "grader" if scope.is_grading else event.get("role")
        if role not in ("grader", "user"):
            role = "agent" if scope.subagent is None else "subagent"
            self._add_definitions(event)
        is_own = role in ("agent", "subagent")
        agent = self._subagent_name(scope.subagent) if role == "subagent" else None
        if is_own and (prompt := self._prompt(event)):
            self._has_prompts = True
            self._said.add_prompt(self._resolved_content(self._said.new_in(prompt, agent)), agent)
        if not usage and (event.get("error") or event.get("pending")):
            # A request that the provider accepted may have been billed, although its reply could not be read.
            self.has_lost_reply |= is_own and any(each.get("status") == 200 for each in objects(event, "request_ids"))
            return
        is_rejected = was_rejected(event)
        if role == "agent":
            completion = {"completion": self._resolved(output.get("completion"))}
            disruption = disruption_of_reply(event | {"output": output | completion})
            self.disruption, self.ends_without_answer = disruption or self.disruption, bool(disruption) or is_rejected
        if is_rejected:
            return
        turn = usage_counts(usage, self._has_doubled_reasoning)
        if event.get("call"):
            billing = billing_fields(mapping(_response(event), "usage"))
            turn |= {name: value for name, value in billing.items() if value}
        if was_broken_off(event):
            turn |= dict.fromkeys(("tokens", "output_tokens", "reasoning_tokens", "cost_usd"))
            self.has_partial_usage |= is_own
        turn["role"], turn["model"] = role, event.get("model")
        turn["agent"] = agent
        turn["replayed"] = event.get("cache") == "read" or None
        if turn["tokens"] is None:
            turn["cache_is_apart"] = True
        self.turns.append(turn)
        for choice in objects(output, "choices")[:1] if is_own else ():
            reply = mapping(choice, "message")
            self._said.add_reply(self._resolved_content([reply])[0], len(self.turns), agent)
            self._request_calls(reply, len(self.turns))
            if role == "agent":
                self.ends_with_call = bool(reply.get("tool_calls"))

    def _prompt(self, event: Record) -> list[Record]:
        """The messages that a model call was sent. Recent logs give them as ranges of a pool that the events share."""
        if not event.get("input_refs"):
            return objects(event, "input")
        pool = objects(mapping(self._sample, "events_data"), "messages")
        return [message for start, end in event["input_refs"] for message in pool[start:end]]

    def _resolved_content(self, messages: Iterable[Record]) -> list[Record]:
        return [message | {"content": self._resolved(message.get("content"))} for message in messages]

    def _subagent_name(self, span_id: str | None) -> str | None:
        if span_id is not None and span_id not in self._subagents:
            self._subagents[span_id] = self._names.new(self._span_names[span_id] or "subagent")
        return self._subagents[span_id]

    def _add_definitions(self, event: Record) -> None:
        for tool in objects(event, "tools"):
            self._definitions[tool["name"]] = tool
        sent = mapping(mapping(event, "call"), "request").get("tools") if event.get("call") else None
        for tool in sent if isinstance(sent, list) else ():
            if isinstance(tool, dict) and isinstance((row := defined_tool(tool))["input_schema"], dict):
                self._sent[row["tool"]] = tool

    def _request_calls(self, message: Record, turn: int | None) -> None:
        for call in objects(message, "tool_calls"):
            row = call_row(call.get("function"), self._resolved(call.get("arguments")), turn=turn)
            self._calls.append(row)
            self._requested[call.get("id")] = row

    def _add_tool_call(self, event: Record) -> None:
        row = self._requested.pop(event.get("id"), None)
        if row is None:
            self._calls.append(row := call_row(event.get("function"), self._resolved(event.get("arguments"))))
        self._answer(row, event, event.get("result"))
        row["duration_s"], row["truncated"] = event.get("working_time"), bool(event.get("truncated"))

    def _answer(self, row: Record, event: Record, result: Any) -> None:
        error, text = event.get("error"), text_of(self._resolved(result))
        if error and not text:
            text = error.get("message") if isinstance(error, dict) else error
        row["result"], row["is_error"] = text, bool(error) or reports_error(text)

    def _all_messages(self) -> list[Record]:
        """Return the final conversation and the inputs of the model calls, which keep what compaction removed."""
        pooled = objects(mapping(self._sample, "events_data"), "messages")
        inputs = [event for event in self._events if event.get("event") == "model"]
        return [*objects(self._sample, "messages"), *pooled, *(m for each in inputs for m in objects(each, "input"))]

    def _resolved(self, value: Any) -> Any:
        """Replace each reference to an attachment with its text."""
        if not self._attachments:
            return value
        if isinstance(value, str):
            match = _ATTACHMENT.fullmatch(value) if len(value) < _LONGEST_REFERENCE else None
            return self._attachments.get(match[1], value) if match else value
        if isinstance(value, dict):
            return {key: self._resolved(each) for key, each in value.items()}
        return [self._resolved(each) for each in value] if isinstance(value, list) else value


class Inspect(Format):
    """One epoch of one sample is a run."""

    name = "inspect"

    def recognises(self, file: File) -> bool:
        if file.suffix == "eval":
            return True
        spec = file.first.get("eval")
        return isinstance(spec, dict) and "task" in spec and ("plan" in file.first or "status" in file.first)

    def read(self, file: File) -> Iterator[Item]:
        if file.suffix != "eval":
            for log in file.records():
                yield from _Log(log, objects(log, "samples")).items(objects(log, "samples"))
            return
        with file.zip() as archive:
            header = next((name for name in ("header.json", "_journal/start.json") if name in archive.names), None)
            if header is None:
                raise DataError("it has neither header.json nor _journal/start.json, so it is not an Inspect log.")
            names = [name for name in archive.names if name.startswith("samples/") and name.endswith(".json")]
            samples = (_member(archive, name) for name in progress(names, "Reading", unit="samples"))
            yield from _Log(_member(archive, header), _summaries(archive)).items(samples)


def _member(archive: Zip, name: str) -> Any:
    try:
        return parse_json(archive.read(name))
    except DataError as error:
        raise DataError(f"{name}: {error}") from None


def _summaries(archive: Zip) -> Iterator[Record]:
    """Yield the samples' summaries, which hold the scores. An unfinished log has them only in its journal."""
    journal = [name for name in archive.names if name.startswith("_journal/summaries/")]
    for name in ["summaries.json"] if "summaries.json" in archive.names else journal:
        yield from _member(archive, name)


class _Log:
    """Converts a log's samples to runs, using the settings in the log's header."""

    def __init__(self, header: Record, summaries: Iterable[Record]) -> None:
        self._header, self._spec, self._headline = header, header["eval"], Headline(header)
        scores = {each.get(self._headline.name_among(each)) for each in map(scores_of, summaries)}
        self._has_verdicts = all(map(is_share, scores))
        # A stated accuracy shows that 1 is the best score. Otherwise, 1 could be the lowest score of a scale.
        self._may_be_a_scale = scores - {None} == {1} and self._headline.accuracy is None
        release = re.match(r"0\.3\.(\d+)", str(mapping(self._spec, "packages").get("inspect_ai")))
        model = str(self._spec.get("model"))
        self._has_doubled_reasoning = bool(
            release and int(release[1]) in _DOUBLED_REASONING_RELEASES and "anthropic" in model
        )
        settings = mapping(self._spec, "task_args") | mapping(self._spec, "metadata")
        self._own_columns = _OWN_COLUMNS if settings.get(OWN_MARK) else ()
        self._expected = count(mapping(header, "results"), "total_samples")
        self._shared = {
            "condition": settings.get("condition", settings.get("arm")),
            "suite": None if self._own_columns else self._spec["task"],
            "model": self._spec.get("model"),
            "provider": model.rpartition("/")[0].partition("/")[0] or None,
        }
        if self._has_verdicts and self._expected and not self._own_columns:
            self._shared |= stated_accuracy(self._headline.accuracy, 1, self._expected)

    def items(self, samples: Iterable[Record]) -> Iterator[Item]:
        seen = invalidated = tokens = 0
        has_retries = has_numbers = False
        for sample in samples:
            run = self._run(sample)
            in_calls = known_sum(turn["tokens"] for turn in run.turns if not turn.get("replayed"))
            seen, tokens = seen + 1, tokens + (self._total(mapping(sample, "model_usage")) or in_calls or 0)
            has_retries |= bool(sample.get("error_retries"))
            has_numbers |= any(type(each.get("value")) is int for each in mapping(sample, "scores").values())
            if sample.get("invalidation"):
                invalidated += 1
            else:
                yield run
        if invalidated:
            yield Note(f"left out {counted(invalidated, 'sample')} that the log marks as invalidated", warns=True)
        if not self._has_verdicts:
            yield Note("its scores are not between 0 and 1, so its runs have a score and no verdict")
        elif self._may_be_a_scale and has_numbers:
            yield Note(_ONLY_ONES, warns=True)
        if (status := self._header.get("status")) != "success":
            yield Note(f"the eval did not finish (status {status or 'started'})", warns=True)
        if self._expected not in (None, seen):
            yield Note(f"it holds {seen:,} of its {self._expected:,} samples", warns=True)
        stated = self._total(mapping(mapping(self._header, "stats"), "model_usage")) or 0
        if seen and stated > tokens:
            cause = ", because the samples leave out attempts that were retried" if has_retries else ""
            yield Note(f"its header counts {stated:,} tokens and its samples {tokens:,}{cause}", warns=not has_retries)

    def _total(self, by_model: Record) -> int | None:
        total: int | None = known_sum(self._counts(usage)["tokens"] for usage in by_model.values())
        return total

    def _counts(self, usage: Record) -> Record:
        return usage_counts(usage, self._has_doubled_reasoning)

    def _run(self, sample: Record) -> Run:
        transcript, scores = Transcript(sample, self._has_doubled_reasoning), scores_of(sample)
        calls, messages = transcript.calls_and_messages(may_be_bridged=not self._own_columns)
        headline = self._headline.name_among(scores)
        graded = mapping(mapping(sample, "scores"), headline)
        answer = _final_response(mapping(sample, "output"))
        if self._has_verdicts and scores.get(headline) and _is_for_apology(graded, answer):
            scores[headline] = 0.0
        score, error = scores.get(headline), sample.get("error") or _grader_failure(graded)
        limit, epoch = sample.get("limit"), sample.get("epoch", 1)
        made_id = f"{self._spec.get('task_id')}/{self._spec.get('run_id')}/{sample['id']}/{epoch}"
        fields = self._shared | self._spending(sample, transcript)
        fields |= {
            "run_id": sample.get("uuid") or made_id,
            "task": sample["id"],
            "repeat": epoch,
            "passed": score == 1 if score is not None and self._has_verdicts and is_share(score) else None,
            "score": score,
            "error": error_text(error) if error and score is None else None,
            "error_before_scoring": error_text(error) if error and score is not None else None,
            "limit": limit.get("type") if isinstance(limit, dict) else limit,
            "duration_s": sample.get("total_time"),
            "tool_calls": len(calls),
            "final_response": None if transcript.ends_without_answer or _was_stopped(sample, transcript) else answer,
            "recorded_at": sample.get("started_at") or self._spec.get("created"),
            "working_time_s": sample.get("working_time"),
        }
        if transcript.disruption and not fields["error"]:
            fields["disruption"] = transcript.disruption
        fields |= {f"score.{name}": value for name, value in scores.items()}
        for name, value in mapping(sample, "metadata").items():
            if isinstance(value, int | float) or (isinstance(value, str) and len(value) <= _LONGEST_LABEL):
                fields[name if name in self._own_columns else f"metadata.{name}"] = value
        record = sample | {"eval": self._spec}
        return Run(fields, record, calls, transcript.turns, transcript.tools(), has_unique_id=True, messages=messages)

    def _spending(self, sample: Record, transcript: Transcript) -> Record:
        """Return the sample's token counts and cost, without those of its graders and simulated users."""
        turns = transcript.turns
        own = [turn for turn in turns if turn["role"] in ("agent", "subagent")]
        if own and all(turn["replayed"] for turn in own):
            return {"replayed": True}
        others = [turn for turn in turns if turn["role"] in ("grader", "user") and not turn["replayed"]]
        fields: Record = {"replayed": False}
        if not turns and (grader := mapping(mapping(sample, "role_usage"), "grader")):
            others = [self._counts(grader)]
            fields["grader_tokens"] = others[0]["tokens"]
        totals = _difference([self._counts(usage) for usage in mapping(sample, "model_usage").values()], others)
        if transcript.has_lost_reply or transcript.has_partial_usage:
            totals, fields["has_missing_calls"] = dict.fromkeys(_SPENDING), transcript.has_lost_reply or None
        if transcript.was_compacted:  # the call that summarises the conversation has no event
            unlisted = _difference([totals], [turn for turn in own if not turn["replayed"]])
            if unlisted["tokens"]:
                turns.append(unlisted | {"role": "subagent", "agent": "compaction"})
        return fields | totals | ({"cache_is_apart": True} if totals["tokens"] is None else {})


def _difference(totals: list[Record], parts: list[Record]) -> Record:
    """Subtract the counts of the parts from those of the totals. A count that cannot be determined is None."""
    difference = {}
    for name in _SPENDING:
        total = totals[0][name] if len(totals) == 1 else known_sum([each[name] for each in totals])
        if total is not None and parts:
            values = [part[name] for part in parts]
            total -= known_sum(values) or 0
            total = None if total < 0 or (name == "cost_usd" and None in values) else total
        difference[name] = total
    return difference


def _is_for_apology(score: Record, answer: str | None) -> bool:
    """Whether the scorer judged Inspect's apology for a malformed call, and not, say, the state of a sandbox."""
    if _APOLOGY not in (answer or ""):
        return False
    judged = str(score.get("answer") or "").strip().casefold()
    return bool(judged) and judged in str(answer).casefold()


def _was_stopped(sample: Record, transcript: Transcript) -> bool:
    """Whether a limit or an error stopped the agent at work. The sample's output is then only its latest remark."""
    if not (sample.get("limit") or sample.get("error")):
        return False
    if not (conversation := objects(sample, "messages")):
        return transcript.ends_with_call
    return conversation[-1].get("role") != "assistant" or bool(conversation[-1].get("tool_calls"))


def _final_response(output: Record) -> str | None:
    choices = objects(output, "choices")
    content = choices[0]["message"]["content"] if choices else None
    return output.get("completion") or (text_of(content) if content else None) or None
