"""How results report the runs that keep their log's verdict although a provider or a grader disrupted them."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from webmcp_stats.results.declaration import Field
from webmcp_stats.schema import Disruption
from webmcp_stats.wording import counted

if TYPE_CHECKING:
    from webmcp_stats.results.cells import Cells, Notes

_WHAT_HAPPENED = {
    Disruption.RATE_LIMIT: "ended in a provider's rate limit",
    Disruption.PROVIDER_ERROR: "ended in a provider's error",
    Disruption.GRADER_ERROR: "had an error in the grader",
    Disruption.ENVIRONMENT_ERROR: "had an error in the environment",
    Disruption.NO_VERDICT: "got no verdict",
    Disruption.REFUSAL: "ended in a refusal",
    Disruption.CONTENT_FILTER: "ended in a provider's content filter",
    Disruption.MALFORMED_CALL: "ended in a malformed tool call",
}
_MEANING = (
    "A disrupted run was cut short or left ungraded by the model provider, the grader or the environment. It keeps the "
    "result that its log gives it."
)

DISRUPTED = {"n_disrupted": Field("Disrupted", _MEANING)}
DISRUPTED_ARMS = {
    "n_disrupted_baseline": Field(
        "Disrupted baseline",
        _MEANING,
        out_of="n_disrupted_treatment",
        joint_label="Disrupted",
    ),
    "n_disrupted_treatment": Field("Disrupted treatment"),
}


def disrupted(runs: pd.DataFrame) -> NDArray[np.bool_]:
    """Mark the disrupted runs. Other values in a user's own column of the same name are ignored."""
    if "disruption" not in runs:
        return np.zeros(len(runs), bool)
    return runs["disruption"].isin([kind.value for kind in Disruption]).to_numpy(bool)


def note_disruptions(runs: pd.DataFrame, kept: NDArray[np.bool_], cells: "Cells", notes: "Notes") -> None:
    """Say in each cell's notes how many of the runs that count were disrupted, and by what."""
    if not disrupted(runs).any():
        return
    for kind in _WHAT_HAPPENED:
        counts = cells.tally(runs["disruption"].isin([kind.value]).to_numpy(bool) & kept)
        notes.add_each(counts > 0, lambda n, kind=kind: _describe(counted(n, "run"), kind), counts)


def _describe(runs: str, kind: Disruption) -> str:
    if kind is Disruption.NO_VERDICT:
        return f"{runs} {_WHAT_HAPPENED[kind]}, which the benchmark counts as a failure"
    return f"{runs} {_WHAT_HAPPENED[kind]}, but kept the result given in the log"


def disruption_notes(count: int) -> dict[str, str]:
    """The notes that a row with `count` disrupted runs of one kind can have, each with a footnote without the count."""
    return {_describe(counted(count, "run"), kind): _describe("the disrupted runs", kind) for kind in _WHAT_HAPPENED}
