"""Turn an analysis's table into a result that says what it is and shows itself."""

import functools
import inspect
import json
from collections.abc import Callable
from typing import Any, ParamSpec, cast

import numpy as np
import pandas as pd

from webmcp_stats.registry import is_analysis
from webmcp_stats.render.table import table
from webmcp_stats.results.declaration import Analysis, declaration
from webmcp_stats.results.shared_fields import MEANING

_Parameters = ParamSpec("_Parameters")

_RECORDED_OPTIONS = ("confidence", "on", "alternative", "alpha", "margin")
_DESCRIBING = ("analysis", "by", "statistic", "confidence")
_NO_ROWS = "The result has no rows."


class Result(pd.DataFrame):
    """A DataFrame that shows itself as a rounded table, also after its rows are sorted, filtered or sliced.

    An operation that removes the columns which describe the result, such as selecting a few columns, gives a plain
    DataFrame.
    """

    @property
    def _constructor(self) -> Callable[..., pd.DataFrame]:
        return _result_or_frame

    def __repr__(self) -> str:
        if not _shows_as_table(self):
            return repr(pd.DataFrame(self))
        return table(self).preview("text", pd.get_option("display.max_rows")) if len(self) else _NO_ROWS

    def _repr_html_(self) -> str | None:
        if not _shows_as_table(self):
            return cast(str | None, pd.DataFrame(self)._repr_html_())  # type: ignore[operator]
        return table(self).preview("html", pd.get_option("display.max_rows")) if len(self) else None


def _result_or_frame(*args: Any, **kwargs: Any) -> pd.DataFrame:
    frame = pd.DataFrame(*args, **kwargs)
    return Result(frame) if all(name in frame.columns for name in _DESCRIBING) else frame


def _shows_as_table(frame: pd.DataFrame) -> bool:
    """Whether the rows are still those of an analysis. After `isna`, `astype(str)` or `groupby`, they are not."""
    if not frame.columns.is_unique or not set(_DESCRIBING) <= set(frame.columns) or any(frame.index.names):
        return False
    is_text = pd.api.types.infer_dtype(frame["confidence"]) == "string"
    return not is_text and all(is_analysis(str(name)) for name in frame["analysis"].unique())


def declared(function: Callable[_Parameters, pd.DataFrame]) -> Callable[_Parameters, pd.DataFrame]:
    """Mark the function that a module's ``ANALYSIS`` describes.

    Its table gains the columns that say what it is, and the columns of the answer go first.
    """
    signature = inspect.signature(function)

    @functools.wraps(function)
    def analyse(*args: _Parameters.args, **kwargs: _Parameters.kwargs) -> pd.DataFrame:
        result, analysis = function(*args, **kwargs), declaration(function.__name__)
        call = signature.bind(*args, **kwargs)
        call.apply_defaults()
        meaning: dict[str, Any] = {"analysis": function.__name__, "statistic": analysis.statistic, "confidence": None}
        meaning |= {name: call.arguments[name] for name in _RECORDED_OPTIONS if name in call.arguments}
        missing = {name: np.nan if value is None else value for name, value in meaning.items() if name not in result}
        result = result.assign(**missing, **({} if "by" in result else {"by": "[]"}))
        return Result(result[_answer_first(result, analysis)])

    return analyse


def _answer_first(result: pd.DataFrame, analysis: Analysis) -> list[str]:
    answer = [f"{name}{part}" for name in analysis.answer_columns(result) for part in ("", "_low", "_high")]
    by = [name for text in result["by"].iloc[:1] for name in json.loads(text)]
    names = dict.fromkeys([*by, *answer, *result.columns])
    return [name for name in [*(name for name in names if name not in MEANING), *MEANING] if name in result]
