"""Scores a pair by its words (ridge) and by its vectors (kernel ridge)."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from raysys.stats import Floats, Vectors


@dataclass(frozen=True)
class Regression:
    """The weights, and so the scores, have a column for each member."""

    idf: Vectors
    term_weights: Vectors
    landmarks: Vectors
    landmark_weights: Vectors

    def scores(self, terms: sparse.csr_matrix, goals: Vectors, ideas: Vectors) -> Floats:
        by_words = tfidf(terms, self.idf) @ self.term_weights
        return np.asarray(by_words + self.by_vectors(goals, ideas))

    def by_vectors(self, goals: Vectors, ideas: Vectors) -> Floats:
        return np.asarray(kernel(points(goals, ideas), self.landmarks) @ self.landmark_weights)


def tfidf(terms: sparse.csr_matrix, idf: Vectors) -> sparse.csr_matrix:
    """A term counts once, however often it is used."""
    weighted = terms @ sparse.diags(idf)
    norms = np.sqrt(np.asarray(weighted.power(2).sum(axis=1)).ravel())
    return sparse.diags(1 / np.maximum(norms, 1)) @ weighted


def points(goals: Vectors, ideas: Vectors) -> Vectors:
    return np.hstack([goals, ideas]) / np.float32(np.sqrt(2))


def kernel(rows: Vectors, landmarks: Vectors) -> Vectors:
    return np.asarray(np.exp(2 * (rows @ landmarks.T - 1)))
