"""The one rule by which a file's path names its condition. It looks at that path and that file's labels alone."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

# These say what a folder or a file holds, and not which condition it is.
_CONTAINERS = frozenset({"run", "runs", "log", "logs", "result", "results", "output", "outputs"})
GENERIC_NAMES = _CONTAINERS | {"raw", "data", "metrics"}

_REPEAT = r"(?<![a-z])(?:run|trial|rep|repeat|attempt|seed)[-_ =]?\d+"
_NUMBERED = re.compile(r"(?:(?:iter|iteration|epoch)[-_ =]?)?0*(\d+)", re.IGNORECASE)
_TIMESTAMP = r"\d{4}-?\d\d-?\d\d[t_ -]+\d\d[-:_.]?\d\d(?:[-:_.]?\d\d)?(?:\.\d+)?(?:z|[-+]\d\d[-:]\d\d)?"
_RANDOM_ID = r"[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}|(?<=_)[\da-z]{22}$"  # a UUID, long or short
COPY_MARK = r" ?\(\d+\)$|[ _-]+[Cc]opy(?: \d+)?$"  # what browsers and file managers add to a second file's name
_SAYS_NOTHING = re.compile(rf"{_TIMESTAMP}|\d{{10,}}|{_RANDOM_ID}|{COPY_MARK}|{_REPEAT}|^\d{{1,6}}$")
TIME_OR_ID = re.compile(rf"{_TIMESTAMP}|\d{{10,}}|{_RANDOM_ID}", re.IGNORECASE)
MEANINGLESS_PARTS = re.compile(rf"{TIME_OR_ID.pattern}|{_REPEAT}", re.IGNORECASE)
_REPEAT_MARKS = re.compile(rf"{_REPEAT}|(?<![^/])\d{{1,6}}(?=\.[a-z]|/)|(?<=__)\d+(?=\.[a-z])", re.IGNORECASE)
_is_repeat = re.compile(_REPEAT, re.IGNORECASE).fullmatch


class Place(NamedTuple):
    """What a file's path says."""

    condition: str
    folders: str  # those that are part of the condition
    path: str  # down to the last of those. Files with one condition and different paths do not belong together.
    number: str = ""  # the file's name, if it is a bare number that was taken for a repeat's


def place_of(folders: tuple[str, ...], stem: str, is_one_run: bool, home: str, labels: Sequence[str]) -> Place:
    """The condition of a file that names none.

    `labels` are the values that all the file's runs share, with "#" before a repeat's number. `home` is the name
    of the source's own folder. The name of a file that is one run says which run, and not which condition.
    """
    if is_one_run and folders and stem.lower() in GENERIC_NAMES and _names_one_run(folders, labels):
        folders = folders[:-1]
    whole = "/".join(folders)
    in_path = tuple([label for label in labels if label.rpartition("/")[2].lstrip("#") in whole])
    place = _place_of_folders(folders, in_path, home)
    if is_one_run or (not place.folders and stem in labels):
        return place
    if _says_something(stem, labels) or not (place.folders or _is_repeat(place.condition)):
        return place._replace(condition=f"{place.folders}/{stem}".lstrip("/"))
    is_explained = stem in labels or f"#{stem}" in labels
    return place._replace(number=stem) if stem.isdecimal() and not is_explained else place


def _names_one_run(folders: tuple[str, ...], labels: Sequence[str]) -> bool:
    """Whether the last folder was made for one run, as in "old/find__x7k/result.json"."""
    words = re.split(r"__|\.", folders[-1])
    return not _says_something(folders[-1], labels) or (len(folders) > 1 and not set(labels).isdisjoint(words))


@lru_cache(maxsize=4096)
def _place_of_folders(folders: tuple[str, ...], labels: tuple[str, ...], home: str) -> Place:
    """A folder that is named for one of the runs' own labels, or that numbers a repeat, only sorts runs."""
    rest = list(folders)
    for label in labels:
        matches = [index for index, name in enumerate(rest) if _is_named_for(name, label)]
        if matches and (len(folders) > 1 or not label.startswith("#")):
            del rest[matches[-1]]
    path = [name for name in rest if not _is_repeat(name)]
    is_under_runs = path[-1:] == ["runs"]
    while path and path[-1].lower() in _CONTAINERS:
        path.pop()
    if not path:  # only the numbers of repeats are left to tell this folder from its neighbours
        return Place("/".join(filter(_is_repeat, rest)) or home, "", "/".join(rest))
    above = [] if is_under_runs else [name for name in path[:-1] if name.lower() not in GENERIC_NAMES]
    return Place("/".join((*above, path[-1])), "/".join((*above, path[-1])), "/".join(path))


def _is_named_for(folder: str, label: str) -> bool:
    """As "gpt-4o" is for "openai/gpt-4o", and "iteration_2" for the repeat 2."""
    if folder in (label, label.rpartition("/")[2], label.replace("/", "_"), label.replace("/", "__")):
        return True
    number = _NUMBERED.fullmatch(folder)
    return number is not None and f"#{number[1]}" == label


def _says_something(stem: str, labels: Iterable[str]) -> bool:
    """Whether a name has any word besides the runs' labels, a time, a repeat's number and generic words."""
    rest = _as_words(_SAYS_NOTHING.sub("", stem.lower()))
    for label in sorted((_as_words(label.rpartition("/")[2]) for label in labels), key=len, reverse=True):
        rest = rest.replace(label, " ", 1)
    words = _SAYS_NOTHING.sub("", rest.strip()).split()
    is_alone = words == [stem.lower()]
    return not (_CONTAINERS | {"data", "metrics"} if is_alone else GENERIC_NAMES | {"report"}).issuperset(words)


def _as_words(name: str) -> str:
    """With a space around each word, whichever separator was used."""
    return f" {' '.join(re.split(r'[-_. ]+', name.lower())).strip()} "


def without_repeat_numbers(path: str) -> str:
    """The same text for "old/seed1.csv" and "old/seed2.csv", whose names say that they are different repeats."""
    return _REPEAT_MARKS.sub("#", path)
