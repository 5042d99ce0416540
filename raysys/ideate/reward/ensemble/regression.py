"""Standing from a pair's words (ridge), its vectors (kernel ridge) and how recent its wording is.

Member k is fitted without fold k, so that every pair has a prediction that has not seen it. Those
predictions set the weights of the three parts.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from raysys.ideate.data.spare import TrainingPairs
from raysys.ideate.reward.ensemble.inputs import Embeddings, Words
from raysys.stats import Floats, Indices, Vectors

_WORD_PENALTY, _KERNEL_PENALTY = 2.0, 0.3
_LANDMARKS = 2000


@dataclass(frozen=True)
class Regression:
    """The weights have a column for each member."""

    idf: Vectors
    term_weights: Vectors
    landmarks: Vectors
    landmark_weights: Vectors

    @classmethod
    def fit(cls, words: Words, embedded: Embeddings, pairs: TrainingPairs, folds: Indices) -> Self:
        """`embedded` may be of the first pairs only."""
        used = np.bincount(words.terms.indices, minlength=words.terms.shape[1])
        idf = ((1 + np.log((1 + len(folds)) / (1 + used))) * (used > 1)).astype(np.float32)
        x, points = _tfidf(words.terms, idf), _points(embedded.goals, embedded.ideas)
        by_words, by_year = (
            _ridge(x, target, pairs.weights, folds)
            for target in (pairs.standing, pairs.years * 1.0)
        )

        first = slice(len(points))
        landmarks = points[np.random.default_rng(0).permutation(len(points))[:_LANDMARKS]]
        kernel, known = _kernel(points, landmarks), (pairs.standing[first], pairs.weights[first])
        by_vectors = _kernel_ridge(kernel, landmarks, *known, folds[first])

        parts = np.stack([x[first] @ by_words, x[first] @ by_year, kernel @ by_vectors], axis=2)
        unseen = (parts - parts.mean(axis=0))[np.arange(len(points)), folds[first]]
        shares = _shares(unseen, *known, pairs.years[first])
        return cls(
            idf, shares[0] * by_words + shares[1] * by_year, landmarks, shares[2] * by_vectors
        )

    def of_terms(self, terms: sparse.csr_matrix) -> Floats:
        return np.asarray(_tfidf(terms, self.idf) @ self.term_weights)

    def of_vectors(self, goals: Vectors, ideas: Vectors) -> Floats:
        return np.asarray(_kernel(_points(goals, ideas), self.landmarks) @ self.landmark_weights)

    def pairs(self, words: Words, embedded: Embeddings) -> Floats:
        """Each member's score of each pair."""
        return self.of_terms(words.terms) + self.of_vectors(embedded.goals, embedded.ideas)

    def goals(self, words: Words, embedded: Embeddings) -> Floats:
        """The same, as if each idea only repeated its goal."""
        return self.of_terms(words.goal_terms) + self.of_vectors(embedded.goals, embedded.goals)


def _tfidf(terms: sparse.csr_matrix, idf: Vectors) -> sparse.csr_matrix:
    """A term counts once, however often it is used."""
    weighted = terms @ sparse.diags(idf)
    norms = np.sqrt(np.asarray(weighted.power(2).sum(axis=1)).ravel())
    return sparse.diags(1 / np.maximum(norms, 1)) @ weighted


def _points(goals: Vectors, ideas: Vectors) -> Vectors:
    return np.hstack([goals, ideas]) / np.float32(np.sqrt(2))


def _kernel(points: Vectors, landmarks: Vectors) -> Vectors:
    return np.asarray(np.exp(2 * (points @ landmarks.T - 1)))


def _ridge(x: sparse.csr_matrix, target: Floats, weights: Floats, folds: Indices) -> Vectors:
    from sklearn.linear_model import Ridge

    ridge, centred = Ridge(_WORD_PENALTY, solver="sparse_cg", tol=5e-3), target - target[0]
    fitted = [ridge.fit(x, centred, weights * (folds != k)).coef_ for k in np.unique(folds)]
    return np.stack(fitted, axis=1, dtype=np.float32)


def _kernel_ridge(
    kernel: Vectors, landmarks: Vectors, target: Floats, weights: Floats, folds: Indices
) -> Vectors:
    """By Nystrom's method. Each fold's share of the normal equations is computed once."""
    root, grams, moments = np.sqrt(weights), [], []
    for rows in (folds == k for k in np.unique(folds)):
        weighted = kernel[rows] * root[rows, None]
        grams.append(weighted.T @ weighted)
        moments.append(weighted.T @ (target * root)[rows])
    prior = _KERNEL_PENALTY * _kernel(landmarks, landmarks) + 1e-3 * np.eye(len(landmarks))
    gram, moment = sum(grams) + prior, sum(moments)
    solved = [np.linalg.solve(gram - g, moment - m) for g, m in zip(grams, moments, strict=True)]
    return np.stack(solved, axis=1, dtype=np.float32)


def _shares(parts: Floats, standing: Floats, weights: Floats, years: Indices) -> Vectors:
    """The parts' weights, none negative, that best order the pairs within each year."""
    from scipy.optimize import nnls

    within, root = parts.copy(), np.sqrt(weights)
    for rows in (years == year for year in np.unique(years)):
        within[rows] -= parts[rows].mean(axis=0)
    return np.asarray(nnls(within * root[:, None], standing * root)[0], np.float32)
