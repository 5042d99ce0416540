"""The `reward` artefact: an ensemble, or a network trained on Ray Train, and its audit."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import pyarrow as pa

from raysys.config.ideation import RewardSettings
from raysys.config.settings import RaySettings
from raysys.errors import UserError
from raysys.ideate.data.pairs import PairsSummary, read_pairs
from raysys.ideate.data.spare import training_pairs
from raysys.ideate.data.stratify import SPLITS
from raysys.ideate.reward.audit import AUDIT, RewardAudit, audit_notices
from raysys.ideate.reward.card import model_card
from raysys.ideate.reward.files import DETAILS
from raysys.ideate.reward.testing import audit_on_test_pairs
from raysys.ideate.reward.worker import run_worker
from raysys.notices import Kind, Notice
from raysys.records import Record
from raysys.runtime.cluster import connect, expected_nodes
from raysys.runtime.memory import Footprint
from raysys.runtime.models import model_identity, model_location, require_model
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
from raysys.stage import Context, Stage
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Outcome, Recipe, Rows, digest


class RewardSummary(Record):
    epochs: list[dict[str, float]]
    """Each one's metrics on the validation pairs."""
    best_epoch: int
    cuts: list[float] | None
    validation: dict[str, float]
    tensorboard: str
    method: str = "lora"
    training_pairs: int | None = None
    audit: RewardAudit | None = None
    """A model from a release that had no audit has none."""


def reward_footprint(options: RewardSettings, nodes: Sequence[Node]) -> Footprint:
    """On a GPU that lacks bf16, the reward model is in fp16."""
    footprint = Footprint.on(nodes, model_location(options.model), "--reward-model")
    return replace(footprint, width=2 if footprint.on_gpu and options.precision != "fp32" else 4)


def reward_memory(options: RewardSettings, nodes: Sequence[Node], workers: int) -> float:
    if options.is_ensemble:
        return reward_footprint(options, nodes).scorer(0, options.micro_batch_tokens)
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


def recipe(context: Context) -> Recipe:
    options = _located(context)
    inputs = context.inputs("pairs", "spare") | {"source:model": model_identity(options.model)}
    return Recipe(name="reward", settings={"reward": options.recorded()}, inputs=inputs)


def build(context: Context, recipe: Recipe, folder: Folder) -> Outcome:
    workspace, settings, options = context.workspace, context.settings, _located(context)
    pairs, spare = context["pairs"], context.get("spare")
    curves = f"tensorboard/reward-{recipe.fingerprint[:8]}"
    rows = _train(context, RunFolders(_scratch(context, recipe), workspace.root / curves, folder))
    details = json.loads(folder.read(DETAILS))
    audit = audit_on_test_pairs(workspace, settings, pairs, folder, details["cuts"])
    folder.write(AUDIT, audit.model_dump_json(indent=2).encode())
    folder.write("README.md", model_card(details, PairsSummary.of(pairs), audit).encode())
    summary = RewardSummary(
        **{key: details[key] for key in ("epochs", "best_epoch", "cuts")},
        validation=details["epochs"][details["best_epoch"] - 1],
        tensorboard=curves,
        method="ensemble" if spare else "lora",
        training_pairs=rows.kept,
        audit=audit,
    )
    return Outcome(
        rows=rows,
        summary=summary,
        models=[options.model],
        notices=audit_notices(folder),
        provides={"reward": digest([recipe.fingerprint, details["reference"]])},
    )


def _train(context: Context, folders: RunFolders) -> Rows:
    """The ensemble has `spare` pairs to learn from, and a LoRA network does not."""
    workspace, settings, options = context.workspace, context.settings, _located(context)
    pairs, spare = context["pairs"], context.get("spare")
    own, validation = (read_pairs(workspace, pairs, "reward", s) for s in SPLITS[:2])
    if len(own["label"].unique()) < 2:
        raise UserError("Every training pair is of one class: try --classes quantile.")
    if not spare:
        _fit(options, own, validation, folders, settings.ray, workspace.root)
        return Rows(read=len(own), kept=len(own))
    from raysys.ideate.reward.ensemble.building import build_ensemble

    connect(settings.ray, workspace.root, models=True)
    every, read = training_pairs(workspace, pairs, spare, options), len(own) + spare.rows.kept
    build_ensemble(options, every, validation, folders, workspace.cache)
    dropped = +Counter({"beyond reward.most_pairs": read - len(every.table)})
    return Rows(read=read, kept=len(every.table), dropped=dict(dropped))


def _located(context: Context) -> RewardSettings:
    options = context.settings.reward
    return options.model_copy(update={"model": model_location(options.model)})


def _check_fits(context: Context) -> None:
    options = context.settings.reward
    place_reward(options, expected_nodes(context.settings.ray))
    require_model(model_location(options.model), "--reward-model")
    if not options.method and (changed := options.asking_for_lora):
        message = (
            f"The reward model is a LoRA network, since reward.{changed[0]} is set. The ensemble "
            "learns from more pairs and is harder to game: add --set reward.method=ensemble for it."
        )
        context.notices.append(Notice(Kind.SETTINGS, message))


def _scratch(context: Context, recipe: Recipe) -> Folder:
    return context.workspace.cache / f"training/{recipe.fingerprint}"


STAGE = Stage(
    needs=("pairs",),
    may_need={"spare": lambda context: context.settings.reward.is_ensemble},
    settings=("reward",),
    recipe=recipe,
    build=build,
    trained=True,
    scratch=_scratch,
    check=_check_fits,
)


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
