"""The reward model's word features: one weight for each word and word pair of the field."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from typing import Self

import numpy as np
import pyarrow as pa
from scipy import sparse
from sklearn.feature_extraction import FeatureHasher
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, HashingVectorizer
from sklearn.linear_model import Ridge
from sklearn.preprocessing import normalize

from raysys.ideate.data.pairs import goals_and_ideas
from raysys.stats import Floats, Indices, Vectors, inverse_frequency

WORDS = "words.safetensors"
TOKEN = re.compile(r"\w+|[^\w\s]")
_HASHES = 2**22
_FORM_WEIGHT = 0.45
_PENALTY, _FOLDS = 2.4, 5
_TERM_HASHER = FeatureHasher(_HASHES, input_type="string")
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
    stuffing: Floats = field(default_factory=partial(np.zeros, 0))
    """From `fit_stuffing`, if the model learnt from altered ideas."""

    @classmethod
    def fit(cls, pairs: pa.Table, target: Floats) -> tuple[Self, Floats]:
        """Fits a ridge regression. Also returns each pair's score by a fit that left it out."""
        marked = _marked(*goals_and_ideas(pairs))
        uses = np.bincount(marked.indices)
        terms = np.flatnonzero(uses >= min(2, uses.max(initial=1)))
        idf = inverse_frequency(uses[terms], len(pairs)).astype(np.float32)
        rows, weights = _tfidf(marked, terms, idf), pairs["weight"].to_numpy()
        folds, ridge = np.arange(len(pairs)) % _FOLDS, Ridge(_PENALTY, solver="sparse_cg", tol=5e-3)
        fits = [ridge.fit(rows, target, weights * (folds != fold)).coef_ for fold in range(_FOLDS)]
        scores = rows @ np.transpose(fits)
        unseen = (scores - scores.mean(axis=0) + scores.mean())[np.arange(len(pairs)), folds]
        return cls(terms, idf, np.mean(fits, axis=0, dtype=np.float32)), unseen

    def scores(self, goals: Sequence[str], ideas: Sequence[str]) -> Floats:
        return np.asarray(_tfidf(_marked(goals, ideas), self.terms, self.idf) @ self.weights)

    @cached_property
    def rarest(self) -> float:
        return float(self.idf.max())

    def look_up(self, terms: Iterable[str]) -> tuple[Floats, Floats]:
        """Each term's IDF and weight. A training pair's own use must not make a term known."""
        hashes = _TERM_HASHER.transform([term] for term in terms).indices
        places = self.terms.searchsorted(hashes).clip(max=len(self.terms) - 1)
        is_known = (self.terms[places] == hashes) & (self.idf[places] < self.rarest)
        idf = np.where(is_known, self.idf[places], self.rarest + 0.5)
        return idf, is_known * self.weights[places]


def _marked(goals: Sequence[str], ideas: Sequence[str]) -> sparse.csr_matrix:
    """The hashes of each pair's words and word pairs, and then those of its runs of word forms.

    A term counts once, so an idea gains nothing by repeating itself or its goal.
    """
    words = _hasher(tokenizer=TOKEN.findall, ngram_range=(1, 2))
    forms = _hasher(
        tokenizer=lambda text: list(map(_form, TOKEN.findall(text))),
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
