"""Scoring drafts with a stored model. It starts no Ray and writes nothing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property

import numpy as np
import pyarrow as pa

from raysys.corpus.dates import Published, periods
from raysys.corpus.drafts import Draft
from raysys.errors import UserError
from raysys.forecast import topics
from raysys.forecast.embed import PRECOMPUTED
from raysys.forecast.encoder import Encoder, ServedEncoder, Vectors, cpu_runtime, load_encoder, unit
from raysys.forecast.field import Papers, day_number
from raysys.forecast.forecasters import method_named
from raysys.forecast.impact import Floats
from raysys.llm.naming import Llm
from raysys.runtime.progress import progress
from raysys.workspace.manifest import Manifest
from raysys.workspace.store import Workspace

NEAREST = 3
_BATCH = 64
_SAME_TEXT = 0.98
_SAME_ENCODER = 0.9
_TITLE_LENGTH = 120


@dataclass(frozen=True)
class Neighbour:
    id: str
    title: str
    published: str
    citations: int | None
    similarity: float


@dataclass(frozen=True)
class Score:
    id: str
    title: str
    score: float
    """On the forecaster's own scale; higher is better."""
    percentile: float
    """From 0 to 100, among recent papers that were scored without being trained on."""
    topic: str
    nearest: list[Neighbour]
    """The most similar papers that appeared before the draft."""
    note: str | None


class FittedModel:
    def __init__(self, workspace: Workspace, manifest: Manifest) -> None:
        folder = workspace.folder(manifest)
        self.summary = manifest.summary
        self._forecaster = method_named(self.summary["method"]).forecaster
        self._model = folder.read_tensors("forecaster.safetensors")
        self._scale = folder.read_tensors("scale.safetensors")
        self._probes = folder.read_table("probes.parquet").to_pydict()
        self._papers = folder.read_table("papers.parquet")
        self._ends = periods(self._papers)[1].astype(np.float64)
        self._vectors = np.empty((len(self._papers), self._scale["centroids"].shape[1]), np.float32)
        start = 0
        for name in (folder / "vectors").sizes():
            block = (folder / "vectors").read_tensors(name)["vectors"]
            self._vectors[start : start + len(block)] = block
            start += len(block)

    def score(self, drafts: Sequence[Draft]) -> list[Score]:
        if len(drafts) <= _BATCH:
            return list(self._score(drafts))
        scores: list[Score] = []
        with progress("Scoring", len(drafts)) as advance:
            for start in range(0, len(drafts), _BATCH):
                scores += self._score(drafts[start : start + _BATCH])
                advance(len(scores) - start)
        return scores

    def standardised(self, scores: Sequence[Score]) -> Floats:
        """In standard deviations from the mean of recent papers."""
        reference = self._scale["reference"]
        own = np.array([score.score for score in scores])
        return np.asarray((own - reference.mean()) / (reference.std() or 1))

    def _score(self, drafts: Sequence[Draft]) -> Iterator[Score]:
        newest = date.fromisoformat(self.summary["newest"])
        vectors = self._embed(drafts)
        days = np.array([day_number(draft.published or newest) for draft in drafts])
        papers = Papers(pa.array([draft.text for draft in drafts]), vectors, days)
        scores = self._forecaster.predict(self._model, papers)
        topic = topics.assign(vectors, self._scale["centroids"])
        reference = self._scale["reference"]
        for place, (draft, similarity) in enumerate(
            zip(drafts, vectors @ self._vectors.T, strict=True)
        ):
            score = round(float(scores[place]), 6)
            below = (reference.searchsorted(score) + reference.searchsorted(score, "right")) / 2
            earlier = self._ends.searchsorted(days[place]) if draft.published else len(similarity)
            yield Score(
                id=draft.id,
                title=draft.title or draft.abstract[:_TITLE_LENGTH],
                score=score,
                percentile=round(100 * float(below) / len(reference), 1),
                topic=self.summary["topics"][topic[place]],
                nearest=self._nearest(similarity[:earlier]),
                note=_note(draft, float(similarity.max()), newest),
            )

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
            for row, paper in zip(rows, self._papers.take(rows).to_pylist(), strict=True)
        ]

    def _embed(self, drafts: Sequence[Draft]) -> Vectors:
        own = [self._own_vector(draft) for draft in drafts]
        texts = [draft.text for draft, vector in zip(drafts, own, strict=True) if vector is None]
        encoded = iter(self._encoder.encode(texts) if texts else ())
        return np.stack([next(encoded) if vector is None else vector for vector in own])

    def _own_vector(self, draft: Draft) -> Vectors | None:
        if draft.vector is None or self.summary["encoder"]["runtime"] != PRECOMPUTED:
            return None
        if len(draft.vector) != self._vectors.shape[1]:
            raise UserError(
                f"Draft {draft.id} has a vector of {len(draft.vector)} numbers and the corpus has "
                f"{self._vectors.shape[1]}: make both with the same model."
            )
        return np.asarray(unit(draft.vector[None])[0])

    @cached_property
    def _encoder(self) -> Encoder:
        """Checked on a few papers, since vectors of another model would be scored as noise."""
        model, runtime = self.summary["encoder"]["model"], self.summary["encoder"]["runtime"]
        if runtime == PRECOMPUTED:
            runtime = cpu_runtime(model)
        service = self.summary["encoder"].get("service")
        encoder = ServedEncoder(Llm(**service)) if service else load_encoder(model, runtime)
        now, then = encoder.encode(self._probes["text"]), self._vectors[self._probes["row"]]
        if now.shape != then.shape or (now * then).sum(axis=1).mean() < _SAME_ENCODER:
            raise UserError(
                f"The corpus's vectors were not made by {model} as it is now: fit again with the "
                "right --embedding-model, or give the drafts an `embedding` column too."
            )
        return encoder


def _note(draft: Draft, closest: float, newest: date) -> str | None:
    if closest > _SAME_TEXT:
        return "It is nearly the same as a paper that the model learnt from."
    if draft.published and draft.published < newest:
        return "The model has learnt from papers later than its date."
    return None
