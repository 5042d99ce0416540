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
from raysys.pipeline.forecasting import ingest
from raysys.pipeline.training import Training, resume_training

from raysys.config.alignment import RewardWeights, RlSettings
from raysys.config.load import SettingsOverrides
from raysys.ideate.data.pairs import read_pairs
from raysys.ideate.policy.adapters import read_adapter, read_policy
from raysys.ideate.policy.sampler import Sampler, SamplerSpec, engine_name
from raysys.ideate.rl import training
from raysys.ideate.rl.loop import goal_numbers
from raysys.ideate.rl.placement import LEARNER, SAMPLER, SCORER, place
from raysys.ideate.rl.rewards import Rewards, RewardSpec
from raysys.runtime.cluster import connect
from raysys.runtime.training import RunFolders
from raysys.workspace.folder import Folder
from raysys.workspace.store import Workspace

MODEL_ALONE = RewardWeights(forecaster=0, repetition=0, off_goal=0, cut_off=0, copying=0)
Timed = list[tuple[float, float]]
"""Each step's seconds, and the mean tokens of its completions."""


def ours(
    sft: Folder, setup: SamplerSpec, options: RlSettings, paid: RewardSpec, goals: list
) -> Timed:
    builders = {
        LEARNER: partial(training.learner, sft, options, setup),
        SAMPLER: partial(Sampler, setup),
        SCORER: partial(Rewards, paid),
    }
    layout = place(options, setup.policy.model, paid.model_name)
    with tempfile.TemporaryDirectory() as local:
        folders = RunFolders(*(Folder.at(local) / name for name in ("scratch", "board", "out")))
        steps = training.train(lambda: layout, builders, goals, options, setup.policy, folders)
    return [(step["seconds/step"], step["length"]) for step in steps]


def theirs(
    sft: Folder, setup: SamplerSpec, options: RlSettings, paid: RewardSpec, goals: list
) -> Timed:
    import datasets
    import huggingface_hub.constants
    import peft
    import torch
    import transformers
    import trl
    from raysys.ideate.policy.networks import load_base, precision

    huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY = True
    rewards, on_gpu, ends, lengths = Rewards(paid), setup.device == "cuda", [], []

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
            mask_truncated_completions=True,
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
        read_adapter(sft).write(Folder.at(local))
        base = load_base(setup.policy.model, setup.device)
        model = peft.PeftModel.from_pretrained(base, local, is_trainable=True)
        data = datasets.Dataset.from_list(rows)
        trainer = trl.GRPOTrainer(model, reward, config, train_dataset=data, callbacks=[Clock()])
        ends.append(time.monotonic())
        trainer.train()
    return list(zip(np.diff(ends), lengths, strict=True))


def compare(stages: Training, steps: int) -> dict:
    """The first and last steps are left out: one warms up, and in the other nothing overlaps."""
    import ray

    workspace, settings = stages.workspace, stages.settings
    sft, paid = workspace.folder(stages.sft), RewardSpec(workspace.root, MODEL_ALONE, stages.reward)
    goals = read_pairs(workspace, stages.pairs, "generator", "train")["goal"].to_pylist()
    alike = {"steps": steps + 2, "refills": 0, "learners": 1, "colocate": True}
    options, policy = settings.rl.model_copy(update=alike), read_policy(sft)
    connect(settings.ray, workspace.root)
    layout, rank = place(options, policy.model, paid.model_name), read_adapter(sft).rank
    setup = SamplerSpec(
        policy, settings.sampling, options.max_tokens, rank, layout.device, layout.vllm_share
    )
    timed = {
        f"raysys, staleness {lag}": ours(
            sft, setup, options.model_copy(update={"staleness": lag}), paid, goals
        )
        for lag in (0, 1)
    }
    resources = {"num_gpus": 1} if layout.device == "cuda" else {"num_cpus": layout.cpus}
    task = ray.remote(max_calls=1, **resources)(theirs)
    timed["TRL"] = ray.get(task.remote(sft, setup, options, paid, goals))

    batch, rates = options.goals * options.group_size, {}
    print(f"{policy.model} on {layout.device}, {batch} completions a step, {steps} steps")
    for name, own in reversed(timed.items()):
        seconds, tokens = np.mean(own[1:-1], axis=0)
        rates[name] = batch / seconds
        print(
            f"{name}: {rates[name]:.2f} completions/s of {tokens:.0f} tokens, "
            f"{rates[name] / rates['TRL']:.2f} times TRL"
        )
    return rates


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace", nargs="?", default="workspace")
    parser.add_argument("--steps", type=int, default=8)
    given = parser.parse_args()
    store = Workspace(given.workspace)
    if not store.manifest("papers") and not store.manifest("pairs"):
        ingest(store, SettingsOverrides(), ["demo"])
    resume_training(store, SettingsOverrides(), "rl", partial(compare, steps=given.steps))
