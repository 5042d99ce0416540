"""A group as one sequence: its prompt once, then each idea, which sees only the prompt."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from raysys.ideate.policy.sampler import Rollout
from raysys.runtime.private_apis import obeys_attention_mask


@dataclass(frozen=True)
class Pack:
    prompt: list[int]
    rollouts: list[Rollout]
    advantages: list[float]

    @property
    def idea_tokens(self) -> int:
        return sum(len(rollout.tokens) for rollout in self.rollouts)

    def inputs(self, device: str, dtype: torch.dtype) -> tuple[dict[str, Any], Tensor]:
        """The model's arguments, and for each idea token the row of logits that predicts it."""
        start = len(self.prompt)
        ids, positions, owners = list(self.prompt), list(range(start)), [0] * start
        rows: list[int] = []
        for owner, rollout in enumerate(self.rollouts, 1):
            read = rollout.tokens[:-1]
            rows += [0, *range(len(ids) - start + 1, len(ids) - start + 1 + len(read))]
            ids += read
            positions += range(start, start + len(read))
            owners += [owner] * len(read)
        inputs = {
            "input_ids": torch.tensor([ids], device=device),
            "logits_to_keep": len(ids) - start + 1,
            "use_cache": False,
        }
        if len(self.rollouts) > 1:
            owner_of = torch.tensor(owners, device=device)
            visible = ((owner_of[:, None] == owner_of) | (owner_of == 0)).tril()
            mask = torch.where(visible, 0.0, -torch.inf).to(dtype)
            inputs["attention_mask"] = mask[None, None]
            inputs["position_ids"] = torch.tensor([positions], device=device)
        return inputs, torch.tensor(rows, device=device)

    def by_token(self, device: str) -> list[Tensor]:
        """Each idea token's id, the sampler's log-probability of it, and its advantage."""
        ids, log_probs, advantages = [], [], []
        for rollout, advantage in zip(self.rollouts, self.advantages, strict=True):
            ids += rollout.tokens
            log_probs += rollout.log_probs
            advantages += [advantage] * len(rollout.tokens)
        return [torch.tensor(column, device=device) for column in (ids, log_probs, advantages)]


def packs(
    prompt: list[int], rollouts: Sequence[Rollout], advantages: Sequence[float], most_tokens: int
) -> Iterator[Pack]:
    pack = Pack(prompt, [], [])
    for rollout, advantage in zip(rollouts, advantages, strict=True):
        if pack.rollouts and len(prompt) + pack.idea_tokens + len(rollout.tokens) > most_tokens:
            yield pack
            pack = Pack(prompt, [], [])
        pack.rollouts.append(rollout)
        pack.advantages.append(advantage)
    if pack.rollouts:
        yield pack


def can_share_prompts(model: Any) -> bool:
    """Whether a mask alone decides what a token sees, with no recurrence, windows or ALiBi."""
    config = model.config.get_text_config()
    window = getattr(config, "sliding_window", None)
    kinds = getattr(config, "layer_types", None) or ["window" if window else "full_attention"]
    return obeys_attention_mask(model) and set(kinds) == {"full_attention"}
