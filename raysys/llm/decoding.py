"""Stepping a transformers model through a batch of prompts of different lengths."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence


def left_padded(prompts: Sequence[list[int]], device: torch.device) -> tuple[Tensor, Tensor]:
    """The ids, and the mask of those that are real."""
    own = [torch.tensor(prompt, device=device) for prompt in prompts]
    ids = pad_sequence(own, batch_first=True, padding_side="left")
    mask = pad_sequence(list(map(torch.ones_like, own)), batch_first=True, padding_side="left")
    return ids, mask


def next_logits(model: Any, ids: Tensor, mask: Tensor, cache: Any) -> tuple[Tensor, Any]:
    """`ids` are those that the cache lacks, and `mask` covers both. Returns the new cache too."""
    output = model(
        input_ids=ids,
        attention_mask=mask,
        position_ids=(mask.cumsum(1) - 1).clamp(min=0)[:, -ids.shape[1] :],
        past_key_values=cache,
        use_cache=True,
        logits_to_keep=1,
    )
    return output.logits[:, -1].float(), output.past_key_values
