"""TF-IDF of a text's words and word pairs, and of a title's runs of letters.

Terms are hashed, so there is no vocabulary to hold.
"""

from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from raysys.stats import Floats, Indices

_HASHES = 2**22
_MOST_TERMS = 200_000
_BLOCK = 4096

ALL_WORDS: dict[str, Any] = {"ngram_range": (1, 2)}
WORDS = ALL_WORDS | {"stop_words": "english"}
LETTERS: dict[str, Any] = {"ngram_range": (4, 4), "analyzer": "char_wb"}


def count_terms(texts: pa.Array, kind: dict[str, Any]) -> sparse.csr_matrix:
    from sklearn.feature_extraction.text import HashingVectorizer

    hasher = HashingVectorizer(
        **kind, n_features=_HASHES, alternate_sign=False, norm=None, dtype=np.float32
    )
    starts = range(0, len(texts), _BLOCK)
    return sparse.vstack([hasher.transform(texts[s : s + _BLOCK].to_pylist()) for s in starts])


def named_terms(text: str, kind: dict[str, Any]) -> dict[int, str]:
    """The text's terms, by their columns in `count_terms`."""
    from sklearn.feature_extraction.text import HashingVectorizer
    from sklearn.utils import murmurhash3_32

    terms = HashingVectorizer(**kind).build_analyzer()(text)
    return {abs(murmurhash3_32(term)) % _HASHES: term for term in terms}


def learn_terms(counts: sparse.csr_matrix) -> tuple[Indices, Floats]:
    """The terms that two texts or more have, and their inverse document frequencies.

    In a large corpus it takes more than two, so that the terms' weights fit in a CPU's cache.
    """
    texts_with = np.bincount(counts.indices)
    too_rare = np.sort(texts_with)[-_MOST_TERMS - 1] if len(texts_with) > _MOST_TERMS else 0
    terms = np.flatnonzero(texts_with > max(too_rare, 1))
    idf = 1 + np.log((1 + counts.shape[0]) / (1 + texts_with[terms]))
    return terms.astype(np.int32), idf.astype(np.float32)


def tfidf(counts: sparse.csr_matrix, terms: Indices, idf: Floats) -> sparse.csr_matrix:
    from sklearn.preprocessing import normalize

    words = counts[:, terms]
    words.data = (1 + np.log(words.data)) * idf[words.indices]
    return normalize(words, copy=False) if len(terms) else words
