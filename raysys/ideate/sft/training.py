"""The `sft` artefact: a generator that imitates the training ideas (equation 12)."""

import json
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import pyarrow as pa

from raysys.config.alignment import PolicySettings
from raysys.config.settings import Settings
from raysys.errors import UserError
from raysys.ideate.data.pairs import read_pairs, shuffled
from raysys.ideate.policy.sampler import read_contexts
from raysys.ideate.sft.worker import LOSSES, batching, run_worker
from raysys.notices import Kind, Notice
from raysys.records import Record
from raysys.runtime.cluster import expected_nodes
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
from raysys.stage import Context, Result, Stage, training_scratch
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Outcome, Recipe, Rows, digest

_TOO_LONG = "idea over sft.idea_tokens"
_MEASURED = 2000


class SftSummary(Record):
    steps: int
    validation_loss: dict[str, float]
    """The loss of the `base` model, and the loss after `sft`."""
    tensorboard: str


class SftResult(SftSummary, Result):
    pairs: int
    dropped: dict[str, int]
    model: str
    policy: str


def located(policy: PolicySettings) -> PolicySettings:
    return policy.model_copy(update={"model": model_location(policy.model)})


def sft_memory(settings: Settings, nodes: Sequence[Node], workers: int) -> float:
    policy, options = located(settings.policy), settings.sft
    tokens = batching(options, workers)[0] * (policy.prompt_tokens + options.idea_tokens)
    return Footprint.on(nodes, policy.model, "--policy-model").sft_learner(
        options.lora_rank, tokens, options.lora_dropout
    )


def place_sft(settings: Settings, nodes: Sequence[Node]) -> Workers:
    workers = place_workers(settings.sft.workers, nodes, "sft.workers")
    need = sft_memory(settings, nodes, workers.count)
    remedy = "choose a smaller --policy-model, or lower sft.micro_batch_size"
    require_memory("SFT", [[need]] * workers.count, nodes, remedy)
    return workers


def recipe(context: Context) -> Recipe:
    policy = located(context.settings.policy)
    chosen = {"policy": policy.recorded(), "sft": context.settings.sft.recorded()}
    inputs = context.inputs("pairs", "context") | {"source:model": model_identity(policy.model)}
    return Recipe(name="sft", settings=chosen, inputs=inputs)


def build(context: Context, recipe: Recipe, folder: Folder) -> Outcome:
    from raysys.ideate.policy.prompt import PolicyPrompt

    workspace = context.workspace
    settings = context.settings
    scratch = training_scratch(context, recipe)
    policy, options, train = located(settings.policy), settings.sft, _pairs(context, "train")
    contexts = read_contexts(context.folder("context")) if context.get("context") else {}
    tokenize = partial(
        _examples, PolicyPrompt(policy), idea_tokens=options.idea_tokens, contexts=contexts
    )
    examples, dropped, cut = tokenize(train, options.pairs)
    held, _, _ = tokenize(_pairs(context, "validation"), options.validation_pairs)
    if len(examples) < 2 or not len(held):
        raise UserError(
            f"Too few ideas have at most {options.idea_tokens} tokens ({len(examples)} for "
            f"training, {len(held)} for validation): raise sft.idea_tokens and rl.max_tokens."
        )
    curves = f"tensorboard/sft-{recipe.fingerprint[:8]}"
    folders = RunFolders(scratch, workspace.root / curves, folder)

    def plan(nodes: list[Node]) -> TrainingJob:
        workers = place_sft(settings, nodes)
        work = partial(run_worker, policy, options, Shared((examples, held)), workers, folders)
        size, passes = batching(options, workers.count)
        each_epoch = math.ceil(len(examples) / (size * passes * workers.count))
        return TrainingJob(work, workers, options.epochs * each_epoch)

    job = run_training(plan, settings.ray, workspace.root, scratch, "SFT", "sft.micro_batch_size")
    losses = json.loads(folder.read(LOSSES))
    return Outcome(
        rows=Rows(read=len(train), kept=len(examples), dropped=dropped),
        summary=SftSummary(steps=job.steps, validation_loss=losses, tensorboard=curves),
        models=[policy.model],
        notices=list(_notices(len(examples), dropped.get(_TOO_LONG, 0), cut)),
        provides={"sft": digest([recipe.fingerprint, losses])},
    )


def result(context: Context) -> SftResult:
    sft = context["sft"]
    return SftResult.from_stage(
        sft,
        pairs=sft.rows.kept,
        dropped=sft.rows.dropped,
        model=sft.models[0],
        policy=str(context.folder("sft")),
        notices=context.training_notices("sft"),
    )


def _check_fits(context: Context) -> None:
    place_sft(context.settings, expected_nodes(context.settings.ray))
    require_model(model_location(context.settings.policy.model), "--policy-model")


STAGE = Stage(
    needs=("pairs",),
    may_need={"context": lambda context: context.settings.policy.context_papers},
    settings=("policy", "sft"),
    offers=("pairs", "sample"),
    recipe=recipe,
    build=build,
    result=result,
    trained=True,
    scratch=training_scratch,
    check=_check_fits,
)


def _pairs(context: Context, split: str) -> pa.Table:
    pairs = read_pairs(context.workspace, context["pairs"], "generator", split)
    return shuffled(pairs, context.settings.sft.seed)


def _examples(
    prompt: Any, pairs: pa.Table, most: int | None, idea_tokens: int, contexts: Mapping[str, str]
) -> tuple[pa.Table, dict[str, int], int]:
    """Tokens with the idea's marked, the pairs left out, and how many goals were cut."""
    ids: list[list[int]] = []
    masks, cut, dropped = [], 0, Counter[str]()
    for goal, idea in zip(pairs["goal"].to_pylist(), pairs["idea"].to_pylist(), strict=True):
        if len(ids) == most:
            dropped["beyond sft.pairs"] += 1
        elif len(answer := prompt.answer(idea)) > idea_tokens:
            dropped[_TOO_LONG] += 1
        else:
            asked = prompt.of(goal, contexts.get(goal, ""))
            ids.append(asked + answer)
            masks.append([0] * len(asked) + [1] * len(answer))
            cut += prompt.cuts(goal)
    return pa.table({"input_ids": ids, "completion_mask": masks}), dict(dropped), cut


def share_without_room(context: Context) -> float:
    """The share of the ideas that SFT teaches that are longer than a rollout may be."""
    from raysys.ideate.policy.prompt import PolicyPrompt

    settings, pairs = context.settings, _pairs(context, "train")[:_MEASURED]
    prompt = PolicyPrompt(located(settings.policy))
    examples, _, _ = _examples(prompt, pairs, settings.sft.pairs, settings.sft.idea_tokens, {})
    lengths = list(map(sum, examples["completion_mask"].to_pylist()))
    return sum(length > settings.rl.max_tokens for length in lengths) / max(len(lengths), 1)


def _notices(kept: int, too_long: int, cut: int) -> Iterator[Notice]:
    if too_long > kept / 10:
        share = too_long / (too_long + kept)
        yield Notice(Kind.CUT, f"SFT left out {share:.0%} of ideas as longer than sft.idea_tokens.")
    if cut > kept / 10:
        yield Notice(Kind.CUT, f"{cut / kept:.0%} of the SFT goals were cut to policy.goal_tokens.")
