"""Kernel ridge regression of cohort-relative impact on text vectors and TF-IDF.

The RBF kernel is replaced by Nystrom features and the system is solved iteratively, so memory is
linear in the number of papers.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg.lapack import dtrtri

from raysys.config.forecasting import KernelSettings
from raysys.config.settings import Settings
from raysys.forecast.data.field import History, Papers
from raysys.forecast.data.impact import DAYS_A_YEAR, maturity, normal_score, recency
from raysys.forecast.models.terms import (
    ALL_WORDS,
    LETTERS,
    WORDS,
    count_terms,
    learn_terms,
    tfidf,
)
from raysys.stats import Floats, Indices, Vectors
from raysys.workspace.folder import Tensors

_DRIFT_HALF_LIFE_YEARS = 1.0
_TOLERANCE, _JITTER = 5e-3, 1e-4
_BLOCK = 1024


class Target(NamedTuple):
    """What a regression learns: a label for each paper of the history, and how far to trust it."""

    labels: Floats
    trust: Floats
    half_life_years: float
    drift: float = 0.0


def standing(history: History, options: KernelSettings) -> Target:
    """A paper's impact beside that of its cohort."""
    trust = maturity(history.days, history.counted_on)
    return Target(normal_score(history.standing()), trust, options.half_life_years, options.drift)


def newness(history: History, options: KernelSettings) -> Target:
    """A paper's date, in years. It needs no citations."""
    years = (history.days - history.days.max()) / DAYS_A_YEAR
    return Target(years, np.ones(len(years)), options.half_life_years)


class Design:
    """A history's features, built once, from which the model of any earlier date is solved."""

    def __init__(self, history: History, options: KernelSettings, seed: int) -> None:
        self._options = options
        trust = recency(history.days, options.half_life_years)
        drawn = weighted_order(trust * maturity(history.days, history.counted_on), seed)
        self._rows = rows = np.sort(drawn[: options.max_papers])
        self._days = history.days[rows]

        blocks, store, chosen = [], history.store, history.rows[rows]
        self.shared: Tensors = {"gamma": np.array(options.gamma)}
        self._scales = np.sqrt([options.text_weight, options.title_weight], dtype=np.float32)
        kinds = (("", store.texts, WORDS), ("title_", store.titles, LETTERS))
        for (prefix, texts, kind), scale in zip(kinds, self._scales, strict=True):
            counts = count_terms(texts.take(chosen), kind)
            terms, idf = learn_terms(counts)
            self.shared |= {f"{prefix}terms": terms, f"{prefix}idf": idf}
            blocks.append(tfidf(counts, terms, idf))
            blocks[-1].data *= scale
            del counts
        self._words = sparse.hstack(blocks, "csr")
        del blocks

        self.shared["landmarks"] = landmarks = history.vectors_of(drawn[: options.landmarks])
        precise = landmarks.astype(np.float64)
        self._whitening = _inverse_root(rbf(precise, precise, options.gamma))
        single = self._whitening.astype(np.float32)
        self._dense = rbf_times(history.vectors_of(rows), landmarks, options.gamma, single)

    def models(self, sizes: Sequence[int], target: Target) -> list[Tensors]:
        """For each size, the weights that are learnt from the labels of that many papers alone."""
        labels, trust = target.labels[self._rows], target.trust[self._rows]
        shares = np.sqrt(
            [1 - target.drift, target.drift] if target.drift else [1], dtype=np.float32
        )
        targets = np.zeros((len(labels), len(sizes)))
        gates, means = np.zeros((len(labels), len(shares), len(sizes)), np.float32), []
        for n, papers in enumerate(sizes):
            count = max(int(self._rows.searchsorted(papers)), 1)
            days = self._days[:count]
            weight = recency(days, target.half_life_years) * trust[:count]
            root = np.sqrt(weight / weight.mean())
            means.append(np.average(labels[:count], weights=weight))
            targets[:count, n] = root * (labels[:count] - means[-1])
            copies = root, root * recency(days, _DRIFT_HALF_LIFE_YEARS)
            gates[:count, :, n] = np.stack(copies[: len(shares)], axis=1)
        smooth, by_term = _ridge(self._dense, self._words, targets, gates, shares, self._options)
        words, letters = np.split(by_term, [len(self.shared["terms"])])
        return [
            {
                "landmark_weights": self._whitening @ smooth[:, n],
                "term_weights": self._scales[0] * words[:, n],
                "title_weights": self._scales[1] * letters[:, n],
                "intercept": np.array(mean),
            }
            for n, mean in enumerate(means)
        ]

    def texts_with(self, papers: int) -> Indices:
        """How many of the history's first `papers` have each term."""
        terms = len(self.shared["terms"])
        end = self._words.indptr[self._rows.searchsorted(papers)]
        return np.bincount(self._words.indices[:end], minlength=terms)[:terms]


@dataclass(frozen=True)
class Regression:
    """The forecaster that learns one target."""

    target: Callable[[History, KernelSettings], Target]

    def fit(self, history: History, settings: Settings, seed: int) -> Tensors:
        design = Design(history, settings.kernel, seed)
        target = self.target(history, settings.kernel)
        return design.shared | design.models([len(history.days)], target)[0]

    def predict(self, model: Tensors, papers: Papers) -> Floats:
        return predict(model, papers)


KERNEL, RECENCY = Regression(standing), Regression(newness)


def predict(model: Tensors, papers: Papers) -> Floats:
    """A score for each paper; or a row of them, if the weights have a column for each target."""
    has_titles = "title_terms" in model  # the first revision has none, and counts stop words
    counts = count_terms(papers.texts, WORDS if has_titles else ALL_WORDS)
    scores = _by_vector(model, papers.vectors)
    scores += tfidf(counts, model["terms"], model["idf"]) @ model["term_weights"]
    if has_titles:
        counts = count_terms(papers.titles, LETTERS)
        scores += tfidf(counts, model["title_terms"], model["title_idf"]) @ model["title_weights"]
    return np.asarray(scores + model["intercept"])


def _by_vector(model: Tensors, vectors: Vectors) -> Floats:
    return rbf_times(vectors, model["landmarks"], float(model["gamma"]), model["landmark_weights"])


def weighted_order(weight: Floats, seed: int) -> Indices:
    """An order whose every prefix is a weighted sample without replacement."""
    noise = np.random.default_rng(seed).gumbel(size=len(weight))
    return np.argsort(-np.log(np.maximum(weight, 1e-300)) - noise)


def _inverse_root(matrix: Floats) -> Floats:
    """A matrix W for which W @ W.T is the inverse."""
    lower = np.linalg.cholesky(matrix + _JITTER * np.eye(len(matrix)))
    return np.asarray(dtrtri(lower, lower=True)[0].T)


def _ridge(
    dense: Floats,
    words: sparse.csr_matrix,
    targets: Floats,
    gates: Floats,
    shares: Floats,
    options: KernelSettings,
) -> tuple[Floats, Floats]:
    """Weighted ridge on copies of [dense, words]: one that lasts, and perhaps one that fades.

    Each column of `targets` is a problem, with a gate for each paper and copy. They are solved
    together, by conjugate gradients in the dual, so each pass over the features serves them all.
    Returns the dense and the sparse weights for a new paper, to which all copies apply in full.
    """
    shares = shares[:, None]
    gates = gates * shares

    def primal(dual: Floats) -> tuple[Floats, Floats]:
        gated = (gates * dual.astype(np.float32)[:, None]).reshape(len(dual), -1)
        return (gated.T @ dense).T, words.T @ gated

    dual, residual, direction = np.zeros_like(targets), targets.copy(), targets.copy()
    size = (residual**2).sum(axis=0)
    enough = _TOLERANCE**2 * size
    for _ in range(options.steps):
        if not (unsolved := size > enough).any():
            break
        smooth, by_term = primal(direction)
        fitted = (dense @ smooth + words @ by_term).reshape(gates.shape)
        image = (gates * fitted).sum(axis=1) + options.penalty * direction
        step = unsolved * size / np.where(unsolved, (direction * image).sum(axis=0), 1)
        dual += step * direction
        residual -= step * image
        size, before = (residual**2).sum(axis=0), np.where(unsolved, size, np.inf)
        direction = residual + size / before * direction
    smooth, by_term = (
        (shares * own.reshape(len(own), *gates.shape[1:])).sum(axis=1) for own in primal(dual)
    )
    return smooth, by_term


def rbf(left: Floats, right: Floats, gamma: float) -> Floats:
    exponent = left @ (2 * gamma * right.T)
    exponent -= gamma * (left**2).sum(axis=1)[:, None]
    exponent -= gamma * (right**2).sum(axis=1)
    return np.asarray(np.exp(exponent, out=exponent))


def rbf_times(vectors: Vectors, centres: Floats, gamma: float, weights: Floats) -> Floats:
    """rbf(vectors, centres) @ weights, at the precision of `weights`, without the whole kernel."""
    centres = centres.astype(weights.dtype)
    product = np.empty((len(vectors), *weights.shape[1:]), weights.dtype)
    for start in range(0, len(vectors), _BLOCK):
        block = vectors[start : start + _BLOCK].astype(weights.dtype)
        product[start : start + _BLOCK] = rbf(block, centres, gamma) @ weights
    return product
