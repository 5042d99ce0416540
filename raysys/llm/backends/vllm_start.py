"""Starting vLLM so that it contacts nothing, on a GPU or a CPU."""

import os
from collections.abc import Mapping
from typing import Any

from raysys.runtime.models import loading

_PRIVATE = {"VLLM_NO_USAGE_STATS": "1", "VLLM_HOST_IP": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo"}
_ON_CPU = {"dtype": "float32", "enforce_eager": True, "kv_cache_memory_bytes": 2**30}
_LORA_RANKS = (8, 16, 32, 64, 128, 256, 320, 512)


def start_vllm(
    model: str, device: str, lora_rank: int | None, options: Mapping[str, Any], flags: str
) -> Any:
    """`flags` names the settings to check if the model does not load."""
    for name, value in _PRIVATE.items():
        os.environ.setdefault(name, value)
    import vllm

    usual: dict[str, Any] = {"generation_config": "vllm"}  # not the model's own sampling defaults
    if device == "cpu":
        usual |= _ON_CPU
    if lora_rank:
        usual |= {"enable_lora": True, "max_lora_rank": allowed_rank(lora_rank)}
    with loading(model, flags):
        return vllm.LLM(model, **usual | dict(options))


def allowed_rank(rank: int) -> int:
    """The least `max_lora_rank` that vLLM takes for an adapter of this rank."""
    return next((allowed for allowed in _LORA_RANKS if allowed >= rank), rank)
