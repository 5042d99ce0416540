"""What every worker asks before a call: spend, rate, and which rows are done."""

import time
from collections import deque
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from raysys.llm.attempts import Adjustment
from raysys.llm.budget.account import Account
from raysys.llm.budget.estimates import cap_reached
from raysys.llm.budget.spending import Usage
from raysys.llm.specs import Llm

Ticket = int | str
"""A row's place, or another name that a repeat of the same call would have too."""
Grant = float | Literal["later", "never"]
"""Seconds to wait before sending; or that calls in flight hold the rest of the cap; or stop."""

LATER_SECONDS = 0.05
_RECENT = 50
_ROUNDING = 1e-12


class Reservation(NamedTuple):
    ticket: Ticket
    worst_cost: float
    tokens: int


class Settlement(NamedTuple):
    ticket: Ticket
    usage: Usage
    finished: int = 0
    """Rows whose outcome is now stored."""
    failure: str | None = None
    adjustments: frozenset[Adjustment] = frozenset()
    """What the worker has found that the server needs."""
    stop: str | None = None


class LedgerStatus(NamedTuple):
    finished: int
    in_flight: int
    usage: Usage
    stopped: str | None
    failed: int
    adjustments: frozenset[Adjustment]


class Ledger:
    def __init__(
        self, llm: Llm, account: Account, rows: int, max_failed: float, failed_before: int = 0
    ) -> None:
        """`failed_before` of the rows are being asked again, and may well fail again."""
        self._llm, self._account, self._max_failed = llm, account, max_failed
        self._excused = failed_before
        self._before = account.share
        self._usage = Usage()
        self._open: dict[Ticket, float] = {}
        self._reserved = 0.0
        self._done = np.zeros(rows, bool)
        self._finished = self._failed = 0
        self._recent: deque[str | None] = deque(maxlen=_RECENT)
        self._next_start = 0.0
        self._stopped: str | None = None
        self._adjustments: frozenset[Adjustment] = frozenset()

    def claim(self, first: int, count: int) -> list[int]:
        """The unfinished places. Any that is still reserved belongs to a worker that died."""
        for place in range(first, first + count):
            self._write_off(place)
        if self._stopped:
            return []
        return list((first + np.flatnonzero(~self._done[first : first + count])).tolist())

    def exchange(self, entries: Sequence[Reservation | Settlement]) -> list[Grant | None]:
        wanted = self._reserved + sum(e.worst_cost for e in entries if isinstance(e, Reservation))
        if self._spent + wanted > self._account.share:  # stored ahead of the calls, with slack
            self._account.raise_share(self._spent + 2 * wanted)
        grants = [
            self._reserve(e) if isinstance(e, Reservation) else self._settle(e) for e in entries
        ]
        if self._spent > self._account.share:  # a server let a call run past its limit
            self._account.write(self._spent + self._reserved)
        return grants

    def stop(self, reason: str | None) -> None:
        self._stopped = self._stopped or reason

    def status(self) -> LedgerStatus:
        return LedgerStatus(
            self._finished,
            len(self._open),
            self._usage,
            self._stopped,
            self._failed,
            self._adjustments,
        )

    def close(self) -> LedgerStatus:
        for ticket in list(self._open):
            self._write_off(ticket)
        status = self.status()
        self.stop("closed")
        self._account.write(self._spent)
        return status

    @property
    def _spent(self) -> float:
        return self._before + self._usage.cost

    def _reserve(self, wanted: Reservation) -> Grant:
        self._write_off(wanted.ticket)
        committed = self._spent + self._reserved + wanted.worst_cost
        if wanted.worst_cost and committed > self._account.share + _ROUNDING:
            if self._open and not self._stopped:
                return "later"
            elsewhere = self._account.total() - self._account.share
            self.stop(cap_reached(self._spent + elsewhere, self._account.cap))
        if self._stopped:
            return "never"
        self._open[wanted.ticket] = wanted.worst_cost
        self._reserved += wanted.worst_cost
        now = time.monotonic()
        start = max(now, self._next_start)
        self._next_start = start + 60 * max(
            1 / (self._llm.requests_per_minute or np.inf),
            wanted.tokens / (self._llm.tokens_per_minute or np.inf),
        )
        return start - now

    def _settle(self, entry: Settlement) -> Grant | None:
        self._reserved -= self._open.pop(entry.ticket, 0)
        self._usage.add(entry.usage)
        self._adjustments |= entry.adjustments
        self.stop(entry.stop)
        if entry.finished:
            self._finished += entry.finished
            if isinstance(entry.ticket, int):
                self._done[entry.ticket] = True
            self._recent.append(entry.failure)
            self._failed += bool(entry.failure)
            if entry.failure and self._failed > self._excused and self._is_failing():
                self.stop(
                    f"Most calls to {self._llm.model} are failing ({entry.failure}): "
                    "every answer is kept, so mend that and run again."
                )
        return None

    def _is_failing(self) -> bool:
        """Well past the stage's own bound, so that a run of bad luck does not stop it."""
        failed = _RECENT - self._recent.count(None)
        return len(self._recent) == _RECENT and failed > _RECENT * (1 + self._max_failed) / 2

    def _write_off(self, ticket: Ticket) -> None:
        if ticket in self._open:
            self._settle(Settlement(ticket, Usage.unknown(self._open[ticket])))


def call_ledger(ledger: Any, method: str, *arguments: Any) -> Any:
    """Calls a ledger that is in this process, or in an actor."""
    if isinstance(ledger, Ledger):
        return getattr(ledger, method)(*arguments)
    import ray

    return ray.get(getattr(ledger, method).remote(*arguments))
