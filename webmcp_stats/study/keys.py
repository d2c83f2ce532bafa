"""Check a section of study.toml against the signature of the function that it calls, and locate any mistake."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

from webmcp_stats.errors import Error, OptionError, unknown
from webmcp_stats.type_hints import alternatives_of, choices_of, hinted_parameters, origin_of

_TOML_TYPES = {str: "text in quotes", bool: "true or false", int: "a whole number", float: "a number"}


@dataclass(frozen=True)
class TomlPlace:
    """A section of a file, such as ("tables", "main")."""

    path: Path
    text: str
    section: tuple[str, ...] = ()

    def within(self, name: str) -> "TomlPlace":
        return TomlPlace(self.path, self.text, (*self.section, name))

    def error(self, message: object, key: str | None = None) -> OptionError:
        return OptionError(f"{self._describe(key)}: {message}")

    @contextmanager
    def blamed(self, key: str | None = None) -> Iterator[None]:
        """Add this location to any of our errors that does not have one yet."""
        try:
            yield
        except Error as error:
            if str(error).startswith(str(self.path)):
                raise
            raise type(error)(f"{self._describe(key)}: {error}") from error

    def _describe(self, key: str | None) -> str:
        line, section = self._line(key), ".".join(self.section)
        return str(self.path) + (f", line {line}" if line else "") + (f", [{section}]" if section else "")

    def _line(self, key: str | None) -> int | None:
        """tomllib does not record line numbers, so search for the section's header and then for the key."""
        wanted, current, found = ".".join(self.section), "", None
        for number, line in enumerate(self.text.splitlines(), 1):
            if header := re.match(r"\s*\[+([^]]+)]+\s*(#|$)", line):
                current = re.sub(r"""[\s"']""", "", header[1])
                if key and f"{current}.".startswith(f"{wanted}.{key}.".lstrip(".")):
                    return number
                found = number if current == wanted else found
            elif key and current == wanted and re.match(rf"""\s*["']?{re.escape(key)}["']?\s*[=.]""", line):
                return number
        return found


def check_keys(
    section: Mapping[str, Any], place: TomlPlace, *targets: Callable[..., Any], supplied: Collection[str] = ()
) -> None:
    """Refuse unknown keys, wrong types and missing keys. The caller provides the `supplied` arguments itself."""
    parameters = {
        name: hinted for target in targets for name, hinted in hinted_parameters(target).items() if name not in supplied
    }
    for key, value in section.items():
        if key not in parameters:
            raise place.error(unknown("key", key, parameters), key)
        hint = parameters[key][1]
        if choices := choices_of(hint):
            if value not in choices:
                raise place.error(unknown(key, value, choices), key)
        elif not _fits(value, hint):
            raise place.error(f"`{key}` should be {_describe(hint)}, not {value!r}.", key)
    for name, (parameter, _) in parameters.items():
        if parameter.default is parameter.empty and name not in section:
            raise place.error(f"The key `{name}` is missing.")


def _fits(value: Any, hint: Any) -> bool:
    if len(alternatives := alternatives_of(hint)) > 1:
        return any(_fits(value, each) for each in alternatives)
    hint = alternatives[0]
    origin, arguments = origin_of(hint), get_args(hint)
    if origin is Literal:
        return value in arguments
    if origin is Mapping:
        return isinstance(value, dict) and all(_fits(each, arguments[1]) for each in value.values())
    if origin is Sequence:
        return isinstance(value, list) and all(_fits(each, arguments[0]) for each in value)
    if hint in _TOML_TYPES:
        return type(value) is hint or (hint is float and type(value) is int)
    return hint in (Any, object)


def _describe(hint: Any) -> str:
    if len(alternatives := alternatives_of(hint)) > 1:
        return " or ".join(dict.fromkeys(filter(None, map(_describe, alternatives))))
    hint = alternatives[0]
    origin, arguments = origin_of(hint), get_args(hint)
    if origin in (Mapping, Sequence):
        each = _describe(arguments[-1])
        container = "a table such as { name = ... }" if origin is Mapping else "a list"
        return f"{container} with {each} in each entry" if each else container
    return _TOML_TYPES.get(hint, "")
