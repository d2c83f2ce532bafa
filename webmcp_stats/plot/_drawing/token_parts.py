"""Name and order the parts of a run's tokens, for `breakdown` and `explain`."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from webmcp_stats.results.inputs import numbers
from webmcp_stats.results.rounding import (
    Labels,
    label,
)

_ORDER = ("model calls", "prompt", "prompt size", "response", "output", "other")
_MOST_TOOLS = 5
OTHER_TOOLS = "other tools' responses"


def parts_table(
    result: pd.DataFrame, cell: NDArray[np.intp], part: str, amount: str, labels: Labels, ranked_by: str | None = None
) -> pd.DataFrame:
    """The `amount` with a row for each cell and a column for each `part`, NaN where a cell lacks it.

    The largest tools, by `ranked_by` or else by `amount`, have a column each, and the rest share one.
    """
    amounts, is_response = pd.Series(numbers(result, amount)), result[part].eq("response")
    tools = pd.Series([f"{label(tool, labels)} responses" for tool in result["tool"]]).where(is_response)
    sizes = pd.Series(numbers(result, ranked_by or amount)).abs()
    weights = sizes.groupby(tools).sum().sort_values(ascending=False, kind="stable")
    named = list(weights.index if len(weights) <= _MOST_TOOLS + 1 else weights.index[:_MOST_TOOLS])
    names = tools.where(tools.isin(named), OTHER_TOOLS).where(is_response, result[part].astype(object))
    order = [name for kind in _ORDER for name in ([*named, OTHER_TOOLS] if kind == "response" else [kind])]
    table = amounts.groupby([cell, names]).sum(min_count=1).unstack()
    return table[[name for name in dict.fromkeys([*order, *table]) if name in table]]


def estimate_remark(result: pd.DataFrame) -> str:
    """A sentence for the caption, if any of the splits was fitted."""
    is_estimated = numbers(result, "estimated") == 1
    which = "The split is" if is_estimated.all() else "Some splits are"
    return f" {which} estimated by a fit, as the logs lack the tokens of each model call." * bool(is_estimated.any())
