"""Choices that matter only on a GPU, checked without one."""

import threading
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from raysys.config.alignment import RewardWeights, RlSettings
from raysys.config.load import SettingsOverrides
from raysys.config.presets import PRESETS
from raysys.forecast.embeddings import encoder
from raysys.ideate.policy import sampler
from raysys.ideate.policy.sampler import Group, Rollout
from raysys.ideate.rl import loop, rewards
from raysys.llm.generation.engine import Completion
from raysys.runtime.models import prepare_device
from raysys.workspace.folder import Folder
from tests.ideate.toy_rl import GOALS, scored, setup_for


@pytest.mark.parametrize("preset", PRESETS)
def test_no_preset_masks_ideas_of_a_length_that_its_sft_teaches(preset):
    settings = SettingsOverrides(preset).resolve()
    assert not settings.rl.mask_cut_off or settings.rl.max_tokens >= settings.sft.idea_tokens


def test_each_rollout_has_a_seed_that_differs_in_the_bits_that_a_generator_reads(chat, monkeypatch):
    def generate(_, requests):
        seeds.extend(request.seed % 2**32 for request in requests)
        return [Completion([1], [0.0])] * len(requests)

    seeds, policy = [], sampler.Sampler(setup_for(chat))
    monkeypatch.setattr(sampler, "generate", generate)
    for seed in (0, 1):
        policy.sample(None, GOALS, 8, seed)
    assert len(set(seeds)) == len(seeds) == 2 * 8 * len(GOALS)


def test_attention_never_uses_cudnn():
    torch.backends.cuda.enable_cudnn_sdp(True)
    prepare_device("cpu")
    assert not torch.backends.cuda.cudnn_sdp_enabled()


def test_a_scorer_embeds_its_rollouts_in_one_batch_on_its_gpu(monkeypatch, tmp_path):
    def load(_, device):
        def encode(texts, batch_size, **_):
            batches.append((device, min(len(texts), batch_size)))
            return np.ones((len(texts), 2))

        return SimpleNamespace(encode=encode)

    batches = []
    monkeypatch.setattr(encoder, "load_sentence_transformer", load)
    monkeypatch.setattr(rewards, "best_device", lambda: "cuda")
    monkeypatch.setattr(rewards, "TrainedReward", lambda _: None)
    model = SimpleNamespace(name="reward", folder="build", settings={"reward": {}})
    scorer = rewards.RewardFunction(rewards.RewardSpec(Folder.at(tmp_path), RewardWeights(), model))
    scorer.vectors([f"idea {number}" for number in range(64)])
    assert batches == [("cuda", 64)]


def test_refills_go_before_a_later_steps_rollouts_and_that_step_overlaps_learning():
    asked, next_step_started = [], threading.Event()

    def roll_out(adapter, goals, count, max_tokens, seed):
        _, step, refill = seed
        asked.append((step, refill))
        if step == 1:
            next_step_started.set()
        group = Group("", [], [Rollout("", [1], [0.0], False)] * 2, 0, 0)
        return [scored(group, [0.0, float(refill)])] * len(goals)  # only refills are untied

    def learners(*_):
        assert next_step_started.wait(30)
        return {}

    workers = SimpleNamespace(roll_out=roll_out, collect=list, learners=learners, first_learner=str)
    workers.cancelled = threading.Event()
    steps = list(loop.run(workers, GOALS, RlSettings(staleness=1), 0, 2))
    assert asked == [(0, 0), (0, 1), (1, 0), (1, 1)]
    assert [step.measured["staleness"] for step in steps] == [0, 1]
