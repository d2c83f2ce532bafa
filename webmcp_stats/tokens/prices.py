"""Find what a model's tokens cost: in the user's prices, or in those that genai-prices ships."""

import math
import re
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from importlib.metadata import version
from numbers import Real
from typing import Any, NamedTuple

from webmcp_stats.errors import OptionError, check_choice

PARTS = ("input", "output", "cache_read", "cache_write")
# Few calls use these, so a model may have no price for them. A call that does use one then has no cost.
OPTIONAL_PARTS = ("cache_write_1h", "web_searches")
_PUBLISHED_AS = {part: f"{part}_mtok" for part in (*PARTS, "cache_write_1h")} | {"web_searches": "web_searches_kcount"}
# The request settings under which genai-prices lists each `billing_mode`. Any other mode is a service tier.
_MODE_SETTINGS = {"batch": ("processing",), "fast": ("speed", "service_tier")}
# What may stand around a listed name without making it another model: a region or maker, and a date or version.
_NAME_PREFIX = re.compile(r"(models/|publishers/\w+/models/)?([a-z-]+\.)*")
_NAME_SUFFIX = re.compile(r"(\d{2,})?([-@_](\d{2,}|latest|preview|exp|v\d+)(:\d)?)*(:\d)?(\[1m\])?")
# A run without a date gets the latest prices. The clock is not used, so that a rerun gives the same costs.
_LATEST = datetime(9999, 1, 1, 12, tzinfo=UTC)


class Tier(NamedTuple):
    """US dollars per million tokens, or per thousand web searches, for a call with over `above` input tokens."""

    above: int
    input: float
    output: float
    cache_read: float
    cache_write: float
    cache_write_1h: float | None
    web_searches: float | None


class Rates(NamedTuple):
    """The prices of one model. `tiers` starts with the base prices, and most models have no other."""

    origin: str
    listed_as: str
    tiers: tuple[Tier, ...]


def _tier(above: int, prices: Mapping[str, float | None]) -> Tier:
    """Cached tokens are input tokens, so without a price of their own they cost what input costs."""
    known = {part: float(price) for part, price in prices.items() if price is not None}
    return Tier(above, *(known.get(part, known["input"]) for part in PARTS), *map(known.get, OPTIONAL_PARTS))


def price_name(model: str, mode: str) -> str:
    """The key under which the user gives the prices of a model in a billing mode, such as "my-model (batch)"."""
    return f"{model} ({mode})" if mode else model


def own_rates(prices: Mapping[str, Mapping[str, float]]) -> dict[str, Rates]:
    example = 'such as {"my-model": {"input": 1.0, "output": 5.0}}, in US dollars per million tokens'
    if not isinstance(prices, Mapping) or not all(isinstance(each, Mapping) for each in prices.values()):
        raise OptionError(f"Give the prices by model, {example}.")
    for model, parts in prices.items():
        for part, price in parts.items():
            check_choice(f"price of {model!r}:", part, (*PARTS, *OPTIONAL_PARTS))
            if isinstance(price, bool) or not isinstance(price, Real) or not 0 <= float(price) < math.inf:
                raise OptionError(f"The {part} price of {model!r} is {price!r}. Give a number from 0 up.")
        if not {"input", "output"} <= parts.keys():
            raise OptionError(f"The prices of {model!r} need both input and output, {example}.")
    return {str(model): Rates("given", str(model), (_tier(0, parts),)) for model, parts in prices.items()}


class PublishedPrices:
    """One model's entry in genai-prices, which holds each change of its prices with the date. Nothing is fetched."""

    def __init__(self, provider: str, model: Any) -> None:
        self._model, self._listed_as = model, f"{provider}/{model.id}"
        self._origin = f"genai-prices {version('genai-prices')}"
        self._rates: dict[tuple[int, str, tuple[bool, ...]], Rates | None] = {}

    @classmethod
    def find(cls, model: str, provider: str | None) -> "PublishedPrices | None":
        """Look up the entry for exactly this model, or return None.

        If the log names a provider, the model must be listed for that provider: a local copy of a model does not
        cost what its maker charges.
        """
        from genai_prices import Usage, calc_price

        # Eval tools put the provider first, as in openai/gpt-4o or anthropic:messages:claude-haiku-4-5.
        prefixed = re.fullmatch(r"([^/:]+)[/:](?:(?:chat|messages|responses|completion):)?(.+)", model)
        readings = [(model, provider)]
        if prefixed:
            readings.append((prefixed[2], provider or prefixed[1]))
        for name, provider_id in readings:
            try:
                found = calc_price(Usage(), name, provider_id=provider_id)
            except LookupError:
                continue
            if name.lower() == found.model.id.lower() or _is_same_model(name.lower(), found.model.match):
                return cls(found.provider.id, found.model)
        return None

    def at(self, moment: datetime | None, mode: str = "") -> Rates | None:
        """The prices at a moment, or None if none were published for this billing mode then."""
        moment = moment or _LATEST
        settings = dict.fromkeys(_MODE_SETTINGS.get(mode, ("service_tier",)), mode)
        applies = tuple(
            variant.when.items() <= settings.items() and (not variant.constraint or variant.constraint.active(moment))
            for variant in (self._model.price_variants or () if mode else ())
        )
        if mode and not any(applies):  # genai-prices would fall back to the standard prices
            return None
        key = id(self._model.get_prices(moment)), mode, applies  # the entry owns that object, so its id stays valid
        if key not in self._rates:
            prices = self._model.get_prices(moment, settings if mode else None)
            self._rates[key] = self._as_rates({part: getattr(prices, name) for part, name in _PUBLISHED_AS.items()})
        return self._rates[key]

    def _as_rates(self, prices: Mapping[str, Any]) -> Rates | None:
        if prices["input"] is None or prices["output"] is None:
            return None

        def price_above(price: Any, tokens: int) -> Any:
            reached = [tier.price for tier in getattr(price, "tiers", ()) if tier.start <= tokens]
            return reached[-1] if reached else getattr(price, "base", price)

        starts = sorted({0, *(tier.start for price in prices.values() for tier in getattr(price, "tiers", ()))})
        tiers = [_tier(start, {part: price_above(price, start) for part, price in prices.items()}) for start in starts]
        return Rates(self._origin, self._listed_as, tuple(tiers))


def _is_same_model(name: str, rule: Any) -> bool:
    """genai-prices matches many names by their start, so it takes "deepseek-r1:1.5b" for the full "deepseek-r1"."""
    if name.startswith("ft:") or not rule.is_match(name):  # a fine-tune, or a match after respelling the date
        return True
    return any(
        _NAME_PREFIX.fullmatch(name[: match.start()]) and _NAME_SUFFIX.fullmatch(name[match.end() :])
        for match in _matches(name, rule)
    )


def _matches(name: str, rule: Any) -> Iterator[re.Match[str]]:
    """The stretches of a model's name that satisfy the clauses of one of genai-prices' matching rules."""
    if not rule.is_match(name):
        return
    ((kind, value),) = vars(rule).items()
    if isinstance(value, list):
        for clause in value:
            yield from _matches(name, clause)
    elif match := re.search(value if kind == "regex" else re.escape(value), name, re.IGNORECASE):
        yield match
