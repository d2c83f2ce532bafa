"""Turn what the user gave into a list of files, in an order and under names that are the same everywhere."""

# Making a Path takes as long as reading a run file, so paths are text here.
# ruff: noqa: PTH110, PTH112, PTH113, PTH114, PTH118

import os
import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path, PurePath
from typing import Any, NamedTuple, TypeAlias
from urllib.parse import unquote

import pandas as pd

from webmcp_stats.dataset.atomic import recover
from webmcp_stats.dataset.store import MANIFEST, Store, is_store
from webmcp_stats.dataset.tables import Tables
from webmcp_stats.errors import DataError, OptionError
from webmcp_stats.loading.files.field_names import ours
from webmcp_stats.loading.files.file import File, Hints, Root, file_kind, sniffed_kind
from webmcp_stats.loading.files.places import GENERIC_NAMES
from webmcp_stats.loading.finding import archives, patterns
from webmcp_stats.loading.finding.builds import BUILD_MANIFEST, built_files
from webmcp_stats.loading.finding.sources import ERROR, PASSED_OVER, Source
from webmcp_stats.schema import TABLES

# What other programs leave in a folder, and the two files in which `run` keeps its own state.
_CLUTTER = re.compile(
    r"\.git|\.DS_Store|\.ipynb_checkpoints|__MACOSX|__pycache__|\._.*|~\$.*|\..*\.partial|\.lock|\.tokens-spent"
)
_PARTITION = re.compile(r"(?!source=)([^\W\d]\w*)=(.+)")
_Steps: TypeAlias = tuple[str, ...]


@dataclass
class InMemory:
    """A DataFrame, a Dataset or a store. Its `file` has no content, but says how it is to be labelled."""

    file: File
    data: Tables | pd.DataFrame

    @property
    def path(self) -> str:
        return self.file.path


Found: TypeAlias = File | InMemory | Source  # a Source is settled already, and will not be opened


class _Start(NamedTuple):
    """Where one source leads on this machine."""

    location: Path
    shown: PurePath  # differs from the location for a download, or through a link
    pattern: str = ""
    is_named: bool = True


def is_address(source: str) -> bool:
    """Whether a source is to be downloaded."""
    return source.lower().startswith(("http://", "https://", "doi:"))


def discover(source: object, hints: Hints, scratch: Callable[[], Path], destination: Path | None = None) -> list[Found]:
    """`scratch` gives a folder to unpack archives into. A `destination` inside a source is left out."""
    found: list[Found] = []
    by_name: dict[str | None, list[Any]] = {}
    for given_name, item in _flatten(source, None):
        by_name.setdefault(given_name, []).append(item)
    for given_name, items in by_name.items():
        root = Root("", hints, given_name)
        walker = _Walker(found, scratch, destination)
        in_memory = {id(item): item for item in items if isinstance(item, Tables | pd.DataFrame)}
        for number, data in enumerate(in_memory.values(), 1):
            name = type(data).__name__ + (f" {number}" if len(in_memory) > 1 else "")
            found.append(InMemory(File(_Folder(root).path(name), "", (), root), data))
        starts = dict.fromkeys(start for item in items if isinstance(item, str) for start in _starts(item))
        for start, label in zip(starts, _labels([start.shown for start in starts]), strict=True):
            walker.add_source(start, label, root)
    return _with_distinct_paths(found)


def _flatten(source: object, given_name: str | None) -> Iterator[tuple[str | None, object]]:
    if isinstance(source, str | os.PathLike):
        yield given_name, os.fspath(source)
    elif isinstance(source, Tables | pd.DataFrame):
        yield given_name, source
    elif isinstance(source, Mapping) and given_name is None:
        for name, each in source.items():
            yield from _flatten(each, str(name))
    elif isinstance(source, Iterable) and not isinstance(source, bytes | Mapping):
        for each in source:
            yield from _flatten(each, given_name)
    else:
        raise OptionError(
            f"Cannot load a {type(source).__name__}. Give a path, a glob, an address, a DataFrame, "
            "a list of these, or a dict of them by condition. Records in memory go through pd.json_normalize."
        )


def _starts(text: str) -> list[_Start]:
    if is_address(text):
        from webmcp_stats.loading.finding.downloads import download

        files = download(text)
        # Among the files of a record, as in a folder, some are no logs.
        return [_Start(path, PurePath(name), is_named=len(files) == 1) for name, path in files]
    if not text.strip():
        raise OptionError("The source is an empty path. Give a file or a folder; '.' is the current one.")
    path, pattern = patterns.split_pattern(Path(text).expanduser())
    if not os.path.lexists(path):
        recover(path.resolve())
    if not path.exists():
        raise DataError(f"{text} does not exist. Check the path: the current folder is {Path.cwd()}.")
    return [_Start(path.resolve(), PurePath(os.path.normpath(path.absolute())), pattern)]


def _labels(paths: list[PurePath]) -> list[_Steps]:
    """The last names of several sources' paths, as many as tell them apart. A lone source needs none."""
    if len(paths) == 1:
        return [()]
    parts = [tuple(map(_printable, path.parts[1:] if path.anchor else path.parts)) for path in paths]
    depth = 1
    while len({each[-depth:] for each in parts}) < len(set(parts)):
        depth += 1
    return [each[-depth:] for each in parts]


def _printable(name: str) -> str:
    """A file name as text, even if its bytes are not in the system's encoding."""
    return name if name.isascii() else name.encode(errors="surrogateescape").decode(errors="backslashreplace")


class _Folder(NamedTuple):
    """A folder: the steps that `sources` shows for it, those that may name a condition, and its named parts."""

    root: Root
    shown: _Steps = ()
    folders: _Steps = ()
    labels: Mapping[str, str] | None = None
    named_steps: _Steps = ()

    def inside(self, *names: str) -> "_Folder":
        return self._replace(shown=self.shown + names, folders=self.folders + names)

    def path(self, *names: str) -> str:
        steps = self.shown + names
        return "/".join(steps if self.root.given_name is None else (self.root.given_name, *steps))


class _Walker:
    """Lists the files under one name, each once, however many sources or links reach it."""

    def __init__(self, found: list[Found], scratch: Callable[[], Path], destination: Path | None) -> None:
        self._found, self._scratch = found, scratch
        self._files: dict[str, File] = {}
        self._visited = {str(destination)}

    def add_source(self, start: _Start, label: _Steps, root: Root) -> None:
        location, shown, pattern, is_named = start
        folder = shown.parent if location.is_file() else shown
        home = next((name for name in folder.parts[:0:-1] if name.lower() not in GENERIC_NAMES), folder.name)
        root = replace(root, home=_printable(home))
        if location.is_file():
            place, name = _Folder(root, label[:-1], label[:-1]), _printable(shown.name)
            kind = file_kind(name)
            kind = sniffed_kind(str(location)) if kind in (None, "text") and is_named else kind
            if kind == "archive":
                self._add_archive(location, place, name, bool(label), pattern)
            elif pattern:
                raise DataError(f"{shown / pattern} does not exist: {shown} is a file.")
            else:
                root.loaded.add(str(location))
                file = self._add_file(str(location), place, name)
                file.kind, file.is_named = kind, is_named
        elif not location.is_dir():
            raise DataError(f"{shown} is neither a file nor a folder. Save it to a file first.")
        elif is_store(location) and not pattern:
            file = File(_Folder(root).path(*(label or (shown.name,))), "", (), root)
            self._found.append(InMemory(file, Tables._over(Store(location))))
        else:
            self._add_folder(str(location), _Folder(root, label, label), pattern, shown)

    def _add_file(self, location: str, place: _Folder, name: str) -> File:
        if (file := self._files.get(location)) is None:
            file = File(place.path(name), location, place.folders, place.root, False, place.labels, place.named_steps)
            if file.kind == "parquet" and any(map(_PARTITION.fullmatch, file.folders)):
                _label_partition(file)
            self._files[location] = file
            self._found.append(file)
        return file

    def _pass_over(self, path: str, reason: str, status: str = PASSED_OVER) -> None:
        self._found.append(Source(path or ".", status, reason))

    def _add_folder(self, folder: str, place: _Folder, pattern: str, shown: PurePath) -> None:
        if not pattern:
            place.root.loaded.add(folder)
            self._walk(folder, place)
            return
        matches = list(patterns.matches(folder, pattern))
        if not matches:
            raise DataError(f"Nothing matches {shown / pattern}. Check the pattern.")
        positions = patterns.named_steps(pattern)
        # A pattern chooses files of an unknown ending if it names that ending, or if it matches nothing else.
        chooses_any_file = pattern[-1] not in "*}" or not any(
            file_kind(steps[-1]) or os.path.isdir(os.path.join(folder, *steps)) for steps, _ in matches
        )
        for parents, group in groupby(matches, lambda match: match[0][:-1]):
            parent, inside = os.path.realpath(os.path.join(folder, *parents)), place.inside(*map(_printable, parents))
            if os.path.exists(os.path.join(parent, MANIFEST)):
                continue  # a store's tables are not its runs
            for steps, labels in group:
                location, name = os.path.join(parent, steps[-1]), _printable(steps[-1])
                location = os.path.realpath(location) if os.path.islink(location) else location
                here = inside._replace(
                    labels={part: _printable(value) for part, value in labels.items()} or None,
                    named_steps=tuple(_printable(steps[index]) for index in positions),
                )
                place.root.loaded.add(location)
                if not os.path.isfile(location):
                    if os.path.isdir(location):
                        self._walk(location, here.inside(name))
                elif file_kind(name) == "archive":
                    self._add_archive(Path(location), here, name, is_one_of_many=True)
                elif location not in self._visited:
                    self._add_file(location, here, name).is_matched = chooses_any_file

    def _walk(self, folder: str, place: _Folder) -> None:
        if folder in self._visited:
            return
        self._visited.add(folder)
        try:
            with os.scandir(folder) as scan:
                children = {child.name: child for child in scan}
        except OSError as error:
            self._pass_over(place.path(), f"{error.strerror}.", ERROR)
            return
        if MANIFEST in children:
            self._pass_over(place.path(), "a store: load it by its own path")
            return
        if BUILD_MANIFEST in children and (built := built_files(Path(folder))):
            self._visited.update(str(Path(folder, name)) for name in (BUILD_MANIFEST, *built))
        for name in sorted(children):
            child = children[name]
            if child.path in self._visited or (name[0] in "._~" and _CLUTTER.fullmatch(name)):
                continue
            name, location = _printable(name), os.path.realpath(child.path) if child.is_symlink() else child.path
            if name[0] == "." or name in ("node_modules", "site-packages"):
                self._pass_over(place.path(name), "hidden: give its own path to read it")
            elif child.is_file():
                self._add_file(location, place, name)
            elif child.is_dir():
                self._walk(location, place.inside(name))
            elif file_kind(name) and not os.path.exists(location):
                self._pass_over(place.path(name), "it links to nothing. Correct the link, or remove it.", ERROR)
            else:
                self._pass_over(place.path(name), "not a regular file")

    def _add_archive(self, archive: Path, place: _Folder, name: str, is_one_of_many: bool, pattern: str = "") -> None:
        if str(archive) in self._visited:
            return
        self._visited.add(str(archive))
        file, folder = File(name, str(archive), (), place.root), Path(tempfile.mkdtemp(dir=self._scratch())).resolve()
        stamp = file.stamp()
        try:
            links = archives.unpack(archive, folder)
        except DataError as error:
            shutil.rmtree(folder)
            self._pass_over(place.path(name), str(error), ERROR)
            return
        root = replace(place.root, home=file.stem, archive=f"{folder}{os.sep}", stamp=stamp)
        place = place._replace(root=root)
        if is_one_of_many:
            place = place._replace(shown=(*place.shown, name), folders=(*place.folders, file.stem))
        for link in links:
            self._pass_over(place.path(link), "a link")
        # GitHub and Zenodo wrap everything in one folder, which is the source's own and no condition.
        tops = [path for path in folder.iterdir() if not _CLUTTER.fullmatch(path.name)]
        if len(tops) == 1 and tops[0].is_dir() and not pattern:
            folder, wrapper = tops[0], _printable(tops[0].name)
            root.home = root.home if wrapper.lower() in GENERIC_NAMES else wrapper
            place = place._replace(shown=(*place.shown, wrapper))
        if is_store(folder):  # read at once, since the folder will be deleted
            store = Store(folder)
            data = Tables._over({table: store.read(table) for table in TABLES})
            self._found.append(InMemory(File(_Folder(root).path(name), "", (), root), data))
        else:
            self._add_folder(str(folder), place, pattern, PurePath(name))


def _label_partition(file: File) -> None:
    """In a partitioned Parquet dataset, a folder named key=value fills a column, and all parts act as one file."""
    parts = [match for name in file.folders if (match := _PARTITION.fullmatch(name))]
    labels = {ours(part[1]) or part[1]: unquote(part[2]) for part in parts if part[2] != "__HIVE_DEFAULT_PARTITION__"}
    *folders, file.stem = [name for name in file.folders if not _PARTITION.fullmatch(name)] or [file.root.home]
    file.folders, file.labels = tuple(folders), labels | dict(file.labels or {})


def _with_distinct_paths(found: list[Found]) -> list[Found]:
    counts: Counter[str] = Counter()
    if len({item.path for item in found}) < len(found):
        for item in found:
            counts[item.path] += 1
            if counts[item.path] > 1:
                (item.file if isinstance(item, InMemory) else item).path = f"({counts[item.path]})/{item.path}"
    return found
