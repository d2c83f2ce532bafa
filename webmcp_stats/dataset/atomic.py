"""Replace a folder atomically, so that a killed process, a full disk or a second writer cannot corrupt it."""

import ctypes
import errno
import glob
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_CURRENT_FOLDER, _EXCHANGE = -100, 2  # AT_FDCWD, and RENAME_EXCHANGE or macOS's RENAME_SWAP


@contextmanager
def replacing(destination: Path) -> Iterator[Path]:
    """Yield an empty folder, which replaces the destination if the block ends without an error.

    Its parent is a temporary folder on the same disk, which is always removed. If two processes write, the last wins.
    """
    from filelock import FileLock

    new_parents = [parent for parent in destination.parents if not parent.exists()]
    destination.parent.mkdir(parents=True, exist_ok=True)
    recover(destination)
    workshop = Path(tempfile.mkdtemp(".partial", f".{destination.name}.", destination.parent))
    try:
        with FileLock(workshop / "lock"):
            staged = workshop / "new"
            staged.mkdir()
            yield staged
            if any(staged.iterdir()):
                _flush(staged)
                _swap(staged, destination)
    finally:
        _clear(workshop, destination)
        with suppress(OSError):
            for parent in new_parents:
                parent.rmdir()  # only succeeds where nothing was written


def recover(destination: Path) -> None:
    """Remove what killed writers left behind, and restore any folder that one of them had moved aside."""
    from filelock import FileLock

    for workshop in destination.parent.glob(f".{glob.escape(destination.name)}.{'?' * 8}.partial"):
        # A writer creates these only while it holds its lock, so a free lock means that the writer has died.
        if (workshop / "new").exists() or (workshop / "old").exists():
            with suppress(OSError):
                with FileLock(workshop / "lock", timeout=0):
                    pass
                _clear(workshop, destination)


def _clear(workshop: Path, destination: Path) -> None:
    try:
        if (workshop / "old").exists() and not destination.exists():
            (workshop / "old").rename(destination)
    except OSError:
        if not destination.exists():  # otherwise another writer has just created it
            raise
    shutil.rmtree(workshop, ignore_errors=True)


def _flush(folder: Path) -> None:
    for path in folder.rglob("*"):
        if path.is_file():
            with path.open("rb+") as file:
                os.fsync(file.fileno())


def _swap(staged: Path, destination: Path) -> None:
    while not _exchange(staged, destination):
        aside = staged.with_name("old")
        if destination.exists():
            shutil.rmtree(aside, ignore_errors=True)
            with suppress(FileNotFoundError):
                destination.rename(aside)
        try:
            staged.rename(destination)
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):  # otherwise another writer has just created it
                raise
        else:
            with suppress(FileNotFoundError):
                aside.rename(staged)  # so that it cannot be restored while partly deleted
            return


def _exchange(first: Path, second: Path) -> bool:
    """Swap two folders in one step, if the operating system and the file system support it."""
    if sys.platform == "win32":
        return False
    system = ctypes.CDLL(None)
    one, other = os.fsencode(first), os.fsencode(second)
    if hasattr(system, "renameat2"):
        return bool(system.renameat2(_CURRENT_FOLDER, one, _CURRENT_FOLDER, other, _EXCHANGE) == 0)
    return hasattr(system, "renamex_np") and system.renamex_np(one, other, _EXCHANGE) == 0
