"""OpenTelemetry GenAI spans in OTLP JSON. A trace is a run, whose task and verdict the user names."""

import base64
import re
from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from webmcp_stats.dataset.spelling import as_text
from webmcp_stats.errors import DataError
from webmcp_stats.loading.files.file import File
from webmcp_stats.loading.files.protocol import Format, Item, Note, Run
from webmcp_stats.loading.logs.failures import disruption_of_exception, disruption_of_finish
from webmcp_stats.loading.logs.message_rows import MessageRows
from webmcp_stats.loading.logs.tool_rows import call_row, defined_tool, error_in, requested_call
from webmcp_stats.parsing.record_fields import Record, UniqueNames, count, error_text, mapping, objects
from webmcp_stats.parsing.response_values import parsed, reports_error
from webmcp_stats.schema import Disruption
from webmcp_stats.tokens.provider_usage import billing_fields, may_be_unread_count, unread_column

_LABELS = ("condition", "suite", "task", "repeat", "passed", "score")  # read from attributes of these very names
_YEAR_2001_NS = 10**18
_RESOURCES = ("resourceSpans", "resource_spans", "batches")
_SCOPES = ("scopeSpans", "scope_spans", "instrumentationLibrarySpans")
# The standard attribute, and then those of OpenInference and OpenLLMetry. Sentry has "gen_ai.chat" in `sentry.op`.
_KIND_ATTRIBUTES = ("gen_ai.operation.name", "openinference.span.kind", "traceloop.span.kind", "llm.request.type")
_KINDS = {
    **dict.fromkeys(["chat", "generate_content", "text_completion", "completion", "llm"], "model"),
    **dict.fromkeys(["invoke_agent", "agent"], "agent"),
    **dict.fromkeys(["execute_tool", "tool"], "tool"),
    **dict.fromkeys(["embeddings", "embedding"], "embedding"),
    **dict.fromkeys(["evaluator", "evaluate", "evaluation"], "grader"),
}
# Names for each count, the current one first. Aggregated and detail attributes only repeat these.
_USAGE = {
    "tokens": ("gen_ai.usage.total_tokens", "llm.usage.total_tokens", "llm.token_count.total"),
    "input_tokens": ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt"),
    "output_tokens": ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion"),
    "cache_read_tokens": (
        "gen_ai.usage.cache_read.input_tokens",
        "gen_ai.usage.cache_read_input_tokens",
        "gen_ai.usage.input_tokens.cached",  # Sentry
        "gen_ai.usage.cached_tokens",
        "llm.token_count.prompt_details.cache_read",
        "ai.usage.cachedInputTokens",
    ),
    "cache_write_tokens": (
        "gen_ai.usage.cache_creation.input_tokens",
        "gen_ai.usage.cache_write.input_tokens",
        "gen_ai.usage.cache_creation_input_tokens",
        "gen_ai.usage.input_tokens.cache_write",  # Sentry
        "ai.usage.inputTokenDetails.cacheWriteTokens",
        "llm.token_count.prompt_details.cache_write",
    ),
    "reasoning_tokens": (
        "gen_ai.usage.reasoning.output_tokens",
        "gen_ai.usage.reasoning_tokens",
        "gen_ai.usage.output_tokens.reasoning",  # Sentry
        "gen_ai.usage.experimental.reasoning_tokens",  # Google's ADK
        "llm.usage.reasoning_tokens",
        "llm.token_count.completion_details.reasoning",
        "ai.usage.reasoningTokens",
    ),
}
_USAGE_NAMES = frozenset(name for names in _USAGE.values() for name in names)
_USAGE_ATTRIBUTE = re.compile(r"(?:gen_ai\.usage|llm\.usage|llm\.token_count)\.(.+)")
_SERVICE_TIERS = ("openai.response.service_tier", "gen_ai.openai.response.service_tier")
_TOOL_NAMES = ("gen_ai.tool.name", "ai.toolCall.name")
_MODEL_NAMES = ("gen_ai.request.model", "gen_ai.response.model", "llm.model_name")
_ARGUMENTS = (
    "gen_ai.tool.call.arguments",
    "tool_arguments",
    "gen_ai.tool.input",
    "ai.toolCall.args",
    "traceloop.entity.input",
    "gcp.vertex.agent.tool_call_args",
    "input.value",
)
_RESULT = (
    "gen_ai.tool.call.result",
    "tool_response",
    "gen_ai.tool.output",
    "ai.toolCall.result",
    "traceloop.entity.output",
    "gcp.vertex.agent.tool_response",
    "output.value",
)
# OpenInference and OpenLLMetry write a list as numbered attributes. The groups are an item and a field of it.
_DEFINITION = re.compile(r"(llm\.tools\.\d+|llm\.request\.functions\.\d+)\.(?:tool\.)?(\w+)")
_REQUEST = re.compile(r"((?:llm\.output_messages|gen_ai\.completion)\.\d+\.(?:message\.)?tool_calls\.\d+)\..*?(\w+)")
_INPUT = re.compile(r"((?:llm\.input_messages|gen_ai\.prompt)\.\d+)\.(?:message\.)?(content|tool_call_id)")
_MESSAGE_FIELD = r"\.(?:message\.)?(role|content|contents\.\d+\.message_content\.text)"
_PROMPT = re.compile(rf"((?:llm\.input_messages|gen_ai\.prompt)\.\d+){_MESSAGE_FIELD}")
_REPLY = re.compile(rf"((?:llm\.output_messages|gen_ai\.completion)\.0){_MESSAGE_FIELD}")


# Parsing spans


@dataclass(eq=False)
class Span:
    """One span, with its attributes as plain values and its times in nanoseconds."""

    id: str
    parent_id: str
    name: str
    start: int
    end: int
    error: str | None
    attributes: Record
    resource: Record
    emitter: object  # the instrumentation that wrote it
    parent: "Span | None" = None
    children: list["Span"] = field(default_factory=list)

    def first(self, *names: str) -> Any:
        return _first_of(self.attributes, *names)

    @cached_property
    def kind(self) -> str:
        """One of "model", "agent", "tool", "embedding", "grader", "workflow" (any other GenAI span) and ""."""
        operation = self.first(*_KIND_ATTRIBUTES)
        if operation is None and str(self.first("sentry.op")).startswith("gen_ai."):
            operation = self.attributes["sentry.op"].removeprefix("gen_ai.")
        if operation is None:
            return "tool" if self.first(*_TOOL_NAMES) else ""
        return _KINDS.get(str(operation).lower(), "workflow")

    @cached_property
    def counts(self) -> Record:
        """Its token columns, or nothing if it has no usage."""
        if self.kind == "embedding" or self.first(*_USAGE["input_tokens"], *_USAGE["output_tokens"]) is None:
            return {}
        return {column: count(self.attributes, *names) for column, names in _USAGE.items()}

    @property
    def usage_details(self) -> Record:
        """The columns that affect its price, and the temporary columns for any counts that we do not read."""
        unread = _unread_attributes(tuple(self.attributes))
        tier = self.first(*_SERVICE_TIERS)
        billing = billing_fields({"input_tokens": 0, "service_tier": tier}) if tier else {}
        return billing | {unread_column(name): self.attributes[name] for name in unread}

    @property
    def agent_name(self) -> str:
        return str(self.first("gen_ai.agent.name", "agent.name", "traceloop.entity.name") or self.name)

    @property
    def seconds(self) -> float | None:
        return (self.end - self.start) / 1e9 if self.start and self.end else None

    def tree(self) -> list["Span"]:
        """This span and all below it, parents first."""
        spans = [self]
        for span in spans:
            spans += span.children
        return spans


@lru_cache(maxsize=256)
def _unread_attributes(names: tuple[str, ...]) -> list[str]:
    matches = filter(None, (_USAGE_ATTRIBUTE.fullmatch(name) for name in names if name not in _USAGE_NAMES))
    return [match[0] for match in matches if may_be_unread_count(match[1])]


def _first_of(attributes: Record, *names: str) -> Any:
    return next((attributes[name] for name in names if attributes.get(name) is not None), None)


def _traces_of(records: Iterable[Record]) -> dict[str, list[Span]]:
    """The root spans of each trace, in order of time."""
    traces: dict[str, dict[str, Span]] = defaultdict(dict)
    for record in records:
        for batch in (each for key in _RESOURCES for each in objects(record, key)):
            resource = _attributes(objects(mapping(batch, "resource"), "attributes"))
            for scope in (each for key in _SCOPES for each in objects(batch, key)):
                emitter = (mapping(scope, "scope") or mapping(scope, "instrumentationLibrary")).get("name")
                for written in objects(scope, "spans"):
                    fields = {key.replace("_", "").lower(): value for key, value in written.items()}
                    span = _span(fields, resource, emitter)
                    traces[_hex(fields["traceid"])][span.id] = span  # an exporter's retry sends a span twice
    return {trace_id: _linked(spans) for trace_id, spans in traces.items()}


def _span(fields: Record, resource: Record, emitter: object) -> Span:
    status = mapping(fields, "status")
    return Span(
        id=_hex(fields["spanid"]),
        parent_id=_hex(fields.get("parentspanid")),
        name=str(fields.get("name") or ""),
        start=int(fields.get("starttimeunixnano") or 0),
        end=int(fields.get("endtimeunixnano") or 0),
        error=error_text(status) if status.get("code") in (2, "STATUS_CODE_ERROR") else None,
        attributes=_attributes(objects(fields, "attributes")),
        resource=resource,
        emitter=emitter,
    )


def _linked(spans: dict[str, Span]) -> list[Span]:
    roots: list[Span] = []
    for span in sorted(spans.values(), key=lambda span: span.start):
        span.parent = spans.get(span.parent_id)
        (roots if span.parent is None else span.parent.children).append(span)
    if sum(len(root.tree()) for root in roots) < len(spans):
        raise DataError("some spans are their own ancestors. Export the trace again.")
    return roots


def _attributes(pairs: list[Record]) -> Record:
    return {pair["key"]: _value(mapping(pair, "value")) for pair in pairs}


def _value(wrapped: Record) -> Any:
    value: Any
    kind, value = next(iter(wrapped.items()), ("", None))
    if kind.startswith("int"):
        return int(value)
    if kind.startswith("array"):
        return [_value(each) for each in objects(value, "values")]
    return _attributes(objects(value, "values")) if kind.startswith("kvlist") else value


def _hex(identifier: str | None) -> str:
    """Generic protobuf dumps write ids in base64."""
    return base64.b64decode(identifier).hex() if identifier and identifier.endswith("=") else identifier or ""


# Making runs of traces


class OpenTelemetry(Format):
    """A trace is a run. If a span outside any workflow calls one agent several times, each of those calls is a run."""

    name = "otel"
    cache_is_apart = False

    def recognises(self, file: File) -> bool:
        first = file.first
        batches = first.get("batches")
        is_tempo = isinstance(batches, list) and any(isinstance(each, dict) and "resource" in each for each in batches)
        return "resourceSpans" in first or "resource_spans" in first or is_tempo

    def read(self, file: File) -> Iterator[Item]:
        traces = _traces_of(file.records())
        self._mark_cache_apart([span for roots in traces.values() for span in _spans_under(roots)])
        other_traces = outside = 0
        for trace_id, roots in traces.items():
            spans, agents = _spans_under(roots), _outermost_agents(roots)
            if not any(span.kind not in ("", "embedding") or span.counts for span in spans):
                other_traces += 1
            elif _are_separate_runs(agents):
                outside += len(_model_calls(spans)) - len(_model_calls(_spans_under(agents)))
                for agent in agents:
                    above = [roots[0], agent.parent] if agent.parent else []
                    yield from _run(f"{trace_id}/{agent.id}", agent.tree(), [agent], above, is_cut_off=False)
            else:
                # A span is exported after its children, so a trace that still has its root lost nothing at the end.
                is_cut_off = bool(file.damaged_lines) and any(root.parent_id for root in roots)
                yield from _run(trace_id, spans, agents if len(agents) == 1 else roots, [], is_cut_off)
        if other_traces:
            yield Note(f"{other_traces:,} of its traces have no GenAI spans, or only embeddings")
        if outside:
            yield Note(f"{outside:,} of its model calls lie outside every agent span, and are in no run", warns=True)

    def _mark_cache_apart(self, spans: list[Span]) -> None:
        """One call with more cache than input shows that its emitter leaves the cache out, for that model."""
        by_emitter = defaultdict(list)
        for span in spans:
            if span.counts:
                by_emitter[span.emitter, as_text(span.first(*_MODEL_NAMES))].append(span.counts)
        for calls in by_emitter.values():
            if self.cache_is_apart or any(map(_has_more_cache_than_input, calls)):
                for counts in calls:
                    counts.update(cache_is_apart=True, tokens=None)


class OpenTelemetryCacheApart(OpenTelemetry):
    """For emitters that leave the cache out of the input, where no span shows it and so the user has to say so."""

    name = "otel-cache-apart"
    cache_is_apart = True

    def recognises(self, file: File) -> bool:
        return file.root.hints.is_forced and super().recognises(file)


def _has_more_cache_than_input(counts: Record) -> bool:
    cache = (counts["cache_read_tokens"] or 0) + (counts["cache_write_tokens"] or 0)
    return counts["input_tokens"] is not None and cache > counts["input_tokens"]


def _spans_under(roots: list[Span]) -> list[Span]:
    return [span for root in roots for span in root.tree()]


def _outermost_agents(roots: list[Span]) -> list[Span]:
    agents, waiting = [], list(roots)
    for span in waiting:
        if span.kind == "agent":
            agents.append(span)
        elif span.kind != "grader":
            waiting += span.children
    return agents


def _are_separate_runs(agents: list[Span]) -> bool:
    """Different agents share a run, and so do calls of one agent within a workflow or any other GenAI span."""
    if len(agents) < 2 or len({agent.agent_name for agent in agents}) > 1:
        return False
    above = {agent.parent for agent in agents if agent.parent}
    while above and not any(span.kind for span in above):
        above = {span.parent for span in above if span.parent}
    return not above


def _model_calls(spans: list[Span]) -> list[Span]:
    """One span for each model call, in order of time, from spans that have parents before children.

    Agent spans and stacked instrumentation repeat the usage of the spans below them, and two
    instrumentations side by side give one response id to two spans at once.
    """
    metered = _innermost(spans, {span for span in spans if span.counts})
    accounted_for = set(metered)
    for span in spans:
        if span.parent in accounted_for:
            accounted_for.add(span)
    # A call that answered and logs no usage still counts, with unknown tokens.
    answered = {span for span in spans if span.kind == "model" and not span.error} - accounted_for
    calls: list[Span] = []
    by_response: dict[object, int] = {}
    for span in sorted(_innermost(spans, answered | set(metered)), key=lambda span: span.start):
        response_id = as_text(span.first("gen_ai.response.id"))
        place = by_response.get(response_id)
        if response_id and place is not None and _is_same_call(span, calls[place]):
            calls[place] = max(calls[place], span, key=lambda each: sum(map(bool, each.counts.values())))
        else:
            by_response[response_id] = len(calls)
            calls.append(span)
    return calls


def _is_same_call(span: Span, earlier: Span) -> bool:
    """A gateway may give every response one id, so two spans must also overlap in time and agree on the output."""
    outputs = {span.counts.get("output_tokens"), earlier.counts.get("output_tokens")} - {None, 0}
    inputs = {span.counts.get("input_tokens"), earlier.counts.get("input_tokens")} - {None, 0}
    # Two instrumentations can disagree on whether the input includes the cache, but each instruments a call once.
    is_same_prompt = len(inputs) < 2 or span.emitter != earlier.emitter
    return span.start < earlier.end and len(outputs) < 2 and is_same_prompt


def _innermost(spans: list[Span], chosen: set[Span]) -> list[Span]:
    """Those of the chosen spans that have no chosen span below them."""
    above: set[Span] = set()
    for span in reversed(spans):
        if span.parent and (span in chosen or span in above):
            above.add(span.parent)
    return [span for span in spans if span in chosen and span not in above]


class _Worker(NamedTuple):
    """Whose work a span is."""

    role: str
    context: Span | None = None  # the span of a sub-agent, or of a tool that calls a model itself


def _workers(spans: list[Span], model_calls: list[Span]) -> dict[Span, _Worker]:
    """The agents around the first model call are the main one. Any other agent, and any tool, is a sub-agent."""
    main_names, around = set(), model_calls[0] if model_calls else None
    while around:
        main_names.add(around.agent_name)
        around = around.parent
    workers: dict[Span, _Worker] = {}
    for span in spans:
        outer = _worker_above(span, workers)
        if span.kind == "grader" or outer.role == "grader":
            workers[span] = _Worker("grader")
        elif span.kind == "tool" or (span.kind == "agent" and span.agent_name not in main_names):
            workers[span] = _Worker("subagent", span)
        else:
            workers[span] = outer
    return workers


def _worker_above(span: Span, workers: dict[Span, _Worker]) -> _Worker:
    return workers[span.parent] if span.parent in workers else _Worker("agent")


def _turns(model_calls: list[Span], workers: dict[Span, _Worker]) -> list[Record]:
    unique, contexts = UniqueNames(), dict.fromkeys(workers[span].context for span in model_calls)
    names = {context: context and unique.new(context.agent_name or "subagent") for context in contexts}
    return [
        span.counts
        | span.usage_details
        | {
            "role": workers[span].role,
            "agent": names[workers[span].context],
            "model": span.first(*_MODEL_NAMES),
            "cost_usd": span.first("operation.cost", "gen_ai.usage.cost", "llm.cost.total"),
        }
        for span in model_calls
    ]


def _calls(spans: list[Span], model_calls: list[Span], workers: dict[Span, _Worker]) -> list[Record]:
    """A tool was called by the last model call that its agent began before it."""
    own = {turn: span for turn, span in enumerate(model_calls, 1) if workers[span].role != "grader"}
    turns_of: dict[_Worker, list[int]] = defaultdict(list)
    for turn, span in own.items():
        turns_of[workers[span]].append(turn)
    calls = []
    for span in _tool_spans(spans):
        turns = turns_of[_worker_above(span, workers)]
        earlier = bisect_right(turns, span.start, key=lambda turn: own[turn].start)
        calls.append(_call_of(span, turns[earlier - 1] if earlier else None))
    return calls or _calls_in_messages(own)


def _disruption(spans: list[Span], workers: dict[Span, _Worker]) -> str | None:
    """A failed model call matters only if it was the agent's last, since otherwise the agent recovered."""
    own = [span for span in spans if span.kind == "model" and workers[span].role == "agent"]
    if last := max(own, key=lambda span: span.end, default=None):
        if last.error:
            return disruption_of_exception(last.first("error.type")) or Disruption.PROVIDER_ERROR.value
        reasons = parsed(last.first("gen_ai.response.finish_reasons", "llm.finish_reason"))
        if ending := disruption_of_finish(reasons[0] if isinstance(reasons, list) and reasons else reasons):
            return ending
    return Disruption.GRADER_ERROR.value if any(span.kind == "grader" and span.error for span in spans) else None


def _run(run_id: str, spans: list[Span], heads: list[Span], above: list[Span], is_cut_off: bool) -> Iterator[Item]:
    """`heads` give the run's time and status. The spans in `above` give only their attributes."""
    model_calls = _model_calls(spans)
    workers = _workers(spans, model_calls)
    own = [span for span in spans if workers[span].role != "grader" and span.kind != "embedding"]
    turns, calls = _turns(model_calls, workers), _calls(own, model_calls, workers)
    messages = _messages(own, model_calls, workers, turns, calls)
    attributes = dict(heads[0].resource)
    for span in (*above, *reversed(spans), *heads):
        attributes |= {} if span.kind == "embedding" else span.attributes
    start, end = min(span.start for span in heads), max(span.end for span in heads)
    models = [turn["model"] for turn in turns if turn["role"] == "agent" and turn["model"]]
    fields = {name: attributes.get(name) for name in _LABELS} | {
        "run_id": run_id,
        "model": heads[0].first(*_MODEL_NAMES) or next(iter(models), _first_of(attributes, *_MODEL_NAMES)),
        "provider": _first_of(attributes, "gen_ai.provider.name", "gen_ai.system", "llm.provider"),
        "error": next((span.error for span in heads if span.error), None),
        "disruption": None if any(span.error for span in heads) else _disruption(spans, workers),
        "duration_s": (end - start) / 1e9 if start and end else None,
        "tool_calls": len(calls),
        "final_response": _final_response(heads[0], messages, calls, is_cut_off),
        "recorded_at": str(start) if start > _YEAR_2001_NS else None,
        "agent": _first_of(attributes, "gen_ai.agent.name", "agent.name"),
    }
    if is_cut_off and heads[0].kind != "agent":
        fields |= {"has_missing_calls": True, "tool_calls": None, "duration_s": None}
    # An agent's own total also covers calls whose spans were lost. Some emitters give only its last call there.
    if len(heads) == 1 and heads[0].kind == "agent" and (stated := heads[0].counts).get("output_tokens"):
        listed = sum(turn.get("output_tokens") or 0 for turn in turns if turn["role"] == "agent")
        if stated["output_tokens"] >= listed:
            fields |= stated
        else:
            text = f"an agent span counts {stated['output_tokens']:,} output tokens and its model calls {listed:,}"
            yield Note(f"{text}, so the calls are counted", warns=True)
    yield Run(fields, attributes, calls, turns, _defined_tools(own), has_unique_id=True, messages=messages)


# Messages, under the attribute names of each emitter


def _messages(
    spans: list[Span], model_calls: list[Span], workers: dict[Span, _Worker], turns: list[Record], calls: list[Record]
) -> list[Record]:
    """The new part of each model call's prompt, and its reply. A call that failed has only a prompt."""
    turn_of = {span: turn for turn, span in enumerate(model_calls, 1) if workers[span].role != "grader"}
    failed = [span for span in spans if span.kind == "model" and span.error and workers[span].role == "agent"]
    earlier_calls: list[Record] = []
    said, latest_turn, pending = MessageRows(earlier_calls), 0, deque(calls)
    previous: tuple[Span, Record] | None = None
    for span in sorted(dict.fromkeys([*turn_of, *failed]), key=lambda span: span.start):
        turn, (prompt, reply) = turn_of.get(span), _exchange(span)
        # Two instrumentations side by side each record the call, and without a usage nothing else shows that.
        if previous and span.emitter != previous[0].emitter and span.end <= previous[0].end and reply == previous[1]:
            latest_turn = turn or latest_turn
            continue
        previous = span, reply
        while pending and (pending[0]["turn"] or 0) <= latest_turn:
            earlier_calls.append(pending.popleft())
        agent = turns[turn - 1]["agent"] if turn else None
        said.add_prompt([{"role": "system", "content": parsed(_around(span, "gen_ai.system_instructions"))}], agent)
        said.add_prompt(prompt, agent)
        if turn:
            said.add_reply(reply, turn, agent)
            latest_turn = turn
    return said.rows


def _around(span: Span, *names: str) -> Any:
    """An attribute of a model call. With stacked instrumentation, the text may be on a span that wraps the call."""
    while (value := span.first(*names)) is None and span.parent and span.parent.kind not in ("agent", "tool"):
        if len(span.parent.children) > 1:
            break
        span = span.parent
    return value


def _exchange(span: Span) -> tuple[list[Record], Record]:
    """The messages that a model call was sent, and its reply."""
    prompt = _objects(_around(span, "gen_ai.input.messages", "gen_ai.request.messages", "ai.prompt.messages"))
    prompt = prompt or _numbered_messages(span, _PROMPT)
    replies = _objects(_around(span, "gen_ai.output.messages")) or _numbered_messages(span, _REPLY)
    if text := not replies and _around(span, "ai.response.text", "gen_ai.response.text"):
        replies = [{"content": text}]
    if not prompt and (request := _objects([_around(span, "gcp.vertex.agent.llm_request")])):  # Google's ADK
        prompt = [{"role": "system", "content": mapping(request[0], "config").get("system_instruction")}]
        prompt += _objects(request[0].get("contents"))
        responses = _objects([_around(span, "gcp.vertex.agent.llm_response")])
        replies = _objects([response.get("content") for response in responses])
    return prompt, next(iter(replies), {})


def _numbered_messages(span: Span, pattern: re.Pattern[str]) -> list[Record]:
    """An emitter may write a message's list of parts as JSON text, or each part as an attribute."""
    messages = []
    for item in _numbered(span, pattern):
        texts = [value for name, value in item.items() if name != "role"]
        parts = _objects(texts[0]) if len(texts) == 1 and str(texts[0]).startswith("[") else []
        messages.append({"role": item.get("role"), "content": parts if parts and "type" in parts[0] else texts})
    return messages


def _final_response(head: Span, messages: list[Record], calls: list[Record], is_cut_off: bool) -> str | None:
    """The result that the outermost span states, or else the agent's last message if the run ended with it."""
    stated = as_text(head.first("final_result", "output.value"))
    # An `output.value` in JSON is often a framework's whole state, or a provider's whole response.
    if stated is not None and ("final_result" in head.attributes or isinstance(parsed(stated), str | int | float)):
        return stated
    last = next((message for message in reversed(messages) if message["agent"] is None), {})
    if head.error or is_cut_off:
        return None
    if last.get("role") == "agent" and last["calls_before"] == len(calls):
        return str(last["text"])
    return None if last and head.kind == "model" else stated


# Tool calls and definitions, under the attribute names of each emitter


def _tool_spans(spans: list[Span]) -> list[Span]:
    """One span for each call, in order of time. Stacked instrumentation wraps a call in a second span."""
    calls = [span for span in spans if span.kind == "tool"]
    own = [span for span in calls if not (span.parent and _tool_name(span.parent) == _tool_name(span) is not None)]
    return sorted(own, key=lambda span: span.start)


def _call_of(span: Span, turn: int | None) -> Record:
    result = span.first(*_RESULT)
    row = call_row(_tool_name(span) or span.name, span.first(*_ARGUMENTS), result, turn=turn)
    return row | {"is_error": span.error is not None or reports_error(result), "duration_s": span.seconds}


def _tool_name(span: Span) -> Any:
    return span.first(*_TOOL_NAMES, "tool.name", "traceloop.entity.name") if span.kind == "tool" else None


def _calls_in_messages(model_calls: dict[int, Span]) -> list[Record]:
    """The calls that the models asked for, by turn, with the results that later model calls were sent."""
    calls: list[Record] = []
    waiting: dict[object, Record] = {}
    for turn, span in model_calls.items():
        # A prompt holds all earlier results, and a provider may use an id again, so the latest result is the answer.
        for call_id, result in reversed(list(_results(span))) if waiting else ():
            if call_id in waiting:
                waiting.pop(call_id).update(result=result, is_error=error_in(result))
        for request in _requests(span):
            if call := requested_call(request):
                calls.append(call | {"turn": turn})
                waiting[request.get("id")] = calls[-1]
    return calls


def _requests(span: Span) -> list[Record]:
    numbered = [item | {"type": "tool_call"} for item in _numbered(span, _REQUEST)]
    return list(_parts(span, "gen_ai.output.messages")) or numbered


def _results(span: Span) -> Iterator[tuple[Any, Any]]:
    for part in _parts(span, "gen_ai.input.messages"):
        if part.get("type") == "tool_call_response":
            yield part.get("id"), _first_of(part, "response", "result")
    for message in _numbered(span, _INPUT):
        if "tool_call_id" in message:
            yield message["tool_call_id"], message.get("content")


def _defined_tools(spans: list[Span]) -> list[Record]:
    tools: dict[object, Record] = {}
    for span in spans:
        definitions = _objects(
            span.first("gen_ai.tool.definitions", "gen_ai.request.available_tools", "ai.prompt.tools")
        )
        for item in _numbered(span, _DEFINITION) if span.counts or span.kind == "model" else ():
            definitions += _objects([item["json_schema"]]) if "json_schema" in item else [item]
        tools |= {tool["tool"]: tool for tool in map(defined_tool, definitions)}
    return list(tools.values())


def _parts(span: Span, attribute: str) -> Iterator[Record]:
    for message in _objects(span.first(attribute)):
        yield from _objects(message.get("parts"))


def _objects(listed: Any) -> list[Record]:
    """The objects in a list, where either may be JSON text. Exporters cut long texts short, which leaves none."""
    items = parsed(listed)
    return [item for item in map(parsed, items) if isinstance(item, dict)] if isinstance(items, list) else []


def _numbered(span: Span, pattern: re.Pattern[str]) -> Iterable[Record]:
    items: dict[str, Record] = defaultdict(dict)
    for name, value in span.attributes.items():
        if match := pattern.fullmatch(name):
            items[match[1]][match[2]] = value
    return items.values()
