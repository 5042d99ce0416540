"""Reviewing drafts against a workspace. It starts no Ray and writes nothing."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from raysys.corpus.clean.text import paper_text
from raysys.corpus.drafts import Draft
from raysys.corpus.ingest.checks import MIN_PAPERS
from raysys.corpus.schema import PapersSummary, rows_in
from raysys.errors import UserError
from raysys.forecast.data.loading import Corpus
from raysys.forecast.embeddings.embed import PRECOMPUTED, EmbeddingsSummary
from raysys.forecast.embeddings.encoder import Encoder, ServedEncoder, load_encoder
from raysys.forecast.library.store import Library, corpus_library, read_library, title_library
from raysys.forecast.scoring.reasons import Explanation
from raysys.forecast.scoring.scorer import FittedModel, open_model
from raysys.notices import Kind, Notice
from raysys.review.prior_work import PriorWorkFinder
from raysys.review.results import CorpusPaper, PriorWork, Review, Reviews, SearchResults
from raysys.runtime.progress import progress
from raysys.stats import Vectors, unit
from raysys.workspace.manifest import Manifest
from raysys.workspace.store import Workspace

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
        names = [made.name for made in sources(workspace)]
        if not names:
            raise UserError(
                f"{workspace.root} has no papers to review against: run `raysys forecast SOURCE`, "
                "or `raysys embed SOURCE` if they have no citation counts, or check -w."
            )
        self.model: FittedModel | None = None
        self._embeddings = workspace.require("embeddings", "embed") if names[1:] else None
        if "model" in names:
            self.model = model = open_model(workspace)
            self.library = _library_of(model, workspace)
            self._field, self._notices = model.field, model.notices
        else:
            corpus = Corpus(workspace, workspace.require("papers", "ingest SOURCE"))
            vectors = corpus.vectors(self._embeddings) if self._embeddings else None
            self.library = corpus_library(corpus, vectors)
            self._field, self._notices = corpus.name, list(_without_a_model(corpus, vectors))
        if papers := workspace.manifest("papers"):  # a sample lacks much of the prior work
            self._notices = self._notices + [n for n in papers.notices if n.kind == Kind.PARTIAL]
        synthetic = any(notice.kind == Kind.SYNTHETIC for notice in self._notices)
        self._finder = PriorWorkFinder(self.library, synthetic)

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
        return self._finder.skim(draft, self._embedded(draft)[0], count)

    def papers(self, rows: Sequence[int]) -> list[CorpusPaper]:
        return self._finder.papers(rows)

    def rows(self, ids: Sequence[str]) -> list[int]:
        return list(rows_in(self.library.papers["id"], pa.array(ids, pa.string())).tolist())

    def search(self, query: Draft, count: int) -> SearchResults:
        """The papers closest to a text, from before its date if it has one."""
        vector, encoder = self._embedded(query)
        found = self._finder.closest(query, vector, encoder, count)
        searched = self._searched(found.papers_searched, vector is not None, by_links=False)
        return SearchResults(
            field=self._field, searched=searched, papers=found.prior_work, notices=self._notices
        )

    def texts(self, ids: Sequence[str]) -> dict[str, str]:
        """The stored title and abstract of each of these papers."""
        papers = self.library.read(self.rows(ids)).to_pylist()
        return {own["id"]: paper_text(own["title"], own["abstract"]) for own in papers}

    def _review(self, draft: Draft, explained: Explanation | None, place: int) -> Review:
        vector, encoder = self._embedded(draft)
        found, score = self._finder.find(draft, vector, encoder), explained and explained.score
        limits = []
        if found.papers_searched < len(self.library.papers):
            limits.append("The draft is dated, so later papers were left out.")
        if vector is None and self.library.vectors is not None:
            limits.append("The corpus came with its own vectors, and the draft has none like them.")
        searched = self._searched(found.papers_searched, vector is not None)
        return Review(
            id=draft.id,
            title=draft.title,
            abstract=draft.abstract,
            origin=draft.origin,
            remarks=list(draft.remarks),
            references=len(draft.references),
            references_found=found.references_found,
            rank=score.rank if score else place,
            score=score,
            warnings=score.warnings if score else [],
            reasons=explained.reasons if explained else [],
            sentences=explained.sentences if explained else [],
            well_cited=self._finder.papers(explained.well_cited if explained else []),
            little_cited=self._finder.papers(explained.little_cited if explained else []),
            searched=" ".join([*limits, searched]) if limits else None,
            prior_work=found.prior_work,
            claims=found.claims,
        )

    def _embedded(self, draft: Draft) -> tuple[Vectors | None, Encoder | None]:
        """The draft's vector, and the encoder for its claims, unless it brought its own vector."""
        if model := self.model:
            has_own = draft.vector is not None and model.summary.encoder.runtime == PRECOMPUTED
            return model.embed([draft])[0], None if has_own else model.encoder
        if encoder := self._encoder:
            return encoder.encode([draft.text])[0], encoder
        own, vectors = draft.vector, self.library.vectors
        if own is None or vectors is None or len(own) != vectors.shape[1]:
            return None, None
        return unit(own[None])[0], None

    @cached_property
    def _encoder(self) -> Encoder | None:
        """What made the vectors of a corpus that has no model, unless they came in its file."""
        if self._embeddings is None:
            return None
        made = EmbeddingsSummary.of(self._embeddings)
        if made.runtime == PRECOMPUTED:
            return None
        name = self._embeddings.settings["embed"]["model"]
        return ServedEncoder(made.service) if made.service else load_encoder(name, made.runtime)

    def _searched(self, count: int, by_vectors: bool, by_links: bool = True) -> str:
        library, elsewhere = self.library, "What was not found may have been done elsewhere."
        if not count:
            return f"No paper of {self._field} is early enough to be searched."
        years = pc.min_max(pc.year(library.papers["published"][:count])).as_py()
        span = " to ".join(map(str, dict.fromkeys(years.values())))
        means = ["words", *["meaning"] * by_vectors]
        if by_links and len(library.references[:count].flatten()):
            means.append("their citations of each other")
        by = f"{', '.join(means[:-1])} and {means[-1]}" if means[1:] else "words alone"
        texts = "titles and abstracts" if library.details else "titles"
        papers = f"{count:,} papers" if count > 1 else "1 paper"
        return f"Searched the {texts} of {papers} of {self._field} ({span}), by {by}. {elsewhere}"


def _library_of(model: FittedModel, workspace: Workspace) -> Library:
    """An earlier release's model has no library, but its corpus may still be beside it."""
    if (folder := model.folder / "library").is_folder():
        return read_library(folder, model.papers, model.vectors)
    papers, made = workspace.manifest("papers"), workspace.manifest("model")
    if papers and made and not workspace.is_stale(made) and workspace.is_whole(papers):
        return corpus_library(Corpus(workspace, papers), model.vectors)
    return title_library(model.papers, model.vectors)


def can_be_fitted(papers: Manifest) -> bool:
    return PapersSummary.of(papers).with_counts >= MIN_PAPERS


def _without_a_model(corpus: Corpus, vectors: Vectors | None) -> Iterator[Notice]:
    if corpus.summary.synthetic:
        yield Notice(Kind.SYNTHETIC, "The workspace's field is synthetic.")
    if can_be_fitted(corpus.papers):
        yield Notice(Kind.SKIPPED, "There is no model to score with: `raysys fit` adds one.")
    else:
        said = f"There are no scores, since fewer than {MIN_PAPERS} papers have citation counts."
        yield Notice(Kind.SKIPPED, said)
    if vectors is None:
        said = "A paper that says the same in other words may be missed: `raysys embed` mends that."
        yield Notice(Kind.SKIPPED, said)
