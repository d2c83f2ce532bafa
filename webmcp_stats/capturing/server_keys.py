"""How to reach an MCP server: by a command or by an address."""

import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

from webmcp_stats.capturing.address import Address
from webmcp_stats.errors import OptionError, check_choice

_FORMS = '{ command = ["python", "server.py"] } or { url = "http://localhost:8000/mcp" }'


@dataclass(frozen=True)
class ServerKeys:
    """The keys of a condition's `server`. A command starts in `cwd`, and inherits the variables that `env` names."""

    command: Sequence[str] = ()
    url: str | None = None
    env: Sequence[str] = ()
    cwd: str = "."

    def __post_init__(self) -> None:
        for key, example in (("command", '["python", "server.py"]'), ("env", '["GITHUB_TOKEN"]')):
            words = getattr(self, key)
            if not isinstance(words, list | tuple) or not all(isinstance(word, str) for word in words):
                raise OptionError(f"The server's `{key}` should be a list such as {example}.")
            if not all(word.isprintable() for word in words):  # an escape code could disguise the printed command
                raise OptionError(f"The server's `{key}` contains a line break or a control character. Remove it.")
        if not isinstance(self.cwd, str) or not self.cwd.isprintable():
            raise OptionError("The server's `cwd` should be a folder's path, in quotes.")
        if bool(self.command) == (self.url is not None):
            raise OptionError(f"A server needs either a command or a URL: {_FORMS}.")
        if self.url is not None:
            Address.parse(self.url)
            if self.env or self.cwd != ".":
                raise OptionError("`env` and `cwd` apply only to a server that is started by `command`. Remove them.")

    @classmethod
    def parse(cls, server: str | Mapping[str, Any]) -> Self:
        """Read a table of these keys, or a URL or a command as it is typed on the command line."""
        if isinstance(server, Mapping):
            for key in server:
                check_choice("key of `server`", key, [each.name for each in fields(cls)])
            return cls(**server)
        if not isinstance(server, str):
            raise OptionError(f"`server` should be a URL, a command, or a table such as {_FORMS}.")
        if server.strip().lower().startswith(("http://", "https://")):
            return cls(url=server)
        try:
            command = shlex.split(server.replace("\\", "\\\\") if os.name == "nt" else server)
        except ValueError as error:
            raise OptionError(f"The server's command cannot be read: {error}.") from None
        return cls(command=command)

    @property
    def secrets(self) -> list[str]:
        """The values to redact from files and messages."""
        return list(Address.parse(self.url).secrets) if self.url else [os.environ.get(name, "") for name in self.env]

    def environment(self) -> dict[str, str]:
        """The variables that `env` names, with their values."""
        if unset := [name for name in self.env if name not in os.environ]:
            raise OptionError(f"The server's `env` names {unset[0]}, which is not set. Set it, or remove the name.")
        return {name: os.environ[name] for name in self.env}
