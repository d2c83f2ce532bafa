"""Find the files of the previous build that are still correct, so that a new build can keep them.

Another processor rounds floating-point arithmetic differently. That changes the last digits of a CSV file and a few
bytes of an image, but not the paper, so such files are not stale.
"""

import csv
import hashlib
import io
import json
import math
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from webmcp_stats.loading.finding.builds import BUILD_MANIFEST, built_files

_RELATIVE_TOLERANCE = 1e-9
_ABSOLUTE_TOLERANCE = 1e-12  # for a difference that is 0 on one processor and 1e-17 on another
_P_VALUES = ("p", "p_adjusted")  # these can really be that small


class PreviousBuild:
    """The build that a folder already contains, if any. A file that was edited since then is never kept."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._hashes = folder, built_files(folder)
        self._manifest_bytes, self._manifest = b"", {}
        with suppress(OSError, ValueError):
            if self._hashes:
                self._manifest_bytes = (folder / BUILD_MANIFEST).read_bytes()
                self._manifest = json.loads(self._manifest_bytes)

    def table(self, name: str, content: bytes) -> bytes:
        """The previous content of a CSV file if it is equal to the new content within the tolerance, else the new."""
        previous = self._read(name)
        return previous if previous is not None and _tables_agree(previous, content) else content

    def images(self, stem: str, fingerprint: str, values: bytes) -> dict[str, bytes]:
        """A figure's previous files by extension, if its options and its plotted values have not changed."""
        previous_values = self._read(f"{stem}.values.csv")
        if self._manifest.get("fingerprints", {}).get(stem) != fingerprint or previous_values is None:
            return {}
        if not _tables_agree(previous_values, values):
            return {}
        names = [name for name in self._hashes if name.startswith(f"{stem}.")]
        return {name.removeprefix(f"{stem}."): image for name in names if (image := self._read(name)) is not None}

    def manifest(self, content: bytes) -> bytes:
        """The previous manifest if only the libraries' versions differ, since those versions wrote the files."""
        new: Mapping[str, Any] = json.loads(content)
        is_same = {**self._manifest, "versions": None} == {**new, "versions": None}
        return self._manifest_bytes if is_same else content

    def _read(self, name: str) -> bytes | None:
        with suppress(OSError):
            if name in self._hashes:
                content = (self._folder / name).read_bytes()
                return content if hashlib.sha256(content).hexdigest() == self._hashes[name] else None
        return None


def _tables_agree(first: bytes, second: bytes) -> bool:
    if first == second:
        return True
    try:
        one, other = (list(csv.reader(io.StringIO(each.decode(), newline=""))) for each in (first, second))
        return one[:1] == other[:1] and all(
            old == new or _cells_agree(old, new, 0 if column in _P_VALUES else _ABSOLUTE_TOLERANCE)
            for rows in zip(one[1:], other[1:], strict=True)
            for column, old, new in zip(one[0], *rows, strict=True)
        )
    except (ValueError, csv.Error):  # the tables differ in shape, or in a cell that is not a number
        return False


def _cells_agree(first: str, second: str, absolute_tolerance: float) -> bool:
    """A cell may list several numbers, such as a figure's runs."""
    for one, other in zip(map(float, first.split(" ")), map(float, second.split(" ")), strict=True):
        are_counts = one.is_integer() and other.is_integer()
        if not math.isclose(one, other, rel_tol=0 if are_counts else _RELATIVE_TOLERANCE, abs_tol=absolute_tolerance):
            return False
    return True
