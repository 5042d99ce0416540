"""One learner's part in an update. It needs torch's process group, if there is one, and no Ray."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import peft
import torch
from torch import Tensor, distributed
from transformers.modeling_layers import GradientCheckpointingLayer

from raysys.config.alignment import PolicySettings, RlSettings
from raysys.errors import UserError
from raysys.ideate.optimising import checkpoint, notes_of, restore, sum_over_workers, trained
from raysys.ideate.policy.adapters import write_policy
from raysys.ideate.rl.objective import advantages, token_losses
from raysys.ideate.rl.packing import Pack, can_share_prompts, packs
from raysys.ideate.rl.rewards import Scored
from raysys.llm.generation.adapter import Adapter
from raysys.runtime.models import attention_for_training, load_causal_lm, precision
from raysys.runtime.training import CHECKPOINT
from raysys.workspace.folder import Folder

_MOST_GRADIENT_NORM = 1.0
_MEASURES = ("loss", "kl", "clipped", "mismatch", "entropy")


class Learner:
    def __init__(
        self, model: str, start: Adapter, options: RlSettings, temperature: float, device: str
    ) -> None:
        """`start` is the SFT policy, which stays the reference."""
        self._options, self._temperature, self._device = options, temperature, device
        attention = attention_for_training(device, precision(device))
        base = load_causal_lm(model, device, "--policy-model", **attention)
        self._pack_tokens = options.micro_batch_tokens if can_share_prompts(base) else 0
        self.model, self._config, self.version = start.attach(base), start.config, 0
        if device != "cpu":
            save_memory(base)
        self.weights = trained(self.model)
        self._reference = [weight.detach().clone() for weight in self.weights.values()]
        self._optimiser = torch.optim.Adam(self.weights.values(), options.learning_rate)

    def update(self, groups: Sequence[Scored]) -> dict[str, float]:
        """Every learner gets every group, and takes its share. With no groups, nothing changes."""
        started, measured = time.monotonic(), {}
        rank, workers = 0, 1
        if distributed.is_initialized():
            rank, workers = distributed.get_rank(), distributed.get_world_size()
        if groups:
            measured = self.gradients(groups, rank, workers)
            norm = torch.nn.utils.clip_grad_norm_(self.weights.values(), _MOST_GRADIENT_NORM)
            if not norm.isfinite():
                raise UserError("Training diverged: lower rl.learning_rate.")
            self._optimiser.step()
            measured["gradient_norm"] = float(norm)
        self.version += 1
        return measured | {"seconds/learning": time.monotonic() - started}

    def gradients(self, groups: Sequence[Scored], rank: int, workers: int) -> dict[str, float]:
        """Leaves the whole step's gradient on the weights, and returns means over its tokens."""
        step_packs = [pack for scored in groups for pack in self._packs(scored)]
        tokens = sum(pack.idea_tokens for pack in step_packs)
        sums = torch.zeros(len(_MEASURES), device=self._device)
        for weight in self.weights.values():  # a learner with no share still has gradients to add
            weight.grad = torch.zeros_like(weight)
        for pack in sorted(step_packs, key=lambda pack: pack.idea_tokens)[rank::workers]:
            ids, sampled, advantage = pack.by_token(self._device)
            with torch.no_grad(), self._as_reference():
                reference = _chosen(self._logits(pack) / self._temperature, ids)
            logits = self._logits(pack)
            with torch.no_grad():
                log_ratio = _chosen(logits, ids) - sampled
            log_probs = (logits / self._temperature).log_softmax(-1)
            log_prob = log_probs.gather(1, ids[:, None])[:, 0]
            with torch.no_grad():
                entropy = -log_probs.exp().mul_(log_probs).sum(-1)
            del logits, log_probs
            losses, measures = token_losses(
                log_prob, log_ratio, reference, advantage, self._options
            )
            (losses.sum() / tokens).backward()
            measures["entropy"] = entropy
            sums += torch.stack([measures[name].detach().float().sum() for name in _MEASURES])
        sum_over_workers([sums, *(w.grad for w in self.weights.values() if w.grad is not None)])
        return dict(zip(_MEASURES, (sums / tokens).tolist(), strict=True))

    def adapter(self, dtype: torch.dtype | None = None) -> Adapter:
        """A copy, by default in the type that engines compute in."""
        weights = peft.get_peft_model_state_dict(self.model, save_embedding_layers=False)
        dtype = dtype or precision(self._device)
        copies = {name: weight.to(dtype, copy=True).cpu() for name, weight in weights.items()}
        return Adapter.of(self._config, copies, self.version)

    def save(self, scratch: Folder) -> None:
        state = checkpoint(self.weights, self._optimiser, {"version": self.version})
        scratch.write_tensors(CHECKPOINT, state)

    def resume(self, scratch: Folder) -> int:
        """Loads the checkpoint, if any. Returns the version, which is also a place in the data."""
        if scratch.exists(CHECKPOINT):
            state = scratch.read_tensors(CHECKPOINT)
            restore(self.weights, self._optimiser, state)
            self.version = notes_of(state)["version"]
        return self.version

    def publish(self, folder: Folder, policy: PolicySettings) -> None:
        write_policy(folder, policy, self.adapter(torch.float32))

    def _packs(self, scored: Scored) -> Iterator[Pack]:
        used = scored.used(self._options.mask_cut_off)
        rollouts = [scored.group.rollouts[place] for place in used]
        of_used = advantages(torch.tensor(scored.total))[used].tolist()
        return packs(scored.group.prompt, rollouts, of_used, self._pack_tokens)

    def _logits(self, pack: Pack) -> Tensor:
        dtype = precision(self._device)
        inputs, rows = pack.inputs(self._device, dtype)
        with torch.autocast(self._device, dtype, enabled=dtype != torch.float32):
            logits: Tensor = self.model(**inputs).logits[0]
        return logits.index_select(0, rows).float()

    @contextmanager
    def _as_reference(self) -> Iterator[None]:
        current = [weight.data for weight in self.weights.values()]
        for weight, start in zip(self.weights.values(), self._reference, strict=True):
            weight.data = start
        try:
            yield
        finally:
            for weight, now in zip(self.weights.values(), current, strict=True):
                weight.data = now


def save_memory(base: Any) -> None:
    """Gradient checkpointing, which layers do only in training mode. Dropout stays off."""
    base.gradient_checkpointing_enable({"use_reentrant": False})
    for module in base.modules():
        if isinstance(module, GradientCheckpointingLayer):
            module.training = True


def _chosen(logits: Tensor, ids: Tensor) -> Tensor:
    return -torch.nn.functional.cross_entropy(logits, ids, reduction="none")
