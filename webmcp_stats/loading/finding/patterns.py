"""Paths with wildcards and named parts, such as "results/{condition}/{model}/*.json"."""

import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path

from webmcp_stats.dataset.named_parts import NAMED_PART
from webmcp_stats.errors import DataError, OptionError
from webmcp_stats.loading.files.field_names import ours
from webmcp_stats.loading.own_files.notation import key_as_label

_TOKEN = re.compile(r"\{\w+(?::[^{}/]+)?\}|\*\*(?:/|$)|\*|\?|\[!?[^]]+\]|.", re.DOTALL)


def split_pattern(path: Path) -> tuple[Path, str]:
    """The part of a path that exists as it is written, and the pattern below it, which may be empty."""
    if not os.path.lexists(path):
        for depth, part in enumerate(path.parts):
            is_pattern = re.search(r"[*?[]", part) or NAMED_PART.search(part)
            if Path(*path.parts[:depth]).is_file() or (is_pattern and not Path(*path.parts[: depth + 1]).exists()):
                return Path(*path.parts[:depth]), "/".join(path.parts[depth:])
    return path, ""


def matches(folder: str, pattern: str) -> Iterator[tuple[tuple[str, ...], dict[str, str]]]:
    """The steps to each file or folder that matches, with the values of its named parts."""
    wildcards = NAMED_PART.sub("?*", pattern).replace("/", os.sep)
    if NAMED_PART.fullmatch(pattern.rpartition("/")[2]):
        wildcards += os.sep  # a last part with no ending is a folder's name
    shortest, longest = (re.compile(as_regex(pattern, repeat)) for repeat in ("+?", "+"))
    found = glob.glob(wildcards, root_dir=folder, recursive=True)  # noqa: PTH207 (Path.glob takes hidden files too)
    for steps in sorted({tuple(match.rstrip(os.sep).split(os.sep)) for match in found}):  # noqa: PTH206
        path = "/".join(steps)
        if not shortest.groups:
            yield steps, {}
        elif first := shortest.fullmatch(path):
            other = longest.fullmatch(path) or first
            if first.groups() != other.groups():
                raise DataError(
                    f"{path} matches {pattern} in two ways: {first.groupdict()} and {other.groupdict()}. "
                    "Separate the named parts by something that their values do not hold."
                )
            labels = {ours(name) or name: value for name, value in first.groupdict().items()}
            yield steps, {name: str(key_as_label(name, value)) for name, value in labels.items()}


def named_steps(pattern: str) -> list[int]:
    """The positions of the steps that have named parts and no wildcard, such as "round_{repeat}"."""
    steps = pattern.partition("**")[0].split("/")
    return [index for index, step in enumerate(steps) if NAMED_PART.search(step) and not set(step) & set("*?[")]


def as_regex(pattern: str, repeat: str) -> str:
    """Translate a pattern. `repeat` is "+?" for named parts that match as little as they can, and "+" for as much."""
    names, pieces = set(), []
    for token in _TOKEN.findall(pattern):
        if named := NAMED_PART.fullmatch(token):
            if named[1] == "source":
                raise OptionError("`source` always holds the file's path. Give that part of the path another name.")
            values = "|".join(map(re.escape, named[2].split("|"))) if named[2] else f"[^/]{repeat}"
            pieces.append(f"(?P={named[1]})" if named[1] in names else f"(?P<{named[1]}>{values})")
            names.add(named[1])
        elif token.startswith("**"):
            pieces.append("(?:[^/]+/)*" if token == "**/" else ".*")
        elif token == "*":
            pieces.append("[^/]*" if repeat == "+?" else "[^/]*?")
        elif len(token) > 1:
            members = re.escape(token[1:-1].removeprefix("!")).replace(r"\-", "-")
            pieces.append(f"[{'^' * token.startswith('[!')}{members}]")
        else:
            pieces.append("[^/]" if token == "?" else re.escape(token))
    return "".join(pieces).replace("/.*", "(?:/.*)?")
