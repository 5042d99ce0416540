"""The `reward` artefact: the network, trained on Ray Train, and its audit."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from raysys.config.ideation import RewardSettings
from raysys.config.settings import RaySettings
from raysys.ideate.data.pairs import PairsSummary, goals_and_ideas, read_pairs
from raysys.ideate.data.spare import spare_for_reward, training_pairs
from raysys.ideate.earlier_reward import REVISION, earlier_model
from raysys.ideate.reward.audit import AUDIT, RewardAudit, audit_notices
from raysys.ideate.reward.card import model_card
from raysys.ideate.reward.details import RewardDetails
from raysys.ideate.reward.testing import audit_on_test_pairs
from raysys.records import Record
from raysys.runtime.cluster import connect, expected_nodes
from raysys.runtime.memory import Footprint
from raysys.runtime.models import model_identity, model_location, require_model, require_reachable
from raysys.runtime.running import Shared
from raysys.runtime.scaling import Node
from raysys.runtime.tasks import gather, run_task
from raysys.runtime.training import (
    RunFolders,
    TrainingJob,
    Workers,
    place_workers,
    require_memory,
    run_training,
)
from raysys.stage import Context, Stage, training_scratch
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Outcome, Recipe, Rows, digest

if TYPE_CHECKING:
    from raysys.ideate.reward.examples import TrainingSet

_PAIRS_A_TASK = 256


class RewardSummary(Record):
    method: str = "lora"
    training_pairs: int | None = None
    validation: dict[str, float]
    cuts: list[float] | None
    tensorboard: str
    audit: RewardAudit | None = None
    """A model from a release that had no audit has none."""
    epochs: list[dict[str, float]] = []
    """The metrics on the validation pairs, after each."""
    best_epoch: int | None = None


def reward_footprint(options: RewardSettings, nodes: Sequence[Node]) -> Footprint:
    """On a GPU that lacks bf16, the reward model is in fp16."""
    footprint = Footprint.on(nodes, model_location(options.model), "--reward-model")
    return replace(footprint, width=2 if footprint.on_gpu and options.precision != "fp32" else 4)


def reward_memory(options: RewardSettings, nodes: Sequence[Node], workers: int) -> float:
    footprint = reward_footprint(options, nodes)
    rows = -(-options.batch_size // workers)
    tokens = min(max(options.micro_batch_tokens, options.max_tokens), rows * options.max_tokens)
    return footprint.reward_learner(options.lora_rank, tokens, options.lora_dropout)


def place_reward(options: RewardSettings, nodes: Sequence[Node]) -> Workers:
    workers = place_workers(options.workers, nodes, "--workers")
    need = reward_memory(options, nodes, workers.count)
    remedy = "choose a smaller --reward-model, or lower reward.micro_batch_tokens"
    require_memory("Training the reward model", [[need]] * workers.count, nodes, remedy)
    return workers


def recipe(context: Context) -> Recipe:
    if kept := earlier_model(context):
        return kept
    options = _located(context)
    inputs = context.inputs("pairs") | {"source:model": model_identity(options.model)}
    if spare := spare_for_reward(context):
        inputs |= spare.as_input()
    chosen = {"reward": options.recorded()}
    return Recipe(name="reward", revision=REVISION, settings=chosen, inputs=inputs)


def build(context: Context, recipe: Recipe, folder: Folder) -> Outcome:
    from raysys.ideate.reward.examples import training_set

    workspace, pairs, spare = context.workspace, context["pairs"], spare_for_reward(context)
    options = _located(context)
    train = training_pairs(workspace, pairs, spare, options)
    validation = read_pairs(workspace, pairs, "reward", "validation")
    curves = f"tensorboard/reward-{recipe.fingerprint[:8]}"
    folders = RunFolders(training_scratch(context, recipe), workspace.root / curves, folder)
    connect(context.settings.ray, workspace.root, models=True)
    blocks = _embedded(train, options.goal_encoder) if options.uses_vectors else []
    prepared = run_task("Fitting the features", training_set, train, options, *blocks)
    train_network(options, prepared, validation, folders, context.settings.ray, workspace.root)

    details, origin = RewardDetails.read(folder), PairsSummary.of(pairs)
    audit = audit_on_test_pairs(context, folder)
    folder.write(AUDIT, audit.model_dump_json(indent=2).encode())
    folder.write("README.md", model_card(details, origin, len(train), audit).encode())
    read = sum(origin.parts["reward"]["train"]) + (spare.rows.kept if spare else 0)
    dropped = {"beyond reward.most_pairs": read - len(train)} if read > len(train) else {}
    more = {"training_pairs": len(train), "tensorboard": curves}
    return Outcome(
        rows=Rows(read=read, kept=len(train), dropped=dropped),
        summary=RewardSummary.model_validate(details.to_json() | more | {"audit": audit}),
        models=[options.model],
        notices=audit_notices(folder),
        provides={"reward": digest([recipe.fingerprint, details.reference])},
    )


def _embedded(pairs: pa.Table, encoder: str) -> list[Any]:
    """References to blocks of the pairs' vectors, which stay in Ray's object store."""
    import ray

    from raysys.ideate.reward.vectors import pair_vectors

    embed, starts = ray.remote(pair_vectors), range(0, len(pairs), _PAIRS_A_TASK)
    blocks = [embed.remote(*goals_and_ideas(pairs[n : n + _PAIRS_A_TASK]), encoder) for n in starts]
    gather(blocks, "Embedding pairs")
    return blocks


def train_network(
    options: RewardSettings,
    train: "TrainingSet",
    validation: pa.Table,
    folders: RunFolders,
    ray: RaySettings,
    workspace: Folder,
) -> None:
    def work(pairs: Shared[tuple["TrainingSet", pa.Table]], device: str) -> None:
        from raysys.ideate.reward.learner import Learner

        Learner(options, *pairs.value, device).run(folders)

    def plan(nodes: list[Node]) -> TrainingJob:
        workers, pairs = place_reward(options, nodes), Shared((train, validation))
        return TrainingJob(
            partial(work, pairs, workers.device), workers, options.steps(len(train.pairs))
        )

    run_training(plan, ray, workspace, folders.scratch, "reward", "reward.micro_batch_tokens")


def _located(context: Context) -> RewardSettings:
    options = context.settings.reward
    return options.model_copy(update={"model": model_location(options.model)})


def _check_fits(context: Context) -> None:
    options = context.settings.reward
    place_reward(options, expected_nodes(context.settings.ray))
    require_model(model_location(options.model), "--reward-model")
    require_reachable(model_location(options.goal_encoder), "reward.goal_encoder")


STAGE = Stage(
    needs=("pairs", "spare"),
    settings=("reward",),
    recipe=recipe,
    build=build,
    trained=True,
    scratch=training_scratch,
    check=_check_fits,
)
