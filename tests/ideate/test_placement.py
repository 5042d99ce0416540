"""Which presets fit which cards, and where Ray puts their actors."""

import json
import os
import subprocess
import sys

import pytest

from raysys import UserError
from raysys.config.load import SettingsOverrides
from raysys.config.settings import RaySettings
from raysys.ideate.reward.training import place_reward
from raysys.ideate.rl.placement import LEARNER, SAMPLER, SCORER, lay_out
from raysys.ideate.sft.training import place_sft
from raysys.llm.generation.engine import EngineSpec
from raysys.llm.generation.vllm_engine import vllm_options
from raysys.runtime.cluster import expected_nodes
from raysys.runtime.memory import GIB, USABLE
from raysys.runtime.scaling import Card, Node, capacity
from tests.support import ROOT

QWEN = "Qwen/Qwen3-8B"


def machine(gib, cards=1, bf16=True):
    return [Node(16, 64 * GIB, (Card("GPU", gib * GIB, bf16),) * cards)]


def placed(preset, nodes):
    settings = SettingsOverrides(preset).resolve()
    place_reward(settings.reward, nodes)
    place_sft(settings, nodes)
    return lay_out(settings, nodes)


def test_the_presets_fit_the_cards_that_they_are_for():
    together = [(LEARNER, SAMPLER, SCORER)]
    assert placed("gpu", machine(23.5)).bundles == placed("paper", machine(79)).bundles == together
    eight = placed("paper-8gpu", [*machine(79, 4) * 2, Node(4, 8 * GIB)])
    assert (eight.beside_sampler, eight.without_learners().count(SAMPLER)) == (0, 7)


@pytest.mark.parametrize(
    ("preset", "nodes", "message"),
    [
        ("paper-8gpu", machine(80), "needs 8 devices .4 for learners.* has 1 GPUs"),
        ("gpu", machine(12), r"RL \(learner .* on each GPU, and has 12.0 GiB"),
        ("gpu", machine(16, bf16=False), "on each GPU, and has 16.0 GiB"),
        ("paper", machine(24), "Training the reward model needs about"),
        ("paper", machine(48), "RL .* set rl.colocate=false"),
        ("paper", machine(0, 0), "without a GPU"),
    ],
)
def test_a_plan_that_cannot_fit_says_what_it_needs(preset, nodes, message):
    with pytest.raises(UserError, match=message):
        placed(preset, nodes)


def test_cards_that_the_autoscaler_would_add_are_checked_and_not_asked_for(cluster):
    import ray

    before = ray.util.placement_group_table().keys()
    nodes = expected_nodes(RaySettings(address="auto", min_gpus=8, gpu_memory=79))
    assert placed("paper-8gpu", nodes).count(LEARNER) == 4
    assert (ray.util.placement_group_table().keys(), sum(capacity("GPU"))) == (before, 0)


def test_vllm_is_given_a_cache_and_a_context_that_the_card_has_room_for(monkeypatch):
    def options(gib, context=32_768, batch=256, **more):
        monkeypatch.setattr("torch.cuda.mem_get_info", lambda: (gib * GIB, gib * GIB))
        return vllm_options(EngineSpec(QWEN, "cuda", "--llm", context, batch, **more))

    small, large = options(24), options(80)
    assert 4096 < small["max_model_len"] < large["max_model_len"] == 32_768
    assert 0.85 < large["gpu_memory_utilization"] < USABLE
    beside = placed("paper", machine(80)).beside_sampler
    shared = options(80, 1000, 128, lora_rank=64, reserved=beside)
    assert (shared["max_model_len"], shared["kv_cache_memory_bytes"] > 4 * GIB) == (1000, True)
    assert shared["gpu_memory_utilization"] * 80 * GIB + beside < USABLE * 80 * GIB
    assert "kv_cache_memory_bytes" not in options(80, vllm={"gpu_memory_utilization": 0.5})
    with pytest.raises(MemoryError, match=r"needs 1\d\.\d GiB and a cache"):
        options(16)


def test_transformers_splits_long_prompts_into_batches_that_fit(monkeypatch):
    from raysys.llm.generation import transformers_engine
    from raysys.llm.generation.engine import Request

    monkeypatch.setattr("torch.cuda.mem_get_info", lambda: (80 * GIB, 80 * GIB))
    monkeypatch.setattr("torch.cuda.is_bf16_supported", lambda _: True)
    monkeypatch.setattr(transformers_engine, "load_causal_lm", lambda *_: None)
    engine = transformers_engine.TransformersEngine(EngineSpec(QWEN, "cuda", "--llm", 32_768, 32))
    short, long = (
        list(map(len, engine._batches([Request([1] * n, 700)] * 32))) for n in (500, 10_000)
    )
    assert (short, sum(long), 8 < max(long) < 24) == ([32], 32, True)


@pytest.mark.slow
def test_ray_gives_each_actor_the_card_that_its_preset_means(tmp_path):
    """The cards are only declared, and a script stands in for the driver's `nvidia-smi`."""
    (tmp_path / "nvidia-smi").write_text(
        "#!/bin/sh\necho 'NVIDIA H100 80GB HBM3, 81559, 9.0, 580.95.05'"
    )
    (tmp_path / "nvidia-smi").chmod(0o755)
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}", "PYTHONPATH": str(ROOT)}
    del environment["CUDA_VISIBLE_DEVICES"]
    script = [sys.executable, "-m", "tests.ideate.declared_cards"]
    done = subprocess.run(script, env=environment, capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stderr
    one, eight = json.loads(done.stdout.splitlines()[-1]).values()
    assert one["gpu"] == one["paper"] == {role: ["0"] for role in (LEARNER, SAMPLER, SCORER)}
    assert "needs 8 devices" in one["paper-8gpu"]

    assert eight["gpu"][LEARNER] == eight["gpu"][SAMPLER] == eight["gpu"][SCORER]
    assert sorted(eight["gpu"][LEARNER]) == list("01234567")
    assert len({card for cards in eight["paper"].values() for card in cards}) == 1
    assert list(map(len, eight["paper-8gpu"].values())) == [4, 3, 1]
    assert sorted(card for cards in eight["paper-8gpu"].values() for card in cards) == list(
        "01234567"
    )
