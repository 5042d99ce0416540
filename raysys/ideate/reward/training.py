"""The `reward` artefact: a reward model trained on Ray Train."""

import json
from collections.abc import Callable
from functools import partial

import pyarrow as pa

from raysys.config.ideation import RewardSettings
from raysys.config.settings import Settings
from raysys.ideate.data.pairs import read_pairs
from raysys.ideate.reward.card import model_card
from raysys.ideate.reward.worker import run_worker
from raysys.runtime.cluster import connect
from raysys.runtime.models import model_identity, model_location
from raysys.runtime.running import Shared
from raysys.runtime.training import RunFolders, TrainingJob, place_workers, run_training
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Manifest, Outcome, Recipe, Rows, digest
from raysys.workspace.store import Workspace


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
        ready = partial(connect, settings.ray, workspace.root, models=True)
        curves = f"tensorboard/reward-{recipe.fingerprint[:8]}"
        _fit(
            options, train, validation, RunFolders(scratch, workspace.root / curves, folder), ready
        )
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
    folders: RunFolders,
    ready: Callable[[], None] = lambda: None,
) -> None:
    def plan() -> TrainingJob:
        ready()
        workers, columns = place_workers(options.workers, "--workers"), ["goal", "idea", "label"]
        pairs = Shared((train.select(columns), validation.select(columns)))
        work = partial(run_worker, options, pairs, workers.device, folders)
        return TrainingJob(work, workers, options.steps(len(train)))

    run_training(plan, folders.scratch, "reward", "reward.micro_batch_tokens")
