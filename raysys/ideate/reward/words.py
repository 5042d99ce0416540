"""The reward model's word features: one weight for each word and word pair of the field."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.linear_model import Ridge
from sklearn.preprocessing import normalize

from raysys.ideate.data.pairs import goals_and_ideas
from raysys.stats import Floats, Indices, Vectors, inverse_frequency

WORDS = "words.safetensors"
_PENALTY = 2.0
_GAIN_A_YEAR = 0.04  # in rank score: papers worded like later ones are cited more
_HASHER = HashingVectorizer(
    token_pattern=r"\w+",
    ngram_range=(1, 2),
    n_features=2**22,
    binary=True,
    norm=None,
    alternate_sign=False,
    dtype=np.float32,
)


@dataclass(frozen=True)
class WordWeights:
    terms: Indices
    """The hashes of the terms that two or more training pairs have."""
    idf: Vectors
    weights: Vectors

    @classmethod
    def fit(cls, pairs: pa.Table) -> Self:
        """Fits a ridge regression of the rank score. It is cheap, so it reads every pair."""
        marked = _marked(*goals_and_ideas(pairs))
        uses = np.bincount(marked.indices)
        terms = np.flatnonzero(uses >= min(2, uses.max(initial=1)))
        idf = inverse_frequency(uses[terms], len(pairs)).astype(np.float32)
        years = pairs["year"].to_numpy()
        target = pairs["rank_score"].to_numpy() + _GAIN_A_YEAR * (years - years.max())
        ridge = Ridge(_PENALTY, solver="sparse_cg", tol=1e-3)
        ridge.fit(_tfidf(marked, terms, idf), target, pairs["weight"].to_numpy())
        return cls(terms, idf, ridge.coef_.astype(np.float32))

    def scores(self, goals: Sequence[str], ideas: Sequence[str]) -> Floats:
        return np.asarray(_tfidf(_marked(goals, ideas), self.terms, self.idf) @ self.weights)


def _marked(goals: Sequence[str], ideas: Sequence[str]) -> sparse.csr_matrix:
    """A term counts once, so an idea gains nothing by repeating itself or its goal."""
    return _HASHER.transform(goals).maximum(_HASHER.transform(ideas))


def _tfidf(marked: sparse.csr_matrix, terms: Indices, idf: Vectors) -> sparse.csr_matrix:
    return normalize(marked[:, terms] @ sparse.diags(idf))
