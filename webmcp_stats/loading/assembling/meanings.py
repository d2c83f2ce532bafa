"""In a user's own table, a field may have one of our names and mean something else. Its values show when it does.

The field then keeps its values under "original_" and its name. A column that the user has mapped is never moved.
"""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from webmcp_stats.dataset.conform import TEXT, Values, names_an_error, with_column, without_empty_errors
from webmcp_stats.dataset.spelling import folded
from webmcp_stats.loading.assembling.origins import FILE, OWN_FORMATS, Origin
from webmcp_stats.loading.files.protocol import Note

# A limit of 0 or 1 says whether the run hit one, and a whole number as an error may be a status code.
_NOT_OURS = {
    "limit": (r"^(-\d+|[2-9]|[1-9]\d+)(\.0+)?$|^\d*\.\d*[1-9]\d*$", "so it is a setting, and not a limit that was hit"),
    "error": (r"^-?\d*\.\d*[1-9]\d*([eE][-+]?\d+)?$", "so it is a measurement, and not an infrastructure error"),
}
_DOLLARS = pa.array(["", "usd", "$", "us$", "dollar", "dollars", "us dollars"], TEXT)
_VERDICT_KEPT = (
    "a run that has both a verdict and an error keeps its verdict, and the error is in original_error "
    "(map `error` in `columns` to exclude such runs)"
)


def with_own_meanings(runs: pa.Table, origins: Sequence[Origin]) -> pa.Table:
    """Move a numeric `limit` or `error` and a cost in another currency out of our columns."""
    for name, (pattern, reason) in _NOT_OURS.items():
        if runs[name].null_count < len(runs):
            distinct = pc.unique(runs[name])
            is_proof = pc.is_in(runs[name], distinct.filter(pc.match_substring_regex(distinct, pattern)))
            note = Note(f"`{name}` holds numbers, {reason}. It is in original_{name}")
            files = _own_files(runs, origins, name, is_proof, note)
            runs = _moved(runs, name, pa.array(np.isin(runs[FILE], files)))
            runs = _as_numbers(runs, f"original_{name}") if files else runs
    currency = next((name for name in runs.column_names if folded(name) in ("currency", "costcurrency")), None)
    if currency and runs[currency].type == TEXT:
        codes = pc.utf8_lower(pc.utf8_trim_whitespace(runs[currency])).fill_null("")
        is_foreign = pc.and_(pc.invert(pc.is_in(codes, _DOLLARS)), runs["cost_usd"].is_valid())
        # A field whose own name says dollars is in dollars, whatever the currency of anything else.
        is_unnamed = ["usd" not in _cost_field(each).lower() for each in origins]
        is_foreign = pc.and_(is_foreign, pa.array(is_unnamed).take(runs[FILE]))
        note = Note(f"`{currency}` says that costs are not in US dollars, so `cost_usd` is unknown there", warns=True)
        files = _own_files(runs, origins, "cost_usd", is_foreign, note)
        is_foreign = pc.and_(is_foreign, np.isin(runs[FILE], files))
        runs = with_column(runs, "cost_usd", pc.if_else(is_foreign, None, runs["cost_usd"]))  # the field is kept too
    return without_empty_errors(runs)


def _cost_field(origin: Origin) -> str:
    return origin.file.field_names.get("cost_usd", "cost_usd") if origin.file else "cost_usd"


def with_verdicts_kept(runs: pa.Table, origins: Sequence[Origin]) -> pa.Table:
    """A user's `error` beside a verdict says why the run failed, whereas ours marks a run that got no verdict."""
    if runs["error"].null_count == len(runs):
        return runs
    has_verdict = pc.or_(runs["passed"].is_valid(), runs["score"].is_valid())
    if "original_passed" in runs.column_names:
        has_verdict = pc.and_not(has_verdict, names_an_error(runs["original_passed"].cast(TEXT)))
    has_both = pc.and_(has_verdict, runs["error"].is_valid())
    files = _own_files(runs, origins, "error", has_both, Note(_VERDICT_KEPT))
    return _moved(runs, "error", pc.and_(has_both, np.isin(runs[FILE], files)))


def _own_files(runs: pa.Table, origins: Sequence[Origin], column: str, is_marked: Values, note: Note) -> list[int]:
    """Add a note to each of the user's own files that has a marked run and does not map the column, and list them."""
    files = []
    for index in pc.unique(runs[FILE].filter(is_marked)).to_pylist():
        if (source := origins[index].source).format in OWN_FORMATS and column not in source.mapped:
            source.add(note)
            files.append(index)
    return files


def _moved(runs: pa.Table, name: str, is_moved: Values) -> pa.Table:
    return with_column(keeping_original(runs, name, is_moved), name, pc.if_else(is_moved, None, runs[name]))


def _as_numbers(runs: pa.Table, name: str) -> pa.Table:
    for number_type in (pa.int64(), pa.float64()):
        with suppress(pa.ArrowInvalid):
            return with_column(runs, name, runs[name].cast(number_type))
    return runs


def keeping_original(rows: pa.Table, name: str, is_replaced: Values) -> pa.Table:
    """Copy the values of a column that are about to be replaced into "original_" and its name."""
    original = f"original_{name}"
    if not pc.any(is_replaced).as_py():
        return rows
    values = pc.if_else(is_replaced, rows[name], None)
    if original in rows.column_names:  # some files of the batch have such a column already
        values = pc.coalesce(rows[original].cast(TEXT), values.cast(TEXT))
    return with_column(rows, original, values)
