"""Run the survey's likeliest calls, to learn which of them `load` would refuse."""

import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from webmcp_stats.errors import Error
from webmcp_stats.loading.checking.checked_runs import checked_runs
from webmcp_stats.loading.files.file import Hints
from webmcp_stats.loading.files.protocol import Format
from webmcp_stats.loading.finding.discovery import discover, is_address
from webmcp_stats.loading.surveying.suggestion import Suggestion

# The calls of one survey read at most this much in all, so that the survey of a large source stays quick.
_MOST_BYTES, _MOST_FILES = 60 << 20, 5_000


class CallTester:
    def __init__(self, formats: Sequence[Format], n_files: int) -> None:
        self._formats, self._n_files = formats, n_files
        self._bytes_left, self._files_left = _MOST_BYTES, _MOST_FILES

    def refusal(self, call: Suggestion, source: Any, options: Mapping[str, Any]) -> str:
        """The message with which `load` would stop. It is empty if the call loads, or would take too long to try."""
        if not (_is_on_disk(source) and self._can_afford(call)):
            return ""
        records = options.get("records", ())
        hints = Hints.of_columns(options.get("columns", {}))._replace(
            records=(records,) if isinstance(records, str) else tuple(records), rows=options.get("rows")
        )
        try:
            with tempfile.TemporaryDirectory() as scratch:
                found = discover(source, hints, lambda: Path(scratch))
                checked_runs(found, hints, self._formats, options.get("duplicates"), "on_error" in options)
        except Error as error:
            return " ".join(" ".join(str(error).splitlines()[:2]).split())
        return ""

    def _can_afford(self, call: Suggestion) -> bool:
        # Each call lists the whole folder again, and would unpack a whole archive again.
        if self._n_files > self._files_left or any(file.root.archive for file in call.files):
            return False
        with suppress(OSError):
            if (size := sum(file.size() for file in call.files)) <= self._bytes_left:
                self._bytes_left -= size
                self._files_left -= self._n_files
                return True
        return False


def _is_on_disk(source: Any) -> bool:
    if isinstance(source, str):
        return not is_address(source)
    return source is not None and all(map(_is_on_disk, source.values() if isinstance(source, Mapping) else source))
