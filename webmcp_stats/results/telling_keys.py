"""Name a result's rows by only those keys that tell them apart."""

from collections.abc import Sequence

import pandas as pd

from webmcp_stats.results.metadata import cell_names, key_columns
from webmcp_stats.results.rounding import Labels


def telling_keys(rows: pd.DataFrame, keys: Sequence[str]) -> list[str]:
    """The keys that differ between the rows, or all of them if none does."""
    return [key for key in keys if rows[key].nunique(dropna=False) > 1] or list(keys)


def short_row_names(rows: pd.DataFrame, labels: Labels) -> list[str]:
    """Like `row_names`, but without the parts that all the rows share."""
    return cell_names(rows, telling_keys(rows, key_columns(rows)), labels)
