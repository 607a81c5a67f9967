"""Tokens, and what they cost at list prices."""

import re
from collections.abc import Iterable
from datetime import datetime, timedelta
from enum import IntEnum
from functools import reduce
from typing import NamedTuple

from omcd.config.settings import Price, shipped_prices

UNKNOWN_MODEL = "unknown"
_CACHE_READ_FACTOR = 0.1
_CACHE_WRITE_FACTOR = 1.25
_HOUR_CACHE_WRITE_FACTOR = 2
_FLEX_FACTOR = 0.5
_US_ONLY_FACTOR = 1.1
_SEARCH_USD = 0.01
# What a cloud puts around a model's name, and a release's date.
_TRIMMINGS = re.compile(
    r"^.*(?=claude-|gpt-)"
    r"|([-@]\d{8}|-\d{4}-\d\d-\d\d|-latest)?(-v\d+(:\d+)?)?(@\d{8})?(\[\w+\])?$"
)


class Tier(IntEnum):
    """How quickly a request was served, which its price depends on. It is stored."""

    STANDARD = 0
    FAST = 1
    FLEX = 2
    UNKNOWN = 3  # Priced as STANDARD, and marked as a guess.


class Tokens(NamedTuple):
    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0


class Billed(NamedTuple):
    """Replies that are priced alike, taken together."""

    model: str
    tier: Tier
    is_us_only: bool
    context: int  # The input tokens of one of these replies.
    tokens: Tokens
    hour_cache_write: int  # The part of the cache writes that is kept for an hour.
    searches: int


class Cost(NamedTuple):
    tokens: int = 0
    usd: float = 0
    is_estimated: bool = False

    def plus(self, other: "Cost") -> "Cost":
        is_estimated = self.is_estimated or other.is_estimated
        return Cost(self.tokens + other.tokens, self.usd + other.usd, is_estimated)


def total(costs: Iterable[Cost]) -> Cost:
    return reduce(Cost.plus, costs, Cost())


class Spend(NamedTuple):
    """What a session has cost: before a certain time in one sum, and since then reply by reply."""

    earlier: Cost
    charges: tuple[tuple[datetime, Cost], ...]

    @property
    def whole(self) -> Cost:
        return total((self.earlier, *(cost for _, cost in self.charges)))

    def within(self, window: timedelta, now: datetime) -> Cost:
        """The cost in a window that ends now. A reply that is dated ahead is not in it."""
        return total(cost for at, cost in self.charges if now - window <= at <= now)


class PriceList:
    def __init__(self, added: Iterable[Price]) -> None:
        self._prices = {price.model: price for price in (*shipped_prices(), *added)}
        self._names: dict[str, str] = {}
        self.long_contexts = sorted(
            {p.long_context for p in self._prices.values() if p.long_context}
        )

    def name_of(self, model: str) -> str:
        """The name under which the list has a model's price."""
        if model not in self._names:
            # A router writes "4.5" for "4-5", and "4-0" is another name for "4".
            trimmed = _TRIMMINGS.sub("", model)
            names = (model, trimmed, trimmed.replace(".", "-").removesuffix("-0"), UNKNOWN_MODEL)
            self._names[model] = next(name for name in names if name in self._prices)
        return self._names[model]

    def cost(self, billed: Billed) -> Cost:
        name, tokens = self.name_of(billed.model), billed.tokens
        price = self._prices[name]
        read_rate = (
            price.input * _CACHE_READ_FACTOR if price.cache_read is None else price.cache_read
        )
        written = (
            tokens.cache_write - billed.hour_cache_write
        ) * _CACHE_WRITE_FACTOR + billed.hour_cache_write * _HOUR_CACHE_WRITE_FACTOR
        inward = (tokens.input + written) * price.input + tokens.cache_read * read_rate
        outward = tokens.output * price.output
        if price.long_context and billed.context > price.long_context:
            inward, outward = inward * price.long_input_factor, outward * price.long_output_factor
        factor = {Tier.FAST: price.fast_factor, Tier.FLEX: _FLEX_FACTOR}.get(billed.tier, 1)
        factor *= _US_ONLY_FACTOR if billed.is_us_only else 1
        usd = (inward + outward) * factor / 1e6 + billed.searches * _SEARCH_USD
        is_guess = name == UNKNOWN_MODEL or billed.tier is Tier.UNKNOWN
        return Cost(sum(tokens), usd, is_guess and usd > 0)
