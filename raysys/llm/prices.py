"""What a model costs, and how much it reads."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from raysys.llm.providers import PROVIDERS
from raysys.llm.specs import Llm


@dataclass(frozen=True)
class Price:
    """Dollars for a million tokens. Discounts for cached input are not taken."""

    input: float
    output: float

    def of(self, input_tokens: float, output_tokens: float) -> float:
        return (self.input * input_tokens + self.output * output_tokens) / 1e6

    def halved(self) -> "Price":
        return Price(self.input / 2, self.output / 2)


FREE = Price(0, 0)


def terms_of(llm: Llm, answers: bool = True) -> tuple[Price | None, int | None]:
    """The price and the context in tokens: from the settings, else from a list of prices."""
    if not llm.is_served:
        return FREE, llm.context_tokens
    listed, context = _listed(llm)
    given = (llm.input_price, llm.output_price if answers else 0.0)
    own = [mine if mine is not None else theirs for mine, theirs in zip(given, listed, strict=True)]
    price = None if own[0] is None or own[1] is None else Price(own[0], own[1])
    return price, llm.context_tokens or context


def _entry(llm: Llm) -> Any:
    """The model as its provider lists it. Any other server is taken to pass calls on to OpenAI."""
    from genai_prices.data_snapshot import get_snapshot

    address = PROVIDERS.get(llm.backend, {}).get("base_url", llm.base_url)
    for provider, url in ((None, address), ("openai", None)):
        with suppress(LookupError):
            return get_snapshot().find_provider_model(llm.name, None, provider, url)[1]
    return None


def _listed(llm: Llm) -> tuple[tuple[float | None, float | None], int | None]:
    if (model := _entry(llm)) is None:
        return (None, None), None
    prices: dict[str, Any] = {
        kind: price for kind, price in vars(model.get_prices(datetime.now(UTC))).items() if price
    }
    base = {kind: float(getattr(price, "base", price)) for kind, price in prices.items()}
    reading = [base[kind] for kind in ("input_mtok", "cache_write_mtok") if kind in base]
    # Input is cut before it reaches a dearer tier.
    tiers = [tier.start for price in prices.values() for tier in getattr(price, "tiers", ())]
    context = min(filter(None, [model.context_window, *tiers]), default=None)
    return (max(reading, default=None), base.get("output_mtok")), context
