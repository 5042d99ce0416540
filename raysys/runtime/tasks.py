"""Waiting for Ray tasks, from any thread of the driver."""

import threading
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, TypeVar

from raysys.runtime.failures import worker_errors
from raysys.runtime.logs import native_logs_in_a_file
from raysys.runtime.progress import progress

Result = TypeVar("Result")

_SECONDS_BETWEEN_LOOKS = 0.25
stop_signal: ContextVar[threading.Event | None] = ContextVar("stop_signal", default=None)
"""Only the main thread gets Ctrl-C, so it stops the others' waiting through this."""


def gather(tasks: Sequence[Any], label: str) -> list[Any]:
    """The tasks' results, in order. If one fails or the wait is stopped, the rest are cancelled."""
    import ray

    pending, stop = list(tasks), stop_signal.get()
    try:
        with native_logs_in_a_file(), progress(label, len(tasks)) as advance, worker_errors():
            while pending:
                if stop and stop.is_set():
                    raise KeyboardInterrupt
                finished, pending = ray.wait(pending, timeout=_SECONDS_BETWEEN_LOOKS)
                ray.get(finished)
                advance(len(finished))
            return ray.get(list(tasks))
    finally:
        if pending:  # Ray can abort its driver if a task that has just ended is cancelled
            for task in ray.wait(pending, num_returns=len(pending), timeout=0)[1]:
                ray.cancel(task)


def run_task(label: str, function: Callable[..., Result], *arguments: Any) -> Result:
    """Calls the function on one core of the cluster."""
    import ray

    task = ray.remote(function).options(name=label).remote(*arguments)
    result: Result = gather([task], label)[0]
    return result
