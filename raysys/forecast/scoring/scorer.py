"""Scoring drafts with a stored model. It starts no Ray and writes nothing."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date
from functools import cached_property

import numpy as np
import pyarrow as pa

from raysys.corpus.clean.dates import Published, periods
from raysys.corpus.clean.references import Resolver, index_of
from raysys.corpus.clean.text import split_sentences
from raysys.corpus.drafts import Draft
from raysys.errors import UserError
from raysys.forecast.data import topics
from raysys.forecast.data.field import REFERENCES, Papers, day_number
from raysys.forecast.data.loading import Corpus
from raysys.forecast.embeddings.embed import PRECOMPUTED
from raysys.forecast.embeddings.encoder import (
    Encoder,
    ServedEncoder,
    cpu_runtime,
    load_encoder,
)
from raysys.forecast.models import kernel, method_named
from raysys.forecast.scoring import reasons
from raysys.forecast.scoring.fit import REVISION, ModelSummary
from raysys.forecast.scoring.reasons import Explanation, RecentPapers, SentenceEffect
from raysys.forecast.scoring.results import Neighbour, Score, ranked
from raysys.forecast.scoring.scale import Scale
from raysys.forecast.scoring.trust import caveats, result_for, trust_sentence
from raysys.notices import Kind, Notice
from raysys.runtime.progress import progress
from raysys.stats import Floats, Vectors, unit
from raysys.workspace.manifest import Manifest
from raysys.workspace.store import Workspace

NEAREST = 3
_BATCH = 64
_SAME_TEXT = 0.98
_SAME_ENCODER = 0.9
_TITLE_LENGTH = 120
_MOST_SENTENCES = 40


def open_model(workspace: Workspace) -> "FittedModel":
    """The model of a workspace, or of a copy of a workspace's `model/` folder."""
    command = "fit" if workspace.manifest("papers") else "forecast SOURCE"
    return FittedModel(workspace, workspace.require("model", command))


class FittedModel:
    def __init__(self, workspace: Workspace, manifest: Manifest, device: str = "cpu") -> None:
        """`device` is where drafts are embedded."""
        folder, self._device = workspace.folder(manifest), device
        self.folder, self.summary = folder, ModelSummary.of(manifest)
        self.field, self.notices = describe(workspace, manifest)
        backtest = workspace.manifest("backtest")
        tested = backtest if backtest and result_for(manifest, backtest) else None
        self.trust, self.caveats = trust_sentence(manifest, tested), caveats(manifest, tested)
        self._timeline = folder.read_table("timeline.parquet")
        self._method = method_named(self.summary.method)
        self._model = folder.read_tensors("forecaster.safetensors")
        self._scale = Scale(folder.read_tensors("scale.safetensors"))
        self._centroids = self._scale.arrays["centroids"]
        self._probes = folder.read_table("probes.parquet").to_pydict()
        self.papers = folder.read_table("papers.parquet").combine_chunks()
        self._ends = periods(self.papers)[1].astype(np.float64)
        self.vectors = np.empty((len(self.papers), self._centroids.shape[1]), np.float32)
        start = 0
        for name in (folder / "vectors").sizes():
            block = (folder / "vectors").read_tensors(name)["vectors"]
            self.vectors[start : start + len(block)] = block
            start += len(block)

    def score(self, drafts: Sequence[Draft]) -> list[Score]:
        if len(drafts) <= _BATCH:
            return ranked(list(self._score(drafts)))
        scores: list[Score] = []
        with progress("Scoring", len(drafts)) as advance:
            for start in range(0, len(drafts), _BATCH):
                scores += self._score(drafts[start : start + _BATCH])
                advance(len(scores) - start)
        return ranked(scores)

    def standardised(self, scores: Sequence[Score]) -> Floats:
        """In standard deviations from the mean of recent papers."""
        return self._scale.standardised(np.array([score.score for score in scores]))

    def explain(self, drafts: Sequence[Draft]) -> list[Explanation]:
        """Each draft's score, with the reasons for it."""
        return list(map(self._explain, drafts, self.score(drafts)))

    def _explain(self, draft: Draft, score: Score) -> Explanation:
        papers, baseline = self._as_papers([draft]), float(self._scale.arrays["reference"].mean())
        parts, terms, rest = {kernel.TOPIC: score.score}, {}, kernel.TOPIC
        if self._method.reads_words:
            parts = {k: float(v[0]) for k, v in self._method.parts(self._model, papers).items()}
            terms, rest = kernel.term_effects(self._model, papers), kernel.WORDING
        parts[rest] -= baseline
        trend = reasons.trend(self._timeline, self.summary.topics.index(score.topic))
        cited = len(papers.references.flatten())
        return Explanation(
            score,
            reasons.reasons(score, {reasons.BASELINE: baseline} | parts, trend, terms, cited),
            self._sentence_effects(draft, score),
            *self._recent.resembling(self.vectors @ papers.vectors[0], None),
        )

    def _sentence_effects(self, draft: Draft, score: Score) -> list[SentenceEffect]:
        sentences = split_sentences(draft.abstract)
        texts = [draft.title] * bool(draft.title) + sentences
        without = [replace(draft, title="")] * bool(draft.title) + [
            replace(draft, abstract=" ".join(sentences[:n] + sentences[n + 1 :]))
            for n in range(min(len(sentences), _MOST_SENTENCES))
        ]
        effects: list[float | None] = [None] * len(texts)
        if len(texts) > 1 and self._own_vector(draft) is None:
            scores = self._method.forecaster.predict(self._model, self._as_papers(without))
            effects[: len(scores)] = (score.score - scores).round(4).tolist()
        return [SentenceEffect(text=t, effect=e) for t, e in zip(texts, effects, strict=True)]

    @cached_property
    def _recent(self) -> RecentPapers:
        return RecentPapers(self.papers)

    def _as_papers(self, drafts: Sequence[Draft]) -> Papers:
        return Papers(
            texts=pa.array([draft.text for draft in drafts]),
            vectors=self.embed(drafts),
            days=np.array([day_number(d.published or self.summary.newest) for d in drafts]),
            titles=pa.array([draft.title for draft in drafts]),
            references=pa.array([rows or None for rows in self.cited(drafts)], REFERENCES),
        )

    def _score(self, drafts: Sequence[Draft]) -> Iterator[Score]:
        newest, papers = self.summary.newest, self._as_papers(drafts)
        vectors, cited = papers.vectors, self.cited(drafts)
        scores = self._method.forecaster.predict(self._model, papers).round(6)
        similarities = vectors @ self.vectors.T
        closest = similarities.max(axis=1)
        outlook = self._scale.outlook(papers, scores, closest)
        topic, percentile = topics.assign(vectors, self._centroids), self._scale.percentile(scores)
        for n, draft in enumerate(drafts):
            earlier = self._ends.searchsorted(papers.days[n]) if draft.published else None
            calibrated = not np.isnan(outlook.chance[n])
            notes = _notes(draft, float(closest[n]), newest, outlook.far[n], cited[n] == [])
            if not (calibrated or outlook.far[n]) and self.summary.calibration:
                notes.append("It is too short for a chance or an interval with this encoder.")
            yield Score(
                id=draft.id,
                title=draft.title or draft.abstract[:_TITLE_LENGTH],
                score=float(scores[n]),
                percentile=round(float(percentile[n]), 1),
                topic=self.summary.topics[topic[n]],
                nearest=self._nearest(similarities[n, :earlier]),
                note=" ".join(notes) or None,
                top10_chance=round(float(outlook.chance[n]), 3) if calibrated else None,
                interval80=outlook.interval[n].round(1).tolist() if calibrated else None,
                basis=outlook.basis[n],
                far=bool(outlook.far[n]),
            )

    def cited(self, drafts: Sequence[Draft]) -> list[list[int] | None]:
        """The papers that each draft cites; None if it lists none."""
        written = [reference for draft in drafts for reference in draft.references]
        if not written:
            return [None] * len(drafts)
        ends = np.cumsum([len(draft.references) for draft in drafts])
        found = np.split(self._resolver.rows(pa.array(written)), ends[:-1])
        return [np.unique(rows[rows >= 0]).tolist() if len(rows) else None for rows in found]

    @cached_property
    def _resolver(self) -> Resolver:
        return Resolver(index_of(self.papers))

    def _nearest(self, similarity: Floats) -> list[Neighbour]:
        rows = (
            np.argpartition(-similarity, NEAREST)[:NEAREST]
            if len(similarity) > NEAREST
            else np.arange(len(similarity))
        )
        rows = rows[np.argsort(-similarity[rows], kind="stable")]
        return [
            Neighbour(
                id=paper["id"],
                title=paper["title"],
                published=str(Published(paper["published"], paper["precision"])),
                citations=paper["citations"],
                similarity=round(float(similarity[row]), 3),
            )
            for row, paper in zip(rows, self.papers.take(rows).to_pylist(), strict=True)
        ]

    def embed(self, drafts: Sequence[Draft]) -> Vectors:
        own = [self._own_vector(draft) for draft in drafts]
        texts = [draft.text for draft, vector in zip(drafts, own, strict=True) if vector is None]
        encoded = iter(self.encoder.encode(texts) if texts else ())
        return np.stack([next(encoded) if vector is None else vector for vector in own])

    def _own_vector(self, draft: Draft) -> Vectors | None:
        if draft.vector is None or self.summary.encoder.runtime != PRECOMPUTED:
            return None
        if len(draft.vector) != self.vectors.shape[1]:
            raise UserError(
                f"Draft {draft.id} has a vector of {len(draft.vector)} numbers and the corpus has "
                f"{self.vectors.shape[1]}: make both with the same model."
            )
        return np.asarray(unit(draft.vector[None])[0])

    @cached_property
    def encoder(self) -> Encoder:
        """Checked on a few papers, since vectors of another model would be scored as noise."""
        model, runtime = self.summary.encoder.model, self.summary.encoder.runtime
        if runtime == PRECOMPUTED:
            runtime = cpu_runtime(model)
        service = self.summary.encoder.service
        encoder = ServedEncoder(service) if service else load_encoder(model, runtime, self._device)
        now, then = encoder.encode(self._probes["text"]), self.vectors[self._probes["row"]]
        if now.shape != then.shape or (now * then).sum(axis=1).mean() < _SAME_ENCODER:
            raise UserError(
                f"The corpus's vectors were not made by {model} as it is now: fit again with the "
                "right --embedding-model, or give the drafts an `embedding` column too."
            )
        return encoder


def describe(workspace: Workspace, model: Manifest) -> tuple[str, list[Notice]]:
    """The name of the model's field, and what to say wherever the model is used."""
    summary, notices = ModelSummary.of(model), list(model.notices)
    field, synthetic = summary.field, summary.synthetic
    if workspace.is_stale(model):
        notices.append(Notice(Kind.STALE, "The model is older than the corpus: run `raysys fit`."))
    elif field is None and (papers := workspace.manifest("papers")):
        corpus = Corpus(workspace, papers)
        field, synthetic = corpus.name, corpus.summary.synthetic
    if synthetic:
        notices.append(Notice(Kind.SYNTHETIC, "The model was fitted on a synthetic field."))
    if model.revision < REVISION:
        said = (
            "An earlier release fitted this model. `raysys fit` would add warnings for stuffed "
            "and incoherent drafts, an audit, fair scores for the corpus's own papers, and a "
            "search of abstracts that works in a copy of its folder."
        )
        notices.append(Notice(Kind.STALE, said))
    return field or f"an unnamed field of {model.rows.read:,} papers", notices


def _notes(draft: Draft, closest: float, newest: date, far: bool, unmatched: bool) -> list[str]:
    notes = []
    if far:
        notes.append("It is far from every paper of the corpus, so its score means little.")
    elif closest > _SAME_TEXT:
        notes.append("It is nearly the same as a paper that the model learnt from.")
    elif draft.published and draft.published < newest:
        notes.append("The model has learnt from papers later than its date.")
    if unmatched:
        notes.append("None of its references is in the corpus, so its text alone was scored.")
    return notes
