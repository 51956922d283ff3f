"""What a model call cost, and the most that one can cost."""

from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from functools import cached_property
from math import ceil, floor

from genai_prices.data_snapshot import get_snapshot
from genai_prices.types import ModelInfo, ModelPrice, TieredPrices, Usage
from pydantic_ai.usage import RequestUsage

from nightcrew.domain.money import MICROS_PER_USD
from nightcrew.settings import Price

CACHE_WRITE_PREMIUM = Decimal("1.25")

# Hour-long cache writes, audio and provider-side tools are never asked for.
_INPUT_RATES = ("input_mtok", "cache_write_mtok", "input_image_mtok")
_OUTPUT_RATES = ("output_mtok", "output_reasoning_mtok")


@dataclass(frozen=True)
class Quote:
    """The worst case of one call. Dollars per million tokens are also micros per token."""

    table: ModelPrice
    input_tokens: int

    @property
    def input_rate(self) -> Decimal:
        return self._dearest(_INPUT_RATES)

    @property
    def output_rate(self) -> Decimal:
        return self._dearest(_OUTPUT_RATES)

    def worst(self, output_tokens: int) -> int:
        return ceil(self._before_output + self.output_rate * output_tokens)

    def output_within(self, micros: int, wanted: int) -> int:
        """The largest output allowance, up to `wanted`, whose worst case fits in `micros`."""
        if not self.output_rate:
            return wanted
        return min(wanted, floor((micros - self._before_output) / self.output_rate))

    def cost(self, usage: RequestUsage) -> int | None:
        """None when the counts make no sense, such as more tokens cached than read."""
        if usage.cost and usage.cost > 0:  # gateways such as OpenRouter say what they billed
            return ceil(usage.cost * MICROS_PER_USD)
        try:
            return ceil(self.table.calc_price(usage)["total_price"] * MICROS_PER_USD)
        except ValueError:
            return None

    @cached_property
    def _before_output(self) -> Decimal:
        per_request = self.table.calc_price(Usage())["total_price"] * MICROS_PER_USD
        return per_request + self.input_rate * self.input_tokens

    def _dearest(self, names: tuple[str, ...]) -> Decimal:
        rates = [Decimal(0)]
        for name in names:
            rate = getattr(self.table, name)
            if isinstance(rate, TieredPrices):
                reached = (tier for tier in rate.tiers if self.input_tokens > tier.start)
                rates += [rate.base, *(tier.price for tier in reached)]
            elif rate is not None:
                rates.append(rate)
        return max(rates)


@dataclass(frozen=True)
class Prices:
    source: ModelInfo | ModelPrice

    def quote(self, input_tokens: int) -> Quote:
        """Prices change with the date and, for some models, the hour."""
        if isinstance(self.source, ModelPrice):
            return Quote(self.source, input_tokens)
        return Quote(self.source.get_prices(datetime.now(UTC)), input_tokens)


def published(provider: str, model: str) -> Prices | None:
    try:
        _, found = get_snapshot().find_provider_model(model, None, provider, None)
    except LookupError:
        return None
    # A listing without token prices says nothing about what a call costs.
    return Prices(found) if Prices(found).quote(1).output_rate else None


def stated(price: Price, *, bills_cache_writes: bool) -> Prices:
    """An operator's two figures. They name no discount, so cached input costs the same."""
    read, written = Decimal(str(price.input)), Decimal(str(price.output))
    cache_write = read * CACHE_WRITE_PREMIUM if bills_cache_writes else None
    return Prices(ModelPrice(input_mtok=read, output_mtok=written, cache_write_mtok=cache_write))
