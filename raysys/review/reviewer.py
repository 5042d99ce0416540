"""Reviewing drafts against a workspace. It starts no Ray and writes nothing."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from raysys.corpus.clean.references import Resolver, index_of, title_keys
from raysys.corpus.clean.text import clean, match_key, paper_text
from raysys.corpus.drafts import BULK, Draft
from raysys.corpus.ingest.checks import MIN_PAPERS, can_be_fitted
from raysys.corpus.schema import rows_in
from raysys.errors import UserError
from raysys.forecast.data.loading import Corpus
from raysys.forecast.embeddings.embed import EmbeddingsSummary, local_encoder
from raysys.forecast.embeddings.encoder import Encoder, ServedEncoder, TokenEncoder
from raysys.forecast.library.links import link
from raysys.forecast.library.ranking import CitationRanking
from raysys.forecast.library.search import NEIGHBOURS, Match, Search, best, standard
from raysys.forecast.library.store import (
    Library,
    corpus_library,
    imprints_of,
    read_library,
    title_library,
    with_imprints,
)
from raysys.forecast.scoring.reasons import Explanation
from raysys.forecast.scoring.scorer import OUTSIDE, FittedModel, open_model
from raysys.forecast.screening.warnings import DraftWarning, WarningKind
from raysys.notices import Kind, Notice
from raysys.review.claims import claims_in
from raysys.review.coverage import Coverage
from raysys.review.missing import DISTINCT_TITLE, MOST_PASSAGES, Suggester, Suggestion
from raysys.review.queries import Query
from raysys.review.results import (
    BodyParagraph,
    Claim,
    CorpusPaper,
    MissingCitation,
    PriorWork,
    Review,
    Reviews,
    SearchResults,
)
from raysys.runtime.progress import progress
from raysys.stats import Vectors, unit
from raysys.workspace.manifest import Manifest
from raysys.workspace.migrations.scoring import stands_alone
from raysys.workspace.store import Workspace

FOR_A_DRAFT, FOR_A_CLAIM = 10, 3
_QUIET_DRAFTS, _DEPTH_IN_BULK = 5, 8
_OF_THE_PAPERS = (Kind.SYNTHETIC, Kind.PARTIAL, Kind.STALE)
_NO_BODY = "No paragraph of a body was read, so the review goes by its abstract and references."
_IN_BULK = f"Among over {BULK} drafts each gets a quicker search: review one alone for the best."

__all__ = ["DISTINCT_TITLE", "Reviewer", "sources"]


def sources(workspace: Workspace) -> list[Manifest]:
    """The artefacts that a `Reviewer` would read now: the model, or else papers and vectors.

    A model is passed over once its corpus has been replaced by one that `fit` would refuse.
    """
    model, papers, vectors = map(workspace.manifest, ("model", "papers", "embeddings"))
    if model and not (papers and workspace.is_stale(model) and not can_be_fitted(papers)):
        return [model]
    if not papers:
        return []
    return [papers, vectors] if vectors and not workspace.is_stale(vectors) else [papers]


class Reviewer:
    def __init__(self, workspace: Workspace) -> None:
        artefacts = {artefact.name: artefact for artefact in sources(workspace)}
        if not artefacts:
            raise UserError(
                f"{workspace.root} has no papers to review against: run `raysys forecast SOURCE`, "
                "or `raysys embed SOURCE` if they have no citation counts, or check -w."
            )
        self.model: FittedModel | None = None
        self._embeddings: Manifest | None = None
        if "embeddings" in artefacts:
            self._embeddings = workspace.require("embeddings", "embed")
        if "model" in artefacts:
            self.model = model = open_model(workspace)
            self.library = _library_of(model, artefacts["model"], workspace)
            self._field, self._notices = model.field, model.notices
        else:
            corpus = Corpus(workspace, workspace.require("papers", "ingest SOURCE"))
            vectors = corpus.vectors(self._embeddings) if self._embeddings else None
            self.library = corpus_library(corpus, vectors)
            self._field, self._notices = corpus.name, list(_without_a_model(corpus, vectors))
        if papers := workspace.manifest("papers"):  # a sample lacks much of the prior work
            self._notices = self._notices + [n for n in papers.notices if n.kind == Kind.PARTIAL]
        self._synthetic = any(notice.kind == Kind.SYNTHETIC for notice in self._notices)
        self.searcher = Search(self.library)
        topics = self.model.summary.topics if self.model else []
        self._coverage = Coverage(self.library, self._field, topics, self._synthetic)

    def review(self, drafts: Sequence[Draft]) -> Reviews:
        reviews, model = [], self.model
        explained = model.explain(drafts) if model else [None] * len(drafts)
        with progress("Searching", len(drafts), quiet=len(drafts) <= _QUIET_DRAFTS) as advance:
            for place, (draft, explanation) in enumerate(zip(drafts, explained, strict=True), 1):
                reviews.append(self._review(draft, explanation, place))
                advance(1)
        by_vectors = self.library.vectors is not None
        return Reviews(
            field=self._field,
            about=self._coverage.about(),
            age=self._coverage.age(),
            reviewed_on=date.today(),
            searched=self._coverage.searched_first(len(self.library.papers), by_vectors),
            trust=model.trust if model else None,
            caveats=model.caveats if model else [],
            llm=None,
            reviews=reviews,
            notices=self._notices,
        )

    @property
    def skimmed(self) -> str:
        """What `skim` searches, as a sentence."""
        return self._coverage.searched_first(len(self.library.papers), self.reads_meaning, False)

    @property
    def reads_meaning(self) -> bool:
        """Whether a text is matched by its vector, and not by words alone."""
        return bool(self.model or self._encoder)

    def vector(self, text: str) -> Vectors | None:
        return self._embedded(Draft("", "", text, None, None))[0]

    def skim(self, draft: Draft, count: int) -> list[PriorWork]:
        """A quick look at a whole draft, for sifting many. The most similar paper is first."""
        match = self.searcher.match(draft.text, self._embedded(draft)[0], len(self.library.papers))
        rows = [*best(match.similarity, 1).tolist(), *best(match.closeness, count).tolist()]
        return self._prior_work(list(dict.fromkeys(rows))[:count], match)

    def papers(self, rows: Sequence[int]) -> list[CorpusPaper]:
        return list(map(self._described, rows, self.library.read(rows).to_pylist()))

    def rows(self, ids: Sequence[str]) -> list[int]:
        return list(rows_in(self.library.papers["id"], pa.array(ids, pa.string())).tolist())

    def search(self, query: Query) -> SearchResults:
        papers, text, vectors = self.library.papers, clean(query.text), self.library.vectors
        allowed = query.allows(papers, self._coverage.topics)
        vector = encoder = None
        if query.like:
            row = self._row_named(query.like)
            [text] = self.texts([papers["id"][row].as_py()]).values()
            vector = None if vectors is None or query.by == "words" else vectors[row]
            allowed[row] = False
        elif query.by != "words":
            vector, encoder = self._embedded(Draft("query", "", text, None, None))
        if query.by == "meaning" and vector is None:
            raise UserError("A search by meaning needs vectors of text: run `raysys embed`.")
        notices = [notice for notice in self._notices if notice.kind in _OF_THE_PAPERS]
        if not len(rows := np.flatnonzero(allowed)):
            searched = f"No paper of {self._field} is within those dates and topics."
            return SearchResults(field=self._field, searched=searched, papers=[], notices=notices)
        match = self.searcher.match(text, vector, len(papers), encoder)
        means = ["words"] if vector is None else ["words", "meaning"]
        if query.by == "meaning":
            match = replace(match, closeness=standard(match.similarity), wording=None)
            means = ["meaning"]
        closest = self.searcher.found(match, rows, query.count)
        if query.count > NEIGHBOURS:  # or each paper would be encoded to choose its sentence
            match = replace(match, wording=None)
        results = self._prior_work(closest, match)
        exact = papers["id"].take(self.library.words.with_every_word(text, len(papers))).to_pylist()
        for paper in results:  # a few words have a low cosine with any abstract
            if paper.closeness == "nothing close" and paper.id in exact:
                paper.closeness = "related"
        searched = self._coverage.searched(rows, means)
        return SearchResults(field=self._field, searched=searched, papers=results, notices=notices)

    def _row_named(self, name: str) -> int:
        if (row := self.resolver.rows(pa.array([name.strip()]))[0]) < 0:
            titles = title_keys(self.library.papers["title"])
            row = rows_in(titles, pa.array([match_key(name) or name]))[0]
        if row < 0:
            raise UserError(f"The corpus has no paper '{name[:200]}': give its id, DOI or title.")
        return int(row)

    def texts(self, ids: Sequence[str]) -> dict[str, str]:
        """The stored title and abstract of each of these papers."""
        papers = self.library.read(self.rows(ids)).to_pylist()
        return {paper["id"]: paper_text(paper["title"], paper["abstract"]) for paper in papers}

    def _review(self, draft: Draft, explained: Explanation | None, place: int) -> Review:
        vector, encoder = self._embedded(draft)
        earlier, matched = self.searcher.papers_before(draft.published), self.matched(draft)
        cited = set(matched.values()) if draft.references else None
        score = explained.score if explained else None
        numbers = {entry: number for number, entry in enumerate(draft.references, 1)}
        cited_papers = self.papers(sorted(cited or ()))
        review = Review(
            id=draft.id,
            title=draft.title,
            abstract=draft.abstract,
            origin=draft.origin,
            remarks=[*draft.remarks, *[_NO_BODY] * (draft.is_manuscript and not draft.body)],
            references=len(draft.references),
            references_found=len(cited_papers),
            cited=[paper.id for paper in cited_papers],
            retracted=[paper for paper in cited_papers if paper.retracted],
            outside=bool(score and score.far and not cited),
            missing=[],
            rank=score.rank if score else place,
            score=score,
            warnings=score.warnings if score else [],
            reasons=explained.reasons if explained else [],
            sentences=explained.sentences if explained else [],
            well_cited=self.papers(explained.well_cited if explained else []),
            little_cited=self.papers(explained.little_cited if explained else []),
            searched=self._searched_less(draft, earlier, vector is not None),
            prior_work=[],
            claims=[
                Claim(text=text, section=section, prior_work=[], verdict=None)
                for text, section in claims_in(draft).items()
            ],
            body=[
                BodyParagraph(
                    section=p.section, text=p.text, references=[numbers[c] for c in p.cites]
                )
                for p in draft.body
            ],
        )
        if earlier:
            whole = self.searcher.match(draft.text, vector, earlier, encoder)
            self._add_prior_work(review, draft, whole, cited, encoder)
            suggestions = self.suggester.suggest(draft, whole, matched, encoder)
            review.missing = self._missing(suggestions)
            if not self.model and whole.vector is not None:  # a paragraph may be in the library
                cosines = [s.match.similarity[s.row] for s in suggestions if s.closeness]
                nearest = max([whole.similarity.max(), *cosines])
                review.outside = self.searcher.limits.is_outside(draft, bool(cited), nearest)
                review.warnings = [DraftWarning(WarningKind.FAR, OUTSIDE)] if review.outside else []
        for paper in review.prior_work if review.outside else ():
            paper.closeness = "nothing close"
        return review

    def _add_prior_work(
        self,
        review: Review,
        draft: Draft,
        whole: Match,
        cited: set[int] | None,
        encoder: Encoder | None,
    ) -> None:
        search, depth = self.searcher, _DEPTH_IN_BULK if draft.in_bulk else NEIGHBOURS
        rows, twin = search.related(whole, FOR_A_DRAFT, depth), search.twin(whole, depth)
        if draft.in_bulk:
            whole = replace(whole, wording=None)
        review.prior_work = self._prior_work(rows, whole, cited, twin)
        # A server of vectors is never sent the body.
        is_local = isinstance(encoder, TokenEncoder)
        texts = [claim.text for claim in review.claims if is_local or not claim.section]
        vectors = dict(zip(texts, encoder.encode(texts), strict=True)) if encoder and texts else {}
        for claim in review.claims:
            by_words = None if draft.in_bulk else encoder
            match = search.match(
                claim.text, vectors.get(claim.text), len(whole.closeness), by_words
            )
            rows = search.closest(match, whole, FOR_A_CLAIM)
            claim.prior_work = self._prior_work(rows, match, cited)

    def _prior_work(
        self, rows: list[int], match: Match, cited: set[int] | None = None, twin: int | None = None
    ) -> list[PriorWork]:
        return [
            PriorWork(
                **dict(self._described(row, paper)),
                passage=self.searcher.passage(match, paper["title"], paper["abstract"]),
                similarity=round(float(match.similarity[row]), 3),
                cited=None if cited is None else row in cited,
                closeness=self.searcher.closeness(match, row, twin),
            )
            for row, paper in zip(rows, self.library.read(rows).to_pylist(), strict=True)
            if match.similarity[row]  # by words alone, it has none in common
        ]

    def _missing(self, suggestions: list[Suggestion]) -> list[MissingCitation]:
        papers = self.library.read([suggestion.row for suggestion in suggestions]).to_pylist()
        return [
            MissingCitation(
                **dict(self._described(suggested.row, paper)),
                passage=suggested.passage.text,
                section=suggested.passage.section or None,
                paragraph=suggested.paragraph,
                sentence=self.searcher.passage(suggested.match, paper["title"], paper["abstract"]),
                reason=suggested.reason,
                closeness=suggested.closeness,
            )
            for suggested, paper in zip(suggestions, papers, strict=True)
            if suggested.match.similarity[suggested.row]
        ]

    def _described(self, row: int, paper: dict[str, Any]) -> CorpusPaper:
        url = link(paper["id"], paper["doi"], paper["aliases"], paper["title"])
        printed = ("id", "title", "citations", "venue", "volume", "page", "doi")
        return CorpusPaper(
            **{name: paper[name] for name in printed},
            year=paper["published"].year,
            url=None if self._synthetic else url,
            authors=paper["authors"] or [],
            retracted=bool(self.library.retracted[row]),
        )

    def matched(self, draft: Draft) -> dict[str, int]:
        """The row of each reference that is a paper of the corpus."""
        rows = self.resolver.rows(pa.array(draft.references)).tolist() if draft.references else []
        return {entry: row for entry, row in zip(draft.references, rows, strict=True) if row >= 0}

    @cached_property
    def resolver(self) -> Resolver:
        return Resolver(index_of(self.library.papers))

    @cached_property
    def suggester(self) -> Suggester:
        stored = self.model.folder / "library" if self.model else None
        ranking = CitationRanking.of(self.library, self.searcher, stored)
        return Suggester(self.library, self.searcher, ranking)

    def _embedded(self, draft: Draft) -> tuple[Vectors | None, Encoder | None]:
        """The draft's vector, and the encoder for its claims, unless it brought its own vector."""
        if model := self.model:
            return model.embed([draft])[0], None if model.brings_vector(draft) else model.encoder
        if encoder := self._encoder:
            return encoder.encode([draft.text])[0], encoder
        vectors = self.library.vectors
        if draft.vector is None or vectors is None or len(draft.vector) != vectors.shape[1]:
            return None, None
        return unit(draft.vector[None])[0], None

    @cached_property
    def _encoder(self) -> Encoder | None:
        """What made the vectors of a corpus that has no model, unless they came in its file."""
        if self._embeddings is None:
            return None
        if service := EmbeddingsSummary.of(self._embeddings).service:
            return ServedEncoder(service)
        load = local_encoder(self._embeddings)
        return load() if load else None

    def _searched_less(self, draft: Draft, earlier: int, has_vector: bool) -> str | None:
        size = len(self.library.papers)
        limits = {
            "The draft is dated, so later papers were left out.": earlier < size,
            "The corpus came with its own vectors, and the draft has none like them.": (
                not has_vector and self.library.vectors is not None
            ),
            f"Only {MOST_PASSAGES} paragraphs were searched with.": len(draft.body) > MOST_PASSAGES,
            _IN_BULK: draft.in_bulk,
        }
        if not any(limits.values()):
            return None
        searched = self._coverage.searched_first(earlier, has_vector)
        return " ".join([*(limit for limit, holds in limits.items() if holds), searched])


def _library_of(model: FittedModel, manifest: Manifest, workspace: Workspace) -> Library:
    """What an earlier release's model lacks may be in its corpus, if that is still beside it."""
    imprints, papers, corpus = model.imprints, workspace.manifest("papers"), None
    is_current = papers and not workspace.is_stale(manifest)
    if imprints is None and papers and is_current and workspace.is_whole(papers):
        corpus = Corpus(workspace, papers)
        imprints = imprints_of(corpus)
    listed = with_imprints(model.papers, imprints)
    if stands_alone(manifest):
        return read_library(model.folder / "library", listed, model.vectors)
    if corpus:
        return replace(corpus_library(corpus, model.vectors), papers=listed)
    return title_library(listed, model.vectors)


def _without_a_model(corpus: Corpus, vectors: Vectors | None) -> Iterator[Notice]:
    if corpus.summary.synthetic:
        yield Notice(Kind.SYNTHETIC, "The workspace's field is synthetic.")
    if can_be_fitted(corpus.papers):
        yield Notice(Kind.SKIPPED, "There is no model to score with: `raysys fit` adds one.")
    else:
        reason = f"fewer than {MIN_PAPERS} papers have citation counts"
        yield Notice(Kind.SKIPPED, f"There are no scores, since {reason}.")
    if vectors is None:
        risk = "A paper that says the same in other words may be missed"
        yield Notice(Kind.SKIPPED, f"{risk}: `raysys embed` mends that.")
