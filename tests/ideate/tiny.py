"""Tiny random models, and a task that they can learn."""

import numpy as np
import pyarrow as pa
import torch
import transformers
from safetensors.torch import load
from tokenizers import Tokenizer, models, pre_tokenizers

from raysys.config.alignment import PolicySettings
from raysys.ideate.data.pairs import goals_and_ideas
from raysys.ideate.data.spare import by_class
from raysys.ideate.policy.adapters import write_policy
from raysys.ideate.reward.examples import training_set
from raysys.ideate.reward.vectors import pair_vectors
from raysys.llm.generation.adapter import CONFIG, WEIGHTS, Adapter
from raysys.workspace.folder import Folder

LEVELS = ("dull", "plain", "fair", "good", "great")
FILLER = [f"w{n}" for n in range(40)]
SIZES = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
}
END = 0


def tiny_model(folder, kind):
    """Its padding token is its end-of-sequence token, as in many real decoders."""
    words = ["<end>", "<unknown>", "Goal", "Idea", ":", *LEVELS, *FILLER]
    backend = Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}, "<unknown>"))
    backend.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, eos_token="<end>", pad_token="<end>"
    )
    tokenizer.save_pretrained(folder)
    torch.manual_seed(0)
    shared = SIZES | {"vocab_size": len(words), "pad_token_id": END}
    if kind == "qwen3":
        config = transformers.Qwen3Config(
            **shared, num_key_value_heads=1, head_dim=16, eos_token_id=END
        )
        transformers.Qwen3ForCausalLM(config).save_pretrained(folder)
    else:
        transformers.BertModel(transformers.BertConfig(**shared)).save_pretrained(folder)
    return str(folder)


def tiny_chat_model(folder):
    """Qwen3's architecture, with a chat template. Its head is large enough for LoRA to steer."""
    tiny_model(folder, "qwen3")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokenizer.chat_template = (
        "{% for m in messages %}{{ 'Idea' if m.role == 'assistant' else 'Goal' }} : "
        "{{ m.content }}<end>{% endfor %}{% if add_generation_prompt %}Idea : {% endif %}"
    )
    tokenizer.save_pretrained(folder)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder)
    model.lm_head.weight.data *= 10
    model.save_pretrained(folder)
    return str(folder)


def tiny_adapter(model, folder, size=0.0, seed=0, dropout=0.0):
    """Writes a policy whose LoRA B matrices are random, of that size."""
    import peft

    torch.manual_seed(seed)
    lora = peft.LoraConfig(
        r=8, lora_alpha=16, lora_dropout=dropout, target_modules="all-linear", task_type="CAUSAL_LM"
    )
    base = transformers.AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32)
    adapted = peft.get_peft_model(base, lora)
    for name, weight in adapted.named_parameters():
        if "lora_B" in name:
            weight.data.normal_().mul_(size)
    adapted.save_pretrained(folder)
    adapter = Adapter.of((folder / CONFIG).read_bytes(), load((folder / WEIGHTS).read_bytes()))
    write_policy(Folder.at(folder), PolicySettings(model=model, instructions="w1"), adapter)
    return adapter


def toy_pairs(count, seed=0):
    """The idea's last words give the class, and the goal nothing."""
    draw = np.random.default_rng(seed)

    def words():
        return " ".join(draw.choice(FILLER, draw.integers(3, 9)))

    rows = [
        {"goal": words(), "idea": f"{words()} {' '.join([LEVELS[n % 5]] * 4)}", "label": n % 5}
        for n in range(count)
    ]
    return pa.Table.from_pylist(rows)


def toy_training(count, settings, seed=0):
    pairs = by_class(toy_pairs(count, seed))
    return training_set(
        pairs, settings, pair_vectors(*goals_and_ideas(pairs), settings.goal_encoder)
    )
