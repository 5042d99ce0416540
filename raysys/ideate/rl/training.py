"""The `rl` artefact: the SFT policy, aligned with the rewards."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from raysys.config.alignment import PolicySettings, RlSettings, SamplingSettings
from raysys.config.settings import Settings
from raysys.ideate.data.pairs import read_pairs
from raysys.ideate.policy.adapters import Adapter, read_policy, write_policy
from raysys.ideate.policy.sampler import Sampler, SamplerSpec, engine_name
from raysys.ideate.rl import loop
from raysys.ideate.rl.logger import RolloutLogger
from raysys.ideate.rl.placement import LEARNER, SAMPLER, SCORER, Layout, place_on_cluster
from raysys.ideate.rl.rewards import Rewards, RewardSpec
from raysys.ideate.rl.workers import Builders, WorkerGroup, with_workers
from raysys.runtime.metrics import gauge
from raysys.runtime.progress import watching
from raysys.runtime.training import RunFolders
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Manifest, Outcome, Recipe, Rows, digest
from raysys.workspace.store import Workspace

_VERSION = "version.txt"


def rl(
    workspace: Workspace,
    settings: Settings,
    pairs: Manifest,
    sft: Manifest,
    reward_spec: RewardSpec,
) -> Manifest:
    options, sampling = settings.rl, settings.sampling
    chosen = {
        "rl": options.model_dump(mode="json", exclude=RlSettings.placement),
        "sampling": sampling.model_dump(mode="json", exclude=SamplingSettings.placement),
    }
    inputs = pairs.as_input() | sft.as_input() | reward_spec.inputs
    recipe = Recipe(name="rl", settings=chosen, inputs=inputs)
    run = digest([chosen["rl"] | {"steps": None}, chosen["sampling"], inputs])
    runs = workspace.cache / "rl"

    def build(folder: Folder) -> Outcome:
        goals = read_pairs(workspace, pairs, "generator", "train")["goal"].to_pylist()
        policy, start = read_policy(workspace.folder(sft)), Adapter.read(workspace.folder(sft))
        lay_out = partial(
            place_on_cluster, settings, workspace, policy.model, reward_spec.model_name
        )
        layout = lay_out()
        engine = engine_name(sampling, layout.device)
        setup = SamplerSpec(
            policy, sampling, options.max_tokens, start.rank, layout.device, layout.vllm_share
        )
        builders = {
            LEARNER: partial(learner, workspace.folder(sft), options, setup),
            SAMPLER: partial(Sampler, setup),
            SCORER: partial(Rewards, reward_spec),
        }
        curves = f"tensorboard/rl-{run[:8]}"
        folders = RunFolders(runs / run, workspace.root / curves, folder)
        steps = train(lay_out, builders, goals, options, policy, folders)
        for other in runs.entries():  # this run's checkpoint stays, so that it can be continued
            if other.base_name != run:
                (runs / other.base_name).remove()
        summary = {"engine": engine, "device": layout.device, "tensorboard": curves}
        used = min(len(steps) * options.goals, len(goals))
        dropped = {"beyond rl.steps": len(goals) - used} if used < len(goals) else {}
        notices = _notices(steps)
        if layout.device == "cuda" and (sampling.engine, engine) == ("auto", "transformers"):
            notices.append("Rollouts used transformers: install raysys[gpu] for vLLM.")
        return Outcome(
            rows=Rows(read=len(goals), kept=used, dropped=dropped),
            summary=_summary(steps) | summary | {"actors": {r: layout.count(r) for r in builders}},
            models=[policy.model],
            notices=notices,
            provides={"rl": digest([recipe.fingerprint, steps[-1]])},
        )

    return workspace.ensure(recipe, build)


def learner(sft: Folder, options: RlSettings, setup: SamplerSpec) -> Any:
    from raysys.ideate.rl.learner import Learner

    temperature = setup.sampling.temperature
    return Learner(setup.policy.model, Adapter.read(sft), options, temperature, setup.device)


def train(
    lay_out: Callable[[], Layout],
    builders: Builders,
    goals: Sequence[str],
    options: RlSettings,
    policy: PolicySettings,
    folders: RunFolders,
) -> list[dict[str, float]]:
    """Writes the policy and returns each step's measures. Losing a learner costs a checkpoint."""
    import ray

    steps, scratch = options.steps or -(-len(goals) // options.goals), folders.scratch
    if scratch.exists(_VERSION) and int(scratch.read(_VERSION)) > steps:
        scratch.remove()
        folders.board.remove()

    def work(workers: WorkerGroup) -> list[dict[str, float]]:
        logger = _follow(workers, goals, options, steps, folders)
        write_policy(folders.out, policy, ray.get(workers.first_learner.adapter.remote()))
        return logger.publish(folders.out)

    return with_workers(lay_out, builders, work)


def _follow(
    workers: WorkerGroup, goals: Sequence[str], options: RlSettings, steps: int, folders: RunFolders
) -> RolloutLogger:
    import ray

    version = workers.learners("restore", folders.scratch)
    logger, saved = RolloutLogger(folders.scratch, folders.board, version), time.monotonic()
    shown = (version, "")
    with watching("Reinforcement learning", steps, lambda: shown):
        for step in loop.run(workers, goals, options, version, steps):
            measured = logger.add(step)
            shown = (step.number, f"reward {measured['reward/total']:.2f}")
            gauge("step", step.number, stage="RL")
            for name in (name for name in measured if name.startswith("reward/")):
                gauge("reward", measured[name], part=name.removeprefix("reward/"))
            if step.number == steps or time.monotonic() > saved + options.checkpoint_seconds:
                logger.flush()
                folders.scratch.write(_VERSION, str(step.number).encode())
                ray.get(workers.first_learner.save.remote(folders.scratch))
                saved = time.monotonic()
    return logger


def _summary(steps: list[dict[str, float]]) -> dict[str, Any]:
    """Means over the first and the last fifth of the steps."""

    def means(some: list[dict[str, float]]) -> dict[str, float]:
        names = dict.fromkeys(name for step in some for name in step if name != "step")
        return {name: float(np.mean([s[name] for s in some if name in s])) for name in names}

    fifth, whole = -(-len(steps) // 5), means(steps)
    return {
        "steps": len(steps),
        "first": means(steps[:fifth]),
        "last": means(steps[-fifth:]),
        "completions": round(whole["completions"] * len(steps)),
        "completions_per_second": whole["completions"] / whole["seconds/step"],
    }


def _notices(steps: list[dict[str, float]]) -> list[str]:
    notices = []
    if idle := sum("loss" not in step for step in steps):
        notices.append(
            f"{idle} of {len(steps)} RL steps had only tied or cut-off groups to learn from."
        )
    if (cut := np.mean([step["cut_off"] for step in steps])) > 0.25:
        notices.append(
            f"{cut:.0%} of rollouts were cut off, and not learnt from: raise rl.max_tokens."
        )
    return notices
