"""The network that lowers an idea's score for text that adds nothing. No penalty is negative.

It learns from groups: a real idea, worse versions of it, and last two ideas of far goals. Worse
versions must lose to the real one, the far ideas must tie, and real ideas must be penalised alike.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from raysys.ideate.reward.ensemble.features import Features
from raysys.stats import Floats, Vectors
from raysys.workspace.folder import Tensors

_HIDDEN = 32
_MOST_STEPS, _MOST_EPOCHS, _LEARNING_RATE = 500, 30, 0.02
_MARGIN = 0.1  # in standard deviations of standing
_LOSING, _TYING = 0.5, 0.05


class Penalty(nn.Module):
    """A penalty for each row of features."""

    mean: Tensor
    spread: Tensor

    def __init__(self, size: int, usual: float) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("spread", torch.ones(size))
        self.hidden, self.out = nn.Linear(size, _HIDDEN), nn.Linear(_HIDDEN, 1)
        nn.init.constant_(self.out.bias, np.log(usual))

    def standardise_as(self, rows: Vectors) -> None:
        self.mean, self.spread = torch.tensor(rows.mean(0)), torch.tensor(rows.std(0) + 1e-2)

    def forward(self, rows: Vectors) -> Tensor:
        standard = (torch.from_numpy(rows) - self.mean) / self.spread
        return functional.softplus(self.out(self.hidden(standard).relu()))[:, 0]


class PenaltyNetwork(nn.Module):
    """The sum of the penalties of an idea's words, of its sentences and of the whole."""

    def __init__(self, sizes: Sequence[int]) -> None:
        """`sizes` are the numbers of features of a word, a sentence and an idea."""
        super().__init__()
        self.word, self.sentence, self.idea = map(Penalty, sizes, (0.002, 0.02, 0.05))

    @classmethod
    def new(cls, example: Features, seed: int) -> Self:
        torch.manual_seed(seed)
        network = cls([rows.shape[1] for rows in (example.words, example.sentences, example.ideas)])
        network.word.standardise_as(example.words)
        network.sentence.standardise_as(example.sentences)
        network.idea.standardise_as(example.ideas)
        return network

    @classmethod
    def restored(cls, stored: Tensors) -> Self:
        network = cls([len(stored[f"{part}.mean"]) for part in ("word", "sentence", "idea")])
        network.load_state_dict({name: torch.tensor(own) for name, own in stored.items()})
        return network

    def forward(self, shown: Features) -> Tensor:
        total: Tensor = self.idea(shown.ideas)
        total = total.index_add(0, torch.tensor(shown.word_owner), self.word(shown.words))
        return total.index_add(
            0, torch.tensor(shown.sentence_owner), self.sentence(shown.sentences)
        )


@dataclass(frozen=True)
class Batch:
    features: Features
    scores: Floats
    """The regression's score of each version, of shape (groups, versions)."""


def loss(regression: Tensor, penalties: Tensor) -> Tensor:
    """Both have a row for each group. A shift of all penalties changes nothing."""
    scores = regression - penalties
    real, worse = scores[:, 0], scores[:, 1:]
    losing = _MARGIN * functional.softplus(2 * ((worse - real[:, None]) / _MARGIN + 1)).mean()
    tying = functional.smooth_l1_loss(scores[:, -1], scores[:, -2], beta=_MARGIN / 2)
    return penalties[:, 0].var(correction=0) + _LOSING * losing + _TYING * tying


def train(network: PenaltyNetwork, batches: Sequence[Batch], seed: int) -> Iterator[float]:
    """Yields each step's loss."""
    steps = min(_MOST_STEPS, _MOST_EPOCHS * len(batches))
    optimiser = torch.optim.AdamW(network.parameters(), _LEARNING_RATE)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, _LEARNING_RATE, steps, pct_start=0.1)
    for place in np.random.default_rng(seed).permutation(steps) % len(batches):
        batch = batches[place]
        value = loss(torch.tensor(batch.scores), network(batch.features).view(batch.scores.shape))
        optimiser.zero_grad()
        value.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.step()
        schedule.step()
        yield float(value.detach())
