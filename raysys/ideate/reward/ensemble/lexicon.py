"""A field's words and word pairs: how common each is, and so how expected a text's wording is."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from raysys.stats import Floats, Indices

END, UNKNOWN = 0, 1
_DISCOUNT = 0.75


@dataclass(frozen=True)
class Tokens:
    """The words and marks of many texts, in one run. Each text closes with `END`."""

    words: Indices
    owner: Indices
    """The text that each is in."""
    pairs: Indices
    """The number of the pair that each makes with the one before it, or -1 if that is unknown."""


@dataclass(frozen=True)
class Lexicon:
    words: pa.Array
    word_uses: Floats
    pairs: Indices
    """Sorted. A pair is its first word's number times the number of words, plus its second's."""
    pair_uses: Floats

    def tokens(self, texts: pa.Array) -> Tokens:
        words, owner = _numbered(_split(texts), self.words)
        keys = _keys(words, len(self.words))
        places = self.pairs.searchsorted(keys)
        return Tokens(words, owner, np.where(np.append(self.pairs, -1)[places] == keys, places, -1))

    def terms(self, tokens: Tokens, rows: Indices, count: int) -> sparse.csr_matrix:
        """Marks the known words and pairs in each of `count` rows. `rows` gives each text's."""
        columns = np.concatenate([tokens.words, tokens.pairs + len(self.words)])
        known = np.concatenate([tokens.words > UNKNOWN, tokens.pairs >= 0])
        cells = (np.tile(rows[tokens.owner], 2)[known], columns[known])
        shape = (count, len(self.words) + len(self.pairs))
        return sparse.csr_matrix((np.ones(known.sum(), bool), cells), shape).astype(np.float32)

    def rarity(self, tokens: Tokens) -> Floats:
        """Minus the log of each word's probability. An unknown word is as rare as one seen once."""
        uses = np.where(tokens.words == UNKNOWN, 1, self.word_uses[tokens.words])
        return np.asarray(np.log(self.word_uses.sum() / uses))

    def fluency(self, tokens: Tokens) -> Floats:
        """The log of how much likelier each word is for following the one before it.

        That is the pointwise mutual information of a bigram model with absolute discounting.
        """
        before, share = np.roll(tokens.words, 1), self.word_uses / self.word_uses.sum()
        seen = np.append(self.pair_uses - _DISCOUNT, 0)[tokens.pairs] / self.word_uses[before]
        return np.asarray(np.log(seen / share[tokens.words] + self._backoff[before]))

    @cached_property
    def _backoff(self) -> Floats:
        firsts = self.pairs // len(self.words)
        return 1 - np.bincount(firsts, self.pair_uses - _DISCOUNT, len(self.words)) / self.word_uses


def _split(texts: pa.Array) -> pa.Array:
    lower = pc.utf8_lower(texts.cast(pa.large_string()))
    spaced = pc.replace_substring_regex(lower, r"([^\pL\pN\s])", r" \1 ")
    return pc.utf8_split_whitespace(pc.utf8_trim_whitespace(spaced))


def _numbered(split: pa.Array, words: pa.Array) -> tuple[Indices, Indices]:
    lengths = pc.list_value_length(split).to_numpy()
    numbers = pc.index_in(split.flatten(), words).fill_null(UNKNOWN).to_numpy()
    owner = np.repeat(np.arange(len(split), dtype=np.int32), lengths + 1)
    return np.insert(numbers, lengths.cumsum(), END), owner


def _keys(words: Indices, size: int) -> Indices:
    return np.roll(words, 1).astype(np.int64) * size + words
