"""KMeans for FAME's spines, and the rule that gives a vector its nearest centroid."""

import numpy as np

from raysys.stats import Floats, Indices, Vectors

SAMPLE = 20_000
_BLOCK = 8192


def find_centroids(
    vectors: Floats, count: int | None, seed: int, among: Indices | None = None
) -> Vectors:
    """The centroids of all the vectors, or of the rows `among`."""
    from sklearn.cluster import KMeans
    from threadpoolctl import threadpool_limits

    rows = np.arange(len(vectors)) if among is None else among
    sample = vectors[rows[sample_rows(len(rows), seed)]].astype(np.float32, copy=False)
    wanted = count or int(np.clip(round(np.sqrt(len(rows) / 30)), 3, 24))
    clusters = min(wanted, len({row.tobytes() for row in sample}))
    with threadpool_limits(1):  # threads would add in a different order on each run
        model = KMeans(clusters, n_init=3, max_iter=100, random_state=seed).fit(sample)
    return np.asarray(model.cluster_centers_, dtype=np.float32)


def assign(vectors: Floats, centroids: Vectors) -> Indices:
    offset = (centroids**2).sum(axis=1) / 2
    blocks = (vectors[start : start + _BLOCK] for start in range(0, len(vectors), _BLOCK))
    return np.concatenate([(block @ centroids.T - offset).argmax(axis=1) for block in blocks])


def sample_rows(size: int, seed: int, most: int = SAMPLE) -> Indices:
    return np.sort(np.random.default_rng(seed).permutation(size)[:most])
