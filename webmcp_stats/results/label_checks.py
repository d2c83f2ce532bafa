"""Catch a misspelt key of `labels`, which would otherwise have no effect and give no message."""

import re
from collections.abc import Mapping
from difflib import get_close_matches

import pandas as pd

from webmcp_stats.errors import OptionError
from webmcp_stats.results.rounding import Labels
from webmcp_stats.schema import TABLES

_LEAST_SIMILARITY = 0.8
_MOST_LETTERS_MISSING = 2
# Digits and single letters distinguish similar names, such as gpt-4 and gpt-5, or prompt_a and prompt_b.
_IDENTIFYING = re.compile(r"\d|(?<![^\W_])[^\W_](?![^\W_])")


class CheckedLabels(dict[str, str]):
    """Labels whose keys are all known to occur in the data, as a study's are."""


def names_in(frame: pd.DataFrame) -> list[str]:
    """The names that `labels` can replace in a table: its columns, and the values of its text columns."""
    texts = frame.select_dtypes(exclude=["number", "bool"]).drop(columns=["method", "notes"], errors="ignore")
    values = (value for column in texts for value in texts[column].dropna().astype(str).unique())
    return list(dict.fromkeys([*map(str, frame.columns), *values]))


def check_labels(labels: Labels, *shown: pd.DataFrame) -> None:
    """Raise an error for a key that is nearly, but not exactly, a name in these tables that has no label.

    Any other unused key is allowed, because one dict usually serves all the tables and figures of a paper.
    """
    if not isinstance(labels, Mapping | None):
        raise OptionError("`labels` must be a dict of display names, such as {'claude-haiku-4-5': 'Haiku'}.")
    if not labels or isinstance(labels, CheckedLabels):
        return
    names = [name for frame in shown for name in names_in(frame)]
    unlabelled = {name.casefold(): name for name in names if name not in labels}
    known = {*names, *(column for columns in TABLES.values() for column in columns)}
    for key in (key for key in labels if isinstance(key, str) and key not in known):
        folded = key.casefold()
        candidates = [
            name
            for name in unlabelled
            if abs(len(name) - len(folded)) <= _MOST_LETTERS_MISSING
            and _IDENTIFYING.findall(name) == _IDENTIFYING.findall(folded)
        ]
        for nearest in get_close_matches(folded, candidates, n=1, cutoff=_LEAST_SIMILARITY):
            raise OptionError(
                f"`labels` has the key {key!r}, which is not in this result. Did you mean {unlabelled[nearest]!r}? "
                "If these are different things, give both a label."
            )
