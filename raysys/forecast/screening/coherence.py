"""Measures of whether a text reads as prose, is about its title, and is in the field's language."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from raysys.forecast.screening.lexicon import WORD, Lexicon, commonest, hashed, places, terms_of
from raysys.stats import Floats, Indices, unit

_TOKEN = re.compile(r"[^\W_]+|[.,;:]")
_COMMON = 1000
_FEWEST_WORDS = 12
_STEM = 5
_FULL_ABSTRACT = 80


@dataclass(frozen=True)
class WordOrder:
    tokens: Indices
    """Hashes of the field's commonest words and punctuation."""
    affinity: Floats
    """For two of them: the log of how much oftener than by chance one follows the other."""

    @classmethod
    def learn(cls, texts: Sequence[str]) -> "WordOrder":
        stream = hashed(_TOKEN.findall(" ".join(texts).lower()))
        tokens = commonest(stream, _COMMON)
        stream, size = places(tokens, stream) + 1, len(tokens) + 1
        seen = np.bincount(stream[:-1] * size + stream[1:], None, size**2).reshape(size, size)
        by_chance = np.outer(seen.sum(axis=1), seen.sum(axis=0)) / max(seen.sum(), 1)
        return cls(tokens, np.log((seen + 1) / (by_chance + 1))[1:, 1:].astype(np.float16))

    def fluency(self, text: str) -> float:
        """The mean affinity of its neighbouring words, which is below zero in a random order."""
        own = places(self.tokens, hashed(_TOKEN.findall(text.lower())))
        known = (own[:-1] >= 0) & (own[1:] >= 0)
        if known.sum() < _FEWEST_WORDS:
            return np.nan
        return float(self.affinity[own[:-1][known], own[1:][known]].mean(dtype=np.float64))

    def familiarity(self, text: str) -> float:
        """The share of its words that are common in the field."""
        own = places(self.tokens, hashed(WORD.findall(text.lower())))
        return float((own >= 0).sum() / max(len(own), 1))


def grammar_share(text: str) -> float:
    """The share of its words that are stop words, which a list of keywords lacks."""
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    words = re.findall(r"[^\W\d_]+", text.lower())
    if len(words) < _FEWEST_WORDS:
        return np.nan
    return sum(word in ENGLISH_STOP_WORDS for word in words) / len(words)


def title_fit(lexicon: Lexicon, title: str, abstract: str) -> float:
    """How much of the title the abstract repeats, rare words above all, and how alike they are.

    A short abstract, of few distinct words, has less room to repeat it and is allowed for.
    """
    words = [term for term in terms_of(title) if " " not in term]
    stems = {word[:_STEM] for word in WORD.findall(abstract.lower())}
    if len(words) < 2 or len(stems) < 2 * _FEWEST_WORDS:
        return np.nan
    if len(lexicon.known(abstract)) < _FEWEST_WORDS:  # nothing tells which of its words matter
        return np.nan
    found = places(lexicon.hashes, hashed(words))
    rarity = np.where(found >= 0, lexicon.idf[found], lexicon.idf.max())
    repeated = np.average([word[:_STEM] in stems for word in words], weights=rarity**2)
    subjects = [lexicon.subject[lexicon.known(t)].sum(axis=0) for t in (title, abstract)]
    alike = np.prod(unit(subjects), axis=0).sum()
    return float(repeated + alike / 4 + max(1 - len(stems) / _FULL_ABSTRACT, 0) / 2)


def languages_of(text: str) -> dict[str, float]:
    """The probability of each language, by its ISO 639 code, likeliest first."""
    return dict(_identifier().rank(text.lower()))


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
