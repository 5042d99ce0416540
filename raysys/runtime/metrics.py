"""The product's own Ray metrics. Each node's agent exports them, prefixed with `ray_raysys_`."""

from functools import cache
from typing import Any

_COUNTERS = {
    "llm_calls": "Calls to a language model.",
    "llm_tokens": "Tokens, in and out.",
    "llm_dollars": "What the calls cost.",
    "llm_failures": "Rows that got no usable answer.",
}
_GAUGES = {
    "stage_running": "1 while a stage is being built, and then 0.",
    "progress": "The share of a step that is done.",
    "reward": "The mean of each reward in the latest RL step.",
    "loss": "The latest training loss.",
    "step": "The latest training step.",
}


def count(name: str, amount: float, **tags: str) -> None:
    if amount > 0:
        _metric(name, tuple(tags)).inc(amount, tags)


def gauge(name: str, value: float, **tags: str) -> None:
    _metric(name, tuple(tags)).set(value, tags)


@cache
def _metric(name: str, tags: tuple[str, ...]) -> Any:
    from ray.util.metrics import Counter, Gauge

    kind = Counter if name in _COUNTERS else Gauge
    return kind(f"raysys_{name}", (_COUNTERS | _GAUGES)[name], tags)
