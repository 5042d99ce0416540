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

    causes: list[str] = []
    while True:
        try:
            return attempt()
        except (ray.exceptions.RayError, NodeLost, ray.train.TrainingFailedError) as error:
            cause = root_cause(error)
            is_loss = isinstance(cause, ray.exceptions.RayError | NodeLost)
            repeated = not is_loss and _summary(cause) in causes
            causes.append(_summary(cause))
            hopeless = isinstance(cause, UserError) or is_out_of_memory(cause)
            if hopeless or repeated or len(causes) > RESTARTS:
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
    log = log_file()
    with log.open("a") as file:  # in one write, so that threads do not mix their lines
        file.write("".join(traceback.format_exception(error)))
    if is_out_of_memory(cause):
        remedy = f"lower {memory_settings}" if memory_settings else "use a smaller model or batch"
        message = f"Memory ran out ({_summary(cause)}): {remedy}, and run again to resume"
    else:
        message = f"The work failed with {_summary(cause)}"
    return WorkFailed(f"{message}. The log is {log}")


def root_cause(error: BaseException) -> BaseException:
    """The exception that a worker raised. A dead worker explains the errors of its peers."""
    if failures := list(getattr(error, "worker_failures", {}).values()):
        causes = list(map(root_cause, failures))
        deaths = [cause for cause in causes if type(cause).__module__.startswith("ray.")]
        return (deaths or causes)[0]
    for attribute in ("controller_failure", "health_check_failure", "cause"):
        if isinstance(inner := getattr(error, attribute, None), BaseException):
            return root_cause(inner)
    return error


def is_out_of_memory(error: BaseException) -> bool:
    return bool(_NO_MEMORY.search(_summary(error)))


def _summary(error: BaseException) -> str:
    first_lines = " ".join(str(error).split())[:400]
    return f"{type(error).__name__}: {first_lines}".rstrip(". :")
