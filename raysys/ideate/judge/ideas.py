"""The `ideas` artefact: what base, SFT and RL write for held-out goals, and its scores."""

from functools import partial
from typing import Any

import pyarrow as pa

from raysys.ideate.judge.comparison import POLICIES
from raysys.ideate.judge.measures import held_out_goals, measure
from raysys.ideate.policy.adapters import read_adapter
from raysys.ideate.policy.sampler import Sampler
from raysys.ideate.rl.placement import SAMPLER, SCORER, Layout, place_on_cluster
from raysys.ideate.rl.rewards import RewardFunction
from raysys.ideate.rl.training import OPTIONAL_REWARDS, check_fits, reward_spec, sampler_spec
from raysys.ideate.rl.workers import Builders, WorkerGroup, with_workers
from raysys.records import Record
from raysys.runtime.progress import progress
from raysys.stage import Context, Stage
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Outcome, Recipe, Rows, digest

IDEAS = "ideas.parquet"


class IdeasSummary(Record):
    goals: int
    independent_spearman: float
    """Of the model that RL never saw, on the real test pairs."""


def recipe(context: Context) -> Recipe:
    settings = context.settings
    chosen = {
        "judge": settings.judge.model_dump(mode="json", include={"goals", "max_tokens", "seed"}),
        "sampling": settings.sampling.recorded(),
    }
    inputs = context.inputs("pairs", "sft", "rl", "reward", *OPTIONAL_REWARDS)
    return Recipe(name="ideas", settings=chosen, inputs=inputs)


def build(context: Context, recipe: Recipe, folder: Folder) -> Outcome:
    import ray

    workspace, settings, goals = context.workspace, context.settings, held_out_goals(context)

    def lay_out() -> Layout:
        return place_on_cluster(settings, workspace).without_learners()

    def write_and_score(workers: WorkerGroup) -> Any:
        scorer, table = workers.actors[SCORER][0], _write(context, workers, goals)
        return ray.get(scorer.apply.remote(measure, workspace.root, context["pairs"], table))

    builders: Builders = {
        SAMPLER: partial(Sampler, sampler_spec(context, settings.judge.max_tokens, lay_out())),
        SCORER: partial(RewardFunction, reward_spec(context)),
    }
    table, spearman = with_workers(lay_out, builders, write_and_score, settings.ray.wait_seconds)
    folder.write_table(IDEAS, table)
    return Outcome(
        rows=Rows(read=len(table), kept=len(table)),
        summary=IdeasSummary(goals=len(goals), independent_spearman=spearman),
        models=context["rl"].models,
        provides={"ideas": digest([recipe.fingerprint, table["idea"].to_pylist()])},
    )


STAGE = Stage(
    needs=("pairs", "sft", "reward", "rl"),
    may_need=OPTIONAL_REWARDS,
    settings=("judge.goals", "sampling"),
    recipe=recipe,
    build=build,
    trained=True,
    check=check_fits,
)


def _write(context: Context, workers: WorkerGroup, goals: pa.Table) -> pa.Table:
    """Each policy gets the same batches and seeds."""
    import ray

    options, pending, rows = context.settings.judge, [], []
    size = context.settings.sampling.batch_size * len(workers.actors[SAMPLER])
    for source in POLICIES:
        shared = ray.put(None if source == "base" else read_adapter(context.folder(source)))
        for start in range(0, len(goals), size):
            batch = goals.slice(start, size)
            texts, seed = batch["goal"].to_pylist(), [options.seed, start]
            started = workers.roll_out(shared, texts, 1, options.max_tokens, seed)
            pending.append((source, batch, started))
    with progress("Writing ideas for held-out goals", len(POLICIES) * len(goals)) as advance:
        for source, batch, started in pending:
            for goal, scored in zip(batch.to_pylist(), workers.collect(started), strict=True):
                [rollout] = scored.group.rollouts
                written = {"source": source, "idea": rollout.idea, "cut_off": rollout.cut_off}
                rewards = {f"reward_{name}": value for name, [value] in scored.parts.items()}
                rows.append(goal | written | {"reward": scored.total[0]} | rewards)
            advance(len(batch))
    return pa.Table.from_pylist(rows)
