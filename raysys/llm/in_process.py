"""Making a few calls without Ray, by the same worker and ledger that a cluster uses."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from types import SimpleNamespace
from typing import Any

import pyarrow as pa

from raysys.llm.attempts import RequestSpec
from raysys.llm.budget.ledger import Ledger
from raysys.llm.journal.plan import CallPlan
from raysys.llm.placement import slots_on
from raysys.llm.worker import Caller, Job
from raysys.runtime.models import best_device
from raysys.workspace.folder import Folder

CANCELLED = "It was cancelled. The answers so far are kept."
_LOOK_SECONDS = 0.1
_ENGINE_IN_USE = threading.Lock()
"""A process has one engine for loaded models, so its threads take turns."""


class _LedgerHandle:
    """A ledger that is called as a Ray actor is: `await handle.NAME.remote(...)`."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def __getattr__(self, name: str) -> SimpleNamespace:
        method: Callable[..., Any] = getattr(self._ledger, name)

        async def remote(*arguments: Any) -> Any:
            return method(*arguments)

        return SimpleNamespace(remote=remote)


def call_in_process(
    spec: RequestSpec, plan: CallPlan, journal: Folder, ledger: Ledger, cancelled: threading.Event
) -> None:
    """The calls have a thread of their own, since a notebook's thread already runs a loop."""
    llm = spec.llm
    secret, device = (llm.key(), "cpu") if llm.is_served else (None, best_device())

    async def call_all() -> None:
        key = asyncio.get_running_loop().create_future()
        key.set_result(secret)
        job = Job(spec, _LedgerHandle(ledger), key, plan.staged, journal, device)
        caller = Caller(job, slots_on(llm, device))
        calls = asyncio.create_task(caller(pa.Table.from_pylist(plan.chunks(len(plan.pending)))))
        try:
            while not (calls.done() or cancelled.is_set()):
                await asyncio.wait([calls], timeout=_LOOK_SECONDS)
            if calls.cancel():
                ledger.stop(CANCELLED)
            with suppress(asyncio.CancelledError):
                await calls
        finally:
            await caller.close()

    with nullcontext() if llm.is_served else _ENGINE_IN_USE, ThreadPoolExecutor(1) as thread:
        try:
            thread.submit(asyncio.run, call_all()).result()
        except KeyboardInterrupt:
            cancelled.set()
            raise
