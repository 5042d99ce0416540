"""Tiny random models, and a task that they can learn."""

import numpy as np
import pyarrow as pa
import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers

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
