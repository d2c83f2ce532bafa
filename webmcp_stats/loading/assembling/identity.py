"""Give every run an id of its own, and notice ids and labels that suggest a mistake."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from webmcp_stats.dataset import text_bytes
from webmcp_stats.errors import DataError
from webmcp_stats.loading.assembling.duplicates import CELL, MEASURES, RunIdentities
from webmcp_stats.loading.assembling.origins import FILE
from webmcp_stats.loading.files.protocol import Note
from webmcp_stats.loading.finding.sources import NO_IDS, OWN_IDS, Source
from webmcp_stats.loading.own_files.own_format import OwnRuns


def check_not_halves(keys: RunIdentities, sources: list[Source]) -> None:
    """Refuse two files in one folder that give different facts about the same runs."""
    is_own = np.array([source.ids == OWN_IDS and source.format == OwnRuns.name for source in sources])
    if is_own.sum() < 2 or not keys.may_share_id.any():
        return
    runs = keys.frame(keys.may_share_id & is_own[keys.file]).drop_duplicates(["run_id", FILE])
    runs = runs[runs.duplicated("run_id", keep=False)]
    if runs.empty:
        return
    folders = runs[FILE].map(lambda index: sources[index].path.rpartition("/")[0])
    pairs = pd.DataFrame({"first": runs.groupby(["run_id", folders])[FILE].transform("first"), "second": runs[FILE]})
    measured = runs[MEASURES].notna().groupby(runs[FILE]).any()
    shared = pairs[pairs["first"] != pairs["second"]].value_counts(sort=False).reset_index()
    for first, second, count in shared.itertuples(index=False):
        one, other = measured.loc[first], measured.loc[second]
        if count > 1 and (one | other).any() and not (one & other).any():
            raise DataError(
                f"{sources[first].path} and {sources[second].path} have {count:,} run ids in common, but measure "
                "different things, so they seem to describe the same runs. Load the first, and add the second with "
                "data.join(path, on='run_id'). If they are different runs, use duplicates='keep'."
            )


def renumbered(keys: RunIdentities, is_kept: NDArray[np.bool_], sources: list[Source], warns: bool) -> pd.Series:
    """Return a new id for each run whose id an earlier run has: that id followed by ~2, ~3 and so on."""
    runs = keys.frame(keys.may_share_id & is_kept)
    runs = runs[runs.duplicated("run_id", keep=False)]
    later = runs[runs.duplicated("run_id")]
    # Home-made ids often start again in each cell, and then say nothing across cells.
    first_file = runs.groupby(["run_id", "suite", *CELL], dropna=False)[FILE].transform("first")
    is_in_same_cell = runs.duplicated(["run_id", "suite", *CELL])
    for index, first, count in first_file[is_in_same_cell].groupby(runs[FILE]).agg(["min", "size"]).itertuples():
        other = "another of them" if first == index else f"a run in {sources[first].path}"
        what = "cell and repeat" if sources[index].ids == NO_IDS else "run_id"
        is_doubtful = warns and (first != index or sources[index].ids == NO_IDS)
        sources[index].remark(Note(f"{count:,} of its runs kept, although {other} has the same {what}", is_doubtful))
    for index in later[FILE].unique():
        sources[index].is_as_read = False
    ids = keys.table["run_id"].filter(is_kept)
    taken, latest, new_ids = set(ids.filter(pc.match_substring(ids, "~")).to_pylist()), dict[str, int](), []
    for claimed in later["run_id"].tolist():
        number = latest.get(claimed, 1) + 1
        while f"{claimed}~{number}" in taken:
            number += 1
        latest[claimed] = number
        new_ids.append(f"{claimed}~{number}")
    return pd.Series(new_ids, later.index, dtype=object)


def note_near_labels(keys: pa.Table, sources: list[Source]) -> None:
    """Warn of labels that differ only in their case. They stay apart, but are probably a typing mistake."""
    for name in (name for name in CELL if text_bytes.may_have_capitals(keys[name])):
        spellings: dict[str, str] = {}
        for label in pc.unique(keys[name]).drop_null().to_pylist():
            other = spellings.setdefault(label.casefold(), label)
            if other != label:
                source = sources[keys[FILE][pc.index(keys[name], label).as_py()].as_py()]
                if (source.warning or "").count("only in case") < 3:
                    text = f"the {name}s {other!r} and {label!r} differ only in case, and are kept apart"
                    source.remark(Note(text, warns=True))
