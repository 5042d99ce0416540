"""Training and storing small torch networks, reproducibly."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from raysys.config.forecasting import NetworkSettings
from raysys.stats import Floats, Indices, Vectors
from raysys.workspace.folder import Tensors

Network = TypeVar("Network", bound=nn.Module)
Inputs = Callable[[Indices], Vectors]
"""The network's input for some rows, so that no more than a batch is ever built."""

_PREFIX = "network."
_BLOCK = 1024
_WEIGHT_DECAY = 0.01
_ADAMW: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "fused": True}
_ADAMW |= {"amsgrad": False, "maximize": False}


def train(
    network: nn.Module, loss: Callable[[int], Tensor], steps: int, rate: float, decay: float
) -> None:
    """Trains with AdamW, at a rate that falls to zero so that the last batches decide little."""
    weights = list(network.parameters())
    means, squares = ([torch.zeros_like(weight) for weight in weights] for _ in range(2))
    counts = [torch.zeros(()) for _ in weights]
    for step in range(steps):
        gradients = [grad.contiguous() for grad in torch.autograd.grad(loss(step), weights)]
        with torch.no_grad():  # the function, since an optimiser object takes seconds to import
            now: dict[str, Any] = _ADAMW | {"lr": rate * (1 - step / steps), "weight_decay": decay}
            adamw([*weights], gradients, means, squares, [], counts, **now)


def regress(
    build: Callable[[], nn.Module],
    inputs: Inputs,
    weight: Floats,
    options: NetworkSettings,
    seed: int,
) -> Tensors:
    """Fits a network to the standardised raw weight, by mean squared error."""
    target = torch.tensor((weight - weight.mean()) / (weight.std() or 1), dtype=torch.float32)
    draw = np.random.default_rng(seed)

    def loss(_: int) -> Tensor:
        rows = draw.integers(len(weight), size=options.batch_size)
        batch = nn.functional.dropout(_scaled(inputs(rows)), options.dropout)
        return nn.functional.mse_loss(network(batch)[:, 0], target[rows])

    with reproducible(seed):
        network = build()
        train(network, loss, options.steps, options.learning_rate, _WEIGHT_DECAY)
    return weights_of(network)


def outputs(build: Callable[[], nn.Module], model: Tensors, inputs: Inputs, count: int) -> Floats:
    with reproducible(0), torch.no_grad():
        network = restore(build(), model)
        blocks = np.split(np.arange(count), range(_BLOCK, count, _BLOCK))
        return torch.cat([network(_scaled(inputs(rows)).double())[:, 0] for rows in blocks]).numpy()


def weights_of(network: nn.Module) -> Tensors:
    return {_PREFIX + name: value.numpy() for name, value in network.state_dict().items()}


def restore(network: Network, model: Tensors) -> Network:
    """Loads the weights in double precision, so that a score does not depend on its batch."""
    network.load_state_dict({n: torch.tensor(model[_PREFIX + n]) for n in network.state_dict()})
    return network.double().eval()


@contextmanager
def reproducible(seed: int) -> Iterator[None]:
    """Runs torch on one thread with a private random stream, then restores the caller's."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            yield
    finally:
        torch.set_num_threads(threads)


def _scaled(vectors: Vectors) -> Tensor:
    """Scales unit vectors so that their entries have unit variance."""
    return torch.tensor(vectors) * float(np.sqrt(vectors.shape[-1]))
