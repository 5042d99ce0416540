"""Keeping Ray's own messages in a file, beside its other logs."""

import logging
import os
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr
from functools import cache
from pathlib import Path
from typing import TextIO

from raysys.runtime.private_apis import ray_logs_folder

_STDERR = 2
_lock = threading.Lock()
_undo = ExitStack()
_users = 0


def python_logs_to_a_file(*other_loggers: str) -> None:
    import ray.data

    handler = logging.FileHandler(log_file(), delay=True)
    for name in ("ray", "ray.data", "ray.train", *other_loggers):
        logging.getLogger(name).handlers = [handler]
    ray.data.DataContext.get_current().enable_progress_bars = False


@contextmanager
def native_logs_in_a_file() -> Iterator[None]:
    """Ray's C++ core writes straight to the descriptor; `sys.stderr` still reaches the user.

    The descriptor is the whole process's, so it is given back when the last thread leaves.
    """
    global _users
    with _lock:
        if not _users:
            _redirect()
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _undo.close()


def _redirect() -> None:
    sys.stderr.flush()
    terminal = _spare_stream()
    os.dup2(_STDERR, terminal.fileno(), inheritable=False)
    with log_file().open("ab") as log:
        if sys.stderr is sys.__stderr__:
            _undo.enter_context(redirect_stderr(terminal))
        os.dup2(log.fileno(), _STDERR)
    _undo.callback(os.dup2, terminal.fileno(), _STDERR)


@cache
def _spare_stream() -> TextIO:
    """It is never closed, since another thread may be about to write to it."""
    return os.fdopen(os.dup(_STDERR), "w", buffering=1, errors="backslashreplace")


def log_file() -> Path:
    """This command's log: beside Ray's own, or in the temporary folder if there is no Ray."""
    ray = sys.modules.get("ray")
    folder = ray_logs_folder() if ray and ray.is_initialized() else Path(tempfile.gettempdir())
    return folder / f"raysys-driver-{os.getpid()}.log"
