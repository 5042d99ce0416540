"""The `sft` artefact: a generator that imitates the training ideas (equation 12)."""

import json
from collections import Counter
from functools import partial
from typing import Any

import pyarrow as pa

from raysys.config.alignment import PolicySettings, SftSettings
from raysys.config.settings import Settings
from raysys.errors import UserError
from raysys.ideate.data.pairs import read_pairs, shuffled
from raysys.ideate.sft.worker import LOSSES, batching, run_worker
from raysys.runtime.cluster import connect
from raysys.runtime.models import model_identity, model_location
from raysys.runtime.running import Shared
from raysys.runtime.training import RunFolders, TrainingJob, place_workers, run_training
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Manifest, Outcome, Recipe, Rows, digest
from raysys.workspace.store import Workspace

_TOO_LONG = "idea over sft.idea_tokens"


def located(policy: PolicySettings) -> PolicySettings:
    return policy.model_copy(update={"model": model_location(policy.model)})


def sft(workspace: Workspace, settings: Settings, pairs: Manifest) -> Manifest:
    policy, options = located(settings.policy), settings.sft
    chosen = {
        "policy": policy.recorded(),
        "sft": options.model_dump(mode="json", exclude=SftSettings.placement),
    }
    inputs = pairs.as_input() | {"source:model": model_identity(policy.model)}
    recipe = Recipe(name="sft", settings=chosen, inputs=inputs)
    scratch = workspace.cache / f"training/{recipe.fingerprint}"

    def build(folder: Folder) -> Outcome:
        from raysys.ideate.policy.prompt import PolicyPrompt

        prompt = PolicyPrompt(policy)
        train, validation = (
            shuffled(read_pairs(workspace, pairs, "generator", split), options.seed)
            for split in ("train", "validation")
        )
        examples, dropped, cut = _examples(prompt, train, options.pairs, options.idea_tokens)
        held = _examples(prompt, validation, options.validation_pairs, options.idea_tokens)[0]
        if len(examples) < 2 or not len(held):
            raise UserError(
                f"Too few ideas have at most {options.idea_tokens} tokens ({len(examples)} for "
                f"training, {len(held)} for validation): raise sft.idea_tokens and rl.max_tokens."
            )
        curves = f"tensorboard/sft-{recipe.fingerprint[:8]}"
        folders = RunFolders(scratch, workspace.root / curves, folder)

        def plan() -> TrainingJob:
            connect(settings.ray, workspace.root, models=True)
            workers = place_workers(options.workers, "sft.workers")
            work = partial(run_worker, policy, options, Shared((examples, held)), workers, folders)
            size, passes = batching(options, workers.count)
            each_epoch = -(-len(examples) // (size * passes * workers.count))
            return TrainingJob(work, workers, options.epochs * each_epoch)

        steps = run_training(plan, scratch, "SFT", "sft.micro_batch_size").steps
        losses = json.loads(folder.read(LOSSES))
        return Outcome(
            rows=Rows(read=len(train), kept=len(examples), dropped=dropped),
            summary={"steps": steps, "validation_loss": losses, "tensorboard": curves},
            models=[policy.model],
            notices=_notices(len(examples), dropped.get(_TOO_LONG, 0), cut),
            provides={"sft": digest([recipe.fingerprint, losses])},
        )

    made = workspace.ensure(recipe, build)
    scratch.remove()
    return made


def _examples(
    prompt: Any, pairs: pa.Table, most: int | None, idea_tokens: int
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
            asked = prompt.of(goal)
            ids.append(asked + answer)
            masks.append([0] * len(asked) + [1] * len(answer))
            cut += prompt.cuts(goal)
    return pa.table({"input_ids": ids, "completion_mask": masks}), dict(dropped), cut


def _notices(kept: int, too_long: int, cut: int) -> list[str]:
    notices = []
    if too_long > kept / 10:
        share = too_long / (too_long + kept)
        notices.append(f"SFT left out {share:.0%} of ideas as longer than sft.idea_tokens.")
    if cut > kept / 10:
        notices.append(f"{cut / kept:.0%} of the SFT goals were cut to policy.goal_tokens.")
    return notices
