"""Explain a failed request in the provider's own words, and tell whether it may have been billed."""

import json
from collections.abc import Iterator
from typing import Any

from inspect_ai.model import RetryDecision
from tenacity import RetryError

_NEVER_CONNECTED = ("ConnectError", "ConnectTimeout", "ClientConnectorError")  # in httpx and aiohttp
_GATEWAY_TIMEOUTS = (408, 504, 524)  # the gateway stopped waiting, but the model may have carried on
_SIGNS_OF_A_REPLY = ("choices", "candidates", "usage", "status")


class ProviderError(Exception):
    """The provider gave no usable reply. The message quotes the provider's own."""


class FailedRequest:
    """What an exception from Inspect says about a request. `response` is the body that Inspect logged, if any."""

    def __init__(self, raised: Exception, response: Any) -> None:
        self.error = error = _original(raised)
        logged = response.get("error") if isinstance(response, dict) else None
        # Inspect replaces Google's error for a quota of zero with a RuntimeError, which has no status.
        logged_status = logged.get("code") if isinstance(logged, dict) and type(error) is RuntimeError else None
        statuses = (getattr(error, "status_code", None), getattr(error, "code", None), logged_status)
        self._status = next((each for each in statuses if type(each) is int), None)

    def may_be_billed(self, decision: RetryDecision) -> bool:
        """False only if the request was never sent, or was rejected before the model began its reply."""
        if any(type(cause).__name__ in _NEVER_CONNECTED for cause in _causes(self.error)):
            return False
        headers = getattr(getattr(self.error, "response", None), "headers", None) or {}
        if "event-stream" in headers.get("content-type", ""):  # Inspect gives an error in a stream an HTTP status
            return True
        if decision.retry and decision.kind == "rate_limit":  # some libraries report it without an HTTP status
            return False
        return self._status is None or self._status < 400 or self._status in _GATEWAY_TIMEOUTS

    @property
    def message(self) -> str:
        error = self.error
        if isinstance(error, ProviderError):
            return str(error)
        said = message_in(getattr(error, "body", None)) or getattr(error, "message", None)
        if self._status:
            return f"The provider answered with HTTP {self._status}: {said or error}"
        if said:
            return f"The request to the provider failed: {said}"
        if "'NoneType' object" in str(error):
            return "The provider's reply lacks a field that Inspect needs, such as `usage` or `choices`."
        return f"The provider's reply was missing or could not be read: {str(error) or type(error).__name__}"


def raise_error_body(content: bytes) -> None:
    """Gateways report failures with HTTP 200. The providers' libraries would read one as an empty reply."""
    try:
        body = json.loads(content)
    except ValueError:
        return
    if isinstance(body, dict) and body.get("error") and not any(map(body.get, _SIGNS_OF_A_REPLY)):
        raise ProviderError(f"The provider answered with an error: {message_in(body) or body['error']}")


def message_in(body: Any) -> str | None:
    """The text of the error in a response. Gateways put it at the top, or in the choice that failed."""
    if isinstance(body, list):
        return message_in(body[0]) if body else None
    if not isinstance(body, dict):
        return body if isinstance(body, str) else None
    if isinstance(body.get("message"), str):
        return str(body["message"])
    return message_in(body.get("error") or body.get("choices"))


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
