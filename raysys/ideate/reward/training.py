"""The `reward` artefact: a reward model trained on Ray Train."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import pyarrow as pa

from raysys.config.ideation import RewardSettings
from raysys.config.settings import RaySettings, Settings
from raysys.ideate.data.pairs import PairsSummary, read_pairs
from raysys.ideate.reward.card import model_card
from raysys.ideate.reward.worker import run_worker
from raysys.records import Record
from raysys.runtime.memory import Footprint
from raysys.runtime.models import model_identity, model_location
from raysys.runtime.running import Shared
from raysys.runtime.scaling import Node
from raysys.runtime.training import (
    RunFolders,
    TrainingJob,
    Workers,
    place_workers,
    require_memory,
    run_training,
)
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Manifest, Outcome, Recipe, Rows, digest
from raysys.workspace.store import Workspace


class RewardSummary(Record):
    epochs: list[dict[str, float]]
    """Each one's metrics on the validation pairs."""
    best_epoch: int
    cuts: list[float] | None
    validation: dict[str, float]
    tensorboard: str


def reward_footprint(options: RewardSettings, nodes: Sequence[Node]) -> Footprint:
    """On a GPU that lacks bf16, the reward model is in fp16."""
    footprint = Footprint.on(nodes, model_location(options.model), "--reward-model")
    return replace(footprint, width=2 if footprint.on_gpu and options.precision != "fp32" else 4)


def reward_memory(options: RewardSettings, nodes: Sequence[Node], workers: int) -> float:
    rows = -(-options.batch_size // workers)
    tokens = min(max(options.micro_batch_tokens, options.max_tokens), rows * options.max_tokens)
    return reward_footprint(options, nodes).reward_learner(
        options.lora_rank, tokens, options.lora_dropout
    )


def place_reward(options: RewardSettings, nodes: Sequence[Node]) -> Workers:
    workers = place_workers(options.workers, nodes, "--workers")
    need = reward_memory(options, nodes, workers.count)
    remedy = "choose a smaller --reward-model, or lower reward.micro_batch_tokens"
    require_memory("Training the reward model", [[need]] * workers.count, nodes, remedy)
    return workers


def train_reward(workspace: Workspace, settings: Settings, pairs: Manifest) -> Manifest:
    options = settings.reward.model_copy(update={"model": model_location(settings.reward.model)})
    inputs = pairs.as_input() | {"source:model": model_identity(options.model)}
    chosen = {"reward": options.recorded()}
    recipe = Recipe(name="reward", settings=chosen, inputs=inputs)
    scratch = workspace.cache / f"training/{recipe.fingerprint}"

    def build(folder: Folder) -> Outcome:
        train, validation = (
            read_pairs(workspace, pairs, "reward", s) for s in ("train", "validation")
        )
        curves = f"tensorboard/reward-{recipe.fingerprint[:8]}"
        folders = RunFolders(scratch, workspace.root / curves, folder)
        _fit(options, train, validation, folders, settings.ray, workspace.root)
        details = json.loads(folder.read("reward.json"))
        folder.write("README.md", model_card(details, PairsSummary.of(pairs)).encode())
        best = details["epochs"][details["best_epoch"] - 1]
        summary = {key: details[key] for key in ("epochs", "best_epoch", "cuts")}
        return Outcome(
            rows=Rows(read=len(train), kept=len(train)),
            summary=RewardSummary(**summary, validation=best, tensorboard=curves),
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
    ray: RaySettings,
    workspace: Folder,
) -> None:
    def plan(nodes: list[Node]) -> TrainingJob:
        workers, columns = place_reward(options, nodes), ["goal", "idea", "label"]
        pairs = Shared((train.select(columns), validation.select(columns)))
        work = partial(run_worker, options, pairs, workers.device, folders)
        return TrainingJob(work, workers, options.steps(len(train)))

    run_training(plan, ray, workspace, folders.scratch, "reward", "reward.micro_batch_tokens")
