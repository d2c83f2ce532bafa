"""Record how each file was read, for the `read_as` column of `sources` and the overview of a Dataset."""

import json
from functools import lru_cache

import numpy as np
import pyarrow as pa

from webmcp_stats.loading.assembling.origins import FILE, OWN_FORMATS, Origin
from webmcp_stats.loading.own_files.admission import FileLayout
from webmcp_stats.schema import TABLES

_COLUMNS = [name for name in TABLES["runs"] if name != "source"]


def filled_columns(runs: pa.Table, turns: pa.Table, n_files: int) -> list[int]:
    """Return for each file a bit for each of our columns in which its runs, or their model calls, have a value."""
    file, filled, in_every_run = np.asarray(runs[FILE]), np.zeros(n_files, np.int64), 0
    for bit, name in enumerate(_COLUMNS):
        if not runs[name].null_count:
            in_every_run |= 1 << bit
        elif runs[name].null_count < len(runs):
            filled[file[np.asarray(runs[name].is_valid())]] |= 1 << bit
        if name.endswith(("tokens", "usd")) and name in turns.column_names and len(turns):
            filled[np.asarray(turns[FILE].filter(turns[name].is_valid()))] |= 1 << bit
    bits: list[int] = (filled | in_every_run).tolist()
    return bits


def describe(origins: list[Origin], filled: list[int]) -> None:
    """Fill in `read_as` for the files of a batch. `filled` was taken before the loader added any values itself."""
    for origin, bits in zip(origins, filled, strict=True):
        source, file = origin.source, origin.file
        if file is not None and source.status == "read":
            from_path = (*(file.labels or ()), *("condition",) * bool(source.place))
            source.read_as = _as_json(
                bits if source.format in OWN_FORMATS else 0,
                tuple(file.field_names.items()),
                source.mapped,
                (*from_path, "suite") if source.has_folder_as_suite else from_path,
                file.root.given_name is not None,
                source.layout,
                file.root.hints.rows,
            )


@lru_cache(maxsize=256)
def _as_json(
    filled: int,
    field_names: tuple[tuple[str, str], ...],
    mapped: tuple[str, ...],
    from_path: tuple[str, ...],
    has_given_name: bool,
    layout: str,
    rows: str | None,
) -> str | None:
    fields = {name: name for bit, name in enumerate(_COLUMNS) if filled >> bit & 1}
    fields |= {name: field for name, field in field_names if name in fields or name not in _COLUMNS or name in mapped}
    overridden = (*from_path, "condition") if has_given_name else from_path
    description = {
        "records": layout and FileLayout.parsed(layout).path,
        "rows": rows,
        "fields": {name: field for name, field in fields.items() if name not in overridden or name == "suite"},
        "mapped": mapped,
        "path": [name for name in from_path if not (has_given_name and name == "condition")],
        "given": ["condition"] * has_given_name,
    }
    description = {key: value for key, value in description.items() if value}
    return json.dumps(description, ensure_ascii=False) if description else None
