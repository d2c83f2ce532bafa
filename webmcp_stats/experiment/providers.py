"""Call a model through Inspect, within the token budget, and tell the provider's failures from the model's replies.

The retries of Inspect and of the providers' libraries are turned off and made here instead, so that every request
has its own reservation in the budget and no wait is counted as the agent's time.
"""

import asyncio
import json
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from time import monotonic
from typing import Any, NamedTuple

from inspect_ai.event import ModelEvent
from inspect_ai.log import transcript
from inspect_ai.model import ChatMessage, GenerateConfig, Model, ModelOutput, RetryDecision, get_model
from inspect_ai.tool import ToolDef
from rich.text import Text
from tenacity import RetryError

from webmcp_stats.errors import OptionError
from webmcp_stats.experiment.budget import Budget, Reservation
from webmcp_stats.experiment.experiment_design import RunKeys
from webmcp_stats.formats.inspect_log import disruption_of_reply, was_rejected
from webmcp_stats.schema import Disruption

FILTERED_REQUEST = "The provider's content filter rejected the request"
_PROVIDER_PREAMBLE_TOKENS = 1000  # room for the hidden instructions on tool use that providers add
_MOST_RETRIES = {"rate_limit": 10, "transient": 5}
_FIRST_WAIT_S, _LONGEST_WAIT_S = 0.5, 60
_LONGEST_RETRY_AFTER_S = 600  # a longer wait means that a daily quota is used up
_NEVER_CONNECTED = ("ConnectError", "ConnectTimeout", "ClientConnectorError")  # in httpx and aiohttp


class ProviderError(Exception):
    """The provider gave no usable reply. The message quotes the provider's own."""


class Reply(NamedTuple):
    """A model's output, and what disrupted it, if anything did."""

    output: ModelOutput
    disruption: str | None


class ModelCaller:
    """Makes the model calls of one run. `waited_s` is the time spent on anything but the requests that succeeded."""

    def __init__(self, model: Model, budget: Budget, max_reply_tokens: int) -> None:
        self.waited_s = 0.0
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
                    error = _original(raised)
                    decision = self._retry_decision(error)
                    if _is_free(error) or (decision.retry and decision.kind == "rate_limit"):
                        reservation.tokens = 0
                else:
                    return _checked(output, reservation)
            if not decision.retry or retries[decision.kind] == _MOST_RETRIES[decision.kind]:
                raise ProviderError(_describe(error))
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


@contextmanager
def configured_model(name: str, keys: RunKeys) -> Iterator[Model]:
    """A model that sends exactly one request for each call, with the tools as they were defined."""
    config = GenerateConfig(
        max_tokens=keys.max_reply_tokens,
        max_retries=0,
        cache_prompt=keys.cache,
        reasoning_summary="none",  # otherwise Inspect sends OpenAI an uncapped request to see if summaries work
    )
    try:
        model = get_model(name, config=config, memoize=False)
    except Exception as error:  # each provider has its own errors for a missing key, package or model
        reason = " ".join(Text.from_markup(str(getattr(error, "message", error))).plain.split())
        raise OptionError(f"The model {name!r} cannot be used. {reason.removeprefix('ERROR: ')}") from None
    api: Any = model.api
    if hasattr(api, "strict_tools"):
        api.strict_tools = False  # strict mode changes the definitions, and rules out optional parameters
    client: Any = getattr(api, "client", None)
    if hasattr(client, "max_retries"):
        client.max_retries = 0
    if hooks := getattr(getattr(client, "_client", None), "event_hooks", None):
        hooks["response"].append(_raise_error_body)
    # Inspect has no option for how often it asks Gemini again after a malformed call.
    provider = vars(sys.modules[type(api).__module__])
    before = {key: provider[key] for key in provider.keys() & {"MAX_TOOL_CALLING_ATTEMPTS"}}
    provider.update(dict.fromkeys(before, 1))
    try:
        yield model
    finally:
        provider.update(before)


async def _raise_error_body(response: Any) -> None:
    """Gateways report failures with HTTP 200, which the libraries of OpenAI and Anthropic would read as a reply."""
    if response.status_code == 200 and "json" in response.headers.get("content-type", ""):
        with suppress(ValueError):
            body = json.loads(await response.aread())
            if isinstance(body, dict) and body.get("error") and not any(map(body.get, ("choices", "usage", "status"))):
                raise ProviderError(f"The provider answered with an error: {_message_in(body) or body['error']}")


def check_schemas(model: str, condition: str, tools: Sequence[ToolDef]) -> None:
    """Refuse an input schema for which the provider would reject every request."""
    if not model.startswith("anthropic/"):
        return  # for other providers, Inspect removes these keywords
    for tool in tools:
        if keywords := sorted({"anyOf", "oneOf", "allOf"} & set(tool.parameters.model_extra or ())):
            raise OptionError(
                f"{model} cannot be given the tool {tool.name!r}, because Anthropic rejects an input schema with "
                f"{keywords[0]} at its top level. Change the schema, or add the tool to `hide` under "
                f"[conditions.{condition}]."
            )


def _most_input_tokens(messages: list[ChatMessage], tools: list[ToolDef]) -> int:
    """A token covers at least one byte, so the request's size in bytes bounds its tokens for any tokenizer."""
    definitions = [[tool.name, tool.description, tool.parameters.model_dump(exclude_none=True)] for tool in tools]
    texts = [json.dumps(definitions), *(message.model_dump_json(exclude_none=True) for message in messages)]
    return sum(len(text.encode()) for text in texts) + _PROVIDER_PREAMBLE_TOKENS


def _checked(output: ModelOutput, reservation: Reservation) -> Reply:
    """Settle the reservation, and raise if Inspect has presented a failure of the provider as a reply."""
    event = {"output": output.model_dump(), "call": _last_call()}
    disruption, is_rejected = disruption_of_reply(event), was_rejected(event)
    if output.usage and output.usage.total_tokens:
        reservation.tokens = output.usage.total_tokens
    elif is_rejected:
        reservation.tokens = 0
    said = _message_in(event["call"].get("response"))
    if is_rejected and output.stop_reason == "content_filter":
        raise ProviderError(f"{FILTERED_REQUEST}: {said or output.completion}")
    if disruption == Disruption.PROVIDER_ERROR:
        raise ProviderError(f"The provider failed to complete its reply{f': {said}' if said else '.'}")
    return Reply(output, disruption)


def _is_free(error: Exception) -> bool:
    """Whether the request was rejected or never sent. After any other failure it may have been billed."""
    is_rejected = isinstance(error, ProviderError) or (_status(error) or 0) >= 400
    return is_rejected or any(type(cause).__name__ in _NEVER_CONNECTED for cause in _causes(error))


def _last_call() -> dict[str, Any]:
    """The provider's raw response to this run's latest request, as Inspect recorded it."""
    event = next((each for each in reversed(transcript().events) if isinstance(each, ModelEvent)), None)
    return {"response": event.call.response, "error": event.call.error} if event and event.call else {}


def _original(error: Exception) -> Exception:
    """The exception of the provider's library. Inspect's wrappers put the whole request before its message."""
    inner = error.last_attempt.exception() if isinstance(error, RetryError) else error
    inner = error.__cause__ if hasattr(error, "provider_message") else inner
    inner = next((cause for cause in _causes(inner) if isinstance(cause, ProviderError)), inner)
    return inner if isinstance(inner, Exception) else error


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def _status(error: Exception) -> int | None:
    return next((each for name in ("status_code", "code") if type(each := getattr(error, name, None)) is int), None)


def _describe(error: Exception) -> str:
    if isinstance(error, ProviderError):
        return str(error)
    said = _message_in(getattr(error, "body", None)) or getattr(error, "message", None)
    if status := _status(error):
        return f"The provider answered with HTTP {status}: {said or error}"
    if said:
        return f"The request to the provider failed: {said}"
    return f"The provider's reply was missing or could not be read: {str(error) or type(error).__name__}"


def _message_in(body: Any) -> str | None:
    """The text of the error in a response. Gateways put it at the top, or in the choice that failed."""
    if isinstance(body, list):
        return _message_in(body[0]) if body else None
    if not isinstance(body, dict):
        return body if isinstance(body, str) else None
    if isinstance(body.get("message"), str):
        return str(body["message"])
    return _message_in(body.get("error") or body.get("choices"))
