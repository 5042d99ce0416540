"""Reviewing drafts against a workspace. It starts no Ray and writes nothing."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import repeat
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from raysys.corpus.clean.references import Resolver, index_of
from raysys.corpus.clean.text import paper_text
from raysys.corpus.drafts import Draft
from raysys.corpus.ingest.checks import MIN_PAPERS, can_be_fitted
from raysys.corpus.schema import rows_in
from raysys.errors import UserError
from raysys.forecast.data.loading import Corpus
from raysys.forecast.embeddings.embed import EmbeddingsSummary, local_encoder
from raysys.forecast.embeddings.encoder import Encoder, ServedEncoder
from raysys.forecast.library.links import link
from raysys.forecast.library.search import Match, Search, best
from raysys.forecast.library.store import Library, corpus_library, read_library, title_library
from raysys.forecast.scoring.reasons import Explanation
from raysys.forecast.scoring.scorer import FittedModel, open_model
from raysys.notices import Kind, Notice
from raysys.review.claims import claims_of
from raysys.review.results import Claim, CorpusPaper, PriorWork, Review, Reviews, SearchResults
from raysys.runtime.progress import progress
from raysys.stats import Vectors, unit
from raysys.workspace.manifest import Manifest
from raysys.workspace.migrations.scoring import stands_alone
from raysys.workspace.store import Workspace

FOR_A_DRAFT, FOR_A_CLAIM = 10, 3
DISTINCT_TITLE = 25
"""The fewest letters in a title that no other paper is likely to have."""
_QUIET_DRAFTS = 5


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

    def review(self, drafts: Sequence[Draft]) -> Reviews:
        reviews, model = [], self.model
        explained = model.explain(drafts) if model else [None] * len(drafts)
        with progress("Searching", len(drafts), quiet=len(drafts) <= _QUIET_DRAFTS) as advance:
            for place, (draft, explanation) in enumerate(zip(drafts, explained, strict=True), 1):
                reviews.append(self._review(draft, explanation, place))
                advance(1)
        return Reviews(
            field=self._field,
            searched=self._searched(len(self.library.papers), self.library.vectors is not None),
            trust=model.trust if model else None,
            caveats=model.caveats if model else [],
            llm=None,
            reviews=reviews,
            notices=self._notices,
        )

    @property
    def skimmed(self) -> str:
        """What `skim` searches, as a sentence."""
        return self._searched(len(self.library.papers), self.reads_meaning, by_links=False)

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
        return list(map(self._described, self.library.read(rows).to_pylist()))

    def rows(self, ids: Sequence[str]) -> list[int]:
        return list(rows_in(self.library.papers["id"], pa.array(ids, pa.string())).tolist())

    def search(self, query: Draft, count: int) -> SearchResults:
        """The papers closest to a text, from before its date if it has one."""
        vector, encoder = self._embedded(query)
        earlier, papers = self.searcher.papers_before(query.published), []
        if earlier:
            match = self.searcher.match(query.text, vector, earlier, encoder)
            papers = self._prior_work(self.searcher.closest(match, match, count), match)
        searched = self._searched(earlier, vector is not None, by_links=False)
        return SearchResults(
            field=self._field, searched=searched, papers=papers, notices=self._notices
        )

    def texts(self, ids: Sequence[str]) -> dict[str, str]:
        """The stored title and abstract of each of these papers."""
        papers = self.library.read(self.rows(ids)).to_pylist()
        return {paper["id"]: paper_text(paper["title"], paper["abstract"]) for paper in papers}

    def _review(self, draft: Draft, explained: Explanation | None, place: int) -> Review:
        vector, encoder = self._embedded(draft)
        earlier, cited = self.searcher.papers_before(draft.published), self._cited(draft)
        claims = [
            Claim(text=text, prior_work=[], verdict=None)
            for text in claims_of(draft.title, draft.abstract)
        ]
        prior_work = []
        if earlier:
            whole = self.searcher.match(draft.text, vector, earlier, encoder)
            prior_work = self._prior_work(self.searcher.related(whole, FOR_A_DRAFT), whole, cited)
            vectors = encoder.encode([claim.text for claim in claims]) if encoder else repeat(None)
            for claim, claim_vector in zip(claims, vectors, strict=False):
                match = self.searcher.match(claim.text, claim_vector, earlier, encoder)
                rows = self.searcher.closest(match, whole, FOR_A_CLAIM)
                claim.prior_work = self._prior_work(rows, match, cited)
        score = explained and explained.score
        limits = []
        if earlier < len(self.library.papers):
            limits.append("The draft is dated, so later papers were left out.")
        if vector is None and self.library.vectors is not None:
            limits.append("The corpus came with its own vectors, and the draft has none like them.")
        searched = self._searched(earlier, vector is not None)
        return Review(
            id=draft.id,
            title=draft.title,
            abstract=draft.abstract,
            origin=draft.origin,
            remarks=list(draft.remarks),
            references=len(draft.references),
            references_found=len(cited or ()),
            rank=score.rank if score else place,
            score=score,
            warnings=score.warnings if score else [],
            reasons=explained.reasons if explained else [],
            sentences=explained.sentences if explained else [],
            well_cited=self.papers(explained.well_cited if explained else []),
            little_cited=self.papers(explained.little_cited if explained else []),
            searched=" ".join([*limits, searched]) if limits else None,
            prior_work=prior_work,
            claims=claims,
        )

    def _prior_work(
        self, rows: list[int], match: Match, cited: set[int] | None = None
    ) -> list[PriorWork]:
        return [
            PriorWork(
                **dict(self._described(paper)),
                passage=self.searcher.passage(match, paper["title"], paper["abstract"]),
                similarity=round(float(match.similarity[row]), 3),
                cited=None if cited is None else row in cited,
            )
            for row, paper in zip(rows, self.library.read(rows).to_pylist(), strict=True)
            if match.similarity[row]  # by words alone, it has none in common
        ]

    def _described(self, paper: dict[str, Any]) -> CorpusPaper:
        url = link(paper["id"], paper["doi"], paper["aliases"], paper["title"])
        return CorpusPaper(
            id=paper["id"],
            title=paper["title"],
            year=paper["published"].year,
            citations=paper["citations"],
            url=None if self._synthetic else url,
        )

    def _cited(self, draft: Draft) -> set[int] | None:
        if not draft.references:
            return None
        return set(self._resolver.rows(pa.array(draft.references)).tolist()) - {-1}

    @cached_property
    def _resolver(self) -> Resolver:
        return self.model.resolver if self.model else Resolver(index_of(self.library.papers))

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

    def _searched(self, count: int, by_vectors: bool, by_links: bool = True) -> str:
        library, elsewhere = self.library, "What was not found may have been done elsewhere."
        if not count:
            return f"No paper of {self._field} is early enough to be searched."
        years = pc.min_max(pc.year(library.papers["published"][:count])).as_py()
        span = " to ".join(map(str, dict.fromkeys(years.values())))
        means = ["words", "meaning"] if by_vectors else ["words"]
        if by_links and len(library.references[:count].flatten()):
            means.append("their citations of each other")
        by = f"{', '.join(means[:-1])} and {means[-1]}" if means[1:] else "words alone"
        texts = "titles and abstracts" if library.details else "titles"
        papers = f"{count:,} papers" if count > 1 else "1 paper"
        return f"Searched the {texts} of {papers} of {self._field} ({span}), by {by}. {elsewhere}"


def _library_of(model: FittedModel, manifest: Manifest, workspace: Workspace) -> Library:
    """An earlier release's model has no library, but its corpus may still be beside it."""
    if stands_alone(manifest):
        return read_library(model.folder / "library", model.papers, model.vectors)
    papers = workspace.manifest("papers")
    if papers and not workspace.is_stale(manifest) and workspace.is_whole(papers):
        return corpus_library(Corpus(workspace, papers), model.vectors)
    return title_library(model.papers, model.vectors)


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
