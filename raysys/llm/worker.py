"""The Ray Data actor that makes calls. A row is in hand until its outcome is stored."""

import asyncio
import gc
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa

from raysys.errors import UserError
from raysys.llm.attempts import Attempt, RequestSpec
from raysys.llm.backends import Backend, open_backend
from raysys.llm.batching import MicroBatcher
from raysys.llm.budget.ledger import LATER_SECONDS, Grant, Reservation, Settlement
from raysys.llm.budget.spending import Usage
from raysys.llm.journal.plan import read_prompts
from raysys.llm.journal.store import JournalWriter, Record, record
from raysys.llm.prompts import Prompt
from raysys.workspace.folder import Folder

Entry = Reservation | Settlement

_GATHER_SECONDS = 0.01
_FIRST_ROW_SECONDS = 2


@dataclass(frozen=True)
class Job:
    spec: RequestSpec
    ledger: Any
    key: Any
    """A reference into Ray's object store, since an actor's arguments reach logs and metadata."""
    staged: Folder
    journal: Folder
    device: str


class Caller:
    def __init__(self, job: Job, slots: int) -> None:
        gc.set_threshold(50_000)  # at the default, collecting takes a quarter of a call's time
        sys.setswitchinterval(0.0001)  # the thread that stores answers must not wait for the loop
        self._job, self._size, self._slots = job, slots, asyncio.Semaphore(slots)
        # Spare rows keep the slots busy: some are being stored, and others have reserved ahead.
        # Under a rate limit they would be sent later than they were told, and in a local model
        # form a small batch.
        llm = job.spec.llm
        in_step = llm.requests_per_minute or llm.tokens_per_minute or llm.backend == "local"
        spare = 0 if in_step else slots // 4
        self._unsettled = asyncio.Semaphore(slots + spare)  # the calls that a kill would repeat
        self._rows = asyncio.Semaphore(slots + 2 * spare)
        self._writer = JournalWriter(job.journal)
        # A file and a message to the ledger each take the CPU time of a call, so rows share them.
        self._entries = MicroBatcher(self._exchange, _GATHER_SECONDS, enough=spare // 2 or None)
        self._stopped = asyncio.Event()
        self._adjustments = job.spec.first_attempt.adjustments
        self._first_row: asyncio.Event | None = None

    async def __call__(self, batch: pa.Table) -> dict[str, list[int]]:
        for chunk in batch.to_pylist():
            first, rows = chunk["first"], chunk["rows"]
            if places := await self._job.ledger.claim.remote(first, len(rows)):
                wanted = [rows[place - first] for place in places]
                read = await asyncio.to_thread(
                    read_prompts, self._job.staged, chunk["file"], wanted
                )
                await asyncio.gather(*map(self._ask, places, read))
        return {"done": [len(batch)]}

    async def close(self) -> None:
        """An actor has no need of this, since its connections end with its process."""
        await self._entries.drain()
        opened = vars(self).get("_backend")
        if opened and opened.done() and not opened.cancelled() and not opened.exception():
            await opened.result().close()

    @cached_property
    def _backend(self) -> "asyncio.Task[Backend]":
        """Opened on first use: Ray restarts an actor whose constructor fails, and hides why."""
        job = self._job
        return asyncio.create_task(open_backend(job.spec, job.key, job.device, self._size))

    async def _ask(self, place: int, request: tuple[str, Prompt]) -> None:
        async with self._rows:
            attempt: Attempt | None = Attempt()
            try:
                async with self._after_the_first_row():
                    while attempt and not self._stopped.is_set():
                        attempt = attempt.adjusted(self._adjustments)
                        attempt = await self._try(place, *request, attempt)
            except UserError as error:  # the calls in flight are paid for, so they may finish
                self._stopped.set()
                await self._job.ledger.stop.remote(str(error))
                await self._enter(Settlement(place, Usage()))
            except OSError:  # an answer that cannot be stored should not be paid for
                self._stopped.set()
                raise

    @asynccontextmanager
    async def _after_the_first_row(self) -> AsyncIterator[None]:
        """One row gets a head start, so that a bad key or an unfit request is sent only once."""
        await self._backend
        if self._first_row is None and self._job.spec.llm.is_served:
            self._first_row = asyncio.Event()
            asyncio.get_running_loop().call_later(_FIRST_ROW_SECONDS, self._first_row.set)
            try:
                yield
            finally:
                self._first_row.set()
            return
        if self._first_row:
            await self._first_row.wait()
        yield

    async def _try(self, place: int, key: str, prompt: Prompt, attempt: Attempt) -> Attempt | None:
        """Makes one call, and returns the next attempt if there is to be one."""
        spec, backend = self._job.spec, await self._backend
        call = spec.call(prompt, attempt, backend.context, backend.count)
        worst = spec.worst_cost(call)
        await self._reserve(Reservation(place, worst, call.likely_tokens))
        async with self._unsettled:
            async with self._slots:
                # While the call waited, the run may have stopped or changed its requests.
                is_stale = self._stopped.is_set() or not self._adjustments <= attempt.adjustments
                reply = None if is_stale else await backend.complete(call)
            if reply is None:
                await self._enter(Settlement(place, Usage()))
                return attempt
            reply = spec.validated(reply)
            settlement = Settlement(place, Usage.of(reply, spec.price, worst))
            following, outcome = attempt.after(reply, spec.rules), None
            if reply.stop:
                await self._enter(settlement)
                raise UserError(reply.stop)
            if not reply.failure and not attempt.adjustments <= self._adjustments:
                self._adjustments |= attempt.adjustments  # they worked, so later calls have them
                await self._job.ledger.adjust.remote(attempt.adjustments)
            if following is None:
                outcome = record(key, reply, call.cut)
                failure = reply.failure and f"{reply.failure}: {outcome['detail'][:200]}"
                settlement = settlement._replace(finished=1, failure=failure)
            await self._enter(settlement, outcome)
        await self._pause(attempt.pause(reply) if following else 0)
        return following

    async def _reserve(self, reservation: Reservation) -> None:
        while (grant := await self._enter(reservation)) == "later":
            await asyncio.sleep(LATER_SECONDS)
        if isinstance(grant, float):
            await self._pause(grant)
        else:
            self._stopped.set()

    async def _pause(self, seconds: float) -> None:
        if seconds > 0:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stopped.wait(), seconds)

    async def _enter(self, entry: Entry, outcome: Record | None = None) -> Grant | None:
        return await self._entries.submit((entry, outcome))

    async def _exchange(self, group: list[tuple[Entry, Record | None]]) -> list[Grant | None]:
        """Outcomes are stored before the ledger hears that their rows are finished."""
        if outcomes := [outcome for _, outcome in group if outcome]:
            await asyncio.to_thread(self._writer.append, outcomes)
        return list(await self._job.ledger.exchange.remote([entry for entry, _ in group]))
