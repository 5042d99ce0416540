"""What gives a score its meaning: recent papers' scores, and how past forecasts turned out."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raysys.config.forecasting import BacktestSettings
from raysys.config.settings import Settings
from raysys.forecast.backtest.evaluator import ForecasterMetrics, ForecasterScores, WindowScores
from raysys.forecast.backtest.runs import BacktestRun, can_run_live
from raysys.forecast.data.field import Field, History, Mask, Papers
from raysys.forecast.data.impact import percentile_of
from raysys.forecast.data.topics import sample_rows
from raysys.forecast.data.windows import MIN_TEST, NoWindow, Window, choose_windows
from raysys.forecast.embeddings.encoder import Encoder
from raysys.forecast.models import Method, stack
from raysys.forecast.models.bibliography import as_drafts
from raysys.forecast.models.form import has_form
from raysys.forecast.scoring.calibration import TOP_HALF, TOP_TENTH, Calibration
from raysys.forecast.scoring.early.learning import early_tensors
from raysys.forecast.scoring.results import ABSTRACT, REFERENCES, SHORT, UNTITLED
from raysys.records import Record
from raysys.stats import Floats, Vectors
from raysys.workspace.folder import Tensors

_SHORT_SHARE, _BARE_SHARE = 1 / 3, 1 / 5
"""A short text as a share of the usual one; and a negligible abstract, as a share of that."""
_MOST_WINDOWS, _ENOUGH, _MOST_IN_WINDOW = 4, 800, 1000
_MOST_COMPARED = 300
_RESAMPLES = 400
_HELD_OUT_SHARE, _FEWEST_HELD_OUT, _MOST_HELD_OUT = 0.1, 30, 2000
_OFF_CENTRE_SHARE, _OFF_CENTRE_DEVIATIONS = 0.4, 4
_CALIBRATION = f"calibration.{ABSTRACT}"
_SAME_PAPER = (0.9, 0.98)
"""The range of the similarity above which a draft is taken for a paper of the corpus."""


class HeldOut(NamedTuple):
    """The newest papers as drafts, and a fit on the others."""

    history: History
    papers: Papers
    method: Method
    model: Tensors

    def predict(self, papers: Papers) -> Floats:
        return self.method.forecaster.predict(self.model, as_drafts(self.model, papers))


class CalibrationSummary(Record):
    """The backtest from which the chances were fitted."""

    cutoffs: list[str]
    papers: int
    labels: str
    dated_by: str | None = None
    metrics: ForecasterMetrics | None = None
    """Of the ranking in those windows, from text alone."""
    within_subject: ForecasterMetrics | None = None


@dataclass(frozen=True)
class Outlook:
    """What is forecast for each paper. A chance is NaN where nothing was calibrated."""

    basis: list[str]
    brief: Mask
    """Whether its text is much shorter than those that the chances were learnt from."""
    top_tenth: Floats
    top_half: Floats


@dataclass(frozen=True)
class Centre:
    """The mean of a field's vectors, and the least similarity to it that is usual."""

    vector: Vectors
    least: float

    @classmethod
    def of(cls, vectors: Vectors) -> "Centre":
        newest = vectors[-_MOST_HELD_OUT:]
        similarity = newest @ (centre := newest.mean(axis=0))
        usual, spread = np.median(similarity), similarity.std()
        return cls(centre, max(_OFF_CENTRE_SHARE * usual, usual - _OFF_CENTRE_DEVIATIONS * spread))


@dataclass(frozen=True)
class Scale:
    arrays: Tensors
    """A model that was stored without calibration has `reference` alone."""

    @classmethod
    def of(cls, arrays: Tensors, model: Tensors) -> "Scale":
        """A forecaster's own reference scores share its offset, so they are the steadier ones."""
        reference = model.get("reference", ())
        is_larger = len(reference) >= len(arrays["reference"])
        return cls(arrays | {"reference": model["reference"]} if is_larger else arrays)

    def percentile(self, scores: Floats) -> Floats:
        reference = self.arrays["reference"]
        below = (reference.searchsorted(scores) + reference.searchsorted(scores, "right")) / 2
        return np.asarray(100 * below / len(reference))

    def standardised(self, scores: Floats) -> Floats:
        return _standardised(scores, self.arrays["reference"])

    def is_far(self, papers: Papers, closest: Floats, centre: Centre) -> Mask:
        """Whether each is far both from its `closest` paper of the corpus and from the centre."""
        whole, titles = self.arrays.get("far", np.full(2, -np.inf))
        has_no_neighbour = closest < np.where(self._is_brief(papers), titles, whole)
        return np.asarray(has_no_neighbour & (papers.vectors @ centre.vector < centre.least))

    def outlook(self, papers: Papers, scores: Floats) -> Outlook:
        brief, abstract = self._is_brief(papers), _lengths(papers.texts) - _lengths(papers.titles)
        whole = has_form(papers) & (abstract >= _BARE_SHARE * self.arrays.get("short", 0))
        cites = papers.references.is_valid().to_numpy(zero_copy_only=False)
        basis = np.select([whole & cites, whole, brief], [REFERENCES, ABSTRACT, SHORT], UNTITLED)
        basis[~whole & (abstract == 0)] = SHORT
        chances = np.full((2, len(scores)), np.nan)
        if _CALIBRATION in self.arrays:
            calibration = Calibration.unpack(self.arrays[_CALIBRATION])
            z = self.standardised(scores)
            stated = [calibration.chance(z, top) for top in (TOP_TENTH, TOP_HALF)]
            chances = np.where(basis == SHORT, np.nan, stated)
        return Outlook(basis.tolist(), brief, *chances)

    def _is_brief(self, papers: Papers) -> Mask:
        return np.asarray(_lengths(papers.texts) < self.arrays.get("short", 0))

    @property
    def noise(self) -> float | None:
        """How far a score moves, at most, in four refits of five on other papers of the field."""
        return float(self.arrays["noise"]) if "noise" in self.arrays else None

    @property
    def same_paper(self) -> float:
        return float(self.arrays.get("same", _SAME_PAPER[1]))


@dataclass(frozen=True)
class Calibrator:
    """Learns a scale from the field's counted papers, and from no other."""

    field: Field
    method: Method
    settings: Settings
    encoder: Callable[[], Encoder] | None
    """Loads the encoder that embeds titles. Without one, they are held to whole texts' limits."""

    def hold_out(self) -> HeldOut:
        field, calendar, seed = self.field, self.field.calendar, self.settings.fit.seed
        counted = np.random.default_rng(seed).permutation(np.flatnonzero(calendar.counted))
        newest = counted[np.argsort(calendar.end[counted], kind="stable")]
        held_out = np.zeros_like(calendar.counted)
        count = np.clip(_HELD_OUT_SHARE * len(counted), _FEWEST_HELD_OUT, _MOST_HELD_OUT)
        held_out[newest[-int(count) :]] = True
        history = field.history(calendar.counted & ~held_out, self.settings.impact)
        model = self.method.forecaster.fit(history, self.settings, seed)
        papers = field.papers(held_out).without_references()
        papers = replace(papers, days=np.full_like(papers.days, papers.days.max()))
        return HeldOut(history, papers, self.method, model)

    def reference(self, held_out: HeldOut | None = None) -> Tensors:
        """The scores of the held-out papers, and the limits of what is usual among them."""
        held_out = held_out or self.hold_out()
        history, papers = held_out.history, held_out.papers
        some = papers.take(sample_rows(len(papers.days), self.settings.fit.seed, _MOST_COMPARED))
        views = some, self._titles(some) or some
        closest = [
            np.max([(view.vectors @ own.T).max(axis=1) for _, own in history.vector_blocks()], 0)
            for view in views
        ]
        return {
            "reference": np.sort(held_out.predict(papers)),
            "far": np.array(
                [_far_below(*own, history) for own in zip(views, closest, strict=True)]
            ),
            "same": np.array(np.clip(np.quantile(closest[0], 0.99), *_SAME_PAPER)),
            "short": np.array(_SHORT_SHARE * np.median(_lengths(papers.texts))),
        }

    def calibrations(self) -> tuple[Tensors, CalibrationSummary | None]:
        """Calibrates on the latest windows whose papers have had time to be cited."""
        field, settings = self.field, self.settings
        history = field.history(field.calendar.counted, settings.impact)
        truth = np.zeros(len(field.texts))
        truth[history.rows] = history.weight
        del history
        known = can_run_live(field.calendar, field.dated, truth, self._windows())
        scores: list[Floats] = []
        places: list[Floats] = []
        tested: dict[Window, WindowScores] = {}
        within: dict[Window, WindowScores] = {}
        for window in self._windows():
            model = BacktestRun(self.method, window, settings.fit.seed, "", known).model(
                field, settings
            )
            test = window.test(field.calendar)
            sampled = sample_rows(int(test.sum()), settings.fit.seed, _MOST_IN_WINDOW)
            rows = np.flatnonzero(test)[sampled]
            papers = field.store.take(rows).without_references()
            whole = has_form(papers)  # drafts are not bare titles
            whole |= whole.sum() < MIN_TEST
            forecast = self.method.forecaster.predict(model, papers)[whole]
            scores.append(_standardised(forecast, forecast))
            places.append(percentile_of(truth[test])[sampled][whole])
            tested = {window: WindowScores(rows[whole], truth[rows[whole]], [forecast])} | tested
            if self.method.has_parts:
                subject = stack.subject_scores(model, papers.vectors[whole])
                within = {window: tested[window].within(subject)} | within
            if sum(map(len, places)) >= _ENOUGH:
                break
        if not places:
            return {}, None
        place = np.concatenate(places)
        arrays = {_CALIBRATION: Calibration.of(np.concatenate(scores), place).pack()}
        arrays |= early_tensors(field, tested, known, settings.impact.horizon)
        return arrays, CalibrationSummary(
            cutoffs=[window.label for window in tested],
            papers=len(place),
            labels="known" if known else "hindsight",
            dated_by=field.dated.source if field.dated and known else None,
            metrics=ForecasterScores(tested, _RESAMPLES).metrics(),
            within_subject=ForecasterScores(within, _RESAMPLES).metrics() if within else None,
        )

    def _windows(self) -> list[Window]:
        """The windows to calibrate on, newest first."""
        try:
            windows = choose_windows(self.field.calendar, BacktestSettings())[0]
        except NoWindow:
            return []
        return windows[::-1][:_MOST_WINDOWS]

    def _titles(self, papers: Papers) -> Papers | None:
        if self.encoder is None:
            return None
        return rewritten(papers, titles_of(papers), self.encoder(), papers.titles)


def titles_of(papers: Papers) -> list[str]:
    """A paper without a title gives its text."""
    pairs = zip(papers.titles.to_pylist(), papers.texts.to_pylist(), strict=True)
    return [title or text for title, text in pairs]


def rewritten(papers: Papers, texts: list[str], encoder: Encoder, titles: pa.Array) -> Papers:
    """The papers as drafts that have only these texts."""
    plain = papers.without_references()
    return replace(plain, texts=pa.array(texts), vectors=encoder.encode(texts), titles=titles)


def _far_below(papers: Papers, closest: Floats, history: History) -> float:
    """The similarity of a far draft: below 99% of new papers, and nearer chance than usual."""
    total = sum(own.sum(axis=0) for _, own in history.vector_blocks())
    by_chance = papers.vectors.mean(axis=0) @ total / len(history.rows)
    return float(min(np.quantile(closest, 0.01), (by_chance + np.median(closest)) / 2))


def _lengths(texts: pa.Array) -> Floats:
    return np.asarray(pc.utf8_length(texts).to_numpy())


def _standardised(scores: Floats, reference: Floats) -> Floats:
    return np.asarray((scores - reference.mean()) / (reference.std() or 1))
