"""The reward model's word features: one weight for each word and word pair of the field."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Self

import numpy as np
import pyarrow as pa
from scipy import sparse
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, HashingVectorizer
from sklearn.linear_model import Ridge
from sklearn.preprocessing import normalize

from raysys.ideate.data.pairs import goals_and_ideas
from raysys.stats import Floats, Indices, Vectors, inverse_frequency

WORDS = "words.safetensors"
_TOKEN = re.compile(r"\w+|[^\w\s]")
_HASHES = 2**22
_FORM_WEIGHT = 0.45
_PENALTY, _FOLDS = 2.4, 5
_GAIN_A_YEAR = 0.04  # in rank score: papers worded like later ones are cited more
_hasher = partial(
    HashingVectorizer,
    n_features=_HASHES,
    binary=True,
    norm=None,
    alternate_sign=False,
    token_pattern=None,
    dtype=np.float32,
)


@dataclass(frozen=True)
class WordWeights:
    terms: Indices
    """The hashes of the terms that two or more training pairs have."""
    idf: Vectors
    weights: Vectors

    @classmethod
    def fit(cls, pairs: pa.Table) -> tuple[Self, Floats]:
        """Fits a ridge regression of the rank score. It is cheap, so it reads every pair.

        Also returns each pair's score by a fit that left it out, for the network to improve on.
        """
        marked = _marked(*goals_and_ideas(pairs))
        uses = np.bincount(marked.indices)
        terms = np.flatnonzero(uses >= min(2, uses.max(initial=1)))
        idf = inverse_frequency(uses[terms], len(pairs)).astype(np.float32)
        rows, years, weights = (
            _tfidf(marked, terms, idf),
            pairs["year"].to_numpy(),
            pairs["weight"].to_numpy(),
        )
        target = pairs["rank_score"].to_numpy() + _GAIN_A_YEAR * (years - years.max())
        folds, ridge = np.arange(len(pairs)) % _FOLDS, Ridge(_PENALTY, solver="sparse_cg", tol=5e-3)
        fits = [ridge.fit(rows, target, weights * (folds != fold)).coef_ for fold in range(_FOLDS)]
        scores = rows @ np.transpose(fits)
        unseen = (scores - scores.mean(axis=0) + scores.mean())[np.arange(len(pairs)), folds]
        return cls(terms, idf, np.mean(fits, axis=0, dtype=np.float32)), unseen

    def scores(self, goals: Sequence[str], ideas: Sequence[str]) -> Floats:
        return np.asarray(_tfidf(_marked(goals, ideas), self.terms, self.idf) @ self.weights)


def _marked(goals: Sequence[str], ideas: Sequence[str]) -> sparse.csr_matrix:
    """The hashes of each pair's words and word pairs, and then those of its runs of word forms.

    A term counts once, so an idea gains nothing by repeating itself or its goal.
    """
    words = _hasher(tokenizer=_TOKEN.findall, ngram_range=(1, 2))
    forms = _hasher(
        tokenizer=lambda text: list(map(_form, _TOKEN.findall(text))),
        ngram_range=(1, 3),
        lowercase=False,
    )
    return sparse.hstack(
        [kind.transform(goals).maximum(kind.transform(ideas)) for kind in (words, forms)], "csr"
    )


@lru_cache(maxsize=2**16)
def _form(word: str) -> str:
    """Keeps what shows how a text is written, and not what it is about."""
    if word.lower() in ENGLISH_STOP_WORDS or not word[0].isalnum():
        return word.lower()
    if word[0].isdigit():
        return "0"
    return "X" * min(sum(map(str.isupper, word)), 2) or f"-{word[-2:]}"


def _tfidf(marked: sparse.csr_matrix, terms: Indices, idf: Vectors) -> sparse.csr_matrix:
    weighted, first_form = marked[:, terms] @ sparse.diags(idf), terms.searchsorted(_HASHES)
    words, forms = weighted[:, :first_form], weighted[:, first_form:]
    return sparse.hstack([normalize(words), _FORM_WEIGHT * normalize(forms)], "csr")
