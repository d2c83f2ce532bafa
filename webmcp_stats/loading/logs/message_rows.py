"""Rows of `messages`, from the shapes in which providers and agent frameworks write a conversation."""

from collections.abc import Iterator, Sequence
from typing import Any

from webmcp_stats.dataset.spelling import as_text
from webmcp_stats.loading.logs.tool_rows import WaitingCalls, error_in, requested_call, result_fields
from webmcp_stats.parsing.record_fields import Record
from webmcp_stats.parsing.response_media import IMAGE_TYPES

# Our role for each of the providers'. A tool's message has none, because its text is the `result` of a call.
_ROLES = {
    **dict.fromkeys(["system", "developer"], "system"),
    **dict.fromkeys(["user", "human"], "user"),
    **dict.fromkeys(["assistant", "model", "agent", "ai"], "agent"),
    "tool-response": "environment",  # smolagents, for the output of the code that its agent wrote
}
_TEXT_TYPES = frozenset({"text", "input_text", "output_text", "summary_text", "reasoning_text", "refusal"})
_REASONING_TYPES = frozenset({"reasoning", "thinking"})
_MEDIA_TYPES = dict.fromkeys(IMAGE_TYPES, "[image]") | dict.fromkeys(["audio", "input_audio"], "[audio]")
_MEDIA_TYPES |= dict.fromkeys(["document", "file", "input_file", "blob"], "[file]")
_PART_LISTS = ("content", "parts", "tool_calls")


class MessageRows:
    """Collects the messages of one run.

    `calls` is the list to which the format appends the run's tool calls. Its length gives each message its place.
    """

    def __init__(self, calls: Sequence[Record] = ()) -> None:
        self.rows: list[Record] = []
        self._calls = calls
        self._system_prompts: set[tuple[str | None, str]] = set()
        self._unanswered: dict[str | None, set[str]] = {}  # what each agent was sent since its last reply
        self._has_replied: set[str | None] = set()

    def add(self, role: str, content: Any, turn: int | None = None, agent: str | None = None) -> None:
        """Add the text and the reasoning in a message's content, which is text or a list of parts."""
        for part_role, text in _texts(role, content):
            self._append(part_role, text, turn, agent)

    def add_chat(self, message: Record, turn: int | None = None, agent: str | None = None) -> None:
        """Add a provider's chat message, which names its own role."""
        role = role_of(message)
        if role == "agent":
            self.add("reasoning", message.get("reasoning_content") or message.get("reasoning"), turn, agent)
        if role:
            self.add(role, _content_of(message), turn if role == "agent" else None, agent)

    def new_in(self, prompt: Sequence[Record], agent: str | None = None) -> Sequence[Record]:
        """An agent's first prompt is new as a whole. A later prompt is new after the last reply that it quotes."""
        return after_last_reply(prompt) if agent in self._has_replied else prompt

    def add_prompt(self, prompt: Sequence[Record], agent: str | None = None) -> None:
        """Add what is new in the prompt of a model call, for a log that repeats the history in every prompt."""
        sent_before = self._unanswered.get(agent, set())  # a failed model call is retried with the same prompt
        sent = self._unanswered[agent] = set(sent_before)
        for message in self.new_in(prompt, agent):
            if role := role_of(message):
                for part_role, text in _texts(role, _content_of(message)):
                    if text not in sent_before and (role != "system" or (agent, text) not in self._system_prompts):
                        self._append(part_role, text, None, agent)
                    sent.add(text)

    def add_reply(self, message: Record, turn: int | None, agent: str | None = None) -> None:
        """Add a model's reply to the latest `add_prompt`."""
        self._has_replied.add(agent)
        self._unanswered.pop(agent, None)
        self.add_chat(message | {"role": "assistant"}, turn, agent)

    def _append(self, role: str, text: str, turn: int | None, agent: str | None) -> None:
        if role == "system":
            self._system_prompts.add((agent, text))
        self.rows.append({"role": role, "agent": agent, "text": text, "turn": turn, "calls_before": len(self._calls)})


def role_of(message: Record) -> str | None:
    role = message.get("role")
    return _ROLES.get(role.lower()) if isinstance(role, str) else None


def after_last_reply(messages: Sequence[Record]) -> Sequence[Record]:
    start = len(messages)
    while start and role_of(messages[start - 1]) != "agent":
        start -= 1
    return messages[start:]


def _content_of(message: Record) -> Any:
    return message.get("content") or message.get("parts")


def _texts(role: str, content: Any) -> list[tuple[str, str]]:
    """The role and the text of each message that a content makes. Neighbouring parts of one role are joined."""
    if isinstance(content, str):
        return [(role, content)] if content and not content.isspace() else []
    texts: list[tuple[str, str]] = []
    for part_role, text in _parts(role, content):
        if texts and texts[-1][0] == part_role:
            text = f"{texts.pop()[1]}\n{text}"
        texts.append((part_role, text))
    return texts


def _parts(role: str, content: Any) -> Iterator[tuple[str, str]]:
    """Tool calls, their results and encrypted reasoning are skipped. An image or a file leaves a placeholder."""
    for part in content if isinstance(content, list) else [content]:
        if not isinstance(part, dict):
            if (text := as_text(part)) and not text.isspace():
                yield role, text
            continue
        kind = str(part.get("type", "text"))  # Gemini's and Bedrock's parts have no type
        if kind in _REASONING_TYPES:
            # Inspect keeps encrypted reasoning in the field that otherwise holds the text.
            fields = ("summary",) if part.get("redacted") else (kind, "text", "content", "summary")
            yield from _parts("reasoning", next(filter(None, map(part.get, fields)), None))
        elif kind in _TEXT_TYPES or kind == "message":
            inner = part.get("text") or part.get("content") or part.get("refusal")
            yield from _parts("reasoning" if part.get("thought") else role, inner)
        elif kind in _MEDIA_TYPES:
            yield role, _MEDIA_TYPES[kind]


def read_chat(messages: Any) -> tuple[list[Record] | None, list[Record]]:
    """The rows of `calls` and of `messages` in a list of a provider's chat messages.

    The calls are None, for unknown, if the value is not such a list or holds no reply.
    """
    if not isinstance(messages, list) or not all(isinstance(each, dict) and "role" in each for each in messages):
        return None, []
    calls: list[Record] = []
    waiting, said = WaitingCalls(), MessageRows(calls)
    for position, message in enumerate(messages):
        said.add_chat(message)
        listed = [each for key in _PART_LISTS if isinstance(message.get(key), list) for each in message[key]]
        for part in (message, *(each for each in listed if isinstance(each, dict))):
            if call := requested_call(part):
                calls.append(call)
                waiting.add(part.get("id"), call, asked_by=position)
            elif answered := waiting.answered_by(part.get("tool_call_id") or part.get("tool_use_id")):
                answered.update(result_fields(part.get("content")))
                answered["is_error"] = bool(part.get("is_error")) or error_in(answered["result"])
    has_reply = any(message["role"] in ("assistant", "model") for message in messages)
    return calls if has_reply else None, said.rows
