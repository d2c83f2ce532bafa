"""Keep a table readable when its rows have many different counts of excluded or disrupted runs.

Each count would need a footnote of its own. Instead, a column shows the counts, and one footnote gives each reason.
"""

from collections.abc import Collection

import pandas as pd

from webmcp_stats.results.disruptions import disruption_notes
from webmcp_stats.results.inclusion import exclusion_notes

_MOST_DIFFERENT_COUNTS = 3
# Each printed column, and the columns of the result that add up to the count in its note.
_COUNTS = {
    "n_excluded": ["n_excluded"],
    "n_disrupted": ["n_disrupted"],
    "n_disrupted_baseline": ["n_disrupted_baseline", "n_disrupted_treatment"],
}


def varied_counts(result: pd.DataFrame) -> dict[str, list[int]]:
    """The count columns that have too many different values for footnotes, with each row's count."""
    varied = {}
    for name, parts in _COUNTS.items():
        if all(part in result and pd.api.types.is_numeric_dtype(result[part]) for part in parts):
            counts = result[parts].sum(axis=1).astype(int)
            if counts[counts > 0].nunique() > _MOST_DIFFERENT_COUNTS:
                varied[name] = counts.tolist()
    return varied


def without_shown_counts(result: pd.DataFrame, shown: Collection[str]) -> pd.DataFrame:
    """Swap each note that only repeats a shown count for the footnote that its own module declares.

    A row with several reasons keeps its notes, because the column shows only their total.
    """
    varied = {name: counts for name, counts in varied_counts(result).items() if name in shown}
    if not varied or "notes" not in result:
        return result
    metrics = result["metric"].tolist() if "metric" in result else ["passed"] * len(result)
    notes = []
    for row, text in enumerate(result["notes"].astype(object).fillna("").astype(str)):
        footnote_for: dict[str, str] = {}
        for name, counts in varied.items():
            is_exclusion = name == "n_excluded"
            footnote_for |= (
                exclusion_notes(counts[row], metrics[row]) if is_exclusion else disruption_notes(counts[row])
            )
        notes.append("; ".join(footnote_for.get(note, note) for note in text.split("; ")))
    return result.assign(notes=notes)
