"""The papers found for a draft and for each of its claims, with the passages that match."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from raysys.corpus.clean.references import Resolver, index_of
from raysys.corpus.clean.text import match_key, split_sentences
from raysys.corpus.drafts import Draft
from raysys.forecast.embeddings.encoder import Encoder, ServedEncoder
from raysys.forecast.library.links import link
from raysys.forecast.library.search import Match, Search
from raysys.forecast.library.store import Library
from raysys.forecast.library.words import word_scores
from raysys.review.claims import claims_of
from raysys.review.results import Claim, CorpusPaper, PriorWork
from raysys.stats import Vectors

FOR_A_DRAFT, FOR_A_CLAIM = 10, 3
_MOST_SENTENCES = 30
_PAPERS_REMEMBERED = 5_000
_DISTINCT_TITLE = 25


@dataclass(frozen=True)
class Findings:
    papers_searched: int
    references_found: int
    prior_work: list[PriorWork]
    claims: list[Claim]


class PriorWorkFinder:
    def __init__(self, library: Library, synthetic: bool) -> None:
        self._library, self._search, self._synthetic = library, Search(library), synthetic
        self._encoded: Callable[..., Vectors] = lru_cache(_PAPERS_REMEMBERED)(_encode)

    def find(self, draft: Draft, vector: Vectors | None, encoder: Encoder | None) -> Findings:
        """Without a `vector` the draft is matched by words, and without an `encoder` its claims."""
        claims, search = claims_of(draft.title, draft.abstract), self._search
        bibliography = _Bibliography(draft.references, self._cited_rows(draft))
        if not (papers := search.papers_before(draft.published)):
            unsearched = [Claim(text=text, prior_work=[], verdict=None) for text in claims]
            return Findings(0, len(bibliography.rows), [], unsearched)
        # A server would be paid for every sentence of every paper that is shown.
        reader = None if isinstance(encoder, ServedEncoder) else encoder

        def shown(rows: list[int], match: Match, text: str, own: Vectors | None) -> list[PriorWork]:
            return [
                PriorWork(
                    **dict(self._described(paper)),
                    passage=self._passage(paper, text, own, reader),
                    similarity=round(float(match.similarity[row]), 3),
                    cited=bibliography.cites(row, paper["title"]),
                )
                for row, paper in zip(rows, self._library.read(rows).to_pylist(), strict=True)
                if own is not None or match.similarity[row]  # by words, it has none in common
            ]

        whole, found = search.match(draft.text, vector, papers), []
        vectors = list(encoder.encode(claims)) if encoder else [None] * len(claims)
        for text, own in zip(claims, vectors, strict=True):
            match = search.match(text, own, papers)
            closest = shown(search.closest(match, whole, FOR_A_CLAIM), match, text, own)
            found.append(Claim(text=text, prior_work=closest, verdict=None))
        related = shown(search.related(whole, FOR_A_DRAFT), whole, draft.text, vector)
        return Findings(papers, len(bibliography.rows), related, found)

    def papers(self, rows: Sequence[int]) -> list[CorpusPaper]:
        return list(map(self._described, self._library.read(rows).to_pylist()))

    def _described(self, paper: dict[str, Any]) -> CorpusPaper:
        title = paper["title"] or ""
        url = link(paper["id"], paper.get("doi"), paper["aliases"], title)
        return CorpusPaper(
            id=paper["id"],
            title=title,
            year=paper["published"].year,
            citations=paper["citations"],
            url=None if self._synthetic else url,
        )

    def _passage(
        self, paper: dict[str, Any], text: str, vector: Vectors | None, encoder: Encoder | None
    ) -> str:
        sentences = split_sentences(paper["abstract"] or "")[:_MOST_SENTENCES]
        if len(sentences) < 2:
            return sentences[0] if sentences else str(paper["title"])
        if encoder and vector is not None:
            return sentences[np.argmax(self._encoded(encoder, tuple(sentences)) @ vector)]
        return sentences[np.argmax(word_scores(text, sentences))]

    def _cited_rows(self, draft: Draft) -> frozenset[int]:
        if not draft.references:
            return frozenset()
        return frozenset(self._resolver.rows(pa.array(draft.references)).tolist()) - {-1}

    @cached_property
    def _resolver(self) -> Resolver:
        return Resolver(index_of(self._library.papers))


def _encode(encoder: Encoder, sentences: tuple[str, ...]) -> Vectors:
    return encoder.encode(sentences)


class _Bibliography:
    def __init__(self, references: Sequence[str], rows: frozenset[int]) -> None:
        self.rows, self._letters = rows, " ".join(map(match_key, references))

    def cites(self, row: int, title: str | None) -> bool | None:
        """A long title anywhere in a reference counts too: a PDF's punctuation is unreliable."""
        key = match_key(title or "")
        is_named = len(key) >= _DISTINCT_TITLE and key in self._letters
        return (row in self.rows or is_named) if self._letters else None
