"""Scoring drafts with a stored model. It starts no Ray and writes nothing."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from raysys.corpus.clean.dates import Published, periods
from raysys.corpus.clean.references import Resolver, index_of
from raysys.corpus.clean.text import match_key
from raysys.corpus.drafts import Draft
from raysys.errors import UserError
from raysys.forecast.data import topics
from raysys.forecast.data.field import REFERENCES, Papers, day_number
from raysys.forecast.embeddings.embed import PRECOMPUTED
from raysys.forecast.embeddings.encoder import (
    Encoder,
    ServedEncoder,
    cpu_runtime,
    load_encoder,
)
from raysys.forecast.models import method_named
from raysys.forecast.models.bibliography import as_drafts
from raysys.forecast.scoring import reasons
from raysys.forecast.scoring.early.figures import (
    EARLIER_RELEASE,
    OBSTACLES,
    EarlyForecaster,
    WithEarlyCitations,
)
from raysys.forecast.scoring.early.learning import Obstacle
from raysys.forecast.scoring.fit import REVISION, ModelSummary
from raysys.forecast.scoring.folds import read_folds
from raysys.forecast.scoring.reasons import Explanation, RecentPapers, sentence_effects
from raysys.forecast.scoring.results import SHORT, Neighbour, Score, distrusted, ranked
from raysys.forecast.scoring.scale import Scale
from raysys.forecast.scoring.trust import caveats, describe, result_for, trust_sentence
from raysys.forecast.screening.screen import Screen, without_repeats
from raysys.forecast.screening.warnings import DraftWarning, WarningKind
from raysys.runtime.progress import progress
from raysys.stats import Floats, Indices, Vectors, unit
from raysys.workspace.folder import Tensors
from raysys.workspace.manifest import Manifest
from raysys.workspace.store import Workspace

NEAREST = 3
_BATCH = 64
_SAME_TITLE_AMONG = 10
_SAME_ENCODER = 0.9
_TITLE_LENGTH = 120

_LATER = "The model has learnt from papers later than its date."
_UNMATCHED = "None of its references is in the corpus, so its text alone was scored."
_FAMOUS = "It cites only papers that have no say, such as famous ones, so its text was scored."
_REPEATS = "Sentences that it repeats were read once."
_BRIEF = "Its abstract is much shorter than is usual in this field, so its forecast is less sure."
_BARE = "With only a title to read, its chance and interval stay near those of an average paper."
_UNCALIBRATED = "It is too short for a chance or an interval with this encoder."


class _Scored(NamedTuple):
    score: Score
    paper: Papers
    row: int | None
    """Of the corpus's paper that the draft is, if any."""


def open_model(workspace: Workspace) -> "FittedModel":
    """The model of a workspace, or of a copy of a workspace's `model/` folder."""
    command = "fit" if workspace.manifest("papers") else "forecast SOURCE"
    return FittedModel(workspace, workspace.require("model", command))


class FittedModel:
    def __init__(self, workspace: Workspace, manifest: Manifest, device: str = "cpu") -> None:
        """`device` is where drafts are embedded."""
        folder, self._device = workspace.folder(manifest), device
        self.folder, self.summary = folder, ModelSummary.of(manifest)
        self._revision = manifest.revision
        self.field, self.notices = describe(workspace, manifest)
        backtest = workspace.manifest("backtest")
        tested = backtest if backtest and result_for(manifest, backtest) else None
        self.trust, self.caveats = trust_sentence(manifest, tested), caveats(manifest, tested)
        self._timeline = folder.read_table("timeline.parquet")
        self._method = method_named(self.summary.method)
        self._model = folder.read_tensors("forecaster.safetensors")
        self._folds, self._screen = read_folds(folder), None
        if folder.exists("screen.safetensors"):
            self._screen = Screen.from_tensors(folder.read_tensors("screen.safetensors"))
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
        return ranked([own.score for own in self._scored(drafts)])

    def standardised(self, scores: Sequence[Score]) -> Floats:
        """In standard deviations from the mean of recent papers."""
        return self._scale.standardised(np.array([score.score for score in scores]))

    def with_early_citations(
        self, drafts: Sequence[Draft], counted_on: date | None
    ) -> WithEarlyCitations:
        """As `score`, with a second figure for each paper that came with a citation count."""
        scores, calibration = self.score(drafts), self.summary.calibration
        is_current = self._revision >= REVISION
        absent = OBSTACLES[Obstacle.TOO_FEW] if is_current and not calibration else EARLIER_RELEASE
        dated_by = calibration.dated_by if calibration else None
        early = EarlyForecaster(self._scale.arrays, dated_by or "", absent)
        counts = [draft.count for draft in drafts]
        return early.add_to(scores, self.standardised(scores), counts, counted_on)

    def fashionable_words(self, text: str, given: str) -> tuple[int, int]:
        """As `Stuffing.fashionable_words`. An earlier release's model knows no favourites."""
        return self._screen.stuffing.fashionable_words(text, given) if self._screen else (0, 0)

    def explain(self, drafts: Sequence[Draft]) -> list[Explanation]:
        """Each draft's score, with the reasons for it."""
        scored = list(self._scored(drafts))
        scores, explained = ranked([own.score for own in scored]), []
        for draft, score, (_, paper, row) in zip(drafts, scores, scored, strict=True):
            model, baseline = self._model_without(row), self._scale.arrays["reference"].mean()
            trend = reasons.trend(self._timeline, self.summary.topics.index(score.topic))
            rescore = partial(self._rescore, paper, model)
            explained.append(
                Explanation(
                    score,
                    reasons.reasons(score, self._method, model, paper, float(baseline), trend),
                    sentence_effects(draft, score, rescore if self._can_rewrite(draft) else None),
                    *self._recent.resembling(self.vectors @ paper.vectors[0], row),
                )
            )
        return explained

    def _scored(self, drafts: Sequence[Draft]) -> Iterator[_Scored]:
        with progress("Scoring", len(drafts), quiet=len(drafts) <= _BATCH) as advance:
            for start in range(0, len(drafts), _BATCH):
                yield from self._score(batch := drafts[start : start + _BATCH])
                advance(len(batch))

    def _score(self, given: Sequence[Draft]) -> Iterator[_Scored]:
        drafts, newest = list(map(_as_read, given)), self.summary.newest
        cited = self.cited(drafts) if self._method.uses_references else [None] * len(drafts)
        papers = Papers(
            texts=pa.array([draft.text for draft in drafts]),
            vectors=self.embed(drafts),
            days=np.array([day_number(draft.published or newest) for draft in drafts]),
            titles=pa.array([draft.title for draft in drafts]),
            references=pa.array([rows or None for rows in cited], REFERENCES),
        )
        papers = as_drafts(self._model, papers)
        similarities = papers.vectors @ self.vectors.T
        rows = list(map(self._row_in_corpus, drafts, similarities))
        scores = self._predict(papers, rows).round(6)
        outlook = self._scale.outlook(papers, scores, similarities.max(axis=1))
        topic = topics.assign(papers.vectors, self._centroids)
        for n, (draft, row) in enumerate(zip(drafts, rows, strict=True)):
            warnings = self._warnings(draft, outlook.far[n], row)
            calibrated = not (np.isnan(outlook.chance[n]) or distrusted(warnings))
            remarks = {
                _LATER: row is None and (draft.published or newest) < newest,
                _UNMATCHED: cited[n] == [],
                _FAMOUS: cited[n] and not papers.references[n].is_valid,
                _REPEATS: draft.abstract != given[n].abstract,
                _BRIEF: outlook.brief[n] and outlook.basis[n] != SHORT and calibrated,
                _BARE: not draft.abstract and calibrated,
                _UNCALIBRATED: self.summary.calibration
                and not (calibrated or distrusted(warnings)),
            }
            said = [remark for remark, holds in remarks.items() if holds]
            earlier = self._ends.searchsorted(papers.days[n]) if draft.published else None
            score = Score(
                id=draft.id,
                title=draft.title or draft.abstract[:_TITLE_LENGTH],
                score=float(scores[n]),
                percentile=round(float(self._scale.percentile(scores[n])), 1),
                topic=self.summary.topics[topic[n]],
                nearest=self._nearest(similarities[n, :earlier]),
                note=" ".join([*(warning.message for warning in warnings), *said]) or None,
                top10_chance=round(float(outlook.chance[n]), 3) if calibrated else None,
                interval80=outlook.interval[n].round(1).tolist() if calibrated else None,
                basis=outlook.basis[n],
                far=bool(outlook.far[n]),
                warnings=warnings,
                remarks=said,
            )
            yield _Scored(score, papers.take(slice(n, n + 1)), row)

    def _warnings(self, draft: Draft, far: bool, row: int | None) -> list[DraftWarning]:
        found = self._screen.warnings(draft.title, draft.abstract) if self._screen else []
        if far:
            said = "It is far from every paper of the corpus, so its score means little."
            found.append(DraftWarning(WarningKind.FAR, said))
        if row is not None:
            paper = self.papers.slice(row, 1).to_pylist()[0]
            said = f'It is nearly the same as "{paper["title"]}" ({paper["published"].year}), ' + (
                "so it was scored by a model that did not learn from that paper."
                if self._folds
                else "which the model learnt from, so its score may echo that paper's citations."
            )
            found.append(DraftWarning(WarningKind.IN_CORPUS, said))
        return found

    def _row_in_corpus(self, draft: Draft, similarity: Floats) -> int | None:
        """The paper that the draft is: a close one with the same title, or a near copy."""
        rows, key = (
            _closest(similarity, _SAME_TITLE_AMONG),
            match_key(draft.title or draft.abstract),
        )
        keys = map(match_key, self.papers["title"].take(rows).to_pylist())
        if named := [row for row, own in zip(rows, keys, strict=True) if key and own == key]:
            return int(named[0])
        return int(rows[0]) if similarity[rows[0]] > self._scale.same_paper else None

    def _model_without(self, row: int | None) -> Tensors:
        return (
            self._folds[row % len(self._folds)] if self._folds and row is not None else self._model
        )

    def _predict(self, papers: Papers, rows: Sequence[int | None]) -> Floats:
        scores, models = np.empty(len(rows)), list(map(self._model_without, rows))
        for model in (self._model, *self._folds):
            if len(own := np.flatnonzero([chosen is model for chosen in models])):
                scores[own] = self._method.forecaster.predict(model, papers.take(own))
        return scores

    def _rescore(self, paper: Papers, model: Tensors, versions: Sequence[Draft]) -> Floats:
        """The scores of other wordings of one paper."""
        versions, copies = list(map(_as_read, versions)), paper.take(np.zeros(len(versions), int))
        texts, titles = (pa.array([getattr(v, key) for v in versions]) for key in ("text", "title"))
        papers = replace(copies, texts=texts, titles=titles, vectors=self.embed(versions))
        return self._method.forecaster.predict(model, papers)

    def _can_rewrite(self, draft: Draft) -> bool:
        return self._own_vector(draft) is None and self.summary.encoder.service is None

    @cached_property
    def _recent(self) -> RecentPapers:
        return RecentPapers(self.papers)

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
        rows = _closest(similarity, NEAREST)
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


def _as_read(draft: Draft) -> Draft:
    return replace(draft, abstract=without_repeats(draft.abstract))


def _closest(similarity: Floats, count: int) -> Indices:
    rows = np.arange(len(similarity))
    if len(rows) > count:
        rows = np.argpartition(-similarity, count)[:count]
    return np.asarray(rows[np.argsort(-similarity[rows], kind="stable")])
