"""Making a few calls without Ray, by the same worker and ledger that a cluster uses."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, nullcontext, suppress

from raysys.llm.attempts import RequestSpec
from raysys.llm.budget.ledger import Ledger
from raysys.llm.journal.plan import CallPlan
from raysys.llm.worker import Caller, Job
from raysys.runtime.models import best_device
from raysys.workspace.folder import Folder

CANCELLED = "It was cancelled. The answers so far are kept."
_LOOK_SECONDS = 0.1
_ENGINE_IN_USE = threading.Lock()
"""A process has one engine for loaded models, so its threads take turns."""


def call_in_process(
    spec: RequestSpec, plan: CallPlan, journal: Folder, ledger: Ledger, cancelled: threading.Event
) -> None:
    """The calls have a thread of their own, since a notebook's thread already runs a loop."""
    llm = spec.llm
    key, device = (llm.key(), "cpu") if llm.is_served else (None, best_device())
    job = Job(spec, ledger, plan.staged, journal, device, llm.slots_on(device), key)

    async def call_all() -> None:
        async with aclosing(Caller(job)) as caller:
            calls = asyncio.create_task(caller(plan.chunks(len(plan.pending))))
            while not (calls.done() or cancelled.is_set()):
                await asyncio.wait([calls], timeout=_LOOK_SECONDS)
            if calls.cancel():
                ledger.stop(CANCELLED)
            with suppress(asyncio.CancelledError):
                await calls

    with nullcontext() if llm.is_served else _ENGINE_IN_USE, ThreadPoolExecutor(1) as thread:
        try:
            thread.submit(asyncio.run, call_all()).result()
        except KeyboardInterrupt:
            cancelled.set()
            raise
