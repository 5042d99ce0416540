"""What a model costs, and how much it reads."""

from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from raysys.config.llms import CallSettings
from raysys.errors import UserError
from raysys.llm.providers import PROVIDERS
from raysys.llm.specs import Llm


@dataclass(frozen=True)
class Price:
    """Dollars for a million tokens. Discounts for cached input are not taken."""

    input: float
    output: float
    cache_premium: float = 0
    """What a token costs beyond `input` if the server writes it to its cache, as a share of it."""

    def of(self, input_tokens: float, output_tokens: float, written_tokens: float = 0) -> float:
        billed_input = input_tokens + self.cache_premium * written_tokens
        return (self.input * billed_input + self.output * output_tokens) / 1e6

    def at_most(self, input_tokens: float, output_tokens: float) -> float:
        return self.of(input_tokens, output_tokens, written_tokens=input_tokens)

    def halved(self) -> "Price":
        return replace(self, input=self.input / 2, output=self.output / 2)


FREE = Price(0, 0)


def terms_of(llm: Llm, rules: CallSettings, answers: bool = True) -> tuple[Price, int | None]:
    """The price and the context in tokens: from the settings, else from a list of prices."""
    if not llm.is_served:
        return FREE, llm.context_tokens
    listed, context = _listed(llm)
    context = llm.context_tokens or context
    given = {"input_mtok": llm.input_price, "output_mtok": llm.output_price}
    if not answers and rules.embedding_price is not None:
        given["input_mtok"] = rules.embedding_price
    chosen = {kind: price for kind, price in given.items() if price is not None}
    if llm.is_on_this_machine and not chosen:
        return FREE, context
    prices = listed | chosen
    if not answers:
        prices["output_mtok"] = 0
    if not given.keys() <= prices.keys():
        settings = "llm.input_price and llm.output_price" if answers else "calls.embedding_price"
        raise UserError(
            f"The price of {llm.model} is not known, so no cap could hold: set {settings}, in "
            "dollars for a million tokens, or to 0 if it is free."
        )
    premium = 0.0
    if {"input_mtok", "cache_write_mtok"} <= listed.keys():
        premium = max(listed["cache_write_mtok"] / listed["input_mtok"] - 1, 0)
    return Price(prices["input_mtok"], prices["output_mtok"], premium), context


def _entry(llm: Llm) -> Any:
    """The model as its provider lists it. Any other server is taken to pass calls on to OpenAI."""
    from genai_prices.data_snapshot import get_snapshot

    address = PROVIDERS.get(llm.backend, {}).get("base_url", llm.base_url)
    for provider, url in ((None, address), ("openai", None)):
        with suppress(LookupError):
            return get_snapshot().find_provider_model(llm.name, None, provider, url)[1]
    return None


def _listed(llm: Llm) -> tuple[dict[str, float], int | None]:
    """The list prices by their kind, and the context."""
    if (model := _entry(llm)) is None:
        return {}, None
    prices: dict[str, Any] = {
        kind: price for kind, price in vars(model.get_prices(datetime.now(UTC))).items() if price
    }
    base = {kind: float(getattr(price, "base", price)) for kind, price in prices.items()}
    # Input is cut before it reaches a dearer tier.
    tiers = [tier.start for price in prices.values() for tier in getattr(price, "tiers", ())]
    context = min(filter(None, [model.context_window, *tiers]), default=None)
    return base, context
