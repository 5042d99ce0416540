"""What the three trainers share: sums over workers, and checkpoints that are not pickles."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import distributed, nn

from raysys.workspace.folder import Tensors

Weights = Mapping[str, nn.Parameter]

_MOMENTS = ("exp_avg", "exp_avg_sq", "step")


def trained(model: nn.Module) -> dict[str, nn.Parameter]:
    return {name: weight for name, weight in model.named_parameters() if weight.requires_grad}


def sum_over_workers(tensors: Sequence[torch.Tensor]) -> None:
    """In place, and in one message."""
    if distributed.is_initialized() and distributed.get_world_size() > 1:
        flat = torch.cat([tensor.reshape(-1) for tensor in tensors])
        distributed.all_reduce(flat)
        for tensor, part in zip(tensors, flat.split([t.numel() for t in tensors]), strict=True):
            tensor.copy_(part.view_as(tensor))


def checkpoint(weights: Weights, optimiser: torch.optim.Optimizer, notes: Any) -> Tensors:
    """The weights, Adam's state for each, and `notes` as JSON."""
    state = {"notes": np.frombuffer(json.dumps(notes).encode(), np.uint8)}
    for name, weight in weights.items():
        for kind, value in {"weight": weight, **optimiser.state[weight]}.items():
            state[f"{kind}/{name}"] = value.detach().cpu().numpy()
    return state


def restore(weights: Weights, optimiser: torch.optim.Optimizer, state: Tensors) -> None:
    for name, weight in weights.items():
        weight.data.copy_(torch.tensor(state[f"weight/{name}"]))
        for kind in _MOMENTS:
            if (stored := state.get(f"{kind}/{name}")) is not None:
                device = "cpu" if kind == "step" else weight.device
                optimiser.state[weight][kind] = torch.tensor(stored, device=device)


def notes_of(state: Tensors) -> Any:
    return json.loads(state["notes"].tobytes())
