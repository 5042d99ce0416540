"""A field's topics. Each is a phrase whose papers are alike, and the papers nearest to them.

Nothing is drawn at random and no centre is moved, so a few more papers change few topics.
"""

import zlib
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from raysys.forecast.data.field import Field, PaperStore
from raysys.forecast.data.impact import DAYS_A_YEAR
from raysys.forecast.data.topics import assign
from raysys.forecast.topics.names import LONGER, name_topics
from raysys.forecast.topics.phrases import FEWEST_PAPERS, Phrases, common_phrases
from raysys.stats import Floats, Indices, Vectors, unit

WHOLE_FIELD = "the whole field"
_MOST_READ, _MOST_TOPICS = 20_000, 200
_RECENT_YEARS, _OLDER_WEIGHT = 10, 0.3
"""Papers of the years that `trends` compares all weigh alike, or risers would be chosen."""
_LEAST_COHERENCE = 0.1
_SAME_TOPIC, _SAME_LARGE_TOPIC = 0.6, 0.8
"""The cosine of two centres above which their phrases are taken for one topic. A common phrase of
several words may lie closer, so that a large subject is split."""
_REACH = 0.5
"""How close a paper must be to be near a centre, as a share of how close its phrase's are."""


@dataclass(frozen=True)
class Topic:
    name: str
    phrase: str
    """What it was found by."""
    keywords: list[str]
    seeds: Indices
    """The rows that were read and are about its phrase, oldest first."""


@dataclass(frozen=True)
class Topics:
    each: list[Topic]
    origin: Vectors
    """The field's mean vector. Likeness is measured from it, since all papers have it in common."""
    centres: Vectors
    """Unit vectors from the origin."""
    reach: Floats
    """The cosine with each centre from which a paper is near it."""

    @property
    def names(self) -> list[str]:
        return [topic.name for topic in self.each] or [WHOLE_FIELD]

    @property
    def centroids(self) -> Vectors:
        """With these, `assign` gives a paper or a draft the topic whose centre is nearest."""
        return self.origin + self.centres if self.each else self.origin[None]

    def cosines(self, vectors: Floats) -> Floats:
        return unit(vectors - self.origin) @ self.centres.T


def named_topics(field: Field, count: int | None) -> tuple[Vectors, Indices, list[str]]:
    """What a model stores: the centroids, each paper's topic, and each topic's name."""
    topics = find_topics(field.store, count)
    return topics.centroids, assign(field.vectors, topics.centroids), topics.names


def find_topics(papers: PaperStore, count: int | None) -> Topics:
    """Up to `count` topics. There are none if no phrase is shared by similar papers."""
    wanted = count or min(round(1.25 * np.sqrt(len(papers.vectors))), _MOST_TOPICS)
    rows = _sample(papers.vectors)
    phrases, vectors = _phrases(papers, rows), papers.vectors_of(rows)
    origin = vectors.mean(axis=0, dtype=np.float64).astype(np.float32)
    centres, coherence = _centres(phrases.papers, unit(vectors - origin))

    age = (papers.days.max() - papers.days[rows]) / DAYS_A_YEAR
    size = phrases.papers @ np.where(age < _RECENT_YEARS, 1, _OLDER_WEIGHT)
    closeness = np.sqrt(np.maximum(coherence, 0))
    merit = closeness * np.log1p(size) * np.where(phrases.has_several_words, LONGER, 1)
    is_large = phrases.has_several_words & (size >= len(rows) / wanted / 2)
    limit = np.where(is_large, _SAME_LARGE_TOPIC, _SAME_TOPIC)
    order = np.argsort(-merit, kind="stable")
    chosen = _distinct(order[coherence[order] >= _LEAST_COHERENCE], centres, limit, wanted)
    if chosen:
        chosen = _holding_their_papers(chosen, phrases, assign(vectors, origin + centres[chosen]))
    if not chosen:
        return Topics([], origin, centres[:0], closeness[:0])

    labels = name_topics(phrases, chosen, assign(vectors, origin + centres[chosen]))
    each = [
        Topic(name, phrases.names[number], keywords, rows[phrases.papers[number].indices])
        for number, (name, keywords) in zip(chosen, labels, strict=True)
    ]
    return Topics(each, origin, centres[chosen], _REACH * closeness[chosen])


def _sample(vectors: Floats) -> Indices:
    """The rows with the lowest hashes, so that more papers leave the sample nearly the same."""
    hashes = np.fromiter((zlib.crc32(vector.tobytes()) for vector in vectors), np.int64)
    return np.sort(np.argsort(hashes, kind="stable")[:_MOST_READ])


def _phrases(papers: PaperStore, rows: Indices) -> Phrases:
    """A text starts with its title. In a paper that has none, the first sentence stands in."""
    texts = papers.texts.take(rows).to_pylist()
    given = zip(papers.titles.take(rows).to_pylist(), texts, strict=True)
    titles = [title or text.partition(". ")[0] for title, text in given]
    return common_phrases(titles, list(map(str.removeprefix, texts, titles)))


def _centres(papers: sparse.csr_matrix, vectors: Vectors) -> tuple[Vectors, Floats]:
    """Each phrase's centre, and the mean cosine between two of its papers: about 0 by chance."""
    sums, sizes = papers @ vectors, papers.getnnz(axis=1)
    return unit(sums), ((sums**2).sum(axis=1) - sizes) / (sizes * (sizes - 1.0))


def _distinct(ranked: Indices, centres: Vectors, limit: Floats, wanted: int) -> list[int]:
    """The best phrases that are each unlike all those taken before them."""
    chosen: list[int] = []
    for number in ranked:
        if not (centres[chosen] @ centres[number] > limit[number]).any():
            chosen.append(int(number))
        if len(chosen) == wanted:
            break
    return chosen


def _holding_their_papers(chosen: list[int], phrases: Phrases, topic: Indices) -> list[int]:
    """A phrase whose papers join other topics would be the name of papers that lack it."""
    return [
        phrase
        for number, phrase in enumerate(chosen)
        if (topic[phrases.papers[phrase].indices] == number).sum() >= FEWEST_PAPERS
    ]
