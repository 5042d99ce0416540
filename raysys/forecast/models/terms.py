"""TF-IDF of a text's words and word pairs, and of a title's runs of letters.

Terms are hashed, so there is no vocabulary to hold.
"""

from hashlib import blake2b
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from raysys.stats import Floats, Indices, inverse_frequency

_HASH_BITS = 22
_HASHES, _MOST_COUNTED = 2**_HASH_BITS, 2 ** (32 - _HASH_BITS) - 1
_MOST_REMEMBERED = 220_000
_MOST_TERMS = 200_000
_BLOCK = 4096

ALL_WORDS: dict[str, Any] = {"ngram_range": (1, 2)}
WORDS = ALL_WORDS | {"stop_words": "english"}
LETTERS: dict[str, Any] = {"ngram_range": (4, 4), "analyzer": "char_wb"}


_counted: dict[bytes, bytes] = {}
"""Recent texts' counts, since the many fits of one field read the same texts."""


def count_terms(texts: pa.Array, kind: dict[str, Any]) -> sparse.csr_matrix:
    starts = range(0, len(texts), _BLOCK)
    rows = [row for s in starts for row in _packed_counts(texts[s : s + _BLOCK].to_pylist(), kind)]
    cells = np.frombuffer(b"".join(rows), np.uint32)
    ends = np.cumsum([0, *map(len, rows)]) // cells.itemsize
    counts, columns = (cells >> _HASH_BITS).astype(np.float32), (cells % _HASHES).view(np.int32)
    return sparse.csr_matrix((counts, columns, ends), (len(rows), _HASHES))


def _packed_counts(texts: list[str], kind: dict[str, Any]) -> list[bytes]:
    """For each text, 32 bits a term: its count, and then its column."""
    from sklearn.feature_extraction.text import HashingVectorizer

    name = repr(kind)
    keys = [blake2b((name + text).encode(), digest_size=16).digest() for text in texts]
    found = {key: row for key in keys if (row := _counted.get(key)) is not None}
    if new := {key: text for key, text in zip(keys, texts, strict=True) if key not in found}:
        hasher = HashingVectorizer(**kind, n_features=_HASHES, alternate_sign=False, norm=None)
        counts = hasher.transform(new.values())
        cells = counts.data.clip(max=_MOST_COUNTED).astype(np.uint32) << _HASH_BITS
        cells |= counts.indices.astype(np.uint32)
        found |= zip(new, map(bytes, np.split(cells, counts.indptr[1:-1])), strict=True)
        if len(_counted) > _MOST_REMEMBERED:
            _counted.clear()
        _counted.update(found)
    return [found[key] for key in keys]


def learn_terms(counts: sparse.csr_matrix) -> tuple[Indices, Floats]:
    """The terms that two texts or more have, and their inverse document frequencies.

    In a large corpus it takes more than two, so that the terms' weights fit in a CPU's cache.
    """
    terms, texts_with = np.unique(counts.indices, return_counts=True)
    too_rare = np.sort(texts_with)[-_MOST_TERMS - 1] if len(terms) > _MOST_TERMS else 0
    kept = texts_with > max(too_rare, 1)
    idf = inverse_frequency(texts_with[kept], counts.shape[0])
    return terms[kept].astype(np.int32), idf.astype(np.float32)


def tfidf(counts: sparse.csr_matrix, terms: Indices, idf: Floats) -> sparse.csr_matrix:
    from sklearn.preprocessing import normalize

    words = counts[:, terms]
    np.log(words.data, out=words.data)
    words.data += 1
    words.data *= idf[words.indices]
    return normalize(words, copy=False) if len(terms) else words
