"""Keep apart the tests of different files that have one name and different content."""

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from webmcp_stats.dataset.conform import TEXT, to_frame
from webmcp_stats.loading.assembling.origins import FILE
from webmcp_stats.loading.files.protocol import Note
from webmcp_stats.loading.finding.sources import Source
from webmcp_stats.wording import some_of

FINGERPRINT = "task_fingerprint"  # the column that holds a task's name, a space and a hash of the task's content
_HASH = r" #[0-9a-f]{8}$"


def separated_tasks(runs: pa.Table, sources: list[Source]) -> pa.Array | None:
    """Return the runs' tasks with each shared name replaced by the fingerprint, or None if no name is shared.

    Tasks that the user has named, with `columns`, a path or `relabel`, are left as they are.
    """
    distinct = pc.unique(runs[FINGERPRINT].cast(TEXT))
    if len(pc.unique(pc.replace_substring_regex(distinct, _HASH, ""))) == len(distinct):
        return None
    frame = to_frame(runs)
    task, fingerprint = frame["task"], frame[FINGERPRINT].astype(frame["task"].dtype)
    name = fingerprint.str.replace(_HASH, "", regex=True)
    is_mapped = frame[FILE].isin([index for index, source in enumerate(sources) if "task" in source.mapped])
    name = name.where(((task == name) | (task == fingerprint)).fillna(False) & ~is_mapped)
    is_renamed = ((fingerprint.groupby(name).transform("nunique") > 1) & (task != fingerprint)).fillna(False)
    if not is_renamed.any():
        return None
    for index, names in task[is_renamed].groupby(frame[FILE]):
        text = (
            f"another file has a different test under the same name as {some_of(list(map(repr, pd.unique(names))), 3)}"
            ", so a hash of each test's content was added to its name. To pair such tests anyway, map 'task' "
            "with `columns`, or use `relabel`"
        )
        sources[int(str(index))].remark(Note(text, warns=True))
    return pa.array(task.mask(is_renamed, fingerprint), TEXT)
