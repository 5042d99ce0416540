"""Many weighted ridge regressions on the same features, solved together by conjugate gradients."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from raysys.stats import Floats, Indices

_TOLERANCE = 5e-3


class Features(NamedTuple):
    """A row for each paper."""

    dense: Floats
    terms: sparse.csr_matrix


class Problems(NamedTuple):
    """Each problem learns its labels from one or more gated copies of the features."""

    labels: Floats
    """(papers, problems)."""
    gates: Floats
    """(papers, copies, problems): what a paper's features are multiplied by."""

    def fitted(self, features: Features, weights: Floats) -> Floats:
        by_dense, by_term = np.split(weights.reshape(len(weights), -1), [features.dense.shape[1]])
        by_copy = features.dense @ by_dense + features.terms @ by_term
        return np.asarray((self.gates * by_copy.reshape(self.gates.shape)).sum(axis=1))

    def weights(self, features: Features, dual: Floats) -> Floats:
        gated = (self.gates * dual.astype(np.float32)[:, None]).reshape(len(dual), -1)
        weights = np.vstack([(gated.T @ features.dense).T, features.terms.T @ gated])
        return weights.reshape(-1, *self.gates.shape[1:])


class Ridge:
    """Learns from one shard of the papers at a time, each of which corrects those before it.

    With one shard it is exact. With more, each correction is damped, so that their noise cancels.
    """

    def __init__(self, problems: Problems, shards: int, penalty: float, steps: int) -> None:
        self._problems, self._steps = problems, steps
        self._damping: float = shards**-0.5
        self._penalty = penalty * self._damping
        self.weights: Floats = np.zeros(1, np.float32)

    def learn(self, features: Features, rows: Indices) -> None:
        shard = Problems(self._problems.labels[rows], self._problems.gates[rows])
        if self.weights.any():
            shard = Problems(shard.labels - shard.fitted(features, self.weights), shard.gates)
        correction = _solve(features, shard, self._penalty, self._steps)
        self.weights = self.weights + self._damping * correction


def _solve(features: Features, problems: Problems, penalty: float, steps: int) -> Floats:
    """The weights, of shape (features, copies, problems). A pass serves all the problems."""
    dual = np.zeros_like(problems.labels)
    residual, direction = problems.labels.copy(), problems.labels.copy()
    error = (residual**2).sum(axis=0)
    small_enough = _TOLERANCE**2 * error
    for _ in range(steps):
        unsolved = error > small_enough
        if not unsolved.any():
            break
        image = problems.fitted(features, problems.weights(features, direction))
        image = image + penalty * direction
        step = unsolved * error / np.where(unsolved, (direction * image).sum(axis=0), 1)
        dual += step * direction
        residual -= step * image
        error_before = np.where(unsolved, error, np.inf)
        error = (residual**2).sum(axis=0)
        direction = residual + error / error_before * direction
    return problems.weights(features, dual)
