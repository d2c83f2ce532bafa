"""Choose the table that answers a study's title, and give a comparison of several cells its overall change."""

import inspect

import pandas as pd

from webmcp_stats.analyses.comparisons.compare import compare
from webmcp_stats.analyses.comparisons.decide import decide
from webmcp_stats.analyses.comparisons.overall import overall
from webmcp_stats.results.metadata import by_of
from webmcp_stats.study.spec import Call, Spec, TableKeys


def primary_table(spec: Spec) -> str | None:
    """The study's `primary`. Without one, it is the first decision, the first comparison or the first table."""
    preferred = [name for kind in (decide, compare) for name, call in spec.tables.items() if call.function is kind]
    return spec.primary or next(iter([*preferred, *spec.tables]), None)


def overall_table(spec: Spec, primary: str, result: pd.DataFrame) -> tuple[str, Call[TableKeys]] | None:
    """The name and the call of the table that sums up the primary comparison: the study's own if it has one.

    A comparison that shows only some of its cells gets none, since an overall change would speak of them all.
    """
    call, by = spec.tables[primary], by_of(result)
    if call.function is not compare or call.own.where or not by or len(result[by].drop_duplicates()) < 2:
        return None
    parameters = inspect.signature(overall).parameters
    options = {name: parameter.default for name, parameter in parameters.items() if name != "data"}
    options |= {name: value for name, value in call.options.items() if name in options and name != "by"}
    for name, other in spec.tables.items():
        if other.function is overall and other.options == options and not other.own.where:
            return name, other
    name = "overall"
    while name in map(str.lower, spec.tables):
        name += "-change"
    return name, Call(TableKeys("overall"), overall, options, call.place)
