"""The `rl` artefact: the SFT policy, aligned with the rewards."""

import math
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
from raysys.ideate.data.pairs import read_pairs, shuffled
from raysys.ideate.later.later_work import LaterWork, PublishedSummary
from raysys.ideate.policy.adapters import read_adapter, read_policy
from raysys.ideate.policy.sampler import Sampler, SamplerSpec, engine_name
from raysys.ideate.reward.audit import audit_notices
from raysys.ideate.rl import loop, placement
from raysys.ideate.rl.drift import RECENT, DriftGuard
from raysys.ideate.rl.held_out import Check, Checks, HeldOut, best_of, is_gamed
from raysys.ideate.rl.logger import RolloutLogger
from raysys.ideate.rl.ngram_overlap import has_papers
from raysys.ideate.rl.placement import LEARNER, SAMPLER, SCORER, Layout, place_on_cluster
from raysys.ideate.rl.rewards import RewardFunction, RewardSpec
from raysys.ideate.rl.stalling import StallDetector
from raysys.ideate.rl.workers import Builders, WorkerGroup, with_workers
from raysys.ideate.sft.training import located, share_without_room
from raysys.llm.backends.embeddings import estimate_vectors
from raysys.llm.prompts import BYTES_A_TOKEN
from raysys.notices import Kind, Notice
from raysys.records import Record
from raysys.runtime.cluster import expected_nodes
from raysys.runtime.progress import watching
from raysys.runtime.training import RunFolders, Timer
from raysys.stage import PAYS, Context, Result, Stage
from raysys.workspace.checksums import has_damage
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Outcome, Recipe, Rows, digest
from raysys.workspace.migrations.manifests import as_in_format_1

_VERSION, _BEST = "version.txt", "best-"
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
    checks: list[Check] = []
    kept_step: int | None = None
    """The step whose policy was best in the checks. Without checks, the last is kept."""


class RlResult(RlSummary, Result):
    weights: Mapping[str, float]
    policy: str


def recipe(context: Context) -> Recipe:
    inputs = context.inputs("pairs", "sft", "reward", *OPTIONAL_REWARDS)
    if context.settings.rl.check_every:
        inputs |= context.inputs("published")
    return Recipe(name="rl", settings=context.settings.sections("rl", "sampling"), inputs=inputs)


def build(context: Context, recipe: Recipe, folder: Folder) -> Outcome:
    workspace, settings, options = context.workspace, context.settings, context.settings.rl
    taught = read_pairs(workspace, context["pairs"], "generator", "train")
    goals, real = taught["goal"].to_pylist(), taught["idea"].to_pylist()
    lay_out = partial(place_on_cluster, settings, workspace)
    layout = lay_out()
    spec = sampler_spec(context, options.max_tokens, layout)
    builders = {
        LEARNER: partial(learner, context.folder("sft"), options, spec),
        SAMPLER: partial(Sampler, spec),
        SCORER: partial(RewardFunction, reward_spec(context)),
    }
    chosen, runs = as_in_format_1("rl", recipe.settings), workspace.cache / "rl"
    run = digest([chosen["rl"] | {"steps": None}, chosen["sampling"], recipe.inputs])
    branch = _branch(runs, run, _step_count(options, goals))
    curves = f"tensorboard/rl-{run[:8]}{branch.removeprefix(run)}"
    folders = RunFolders(runs / branch, workspace.root / curves, folder)

    steps, checks = train(lay_out, builders, goals, settings, folders, real, _held_out(context))

    fifth, whole = math.ceil(len(steps) / 5), _means(steps)
    summary = RlSummary(
        steps=len(steps),
        first=_means(steps[:fifth]),
        last=_means(steps[-fifth:]),
        completions=round(whole["completions"] * len(steps)),
        completions_per_second=whole["completions"] / whole["seconds/step"],
        engine=engine_name(settings.sampling, layout.device),
        device=layout.device,
        tensorboard=curves,
        actors={role: layout.count(role) for role in builders},
        checks=[Check(**dict(check)) for check in checks],
        kept_step=best_of(checks).step if checks else None,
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


def _held_out(context: Context) -> HeldOut | None:
    options, later_work = context.settings.rl, None
    if not options.check_every:
        return None
    pairs = read_pairs(context.workspace, context["pairs"], "generator", "validation")
    if published := context.get("published"):
        later_work = partial(
            LaterWork, context.folder("published"), PublishedSummary.of(published), "validation"
        )
    return HeldOut(shuffled(pairs, 0)[: options.check_goals].select(["id", "goal"]), later_work)


def reward_spec(context: Context) -> RewardSpec:
    optional = map(context.get, OPTIONAL_REWARDS)
    weights, gate = context.settings.rl.rewards, context.client.for_workers()
    return RewardSpec(context.workspace.root, weights, context["reward"], *optional, gate=gate)


def sampler_spec(context: Context, max_tokens: int, layout: Layout) -> SamplerSpec:
    return SamplerSpec(
        read_policy(context.folder("sft")),
        context.settings.sampling,
        max_tokens,
        context.settings.sft.lora_rank,
        layout.device,
        layout.beside_sampler,
        context.folder("context") if context.get("context") else None,
    )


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
    share = share_without_room(context)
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
    may_need=OPTIONAL_REWARDS | {"published": lambda context: context.settings.rl.check_every},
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
    held_out: HeldOut | None = None,
) -> tuple[list[dict[str, float]], Sequence[Check]]:
    """Writes the policy, and returns each step's measures and the checks on `held_out` goals.

    `real` are the papers' own ideas, which the guard against stock words compares rollouts with.
    Losing a learner costs a checkpoint.
    """
    import ray

    options, scratch = settings.rl, folders.scratch
    steps = _step_count(options, goals)

    def work(workers: WorkerGroup) -> tuple[list[dict[str, float]], Sequence[Check]]:
        version = workers.learners("resume", scratch)
        logger = RolloutLogger(scratch, folders.board, version)
        timer, detector = Timer(options.checkpoint_seconds), StallDetector(options)
        checks = Checks(scratch, version)

        def publish(folder: Folder) -> None:
            ray.get(workers.first_learner("publish", folder, located(settings.policy)))

        def check(step: int) -> None:
            assert held_out is not None
            checks.add(workers, held_out, options, step)
            if best_of(checks.done).step == step:
                publish(scratch / f"{_BEST}{step}")

        def checkpoint() -> None:
            logger.flush()
            scratch.write(_VERSION, str(logger.progress[0]).encode())
            ray.get(workers.first_learner("save", scratch))
            for outdone in checks.done:
                if outdone is not best_of(checks.done):
                    (scratch / f"{_BEST}{outdone.step}").remove()

        with watching("Reinforcement learning", steps, lambda: logger.progress):
            if held_out and not checks.done:
                check(version)
            words = checks.done[0].words if checks.done else None
            guard = DriftGuard(real, words, options.rewards, logger.last_ideas(RECENT))
            end = version if is_gamed(checks.done) else steps
            with closing(loop.run(workers, goals, options, version, end, guard)) as each_step:
                for step in each_step:
                    logger.add(step)
                    stalled, is_last = detector.add(step), step.number == steps
                    is_checked = bool(held_out) and (
                        is_last or step.number % options.check_every == 0
                    )
                    if is_checked:
                        check(step.number)
                    timer.run_if_due(checkpoint, is_last or is_checked or bool(stalled))
                    if is_gamed(checks.done):
                        break
                    if stalled and not is_last:
                        raise stalled
            if held_out and checks.done[-1].step < logger.progress[0]:  # it stalled at this step
                check(logger.progress[0])
        if held_out:
            best = scratch / f"{_BEST}{best_of(checks.done).step}"
            for name in best.sizes():
                folders.out.write(name, best.read(name))
        else:
            publish(folders.out)
        return logger.publish(folders.out), checks.done

    return with_workers(lay_out, builders, work, settings.ray.wait_seconds)


def _step_count(options: RlSettings, goals: Sequence[str]) -> int:
    return options.steps or math.ceil(len(goals) / options.goals)


def _branch(runs: Folder, run: str, steps: int) -> str:
    """The run's furthest intact checkpoint that is not past `steps`, or else a new folder."""
    names = [entry.base_name for entry in runs.entries() if entry.base_name.startswith(run)]
    saved = [name for name in names if (runs / name).exists(_VERSION)]
    reached = {n: int((runs / n).read(_VERSION)) for n in saved if not has_damage(runs / n)}
    usable = [name for name, version in reached.items() if version <= steps]
    numbered = (f"{run}-{number}" if number else run for number in count())
    fresh = next(name for name in numbered if name not in saved)
    return max(usable, key=reached.__getitem__, default=fresh)


def _means(steps: list[dict[str, float]]) -> dict[str, float]:
    names = dict.fromkeys(name for step in steps for name in step if name != "step")
    return {name: float(np.mean([s[name] for s in steps if name in s])) for name in names}


def _notices(
    steps: list[dict[str, float]], summary: RlSummary, settings: Settings
) -> Iterator[Notice]:
    if summary.checks and summary.kept_step != summary.steps:
        last = summary.checks[-1]
        verb = "stopped itself" if is_gamed(summary.checks) else "ended"
        why = ", and ".join(last.faults) or "they have a lower reward"
        kept = f"the policy of step {summary.kept_step}" if summary.kept_step else "the SFT policy"
        message = (
            f"RL {verb} at step {last.step} with worse held-out ideas ({why}), so it kept {kept}."
        )
        yield Notice(Kind.TRUST, message)
    if idle := sum("loss" not in step for step in steps):
        message = f"{idle} of {len(steps)} RL steps had only tied or cut-off groups to learn from."
        yield Notice(Kind.TRUST, message)
    if (cut := np.mean([step["cut_off"] for step in steps])) > _NOTABLY_CUT_OFF:
        masked = ", and not learnt from" if settings.rl.mask_cut_off else ""
        yield Notice(Kind.CUT, f"{cut:.0%} of rollouts were cut off{masked}: raise rl.max_tokens.")
    could_use_vllm = summary.device == "cuda" and settings.sampling.engine == "auto"
    if could_use_vllm and summary.engine == "transformers":
        yield Notice(Kind.SKIPPED, "Rollouts used transformers: install raysys[gpu] for vLLM.")
