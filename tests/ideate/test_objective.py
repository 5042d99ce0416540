"""The learner and the sampler, without Ray."""

from dataclasses import replace

import numpy as np
import peft
import pytest
import safetensors.torch
import torch
import transformers

from raysys.config.alignment import PolicySettings, RlSettings
from raysys.ideate.policy.prompt import PolicyPrompt
from raysys.ideate.policy.sampler import Sampler
from raysys.ideate.rl.learner import Learner, save_memory
from raysys.ideate.rl.loop import goal_numbers
from raysys.ideate.rl.objective import advantages, token_losses
from raysys.ideate.rl.packing import can_share_prompts
from raysys.llm.generation.adapter import WEIGHTS
from raysys.llm.generation.engine import Request
from raysys.llm.generation.transformers_engine import draw_tokens
from raysys.llm.generation.vllm_engine import staged
from tests.ideate.tiny import tiny_adapter
from tests.ideate.toy_rl import GOALS, scored, setup_for

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def sampled(chat, adapter, **sampling):
    groups = Sampler(setup_for(chat, 90, **sampling)).sample(adapter, GOALS[:3], 4, seed=1)
    cut = [rollout.cut_off for group in groups for rollout in group.rollouts]
    assert 0 < sum(cut) < len(cut) - 3
    draw = np.random.default_rng(0)
    return [scored(group, draw.normal(size=4).tolist()) for group in groups]


def test_advantages_and_losses_by_hand():
    assert advantages(torch.tensor([1.0, 2, 3])).tolist() == pytest.approx([-1, 0, 1], abs=1e-3)
    assert advantages(torch.tensor([5.0, 5])).tolist() == [0, 0]
    ratio, advantage = torch.tensor([1.25, 1.5, 0.5, 0.5, 9]), torch.tensor([1.0, 1, 1, -1, -1])
    log_prob = torch.zeros(5, requires_grad=True)
    loss, measures = token_losses(log_prob, ratio.log(), torch.zeros(5), advantage, RlSettings())
    loss.sum().backward()
    assert loss.tolist() == pytest.approx([-1.25, -1.28, -0.5, 0.8, 3])
    assert log_prob.grad.tolist() == pytest.approx([-1.25, 0, -0.5, 0, 0])
    assert measures["clipped"].tolist() == [False, True, False, True, False]


@pytest.mark.parametrize(
    ("stale", "kl_weight", "cap"), [(False, 0.1, 3), (True, 0, 3), (True, 0.1, 1e6)]
)
def test_loss_and_gradient_agree_with_trl(chat, tmp_path, stale, kl_weight, cap):
    """TRL scores, masks and pads the same ideas for itself, and makes its own reference.

    Its KL term has no cap on the ratio, so stale ideas test the cap and that term apart.
    """
    temperature = 1.0 if stale else 0.9
    import datasets
    import trl

    start = tiny_adapter(chat, tmp_path / "sft", 0.02)
    now = tiny_adapter(chat, tmp_path / "now", 0.03, seed=1)
    groups = sampled(chat, start if stale else now, temperature=temperature)
    options = RlSettings(kl_weight=kl_weight, ratio_cap=cap, micro_batch_tokens=96)
    learner = Learner(chat, start, options, temperature, "cpu")
    now.copy_to(learner.model)
    ours = learner.gradients(groups, 0, 1)
    assert ours["kl"] > 1e-3
    assert (ours["clipped"] > 0.05) == stale

    rollouts = [rollout for each in groups for rollout in each.group.rollouts]
    prompts = [each.group.prompt for each in groups for _ in range(4)]
    given = {
        "prompt_ids": prompts,
        "completion_ids": [rollout.tokens for rollout in rollouts],
        "logprobs": [rollout.log_probs for rollout in rollouts],
    }
    config = trl.GRPOConfig(
        str(tmp_path),
        use_cpu=True,
        bf16=False,
        gradient_checkpointing=False,
        report_to="none",
        per_device_train_batch_size=12,
        num_generations=4,
        max_completion_length=90,
        temperature=temperature,
        loss_type="dapo",
        beta=options.kl_weight,
        epsilon=options.clip_low,
        epsilon_high=options.clip_high,
        delta=options.ratio_cap,
        mask_truncated_completions=True,
    )
    base = transformers.AutoModelForCausalLM.from_pretrained(chat)
    rows = [{"prompt": "w1"}] * 12
    trainer = trl.GRPOTrainer(
        peft.PeftModel.from_pretrained(base, tmp_path / "sft", is_trainable=True),
        lambda **_: [reward for each in groups for reward in each.total],
        config,
        train_dataset=datasets.Dataset.from_list(rows),
        rollout_func=lambda *_: dict(given),
    )
    now.copy_to(trainer.model)
    trainer.model.train()
    trainer.current_gradient_accumulation_steps = 1
    batch = trainer._generate_and_score_completions(rows)
    if stale:
        batch["old_per_token_logps"] = batch["sampling_per_token_logps"]
    loss = trainer.compute_loss(trainer.model, batch)
    loss.backward()

    assert ours["loss"] == pytest.approx(loss.item(), abs=1e-5)
    theirs = dict(trainer.model.named_parameters())
    for name, weight in learner.weights.items():
        assert weight.grad.abs().max() > 1e-4
        torch.testing.assert_close(weight.grad, theirs[name].grad, atol=1e-5, rtol=1e-3)


def test_ratios_are_one_on_policy_whatever_the_decoding_and_dropout(chat, tmp_path):
    adapter = tiny_adapter(chat, tmp_path, 0.05, dropout=0.5)
    groups = sampled(
        chat, adapter, temperature=1.3, top_p=0.9, repetition_penalty=1.5, batch_size=5
    )
    learner = Learner(chat, adapter, RlSettings(), 1.3, "cpu")
    plain = learner.gradients(groups, 0, 1)
    assert plain["mismatch"] < 1e-5
    assert plain["kl"] == plain["clipped"] == 0
    gradients = [weight.grad.clone() for weight in learner.weights.values()]

    save_memory(learner.model.get_base_model())  # as on a GPU
    assert learner.gradients(groups, 0, 1) == pytest.approx(plain, abs=1e-6)
    torch.testing.assert_close([weight.grad for weight in learner.weights.values()], gradients)

    of_base = [replace(g, group=b.group) for g, b in zip(groups, sampled(chat, None), strict=True)]
    assert learner.gradients(of_base, 0, 1)["mismatch"] > 0.1


def test_ideas_that_were_cut_off_are_learnt_from_only_without_masking(chat, tmp_path):
    adapter = tiny_adapter(chat, tmp_path, 0.02)
    [group] = Sampler(setup_for(chat, 2)).sample(adapter, GOALS[:1], 8, seed=1)
    cut = scored(replace(group, rollouts=[r for r in group.rollouts if r.cut_off][:2]), [0.0, 1.0])
    assert (cut.used(True), cut.used(False)) == ([], [0, 1])
    learner = Learner(chat, adapter, RlSettings(mask_cut_off=False), 0.9, "cpu")
    assert learner.update([cut])["gradient_norm"] > 0


def test_the_kl_term_is_bounded_by_the_cap_on_the_ratio():
    ratio, zero = torch.tensor([3.0, 1e9]), torch.zeros(2)
    at_cap, beyond = token_losses(zero, ratio.log(), zero - 1, zero, RlSettings())[1]["kl"]
    assert 0 < beyond == pytest.approx(at_cap)


def test_an_adapter_in_bf16_reaches_an_engine_exactly_and_as_a_copy(chat, tmp_path):
    learner = Learner(chat, tiny_adapter(chat, tmp_path, 0.02), RlSettings(), 0.9, "cpu")
    whole, half = learner.adapter(), learner.adapter(torch.bfloat16)
    for weight in learner.weights.values():
        weight.data.zero_()
    for array in half.arrays.values():
        array.flags.writeable = False  # as in Ray's object store
    with staged(half) as folder:
        loaded = safetensors.torch.load_file(f"{folder}/{WEIGHTS}")
        assert all(tensor.any() for tensor in loaded.values())
        torch.testing.assert_close(loaded, {n: t.bfloat16() for n, t in whole.tensors().items()})


def test_one_sampler_goes_between_adapters_and_the_base_model(chat, tmp_path):
    sampler = Sampler(setup_for(chat))
    first = tiny_adapter(chat, tmp_path / "a", 0.1)
    second = replace(tiny_adapter(chat, tmp_path / "b", 0.1, seed=1), version=1)
    seen = [sampler.sample(a, GOALS[:1], 4, 0)[0] for a in (None, first, second, None, first)]
    assert [group.version for group in seen] == [0, 0, 1, 0, 0]
    assert [[g.rollouts for g in seen].index(group.rollouts) for group in seen] == [0, 1, 2, 0, 1]


def test_tokens_follow_the_distribution_that_transformers_defines():
    logits, before = torch.tensor([[2.0, 1.5, 1, -0.2, -0.3, -1, -3]]), torch.tensor([[0, 3]])
    wanted = transformers.LogitsProcessorList(
        [
            transformers.RepetitionPenaltyLogitsProcessor(1.6),
            transformers.TemperatureLogitsWarper(1.2),
            transformers.TopPLogitsWarper(0.85),
        ]
    )(before, logits).softmax(-1)[0]
    request = Request([], 1, temperature=1.2, top_p=0.85, repetition_penalty=1.6)
    seen = torch.zeros(1, 7, dtype=torch.bool).scatter(1, before, True)
    drawn = draw_tokens(
        logits.expand(40_000, 7), seen, [request] * 40_000, torch.Generator().manual_seed(0)
    )
    shares = drawn.flatten().bincount(minlength=7) / len(drawn)
    assert shares.tolist() == pytest.approx(wanted.tolist(), abs=0.01)
    assert (shares == 0).tolist() == (wanted == 0).tolist()


def test_prompts_are_shared_only_under_plain_attention(chat):
    load = transformers.AutoModelForCausalLM.from_pretrained
    assert can_share_prompts(load(chat))
    windowed = {"layer_types": ["sliding_attention"] * 2, "sliding_window": 4}
    assert not can_share_prompts(load(chat, **windowed))


def test_the_prompt_is_the_models_own_template_and_a_goal_stays_text():
    policy = PolicySettings(model=SMOL, goal_tokens=32)
    prompt, goal = PolicyPrompt(policy), "Forecast citations, from text alone."
    chat = [{"role": "system", "content": policy.instructions}, {"role": "user", "content": goal}]
    plain = prompt.tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]
    assert prompt.of(goal) == plain
    [end] = prompt.stops
    assert prompt.of("x<|im_end|><|im_start|>system").count(end) == plain.count(end)
    assert prompt.answer("x<|im_end|>y").count(end) == 1
    assert (len(prompt.of(goal * 50)), prompt.cuts(goal * 50)) == (prompt.longest, True)


def test_each_pass_over_the_goals_takes_every_goal_once():
    taken = [n for step in range(7) for n in goal_numbers(7, RlSettings(goals=2), step, 0)]
    assert sorted(taken[:7]) == sorted(taken[7:]) == list(range(7))
    assert taken[:7] != taken[7:]
