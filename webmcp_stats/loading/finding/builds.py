"""Tell the files that a paper's build wrote. Its tables can look like runs, and may lie among them."""

import json
from pathlib import Path

BUILD_MANIFEST = "manifest.json"
BUILD_FORMAT = "webmcp-stats-build"

_MOST_MANIFEST_BYTES = 256 << 20


def built_files(folder: Path) -> dict[str, str]:
    """The hash of each file that the last build in this folder wrote, its manifest aside."""
    path = folder / BUILD_MANIFEST
    try:
        manifest = json.loads(path.read_bytes() if path.stat().st_size < _MOST_MANIFEST_BYTES else "{}")
        return dict(manifest["outputs"]) if manifest["format"] == BUILD_FORMAT else {}
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        return {}
