"""The sixth check: a row does not hold several runs, in columns such as `baseline_tokens` and `webmcp_tokens`.

`admission.admit` checks the files that have none of our measurements. The files here also have a measurement of the
whole row, so their columns are only questioned if one of them is named like a baseline.
"""

from webmcp_stats.loading.checking.loaded_runs import LoadedRuns
from webmcp_stats.loading.own_files.reshaping import LIKE_AN_ARM, repeated_measurements
from webmcp_stats.loading.own_files.structure import Question
from webmcp_stats.wording import listed


def check_not_wide(runs: LoadedRuns) -> None:
    if runs.hints.patterns or not runs.has_conditions_from_paths:
        return
    for before, after, arms in repeated_measurements(tuple(runs.extras)).values():
        if any(map(LIKE_AN_ARM.search, arms)) and not before.startswith("wrapper") and "." not in "".join(arms):
            examples = listed([repr(f"{before}{arm}{after}") for arm in arms[:3]])
            raise Question(
                f"{runs.path()}: each row may hold several runs, in columns such as {examples}. "
                "If each row is one run, use rows='runs'."
            )
