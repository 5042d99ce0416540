"""Keeping Ray's own messages in a file, beside its other logs."""

import logging
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from pathlib import Path

from raysys.runtime.private_apis import ray_logs_folder

_STDERR = 2


def python_logs_to_a_file(*more: str) -> None:
    import ray.data

    handler = logging.FileHandler(log_file(), delay=True)
    for name in ("ray", "ray.data", "ray.train", *more):
        logging.getLogger(name).handlers = [handler]
    ray.data.DataContext.get_current().enable_progress_bars = False


@contextmanager
def native_logs_in_a_file() -> Iterator[None]:
    """Ray's C++ core writes straight to the descriptor; `sys.stderr` still reaches the user."""
    sys.stderr.flush()
    with (
        log_file().open("ab") as log,
        os.fdopen(os.dup(_STDERR), "w", buffering=1, errors="backslashreplace") as original,
        redirect_stderr(original if sys.stderr is sys.__stderr__ else sys.stderr),
    ):
        os.dup2(log.fileno(), _STDERR)
        try:
            yield
        finally:
            os.dup2(original.fileno(), _STDERR)


def log_file() -> Path:
    """This command's log: beside Ray's own, or in the temporary folder if there is no Ray."""
    ray = sys.modules.get("ray")
    folder = ray_logs_folder() if ray and ray.is_initialized() else Path(tempfile.gettempdir())
    return folder / f"raysys-driver-{os.getpid()}.log"
