"""What a field's texts say about each term: its subject, how common it is, and what it is paid.

A term is a word or a pair of words, stop words aside. Terms are hashed, so there is no vocabulary
to hold.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from zlib import crc32

import numpy as np
import numpy.typing as npt
from scipy import sparse

from raysys.stats import Floats, Indices, Vectors

WORD = re.compile(r"[^\W_]{2,}")
_AXES, _MOST_TERMS, _FEWEST_TEXTS = 64, 60_000, 3
_SHRINKAGE = 5.0
_REMEMBERED = 2**14


@dataclass(frozen=True)
class Lexicon:
    """Each array has a place for each term."""

    hashes: Indices
    share: Floats
    """Of recent texts that have it."""
    idf: Floats
    subject: Vectors
    """How the vectors of the texts that have it differ from the rest, on their main axes."""
    effect: Floats
    """What it adds to a score, by a ridge regression that imitates the forecaster."""

    @classmethod
    def learn(
        cls, texts: Sequence[Indices], vectors: Vectors, scores: Floats, weight: Floats
    ) -> "Lexicon":
        """`texts` are from `hashed_terms`. `weight` is how far each stands for recent ones."""
        from sklearn.linear_model import Ridge
        from sklearn.preprocessing import normalize

        texts = list(map(np.unique, texts))
        hashes = commonest(np.concatenate(texts), _MOST_TERMS, _FEWEST_TEXTS)
        rows = np.repeat(np.arange(len(texts)), list(map(len, texts)))
        columns = places(hashes, np.concatenate(texts))
        cells = rows[columns >= 0], columns[columns >= 0]
        has = sparse.csr_matrix((np.ones(len(cells[0])), cells), (len(texts), len(hashes)))
        texts_with = has.getnnz(axis=0)
        centred = vectors - vectors.mean(axis=0)
        axes = np.linalg.eigh(centred.T @ centred)[1][:, -_AXES:]
        subject = has.T @ (centred @ axes) / (texts_with[:, None] + _SHRINKAGE)
        idf = 1 + np.log((len(texts) + 1) / (texts_with + 1))
        effect = Ridge(1.0).fit(normalize(has.multiply(idf)), scores, weight).coef_ * idf
        share = (has.T @ weight + weight.mean()) / (weight.sum() + 2 * weight.mean())
        return cls(hashes, share, idf, subject.astype(np.float32), effect)

    def known(self, text: str) -> Indices:
        """The places of the text's distinct known terms."""
        return np.setdiff1d(places(self.hashes, hashed_terms(text)), [-1])


def terms_of(text: str) -> list[str]:
    """Its words, and then each pair of neighbouring words."""
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    words = [word for word in WORD.findall(text.lower()) if word not in ENGLISH_STOP_WORDS]
    return words + list(map(" ".join, pairwise(words)))


@lru_cache(maxsize=_REMEMBERED)  # the audit and its screens read the same texts many times
def hashed_terms(text: str) -> Indices:
    return hashed(terms_of(text))


def hashed(names: Iterable[str]) -> Indices:
    return np.fromiter(map(crc32, [name.encode("utf-8", "replace") for name in names]), np.int64)


def commonest(hashes: Indices, most: int, fewest: int = 1) -> Indices:
    """The sorted hashes that occur oftenest. There is always one, though it may match nothing."""
    distinct, counts = np.unique(hashes, return_counts=True)
    order = np.argsort(-counts, kind="stable")[:most]
    return np.sort(np.append(distinct[order[counts[order] >= fewest]], -1))


def among(terms: Indices, found: Indices) -> npt.NDArray[np.bool_]:
    """`np.isin`, which is slow on arrays this small."""
    return places(np.sort(found), terms) >= 0 if len(found) else np.zeros(len(terms), bool)


def places(known: Indices, hashes: Indices) -> Indices:
    """Where each hash is among the sorted `known`, or -1."""
    found = np.minimum(known.searchsorted(hashes), len(known) - 1)
    return np.where(known[found] == hashes, found, -1)
