"""Set up a model of Inspect's so that each call sends exactly one request, with the tools as they were defined."""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from inspect_ai.model import GenerateConfig, Model, get_model
from inspect_ai.tool import ToolDef
from rich.text import Text

from webmcp_stats.errors import OptionError
from webmcp_stats.experiment.experiment_design import RunKeys
from webmcp_stats.experiment.provider_errors import raise_error_body

# Inspect has no options for the further requests that it sends within one call, which our budget would not see.
# Each entry takes a name's value in the provider's module, and returns its replacement.
_WITHOUT_FURTHER_REQUESTS: dict[str, Callable[[Any], Any]] = {
    "MAX_TOOL_CALLING_ATTEMPTS": lambda _: 1,  # after Gemini's MALFORMED_FUNCTION_CALL
    "_continuation_token": lambda _: lambda *_: None,  # after Gemini's CONTINUATION
    "message_stop_reason": lambda original: lambda reply: (original(reply)[0], False),  # after Anthropic's pause_turn
}


@contextmanager
def configured_model(name: str, keys: RunKeys) -> Iterator[Model]:
    """The model for an experiment. Inspect's own behaviour is restored on leaving."""
    config = GenerateConfig(
        max_tokens=keys.max_reply_tokens,
        max_retries=0,
        cache_prompt=keys.cache,
        internal_tools=False,  # otherwise a tool that resembles one of the provider's own is replaced with it
        reasoning_summary="none",  # otherwise Inspect sends OpenAI an uncapped request to see if summaries work
    )
    try:
        model = get_model(name, config=config, memoize=False)
    except Exception as error:  # each provider has its own errors for a missing key, package or model
        text = Text.from_markup(str(getattr(error, "message", error))).plain.strip()
        reason = " ".join(re.sub(r"(?<=\w)\n\n", ". ", text).split())  # Inspect's headings have no full stop
        raise OptionError(f"The model {name!r} cannot be used. {reason.removeprefix('ERROR: ')}") from None
    api: Any = model.api
    if hasattr(api, "strict_tools"):
        api.strict_tools = False  # strict mode changes the definitions, and rules out optional parameters
    client: Any = getattr(api, "client", None)
    if hasattr(client, "max_retries"):
        client.max_retries = 0
    if hooks := getattr(getattr(client, "_client", None), "event_hooks", None):
        hooks["response"].append(_check_httpx_response)
    if name.startswith("google/"):
        api.model_client = _with_checked_responses(api.model_client)
    provider = vars(sys.modules[type(api).__module__])
    before = {key: provider[key] for key in provider.keys() & _WITHOUT_FURTHER_REQUESTS}
    provider.update({key: _WITHOUT_FURTHER_REQUESTS[key](value) for key, value in before.items()})
    try:
        yield model
    finally:
        provider.update(before)


async def _check_httpx_response(response: Any) -> None:
    if response.status_code == 200 and "json" in response.headers.get("content-type", ""):
        raise_error_body(await response.aread())


def _with_checked_responses(make_client: Callable[[Any], Any]) -> Callable[..., Any]:
    """Google's library gets a new client for each call, and sends with aiohttp, whose hook is `raise_for_status`."""

    async def check(response: Any) -> None:
        if response.status == 200 and "json" in response.content_type:
            raise_error_body(await response.read())

    def make_checked_client(http_options: Any = None) -> Any:
        if http_options is not None:
            http_options.async_client_args = (http_options.async_client_args or {}) | {"raise_for_status": check}
        return make_client(http_options)

    return make_checked_client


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
