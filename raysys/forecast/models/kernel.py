"""Kernel ridge regression of cohort-relative impact on text vectors and TF-IDF.

The RBF kernel is replaced by Nystrom features. A large history is solved a shard at a time, so the
time is linear in the number of papers, and the memory is that of one shard.
"""

import math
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
from raysys.forecast.models import MOST_IN_A_SHARD
from raysys.forecast.models.ridge import Features, Problems, Ridge
from raysys.forecast.models.terms import ALL_WORDS, LETTERS, WORDS, count_terms, learn_terms, tfidf
from raysys.stats import Floats, Indices, Vectors
from raysys.workspace.folder import Tensors

_DRIFT_HALF_LIFE_YEARS = 1.0
_JITTER = 1e-4
_BLOCK = 1024


class Target(NamedTuple):
    """What a regression learns: a label for each paper of the history, and how far to trust it."""

    labels: Floats
    trust: Floats
    half_life_years: float
    drift: float = 0.0


def impact(history: History, options: KernelSettings) -> Target:
    """A paper's impact beside that of its cohort."""
    trust = maturity(history.days, history.counted_on)
    return Target(
        normal_score(history.percentiles()), trust, options.half_life_years, options.drift
    )


def newness(history: History, options: KernelSettings) -> Target:
    """A paper's date, in years. It needs no citations."""
    years = (history.days - history.days.max()) / DAYS_A_YEAR
    return Target(years, np.ones(len(years)), options.half_life_years)


class Solution(NamedTuple):
    """What is learnt from a history's first papers alone."""

    model: Tensors
    """Its weights have a column for each target."""
    texts_with: Indices
    """How many of those papers have each term."""


def fit(
    history: History,
    options: KernelSettings,
    seed: int,
    sizes: Sequence[int],
    targets: Sequence[Target],
) -> list[Solution]:
    """For each size, the regressions of all the targets on that many of the first papers."""
    trust = recency(history.days, options.half_life_years)
    drawn = weighted_order(trust * maturity(history.days, history.counted_on), seed)
    rows = np.sort(drawn[: options.max_papers])
    basis = _Basis(history, options, history.vectors_of(drawn[: options.landmarks]))
    problems, means = zip(*(_problems(history.days, rows, sizes, t) for t in targets), strict=True)

    shards = math.ceil(len(rows) / MOST_IN_A_SHARD)
    regressions = [
        Ridge(of_target, shards, options.penalty, options.steps) for of_target in problems
    ]
    counts = []
    for shard in range(shards):
        shard_rows = rows[shard::shards]
        features = basis.features(shard_rows)
        for regression in regressions:
            regression.learn(features, shard_rows)
        ends = features.terms.indptr[shard_rows.searchsorted(sizes)]
        columns, width = features.terms.indices, features.terms.shape[1]
        counts.append([np.bincount(columns[:end], minlength=width) for end in ends])
        del features, columns

    # To a new paper, both copies of the features apply in full.
    pairs = zip(targets, regressions, strict=True)
    weights = np.transpose([(_shares(target) * r.weights).sum(axis=1) for target, r in pairs])
    texts_with = np.sum(counts, axis=0)[:, : len(basis.arrays["terms"])]
    return [
        Solution(basis.model(weights[n]) | {"intercept": np.array(means)[:, n]}, texts_with[n])
        for n in range(len(sizes))
    ]


class _Basis:
    """Turns papers into features. It learns its terms from the first papers that it is given."""

    def __init__(self, history: History, options: KernelSettings, landmarks: Vectors) -> None:
        self.arrays: Tensors = {"gamma": np.array(options.gamma), "landmarks": landmarks}
        self._history, self._gamma = history, options.gamma
        self._scales = np.sqrt([options.text_weight, options.title_weight], dtype=np.float32)
        precise = landmarks.astype(np.float64)
        self._whitening = _inverse_root(rbf(precise, precise, options.gamma))

    def features(self, rows: Indices) -> Features:
        store, in_field = self._history.store, self._history.rows[rows]
        words = self._tfidf("", count_terms(store.texts.take(in_field), WORDS))
        letters = self._tfidf("title_", count_terms(store.titles.take(in_field), LETTERS))
        words.data *= self._scales[0]
        letters.data *= self._scales[1]
        terms = sparse.hstack([words, letters], "csr")
        del words, letters
        vectors, whitening = store.vectors_of(in_field), self._whitening.astype(np.float32)
        return Features(rbf_times(vectors, self.arrays["landmarks"], self._gamma, whitening), terms)

    def _tfidf(self, prefix: str, counts: sparse.csr_matrix) -> sparse.csr_matrix:
        terms, idf = f"{prefix}terms", f"{prefix}idf"
        if terms not in self.arrays:
            self.arrays[terms], self.arrays[idf] = learn_terms(counts)
        return tfidf(counts, self.arrays[terms], self.arrays[idf])

    def model(self, weights: Floats) -> Tensors:
        """The arrays from which `predict` gives the features times these weights."""
        bounds = np.cumsum([len(self._whitening), len(self.arrays["terms"])])
        by_landmark, by_word, by_letters = np.split(weights, bounds)
        return self.arrays | {
            "landmark_weights": self._whitening @ by_landmark,
            "term_weights": self._scales[0] * by_word,
            "title_weights": self._scales[1] * by_letters,
        }


def _problems(
    days: Floats, rows: Indices, sizes: Sequence[int], target: Target
) -> tuple[Problems, list[float]]:
    """For each size, the problem of those of `rows` that are below it, and their mean label."""
    shares, means = _shares(target), []
    labels = np.zeros((len(days), len(sizes)))
    gates = np.zeros((len(days), len(shares), len(sizes)), np.float32)
    for problem, size in enumerate(sizes):
        known = rows[: max(int(rows.searchsorted(size)), 1)]
        weight = recency(days[known], target.half_life_years) * target.trust[known]
        root = np.sqrt(weight / weight.mean())
        means.append(float(np.average(target.labels[known], weights=weight)))
        labels[known, problem] = root * (target.labels[known] - means[-1])
        copies = root, root * recency(days[known], _DRIFT_HALF_LIFE_YEARS)
        gates[known, :, problem] = np.stack(copies[: len(shares)], axis=1)
    return Problems(labels, gates * shares), means


def _shares(target: Target) -> Floats:
    """The scale of a copy of the features that lasts, and with drift of another that fades."""
    shares = [1 - target.drift, target.drift] if target.drift else [1]
    return np.sqrt(shares, dtype=np.float32)[:, None]


@dataclass(frozen=True)
class Regression:
    """The forecaster that learns one target."""

    target: Callable[[History, KernelSettings], Target]

    def fit(self, history: History, settings: Settings, seed: int) -> Tensors:
        target = self.target(history, settings.kernel)
        [solution] = fit(history, settings.kernel, seed, [len(history.days)], [target])
        return solution.model

    def predict(self, model: Tensors, papers: Papers) -> Floats:
        return predict(model, papers)[:, 0]


KERNEL, RECENCY = Regression(impact), Regression(newness)


def predict(model: Tensors, papers: Papers) -> Floats:
    """A row for each paper, and a column for each target."""
    kind = ALL_WORDS if model.get("counts_stop_words") else WORDS
    words = tfidf(count_terms(papers.texts, kind), model["terms"], model["idf"])
    letters = tfidf(count_terms(papers.titles, LETTERS), model["title_terms"], model["title_idf"])
    gamma = float(model["gamma"])
    scores = rbf_times(papers.vectors, model["landmarks"], gamma, model["landmark_weights"])
    scores += words @ model["term_weights"]
    scores += letters @ model["title_weights"]
    return np.reshape(scores + model["intercept"], (len(papers.days), -1))


def weighted_order(weight: Floats, seed: int) -> Indices:
    """An order whose every prefix is a weighted sample without replacement."""
    noise = np.random.default_rng(seed).gumbel(size=len(weight))
    return np.argsort(-np.log(np.maximum(weight, 1e-300)) - noise)


def _inverse_root(matrix: Floats) -> Floats:
    """A matrix W for which W @ W.T is the inverse."""
    lower = np.linalg.cholesky(matrix + _JITTER * np.eye(len(matrix)))
    return np.asarray(dtrtri(lower, lower=True)[0].T)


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
