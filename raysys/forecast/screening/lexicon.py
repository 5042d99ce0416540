"""What a field's recent texts say about each term, and about the order of words."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from raysys.forecast.screening.tokens import Stream, Terms, commonest, places
from raysys.stats import Floats, Indices, Vectors, inverse_frequency, unit

_AXES, _MOST_TERMS, _FEWEST_TEXTS, _MOST_TOKENS = 48, 40_000, 3, 100_000
_SHRINKAGE, _PAID_SHARE = 5.0, 0.15


@dataclass(frozen=True)
class Lexicon:
    terms: Indices
    """Sorted hashes. The next four arrays have a place for each."""
    share: Floats
    """Of the texts that have it."""
    idf: Floats
    subject: Vectors
    """How the vectors of the texts that have it differ from the rest, on their main axes."""
    effect: Floats
    """What it adds to a score, by a ridge regression that imitates the forecaster."""
    tokens: Indices
    token_counts: Indices
    bigrams: Indices
    """Sorted hashes of neighbouring tokens, stop words and punctuation too."""
    bigram_counts: Indices

    @classmethod
    def learn(cls, stream: Stream, vectors: Vectors, scores: Floats) -> "Lexicon":
        from sklearn.linear_model import Ridge
        from sklearn.preprocessing import normalize

        hashes, column = np.unique(stream.terms.ids, return_inverse=True)
        has = incidence(stream.text[stream.terms.first], column, (stream.texts, len(hashes)))
        columns, texts_with = commonest(has.indices, _MOST_TERMS, _FEWEST_TEXTS)
        has = sparse.hstack([sparse.csr_matrix((stream.texts, 1)), has[:, columns[1:]]], "csr")
        centred = vectors - vectors.mean(axis=0)
        axes = np.linalg.eigh(centred.T @ centred)[1][:, -_AXES:]
        subject = has.T @ (centred @ axes) / (texts_with[:, None] + _SHRINKAGE)
        idf = inverse_frequency(texts_with, stream.texts)
        imitation = Ridge(1.0, tol=1e-2).fit(normalize(has.multiply(idf)), scores)
        return cls(
            np.append(-1, hashes[columns[1:]]),
            (texts_with + 1) / (stream.texts + 2),
            idf,
            subject.astype(np.float32),
            imitation.coef_ * idf,
            *commonest(stream.hashes, _MOST_TOKENS),
            *commonest(stream.bigrams, _MOST_TOKENS, 2),
        )

    def occurrences(self, stream: Stream) -> tuple[Terms, Terms]:
        """Those of all its terms, and of the best paid. A term's id is its place in `terms`."""
        ids = places(self.terms, stream.terms.ids)
        known = stream.terms._replace(ids=ids).where(ids >= 0)
        least_paid = np.quantile(self.effect, 1 - _PAID_SHARE).clip(0)
        return known, known.where(self.effect[known.ids] > least_paid)

    def counts(self, stream: Stream) -> Indices:
        """How often the field has used each token of the stream."""
        return np.asarray(self.token_counts[places(self.tokens, stream.hashes).clip(0)])

    def affinity(self, stream: Stream, counts: Indices) -> Floats:
        """For each token: the log of how much oftener than by chance it follows the one before."""
        seen = self.bigram_counts[places(self.bigrams, stream.bigrams).clip(0)]
        by_chance = counts[:-1] * counts[1:] / self.token_counts.sum()
        within = stream.sentence[:-1] == stream.sentence[1:]
        return np.append(0, np.log((seen + 0.5) / (by_chance + 0.5)) * within)[: len(counts)]

    @cached_property
    def strength(self) -> Floats:
        """How far each term names a subject."""
        return np.asarray(np.linalg.norm(self.subject, axis=1))

    @cached_property
    def direction(self) -> Vectors:
        return unit(self.subject)

    @cached_property
    def renown(self) -> Floats:
        """The effect of each term, weighed by how far it names a well-known subject."""
        return np.asarray(self.effect * self.strength * self.share**0.25)

    @cached_property
    def ranks(self) -> Indices:
        """Two rows: each term's rank by effect and by renown, with 0 for the highest."""
        return np.argsort(np.argsort([-self.effect, -self.renown]))


def incidence(texts: Indices, terms: Indices, shape: tuple[int, int]) -> sparse.csr_matrix:
    """A one for each text and term that occur together."""
    by_term = sparse.csc_matrix((np.ones(len(texts)), (texts, terms)), shape)  # nearly sorted
    return by_term.sign().tocsr()
