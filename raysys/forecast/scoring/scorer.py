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
from raysys.forecast.embeddings.encoder import Encoder, ServedEncoder, cpu_runtime, load_encoder
from raysys.forecast.library.limits import Limits
from raysys.forecast.library.search import best, standard
from raysys.forecast.library.store import stored_imprints, with_imprints
from raysys.forecast.models import method_named, stack
from raysys.forecast.models.bibliography import as_drafts
from raysys.forecast.scoring import reasons
from raysys.forecast.scoring.early.figures import EarlyForecaster, WithEarlyCitations
from raysys.forecast.scoring.fit import ModelSummary
from raysys.forecast.scoring.folds import read_folds
from raysys.forecast.scoring.reasons import Explanation, RecentPapers, sentence_effects
from raysys.forecast.scoring.results import SHORT, Neighbour, Score, ranked
from raysys.forecast.scoring.scale import Centre, Scale
from raysys.forecast.scoring.trust import backtest_of, caveats, describe, trust_sentence
from raysys.forecast.screening.language import Language
from raysys.forecast.screening.screen import Screen
from raysys.forecast.screening.tokens import without_repeats
from raysys.forecast.screening.warnings import DraftWarning, WarningKind
from raysys.runtime.progress import progress
from raysys.stats import Floats, Vectors, unit
from raysys.workspace.folder import Tensors
from raysys.workspace.manifest import Manifest
from raysys.workspace.migrations.models import migrated_forecaster, migrated_scale
from raysys.workspace.migrations.scoring import read_language, read_papers
from raysys.workspace.store import Workspace

NEAREST = 3
_BATCH = 64
_SAME_TITLE_AMONG = 10
_SAME_ENCODER = 0.9
_TITLE_LENGTH = 120

_LATER = "The model has learnt from papers later than its date."
_UNMATCHED = "None of its references is in the corpus, so its text alone was scored."
_FAMOUS = "It cites only famous papers of the corpus, so its text alone was scored."
_REPEATS = "Sentences that it repeats were read once."
_BRIEF = (
    "It is much shorter than this field's abstracts, and a text that says little scores low: "
    "compare it with drafts of like length, or write it out."
)
OUTSIDE = "It cites no paper of this field and is close to none, so it is outside the field."
_FAR = "It is far from every paper of this field, so it cannot be scored."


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
        self.field, self.notices = describe(workspace, manifest)
        backtest = backtest_of(workspace, manifest)
        self.trust, self.caveats = trust_sentence(manifest, backtest), caveats(manifest, backtest)
        language = read_language(folder, manifest)
        self._language = Language.from_tensors(language) if language else None
        self._timeline = folder.read_table("timeline.parquet")
        self._method = method_named(self.summary.method)
        self._model = migrated_forecaster(folder.read_tensors("forecaster.safetensors"), manifest)
        self._folds = read_folds(folder, manifest)
        self._scale = Scale(migrated_scale(folder.read_tensors("scale.safetensors"), manifest))
        self._centroids = self._scale.arrays["centroids"]
        self._probes = folder.read_table("probes.parquet").to_pydict()
        self.papers = read_papers(folder, manifest)
        self._ends = periods(self.papers)[1].astype(np.float64)
        self.vectors = (folder / "vectors").read_stacked("vectors")
        self._centre = Centre.of(self.vectors)

    def score(self, drafts: Sequence[Draft]) -> list[Score]:
        return ranked([scored.score for scored in self._scored(drafts)])

    def standardised(self, scores: Sequence[Score]) -> Floats:
        """In standard deviations from the mean of recent papers; NaN where there is no score."""
        return self._scale.standardised(np.array([score.score for score in scores], np.float64))

    def with_early_citations(
        self, drafts: Sequence[Draft], counted_on: date | None
    ) -> WithEarlyCitations:
        """As `score`, with a second figure for each paper that came with a citation count."""
        calibration = self.summary.calibration
        early = EarlyForecaster(self._scale.arrays, calibration.dated_by if calibration else None)
        return early.add_to(self.score(drafts), drafts, counted_on)

    def explain(self, drafts: Sequence[Draft]) -> list[Explanation]:
        """Each draft's score, with the reasons for it."""
        batch = list(self._scored(drafts))
        ranking = ranked([scored.score for scored in batch])
        return list(map(self._explain, drafts, ranking, batch))

    def _explain(self, draft: Draft, score: Score, scored: _Scored) -> Explanation:
        paper, model = scored.paper, self._model_without(scored.row)
        parts = stack.parts(model, paper) if self._method.has_parts else None
        trend = ""
        if score.topic:
            trend = reasons.trend(self._timeline, self.summary.topics.index(score.topic))
        can_rewrite = not self.brings_vector(draft) and self.summary.encoder.service is None
        can_rewrite = can_rewrite and not draft.in_bulk
        rescore = partial(self._rescore, paper, model) if can_rewrite else None
        return Explanation(
            score,
            reasons.reasons(score, parts, len(paper.references.flatten()), trend),
            sentence_effects(draft, score, rescore),
            *self._recent.resembling(self.vectors @ paper.vectors[0], scored.row),
        )

    def _scored(self, drafts: Sequence[Draft]) -> Iterator[_Scored]:
        with progress("Scoring", len(drafts), quiet=len(drafts) <= _BATCH) as advance:
            for start in range(0, len(drafts), _BATCH):
                batch = drafts[start : start + _BATCH]
                yield from self._score(batch)
                advance(len(batch))

    def _score(self, given: Sequence[Draft]) -> Iterator[_Scored]:
        drafts, newest = list(map(_as_read, given)), self.summary.newest
        matched = self._cited(drafts)
        cited = matched if self._method.uses_references else [None] * len(drafts)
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
        scores, subjects, doubts = self._predict(papers, rows)
        far = self._scale.is_far(papers, similarities.max(axis=1), self._centre)
        outlook = self._scale.outlook(papers, scores)
        topic = topics.assign(papers.vectors, self._centroids)
        for n, (draft, row) in enumerate(zip(drafts, rows, strict=True)):
            earlier = self._ends.searchsorted(papers.days[n]) if draft.published else None
            is_outside = self._limits.is_outside(draft, bool(matched[n]), similarities[n].max())
            obstacle = self._obstacle(draft, bool(far[n]), is_outside)
            score = Score(
                id=draft.id,
                title=draft.title or draft.abstract[:_TITLE_LENGTH],
                score=None,
                percentile=None,
                topic=None,
                nearest=self._nearest(similarities[n, :earlier], is_outside),
                note=obstacle.message if obstacle else None,
                basis=outlook.basis[n],
                far=bool(far[n]) or is_outside,
                warnings=[obstacle] if obstacle else [],
            )
            if obstacle is None:
                applies = {
                    _LATER: row is None and (draft.published or newest) < newest,
                    _UNMATCHED: cited[n] == [],
                    _FAMOUS: cited[n] and not papers.references[n].is_valid,
                    _REPEATS: draft.abstract != given[n].abstract,
                    _BRIEF: outlook.brief[n] or outlook.basis[n] == SHORT,
                }
                remarks = [remark for remark, holds in applies.items() if holds]
                warnings = doubts[n] + ([] if row is None else [self._in_corpus(row)])
                score = replace(
                    self._with_figures(score, scores[n], subjects[n]),
                    topic=self.summary.topics[topic[n]],
                    top10_chance=_rounded(outlook.top_tenth[n], 3),
                    top50_chance=_rounded(outlook.top_half[n], 3),
                    warnings=warnings,
                    remarks=remarks,
                    note=" ".join([*(warning.message for warning in warnings), *remarks]) or None,
                )
            yield _Scored(score, papers.take(slice(n, n + 1)), row)

    def _with_figures(self, draft: Score, score: float, subject: float) -> Score:
        noise = self._scale.noise
        around = np.array([score - (noise or 0), score, score + (noise or 0)])
        low, percentile, high = self._scale.percentile(around).round(1).tolist()
        return replace(
            draft,
            score=float(score),
            percentile=percentile,
            noise=noise and round(noise, 6),
            percentile_range=None if noise is None else [low, high],
            subject_score=_rounded(subject, 6),
            draft_score=_rounded(score - subject, 6),
        )

    def _obstacle(self, draft: Draft, far: bool, is_outside: bool) -> DraftWarning | None:
        """Why the draft cannot be scored, if it cannot."""
        foreign = self._language.warning(draft.abstract or draft.title) if self._language else None
        message = f"{OUTSIDE} It is not scored." if is_outside else _FAR
        return foreign or (DraftWarning(WarningKind.FAR, message) if far or is_outside else None)

    def _in_corpus(self, row: int) -> DraftWarning:
        paper = self.papers.slice(row, 1).to_pylist()[0]
        message = f'It is nearly the same as "{paper["title"]}" ({paper["published"].year}), ' + (
            "so it was scored by a model that did not learn from that paper."
            if self._folds
            else "which the model learnt from, so its score may echo that paper's citations."
        )
        return DraftWarning(WarningKind.IN_CORPUS, message)

    def _row_in_corpus(self, draft: Draft, similarity: Floats) -> int | None:
        """The paper that the draft is: a close one with the same title, or a near copy."""
        rows = best(similarity, _SAME_TITLE_AMONG).tolist()
        key = match_key(draft.title or draft.abstract)
        for row in rows:
            if key and match_key(self.papers["title"][row].as_py()) == key:
                return int(row)
        return int(rows[0]) if similarity[rows[0]] > self._scale.same_paper else None

    def _model_without(self, row: int | None) -> Tensors:
        if row is None or not self._folds:
            return self._model
        return self._folds[row % len(self._folds)]

    def _predict(
        self, papers: Papers, rows: Sequence[int | None]
    ) -> tuple[Floats, Floats, list[list[DraftWarning]]]:
        """Each paper's score, its subject's (or NaN), and the warnings about its discount."""
        models = list(map(self._model_without, rows))
        scores, subjects = np.full((2, len(rows)), np.nan)
        warnings: dict[int, list[DraftWarning]] = {}
        for model in (self._model, *self._folds):
            if places := [n for n, chosen in enumerate(models) if chosen is model]:
                some = papers.take(np.array(places))
                scores[places] = self._method.forecaster.predict(model, some)
                if screen := Screen.within(model):
                    subjects[places] = stack.subject_scores(model, some.vectors)
                    warnings.update(zip(places, screen.warnings(some), strict=True))
        return scores.round(6), subjects, [warnings.get(n, []) for n in range(len(rows))]

    def _rescore(self, paper: Papers, model: Tensors, versions: Sequence[Draft]) -> Floats:
        """The scores of other wordings of one paper."""
        versions = list(map(_as_read, versions))
        papers = replace(
            paper.take(np.zeros(len(versions), int)),
            texts=pa.array([version.text for version in versions]),
            titles=pa.array([version.title for version in versions]),
            vectors=self.embed(versions),
        )
        return self._method.forecaster.predict(model, papers)

    @cached_property
    def _recent(self) -> RecentPapers:
        return RecentPapers(self.papers)

    def _cited(self, drafts: Sequence[Draft]) -> list[list[int] | None]:
        """The papers that each draft cites; None if it lists none."""
        written = [reference for draft in drafts for reference in draft.references]
        if not written:
            return [None] * len(drafts)
        ends = np.cumsum([len(draft.references) for draft in drafts])
        by_draft = np.split(self.resolver.rows(pa.array(written)), ends[:-1])
        return [np.unique(rows[rows >= 0]).tolist() if len(rows) else None for rows in by_draft]

    @cached_property
    def resolver(self) -> Resolver:
        return Resolver(index_of(with_imprints(self.papers, self.imprints)))

    @cached_property
    def imprints(self) -> pa.Table | None:
        return stored_imprints(self.folder / "library")

    @cached_property
    def _limits(self) -> Limits:
        return Limits.of(self.vectors)

    def _nearest(self, similarity: Floats, is_outside: bool) -> list[Neighbour]:
        rows = best(similarity, NEAREST)
        deviations = standard(similarity) if len(rows) else similarity
        return [
            Neighbour(
                id=paper["id"],
                title=paper["title"],
                published=str(Published(paper["published"], paper["precision"])),
                citations=paper["citations"],
                similarity=round(float(similarity[row]), 3),
                closeness="nothing close"
                if is_outside
                else self._limits.closeness(similarity[row], deviations[row]),
            )
            for row, paper in zip(rows, self.papers.take(rows).to_pylist(), strict=True)
        ]

    def embed(self, drafts: Sequence[Draft]) -> Vectors:
        texts = [draft.text for draft in drafts if not self.brings_vector(draft)]
        encoded = iter(self.encoder.encode(texts) if texts else ())
        return np.stack(
            [self._given(draft) if self.brings_vector(draft) else next(encoded) for draft in drafts]
        )

    def brings_vector(self, draft: Draft) -> bool:
        """A draft's vector is used only if the corpus came with vectors too."""
        return draft.vector is not None and self.summary.encoder.runtime == PRECOMPUTED

    def _given(self, draft: Draft) -> Vectors:
        assert draft.vector is not None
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


def _rounded(value: float, digits: int) -> float | None:
    return None if np.isnan(value) else round(float(value), digits)
