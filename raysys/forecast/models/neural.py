"""Neural baselines, which regress the raw impact weight on text vectors or on the graph."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from raysys.config.settings import Settings
from raysys.forecast.data.field import History, Papers
from raysys.forecast.models.networks import outputs, regress
from raysys.forecast.models.novelty import nearest
from raysys.stats import Floats, Indices, Vectors
from raysys.workspace.folder import Tensors

_SNAPSHOTS, _WIDTH = 3, 64
_MOST_STORED = 20_000
_TOKENS, _TOKEN_WIDTH, _HEADS, _LAYERS = 6, 48, 4, 2


@dataclass(frozen=True)
class VectorRegressor:
    network: Callable[[int], nn.Module]
    """Builds the network for vectors of a given size."""

    def fit(self, history: History, settings: Settings, seed: int) -> Tensors:
        build = partial(self.network, history.vectors.shape[1])
        return regress(build, history.vectors.__getitem__, history.weight, settings.networks, seed)

    def predict(self, model: Tensors, papers: Papers) -> Floats:
        build = partial(self.network, papers.vectors.shape[1])
        return outputs(build, model, papers.vectors.__getitem__, len(papers.vectors))


def _mlp(size: int) -> nn.Module:
    hidden = nn.Linear(size, 256), nn.GELU(), nn.Linear(256, 64), nn.GELU()
    return nn.Sequential(*hidden, nn.Linear(64, 1))


class VectorTransformer(nn.Module):
    """Spreads a vector into tokens. Each has its own projection, whose bias marks its position."""

    def __init__(self, size: int, width: int = _TOKEN_WIDTH) -> None:
        super().__init__()
        self.tokens = nn.Linear(size, _TOKENS * width)
        layers = [
            nn.TransformerEncoderLayer(width, _HEADS, 2 * width, 0.0, "gelu", batch_first=True)
            for _ in range(_LAYERS)
        ]
        self.layers, self.head = nn.Sequential(*layers), nn.Linear(width, 1)

    def forward(self, vectors: Tensor) -> Tensor:
        tokens = self.layers(self.tokens(vectors).unflatten(1, (_TOKENS, -1)))
        weight: Tensor = self.head(tokens.mean(dim=1))
        return weight


class GraphRecurrence(nn.Module):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.convolution = nn.Linear(size, _WIDTH)
        self.recurrence = nn.GRU(_WIDTH, _WIDTH, batch_first=True)
        self.head = nn.Linear(_WIDTH, 1)

    def forward(self, snapshots: Tensor) -> Tensor:
        weight: Tensor = self.head(self.recurrence(torch.relu(self.convolution(snapshots)))[1][0])
        return weight


class TemporalGcn:
    """A temporal graph convolution over the inspiration graph.

    A paper's inspirations are cut into snapshots by how long before it they appeared. Each snapshot
    is convolved with the paper itself, and a GRU reads them from oldest to newest. A new paper has
    no edges yet, so it is joined to as many of its nearest earlier papers as the average paper has.
    """

    def fit(self, history: History, settings: Settings, seed: int) -> Tensors:
        earlier, later = history.edges
        gaps = history.days[later] - history.days[earlier]
        bounds = np.quantile(gaps if len(gaps) else [0], np.arange(1, _SNAPSHOTS) / _SNAPSHOTS)
        links = _links(earlier, later, gaps, bounds, len(history.days), len(history.days))
        inputs = partial(_snapshots, links, history.vectors, history.vectors)
        build = partial(GraphRecurrence, history.vectors.shape[1])
        return regress(build, inputs, history.weight, settings.networks, seed) | {
            "bounds": bounds,
            "degree": np.array(round(len(later) / max(len(np.unique(later)), 1))),
            "vectors": history.vectors[-_MOST_STORED:],
            "days": history.days[-_MOST_STORED:],
        }

    def predict(self, model: Tensors, papers: Papers) -> Floats:
        count, degree = len(papers.vectors), int(model["degree"])
        earlier = nearest(papers.vectors, model["vectors"], max(degree, 1))[0][:, :degree].ravel()
        later = np.repeat(np.arange(count), degree)
        gaps = papers.days[later] - model["days"][earlier]
        links = _links(earlier, later, gaps, model["bounds"], count, len(model["days"]))
        inputs = partial(_snapshots, links, model["vectors"], papers.vectors)
        return outputs(partial(GraphRecurrence, papers.vectors.shape[1]), model, inputs, count)


MLP, TRANSFORMER, TGCN = VectorRegressor(_mlp), VectorRegressor(VectorTransformer), TemporalGcn()


def _links(
    earlier: Indices, later: Indices, gaps: Floats, bounds: Floats, papers: int, sources: int
) -> sparse.csr_matrix:
    """A row for each paper and snapshot, and a column for each earlier paper."""
    rows = later * _SNAPSHOTS + _SNAPSHOTS - 1 - bounds.searchsorted(gaps)
    ones = np.ones(len(rows), np.float32)
    return sparse.csr_matrix((ones, (rows, earlier)), (papers * _SNAPSHOTS, sources))


def _snapshots(
    links: sparse.csr_matrix, sources: Vectors, vectors: Vectors, rows: Indices
) -> Vectors:
    """The mean of a paper's vector and those of its inspirations in each snapshot."""
    chosen = links[(rows[:, None] * _SNAPSHOTS + np.arange(_SNAPSHOTS)).ravel()]
    sums = (chosen @ sources).reshape(len(rows), _SNAPSHOTS, -1) + vectors[rows, None]
    return np.asarray(sums / (1 + np.diff(chosen.indptr)).reshape(-1, _SNAPSHOTS, 1), np.float32)
