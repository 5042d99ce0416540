"""GRPO's advantages and DAPO's loss (equations 13 and 14)."""

import torch
from torch import Tensor

from raysys.config.alignment import RlSettings

_LEAST_SPREAD = 1e-4
_LARGEST_EXPONENT = 30.0


def advantages(rewards: Tensor) -> Tensor:
    """A = (r - mean) / std, within one group."""
    return (rewards - rewards.mean()) / (rewards.std() + _LEAST_SPREAD)


def token_losses(
    log_prob: Tensor,
    log_ratio: Tensor,
    reference: Tensor,
    advantage: Tensor,
    options: RlSettings,
) -> tuple[Tensor, dict[str, Tensor]]:
    """Each token's loss, and measures of it. DAPO averages the loss over all of a step's tokens.

    loss = -min(min(p, cap) A, clip(p, 1 - low, 1 + high) A) + beta min(p, cap) (q - log q - 1)

    p is the policy's probability over the sampler's, and q the SFT policy's over the policy's.
    `log_prob` and `reference` are at the sampling temperature. `log_ratio` is log p before it, as
    both engines report theirs, so p is 1 on policy whatever the decoding settings.
    """
    ratio = (log_ratio.clamp(max=_LARGEST_EXPONENT) + (log_prob - log_prob.detach())).exp()
    bounded = ratio.clamp(max=options.ratio_cap)
    capped = bounded * advantage
    clipped = ratio.clamp(1 - options.clip_low, 1 + options.clip_high) * advantage
    gap = (reference - log_prob).clamp(max=_LARGEST_EXPONENT)
    kl = bounded * (gap.exp() - gap - 1)
    loss = -torch.minimum(capped, clipped) + options.kl_weight * kl
    return loss, {"loss": loss, "kl": kl, "clipped": clipped < capped, "mismatch": log_ratio.abs()}
