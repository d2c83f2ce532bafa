"""A number as a paper prints it, such as "+25.6%": its value, its precision and its format."""

import math
import re
from typing import NamedTuple

from webmcp_stats.errors import OptionError
from webmcp_stats.results.rounding import MINUS, MISSING

_PRINTED = re.compile(
    rf"(?P<sign>[-+{MINUS}]?)(?P<currency>[$€£]?)(?P<whole>[1-9]\d{{0,2}}(?:,\d{{3}})+|\d+|(?=\.\d))"
    r"(?:\.(?P<decimals>\d+))?(?:[eE](?P<exponent>[-+]?\d{1,3}))?(?P<unit> ?(?:[%×]|[^\W\d_]+))?"
)
_FACTORS = {"%": 100, "percent": 100, "k": 1e-3, "K": 1e-3, "thousand": 1e-3}
_FACTORS |= {"M": 1e-6, "million": 1e-6, "B": 1e-9, "billion": 1e-9}
_UNITS_OF_OUR_COLUMNS = ("", "s", "×", "x", "USD", "tokens", "characters", "calls", "runs", "tasks", "cells")


class Printed(NamedTuple):
    """`number` is the value as written. Results are multiplied by `factor`, such as 100 for a percentage."""

    number: float
    factor: float
    decimals: int
    exponent: int | None
    is_signed: bool
    is_grouped: bool
    currency: str
    unit: str

    @classmethod
    def parse(cls, written: str | float, scale: float = 1) -> "Printed":
        parts = _PRINTED.fullmatch(str(written).strip())
        if parts is None:
            raise OptionError(
                f"{written!r} is not a printed number. Write it like 1,422 or 0.032 or +25.6% or 2.5e-14, "
                "with a point for decimals."
            )
        decimals, unit = parts["decimals"] or "", parts["unit"] or ""
        if scale == 1 and unit.strip() not in (*_FACTORS, *_UNITS_OF_OUR_COLUMNS):
            raise OptionError(
                f"The unit of {written!r} may differ from the column's. Remove the unit, or give the claim a `scale`."
            )
        size = float(f"{parts['whole'].replace(',', '')}.{decimals}0e{parts['exponent'] or 0}")
        return cls(
            number=-size if parts["sign"] in ("-", MINUS) else size,
            factor=scale * _FACTORS.get(unit.strip(), 1),
            decimals=len(decimals),
            exponent=int(parts["exponent"]) if parts["exponent"] else None,
            is_signed=bool(parts["sign"]),
            is_grouped="," in parts["whole"] or size < 1000,
            currency=parts["currency"],
            unit=unit,
        )

    @property
    def value(self) -> float:
        return self.number / self.factor

    def matches(self, value: float) -> bool:
        """Whether the value rounds to this number. An exact half may round either up or down."""
        half_digit = 0.5 * 10.0 ** ((self.exponent or 0) - self.decimals)
        return abs(value * self.factor - self.number) <= half_digit * (1 + 1e-9)

    def write(self, value: float) -> str:
        """Write another value in this format. A value that matches gets exactly the stated digits."""
        if math.isnan(value):
            return MISSING
        number = self.number if self.matches(value) else value * self.factor
        if self.exponent is None:
            digits = f"{abs(number):{',' if self.is_grouped else ''}.{self.decimals}f}"
        elif self.matches(value):
            digits = f"{abs(number) / 10.0**self.exponent:.{self.decimals}f}e{self.exponent}"
        else:
            digits = re.sub(r"e\+?(-?)0*(?=\d)", r"e\1", f"{abs(number):.{self.decimals}e}")
        sign = MINUS if number < 0 else "+" if self.is_signed and number > 0 else ""
        return f"{sign}{self.currency}{digits}{self.unit}"
