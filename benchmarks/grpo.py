"""Completions a second in RL, beside TRL's GRPOTrainer, on the CPU or on one GPU.

python -m benchmarks.grpo [WORKSPACE] [--steps N]

Both start from the workspace's SFT policy, and get the same goals, reward model, batch, decoding
and loss. Whatever is missing is trained first; an empty workspace gets the synthetic field.
"""

import argparse
import tempfile
import time
from functools import partial
from typing import Any

import numpy as np

from raysys.config.alignment import RewardWeights
from raysys.config.load import SettingsOverrides
from raysys.config.settings import Settings
from raysys.ideate.data.pairs import read_pairs
from raysys.ideate.policy.adapters import read_adapter, write_policy
from raysys.ideate.policy.sampler import Sampler, SamplerSpec, engine_name
from raysys.ideate.rl import training
from raysys.ideate.rl.loop import goal_numbers
from raysys.ideate.rl.placement import LEARNER, SAMPLER, SCORER, lay_out, place_on_cluster
from raysys.ideate.rl.rewards import RewardFunction, RewardSpec
from raysys.pipeline.commands import execute
from raysys.runtime.models import load_causal_lm, precision
from raysys.runtime.scaling import cluster_nodes
from raysys.runtime.training import RunFolders
from raysys.stage import Arguments, Context, Result
from raysys.workspace.folder import Folder
from raysys.workspace.store import Workspace

MODEL_ALONE = RewardWeights(forecaster=0, repetition=0, off_goal=0, cut_off=0, copying=0)
Timed = list[tuple[float, float]]
"""Each step's seconds, and the mean tokens of its completions."""


def ours(
    sft: Folder, setup: SamplerSpec, settings: Settings, paid: RewardSpec, goals: list
) -> Timed:
    builders = {
        LEARNER: partial(training.learner, sft, settings.rl, setup),
        SAMPLER: partial(Sampler, setup),
        SCORER: partial(RewardFunction, paid),
    }
    layout = lay_out(settings, cluster_nodes())
    with tempfile.TemporaryDirectory() as local:
        folders = RunFolders(*(Folder.at(local) / name for name in ("scratch", "board", "out")))
        steps, _ = training.train(lambda: layout, builders, goals, settings, folders)
    return [(step["seconds/step"], step["length"]) for step in steps]


def theirs(
    sft: Folder, setup: SamplerSpec, settings: Settings, paid: RewardSpec, goals: list
) -> Timed:
    import datasets
    import huggingface_hub.constants
    import peft
    import torch
    import transformers
    import trl

    options = settings.rl
    huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY = True
    rewards, on_gpu, ends, lengths = RewardFunction(paid), setup.device == "cuda", [], []

    def reward(goal: list[str], completions: list, completion_ids: list, **_: Any) -> list[float]:
        lengths.append(np.mean([len(ids) for ids in completion_ids]))
        return rewards.by_model(goal, [turns[0]["content"] for turns in completions]).tolist()

    class Clock(transformers.TrainerCallback):
        def on_step_end(self, *_: Any, **__: Any) -> None:
            ends.append(time.monotonic())

    system = {"role": "system", "content": setup.policy.instructions}
    rows = [
        {"goal": goals[n], "prompt": [system, {"role": "user", "content": goals[n]}]}
        for step in range(options.steps)
        for n in goal_numbers(len(goals), options, step, 0)
    ]
    with tempfile.TemporaryDirectory() as local:
        config = trl.GRPOConfig(
            local,
            max_steps=options.steps,
            shuffle_dataset=False,
            per_device_train_batch_size=options.group_size,
            gradient_accumulation_steps=options.goals,
            num_generations=options.group_size,
            max_completion_length=options.max_tokens,
            chat_template_kwargs={"enable_thinking": False},
            temperature=setup.sampling.temperature,
            top_p=setup.sampling.top_p,
            repetition_penalty=setup.sampling.repetition_penalty,
            learning_rate=options.learning_rate,
            lr_scheduler_type="constant",
            loss_type="dapo",
            beta=options.kl_weight,
            epsilon=options.clip_low,
            epsilon_high=options.clip_high,
            mask_truncated_completions=options.mask_cut_off,
            use_cpu=not on_gpu,
            bf16=precision(setup.device) == torch.bfloat16,
            gradient_checkpointing=on_gpu,
            use_vllm=engine_name(setup.sampling, setup.device) == "vllm",
            vllm_mode="colocate",
            logging_strategy="no",
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
        )
        write_policy(Folder.at(local), setup.policy, read_adapter(sft))
        base = load_causal_lm(setup.policy.model, setup.device, "--policy-model")
        model = peft.PeftModel.from_pretrained(base, local, is_trainable=True)
        data = datasets.Dataset.from_list(rows)
        trainer = trl.GRPOTrainer(model, reward, config, train_dataset=data, callbacks=[Clock()])
        ends.append(time.monotonic())
        trainer.train()
    return list(zip(np.diff(ends), lengths, strict=True))


def compare(run: Context, steps: int) -> Result:
    """The first and last steps are left out: one warms up, and in the other nothing overlaps."""
    import ray

    def with_staleness(lag: int) -> Settings:
        alike = {"steps": steps + 2, "refills": 0, "learners": 1, "colocate": True}
        own = run.settings.rl.model_copy(update=alike | {"staleness": lag, "min_useful_share": 0})
        return run.settings.model_copy(update={"rl": own})

    workspace, settings = run.workspace, with_staleness(0)
    sft, paid = workspace.folder(run["sft"]), RewardSpec(workspace.root, MODEL_ALONE, run["reward"])
    goals = read_pairs(workspace, run["pairs"], "generator", "train")["goal"].to_pylist()
    layout, options = place_on_cluster(settings, workspace), settings.rl
    setup = training.sampler_spec(run, options.max_tokens, layout)
    timed = {
        f"raysys, staleness {lag}": ours(sft, setup, with_staleness(lag), paid, goals)
        for lag in (0, 1)
    }
    resources = {"num_gpus": 1} if layout.device == "cuda" else {"num_cpus": layout.cpus}
    task = ray.remote(max_calls=1, **resources)(theirs)
    timed["TRL"] = ray.get(task.remote(sft, setup, settings, paid, goals))

    batch, rates = options.goals * options.group_size, {}
    print(f"{setup.policy.model} on {layout.device}, {batch} completions a step, {steps} steps")
    for name, own in reversed(timed.items()):
        seconds, tokens = np.mean(own[1:-1], axis=0)
        rates[name] = batch / seconds
        print(
            f"{name}: {rates[name]:.2f} completions/s of {tokens:.0f} tokens, "
            f"{rates[name] / rates['TRL']:.2f} times TRL"
        )
    return Result()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace", nargs="?", default="workspace")
    parser.add_argument("--steps", type=int, default=8)
    given = parser.parse_args()
    store = Workspace(given.workspace)
    is_empty = not store.manifest("papers") and not store.manifest("pairs")
    arguments = Arguments(["demo"] if is_empty else [])
    describe = partial(compare, steps=given.steps)
    execute(store, SettingsOverrides(), "rl", ["sft", "reward"], describe, arguments)
