"""FAME's retrieval step: which of the papers that a paper cites may have inspired it."""

import numpy as np

from raysys.config.settings import GraphSettings
from raysys.forecast.data.field import Calendar, Mask
from raysys.forecast.data.impact import month_numbers
from raysys.stats import Floats, Indices, Vectors

_BLOCK = 4096


def candidate_edges(
    citations: Indices, vectors: Vectors, calendar: Calendar, settings: GraphSettings
) -> tuple[Indices, Floats, dict[str, int]]:
    """Of (cited, citing) columns: those kept, their similarity, and the dropped counts by rule.

    All of a paper's references must be in one call. The cost is linear in their number.
    """
    earlier = citations[:, _precedes(citations, calendar, settings.min_days)]
    similarity = np.empty(earlier.shape[1], np.float32)
    for start in range(0, len(similarity), _BLOCK):
        cited, citing = earlier[:, start : start + _BLOCK]
        similarity[start : start + _BLOCK] = np.einsum("ij,ij->i", vectors[cited], vectors[citing])
    similar = np.flatnonzero(similarity > settings.min_similarity)
    order = similar[np.lexsort((earlier[0, similar], -similarity[similar], earlier[1, similar]))]
    place = np.arange(len(order)) - np.searchsorted(earlier[1, order], earlier[1, order])
    kept = order[place < settings.top_k]
    dropped = {
        "not early enough": citations.shape[1] - earlier.shape[1],
        "not similar enough": earlier.shape[1] - len(similar),
        "beyond the closest": len(similar) - len(kept),
    }
    return earlier[:, kept], similarity[kept], dropped


def _precedes(citations: Indices, calendar: Calendar, min_days: int) -> Mask:
    """Where either date is only a year, any earlier year will do, and the same year will not."""
    cited, citing = citations
    days = calendar.days
    years = month_numbers(days) // 12
    by_year = calendar.year_only[cited] | calendar.year_only[citing]
    gap = days[citing] - days[cited]
    return np.asarray(np.where(by_year, years[cited] < years[citing], gap > min_days))
