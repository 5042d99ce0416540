"""The `ideas` artefact: what base, SFT and RL write for held-out goals, and its scores."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import pyarrow as pa

from raysys.config.alignment import JudgeSettings
from raysys.config.settings import Settings
from raysys.ideate.judge.measures import IDEAS, held_out_goals, measure
from raysys.ideate.policy.adapters import read_adapter
from raysys.ideate.policy.sampler import Sampler
from raysys.ideate.rl.placement import SAMPLER, SCORER, Layout, place_on_cluster
from raysys.ideate.rl.rewards import RewardFunction, RewardSpec
from raysys.ideate.rl.training import sampler_spec
from raysys.ideate.rl.workers import Builders, WorkerGroup, with_workers
from raysys.llm.generation.adapter import Adapter
from raysys.records import Record
from raysys.runtime.progress import progress
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Manifest, Outcome, Recipe, Rows, digest
from raysys.workspace.store import Workspace


class IdeasSummary(Record):
    goals: int
    independent_spearman: float
    """Of the model that RL never saw, on the real test pairs."""


def ideas(
    workspace: Workspace,
    settings: Settings,
    pairs: Manifest,
    sft: Manifest,
    rl: Manifest,
    reward_spec: RewardSpec,
    context: Folder | None = None,
) -> Manifest:
    """Its table has all of the base model's rows, then SFT's, then RL's, in one order of goals."""
    options, sampling = settings.judge, settings.sampling

    def build(folder: Folder) -> Outcome:
        import ray

        goals = held_out_goals(workspace, pairs, options)
        adapters = {policy.name: read_adapter(workspace.folder(policy)) for policy in (sft, rl)}

        def lay_out() -> Layout:
            return place_on_cluster(settings, workspace).without_learners()

        def write(workers: WorkerGroup) -> Any:
            table = _write(workers, {"base": None} | adapters, goals, options, sampling.batch_size)
            scoring = workers.actors[SCORER][0].apply.remote(measure, workspace.root, pairs, table)
            return ray.get(scoring)

        setup = sampler_spec(workspace.folder(rl), settings, options.max_tokens, lay_out(), context)
        builders: Builders = {
            SAMPLER: partial(Sampler, setup),
            SCORER: partial(RewardFunction, reward_spec),
        }
        table, spearman = with_workers(lay_out, builders, write, settings.ray.wait_seconds)
        folder.write_table(IDEAS, table)
        return Outcome(
            rows=Rows(read=len(table), kept=len(table)),
            summary=IdeasSummary(goals=len(goals), independent_spearman=spearman),
            models=rl.models,
            provides={"ideas": digest([recipe.fingerprint, table["idea"].to_pylist()])},
        )

    chosen = {
        "judge": options.model_dump(mode="json", include={"goals", "max_tokens", "seed"}),
        "sampling": sampling.recorded(),
    }
    inputs = pairs.as_input() | sft.as_input() | rl.as_input() | reward_spec.inputs
    recipe = Recipe(name="ideas", settings=chosen, inputs=inputs)
    return workspace.ensure(recipe, build)


def _write(
    workers: WorkerGroup,
    adapters: Mapping[str, Adapter | None],
    goals: pa.Table,
    options: JudgeSettings,
    batch_size: int,
) -> pa.Table:
    """Each policy gets the same batches and seeds."""
    import ray

    size, pending, rows = batch_size * len(workers.actors[SAMPLER]), [], []
    for source, adapter in adapters.items():
        shared = ray.put(adapter)
        for start in range(0, len(goals), size):
            batch = goals.slice(start, size)
            texts, seed = batch["goal"].to_pylist(), [options.seed, start]
            started = workers.roll_out(shared, texts, 1, options.max_tokens, seed)
            pending.append((source, batch, started))
    with progress("Writing ideas for held-out goals", len(adapters) * len(goals)) as advance:
        for source, batch, started in pending:
            for goal, scored in zip(batch.to_pylist(), workers.collect(started), strict=True):
                [rollout] = scored.group.rollouts
                written = {"source": source, "idea": rollout.idea, "cut_off": rollout.cut_off}
                rewards = {f"reward_{name}": value for name, [value] in scored.parts.items()}
                rows.append(goal | written | {"reward": scored.total[0]} | rewards)
            advance(len(batch))
    return pa.Table.from_pylist(rows)
