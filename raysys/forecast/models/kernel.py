"""Kernel ridge regression of cohort-relative impact on text vectors and TF-IDF.

The RBF kernel is replaced by Nystrom features and the system is solved iteratively, so memory is
linear in the number of papers.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, lsqr

from raysys.config.forecasting import KernelSettings
from raysys.config.settings import Settings
from raysys.forecast.data.field import History, Papers
from raysys.forecast.data.impact import maturity, normal_score, recency
from raysys.forecast.models.terms import (
    ALL_WORDS,
    LETTERS,
    WORDS,
    count_terms,
    learn_terms,
    named_terms,
    tfidf,
)
from raysys.stats import Floats, Indices, Vectors
from raysys.workspace.folder import Tensors

TOPIC, WORDING, NOVELTY, REFERENCES = "topic and its trend", "wording", "novelty", "references"
"""The parts of a score."""

_DRIFT_HALF_LIFE_YEARS = 1.0
_TOLERANCE = 1e-4
_BLOCK = 1024


class Design:
    """A history's features, built once, from which the model of any earlier date is solved."""

    def __init__(self, history: History, options: KernelSettings, seed: int) -> None:
        self._options = options
        trust = recency(history.days, options.half_life_years)
        drawn = weighted_order(trust * maturity(history.days, history.counted_on), seed)
        self._rows = rows = np.sort(drawn[: options.max_papers])
        self._days, self._counted_on = history.days[rows], history.counted_on
        self.target = normal_score(history.standing())

        landmarks = history.vectors[drawn[: options.landmarks]]
        precise = landmarks.astype(np.float64)
        self._whitening = _inverse_root(rbf(precise, precise, options.gamma))
        single = self._whitening.astype(np.float32)
        self._dense = rbf_times(history.vectors[rows], landmarks, options.gamma, single)
        self._shared: Tensors = {"landmarks": landmarks, "gamma": np.array(options.gamma)}

        blocks = []
        self._scales = np.sqrt([options.text_weight, options.title_weight], dtype=np.float32)
        kinds = (("", history.texts, WORDS), ("title_", history.titles, LETTERS))
        for (prefix, texts, kind), scale in zip(kinds, self._scales, strict=True):
            counts = count_terms(texts.take(rows), kind)
            terms, idf = learn_terms(counts)
            self._shared |= {f"{prefix}terms": terms, f"{prefix}idf": idf}
            blocks.append(tfidf(counts, terms, idf))
            blocks[-1].data *= scale
            del counts
        self._words = sparse.hstack(blocks, "csr")

    def model(self, papers: int) -> Tensors:
        """The model that is learnt from the labels of the history's first `papers` alone."""
        count, options = max(int(self._rows.searchsorted(papers)), 1), self._options
        days, target = self._days[:count], self.target[self._rows[:count]]
        weight = recency(days, options.half_life_years) * maturity(days, self._counted_on)
        weight /= weight.mean()
        mean = np.average(target, weights=weight)
        solution = _ridge(
            self._dense[:count], self._first(count), target - mean, weight, days, options
        )
        ends = np.cumsum([self._dense.shape[1], len(self._shared["terms"])])
        smooth, words, letters = np.split(solution, ends)
        return self._shared | {
            "landmark_weights": self._whitening @ smooth,
            "term_weights": (self._scales[0] * words).astype(np.float32),
            "title_weights": (self._scales[1] * letters).astype(np.float32),
            "intercept": np.array(mean),
        }

    def texts_with(self, papers: int) -> Indices:
        """How many of the history's first `papers` have each term."""
        terms = len(self._shared["terms"])
        words = self._first(int(self._rows.searchsorted(papers)))
        return np.bincount(words.indices, minlength=terms)[:terms]

    def _first(self, count: int) -> sparse.csr_matrix:
        """Rows of the sparse features, without a copy."""
        words, end = self._words, self._words.indptr[count]
        parts = (words.data[:end], words.indices[:end], words.indptr[: count + 1])
        return sparse.csr_matrix(parts, (count, words.shape[1]))


def fit(history: History, settings: Settings, seed: int) -> Tensors:
    return Design(history, settings.kernel, seed).model(len(history.days))


def predict(model: Tensors, papers: Papers) -> Floats:
    has_titles = "title_terms" in model  # the first revision has none, and counts stop words
    counts = count_terms(papers.texts, WORDS if has_titles else ALL_WORDS)
    scores = _by_vector(model, papers.vectors)
    scores += tfidf(counts, model["terms"], model["idf"]) @ model["term_weights"]
    if has_titles:
        counts = count_terms(papers.titles, LETTERS)
        scores += tfidf(counts, model["title_terms"], model["title_idf"]) @ model["title_weights"]
    return np.asarray(scores + model["intercept"])


def parts(model: Tensors, papers: Papers) -> dict[str, Floats]:
    """What adds up to each score. The topic's part is measured from that of the landmarks."""
    topic = _by_vector(model, papers.vectors) - _by_vector(model, model["landmarks"]).mean()
    return {TOPIC: topic, WORDING: predict(model, papers) - topic}


def term_effects(model: Tensors, papers: Papers) -> dict[str, float]:
    """What each term of the first paper adds to its score."""
    kind = WORDS if "title_terms" in model else ALL_WORDS
    names = named_terms(papers.texts[0].as_py(), kind)
    row = tfidf(count_terms(papers.texts[:1], kind), model["terms"], model["idf"])
    effects = row.data * model["term_weights"][row.indices]
    return {names[t]: float(e) for t, e in zip(model["terms"][row.indices], effects, strict=True)}


def _by_vector(model: Tensors, vectors: Vectors) -> Floats:
    return rbf_times(vectors, model["landmarks"], float(model["gamma"]), model["landmark_weights"])


def weighted_order(weight: Floats, seed: int) -> Indices:
    """An order whose every prefix is a weighted sample without replacement."""
    noise = np.random.default_rng(seed).gumbel(size=len(weight))
    return np.argsort(-np.log(np.maximum(weight, 1e-300)) - noise)


def _inverse_root(matrix: Floats) -> Floats:
    values, directions = np.linalg.eigh(matrix)
    usable = values > 1e-4
    return np.asarray(directions[:, usable] / np.sqrt(values[usable]))


def _ridge(
    dense: Floats,
    words: sparse.csr_matrix,
    target: Floats,
    weight: Floats,
    days: Floats,
    options: KernelSettings,
) -> Floats:
    """Weighted ridge on two copies of [dense, words]: one that lasts, and one that fades with age.

    Returns the weights for a new paper, to which both apply in full.
    """
    root, split = np.sqrt(weight), dense.shape[1]
    shares = np.sqrt([1 - options.drift, options.drift])
    gates = shares[:, None] * np.stack([root, root * recency(days, _DRIFT_HALF_LIFE_YEARS)])

    def forward(x: Floats) -> Floats:
        copies = x.astype(np.float32).reshape(2, -1)
        return np.asarray((gates * [dense @ c[:split] + words @ c[split:] for c in copies]).sum(0))

    def backward(residual: Floats) -> Floats:
        scaled = (gates * residual).astype(np.float32)
        return np.concatenate([part.T @ s for s in scaled for part in (dense, words)], dtype=float)

    shape = (len(target), 2 * (split + words.shape[1]))
    design = LinearOperator(shape, forward, backward, dtype=np.float64)
    damping = np.sqrt(options.penalty)
    both = lsqr(design, root * target, damping, _TOLERANCE, _TOLERANCE, iter_lim=options.steps)[0]
    return np.asarray(shares @ both.reshape(2, -1))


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
