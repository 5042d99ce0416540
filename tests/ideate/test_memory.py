"""Each preset's models at their true size, with no GPU: the memory check against the real steps."""

from dataclasses import replace
from functools import cache

import pyarrow as pa
import pytest
import torch

from raysys.config.load import SettingsOverrides
from raysys.config.presets import PRESETS
from raysys.config.section import MINILM
from raysys.ideate.data.spare import by_class
from raysys.ideate.policy.sampler import Group, Rollout
from raysys.ideate.random_models import write_model
from raysys.ideate.reward import learner as reward
from raysys.ideate.reward.examples import training_set
from raysys.ideate.reward.scorer import MICRO_BATCH_TOKENS
from raysys.ideate.reward.training import reward_memory
from raysys.ideate.rl import learner as rl
from raysys.ideate.rl.placement import LEARNER, memory_by_role
from raysys.llm.generation.adapter import Adapter
from raysys.runtime.memory import GIB, PRESET_SHAPES, Footprint, shape_of
from raysys.runtime.scaling import Card, Node
from tests.ideate.meta import PeakMemory, as_on_a_gpu
from tests.ideate.toy_rl import scored
from tests.isolation import download

CARD = [Node(8, 0, (Card("H100", 80 * GIB),))]
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LORA = '{{"peft_type": "LORA", "r": {}, "target_modules": "all-linear", "task_type": "CAUSAL_LM"}}'


@pytest.fixture(scope="module")
def described(tmp_path_factory):
    """A preset's model by name. Qwen3 is a folder with its description and no weights."""

    @cache
    def find(name):
        if name.startswith("Qwen/"):
            return write_model(tmp_path_factory.mktemp("qwen"), PRESET_SHAPES[name], weights=False)
        return str(next((download(name)[0] / "snapshots").iterdir()))

    return find


def distinct(key):
    """The presets, less those that only repeat another's step."""
    settings = {name: SettingsOverrides(name).resolve() for name in reversed(PRESETS)}
    return {str(key(own)): pytest.param(own, id=name) for name, own in settings.items()}.values()


@pytest.mark.parametrize("name", PRESET_SHAPES)
def test_the_shapes_that_need_no_network_are_the_models_own(described, name):
    assert shape_of(described(name), "") == PRESET_SHAPES[name]


def test_every_preset_names_models_of_known_shape():
    used = [SettingsOverrides(name).resolve() for name in PRESETS]
    assert {s.policy.model for s in used} | {s.reward.model for s in used} == set(PRESET_SHAPES)
    assert {MINILM, SMOL} <= PRESET_SHAPES.keys()


@pytest.mark.parametrize(
    "settings", distinct(lambda s: (s.policy, s.sft, s.rl.group_size, s.rl.micro_batch_tokens))
)
def test_an_rl_step_takes_the_memory_that_is_assumed(described, monkeypatch, settings):
    options, model = settings.rl, described(settings.policy.model)
    as_on_a_gpu(monkeypatch)
    monkeypatch.setattr("raysys.runtime.models.precision", lambda _: torch.bfloat16)
    monkeypatch.setattr(rl, "precision", lambda _: torch.bfloat16)
    start = Adapter(LORA.format(settings.sft.lora_rank).encode(), {})
    learner = rl.Learner(model, start, options, 0.9, "meta")
    idea = Rollout("", [1] * options.max_tokens, [0.0] * options.max_tokens, False)
    prompt = [1] * (settings.policy.prompt_tokens - settings.policy.goal_tokens // 2)
    count = min(
        options.group_size, (options.micro_batch_tokens - len(prompt)) // options.max_tokens
    )
    group = scored(Group("", prompt, [idea] * count, 0, 0), list(map(float, range(count))))
    with PeakMemory(*learner.model.parameters(), *learner._reference) as memory:
        for weight in learner.weights.values():  # Adam's state, as after the first step
            moments = {name: torch.zeros_like(weight) for name in ("exp_avg", "exp_avg_sq")}
            learner._optimiser.state[weight] = moments | {"step": torch.tensor(1.0)}
        assert "loss" in learner.update([group])
    assumed = memory_by_role(settings, CARD)[LEARNER]
    print(f"RL learner: {memory.peak / GIB:.2f} GiB, assumed {assumed / GIB:.2f}")
    assert memory.peak == pytest.approx(assumed, rel=0.2)


@pytest.mark.parametrize("settings", distinct(lambda settings: settings.reward))
def test_a_reward_step_takes_the_memory_that_is_assumed(described, monkeypatch, settings):
    options = settings.reward.model_copy(update={"model": described(settings.reward.model)})
    as_on_a_gpu(monkeypatch)
    count = min(options.batch_size, options.micro_batch_tokens // options.max_tokens)
    pairs = pa.Table.from_pylist([{"goal": "w1", "idea": "w2 " * 5000, "label": 2}] * count)
    plain = options.model_copy(
        update=dict.fromkeys(("word_weight", "altered_share", "same_goal_share"), 0)
    )
    train = replace(training_set(by_class(pairs), plain), terms=["w3"])
    with PeakMemory():
        learner = reward.Learner(options, train, pairs, "meta")
    with PeakMemory(*learner.network.parameters()) as training:
        for weight in learner._weights.values():
            moments = {name: torch.zeros_like(weight) for name in ("exp_avg", "exp_avg_sq")}
            learner._optimiser.state[weight] = moments | {"step": torch.tensor(1.0)}
        learner._backward(torch.arange(count).numpy(), 0)
        learner._update()
    tokens, footprint = MICRO_BATCH_TOKENS["cuda"], Footprint(shape_of(options.model, ""), 2)
    ideas = ["w2 " * 100] * (tokens // 256)
    with PeakMemory(*learner.network.parameters()) as scoring:
        learner.network._tokens_a_pass = tokens
        learner.network.shaping = None  # its encoder counts apart
        learner.network.predict(["w1 " * 60] * len(ideas), ideas)
    assumed = reward_memory(options, CARD, 1), footprint.scorer(options.lora_rank, tokens)
    peaks = training.peak, scoring.peak
    print(
        "Reward:", *(f"{a / GIB:.2f} ({b / GIB:.2f})" for a, b in zip(peaks, assumed, strict=True))
    )
    assert training.peak == pytest.approx(assumed[0], rel=0.2)
    assert scoring.peak == pytest.approx(assumed[1], rel=0.2)
