"""The fifth check: no row states that it stands for several runs.

`admission.check_stated_count` checks, as each file is read, that it lists as many runs as it states.
"""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from webmcp_stats.loading.checking.loaded_runs import CELL, LoadedRuns
from webmcp_stats.loading.finding.sources import OWN_IDS
from webmcp_stats.loading.own_files.reshaping import STATISTIC
from webmcp_stats.loading.own_files.structure import Question, count_fields
from webmcp_stats.wording import some_of

_ADVICE = "If each record is one run, use rows='runs'."


def signs_of_summaries(names: Sequence[str], has_tasks: bool) -> tuple[list[str], list[str]]:
    """The fields that are named like a number of runs, and those that are named like statistics.

    A run of a task often has one such field, such as the number of its tests or their pass rate, so one is no sign.
    """
    names = [name for name in names if "." not in name]
    statistics = [name for name in names if STATISTIC.search(name)]
    counts = count_fields(tuple(names)) if statistics or not has_tasks else []
    return counts, statistics if len(statistics) > has_tasks else []


def check_not_summaries(runs: LoadedRuns) -> None:
    if runs.has("passed") or runs.has("repeat") or (runs.has("task") and runs.own_sources[0].ids == OWN_IDS):
        return
    counts, statistics = signs_of_summaries(runs.extras, runs.has("task"))
    for name in counts:
        values = runs.table[name]
        if name != "total" and pa.types.is_integer(values.type) and (pc.max(values).as_py() or 0) > 1:
            row = pc.index(pc.greater(values, 1), True).as_py()
            raise Question(
                f"{runs.path(row)}: a record has {name} = {values[row].as_py():,}, so it seems to summarise "
                f"many runs. {_ADVICE}"
            )
    if statistics and runs.count(*CELL) == runs.size:
        raise Question(
            f"{runs.path()}: each arm and task has one record, with fields such as "
            f"{some_of(list(map(repr, statistics)), 2)}. The records seem to summarise runs. {_ADVICE}"
        )
