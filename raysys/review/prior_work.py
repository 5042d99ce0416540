"""The papers found for a draft and for each of its claims, with the passages that match."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import pyarrow as pa

from raysys.corpus.clean.references import Resolver, index_of
from raysys.corpus.drafts import Draft
from raysys.forecast.embeddings.encoder import Encoder
from raysys.forecast.library.links import link
from raysys.forecast.library.search import Match, Search, best
from raysys.forecast.library.store import Library
from raysys.review.claims import claims_of
from raysys.review.results import Claim, CorpusPaper, PriorWork
from raysys.stats import Vectors

FOR_A_DRAFT, FOR_A_CLAIM = 10, 3
DISTINCT_TITLE = 25
"""The fewest letters in a title that no other paper is likely to have."""


@dataclass(frozen=True)
class Findings:
    papers_searched: int
    references_found: int
    prior_work: list[PriorWork]
    claims: list[Claim]


class PriorWorkFinder:
    def __init__(self, library: Library, synthetic: bool) -> None:
        self._library, self._search, self._synthetic = library, Search(library), synthetic

    def find(self, draft: Draft, vector: Vectors | None, encoder: Encoder | None) -> Findings:
        """Without a `vector` the draft is matched by words, and without an `encoder` its claims."""
        claims, search = claims_of(draft.title, draft.abstract), self._search
        cited = self._cited_rows(draft)
        if not (papers := search.papers_before(draft.published)):
            unsearched = [Claim(text=text, prior_work=[], verdict=None) for text in claims]
            return Findings(0, len(cited or ()), [], unsearched)

        shown = partial(self._shown, cited)
        whole, found = search.match(draft.text, vector, papers, encoder), []
        vectors = list(encoder.encode(claims)) if encoder else [None] * len(claims)
        for text, own in zip(claims, vectors, strict=True):
            match = search.match(text, own, papers, encoder)
            closest = shown(search.closest(match, whole, FOR_A_CLAIM), match)
            found.append(Claim(text=text, prior_work=closest, verdict=None))
        related = shown(search.related(whole, FOR_A_DRAFT), whole)
        return Findings(papers, len(cited or ()), related, found)

    def closest(
        self, query: Draft, vector: Vectors | None, encoder: Encoder | None, count: int
    ) -> Findings:
        """The papers closest to a query, by its text alone."""
        if not (papers := self._search.papers_before(query.published)):
            return Findings(0, 0, [], [])
        match = self._search.match(query.text, vector, papers, encoder)
        rows = self._search.closest(match, match, count)
        return Findings(papers, 0, self._shown(None, rows, match), [])

    def skim(self, draft: Draft, vector: Vectors | None, count: int) -> list[PriorWork]:
        """A quick look at a whole draft, for sifting many. The most similar paper is first."""
        match = self._search.match(draft.text, vector, len(self._library.papers))
        rows = [*best(match.similarity, 1).tolist(), *best(match.closeness, count).tolist()]
        return self._shown(None, list(dict.fromkeys(rows))[:count], match)

    def papers(self, rows: Sequence[int]) -> list[CorpusPaper]:
        return list(map(self._described, self._library.read(rows).to_pylist()))

    def _shown(self, cited: set[int] | None, rows: list[int], match: Match) -> list[PriorWork]:
        return [
            PriorWork(
                **dict(self._described(paper)),
                passage=self._search.passage(match, paper["title"], paper["abstract"]),
                similarity=round(float(match.similarity[row]), 3),
                cited=None if cited is None else row in cited,
            )
            for row, paper in zip(rows, self._library.read(rows).to_pylist(), strict=True)
            if match.similarity[row]  # by words alone, it has none in common
        ]

    def _described(self, paper: dict[str, Any]) -> CorpusPaper:
        url = link(paper["id"], paper.get("doi"), paper["aliases"], paper["title"])
        return CorpusPaper(
            id=paper["id"],
            title=paper["title"],
            year=paper["published"].year,
            citations=paper["citations"],
            url=None if self._synthetic else url,
        )

    def _cited_rows(self, draft: Draft) -> set[int] | None:
        if not draft.references:
            return None
        return set(self._resolver.rows(pa.array(draft.references)).tolist()) - {-1}

    @cached_property
    def _resolver(self) -> Resolver:
        return Resolver(index_of(self._library.papers))
