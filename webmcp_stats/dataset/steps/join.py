"""Add columns to the runs from another table, whose rows are matched by key."""

import json
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from webmcp_stats.dataset.steps.change import Change, following_conditions, with_columns
from webmcp_stats.dataset.tables import Tables
from webmcp_stats.errors import DataError, OptionError, check_choice
from webmcp_stats.schema import TABLES
from webmcp_stats.wording import counted, listed, some_of

_BOOKKEEPING = ("source", "run_id", "logged_id")
# If one of these measurements were copied to several runs, it would count as several observations.
_MEASUREMENTS = [name for name, column in TABLES["runs"].items() if column.kind in ("integer", "number", "boolean")]
_MOST_KEYS_RECORDED = 1000
_SEPARATOR = "\x1f"  # the ASCII unit separator, which labels do not hold


def join(data: Tables, other: Tables, on: Sequence[str]) -> Change:
    name, runs = _name(other), data.runs
    rows = other.runs.dropna(axis=1, how="all").reset_index(drop=True)
    _check_columns(runs, rows, on, name)
    file_names = [*data.sources["path"], *other.sources["path"]]
    if "source" in rows and "source" not in on and not rows["source"].isin(file_names).any():
        rows = rows.rename(columns={"source": "joined_source"})  # a field of the user's, not the name of a file
    added = [column for column in rows.columns if column not in (*on, *_BOOKKEEPING)]
    if not added:
        raise DataError(f"{name} has no column to add besides {listed(on)}.")

    rows, row_keys = _one_row_per_key(rows[added], _keys(rows, on), on, name)
    run_keys = _run_keys(runs, on, row_keys)
    position = _positions(run_keys, row_keys)
    if (position < 0).all():
        raise DataError(
            f"No row of {name} matches a run on {listed(on)}. The runs have {_examples(run_keys)}, "
            f"and {name} has {_examples(row_keys)}. Check `on`, or `relabel` the runs first."
        )
    _check_sharing(run_keys[position >= 0], on, added, name)
    matched = rows.reset_index(drop=True).reindex(position).set_axis(runs.index)
    joined = with_columns(runs, {column: _merged(runs, matched[column], name) for column in added})
    joined, n_kept = _with_verdicts_kept(joined, data, other)
    # The joined files are inputs too, but no run comes from them.
    sources = pd.concat([data.sources, other.sources.assign(runs=0)], ignore_index=True)

    lone_runs, lone_rows = runs["run_id"][position < 0], row_keys[_positions(row_keys, run_keys) < 0]
    n_matched, gaps = len(runs) - len(lone_runs), []
    if len(lone_runs):
        gaps.append(f"No row of {name} matched {counted(len(lone_runs), 'run')} ({_examples(lone_runs)}).")
    if len(lone_rows):
        gaps.append(f"No run matched {counted(len(lone_rows), 'row')} of {name} ({_examples(lone_rows)}).")
    kept = f" The error of {counted(n_kept, 'run')} with a verdict was moved to original_error." if n_kept else ""
    return Change(
        tables=following_conditions(data, joined) | {"sources": sources},
        summary=f"Joined {name} on {listed(on)}, which matched {n_matched:,} of {counted(len(runs), 'run')}.{kept}",
        details={
            "on": list(on),
            "columns": added,
            "n_matched": n_matched,
            "n_unmatched_runs": len(lone_runs),
            "n_unmatched_rows": len(lone_rows),
            "unmatched_runs": _shown(lone_runs),
            "unmatched_rows": _shown(lone_rows),
        },
        warning=" ".join(gaps),
    )


def _with_verdicts_kept(joined: pd.DataFrame, data: Tables, other: Tables) -> tuple[pd.DataFrame, int]:
    """Resolve runs that have both a verdict and an error after the join, as `load` does, and count them.

    In a user's own files, a run with a verdict keeps it, unless the user has mapped `error`.
    """
    before = data.runs
    was_graded, is_graded = (runs["passed"].notna() | runs["score"].notna() for runs in (before, joined))
    if "original_passed" in joined:  # the verdict was a word such as "ERROR", so the error is kept
        is_graded &= joined["passed"].notna() | joined["original_passed"].isna()
    had_own_error = before["error"].notna() & ~was_graded & before["source"].isin(_files_with_own_errors(data))
    gains_own_error = before["error"].isna() & joined["error"].notna() & bool(_files_with_own_errors(other))
    is_moved = is_graded & (had_own_error | gains_own_error)
    if not is_moved.any():
        return joined, 0
    original = joined["error"].where(is_moved, joined.get("original_error"))
    return joined.assign(error=joined["error"].mask(is_moved), original_error=original), int(is_moved.sum())


def _files_with_own_errors(data: Tables) -> list[str]:
    """List the user's own files whose `error` column was recognised by its name, and not mapped explicitly."""
    own = data.sources[data.sources["format"].isin(["table", "dataframe"])]
    is_mapped = {text: "error" in json.loads(text).get("mapped", ()) for text in own["read_as"].dropna().unique()}
    return [path for path, text in zip(own["path"], own["read_as"], strict=True) if not is_mapped.get(text)]


def _check_columns(runs: pd.DataFrame, rows: pd.DataFrame, on: Sequence[str], name: str) -> None:
    if not on:
        raise OptionError('`on` is empty. Name the columns that identify a run in both tables, such as "run_id".')
    for key in on:
        check_choice("`on` column", key, runs.columns)
        if runs[key].isna().all():
            raise OptionError(f"No run has a {key}, so the runs cannot be joined on it. Name other columns in `on`.")
        if key not in rows:
            raise OptionError(
                f"{name} has no column {key!r} to join on. Its columns are {some_of(list(rows.columns), 20)}. "
                f'Say which one it is, as in columns={{"{key}": "id"}}.'
            )


def _one_row_per_key(
    rows: pd.DataFrame, keys: "pd.Series[str]", on: Sequence[str], name: str
) -> "tuple[pd.DataFrame, pd.Series[str]]":
    """Drop rows that are exact duplicates, and refuse two different rows for one key."""
    is_first = ~pd.concat([keys, rows], axis=1).duplicated() | keys.isna()
    rows, keys = rows[is_first], keys[is_first]
    repeated = keys[keys.duplicated() & keys.notna()]
    if len(repeated):
        raise DataError(
            f"{name} has {(keys == repeated.iloc[0]).sum()} different rows for {_named(on, repeated.iloc[0])}. "
            "Add a column that tells them apart to `on`, or remove the wrong ones."
        )
    return rows, keys


def _name(other: Tables) -> str:
    """Name the joined table for messages. Its paths are relative, so the history is the same on every machine."""
    paths = other.sources["path"][other.sources["status"].str.startswith("read")].tolist()
    return str(paths[0]) if len(paths) == 1 else f"the table in {counted(len(paths), 'file')}" if paths else "the table"


def _keys(table: pd.DataFrame, on: Sequence[str]) -> "pd.Series[str]":
    """Write each row's key as text, so that 1, 1.0 and "1" match. A key with an unknown part is unknown."""
    parts = []
    for name in on:
        text = table[name].astype("string")
        parts.append(text.str.removesuffix(".0") if table[name].dtype.kind == "f" else text)
    return reduce(lambda left, right: left + _SEPARATOR + right, parts).rename(None)


def _run_keys(runs: pd.DataFrame, on: Sequence[str], row_keys: "pd.Series[str]") -> "pd.Series[str]":
    """Return the runs' keys. Where `load` lengthened an id to make it unique, either form of the id matches."""
    keys = _keys(runs, on)
    if "run_id" not in on or "logged_id" not in runs:
        return keys
    as_logged = _keys(runs.assign(run_id=runs["logged_id"]), on)
    return keys.where((_positions(keys, row_keys) >= 0) | as_logged.isna(), as_logged)


def _positions(keys: "pd.Series[str]", others: "pd.Series[str]") -> NDArray[np.intp]:
    """Return the position of each key among the others, or -1. An unknown key matches nothing."""
    position = {key: index for index, key in enumerate(others.tolist()) if isinstance(key, str)}
    return np.array([position.get(key, -1) for key in keys.tolist()], np.intp)


def _check_sharing(keys: "pd.Series[str]", on: Sequence[str], added: list[str], name: str) -> None:
    """Several runs may share a row that describes their task or model, but not a row that is about one run."""
    measurements = [column for column in added if column in _MEASUREMENTS]
    if keys.is_unique or not (measurements or "run_id" in on):
        return
    key = keys[keys.duplicated()].iloc[0]
    problem = f"{(keys == key).sum()} runs have {_named(on, key)}, but the row for it in {name} is about one run"
    if "run_id" in on:
        raise DataError(f"{problem}. Add a column that tells the runs apart to `on`, such as suite or condition.")
    raise DataError(
        f"{problem}, since it holds `{measurements[0]}`. Add a column that tells the runs apart to `on`. If the value "
        f'describes all of them, rename it, as in columns={{"{on[0]}_{measurements[0]}": "{measurements[0]}"}}.'
    )


def _merged(runs: pd.DataFrame, theirs: "pd.Series[Any]", name: str) -> "pd.Series[Any]":
    """Merge a joined column into the runs. It fills their unknown values, and must agree with their known ones."""
    column = str(theirs.name)
    if column not in runs or runs[column].isna().all():
        return theirs
    ours = runs[column]
    if {ours.dtype.kind, theirs.dtype.kind} <= set("if"):
        left, right = (each.to_numpy(float, na_value=np.nan) for each in (ours, theirs))
        is_same = np.isclose(left, right, rtol=1e-12, atol=0)
    else:
        is_same = (ours.astype("string") == theirs.astype("string")).to_numpy(bool, na_value=False)
    conflicts = np.flatnonzero(ours.notna() & theirs.notna() & ~is_same)
    if len(conflicts):
        run_id, here, there = (each.iloc[conflicts[:1]].tolist()[0] for each in (runs["run_id"], ours, theirs))
        raise DataError(
            f"{name} disagrees with {counted(len(conflicts), 'run')} about `{column}`: run {run_id!r} has "
            f"{here!r:.60}, and {name} has {there!r:.60}. Correct one of them, or keep both by renaming the "
            f'joined column, as in columns={{"joined_{column}": "{column}"}}.'
        )
    if not (ours.isna() & theirs.notna()).any():
        return ours
    if ours.dtype == theirs.dtype:
        return ours.where(ours.notna(), theirs)
    return ours.astype(object).where(ours.notna(), theirs.astype(object)).convert_dtypes()


def _shown(keys: "pd.Series[str]") -> list[str]:
    return [key.replace(_SEPARATOR, " / ") for key in keys[:_MOST_KEYS_RECORDED].fillna("(no key)")]


def _examples(keys: "pd.Series[str]") -> str:
    distinct = keys.drop_duplicates()
    return some_of([repr(key) for key in _shown(distinct)], total=len(distinct))


def _named(on: Sequence[str], key: str) -> str:
    return listed([f"{name} {part!r}" for name, part in zip(on, key.split(_SEPARATOR), strict=False)])
