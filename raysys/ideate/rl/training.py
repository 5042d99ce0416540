"""The `rl` artefact: the SFT policy, aligned with the rewards."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from raysys.config.alignment import RlSettings
from raysys.config.settings import Settings
from raysys.errors import UserError
from raysys.forecast.embeddings.embed import embedder
from raysys.ideate.data.pairs import read_pairs
from raysys.ideate.policy.adapters import read_adapter, read_policy
from raysys.ideate.policy.sampler import Sampler, SamplerSpec, engine_name
from raysys.ideate.reward.audit import audit_notices
from raysys.ideate.rl import loop, placement
from raysys.ideate.rl.logger import RolloutLogger
from raysys.ideate.rl.ngram_overlap import has_papers
from raysys.ideate.rl.placement import LEARNER, SAMPLER, SCORER, Layout, place_on_cluster
from raysys.ideate.rl.rewards import RewardFunction, RewardSpec
from raysys.ideate.rl.stalling import StallDetector
from raysys.ideate.rl.stock_words import RECENT, StockWordGuard
from raysys.ideate.rl.workers import Builders, WorkerGroup, with_workers
from raysys.ideate.sft.training import located, share_without_room
from raysys.llm.backends.embeddings import estimate_vectors
from raysys.llm.prompts import BYTES_A_TOKEN
from raysys.notices import Kind, Notice
from raysys.records import Record
from raysys.runtime.cluster import expected_nodes
from raysys.runtime.metrics import gauge
from raysys.runtime.progress import watching
from raysys.runtime.training import CHECKPOINT, RunFolders, Timer
from raysys.stage import PAYS, Context, Result, Stage
from raysys.workspace.checksums import has_damage
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Outcome, Recipe, Rows, digest
from raysys.workspace.migrations.manifests import as_in_format_1

_VERSION = "version.txt"
_MOST_CUT_OFF, _NOTABLY_CUT_OFF = 0.75, 0.25
OPTIONAL_REWARDS: dict[str, Callable[[Context], object]] = {
    "guide": lambda context: context.settings.rl.rewards.forecaster and has_papers(context),
    "phrases": lambda context: context.settings.rl.rewards.copying,
}


class RlSummary(Record):
    steps: int
    first: dict[str, float]
    """Each measure's mean over the first fifth of the steps."""
    last: dict[str, float]
    completions: int
    completions_per_second: float
    engine: str
    device: str
    tensorboard: str
    actors: dict[str, int]


class RlResult(RlSummary, Result):
    weights: Mapping[str, float]
    policy: str


def recipe(context: Context) -> Recipe:
    inputs = context.inputs("pairs", "sft", "reward", *OPTIONAL_REWARDS)
    return Recipe(name="rl", settings=context.settings.sections("rl", "sampling"), inputs=inputs)


def build(context: Context, recipe: Recipe, folder: Folder) -> Outcome:
    workspace, settings = context.workspace, context.settings
    pairs, sft, rewards = context["pairs"], context["sft"], reward_spec(context)
    options, sampling = settings.rl, settings.sampling
    chosen = as_in_format_1("rl", recipe.settings)
    run = digest([chosen["rl"] | {"steps": None}, chosen["sampling"], recipe.inputs])
    runs = workspace.cache / "rl"
    taught = read_pairs(workspace, pairs, "generator", "train")
    goals, real = taught["goal"].to_pylist(), taught["idea"].to_pylist()
    lay_out = partial(place_on_cluster, settings, workspace)
    layout = lay_out()
    spec = sampler_spec(
        workspace.folder(sft), settings, options.max_tokens, layout, earlier_papers_folder(context)
    )
    builders = {
        LEARNER: partial(learner, workspace.folder(sft), options, spec),
        SAMPLER: partial(Sampler, spec),
        SCORER: partial(RewardFunction, rewards),
    }
    branch = _branch(runs, run, _step_count(options, goals))
    curves = f"tensorboard/rl-{run[:8]}{branch.removeprefix(run)}"
    folders = RunFolders(runs / branch, workspace.root / curves, folder)
    steps = train(lay_out, builders, goals, settings, folders, real)
    fifth, whole = -(-len(steps) // 5), _means(steps)
    summary = RlSummary(
        steps=len(steps),
        first=_means(steps[:fifth]),
        last=_means(steps[-fifth:]),
        completions=round(whole["completions"] * len(steps)),
        completions_per_second=whole["completions"] / whole["seconds/step"],
        engine=engine_name(sampling, layout.device),
        device=layout.device,
        tensorboard=curves,
        actors={role: layout.count(role) for role in builders},
    )
    used = min(len(steps) * options.goals, len(goals))
    dropped = {"beyond rl.steps": len(goals) - used} if used < len(goals) else {}
    return Outcome(
        rows=Rows(read=len(goals), kept=used, dropped=dropped),
        summary=summary,
        models=[spec.policy.model],
        notices=list(_notices(steps, summary, settings)),
        provides={"rl": digest([recipe.fingerprint, steps[-1]])},
    )


def result(context: Context) -> RlResult:
    weights, notices = context.settings.rl.rewards, context.training_notices("rl")
    if weights.forecaster and not context.get("guide"):
        message = "The workspace has no papers, so the forecaster's reward was left out."
        notices.append(Notice(Kind.SKIPPED, message))
    notices += audit_notices(context.folder("reward"))
    policy = str(context.folder("rl"))
    return RlResult.from_stage(context["rl"], weights=dict(weights), policy=policy, notices=notices)


def reward_spec(context: Context) -> RewardSpec:
    optional = map(context.get, OPTIONAL_REWARDS)
    weights, gate = context.settings.rl.rewards, context.client.for_workers()
    return RewardSpec(context.workspace.root, weights, context["reward"], *optional, gate=gate)


def earlier_papers_folder(context: Context) -> Folder | None:
    return context.folder("context") if context.get("context") else None


def check_fits(context: Context) -> None:
    settings, weights = context.settings, context.settings.rl.rewards
    if not any(weights.model_dump().values()):
        raise UserError("Every reward has weight 0: raise one, such as rl.rewards.model.")
    if weights.forecaster and (server := embedder(context)):
        rollouts = (settings.rl.steps or 1) * settings.rl.goals * settings.rl.group_size
        size = BYTES_A_TOKEN * (settings.policy.goal_tokens + settings.rl.max_tokens) * rollouts
        context.client.announce(estimate_vectors(server, settings.calls, rollouts, size))
    engine_name(settings.sampling, placement.lay_out(settings, expected_nodes(settings.ray)).device)


def _check_room(context: Context) -> None:
    settings, options = context.settings, context.settings.rl
    share = share_without_room(context.workspace, settings, context["pairs"])
    problem = (
        f"{share:.0%} of the ideas that SFT teaches are over rl.max_tokens ({options.max_tokens})"
    )
    if options.mask_cut_off and share > _MOST_CUT_OFF:
        raise UserError(
            f"{problem}, so RL would mask most of its rollouts: raise rl.max_tokens to "
            f"{settings.sft.idea_tokens}, lower sft.idea_tokens, or set rl.mask_cut_off=false."
        )
    if share > _NOTABLY_CUT_OFF:
        context.notices.append(Notice(Kind.CUT, f"{problem}, so many rollouts will be cut off."))


STAGE = Stage(
    needs=("pairs", "sft", "reward"),
    may_need=OPTIONAL_REWARDS,
    settings=("rl", "sampling", *PAYS),
    offers=("sft",),
    recipe=recipe,
    build=build,
    result=result,
    trained=True,
    in_report=True,
    check=check_fits,
    check_input={"pairs": _check_room},
)


def sampler_spec(
    policy: Folder, settings: Settings, max_tokens: int, layout: Layout, context: Folder | None
) -> SamplerSpec:
    rank, beside = settings.sft.lora_rank, layout.beside_sampler
    return SamplerSpec(
        read_policy(policy), settings.sampling, max_tokens, rank, layout.device, beside, context
    )


def learner(sft: Folder, options: RlSettings, spec: SamplerSpec) -> Any:
    from raysys.ideate.rl.learner import Learner

    temperature = spec.sampling.temperature
    return Learner(spec.policy.model, read_adapter(sft), options, temperature, spec.device)


def train(
    lay_out: Callable[[], Layout],
    builders: Builders,
    goals: Sequence[str],
    settings: Settings,
    folders: RunFolders,
    real: Sequence[str] = (),
) -> list[dict[str, float]]:
    """Writes the policy and returns each step's measures. Losing a learner costs a checkpoint.

    `real` are the papers' own ideas, which the guard against stock words compares rollouts with.
    """
    import ray

    def work(workers: WorkerGroup) -> list[dict[str, float]]:
        logger = _follow(workers, goals, real, settings.rl, folders)
        ray.get(workers.first_learner.write_policy.remote(folders.out, located(settings.policy)))
        return logger.publish(folders.out)

    return with_workers(lay_out, builders, work, settings.ray.wait_seconds)


def _step_count(options: RlSettings, goals: Sequence[str]) -> int:
    return options.steps or -(-len(goals) // options.goals)


def _branch(runs: Folder, run: str, steps: int) -> str:
    """The run's furthest intact checkpoint that is not past `steps`, or else a new folder."""
    names = [entry.base_name for entry in runs.entries() if entry.base_name.startswith(run)]
    saved = [name for name in names if (runs / name).exists(_VERSION)]
    reached = {n: int((runs / n).read(_VERSION)) for n in saved if not has_damage(runs / n)}
    usable = [name for name, version in reached.items() if version <= steps]
    fresh = next(name for n in count() if (name := f"{run}-{n}" if n else run) not in saved)
    return max(usable, key=reached.__getitem__, default=fresh)


def _follow(
    workers: WorkerGroup,
    goals: Sequence[str],
    real: Sequence[str],
    options: RlSettings,
    folders: RunFolders,
) -> RolloutLogger:
    """Runs the loop from the last checkpoint, with its logs, checkpoints and progress."""
    import ray

    def checkpoint(step: int) -> None:
        logger.flush()
        folders.scratch.write(_VERSION, str(step).encode())
        ray.get(workers.first_learner.save.remote(folders.scratch, CHECKPOINT))

    steps, version = (
        _step_count(options, goals),
        workers.learners("restore", folders.scratch, CHECKPOINT),
    )
    logger = RolloutLogger(folders.scratch, folders.board, version)
    timer, detector, shown = (
        Timer(options.checkpoint_seconds),
        StallDetector(options),
        (version, ""),
    )
    weight = options.rewards.stock_words
    guard = StockWordGuard(real, weight, logger.last_ideas(RECENT)) if weight and real else None
    running = closing(loop.run(workers, goals, options, version, steps, guard))
    with watching("Reinforcement learning", steps, lambda: shown), running as each_step:
        for step in each_step:
            measured, stalled = logger.add(step), detector.add(step)
            shown = (step.number, f"reward {measured['reward/total']:.2f}")
            gauge("step", step.number, stage="RL")
            for name in (name for name in measured if name.startswith("reward/")):
                gauge("reward", measured[name], part=name.removeprefix("reward/"))
            timer.run_if_due(
                partial(checkpoint, step.number), step.number == steps or bool(stalled)
            )
            if stalled and step.number < steps:
                raise stalled
    return logger


def _means(steps: list[dict[str, float]]) -> dict[str, float]:
    names = dict.fromkeys(name for step in steps for name in step if name != "step")
    return {name: float(np.mean([s[name] for s in steps if name in s])) for name in names}


def _notices(
    steps: list[dict[str, float]], summary: RlSummary, settings: Settings
) -> Iterator[Notice]:
    if idle := sum("loss" not in step for step in steps):
        said = f"{idle} of {len(steps)} RL steps had only tied or cut-off groups to learn from."
        yield Notice(Kind.TRUST, said)
    if (cut := np.mean([step["cut_off"] for step in steps])) > 0.25:
        masked = ", and not learnt from" if settings.rl.mask_cut_off else ""
        yield Notice(Kind.CUT, f"{cut:.0%} of rollouts were cut off{masked}: raise rl.max_tokens.")
    if (summary.device, settings.sampling.engine, summary.engine) == (
        "cuda",
        "auto",
        "transformers",
    ):
        yield Notice(Kind.SKIPPED, "Rollouts used transformers: install raysys[gpu] for vLLM.")
