"""Count a run once if it is proved to be a copy, and ask the user if it only looks like one.

Throughout, a Series of pairs has the position of a copy as its index, and that of the original as its value.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from webmcp_stats.dataset.conform import to_frame
from webmcp_stats.errors import DataError
from webmcp_stats.loading.assembling.origins import FILE
from webmcp_stats.loading.assembling.ties import may_be_tied
from webmcp_stats.loading.files.places import COPY_MARK, without_repeat_numbers
from webmcp_stats.loading.files.protocol import Note
from webmcp_stats.loading.finding.sources import NO_IDS, OWN_IDS, TOOL_IDS, Source

Duplicates = Literal["keep", "drop"]
Positions = NDArray[np.intp]

CELL = ["condition", "task", "model"]
MEASURES = ["passed", "score", "tokens", "input_tokens", "output_tokens", "cost_usd", "duration_s"]
# What two files must agree on if they hold the same run of a tool, whichever way it was exported.
_TOOLS_OUTCOME = ["run_id", "model", "passed", "score", "tokens"]
_ALIKE = ["deciding_task", "model", *MEASURES]


class RunIdentities:
    """Every run's id, cell, measures and file. Only the runs that need a closer look become a DataFrame.

    `has_traces` says which files have calls or turns, which makes their runs the better ones to keep.
    """

    def __init__(self, table: pa.Table, sources: list[Source], has_traces: NDArray[np.bool_]) -> None:
        self.table, self.file = table, np.asarray(table[FILE])
        self._ids, self._has_traces = np.array([source.ids for source in sources]), has_traces

    @cached_property
    def file_sizes(self) -> Positions:
        return np.bincount(self.file)

    @cached_property
    def may_share_id(self) -> NDArray[np.bool_]:
        return may_be_tied(self.table.select(["run_id"]))

    def frame(self, is_wanted: NDArray[np.bool_]) -> pd.DataFrame:
        """Return some of the runs in their order, with their positions as the index."""
        positions = np.flatnonzero(is_wanted)
        return to_frame(self.table.filter(is_wanted)).set_axis(positions)

    def best_first(self, is_wanted: NDArray[np.bool_]) -> pd.DataFrame:
        """Like `frame`, with what the proofs need to know of each run's file, and the runs with traces first."""
        keys, file = self.frame(is_wanted), self.file[is_wanted]
        return keys.assign(
            has_traces=self._has_traces[file],
            # Tokens and cost identify a run even if one export has its task under a name that we do not know.
            deciding_task=keys["task"].mask(keys["tokens"].notna() & keys["cost_usd"].notna()),
            ids=self._ids[file],
            file_size=self.file_sizes[file],
        ).sort_values("has_traces", ascending=False, kind="stable")


def find_copies(
    keys: RunIdentities, sources: list[Source], choice: Duplicates | None, fetch: Callable[[Positions], pd.DataFrame]
) -> Positions:
    """Return the positions of the runs to leave out, and add a warning to the source of each.

    `fetch` gives the whole rows at some positions.
    """
    if choice == "keep":
        return np.array([], np.intp)
    file, pairs = keys.file, pd.Series(np.array([], np.intp))
    if keys.may_share_id.any():
        runs = keys.best_first(keys.may_share_id)
        pairs = _with_one_tool_id(runs[runs["ids"] == TOOL_IDS], sources)
        pairs = _united(pairs, _written_twice(runs[runs["ids"] == OWN_IDS]))
    if len(sources) > 1 or choice == "drop":
        is_left: NDArray[np.bool_] = np.ones(len(file), bool)
        is_left[pairs.index.to_numpy(np.intp)] = False
        # Among files of one run each, different repeats are different runs, however their values tie.
        tells_by_repeat = ((keys.file_sizes[file] == 1) & np.asarray(keys.table["repeat"].is_valid()))[is_left].all()
        deciding = ["repeat"] if tells_by_repeat else []
        if (may_be_alike := may_be_tied(keys.table.select([*MEASURES, *deciding])) & is_left).any():
            alike = keys.best_first(may_be_alike)
            alike = alike[alike.duplicated([*_ALIKE, *deciding], keep=False)]
            if (len(alike) and choice == "drop") or alike[FILE].nunique() > 1:
                candidates = _Candidates(alike, keys.best_first(is_left), fetch(np.sort(alike.index)), sources)
                pairs = _united(pairs, candidates.copies(drops_doubtful=choice == "drop"))
    if pairs.empty:
        return np.array([], np.intp)
    first_files = pd.Series(file[np.asarray(pairs, np.intp)]).groupby(file[np.asarray(pairs.index, np.intp)])
    for index, first, count in first_files.agg(["min", "size"]).itertuples():
        other = "earlier ones in it" if first == index else f"runs in {sources[first].path}"
        sources[index].remark(Note(f"{count:,} of its runs counted once, as copies of {other}", warns=True))
    return pairs.index.to_numpy(np.intp)


def _with_one_tool_id(runs: pd.DataFrame, sources: list[Source]) -> pd.Series:
    """Pair runs that have the same id from a tool, since such ids are globally unique."""
    pairs = _paired(runs["run_id"])
    if len(conflicts := pairs.index.difference(runs.index[runs.duplicated(_TOOLS_OUTCOME)])):
        copy = conflicts[0]
        first, second = (sources[runs[FILE][each]].path for each in (pairs[copy], copy))
        raise DataError(
            f"{first} and {second} both hold the run {runs['run_id'][copy]}, with different results. Keep one, or "
            "count both with duplicates='keep'. If each holds a part of the run, join them into one file."
        )
    return pairs


def _written_twice(runs: pd.DataFrame) -> pd.Series:
    """Pair runs that occur again later in their file, with the same id and the same time to the millisecond.

    Equal rows next to each other may be tied repeats that have only their batch's id and time.
    """
    runs = runs[runs.duplicated([FILE, "run_id"], keep=False)]
    runs = runs[(runs["recorded_at"].dt.microsecond > 0) & _has_own_time(runs)]
    group = runs.groupby([FILE, "run_id", "recorded_at", "condition", "repeat"], dropna=False).ngroup()
    is_next_to_another = runs.index.to_series().groupby(group).diff() == 1
    return _paired(group[~is_next_to_another.groupby(group).transform("any")])


def _has_own_time(runs: pd.DataFrame) -> pd.Series:
    """Mark the runs whose time has seconds and is not shared with different runs, as the time of a batch is."""
    times = runs["recorded_at"]
    distinct = runs.drop_duplicates(["recorded_at", *_ALIKE])["recorded_at"]
    is_exact: pd.Series = times.dt.floor("min") < times
    return is_exact & ~times.isin(distinct[distinct.duplicated()])


def _paired(*groups: pd.Series) -> pd.Series:
    """Pair each row that is not the first of its group with the first."""
    first = groups[0].index.to_series().groupby(list(groups), sort=False).transform("first")
    return first[first != first.index]


def _united(*pairs: pd.Series) -> pd.Series:
    together: pd.Series = pd.concat(pairs)
    return together[~together.index.duplicated()]


class _Candidates:
    """Runs that agree with some other run in their cell and in all their measures."""

    def __init__(self, alike: pd.DataFrame, all_runs: pd.DataFrame, rows: pd.DataFrame, sources: list[Source]) -> None:
        rows = rows.loc[alike.index].drop(columns=["source", "logged_id", "model", *MEASURES], errors="ignore")
        rows["run_id"] = rows["run_id"].where(alike["ids"] != NO_IDS)
        # A backup in another folder is no other experiment.
        rows["suite"] = rows["suite"].mask(np.array([sources[index].has_folder_as_suite for index in alike[FILE]]))
        folders = pd.Series(
            [sources[index].place[1] if sources[index].place else None for index in alike[FILE]], rows.index, "string"
        )
        self._details = rows.assign(
            **{
                "id of a tool": rows["run_id"].where(alike["ids"] == TOOL_IDS),
                # A file's name may give its copy another condition, but its folder or its content may not.
                "stated condition": rows["condition"].where(folders.isna()),
                "folder of the condition": folders,
                "condition": rows["condition"].str.replace(rf"^.*/|{COPY_MARK}", "", regex=True),
            }
        )

        runs = alike.assign(path=[sources[index].path for index in alike[FILE]])
        runs["says_which"] = rows["run_id"].notna() | rows["repeat"].notna()
        runs["has_time"] = _has_own_time(all_runs) & ~all_runs.duplicated([FILE, "recorded_at"], keep=False)
        # A duration in whole seconds or tenths recurs by chance. Where tokens tie, so may one in milliseconds.
        duration = runs["duration_s"].to_numpy(float, na_value=np.nan)
        has_spending = (np.abs(duration.round(1) - duration) > 1e-9) & runs[["tokens", "cost_usd"]].notna().all(axis=1)
        durations = all_runs.groupby(["task", "model", "tokens"], dropna=False)["duration_s"].transform("nunique")
        runs["has_spending"], runs["has_rare_spending"] = has_spending, has_spending & (durations.loc[runs.index] == 1)

        # Runs of one pool are never copies of each other: their files number repeats, or are one bare run each.
        pools = runs["path"].map({path: without_repeat_numbers(path) for path in runs["path"].unique()})
        is_bare = (runs["file_size"] == 1) & ~runs["says_which"] & ~runs["has_rare_spending"]
        runs["pool"] = runs["path"].where(runs["has_time"], pools.mask(is_bare, pools.str.rpartition("/")[0] + "/"))
        runs["pool_size"] = np.maximum(runs["file_size"], runs.groupby("pool")[FILE].transform("size"))
        self._runs = runs.sort_values(["has_traces", "pool_size"], ascending=False, kind="stable")

    def copies(self, drops_doubtful: bool) -> pd.Series:
        runs, details = self._runs, [name for name in self._details.columns if name not in (FILE, "condition", "suite")]
        has_proof = runs["has_time"] | runs["has_rare_spending"] | (runs["has_spending"] & runs["says_which"])
        proved = _united(self._twins(runs[has_proof], details), self._renumbered())
        # Two arms may spend the same on one task. It takes a time, or a whole file, to show that one is a copy.
        names = self._details["condition"].fillna("")
        is_one_arm = names.loc[proved.index] == names.loc[proved].to_numpy()
        proved = proved[is_one_arm | runs["has_time"].loc[proved.index] | self._fills_a_file(proved)]
        twins = self._twins(runs, ["condition", "suite", *details])
        says_which = runs["says_which"].loc[twins.index]
        is_only_run = runs["file_size"].loc[twins.index] == 1
        doubtful = twins[self._fills_a_file(twins) | (is_only_run & says_which)].drop(proved.index, errors="ignore")
        if drops_doubtful:
            repeated = self._twins(
                runs[runs["says_which"]].assign(pool=lambda rows: rows.index), [FILE, "condition", "suite", *details]
            )
            return _united(proved, doubtful, twins[says_which], repeated)
        if len(doubtful):
            first, second = (runs["path"][each] for each in (doubtful.iloc[0], doubtful.index[0]))
            others = runs["path"].loc[doubtful.index].nunique() - 1
            more = f" (so do {others + 1:,} pairs of files in all)" if others else ""
            raise DataError(
                f"{first} and {second} hold runs with the very same values{more}. "
                "They may be the same runs saved twice, or different runs that happen to tie. Count them once with "
                "duplicates='drop', or count them all with duplicates='keep' (--duplicates)."
            )
        return proved

    def _renumbered(self) -> pd.Series:
        """Pair runs that have equal tokens, cost and duration, but other ids or repeats in another export."""
        runs = self._runs
        twins = self._twins(
            runs[runs["has_spending"]], ["recorded_at", "id of a tool", "stated condition", "folder of the condition"]
        )
        own, other = runs.loc[twins.index], runs.loc[twins].set_axis(twins.index)
        has_other_repeat = (own["repeat"] != other["repeat"]).fillna(False)
        return twins[self._fills_a_file(twins) | (own["has_rare_spending"] & ~has_other_repeat)]

    def _twins(self, runs: pd.DataFrame, details: Sequence[str]) -> pd.Series:
        """Pair the first, second and later run of each pool with those of an earlier pool that have equal values.

        A detail tells runs apart only where all of them have it.
        """
        group = runs.groupby(_ALIKE, dropna=False, sort=False).ngroup()
        for _, values in self._details.loc[runs.index, list(details)].dropna(axis=1, how="all").items():
            codes = np.where(values.notna().groupby(group).transform("all"), pd.factorize(values)[0], 0)
            group = pd.Series(pd.factorize(group * len(runs) + codes)[0], runs.index)
        return _paired(group, runs.groupby([group, runs["pool"]], sort=False).cumcount())

    def _fills_a_file(self, twins: pd.Series) -> pd.Series:
        """For each pair, whether the copy's file or the original's has several runs, and all of them are paired."""
        own, other = self._runs.loc[twins.index], self._runs.loc[twins].set_axis(twins.index)
        fills_own = own.groupby(FILE)[FILE].transform("size") == own["file_size"]
        fills_other = other.groupby([other[FILE], own["pool"]])[FILE].transform("size") == other["file_size"]
        return (fills_own & (own["file_size"] > 1)) | (fills_other & (other["file_size"] > 1))
