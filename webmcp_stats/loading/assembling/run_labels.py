"""Fill in the labels that a batch's files do not state: the source, the condition and the run id."""

import unicodedata
from collections.abc import Iterable
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from webmcp_stats.dataset import text_bytes
from webmcp_stats.dataset.conform import TEXT, BadValue, Values, coalesced, typed, with_column
from webmcp_stats.errors import DataError
from webmcp_stats.loading.assembling.meanings import keeping_original, with_verdicts_kept
from webmcp_stats.loading.assembling.origins import FILE, RUN, Origin, for_each_row
from webmcp_stats.loading.assembling.path_conditions import with_places
from webmcp_stats.loading.files.field_names import LABELS
from webmcp_stats.loading.finding.sources import NO_IDS, OWN_IDS, TOOL_IDS
from webmcp_stats.schema import TABLES


def label_rows(tables: dict[str, pa.Table], origins: list[Origin]) -> dict[str, pa.Table]:
    runs = tables["runs"]
    paths = for_each_row([origin.source.path for origin in origins], runs)
    runs = with_column(runs, "source", coalesced(runs["source"], paths))
    runs = _with_named_parts(with_verdicts_kept(_with_plain_labels(runs), origins), origins)
    is_for_join = any(origin.file.root.hints.is_for_join for origin in origins if origin.file)
    if len(runs) and not is_for_join:
        placed = with_places(runs, origins)
        changed = [name for name in ("condition", "suite") if not placed[name].equals(runs[name])]
        runs = _with_ids(_with_plain_labels(placed, changed), origins, paths)
    others = {name: _with_conditions(tables[name], runs, origins) for name in ("payloads", "tools")}
    return tables | others | {"runs": runs}


def _with_plain_labels(runs: pa.Table, names: Iterable[str] = LABELS) -> pa.Table:
    for name in names:
        if runs[name].null_count < len(runs) and not _is_plain(runs[name]):
            runs = with_column(runs, name, _plain(runs[name]))
    return runs


def _is_plain(labels: Values) -> bool:
    return not text_bytes.may_have_spaces(labels) and not pc.any(pc.equal(labels, pa.scalar("", TEXT))).as_py()


def _plain(labels: Values) -> Values:
    """Strip outer spaces from labels and normalise their Unicode form."""
    distinct = pc.unique(labels)
    written = distinct.to_pylist()
    plain = [unicodedata.normalize("NFC", text or "").strip() or None for text in written]
    return labels if plain == written else pa.array(plain, TEXT).take(pc.index_in(labels, distinct))


def _with_named_parts(runs: pa.Table, origins: list[Origin]) -> pa.Table:
    named = [origin.named_labels for origin in origins]
    for name in dict.fromkeys(chain.from_iterable(named)):
        kind = TABLES["runs"][name].kind if name in TABLES["runs"] else "text"
        try:
            values = typed(_plain(pa.array([each.get(name) for each in named], TEXT)), kind).take(runs[FILE])
        except BadValue as bad:
            raise DataError(f"{origins[bad.row].source.path}: the part {{{name}}} of its path: {bad.problem}") from None
        if name in runs.column_names:
            logged = runs[name].cast(values.type)
            runs = keeping_original(runs, name, pc.not_equal(logged, values).fill_null(False))
            values = pc.coalesce(values, logged)
        runs = with_column(runs, name, values)
    return runs


def _with_conditions(rows: pa.Table, runs: pa.Table, origins: list[Origin]) -> pa.Table:
    """Give each tool the condition of its run. A row that has no run gets its condition from its file or path."""
    if not len(rows):
        return rows
    condition, has_no_run = runs["condition"].take(rows[RUN]), rows[RUN].is_null()
    if rows[RUN].null_count:
        named = for_each_row([origin.named_labels.get("condition") for origin in origins], rows)
        places: list[str | None] = [None] * len(origins)
        for index in pc.unique(rows[FILE].filter(has_no_run)).to_pylist():
            file = origins[index].file
            places[index] = file.place_name() if file and file.location else None
        rows = keeping_original(rows, "condition", pc.not_equal(rows["condition"], named).fill_null(False))
        own = _plain(pc.coalesce(named, rows["condition"], for_each_row(places, rows)))
        condition = pc.if_else(has_no_run, own, condition)
    return with_column(rows, "condition", condition)


def _with_ids(runs: pa.Table, origins: list[Origin], paths: Values) -> pa.Table:
    """Give each run the id from its log, or else one made of its cell and repeat, or else of its file and row."""
    file, run_id = np.asarray(runs[FILE]), runs["run_id"]
    missing = np.zeros(len(origins), bool)
    missing[file if run_id.null_count == len(runs) else file[np.asarray(run_id.is_null())]] = True
    for origin, lacks_one in zip(origins, missing.tolist(), strict=True):
        origin.source.ids = NO_IDS if lacks_one else TOOL_IDS if origin.has_tool_ids else OWN_IDS
    # One file may be read under two names, and is then two sets of runs.
    names = [origin.file.root.given_name if origin.file else None for origin in origins]
    if any(names) and run_id.null_count < len(runs):
        runs = runs if "logged_id" in runs.column_names else runs.append_column("logged_id", run_id)
        run_id = pc.if_else(run_id.is_valid(), _joined("/", for_each_row(names, runs), run_id.fill_null("")), None)
    if run_id.null_count and runs["repeat"].null_count < len(runs):
        cell = [runs[name] for name in ("condition", "suite", "task", "model") if runs[name].null_count < len(runs)]
        by_cell = _joined("/", *cell, runs["repeat"].cast(TEXT).fill_null(""))
        if runs["repeat"].null_count:
            by_cell = pc.if_else(runs["repeat"].is_valid(), by_cell, None)
        run_id = coalesced(run_id, by_cell)
    if run_id.null_count:
        row_in_file = np.arange(1, len(file) + 1) - np.searchsorted(file, np.arange(len(origins)))[file]
        run_id = coalesced(run_id, _joined("#", paths, pa.array(row_in_file).cast(TEXT)))
    return with_column(runs, "run_id", run_id)


def _joined(separator: str, *texts: Values) -> Values:
    """Join columns of text, skipping nulls. The last must have none, since Arrow drops a row that is all nulls."""
    return pc.binary_join_element_wise(*texts, pa.scalar(separator, TEXT), null_handling="skip")
