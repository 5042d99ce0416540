"""Many texts as one stream of hashed tokens, so that they are measured together."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple
from zlib import crc32

import numpy as np

from raysys.corpus.clean.text import match_key, split_sentences
from raysys.forecast.data.field import Mask, Papers
from raysys.stats import Indices

TOKEN = re.compile(r"[^\W_]+|[.,;:]")
_PAIRING = 1_000_000_007
_REMEMBERED = 2**16

Text = Sequence[str]
"""A title, which may be empty, and then the sentences of its abstract."""


class Terms(NamedTuple):
    """Each occurrence of a main word, or of two that only stop words part, as the forecaster's."""

    hashes: Indices
    first: Indices
    """The place of its first token in the stream."""
    last: Indices


@dataclass(frozen=True)
class Stream:
    """Each of the first four arrays has a place for each token: a word or a punctuation mark."""

    hashes: Indices
    is_main: Mask
    """Whether it is a word, and not a stop word."""
    sentence: Indices
    text: Indices
    text_of_sentence: Indices
    texts: int

    @classmethod
    def of(cls, texts: Sequence[Text]) -> "Stream":
        sentences = [_tokens(sentence) for text in texts for sentence in text]
        hashes, is_main = np.concatenate(sentences, axis=1)
        sentence = np.repeat(np.arange(len(sentences)), [tokens.shape[1] for tokens in sentences])
        owner = np.repeat(np.arange(len(texts)), [len(text) for text in texts])
        return cls(hashes, is_main > 0, sentence, owner[sentence], owner, len(texts))

    @cached_property
    def terms(self) -> Terms:
        words = np.flatnonzero(self.is_main)
        together = self.sentence[words[:-1]] == self.sentence[words[1:]]
        left, right = words[:-1][together], words[1:][together]
        hashes = np.append(self.hashes[words], paired(self.hashes[left], self.hashes[right]))
        return Terms(hashes, np.append(words, left), np.append(words, right))

    @property
    def is_title(self) -> Mask:
        """Of each sentence."""
        return np.asarray(np.diff(self.text_of_sentence, prepend=-1) > 0)


def titles_and_abstracts(papers: Papers) -> list[tuple[str, str]]:
    pairs = zip(papers.titles.to_pylist(), papers.texts.to_pylist(), strict=True)
    return [(title, text.removeprefix(title).lstrip(". ")) for title, text in pairs]


def sentences_of(papers: Papers) -> list[Text]:
    return [_split(title, abstract) for title, abstract in titles_and_abstracts(papers)]


def words_of(texts: Iterable[Text]) -> list[str]:
    """The tokens whose hashes `Stream.of` gives."""
    return [word for text in texts for sentence in text for word in TOKEN.findall(sentence.lower())]


def without_repeats(abstract: str) -> str:
    """The abstract with each of its sentences once."""
    sentences, first = split_sentences(abstract), dict[str, str]()
    for sentence in sentences:
        first.setdefault(match_key(sentence), sentence)
    return abstract if len(first) == len(sentences) else " ".join(first.values())


@lru_cache(maxsize=_REMEMBERED)
def is_main_word(word: str) -> bool:
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    return len(word) > 1 and word not in ENGLISH_STOP_WORDS


def paired(left: Indices, right: Indices) -> Indices:
    return np.asarray((left + 1) * _PAIRING + right)


def places(known: Indices, hashes: Indices) -> Indices:
    """Where each hash is among the sorted `known`, or -1."""
    place = np.minimum(known.searchsorted(hashes), len(known) - 1)
    return np.where(known[place] == hashes, place, -1)


def commonest(hashes: Indices, most: int, fewest: int = 1) -> tuple[Indices, Indices]:
    """The sorted hashes that occur oftenest, and their counts. The first matches nothing."""
    distinct, counts = np.unique(hashes, return_counts=True)
    kept = np.sort(np.argsort(-counts, kind="stable")[:most])
    kept = kept[counts[kept] >= fewest]
    return np.append(-1, distinct[kept]), np.append(0, counts[kept])


@lru_cache(maxsize=_REMEMBERED // 8)
def _split(title: str, abstract: str) -> Text:
    return (title, *split_sentences(abstract))


@lru_cache(maxsize=_REMEMBERED)  # the many fits of one field read the same sentences
def _tokens(sentence: str) -> Indices:
    """Two rows: each token's hash, and whether it is a main word."""
    return np.array(list(map(_token, TOKEN.findall(sentence.lower()))), np.int64).reshape(-1, 2).T


@lru_cache(maxsize=_REMEMBERED)
def _token(word: str) -> tuple[int, bool]:
    return crc32(word.encode("utf-8", "replace")), is_main_word(word)
