"""The peak memory of each kind of worker, in bytes, from its model's shape.

The coefficients are held to the real training steps, run at true size on torch's `meta` device.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from raysys.config.section import MINILM
from raysys.runtime.models import loading
from raysys.runtime.scaling import Node

GIB = 2**30
USABLE = 0.92
"""The share of a card's memory that plans may use. The rest is lost to fragmentation."""
PROCESS = 0.6 * GIB
"""What a process takes before any tensor: a CUDA context, or the libraries on a CPU."""

_ENGINE_TOKENS = 8192  # in one forward pass of vLLM
_ENGINE_GRAPHS = 1 * GIB
_LOSS_TILE = 4096 * 8192  # TRL's loss never holds more logits at once


@dataclass(frozen=True)
class ModelShape:
    parameters: int
    """Without a language model's head."""
    layers: int
    hidden: int
    intermediate: int
    heads: int
    kv_heads: int
    head_size: int
    vocabulary: int
    tied: bool
    lora_per_rank: int
    """The inputs and outputs of every linear layer, summed."""

    @property
    def causal_parameters(self) -> int:
        return self.parameters + (0 if self.tied else self.vocabulary * self.hidden)


PRESET_SHAPES = {
    MINILM: ModelShape(22_713_216, 6, 384, 1536, 12, 12, 32, 30_522, True, 42_240),
    "HuggingFaceTB/SmolLM2-135M-Instruct": ModelShape(
        134_515_008, 30, 576, 1536, 9, 3, 64, 49_152, True, 305_280
    ),
    "Qwen/Qwen3-1.7B": ModelShape(
        1_720_574_976, 28, 2048, 6144, 16, 8, 128, 151_936, True, 1_089_536
    ),
    "Qwen/Qwen3-8B": ModelShape(
        7_568_405_504, 36, 4096, 12_288, 32, 8, 128, 151_936, False, 2_727_936
    ),
}
"""So that the presets can be checked with no network."""


@cache
def shape_of(model: str, flag: str) -> ModelShape:
    """Read from the model's description, so no weight is fetched."""
    if model in PRESET_SHAPES:
        return PRESET_SHAPES[model]
    import torch
    import transformers

    with loading(model, flag), torch.device("meta"):
        whole = transformers.AutoConfig.from_pretrained(model)
        network, config = transformers.AutoModel.from_config(whole), whole.get_text_config()
    hidden, heads = config.hidden_size, getattr(config, "num_attention_heads", 1)
    linear = (torch.nn.Linear, transformers.Conv1D)
    return ModelShape(
        network.num_parameters(),
        config.num_hidden_layers,
        hidden,
        getattr(config, "intermediate_size", None) or 4 * hidden,
        heads,
        getattr(config, "num_key_value_heads", None) or heads,
        getattr(config, "head_dim", None) or hidden // heads,
        config.vocab_size,
        getattr(config, "tie_word_embeddings", True),
        sum(sum(layer.weight.shape) for layer in network.modules() if isinstance(layer, linear)),
    )


@dataclass(frozen=True)
class Footprint:
    """One model on one kind of device. `tokens` are those of one forward pass."""

    shape: ModelShape
    width: int
    """Bytes of a frozen weight: 2 or 4."""
    on_gpu: bool = True
    """There, layers are recomputed in the backward pass, and not kept."""

    @classmethod
    def on(cls, nodes: Sequence[Node], model: str, flag: str) -> "Footprint":
        cards = [card for node in nodes for card in node.cards]
        half = cards and all(card.has_bf16 for card in cards)
        return cls(shape_of(model, flag), 2 if half else 4, bool(cards))

    @property
    def cached_token(self) -> int:
        """A token's keys and values."""
        return 2 * self.shape.layers * self.shape.kv_heads * self.shape.head_size * self.width

    @property
    def passing_token(self) -> int:
        """A token's activations in one layer, with no gradient."""
        return (2 * self.width + 8) * self.shape.intermediate + 4 * self.width * self.shape.hidden

    def scorer(self, rank: int, tokens: int) -> float:
        weights = self.shape.parameters * self.width + self._lora(rank, 1)
        return weights + tokens * self.passing_token

    def reward_learner(self, rank: int, tokens: int, dropout: float) -> float:
        return self._training(self.shape.parameters, rank, tokens, 4, 0, dropout)

    def sft_learner(self, rank: int, tokens: int, dropout: float) -> float:
        return self._training(
            self.shape.causal_parameters, rank, tokens, 4, 16 * _LOSS_TILE, dropout
        )

    def rl_learner(self, rank: int, tokens: int, idea_tokens: int) -> float:
        """An RL learner also holds the reference adapter, and three fp32 copies of the logits."""
        logits = 12 * idea_tokens * self.shape.vocabulary
        return self._training(self.shape.causal_parameters, rank, tokens, 5, logits, 0)

    def engine(self, rank: int, sequences: int) -> float:
        """A generation engine without its cache, sampling for so many sequences at once."""
        weights = self.shape.causal_parameters * self.width + self._lora(rank, 1)
        sampling = 24 * sequences * self.shape.vocabulary
        passing = _ENGINE_GRAPHS + _ENGINE_TOKENS * self.passing_token
        return weights + sampling + (passing if self.on_gpu else 0)

    def _training(
        self, parameters: int, rank: int, tokens: int, copies: int, loss: int, dropout: float
    ) -> float:
        """The peak is in the loss, in a layer's backward pass, or in Adam's step."""
        shape, width = self.shape, self.width
        # A layer keeps the inputs and outputs of its projections, and dropout makes more copies.
        layer = tokens * shape.lora_per_rank / shape.layers * (2 * width + 3 * bool(dropout))
        inputs = tokens * shape.hidden * self.width
        saved = shape.layers * (inputs if self.on_gpu else layer / 2)
        passing = max(saved + max(layer, loss), self._lora(rank, 1))
        return parameters * self.width + self._lora(rank, copies) + passing

    def _lora(self, rank: int, copies: int) -> int:
        return 4 * copies * rank * self.shape.lora_per_rank


def gib(size: float) -> str:
    return f"{size / GIB:.1f} GiB"
