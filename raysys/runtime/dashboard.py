"""What Ray's dashboard shows of a command: its stages, progress and spending.

A submitted job has them as its message and metadata. On any cluster they are metrics too.
"""

import json
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from raysys.runtime.metrics import gauge
from raysys.runtime.private_apis import update_job

_lock = threading.Lock()
_stages: dict[str, str] = {}


def submitted_job() -> dict[str, Any]:
    """The `runtime_env` and `metadata` of the job that this process runs, if it runs one."""
    config: dict[str, Any] = json.loads(os.environ.get("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}"))
    return config


@contextmanager
def showing_stage(name: str) -> Iterator[None]:
    state = "failed"
    _set_stage(name, "running")
    try:
        yield
        state = "done"
    finally:
        _set_stage(name, state)


def show_step(label: str, share: float | None, line: str) -> None:
    if _is_connected():
        if share is not None:
            gauge("progress", share, step=label)
        _publish(line, {label: line.removeprefix(label).lstrip(": .")})


def _set_stage(name: str, state: str) -> None:
    with _lock:
        _stages[name] = state
    if _is_connected():
        _publish(f"Stage {name}: {state}", {})


def _publish(message: str, steps: dict[str, str]) -> None:
    with _lock:
        for name, state in _stages.items():
            gauge("stage_running", state == "running", stage=name)
        if job := submitted_job().get("metadata", {}).get("job_submission_id"):
            stages = ", ".join(f"{name} {state}" for name, state in _stages.items())
            update_job(job, message, steps | ({"Stages": stages} if stages else {}))


def _is_connected() -> bool:
    """Another thread may still be importing Ray."""
    is_initialized = getattr(sys.modules.get("ray"), "is_initialized", None)
    return bool(is_initialized and is_initialized())
