"""An inverted index of papers' words, searched by BM25.

Words are stemmed and hashed, so each block of papers is indexed by itself, with no vocabulary.
"""

import re
import zlib
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raysys.forecast.library.word_vectors import WORD
from raysys.stats import Floats, Indices, inverse_frequency
from raysys.workspace.folder import Tensors

MOST_IN_A_BLOCK = 2**16
_STEM_LETTERS = 6
_ENDING = re.compile(r"([^\W\d_]{3})(?:ing|ed|ies|es|s|e|y)$")
_FEW_TEXTS = 500
_TITLE_REPEATS = 2
_SATURATION, _LENGTH_SHARE = 2.0, 0.75
# Abstracts seldom have the words in which a proposal speaks of itself, so they would count most.
_PROPOSAL_WORDS = "plan want like idea hope intend aim propose try let thesis project"


@lru_cache(2**17)
def _term(word: str) -> int:
    """The hash of a lower-case word's stem, or -1 for a word that says nothing."""
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    if len(word) < 2 or word in ENGLISH_STOP_WORDS or word in _PROPOSAL_WORDS.split():
        return -1
    return zlib.crc32(_ENDING.sub(r"\1", word)[:_STEM_LETTERS].encode())


def _stems(texts: pa.Array) -> tuple[Indices, Indices]:
    """For each word of the texts: which text it is in, and the hash of its stem."""
    if len(texts) > _FEW_TEXTS:
        split = pc.split_pattern_regex(pc.utf8_lower(texts), r"[^\pL\pN]+")
    else:  # Arrow takes milliseconds to compile that pattern, at every call
        words = [WORD.findall((text or "").lower()) for text in texts.to_pylist()]
        split = pa.array(words, pa.list_(pa.string()))
    listed = split.flatten().dictionary_encode()
    terms = np.fromiter(map(_term, listed.dictionary.to_pylist()), np.int64)
    terms = terms[listed.indices.to_numpy()]
    return pc.list_parent_indices(split).to_numpy()[terms >= 0], terms[terms >= 0].astype(np.uint32)


def index_block(titles: pa.Array, abstracts: pa.Array) -> Tensors:
    """The postings of up to `MOST_IN_A_BLOCK` papers, sorted by term."""
    stems = [_stems(titles)] * _TITLE_REPEATS + [_stems(abstracts)]
    papers, terms = (np.concatenate(side).astype(np.int64) for side in zip(*stems, strict=True))
    postings, counts = np.unique(terms * MOST_IN_A_BLOCK + papers, return_counts=True)
    distinct, starts = np.unique(postings // MOST_IN_A_BLOCK, return_index=True)
    return {
        "terms": distinct.astype(np.uint32),
        "starts": np.append(starts, len(postings)).astype(np.int32),
        "papers": (postings % MOST_IN_A_BLOCK).astype(np.uint16),
        "counts": np.minimum(counts, 255).astype(np.uint8),
        "lengths": np.bincount(papers, minlength=len(titles)).astype(np.int32),
    }


class WordIndex:
    def __init__(self, blocks: Sequence[Tensors], stored: Indices) -> None:
        """`stored` is the place of each row of the library among the papers of the blocks."""
        lengths = [block["lengths"] for block in blocks]
        ends = np.cumsum(list(map(len, lengths)))
        self._blocks = list(zip(blocks, np.split(np.argsort(stored), ends[:-1]), strict=True))
        self._lengths = np.concatenate(lengths)[stored]

    def scores(self, text: str, papers: int) -> Floats:
        """The BM25 scores of the first `papers` rows. No later row has a say in them."""
        terms, repeats = np.unique(_stems(pa.array([text]))[1], return_counts=True)
        term, row, count = self._postings(terms, papers)
        length = self._lengths[:papers] / max(self._lengths[:papers].mean(), 1)
        damping = _SATURATION * (1 - _LENGTH_SHARE + _LENGTH_SHARE * length)
        weight = (1 + np.log(repeats)) * _rarity(term, len(terms), papers)
        return np.bincount(row, weight[term] * count / (count + damping[row]), papers) * 1.0

    def with_every_word(self, text: str, papers: int) -> Indices:
        """Those of the first `papers` rows that have each word of the text, in some form."""
        terms = np.unique(_stems(pa.array([text]))[1])
        held = np.bincount(self._postings(terms, papers)[1])
        return np.flatnonzero(held == max(len(terms), 1))

    def rarities(self, words: Sequence[str], papers: int) -> Floats:
        """The inverse document frequency of each word in the first `papers`; 0 for a stop word."""
        places, hashes = _stems(pa.array(words, pa.string()))
        terms, which = np.unique(hashes, return_inverse=True)
        rarities = np.zeros(len(words))
        rarities[places] = _rarity(self._postings(terms, papers)[0], len(terms), papers)[which]
        return rarities

    def _postings(self, terms: Indices, papers: int) -> list[Indices]:
        by_block = (_block_postings(block, rows, terms) for block, rows in self._blocks)
        term, row, count = map(np.concatenate, zip(*by_block, strict=True))
        return [column[row < papers] for column in (term, row, count)]


def _rarity(postings: Indices, terms: int, papers: int) -> Floats:
    papers_with = np.bincount(postings, minlength=terms)
    return inverse_frequency(papers_with, papers, smoothing=0.5, least=0)


def _block_postings(block: Tensors, rows: Indices, terms: Indices) -> tuple[Indices, ...]:
    """For each posting of the terms: which term it is of, the library's row, and the count."""
    first = block["starts"][block["terms"].searchsorted(terms, "left")]
    last = block["starts"][block["terms"].searchsorted(terms, "right")]
    sizes = last - first
    places = np.arange(sizes.sum()) + np.repeat(last - sizes.cumsum(), sizes)
    term = np.repeat(np.arange(len(terms)), sizes)
    return term, rows[block["papers"][places]], block["counts"][places]


def word_scores(text: str, passages: Sequence[str]) -> Floats:
    """The BM25 scores of a few passages, as if they were the whole corpus."""
    block = index_block(pa.nulls(len(passages), pa.string()), pa.array(passages, pa.string()))
    return WordIndex([block], np.arange(len(passages))).scores(text, len(passages))
