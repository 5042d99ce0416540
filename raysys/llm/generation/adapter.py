"""A LoRA adapter as it travels from a learner to an engine."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from raysys.workspace.folder import Tensors

if TYPE_CHECKING:
    from torch import Tensor

CONFIG, WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
_VLLM_RANKS = (8, 16, 32, 64, 128, 256, 320, 512)


@dataclass(frozen=True)
class Adapter:
    config: bytes
    """PEFT's `adapter_config.json`."""
    arrays: Tensors
    """Ray's object store shares arrays without copying. NumPy has no bf16, so that is int16."""
    version: int = 0
    """RL steps since SFT."""

    @classmethod
    def of(cls, config: bytes, tensors: Mapping[str, "Tensor"], version: int = 0) -> "Adapter":
        import torch

        bits = {
            n: t.view(torch.int16) if t.dtype == torch.bfloat16 else t for n, t in tensors.items()
        }
        return cls(config, {name: tensor.numpy() for name, tensor in bits.items()}, version)

    @property
    def rank(self) -> int:
        return int(json.loads(self.config)["r"])

    def tensors(self) -> dict[str, "Tensor"]:
        """Views of the arrays, which must only be read."""
        import torch
        from torch.utils.dlpack import from_dlpack

        views = {name: from_dlpack(array) for name, array in self.arrays.items()}
        return {
            n: t.view(torch.bfloat16) if t.dtype == torch.int16 else t for n, t in views.items()
        }

    def attach(self, base: Any) -> Any:
        """A transformers model with this adapter: trainable, and with dropout off."""
        import peft

        config = peft.LoraConfig.from_peft_type(**json.loads(self.config))
        config.inference_mode = False
        return self.copy_to(peft.get_peft_model(base, config)).eval()

    def copy_to(self, model: Any) -> Any:
        import peft

        peft.set_peft_model_state_dict(model, self.tensors())
        return model


def vllm_rank(rank: int) -> int:
    """The least `max_lora_rank` that vLLM takes for an adapter of this rank."""
    return next((allowed for allowed in _VLLM_RANKS if allowed >= rank), rank)
