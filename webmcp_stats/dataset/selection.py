"""Select the rows whose columns have given values or lie within bounds, for both runs and results."""

import operator
from collections.abc import Callable, Collection, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from webmcp_stats.errors import OptionError, check_choice, unknown

# Each bound is turned into an upper bound. An entry gives that transformation, and whether equality is allowed.
BOUNDS: dict[str, tuple[Callable[[Any], Any], bool]] = {
    "above": (operator.neg, False),
    "at_least": (operator.neg, True),
    "below": (operator.pos, False),
    "at_most": (operator.pos, True),
    "within": (abs, True),
}


def satisfies(values: NDArray[np.floating[Any]], bound: str, limit: float) -> NDArray[np.bool_]:
    """Mark the values that satisfy a bound, allowing for rounding error. An unknown value satisfies no bound."""
    size_of, may_equal = BOUNDS[bound]
    is_equal = np.isclose(size_of(values), size_of(limit), rtol=1e-12, atol=0)
    return np.where(is_equal, may_equal, size_of(values) < size_of(limit))


def _plain_number(limit: Any) -> float:
    if not isinstance(limit, Real) or isinstance(limit, bool) or np.isnan(float(limit)):
        raise OptionError(f"The bound {limit!r} is not a number. Write it like 50_000 or 0.25, without quotes.")
    return float(limit)


def matching_rows(
    frame: pd.DataFrame,
    conditions: Mapping[str, Any],
    *,
    labels: Collection[str],
    read_limit: Callable[[Any], float] = _plain_number,
) -> NDArray[np.bool_]:
    """The rows in which each column has the given value, has one of a list, or satisfies a dict of bounds.

    A value that could never match is an error, so that a typo does not select nothing. This means a value
    of the wrong type or, in the `labels` columns, one that does not occur. None stands for an unknown value.
    """
    kept = np.ones(len(frame), bool)
    for column, wanted in conditions.items():
        check_choice("`where` column", column, frame.columns)
        if isinstance(wanted, Mapping):
            kept &= _keeps_to(frame[column], wanted, read_limit)
        else:
            kept &= _is_among(frame[column], as_values(wanted), is_label=column in labels)
    return kept


def as_values(wanted: Any) -> list[Any]:
    """One value or several, as a list."""
    return list(wanted) if pd.api.types.is_list_like(wanted) else [wanted]


def _kind(values: "pd.Series[Any]") -> str:
    known = values.dropna()
    inferred = pd.api.types.infer_dtype(known.astype(object) if known.dtype == "category" else known)
    if known.empty:
        return "unknown"
    if inferred.startswith("datetime"):
        return "time"
    return {"string": "text", "boolean": "true/false"}.get(inferred, "number")


def _as_time(value: Any) -> pd.Timestamp:
    try:
        return pd.Timestamp(pd.to_datetime(str(value), utc=True, format="ISO8601"))
    except ValueError:
        raise OptionError(f"{value!r} is not a time. Write it as 2026-10-04 or 2026-10-04T13:50:30Z.") from None


def _keeps_to(values: "pd.Series[Any]", bounds: Mapping[str, Any], read_limit: Callable[[Any], float]) -> Any:
    kind = _kind(values)
    if kind == "text":
        raise OptionError(f"Column {values.name!r} holds text, so it has no bounds. Give a value or a list of values.")
    if not bounds:
        raise OptionError(f"No bound is given for {values.name!r}. Choose from: {', '.join(BOUNDS)}.")
    kept = np.ones(len(values), bool)
    for bound, limit in bounds.items():
        check_choice("bound", bound, BOUNDS)
        if kind == "time" or values.dtype.kind == "M":
            seconds_after = (pd.to_datetime(values, utc=True) - _as_time(limit)).dt.total_seconds()
            kept &= satisfies(seconds_after.to_numpy(np.float64), bound, 0)
        else:
            kept &= satisfies(values.astype("Float64").to_numpy(np.float64, na_value=np.nan), bound, read_limit(limit))
    return kept


def _is_among(values: "pd.Series[Any]", wanted: list[Any], is_label: bool) -> Any:
    if not wanted:
        raise OptionError(f"The list for {values.name!r} is empty, so it selects nothing. Give it a value.")
    if not all(map(pd.api.types.is_scalar, wanted)):
        raise OptionError(f"The list for {values.name!r} should hold single values, such as text or numbers.")
    given, kind = [each for each in wanted if not pd.isna(each)], _kind(values)
    if is_label:
        # The command line gives a number as text, and a label such as 1 is often typed without quotes.
        texts = values.astype("string")
        present = dict.fromkeys(texts.dropna().unique().tolist())
        for each in given:
            if str(each) not in present and not (kind != "text" and values.isin([each]).any()):
                raise unknown(str(values.name), each, present)
        is_match = texts.astype(object).isin(set(map(str, given))) | values.astype(object).isin(given)
    elif kind == "time":
        is_match = pd.to_datetime(values, utc=True).isin([_as_time(each) for each in given])
    else:
        for each in given:
            if kind not in ("unknown", _kind(pd.Series([each]))):
                raise OptionError(f"Column {values.name!r} holds {kind} values, so it is never {each!r}.")
        is_match = values.astype(object).isin(given)
    return is_match.to_numpy(bool) | (values.isna().to_numpy() & (len(given) < len(wanted)))
