"""Keep some of the runs."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from webmcp_stats.dataset.backing import Removed
from webmcp_stats.dataset.selection import as_values, matching_rows
from webmcp_stats.dataset.steps.change import Change
from webmcp_stats.dataset.tables import Tables, removal
from webmcp_stats.errors import OptionError
from webmcp_stats.wording import counted, listed, some_of

_FREE_TEXT = ("error", "limit", "final_response")


def where(data: Tables, mask: NDArray[np.bool_] | None, conditions: Mapping[str, Any]) -> Change:
    if mask is None and not conditions:
        raise OptionError('`where` needs a condition, such as task="extract" or tokens={"below": 50_000}.')
    runs = data.runs
    # A capture or a payload audit has conditions without runs, and those can be selected too.
    elsewhere = pd.concat([data.read(table, ["condition"]).drop_duplicates() for table in ("payloads", "tools")])
    without_runs = sorted(set(elsewhere["condition"].dropna()) - set(runs["condition"].dropna().unique()))
    rows = runs[[name for name in runs if name in conditions]] if set(conditions) <= set(runs) else runs
    if "condition" in conditions:
        rows = rows.reindex(range(len(runs) + len(without_runs)))
        rows.loc[len(runs) :, "condition"] = without_runs
    labels = [name for name in rows.columns if isinstance(rows[name].dtype, pd.StringDtype) and name not in _FREE_TEXT]
    kept = matching_rows(rows, conditions, labels=labels)[: len(runs)]

    bounded = [name for name, wanted in conditions.items() if isinstance(wanted, Mapping)]
    n_unknown = int(runs[bounded].isna().any(axis=1).sum())
    tests = [_in_words(name, wanted) for name, wanted in conditions.items()]
    if mask is not None:
        kept, tests = kept & mask, [*tests, "a mask that was given in code is true"]

    removed = removal(runs, ~kept)
    if "condition" in conditions:
        removed |= Removed(conditions=frozenset(without_runs) - set(map(str, as_values(conditions["condition"]))))
    summary = f"Kept {kept.sum():,} of {counted(len(runs), 'run')}, where {listed(tests)}."
    if n_unknown:
        summary += f" The value to compare was unknown in {n_unknown:,} of those left out."
    details = {"n_kept": int(kept.sum()), "n_removed": int((~kept).sum())}
    return Change({"runs": runs[kept]}, summary, details, removed=removed)


def as_mask(mask: Any, index: "pd.Index[Any]") -> NDArray[np.bool_]:
    """One true or false for each run. A Series is matched to the runs by its index, and unknown counts as false."""
    if isinstance(mask, Mapping) or not pd.api.types.is_list_like(mask):
        raise OptionError(
            f'`where` takes keywords, such as task="extract", or a boolean Series, but not a {type(mask).__name__}.'
        )
    series = mask if isinstance(mask, pd.Series) else pd.Series(list(mask))
    if pd.api.types.infer_dtype(series) not in ("boolean", "empty"):
        raise OptionError("The mask should hold true and false, as data.runs['tokens'] < 50_000 does.")
    is_aligned = not isinstance(mask, pd.Series) or series.index.equals(index)
    if not is_aligned and series.index.is_unique and len(series) == len(index) and index.isin(series.index).all():
        series, is_aligned = series.reindex(index), True
    if not is_aligned or len(series) != len(index):
        raise OptionError("The mask's rows are not this Dataset's runs. Make it from the `runs` of the same Dataset.")
    return series.astype("boolean").to_numpy(bool, na_value=False)


def _in_words(name: str, wanted: Any) -> str:
    if isinstance(wanted, Mapping):
        return f"{name} is " + " and ".join(f"{bound.replace('_', ' ')} {limit}" for bound, limit in wanted.items())
    values = ["unknown" if pd.isna(each) else _value_in_words(each) for each in as_values(wanted)]
    return f"{name} is {values[0]}" if len(values) == 1 else f"{name} is one of {some_of(values, 10)}"


def _value_in_words(value: object) -> str:
    return str(value).lower() if isinstance(value, bool | np.bool_) else str(value)
