"""Call a model through Inspect, within the token budget, and tell the provider's failures from the model's replies.

The retries of Inspect and of the providers' libraries are turned off and made here instead, so that every request
has its own reservation in the budget and no wait is counted as the agent's time.
"""

import asyncio
import json
from collections import Counter
from time import monotonic
from typing import Any, NamedTuple

from inspect_ai.event import ModelEvent
from inspect_ai.log import transcript
from inspect_ai.model import ChatMessage, Model, ModelOutput, RetryDecision
from inspect_ai.tool import ToolDef

from webmcp_stats.experiment.budget import Budget, Reservation
from webmcp_stats.experiment.provider_errors import FailedRequest, ProviderError, message_in
from webmcp_stats.formats.inspect_log import disruption_of_reply, was_broken_off, was_rejected
from webmcp_stats.schema import Disruption

FILTERED_REQUEST = "The provider's content filter rejected the request"
_PROVIDER_PREAMBLE_TOKENS = 1000  # room for the hidden instructions on tool use that providers add
_MOST_RETRIES = {"rate_limit": 10, "transient": 5}
_FIRST_WAIT_S, _LONGEST_WAIT_S = 0.5, 60
_LONGEST_RETRY_AFTER_S = 600  # a longer wait means that a daily quota is used up


class Reply(NamedTuple):
    """A model's output, and what disrupted it, if anything did."""

    output: ModelOutput
    disruption: str | None
    is_paused: bool  # the provider wants the reply sent back, so that the model can continue it


class ModelCaller:
    """Makes the model calls of one run.

    `waited_s` is the time spent on anything but the requests that succeeded. `lost_replies` counts the failed
    requests that may have been billed.
    """

    def __init__(self, model: Model, budget: Budget, max_reply_tokens: int) -> None:
        self.waited_s = 0.0
        self.lost_replies = 0
        self._model, self._budget, self._max_reply_tokens = model, budget, max_reply_tokens

    async def reply(self, messages: list[ChatMessage], tools: list[ToolDef]) -> Reply:
        """Get the next reply, retrying after rate limits and temporary failures."""
        began = monotonic()
        try:
            reply = await self._with_retries(messages, tools)
        finally:
            self.waited_s += (elapsed := monotonic() - began)
        self.waited_s -= min(reply.output.time or elapsed, elapsed)
        return reply

    async def _with_retries(self, messages: list[ChatMessage], tools: list[ToolDef]) -> Reply:
        most = _most_input_tokens(messages, tools) + self._max_reply_tokens
        retries: Counter[str] = Counter()
        while True:
            async with self._budget.reserve(most) as reservation:
                try:
                    output = await self._model.generate(messages, tools)
                except Exception as raised:  # each provider's library has its own exceptions
                    failed = FailedRequest(raised, _last_call().get("response"))
                    decision = self._retry_decision(failed.error)
                    if failed.may_be_billed(decision):
                        self.lost_replies += 1
                    else:
                        reservation.tokens = 0
                else:
                    return _checked(output, reservation)
            if not decision.retry or retries[decision.kind] == _MOST_RETRIES[decision.kind]:
                raise ProviderError(failed.message)
            backoff_s = min(_FIRST_WAIT_S * 2 ** retries[decision.kind], _LONGEST_WAIT_S)
            retries[decision.kind] += 1
            await asyncio.sleep(max(decision.retry_after or 0, backoff_s))

    def _retry_decision(self, error: Exception) -> RetryDecision:
        """Use Inspect's rule for the provider, except where waiting would not help."""
        decision = self._model.api.should_retry(error)
        if not isinstance(decision, RetryDecision):
            decision = RetryDecision.transient() if decision else RetryDecision.no()
        is_out_of_credit = "insufficient_quota" in (getattr(error, "code", None), getattr(error, "type", None))
        is_wait_too_long = (decision.retry_after or 0) > _LONGEST_RETRY_AFTER_S
        return RetryDecision.no() if is_out_of_credit or is_wait_too_long else decision


def _most_input_tokens(messages: list[ChatMessage], tools: list[ToolDef]) -> int:
    """A token covers at least one byte, so the request's size in bytes bounds its tokens for any tokenizer."""
    definitions = [[tool.name, tool.description, tool.parameters.model_dump(exclude_none=True)] for tool in tools]
    texts = [json.dumps(definitions), *(message.model_dump_json(exclude_none=True) for message in messages)]
    return sum(len(text.encode()) for text in texts) + _PROVIDER_PREAMBLE_TOKENS


def _checked(output: ModelOutput, reservation: Reservation) -> Reply:
    """Settle the reservation, and raise if Inspect has presented a failure of the provider as a reply."""
    event = {"output": output.model_dump(), "call": _last_call()}
    disruption, is_rejected = disruption_of_reply(event), was_rejected(event)
    if output.usage and output.usage.total_tokens and not was_broken_off(event):
        reservation.tokens = output.usage.total_tokens
    elif is_rejected:
        reservation.tokens = 0
    response = event["call"].get("response") or {}
    said = message_in(response)
    if is_rejected and output.stop_reason == "content_filter":
        raise ProviderError(f"{FILTERED_REQUEST}: {said or output.completion}")
    if disruption == Disruption.PROVIDER_ERROR:
        raise ProviderError(f"The provider failed to complete its reply{f': {said}' if said else '.'}")
    return Reply(output, disruption, is_paused=response.get("stop_reason") == "pause_turn")


def _last_call() -> dict[str, Any]:
    """The provider's raw response to this run's latest request, as Inspect recorded it."""
    event = next((each for each in reversed(transcript().events) if isinstance(each, ModelEvent)), None)
    return {"response": event.call.response, "error": event.call.error} if event and event.call else {}
