"""Comparing two texts word by word, by the vector that the encoder gives each word in its context.

Each word of the query is matched with the closest word of the other text, as in ColBERT's late
interaction. This finds a paper that says the same in other words far more often than one vector
for each text does, but it means encoding the paper again.
"""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from raysys.forecast.embeddings.encoder import TokenEncoder
from raysys.stats import Floats, Indices, Vectors, unit

WORD = re.compile(r"[^\W_]+")
_MOST_PASSES = 3
_FOCUS, _FEWWORDS = 0.3, 3


@dataclass(frozen=True)
class WordVectors:
    words: list[str]
    starts: Indices
    """Where each word is in the text."""
    vectors: Floats
    """In half precision, since those of many papers are remembered."""

    def between(self, start: int, end: int) -> "WordVectors":
        """The words between two places in the text."""
        among = slice(*self.starts.searchsorted([start, end]))
        return WordVectors(self.words[among], self.starts[among], self.vectors[among])


@dataclass(frozen=True)
class Wording:
    """A query's words, to compare one by one with a paper's."""

    encoder: TokenEncoder
    words: WordVectors
    weights: Floats
    """They add up to 1."""

    def agreement(self, other: WordVectors, focus: float = _FOCUS) -> float:
        """How well the other text covers the query, plus `focus` times how well it is covered.

        The second part keeps a text from winning by being long.
        """
        cosines = self._vectors @ other.vectors.astype(np.float32).T
        covered = cosines.max(axis=0).sum() / (len(other.words) + _FEWWORDS)
        return float(cosines.max(axis=1, initial=0) @ self.weights + focus * covered)

    @cached_property
    def _vectors(self) -> Vectors:
        return self.words.vectors.astype(np.float32)


def word_vectors(encoder: TokenEncoder, text: str) -> WordVectors:
    """A text that is too long for the encoder is read in several passes."""
    places, tokens, done = [], [], 0
    for _ in range(_MOST_PASSES):
        spans, vectors = encoder.tokens(text[done:])
        is_text = spans[:, 1] > spans[:, 0]
        places.append(done + spans[is_text, 1] - 1)
        tokens.append(vectors[is_text])
        done += spans.max(initial=0)
        if not WORD.search(text, done):
            break
    words = list(WORD.finditer(text))
    bounds = np.array([word.span() for word in words], np.int64).reshape(-1, 2)
    first, last = np.concatenate(places).searchsorted(bounds).T
    sums = np.concatenate([np.zeros((1, tokens[0].shape[1]), np.float32), *tokens]).cumsum(axis=0)
    read = np.flatnonzero(last > first)
    pooled = unit(sums[last[read]] - sums[first[read]]).astype(np.float16)
    return WordVectors([words[n][0] for n in read], bounds[read, 0], pooled)
