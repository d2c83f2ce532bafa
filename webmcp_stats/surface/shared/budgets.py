"""Check and look up the user's budgets, which give the largest allowed response for each tool."""

from collections.abc import Iterable, Mapping
from numbers import Real

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from webmcp_stats.errors import OptionError, unknown

EVERY_OTHER_TOOL = "*"


def check_budgets(budgets: object, known_tools: Iterable[str]) -> None:
    """Validate the budgets. An unknown tool is an error, so that a misspelt name cannot make an audit pass."""
    if not isinstance(budgets, Mapping):
        raise OptionError(f"budgets must map tools to sizes, such as {{'*': 600}}, but it is {budgets!r}.")
    known = sorted(known_tools, key=str)
    for tool, size in budgets.items():
        if isinstance(size, bool) or not isinstance(size, Real) or not 0 < float(size) < np.inf:
            raise OptionError(f"The budget of {tool!r} is {size!r}. Give a number above 0.")
        if tool != EVERY_OTHER_TOOL and tool not in known:
            raise OptionError(f"A budget names a tool that has no response in the data. {unknown('tool', tool, known)}")


def look_up_tools(amounts: Mapping[str, float], tools: "pd.Series[str]") -> NDArray[np.float64]:
    """Look up each tool's entry, falling back to the "*" entry and then to NaN."""
    codes, names = pd.factorize(tools, use_na_sentinel=False)
    fallback = amounts.get(EVERY_OTHER_TOOL, np.nan)
    return np.array([amounts.get(name, fallback) for name in names], float)[codes]
