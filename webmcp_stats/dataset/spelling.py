"""Parse names, numbers, verdicts and times as people write them. A parser's ValueError says how to fix the value."""

import math
import re
from collections.abc import Iterable
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from typing import Any, Literal

from pydantic_core import to_json

# "1,234" and "1.234" are ambiguous. They are accepted if other cells show which decimal mark is in use or, unless they
# are counts, if their mark is the probable decimal mark.
DecimalMark = Literal[".", ",", "probably .", "probably ,", "unknown"]

UNKNOWN_WORDS = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "-", "–", "—"})
UNKNOWN_WORDS |= {"#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}  # a spreadsheet's error cells
_YES = {"true", "t", "yes", "y", "pass", "passed", "success", "ok", "correct", "✓", "✔", "✅"}
_NO = {"false", "f", "no", "n", "fail", "failed", "failure", "incorrect", "✗", "✘", "❌"}
_YES |= {"wahr", "vrai", "verdadero", "vero", "waar"}  # what a localised spreadsheet exports
_NO |= {"falsch", "faux", "falso", "onwaar"}
# The minus sign, and the full-width forms that East Asian keyboards type.
_AS_ASCII = {ord("−"): ord("-")} | {0xFEE0 + code: code for code in b"0123456789.,-+%$"}
_OTHER_CURRENCIES = "¢£¥฿\u20a0-\u20cf￠￡￥￦"

_PLAIN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_TWO_READINGS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = {
    ".": re.compile(r"[+-]?[1-9]\d{0,2}(,\d{2,3})*,\d{3}(\.\d*)?"),
    ",": re.compile(r"[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}
_SPACED_THOUSANDS = re.compile(r"(?<=\d)[ \u00a0\u202f'’](?=\d{3}(?!\d))")
_NUMERIC_DATE = re.compile(r"(\d{1,2})([./-])(\d{1,2})\2\d{2,4}(?!\d)")
_SPREADSHEET_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)


@lru_cache(maxsize=4096)
def folded(name: str) -> str:
    """Reduce "Cost (USD)", "costUsd" and "cost_usd" to one name. Any currency sign but the dollar's stays in it."""
    return re.sub(rf"[^\w{_OTHER_CURRENCIES}]+|_", "", name).casefold() or name


def as_text(value: Any) -> str | None:
    """Return text unchanged, and any other value as compact JSON, the way JSON.stringify writes it."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, float):
        return None if math.isnan(value) else repr(value).removesuffix(".0")
    if isinstance(value, date):
        return value.isoformat()
    return to_json(value, inf_nan_mode="null", fallback=_as_plain).decode()


def _as_plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _bare(text: str) -> str:
    return _SPACED_THOUSANDS.sub("", text.strip().translate(_AS_ASCII).strip("$% \u00a0"))


def _reading(bare: str, decimal_mark: str) -> str | None:
    if _GROUPED[decimal_mark].fullmatch(bare):
        bare = bare.replace("," if decimal_mark == "." else ".", "")
    elif ("," if decimal_mark == "." else ".") in bare:
        return None
    bare = bare.replace(",", ".")
    return bare if _PLAIN.fullmatch(bare) else None


def decimal_marks(texts: Iterable[str]) -> set[DecimalMark]:
    """Find the decimal marks in use. "0,5" and "1.234.567" imply a decimal comma, while "1,234" is ambiguous."""
    marks: set[DecimalMark] = set()
    for bare in map(_bare, texts):
        if bool(_reading(bare, ".")) != bool(_reading(bare, ",")):
            marks.add("." if _reading(bare, ".") else ",")
    return marks


def as_number(value: Any, decimal_mark: DecimalMark = "probably .") -> float | int | None:
    if isinstance(value, str):
        if value.strip().casefold() in UNKNOWN_WORDS:
            return None
        bare = _bare(value)
        is_settled = decimal_mark in (".", ",") or decimal_mark[-1] in bare
        if not is_settled and _TWO_READINGS.fullmatch(bare):
            raise ValueError(
                f"could be {bare.replace(',', '.')} or {re.sub('[.,]', '', bare)}. "
                "Remove the thousands separator or, if it is a decimal mark, add a zero at the end"
            )
        plain = (decimal_mark[-1] == "," and _reading(bare, ",")) or _reading(bare, ".") or _reading(bare, ",")
        if plain is None:
            raise ValueError("is not a number. Correct it, or leave it empty if it is unknown")
        if "%" in value:
            plain = repr(float(f"{plain}e-2"))
        value = int(plain) if plain.lstrip("+-").isdigit() else float(plain)
    if not isinstance(value, int | float):
        raise ValueError("is not a number. Correct it, or map another field with `columns`")
    if abs(value) > 1e300:
        raise ValueError("is not a finite number. Correct it, or leave it empty if it is unknown")
    return None if math.isnan(value) else value


def as_count(value: Any, decimal_mark: DecimalMark = "probably .") -> int | None:
    number = as_number(value, decimal_mark if decimal_mark in (".", ",") else "unknown")
    if number is None:
        return None
    if isinstance(value, bool) or number != int(number) or not 0 <= number < 2**53:
        raise ValueError("is not a count. Write a whole number from 0 up, or leave it empty if it is unknown")
    return int(number)


def as_verdict(value: Any) -> bool | None:
    word = (as_text(value) or "").strip().casefold()
    if word in UNKNOWN_WORDS:
        return None
    if word in _YES or re.fullmatch(r"1([.,]0+)?", word):
        return True
    if word in _NO or re.fullmatch(r"0([.,]0+)?", word):
        return False
    raise ValueError(
        "is neither yes nor no. Write true/false, yes/no, pass/fail or 1/0, or error if the run got no verdict"
    )


def is_day_first(texts: Iterable[str]) -> bool | None:
    """Whether dates such as 03/04/2026 put the day first, where other dates of the column show it."""
    proofs = set()
    for match in filter(None, (_NUMERIC_DATE.match(text.strip()) for text in texts)):
        if int(match[1]) > 12 or match[2] == ".":
            proofs.add(True)
        elif int(match[3]) > 12:
            proofs.add(False)
    return proofs.pop() if len(proofs) == 1 else None


def as_time(value: Any, day_first: bool | None = None) -> datetime | None:
    """A time without a zone is taken as UTC. A number is a Unix time or a spreadsheet's day count."""
    text = (as_text(value) or "").strip()
    if text.casefold() in UNKNOWN_WORDS:
        return None
    match = _NUMERIC_DATE.match(text)
    if match and day_first is None and int(match[1]) != int(match[3]):
        raise ValueError("could have its day or its month first. Write dates as 2026-10-04")
    try:
        moment = _parse_time(text, bool(match and day_first))
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError, OSError):
        raise ValueError("is not a time. Write it as 2026-10-04T13:50:30Z") from None


def _parse_time(text: str, day_first: bool) -> datetime:
    try:
        if re.fullmatch(r"\d{5}([.,]\d+)?", text):
            return _SPREADSHEET_EPOCH + timedelta(seconds=round(float(text.replace(",", ".")) * 86400, 3))
        if match := re.fullmatch(r"(\d{10}(?:\d{3}){0,3})(\.\d+)?", text):
            return datetime.fromtimestamp(float(text) / 10 ** (len(match[1]) - 10), UTC)
        return datetime.fromisoformat(text)
    except ValueError:
        from dateutil.parser import parse  # type: ignore[import-untyped, unused-ignore]

        # Parsing against two defaults shows whether the text itself holds a whole date.
        first: datetime
        first, second = (parse(text, default=datetime(n, n, n), dayfirst=day_first, tzinfos=_zone) for n in (1, 2))
        if first != second:
            raise
        return first


def _zone(name: str | None, offset: int | None) -> int | None:
    if name and offset is None:
        raise ValueError  # "CST" is three different zones
    return offset
