"""Write JSON atomically, so that a killed process or a full disk never leaves a partial file."""

import json
import os
import tempfile
from pathlib import Path
from typing import Any


def write_json(file: Path, record: Any) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial.", dir=file.parent) as scratch:
        staged = Path(scratch, file.name)
        with staged.open("w", encoding="utf-8", errors="replace") as stream:
            json.dump(record, stream, ensure_ascii=False, indent=1)
            stream.flush()
            os.fsync(stream.fileno())
        staged.replace(file)
