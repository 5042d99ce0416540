"""Makes calls, in a Ray Data actor or in this process. A row is in hand until it is stored."""

import asyncio
import gc
import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa
from pydantic import SecretStr

from raysys.errors import UserError
from raysys.llm.attempts import Attempt, RequestSpec
from raysys.llm.backends import Backend, open_backend
from raysys.llm.budget.ledger import LATER_SECONDS, Grant, Reservation, Settlement, call_ledger
from raysys.llm.budget.spending import Usage
from raysys.llm.journal.plan import read_prompts
from raysys.llm.journal.store import JournalWriter, Record, record
from raysys.llm.prompts import Prompt
from raysys.runtime.running import Shared
from raysys.workspace.folder import Folder

Entry = Reservation | Settlement

_GATHER_SECONDS = 0.01
_FIRST_ROW_SECONDS = 2


@dataclass(frozen=True)
class Job:
    spec: RequestSpec
    ledger: Any
    staged: Folder
    journal: Folder
    device: str
    slots: int
    """Calls in flight in each worker."""
    key: SecretStr | None


class Caller:
    def __init__(self, job: Job | Shared[Job]) -> None:
        """An actor's job comes through the object store, since its arguments would reach logs."""
        gc.set_threshold(50_000)  # at the default, collecting takes a quarter of a call's time
        sys.setswitchinterval(0.0001)  # the thread that stores answers must not wait for the loop
        self._job = job = job.value if isinstance(job, Shared) else job
        # Spare rows keep the slots busy: some are being stored, and others have reserved ahead.
        # Under a rate limit they would be sent later than they were told, and in a local model
        # form a small batch.
        llm = job.spec.llm
        in_step = llm.requests_per_minute or llm.tokens_per_minute or llm.backend == "local"
        spare = 0 if in_step else job.slots // 4
        self._slots = asyncio.Semaphore(job.slots)
        self._unsettled = asyncio.Semaphore(job.slots + spare)  # the calls that a kill would repeat
        self._rows = asyncio.Semaphore(job.slots + 2 * spare)
        self._books = _Books(job, enough=spare // 2)
        self._stopped = asyncio.Event()
        self._adjustments = job.spec.first_attempt.adjustments
        self._first_row: asyncio.Task[None] | None = None
        self._must_wait = llm.is_served

    async def __call__(self, batch: pa.Table) -> dict[str, list[int]]:
        for chunk in batch.to_pylist():
            prompts = await asyncio.to_thread(self._claim, **chunk)
            await asyncio.gather(*(self._ask(place, *prompts[place]) for place in prompts))
        return {"done": [len(batch)]}

    async def aclose(self) -> None:
        """An actor has no need of this, since its connections end with its process."""
        await self._books.drain()
        opened = vars(self).get("_backend")
        if opened and opened.done() and not opened.cancelled() and not opened.exception():
            await opened.result().close()

    @cached_property
    def _backend(self) -> "asyncio.Task[Backend]":
        """Opened on first use: Ray restarts an actor whose constructor fails, and hides why."""
        job = self._job
        return asyncio.create_task(open_backend(job.spec, job.key, job.device, job.slots))

    def _claim(self, file: str, first: int, rows: list[int]) -> dict[int, tuple[str, Prompt]]:
        """Reads the key and the prompt of each place in a chunk that is not finished."""
        if not (places := call_ledger(self._job.ledger, "claim", first, len(rows))):
            return {}
        prompts = read_prompts(self._job.staged, file, [rows[place - first] for place in places])
        return dict(zip(places, prompts, strict=True))

    async def _ask(self, place: int, key: str, prompt: Prompt) -> None:
        """One row gets a head start, so that a bad key or an unfit request is sent only once."""
        async with self._rows:
            if self._first_row is None:
                self._first_row = asyncio.current_task()
            elif self._must_wait:
                await asyncio.wait([self._backend])
                await asyncio.wait([self._first_row], timeout=_FIRST_ROW_SECONDS)
                self._must_wait = False
            attempt: Attempt | None = Attempt()
            try:
                while attempt and not self._stopped.is_set():
                    attempt = attempt.adjusted(self._adjustments)
                    attempt = await self._try(place, key, prompt, attempt)
            except UserError as error:  # the calls in flight are paid for, so they may finish
                self._stopped.set()
                await self._books.enter(Settlement(place, Usage(), stop=str(error)))
            except OSError:  # an answer that cannot be stored should not be paid for
                self._stopped.set()
                raise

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
                await self._books.enter(Settlement(place, Usage()))
                return attempt
            reply = spec.validated(reply)
            usage = Usage.of(reply, spec.price, worst)
            if reply.stop:
                await self._books.enter(Settlement(place, usage))
                raise UserError(reply.stop)
            if not reply.failure:
                self._adjustments |= attempt.adjustments  # they worked, so later calls have them
            if not (following := attempt.after(reply, spec.rules)):
                outcome = record(key, reply, call.cut)
                failure = reply.failure and f"{reply.failure}: {outcome['detail'][:200]}"
                learnt = self._adjustments - spec.first_attempt.adjustments
                await self._books.enter(Settlement(place, usage, 1, failure, learnt), outcome)
                return None
            await self._books.enter(Settlement(place, usage))
        await _wait_for(self._stopped, following.pause(reply))
        return following

    async def _reserve(self, reservation: Reservation) -> None:
        while (grant := await self._books.enter(reservation)) == "later":
            await asyncio.sleep(LATER_SECONDS)
        if isinstance(grant, float):
            await _wait_for(self._stopped, grant)
        else:
            self._stopped.set()


class _Books:
    """Writes to the journal and the ledger in groups, as each write takes a call's CPU time."""

    def __init__(self, job: Job, enough: int) -> None:
        """A group waits a moment for more entries, or until it has `enough`."""
        self._ledger, self._writer, self._enough = job.ledger, JournalWriter(job.journal), enough
        self._group: list[tuple[Entry, Record | None]] = []
        self._is_full, self._in_order = asyncio.Event(), asyncio.Lock()

    async def enter(self, entry: Entry, outcome: Record | None = None) -> Grant | None:
        place = len(self._group)
        if not place:
            self._next_write = asyncio.create_task(self._write_when_due())
        self._group.append((entry, outcome))
        if len(self._group) == self._enough:
            self._is_full.set()
        grants = await asyncio.shield(self._next_write)
        return grants[place]

    async def drain(self) -> None:
        """Waits until every entry is written, even if its caller has left."""
        async with self._in_order:
            return

    async def _write_when_due(self) -> list[Grant | None]:
        async with self._in_order:
            await _wait_for(self._is_full, _GATHER_SECONDS)
            self._is_full.clear()
            group, self._group = self._group, []
            return await asyncio.to_thread(self._write, group)

    def _write(self, group: list[tuple[Entry, Record | None]]) -> list[Grant | None]:
        """Outcomes are stored before the ledger hears that their rows are finished."""
        if outcomes := [outcome for _, outcome in group if outcome]:
            self._writer.append(outcomes)
        return list(call_ledger(self._ledger, "exchange", [entry for entry, _ in group]))


async def _wait_for(event: asyncio.Event, seconds: float) -> None:
    if seconds > 0:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await event.wait()
