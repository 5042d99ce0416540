"""The `rl` artefact: the SFT policy, aligned with the rewards."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from raysys.config.alignment import RlSettings
from raysys.config.settings import Settings
from raysys.ideate.data.pairs import read_pairs
from raysys.ideate.policy.adapters import read_adapter, read_policy
from raysys.ideate.policy.sampler import Sampler, SamplerSpec, engine_name
from raysys.ideate.rl import loop
from raysys.ideate.rl.logger import RolloutLogger
from raysys.ideate.rl.placement import LEARNER, SAMPLER, SCORER, Layout, place_on_cluster
from raysys.ideate.rl.rewards import RewardFunction, RewardSpec
from raysys.ideate.rl.stalling import StallDetector
from raysys.ideate.rl.stock_words import RECENT, StockWordGuard
from raysys.ideate.rl.workers import Builders, WorkerGroup, with_workers
from raysys.ideate.sft.training import located
from raysys.notices import Kind, Notice
from raysys.records import Record
from raysys.runtime.progress import watching
from raysys.runtime.training import RunFolders, Timer
from raysys.workspace.checksums import has_damage
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Manifest, Outcome, Recipe, Rows, digest
from raysys.workspace.store import Workspace

_VERSION = "version.txt"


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


def rl(
    workspace: Workspace,
    settings: Settings,
    pairs: Manifest,
    sft: Manifest,
    rewards: RewardSpec,
    context: Folder | None = None,
) -> Manifest:
    """`context` is the artefact that `sft` was given, if any."""
    options, sampling, chosen = settings.rl, settings.sampling, settings.sections("rl", "sampling")
    inputs = pairs.as_input() | sft.as_input() | rewards.inputs
    recipe = Recipe(name="rl", settings=chosen, inputs=inputs)
    run = digest([chosen["rl"] | {"steps": None}, chosen["sampling"], inputs])
    runs = workspace.cache / "rl"

    def build(folder: Folder) -> Outcome:
        taught = read_pairs(workspace, pairs, "generator", "train")
        goals, real = taught["goal"].to_pylist(), taught["idea"].to_pylist()
        lay_out = partial(place_on_cluster, settings, workspace)
        layout = lay_out()
        spec = sampler_spec(workspace.folder(sft), settings, options.max_tokens, layout, context)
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

    return workspace.ensure(recipe, build)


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

    options = settings.rl
    steps = _step_count(options, goals)

    def work(workers: WorkerGroup) -> list[dict[str, float]]:
        version = workers.learners("resume", folders.scratch)
        logger = RolloutLogger(folders.scratch, folders.board, version)
        timer, detector = Timer(options.checkpoint_seconds), StallDetector(options)
        weight = options.rewards.stock_words
        guard = StockWordGuard(real, weight, logger.last_ideas(RECENT)) if weight and real else None

        def checkpoint() -> None:
            logger.flush()
            folders.scratch.write(_VERSION, str(logger.progress[0]).encode())
            ray.get(workers.first_learner("save", folders.scratch))

        with (
            watching("Reinforcement learning", steps, lambda: logger.progress),
            closing(loop.run(workers, goals, options, version, steps, guard)) as each_step,
        ):
            for step in each_step:
                logger.add(step)
                stalled, is_last = detector.add(step), step.number == steps
                timer.run_if_due(checkpoint, is_last or bool(stalled))
                if stalled and not is_last:
                    raise stalled
        ray.get(workers.first_learner("publish", folders.out, located(settings.policy)))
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


def _means(steps: list[dict[str, float]]) -> dict[str, float]:
    names = dict.fromkeys(name for step in steps for name in step if name != "step")
    return {name: float(np.mean([s[name] for s in steps if name in s])) for name in names}


def _notices(
    steps: list[dict[str, float]], summary: RlSummary, settings: Settings
) -> Iterator[Notice]:
    if idle := sum("loss" not in step for step in steps):
        message = f"{idle} of {len(steps)} RL steps had only tied or cut-off groups to learn from."
        yield Notice(Kind.TRUST, message)
    if (cut := np.mean([step["cut_off"] for step in steps])) > 0.25:
        masked = ", and not learnt from" if settings.rl.mask_cut_off else ""
        yield Notice(Kind.CUT, f"{cut:.0%} of rollouts were cut off{masked}: raise rl.max_tokens.")
    could_use_vllm = summary.device == "cuda" and settings.sampling.engine == "auto"
    if could_use_vllm and summary.engine == "transformers":
        yield Notice(Kind.SKIPPED, "Rollouts used transformers: install raysys[gpu] for vLLM.")
