"""Attention for decoding on a CPU, where torch's fused kernel is slow with one query a row."""

from typing import Any

import torch
import transformers
from torch import Tensor

from raysys.runtime.private_apis import obeys_attention_mask, uses_sdpa

_NAME = "raysys_cpu"


def use_cpu_attention(model: Any) -> None:
    """A model with an attention of its own keeps it."""
    if obeys_attention_mask(model) and uses_sdpa(model):
        transformers.AttentionInterface.register(_NAME, _attention)
        transformers.AttentionMaskInterface.register(
            _NAME, transformers.AttentionMaskInterface()["sdpa"]
        )
        model.set_attn_implementation(_NAME)


def _attention(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    **options: Any,
) -> Any:
    """The heads that share a key are multiplied together, so the cache is never copied."""
    rows, heads, length, size = query.shape
    if length > 1 or options.get("position_bias") is not None:
        return transformers.AttentionInterface()["sdpa"](
            module, query, key, value, attention_mask, **options
        )
    scores = query.reshape(rows, key.shape[1], -1, size) @ key.mT
    scores = scores.float() * (options.get("scaling") or size**-0.5)
    if attention_mask is not None:
        scores = scores.masked_fill(~attention_mask, -torch.inf)
    return (scores.softmax(-1).to(value.dtype) @ value).reshape(rows, 1, heads, -1), None
