"""The `ideas` artefact: what base, SFT and RL write for held-out goals, and its scores."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from raysys.config.alignment import JudgeSettings
from raysys.ideate.data.pairs import read_pairs, shuffled
from raysys.ideate.data.stratify import SPLITS
from raysys.ideate.policy.adapters import read_adapter
from raysys.ideate.policy.sampler import Sampler
from raysys.ideate.reward import ordinal
from raysys.ideate.rl.placement import SAMPLER, SCORER, Layout, place_on_cluster
from raysys.ideate.rl.rewards import RewardFunction
from raysys.ideate.rl.training import (
    OPTIONAL_REWARDS,
    check_fits,
    earlier_papers_folder,
    reward_spec,
    sampler_spec,
)
from raysys.ideate.rl.workers import Builders, WorkerGroup, with_workers
from raysys.llm.generation.adapter import Adapter
from raysys.records import Record
from raysys.runtime.progress import progress
from raysys.stage import Context, Stage
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Manifest, Outcome, Recipe, Rows, digest
from raysys.workspace.store import Workspace

SOURCES = ("base", "sft", "rl")
IDEAS = "ideas.parquet"


class IdeasSummary(Record):
    goals: int
    independent_spearman: float
    """Of the model that RL never saw, on the real test pairs."""


def held_out_goals(workspace: Workspace, pairs: Manifest, options: JudgeSettings) -> pa.Table:
    """In random order, so that any first part is a sample."""
    test = shuffled(read_pairs(workspace, pairs, "generator", "test"), options.seed)
    goals = test.select(["id", "goal", "idea", "label"]).slice(0, options.goals)
    return goals.rename_columns({"idea": "reference"})


def recipe(context: Context) -> Recipe:
    settings = context.settings
    chosen = {
        "judge": settings.judge.model_dump(mode="json", include={"goals", "max_tokens", "seed"}),
        "sampling": settings.sampling.recorded(),
    }
    inputs = context.inputs("pairs", "sft", "rl", "reward", *OPTIONAL_REWARDS)
    return Recipe(name="ideas", settings=chosen, inputs=inputs)


def build(context: Context, recipe: Recipe, folder: Folder) -> Outcome:
    """Its table has all of the base model's rows, then SFT's, then RL's, in one order of goals."""
    workspace, settings = context.workspace, context.settings
    pairs, sft, rl = context["pairs"], context["sft"], context["rl"]
    options, sampling = settings.judge, settings.sampling
    goals = held_out_goals(workspace, pairs, options)
    tuned, aligned = (read_adapter(workspace.folder(made)) for made in (sft, rl))

    def lay_out() -> Layout:
        return place_on_cluster(settings, workspace).without_learners()

    def write(workers: WorkerGroup) -> list[dict[str, Any]]:
        adapters = dict(zip(SOURCES, (None, tuned, aligned), strict=True))
        rows = _write(workers, adapters, goals, options, sampling.batch_size)
        _score_at_one_length(workers, rows, len(goals))
        return rows

    setup = sampler_spec(
        workspace.folder(rl),
        settings,
        options.max_tokens,
        lay_out(),
        earlier_papers_folder(context),
    )
    builders: Builders = {
        SAMPLER: partial(Sampler, setup),
        SCORER: partial(RewardFunction, reward_spec(context)),
    }
    rows = with_workers(lay_out, builders, write, settings.ray.wait_seconds)
    table, spearman = score_independently(workspace, pairs, pa.Table.from_pylist(rows))
    folder.write_table(IDEAS, table)
    return Outcome(
        rows=Rows(read=len(table), kept=len(table)),
        summary=IdeasSummary(goals=len(goals), independent_spearman=spearman),
        models=rl.models,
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


def _write(
    workers: WorkerGroup,
    adapters: Mapping[str, Adapter | None],
    goals: pa.Table,
    options: JudgeSettings,
    batch_size: int,
) -> list[dict[str, Any]]:
    """Each policy gets the same batches and seeds."""
    import ray

    cases, size, pending = goals.to_pylist(), batch_size * len(workers.actors[SAMPLER]), []
    for source, adapter in adapters.items():
        shared = ray.put(adapter)
        for start in range(0, len(cases), size):
            some = cases[start : start + size]
            texts, seed = [case["goal"] for case in some], [options.seed, start]
            pending.append(
                (source, some, workers.roll_out(shared, texts, 1, options.max_tokens, seed))
            )
    rows = []
    with progress("Writing ideas for held-out goals", len(adapters) * len(cases)) as advance:
        for source, some, started in pending:
            for case, scored in zip(some, workers.collect(started), strict=True):
                [rollout] = scored.group.rollouts
                own = {"source": source, "idea": rollout.idea, "cut_off": rollout.cut_off}
                own |= {"words": len(rollout.idea.split()), "reward": scored.total[0]}
                rows.append(case | own | {f"reward_{n}": v for n, [v] in scored.parts.items()})
            advance(len(some))
    return rows


def _score_at_one_length(workers: WorkerGroup, rows: list[dict[str, Any]], goals: int) -> None:
    """A goal's three ideas are cut to the words of the shortest."""
    import ray

    shortest = np.reshape([row["words"] for row in rows], (-1, goals)).min(axis=0)
    cut = [" ".join(row["idea"].split()[: shortest[n % goals]]) for n, row in enumerate(rows)]
    scores = ray.get(workers.actors[SCORER][0].by_model.remote([row["goal"] for row in rows], cut))
    for row, score in zip(rows, scores, strict=True):
        row["reward_model_at_one_length"] = score


def score_independently(
    workspace: Workspace, pairs: Manifest, table: pa.Table
) -> tuple[pa.Table, float]:
    """By TF-IDF ridge on the generator's half, whose labels neither RL nor its reward model saw.

    Also returns that model's Spearman on the real test pairs.
    """
    from raysys.ideate.reward.tfidf import baseline_predictions

    train, validation, test = (read_pairs(workspace, pairs, "generator", s) for s in SPLITS)
    texts = pa.concat_tables(part.select(["goal", "idea"]) for part in (table, test))
    [(_, scores)] = baseline_predictions("goal+idea", train, validation, texts, ["ridge"]).values()
    real = ordinal.point(
        ordinal.AGREEMENTS["spearman"], scores[len(table) :], test["label"].to_numpy()
    )
    return table.append_column("independent", pa.array(scores[: len(table)])), real
