"""Fine topics. Each is a phrase whose papers are alike, and the papers nearest to them.

Nothing is drawn at random and no centre is moved, so a few more papers change few topics.
"""

from dataclasses import dataclass

import numpy as np

from raysys.forecast.trends.phrases import PhraseReader
from raysys.stats import Floats, Indices, Vectors, unit

NO_TOPIC = -1
MOST_READ = 50_000
_MOST_TOPICS = 400
_HALF_LIFE_PERIODS = 6
_LONGER_NAME = 1.2
"""How much a name of several words is favoured, since it says more."""
_LEAST_COHERENCE = 0.1
_SAME_TOPIC = 0.75
"""The cosine of two centres above which their phrases are taken for one topic."""
_REACH = 0.6
"""How close a paper must be to a centre, as a share of how close the phrase's own papers are."""
_BLOCK = 8192


@dataclass(frozen=True)
class Timeline:
    """A corpus's papers, as topics are found from them."""

    reader: PhraseReader
    vectors: Vectors
    period: Indices
    lots: Indices
    """A hash of each paper. A sample takes the lowest, so more papers leave it nearly the same."""


@dataclass(frozen=True)
class Topics:
    keys: list[str]
    names: list[str]
    seeds: list[Indices]
    """For each topic, the papers that were read and are about its phrase."""
    origin: Vectors
    """The field's mean vector. Likeness is measured from it, since all papers have it in common."""
    centres: Vectors
    reach: Floats

    def assign(self, vectors: Vectors, rows: Indices) -> tuple[Indices, Floats]:
        """Each row's topic or `NO_TOPIC`, and its cosine with that topic's centre."""
        topic, closeness = np.full(len(rows), NO_TOPIC), np.zeros(len(rows))
        for start in range(0, len(rows) if self.keys else 0, _BLOCK):
            block = slice(start, start + _BLOCK)
            cosines = unit(vectors[rows[block]] - self.origin) @ self.centres.T
            nearest, closeness[block] = cosines.argmax(axis=1), cosines.max(axis=1)
            topic[block] = np.where(closeness[block] >= self.reach[nearest], nearest, NO_TOPIC)
        return topic, closeness


def find_topics(papers: Timeline, rows: Indices, count: int | None) -> Topics:
    """Up to `count` topics of these rows. No other paper has a say in them."""
    wanted = count or min(round(2 * np.sqrt(len(rows))), _MOST_TOPICS)
    rows = np.sort(rows[np.argsort(papers.lots[rows], kind="stable")[:MOST_READ]])
    phrases = papers.reader.phrases(rows)
    origin = papers.vectors[rows].mean(axis=0, dtype=np.float64).astype(np.float32)
    vectors = unit(papers.vectors[rows] - origin)
    sums, sizes = phrases.papers @ vectors, phrases.papers.getnnz(axis=1)
    # The mean cosine between two of a phrase's papers. For papers drawn at random it is about 0.
    coherence = ((sums**2).sum(axis=1) - sizes) / (sizes * (sizes - 1.0))
    age = papers.period[rows].max() - papers.period[rows]
    merit = coherence * np.log1p(phrases.papers @ 0.5 ** (age / _HALF_LIFE_PERIODS))
    merit *= [_LONGER_NAME if " " in key else 1 for key in phrases.keys]
    order, centres = np.argsort(-merit, kind="stable"), unit(sums)
    chosen = _distinct(order[coherence[order] >= _LEAST_COHERENCE], centres, wanted)
    return Topics(
        keys=[phrases.keys[number] for number in chosen],
        names=[phrases.names[number] for number in chosen],
        seeds=[rows[phrases.papers[number].indices] for number in chosen],
        origin=origin,
        centres=centres[chosen],
        reach=_REACH * np.sqrt(coherence[chosen]),
    )


def _distinct(order: Indices, centres: Vectors, wanted: int) -> list[int]:
    """The first in `order` that are each unlike all those taken before them."""
    chosen: list[int] = []
    for number in order:
        if len(chosen) == wanted:
            break
        if not (centres[chosen] @ centres[number] > _SAME_TOPIC).any():
            chosen.append(int(number))
    return chosen
