"""The reward model's vector features: a kernel ridge regression on what a pair is about."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg

from raysys.forecast.embeddings.encoder import cpu_runtime, remembering_encoder
from raysys.forecast.models.kernel import rbf
from raysys.stats import Floats, Vectors, unit

VECTORS = "vectors.safetensors"
_LANDMARKS, _BLOCK = 4000, 8192
_GAMMA, _PENALTY, _JITTER = 1, 0.3, 1e-3


def pair_vectors(
    goals: Sequence[str], ideas: Sequence[str], model: str, device: str = "cpu"
) -> Vectors:
    """Has the shape (pairs, 2, size): each goal's vector, and then its idea's."""
    encoder = remembering_encoder(model, cpu_runtime(model), device)
    return np.stack([encoder.encode(goals), encoder.encode(ideas)], axis=1)


@dataclass(frozen=True)
class VectorWeights:
    landmarks: Vectors
    """Some of the training pairs, which stand for all (Nystrom's method)."""
    weights: Floats

    @classmethod
    def fit(cls, vectors: Vectors, target: Floats, weights: Floats) -> Self:
        luck = np.random.default_rng(0).exponential(size=len(vectors)) / weights
        landmarks = unit(vectors[np.argsort(luck)[:_LANDMARKS]].sum(axis=1))
        system = _PENALTY * rbf(landmarks, landmarks, _GAMMA) + _JITTER * np.eye(len(landmarks))
        centre = sum(weights[rows] @ block for rows, block in _blocks(vectors, landmarks))
        centre, moments = centre / weights.sum(), np.zeros(len(landmarks))
        for rows, block in _blocks(vectors, landmarks):
            centred = block - np.float32(centre)
            moments += (weights * target)[rows] @ centred
            centred *= np.sqrt(weights[rows, None], dtype=np.float32)
            system += centred.T @ centred
        return cls(landmarks, linalg.solve(system, moments, assume_a="symmetric"))

    def scores(self, vectors: Vectors) -> Floats:
        return np.concatenate([part @ self.weights for _, part in _blocks(vectors, self.landmarks)])


def _blocks(vectors: Vectors, landmarks: Vectors) -> Iterator[tuple[slice, Vectors]]:
    for start in range(0, len(vectors), _BLOCK):
        rows = slice(start, start + _BLOCK)
        yield rows, rbf(unit(vectors[rows].sum(axis=1)), landmarks, _GAMMA)
