"""The `reward` artefact: a reward model trained on Ray Train."""

import json
from contextlib import suppress
from typing import Any

import pyarrow as pa

from raysys.config.ideation import RewardSettings
from raysys.config.settings import Settings
from raysys.errors import UserError
from raysys.ideate.pairs import read_pairs
from raysys.ideate.reward.card import model_card
from raysys.ideate.reward.worker import ERROR, PROGRESS, Assignment, run_worker
from raysys.runtime.cluster import capacity, connect
from raysys.runtime.logs import native_logs_in_a_file
from raysys.runtime.models import model_identity, model_location
from raysys.runtime.progress import watching
from raysys.runtime.running import Shared
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Manifest, Outcome, Recipe, Rows, digest
from raysys.workspace.store import Workspace

_RESTARTS = 3


def train_reward(workspace: Workspace, settings: Settings, pairs: Manifest) -> Manifest:
    options = settings.reward.model_copy(update={"model": model_location(settings.reward.model)})
    inputs = pairs.as_input() | {"source:model": model_identity(options.model)}
    chosen = {"reward": options.model_dump(mode="json", exclude=RewardSettings.placement)}
    recipe = Recipe(name="reward", settings=chosen, inputs=inputs)
    scratch = workspace.cache / f"training/{recipe.fingerprint}"

    def build(folder: Folder) -> Outcome:
        train, validation = (
            read_pairs(workspace, pairs, "reward", s) for s in ("train", "validation")
        )
        connect(settings.ray, workspace.root)
        curves = f"tensorboard/reward-{recipe.fingerprint[:8]}"
        _fit(options, train, validation, scratch, workspace.root / curves, folder)
        details = json.loads(folder.read("reward.json"))
        folder.write("README.md", model_card(details, pairs).encode())
        best = details["epochs"][details["best_epoch"] - 1]
        summary = {key: details[key] for key in ("epochs", "best_epoch", "cuts")}
        return Outcome(
            rows=Rows(read=len(train), kept=len(train)),
            summary=summary | {"validation": best, "tensorboard": curves},
            models=[options.model],
            provides={"reward": digest([recipe.fingerprint, details["reference"]])},
        )

    made = workspace.ensure(recipe, build)
    scratch.remove()
    return made


def _fit(
    options: RewardSettings,
    train: pa.Table,
    validation: pa.Table,
    scratch: Folder,
    board: Folder,
    out: Folder,
) -> None:
    import ray.train
    from ray.train.torch import TorchTrainer

    workers, device, resources = _placement(options)
    columns = ["goal", "idea", "label"]
    pairs = Shared((train.select(columns), validation.select(columns)))
    scratch.delete(ERROR)
    (scratch / "ray").remove()
    trainer = TorchTrainer(
        run_worker,
        train_loop_config={"assignment": Assignment(options, pairs, device, scratch, board, out)},
        scaling_config=ray.train.ScalingConfig(
            num_workers=workers, use_gpu=device == "cuda", resources_per_worker=resources
        ),
        run_config=ray.train.RunConfig(
            name="train-reward",
            storage_path=scratch.path_of("ray"),
            storage_filesystem=scratch.filesystem,
            failure_config=ray.train.FailureConfig(max_failures=_RESTARTS),
        ),
    )

    def look() -> tuple[int, str]:
        with suppress(OSError):
            step, loss = json.loads(scratch.read(PROGRESS))
            return step, f"loss {loss:.3f}"
        return 0, ""

    steps = options.steps(len(train))
    try:
        with native_logs_in_a_file(), watching("Training the reward model", steps, look):
            trainer.fit()
    except ray.train.TrainingFailedError as error:
        raise UserError(
            f"Training failed {_RESTARTS + 1} times ({str(error).strip().splitlines()[-1][:300]}): "
            "mend that and run again to resume; if memory ran out, lower reward.micro_batch_tokens."
        ) from error
    if scratch.exists(ERROR):
        raise UserError(scratch.read(ERROR).decode())


def _placement(options: RewardSettings) -> tuple[int, str, dict[str, Any]]:
    """Workers that the cluster cannot hold are refused, since Ray would wait for them for ever."""
    gpus, cpus = sum(capacity("GPU")), capacity("CPU")
    workers, kind = options.workers or gpus or 1, "GPU" if gpus else "CPU"
    if workers > (gpus or sum(cpus)):
        raise UserError(
            f"{workers} workers need a {kind} each, and the cluster has {gpus or sum(cpus)}: "
            "lower --workers."
        )
    if gpus:
        return workers, "cuda", {"GPU": 1}
    each = max(n for n in range(1, max(cpus) + 1) if sum(c // n for c in cpus) >= workers)
    return workers, "cpu", {"CPU": each}
