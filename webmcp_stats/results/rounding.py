"""How numbers are rounded for a reader. Results themselves keep full precision."""

import math
from collections.abc import Callable, Mapping
from decimal import ROUND_HALF_UP, Decimal, localcontext
from numbers import Real
from typing import Any, TypeAlias

import pandas as pd

from webmcp_stats.schema import column_label

MISSING = "–"
MINUS = "−"
Labels: TypeAlias = Mapping[str, str] | None


def quantity(value: Any, *, signed: bool = False, decimals: int | None = None) -> str:
    """Round to a whole number from 100 up, and to three digits below: 14,264, 950, 6.46, 0.00853.

    A half below 1,000, such as a median of 512.5, is kept. `decimals` is ignored from 1,000 up, and for a value that
    it would turn into 0.
    """
    if pd.isna(value):
        return MISSING
    size = abs(float(value))
    if math.isinf(size):
        digits = "∞"
    elif size >= 1e15 or 0 < size < 1e-6:
        digits = f"{size:.2e}"
    else:
        if decimals is None or size >= 1000 or 0 < size < 0.5 * 10**-decimals:
            decimals = _decimals(size, is_exact=(size * 2).is_integer())
        digits = _rounded(size, decimals)
    return _sign(value, signed) + digits


def signed_quantity(value: Any) -> str:
    return quantity(value, signed=True)


def rounded_together(write: Callable[[Any], str], value: Any, low: Any, high: Any) -> list[str]:
    """Write an estimate and the ends of its interval. Quantities all get the same number of decimals."""
    entry = (value, low, high)
    sizes = sorted(abs(float(each)) for each in entry if not pd.isna(each) and 0 < abs(each) < math.inf)
    if write not in (quantity, signed_quantity) or not sizes:
        return [write(each) for each in entry]
    if all((size * 2).is_integer() for size in sizes):
        decimals = 0 if sizes[-1] >= 1000 else max(_decimals(size, is_exact=True) for size in sizes)
    else:  # the middle size is usually the estimate's, but not if that is near 0 in a wide interval
        decimals = _decimals(sizes[len(sizes) // 2], is_exact=False)
    return [quantity(each, signed=write is signed_quantity, decimals=decimals) for each in entry]


def _decimals(size: float, is_exact: bool) -> int:
    """`is_exact` says that the size is a whole number or a half."""
    if is_exact:
        return int(size < 1000 and not size.is_integer())
    return max(0, 2 - math.floor(math.log10(size)))


def percent(value: Any, *, signed: bool = False) -> str:
    """A fraction with one decimal, or with more where that would make it look like exactly 0% or 100%."""
    if pd.isna(value):
        return MISSING
    size = abs(float(value)) * 100
    if math.isinf(size):
        return _sign(value, signed) + "∞"
    decimals = 0 if size >= 1000 else 1
    while decimals < 4 and round(size, decimals) in (0, 100) and not math.isclose(size, round(size), abs_tol=1e-6):
        decimals += 1
    return f"{_sign(value, signed)}{_rounded(size, decimals)}%"


def level(fraction: Any) -> str:
    """A confidence level or a margin, with no needless digits: 95%, 2.5%."""
    return MISSING if pd.isna(fraction) else f"{fraction * 100:.4g}%"


def points(value: Any) -> str:
    """A difference between two rates, in percentage points."""
    return percent(value, signed=True).replace("%", " pts")


def p_value(value: Any, alpha: float | None = None) -> str:
    """Three decimals, or more where rounding would cross alpha; small values as 2.5e-14, never as 0."""
    if pd.isna(value):
        return MISSING
    value = float(f"{value:.12g}")  # the last bits differ between processors, and must not decide how 0.0625 rounds
    if value < 0.001:
        return f"{value:.1e}".replace("e-0", "e-")
    decimals, alpha = 3, alpha or 0.05
    while decimals < 8 and (round(value, decimals) <= alpha) != (value <= alpha):
        decimals += 1
    return f"{value:.{decimals}f}"


def tick_label(value: float) -> str:
    """An axis tick: 20k, 1.5M, 0.002."""
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= size:
            return f"{_sign(value, False)}{abs(value) / size:.6g}{suffix}"
    return f"{_sign(value, False)}{abs(value):.6g}"


def label(value: Any, labels: Labels = None) -> str:
    """A value from the data, such as a model, under the display name that the user gave it."""
    text = "(none)" if pd.api.types.is_scalar(value) and pd.isna(value) else str(value)
    names: Mapping[Any, str] = labels or {}
    return names.get(text, names.get(value, text) if isinstance(value, Real) else text)


def heading(column: str, labels: Labels = None) -> str:
    """A column of the data, such as a metric, under its display name."""
    return (labels or {}).get(column, column_label(column))


def _rounded(size: float, decimals: int) -> str:
    """Round halves up, ignoring floating-point error, so that 58.75 is printed the same on every processor."""
    with localcontext(rounding=ROUND_HALF_UP):
        return f"{Decimal(f'{size:.{decimals + 6}f}'):,.{decimals}f}"


def _sign(value: float, signed: bool) -> str:
    return MINUS if value < 0 else "+" if signed and value > 0 else ""
