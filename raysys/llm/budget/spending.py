"""The calls, tokens and dollars that have been used."""

from dataclasses import dataclass, fields

from raysys.llm.attempts import Reply
from raysys.llm.prices import Price
from raysys.records import Record
from raysys.runtime.metrics import count


@dataclass
class Usage:
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0
    assumed_cost: float = 0
    """The part of `cost` that is the worst case of calls whose use is not known."""

    @classmethod
    def of(cls, reply: Reply, price: Price, worst: float) -> "Usage":
        if reply.tokens is None:
            return cls.unknown(worst)
        return cls(1, *reply.tokens, price.of(*reply.tokens, reply.written_tokens))

    @classmethod
    def unknown(cls, worst: float) -> "Usage":
        return cls(calls=1, cost=worst, assumed_cost=worst)

    def add(self, other: "Usage") -> None:
        for name in _SUMMED:
            setattr(self, name, getattr(self, name) + getattr(other, name))

    def note(self, earlier_cost: float = 0) -> str:
        """The tokens and the cost so far, for a progress bar."""
        cost = self.cost + earlier_cost
        tokens = f"{self.input_tokens + self.output_tokens:,} tokens"
        return f"{tokens}, {dollars(cost)} spent" if cost else tokens


class UsageReport(Record):
    """What one run of a command used."""

    calls: int
    input_tokens: int
    output_tokens: int
    cost: float
    assumed_cost: float

    def __str__(self) -> str:
        return f"{self.calls:,} calls: {Usage(**dict(self)).note()}."


_SUMMED = [field.name for field in fields(Usage)]


class Meter:
    """Turns one model's running totals into Ray metrics."""

    def __init__(self, model: str) -> None:
        self._model, self._usage, self._failed = model, Usage(), 0

    def read(self, usage: Usage, failed: int) -> None:
        before, model = self._usage, self._model
        count("llm_calls", usage.calls - before.calls, model=model)
        count("llm_tokens", usage.input_tokens - before.input_tokens, model=model, side="in")
        count("llm_tokens", usage.output_tokens - before.output_tokens, model=model, side="out")
        count("llm_dollars", usage.cost - before.cost, model=model)
        count("llm_failures", failed - self._failed, model=model)
        self._usage, self._failed = usage, failed


def dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 1 or amount == 0 else f"${amount:.4f}"
