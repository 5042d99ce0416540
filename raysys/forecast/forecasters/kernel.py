"""Kernel ridge regression of cohort-relative impact on text vectors and TF-IDF.

The RBF kernel is replaced by Nystrom features and the system is solved iteratively, so memory is
linear in the number of papers. Terms are hashed, so there is no vocabulary to hold.
"""

import numpy as np
import pyarrow as pa
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, lsqr

from raysys.config.settings import Settings
from raysys.forecast.field import History, Papers
from raysys.forecast.forecasters.rbf import rbf, rbf_times
from raysys.forecast.impact import DAYS_A_YEAR, Floats, Indices, maturity, normal_score
from raysys.workspace.folder import Tensors

_HASHES = 2**22
_BLOCK = 4096


def fit(history: History, settings: Settings, seed: int) -> Tensors:
    options = settings.kernel
    age = (history.days.max() - history.days) / DAYS_A_YEAR
    trust = 0.5 ** (age / options.half_life_years) * maturity(history.days, history.counted_on)
    drawn = _draw(trust, seed)
    rows = np.sort(drawn[: options.max_papers])
    landmarks = history.vectors[drawn[: options.landmarks]]

    precise = landmarks.astype(np.float64)
    whitening = _inverse_root(rbf(precise, precise, options.gamma))
    dense = rbf_times(history.vectors[rows], landmarks, options.gamma, whitening.astype(np.float32))

    counts = _term_counts(history.texts.take(rows))
    papers_with = np.bincount(counts.indices, minlength=_HASHES)
    terms = np.flatnonzero(papers_with >= 2)
    idf = (1 + np.log((1 + len(rows)) / (1 + papers_with[terms]))).astype(np.float32)
    scale = np.float32(np.sqrt(options.text_weight))
    words = _tfidf(counts, terms, idf)
    words.data *= scale
    del counts

    target = normal_score(history.standing())[rows]
    weight = trust[rows] / trust[rows].mean()
    mean = np.average(target, weights=weight)
    solution = _ridge(dense, words, target - mean, weight, options.penalty, options.steps)
    return {
        "landmarks": landmarks,
        "landmark_weights": whitening @ solution[: dense.shape[1]],
        "gamma": np.array(options.gamma),
        "terms": terms.astype(np.int32),
        "idf": idf,
        "term_weights": (scale * solution[dense.shape[1] :]).astype(np.float32),
        "intercept": np.array(mean),
    }


def predict(model: Tensors, papers: Papers) -> Floats:
    words = _tfidf(_term_counts(papers.texts), model["terms"], model["idf"])
    smooth = rbf_times(
        papers.vectors, model["landmarks"], float(model["gamma"]), model["landmark_weights"]
    )
    return np.asarray(smooth + words @ model["term_weights"] + model["intercept"])


def _draw(weight: Floats, seed: int) -> Indices:
    """An order whose every prefix is a weighted sample without replacement."""
    noise = np.random.default_rng(seed).gumbel(size=len(weight))
    return np.argsort(-np.log(np.maximum(weight, 1e-300)) - noise)


def _inverse_root(matrix: Floats) -> Floats:
    values, directions = np.linalg.eigh(matrix)
    usable = values > 1e-4
    return np.asarray(directions[:, usable] / np.sqrt(values[usable]))


def _term_counts(texts: pa.Array) -> sparse.csr_matrix:
    from sklearn.feature_extraction.text import HashingVectorizer

    hasher = HashingVectorizer(
        ngram_range=(1, 2), n_features=_HASHES, alternate_sign=False, norm=None, dtype=np.float32
    )
    starts = range(0, len(texts), _BLOCK)
    return sparse.vstack([hasher.transform(texts[s : s + _BLOCK].to_pylist()) for s in starts])


def _tfidf(counts: sparse.csr_matrix, terms: Indices, idf: Floats) -> sparse.csr_matrix:
    from sklearn.preprocessing import normalize

    words = counts[:, terms]
    words.data = (1 + np.log(words.data)) * idf[words.indices]
    return normalize(words, copy=False) if len(terms) else words


def _ridge(
    dense: Floats,
    words: sparse.csr_matrix,
    target: Floats,
    weight: Floats,
    penalty: float,
    steps: int,
) -> Floats:
    """Minimises sum(weight * ([dense, words] @ x - target)^2) + penalty * |x|^2."""
    root, split = np.sqrt(weight), dense.shape[1]

    def forward(x: Floats) -> Floats:
        x = x.astype(np.float32)
        return np.asarray(root * (dense @ x[:split] + words @ x[split:]))

    def backward(residual: Floats) -> Floats:
        scaled = (root * residual).astype(np.float32)
        return np.concatenate([scaled @ dense, words.T @ scaled], dtype=np.float64)

    shape = (len(target), split + words.shape[1])
    design = LinearOperator(shape, forward, backward, dtype=np.float64)
    return np.asarray(lsqr(design, root * target, np.sqrt(penalty), iter_lim=steps)[0])
