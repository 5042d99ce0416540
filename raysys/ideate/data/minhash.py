"""Finds near-duplicate texts, by MinHash over three-word phrases."""

import re
import zlib

import numpy as np
import numpy.typing as npt
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from raysys.stats import Indices

Signatures = npt.NDArray[np.uint32]

HASHES = 96
_BAND = 3
_LONGEST = 3000
_MULTIPLIERS = np.random.default_rng(0).integers(2**63, size=(HASHES, 1), dtype=np.uint64) * 2 + 1


def signature(text: str) -> Signatures:
    """Two signatures agree in about the share of phrases that their texts have in common."""
    words = re.findall(r"\w+", text[:_LONGEST].casefold())
    phrases = (" ".join(words[start : start + 3]) for start in range(max(len(words) - 2, 1)))
    codes = np.array([zlib.crc32(phrase.encode()) for phrase in phrases], np.uint64)
    return np.asarray(((codes * _MULTIPLIERS) >> np.uint64(32)).min(axis=1), np.uint32)


def near_duplicate_groups(signatures: Signatures, least: float) -> Indices:
    """Gives each text a group number. Only texts that agree on a whole band are compared."""
    links = [np.zeros((2, 0), np.int64)]
    for start in range(0, HASHES, _BAND):
        band = signatures[:, start : start + _BAND]
        order = np.lexsort(band.T)
        pairs = np.stack([order[:-1], order[1:]])
        pairs = pairs[:, (band[pairs[0]] == band[pairs[1]]).all(axis=1)]
        links.append(pairs[:, (signatures[pairs[0]] == signatures[pairs[1]]).mean(axis=1) >= least])
    edges = np.hstack(links)
    graph = coo_array((np.ones(edges.shape[1]), tuple(edges)), shape=(len(signatures),) * 2)
    return np.asarray(connected_components(graph, directed=False)[1])
