"""Put a build into its folder, touching no file that a build did not write."""

import hashlib
import os
import shutil
import tempfile
from pathlib import Path
from typing import TypeAlias

from filelock import FileLock

from webmcp_stats.dataset.atomic import replacing
from webmcp_stats.errors import DataError
from webmcp_stats.loading.finding.builds import BUILD_MANIFEST, built_files

Files: TypeAlias = dict[str, bytes]

_STAGING = ".webmcp-stats-staging"


def stale_files(folder: Path, files: Files) -> list[str]:
    differing = [name for name, content in files.items() if _content(folder / name) != content]
    return sorted([*differing, *_obsolete(folder, files)])


def publish(folder: Path, files: Files) -> list[str]:
    """Bring the folder up to date, and return the files that were stale. Builds of one folder take turns."""
    key = hashlib.sha256(os.fsencode(folder) + os.fsencode(Path.home())).hexdigest()[:24]
    try:
        with FileLock(Path(tempfile.gettempdir(), f"webmcp-stats-{key}.lock")):
            stale = stale_files(folder, files)
            if stale:
                _write(folder, files, unchanged=files.keys() - stale)
    except OSError as error:
        raise DataError(f"Cannot write the build to {folder}: {error.strerror}. Any earlier build is kept.") from error
    return stale


def _write(folder: Path, files: Files, unchanged: set[str]) -> None:
    if folder.exists() and not folder.is_dir():
        raise DataError(f"{folder} is a file. Give a folder for the build.")
    ours = {*built_files(folder), BUILD_MANIFEST} if built_files(folder) else set()
    for name, content in files.items():
        path = folder / name
        if (os.path.lexists(path) and name not in ours and _content(path) != content) or path.is_dir():
            raise DataError(f"{path} was not written by a build, so it is not replaced. Move it, or build elsewhere.")
    obsolete = _obsolete(folder, files)
    if _can_be_swapped(folder, {*files, *obsolete}):
        with replacing(folder) as staged:
            linked = {name for name in unchanged if _link(folder / name, staged / name)}
            _stage(staged, {name: content for name, content in files.items() if name not in linked})
    else:
        _replace_one_by_one(folder, {name: files[name] for name in files if name not in unchanged}, obsolete)


def _link(existing: Path, staged: Path) -> bool:
    """Carry an unchanged file into the new folder as the same file, if the disk has hard links."""
    try:
        staged.parent.mkdir(parents=True, exist_ok=True)
        os.link(existing, staged)
    except OSError:
        return False
    return True


def _can_be_swapped(folder: Path, replaceable: set[str]) -> bool:
    """Swapping the whole folder is a single step, but fits only one that holds nothing else and is not in use."""
    if not folder.exists():
        return True
    if Path.cwd().is_relative_to(folder) or os.path.ismount(folder) or not os.access(folder.parent, os.W_OK):
        return False
    replaceable = replaceable | {name.partition("/")[0] for name in replaceable}
    return all(
        path.relative_to(folder).as_posix() in replaceable and not path.is_symlink() for path in folder.rglob("*")
    )


def _replace_one_by_one(folder: Path, files: Files, obsolete: list[str]) -> None:
    """All is written aside first, so only renames remain. The manifest leads, so a later build owns the rest."""
    staging = folder / _STAGING
    try:
        shutil.rmtree(staging, ignore_errors=True)
        _stage(staging, files)
        for parent in {(folder / name).parent for name in files}:
            parent.mkdir(exist_ok=True)
        for name in obsolete:
            (folder / name).unlink(missing_ok=True)
        for name in sorted(files, key=lambda name: name != BUILD_MANIFEST):
            (staging / name).replace(folder / name)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _stage(staged: Path, files: Files) -> None:
    for name, content in files.items():
        (staged / name).parent.mkdir(parents=True, exist_ok=True)
        (staged / name).write_bytes(content)


def _obsolete(folder: Path, files: Files) -> list[str]:
    """Files of the last build that this one does not make. One that was edited since is the user's."""
    return [
        name
        for name, sha256 in built_files(folder).items()
        if name not in files
        and (folder / name).resolve().is_relative_to(folder)
        and hashlib.sha256(_content(folder / name) or b"").hexdigest() == sha256
    ]


def _content(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None
