"""Topics: KMeans on the text vectors, each named by the terms that set it apart."""

from collections.abc import Sequence

import numpy as np

from raysys.stats import Floats, Indices, Vectors

SAMPLE = 20_000
_TERMS = 3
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


def name_topics(texts: Sequence[str], topic: Indices, count: int) -> list[str]:
    """Ranks terms by how common they are in a topic, times how much commoner than overall."""
    from sklearn.feature_extraction.text import CountVectorizer

    counter = CountVectorizer(binary=True, stop_words="english", token_pattern=r"\b\w[\w-]*\w\b")
    if not any(map(counter.build_analyzer(), texts)):
        return [f"topic {number + 1}" for number in range(count)]
    has_term = counter.fit_transform(texts)
    terms, overall = counter.get_feature_names_out(), np.asarray(has_term.mean(axis=0)).ravel()
    names = []
    for number in range(count):
        members = topic == number
        share = np.asarray(has_term[members].sum(axis=0)).ravel() / max(members.sum(), 1)
        merit = share * np.log((share + 0.01) / (overall + 0.01))
        by_stem: dict[str, str] = {}
        for term in terms[np.argsort(-merit, kind="stable")[: 4 * _TERMS]]:
            by_stem.setdefault(term.removesuffix("s")[:6], term)
        names.append(", ".join(list(by_stem.values())[:_TERMS]))
    return names


def sample_rows(size: int, seed: int, most: int = SAMPLE) -> Indices:
    return np.sort(np.random.default_rng(seed).permutation(size)[:most])
