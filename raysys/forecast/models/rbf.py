"""The RBF kernel between papers and a bounded set of others, a block of papers at a time."""

import numpy as np

from raysys.stats import Floats, Vectors

_BLOCK = 1024


def rbf(left: Floats, right: Floats, gamma: float) -> Floats:
    distances = (left**2).sum(axis=1)[:, None] + (right**2).sum(axis=1) - 2 * left @ right.T
    return np.asarray(np.exp(-gamma * np.maximum(distances, 0)))


def rbf_times(vectors: Vectors, centres: Floats, gamma: float, weights: Floats) -> Floats:
    """rbf(vectors, centres) @ weights, at the precision of `weights`, without the whole kernel."""
    centres = centres.astype(weights.dtype)
    product = np.empty((len(vectors), *weights.shape[1:]), weights.dtype)
    for start in range(0, len(vectors), _BLOCK):
        block = vectors[start : start + _BLOCK].astype(weights.dtype)
        product[start : start + _BLOCK] = rbf(block, centres, gamma) @ weights
    return product
