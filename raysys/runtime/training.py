"""Running a training loop on Ray Train. Its checkpoints are its own, so they outlast the driver."""

import json
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from raysys.errors import UserError
from raysys.runtime.logs import native_logs_in_a_file
from raysys.runtime.metrics import gauge
from raysys.runtime.progress import watching
from raysys.runtime.scaling import capacity
from raysys.runtime.tensorboard import TensorBoardWriter
from raysys.workspace.folder import Folder, Tensors

CHECKPOINT = "checkpoint.safetensors"
RESTARTS = 3
_PROGRESS, _ERROR = "progress.json", "error.txt"
_PROGRESS_SECONDS = 2


@dataclass(frozen=True)
class RunFolders:
    scratch: Folder
    board: Folder
    out: Folder


@dataclass(frozen=True)
class Workers:
    count: int
    device: str
    resources: dict[str, float]


@dataclass(frozen=True)
class TrainingJob:
    work: Callable[[], None]
    """Each worker calls it."""
    workers: Workers
    steps: int


class TrainingLogger:
    """The first worker's progress, curves and checkpoints."""

    def __init__(self, folders: RunFolders, checkpoint_seconds: float) -> None:
        self._scratch, self._board = folders.scratch, TensorBoardWriter(folders.board)
        self._seconds = checkpoint_seconds
        self._saved = self._shown = time.monotonic()

    def add(
        self, step: int, measured: Mapping[str, float], state: Callable[[], Tensors], save: bool
    ) -> None:
        """Without `save`, a checkpoint is written only when one is due."""
        self._board.add(step, measured)
        if save or time.monotonic() > self._shown + _PROGRESS_SECONDS:
            self._scratch.write(_PROGRESS, json.dumps([step, measured["train/loss"]]).encode())
            self._shown = time.monotonic()
        if save or time.monotonic() > self._saved + self._seconds:
            self._board.flush()
            self._scratch.write_tensors(CHECKPOINT, state())
            self._saved = time.monotonic()


def place_workers(wanted: int | None, setting: str) -> Workers:
    """Workers that the cluster cannot hold are refused, since Ray would wait for them for ever."""
    gpus, cpus = sum(capacity("GPU")), capacity("CPU")
    workers, kind = wanted or gpus or 1, "GPU" if gpus else "CPU"
    if workers > (gpus or sum(cpus)):
        raise UserError(
            f"{workers} workers need a {kind} each, and the cluster has {gpus or sum(cpus)}: "
            f"lower {setting}."
        )
    if gpus:
        return Workers(workers, "cuda", {"GPU": 1})
    each = max(n for n in range(1, max(cpus) + 1) if sum(c // n for c in cpus) >= workers)
    return Workers(workers, "cpu", {"CPU": each})


def run_training(
    plan: Callable[[], TrainingJob], scratch: Folder, name: str, memory: str
) -> TrainingJob:
    """It is planned again after each failure, since a node may have gone.

    `memory` names the setting that lowers the memory in use.
    """
    import ray.train

    scratch.delete(_ERROR)
    failures = 0
    while True:
        planned = plan()
        try:
            _fit(planned, scratch, name)
            break
        except ray.train.TrainingFailedError as error:
            failures += not isinstance(getattr(error, "controller_failure", None), _busy())
            if failures > RESTARTS:
                raise gave_up(error, memory) from error
    if scratch.exists(_ERROR):
        raise UserError(scratch.read(_ERROR).decode())
    return planned


def _busy() -> type[Exception]:
    """What Ray raises when other work holds the resources for a while."""
    from ray.train.v2._internal.exceptions import WorkerGroupStartupTimeoutError

    return WorkerGroupStartupTimeoutError


def _fit(plan: TrainingJob, scratch: Folder, name: str) -> None:
    import ray.train
    from ray.train.torch import TorchTrainer
    from ray.train.v2.api.config import FailureConfig

    (scratch / "ray").remove()
    trainer = TorchTrainer(
        _run_worker,
        train_loop_config={"work": plan.work, "scratch": scratch},
        scaling_config=ray.train.ScalingConfig(
            num_workers=plan.workers.count,
            use_gpu=plan.workers.device == "cuda",
            resources_per_worker=plan.workers.resources,
        ),
        run_config=ray.train.RunConfig(
            name=f"train-{name}",
            storage_path=scratch.path_of("ray"),
            storage_filesystem=scratch.filesystem,
            failure_config=FailureConfig(controller_failure_limit=0),
        ),
    )

    def look() -> tuple[int, str]:
        with suppress(OSError):
            step, loss = json.loads(scratch.read(_PROGRESS))
            gauge("loss", loss, stage=name)
            gauge("step", step, stage=name)
            return step, f"loss {loss:.3f}"
        return 0, ""

    with native_logs_in_a_file(), watching(f"Training the {name} model", plan.steps, look):
        trainer.fit()


def gave_up(error: Exception, memory: str) -> UserError:
    return UserError(
        f"Training failed {RESTARTS + 1} times ({str(error).strip().splitlines()[-1][:300]}): "
        f"mend that and run again to resume; if memory ran out, lower {memory}."
    )


def _run_worker(config: dict[str, Any]) -> None:
    """A mistake that every worker meets is left for the driver, so that Ray does not retry it."""
    try:
        config["work"]()
    except UserError as error:
        config["scratch"].write(_ERROR, str(error).encode())
