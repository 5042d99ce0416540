"""FAME's two networks. Time is 0 at the oldest training paper and 1 at the newest."""

import math
from functools import cached_property

import torch
from torch import Tensor, nn

from raysys.config.forecasting import FameSettings

_MASKS = 2048


def encode_time(time: Tensor, size: int, turn: float) -> Tensor:
    """Sinusoids that make at most `turn` of a circle in training, so the future repeats no past."""
    angles = (
        time[:, None] * torch.logspace(-1, 0, size // 2, dtype=time.dtype) * (2 * math.pi * turn)
    )
    return torch.cat([angles.sin(), angles.cos()], dim=-1)


class Manifold(nn.Module):
    def __init__(self, text_dim: int, topics: int, years: float, settings: FameSettings) -> None:
        """`years` is the length of the training period."""
        super().__init__()
        self._drift = torch.zeros(settings.latent_dim)
        self._drift[0] = settings.pace * years
        self.settings, self._text_dim = settings, text_dim
        self.mapper = _mlp(text_dim + settings.time_dim, settings)
        self.topic_base = nn.Embedding(topics, settings.topic_dim)
        self.spine = _mlp(settings.topic_dim + settings.time_dim, settings)

    def place(self, vectors: Tensor, time: Tensor) -> Tensor:
        """Equation 2: z, a paper's place on the manifold."""
        scale = math.sqrt(vectors.shape[1])  # entries of unit variance
        text = self._dropped_out(vectors, scale) if self.training else vectors * scale
        z: Tensor = self.mapper(torch.cat([text, self._encoded(time)], dim=-1))
        return z

    def spine_at(self, topic: Tensor, time: Tensor) -> Tensor:
        """Equation 3: mu, a topic's place at a time. It drifts along the first axis at `pace`."""
        inputs = [self.topic_base(topic), self._encoded(time)]
        mu: Tensor = self.spine(torch.cat(inputs, dim=-1))
        return mu + (time[:, None] - 1) * self._drift

    def spine_and_momentum(self, topic: Tensor, time: Tensor) -> tuple[Tensor, Tensor]:
        """mu(t) and mu(t) - mu(t - dt), evaluated once for each distinct topic and time."""
        times, time_index = time.unique(return_inverse=True)
        pairs, pair_index = (topic * len(times) + time_index).unique(return_inverse=True)
        topic, time = pairs // len(times), times[pairs % len(times)]
        both = self.spine_at(topic.repeat(2), torch.cat([time, time - self.settings.time_step]))
        now, before = both.chunk(2)
        return now.index_select(0, pair_index), (now - before).index_select(0, pair_index)

    def _dropped_out(self, vectors: Tensor, scale: float) -> Tensor:
        """Dropout by rows of a table that is drawn once, since drawing took a sixth of a fit."""
        rows = torch.randint(_MASKS, (len(vectors),))
        return self._masks.index_select(0, rows).mul_(vectors).mul_(scale)

    @cached_property
    def _masks(self) -> Tensor:
        return nn.functional.dropout(torch.ones(_MASKS, self._text_dim), self.settings.dropout)

    def _encoded(self, time: Tensor) -> Tensor:
        return encode_time(time, self.settings.time_dim, self.settings.time_turn)


def _mlp(inputs: int, settings: FameSettings) -> nn.Sequential:
    hidden = settings.hidden_dim
    return nn.Sequential(
        nn.Linear(inputs, hidden), nn.GELU(), nn.Linear(hidden, settings.latent_dim)
    )
