"""The gate that every call passes: work is priced and admitted whole, then counted call by call."""

import math
import sys
import threading
import uuid
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from copy import copy
from dataclasses import asdict
from typing import Any, Self, TypeVar

from raysys.config.llms import CallSettings
from raysys.errors import UserError
from raysys.llm.attempts import Adjustment
from raysys.llm.budget.account import Account
from raysys.llm.budget.estimates import DryRun, Estimate
from raysys.llm.budget.ledger import Ledger, LedgerStatus, call_ledger
from raysys.llm.budget.spending import Meter, Usage, UsageReport, dollars
from raysys.llm.prices import Price, terms_of
from raysys.llm.specs import Llm
from raysys.runtime.failures import worker_errors
from raysys.runtime.logs import native_logs_in_a_file
from raysys.runtime.progress import watching
from raysys.runtime.scaling import on_node
from raysys.workspace.manifest import digest

Result = TypeVar("Result")

_MARGIN = 1.1  # a price is an estimate, and the last calls set aside more than they cost
OPEN_GATE: ContextVar["Gate | None"] = ContextVar("gate", default=None)
"""A loaded model outlives the command that it works for, so it finds that command's gate here."""


class Gate:
    """One command's cap, and what it has used."""

    def __init__(self, rules: CallSettings, account: Account | None = None) -> None:
        self.rules, self.account = rules, account or Account(rules.cap)
        self.estimates: list[Estimate] = []
        self.unnamed: set[str] = set()
        """Models that the workspace was built with, and that this command does not name."""
        self._usage = Usage()
        self._turn = threading.RLock()
        """Threads take turns to price their work and to ask."""
        self._adjustments: defaultdict[str, set[Adjustment]] = defaultdict(set)
        self._quotes: list[Estimate] | None = None
        self._spent_by_earlier_runs: float | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Gate, (self.rules, self.account)

    @contextmanager
    def open(self) -> Iterator[Self]:
        """Meanwhile, the vectors that loaded models get from a server pass this gate."""
        token = OPEN_GATE.set(self)
        try:
            yield self
        finally:
            OPEN_GATE.reset(token)

    def for_workers(self) -> "Gate":
        """A gate with the same cap and account. What its copies spend is in this one's report."""
        if self._spent_by_earlier_runs is None:
            self._spent_by_earlier_runs = self.account.total() - self._usage.cost
        return Gate(self.rules, copy(self.account))

    def terms(self, llm: Llm, answers: bool = True) -> tuple[Price, int | None]:
        return terms_of(llm, self.rules, answers)

    def announce(self, estimate: Estimate) -> None:
        """Admits the calls, and gives their price before the first is made."""
        self.admit(estimate)
        self.estimates.append(estimate)
        print(estimate, file=sys.stderr)

    def admit(self, *work: Estimate) -> None:
        """Returns only if all of these calls may be made."""
        with self._turn:
            if self._quotes is not None:
                self._quotes += work
                raise DryRun
        if self.rules.dry_run:
            self.estimates += work
            raise DryRun(*self.estimates)
        paid = [estimate for estimate in work if estimate.cost]
        price, spent = sum(estimate.cost for estimate in paid), self.account.total() if paid else 0
        if spent + price > self.account.cap:
            raise UserError(_over_the_cap(paid, price, spent, self.account.cap))
        for estimate in paid:
            if estimate.model in self.unnamed and self.rules.max_cost is None:
                raise UserError(_not_named(estimate))

    def each(self, names: Collection[str], ask: Callable[[str], Result]) -> dict[str, Result]:
        """Asks for each name in turn, once the price of all of them has been admitted."""
        quotes: list[Estimate] = []
        with self._turn:
            if len(names) > 1:
                self._quotes = quotes
                try:
                    for name in names:
                        with suppress(DryRun):
                            ask(name)
                finally:
                    self._quotes = None
            if quotes:
                self.admit(*quotes)
            return {name: ask(name) for name in names}

    @contextmanager
    def ledger(
        self, llm: Llm, rows: int, label: str, failed_before: int = 0, max_failed: float = 1
    ) -> Iterator[Any]:
        """The actor that workers ask before each call. Progress and spend are shown meanwhile."""
        import ray

        here = on_node(ray.get_runtime_context().get_node_id())
        name, meter = f"ledger of {llm.model} ({uuid.uuid4().hex[:6]})", Meter(llm.model)
        actor = ray.remote(Ledger).options(name=name, num_cpus=0, label_selector=here)
        ledger: Any = actor.remote(llm, self.account, rows, max_failed, failed_before)

        def look() -> tuple[int, str]:
            status: LedgerStatus = call_ledger(ledger, "status")
            meter.read(status.usage, status.failed)
            return self._progress(status)

        try:
            with native_logs_in_a_file(), watching(label, rows, look):
                yield ledger
        finally:
            with worker_errors():
                last: LedgerStatus = call_ledger(ledger, "close")
            ray.kill(ledger)
            meter.read(last.usage, last.failed)
            self._take_stock(llm, last)
        _refuse_if_stopped(last, rows)

    @contextmanager
    def ledger_here(
        self, llm: Llm, rows: int, failed_before: int = 0, max_failed: float = 1
    ) -> Iterator[Ledger]:
        """The same for calls from this process, which needs no Ray."""
        with self._turn:
            ledger = Ledger(llm, self.account, rows, max_failed, failed_before)
            try:
                yield ledger
            finally:
                last = ledger.close()
                self._take_stock(llm, last)
        _refuse_if_stopped(last, rows)

    def finish(self) -> UsageReport:
        """Ends the command's account, and returns what this run used."""
        if self._spent_by_earlier_runs is not None:
            with_workers = round(self.account.total() - self._spent_by_earlier_runs, 9)
            self._usage.cost = max(self._usage.cost, with_workers)
        if self.estimates or self._usage.cost:
            self.account.close()
        return UsageReport(**asdict(self._usage))

    def _progress(self, status: LedgerStatus) -> tuple[int, str]:
        return status.finished, status.usage.note(self._usage.cost)

    def _take_stock(self, llm: Llm, last: LedgerStatus) -> None:
        """Adds up the use, and says once how requests had to be changed."""
        self._usage.add(last.usage)
        if last.adjustments:
            known = self._adjustments[digest(llm.identity)]
            for adjustment in sorted(last.adjustments - known):
                print(f"{llm.model} {adjustment}.", file=sys.stderr)
            known |= last.adjustments


def _refuse_if_stopped(last: LedgerStatus, rows: int) -> None:
    if last.stopped and last.finished < rows:
        raise UserError(last.stopped)


def _over_the_cap(work: list[Estimate], price: float, spent: float, cap: float) -> str:
    used = f", of which {dollars(spent)} is used" if spent else ""
    return (
        f"Work of up to about {dollars(price)} would pass the cap of {dollars(cap)}{used}, so it "
        f"was not begun ({' '.join(map(str, work)).rstrip('.')}): allow it with a higher "
        f"--max-cost, such as --max-cost {math.ceil(spent + _MARGIN * price)}."
    )


def _not_named(estimate: Estimate) -> str:
    flag = "--embedding-model" if estimate.stage == "embeddings" else "--llm"
    return (
        f"The workspace was built with a model that this command does not name, and more calls "
        f"are needed ({str(estimate).rstrip('.')}): allow them with --max-cost DOLLARS, or with "
        f"{flag} {estimate.model} on the stage's own command."
    )
