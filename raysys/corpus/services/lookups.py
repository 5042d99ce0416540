"""What a service says about one paper or repository, and how a service is asked for it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from raysys.corpus.services.client import Access, Client

FOUND, ZERO, NOT_FOUND, WITHHELD, FAILED = "found", "zero", "not found", "withheld", "failed"
UNASKED = "no identifier"


@dataclass(frozen=True)
class Answer:
    key: str
    own_id: str | None = None
    """By which the service's reference lists name this paper."""
    values: Mapping[str, Any] = field(default_factory=dict)
    """By signal. One that is neither here nor withheld was not found."""
    withheld: Sequence[str] = ()


@dataclass(frozen=True)
class Lookup:
    access: Access
    signals: tuple[str, ...]
    keys: Callable[[Mapping[str, str], Sequence[str]], list[str]]
    """What to ask for, given a paper's names by kind and its repositories."""
    batch_size: int
    answers: Callable[[Client, Sequence[str]], Iterator[Answer]]
    """One for each key."""
