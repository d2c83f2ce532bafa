"""Read a function's type hints, from which its command-line flags and its keys in study.toml are made."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

_ABSTRACT_TYPES: dict[Any, Any] = {list: Sequence, dict: Mapping}


@cache
def hinted_parameters(function: Callable[..., Any]) -> dict[str, tuple[inspect.Parameter, Any]]:
    """Each parameter with its type hint. Where there is no hint, the type of a simple default stands in for it."""
    hints = get_type_hints(function)
    return {
        name: (parameter, hints.get(name, _type_of(parameter.default)))
        for name, parameter in inspect.signature(function).parameters.items()
    }


def _type_of(default: Any) -> Any:
    return type(default) if isinstance(default, str | int | float) else Any


def alternatives_of(hint: Any) -> list[Any]:
    """The members of a union other than None, or else the hint itself."""
    is_union = get_origin(hint) in (Union, UnionType)
    return [each for each in get_args(hint) if each is not type(None)] if is_union else [hint]


def origin_of(hint: Any) -> Any:
    """Like `typing.get_origin`, but a list counts as a Sequence and a dict as a Mapping."""
    origin = get_origin(hint)
    return _ABSTRACT_TYPES.get(origin, origin)


def choices_of(hint: Any) -> list[Any]:
    """The allowed values if the hint is a Literal, or an optional Literal. Otherwise an empty list."""
    first, *others = alternatives_of(hint)
    return list(get_args(first)) if not others and origin_of(first) is Literal else []
