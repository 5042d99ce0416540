"""Many texts as one stream of hashed tokens, so that they are measured together."""

import re
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple
from zlib import crc32

import numpy as np

from raysys.corpus.clean.text import match_key, split_sentences
from raysys.forecast.data.field import Mask, Papers
from raysys.stats import Indices

REMEMBERED = 2**16
"""How many words and sentences are cached, since the many fits of one field read the same ones."""
_TOKEN = re.compile(r"[^\W_]+|[.,;:]")
_PACKED = struct.Struct("=II")
"""A token's hash, and whether it is a main word."""
_PAIRING = 1_000_000_007

Text = Sequence[str]
"""A title, which may be empty, and then the sentences of its abstract."""


class Terms(NamedTuple):
    """Each occurrence of a main word, or of two that only stop words part, as the forecaster's."""

    ids: Indices
    first: Indices
    """The place of its first token in the stream."""
    last: Indices

    def where(self, kept: Mask) -> "Terms":
        return Terms(self.ids[kept], self.first[kept], self.last[kept])


@dataclass(frozen=True)
class Stream:
    """Each of the first four arrays has a place for each token: a word or a punctuation mark."""

    hashes: Indices
    is_main: Mask
    """Whether it is a word, and not a stop word."""
    sentence: Indices
    text: Indices
    text_of_sentence: Indices
    sentences: Sequence[str]
    texts: int

    @classmethod
    def of(cls, texts: Sequence[Text]) -> "Stream":
        sentences = [sentence for text in texts for sentence in text]
        packed = list(map(_packed_sentence, sentences))
        hashes, is_main = np.frombuffer(b"".join(packed), np.uint32).reshape(-1, 2).T
        lengths = [len(tokens) // _PACKED.size for tokens in packed]
        sentence = np.repeat(np.arange(len(sentences)), lengths)
        owner = np.repeat(np.arange(len(texts)), [len(text) for text in texts])
        columns = hashes.astype(np.int64), is_main > 0, sentence, owner[sentence]
        return cls(*columns, owner, sentences, len(texts))

    @cached_property
    def terms(self) -> Terms:
        """Their ids are hashes."""
        words = np.flatnonzero(self.is_main)
        together = self.sentence[words[:-1]] == self.sentence[words[1:]]
        left, right = words[:-1][together], words[1:][together]
        hashes = np.append(self.hashes[words], _paired(self.hashes[left], self.hashes[right]))
        return Terms(hashes, np.append(words, left), np.append(words, right))

    @property
    def bigrams(self) -> Indices:
        """The hash of each token with the next."""
        return _paired(self.hashes[:-1], self.hashes[1:])

    @cached_property
    def is_title(self) -> Mask:
        """Of each sentence."""
        return np.asarray(np.diff(self.text_of_sentence, prepend=-1) > 0)

    def spelling(self, first: int, last: int) -> str:
        """The tokens from `first` to `last`, which are in one sentence."""
        sentence = self.sentence[first]
        start = self.sentence.searchsorted(sentence)
        return " ".join(tokenise(self.sentences[sentence])[first - start : last + 1 - start])


def tokenise(sentence: str) -> list[str]:
    return _TOKEN.findall(sentence.lower())


def titles_and_abstracts(papers: Papers) -> list[tuple[str, str]]:
    pairs = zip(papers.titles.to_pylist(), papers.texts.to_pylist(), strict=True)
    return [(title, text.removeprefix(title).lstrip(". ")) for title, text in pairs]


def sentences_of(papers: Papers) -> list[Text]:
    return [_split(title, abstract) for title, abstract in titles_and_abstracts(papers)]


def without_repeats(abstract: str) -> str:
    """The abstract with each of its sentences once."""
    sentences, first = split_sentences(abstract), dict[str, str]()
    for sentence in sentences:
        first.setdefault(match_key(sentence), sentence)
    return abstract if len(first) == len(sentences) else " ".join(first.values())


@lru_cache(REMEMBERED)
def is_main_word(word: str) -> bool:
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    return len(word) > 1 and word not in ENGLISH_STOP_WORDS


def places(known: Indices, hashes: Indices) -> Indices:
    """Where each hash is among the sorted `known`, or -1."""
    order, place = np.argsort(hashes), np.empty(len(hashes), np.int64)
    place[order] = known.searchsorted(hashes[order]).clip(max=len(known) - 1)  # faster in order
    return np.where(known[place] == hashes, place, -1)


def commonest(hashes: Indices, most: int, fewest: int = 1) -> tuple[Indices, Indices]:
    """The sorted hashes that occur oftenest, and their counts. The first matches nothing."""
    distinct, counts = np.unique(hashes, return_counts=True)
    common = np.flatnonzero(counts >= fewest)
    kept = common[np.sort(np.argsort(-counts[common], kind="stable")[:most])]
    return np.append(-1, distinct[kept]), np.append(0, counts[kept])


def _paired(left: Indices, right: Indices) -> Indices:
    return np.asarray((left + 1) * _PAIRING + right)


@lru_cache(REMEMBERED // 8)
def _split(title: str, abstract: str) -> Text:
    return (title, *split_sentences(abstract))


@lru_cache(REMEMBERED)
def _packed_sentence(sentence: str) -> bytes:
    return b"".join(map(_packed_token, tokenise(sentence)))


@lru_cache(REMEMBERED)
def _packed_token(token: str) -> bytes:
    return _PACKED.pack(crc32(token.encode("utf-8", "replace")), is_main_word(token))
