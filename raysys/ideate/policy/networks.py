"""A policy as a torch model."""

import json
from typing import Any

import peft
import safetensors.torch
import torch
import transformers

from raysys.ideate.policy.adapters import Adapter
from raysys.runtime.models import loading, require_device


def precision(device: str) -> torch.dtype:
    """Of the frozen weights. The adapter is always trained in fp32."""
    half = device == "cuda" and torch.cuda.is_bf16_supported(False)
    return torch.bfloat16 if half else torch.float32


def load_base(model: str, device: str) -> Any:
    require_device(device)
    with loading(model, "--policy-model"):
        base: Any = transformers.AutoModelForCausalLM.from_pretrained(
            model, dtype=precision(device)
        )
    return base.to(device).eval()


def with_adapter(base: Any, adapter: Adapter) -> Any:
    """Trainable, and with dropout off."""
    config = peft.LoraConfig.from_peft_type(**json.loads(adapter.config))
    config.inference_mode = False
    model = peft.get_peft_model(base, config)
    set_weights(model, adapter)
    return model.eval()


def set_weights(model: Any, adapter: Adapter) -> None:
    peft.set_peft_model_state_dict(model, safetensors.torch.load(adapter.weights))


def weights_of(model: Any) -> bytes:
    tensors = peft.get_peft_model_state_dict(model, save_embedding_layers=False)
    return safetensors.torch.save(tensors, {"format": "pt"})
