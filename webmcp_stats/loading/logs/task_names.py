"""Name the tests of tools that give them no id, so that a test has the same name wherever it stands in a file."""

import hashlib
from collections import Counter
from collections.abc import Container, Iterable
from typing import NamedTuple

_LONGEST_LABEL = 80


class TaskContent(NamedTuple):
    """What a test consists of, as text. Its position in the file is no part of it, since a filter changes that."""

    title: str
    inputs: str
    checks: str


def task_names(tasks: Iterable[TaskContent], shared_titles: Container[str] = ()) -> dict[TaskContent, str]:
    """Name each test by its title, adding its inputs and then its checks where they are needed to tell tests apart.

    `shared_titles` are known to belong to several tests, although this file may hold only one of them.
    """
    distinct = list(dict.fromkeys(tasks))
    uses = Counter(task.title for task in distinct)
    names = {}
    for task in distinct:
        is_enough = task.title and uses[task.title] == 1 and task.title not in shared_titles
        pieces = [task.title] if is_enough else [task.title, short_label(task.inputs)]
        names[task] = ": ".join(filter(None, pieces)) or "test"
    uses = Counter(names.values())
    return {task: name if uses[name] == 1 else fingerprint(name, task) for task, name in names.items()}


def fingerprint(name: str, task: TaskContent) -> str:
    """A test's name followed by a hash of its content. It is used where two different tests share the name."""
    tag = _tag(repr(tuple(task)))
    return name if name.endswith(tag) else f"{name} {tag}"


def short_label(text: str) -> str:
    """The text on one line. A long text is cut, and ends in a hash of the whole so that different texts stay apart."""
    line = " ".join(text.split())
    return line if len(line) <= _LONGEST_LABEL else f"{line[: _LONGEST_LABEL - 13]}... {_tag(line)}"


def _tag(text: str) -> str:
    return "#" + hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]
