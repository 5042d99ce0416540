"""Array types, the inverse document frequency, rank metrics and the bootstrap.

Each metric takes `copies`, of shape (resamples, items): how often each item is in each resample.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import numpy.typing as npt

Floats = npt.NDArray[np.floating[Any]]
Indices = npt.NDArray[np.integer[Any]]
Vectors = npt.NDArray[np.float32]

_CELLS_AT_ONCE = 2**20


def unit(vectors: npt.ArrayLike) -> Vectors:
    rows = np.asarray(vectors, dtype=np.float32)
    return np.asarray(rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12))


def inverse_frequency(
    texts_with: Indices, texts: int, smoothing: float = 1, least: float = 1
) -> Floats:
    """The IDF of terms that are each in `texts_with` of the texts. The defaults are TF-IDF's."""
    return np.asarray(least + np.log((texts + 1) / (texts_with + smoothing)))


def bootstrap(statistic: Callable[[Floats], Floats], items: int, resamples: int) -> Floats:
    """The statistic of each Poisson resample, along the first axis.

    Calls with the same number of items get the same resamples, so their differences are paired.
    """
    draw, step = np.random.default_rng(0), max(1, _CELLS_AT_ONCE // items)
    sizes = (min(step, resamples - done) for done in range(0, resamples, step))
    return np.concatenate([statistic(draw.poisson(size=(size, items)) * 1.0) for size in sizes])


def interval(samples: Floats) -> list[float]:
    """The middle 95% of bootstrap samples."""
    return list(np.quantile(samples, [0.025, 0.975]).tolist())


def spearman(score: Floats, truth: Floats, copies: Floats) -> Floats:
    """Rank correlation. It is zero where either side is constant, since that orders nothing."""
    size = copies.sum(axis=1, keepdims=True)
    x, y = (
        above + (tied - size) / 2 for above, tied in (_order(score, copies), _order(truth, copies))
    )
    spread = np.sqrt((copies * x * x).sum(axis=1) * (copies * y * y).sum(axis=1))
    return np.asarray((copies * x * y).sum(axis=1) / np.where(spread > 0, spread, 1))


def top_overlap(score: Floats, truth: Floats, copies: Floats, k: int) -> Floats:
    """The share of the `k` highest scored that are among the true top `k`; ties break at random."""
    picked, best = (
        np.clip((k - above) / np.maximum(tied, 1), 0, 1)
        for above, tied in (_order(score, copies), _order(truth, copies))
    )
    return np.asarray((copies * picked * best).sum(axis=1) / k)


def _order(values: Floats, copies: Floats) -> tuple[Floats, Floats]:
    """For each item, the copies with a higher value, and those with the same value."""
    order = np.argsort(-values, kind="stable")
    _, starts, group = np.unique(-values[order], return_index=True, return_inverse=True)
    tied = np.add.reduceat(copies[:, order], starts, axis=1)
    group_of_item = group[np.argsort(order)]
    return (tied.cumsum(axis=1) - tied)[:, group_of_item], tied[:, group_of_item]
