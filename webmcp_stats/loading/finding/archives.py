"""Unpack a zip or a tar into a temporary folder, which is then read as any folder is."""

import errno
import os
import re
import tarfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

from webmcp_stats.errors import DataError
from webmcp_stats.loading.files.zips import DAMAGE, Zip
from webmcp_stats.parsing import limits

# On Windows, a colon would name a drive, and so a place outside the folder.
_NOT_IN_NAMES = re.compile(r'[<>:"|?*\x00-\x1f]' if os.name == "nt" else r"\x00")

_Members = Iterator[tuple[str, bytes | None]]  # a link has no content


def unpack(archive: Path, folder: Path) -> list[str]:
    """Write each member under its own path, less any step that would leave the folder. Returns the links' names."""
    links = []
    try:
        with archive.open("rb") as file:
            is_zip = file.read(2) == b"PK" and zipfile.is_zipfile(file)
        for name, content in (_zip_members if is_zip else _tar_members)(archive):
            steps = [step for step in re.split(r"[/\\]", _NOT_IN_NAMES.sub("_", name)) if step.strip(". ")]
            if content is None:
                links.append("/".join(steps))
            elif steps:
                _write(folder.joinpath(*steps), content, name)
    except DataError:
        raise
    except (*DAMAGE, tarfile.TarError, ValueError) as error:
        if getattr(error, "errno", None) == errno.ENOSPC:
            raise  # no fault of the archive's
        cause = str(error).partition("\n")[0].rstrip(":")
        raise DataError(f"it cannot be unpacked as a zip or a tar ({cause}). Fetch it again.") from None
    return links


def _write(path: Path, content: bytes, name: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            file.write(content)
    except (FileExistsError, NotADirectoryError):
        raise DataError(f"it has two members named {name}. Unpack it yourself, and keep the right one.") from None


def _zip_members(path: Path) -> _Members:
    with path.open("rb") as stream:
        archive = Zip(stream)
        for member in archive.members:
            if not member.is_dir() or member.file_size:
                is_link = member.external_attr >> 28 == 0xA
                yield member.filename, None if is_link else archive.read(member)


def _tar_members(path: Path) -> _Members:
    packed, unpacked = path.stat().st_size, 0
    with tarfile.open(path) as archive:
        for count, member in enumerate(archive, 1):
            unpacked += member.size
            limits.check_members(count)
            limits.check_file_size(member.size)
            limits.check_unpacked_size(unpacked, packed)
            if not member.isdir():
                stream = archive.extractfile(member) if member.isfile() else None
                yield member.name, stream.read() if stream else None
        # tarfile takes a cut or garbled header for the end, and leaves gzip's checksum unread.
        archive.fileobj.seek(archive.offset)
        padding = archive.fileobj.read(16 << 20)
        if len(padding) < tarfile.BLOCKSIZE or padding.strip(b"\0"):
            raise tarfile.ReadError("it ends early or is garbled")
