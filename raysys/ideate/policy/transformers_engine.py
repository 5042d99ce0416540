"""Rollouts without vLLM. A goal is read once for its whole group, and finished ideas leave."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from raysys.config.alignment import SamplingSettings
from raysys.ideate.policy.adapters import Adapter
from raysys.ideate.policy.networks import load_base, set_weights, with_adapter
from raysys.ideate.policy.sampler import Generated, SamplerSpec
from raysys.llm.decoding import left_padded, next_logits


class TransformersEngine:
    def __init__(self, setup: SamplerSpec, stops: Sequence[int]) -> None:
        self._setup, self._stops = setup, stops
        self._model: Any = load_base(setup.policy.model, setup.device)
        self._adapted = False
        if setup.device == "cpu":
            _store_by_column(self._model)

    def use(self, adapter: Adapter | None) -> None:
        if adapter and self._adapted:
            set_weights(self._model, adapter)
        elif adapter:
            self._model = with_adapter(self._model, adapter)
        elif self._adapted:
            self._model = self._model.unload()
        self._adapted = adapter is not None

    def generate(self, prompts: Sequence[list[int]], count: int, seed: int) -> list[Generated]:
        draw = torch.Generator(self._setup.device).manual_seed(seed)
        owners = torch.arange(len(prompts), device=self._setup.device).repeat_interleave(count)
        generated = []
        for batch in owners.split(self._setup.sampling.batch_size):
            first, last = int(batch[0]), int(batch[-1])
            generated += self._decode(prompts[first : last + 1], batch - first, draw)
        return generated

    @torch.no_grad()
    def _decode(
        self, prompts: Sequence[list[int]], owners: Tensor, draw: torch.Generator
    ) -> list[Generated]:
        """`owners` gives each row's prompt."""
        ids, mask = left_padded(prompts, owners.device)
        logits, cache = next_logits(self._model, ids, mask, None)
        seen = torch.zeros_like(logits, dtype=torch.bool)
        for row, prompt in enumerate(prompts):
            seen[row, prompt] = True
        cache.reorder_cache(owners)
        logits, mask, seen = logits[owners], mask[owners], seen[owners]

        generated: list[Generated] = [([], []) for _ in owners]
        active = generated
        for remaining in reversed(range(self._setup.max_tokens)):
            ids = draw_tokens(logits, seen, self._setup.sampling, draw)
            chances = logits.log_softmax(-1).gather(1, ids)
            for idea, [token], [chance] in zip(active, ids.tolist(), chances.tolist(), strict=True):
                idea[0].append(token)
                idea[1].append(chance)
            going_on = [n for n, (tokens, _) in enumerate(active) if tokens[-1] not in self._stops]
            if not going_on or not remaining:
                break
            if len(going_on) < len(active):
                cache.reorder_cache(owners.new_tensor(going_on))
                active = [active[n] for n in going_on]
                ids, mask, seen = ids[going_on], mask[going_on], seen[going_on]
            seen.scatter_(1, ids, True)
            mask = torch.cat([mask, torch.ones_like(ids)], dim=1)
            logits, cache = next_logits(self._model, ids, mask, cache)
        return generated


def _store_by_column(model: torch.nn.Module) -> None:
    """The same weights, in the order that a CPU multiplies a few rows by fastest."""
    for layer in model.modules():
        if isinstance(layer, torch.nn.Linear):  # a new parameter, so tied embeddings keep theirs
            layer.weight = torch.nn.Parameter(layer.weight.detach().T.contiguous().T, False)


def draw_tokens(
    logits: Tensor, seen: Tensor, sampling: SamplingSettings, draw: torch.Generator
) -> Tensor:
    """A token for each row. One outside the nucleus is drawn again, which saves a sort."""
    penalty = sampling.repetition_penalty
    penalised = torch.minimum(logits * penalty, logits / penalty)
    chances = (torch.where(seen, penalised, logits) / sampling.temperature).softmax(-1)
    tokens = logits.new_zeros(len(logits), 1, dtype=torch.int64)
    rows = torch.arange(len(logits), device=logits.device)
    while len(rows):
        own = chances[rows]
        cumulative = own.cumsum(-1)
        point = torch.rand(len(rows), 1, generator=draw, device=own.device) * cumulative[:, -1:]
        tokens[rows] = drawn = torch.searchsorted(cumulative, point).clamp(max=own.shape[1] - 1)
        likelier = (own * (own > own.gather(1, drawn))).sum(-1)
        rows = rows[likelier >= sampling.top_p]
    return tokens
