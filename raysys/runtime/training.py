"""Running a training loop on Ray Train. Its checkpoints are its own, so they outlast the driver."""

import json
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from raysys.config.settings import RaySettings
from raysys.errors import UserError
from raysys.runtime.cluster import connect
from raysys.runtime.failures import with_restarts
from raysys.runtime.logs import native_logs_in_a_file
from raysys.runtime.memory import PROCESS, USABLE, gib
from raysys.runtime.metrics import gauge
from raysys.runtime.progress import watching
from raysys.runtime.scaling import Node, cluster_nodes, cpus_each, reserved
from raysys.runtime.tensorboard import TensorBoardWriter
from raysys.workspace.checksums import discard_damaged
from raysys.workspace.folder import Folder, Tensors

CHECKPOINT = "checkpoint.safetensors"
_PROGRESS = "progress.json"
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
    """The function that each worker calls."""
    workers: Workers
    steps: int


class Timer:
    """Says when a checkpoint, or other periodic work, is due."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._last = seconds, time.monotonic()

    def run_if_due(self, work: Callable[[], object], now: bool = False) -> None:
        """The next period starts when the work ends, so slow saving cannot crowd out training."""
        if now or time.monotonic() >= self._last + self._seconds:
            work()
            self._last = time.monotonic()


class TrainingLogger:
    """The first worker's progress, curves and checkpoints."""

    def __init__(self, folders: RunFolders, checkpoint_seconds: float) -> None:
        self._scratch, self._board = folders.scratch, TensorBoardWriter(folders.board)
        self._saving, self._showing = Timer(checkpoint_seconds), Timer(_PROGRESS_SECONDS)

    def add(
        self, step: int, metrics: Mapping[str, float], state: Callable[[], Tensors], save: bool
    ) -> None:
        """Without `save`, a checkpoint is written only when one is due."""

        def checkpoint() -> None:
            self._board.flush()
            self._scratch.write_tensors(CHECKPOINT, state())

        self._board.add(step, metrics)
        progress = json.dumps([step, metrics["train/loss"]]).encode()
        self._showing.run_if_due(lambda: self._scratch.write(_PROGRESS, progress), save)
        self._saving.run_if_due(checkpoint, save)


def place_workers(wanted: int | None, nodes: Sequence[Node], setting: str) -> Workers:
    """Workers that the cluster cannot hold are refused, since no wait would help."""
    gpus, cpus = sum(len(node.cards) for node in nodes), [node.cpus for node in nodes]
    workers, kind = wanted or gpus or 1, "GPU" if gpus else "CPU"
    if workers > (gpus or sum(cpus)):
        raise UserError(
            f"{workers} workers need a {kind} each, and the cluster has {gpus or sum(cpus)}: "
            f"lower {setting}."
        )
    if gpus:
        return Workers(workers, "cuda", {"GPU": 1})
    return Workers(workers, "cpu", {"CPU": cpus_each(cpus, workers)})


def require_memory(
    work: str, devices: Sequence[Sequence[float]], nodes: Sequence[Node], remedy: str
) -> None:
    """`devices` has, for each GPU or set of cores, the bytes of each process that is on it."""
    needs = [sum(sizes) + PROCESS * len(sizes) for sizes in devices]
    if cards := [card.memory for node in nodes for card in node.cards]:
        need, room, where = max(needs) / USABLE, min(cards), "on each GPU"
    else:
        need, room, where = sum(needs), sum(n.memory for n in nodes if n.cpus), "without a GPU"
    if need > room:
        raise UserError(f"{work} needs about {gib(need)} {where}, and has {gib(room)}: {remedy}.")


def run_training(
    plan: Callable[[list[Node]], TrainingJob],
    ray_settings: RaySettings,
    workspace: Folder,
    scratch: Folder,
    name: str,
    memory_settings: str,
) -> TrainingJob:
    """The job is planned again after each failure, since a node may have gone."""

    def attempt() -> TrainingJob:
        connect(ray_settings, workspace, models=True)
        job = plan(cluster_nodes())
        with reserved(job.workers.resources, job.workers.count, ray_settings.wait_seconds):
            pass  # Ray Train makes its own group, and has no limit that users can set
        _fit(job, scratch, name)
        return job

    return with_restarts(attempt, memory_settings)


def _fit(job: TrainingJob, scratch: Folder, name: str) -> None:
    import ray.train
    from ray.train.torch import TorchTrainer
    from ray.train.v2.api.config import FailureConfig

    (scratch / "ray").remove()
    discard_damaged(scratch)
    trainer = TorchTrainer(
        lambda: job.work(),
        scaling_config=ray.train.ScalingConfig(
            num_workers=job.workers.count,
            use_gpu=job.workers.device == "cuda",
            resources_per_worker=job.workers.resources,
        ),
        run_config=ray.train.RunConfig(
            name=f"train-{name}",
            storage_path=scratch.path_of("ray"),
            storage_filesystem=scratch.filesystem,
            failure_config=FailureConfig(controller_failure_limit=0),
        ),
    )

    def look() -> tuple[int, str]:
        with suppress(OSError, ValueError):  # an object store may be replacing it as it is read
            step, loss = json.loads(scratch.read(_PROGRESS))
            gauge("loss", loss, stage=name)
            gauge("step", step, stage=name)
            return step, f"loss {loss:.3f}"
        return 0, ""

    with native_logs_in_a_file(), watching(f"Training the {name} model", job.steps, look):
        trainer.fit()
