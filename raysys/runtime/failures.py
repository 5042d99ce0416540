"""What a failure is, and the one rule for starting training again after it."""

import re
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from raysys.errors import UserError, WorkFailed
from raysys.runtime.logs import log_file

Result = TypeVar("Result")

RESTARTS = 3
# torch, vLLM, NCCL and Ray each report it with an exception of another type.
_NO_MEMORY = re.compile(
    r"out ?of ?memory|MemoryError|can't allocate memory|no available memory|free memory on device"
    r"|available KV cache|ALLOC_FAILED",
    re.IGNORECASE,
)


class NodeLost(Exception):
    """A node went while its resources were being waited for."""


def with_restarts(attempt: Callable[[], Result], memory_settings: str) -> Result:
    """Calls `attempt` again after a worker is lost, or after an error that does not repeat.

    `memory_settings` names what to lower if memory runs out.
    """
    import ray.exceptions
    import ray.train

    seen: list[str] = []
    while True:
        try:
            return attempt()
        except (ray.exceptions.RayError, NodeLost, ray.train.TrainingFailedError) as error:
            cause = root_cause(error)
            is_loss = isinstance(cause, ray.exceptions.RayError | NodeLost)
            repeated = not is_loss and _said(cause) in seen
            seen.append(_said(cause))
            hopeless = isinstance(cause, UserError) or is_out_of_memory(cause)
            if hopeless or repeated or len(seen) > RESTARTS:
                raise explained(error, memory_settings) from error


@contextmanager
def worker_errors() -> Iterator[None]:
    """Takes a worker's exception out of the traceback that Ray wraps it in."""
    import ray.exceptions

    try:
        yield
    except ray.exceptions.RayError as error:
        raise explained(error) from error


def explained(error: BaseException, memory_settings: str | None = None) -> Exception:
    """A user's mistake or an I/O error as it is. Any other is logged, and named by its cause."""
    cause = root_cause(error)
    if isinstance(cause, UserError | OSError | WorkFailed):
        return cause
    with (log := log_file()).open("a") as file:
        traceback.print_exception(error, file=file)
    if is_out_of_memory(cause):
        remedy = f"lower {memory_settings}" if memory_settings else "use a smaller model or batch"
        said = f"Memory ran out ({_said(cause)}): {remedy}, and run again to resume"
    else:
        said = f"The work failed with {_said(cause)}"
    return WorkFailed(f"{said}. The log is {log}")


def root_cause(error: BaseException) -> BaseException:
    """The exception that a worker raised. A dead worker explains the errors of its peers."""
    if failures := list(getattr(error, "worker_failures", {}).values()):
        causes = list(map(root_cause, failures))
        return next((c for c in causes if type(c).__module__.startswith("ray.")), causes[0])
    for attribute in ("controller_failure", "health_check_failure", "cause"):
        if isinstance(inner := getattr(error, attribute, None), BaseException):
            return root_cause(inner)
    return error


def is_out_of_memory(error: BaseException) -> bool:
    return bool(_NO_MEMORY.search(f"{type(error).__name__} {_first_lines(error)}"))


def _said(error: BaseException) -> str:
    return f"{type(error).__name__}: {_first_lines(error)}".rstrip(". :")


def _first_lines(error: BaseException) -> str:
    return " ".join(str(error).split())[:400]
