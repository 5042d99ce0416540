"""The papers that an idea may grow from, and a different handful of them for each sample.

Like a search, this reads only papers before a date, and never their citation counts.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from enum import StrEnum
from functools import cached_property
from itertools import count, cycle, islice
from textwrap import shorten

import numpy as np

from raysys.corpus.clean.text import paper_text
from raysys.forecast.library.search import Search, best
from raysys.forecast.library.store import Library
from raysys.review.claims import claims_of
from raysys.stats import Floats, Indices, Vectors

_POOL, _NEIGHBOURS = 12, 30
_TOPIC_SHARE, _TOPIC_PAPERS = 0.1, (_NEIGHBOURS, 3000)
_RECENT = timedelta(days=3 * 365)
_DRAWS = 20
_SUMMARY_SENTENCES, _SUMMARY_LENGTH = 2, 320
_COPY_SAMPLE, _COPY_QUANTILE, _COPY_BOUNDS = 200, 0.975, (0.8, 0.95)


class Role(StrEnum):
    """Why a paper is offered. The values are its tag in a prompt."""

    CLOSEST = "closest-work"
    FOUNDATION = "foundation"
    RISING = "rising-method"
    ANALOGY = "other-topic"
    OWN = "own-work"


Pools = Mapping[Role, Indices]
"""Rows of the library for each role, best first."""
Handful = list[tuple[Role, int]]

_TURNS = (Role.CLOSEST, Role.RISING, Role.FOUNDATION, Role.ANALOGY, Role.CLOSEST)


@dataclass(frozen=True)
class Source:
    """A paper or a note, as a model is shown it."""

    role: Role
    id: str
    title: str
    summary: str
    text: str
    """All that is stored of it, which an idea is checked against."""
    row: int | None = None

    @property
    def shown(self) -> str:
        return paper_text(self.title, self.summary)


def as_context(sources: Sequence[Source]) -> str:
    """The sources, as a policy reads them."""
    return "\n".join(f"- {source.shown}" for source in sources)


class Literature:
    def __init__(self, library: Library, search: Search) -> None:
        self._library, self._search = library, search
        self._published = library.papers["published"].to_numpy().astype("M8[D]")

    def pools(
        self,
        goal: str,
        vector: Vectors | None,
        before: date | None = None,
        without: Sequence[int] | Indices = (),
    ) -> Pools:
        """Retracted papers are in none, and no paper is in two."""
        if not (papers := self._search.papers_before(before)):
            return {}
        closeness = self._search.match(goal, vector, papers).closeness
        free = ~self._library.retracted[:papers]
        free[[row for row in without if row < papers]] = False
        neighbours = best(np.where(free, closeness, -np.inf), _NEIGHBOURS)
        topic = int(np.clip(_TOPIC_SHARE * papers, *_TOPIC_PAPERS))
        scores = {
            Role.CLOSEST: closeness,
            Role.FOUNDATION: self._cited_by(neighbours, closeness),
            Role.RISING: self._rising(best(closeness, topic), papers),
            Role.ANALOGY: self._elsewhere(closeness, neighbours, topic),
        }
        pools = {}
        for role, merit in scores.items():
            merit = np.where(free, merit, -np.inf)
            rows = best(merit, _POOL)
            pools[role] = rows[np.isfinite(merit[rows])]
            free[pools[role]] = False
        return pools

    def sources(self, handfuls: Sequence[Handful]) -> list[list[Source]]:
        """Each paper is summed up by the sentences that say what it did."""
        rows = sorted({row for handful in handfuls for _, row in handful})
        read = {}
        for row, paper in zip(rows, self._library.read(rows).to_pylist(), strict=True):
            title, abstract = paper["title"], paper["abstract"]
            claims = " ".join(claims_of("", abstract or "")[:_SUMMARY_SENTENCES])
            summary = shorten(claims, _SUMMARY_LENGTH, placeholder=" ...")
            read[row] = paper["id"], title, summary, paper_text(title, abstract), row
        return [[Source(role, *read[row]) for role, row in handful] for handful in handfuls]

    @cached_property
    def near_copy(self) -> float:
        """The cosine with an earlier paper that few of the field's newest papers reach."""
        if (vectors := self._library.vectors) is None or len(vectors) < 2:
            return _COPY_BOUNDS[1]
        rows = range(max(len(vectors) - _COPY_SAMPLE, 1), len(vectors))
        similarity = vectors[rows.start :] @ vectors.T
        nearest = [cosines[:row].max() for row, cosines in zip(rows, similarity, strict=True)]
        return float(np.clip(np.quantile(nearest, _COPY_QUANTILE), *_COPY_BOUNDS))

    def _cited_by(self, neighbours: Indices, closeness: Floats) -> Floats:
        weights = np.exp((closeness[neighbours] - closeness.max()) / 2)
        votes = self._search.votes(neighbours, weights, len(closeness))
        return np.where(votes > 0, votes, -np.inf)

    def _rising(self, topic: Indices, papers: int) -> Floats:
        """The topic's recent papers, by how much the newest papers cite them."""
        recent = topic[self._published[topic] >= self._published[papers - 1] - _RECENT]
        scores = np.full(papers, -np.inf)
        scores[recent] = self._search.standing(papers)[recent]
        return scores

    def _elsewhere(self, closeness: Floats, neighbours: Indices, topic: int) -> Floats:
        """Closeness to the goal, of the papers that are far from the centre of its topic."""
        if (vectors := self._library.vectors) is None:
            return np.full(len(closeness), -np.inf)
        scores = closeness.astype(np.float64)
        scores[best(vectors[: len(scores)] @ vectors[neighbours].mean(axis=0), topic)] = -np.inf
        return scores


def handfuls(pools: Pools, size: int, seed: Sequence[int]) -> Iterator[Handful]:
    """Handfuls without end. They differ while the pools allow, and favour each pool's best."""
    seen: set[frozenset[int]] = set()
    for number in count():
        draw = np.random.default_rng([*seed, number])
        for _ in range(_DRAWS):
            handful = _handful(pools, size, draw)
            if (rows := frozenset(row for _, row in handful)) not in seen:
                break
        seen.add(rows)
        yield handful


def _handful(pools: Pools, size: int, draw: np.random.Generator) -> Handful:
    """The roles take turns, and one with no papers left gives up its turn."""
    queues = {
        role: list(rows[np.argsort(draw.exponential(np.arange(len(rows)) + 2))])
        for role, rows in pools.items()
    }
    turns = (role for role in cycle(_TURNS) if queues.get(role))
    size = min(size, sum(map(len, queues.values())))
    return [(role, int(queues[role].pop(0))) for role in islice(turns, size)]
