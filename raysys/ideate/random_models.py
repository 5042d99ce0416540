"""Models of any shape with random weights, for checking a machine without a download."""

from pathlib import Path
from typing import Any

import peft
import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers

from raysys.llm.generation.adapter import CONFIG, Adapter
from raysys.runtime.memory import ModelShape

WORDS = [f"w{number}" for number in range(250)]
TINY = ModelShape(0, 2, 128, 256, 2, 1, 64, 256, False, 0)
"""Its counts of parameters are not used."""

_TEMPLATE = (
    "{% for m in messages %}{{ m.role }} {{ m.content }}<end>{% endfor %}"
    "{% if add_generation_prompt %}assistant {% endif %}"
)


def qwen3_config(shape: ModelShape) -> Any:
    return transformers.Qwen3Config(
        vocab_size=shape.vocabulary,
        hidden_size=shape.hidden,
        intermediate_size=shape.intermediate,
        num_hidden_layers=shape.layers,
        num_attention_heads=shape.heads,
        num_key_value_heads=shape.kv_heads,
        head_dim=shape.head_size,
        tie_word_embeddings=shape.tied,
        max_position_embeddings=40_960,
        eos_token_id=0,
        pad_token_id=0,
    )


def write_model(folder: Path, shape: ModelShape = TINY, weights: bool = True) -> str:
    """A Qwen3 chat model whose tokens are `WORDS`. Without `weights`, its description alone."""
    tokens = ["<end>", "<unknown>", "system", "user", "assistant", ":", *WORDS]
    backend = Tokenizer(models.WordLevel({t: n for n, t in enumerate(tokens)}, "<unknown>"))
    backend.pre_tokenizer = pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, eos_token="<end>", pad_token="<end>", chat_template=_TEMPLATE
    ).save_pretrained(folder)
    torch.manual_seed(0)
    transformers.logging.disable_progress_bar()
    config = qwen3_config(shape)
    (transformers.Qwen3ForCausalLM(config) if weights else config).save_pretrained(folder)
    return str(folder)


def random_adapter(model: str, rank: int, scratch: Path, size: float = 0.02) -> Adapter:
    """A rank-`rank` adapter of every linear layer, whose weights have this standard deviation."""
    lora = peft.LoraConfig("CAUSAL_LM", r=rank, lora_alpha=2 * rank, target_modules="all-linear")
    with torch.device("meta"):
        config = transformers.AutoConfig.from_pretrained(model)
        adapted = peft.get_peft_model(transformers.AutoModelForCausalLM.from_config(config), lora)
    lora.save_pretrained(str(scratch))
    weights = peft.get_peft_model_state_dict(adapted, save_embedding_layers=False)
    tensors = {name: torch.empty(weight.shape).normal_(0, size) for name, weight in weights.items()}
    return Adapter.of((scratch / CONFIG).read_bytes(), tensors)
