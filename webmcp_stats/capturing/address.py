"""A page's URL, and the secrets in it that must stay out of files and messages."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple, Self
from urllib.parse import unquote, urlsplit

from webmcp_stats.dataset.secrets import REDACTED
from webmcp_stats.errors import OptionError

_USERINFO = re.compile(r"(?<=//).*@|^[^/]*@")
_SECRET_PARAMETER = re.compile(
    r"([?&#;](?:[^=&#?;]*(?:token|secret|passw|credential|signature|bypass|session|jwt|share)[^=&#?;]*"
    r"|[^=&#?;]*(?:key|auth|authorization)|sig|sid|code|pwd|pass)=)([^&#;]+)",
    re.IGNORECASE,
)
_SHORTEST_SECRET = 8  # redacting a shorter secret would also change ordinary text


class Address(NamedTuple):
    """A parsed URL. Only the browser gets `url`; files and messages use `shown`, which has no secrets."""

    url: str
    shown: str
    credentials: dict[str, str] | None
    secrets: tuple[str, ...]

    @classmethod
    def parse(cls, typed: str) -> Self:
        problem = f"{_redacted(_USERINFO.sub('', str(typed)))!r} is not a valid URL. Use the form https://host/path."
        try:
            parts = urlsplit(str(typed).strip())
            is_page = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_page = False
        if not is_page:
            raise OptionError(problem)
        parts_alone = parts._replace(netloc=parts.netloc.rpartition("@")[2], path=parts.path or "/")
        url = parts_alone.geturl()
        secrets = [match[2] for match in _SECRET_PARAMETER.finditer(url)]
        credentials = None
        if parts.username or parts.password:
            credentials = {
                "username": unquote(parts.username or ""),
                "password": unquote(parts.password or ""),
                "origin": origin_of(url),  # so that a redirect to another origin does not get them
            }
            secrets.append(parts.password or parts.username or "")
        return cls(url, _redacted(url), credentials, (*secrets, *map(unquote, secrets)))

    def scrub(self, value: Any) -> Any:
        """Redact this URL's secrets from a JSON value, since a page or an error may repeat them."""
        return _replaced(value, {self.url: self.shown} | _redactions(self.secrets))


def scrubbed(value: Any, secrets: Iterable[str]) -> Any:
    """Redact the secrets from every string in a JSON value."""
    return _replaced(value, _redactions(secrets))


def _redactions(secrets: Iterable[str]) -> dict[str, str]:
    longest_first = sorted(secrets, key=len, reverse=True)
    return {secret: REDACTED for secret in longest_first if len(secret) >= _SHORTEST_SECRET}


def _replaced(value: Any, replacements: dict[str, str]) -> Any:
    if isinstance(value, dict):
        return {key: _replaced(each, replacements) for key, each in value.items()}
    if isinstance(value, list):
        return [_replaced(each, replacements) for each in value]
    if isinstance(value, str):
        for old, new in replacements.items():
            value = value.replace(old, new)
    return value


def origin_of(url: str) -> str:
    """Return the scheme, host and port of a URL, written as a browser writes them."""
    parts = urlsplit(url)
    default_port = {"http": ":80", "https": ":443"}.get(parts.scheme, "")
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2].lower().removesuffix(default_port)}"


def _redacted(url: str) -> str:
    return _SECRET_PARAMETER.sub(rf"\g<1>{REDACTED}", url)
