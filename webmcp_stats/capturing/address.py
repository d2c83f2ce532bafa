"""A page's URL, and the secrets in it that must stay out of files and messages."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple, Self
from urllib.parse import unquote, urlsplit

from webmcp_stats.errors import OptionError

REDACTED = "[redacted]"
_USERINFO = re.compile(r"(?<=//).*@|^[^/]*@")
_SECRET_PARAMETER = re.compile(
    r"([?&#;](?:[^=&#?;]*(?:token|secret|passw|credential|signature|bypass|session|jwt|share)[^=&#?;]*"
    r"|[^=&#?;]*(?:key|auth|authorization)|sig|sid|code|pwd|pass)=)([^&#;]+)",
    re.IGNORECASE,
)
_SHORTEST_SECRET = 8  # a shorter one would match ordinary text


class Address(NamedTuple):
    """`url` is for the browser alone, and `shown` is for everything else."""

    url: str
    shown: str
    credentials: dict[str, str] | None
    secrets: tuple[str, ...]

    @classmethod
    def parse(cls, typed: str) -> Self:
        problem = f"{_redacted(_USERINFO.sub('', str(typed)))!r} is not a page's URL. Give one like https://host/path."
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
                "origin": origin_of(url),  # never offered to where a redirect leads
            }
            secrets.append(parts.password or parts.username or "")
        return cls(url, _redacted(url), credentials, (*secrets, *map(unquote, secrets)))

    def scrub(self, value: Any) -> Any:
        """A JSON value without this URL's secrets, which a page or an error may repeat."""
        return _replaced(value, {self.url: self.shown} | _redactions(self.secrets))


def scrubbed(value: Any, secrets: Iterable[str]) -> Any:
    """A JSON value with each of the secrets redacted."""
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
    """The scheme, host and port of a URL, as a browser writes them."""
    parts = urlsplit(url)
    default_port = {"http": ":80", "https": ":443"}.get(parts.scheme, "")
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2].lower().removesuffix(default_port)}"


def _redacted(url: str) -> str:
    return _SECRET_PARAMETER.sub(rf"\g<1>{REDACTED}", url)
